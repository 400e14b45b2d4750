/*
 * pml, the point-to-point messaging layer: matches MPI's messages and moves them. One component serves the whole
 * process.
 *
 * The bindings call the first four operations directly. ompi/message builds the other point-to-point calls from the
 * rest, and the collectives use them too. For all of them:
 *
 *   - The arguments have been checked. A peer may be MPI_PROC_NULL unless an operation says otherwise.
 *   - Two messages from one sender on one communicator match in the order in which their sends were started.
 *   - Negative tags are the library's, and MPI_ANY_TAG does not match them.
 *   - A request belongs to the VCI of its communicator, and holds the communicator and the datatype until it is freed.
 *   - A transfer whose peer has failed, or whose communicator has a pending error (ompi/ft/ft.h), ends in that error.
 */
#ifndef OMPI_MCA_PML_PML_H
#define OMPI_MCA_PML_PML_H

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/datatype.h"
#include "ompi/request/request.h"

/* A message that a matched probe has taken out of the queue. A component embeds this in its own structure. */
struct ompi_message {
    ompi_object_t object;
    ompi_comm_t *comm; /* The message holds it. */
};

/* A transfer that is not complete, or a message that no receive has taken. */
typedef struct {
    enum { OMPI_PENDING_SEND, OMPI_PENDING_RECEIVE, OMPI_PENDING_UNMATCHED } kind;
    const ompi_comm_t *comm; /* It is NULL for a message whose communicator does not exist here. */
    int peer, tag;
    size_t bytes;

    /* Of a transfer. */
    const void *request; /* The transfer's own request, or the one that it is part of. */
    bool blocking;

    /* Of a message. */
    opal_name_t sender;
    uint64_t label;
} ompi_pending_t;

typedef void ompi_pending_visitor_t(const ompi_pending_t *pending, void *context);

enum { OMPI_PML_CLOCK_BYTES = 256 };

/* The checker's view of messages. Its functions run under the lock of a VCI. */
typedef struct {
    /* Returns a word that travels with a new send request's messages, or 0 for none. */
    uint64_t (*label)(int tag);

    /* A receive into that buffer has matched a message with that label. The data has not been stored yet. */
    void (*matched)(const opal_buffer_t *buffer, int source, size_t size, uint64_t label);

    /* A receive that is being posted takes a message with that label, which had arrived before. `matched` follows. */
    void (*found_waiting)(const ompi_comm_t *comm, int source, uint64_t label);

    /*
     * The observer's logical clock goes along wherever a message orders two processes: from a send to the receive or
     * probe that finds it, and from a receive back to a synchronous send. The library's own messages carry it too.
     * `read_clock` returns false if there is none to send. A clock has OMPI_PML_CLOCK_BYTES, and need not be aligned.
     */
    bool (*read_clock)(int tag, void *clock);
    void (*merge_clock)(const void *clock);
} ompi_pml_observer_t;

typedef struct ompi_pml {
    /* MPI_Send, MPI_Recv, MPI_Isend and MPI_Irecv. They take the lock of the communicator's VCI themselves. */
    int (*send)(const void *buffer, int64_t count, ompi_datatype_t *type, int dest, int tag, ompi_comm_t *comm);
    int (*recv)(void *buffer, int64_t count, ompi_datatype_t *type, int source, int tag, ompi_comm_t *comm,
                MPI_Status *status);
    int (*isend)(const void *buffer, int64_t count, ompi_datatype_t *type, int dest, int tag, ompi_comm_t *comm,
                 ompi_request_t **request);
    int (*irecv)(void *buffer, int64_t count, ompi_datatype_t *type, int source, int tag, ompi_comm_t *comm,
                 ompi_request_t **request);

    /* Building blocks. The caller holds the lock of the communicator's VCI, and none of them polls or waits. */

    /* The communicator has got its context id, or is about to be destroyed. */
    void (*attach)(ompi_comm_t *comm);
    void (*detach)(ompi_comm_t *comm);

    /* Sends the whole message now, with no request, or does nothing and returns false. */
    bool (*try_send)(const ompi_data_t *data, int dest, int tag, ompi_comm_t *comm);

    /* These return inactive requests, which may be started again and again. */
    ompi_request_t *(*send_request)(const ompi_data_t *data, int dest, int tag, bool synchronous, ompi_comm_t *comm);
    ompi_request_t *(*recv_request)(const ompi_data_t *data, int source, int tag, ompi_comm_t *comm);

    /*
     * For a send whose data comes later. It is held before its start, and then keeps its place among the messages to
     * its peer. It may fail meanwhile. If it has not, it is resumed. Without data, it then acts as an error_request.
     */
    void (*hold)(ompi_request_t *send);
    void (*resume)(ompi_request_t *send, bool has_data);

    /* Looks for a message that has arrived. The source is not MPI_PROC_NULL. With `taken`, it is a matched probe. */
    bool (*probe)(int source, int tag, ompi_comm_t *comm, MPI_Status *status, ompi_message_t **taken);

    /* Returns an active receive, which takes the message over. */
    ompi_request_t *(*recv_message)(const ompi_data_t *data, ompi_message_t *message);

    /* Failures. The caller holds the lock here too. */

    /* Returns an inactive send with no data, which makes its receive end in MPI_ERR_PROC_ABORTED. */
    ompi_request_t *(*error_request)(int dest, int tag, ompi_comm_t *comm);

    /* After a probe has found nothing: describes and returns an error if no message can come any more. */
    int (*check_source)(int source, ompi_comm_t *comm);

    /* Ends an active receive with that error, unless a message has matched it. */
    void (*withdraw)(ompi_request_t *receive, int error);

    /* A communicator on that VCI may have a new pending error. The next poll ends the transfers that it affects. */
    void (*review)(opal_vci_t *vci);

    /* Start, end and tools. The caller holds no VCI's lock. */

    /* It is called once, before any other operation. */
    void (*start)(void);

    /* Has each other member call ompi_ft_note_revocation. It serves jobs that are not fault tolerant. */
    void (*announce_revocation)(ompi_comm_t *comm);

    /* Whether nothing is still to be sent that a peer may be waiting for. */
    bool (*is_flushed)(void);

    /* MPI_Finalize calls these before and after its fence. They wait for the transfers whose requests were freed. */
    void (*finish_sends)(void);
    void (*finish_receives)(void);

    /* Visits all that is pending. The visitor runs under the lock of a VCI. */
    void (*list)(ompi_pending_visitor_t *visit, void *context);

    /* It must be called before the first message is sent or received. The observer lives for ever. */
    void (*observe)(const ompi_pml_observer_t *observer);
} ompi_pml_t;

/* The operations of the selected component. They do not change once it has been selected. */
OPAL_API extern ompi_pml_t ompi_pml;

/* Selects the component with the highest priority, and starts it. */
int ompi_pml_select(void);

#endif
