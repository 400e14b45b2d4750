/*
 * opaline_collector does for the tools what mpirun would, in a job that another launcher has started. See
 * orte/protocol/collector.h. This file decides when to report, and when the job is over.
 */
#include "opal/mca/base/mca.h"
#include "opal/util/report.h"
#include "opal/util/system.h"
#include "orte/diagnostics/diagnostics.h"
#include "orte/diagnostics/hang.h"
#include "orte/diagnostics/text.h"
#include "orte/protocol/protocol.h"
#include "orte/tools/opaline_collector/output.h"
#include "orte/tools/opaline_collector/ranks.h"
#include "orte/util/procfs.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

/* The positions of the arguments. */
enum { SIZE = 1, PROGRAM, ARGUMENTS };

/* We stop waiting for ranks to connect, or to send their last reports, when none has done so for this long. */
static const struct timeval patience = {.tv_sec = 2};

static struct {
    enum { RUNNING, GATHERING, REPORTING, ENDING } state; /* A hang report first gathers the ranks. */
    struct event *patience_is_over;
    uint64_t reported_at;
    bool must_end;   /* once the report is printed */
    bool is_aborted; /* by the analysis */
    bool has_lost_parent;
    char *failure;
} job;

static void finish(void)
{
    orte_diag_finish();
    if (job.failure) {
        orte_diag_text_t text;
        orte_diag_say(orte_diag_text_open(&text), "%s\n", job.failure);
        orte_diag_text_print(&text);
    }

    collector_send_to_all(job.is_aborted ? ORTE_COLLECT_EXIT : ORTE_COLLECT_OVER, job.failure ? EXIT_FAILURE : 0);
    collector_flush();
    _exit(EXIT_SUCCESS);
}

/* With a tool, every rank connects, though perhaps only after rank 0 is done. */
static bool are_all_gone(void)
{
    bool has_tool = orte_diag_config.check || orte_diag_config.profile_directory;
    bool may_be_more = has_tool && collector_counts.arrived < collector_counts.size && !job.has_lost_parent;
    return collector_counts.present == 0 && !may_be_more;
}

static void advance(void)
{
    if (job.state == RUNNING && job.must_end) {
        job.state = ENDING;
        collector_send_to_all(ORTE_COLLECT_ENDING, 0);
        evtimer_add(job.patience_is_over, &patience);
    }
    if ((job.state == RUNNING || job.state == ENDING) && are_all_gone())
        finish();
}

static void on_reported(void)
{
    job.state = RUNNING;
    job.reported_at = opal_now();
    advance();
}

static void on_patience_over(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    if (job.state == ENDING) {
        finish();
    } else {
        job.state = REPORTING;
        orte_diag_hang_report(on_reported);
    }
}

static void await_ranks(void)
{
    bool are_all_here = collector_counts.arrived == collector_counts.size;
    evtimer_add(job.patience_is_over, are_all_here ? &(struct timeval){0} : &patience);
}

/* Every rank gets the signal, and so may this process. They all mean the same report. */
static void want_report(void)
{
    if (job.state == RUNNING && !job.must_end && !orte_is_recent_report(job.reported_at)) {
        job.state = GATHERING;
        await_ranks();
    }
}

static void on_heard(int rank, orte_collect_type_t type)
{
    if (type == ORTE_COLLECT_HELLO && job.state == GATHERING)
        await_ranks();
    if (type == ORTE_COLLECT_HELLO && job.state == ENDING)
        collector_send(rank, ORTE_COLLECT_ENDING, 0);
    if (type == ORTE_COLLECT_WANTS_REPORT || type == ORTE_COLLECT_TERMINATED)
        want_report();
    if (type == ORTE_COLLECT_FAILS || type == ORTE_COLLECT_TERMINATED)
        job.must_end = true;
    if (type == ORTE_COLLECT_FAILS && job.state == ENDING)
        evtimer_add(job.patience_is_over, &patience);
    if (type == ORTE_COLLECT_DONE && rank > 0)
        collector_send(rank, ORTE_COLLECT_OVER, 0);
    advance();
}

/* If the program handles SIGTERM itself, only this brings the report. */
static void on_sigterm(evutil_socket_t number OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    want_report();
}

static void on_parent_lost(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    job.has_lost_parent = true;
    advance();
}

static int job_size(void)
{
    return collector_counts.size;
}

static bool query(uint32_t number)
{
    collector_send_to_all(ORTE_COLLECT_QUERY, number);
    return true;
}

static void fail_job(const char *reason)
{
    if (!job.failure)
        job.failure = opal_strdup(reason);
}

static void abort_job(const char *reason)
{
    fail_job(reason);
    job.is_aborted = true;
    job.must_end = true;
    advance();
}

static bool is_terminating(void)
{
    return job.must_end;
}

static int start(int size, const char *program)
{
    static opal_strings_t command;
    static orte_diag_launcher_t launcher = {.name = "opaline",
                                            .command = &command,
                                            .size = job_size,
                                            .print = collector_print,
                                            .query = query,
                                            .fail = fail_job,
                                            .abort = abort_job,
                                            .is_terminating = is_terminating};
    orte_procfs_strings(getppid(), "cmdline", &command);
    if (!command.count)
        opal_strings_take(&command, opal_strdup(program));

    opal_port_reservation_t port;
    if (recv(STDIN_FILENO, &port, sizeof port, MSG_WAITALL) != sizeof port)
        return opal_fail("it was not started by a rank");
    launcher.loop = event_base_new();
    if (!launcher.loop)
        return opal_fail("cannot create an event loop; raise ulimit -n");
    if (mca_start(mca_every_layer, false) != OPAL_SUCCESS || orte_diag_read_parameters() != OPAL_SUCCESS ||
        collector_listen(launcher.loop, &port, size, on_heard) != OPAL_SUCCESS)
        return OPAL_ERROR;

    job.patience_is_over = evtimer_new(launcher.loop, on_patience_over, NULL);
    event_base_once(launcher.loop, STDIN_FILENO, EV_READ, on_parent_lost, NULL, NULL);
    event_add(evsignal_new(launcher.loop, SIGTERM, on_sigterm, NULL), NULL);
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGTERM);
    sigprocmask(SIG_UNBLOCK, &handled, NULL);

    orte_diag_start(&launcher);
    send(STDIN_FILENO, "", 1, 0);
    return OPAL_SUCCESS;
}

static int explain_usage(int argc, char **argv)
{
    puts(ORTE_COLLECTOR_COMMAND
         " (Opaline) " OPALINE_VERSION "\n"
         "Rank 0 starts this to merge the ranks' reports, in a job without mpirun. It is not for running by hand.");
    bool was_asked = argc == 2 && opal_word_index("--help,-h,--version,-V", argv[1]) >= 0;
    return was_asked ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    int64_t size;
    if (argc != ARGUMENTS || !opal_parse_integer(argv[SIZE], false, &size) || size < 1 || size > INT32_MAX)
        return explain_usage(argc, argv);

    if (start((int)size, argv[PROGRAM]) != OPAL_SUCCESS) {
        fprintf(stderr, ORTE_COLLECTOR_COMMAND ": %s\n", opal_last_error());
        _exit(EXIT_FAILURE);
    }
    event_base_dispatch(orte_diag_launcher->loop);
    return EXIT_FAILURE;
}
