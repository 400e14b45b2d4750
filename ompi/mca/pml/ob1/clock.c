#include "ompi/mca/pml/ob1/clock.h"

_Static_assert((int)OMPI_PML_CLOCK_BYTES <= (int)OPAL_AM_SHORT_MIN, "every transport must take a clock in am_short");

bool ob1_try_clock(ob1_peer_t *peer, ob1_control_t kind, int tag)
{
    char clock[OMPI_PML_CLOCK_BYTES];
    if (!ob1_config.observer->read_clock(tag, clock))
        return true;
    return opal_am_short(peer->endpoint, OB1_AM_CONTROL, ob1_join_halves(kind, OB1_NO_SEND), 0, clock, sizeof clock);
}

/* A peer in another job may have an observer while this process has none. */
void ob1_on_senders_clock(ob1_peer_t *peer, const void *clock)
{
    if (!ob1_config.observer)
        return;

    /* An earlier clock is still here if its send was cancelled before the envelope went. */
    if (!peer->clock)
        peer->clock = opal_alloc(1, OMPI_PML_CLOCK_BYTES);
    memcpy(peer->clock, clock, OMPI_PML_CLOCK_BYTES);
}

void ob1_on_receivers_clock(const void *clock)
{
    if (ob1_config.observer)
        ob1_config.observer->merge_clock(clock);
}

void ob1_exchange_clocks(ob1_peer_t *peer, const ob1_header_t *header)
{
    if (header->clock)
        ob1_config.observer->merge_clock(header->clock);
    if (header->flags & OB1_FLAG_SYNCHRONOUS)
        ob1_send_control(peer, OB1_RECEIVERS_CLOCK, OB1_NO_SEND, 0);
}
