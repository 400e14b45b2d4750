/*
 * ob1 matches MPI's messages and moves them over the transports of opal/mca/btl. This header has the component's
 * settings and its state for each VCI.
 *
 * A message goes by one of three protocols. Its envelope always goes first, and in the order of the sends.
 *
 *   eager.c       The data goes at once, in one fragment or several. This spends the sender's credits (credit.h).
 *   rendezvous.c  The sender says RTS, and sends the data when the matching receive has answered CTS.
 *   rget.c        The RTS carries a key to the data, and the receiver gets it with a transport's remote memory access.
 *
 * send.c chooses among them by a table for each peer (protocols.h). That table is filled from the attributes of the
 * peer's modules, so nothing here knows which transport it has. receive.c matches, with the queues of match.h.
 *
 * Unless its comment says otherwise, each function of this component runs under the lock of the VCI that it acts on.
 */
#ifndef OMPI_MCA_PML_OB1_OB1_H
#define OMPI_MCA_PML_OB1_OB1_H

#include "ompi/mca/pml/pml.h"
#include "opal/mca/btl/btl.h"
#include "opal/progress/overlap.h"

typedef struct ob1_context ob1_context_t;
typedef struct ob1_message ob1_message_t;
typedef struct ob1_peer ob1_peer_t;
typedef struct ob1_receive ob1_receive_t;
typedef struct ob1_send ob1_send_t;

/* The parameters, which component.c describes. */
typedef struct {
    size_t packet_limit;
    size_t eager_limit, node_eager_limit, rdma_eager_limit;
    size_t budget, extra_budget;
    const ompi_pml_observer_t *observer; /* It is NULL unless the checker runs. */
} ob1_config_t;

extern ob1_config_t ob1_config;

/* For how long a rank has polled in vain. */
typedef struct {
    unsigned polls;
    uint64_t since; /* It is set to 0 when something moves. */
} ob1_stall_t;

enum { OB1_SPARE_LISTS = 9 }; /* They cover the longest eager message of a wide fast box. */

/* This component's state for one VCI. What the short paths use comes first, in one cache line. */
typedef struct {
    alignas(2 * OPAL_CACHE_LINE) ob1_context_t *latest_context; /* It caches the last look-up, or is NULL. */
    ompi_request_t *free_sends, *free_receives;                 /* The pools of pool.h. */
    _Atomic size_t device_writes; /* Receives that have all their data, and wait only for the device. */
    size_t unfinished;            /* Sends under way, and control messages that wait. */
    uint64_t posted_depth, unexpected_depth, unexpected_total;
    ob1_peer_t *_Atomic peers; /* The list only grows, so it may be read under no lock. */

    /* context.c: a hash table of the contexts. */
    ob1_context_t **buckets;
    size_t bucket_count, context_count;

    /* unexpected.c: freed messages, by their size. */
    ob1_message_t *spares[OB1_SPARE_LISTS];
    size_t spare_bytes;

    /* failure.c: the callback that ends the requests which have a pending error. */
    opal_progress_callback_t failure_check;
    unsigned failure_polls;

    /* credit.c: the peers that want extra credit, and the callback that serves them. */
    opal_link_t credit_requesters;
    opal_progress_callback_t credit_service;
    ob1_stall_t receiver_stall;
    uint64_t credit_short_since; /* When the total of extra credit ran out, or 0. */
} ob1_vci_t;

extern ob1_vci_t ob1_vcis[OPAL_VCIS];

static inline ob1_vci_t *ob1_vci(const opal_vci_t *vci)
{
    return &ob1_vcis[vci->index];
}

/* pvars.c */
enum { OB1_EVENT_UNEXPECTED, OB1_EVENT_RTS_SENT };
extern const mca_counter_t ob1_counters[];
extern mca_event_t ob1_events[];

/* pending.c and finalize.c. pml.h has their contracts. */
void ob1_list(ompi_pending_visitor_t *visit, void *context);
bool ob1_is_flushed(void);
void ob1_finish_sends(void);
void ob1_finish_receives(void);
void ob1_on_flush(ob1_peer_t *peer);

/* For a nonblocking transfer that starts. One that is part of a collective leaves the decision to its schedule. */
static OPAL_ALWAYS_INLINE void ob1_offer_overlap(size_t size, int tag)
{
    if (OPAL_UNLIKELY(size >= OPAL_OVERLAP_MIN_BYTES) && tag >= MPI_ANY_TAG)
        opal_overlap_alert();
}

#endif
