/* The life of a connection: from the service thread to its channel, and back when it ends. */
#include "opal/mca/btl/tcp/tcp.h"

#include "opal/progress/service.h"
#include "opal/progress/wait.h"
#include "opal/util/report.h"

#include <errno.h>
#include <search.h>
#include <unistd.h>

/* A rank that has crashed is the launcher's to report, since it knows the cause. */
enum { GRACE_MS = 3000, FIRST_PATIENCE = 2 };

static int compare_names(const void *one, const void *other)
{
    opal_name_t a = *(const opal_name_t *)one, b = *(const opal_name_t *)other;
    return (a > b) - (a < b);
}

tcp_peer_t *tcp_peer(opal_name_t name)
{
    static void *peers;
    tcp_peer_t **found = tfind(&name, &peers, compare_names);
    if (found)
        return *found;
    tcp_peer_t *peer = opal_alloc(1, sizeof *peer);
    peer->name = name;
    peer->proc = opal_proc(name);
    for (int i = 0; i < OPAL_CHANNELS; i++)
        peer->links[i] = (tcp_link_t){.peer = peer, .station = &tcp_stations[i], .fd = -1, .patience = FIRST_PATIENCE};
    if (!tsearch(peer, &peers, compare_names))
        opal_fatal("out of memory: cannot record a peer");
    return peer;
}

static const char *host_of(const tcp_peer_t *peer)
{
    return peer->card ? peer->card->host : "its host";
}

/* A channel with no connection is not polled at all. */
void tcp_station_attend(tcp_station_t *station)
{
    if (!station->open || !station->link_count)
        return;
    if (!station->watched)
        opal_wait_watch(station->waker);
    station->watched = true;
    opal_task_schedule(station->channel, &station->task);
}

static void watch_host(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *argument)
{
    tcp_link_t *link = argument;
    if (!tcp_socket_is_silent(link->socket))
        return;
    if (!opal_btl_accuse && opal_name_job(link->peer->name) == opal_name_job(opal_self.name)) {
        tcp_sockaddr_t address = {0};
        char text[INET6_ADDRSTRLEN];
        getpeername(link->socket, &address.any, &(socklen_t){sizeof address});
        tcp_address_t numbers = tcp_address_of(&address.any);
        opal_fatal("rank %u is cut off: %s (%s) has not answered %s for %d seconds (btl_tcp_timeout)",
                   opal_name_rank(link->peer->name), host_of(link->peer), tcp_address_text(&numbers, text),
                   tcp_own_card.host, tcp_config.timeout);
    }
    link->error = ETIMEDOUT;
    shutdown(link->socket, SHUT_RDWR); /* its reader then finds the end */
}

void tcp_link_open(tcp_link_t *link, int fd, bool loopback)
{
    tcp_station_t *station = link->station;
    tcp_dial_stop(link);
    tcp_socket_tune(fd, loopback);
    link->phase = TCP_OPEN;
    link->socket = fd;
    while (!station->timer && !tcp_station_equip(station))
        if (!tcp_more_descriptors())
            opal_fatal("cannot prepare for TCP connections: %s; raise ulimit -n", strerror(errno));
    if (!loopback && tcp_config.timeout) {
        struct timeval period = tcp_milliseconds((int64_t)tcp_config.timeout * 1000 / 4);
        link->watchdog = event_new(opal_service_loop(), -1, EV_PERSIST, watch_host, link);
        event_add(link->watchdog, &period);
    }

    opal_lock(&station->channel->lock);
    link->fd = fd;
    link->asked = link->writable = true;
    link->in.bytes = opal_realloc(NULL, 1, TCP_BUFFER); /* only the pages that traffic touches take memory */
    link->out.bytes = opal_realloc(NULL, 1, TCP_BUFFER);
    link->endpoint = opal_endpoint(station->channel, link->peer->name);
    opal_list_append(&station->links, &link->sibling);
    station->link_count++;
    station->idle_polls = 0;
    tcp_link_watch(link, POLLIN);
    tcp_station_attend(station);
    if (link->endpoint->on_change)
        link->endpoint->on_change(link->endpoint);
    opal_unlock(&station->channel->lock);
    opal_wake_unlocked();
}

/* What the peer sent on its other channels is delivered first. */
static void declare_failure(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *argument)
{
    const tcp_link_t *link = argument;
    tcp_peer_t *peer = link->peer;
    bool was_open = link->endpoint != NULL;
    for (int i = 0; i < OPAL_CHANNELS && was_open; i++)
        if (peer->links[i].phase == TCP_OPEN)
            return;
    opal_btl_peer_failed(peer->proc, peer->failure);
}

void tcp_link_fail(tcp_link_t *link, char *why)
{
    struct timeval grace = tcp_milliseconds(GRACE_MS);
    link->phase = TCP_ENDED;
    if (link->peer->failure)
        free(why);
    else
        link->peer->failure = why;
    event_base_once(opal_service_loop(), -1, EV_TIMEOUT, declare_failure, link, &grace);
}

static void bury(void *argument)
{
    tcp_link_t *link = argument;
    if (link->watchdog)
        event_free(link->watchdog);
    link->watchdog = NULL;
    close(link->socket);
    tcp_link_fail(link, opal_format("the connection to %s has ended (%s)", host_of(link->peer),
                                    link->error ? strerror(link->error) : "the process has exited"));
}

void tcp_link_close(tcp_link_t *link, int error)
{
    tcp_station_t *station = link->station;
    atomic_compare_exchange_strong(&link->error, &(int){0}, error);
    tcp_drop_output(link);
    tcp_link_watch(link, 0);
    opal_list_remove(&link->sibling);
    station->link_count--;
    if (station->hot == link)
        station->hot = NULL;
    free(link->in.bytes);
    free(link->out.bytes);
    link->in = link->out = (tcp_buffer_t){0};
    link->fd = -1;
    opal_service_post(bury, link);
}
