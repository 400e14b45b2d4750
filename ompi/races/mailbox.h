/*
 * Beside each window of the program, the race detector has a hidden one (races.h). A member's part of it is its
 * mailbox. Origins leave the records of their accesses there, and the clocks that the window's synchronization passes
 * on. That needs no help from the member's program, and the memory is the same for any number of members.
 *
 * A mailbox is used under its exclusive lock, and nobody waits for anything else while holding that. The caller
 * serialises all calls for one window.
 */
#ifndef OMPI_RACES_MAILBOX_H
#define OMPI_RACES_MAILBOX_H

#include "ompi/races/access.h"
#include "ompi/win/win.h"

/* A mailbox drops the records that come while it has so many. */
enum { OMPI_MAILBOX_ACCESSES = 1024 };

/* The clocks of a mailbox, as bits. Each follows all the calls of one kind that have concerned the member. */
enum {
    OMPI_AFTER_EXCLUSIVE_UNLOCK = 1 << 0,
    OMPI_AFTER_SHARED_UNLOCK = 1 << 1,
    OMPI_AFTER_POST = 1 << 2,
    OMPI_AFTER_COMPLETE = 1 << 3,
    OMPI_AFTER_SIGNAL = 1 << 4, /* a write to its memory that the program may use as a flag */
    OMPI_MAILBOX_CLOCKS = 5,
};

/* Both are collective. The first returns NULL on all members if any has no memory. */
ompi_win_t *ompi_mailboxes_create(ompi_comm_t *comm);
void ompi_mailboxes_free(ompi_win_t *mailboxes);

/* Makes the member's clocks in `given` follow this process's, and this process's follow those in `taken`. */
void ompi_mailbox_exchange(ompi_win_t *mailboxes, int rank, unsigned given, unsigned taken);

void ompi_mailbox_deliver(ompi_win_t *mailboxes, int rank, const ompi_access_t *accesses, int count);

/* Empties this process's own mailbox. Returns the records for the caller to free, or NULL if there are none. */
ompi_access_t *ompi_mailbox_collect(ompi_win_t *mailboxes, int *count);

#endif
