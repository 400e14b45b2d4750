/* What ompi/win tells hang queries about its locks. The lock itself does not say who holds it, so each rank does. */
#ifndef OMPI_DIAGNOSTICS_WINDOW_LOCKS_H
#define OMPI_DIAGNOSTICS_WINDOW_LOCKS_H

#include "ompi/diagnostics/report.h"

typedef struct {
    const ompi_comm_t *comm; /* the window's own */
    int rank;
    bool is_exclusive;
    unsigned hang_queries; /* It starts as 0, and counts those that have found the thread waiting. */
} ompi_awaited_lock_t;

/* A thread sets this for as long as it waits for a lock. */
extern _Thread_local ompi_awaited_lock_t *ompi_awaited_lock;

/* Writes a line "holds" for the locks that this process has on each window. It is NULL until there is a window. */
extern void (*_Atomic ompi_held_locks_hook)(ompi_report_t *report);

#endif
