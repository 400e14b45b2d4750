/*
 * A call completes its accesses and passes the clock on before it runs, since another process may go on as soon as it
 * does. It takes over other processes' clocks after it has run.
 */
#include "ompi/races/races.h"

#include "ompi/diagnostics/internal.h"
#include "ompi/diagnostics/report.h"
#include "ompi/races/check_windows.h"
#include "ompi/races/pending.h"
#include "ompi/races/sanitizer.h"
#include "orte/process/process.h"

#include <dlfcn.h>

/* What this process has done to one member of a window. */
typedef struct {
    bool follows_lock;  /* It holds the member's lock, and has taken over the clock of the earlier holders. */
    uint64_t signalled; /* the sum of the ticks in the last clock that it has passed on with a write */
} target_t;

typedef struct ompi_watched_window {
    opal_link_t link;
    ompi_win_t *win; /* It is NULL during MPI_Win_free. */
    uintptr_t base;
    bool is_on_device;
    ompi_win_t *mailboxes;
    ompi_pending_accesses_t pending;
    opal_map_t targets;   /* by rank */
    ompi_access_t latest; /* that has come for this process; its serial is 0 once it is known to be complete */
} window_t;

/* The mutex guards the windows, the history and the replays. Its holder may wait for a mailbox. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool holds_mutex;
static opal_link_t windows = {&windows, &windows};
static atomic_int window_count;

static _Atomic uint64_t last_serial;
static bool has_sanitizer;
static bool has_unseen_order;

/* OpenSHMEM and MPIX_Comm_agree order processes with no message. Mailboxes would not survive a death either. */
static void start(void)
{
    ompi_coll_uses_only_messages = true;
    has_unseen_order = dlsym(RTLD_DEFAULT, "shmem_init") != NULL;
    has_sanitizer = ompi_sanitizer_start();
}

/* It fails if there is nothing to do, or in a callback of the program that runs during a wait for a mailbox. */
static bool lock(void)
{
    if (!window_count || holds_mutex)
        return false;
    pthread_mutex_lock(&mutex);
    holds_mutex = true;
    return true;
}

static void unlock(void)
{
    holds_mutex = false;
    pthread_mutex_unlock(&mutex);
}

static window_t *window_of(const opal_link_t *link)
{
    return OPAL_CONTAINER_OF(link, window_t, link);
}

static window_t *find_window(const void *win)
{
    OPAL_LIST_FOREACH (link, &windows)
        if (win && window_of(link)->win == win)
            return window_of(link);
    return NULL;
}

static target_t *find_target(window_t *window, int rank)
{
    target_t *target = opal_map_get(&window->targets, (uint64_t)rank);
    if (!target) {
        target = opal_alloc(1, sizeof *target);
        opal_map_put(&window->targets, (uint64_t)rank, target);
    }
    return target;
}

/* It is collective, so the caller does not hold the mutex. */
static void watch_window(ompi_win_t *win)
{
    ompi_win_t *mailboxes = ompi_mailboxes_create(win->comm);
    if (!mailboxes)
        ompi_report_diagnostic(OMPI_SEVERITY_FATAL, NULL, "--check has no memory to watch the window from %s at %s",
                               ompi_current_call->name, ompi_source_location_text(ompi_current_call->location));

    window_t *window = opal_alloc(1, sizeof *window);
    *window =
        (window_t){.win = win, .base = (uintptr_t)win->base, .is_on_device = win->is_on_device, .mailboxes = mailboxes};
    opal_list_init(&window->pending.parts);

    pthread_mutex_lock(&mutex);
    opal_list_append(&windows, &window->link);
    window_count++;
    pthread_mutex_unlock(&mutex);
}

/* The same holds here, and the window has left the list. */
static void release_window(window_t *window)
{
    opal_assert(!window->pending.count);
    ompi_mailboxes_free(window->mailboxes);
    OPAL_MAP_FOREACH (entry, &window->targets)
        free(entry->value);
    free(window->targets.entries);
    free(window);
}

/* Locks. */

/* Calls `visit` for the member with that rank if it has been used, or with MPI_ANY_SOURCE for all that have. */
static void visit_members(window_t *window, int rank, void (*visit)(window_t *, const ompi_win_member_t *))
{
    if (rank == MPI_ANY_SOURCE) {
        OMPI_WIN_FOREACH_MEMBER(member, window->win)
        visit(window, member);
    } else if (ompi_win_known_member(window->win, rank)) {
        visit(window, ompi_win_known_member(window->win, rank));
    }
}

