/*
 * Two things can end a deadlock from outside MPI: a thread that is not waiting in MPI, and a loop of polls that gives
 * up. So the processor time and the state of each thread are compared with those at the previous query:
 *
 * - A thread that uses the processor is busy, and so is a loop that computes between its polls.
 * - A thread that has stayed parked cannot act, since only another thread could wake it. That is the idle pool of
 *   OpenMP, or a thread in pthread_join.
 * - Anything else is idle. It may be a deadlock, but a time limit or some input may also end it.
 */
#include "ompi/diagnostics/activity.h"

#include "ompi/diagnostics/program_threads.h"
#include "ompi/instance/instance.h"
#include "opal/staging/staging.h"
#include "orte/protocol/reports.h"

#include <signal.h>

enum {
    IDLE_MS = 30, /* Idle threads use no more processor time between two queries. The kernel counts in steps of 10. */
    POLL_US = 20, /* A loop that uses more for each poll is taken to compute. */
};

static struct {
    atomic_bool has_called;
    _Atomic uint64_t poll_count;
    _Atomic(const char *) poll_name;
    _Atomic(ompi_source_location_t *) poll_location;
    _Atomic int poller;
} calls;

/* Sums over the program's threads. */
typedef struct {
    bool is_valid;
    uint64_t mpi_user_ms; /* of those that wait or poll; their system time is that of yields and sleeps */
    uint64_t other_ms, other_switches;
    bool any_is_active, any_may_wake;
} census_t;

void ompi_activity_note_call(const ompi_call_t *call, int rc)
{
    if (!ompi_call_was_fruitless(call, rc)) {
        atomic_store_explicit(&calls.has_called, true, memory_order_relaxed);
        return;
    }

    atomic_store_explicit(&calls.poll_name, call->name, memory_order_relaxed);
    atomic_store_explicit(&calls.poll_location, call->location, memory_order_release);
    atomic_store_explicit(&calls.poller, ompi_thread_id(), memory_order_relaxed);
    calls.poll_count++;
}

/* A handler may wake a parked thread with sem_post. Signals that only end a program do not count. */
static bool handles_events(const ompi_thread_t *thread)
{
    static const int events[] = {SIGALRM, SIGVTALRM, SIGPROF, SIGUSR1, SIGUSR2, SIGIO, SIGCHLD};
    uint64_t bits = ~(ompi_signal_bit(SIGRTMIN) - 1);
    for (size_t i = 0; i < OPAL_COUNT_OF(events); i++)
        bits |= ompi_signal_bit(events[i]);
    return thread->handled_signals & bits;
}

static census_t take_census(const int *waiters, int waiter_count, int poller)
{
    ompi_thread_t *threads;
    int count = ompi_program_threads(&threads);
    census_t census = {.is_valid = count > 0};

    for (const ompi_thread_t *thread = threads; count && thread < threads + count; thread++) {
        if (thread->id == poller || ompi_thread_is_among(thread->id, waiters, waiter_count)) {
            census.mpi_user_ms += thread->user_ms;
        } else {
            census.other_ms += thread->user_ms + thread->system_ms;
            census.other_switches += thread->context_switches;
            census.any_is_active |= thread->state == OMPI_THREAD_ACTIVE;
            census.any_may_wake |= thread->state != OMPI_THREAD_PARKED || handles_events(thread);
        }
    }
    free(threads);
    return census;
}

/* A sum that has fallen, as when a thread has ended, wraps round and so counts as busy. */
static int compare(const census_t *before, const census_t *now, uint64_t poll_count)
{
    if (!before->is_valid || !now->is_valid || now->any_is_active || now->other_ms - before->other_ms > IDLE_MS)
        return ORTE_ACTIVITY_BUSY;
    if (poll_count) {
        bool computes = now->mpi_user_ms - before->mpi_user_ms > IDLE_MS + poll_count * POLL_US / 1000;
        return computes ? ORTE_ACTIVITY_BUSY : ORTE_ACTIVITY_IDLE;
    }

    /* The threads are not read at one instant, so one may have woken another and then parked itself. */
    bool have_stayed_parked = !now->any_may_wake && now->other_switches == before->other_switches;
    return have_stayed_parked ? ORTE_ACTIVITY_NONE : ORTE_ACTIVITY_IDLE;
}

ompi_activity_t ompi_activity_since_last_query(const int *waiters, int waiter_count)
{
    static census_t before;
    census_t now = {0};
    uint64_t poll_count = atomic_exchange(&calls.poll_count, 0);
    ompi_activity_t activity = {.level = ORTE_ACTIVITY_BUSY,
                                .has_called = atomic_exchange(&calls.has_called, false),
                                .poll_name = poll_count ? calls.poll_name : NULL,
                                .poll_location = calls.poll_location};

    bool waits = (waiter_count || poll_count) && opal_open_stagings == 0; /* A GPU at work may end a wait too. */
    if (waits && !poll_count && !ompi_instance_has_threads()) {
        activity.level = ORTE_ACTIVITY_NONE;
    } else if (waits && !activity.has_called) {
        now = take_census(waiters, waiter_count, poll_count ? calls.poller : 0);
        activity.level = compare(&before, &now, poll_count);
    }
    before = now;
    return activity;
}
