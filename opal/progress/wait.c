/* The stages of a wait, as wait.h lists them, and the choice between spinning, yielding and sleeping. */
#include "opal/progress/wait.h"

#include "opal/progress/sleep.h"
#include "opal/util/system.h"

#include <sched.h>

enum {
    SPINS = 256,
    TESTS_PER_YIELD = 1024,   /* A loop of tests yields this seldom where spinning does no harm. */
    CONTEXT_SWITCH_NS = 1500, /* This is about what it costs to switch to another process. */
    OTHER_PROCESS_NS = 5000,  /* A yield this long has run somebody else. */

    /* A yield is slow if it takes longer than both of these. The second is for each rank of the node. */
    SLOW_YIELD_NS = 1500000,
    SLOW_YIELD_PER_RANK_NS = 200000,

    /* The back-off after a slow yield; see back_off_from_yielding. */
    FIRST_BACKOFF_NS = 100000,
    LONGEST_BACKOFF_NS = 32000000,
    BACKOFF_MEMORY_NS = 20000000,
    QUICK_YIELDS_TO_RESET = 32,

    YIELDING_THREADS_MAX = 4, /* Where threads compete for a processor, any more of them go to sleep. */
};

opal_wait_config_t opal_wait_config;
_Atomic unsigned opal_wait_spins;
opal_vci_t opal_vcis[OPAL_VCIS];
_Atomic unsigned opal_open_vcis;
_Atomic unsigned opal_others_mask = OPAL_OTHERS_SELDOM;
_Atomic unsigned opal_hang_query;
void (*opal_hang_query_hook)(opal_wait_t *wait);
void (*opal_idle_hook)(const opal_wait_t *wait);

static _Atomic int long_waits;
static _Atomic uint64_t no_yields_until;
static _Atomic unsigned quick_yields; /* Since the last slow one. */

int opal_wait_start(void)
{
    for (int i = 0; i < OPAL_VCIS; i++) {
        opal_vcis[i].index = i;
        opal_list_init(&opal_vcis[i].callbacks);
    }
    return opal_sleep_start();
}

void opal_wait_set_node(int node_size, bool oversubscribed)
{
    opal_wait_config.node_size = node_size;
    opal_wait_config.oversubscribed = oversubscribed;
    opal_wait_spins = oversubscribed || !opal_wait_config.spin_us ? 0 : SPINS;
    opal_waitqueue_fencing = oversubscribed ? OPAL_WAITQUEUE_FENCE : 0;
}

/* A VCI whose count of polls has moved since the last look has a thread of its own, and is left to that thread. */
bool opal_progress_others(opal_vci_t *vci)
{
    bool happened = false;
    unsigned others = atomic_load_explicit(&opal_open_vcis, memory_order_acquire) & ~(1U << vci->index);
    for (; others; others &= others - 1) {
        opal_vci_t *other = &opal_vcis[__builtin_ctz(others)];
        unsigned polls = atomic_load_explicit(&other->polls, memory_order_relaxed);
        if (atomic_load_explicit(&vci->polls_seen[other->index], memory_order_relaxed) != polls) {
            atomic_store_explicit(&vci->polls_seen[other->index], polls, memory_order_relaxed);
        } else if (opal_trylock(&other->lock)) {
            happened |= opal_vci_poll(other, false);
            opal_unlock(&other->lock);
        }
    }
    return opal_callbacks_run() || happened;
}

/*
 * A yield to a process that computes loses the rest of that process's time slice, whatever arrives meanwhile, whereas
 * a sleeper is woken at once. So after a slow yield, waiters go straight to sleep for a while. That while doubles as
 * long as slow yields keep coming, so a rank that was merely late once costs little.
 */
static void back_off_from_yielding(uint64_t now)
{
    static _Atomic uint64_t remembered_until, backoff;
    bool is_repeated = now < remembered_until && quick_yields < QUICK_YIELDS_TO_RESET;
    backoff = is_repeated ? OPAL_MIN(2 * backoff, LONGEST_BACKOFF_NS) : FIRST_BACKOFF_NS;

    quick_yields = 0;
    no_yields_until = now + backoff;
    remembered_until = OPAL_MAX(now, no_yields_until) + BACKOFF_MEMORY_NS;
}

/* Stops this process from spinning for as long as its yields show that others want its processor. */
static void adapt_spinning(uint64_t yield_ns)
{
    static atomic_bool was_wanted;
    bool is_wanted = yield_ns > OTHER_PROCESS_NS;
    bool was_wanted_before = atomic_exchange_explicit(&was_wanted, is_wanted, memory_order_relaxed);

    unsigned spins = SPINS;
    if (!opal_wait_config.spin_us)
        spins = 0;
    else if (is_wanted && was_wanted_before) /* A single long yield may have been an interrupt. */
        spins = 1;
    atomic_store_explicit(&opal_wait_spins, spins, memory_order_relaxed);
}

/* Takes the time before the yield, and returns the time after it. */
static uint64_t yield_processor(uint64_t before)
{
    sched_yield();
    uint64_t after = opal_now();

    uint64_t all_ranks_ns = (uint64_t)opal_wait_config.node_size * SLOW_YIELD_PER_RANK_NS;
    if (after - before > OPAL_MAX((uint64_t)SLOW_YIELD_NS, all_ranks_ns))
        back_off_from_yielding(after);
    else if (atomic_load_explicit(&quick_yields, memory_order_relaxed) < QUICK_YIELDS_TO_RESET)
        quick_yields++;

    if (!opal_wait_config.oversubscribed)
        adapt_spinning(after - before);
    return after;
}

static bool progress_all(opal_vci_t *vci)
{
    return opal_progress(vci) || opal_progress_others(vci);
}

