#include "orte/tools/mpirun/diagnostics.h"

#include "orte/diagnostics/diagnostics.h"
#include "orte/diagnostics/hang.h"
#include "orte/hnp/hooks.h"
#include "orte/hnp/outcome.h"
#include "orte/iof/writer.h"
#include "orte/tree/tree.h"

#include <unistd.h>

static const orte_job_t *first_job;

static int job_size(void)
{
    return first_job->size;
}

static void print(const char *text, size_t length)
{
    orte_iof_write(STDERR_FILENO, text, length);
}

static bool query(uint32_t number)
{
    const orte_hnp_job_t *run = orte_hnp_job(first_job->id);
    if (!run || !run->init_count)
        return false;

    ORTE_SEND_NUMBERS(ORTE_HANG_QUERY, ORTE_EVERY_NODE, first_job->id, (int)number);
    return true;
}

static void fail_job(const char *reason)
{
    orte_hnp_fail(EXIT_FAILURE, "%s", reason);
}

static void abort_job(const char *reason)
{
    orte_hnp_abort(EXIT_FAILURE, "%s", reason);
}

static void on_report(orte_message_t *message)
{
    int job = orte_get_int(message);
    int rank = orte_get_int(message);
    size_t length;
    const char *bytes = orte_get_bytes(message, &length);
    if (job != first_job->id || rank >= first_job->size)
        rank = ORTE_DIAG_SPAWNED_RANK;
    orte_diag_take_report(rank, bytes, length);
}

void mpirun_start_diagnostics(const orte_job_t *job)
{
    static const orte_hnp_diagnostics_hooks_t hooks = {.report_hang = orte_diag_hang_report,
                                                       .finish = orte_diag_finish};
    static orte_diag_launcher_t launcher = {.name = "mpirun",
                                            .size = job_size,
                                            .print = print,
                                            .query = query,
                                            .fail = fail_job,
                                            .abort = abort_job,
                                            .is_terminating = orte_hnp_is_terminating};
    first_job = job;
    launcher.loop = orte_tree.loop;
    launcher.command = &job->apps[0].argv;

    orte_hnp_diagnostics = &hooks;
    orte_tree_on(ORTE_RANK_REPORT, on_report);
    orte_diag_start(&launcher);
}
