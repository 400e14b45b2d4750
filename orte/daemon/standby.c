/*
 * Keeps a job going when Slurm has sent it SIGTERM and mpirun is gone.
 *
 * At the time limit, and on scancel, Slurm signals the batch script too. A shell dies of that at once, and Slurm then
 * kills the rest of the batch step, mpirun included. The ranks still have KillWait to write a checkpoint, but they may
 * need addresses from other nodes, the fence of MPI_Finalize, and a place for their output.
 *
 * So the daemon on mpirun's host is a standby for the HNP:
 *
 *   1. At the launch, the standby opens a port, and mpirun passes the port's name on to all daemons.
 *   2. A daemon that loses mpirun waits a moment for Slurm's SIGTERM. If none comes, it ends its ranks as usual.
 *   3. Otherwise it connects to the standby. The daemons below it stay its children, and it tells them.
 *   4. All daemons send again the requests that mpirun may have taken with it.
 *   5. The standby routes between the daemons, ends fences, and writes output to mpirun's own descriptors. It
 *      also prints the hang report, unless mpirun has.
 *
 * A daemon that has no standby, or cannot reach it, acts for the HNP itself. Each exits once it has nothing left to do.
 */
#include "orte/daemon/internal.h"

#include "opal/net/port.h"
#include "opal/util/report.h"
#include "opal/util/system.h"
#include "orte/daemon/inheritance.h"
#include "orte/tree/combine.h"

#include <unistd.h>

enum {
    SIGTERM_WAIT_MS = 3000, /* from the loss of mpirun */
    DAEMON_WAIT_MS = 10000, /* for which the standby waits for the other daemons */
    REPORT_DELAY_MS = 3000, /* for which it waits for them before the hang report */
    CONNECT_SECONDS = 10,
    POLL_MS = 100,
    LAST_EPOCH = INT32_MAX, /* that begins when mpirun is replaced */
};

typedef struct {
    hwloc_bitmap_t nodes;
    hwloc_bitmap_t in_fence; /* the nodes that have reached the current fence */
} job_t;

const orte_standby_hooks_t *orte_standby_hooks;

static bool is_standby;
static char *port_name;      /* of the standby, or NULL */
static uint64_t hnp_lost_at; /* or 0 */

/* Only the standby uses these. */
static orte_standby_job_t first_job;
static opal_map_t jobs;              /* by id */
static hwloc_bitmap_t expected;      /* the other nodes that have ranks, and have not rejoined yet */
static opal_stream_t *early_streams; /* of daemons that have connected before we act for the HNP */
static size_t early_count;

static bool has_waited(int milliseconds)
{
    return opal_now() - hnp_lost_at >= (uint64_t)milliseconds * OPAL_MILLISECOND;
}

static void end_all(orte_message_t *unused OPAL_UNUSED)
{
    orte_send(orte_message(ORTE_EXIT, ORTE_EVERY_NODE));
}

/* A daemon's hello has its node's number, a space, and the node's name. */
static int on_hello(void *context OPAL_UNUSED, const char *own_name, const char **name)
{
    char *rest;
    long node = strtol(own_name, &rest, 10);
    if (node <= ORTE_HNP || node >= ORTE_NODES_MAX || *rest != ' ')
        return -1;
    *name = rest + 1;
    return (int)node;
}

static void on_rejoined(orte_message_t *message)
{
    hwloc_bitmap_clr(expected, (unsigned)message->source);
}

static void on_daemon_lost(void *context OPAL_UNUSED, const char *why OPAL_UNUSED)
{
}

/* Another daemon may notice the loss of mpirun before we do. Its messages must then wait until we can answer. */
static void admit(opal_stream_t stream, void *context OPAL_UNUSED)
{
    static const orte_connection_events_t events = {.greeted = on_hello, .lost = on_daemon_lost};
    if (orte_tree.acts_for_hnp) {
        orte_connect_child_by_socket(stream, &events, NULL);
    } else {
        early_streams = opal_realloc(early_streams, early_count + 1, sizeof stream);
        early_streams[early_count] = stream;
        early_count++;
    }
}

