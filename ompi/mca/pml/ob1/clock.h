/*
 * Carries the observer's logical clock (pml.h) in control messages.
 *
 *   sender                       receiver
 *   SENDERS_CLOCK           -->  keeps it with the peer
 *   the envelope            -->  moves it to the header, which owns it while the message is unexpected
 *                                merges it when a receive or a probe finds the message
 *   merges it               <--  RECEIVERS_CLOCK, ahead of the CTS or FIN for a synchronous send
 */
#ifndef OMPI_MCA_PML_OB1_CLOCK_H
#define OMPI_MCA_PML_OB1_CLOCK_H

#include "ompi/mca/pml/ob1/control.h"
#include "ompi/mca/pml/ob1/peer.h"
#include "ompi/mca/pml/ob1/wire.h"

/* Sends the clock of this moment, if the observer has one for that tag. Returns false if there is no room. */
OPAL_COLD bool ob1_try_clock(ob1_peer_t *peer, ob1_control_t kind, int tag);

OPAL_COLD void ob1_on_senders_clock(ob1_peer_t *peer, const void *clock);
OPAL_COLD void ob1_on_receivers_clock(const void *clock);

/* A receive has matched the peer's message. There must be an observer. */
OPAL_COLD void ob1_exchange_clocks(ob1_peer_t *peer, const ob1_header_t *header);

/* For an envelope that has matched at once. */
static inline void ob1_drop_clock(ob1_peer_t *peer)
{
    if (OPAL_UNLIKELY(peer->clock)) {
        free(peer->clock);
        peer->clock = NULL;
    }
}

#endif
