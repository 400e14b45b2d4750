/*
 * Room for unexpected messages. Some is kept for the next ones: after each burst, the C library would give its pages
 * back to the system, and the next burst would spend most of its time in page faults.
 */
#include "ompi/mca/pml/ob1/ob1.h"

static size_t payload_bytes(const ob1_offer_t *offer)
{
    return offer->flags & (OB1_PUSHED | OB1_INVITED) ? offer->size : 0;
}

/* Sizes in one list differ by less than a factor of two. NULL for those that are not kept. */
static ob1_message_t **spares_for(ob1_lane_t *lane, size_t bytes)
{
    size_t kibs = bytes / OPAL_KIB;
    return kibs && kibs < 1 << OB1_SPARE_LISTS ? &lane->spares[31 - __builtin_clz((unsigned)kibs)] : NULL;
}

ob1_message_t *ob1_message_new(ob1_peer_t *peer, const ob1_offer_t *offer)
{
    ob1_lane_t *lane = ob1_lane(peer->endpoint->channel);
    size_t bytes = payload_bytes(offer);
    ob1_message_t **spares = spares_for(lane, bytes), *message = spares ? *spares : NULL;
    if (message) {
        *spares = message->next_spare;
        lane->spare_bytes -= message->offer.size;
    }
    if (!message || message->offer.size < bytes) {
        free(message);
        message = opal_realloc(NULL, 1, sizeof *message + bytes);
    }
    message->peer = peer;
    message->offer = *offer;
    message->arrived = 0;
    if (offer->flags & OB1_INVITED)
        opal_list_append(&peer->unread, &message->unread);
    return message;
}

size_t ob1_message_credit(const ob1_message_t *message)
{
    return message->offer.flags & (OB1_PUSHED | OB1_INVITED) ? message->offer.size + OB1_ENVELOPE_BYTES : 0;
}

void ob1_message_free(ob1_message_t *message)
{
    ob1_lane_t *lane = ob1_lane(message->peer->endpoint->channel);
    if (message->offer.flags & OB1_INVITED)
        opal_list_remove(&message->unread);
    size_t bytes = payload_bytes(&message->offer);
    ob1_message_t **spares = spares_for(lane, bytes);
    if (!spares || lane->spare_bytes + bytes > ob1_config.budget) {
        free(message);
        return;
    }
    message->next_spare = *spares;
    *spares = message;
    lane->spare_bytes += bytes;
}
