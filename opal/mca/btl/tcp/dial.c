/*
 * Finds an address at which the peer answers. The next is tried as soon as one fails, or beside it when it is slow, so
 * an address that swallows packets costs a moment and not a time-out.
 */
#include "opal/mca/btl/tcp/tcp.h"

#include "opal/progress/service.h"
#include "opal/util/report.h"
#include "opal/util/system.h"

#include <errno.h>
#include <stdio.h>

enum { STAGGER_MS = 250, REDIALS = 8 };

typedef struct {
    struct tcp_dial *dial;
    tcp_address_t address;
    tcp_talk_t talk;
    int dials;
    bool due; /* to be dialled */
    const char *outcome;
} attempt_t;

typedef struct tcp_dial {
    tcp_link_t *link;
    struct event *timer;
    uint64_t began;
    bool crossed; /* the peer's own connection is on its way */
    size_t count;
    attempt_t attempts[TCP_ADDRESSES_MAX + 1];
} dial_t;

void tcp_dial_stop(tcp_link_t *link)
{
    if (!link->dial)
        return;
    for (size_t i = 0; i < link->dial->count; i++)
        tcp_talk_end(&link->dial->attempts[i].talk, false);
    event_free(link->dial->timer);
    free(link->dial);
    link->dial = NULL;
}

static void give_up(dial_t *dial)
{
    char tried[OPAL_MESSAGE_MAX / 2] = "it has no address", text[INET6_ADDRSTRLEN];
    for (size_t i = 0, at = 0; i < dial->count && at < sizeof tried; i++)
        at += (size_t)snprintf(tried + at, sizeof tried - at, "%s%s: %s", i ? "; " : "",
                               tcp_address_text(&dial->attempts[i].address, text), dial->attempts[i].outcome);
    tcp_link_t *link = dial->link;
    const tcp_card_t *card = link->peer->card;
    tcp_dial_stop(link);
    tcp_link_fail(link, opal_format("%s cannot connect to port %d of %s (%s); if that rank is still running, check the "
                                    "firewall and btl_tcp_if_include",
                                    tcp_own_card.host, card->port[0] << 8 | card->port[1], card->host, tried));
}

static void dial_next(dial_t *dial);

static void abandon(attempt_t *attempt, const char *outcome)
{
    tcp_talk_end(&attempt->talk, false);
    attempt->outcome = outcome;
}

static void succeed(attempt_t *attempt)
{
    bool loopback = tcp_is_loopback(&attempt->address);
    tcp_link_open(attempt->dial->link, tcp_talk_end(&attempt->talk, true), loopback);
}

/* Two of our attempts must not both be admitted. */
static void drop_others(attempt_t *attempt)
{
    for (size_t i = 0; i < attempt->dial->count; i++) {
        attempt_t *other = &attempt->dial->attempts[i];
        other->due = false;
        if (other != attempt && other->talk.fd >= 0)
            abandon(other, "not needed");
    }
}

static void on_reply(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *argument)
{
    attempt_t *attempt = argument;
    dial_t *dial = attempt->dial;
    int heard = tcp_hear(&attempt->talk);
    if (heard == TCP_ANSWER && tcp_say(&attempt->talk, TCP_PROOF)) {
        drop_others(attempt);
        if (opal_self.name < dial->link->peer->name)
            succeed(attempt);
    } else if (heard == TCP_WELCOME) {
        succeed(attempt);
    } else if (heard == TCP_CROSSED) {
        dial->crossed = true;
        abandon(attempt, "its own connection did not arrive");
    } else if (heard != TCP_HEARD_PART) {
        /* A crowded listener may have taken us for a stranger. The timer moves on, and comes back to this one. */
        abandon(attempt, "another program is there");
        attempt->due = heard != TCP_HEARD_NOISE && attempt->dials < REDIALS;
    }
}

static void on_connected(evutil_socket_t fd, short what OPAL_UNUSED, void *argument)
{
    attempt_t *attempt = argument;
    int error = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (!error && tcp_say(&attempt->talk, TCP_KNOCK)) {
        attempt->outcome = "connected, but no greeting within btl_tcp_timeout";
        tcp_talk_await(&attempt->talk, EV_READ, on_reply, attempt);
        return;
    }
    error = error ? error : errno;
    abandon(attempt, strerror(error));
    attempt->due = (error == ECONNRESET || error == EPIPE) && attempt->dials < REDIALS;
    dial_next(attempt->dial);
}

static bool begin(attempt_t *attempt)
{
    const tcp_link_t *link = attempt->dial->link;
    tcp_sockaddr_t address;
    socklen_t length = tcp_sockaddr_of(&attempt->address, link->peer->card->port, &address);
    attempt->due = false;
    attempt->dials++;
    attempt->outcome = "no answer within btl_tcp_timeout";
    attempt->talk = (tcp_talk_t){
        .fd = tcp_socket(address.any.sa_family, tcp_is_loopback(&attempt->address)),
        .secret = link->peer->card->secret,
        .last = {.name = opal_wire64(opal_self.name), .channel = opal_wire64((uint64_t)link->station->channel->index)}};
    if (attempt->talk.fd < 0 || (connect(attempt->talk.fd, &address.any, length) != 0 && errno != EINPROGRESS)) {
        abandon(attempt, errno == EMFILE ? "too many open files, so raise ulimit -n" : strerror(errno));
        return false;
    }
    tcp_talk_await(&attempt->talk, EV_WRITE, on_connected, attempt);
    return true;
}

static void dial_next(dial_t *dial)
{
    for (int dials = 0; dials < REDIALS; dials++)
        for (size_t i = 0; i < dial->count; i++)
            if (dial->attempts[i].due && dial->attempts[i].dials == dials && begin(&dial->attempts[i]))
                return;
    bool hope = dial->crossed;
    for (size_t i = 0; i < dial->count; i++)
        hope |= dial->attempts[i].talk.fd >= 0;
    if (!hope)
        give_up(dial);
}

static void on_timer(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *argument)
{
    dial_t *dial = argument;
    /* Nothing is lost on the loopback: that peer is only slow, or stopped in a debugger. */
    if (dial->link->peer->same_node && dial->attempts[0].talk.fd >= 0)
        return;
    if (tcp_config.timeout && opal_now() - dial->began > (uint64_t)tcp_config.timeout * OPAL_SECOND)
        give_up(dial);
    else
        dial_next(dial);
}

void tcp_dial(void *argument)
{
    tcp_link_t *link = argument;
    if (link->phase != TCP_IDLE)
        return;
    link->phase = TCP_DIALING;
    dial_t *dial = link->dial = opal_alloc(1, sizeof *dial);
    tcp_address_t addresses[OPAL_COUNT_OF(dial->attempts)];
    dial->link = link;
    dial->began = opal_now();
    dial->count = tcp_rank_addresses(link->peer, addresses);
    for (size_t i = 0; i < dial->count; i++)
        dial->attempts[i] =
            (attempt_t){.dial = dial, .address = addresses[i], .talk.fd = -1, .due = true, .outcome = "not tried"};
    struct timeval stagger = tcp_milliseconds(STAGGER_MS);
    dial->timer = event_new(opal_service_loop(), -1, EV_PERSIST, on_timer, dial);
    event_add(dial->timer, &stagger);
    dial_next(dial);
}
