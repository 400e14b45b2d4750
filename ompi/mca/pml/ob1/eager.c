/*
 * The eager protocols. The sender spends credits (credit.h) and sends the data without waiting for the receive. If no
 * receive is posted, the receiver keeps a copy as an unexpected message.
 *
 *   sender                             receiver
 *   EAGER(envelope, data)         -->  matches, and unpacks the data
 *
 * Multi-fragment eager serves longer messages, and any that need a header, such as those of synchronous sends:
 *
 *   EAGER_HEADER(envelope, size)  -->  matches
 *   EAGER_FRAGMENT(data), ...     -->  unpacks each
 *   completes, if synchronous     <--  FIN, if synchronous, once the receive has all the data
 *
 * No other envelope goes to that peer before the last fragment, so a fragment need not name its message. The cost is
 * one trip, and one more copy if the message is unexpected.
 */
#include "ompi/mca/pml/ob1/clock.h"
#include "ompi/mca/pml/ob1/control.h"
#include "ompi/mca/pml/ob1/credit.h"
#include "ompi/mca/pml/ob1/receive.h"
#include "ompi/mca/pml/ob1/send.h"
#include "ompi/mca/pml/ob1/unexpected.h"

/* The sender's side. send.c has the shortest path, by am_short. */

bool ob1_eager_send(ob1_peer_t *peer, const opal_buffer_t *data, int tag, const ompi_comm_t *comm)
{
    opal_am_t am = {.id = OB1_AM_EAGER,
                    .first = comm->context,
                    .second = ob1_envelope(comm->rank, tag),
                    .data = data,
                    .length = data->size};
    if (!opal_am_bcopy(peer->endpoint, &am))
        return false;

    ob1_spend_credit(peer, data->size);
    return true;
}

bool ob1_eager_send_header(ob1_send_t *send)
{
    ob1_header_t header = ob1_send_header(send, OB1_FLAG_EAGER);
    ob1_wire_header_t wire;
    opal_buffer_t payload = opal_buffer_of_bytes(&wire, ob1_encode_header(&header, NULL, &wire));
    opal_am_t am = {.id = OB1_AM_EAGER_HEADER,
                    .more = header.size > 0,
                    .first = send->base.comm->context,
                    .second = ob1_send_envelope(send),
                    .data = &payload,
                    .length = payload.size};
    if (!opal_am_bcopy(send->peer->endpoint, &am))
        return false;

    ob1_spend_credit(send->peer, header.size);
    send->state = OB1_SEND_SENDING_EAGER;
    send->sent = 0;
    send->length = header.size;
    send->awaits_fin = send->is_synchronous;
    send->cancel_is_due = false;
    return true;
}

bool ob1_eager_advance(ob1_send_t *send)
{
    opal_assert(send->state == OB1_SEND_SENDING_EAGER);
    if (send->sent < send->length)
        return ob1_send_fragment(send, OB1_AM_EAGER_FRAGMENT);

    if (!send->awaits_fin) {
        ob1_send_finish(send, MPI_SUCCESS);
        return true;
    }

    ob1_send_move(send, OB1_SEND_WAITING, &send->peer->waiting);
    if (send->cancel_is_due)
        ob1_send_cancel_message(send);
    return true;
}

/* The receiver's side of a message of one fragment. */

static OPAL_NOINLINE void keep_unexpected(ob1_context_t *context, ob1_peer_t *peer, uint64_t envelope,
                                          const void *payload, size_t length)
{
    ob1_header_t header = {.size = length, .flags = OB1_FLAG_EAGER};
    ob1_message_t *message = ob1_message_keep(context, peer, envelope, &header);
    opal_copy(message->payload, payload, length);
    message->arrived = length;
}

static OPAL_NOINLINE bool take_eager_in_general(opal_endpoint_t *from, uint64_t context_id, uint64_t envelope,
                                                const void *payload, size_t length)
{
    ob1_context_t *context = ob1_context(from->vci, context_id);
    ob1_receive_t *receive = ob1_match_receive(context, envelope);
    ob1_peer_t *peer = ob1_peer(from);
    ob1_count_message(&peer->arrived, length);
    if (OPAL_UNLIKELY(!receive)) {
        keep_unexpected(context, peer, envelope, payload, length);
        return false;
    }

    ob1_record_match(receive, ob1_envelope_source(envelope), ob1_envelope_tag(envelope), length);
    ob1_receive_store(receive, 0, payload, receive->base.bytes);
    ob1_owe_credit(peer, ob1_credit_cost(length));
    return ob1_receive_complete(receive);
}

