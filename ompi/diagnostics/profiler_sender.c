/*
 * Gets the profile out of a rank however that ends.
 *
 *   MPI_Finalize                     The thread that calls it sends the final profile.
 *   exit, an abort, a crash          That thread may hold any lock, so it asks the sender, and waits for a while.
 *   SIGTERM and its like             The handler does the same, and the signal then ends the rank as it would have.
 *   SIGKILL, the loss of the host    What the sender has last sent by itself must do.
 *
 * The sender is a thread of its own, since the service thread may be the one that aborts.
 */
#include "ompi/diagnostics/profiler_internal.h"

#include "ompi/diagnostics/internal.h"
#include "opal/util/system.h"
#include "opal/util/threads.h"
#include "orte/runtime/runtime.h"

#include <errno.h>
#include <semaphore.h>
#include <unistd.h>

enum {
    FLUSH_MS = 1000,
    FLUSH_POLL_NS = 100000,

    /* The sender waits for the longest of these: a second, a part of the run so far, and a time for each rank. */
    PAUSES_PER_RUN = 8,
    PAUSE_PER_RANK_NS = 10000000,
};

/* It keeps profiles in order, so that an older one never replaces a newer. It is taken before the profiler's. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static _Atomic pid_t sender_pid; /* It is 0 if there is no sender. A forked child has none either. */
static sem_t wake_ups;
static _Atomic unsigned requests, served_requests;
static _Atomic int fatal_signal;
static atomic_bool is_exiting;

void ompi_profiler_send(bool is_final)
{
    ompi_report_t report;
    ompi_report_open(&report);
    pthread_mutex_lock(&mutex);
    if (ompi_profiler_write(&report, is_final)) {
        ompi_report_send(&report);
        if (ompi_diagnostics_config.trace)
            ompi_profiler_send_trace();
    } else {
        fclose(report.stream);
        free(report.text);
    }
    pthread_mutex_unlock(&mutex);
}

/* The signal is sent to the process, since the sender blocks it. */
static void die_of(int number)
{
    signal(number, SIG_DFL);
    kill(getpid(), number);
}

static void sleep_until_due(uint64_t started_at)
{
    uint64_t pause = OPAL_MAX((opal_now() - started_at) / PAUSES_PER_RUN, OPAL_SECOND);
    pause = OPAL_MAX(pause, (uint64_t)orte_process.size * PAUSE_PER_RANK_NS);

    struct timespec due;
    clock_gettime(CLOCK_REALTIME, &due);
    due.tv_sec += (time_t)(pause / OPAL_SECOND);
    sem_timedwait(&wake_ups, &due);
}

static void *run_sender(void *unused OPAL_UNUSED)
{
    uint64_t started_at = opal_now();
    for (;;) {
        sleep_until_due(started_at);
        while (sem_trywait(&wake_ups) == 0)
            continue;

        /* While the process exits, the connection to the launcher may be closing, so nothing is sent unasked. */
        unsigned serving = requests;
        int number = fatal_signal;
        if (!is_exiting || serving != served_requests)
            ompi_profiler_send(false);
        if (number)
            orte_reports_end();
        served_requests = serving;
        if (number)
            die_of(number);
    }
    return NULL;
}

void ompi_profiler_flush(void)
{
    if (sender_pid != getpid())
        return;

    unsigned request = atomic_fetch_add(&requests, 1) + 1;
    sem_post(&wake_ups);
    uint64_t deadline = opal_now() + FLUSH_MS * OPAL_MILLISECOND;
    while (served_requests < request && opal_now() < deadline)
        nanosleep(&(struct timespec){.tv_nsec = FLUSH_POLL_NS}, NULL);
}

/*
 * A thread that is in MPI may hold the profiler's mutex. So it goes on, as if the signal had come a little later, and
 * the sender ends the rank. Any other thread stays here, since the program must not see its system call interrupted.
 */
static void on_fatal_signal(int number)
{
    int saved_errno = errno;
    fatal_signal = number;
    if (ompi_current_call && sender_pid == getpid()) {
        sem_post(&wake_ups);
    } else {
        ompi_profiler_flush();
        signal(number, SIG_DFL);
        raise(number);
    }
    errno = saved_errno;
}

static void flush_at_exit(void)
{
    is_exiting = true;
    ompi_profiler_flush();
}

void ompi_profiler_sender_start(void)
{
    sem_init(&wake_ups, 0, 0);
    if (opal_thread_start(run_sender, NULL) != OPAL_SUCCESS)
        opal_fatal("cannot start the profiler: %s", opal_last_error());
    sender_pid = getpid();

    atexit(flush_at_exit);
    orte_abort_hook = ompi_profiler_flush;

    /* A program that handles or ignores one of these goes on doing so. */
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGXCPU};
    for (size_t i = 0; i < OPAL_COUNT_OF(numbers); i++) {
        struct sigaction current;
        if (sigaction(numbers[i], NULL, &current) == 0 && current.sa_handler == SIG_DFL)
            sigaction(numbers[i], &(struct sigaction){.sa_handler = on_fatal_signal, .sa_flags = SA_RESTART}, NULL);
    }
}