/* The job can run without a standby, so a port that cannot be opened does not stop it. */
static void open_port(void)
{
    static opal_port_t *port;
    if (port)
        return;

    char name[OPAL_PORT_NAME_MAX];
    opal_port_options_t options = {.loop = orte_tree.loop, .other_hosts = true, .admit = admit};
    port = opal_port_open(&options, name);
    if (!port) {
        orte_daemon_log("cannot be the standby for mpirun: %s", opal_last_error());
        return;
    }

    orte_message_t *message = orte_message(ORTE_STANDBY_READY, ORTE_HNP);
    orte_put_string(message, name);
    orte_send(message);
}

void orte_standby_add_job(const orte_job_t *launched)
{
    if (!is_standby || opal_map_get(&jobs, (uint64_t)launched->id))
        return;

    if (launched->id == ORTE_FIRST_JOB) {
        first_job.size = launched->size;
        for (size_t i = 0; i < launched->apps[0].argv.count; i++)
            opal_strings_take(&first_job.command, opal_strdup(launched->apps[0].argv.items[i]));
    }

    job_t *job = opal_alloc(1, sizeof *job);
    *job = (job_t){.nodes = hwloc_bitmap_dup(launched->layout.nodes), .in_fence = hwloc_bitmap_alloc()};
    opal_map_put(&jobs, (uint64_t)launched->id, job);

    hwloc_bitmap_or(expected, expected, job->nodes);
    hwloc_bitmap_clr(expected, (unsigned)orte_tree.node);
    if (!hwloc_bitmap_iszero(expected))
        open_port();
}

void orte_standby_remove_job(int id)
{
    job_t *job = opal_map_get(&jobs, (uint64_t)id);
    if (!job)
        return;
    opal_map_put(&jobs, (uint64_t)id, NULL);
    hwloc_bitmap_free(job->nodes);
    hwloc_bitmap_free(job->in_fence);
    free(job);
}

/* Once a job runs, its only fences are of all its ranks, and carry no data. */
static void on_fence_reached(const orte_contribution_t *contribution)
{
    job_t *job = opal_map_get(&jobs, (uint64_t)contribution->job);
    if (!job || !contribution->is_from_all)
        return;

    hwloc_bitmap_or(job->in_fence, job->in_fence, contribution->nodes);
    if (!hwloc_bitmap_isincluded(job->nodes, job->in_fence))
        return;

    hwloc_bitmap_zero(job->in_fence);
    orte_message_t *ended = orte_message(ORTE_FENCE_ENDED, ORTE_EVERY_NODE);
    orte_put_bytes(ended, contribution->key, contribution->key_length);
    orte_put_bytes(ended, NULL, 0);
    orte_send(ended);
}

static void on_output(orte_message_t *message)
{
    orte_get_int(message); /* the job */
    orte_get_int(message); /* the rank */
    int stream = orte_get_int(message) == STDOUT_FILENO ? STDOUT_FILENO : STDERR_FILENO;
    size_t length;
    const char *bytes = orte_get_bytes(message, &length);
    ORTE_SEND_NUMBERS(ORTE_OUTPUT_ACK, message->source, (int)length);

    int fd = orte_inherited_stream(stream) >= 0 ? orte_inherited_stream(stream) : stream;
    while (length > 0) {
        ssize_t written = write(fd, bytes, length);
        if (written <= 0)
            return;
        bytes += written;
        length -= (size_t)written;
    }
}

static void report_when_rejoined(void *unused OPAL_UNUSED)
{
    if (!hwloc_bitmap_iszero(expected) && !has_waited(REPORT_DELAY_MS))
        orte_later(POLL_MS, report_when_rejoined, NULL);
    else
        orte_standby_hooks->report_hang(orte_signals_end_report);
}

/* A daemon that is on its own sees only a part of the job, so it reports nothing. */
static void take_over_diagnostics(void)
{
    if (first_job.size)
        orte_standby_hooks->take_over(&first_job);
    if (first_job.size && orte_signals_await_report())
        report_when_rejoined(NULL);
    else
        orte_signals_end_report();
}

