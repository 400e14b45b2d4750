/*
 * Passes a scheduler's signals on to the ranks, once each.
 *
 * Slurm signals the tasks of a step, and our task is the daemon. Whether the ranks get the signal too depends on the
 * site: proctrack/cgroup signals the task alone, while proctrack/linuxproc and SignalChildrenProcesses signal all its
 * descendants. The watchdog is such a descendant, so if it has got the signal, the ranks have too. The same signal may
 * also reach mpirun, which passes it on to us. So a signal goes through these steps:
 *
 *   1. It is dropped if it has just arrived from the other of those two sources.
 *   2. It waits for a moment, in which Slurm can reach the watchdog. SIGTERM first waits for the hang report, which
 *      the ranks must be alive for.
 *   3. It goes to the ranks, unless the watchdog has got it.
 */
#include "orte/daemon/internal.h"

#include "opal/util/system.h"
#include "orte/protocol/protocol.h"

#include <signal.h>

/* Slurm signals a step's processes one by one, and the nodes of a large job within a second or two of each other. */
enum { SETTLE_MS = 200, DUPLICATE_MS = 2000 };

typedef enum { FROM_SLURM, FROM_MPIRUN } source_t;

static struct {
    uint64_t at[2];      /* the latest arrival from each source */
    uint64_t pending_at; /* the arrival that is yet to be delivered, or 0 */
} signals[NSIG];

static bool in_step;
static uint64_t sigterm_at; /* the latest from Slurm, or 0 */
static uint64_t reported_at;

bool orte_signal_can_be_relayed(int number)
{
    static const int relayed[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGABRT, SIGUSR1,   SIGUSR2, SIGALRM, SIGTERM,
                                  SIGCONT, SIGTSTP, SIGURG,  SIGXCPU, SIGVTALRM, SIGPROF, SIGWINCH};
    for (size_t i = 0; i < OPAL_COUNT_OF(relayed); i++)
        if (number == relayed[i])
            return true;
    return number >= SIGRTMIN && number <= SIGRTMAX && number < NSIG;
}

bool orte_signal_asks_to_end(int number)
{
    return number == SIGTERM || number == SIGINT || number == SIGHUP;
}

bool orte_signals_come_from_slurm(void)
{
    return in_step;
}

bool orte_slurm_has_sent_sigterm(void)
{
    return sigterm_at != 0;
}

/* Whether an earlier arrival, if there was one, is so recent that a later one is the same signal. */
static bool is_same_signal(uint64_t earlier, uint64_t later)
{
    return earlier != 0 && earlier + DUPLICATE_MS * OPAL_MILLISECOND > later;
}

static void deliver(void *argument)
{
    int number = (int)(intptr_t)argument;
    if (!signals[number].pending_at)
        return;

    uint64_t watchdog_at = in_step ? orte_watchdog_signalled_at(number) : 0;
    bool reached_descendants = is_same_signal(watchdog_at, signals[number].pending_at);
    signals[number].pending_at = 0;

    OPAL_LIST_FOREACH (link, &orte_local_jobs) {
        orte_local_job_t *local = ORTE_LOCAL_JOB(link);
        bool ranks_have_it = reached_descendants && local->unstarted == 0 && watchdog_at >= local->started_at;
        orte_daemon_log("signal %d %s the ranks of job %d", number,
                        ranks_have_it ? "from Slurm has already reached" : "is passed on to", local->job->id);
        if (!ranks_have_it)
            orte_children_signal(local, number);
        if (orte_signal_asks_to_end(number)) {
            local->checkpointing = true;
            orte_children_signal(local, SIGCONT);
        }
    }
}

static void deliver_soon(int number)
{
    orte_later(in_step ? SETTLE_MS : 0, deliver, (void *)(intptr_t)number);
}

void orte_signals_end_report(void)
{
    ORTE_SEND_NUMBERS(ORTE_HANG_QUERY, ORTE_EVERY_NODE, ORTE_FIRST_JOB, ORTE_QUERY_REPORT_DONE);
}

void orte_signals_note_report(void)
{
    reported_at = opal_now();
    if (signals[SIGTERM].pending_at)
        deliver_soon(SIGTERM);
}

bool orte_signals_await_report(void)
{
    return reported_at < sigterm_at;
}

static void arrive(int number, source_t source)
{
    if (opal_list_empty(&orte_local_jobs))
        return;

    /* A rank that has had the signal directly may end before we deliver it. */
    if (orte_signal_asks_to_end(number))
        OPAL_LIST_FOREACH (link, &orte_local_jobs)
            ORTE_LOCAL_JOB(link)->checkpointing = true;

    uint64_t now = opal_now();
    source_t other_source = source == FROM_SLURM ? FROM_MPIRUN : FROM_SLURM;
    bool is_duplicate = is_same_signal(signals[number].at[other_source], now);
    signals[number].at[source] = now;
    if (is_duplicate || signals[number].pending_at)
        return;

    signals[number].pending_at = now;
    if (number == SIGTERM && !orte_is_recent_report(reported_at))
        orte_later(ORTE_REPORT_WAIT_MS, deliver, (void *)(intptr_t)number);
    else
        deliver_soon(number);
}

void orte_on_relay_signal(orte_message_t *message)
{
    int number = orte_get_int(message);
    orte_message_require(message, orte_signal_can_be_relayed(number));
    arrive(number, FROM_MPIRUN);
}

/* SIGQUIT asks for mpirun's report of what the ranks are doing, so it is not for them. */
static void on_signal(evutil_socket_t number, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    if (number == SIGTERM)
        sigterm_at = opal_now();
    if (number != SIGCONT && number != SIGTSTP)
        ORTE_SEND_NUMBERS(ORTE_DAEMON_SIGNALLED, ORTE_HNP, number);
    if (number != SIGQUIT)
        arrive(number, FROM_SLURM);
}

void orte_signals_catch_for_step(void)
{
    in_step = true;
    for (int number = 1; number < NSIG; number++) {
        if (!orte_signal_can_be_relayed(number))
            continue;
        struct event *caught = evsignal_new(orte_tree.loop, number, on_signal, NULL);
        if (caught)
            event_add(caught, NULL);
    }
}
