#include "orte/tools/orted/diagnostics.h"

#include "opal/util/report.h"
#include "orte/daemon/daemon.h"
#include "orte/daemon/inheritance.h"
#include "orte/diagnostics/diagnostics.h"
#include "orte/diagnostics/hang.h"
#include "orte/util/output_file.h"

#include <unistd.h>

static const orte_standby_job_t *first_job;

static int job_size(void)
{
    return first_job->size;
}

static void print(const char *text, size_t length)
{
    int inherited = orte_inherited_stream(STDERR_FILENO);
    orte_write_whole(inherited >= 0 ? inherited : STDERR_FILENO, text, length);
}

static bool query(uint32_t number)
{
    ORTE_SEND_NUMBERS(ORTE_HANG_QUERY, ORTE_EVERY_NODE, ORTE_FIRST_JOB, (int)number);
    return true;
}

/* The job is ending anyway, and nobody is left to take an exit status. */
static void say(const char *reason)
{
    char *line = opal_format("mpirun: %s\n", reason);
    print(line, strlen(line));
    free(line);
}

static bool is_terminating(void)
{
    return true;
}

static void on_report(orte_message_t *message)
{
    int job = orte_get_int(message);
    int rank = orte_get_int(message);
    size_t length;
    const char *bytes = orte_get_bytes(message, &length);
    orte_diag_take_report(job == ORTE_FIRST_JOB && rank < first_job->size ? rank : ORTE_DIAG_SPAWNED_RANK, bytes,
                          length);
}

static void take_over(const orte_standby_job_t *job)
{
    static orte_diag_launcher_t launcher = {.name = "mpirun",
                                            .size = job_size,
                                            .print = print,
                                            .query = query,
                                            .fail = say,
                                            .abort = say,
                                            .is_terminating = is_terminating};
    first_job = job;
    launcher.loop = orte_tree.loop;
    launcher.command = &job->command;

    orte_diag_config.follows_mpirun = true;
    if (orte_diag_read_parameters() != OPAL_SUCCESS)
        say(opal_last_error());
    orte_tree_on(ORTE_RANK_REPORT, on_report);
    orte_diag_start(&launcher);
}

void orted_prepare_diagnostics(void)
{
    static const orte_standby_hooks_t hooks = {.take_over = take_over, .report_hang = orte_diag_hang_report};
    orte_standby_hooks = &hooks;
}

void orted_finish_diagnostics(void)
{
    if (first_job)
        orte_diag_finish();
}
