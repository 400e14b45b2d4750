/*
 *   SIGINT, SIGTERM, SIGHUP     end the job; a second one kills the ranks at once
 *   SIGTERM in an allocation    is passed on after a hang report; the ranks may take as long as the scheduler allows
 *   SIGUSR1, SIGUSR2, SIGCONT   are passed on, as are SIGALRM, SIGABRT and those of --forward-signals
 *   SIGUSR1                     only releases the ranks, while --stop-in-init holds them
 *   SIGTSTP                     stops the ranks and mpirun
 *   SIGQUIT                     prints what the ranks are doing
 */
#include "orte/hnp/signals.h"

#include "opal/util/system.h"
#include "orte/daemon/daemon.h"
#include "orte/hnp/debugger.h"
#include "orte/hnp/hooks.h"
#include "orte/hnp/jobs.h"
#include "orte/hnp/outcome.h"
#include "orte/iof/terminal.h"
#include "orte/iof/writer.h"
#include "orte/mca/ras/ras.h"
#include "orte/protocol/protocol.h"
#include "orte/util/signal_names.h"

#include <poll.h>
#include <signal.h>
#include <strings.h>
#include <unistd.h>

enum {
    REPEAT_MS = 200,       /* `timeout` and schedulers send a signal twice, which counts as once within this time. */
    STEP_REPEAT_MS = 2000, /* Every daemon of a Slurm step reports the same signal. */
};

/* The limits of orte_hnp_limit_wait. */
enum {
    SILENT_DAEMON_MS = 5000, /* on top of the ranks' grace period */
    READER_CHECK_MS = 1000,  /* The reader must take some output between any two checks, */
    READER_CHECKS_MAX = 10,  /* and all of it before the last. */
};

static const int forwarded_by_default[] = {SIGUSR1, SIGUSR2, SIGALRM, SIGABRT};

static struct {
    sigset_t forwarded;
    uint64_t interrupted_at; /* the time of the first signal that ended the job, or 0 */
    bool by_keyboard;
    bool got_scheduler_sigterm;
    uint64_t reported_at; /* the time of the last hang report for a SIGTERM, or 0 */
    size_t backlog;       /* at the last check of the reader */
    int reader_checks;
} signals;

static void stop_waiting_for_daemons(void *unused OPAL_UNUSED)
{
    if (!orte_hnp_has_finished())
        orte_send(orte_message(ORTE_EXIT, ORTE_EVERY_NODE));
}

static void check_reader(void *unused OPAL_UNUSED)
{
    size_t backlog = orte_iof_backlog();
    signals.reader_checks++;
    if (backlog < signals.backlog && signals.reader_checks < READER_CHECKS_MAX) {
        signals.backlog = backlog;
        orte_later(READER_CHECK_MS, check_reader, NULL);
        return;
    }

    /* This message bypasses the writer, so it is printed only where it cannot block or break into a line. */
    if (!orte_iof_streams_are_joined() && poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) > 0)
        dprintf(STDERR_FILENO, "mpirun: dropped up to %zu bytes of output, which their reader did not take\n", backlog);
    event_base_loopbreak(orte_tree.loop);
}

void orte_hnp_limit_wait(void)
{
    signals.backlog = orte_iof_backlog();
    if ((signals.interrupted_at || signals.got_scheduler_sigterm) && orte_hnp_has_finished())
        orte_later(READER_CHECK_MS, check_reader, NULL);
    else if (signals.interrupted_at)
        orte_later(SILENT_DAEMON_MS + 1000 * orte_daemon_config.grace_seconds, stop_waiting_for_daemons, NULL);
}

static bool is_within(uint64_t time, int milliseconds)
{
    return opal_now() - time < (uint64_t)milliseconds * OPAL_MILLISECOND;
}

static void fail_by_signal(int number)
{
    orte_hnp_fail(ORTE_STATUS_SIGNAL + number, "ended the job on signal %d (%s)", number, strsignal(number));
}

/* A job whose ranks have not started has nothing to save, and must not start now. */
static void allow_checkpoint(int number)
{
    orte_hnp_expect_checkpoint();
    if (!orte_hnp_first_job_is_mapped()) {
        fail_by_signal(number);
        orte_hnp_terminate(number);
    }
}

static void on_reported(void)
{
    signals.reported_at = opal_now();
    orte_signals_end_report();
}

/* A scheduler's SIGTERM usually means the time limit. The daemons hold it back until the report is printed. */
static void relay_scheduler_signal(int number)
{
    ORTE_SEND_NUMBERS(ORTE_RELAY_SIGNAL, ORTE_EVERY_NODE, number);
    if (number != SIGTERM)
        return;

    if (orte_is_recent_report(signals.reported_at) || orte_hnp_is_terminating())
        orte_signals_end_report();
    else
        orte_hnp_diagnostics->report_hang(on_reported);
}

/* Slurm has signalled a daemon. As under srun, that is no failure in itself: the way the ranks end decides. */
static void on_daemon_signalled(orte_message_t *message)
{
    static uint64_t reported_at[NSIG];
    int number = orte_get_int(message);
    orte_message_require(message, orte_signal_can_be_relayed(number));
    if (orte_hnp_has_finished() || (reported_at[number] && is_within(reported_at[number], STEP_REPEAT_MS)))
        return;
    reported_at[number] = opal_now();

    if (orte_signal_asks_to_end(number)) {
        /* All ranks must hear of an end, even if Slurm has signalled only one of several steps. */
        allow_checkpoint(number);
        relay_scheduler_signal(number);
    } else if (number == SIGQUIT) {
        orte_hnp_diagnostics->report_hang(NULL);
    } else {
        /* Ranks that are mpirun's own children are outside the step, so Slurm has not reached them. */
        ORTE_SEND_NUMBERS(ORTE_RELAY_SIGNAL, ORTE_HNP, number);
    }
}

