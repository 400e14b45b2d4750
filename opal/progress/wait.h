/*
 * The one way to wait. A waiting thread makes progress all the while, and goes through these stages:
 *
 *   spinning   It polls its VCI for opal_spin_time microseconds. An oversubscribed node skips this.
 *   yielding   It gives up the processor between polls, for opal_yield_time microseconds.
 *   armed      It has asked for wake-ups and polled once more, so that nothing can be missed.
 *   asleep     It blocks until a wake-up comes (sleep.c), and then arms again.
 *
 * Whenever a poll finds work, the thread starts again from the first stage. If several threads of the process wait and
 * compete for a processor, most of them skip the yielding.
 */
#ifndef OPAL_PROGRESS_WAIT_H
#define OPAL_PROGRESS_WAIT_H

#include "opal/mca/base/pvars.h"
#include "opal/progress/callback.h"
#include "opal/progress/vci.h"
#include "opal/progress/waitqueue.h"

typedef struct {
    _Atomic int spin_us, yield_us;
    bool oversubscribed;
    int node_size; /* This job's ranks on the node. */
} opal_wait_config_t;
OPAL_API extern opal_wait_config_t opal_wait_config;

/* What a wait is for, in the terms of the layer above, for hang reports. It is zeroed if the waiter does not say. */
typedef struct {
    int kind;
    const void *what;
} opal_subject_t;

/*
 * The layer above may set this, so that a thread is woken only for its own subject. It returns false only if the wait
 * is certainly not over, and if a poll or opal_wake will tell when it is. Any thread calls it, under any lock, while
 * the waiter sleeps.
 */
OPAL_API extern bool (*opal_wait_may_be_over)(opal_subject_t subject);

/* Counts of the wake-ups in this process so far: of any kind, and of those that were meant for every thread. */
typedef struct {
    uint32_t any, for_all;
} opal_wakeups_t;

typedef enum {
    OPAL_WAIT_FRESH, /* The wait has just begun, or something has just happened. */
    OPAL_WAIT_SPINNING,
    OPAL_WAIT_YIELDING,
    OPAL_WAIT_ARMED,
    OPAL_WAIT_WOKEN, /* Its next step is to arm. */
} opal_wait_stage_t;

typedef struct {
    opal_vci_t *vci;
    opal_waitqueue_t *queue; /* It is woken when the awaited thing changes. It may be NULL. */
    unsigned spins_left;
    opal_wait_stage_t stage;
    union {
        uint64_t began;         /* While it spins or yields: when the first of those stages began. */
        opal_wakeups_t wakeups; /* While it is armed: the process's counts when it armed. */
    };
    opal_subject_t subject;
    unsigned hang_queries; /* The hang queries that have found it waiting since anything last happened. */
    bool is_long;          /* It has got past spinning, and so needs opal_wait_end. */
} opal_wait_t;

extern const mca_counter_t opal_wait_counters[];
extern mca_event_t opal_wait_events[];

/*
 * This is not 0 while the launcher asks what each thread waits for. A waiting thread then calls the hook, under no
 * lock. So does a thread whose test has found nothing, with NULL.
 */
OPAL_API extern _Atomic unsigned opal_hang_query;
OPAL_API extern void (*opal_hang_query_hook)(opal_wait_t *wait);

/* If this is set, a waiting thread calls it now and then after it has polled in vain, under no lock. */
OPAL_API extern void (*opal_idle_hook)(const opal_wait_t *wait);

int opal_wait_start(void);

/* Says how many ranks share the node, and whether they outnumber its processors. Call it before any wait queue's use.
 */
OPAL_API void opal_wait_set_node(int node_size, bool oversubscribed);

/* Polls the other VCIs that no thread attends to, and runs deferred callbacks. Returns whether anything happened. */
OPAL_API bool opal_progress_others(opal_vci_t *vci);

/*
 * opal_progress calls that whenever these bits of its VCI's count of polls are 0. The mask is usually
 * OPAL_OTHERS_SELDOM. opal/rma makes it 0 while peers keep its own VCI busy.
 */
