/*
 * Control messages: the answers and requests that carry no data. One that finds no room waits in its peer's queue,
 * ahead of all envelopes and data, so sending one never fails.
 *
 * The first word of the active message holds the kind and the handle of a send, and the second a number of bytes.
 */
#ifndef OMPI_MCA_PML_OB1_CONTROL_H
#define OMPI_MCA_PML_OB1_CONTROL_H

#include "ompi/mca/pml/ob1/ob1.h"

typedef enum {
    /* These name a send. */
    OB1_CTS,       /* The receiver wants so many bytes of it (rendezvous.c). */
    OB1_FIN,       /* The receiver needs nothing more of it. */
    OB1_CANCEL,    /* The sender wants it back (cancel.c). */
    OB1_CANCELLED, /* The receiver has dropped it. */

    /* Flow control (credit.h and credit.c). */
    OB1_CREDIT,
    OB1_CREDIT_REQUEST,
    OB1_EXTRA_CREDIT,
    OB1_CREDIT_RECALL,
    OB1_CREDIT_RETURN,

    /* finalize.c */
    OB1_FLUSH,
    OB1_FLUSHED,

    OB1_REVOKE, /* It has the sender's rank for a handle, and a context id for the bytes (revocation.c). */

    /* These have the observer's clock for a payload (clock.h). */
    OB1_SENDERS_CLOCK,
    OB1_RECEIVERS_CLOCK,
} ob1_control_t;

/* The `send` of a control message that names none. */
enum { OB1_NO_SEND = 0 };

void ob1_send_control(ob1_peer_t *peer, ob1_control_t kind, uint32_t send, uint64_t bytes);

/* Sends it at once, ahead of any that wait, or returns false. */
bool ob1_try_control(ob1_peer_t *peer, ob1_control_t kind, uint32_t send, uint64_t bytes);

/* Sends those that wait, as far as there is room, or drops them if the peer has failed. Returns whether any left. */
bool ob1_drain_controls(ob1_peer_t *peer);

opal_am_handler_t ob1_on_control;

#endif
