/*
 * The cma module: remote memory within a node, by the kernel's single copy (opal/shmem/cma.h).
 *
 * A put is one system call. A get could be one too, but then a single core would do all the work while the owner of the
 * data waits for the outcome. So a get may ask the owner to help, by two active messages through the sm module:
 *
 *   CMA_AM_REQUEST   first word: the get's serial; second: the registration; payload: a cma_request_t
 *   CMA_AM_DATA      first word: the get's serial; second: bytes that were written in place; payload: the next bytes
 *
 *   cma.c         the module, its connections, registration and put
 *   cma_get.c     the methods of a get, and the side that gets
 *   cma_owner.c   the side that owns the data, and serves requests
 *   cma_choice.c  finds the faster method by timing
 *
 * Both sides are on one host, so nothing here minds byte order.
 */
#ifndef OPAL_MCA_BTL_SM_CMA_H
#define OPAL_MCA_BTL_SM_CMA_H

#include "opal/mca/btl/sm/cma_choice.h"
#include "opal/mca/btl/sm/sm.h"
#include "opal/shmem/cma.h"

typedef struct {
    uint64_t address;
    uint64_t registration; /* A number that its VCI never uses again. */
} cma_key_t;

/* It just fits a slot of a ring. */
typedef struct {
    uint64_t source, length; /* The range that is wanted, in the owner's memory. */
    uint64_t token;          /* Unless this is 0, the owner may write the range straight to `destination`. */
    uint64_t destination;
} cma_request_t;

/* Both directions of one endpoint. */
typedef struct {
    opal_progress_callback_t callback; /* It is registered while either list has an entry. */
    opal_endpoint_t *endpoint;
    const sm_peer_t *peer; /* It is NULL if the peer reaches our memory, but this module does not reach the peer's. */
    bool is_closed;        /* The peer has failed, and the callback is about to free the connection. */

    opal_link_t gets;          /* Ours that wait for the peer, in the order of their requests. */
    opal_link_t *first_unsent; /* The first of them whose request has found no room yet, or the list's head. */
    uint64_t next_serial;
    uint64_t quiet_since; /* When we began to wait in vain for data, or 0 if some has just come. */
    cma_choice_t choices[CMA_CHOICES];

    opal_link_t streams; /* The peer's requests that we have yet to serve, in their order. */
} cma_connection_t;

/* cma.c */
int cma_start(void);

/* The endpoint's connection, or NULL. With `create`, one is made for a peer that this module has not added. */
cma_connection_t *cma_connection_of(opal_endpoint_t *endpoint, bool create);

bool cma_is_registered(const opal_vci_t *vci, uint64_t registration);
size_t cma_registration_count(const opal_vci_t *vci);

/* cma_get.c. The functions that return a bool say whether they did anything. */
opal_btl_status_t cma_get(void *connection, opal_transfer_t *transfer);
opal_am_handler_t cma_on_data;
bool cma_send_requests(cma_connection_t *connection);
bool cma_read_some(cma_connection_t *connection, bool armed);
void cma_fail_gets(cma_connection_t *connection);

/* cma_owner.c */
opal_am_handler_t cma_on_request;
bool cma_serve_some(cma_connection_t *connection);
void cma_drop_streams(cma_connection_t *connection);

/* Of all who try to take a token from the header of the process that issued it, exactly one succeeds. */
static inline bool cma_take_token(sm_header_t *issuer, uint64_t token)
{
    opal_assert(token != 0);
    return atomic_compare_exchange_strong(&issuer->tokens[token % SM_TOKENS], &token, 0);
}

#endif
