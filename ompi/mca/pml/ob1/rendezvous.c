/*
 * Rendezvous, for a message that is above the eager limit or has no credit. The data stays with the sender until the
 * receive is posted, so an unexpected message costs its receiver only an envelope.
 *
 *   sender                        receiver
 *   RTS(envelope, size)      -->  matches, now or when a receive is posted
 *                            <--  CTS(the bytes that fit)
 *   DATA, DATA, ...          -->  unpacks each, and completes with the last
 *   completes with the last
 *
 * A sender serves its peer's CTSs one at a time, in their order, so DATA need not name its message. The cost is one
 * round trip more than eager, and the sender must be in an MPI call for the data to move. If no byte fits, the receiver
 * answers with FIN. If the RTS has a key, the receiver first tries RGET (rget.c).
 */
#include "ompi/mca/pml/ob1/clock.h"
#include "ompi/mca/pml/ob1/control.h"
#include "ompi/mca/pml/ob1/credit.h"
#include "ompi/mca/pml/ob1/receive.h"
#include "ompi/mca/pml/ob1/send.h"
#include "ompi/mca/pml/ob1/unexpected.h"

/* The sender's side. */

bool ob1_rendezvous_send_rts(ob1_send_t *send, bool over_budget)
{
    ob1_peer_t *peer = send->peer;
    ob1_header_t header = ob1_send_header(send, over_budget ? OB1_FLAG_OVER_BUDGET : 0);

    ob1_rget_register(send);
    const opal_btl_module_t *module = send->registration.module;
    if (module) {
        header.flags |= OB1_FLAG_KEY;
        header.module = (uint8_t)module->index;
        header.key_size = (uint8_t)module->attributes.key_size;
    }

    ob1_wire_header_t wire;
    size_t length = ob1_encode_header(&header, send->registration.key, &wire);
    if (!opal_am_short(peer->endpoint, OB1_AM_RTS, send->base.comm->context, ob1_send_envelope(send), &wire, length))
        return false;

    ob1_send_move(send, OB1_SEND_WAITING, &peer->waiting);
    if (over_budget) {
        send->is_over_budget = true;
        peer->extra.sends_over_budget++;
        peer->extra.is_requested = false;
    }
    MCA_RAISE(&ob1_events[OB1_EVENT_RTS_SENT], send->dest, send->tag, (int64_t)header.size);
    opal_log(pml, OPAL_LOG_TRACE, "RTS for %zu bytes to rank %u, with %s%s", send->data.size, ob1_job_rank(peer),
             module ? "a key of " : "no key", module ? module->name : "");
    return true;
}

void ob1_on_cts(ob1_send_t *send, size_t length)
{
    opal_assert(send->state == OB1_SEND_WAITING);

    send->sent = 0;
    send->length = OPAL_MIN(length, send->data.size);
    ob1_send_move(send, OB1_SEND_STREAMING, &send->peer->streaming);
    ob1_peer_advance(send->peer);
}

bool ob1_rendezvous_advance(ob1_send_t *send)
{
    opal_assert(send->state == OB1_SEND_STREAMING);

    if (send->sent < send->length && !ob1_send_fragment(send, OB1_AM_DATA))
        return false;
    if (send->sent == send->length)
        ob1_send_finish(send, MPI_SUCCESS);
    return true;
}

/* The receiver's side. */

void ob1_rendezvous_send_cts(ob1_receive_t *receive)
{
    ob1_peer_t *peer = receive->peer;
    opal_assert(receive->base.bytes > 0);

    receive->received = 0;
    opal_list_append(&peer->receiving, &receive->entry.link);
    if (OPAL_UNLIKELY(peer->endpoint->failed))
        ob1_peer_poll_later(peer); /* That poll ends the receive in error. */
    else
        ob1_send_control(peer, OB1_CTS, receive->header.send, receive->base.bytes);
}

bool ob1_rendezvous_accept(ob1_receive_t *receive, const void *key)
{
    /* The sender may lack just the credits that we owe it. */
    if (ob1_is_credit_due(receive->peer))
        ob1_return_credit(receive->peer);

    if (receive->base.bytes == 0) {
        ob1_send_control(receive->peer, OB1_FIN, receive->header.send, 0);
        return ob1_receive_complete(receive);
    }
    if (receive->header.flags & OB1_FLAG_KEY)
        return ob1_rget_start(receive, key);

    ob1_rendezvous_send_cts(receive);
    return false;
}

bool ob1_on_rts(opal_endpoint_t *from, uint64_t context_id, uint64_t envelope, const void *payload, size_t length)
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
        opal_copy(message->payload, ob1_wire_key(payload), header.key_size);
        return false;
    }

    ob1_record_header(receive, peer, ob1_envelope_source(envelope), ob1_envelope_tag(envelope), &header);
    ob1_drop_clock(peer);
    return ob1_rendezvous_accept(receive, ob1_wire_key(payload));
}

void *ob1_place_data(opal_endpoint_t *from, uint64_t first OPAL_UNUSED, size_t *room)
{
    const ob1_peer_t *peer = ob1_peer(from);
    if (opal_list_empty(&peer->receiving))
        return NULL;
    return ob1_receive_placement(ob1_first_receive(&peer->receiving), room);
}

/* The poll ends with each fragment, so that this rank's own fragments go out in between. */
bool ob1_on_data(opal_endpoint_t *from, uint64_t flags, uint64_t second OPAL_UNUSED, const void *payload, size_t length)
{
    const ob1_peer_t *peer = ob1_peer(from);
    if (from->failed || opal_list_empty(&peer->receiving)) /* Its receive has ended with the peer's failure. */
        return false;

    ob1_receive_t *receive = ob1_first_receive(&peer->receiving);
    ob1_receive_take_flags(receive, flags);
    ob1_receive_fragment(receive, payload, length);
    if (receive->received >= receive->base.bytes) {
        opal_list_remove(&receive->entry.link);
        ob1_receive_complete(receive);
    }
    return true;
}
