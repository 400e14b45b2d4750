/*
 * The reader-writer lock of a window's member. It is one word in the member's control block:
 *
 *     63           43 42           22     21     20           0
 *    | tickets taken | tickets served | writer |    readers    |
 *
 * A free lock is 0, and taking or releasing it without contention costs one atomic.
 *
 * - A reader adds itself to the count, and is inside once no writer is.
 * - A writer swaps 0 for the writer bit. If that fails it takes a ticket, waits until the ticket is served and nobody
 *   is inside, and then sets the bit and serves the next ticket in one compare-and-swap.
 * - A reader that finds a writer waiting leaves the count again to let that writer go first, so neither kind starves.
 *
 * The reader cannot stay out without end. The readers inside may be waiting for it, and a strict queue would then
 * deadlock. So while the same writer waits, readers stay out and go in by turns, and the turns grow until one outlasts
 * the readers inside.
 *
 * Either processors update the word, by instructions and active messages, or the member's adapter does it all. In the
 * first case, a process that maps the word is told when it may go in: a reader on the readers' wait queue, and a writer
 * in the slot of its ticket, as in Anderson's array lock (1990). Any other process reads the word again after pauses.
 */
#include "ompi/win/lock.h"

#include "ompi/diagnostics/window_locks.h"
#include "ompi/win/control.h"
#include "opal/util/system.h"

#define LOCK_OFFSET offsetof(ompi_win_control_t, lock)

enum {
    FIELD_BITS = 21,
    FIELD_MASK = (1 << FIELD_BITS) - 1,
    SERVED_SHIFT = FIELD_BITS + 1,
    TAKEN_SHIFT = SERVED_SHIFT + FIELD_BITS,
};
#define READER UINT64_C(1)
#define WRITER (UINT64_C(1) << FIELD_BITS)
#define TICKET (UINT64_C(1) << TAKEN_SHIFT)

enum {
    FIRST_TURN_MS = 10,
    PAUSE_PER_WRITER_US = 4,     /* Between two reads of the word, for each writer that is ahead in the queue. */
    LONGEST_BUSY_PAUSE_US = 128, /* A longer pause sleeps. */
    LONGEST_PAUSE_US = 1024,
    CHECK_FOR_FAILURES_MS = 100,
    WRITERS_AWAKE = 4, /* On an oversubscribed node, a writer with more ahead of it goes straight to sleep. */
};

/* One attempt to take a lock. Once it has failed, each further step does nothing. */
typedef struct {
    ompi_win_t *win;
    ompi_win_member_t *member;
    uint64_t word; /* The value that the last step saw, before that step's own change. */
    bool failed;
    bool gave_up;        /* It has failed since a dead process may hold the lock, or a ticket for it. */
    uint64_t grace_from; /* The state of ompi_ft_gives_up. */
} attempt_t;

static uint64_t readers(uint64_t word)
{
    return word & FIELD_MASK;
}

static uint64_t served(uint64_t word)
{
    return (word >> SERVED_SHIFT) & FIELD_MASK;
}

static uint64_t taken(uint64_t word)
{
    return word >> TAKEN_SHIFT;
}

static bool has_waiting_writer(uint64_t word)
{
    return served(word) != taken(word);
}

static uint64_t writers_ahead(uint64_t word, uint64_t ticket)
{
    return (ticket - served(word)) & FIELD_MASK;
}

static ompi_win_writer_slot_t *slot_of(const ompi_win_t *win, ompi_win_control_t *control, uint64_t ticket)
{
    return &control->writers[ticket % ompi_win_writer_slots(win)];
}

/* Readers that wait are in the count, so no writer can go in before them. */
void ompi_win_wake_lock_waiters(const ompi_win_t *win, ompi_win_control_t *control, uint64_t word)
{
    if (word & WRITER)
        return;
    if (readers(word)) {
        opal_waitqueue_wake_sleepers(&control->readers);
    } else if (has_waiting_writer(word)) {
        ompi_win_writer_slot_t *slot = slot_of(win, control, served(word));
        slot->turns++;
        opal_waitqueue_wake_sleepers(&slot->sleepers);
    }
}

