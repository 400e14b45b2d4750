/* A job waits for the daemons of its hosts, is mapped and launched, and ends when each of its nodes is done or lost. */
#include "orte/hnp/jobs.h"

#include "opal/util/system.h"
#include "orte/hnp/advice.h"
#include "orte/hnp/daemons.h"
#include "orte/hnp/debugger.h"
#include "orte/hnp/display.h"
#include "orte/hnp/hnp.h"
#include "orte/hnp/hooks.h"
#include "orte/hnp/launch.h"
#include "orte/hnp/name_service.h"
#include "orte/hnp/outcome.h"
#include "orte/hnp/ranks.h"
#include "orte/hnp/reservations.h"
#include "orte/iof/input.h"
#include "orte/mca/rmaps/rmaps.h"
#include "orte/tree/tree.h"

#include <pmix_common.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

/* The ranks of an earlier spawn may still hold their slots after its parents have disconnected from them. */
enum { SLOT_WAIT_SECONDS = 5, SLOT_RETRY_MS = 20 };

static opal_link_t runs = {&runs, &runs};
static int run_count;
static orte_job_t *first_job;

static orte_hnp_job_t *run_at(opal_link_t *link)
{
    return OPAL_CONTAINER_OF(link, orte_hnp_job_t, link);
}

orte_hnp_job_t *orte_hnp_job_add(orte_job_t *job)
{
    static int last_id;
    last_id++;
    job->id = last_id;

    orte_hnp_job_t *run = opal_alloc(1, sizeof *run);
    *run = (orte_hnp_job_t){.job = job, .exited_before_init = -1, .requested_at = opal_now()};
    opal_list_append(&runs, &run->link);
    run_count++;
    return run;
}

orte_hnp_job_t *orte_hnp_job(int id)
{
    OPAL_LIST_FOREACH (link, &runs)
        if (run_at(link)->job->id == id)
            return run_at(link);
    return NULL;
}

bool orte_hnp_has_jobs(void)
{
    return run_count > 0;
}

bool orte_hnp_first_job_is_mapped(void)
{
    return first_job->size > 0;
}

bool orte_hnp_job_is_under_way(const orte_hnp_job_t *run)
{
    return run->state == ORTE_JOB_LAUNCHED && !run->spawn.is_pending && !run->spawn.has_failed &&
           !orte_hnp_is_terminating();
}

bool orte_hnp_job_tolerates_failures(const orte_hnp_job_t *run)
{
    return orte_hnp_ft && !orte_hnp_config.tolerates_exits_alone && orte_hnp_job_is_under_way(run);
}

/* It is always called through orte_later, since whoever ends a job may be going through the list of jobs. */
static void remove_job(void *argument)
{
    orte_hnp_job_t *run = argument;
    opal_assert(run->state != ORTE_JOB_WAITING && run->active_nodes == 0);
    opal_log(plm, OPAL_LOG_DECISION, "job %d has ended", run->job->id);
    opal_list_remove(&run->link);
    run_count--;
    orte_iof_output_close(run->job);
    orte_hnp_unpublish_all(run->job->id);

    if (run_count) {
        orte_hnp_reservations_write(&runs);
        ORTE_SEND_NUMBERS(ORTE_RELEASE_JOB, ORTE_EVERY_NODE, run->job->id);
    } else {
        if (orte_hnp_ft)
            orte_hnp_ft->last_job_ended();
        orte_hnp_daemons_dismiss();
    }

    if (run->job != first_job)
        orte_job_free(run->job);
    free(run->parts);
    free(run);
}

static void cancel_if_waiting(orte_hnp_job_t *run)
{
    if (run->state == ORTE_JOB_WAITING) {
        run->state = ORTE_JOB_CANCELLED;
        orte_later(0, remove_job, run);
    }
}

void orte_hnp_jobs_cancel_waiting(void)
{
    OPAL_LIST_FOREACH (link, &runs)
        cancel_if_waiting(run_at(link));
}