static void act_for_hnp(void)
{
    orte_daemon_log("acting for mpirun, which is gone");
    orte_tree.acts_for_hnp = true;
    orte_combine_begin_epoch(LAST_EPOCH);
    orte_on_contribution(ORTE_FOR_FENCE, on_fence_reached);
    orte_tree_on(ORTE_DAEMON_REJOINED, on_rejoined);
    orte_tree_on(ORTE_OUTPUT, on_output);
    orte_tree_on(ORTE_RANK_ABORTED, end_all);

    while (early_count > 0) {
        early_count--;
        admit(early_streams[early_count], NULL);
    }
    take_over_diagnostics();
}

static bool has_work_left(void)
{
    if (!orte_local_jobs_are_done() || orte_tree_has_children())
        return true;
    return !hwloc_bitmap_iszero(expected) && !has_waited(DAEMON_WAIT_MS);
}

/* A modex request for a node is dropped until that node has connected to the standby too, so each poll repeats them. */
static void poll_until_done(void *unused OPAL_UNUSED)
{
    if (has_work_left()) {
        orte_requests_repeat_look_ups();
        orte_later(POLL_MS, poll_until_done, NULL);
    } else {
        orte_tree_fall_silent();
        end_all(NULL);
    }
}

/* Tells this daemon and those below it that mpirun is gone, or that another has taken its place. */
static void announce(bool is_replaced)
{
    ORTE_SEND_NUMBERS(ORTE_HNP_GONE, ORTE_EVERY_NODE, is_replaced);
}

static void on_hnp_gone(orte_message_t *message)
{
    static bool has_resumed;
    bool is_replaced = orte_get_int(message) != 0;
    orte_output_reset_window(is_replaced);
    if (!is_replaced || has_resumed)
        return;

    has_resumed = true;
    orte_tree.is_fault_tolerant = false;
    orte_combine_begin_epoch(LAST_EPOCH);
    orte_send(orte_message(ORTE_DAEMON_REJOINED, ORTE_HNP));
    orte_daemon_repeat_requests();
    poll_until_done(NULL);
}

static void on_standby_reached(opal_stream_t stream, void *context OPAL_UNUSED)
{
    if (stream.socket >= 0) {
        orte_daemon_log("mpirun is gone, and the standby daemon takes its place");
        char *own_name = opal_format("%d %s", orte_tree.node, orte_tree.name);
        orte_connect_parent_by_socket(stream, own_name);
        free(own_name);
    } else {
        act_for_hnp();
    }
    announce(true);
}

static void await_sigterm(void *unused OPAL_UNUSED)
{
    opal_port_name_t standby;
    if (!has_work_left() || (!orte_slurm_has_sent_sigterm() && has_waited(SIGTERM_WAIT_MS))) {
        end_all(NULL);
    } else if (!orte_slurm_has_sent_sigterm()) {
        orte_later(POLL_MS, await_sigterm, NULL);
    } else if (!is_standby && port_name && opal_port_parse(port_name, &standby) == OPAL_SUCCESS) {
        opal_port_connect(orte_tree.loop, &standby, CONNECT_SECONDS, on_standby_reached, NULL);
    } else {
        act_for_hnp();
        announce(true);
    }
}

/* If this is the second loss, the parent was the standby. */
static void on_parent_lost(void)
{
    if (hnp_lost_at) {
        act_for_hnp();
        announce(true);
        return;
    }

    hnp_lost_at = opal_now();
    announce(false);
    await_sigterm(NULL);
}

static void on_standby_port(orte_message_t *message)
{
    free(port_name);
    port_name = opal_strdup_or_null(orte_get_string(message));
}

void orte_standby_start(bool on_host_of_mpirun)
{
    is_standby = on_host_of_mpirun;
    expected = hwloc_bitmap_alloc();
    orte_tree.parent_lost = on_parent_lost;
    orte_tree_on(ORTE_STANDBY, on_standby_port);
    orte_tree_on(ORTE_HNP_GONE, on_hnp_gone);
}
