/*
 * One connection between a daemon and its parent: the hello, the framing of messages, and the heartbeat.
 *
 *   child                                          parent
 *   the hello: a line with its version and name --> asks the connection's owner which node this is
 *   learns its number and its name              <-- ORTE_WELCOME
 *
 * From then on both ends send messages. Each is a header of six 32-bit words in network order, and then its bytes.
 * Both ends also send a heartbeat five times in each orte_tree.silence_seconds, and give up a neighbour that has said
 * nothing for that long.
 */
#include "orte/tree/internal.h"

#include "opal/util/report.h"
#include "orte/tree/login_socket.h"
#include "orte/tree/wire.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/ioctl.h>

enum { BEATS_PER_SILENCE = 5, HELLO_MAX = 1024, MESSAGE_MAX = 1 << 30, SILENCE_MAX = INT32_MAX / 1000 };
enum { TYPE, SOURCE, TARGET, LENGTH, SEQUENCE_HIGH, SEQUENCE_LOW, HEADER_WORDS };

struct orte_connection {
    opal_link_t link;
    orte_wire_t *wire;
    int socket;                             /* of a TCP connection to the neighbour itself; -1 through a login */
    const orte_connection_events_t *events; /* NULL if the neighbour is the parent */
    void *context;
    bool is_established;   /* the hello has been sent or accepted */
    bool has_said_goodbye; /* the neighbour is exiting */
    bool expects_silence;  /* the neighbour has announced that it will be stopped */
    int silent_beats;      /* Beats are counted and not timed, so that the time for which we are stopped is left out. */
};

#define CONNECTION(item) OPAL_CONTAINER_OF(item, orte_connection_t, link)

static opal_link_t connections = {&connections, &connections};
static int connection_count;

static bool leads_to_parent(const orte_connection_t *connection)
{
    return connection->events == NULL;
}

void orte_connection_write(orte_connection_t *connection, const orte_message_t *message)
{
    uint32_t header[HEADER_WORDS] = {[TYPE] = htonl(message->type),
                                     [SOURCE] = htonl((uint32_t)message->source),
                                     [TARGET] = htonl((uint32_t)message->target),
                                     [LENGTH] = htonl((uint32_t)message->length),
                                     [SEQUENCE_HIGH] = htonl((uint32_t)(message->sequence >> 32)),
                                     [SEQUENCE_LOW] = htonl((uint32_t)message->sequence)};
    orte_wire_write(connection->wire, header, sizeof header);
    orte_wire_write(connection->wire, message->bytes, message->length);
}

static void write_and_free(orte_connection_t *connection, orte_message_t *message)
{
    orte_connection_write(connection, message);
    orte_message_free(message);
}

static void free_connection(orte_connection_t *connection)
{
    orte_route_remove(connection);
    opal_list_remove(&connection->link);
    connection_count--;
    if (connection->wire)
        orte_wire_close(connection->wire);
    free(connection);
}

/* Frees the connection, and then reports its loss. */
static void close_connection(orte_connection_t *connection, const char *why)
{
    const orte_connection_events_t *events = connection->events;
    void *context = connection->context;
    free_connection(connection);

    if (events)
        events->lost(context, why);
    else
        orte_adoption_on_parent_lost();
}

static void send_heartbeat(orte_connection_t *connection, bool silence_follows)
{
    write_and_free(connection, orte_numbers(ORTE_HEARTBEAT, 0, &(int){silence_follows}, 1));
}

/* A neighbour that Slurm or a debugger has stopped says nothing, but its kernel still acknowledges our heartbeats. */
static bool host_acknowledges(const orte_connection_t *connection)
{
    /* The look at sshd's socket reads a list of all the host's sockets, so it waits until the silence is long. */
    if (connection->socket < 0 && leads_to_parent(connection))
        return connection->silent_beats > BEATS_PER_SILENCE / 2 && orte_login_is_acknowledged();

    int unacknowledged = -1;
#ifdef TIOCOUTQ
    if (connection->socket >= 0)
        ioctl(connection->socket, TIOCOUTQ, &unacknowledged);
#endif
    return unacknowledged == 0;
}

static void check_and_beat(orte_connection_t *connection)
{
    if (connection->silent_beats > 0 && host_acknowledges(connection))
        connection->silent_beats = 0;
    if (!connection->expects_silence)
        connection->silent_beats++;

    if (connection->silent_beats > BEATS_PER_SILENCE) {
        char why[128];
        snprintf(why, sizeof why, "it has not answered for %d s (plm_host_timeout)", orte_tree.silence_seconds);
        close_connection(connection, why);
    } else {
        send_heartbeat(connection, false);
    }
}

