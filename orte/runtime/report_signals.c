/* The handler only wakes a thread of ours. That sees to the report, and then lets SIGTERM end the process. */
#include "orte/runtime/report_signals.h"

#include "opal/progress/vci.h"
#include "opal/util/system.h"
#include "opal/util/threads.h"
#include "orte/mca/pmi/base/base.h"
#include "orte/protocol/protocol.h"
#include "orte/runtime/collector.h"
#include "orte/runtime/runtime.h"
#include "orte/util/procfs.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <ucontext.h>
#include <unistd.h>

enum { POLL_MS = 20, STAY_MS = 25000 };

static struct {
    pid_t owner; /* A forked child inherits the handlers, but not the thread. */
    bool uses_collector;
    pid_t below_scheduler; /* our daemon, or under another launcher this process */
    sem_t has_come;
    atomic_bool is_terminated;
    _Atomic pid_t sender;
    _Atomic uint64_t reported_at;
} signals;

static void die_of(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    raise(number);
}

void orte_report_signals_await_end(void)
{
    if (!signals.is_terminated || getpid() != signals.owner)
        return;
    for (int waited_ms = 0; waited_ms < STAY_MS; waited_ms += 1000)
        poll(NULL, 0, 1000);
    die_of(SIGTERM);
}

/* Whether a system call is about to fail with EINTR. Where we cannot tell, a sleep of the program may end early. */
static bool has_interrupted_call(const ucontext_t *context OPAL_UNUSED)
{
#if OPAL_HAVE_LINUX && defined(__x86_64__)
    return context->uc_mcontext.gregs[REG_RAX] == -EINTR;
#elif OPAL_HAVE_LINUX && defined(__aarch64__)
    return (int64_t)context->uc_mcontext.regs[0] == -EINTR;
#else
    return false;
#endif
}

/*
 * A thread that waits in MPI must go back there, to describe its wait. One that the program has put to sleep stays
 * here, or the program would move on from the very place that the report is to show. So does one that has
 * raised the signal, and expects no return.
 */
static void on_signal(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    if (getpid() != signals.owner)
        die_of(number);

    if (number == SIGTERM) {
        signals.sender = info->si_pid;
        signals.is_terminated = true;
    }
    sem_post(&signals.has_come);
    bool must_stay = info->si_pid == signals.owner || (has_interrupted_call(context) && !opal_sleepers);
    if (number == SIGTERM && must_stay)
        orte_report_signals_await_end();
    errno = saved_errno;
}

/*
 * Whether the signal is meant for the whole job, because it comes from above. Before our own daemon sends one, mpirun
 * has made any report. The sender is 0 if it is outside our PID namespace.
 */
static bool is_from_scheduler(pid_t sender)
{
    if (sender == 0)
        return true;

    orte_procfs_stat_t stat;
    if (orte_procfs_stat(sender, &stat) && !strcmp(stat.name, "slurmstepd"))
        return true;
    return sender != signals.below_scheduler && orte_procfs_descends_from(signals.below_scheduler, sender);
}

void orte_report_signals_note_done(void)
{
    signals.reported_at = opal_now();
}

static void await_report_of_mpirun(void)
{
    for (int waited_ms = 0; waited_ms < ORTE_REPORT_WAIT_MS && !orte_is_recent_report(signals.reported_at);
         waited_ms += POLL_MS) {
        if (signals.sender == signals.below_scheduler)
            return;
        poll(NULL, 0, POLL_MS);
    }
}

static void terminate(void)
{
    bool wants_report = is_from_scheduler(signals.sender);
    if (wants_report && signals.uses_collector)
        orte_collector_start_late();
    else if (wants_report)
        await_report_of_mpirun();

    if (orte_abort_hook)
        orte_abort_hook();
    orte_collector_leave(wants_report ? ORTE_COLLECT_TERMINATED : ORTE_COLLECT_FAILS);
    die_of(SIGTERM);
}

static void *await_signals(void *unused)
{
    while (!signals.is_terminated)
        if (sem_wait(&signals.has_come) == 0 && !signals.is_terminated && orte_collector_start_late())
            orte_collector_send(ORTE_COLLECT_WANTS_REPORT, NULL, 0);
    terminate();
    return unused;
}

/* gfortran's library installs a fatal handler for SIGQUIT in every program. */
static bool is_unhandled(int number)
{
    struct sigaction current;
    if (sigaction(number, NULL, &current) != 0)
        return false;

    Dl_info owner;
    return current.sa_handler == SIG_DFL ||
           (dladdr((void *)current.sa_handler, &owner) && strstr(owner.dli_fname, "libgfortran"));
}

void orte_report_signals_start(bool uses_collector)
{
    signals.owner = getpid();
    signals.uses_collector = uses_collector;
    signals.below_scheduler = uses_collector ? getpid() : orte_number_from_environment(ORTE_ENV_LAUNCHER, 0);
    if (sem_init(&signals.has_come, false, 0) != 0 || opal_thread_start(await_signals, NULL) != OPAL_SUCCESS)
        return;

    const struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    if (is_unhandled(SIGTERM))
        sigaction(SIGTERM, &ours, NULL);
    if (uses_collector && is_unhandled(SIGQUIT))
        sigaction(SIGQUIT, &ours, NULL);
}
