/*
 * A send request, and the sender's side of each protocol. Its states are:
 *
 *   QUEUED --> complete                                    eager
 *   QUEUED --> SENDING_EAGER --> complete                  multi-fragment eager
 *   QUEUED --> SENDING_EAGER --> WAITING --> complete      the same, for a synchronous send
 *   QUEUED --> WAITING --> STREAMING --> complete          rendezvous
 *   QUEUED --> WAITING --> complete                        RGET
 *
 * A send never completes while a transport holds its zero-copy completion, whatever happens to the peer.
 */
#ifndef OMPI_MCA_PML_OB1_SEND_H
#define OMPI_MCA_PML_OB1_SEND_H

#include "ompi/datatype/device.h"
#include "ompi/mca/pml/ob1/peer.h"
#include "ompi/mca/pml/ob1/wire.h"

typedef enum {
    OB1_SEND_INACTIVE,
    OB1_SEND_QUEUED,        /* It is in the peer's backlog, and its envelope has not gone. */
    OB1_SEND_SENDING_EAGER, /* It is the first of the backlog, and its fragments are going. */
    OB1_SEND_WAITING,       /* It waits for CTS or FIN. */
    OB1_SEND_STREAMING,     /* It has its CTS, and its fragments are going or wait for their turn. */
} ob1_send_state_t;

/* A send has at most one zero-copy fragment under way. */
typedef struct {
    enum {
        OB1_ZCOPY_NONE,
        OB1_ZCOPY_IN_PROGRESS, /* The transport holds the completion, and may read the data. */
        OB1_ZCOPY_LOST,        /* The fragment did not go, so the send waits to end with its peer's failure. */
    } state;
    size_t length;
    opal_completion_t completion;
} ob1_zcopy_t;

/* The data's registration for RGET. */
typedef struct {
    opal_btl_module_t *module; /* It is NULL unless the data is registered. */
    void *handle;
    char key[OPAL_REMOTE_KEY_MAX];
} ob1_registration_t;

struct ob1_send {
    ompi_request_t base;

    /* The arguments, which last through all starts of a persistent request. */
    opal_buffer_t data;
    ompi_datatype_t *held_type;
    int dest, tag;
    uint64_t label;
    bool is_blocking; /* Its thread waits for nothing else. */
    bool is_synchronous;
    bool carries_error;
    bool is_held;    /* Its data is not there yet, so it stays queued. */
    bool owes_clock; /* The observer's clock has yet to go ahead of the envelope. */

    /* The state of one start. */
    bool awaits_fin;     /* It is a synchronous eager send, and no receive is known to have matched it. */
    bool is_over_budget; /* Its RTS had OB1_FLAG_OVER_BUDGET. */
    bool cancel_is_due;  /* CANCEL must follow its last eager fragment. */
    ob1_send_state_t state;
    opal_link_t link; /* In the peer's list for that state. */
    ob1_peer_t *peer;
    size_t sent, length; /* Of the data that goes in fragments. */
    ob1_zcopy_t zcopy;
    ob1_registration_t registration;
    opal_staging_t *staging;    /* While it reads device memory. */
    const char *device_failure; /* It is set if the error is MPI_ERR_BUFFER. */
};

static inline ob1_send_t *ob1_send_of(const opal_link_t *link)
{
    return OPAL_CONTAINER_OF(link, ob1_send_t, link);
}

static inline ob1_send_t *ob1_first_send(const opal_link_t *list)
{
    opal_assert(!opal_list_empty(list));
    return ob1_send_of(list->next);
}

/* Changes the state, and with it the list. */
static inline void ob1_send_move(ob1_send_t *send, ob1_send_state_t state, opal_link_t *list)
{
    send->state = state;
    opal_list_remove(&send->link);
    opal_list_append(list, &send->link);
}

static inline uint64_t ob1_send_envelope(const ob1_send_t *send)
{
    return ob1_envelope(send->base.comm->rank, send->tag);
}

/* The header that announces the send, with those flags besides its own. */
static inline ob1_header_t ob1_send_header(const ob1_send_t *send, unsigned flags)
{
    if (send->is_synchronous)
        flags |= OB1_FLAG_SYNCHRONOUS;
    if (send->carries_error)
        flags |= OB1_FLAG_ERROR;
    return (ob1_header_t){
        .size = send->data.size, .label = send->label, .send = send->base.object.handle, .flags = (uint8_t)flags};
}

/* send.c: the operations of pml.h, which has their contracts. */
int ob1_send(const void *buffer, int64_t count, ompi_datatype_t *type, int dest, int tag, ompi_comm_t *comm);
int ob1_isend(const void *buffer, int64_t count, ompi_datatype_t *type, int dest, int tag, ompi_comm_t *comm,
              ompi_request_t **request);
bool ob1_try_send(const ompi_data_t *data, int dest, int tag, ompi_comm_t *comm);
ompi_request_t *ob1_send_request(const ompi_data_t *data, int dest, int tag, bool synchronous, ompi_comm_t *comm);
ompi_request_t *ob1_error_request(int dest, int tag, ompi_comm_t *comm);
void ob1_hold(ompi_request_t *request);
void ob1_resume(ompi_request_t *request, bool has_data);

/* Takes the next step of the first send of the backlog. Returns false if that has to wait. */
bool ob1_advance_backlog(ob1_peer_t *peer);

/* Completes a send that is under way. The request may be gone when this returns. */
void ob1_send_finish(ob1_send_t *send, int error);

/* Returns whether a thread waits for just this send. */
bool ob1_on_fin(ob1_send_t *send);

/* Each function of the protocols that returns a bool takes one step, or returns false if that has to wait. */

/* eager.c. The first sends a whole message in one buffered fragment, and needs no request. */
bool ob1_eager_send(ob1_peer_t *peer, const opal_buffer_t *data, int tag, const ompi_comm_t *comm);
bool ob1_eager_send_header(ob1_send_t *send);
bool ob1_eager_advance(ob1_send_t *send);

/* rendezvous.c */
bool ob1_rendezvous_send_rts(ob1_send_t *send, bool over_budget);
void ob1_on_cts(ob1_send_t *send, size_t length);
bool ob1_rendezvous_advance(ob1_send_t *send);

/* fragment.c: sends the next fragment with that active message id. `sent` rises once the data may be reused. */
bool ob1_send_fragment(ob1_send_t *send, unsigned id);

/* rget.c. The first registers the data if a module will, and may be repeated. */
void ob1_rget_register(ob1_send_t *send);
void ob1_rget_deregister(ob1_send_t *send);

/* cancel.c. The first is the request's `cancel`. The second asks the receiver to give a waiting send back. */
int ob1_cancel_send(ompi_request_t *request);
void ob1_send_cancel_message(const ob1_send_t *send);
void ob1_on_cancel(ob1_peer_t *peer, uint32_t send);
void ob1_on_cancelled(ob1_send_t *send);

#endif
