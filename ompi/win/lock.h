/* The reader-writer lock that each member of a window has, for passive-target epochs. */
#ifndef OMPI_WIN_LOCK_H
#define OMPI_WIN_LOCK_H

#include "ompi/win/win.h"

/* Waits for the lock. It fails if the member cannot be reached, or if a process that has died may be holding it. */
int ompi_win_acquire_lock(ompi_win_t *win, ompi_win_member_t *member, bool exclusive);

/* The release takes effect after the accesses so far. It does not wait for that, so a flush must follow. */
void ompi_win_release_lock(ompi_win_t *win, ompi_win_member_t *member, bool exclusive);

/* After a change that has left the lock of a mapped control block as `word`: wakes those who may now go in. */
void ompi_win_wake_lock_waiters(const ompi_win_t *win, ompi_win_control_t *control, uint64_t word);

/* held_locks.c: says whether hang queries may read the window's members, to see which of them are locked. */
void ompi_win_show_locks(ompi_win_t *win, bool shows);

#endif
