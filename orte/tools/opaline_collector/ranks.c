#include "orte/tools/opaline_collector/ranks.h"

#include "opal/util/report.h"
#include "orte/diagnostics/diagnostics.h"
#include "orte/tree/wire.h"

#include <sys/resource.h>

enum { REPORT_MAX = 1 << 30, OWN_DESCRIPTORS = 64 };

typedef struct {
    orte_wire_t *wire;
    int rank; /* -1 until its hello */
    bool has_left;
} connection_t;

collector_counts_t collector_counts;

static connection_t **connections; /* by rank */
static void (*on_heard)(int rank, orte_collect_type_t type);

void collector_send(int rank, orte_collect_type_t type, uint64_t number)
{
    orte_collect_header_t header = orte_collect_header(type, number);
    if (connections[rank])
        orte_wire_write(connections[rank]->wire, &header, sizeof header);
}

void collector_send_to_all(orte_collect_type_t type, uint64_t number)
{
    for (int rank = 0; rank < collector_counts.size; rank++)
        collector_send(rank, type, number);
}

/* Rank 0 comes last, since its exit may have the launcher kill us. */
void collector_flush(void)
{
    for (int rank = collector_counts.size - 1; rank >= 0; rank--)
        if (connections[rank])
            orte_wire_flush(connections[rank]->wire);
}

static void note_leaving(connection_t *connection, orte_collect_type_t how)
{
    if (!connection->has_left)
        collector_counts.present--;
    connection->has_left = true;
    on_heard(connection->rank, how);
}

static void on_end(void *context, const char *why OPAL_UNUSED)
{
    connection_t *connection = context;
    orte_wire_close(connection->wire);
    if (connection->rank >= 0) {
        connections[connection->rank] = NULL;
        if (!connection->has_left)
            note_leaving(connection, ORTE_COLLECT_DONE);
    }
    free(connection);
}

static bool is_valid(const connection_t *connection, uint64_t type, uint64_t number)
{
    if (connection->rank < 0)
        return type == ORTE_COLLECT_HELLO && number < (uint64_t)collector_counts.size && !connections[number];
    return type > ORTE_COLLECT_HELLO && type <= ORTE_COLLECT_TERMINATED && number <= REPORT_MAX;
}

static void take_hello(connection_t *connection, int rank)
{
    connection->rank = rank;
    connections[rank] = connection;
    collector_counts.arrived++;
    collector_counts.present++;
    on_heard(rank, ORTE_COLLECT_HELLO);
}

static void on_input(void *context, struct evbuffer *input)
{
    connection_t *connection = context;
    orte_collect_header_t header;
    while (evbuffer_copyout(input, &header, sizeof header) == sizeof header) {
        uint64_t type = opal_wire64(header.type);
        uint64_t number = opal_wire64(header.number);
        if (!is_valid(connection, type, number)) {
            on_end(connection, NULL);
            return;
        }
        size_t length = sizeof header + (type == ORTE_COLLECT_REPORT ? number : 0);
        if (evbuffer_get_length(input) < length)
            return;

        if (type == ORTE_COLLECT_HELLO)
            take_hello(connection, (int)number);
        else if (type == ORTE_COLLECT_REPORT)
            orte_diag_take_report(connection->rank, (char *)evbuffer_pullup(input, (ssize_t)length) + sizeof header,
                                  number);
        else if (type == ORTE_COLLECT_WANTS_REPORT)
            on_heard(connection->rank, type);
        else
            note_leaving(connection, type);
        evbuffer_drain(input, length);
    }
}

static void admit(opal_stream_t stream, void *loop)
{
    connection_t *connection = opal_alloc(1, sizeof *connection);
    connection->rank = -1;
    connection->wire = orte_wire_of_stream(loop, stream, (orte_wire_events_t){on_input, on_end, connection});
}

int collector_listen(struct event_base *loop, const opal_port_reservation_t *port, int size,
                     void (*heard)(int rank, orte_collect_type_t type))
{
    /* The listener raises the soft limit as it needs to. */
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0 && descriptors.rlim_max < (rlim_t)size + OWN_DESCRIPTORS)
        return opal_fail("it needs a descriptor for each of the %d ranks; raise ulimit -Hn, or use mpirun", size);

    collector_counts.size = size;
    connections = opal_alloc((size_t)size, sizeof(connection_t *));
    on_heard = heard;
    opal_port_options_t options = {.loop = loop, .admit = admit, .context = loop};
    return opal_port_open_reserved(&options, port) ? OPAL_SUCCESS : OPAL_ERROR;
}
