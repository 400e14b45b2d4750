/* One link of the tree: the greeting, the framing of messages, and the heartbeat. */
#include "orte/tree/tree.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum { BEATS_PER_SILENCE = 5, NOISE_MAX = 1 << 20, MESSAGE_MAX = 1 << 30, SILENCE_MAX = INT32_MAX / 1000 };
enum { TYPE, SOURCE, TARGET, LENGTH, HEADER_WORDS };

struct orte_link {
    opal_link_t link;
    struct bufferevent *input, *output;
    const orte_link_events_t *events; /* NULL for the parent */
    void *context;
    bool greeted;
    bool excused;     /* it has announced a silence */
    int silent_beats; /* counted, not timed, so that our own suspension blames nobody */
    size_t noise;     /* what a login script printed before the banner */
};

static opal_link_t links = {&links, &links};

void orte_link_write(orte_link_t *link, const orte_message_t *message)
{
    uint32_t header[HEADER_WORDS] = {htonl(message->type), htonl((uint32_t)message->source),
                                     htonl((uint32_t)message->target), htonl((uint32_t)message->length)};
    bufferevent_write(link->output, header, sizeof header);
    bufferevent_write(link->output, message->bytes, message->length);
}

static void lose(orte_link_t *link, const char *why)
{
    orte_link_t old = *link;
    orte_tree_detach(link);
    opal_list_remove(&link->link);
    if (link->output != link->input)
        bufferevent_free(link->output);
    bufferevent_free(link->input);
    free(link);
    if (old.events)
        old.events->lost(old.context, why);
    else
        orte_send(orte_message(ORTE_EXIT, ORTE_EVERY_NODE));
}

static void send_heartbeat(orte_link_t *link, bool silence_follows)
{
    orte_message_t *message = orte_numbers(ORTE_HEARTBEAT, 0, &(int){silence_follows}, 1);
    orte_link_write(link, message);
    orte_message_free(message);
}

static void beat(void *unused OPAL_UNUSED)
{
    OPAL_LIST_FOREACH_SAFE (item, &links) {
        orte_link_t *link = OPAL_CONTAINER_OF(item, orte_link_t, link);
        if (link->greeted && !link->excused && ++link->silent_beats > BEATS_PER_SILENCE) {
            char why[128];
            snprintf(why, sizeof why, "it has not answered for %d s (plm_host_timeout)", orte_tree.silence_seconds);
            lose(link, why);
        } else if (link->greeted) {
            send_heartbeat(link, false);
        }
    }
    orte_later(orte_tree.silence_seconds * 1000 / BEATS_PER_SILENCE, beat, NULL);
}

static void start_beating(void)
{
    static bool started;
    if (!started && orte_tree.silence_seconds)
        orte_later(orte_tree.silence_seconds * 1000 / BEATS_PER_SILENCE, beat, NULL);
    started = true;
}

void orte_links_fall_silent(void)
{
    OPAL_LIST_FOREACH (item, &links) {
        orte_link_t *link = OPAL_CONTAINER_OF(item, orte_link_t, link);
        struct evbuffer *queued = bufferevent_get_output(link->output);
        struct pollfd room = {.fd = bufferevent_getfd(link->output), .events = POLLOUT};
        if (link->greeted)
            send_heartbeat(link, true);
        evbuffer_unfreeze(queued, 1);
        while (evbuffer_get_length(queued) && poll(&room, 1, 1000) > 0 && evbuffer_write(queued, room.fd) > 0)
            continue;
        evbuffer_freeze(queued, 1);
    }
}

/* `banner` is what follows ORTE_BANNER. Returns whether the link lives on. */
static bool greet(orte_link_t *link, char *banner)
{
    char why[256], *own_name = strchrnul(banner, ' ');
    const char *name;
    if (*own_name)
        *own_name++ = '\0';
    int node = link->events->greeted(link->context, own_name, &name);
    if (node < 0 || strcmp(banner, ORTE_PROTOCOL) != 0) {
        snprintf(why, sizeof why,
                 "its daemon is of version %.40s, and mpirun of " ORTE_PROTOCOL
                 "; install the same Opaline on every host",
                 banner);
        lose(link, node < 0 ? NULL : why);
        return false;
    }
    link->greeted = true;
    orte_tree_attach(link, node);
    orte_message_t *welcome = orte_numbers(ORTE_WELCOME, node, (int[]){node, orte_tree.silence_seconds}, 2);
    orte_put_string(welcome, name);
    orte_link_write(link, welcome);
    orte_message_free(welcome);
    start_beating();
    return true;
}