/* It waits if it fetches, which it does unless `old` is NULL. */
static int update_remotely(ompi_win_member_t *member, uint8_t action, const uint64_t *operands, uint64_t *old)
{
    opal_rma_operation_t operation = {
        .action = action, .number = OPAL_U64, .unit = sizeof *old, .fetches = old != NULL};
    if (member->lock_key.has_adapter_atomics)
        return opal_rma_update_by_adapter(&member->lock, 0, operation, operands, old, true);
    return opal_rma_update(&member->control, LOCK_OFFSET, operation, operands, old, true);
}

static OPAL_NOINLINE void leave_remotely(ompi_win_member_t *member, uint64_t holder)
{
    update_remotely(member, OPAL_OP_SUM, &(uint64_t){-holder}, NULL);
}

/* Takes a READER or the WRITER out of the word. It does not wait. */
static OPAL_ALWAYS_INLINE void leave(const ompi_win_t *win, ompi_win_member_t *member, uint64_t holder)
{
    ompi_win_control_t *control = member->mapped_lock;
    if (!control) {
        leave_remotely(member, holder);
        return;
    }

    /* No reader waits for another reader. */
    uint64_t word = atomic_fetch_sub(&control->lock, holder) - holder;
    if (OPAL_UNLIKELY(word) && (holder == WRITER || !readers(word)))
        ompi_win_wake_lock_waiters(win, control, word);
}

static void remote_atomic(attempt_t *attempt, uint8_t action, const uint64_t *operands)
{
    if (!attempt->failed)
        attempt->failed = update_remotely(attempt->member, action, operands, &attempt->word) != OPAL_SUCCESS;
}

static void fetch_and_add(attempt_t *attempt, uint64_t addend)
{
    ompi_win_control_t *control = attempt->member->mapped_lock;
    if (control)
        attempt->word = atomic_fetch_add(&control->lock, addend);
    else
        remote_atomic(attempt, OPAL_OP_SUM, &addend);
}

static void read_word(attempt_t *attempt)
{
    ompi_win_control_t *control = attempt->member->mapped_lock;
    if (control)
        attempt->word = atomic_load(&control->lock);
    else
        remote_atomic(attempt, OPAL_RMA_READ, NULL);
}

/* Replaces the word if it is still as last seen. Returns false if the caller must try again. */
static bool compare_and_swap(attempt_t *attempt, uint64_t wanted)
{
    if (OPAL_UNLIKELY(attempt->failed))
        return true;
    ompi_win_control_t *control = attempt->member->mapped_lock;
    if (control)
        return atomic_compare_exchange_strong(&control->lock, &attempt->word, wanted);

    uint64_t expected = attempt->word;
    remote_atomic(attempt, OPAL_RMA_COMPARE_SWAP, (uint64_t[]){wanted, expected});
    return attempt->failed || attempt->word == expected;
}

/* What an attempt can wait for. The ticket also tells how far back in the queue the attempt is. */
typedef bool condition_t(uint64_t word, uint64_t ticket);

static bool no_writer_is_inside(uint64_t word, uint64_t ticket OPAL_UNUSED)
{
    return !(word & WRITER);
}

static bool writer_has_got_in(uint64_t word, uint64_t ticket)
{
    return served(word) != ticket || !has_waiting_writer(word);
}

static bool writer_may_go_in(uint64_t word, uint64_t ticket)
{
    return served(word) == ticket && !(word & WRITER) && !readers(word);
}

static void pause_with_progress(const ompi_win_t *win, long microseconds)
{
    uint64_t end = opal_now() + (uint64_t)microseconds * OPAL_MICROSECOND;
    do {
        bool happened = opal_progress_or_yield(ompi_win_vci(win));
        if (!happened && microseconds > LONGEST_BUSY_PAUSE_US)
            nanosleep(&(struct timespec){.tv_nsec = microseconds * (long)OPAL_MICROSECOND / 2}, NULL);
    } while (opal_now() < end);
}