/*
 * A program may do a little work between its tests, and a yield at each would swamp that work with context switches.
 * So it keeps the processor for at least as long as a switch takes. One that only tests wastes no more than that.
 */
static void yield_unless_too_soon(void)
{
    static _Atomic uint64_t last_yield;
    uint64_t now = opal_now();
    if (now - atomic_load_explicit(&last_yield, memory_order_relaxed) >= CONTEXT_SWITCH_NS)
        atomic_store_explicit(&last_yield, yield_processor(now), memory_order_relaxed);
}

bool opal_progress_or_yield(opal_vci_t *vci)
{
    if (progress_all(vci))
        return true;

    if (OPAL_UNLIKELY(atomic_load_explicit(&opal_hang_query, memory_order_acquire)))
        opal_hang_query_hook(NULL);

    bool may_spin = atomic_load_explicit(&opal_wait_spins, memory_order_relaxed) == SPINS;
    if (!may_spin || atomic_load_explicit(&vci->polls, memory_order_relaxed) % TESTS_PER_YIELD == 0)
        yield_unless_too_soon();
    return false;
}

/* Taking each lock also orders this thread against those that call opal_wake under it. */
static bool poll_every_vci(bool armed)
{
    bool happened = false;
    for (unsigned open = atomic_load(&opal_open_vcis); open; open &= open - 1) {
        opal_vci_t *vci = &opal_vcis[__builtin_ctz(open)];
        opal_lock(&vci->lock);
        happened |= opal_vci_poll(vci, armed);
        opal_unlock(&vci->lock);
    }
    return happened;
}

static void count_as_long(opal_wait_t *wait)
{
    if (!wait->is_long)
        long_waits++;
    wait->is_long = true;
}

/* Returns whether anything happened meanwhile. If nothing did, whatever concerns the wait will end the sleep. */
static bool arm(opal_wait_t *wait)
{
    opal_assert(wait->stage == OPAL_WAIT_WOKEN);
    count_as_long(wait);
    wait->wakeups = opal_sleep_announce();
    wait->stage = OPAL_WAIT_ARMED;

    if (wait->queue)
        opal_waitqueue_add(wait->queue);
    if (poll_every_vci(true))
        return true;

    /* A peer that wrote before it could see our address has sent no wake-up, so we look once more. */
    opal_waitqueue_settle();
    bool happened = poll_every_vci(false);
    return opal_callbacks_run() || happened;
}

static void disarm(opal_wait_t *wait)
{
    opal_assert(wait->stage == OPAL_WAIT_ARMED);
    atomic_fetch_sub(&opal_sleepers, 1);
    wait->stage = OPAL_WAIT_WOKEN;
}

void opal_wait_end(opal_wait_t *wait)
{
    if (wait->stage == OPAL_WAIT_ARMED)
        disarm(wait);
    if (wait->is_long)
        long_waits--;
    wait->is_long = false;
    opal_sleep_resign();
}

static void restart(opal_wait_t *wait)
{
    if (wait->stage == OPAL_WAIT_ARMED)
        disarm(wait);
    wait->stage = OPAL_WAIT_FRESH;
    wait->hang_queries = 0;
    wait->spins_left = atomic_load_explicit(&opal_wait_spins, memory_order_relaxed);
}

/* A thread that yields to its own siblings only delays the one that has work. */
static bool too_many_yield(void)
{
    bool is_contended = atomic_load_explicit(&opal_wait_spins, memory_order_relaxed) != SPINS;
    return is_contended && long_waits - opal_sleepers > YIELDING_THREADS_MAX;
}

/* Yields once. It moves on towards sleep when the time for yielding is over, or if yielding does not pay. */
static void yield_once(opal_wait_t *wait, uint64_t now)
{
    count_as_long(wait);
    if (now < atomic_load_explicit(&no_yields_until, memory_order_relaxed) || too_many_yield()) {
        wait->stage = OPAL_WAIT_WOKEN;
        return;
    }

    uint64_t waited = yield_processor(now) - wait->began;
    if (waited >= (uint64_t)opal_wait_config.yield_us * OPAL_MICROSECOND)
        wait->stage = OPAL_WAIT_WOKEN;
}

void opal_wait_slowly(opal_wait_t *wait)
{
    opal_assert(!opal_holds_a_lock());
    if (OPAL_UNLIKELY(atomic_load_explicit(&opal_hang_query, memory_order_acquire)))
        opal_hang_query_hook(wait);

    bool may_spin = atomic_load_explicit(&opal_wait_spins, memory_order_relaxed) == SPINS;
    if (wait->stage != OPAL_WAIT_ARMED && progress_all(wait->vci)) {
        restart(wait);
        return;
    }
    if (OPAL_UNLIKELY(opal_idle_hook))
        opal_idle_hook(wait);

    switch (wait->stage) {
    case OPAL_WAIT_FRESH:
        wait->stage = may_spin ? OPAL_WAIT_SPINNING : OPAL_WAIT_YIELDING;
        wait->began = opal_now();
        if (!may_spin)
            yield_once(wait, wait->began);
        break;
    case OPAL_WAIT_SPINNING:
        if (opal_now() - wait->began < (uint64_t)opal_wait_config.spin_us * OPAL_MICROSECOND)
            wait->spins_left = SPINS;
        else
            wait->stage = OPAL_WAIT_YIELDING;
        break;
    case OPAL_WAIT_YIELDING:
        yield_once(wait, opal_now());
        break;
    case OPAL_WAIT_WOKEN:
        if (arm(wait))
            restart(wait);
        break;
    case OPAL_WAIT_ARMED:
        opal_sleep(wait);
        disarm(wait);
        opal_callbacks_run();
        break;
    }
}