/* MPI_Win_lock_all leaves most locks to the first access or flush, so this follows each of those too. */
static void follow_lock(window_t *window, const ompi_win_member_t *member)
{
    ompi_target_state_t state = member->state;
    if (state < OMPI_TARGET_LOCKED_SHARED || find_target(window, member->rank)->follows_lock)
        return;

    unsigned shared = state == OMPI_TARGET_LOCKED_EXCLUSIVE ? OMPI_AFTER_SHARED_UNLOCK : 0;
    ompi_mailbox_exchange(window->mailboxes, member->rank, 0, OMPI_AFTER_EXCLUSIVE_UNLOCK | shared);
    find_target(window, member->rank)->follows_lock = true;
}

static void precede_unlock(window_t *window, const ompi_win_member_t *member)
{
    ompi_target_state_t state = member->state;
    if (state < OMPI_TARGET_LOCKED_SHARED)
        return;

    unsigned clock = state == OMPI_TARGET_LOCKED_EXCLUSIVE ? OMPI_AFTER_EXCLUSIVE_UNLOCK : OMPI_AFTER_SHARED_UNLOCK;
    ompi_mailbox_exchange(window->mailboxes, member->rank, clock, 0);
    find_target(window, member->rank)->follows_lock = false;
}

/*
 * Flags. In a passive-target epoch, programs build their own locks and notifications: one process writes a flag, and
 * another polls it. So whoever may have read a member's memory follows all who have begun to write it.
 */

static bool is_passive(const ompi_win_t *win)
{
    return win->locks || win->epoch == OMPI_EPOCH_LOCK_ALL;
}

static void precede_write(window_t *window, int rank)
{
    ompi_clock_t clock;
    ompi_clock_read(&clock);
    uint64_t sum = 0;
    for (int i = 0; i < OMPI_CLOCK_ENTRIES; i++)
        sum += clock.ticks[i];

    target_t *target = find_target(window, rank);
    if (target->signalled != sum)
        ompi_mailbox_exchange(window->mailboxes, rank, OMPI_AFTER_SIGNAL, 0);
    target->signalled = sum;
}

/* For the calls with which a program polls its own memory, or makes its own stores visible. */
static void exchange_own_flags(const window_t *window)
{
    const ompi_win_t *win = window->win;
    ompi_mailbox_exchange(window->mailboxes, win->rank, OMPI_AFTER_SIGNAL, OMPI_AFTER_SIGNAL);

    /* A flag may be anywhere in a shared window, so rank 0's clock stands for all of it. */
    if (win->flavor == MPI_WIN_FLAVOR_SHARED && win->rank != 0)
        ompi_mailbox_exchange(window->mailboxes, 0, OMPI_AFTER_SIGNAL, OMPI_AFTER_SIGNAL);
}

/* Before a call. */

static void complete(window_t *window, int rank, bool is_local)
{
    ompi_completion_t completion = {.rank = rank, .is_local = is_local};
    ompi_pending_complete(&window->pending, completion, window->mailboxes);
}

static void require_no_accesses(const window_t *window, const ompi_call_t *call, const char *mistake)
{
    const ompi_access_t *access = ompi_pending_first(&window->pending);
    if (access)
        ompi_report_diagnostic(OMPI_SEVERITY_MISTAKE, call->location,
                               "%s: %s at %s comes while %s at {place %u} is not complete", mistake, call->name,
                               ompi_source_location_text(call->location), access->call, access->location);
}

