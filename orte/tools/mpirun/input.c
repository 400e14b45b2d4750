/* Relays the standard input to ranks that cannot have it directly. A terminal is read only while we are in the
 * foreground. */
#include "orte/tools/mpirun/mpirun.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum { PIECE_BYTES = 64 << 10, BACKGROUND_LOOK_MS = 200 };

static int *nodes, node_count; /* where a rank still reads */
static int unanswered;

static void relay(void *unused);

static void on_readable(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    relay(NULL);
}

static void relay(void *unused OPAL_UNUSED)
{
    static char bytes[PIECE_BYTES];
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    if (foreground > 0 && foreground != getpgrp()) {
        orte_later(BACKGROUND_LOOK_MS, relay, NULL);
        return;
    }
    /* A file is always ready, and the loop could not wait for one. */
    bool ready = poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0;
    ssize_t length = ready ? read(STDIN_FILENO, bytes, sizeof bytes) : -1;
    if (!ready || (length < 0 && (errno == EAGAIN || errno == EINTR))) {
        event_base_once(orte_tree.loop, STDIN_FILENO, EV_READ, on_readable, NULL, NULL);
        return;
    }
    for (int i = 0; i < node_count; i++) {
        orte_message_t *message = orte_message(ORTE_INPUT, nodes[i]);
        orte_put_bytes(message, bytes, (size_t)OPAL_MAX(length, 0));
        orte_send(message);
    }
    unanswered = node_count;
    node_count = 0;
}

static void on_taken(orte_message_t *message)
{
    if (orte_get_int(message))
        nodes[node_count++] = message->source;
    if (--unanswered == 0 && node_count)
        relay(NULL);
}

void mpirun_input_start(const orte_job_t *job)
{
    if (job->input_rank == ORTE_INPUT_NONE || orte_input_is_direct(job))
        return;
    nodes = opal_alloc((size_t)orte_nodes.count, sizeof *nodes);
    for (int rank = 0; rank < job->size; rank++)
        if (job->input_rank == ORTE_INPUT_ALL ? job->ranks[rank].local_rank == 0 : job->input_rank == rank)
            nodes[node_count++] = job->ranks[rank].node;
    orte_tree_on(ORTE_INPUT_TAKEN, on_taken);
    relay(NULL);
}
