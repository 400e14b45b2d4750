/*
 * An operation is what a call begins: a transfer, a collective or an access. It is pending until the program completes
 * it by a wait, a test or a synchronization, however early the library has finished it. Until then its buffers are
 * MPI's.
 */
#ifndef OMPI_DIAGNOSTICS_OPERATION_H
#define OMPI_DIAGNOSTICS_OPERATION_H

#include "ompi/diagnostics/call.h"

#include <pthread.h>

/* Data that an operation really uses on this rank: a whole buffer, or the block of a buffer for one peer. */
typedef struct {
    int use;              /* OMPI_READ, OMPI_WRITTEN or both */
    ompi_data_t data;     /* Its type is retained. */
    int peer;             /* in the communicator; it is negative unless the data is for just one */
    const void *argument; /* the buffer that it is a block of, or else its own address */

    bool is_on_host; /* The checker sets it. */

    /* The memchecker's. */
    bool may_hide, is_hidden;
    char *hidden_state;
} ompi_operand_t;

/* check_buffers.c explains them. */
typedef enum {
    OMPI_RECEIVE_UNWATCHED,
    OMPI_RECEIVE_POSTED,
    OMPI_RECEIVE_ARRIVING,
    OMPI_RECEIVE_ARRIVED,
} ompi_receive_stage_t;

typedef struct ompi_operation {
    const char *name; /* of the call that has made it */
    ompi_source_location_t *location;
    ompi_call_kind_t kind;
    ompi_group_t *peers; /* It is retained, and may be NULL. */
    pthread_t thread;    /* that has made it */
    void *window;
    uint64_t access_serial; /* by which ompi/races knows an access that has a request; otherwise 0 */
    ompi_operand_t *operands;
    int operand_count;
    bool is_pending, was_begun;
    const ompi_request_t *request; /* It is NULL while a call may start or free it. The diagnostics' mutex guards it. */

    /* The checker's. */
    struct ompi_buffer_block *blocks;
    int block_count;
    bool has_bad_buffer; /* That has been reported, so its contents are not compared. */
    uint64_t send_checksum, receive_checksum;
    ompi_receive_stage_t stage;
    opal_link_t arrival_link;
    ompi_source_location_t *idle_wait; /* a wait for the persistent request before it was ever started */

    /* An access may be in a list of intercept.c, and a receive in one of memchecker.c. */
    opal_link_t link;
    bool is_listed;
    struct ompi_operation *next_of_window;
} ompi_operation_t;

/* Returns an operation that is not pending yet. */
ompi_operation_t *ompi_operation_new(const ompi_call_t *call);
void ompi_operation_free(ompi_operation_t *operation);

/* Whether a collective uses that buffer argument on this rank. MPI calls such an argument significant. */
bool ompi_buffer_is_significant(const ompi_call_t *call, int buffer);

/* Whether a message, a one-sided call or a file call uses that buffer argument. */
bool ompi_call_uses_buffer(const ompi_call_t *call, int buffer);

static inline bool ompi_buffer_has_counts(const ompi_buffer_argument_t *buffer)
{
    return buffer->blocks.counts.values != NULL;
}

/* Whether the operation's status says how many bytes it has received, as that of a receive or a file's read does. */
static inline bool ompi_operation_has_count(const ompi_operation_t *operation)
{
    return operation->kind == OMPI_CALL_MESSAGE || operation->kind == OMPI_CALL_OTHER;
}

#endif