static void enter_window(window_t *window, ompi_call_t *call)
{
    ompi_window_call_t *arguments = call->window_call;
    const ompi_win_t *win = window->win;
    switch (arguments->action) {
    case OMPI_WINDOW_PUT:
    case OMPI_WINDOW_ACCUMULATE:
        if (is_passive(win) && ompi_win_has_rank(win, arguments->rank))
            precede_write(window, arguments->rank);
        break;
    case OMPI_WINDOW_FENCE:
        if (arguments->assertions & MPI_MODE_NOPRECEDE)
            require_no_accesses(window, call, "MPI_MODE_NOPRECEDE is untrue");
        complete(window, MPI_ANY_SOURCE, false);
        break;
    case OMPI_WINDOW_POST:
        ompi_mailbox_exchange(window->mailboxes, win->rank, OMPI_AFTER_POST, 0);
        break;
    case OMPI_WINDOW_COMPLETE:
        complete(window, MPI_ANY_SOURCE, false);
        for (int i = 0; win->started && i < win->started_count; i++)
            ompi_mailbox_exchange(window->mailboxes, win->started[i], OMPI_AFTER_COMPLETE, 0);
        break;
    case OMPI_WINDOW_FLUSH:
    case OMPI_WINDOW_FLUSH_LOCAL:
        complete(window, arguments->rank, arguments->action == OMPI_WINDOW_FLUSH_LOCAL);
        break;
    case OMPI_WINDOW_UNLOCK:
        complete(window, arguments->rank, false);
        visit_members(window, arguments->rank, precede_unlock);
        break;
    case OMPI_WINDOW_FREE:
        require_no_accesses(window, call, "a window is freed too early");
        complete(window, MPI_ANY_SOURCE, false);
        window->win = NULL; /* Another thread may get a window at the same address before this call returns. */
        break;
    default:
        break;
    }
}

static void prepare_call(ompi_call_t *call)
{
    ompi_sanitizer_mute(true);
    if (has_sanitizer)
        ompi_clock_expect_checkpoint();
    if (call->window_call)
        call->window_call->serial = ++last_serial;
    ompi_check_windows_before(call);
}

static void enter_call(ompi_call_t *call)
{
    if (!call->window_call || !lock())
        return;
    window_t *window = find_window(call->window);
    call->window_call->watched = window;
    if (window)
        enter_window(window, call);
    unlock();
}

/* After a call. */

static bool fetches(const ompi_call_t *call)
{
    return call->buffers[call->buffer_count - 1].use == OMPI_WRITTEN;
}

static void leave_access(window_t *window, const ompi_call_t *call, ompi_win_member_t *member)
{
    follow_lock(window, member);
    if (call->window_call->action == OMPI_WINDOW_ACCUMULATE && fetches(call) && is_passive(window->win)) {
        ompi_await_results(window->win, member);
        ompi_mailbox_exchange(window->mailboxes, member->rank, 0, OMPI_AFTER_SIGNAL);
    }
    if (!has_unseen_order)
        ompi_pending_add(&window->pending, call, member);
}

static void leave_window(window_t *window, const ompi_call_t *call)
{
    const ompi_window_call_t *arguments = call->window_call;
    const ompi_win_t *win = window->win;
    switch (arguments->action) {
    case OMPI_WINDOW_PUT:
    case OMPI_WINDOW_GET:
    case OMPI_WINDOW_ACCUMULATE:
        if (ompi_win_known_member(win, arguments->rank))
            leave_access(window, call, ompi_win_known_member(win, arguments->rank));
        break;
    case OMPI_WINDOW_START:
        for (int i = 0; i < win->started_count; i++)
            ompi_mailbox_exchange(window->mailboxes, win->started[i], 0, OMPI_AFTER_POST);
        break;
    case OMPI_WINDOW_WAIT:
        if (!arguments->flag || *arguments->flag)
            ompi_mailbox_exchange(window->mailboxes, win->rank, 0, OMPI_AFTER_COMPLETE);
        break;
    case OMPI_WINDOW_LOCK:
    case OMPI_WINDOW_FLUSH:
    case OMPI_WINDOW_FLUSH_LOCAL:
        if (arguments->action == OMPI_WINDOW_LOCK || arguments->rank != MPI_ANY_SOURCE)
            visit_members(window, arguments->rank, follow_lock);
        if (arguments->rank == win->rank)
            exchange_own_flags(window);
        break;
    case OMPI_WINDOW_SYNC:
        exchange_own_flags(window);
        break;
    default:
        break;
    }
}