static int beat_interval_ms(void)
{
    return orte_tree.silence_seconds * 1000 / BEATS_PER_SILENCE;
}

static void on_beat(void *unused OPAL_UNUSED)
{
    OPAL_LIST_FOREACH_SAFE (link, &connections)
        if (CONNECTION(link)->is_established)
            check_and_beat(CONNECTION(link));
    orte_later(beat_interval_ms(), on_beat, NULL);
}

static void start_heartbeat(void)
{
    static bool started;
    if (!started && orte_tree.silence_seconds > 0)
        orte_later(beat_interval_ms(), on_beat, NULL);
    started = true;
}

void orte_disconnect_parent(void)
{
    OPAL_LIST_FOREACH (link, &connections) {
        orte_connection_t *connection = CONNECTION(link);
        if (leads_to_parent(connection)) {
            write_and_free(connection, orte_message(ORTE_GOODBYE, orte_tree.node));
            orte_wire_flush(connection->wire);
        }
    }
}

void orte_connections_announce_silence(void)
{
    OPAL_LIST_FOREACH (link, &connections) {
        orte_connection_t *connection = CONNECTION(link);
        if (connection->is_established)
            send_heartbeat(connection, true);
        orte_wire_flush(connection->wire);
    }
}

static void send_hello(orte_connection_t *connection, const char *own_name)
{
    char *line = opal_format(ORTE_PROTOCOL " %s\n", own_name ? own_name : "");
    orte_wire_write(connection->wire, line, strlen(line));
    free(line);

    connection->is_established = true;
    orte_route_add_parent(connection);
}

/*
 * Returns false if it has closed the connection. The owner is asked before the version is checked, so that it knows on
 * which node a wrong version is installed.
 */
static bool accept_hello(orte_connection_t *connection, char *line)
{
    const char *version = strsep(&line, " ");
    const char *name;
    int node = connection->events->greeted(connection->context, line ? line : "", &name);
    if (node < 0 || orte_check_version(version) != OPAL_SUCCESS) {
        close_connection(connection, node < 0 ? NULL : opal_last_error());
        return false;
    }

    connection->is_established = true;
    orte_route_add_child(connection, node);

    int fields[] = {node, orte_tree.silence_seconds, orte_tree.is_fault_tolerant, orte_tree.epoch};
    orte_message_t *welcome = orte_numbers(ORTE_WELCOME, node, fields, OPAL_COUNT_OF(fields));
    welcome->source = orte_tree.node;
    orte_put_string(welcome, name);
    write_and_free(connection, welcome);
    start_heartbeat();
    return true;
}

/* Returns whether the hello has come and was accepted. If not, the connection may have been closed. */
static bool read_hello(orte_connection_t *connection, struct evbuffer *input)
{
    char *line = evbuffer_readln(input, NULL, EVBUFFER_EOL_LF);
    if (!line) {
        if (evbuffer_get_length(input) > HELLO_MAX)
            close_connection(connection, "its daemon's hello is damaged");
        return false;
    }

    bool accepted = accept_hello(connection, line);
    free(line);
    return accepted;
}

/* Returns whether it is the first, which tells this daemon who it is. A later one only comes from a new parent. */
static bool accept_welcome(const orte_connection_t *connection, orte_message_t *welcome)
{
    unsigned node = (unsigned)orte_get_int(welcome);
    unsigned silence_seconds = (unsigned)orte_get_int(welcome);
    bool is_fault_tolerant = orte_get_int(welcome) != 0;
    int epoch = orte_get_int(welcome);
    const char *name = orte_get_string(welcome);
    bool is_valid = node < ORTE_NODES_MAX && silence_seconds <= SILENCE_MAX && name;
    orte_message_require(welcome, is_valid && leads_to_parent(connection));

    orte_adoption_note_parent(welcome->source);
    if (orte_tree.name)
        return false;

    orte_tree.node = (int)node;
    orte_tree.silence_seconds = (int)silence_seconds;
    orte_tree.is_fault_tolerant = is_fault_tolerant;
    orte_tree.epoch = epoch;
    orte_tree.name = opal_strdup(name);
    start_heartbeat();
    return true;
}