/*
 * A scheduler sends SIGTERM some time before its own SIGKILL, so we add no deadline. It may come more than once, since
 * a batch script's trap may pass it on too.
 */
static void on_scheduler_sigterm(void)
{
    signals.got_scheduler_sigterm = true;
    fail_by_signal(SIGTERM);
    allow_checkpoint(SIGTERM);
    relay_scheduler_signal(SIGTERM);
}

static void on_interrupt(int number)
{
    if (!signals.interrupted_at) {
        signals.interrupted_at = opal_now();
        signals.by_keyboard = number == SIGINT && orte_iof_terminal_is_ours();
        fail_by_signal(number);
        orte_hnp_terminate(number);
        orte_hnp_limit_wait();
    } else if (!is_within(signals.interrupted_at, REPEAT_MS)) {
        ORTE_SEND_NUMBERS(ORTE_SIGNAL, ORTE_EVERY_NODE, 0, SIGKILL, false);
        signals.reader_checks = READER_CHECKS_MAX;
    }
}

static void forward(int number)
{
    if (orte_signal_can_be_relayed(number))
        ORTE_SEND_NUMBERS(ORTE_RELAY_SIGNAL, ORTE_EVERY_NODE, number);
    else
        ORTE_SEND_NUMBERS(ORTE_SIGNAL, ORTE_EVERY_NODE, 0, number, false);
    if (number == SIGTERM)
        orte_signals_end_report();
}

static void on_signal(evutil_socket_t number, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    if (number == SIGUSR1 && orte_hnp_debugger_release())
        return;

    bool is_running = !orte_hnp_has_finished() && !orte_hnp_is_terminating();
    bool has_ranks = is_running && orte_hnp_first_job_is_mapped();
    if (number == SIGCONT) {
        orte_iof_terminal_continued();
        ORTE_SEND_NUMBERS(ORTE_SIGNAL, ORTE_EVERY_NODE, 0, number, false);
    } else if (sigismember(&signals.forwarded, number) && (has_ranks || !orte_signal_asks_to_end(number))) {
        forward(number);
    } else if (number == SIGQUIT) {
        orte_hnp_diagnostics->report_hang(NULL);
    } else if (number == SIGTSTP) {
        orte_iof_suspend(SIGTSTP, false);
    } else if (number == SIGTERM && orte_ras_allocation() && is_running) {
        on_scheduler_sigterm();
    } else if (orte_signal_asks_to_end(number)) {
        on_interrupt(number);
    }
}

static bool is_among(int number, const int *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (numbers[i] == number)
            return true;
    return false;
}

static int add_forwarded(const char *name)
{
    static const int own[] = {SIGKILL, SIGSTOP, SIGCHLD, SIGPIPE, SIGTTIN, SIGTTOU, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    int number;
    if (orte_parse_signal(name, &number) != OPAL_SUCCESS)
        return OPAL_ERROR;
    if (is_among(number, own, OPAL_COUNT_OF(own)))
        return opal_fail("mpirun cannot catch %s, or needs it for itself; use SIGUSR1", name);

    /* These two reach the ranks anyway, as they stop and continue with mpirun. */
    if (number != SIGTSTP && number != SIGCONT)
        sigaddset(&signals.forwarded, number);
    return OPAL_SUCCESS;
}

int orte_hnp_signals_configure(void)
{
    const char *list = orte_daemon_config.forwarded_signals;
    sigemptyset(&signals.forwarded);
    if (!strcasecmp(list, "none"))
        return OPAL_SUCCESS;
    for (size_t i = 0; i < OPAL_COUNT_OF(forwarded_by_default); i++)
        sigaddset(&signals.forwarded, forwarded_by_default[i]);

    /* Open MPI 5's "all" adds the signals that a scheduler may send and mpirun has no use for. */
    opal_strings_t names = {0};
    opal_strings_split(&names, strcasecmp(list, "all") ? list : "URG,XCPU,VTALRM,PROF", ",");
    int rc = OPAL_SUCCESS;
    for (size_t i = 0; rc == OPAL_SUCCESS && i < names.count; i++)
        rc = add_forwarded(names.items[i]);
    opal_strings_free(&names);
    return rc == OPAL_SUCCESS ? rc : opal_fail("--forward-signals: %s", opal_last_error());
}

void orte_hnp_signals_start(void)
{
    static const int always[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT};
    for (int number = 1; number < NSIG; number++) {
        if (!is_among(number, always, OPAL_COUNT_OF(always)) && sigismember(&signals.forwarded, number) != 1)
            continue;

        struct sigaction inherited;
        sigaction(number, NULL, &inherited);
        bool is_under_nohup = number == SIGHUP && inherited.sa_handler == SIG_IGN;
        if (!is_under_nohup)
            event_add(evsignal_new(orte_tree.loop, number, on_signal, NULL), NULL);
    }
    orte_tree_on(ORTE_DAEMON_SIGNALLED, on_daemon_signalled);
}

void orte_hnp_reraise_interrupt(void)
{
    if (signals.by_keyboard) {
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
}
