/* Judges whether the program does anything but wait, for the answer to a hang query. */
#ifndef OMPI_DIAGNOSTICS_ACTIVITY_H
#define OMPI_DIAGNOSTICS_ACTIVITY_H

#include "ompi/diagnostics/call.h"

/* What the program has done since the previous query. */
typedef struct {
    int level;       /* an ORTE_ACTIVITY_ value */
    bool has_called; /* A call has returned that was not a fruitless poll. */

    /* The latest fruitless poll. The name is NULL if there was none. */
    const char *poll_name;
    ompi_source_location_t *poll_location;
} ompi_activity_t;

/* A poll is a test, or a probe that does not block. */
static inline bool ompi_call_is_poll(const ompi_call_t *call)
{
    return call->flag || (call->outcount && strncmp(call->name, "MPI_Wait", strlen("MPI_Wait")) != 0);
}

/* Whether a call that has returned `rc` was a poll that found nothing. */
static inline bool ompi_call_was_fruitless(const ompi_call_t *call, int rc)
{
    return rc == MPI_SUCCESS && ompi_call_is_poll(call) && !*(call->flag ? call->flag : call->outcount);
}

/* The checker calls this as each call returns. */
void ompi_activity_note_call(const ompi_call_t *call, int rc);

/* The service thread calls this once for each query, with the kernel's ids of the threads that it has found in MPI. */
ompi_activity_t ompi_activity_since_last_query(const int *waiters, int waiter_count);

#endif
