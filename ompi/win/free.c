/* Frees windows. */
#include "ompi/win/create.h"

#include "ompi/info/info.h"
#include "ompi/win/epoch.h"
#include "ompi/win/lock.h"
#include "opal/util/sparse.h"

static void destroy(void *window)
{
    ompi_win_t *win = window;
    ompi_win_unpublish(win);
    ompi_win_drop_members(win);
    opal_heap_free(win->allocated);
    if (win->flavor != MPI_WIN_FLAVOR_SHARED)
        opal_heap_free(win->control);
    else if (win->shared_block && win->rank != 0)
        opal_heap_unmap(win->shared_block);

    if (win->comm)
        ompi_comm_release(win->comm);
    if (win->hints)
        ompi_info_free(&win->hints);
    ompi_errhandler_release(win->owner.errhandler);
    opal_sparse_free(win->members, (size_t)win->size, sizeof *win->members);
    pthread_mutex_destroy(&win->members_mutex);
    free(win->started);
    ompi_object_delete(win);
}

/*
 * After a process has failed, members that have not noticed may still access the window. Its memory must not serve
 * anything else until every survivor has come here. Each member takes part in that agreement, since it cannot know
 * whether another has seen a failure.
 */
void ompi_win_release(ompi_win_t *win, int rc)
{
    bool may_still_be_accessed = win->comm && ompi_ft_is_failure(rc);
    ompi_win_free_queue(win);
    ompi_set_kind(win, OMPI_KIND_NONE);
    ompi_win_show_locks(win, false);
    if (may_still_be_accessed && win->exposed)
        opal_rma_close(&win->memory_region);

    if (win->comm && win->comm->ft)
        ompi_ft_when_all_have_come(win->comm, may_still_be_accessed ? destroy : NULL, win);
    if (!may_still_be_accessed)
        destroy(win);
}

/* This rank's own part of MPI_Win_free. */
static int prepare_to_free(ompi_win_t *win)
{
    int rc = MPI_SUCCESS;
    if (!ompi_ft_may_have_error(win->comm))
        rc = ompi_win_require_no_epoch(win);
    if (rc == MPI_SUCCESS)
        rc = ompi_win_complete_accesses(win, false);

    if (rc != MPI_SUCCESS && !ompi_ft_is_failure(rc))
        return rc;
    return ompi_attributes_clear(ompi_win_attributes(win), false);
}

/* If any rank has an error, the window stays on all of them. But after a death it goes, whatever epoch is open. */
int ompi_win_free(ompi_win_t **handle)
{
    ompi_win_t *win = *handle;
    int rc = prepare_to_free(win);
    if (rc == MPI_SUCCESS || !ompi_win_errors_are_fatal(win))
        rc = ompi_win_fail_together(win->comm, rc);
    if (rc != MPI_SUCCESS && !ompi_ft_is_failure(rc))
        return rc;

    /* The window's error handler must get the error, although the window is about to go. */
    if (rc != MPI_SUCCESS)
        ompi_set_error_context(win);
    ompi_win_release(win, rc);
    *handle = NULL;
    return rc;
}
