/*
 * One rank's profile, for mpirun --profile and --trace. orte/protocol/profile.h has what it sends.
 *
 *   profiler.c            times each call, and keeps the sums
 *   profiler_waits.c      finds out whom a call waits for
 *   profiler_timeline.c   says when the time was spent
 *   profiler_trace.c      keeps an event for each call
 *   profiler_sender.c     sends the profile from time to time, and just before the rank dies
 */
#ifndef OMPI_DIAGNOSTICS_PROFILER_H
#define OMPI_DIAGNOSTICS_PROFILER_H

#include "ompi/diagnostics/operation.h"

void ompi_profiler_start(void);

/* Begins the run anew unless a call has been counted, so that the wait in MPI_Init is not taken for computation. */
void ompi_profiler_skip_start_up(void);

/*
 * These four bracket a call, in this order. The implementation runs between the middle two, and the rest of the time is
 * the tools' overhead. The first returns whether the call is profiled. Only then is the second called, by which time
 * the call has its location and its operations.
 */
bool ompi_profiler_enter(const ompi_call_t *call);
void ompi_profiler_begin(const ompi_call_t *call);
void ompi_profiler_end(const ompi_call_t *call);
void ompi_profiler_leave(const ompi_call_t *call, int rc);

/* Counts the messages of an operation that begins, and adds its bytes to the call's. */
void ompi_profiler_count_data(const ompi_operation_t *operation, ompi_call_t *call);

/* The current call has completed that operation. The status may be NULL. */
void ompi_profiler_note_completion(const ompi_operation_t *operation, const MPI_Status *status);

/* Sends all that has been counted so far. For the final profile, no other thread may be in MPI. */
void ompi_profiler_send(bool is_final);

/*
 * Has the profile sent, for a rank that is about to die, and waits at most a second for that. It may be called in a
 * signal's handler, under any lock, and with the profiler off.
 */
void ompi_profiler_flush(void);

#endif