/* The daemons' own logs come as notices, and must not change what the log says. */
static void count_received(const orte_message_t *message)
{
    if (message->type == ORTE_NOTICE)
        return;
    orte_tree.messages_received++;
    orte_tree.bytes_received += message->length;
}

/* Takes the message. The first welcome is routed too, since the daemon answers it with ORTE_DAEMON_READY. */
static void dispatch(orte_connection_t *connection, orte_message_t *message)
{
    if (message->type == ORTE_HEARTBEAT) {
        connection->expects_silence = orte_get_int(message) != 0;
    } else if (message->type == ORTE_GOODBYE) {
        connection->has_said_goodbye = true;
    } else if (message->type != ORTE_WELCOME || accept_welcome(connection, message)) {
        count_received(message);
        orte_route(message, connection);
        return;
    }
    orte_message_free(message);
}

static void on_input(void *context, struct evbuffer *input)
{
    orte_connection_t *connection = context;
    connection->silent_beats = 0;
    if (!connection->is_established && !read_hello(connection, input))
        return;

    uint32_t header[HEADER_WORDS];
    while (evbuffer_copyout(input, header, sizeof header) == sizeof header) {
        uint32_t type = ntohl(header[TYPE]);
        uint32_t source = ntohl(header[SOURCE]);
        size_t length = ntohl(header[LENGTH]);
        if (type >= ORTE_MESSAGE_TYPES || source >= ORTE_NODES_MAX || length > MESSAGE_MAX) {
            close_connection(connection, "a message on its connection is damaged");
            return;
        }
        if (evbuffer_get_length(input) < sizeof header + length)
            return;

        orte_message_t *message = orte_message(type, (int)ntohl(header[TARGET]));
        message->source = (int)source;
        message->sequence = (uint64_t)ntohl(header[SEQUENCE_HIGH]) << 32 | ntohl(header[SEQUENCE_LOW]);
        evbuffer_drain(input, sizeof header);
        evbuffer_remove(input, orte_put_room(message, length), length);
        dispatch(connection, message);
    }

    if (connection->has_said_goodbye)
        close_connection(connection, NULL);
}

static void on_end(void *context, const char *why)
{
    orte_connection_t *connection = context;
    if (why && leads_to_parent(connection))
        opal_notice("the connection to the parent daemon has failed: %s", why);
    close_connection(connection, why);
}

/* The caller gives it a wire. */
static orte_connection_t *new_connection(const orte_connection_events_t *events, void *context)
{
    orte_connection_t *connection = opal_alloc(1, sizeof *connection);
    *connection = (orte_connection_t){.socket = -1, .events = events, .context = context};
    opal_list_append(&connections, &connection->link);
    connection_count++;
    orte_tree.most_connections = OPAL_MAX(orte_tree.most_connections, connection_count);
    return connection;
}

static orte_wire_events_t wire_events(orte_connection_t *connection)
{
    return (orte_wire_events_t){.arrived = on_input, .ended = on_end, .context = connection};
}

void orte_connect_child_by_login(int socket, const orte_connection_events_t *events, void *context)
{
    orte_connection_t *connection = new_connection(events, context);
    connection->wire = orte_wire_to_login(orte_tree.loop, socket, wire_events(connection));
}

void orte_connect_child_by_socket(opal_stream_t stream, const orte_connection_events_t *events, void *context)
{
    orte_connection_t *connection = new_connection(events, context);
    connection->wire = orte_wire_of_stream(orte_tree.loop, stream, wire_events(connection));
    connection->socket = stream.socket;
}

int orte_connect_parent_by_login(int input, int output)
{
    orte_connection_t *connection = new_connection(NULL, NULL);
    connection->wire = orte_wire_in_login(orte_tree.loop, input, output, wire_events(connection));
    if (!connection->wire) {
        free_connection(connection);
        return OPAL_ERROR;
    }
    send_hello(connection, NULL);
    return OPAL_SUCCESS;
}

void orte_connect_parent_by_socket(opal_stream_t stream, const char *own_name)
{
    OPAL_LIST_FOREACH_SAFE (link, &connections)
        if (leads_to_parent(CONNECTION(link)))
            free_connection(CONNECTION(link));

    orte_connection_t *connection = new_connection(NULL, NULL);
    connection->wire = orte_wire_of_stream(orte_tree.loop, stream, wire_events(connection));
    connection->socket = stream.socket;
    send_hello(connection, own_name);
}
