/* A dead member's memory may still be mapped, so accesses to it go on working. The calls that complete them say so. */
#include "ompi/win/win.h"

#include "ompi/ft/ft.h"

static int unless_dead(int rc, int rank, ompi_win_t *win)
{
    if (rc || !win->comm->ft->failed || !ompi_win_has_rank(win, rank) ||
        !opal_has_died(opal_token(ompi_peer_name(win->comm, rank))))
        return rc;
    return ompi_fail(MPIX_ERR_PROC_FAILED, "rank %d of the window has died", rank);
}

static int unless_any_dead(int rc, ompi_win_t *win)
{
    return rc || !win->comm->ft->failed ? rc : ompi_ft_explain(win->comm, MPIX_ERR_PROC_FAILED);
}

static int lock(int lock_type, int rank, int assertions, ompi_win_t *win)
{
    int rc = unless_dead(MPI_SUCCESS, rank, win);
    return rc ? rc : ompi_win_lock(lock_type, rank, assertions, win);
}

static int unlock(int rank, ompi_win_t *win)
{
    return unless_dead(ompi_win_unlock(rank, win), rank, win);
}

static int flush(int rank, ompi_win_t *win)
{
    return unless_dead(ompi_win_flush(rank, win), rank, win);
}

static int flush_local(int rank, ompi_win_t *win)
{
    return unless_dead(ompi_win_flush_local(rank, win), rank, win);
}

static int unlock_all(ompi_win_t *win)
{
    return unless_any_dead(ompi_win_unlock_all(win), win);
}

static int flush_all(ompi_win_t *win)
{
    return unless_any_dead(ompi_win_flush_all(win), win);
}

static int flush_local_all(ompi_win_t *win)
{
    return unless_any_dead(ompi_win_flush_local_all(win), win);
}

static int complete(ompi_win_t *win)
{
    int rc = MPI_SUCCESS;
    for (int i = 0; win->started && i < win->started_count; i++)
        rc = unless_dead(rc, win->started[i], win);
    int completed = ompi_win_complete(win);
    return completed ? completed : rc;
}

void ompi_ft_guard_windows(void)
{
    ompi_calls.Win_lock = lock;
    ompi_calls.Win_unlock = unlock;
    ompi_calls.Win_flush = flush;
    ompi_calls.Win_flush_local = flush_local;
    ompi_calls.Win_unlock_all = unlock_all;
    ompi_calls.Win_flush_all = flush_all;
    ompi_calls.Win_flush_local_all = flush_local_all;
    ompi_calls.Win_complete = complete;
}
