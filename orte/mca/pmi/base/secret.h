/*
 * Hands one port of rank 0, with its key, to all ranks. It rides on the messages of barrier.c, so it takes no step of
 * its own. The launcher cannot carry the key, and the transports need not encrypt, so each edge of the tree masks it:
 *
 *   child                                 parent
 *   ARRIVED: its public key         -->
 *                                   <--   RELEASED: its public key, the place of the port, and the port's key XOR
 *                                         one that is derived from their pair key
 */
#ifndef ORTE_MCA_PMI_BASE_SECRET_H
#define ORTE_MCA_PMI_BASE_SECRET_H

#include "opal/net/port.h"

/* On rank 0, before a barrier. */
void orte_secret_offer(const opal_port_reservation_t *port);
/* On the other ranks, before a barrier. */
void orte_secret_ask(void);
/* The port, or NULL until a barrier has brought it. Any thread may call it. */
const opal_port_reservation_t *orte_secret_port(void);

/* The rest is for barrier.c. A payload of length 0 asks for nothing, or gives nothing. */
typedef struct {
    struct {
        opal_key_t sender;
        opal_port_reservation_t port;
    } content;
    size_t length;
} orte_secret_payload_t;

void orte_secret_write_request(orte_secret_payload_t *payload);
/* Replaces a child's request with the answer. */
void orte_secret_answer(orte_secret_payload_t *payload);
void orte_secret_read_answer(const orte_secret_payload_t *payload);

#endif
