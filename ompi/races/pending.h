/*
 * This process's one-sided accesses to one window, from their calls until the program completes them (races.h). The
 * caller serialises all calls.
 */
#ifndef OMPI_RACES_PENDING_H
#define OMPI_RACES_PENDING_H

#include "ompi/diagnostics/operation.h"
#include "ompi/races/mailbox.h"

typedef struct {
    opal_link_t parts; /* in the order of their calls */
    int count;
} ompi_pending_accesses_t;

/* Which accesses a call completes. */
typedef struct {
    int rank;        /* their target, or MPI_ANY_SOURCE for all */
    uint64_t serial; /* that of one call, or 0 for all */
    bool is_local;   /* It does not complete them at the target, unless they fetch. */
} ompi_completion_t;

/* A record of this process that begins now. The caller fills in the rest. */
ompi_access_t ompi_access_begin(const char *call, ompi_source_location_t *location, uint64_t serial);

/* Waits until all that this process has fetched from the member is in its buffers. It leaves errors for the program. */
void ompi_await_results(const ompi_win_t *win, ompi_win_member_t *member);

/* Adds the access of a successful call. It may wait for the result, in order to watch that buffer. */
void ompi_pending_add(ompi_pending_accesses_t *pending, const ompi_call_t *call, ompi_win_member_t *target);

/* Gives the records of origin buffers to this process's history, and the others to their targets' mailboxes. */
void ompi_pending_complete(ompi_pending_accesses_t *pending, ompi_completion_t completion, ompi_win_t *mailboxes);

/* Whether any of the origin buffers overlaps those bytes. */
bool ompi_pending_overlaps(const ompi_pending_accesses_t *pending, ompi_runs_t runs);

/* The oldest one, or NULL. */
const ompi_access_t *ompi_pending_first(const ompi_pending_accesses_t *pending);

#endif