/*
 * Reads the word after growing pauses, until the condition holds or the deadline comes. The pauses start afresh
 * whenever the writers' queue moves. Otherwise each writer's late read would lengthen the pauses of those behind it.
 */
static void poll_until(attempt_t *attempt, condition_t *holds, uint64_t ticket, uint64_t deadline)
{
    long pause_us = 1;
    while (!attempt->failed && !holds(attempt->word, ticket) && opal_now() < deadline) {
        uint64_t served_before = served(attempt->word);
        pause_with_progress(attempt->win, pause_us);
        read_word(attempt);

        if (served(attempt->word) == served_before)
            pause_us += pause_us / 4 + 1;
        else
            pause_us = 1 + (long)writers_ahead(attempt->word, ticket) * PAUSE_PER_WRITER_US;
        pause_us = OPAL_MIN(pause_us, LONGEST_PAUSE_US);
    }
}

static bool wait_is_over(attempt_t *attempt, condition_t *holds, uint64_t ticket)
{
    if (attempt->failed || holds(attempt->word, ticket))
        return true;
    attempt->gave_up = ompi_ft_gives_up(attempt->win->comm, &attempt->grace_from);
    attempt->failed = attempt->gave_up;
    return attempt->failed;
}

static bool read_and_check(attempt_t *attempt, condition_t *holds, uint64_t ticket)
{
    read_word(attempt);
    return wait_is_over(attempt, holds, ticket);
}

static void wait_by_polling(attempt_t *attempt, condition_t *holds, uint64_t ticket)
{
    while (!wait_is_over(attempt, holds, ticket))
        poll_until(attempt, holds, ticket, opal_now() + CHECK_FOR_FAILURES_MS * OPAL_MILLISECOND);
}

static OPAL_NOINLINE void wait_as_reader(attempt_t *attempt)
{
    ompi_win_control_t *control = attempt->member->mapped_lock;
    uint64_t place = served(attempt->word) + 1;
    ompi_awaited_lock = &(ompi_awaited_lock_t){.comm = attempt->win->comm, .rank = attempt->member->rank};
    if (control)
        OPAL_WAIT_ON_QUEUE(ompi_win_vci(attempt->win), &control->readers,
                           read_and_check(attempt, no_writer_is_inside, place));
    else
        wait_by_polling(attempt, no_writer_is_inside, place);
    ompi_awaited_lock = NULL;
}

/* Reads the word only if the slot has had a turn since `*turns_seen`. The turn comes after the change that it tells of.
 */
static bool writer_has_waited_enough(attempt_t *attempt, ompi_win_writer_slot_t *slot, uint64_t *turns_seen,
                                     uint64_t ticket)
{
    uint64_t turns = slot->turns;
    if (turns != *turns_seen) {
        *turns_seen = turns;
        read_word(attempt);
    }
    return wait_is_over(attempt, writer_may_go_in, ticket);
}

static void wait_as_writer(attempt_t *attempt, uint64_t ticket)
{
    ompi_win_control_t *control = attempt->member->mapped_lock;
    if (!control) {
        wait_by_polling(attempt, writer_may_go_in, ticket);
        return;
    }

    ompi_win_writer_slot_t *slot = slot_of(attempt->win, control, ticket);
    uint64_t turns_seen = slot->turns;
    read_word(attempt);

    /* The lock goes to the writers in turn, so the yields of those far back would only delay the one that is next. */
    opal_vci_t *vci = ompi_win_vci(attempt->win);
    if (opal_wait_config.oversubscribed && writers_ahead(attempt->word, ticket) > WRITERS_AWAKE)
        OPAL_WAIT_(writer_has_waited_enough(attempt, slot, &turns_seen, ticket), .vci = vci, .queue = &slot->sleepers,
                   .stage = OPAL_WAIT_WOKEN);
    else
        OPAL_WAIT_ON_QUEUE(vci, &slot->sleepers, writer_has_waited_enough(attempt, slot, &turns_seen, ticket));
}

/*
 * Until when a reader stays out for the writer that it first saw at `since`, or 0 if it goes in now. It stays out for
 * the first 10 ms, then from 20 to 40 ms, from 80 to 160 ms, and so on. Readers first see a writer at about the same
 * time, so their turns come to overlap with no common clock. Readers that need each other still get half of the time.
 */
