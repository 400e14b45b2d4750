/* What the synchronization calls share: the rules for opening epochs, the completion of accesses, and progress. */
#ifndef OMPI_WIN_EPOCH_H
#define OMPI_WIN_EPOCH_H

#include "ompi/win/device.h"

/* epoch.c. Those that check the epoch fail with MPI_ERR_RMA_SYNC. */

int ompi_win_check_assertions(int assertions, int allowed);

/* These name the calls that open and close a kind of epoch. */
int ompi_win_fail_still_open(const char *opener, const char *closer);
int ompi_win_fail_not_open(const char *opener);

/* Fails if any access epoch is open. A fence that no access has followed opens none. */
int ompi_win_require_no_access_epoch(const ompi_win_t *win);

/* The same, except that epochs from MPI_Win_lock may be open. */
int ompi_win_require_only_locks(const ompi_win_t *win);

/* Fails if an exposure epoch is open, or an access epoch other than a fence's. */
int ompi_win_require_no_epoch(const ompi_win_t *win);

/*
 * For an access or a flush whose target is not open yet. It marks a fence's epoch as used, or takes the lock that
 * MPI_Win_lock_all has deferred; otherwise it fails. With `passive`, only a passive-target epoch will do. If it
 * succeeds, the member is known.
 */
int ompi_win_open_target(ompi_win_t *win, int rank, bool passive);

static inline void ompi_win_set_epoch(ompi_win_t *win, ompi_epoch_t epoch)
{
    atomic_store_explicit(&win->stream.may_delay, epoch == OMPI_EPOCH_FENCE_USED, memory_order_relaxed);
    atomic_store_explicit(&win->epoch, epoch, memory_order_release);
}

/* The release pairs with the acquire in ompi_win_target_is_open: a thread that accesses the target has its lock. */
static inline void ompi_win_set_state(ompi_win_member_t *member, ompi_target_state_t state)
{
    atomic_store_explicit(&member->state, state, memory_order_release);
}

/* Lets one thread move a target out of the state `from`. If this succeeds, the caller must then set the new state. */
static inline bool ompi_win_begin_state_change(ompi_win_member_t *member, ompi_target_state_t from)
{
    return atomic_compare_exchange_strong(&member->state, &from, OMPI_TARGET_CHANGING);
}

/* flush.c */

/* These wait for the accesses so far, locally or at their targets, and return any error that they have had. */
int ompi_win_complete_accesses(ompi_win_t *win, bool local);
int ompi_win_complete_accesses_to(ompi_win_t *win, ompi_win_member_t *member, bool local);

/* It returns MPI_SUCCESS, so that a fast path can end in a jump to it. */
int ompi_win_progress(ompi_win_t *win);

enum { OMPI_WIN_CALLS_BETWEEN_PROGRESS = 64 };

/* A program may poll a window with calls that never wait. Its messages, and the other ranks, must go on meanwhile. */
static OPAL_ALWAYS_INLINE int ompi_win_progress_now_and_then(ompi_win_t *win)
{
    unsigned calls = atomic_load_explicit(&win->calls, memory_order_relaxed) + 1;
    atomic_store_explicit(&win->calls, calls, memory_order_relaxed);
    if (OPAL_UNLIKELY(calls % OMPI_WIN_CALLS_BETWEEN_PROGRESS == 0))
        return ompi_win_progress(win);
    return MPI_SUCCESS;
}

/* Says that the program reads the window, and so may be waiting for another rank. The next progress may then yield. */
static OPAL_ALWAYS_INLINE void ompi_win_note_read(ompi_win_t *win)
{
    atomic_store_explicit(&win->may_be_polled, true, memory_order_relaxed);
}

/* errors.c */

/* The error of the completed accesses to that member. There is none while opal_rma_error_count is 0. */
int ompi_win_take_access_error(ompi_win_t *win, ompi_win_member_t *member);

/*
 * A dead member's memory may still be mapped, so accesses to it go on working. In a fault tolerant job, the calls that
 * complete accesses therefore check that their targets are alive.
 */
OPAL_COLD int ompi_win_fail_if_dead(const ompi_win_t *win, int rank);

static inline bool ompi_win_has_dead_member(const ompi_win_t *win)
{
    return OPAL_UNLIKELY(win->comm->ft) && win->comm->ft->failed;
}

static inline int ompi_win_check_alive(const ompi_win_t *win, int rank)
{
    return ompi_win_has_dead_member(win) ? ompi_win_fail_if_dead(win, rank) : MPI_SUCCESS;
}

static inline int ompi_win_check_all_alive(const ompi_win_t *win)
{
    return ompi_win_has_dead_member(win) ? ompi_ft_explain(win->comm, MPIX_ERR_PROC_FAILED) : MPI_SUCCESS;
}

#endif
