#include "opal/mca/btl/tcp/tcp.h"

#include "opal/util/report.h"
#include "opal/util/system.h"

#include <unistd.h>

tcp_config_t tcp_config;
tcp_card_t tcp_own_card;
tcp_station_t tcp_stations[OPAL_CHANNELS];

_Static_assert(sizeof(tcp_card_t) <= OPAL_BTL_CARD_MAX, "the card is too long");

static const mca_param_t params[] = {
    MCA_STRING("if_include", &tcp_config.include, "", .level = 1,
               .help = "The only interfaces to use between hosts: names such as eth0 or ib*, or networks such as "
                       "10.1.0.0/16, with commas between them"),
    MCA_STRING("if_exclude", &tcp_config.exclude, "", .level = 1, .help = "Interfaces not to use, in the same form"),
    MCA_INT("disable_family", &tcp_config.disabled_family, "0", .max = 6, .level = 2,
            .help = "4 or 6 leaves that version of IP unused between hosts"),
    MCA_INT("port_min_v4", &tcp_config.first_port, "0", .max = 65535, .level = 2, .alias = "btl_tcp_port_min_v6",
            .help = "The first port that a rank may listen on, for IPv4 and IPv6; 0 leaves it to the system"),
    MCA_INT("port_range_v4", &tcp_config.port_count, "65535", .min = 1, .max = 65535, .level = 2,
            .alias = "btl_tcp_port_range_v6", .help = "How many ports that range has; each rank of a host needs one"),
    MCA_INT("timeout", &tcp_config.timeout, "60", .max = 32767, .level = 3,
            .help = "Seconds for which another host may fail to answer before that is an error; 0 means no limit"),
    MCA_INT("hold_time", &tcp_config.hold_us, "500", .max = 500000, .level = 5,
            .help = "Microseconds for which a short message in a burst may wait for later ones; 0 sends each alone"),
    MCA_SIZE("sndbuf", &tcp_config.send_buffer, "0", .max = 1 << 30, .level = 4,
             .help = "The kernel's send buffer for each connection; 0 lets the kernel adapt it"),
    MCA_SIZE("rcvbuf", &tcp_config.receive_buffer, "0", .max = 1 << 30, .level = 4,
             .help = "The same for the receive buffer"),
    {0},
};

static size_t card_length(const tcp_card_t *card)
{
    return offsetof(tcp_card_t, addresses) + card->address_count * sizeof(tcp_address_t);
}

static int tcp_start(void *card, size_t *length)
{
    for (int i = 0; i < OPAL_CHANNELS; i++) {
        tcp_station_t *station = &tcp_stations[i];
        station->task.poll = tcp_poll;
        station->channel = &opal_channels[i];
        station->waker = -1;
        opal_list_init(&station->unsent);
        opal_list_init(&station->links);
    }
    opal_random(tcp_own_card.secret, sizeof tcp_own_card.secret);
    gethostname(tcp_own_card.host, sizeof tcp_own_card.host - 1);
    if (tcp_find_addresses(&tcp_own_card) != OPAL_SUCCESS || tcp_listen(&tcp_own_card) != OPAL_SUCCESS)
        return OPAL_ERROR;
    memcpy(card, &tcp_own_card, *length = card_length(&tcp_own_card));
    return OPAL_SUCCESS;
}

static void tcp_open_channel(opal_channel_t *channel)
{
    tcp_stations[channel->index].open = true;
    tcp_station_attend(&tcp_stations[channel->index]);
}

static bool tcp_reach(opal_proc_t *proc, bool same_node, const void *bytes, size_t length)
{
    tcp_card_t card = {0};
    memcpy(&card, bytes, OPAL_MIN(length, sizeof card));
    if (proc->name == opal_self.name || length > sizeof card || length != card_length(&card))
        return false;
    card.host[sizeof card.host - 1] = '\0';
    tcp_peer_t *peer = proc->btl_state = tcp_peer(proc->name);
    peer->same_node = same_node;
    peer->card = opal_realloc(peer->card, 1, sizeof card);
    *peer->card = card;
    return true;
}

static void tcp_bind(opal_endpoint_t *endpoint)
{
    tcp_peer_t *peer = endpoint->proc->btl_state;
    opal_endpoint_set_route(endpoint, &tcp_route, &peer->links[endpoint->channel->index]);
}

/* What the other host has not acknowledged would be lost if we exited and a late packet reset the connection. */
static bool tcp_is_flushed(opal_channel_t *channel)
{
    tcp_station_t *station = &tcp_stations[channel->index];
    bool flushed = opal_list_empty(&station->unsent);
    OPAL_LIST_FOREACH (item, &station->links) {
        const tcp_link_t *link = OPAL_CONTAINER_OF(item, tcp_link_t, sibling);
        if (link->writable && !tcp_socket_is_drained(link->fd))
            flushed = false;
    }
    return flushed;
}

static const opal_btl_t ops = {.start = tcp_start,
                               .open_channel = tcp_open_channel,
                               .reach = tcp_reach,
                               .bind = tcp_bind,
                               .part = tcp_part,
                               .is_flushed = tcp_is_flushed};

MCA_COMPONENT(btl, tcp, .help = "TCP, over IPv4 or IPv6", .priority = 20, .params = params, .ops = &ops);