static uint64_t end_of_writers_turn(uint64_t since)
{
    const uint64_t first = FIRST_TURN_MS * OPAL_MILLISECOND;
    uint64_t waited = opal_now() - since;
    uint64_t end = first;
    while (end <= waited)
        end *= 4;

    bool is_writers_turn = end == first || waited >= end / 2;
    return is_writers_turn ? since + end : 0;
}

/* The reader is counted in the word before and after this. */
static OPAL_COLD void let_writer_go_first(attempt_t *attempt)
{
    ompi_win_member_t *member = attempt->member;
    uint64_t ticket = served(attempt->word);
    if (!member->writer_seen_at || member->writer_ticket != ticket) {
        member->writer_seen_at = opal_now();
        member->writer_ticket = ticket;
    }
    uint64_t deadline = end_of_writers_turn(member->writer_seen_at);
    if (!deadline)
        return;

    leave(attempt->win, member, READER);
    poll_until(attempt, writer_has_got_in, ticket, deadline);
    if (writer_has_got_in(attempt->word, ticket))
        member->writer_seen_at = 0;
    fetch_and_add(attempt, READER);
}

static void acquire_shared(attempt_t *attempt)
{
    fetch_and_add(attempt, READER);

    /* A reader that must wait for a writer inside goes next. It does not also give way to the writer behind that one.
     */
    if (has_waiting_writer(attempt->word) && !(attempt->word & WRITER))
        let_writer_go_first(attempt);
    else
        attempt->member->writer_seen_at = 0;

    if (OPAL_UNLIKELY(attempt->word & WRITER))
        wait_as_reader(attempt);
    if (OPAL_UNLIKELY(attempt->gave_up))
        leave(attempt->win, attempt->member, READER);
}

/* The word with the holder of `ticket` inside. An empty queue starts again from 0, so that a free lock is 0. */
static uint64_t with_writer_inside(uint64_t word, uint64_t ticket)
{
    uint64_t next = (ticket + 1) & FIELD_MASK;
    if (taken(word) == next)
        return WRITER;
    return (taken(word) << TAKEN_SHIFT) | (next << SERVED_SHIFT) | WRITER;
}

static void acquire_exclusive(attempt_t *attempt)
{
    /* A new attempt's word is 0, so this takes a free lock. */
    if (compare_and_swap(attempt, WRITER))
        return;

    fetch_and_add(attempt, TICKET);
    uint64_t ticket = taken(attempt->word);
    attempt->word += TICKET;
    ompi_awaited_lock =
        &(ompi_awaited_lock_t){.comm = attempt->win->comm, .rank = attempt->member->rank, .is_exclusive = true};
    do {
        wait_as_writer(attempt, ticket);
    } while (!compare_and_swap(attempt, with_writer_inside(attempt->word, ticket)));
    ompi_awaited_lock = NULL;
}

int ompi_win_acquire_lock(ompi_win_t *win, ompi_win_member_t *member, bool exclusive)
{
    attempt_t attempt = {.win = win, .member = member};
    if (exclusive)
        acquire_exclusive(&attempt);
    else
        acquire_shared(&attempt);

    return OPAL_LIKELY(!attempt.failed) ? MPI_SUCCESS : ompi_win_failure(win);
}

static OPAL_NOINLINE void leave_after_accesses(ompi_win_t *win, ompi_win_member_t *member, uint64_t holder)
{
    if (member->mapped_lock)
        ompi_win_order_before_store(win, member);
    else
        atomic_thread_fence(memory_order_release);
    leave(win, member, holder);
}

void ompi_win_release_lock(ompi_win_t *win, ompi_win_member_t *member, bool exclusive)
{
    uint64_t holder = exclusive ? WRITER : READER;
    if (OPAL_LIKELY(opal_rma_is_idle(&win->stream) && member->mapped_lock))
        leave(win, member, holder);
    else
        leave_after_accesses(win, member, holder);
}