/* A tiny message that the oldest receive simply wants is taken with no call, and so with no registers to save. */
bool ob1_on_eager(opal_endpoint_t *from, uint64_t context_id, uint64_t envelope, const void *payload, size_t length)
{
    ob1_context_t *context = ob1_vci(from->vci)->latest_context;
    ob1_peer_t *peer = from->user_state;
    if (OPAL_UNLIKELY(!context || context->id != context_id || !peer || length > OPAL_COPY_SHORT_MAX ||
                      ob1_queue_is_hashed(&context->posted) || ob1_queue_is_empty(&context->posted)))
        return take_eager_in_general(from, context_id, envelope, payload, length);

    ob1_receive_t *receive = ob1_first_receive(&context->posted.entries);
    int source = ob1_envelope_source(envelope);
    int tag = ob1_envelope_tag(envelope);
    if (OPAL_UNLIKELY(!ob1_matches(receive->entry.source, receive->entry.tag, source, tag) ||
                      !opal_buffer_is_plain(&receive->data) || length > receive->data.size || ob1_is_credit_due(peer)))
        return take_eager_in_general(from, context_id, envelope, payload, length);

    ob1_record_match(receive, source, tag, length);
    ob1_queue_remove_unhashed(&context->posted, &receive->entry);
    ob1_count_message(&peer->arrived, length);
    peer->owed += ob1_credit_cost(length);
    opal_copy_short(opal_buffer_at(&receive->data, 0), payload, length);
    return ob1_receive_complete(receive);
}

/* The receiver's side of a message with a header. */

/* Completes the receive if it has all the data, and returns whether it did. Otherwise the next fragments go to it. */
static bool finish_or_await_fragments(ob1_receive_t *receive)
{
    ob1_peer_t *peer = receive->peer;
    if (receive->received < receive->header.size) {
        peer->eager_receive = receive;
        return false;
    }

    ob1_owe_credit(peer, ob1_credit_cost(receive->header.size));
    if (receive->header.flags & OB1_FLAG_SYNCHRONOUS)
        ob1_send_control(peer, OB1_FIN, receive->header.send, 0);
    ob1_receive_complete(receive);
    return true;
}

bool ob1_on_eager_header(opal_endpoint_t *from, uint64_t context_id, uint64_t envelope, const void *payload,
                         size_t length)
{
    ob1_header_t header = ob1_decode_header(payload, length);
    ob1_peer_t *peer = ob1_peer(from);
    ob1_count_message(&peer->arrived, header.size);
    header.clock = peer->clock;

    ob1_context_t *context = ob1_context(from->vci, context_id);
    ob1_receive_t *receive = ob1_match_receive(context, envelope);
    if (!receive) {
        ob1_message_t *message = ob1_message_keep(context, peer, envelope, &header);
        peer->clock = NULL;
        if (header.size > 0)
            peer->eager_message = message;
        return false;
    }

    ob1_record_header(receive, peer, ob1_envelope_source(envelope), ob1_envelope_tag(envelope), &header);
    ob1_drop_clock(peer);
    return finish_or_await_fragments(receive);
}

/* Returns whether that was the last fragment. */
static bool add_to_unexpected(ob1_peer_t *peer, uint64_t flags, const void *payload, size_t length)
{
    ob1_message_t *message = peer->eager_message;
    opal_assert(length <= message->header.size - message->arrived);

    message->header.flags |= (uint8_t)flags;
    char *place = message->payload + message->arrived;
    if (payload != place)
        memcpy(place, payload, length);
    message->arrived += length;
    if (message->arrived < message->header.size)
        return false;

    peer->eager_message = NULL;
    return true;
}

/*
 * The poll ends with the last fragment of each message, so that the program can post the next receive before that
 * message's data has to be copied aside.
 */
bool ob1_on_eager_fragment(opal_endpoint_t *from, uint64_t flags, uint64_t second OPAL_UNUSED, const void *payload,
                           size_t length)
{
    ob1_peer_t *peer = ob1_peer(from);
    if (peer->eager_message)
        return add_to_unexpected(peer, flags, payload, length);

    ob1_receive_t *receive = peer->eager_receive;
    if (!receive) /* It has ended with the peer's failure. */
        return false;
    peer->eager_receive = NULL;
    ob1_receive_take_flags(receive, flags);
    ob1_receive_fragment(receive, payload, length);
    return finish_or_await_fragments(receive);
}

void *ob1_place_eager_fragment(opal_endpoint_t *from, uint64_t first OPAL_UNUSED, size_t *room)
{
    const ob1_peer_t *peer = ob1_peer(from);
    ob1_message_t *message = peer->eager_message;
    if (!message)
        return peer->eager_receive ? ob1_receive_placement(peer->eager_receive, room) : NULL;

    *room = message->header.size - message->arrived;
    return message->payload + message->arrived;
}

/* The message may still be arriving. Its remaining fragments then go straight to the receive. */
void ob1_eager_take_unexpected(ob1_receive_t *receive, const ob1_message_t *message)
{
    ob1_peer_t *peer = message->peer;
    opal_assert((message == peer->eager_message) == (message->arrived < message->header.size));

    if (message == peer->eager_message)
        peer->eager_message = NULL;
    ob1_receive_fragment(receive, ob1_message_data(message), message->arrived);
    finish_or_await_fragments(receive);
}