enum { OPAL_OTHERS_SELDOM = 127 };
OPAL_API extern _Atomic unsigned opal_others_mask;

/* Polls once and runs deferred callbacks, unless another thread is polling. The caller holds no VCI's lock. */
static OPAL_ALWAYS_INLINE bool opal_progress(opal_vci_t *vci)
{
    if (!opal_trylock(&vci->lock))
        return false;
    unsigned polls = atomic_load_explicit(&vci->polls, memory_order_relaxed) + 1;
    atomic_store_explicit(&vci->polls, polls, memory_order_relaxed);
    bool happened = opal_vci_poll(vci, false);
    opal_unlock(&vci->lock);

    if (OPAL_UNLIKELY(!(polls & atomic_load_explicit(&opal_others_mask, memory_order_relaxed))))
        happened |= opal_progress_others(vci);
    return opal_callbacks_run() || happened;
}

/* For tests and probes, which programs call in loops that must not starve other ranks. Says if anything happened. */
OPAL_API bool opal_progress_or_yield(opal_vci_t *vci);

/* The polls that a spinning thread makes between two looks at the clock. It is 0 where spinning does harm. */
OPAL_API extern _Atomic unsigned opal_wait_spins;

/* These three are the parts of the macros below. */
OPAL_API void opal_wait_slowly(opal_wait_t *wait);
OPAL_API void opal_wait_end(opal_wait_t *wait);

static OPAL_ALWAYS_INLINE void opal_wait_step(opal_wait_t *wait)
{
    if (OPAL_UNLIKELY(wait->spins_left == 0))
        opal_wait_slowly(wait);
    else if (opal_progress(wait->vci))
        wait->stage = OPAL_WAIT_FRESH;
    else
        wait->spins_left--;
}

/* The caller holds no VCI's lock. The condition is evaluated once more between arming and sleeping. */
#define OPAL_WAIT_(condition, ...)                                                                                     \
    do {                                                                                                               \
        opal_wait_t wait_ = {__VA_ARGS__};                                                                             \
        while (!(condition))                                                                                           \
            opal_wait_step(&wait_);                                                                                    \
        if (OPAL_UNLIKELY(wait_.is_long))                                                                              \
            opal_wait_end(&wait_);                                                                                     \
    } while (0)

/* Each waits until the condition holds. The first names its subject, and the first two take a wait queue. */
#define OPAL_WAIT_FOR(its_kind, its_subject, on_vci, on_queue, condition)                                              \
    OPAL_WAIT_(condition, .vci = (on_vci), .queue = (on_queue), .subject = {(its_kind), (its_subject)},                \
               .spins_left = atomic_load_explicit(&opal_wait_spins, memory_order_relaxed))
#define OPAL_WAIT_ON_QUEUE(on_vci, on_queue, condition) OPAL_WAIT_FOR(0, NULL, on_vci, on_queue, condition)
#define OPAL_WAIT_UNTIL(on_vci, condition) OPAL_WAIT_ON_QUEUE(on_vci, NULL, condition)

/* For what is never quick: it goes straight to sleep. */
#define OPAL_SLEEP_UNTIL(on_vci, condition) OPAL_WAIT_(condition, .vci = (on_vci), .stage = OPAL_WAIT_WOKEN)

/* Brackets a wait for something that may change with no wake-up. Meanwhile every sleep ends within a millisecond. */
OPAL_API void opal_wait_limit_sleep(bool begin);

/* Makes a readable descriptor end every sleep. The VCI's progress callback that owns it must drain it when polled. */
OPAL_API void opal_wait_watch(const opal_vci_t *vci, int fd);

/* Lists those descriptors of the VCIs from that index on, and returns how many there are. */
enum { OPAL_WATCHED_MAX = 4 * OPAL_VCIS };
size_t opal_wait_watched(int first_vci, int fds[OPAL_WATCHED_MAX]);

#endif