void orte_hnp_job_fail(orte_hnp_job_t *run, int status, const char *format, ...)
{
    if (run->spawn.has_failed)
        return;

    char message[ORTE_HNP_MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    if (!run->spawn.is_pending) {
        orte_hnp_abort(status, "%s", message);
        return;
    }

    opal_log(plm, OPAL_LOG_DECISION, "the spawn of job %d has failed: %s", run->job->id, message);
    run->spawn.is_pending = false;
    run->spawn.has_failed = true;
    orte_hnp_answer(run->spawn.node, run->spawn.request, PMIX_ERR_JOB_FAILED_TO_LAUNCH, message);
    ORTE_SEND_NUMBERS(ORTE_SIGNAL, ORTE_EVERY_NODE, run->job->id, SIGKILL, false);
    cancel_if_waiting(run);
}

orte_hnp_part_t *orte_hnp_job_part(const orte_hnp_job_t *run, int node)
{
    return node < run->node_count && run->parts[node].is_active ? &run->parts[node] : NULL;
}

void orte_hnp_job_end_part(orte_hnp_job_t *run, int node)
{
    if (!orte_hnp_job_part(run, node))
        return;

    hwloc_bitmap_free(run->parts[node].exits);
    orte_nodes.items[node].used_slots -= run->parts[node].running_ranks;
    run->parts[node] = (orte_hnp_part_t){0};
    run->active_nodes--;
    if (!run->active_nodes)
        orte_later(0, remove_job, run);
}

static void make_parts(orte_hnp_job_t *run)
{
    run->node_count = orte_nodes.count;
    run->parts = opal_alloc((size_t)run->node_count, sizeof *run->parts);
    for (int node = 0; node < run->node_count; node++) {
        orte_hnp_part_t *part = &run->parts[node];
        orte_job_ranks_on(run->job, node, &part->running_ranks);
        part->is_active = part->running_ranks > 0;
        if (part->is_active)
            run->active_nodes++;
        orte_nodes.items[node].used_slots += part->running_ranks;
    }
}

static void launch(orte_hnp_job_t *run)
{
    orte_job_t *job = run->job;
    opal_assert(run->state == ORTE_JOB_WAITING && job->size > 0);
    run->state = ORTE_JOB_LAUNCHED;
    make_parts(run);
    job->input_is_direct = orte_iof_input_can_be_direct(job);
    orte_iof_output_open(job);
    if (orte_hnp_ft)
        orte_hnp_ft->job_launching(job);
    if (job->id == ORTE_FIRST_JOB)
        orte_hnp_debugger_launching(job);

    opal_log(plm, OPAL_LOG_DECISION, "launching %d ranks on %d hosts", job->size, run->active_nodes);
    orte_hnp_send_launch(job);
    orte_iof_input_start(job);
}

static int map(orte_job_t *job)
{
    if (job->adopted) {
        orte_rmaps_place(job, 0, ORTE_HNP, NULL);
        orte_job_index(job, orte_nodes.count);
        return OPAL_SUCCESS;
    }

    int rc = orte_rmaps_map(job);
    if (rc != OPAL_SUCCESS)
        return rc;
    if (job->input_rank >= job->size)
        return opal_fail("--stdin names rank %d, but the job has only %d", job->input_rank, job->size);

    orte_job_index(job, orte_nodes.count);
    opal_log(plm, OPAL_LOG_DECISION, "job %d is mapped", job->id);
    orte_hnp_display(job);
    orte_hnp_advise_on_threads(job);
    return OPAL_SUCCESS;
}

/* Returns false while a daemon of the job is starting. Fails the job if the user has named a host that is lost. */
static bool check_daemons(orte_hnp_job_t *run)
{
    const orte_job_t *job = run->job;
    for (const orte_app_t *app = job->apps; app < job->apps + job->app_count; app++) {
        /* This runs for each daemon that becomes ready, and the last host is the likeliest to be starting still. */
        for (int i = app->hosts.count - 1; i >= 0; i--) {
            int node = app->hosts.items[i].node;
            if (orte_hnp_daemon_is_starting(node))
                return false;

            const char *failure = orte_hnp_daemon_failure(node);
            if (failure && (app->host_list || app->hostfile)) {
                orte_hnp_job_fail(run, EXIT_FAILURE, "%s", failure);
                return false;
            }
        }
    }
    return true;
}

/* Only a third job can free slots for a spawn, since the parents' job is waiting for it. */
static bool should_wait_for_slots(const orte_hnp_job_t *run)
{
    return run->spawn.is_pending && run_count > 2 && opal_now() - run->requested_at < SLOT_WAIT_SECONDS * OPAL_SECOND;
}

static void retry_launch(void *id)
{
    orte_hnp_job_t *run = orte_hnp_job((int)(intptr_t)id);
    if (run)
        orte_hnp_job_try_launch(run);
}

void orte_hnp_job_try_launch(orte_hnp_job_t *run)
{
    if (run->state != ORTE_JOB_WAITING || !check_daemons(run))
        return;

    orte_hnp_reservations_read(&runs);
    int rc = map(run->job);
    if (rc == ORTE_NO_SLOTS && should_wait_for_slots(run)) {
        opal_log(plm, OPAL_LOG_TRACE, "job %d waits for free slots", run->job->id);
        orte_later(SLOT_RETRY_MS, retry_launch, (void *)(intptr_t)run->job->id);
    } else if (rc != OPAL_SUCCESS) {
        orte_hnp_job_fail(run, EXIT_FAILURE, "%s", opal_last_error());
    } else if (orte_hnp_config.do_not_launch) {
        cancel_if_waiting(run);
    } else {
        launch(run);
    }
    orte_hnp_reservations_write(&runs);
}

static bool may_use(const orte_job_t *job, int node)
{
    for (const orte_app_t *app = job->apps; app < job->apps + job->app_count; app++)
        if (orte_hosts_find(&app->hosts, orte_nodes.items[node].name))
            return true;
    return false;
}

void orte_hnp_jobs_node_changed(int node, const char *why_lost)
{
    OPAL_LIST_FOREACH (link, &runs) {
        orte_hnp_job_t *run = run_at(link);
        if (why_lost && orte_hnp_job_part(run, node)) {
            orte_hnp_ranks_lost(run, node, why_lost);
            orte_hnp_job_end_part(run, node);
        } else if (why_lost && run->state == ORTE_JOB_WAITING && may_use(run->job, node)) {
            orte_hnp_job_fail(run, EXIT_FAILURE, "%s", why_lost);
        }
        orte_hnp_job_try_launch(run);
    }
}

static void on_launch_failed(orte_message_t *message)
{
    orte_hnp_job_t *run = orte_hnp_job(orte_get_int(message));
    int status = orte_get_int(message);
    const char *why = orte_get_string(message);
    if (!run)
        return;

    if (orte_nodes.count > 1)
        orte_hnp_job_fail(run, status, "on the host %s, %s", orte_nodes.items[message->source].name, why);
    else
        orte_hnp_job_fail(run, status, "%s", why);
}

void orte_hnp_jobs_start(orte_job_t *job)
{
    orte_tree_on(ORTE_LAUNCH_FAILED, on_launch_failed);

    first_job = job;
    orte_hnp_job_t *run = orte_hnp_job_add(job);
    opal_log(plm, OPAL_LOG_DECISION, "job %d may use %d hosts", job->id, orte_ras_pool()->count);

    /* An adopted process is running already, so its job must not wait for other hosts or fail with them. */
    if (job->adopted)
        orte_hosts_free(&job->apps[0].hosts);
    else
        orte_hnp_daemons_extend(job->prefix);
    orte_hnp_job_try_launch(run);
}
