/*
 * Accesses whose buffers at the origin lie in device memory. They wait in a queue of the window, so that the call need
 * not wait for the device. A target in device memory is opal/rma's matter.
 */
#ifndef OMPI_WIN_DEVICE_H
#define OMPI_WIN_DEVICE_H

#include "ompi/win/win.h"

/*
 * Queues an access that has passed its checks. One that fetches reads the whole target, even if its origin is shorter.
 * `comparand` is NULL except in a compare-and-swap, whose origin is then the new value alone.
 */
int ompi_win_queue_access(ompi_win_t *win, ompi_win_member_t *member, const opal_rma_access_t *access,
                          const opal_buffer_t *comparand, ompi_request_t **request);

/* Accumulates must keep their order. So while this is true, those on host memory join the queue too. */
bool ompi_win_has_queued_accesses(const ompi_win_t *win);

/* These serve the two functions below. */
OPAL_COLD void ompi_win_wait_for_queue(ompi_win_t *win);
OPAL_COLD int ompi_win_take_queue_error(ompi_win_t *win, ompi_win_member_t *member);

/* Waits until the accesses that have been queued so far are locally complete. A synchronization call does this first.
 */
static OPAL_ALWAYS_INLINE void ompi_win_drain_queue(ompi_win_t *win)
{
    if (OPAL_UNLIKELY(win->device_queue))
        ompi_win_wait_for_queue(win);
}

/* Gives `rc` if that is an error. Otherwise takes a failure of the device in the accesses to a member, or to any. */
static OPAL_ALWAYS_INLINE int ompi_win_add_queue_error(ompi_win_t *win, ompi_win_member_t *member, int rc)
{
    return OPAL_UNLIKELY(win->device_queue) && rc == MPI_SUCCESS ? ompi_win_take_queue_error(win, member) : rc;
}

void ompi_win_free_queue(ompi_win_t *win);

#endif