static bool await_banner(orte_link_t *link, struct evbuffer *buffer)
{
    size_t length;
    for (char *line; !link->greeted && (line = evbuffer_readln(buffer, &length, EVBUFFER_EOL_CRLF));) {
        char *banner = memmem(line, length, ORTE_BANNER, strlen(ORTE_BANNER));
        bool alive = !banner || greet(link, banner + strlen(ORTE_BANNER));
        free(line);
        if (!alive)
            return false;
        link->noise += length + 1;
    }
    if (link->greeted)
        return true;
    if (link->noise + evbuffer_get_length(buffer) > NOISE_MAX)
        lose(link, "its login printed more than 1 MiB, and started no daemon");
    return false;
}

static void receive(orte_link_t *link, orte_message_t *message)
{
    if (message->type == ORTE_HEARTBEAT) {
        link->excused = orte_get_int(message);
        orte_message_free(message);
        return;
    }
    if (message->type == ORTE_WELCOME) {
        unsigned node = (unsigned)orte_get_int(message), silence = (unsigned)orte_get_int(message);
        const char *name = orte_get_string(message);
        orte_message_require(message, !link->events && node < ORTE_NODES_MAX && silence <= SILENCE_MAX && name);
        orte_tree.node = (int)node;
        orte_tree.silence_seconds = (int)silence;
        orte_tree.name = opal_strdup(name);
        start_beating();
    }
    orte_tree_route(message, link);
}

static void on_readable(struct bufferevent *input, void *argument)
{
    orte_link_t *link = argument;
    struct evbuffer *buffer = bufferevent_get_input(input);
    link->silent_beats = 0;
    if (!await_banner(link, buffer))
        return;
    for (uint32_t header[HEADER_WORDS]; evbuffer_copyout(buffer, header, sizeof header) == sizeof header;) {
        size_t length = ntohl(header[LENGTH]);
        if (ntohl(header[TYPE]) >= ORTE_MESSAGE_TYPES || ntohl(header[SOURCE]) >= ORTE_NODES_MAX ||
            length > MESSAGE_MAX) {
            lose(link, "something other than the daemon wrote to its standard output");
            return;
        }
        if (evbuffer_get_length(buffer) < sizeof header + length)
            return;
        orte_message_t *message = orte_message(ntohl(header[TYPE]), (int)ntohl(header[TARGET]));
        message->source = (int)ntohl(header[SOURCE]);
        evbuffer_drain(buffer, sizeof header);
        evbuffer_remove(buffer, orte_put_room(message, length), length);
        receive(link, message);
    }
}

/* What has arrived is still worth reading after a write has failed, and the end of the input follows. */
static void on_end(struct bufferevent *which OPAL_UNUSED, short what, void *link)
{
    if (what & BEV_EVENT_READING)
        lose(link, NULL);
}

static struct bufferevent *stream(int fd, orte_link_t *link)
{
    evutil_make_socket_nonblocking(fd);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct bufferevent *events = bufferevent_socket_new(orte_tree.loop, fd, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(events, on_readable, NULL, on_end, link);
    bufferevent_set_max_single_write(events, OPAL_MIB);
    return events;
}

static orte_link_t *new_link(int input, int output)
{
    orte_link_t *link = opal_alloc(1, sizeof *link);
    link->input = stream(input, link);
    link->output = output == input ? link->input : stream(output, link);
    bufferevent_enable(link->input, EV_READ);
    opal_list_append(&links, &link->link);
    return link;
}

void orte_link_to_child(int socket, const orte_link_events_t *events, void *context)
{
    orte_link_t *link = new_link(socket, socket);
    link->events = events;
    link->context = context;
}

void orte_link_to_parent(int input, int output)
{
    orte_link_t *link = new_link(input, output);
    const char *name = getenv("SLURMD_NODENAME");
    link->greeted = true;
    orte_tree_attach(link, -1);
    evbuffer_add_printf(bufferevent_get_output(link->output), ORTE_BANNER ORTE_PROTOCOL " %s\n", name ? name : "");
}
