/* The connector, which connect.h describes. A periodic timer starts its attempts, one at each tick. */
#include "opal/net/connect.h"

#include "opal/util/report.h"
#include "opal/util/system.h"

#include <errno.h>
#include <event2/event.h>
#include <stdio.h>

enum { TICK_MS = 250, TRIES_MAX = 8 };

/* There is one for each address. */
typedef struct {
    opal_handshake_t handshake;
    opal_connector_t *connector;
    int tries;
    bool due;            /* It waits for its next try. */
    const char *outcome; /* What to report of it, if the connector gives up now. */
} attempt_t;

struct opal_connector {
    opal_connect_options_t options;
    struct event *timer;
    int ticks; /* The limit counts ticks and not the clock, so that a suspension of this process times nobody out. */
    bool awaits_peer;
    int attempt_count;
    attempt_t attempts[OPAL_ADDRESSES_MAX];
};

static const char connected[] = "connected, but no handshake in time";

static attempt_t *attempt_of(opal_handshake_t *handshake)
{
    return OPAL_CONTAINER_OF(handshake, attempt_t, handshake);
}

static bool is_under_way(const attempt_t *attempt)
{
    return attempt->handshake.stream.socket >= 0;
}

static void close_attempt(attempt_t *attempt, const char *outcome)
{
    opal_stream_t stream = opal_handshake_end(&attempt->handshake);
    opal_stream_close(&stream);
    attempt->outcome = outcome;
}

void opal_connector_stop(opal_connector_t *connector)
{
    if (!connector)
        return;

    for (int i = 0; i < connector->attempt_count; i++)
        close_attempt(&connector->attempts[i], NULL);
    event_free(connector->timer);
    free(connector);
}

void opal_attempt_choose(opal_handshake_t *handshake)
{
    opal_connector_t *connector = attempt_of(handshake)->connector;
    for (int i = 0; i < connector->attempt_count; i++) {
        attempt_t *attempt = &connector->attempts[i];
        attempt->due = false;
        if (&attempt->handshake != handshake && is_under_way(attempt))
            close_attempt(attempt, "not needed");
    }
}

opal_stream_t opal_attempt_succeed(opal_handshake_t *handshake)
{
    opal_stream_t stream = opal_handshake_end(handshake);
    opal_connector_stop(attempt_of(handshake)->connector);
    return stream;
}

/* The next tick moves on to another address, and later ones may come back to this one. */
void opal_attempt_abandon(opal_handshake_t *handshake, const char *outcome, opal_retry_t retry)
{
    attempt_t *attempt = attempt_of(handshake);
    close_attempt(attempt, outcome);
    attempt->due = retry == OPAL_RETRY_LATER && attempt->tries < TRIES_MAX;
    if (retry == OPAL_RETRY_AWAIT_PEER)
        attempt->connector->awaits_peer = true;
}

static void give_up(opal_connector_t *connector)
{
    char tried[OPAL_MESSAGE_MAX / 2] = "it has no address";
    size_t used = 0;
    for (int i = 0; i < connector->attempt_count && used < sizeof tried; i++) {
        const attempt_t *attempt = &connector->attempts[i];
        char text[INET6_ADDRSTRLEN];
        used += (size_t)snprintf(tried + used, sizeof tried - used, "%s%s: %s", i ? "; " : "",
                                 opal_address_text(&attempt->handshake.peer, text), attempt->outcome);
    }

    void (*failed)(void *, const char *) = connector->options.failed;
    void *context = connector->options.context;
    opal_connector_stop(connector);
    failed(context, tried);
}

static void start_next_attempt(opal_connector_t *connector);

/* The nonblocking connect has ended, well or badly. */
static void on_connect_result(evutil_socket_t fd, short what OPAL_UNUSED, void *argument)
{
    attempt_t *attempt = argument;
    opal_handshake_t *handshake = &attempt->handshake;

    int error = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error) {
        bool was_hung_up_on = error == ECONNRESET || error == EPIPE;
        opal_attempt_abandon(handshake, strerror(error), was_hung_up_on ? OPAL_RETRY_LATER : OPAL_RETRY_NEVER);
        start_next_attempt(attempt->connector);
        return;
    }

    attempt->outcome = connected;
    event_free(handshake->event);
    opal_handshake_begin(handshake, attempt->connector->options.loop);
    handshake->protocol->advance(handshake);
}

