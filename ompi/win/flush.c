/*
 * Completes accesses: the flush calls and MPI_Win_sync, and the same work for the calls that close an epoch.
 * An access to mapped memory is locally complete at once, and needs only a memory fence to be complete at its target.
 */
#include "ompi/win/epoch.h"

int ompi_win_progress(ompi_win_t *win)
{
    opal_vci_t *vci = ompi_win_vci(win);
    if (atomic_load_explicit(&win->may_be_polled, memory_order_relaxed))
        opal_progress_or_yield(vci);
    else if (!opal_progress(vci))
        opal_progress_others(vci);
    atomic_store_explicit(&win->may_be_polled, false, memory_order_relaxed);
    return MPI_SUCCESS;
}

int ompi_win_complete_accesses(ompi_win_t *win, bool local)
{
    ompi_win_drain_queue(win);
    if (!local)
        atomic_thread_fence(memory_order_seq_cst);
    if (!win->exposed)
        return ompi_win_add_queue_error(win, NULL, MPI_SUCCESS);
    opal_rma_show_order();
    opal_rma_flush_all(&win->stream, local);

    /* Every rank's error is taken, so that none is left for a later call. The last one is reported. */
    int rc = ompi_win_add_queue_error(win, NULL, MPI_SUCCESS);
    if (OPAL_LIKELY(!opal_rma_error_count))
        return rc;
    OMPI_WIN_FOREACH_MEMBER(member, win)
    {
        int error = ompi_win_take_access_error(win, member);
        if (error != MPI_SUCCESS)
            rc = error;
    }
    return rc;
}

/* A flush of any of the member's regions covers them all. */
int ompi_win_complete_accesses_to(ompi_win_t *win, ompi_win_member_t *member, bool local)
{
    opal_rma_flush(&member->memory, local);
    return OPAL_UNLIKELY(opal_rma_error_count) ? ompi_win_take_access_error(win, member) : MPI_SUCCESS;
}

static OPAL_ALWAYS_INLINE int flush_mapped(ompi_win_t *win, bool local)
{
    if (!local)
        opal_cpu_fence();
    return ompi_win_progress_now_and_then(win);
}

static OPAL_ALWAYS_INLINE int flush_stream(ompi_win_t *win, ompi_win_member_t *member, bool local)
{
    /* A flush that has something to wait for makes progress anyway. */
    if (opal_rma_is_idle(&win->stream))
        ompi_win_progress_now_and_then(win);
    return ompi_win_complete_accesses_to(win, member, local);
}

static OPAL_ALWAYS_INLINE bool is_locked(const ompi_win_member_t *member)
{
    return member && member->state >= OMPI_TARGET_LOCKED_NOCHECK;
}

static OPAL_NOINLINE int flush_slowly(int rank, ompi_win_t *win, bool local, ompi_win_member_t *member)
{
    if (OPAL_UNLIKELY(!is_locked(member))) {
        if (!ompi_win_has_rank(win, rank))
            return ompi_win_check_proc_null(win, "rank", rank);
        int rc = ompi_win_open_target(win, rank, true);
        if (rc != MPI_SUCCESS)
            return rc;
        member = win->members[rank];
    }

    ompi_win_drain_queue(win);
    int rc = MPI_SUCCESS;
    if (!member->memory.mapped || ompi_win_has_adapter_atomics(member))
        rc = flush_stream(win, member, local);
    if (member->memory.mapped)
        flush_mapped(win, local);
    rc = ompi_win_add_queue_error(win, member, rc);
    return rc != MPI_SUCCESS ? rc : ompi_win_check_alive(win, rank);
}

static OPAL_ALWAYS_INLINE int flush(int rank, ompi_win_t *win, bool local)
{
    ompi_win_member_t *member = ompi_win_known_member(win, rank);
    if (OPAL_LIKELY(is_locked(member) && atomic_load_explicit(&member->flush_is_a_fence, memory_order_relaxed)))
        return flush_mapped(win, local);
    return flush_slowly(rank, win, local, member);
}

int ompi_win_flush(int rank, ompi_win_t *win)
{
    return flush(rank, win, false);
}

int ompi_win_flush_local(int rank, ompi_win_t *win)
{
    return flush(rank, win, true);
}

static int flush_all(ompi_win_t *win, bool local)
{
    if (win->epoch != OMPI_EPOCH_LOCK_ALL && !win->locks)
        return ompi_win_fail_not_open("MPI_Win_lock or MPI_Win_lock_all");

    ompi_win_progress_now_and_then(win);
    int rc = ompi_win_complete_accesses(win, local);
    return rc != MPI_SUCCESS ? rc : ompi_win_check_all_alive(win);
}

int ompi_win_flush_all(ompi_win_t *win)
{
    return flush_all(win, false);
}

int ompi_win_flush_local_all(ompi_win_t *win)
{
    return flush_all(win, true);
}

int ompi_win_sync(ompi_win_t *win)
{
    ompi_win_note_read(win);
    ompi_win_progress_now_and_then(win);
    opal_cpu_fence();
    opal_rma_show_order();
    return MPI_SUCCESS;
}
