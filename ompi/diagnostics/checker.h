/* The checker of mpirun --check. Deadlocks are found by mpirun, from hang queries. */
#ifndef OMPI_DIAGNOSTICS_CHECKER_H
#define OMPI_DIAGNOSTICS_CHECKER_H

#include "ompi/diagnostics/operation.h"
#include "opal/util/map.h"

/* check_messages.c compares the types of each send and its receive. Call this before the first message. */
void ompi_checker_start(void);

/* Returns the id for which "{place ID}" in any rank's diagnostic stands for the location. */
unsigned ompi_announce_location(ompi_source_location_t *location);

/* Between these two, messages that arrive in the buffer are compared with the receive. The caller holds the mutex. */
void ompi_check_add_receive(ompi_operation_t *receive, const opal_buffer_t *buffer);
void ompi_check_remove_receive(const ompi_operation_t *receive, const opal_buffer_t *buffer);

/* Reports the messages that have arrived and were never received. */
void ompi_check_unreceived_messages(void);

/* A call that may post a receive first takes in the messages that have arrived, so that an early ready send shows. */
void ompi_check_take_in_messages(const ompi_call_t *call);

/* check_threads.c compares the call with the thread level, and with the calls that other threads are in. */
void ompi_check_thread_enter(ompi_call_t *call);
void ompi_check_thread_leave(ompi_call_t *call);

/* check_memory.c compares buffers with the memory that they lie in. Returns whether it has reported one as too small.
 */
bool ompi_check_memory(const ompi_operation_t *operation);
bool ompi_is_mapped(uintptr_t start, size_t length);

/* check_overlap.c finds buffers that overlap. The first returns whether it has reported any. */
bool ompi_check_overlap_at_begin(ompi_operation_t *operation, bool is_blocking);
void ompi_check_overlap_at_end(ompi_operation_t *operation);
void ompi_check_packing(ompi_data_t to, ompi_data_t from);

/* check_buffers.c finds buffers that change while they are pending. It also applies the other checks of buffers. */
void ompi_check_buffers_at_begin(ompi_operation_t *operation, bool is_blocking);
/* `was_awaited` is true if a later call has completed the operation. Only then are its send buffers compared. */
void ompi_check_buffers_at_end(ompi_operation_t *operation, bool was_awaited);
/* A message has matched the receive, and no data is stored yet. The caller holds the mutex. */
void ompi_check_buffers_at_match(ompi_operation_t *receive);
/* Call it at the end of each call, before the program can write to a buffer again. */
void ompi_check_note_arrivals(void);
/* For data in host memory. It covers only the start of a very long buffer. */
uint64_t ompi_checksum_of(ompi_data_t data);

/* check_topologies.c describes the arguments that all ranks must give alike, and returns a hash of them. */
uint64_t ompi_describe_topology(const ompi_call_t *call, char *text, size_t capacity);
/* Checks that each edge is known at both its ends, if the call needs that. It may be collective. */
void ompi_check_edges(const ompi_call_t *call);

/* check_collectives.c compares the call with that of other ranks, if it is collective. It may wait for them. */
void ompi_check_collective(const ompi_call_t *call);

/* check_leftovers.c notes the objects that a successful call has created or freed. */
void ompi_check_track_objects(const ompi_call_t *call);
/* Notes the waits for persistent requests that have not been started. */
void ompi_check_note_idle_waits(const ompi_call_t *call);
/* The program has freed the operation's request, or never will. */
void ompi_check_was_started(const ompi_operation_t *operation);
/* Reports what the program has left behind. No other thread may be in MPI. */
void ompi_check_leftovers(const opal_map_t *operations_by_request);

#endif
