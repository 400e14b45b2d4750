/*
 * ob1's state for one peer on one VCI. It is made at the first message in either direction, and is never freed.
 *
 * A send that is under way is in exactly one of `backlog`, `waiting` and `streaming`. A matched receive that still
 * lacks data is `eager_receive`, or in exactly one of `receiving`, `getting` and `blocked_gets`.
 */
#ifndef OMPI_MCA_PML_OB1_PEER_H
#define OMPI_MCA_PML_OB1_PEER_H

#include "ompi/mca/pml/ob1/ob1.h"
#include "ompi/mca/pml/ob1/protocols.h"
#include "opal/util/map.h"

/* Traffic in one direction, for the pvars. */
typedef struct {
    uint64_t messages, bytes;
} ob1_traffic_t;

/* The state of credit.c. */
typedef struct {
    /* As a sender to this peer. */
    size_t sends_over_budget;
    bool is_requested; /* CREDIT_REQUEST has gone, and has no answer yet. */
    ob1_stall_t sender_stall;

    /* As a receiver from it. */
    opal_link_t over_budget; /* Unexpected messages with OB1_FLAG_OVER_BUDGET, whose data the sender still has. */
    opal_link_t requester;   /* It is in the VCI's list while the peer's request stands, and else null. */
    size_t granted;          /* What the peer may have outstanding beyond its budget. */
    bool was_recalled;
} ob1_extra_credit_t;

struct ob1_peer {
    /* The short paths use these. */
    opal_endpoint_t *endpoint;
    int64_t credit;      /* The bytes that we may still send eagerly. */
    opal_link_t backlog; /* Sends whose envelope or eager data has not gone, in the order of their starts. */
    size_t owed;         /* Credits that we have yet to return. */
    ob1_traffic_t sent, arrived;
    ob1_protocols_t protocols;

    ob1_peer_t *next; /* In the VCI's list. */
    opal_progress_callback_t progress;

    /* As a sender. */
    opal_link_t controls;  /* Control messages that found no room. */
    opal_link_t waiting;   /* Sends that wait for CTS or FIN. */
    opal_link_t streaming; /* Sends that have their CTS, in the order in which those came. */

    /* As a receiver. The fragments of an eager message go to its receive, or else to the unexpected message. */
    ob1_receive_t *eager_receive;
    ob1_message_t *eager_message;
    opal_link_t receiving;    /* Receives that have sent CTS, in that order. */
    opal_link_t getting;      /* Receives whose get is in progress. */
    opal_link_t blocked_gets; /* Receives whose get found no room. */
    opal_map_t *cancellable;  /* Its unexpected messages by their sends. It is NULL until the peer first cancels one. */

    ob1_extra_credit_t extra;
    void *clock; /* The observer's clock that has come for the peer's next envelope, or NULL. */

    /* finalize.c */
    bool awaits_flushed; /* Its FLUSH has no answer yet. */
    bool is_flushed;     /* Our FLUSH has its answer. */
};

ob1_peer_t *ob1_peer_create(opal_endpoint_t *endpoint);
ob1_peer_t *ob1_peer_of_rank(ompi_comm_t *comm, int rank);

static inline ob1_peer_t *ob1_peer(opal_endpoint_t *endpoint)
{
    return OPAL_LIKELY(endpoint->user_state) ? endpoint->user_state : ob1_peer_create(endpoint);
}

static inline ob1_vci_t *ob1_peer_vci(const ob1_peer_t *peer)
{
    return ob1_vci(peer->endpoint->vci);
}

/* The peer's rank in its job, for the log and for error messages. */
static inline unsigned ob1_job_rank(const ob1_peer_t *peer)
{
    return opal_name_rank(peer->endpoint->proc->name);
}

/*
 * Sends what is waiting, as far as there is room, and leaves the rest to the peer's progress callback. Returns whether
 * anything happened. It may complete any request of that peer.
 */
bool ob1_peer_advance(ob1_peer_t *peer);

/* Leaves all of that to the callback. */
static inline void ob1_peer_poll_later(ob1_peer_t *peer)
{
    opal_progress_register(peer->endpoint->vci, &peer->progress);
}

static inline bool ob1_peer_has_output(const ob1_peer_t *peer)
{
    return !opal_list_empty(&peer->controls) || !opal_list_empty(&peer->backlog) || !opal_list_empty(&peer->streaming);
}

static OPAL_ALWAYS_INLINE void ob1_count_message(ob1_traffic_t *traffic, size_t bytes)
{
    traffic->messages++;
    __asm__(""); /* This keeps the compiler from joining the two sums in vector code, which takes more instructions. */
    traffic->bytes += bytes;
}

#endif
