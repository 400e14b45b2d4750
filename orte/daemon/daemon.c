/* Handles the messages that launch, signal and release jobs, and ends the daemon. */
#include "orte/daemon/internal.h"

#include "opal/util/system.h"
#include "orte/daemon/agent.h"
#include "orte/job/topology.h"
#include "orte/tree/adoption.h"
#include "orte/tree/combine.h"
#include "orte/tree/job_message.h"
#include "orte/tree/replay.h"

#include <signal.h>

/* How long the daemons below this one get to exit, before it kills their agents and stops waiting. */
enum { CHILD_EXIT_MS = 5000 };

_Atomic int *orte_daemon_verbosity;

static void (*on_finished)(void); /* NULL once it has been called */
static bool exiting;
static bool has_waited_for_children;
static bool succeeded;                /* all jobs have ended well */
static orte_message_t *next_bindings; /* for the job that is launched next, or NULL */

/* The parent has told this daemon its number, so it can now send to mpirun. */
static void on_welcome(orte_message_t *welcome OPAL_UNUSED)
{
    char *topology = orte_topology_export(orte_topology());
    orte_message_t *message = orte_message(ORTE_DAEMON_READY, ORTE_HNP);
    orte_put_string(message, topology);
    orte_put_int(message, opal_cpu_quota());
    orte_put_string(message, orte_adoption_open_port());
    orte_send(message);
    free(topology);
}

static void on_verbosity(orte_message_t *message)
{
    *orte_daemon_verbosity = orte_get_int(message);
    orte_daemon_log("connected to its parent, as node %d (%s)", orte_tree.node, orte_tree.name);
}

static void on_bindings(orte_message_t *message)
{
    if (next_bindings)
        orte_message_free(next_bindings);
    next_bindings = orte_message_copy(message);
}

static void on_launch(orte_message_t *message)
{
    orte_job_t *job = orte_job_unpack(message);
    orte_message_require(message, job->size > 0);
    orte_combine_add_job(job->id, job->layout.nodes);
    orte_standby_add_job(job);
    if (exiting || !hwloc_bitmap_isset(job->layout.nodes, (unsigned)orte_tree.node)) {
        orte_job_free(job);
        return;
    }

    orte_message_t *bindings = next_bindings;
    next_bindings = NULL;
    if (bindings)
        orte_message_require(bindings, orte_get_int(bindings) == job->id);
    orte_start_ranks(orte_local_job_add(job, orte_tree.node, bindings));
}

void orte_daemon_repeat_requests(void)
{
    orte_progress_repeat();
    orte_requests_repeat_fences();
    orte_requests_repeat_look_ups();
    orte_agreements_repeat();
    orte_debugger_repeat();
}

static void on_signal(orte_message_t *message)
{
    int id = orte_get_int(message);
    int number = orte_get_int(message);
    bool sigkill_follows = orte_get_int(message) != 0;
    OPAL_LIST_FOREACH (link, &orte_local_jobs) {
        orte_local_job_t *local = ORTE_LOCAL_JOB(link);
        if (id != 0 && local->job->id != id)
            continue;
        orte_daemon_log("sending signal %d to the ranks of job %d", number, local->job->id);
        orte_children_signal(local, number);
        if (sigkill_follows)
            orte_children_kill_later(local);
    }
}

static void on_release_job(orte_message_t *message)
{
    int id = orte_get_int(message);
    orte_combine_remove_job(id);
    orte_standby_remove_job(id);

    orte_local_job_t *local = orte_local_job(id);
    if (!local || !local->done)
        return;
    orte_server_deregister(local);
    orte_pmi1_close(local);
    orte_local_job_remove(local);
}

bool orte_daemon_is_exiting(void)
{
    return exiting;
}

void orte_report_lost(int node, const char *why)
{
    if (exiting)
        return;
    orte_message_t *message = orte_numbers(ORTE_DAEMON_LOST, ORTE_HNP, &node, 1);
    orte_put_string(message, why);
    orte_send(message);
}

void orte_daemon_check_end(void)
{
    if (!exiting || !on_finished || !orte_agents_stop(false) || !orte_local_jobs_are_done())
        return;
    if (orte_called_daemons > 0 && !has_waited_for_children)
        return;
    void (*finished)(void) = on_finished;
    on_finished = NULL;

    /* A job that has ended well may leave a server running on purpose, in a session of its own. */
    orte_watchdog_stop();
    orte_orphans_kill(succeeded);

    /* An agent that has just been reaped may have left the last lines of its daemon in the queue. */
    orte_route_queued();
    finished();
}

static void stop_waiting_for_children(void *unused OPAL_UNUSED)
{
    has_waited_for_children = true;
    orte_agents_stop(true);
    orte_daemon_check_end();
}

static void on_exit_message(orte_message_t *message OPAL_UNUSED)
{
    orte_daemon_log("exiting");
    exiting = true;
    OPAL_LIST_FOREACH (link, &orte_local_jobs)
        orte_children_signal(ORTE_LOCAL_JOB(link), SIGKILL);
    if (orte_agents_used || orte_called_daemons > 0)
        orte_later(CHILD_EXIT_MS, stop_waiting_for_children, NULL);
    orte_daemon_check_end();
}

static void on_succeeded(orte_message_t *message OPAL_UNUSED)
{
    succeeded = true;
}

void orte_daemon_start(void (*finished)(void), _Atomic int *verbosity)
{
    on_finished = finished;
    orte_daemon_verbosity = verbosity;
    orte_environment_prepare();
    orte_children_catch_sigchld();
    orte_debugger_start();
    orte_replay_resumed = orte_daemon_repeat_requests;

    orte_tree_on(ORTE_WELCOME, on_welcome);
    orte_tree_on(ORTE_CALL_DAEMON, orte_on_call_daemon);
    orte_tree_on(ORTE_START_DAEMON, orte_on_start_daemon);
    orte_tree_on(ORTE_VERBOSITY, on_verbosity);
    orte_tree_on(ORTE_BINDINGS, on_bindings);
    orte_tree_on(ORTE_LAUNCH, on_launch);
    orte_tree_on(ORTE_SIGNAL, on_signal);
    orte_tree_on(ORTE_RELAY_SIGNAL, orte_on_relay_signal);
    orte_tree_on(ORTE_INPUT, orte_on_input);
    orte_tree_on(ORTE_OUTPUT_ACK, orte_on_output_ack);
    orte_tree_on(ORTE_HANG_QUERY, orte_on_hang_query);
    orte_tree_on(ORTE_FT_NOTIFICATION, orte_on_ft_notification);
    orte_tree_on(ORTE_FT_LOCAL_REQUEST, orte_on_ft_local_request);
    orte_tree_on(ORTE_FT_LOG, orte_on_ft_log);
    orte_tree_on(ORTE_FT_DECIDED, orte_on_ft_decided);
    orte_tree_on(ORTE_KILL_RANK, orte_on_kill_rank);
    orte_tree_on(ORTE_RELEASE_JOB, on_release_job);
    orte_tree_on(ORTE_SUCCEEDED, on_succeeded);
    orte_tree_on(ORTE_EXIT, on_exit_message);
}