/* Whatever the call has learned to be complete is in a mailbox by now, since origins deliver before they tell. */
static void collect_accesses(window_t *window)
{
    int count;
    ompi_access_t *accesses = ompi_mailbox_collect(window->mailboxes, &count);
    for (int i = 0; i < count; i++) {
        accesses[i].window_base = window->base;
        accesses[i].run.start += window->base;
        ompi_history_add(&accesses[i]);
        if (!window->is_on_device)
            ompi_sanitizer_add(&accesses[i]);
    }
    if (count)
        window->latest = accesses[count - 1];
    free(accesses);

    /* The memory must have lasted until now. That check is slow, so the latest access stands for all. */
    if (window->latest.serial && ompi_clock_has_passed(window->latest.ended)) {
        ompi_check_accessed_memory(window->win, &window->latest);
        window->latest.serial = 0;
    }
}

static void leave_with_windows(const ompi_call_t *call, int rc)
{
    window_t *window = call->window_call ? call->window_call->watched : NULL;
    bool frees = window && call->window_call->action == OMPI_WINDOW_FREE;
    if (!lock())
        return;

    if (window && rc == MPI_SUCCESS)
        leave_window(window, call);
    OPAL_LIST_FOREACH (link, &windows)
        collect_accesses(window_of(link));
    ompi_sanitizer_replay();

    if (frees && rc == MPI_SUCCESS) {
        opal_list_remove(&window->link);
        window_count--;
    } else if (frees) {
        window->win = call->window;
    }
    unlock();

    if (frees && rc == MPI_SUCCESS)
        release_window(window);
}

static void leave_call(const ompi_call_t *call, int rc)
{
    if (call->window_call && call->window_call->action == OMPI_WINDOW_CREATE && rc == MPI_SUCCESS && !orte_ft_enabled)
        watch_window(*(ompi_win_t **)call->created);
    if (call->kind != OMPI_CALL_END)
        leave_with_windows(call, rc);
    ompi_check_windows_after(call, rc);
    ompi_sanitizer_mute(false);
}

/*
 * The buffers of other calls. A peer that has received a send may rightly write to its buffer before the sender knows
 * that it is complete. So a buffer counts as read at the moment when its operation begins, and as written when it ends.
 */

static bool may_race(ompi_runs_t runs)
{
    OPAL_LIST_FOREACH (link, &windows)
        if (ompi_pending_overlaps(&window_of(link)->pending, runs))
            return true;
    return ompi_overlaps_a_window(runs);
}

static void add_operands(const ompi_operation_t *operation, int use, size_t bytes)
{
    if (!operation->operand_count || !lock())
        return;

    for (int i = 0; i < operation->operand_count; i++) {
        if (!(operation->operands[i].use & use))
            continue;
        ompi_runs_t runs = ompi_runs_of(operation->operands[i].data, bytes);
        if (may_race(runs)) {
            ompi_access_t access = ompi_access_begin(operation->name, operation->location, ++last_serial);
            access.role = OMPI_IN_OTHER_CALL;
            access.writes = use == OMPI_WRITTEN;
            access.ended = ompi_clock_tick();
            for (int run = 0; run < runs.count; run++) {
                access.run = runs.items[run];
                ompi_history_add(&access);
            }
        }
        free(runs.items);
    }
    unlock();
}

static void begin_operation(ompi_operation_t *operation, const ompi_call_t *call)
{
    if (operation->kind != OMPI_CALL_ACCESS)
        add_operands(operation, OMPI_READ, SIZE_MAX);
    else if (call->new_request)
        operation->access_serial = call->window_call->serial;
}

/* Only a status says how much of a receive's buffer is written. */
static void end_operation(const ompi_operation_t *operation, size_t received)
{
    if (operation->kind != OMPI_CALL_ACCESS && (received != SIZE_MAX || !ompi_operation_has_count(operation)))
        add_operands(operation, OMPI_WRITTEN, received);
}

static void end_request(const ompi_operation_t *operation)
{
    if (!lock())
        return;
    window_t *window = find_window(operation->window);
    ompi_completion_t completion = {.rank = MPI_ANY_SOURCE, .serial = operation->access_serial, .is_local = true};
    if (window)
        ompi_pending_complete(&window->pending, completion, window->mailboxes);
    unlock();
}

const ompi_race_detector_t ompi_races = {
    .start = start,
    .set_helping = ompi_sanitizer_mute,
    .prepare = prepare_call,
    .enter = enter_call,
    .leave = leave_call,
    .begin_operation = begin_operation,
    .end_operation = end_operation,
    .end_request = end_request,
    .read_clock = ompi_clock_read_for_message,
    .merge_clock = ompi_clock_merge,
};
