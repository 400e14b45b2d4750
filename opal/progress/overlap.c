/* The service thread's side of overlap.h. Only the functions at the end run on other threads. */
#include "opal/progress/overlap.h"

#include "opal/progress/service.h"
#include "opal/progress/wait.h"
#include "opal/util/system.h"

#include <event2/event.h>
#include <fenv.h>
#include <time.h>

enum {
    /* How long the program must have stayed away, with and without a free processor. */
    PROMPT_US = 50,
    PATIENT_US = 4000,

    LONGEST_PAUSE_US = 64000,
    TIME_SLICE_US = 1000, /* After this, the service loop gets to do its other work. */
    QUIET_US = 50,        /* Polling ends when nothing has happened for this long. */

    LOAD_PERIOD_US = 10000, /* The kernel counts other threads' processor time only at its ticks. */
    IDLE_PERCENT = 25,      /* A processor counts as free if the program leaves this much of one unused. */
};

bool opal_overlap_is_wanted;
static bool (*has_work)(void);

static atomic_bool is_watching;  /* The thread has been alerted, and has not stopped since. */
static atomic_bool has_new_work; /* An operation has started since the thread's latest look. */

static pthread_mutex_t rounding_mutex = PTHREAD_MUTEX_INITIALIZER;
static fenv_t rounding;
static atomic_bool has_new_rounding;

static struct {
    struct event *first_look, *second_look;
    unsigned polls_seen;
    int pause_us;

    uint64_t processors; /* The process's share of the node. */

    /* The latest judgement of the load, and the clocks at that time. */
    bool has_free_processor;
    uint64_t judged_at, program_ns;
} watch;

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * OPAL_SECOND + (uint64_t)time.tv_nsec;
}

/* The first judgement takes the program for one busy thread. */
static void judge_load(void)
{
    uint64_t now = opal_now();
    if (watch.judged_at && now - watch.judged_at < LOAD_PERIOD_US * OPAL_MICROSECOND)
        return;

    uint64_t own_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    uint64_t program_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID) - own_ns;
    uint64_t used_ns = program_ns - OPAL_MIN(watch.program_ns, program_ns);
    uint64_t load_percent = watch.judged_at ? 100 * used_ns / (now - watch.judged_at) : 100;

    watch.has_free_processor = load_percent + IDLE_PERCENT <= 100 * watch.processors;
    watch.judged_at = now;
    watch.program_ns = program_ns;
}

static int patience_us(void)
{
    return watch.has_free_processor ? PROMPT_US : PATIENT_US;
}

static void run_in(struct event *timer, int microseconds)
{
    event_add(timer, &(struct timeval){.tv_usec = microseconds});
}

static unsigned count_polls(void)
{
    unsigned polls = 0;
    for (int i = 0; i < OPAL_MESSAGE_VCIS; i++)
        polls += atomic_load_explicit(&opal_vcis[i].polls, memory_order_relaxed);
    return polls;
}

static bool program_is_away(void)
{
    return !opal_sleepers && count_polls() == watch.polls_seen;
}

/* It keeps its traps off, since the program's signal handlers never run on this thread. */
static void adopt_rounding(void)
{
    if (!has_new_rounding)
        return;

    fenv_t unused;
    pthread_mutex_lock(&rounding_mutex);
    has_new_rounding = false;
    fesetenv(&rounding);
    pthread_mutex_unlock(&rounding_mutex);
    feholdexcept(&unused);
}

/* These polls are not counted, so the counts show only the program's. */
static bool poll_message_vcis(void)
{
    bool happened = false;
    for (unsigned open = opal_open_vcis & ((1U << OPAL_MESSAGE_VCIS) - 1); open; open &= open - 1) {
        opal_vci_t *vci = &opal_vcis[__builtin_ctz(open)];
        if (opal_trylock(&vci->lock)) {
            adopt_rounding();
            happened |= opal_vci_poll(vci, false);
            opal_unlock(&vci->lock);
        }
    }
    return happened;
}

/* Returns whether anything has happened. */
static bool poll_for_a_time_slice(void)
{
    uint64_t start = opal_now();
    uint64_t last_work = 0;
    for (uint64_t now = start; now - start < TIME_SLICE_US * OPAL_MICROSECOND && program_is_away(); now = opal_now()) {
        if (poll_message_vcis())
            last_work = opal_now();
        else if (now - OPAL_MAX(start, last_work) >= QUIET_US * OPAL_MICROSECOND)
            break;
    }
    return last_work != 0;
}

/* An operation that starts meanwhile either sends an alert or is seen here. */
static void stop_watching(void)
{
    is_watching = false;
    if (has_new_work && !atomic_exchange(&is_watching, true))
        run_in(watch.first_look, 0);
}

static void look_first(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    judge_load();
    watch.polls_seen = count_polls();
    run_in(watch.second_look, patience_us());
}

static void look_again(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    bool has_helped = watch.pause_us == 0;
    bool was_new = atomic_exchange(&has_new_work, false);
    bool is_away = program_is_away();

    /* A program that keeps starting operations and waiting for them is spared the alerts, and the locks. */
    bool asks = is_away || !was_new;
    bool is_pending = !asks || has_work();
    if (is_away && is_pending && poll_for_a_time_slice()) {
        watch.pause_us = 0;
        run_in(watch.second_look, 0);
        return;
    }

    watch.pause_us = OPAL_MIN(2 * watch.pause_us + patience_us(), LONGEST_PAUSE_US);
    if (!is_pending && (has_helped || !was_new))
        stop_watching();
    else
        run_in(watch.first_look, watch.pause_us);
}

static void on_alert(void *unused OPAL_UNUSED)
{
    if (!watch.first_look) {
        watch.processors = (uint64_t)opal_share_of_processors(opal_wait_config.node_size);
        watch.first_look = evtimer_new(opal_service_loop(), look_first, NULL);
        watch.second_look = evtimer_new(opal_service_loop(), look_again, NULL);
    }
    run_in(watch.first_look, 0);
}

/* On an oversubscribed node no processor is free, and each wake-up of a thread delays another rank. */
void opal_overlap_start(bool (*is_work_pending)(void))
{
    if (opal_overlap_is_wanted && !opal_wait_config.oversubscribed)
        has_work = is_work_pending;
}

void opal_overlap_alert(void)
{
    if (!has_work || has_new_work)
        return;
    has_new_work = true;
    if (!atomic_exchange(&is_watching, true))
        opal_service_post(on_alert, NULL);
}

void opal_overlap_share_rounding(void)
{
    pthread_mutex_lock(&rounding_mutex);
    fegetenv(&rounding);
    has_new_rounding = true;
    pthread_mutex_unlock(&rounding_mutex);
}
