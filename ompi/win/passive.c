/* Opens and closes passive-target epochs. lock.c has the lock itself, and flush.c the calls within an epoch. */
#include "ompi/win/epoch.h"
#include "ompi/win/lock.h"

/* Takes the lock unless the program asserts that it need not, and sets the member's state. */
static int lock_member(ompi_win_t *win, ompi_win_member_t *member, bool exclusive, bool nocheck)
{
    int rc = nocheck ? MPI_SUCCESS : ompi_win_acquire_lock(win, member, exclusive);
    opal_rma_show_order();
    if (rc != MPI_SUCCESS) {
        ompi_win_set_state(member, OMPI_TARGET_CLOSED);
        return rc;
    }

    win->locks++;
    if (nocheck)
        ompi_win_set_state(member, OMPI_TARGET_LOCKED_NOCHECK);
    else
        ompi_win_set_state(member, exclusive ? OMPI_TARGET_LOCKED_EXCLUSIVE : OMPI_TARGET_LOCKED_SHARED);
    return MPI_SUCCESS;
}

int ompi_win_lock(int lock_type, int rank, int assertions, ompi_win_t *win)
{
    if (lock_type != MPI_LOCK_SHARED && lock_type != MPI_LOCK_EXCLUSIVE)
        return ompi_fail(MPI_ERR_LOCKTYPE, "lock_type is %d, and must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE",
                         lock_type);
    int rc = ompi_win_check_assertions(assertions, MPI_MODE_NOCHECK);
    if (rc != MPI_SUCCESS)
        return rc;
    if (!ompi_win_has_rank(win, rank))
        return ompi_win_check_proc_null(win, "rank", rank);

    rc = ompi_win_check_alive(win, rank);
    if (rc == MPI_SUCCESS)
        rc = ompi_win_require_only_locks(win);
    if (rc != MPI_SUCCESS)
        return rc;

    ompi_win_member_t *member = ompi_win_member(win, rank);
    if (!member)
        return ompi_win_failure(win);
    if (!ompi_win_begin_state_change(member, OMPI_TARGET_CLOSED))
        return ompi_fail(MPI_ERR_RMA_SYNC, "this process has already locked rank %d of the window", rank);

    /* A fence that no access has followed turns out to have opened no epoch. */
    ompi_win_set_epoch(win, OMPI_EPOCH_NONE);
    return lock_member(win, member, lock_type == MPI_LOCK_EXCLUSIVE, assertions & MPI_MODE_NOCHECK);
}

int ompi_win_unlock(int rank, ompi_win_t *win)
{
    if (!ompi_win_has_rank(win, rank))
        return ompi_win_check_proc_null(win, "rank", rank);
    if (win->epoch == OMPI_EPOCH_LOCK_ALL)
        return ompi_win_fail_still_open("MPI_Win_lock_all", "MPI_Win_unlock_all");

    ompi_win_member_t *member = ompi_win_known_member(win, rank);
    ompi_target_state_t state = member ? member->state : OMPI_TARGET_CLOSED;
    if (state < OMPI_TARGET_LOCKED_NOCHECK || !ompi_win_begin_state_change(member, state))
        return ompi_fail(MPI_ERR_RMA_SYNC, "this process has not locked rank %d of the window", rank);

    ompi_win_drain_queue(win);

    /* The release takes effect after the accesses, so one round trip completes both. */
    opal_rma_show_order();
    if (state != OMPI_TARGET_LOCKED_NOCHECK)
        ompi_win_release_lock(win, member, state == OMPI_TARGET_LOCKED_EXCLUSIVE);
    int rc = win->exposed ? ompi_win_complete_accesses_to(win, member, false) : MPI_SUCCESS;
    win->locks--;
    ompi_win_set_state(member, OMPI_TARGET_CLOSED);

    /* A program may poll its own memory by locking and unlocking it. */
    if (rank == win->rank)
        ompi_win_note_read(win);
    ompi_win_progress_now_and_then(win);
    rc = ompi_win_add_queue_error(win, member, rc);
    return rc != MPI_SUCCESS ? rc : ompi_win_check_alive(win, rank);
}

/*
 * The program may load and store in the memory that this process has mapped, so such a member is locked at once. Any
 * other lock is left for the first access, so that untouched ranks cost nothing. So is a lock that cannot be had, and
 * that access then reports the error.
 */
static ompi_target_state_t lock_or_defer(ompi_win_t *win, ompi_win_member_t *member)
{
    if (member->control.mapped && ompi_win_acquire_lock(win, member, false) == MPI_SUCCESS)
        return OMPI_TARGET_LOCKED_SHARED;
    return OMPI_TARGET_CLOSED;
}

int ompi_win_lock_all(int assertions, ompi_win_t *win)
{
    int rc = ompi_win_check_assertions(assertions, MPI_MODE_NOCHECK);
    if (rc == MPI_SUCCESS)
        rc = ompi_win_require_no_access_epoch(win);
    if (rc != MPI_SUCCESS)
        return rc;

    bool nocheck = assertions & MPI_MODE_NOCHECK;
    win->lock_all_is_nocheck = nocheck;
    ompi_win_set_epoch(win, OMPI_EPOCH_LOCK_ALL);

    /* In a shared window, the program can reach every part from the address of its own. */
    if (win->flavor == MPI_WIN_FLAVOR_SHARED && !nocheck) {
        for (int rank = 0; rank < win->size; rank++)
            ompi_win_member(win, rank);
    }
    OMPI_WIN_FOREACH_MEMBER(member, win)
    ompi_win_set_state(member, nocheck ? OMPI_TARGET_LOCKED_NOCHECK : lock_or_defer(win, member));
    opal_rma_show_order();
    return MPI_SUCCESS;
}

int ompi_win_unlock_all(ompi_win_t *win)
{
    if (win->epoch != OMPI_EPOCH_LOCK_ALL)
        return ompi_win_fail_not_open("MPI_Win_lock_all");
    ompi_win_drain_queue(win);
    opal_rma_show_order();

    /* The release of a half-mapped member must wait for the accesses to it. One flush here saves a wait for each. */
    if (win->has_half_mapped_member)
        opal_rma_flush_all(&win->stream, false);
    OMPI_WIN_FOREACH_MEMBER(member, win)
    {
        if (member->state == OMPI_TARGET_LOCKED_SHARED)
            ompi_win_release_lock(win, member, false);
        ompi_win_set_state(member, OMPI_TARGET_CLOSED);
    }
    ompi_win_set_epoch(win, OMPI_EPOCH_NONE);

    int rc = ompi_win_complete_accesses(win, false);
    ompi_win_progress_now_and_then(win);
    return rc != MPI_SUCCESS ? rc : ompi_win_check_all_alive(win);
}