/* Returns false if the attempt has failed at once. */
static bool start_attempt(attempt_t *attempt)
{
    const opal_connect_options_t *options = &attempt->connector->options;
    opal_handshake_t *handshake = &attempt->handshake;
    attempt->due = false;
    attempt->tries++;
    attempt->outcome = "no answer in time";

    int port = opal_address_is_loopback(&handshake->peer) ? options->loopback_port : options->port;
    opal_sockaddr_t address;
    socklen_t length = opal_sockaddr_of(&handshake->peer, port, &address);
    int fd = opal_socket(&handshake->peer, options->buffers);
    handshake->stream.socket = fd;
    if (fd < 0 || (connect(fd, &address.any, length) != 0 && errno != EINPROGRESS)) {
        close_attempt(attempt, errno == EMFILE ? "too many open files, so raise ulimit -n" : strerror(errno));
        return false;
    }

    handshake->event = event_new(options->loop, fd, EV_WRITE, on_connect_result, attempt);
    if (!handshake->event || event_add(handshake->event, NULL) != 0)
        opal_fatal("cannot watch a socket: %s", strerror(errno));
    return true;
}

static bool may_still_succeed(const opal_connector_t *connector)
{
    for (int i = 0; i < connector->attempt_count; i++)
        if (is_under_way(&connector->attempts[i]))
            return true;
    return connector->awaits_peer;
}

/* Every address gets its first try before any gets its second. If nothing is left to hope for, this gives up. */
static void start_next_attempt(opal_connector_t *connector)
{
    for (int tries = 0; tries < TRIES_MAX; tries++) {
        for (int i = 0; i < connector->attempt_count; i++) {
            attempt_t *attempt = &connector->attempts[i];
            if (attempt->due && attempt->tries == tries && start_attempt(attempt))
                return;
        }
    }

    if (!may_still_succeed(connector))
        give_up(connector);
}

/* A stopped process's kernel still accepts connections. */
static bool awaits_stopped_peer(const opal_connector_t *connector)
{
    bool is_accepted = connector->awaits_peer;
    for (int i = 0; i < connector->attempt_count; i++)
        is_accepted |= is_under_way(&connector->attempts[i]) && connector->attempts[i].outcome == connected;

    const opal_connect_options_t *options = &connector->options;
    return is_accepted && options->may_be_stopped && options->may_be_stopped(options->context);
}

static void on_tick(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *argument)
{
    opal_connector_t *connector = argument;
    if (connector->options.same_host && is_under_way(&connector->attempts[0]))
        return;

    if (connector->options.seconds) {
        bool is_late = (int64_t)connector->ticks * TICK_MS >= (int64_t)connector->options.seconds * 1000;
        if (is_late && !awaits_stopped_peer(connector)) {
            give_up(connector);
            return;
        }
        connector->ticks++;
    }
    start_next_attempt(connector);
}

opal_connector_t *opal_connector_start(const opal_connect_options_t *options)
{
    opal_connector_t *connector = opal_alloc(1, sizeof *connector);
    connector->options = *options;
    connector->attempt_count = options->addresses.count;
    for (int i = 0; i < connector->attempt_count; i++)
        connector->attempts[i] = (attempt_t){.handshake = {.stream.socket = -1,
                                                           .peer = options->addresses.items[i],
                                                           .context = options->context,
                                                           .protocol = options->protocol},
                                             .connector = connector,
                                             .due = true,
                                             .outcome = "not tried"};

    connector->timer = event_new(options->loop, -1, EV_PERSIST, on_tick, connector);
    if (!connector->timer || event_add(connector->timer, &(struct timeval){.tv_usec = TICK_MS * 1000}) != 0)
        opal_fatal("out of memory: cannot start a timer");

    /* The first tick comes at once, but from the loop. */
    event_active(connector->timer, EV_TIMEOUT, 0);
    return connector;
}
