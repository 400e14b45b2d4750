/*
 * Sends a message's data in fragments, for multi-fragment eager and for rendezvous. Contiguous data goes by zero-copy
 * if the module can, and any other is packed into the module's buffers. Data in device memory goes in the same ways,
 * from the chunks of its staging as they are filled.
 *
 * A send stays first in its list while its zero-copy fragment is in progress, so the fragments of two messages of one
 * protocol never mix.
 */
#include "ompi/mca/pml/ob1/context.h"
#include "ompi/mca/pml/ob1/send.h"

enum {
    FRAGMENT_MIN = 8 << 10,
    CONTIGUOUS_FRAGMENT_MIN = 16 << 10, /* Such data is copied so fast that it does better with a larger minimum. */
    FRAGMENTS_WANTED = 16,
};

/*
 * In an exchange, the peer is busy with its own send, and would not start on our first fragment any sooner. The signs
 * are a posted receive, or a nonblocking send by the program, which usually has a receive to post next.
 */
static bool is_part_of_exchange(const ob1_send_t *send)
{
    return !ob1_queue_is_empty(&ob1_context_of(send->base.comm)->posted) || (!send->is_blocking && send->tag >= 0);
}

/*
 * Small fragments let the receiver's copy of a message overlap the sender's. Large ones are copied faster, and are the
 * better choice when there are other messages to overlap with, or when each fragment costs a network's send.
 */
static size_t wanted_fragment(const ob1_send_t *send)
{
    bool is_contiguous = opal_buffer_is_contiguous(&send->data) || send->staging;
    bool crosses_network = opal_endpoint_attributes(send->peer->endpoint)->locality == OPAL_LOCALITY_NETWORK;
    if (is_contiguous && (crosses_network || ob1_vci(send->base.vci)->unfinished > 1 || is_part_of_exchange(send)))
        return SIZE_MAX;

    size_t least = is_contiguous ? CONTIGUOUS_FRAGMENT_MIN : FRAGMENT_MIN;
    return OPAL_MAX(least, OPAL_ROUND_UP(send->length / FRAGMENTS_WANTED, FRAGMENT_MIN));
}

/* `rest` describes all the bytes that could go now. */
static bool send_buffered(ob1_send_t *send, opal_am_t *rest)
{
    size_t wanted = wanted_fragment(send);
    rest->length = OPAL_MIN(rest->length, OPAL_MIN(wanted, send->peer->protocols.max_fragment));
    if (!opal_am_bcopy(send->peer->endpoint, rest))
        return false;

    send->sent += rest->length;
    return true;
}

static void on_zcopy_complete(opal_completion_t *completion, bool succeeded)
{
    ob1_send_t *send = OPAL_CONTAINER_OF(completion, ob1_send_t, zcopy.completion);
    opal_assert(send->zcopy.state == OB1_ZCOPY_IN_PROGRESS);

    send->zcopy.state = succeeded ? OB1_ZCOPY_NONE : OB1_ZCOPY_LOST;
    if (succeeded)
        send->sent += send->zcopy.length;
    ob1_peer_advance(send->peer);
}

static opal_btl_status_t send_zero_copy(ob1_send_t *send, opal_am_t fragment)
{
    opal_endpoint_t *endpoint = send->peer->endpoint;
    fragment.length = OPAL_MIN(fragment.length, opal_endpoint_attributes(endpoint)->max_zcopy);
    send->zcopy.completion.done = on_zcopy_complete;
    send->zcopy.length = fragment.length;

    opal_btl_status_t status = opal_am_zcopy(endpoint, &fragment, &send->zcopy.completion);
    if (status == OPAL_BTL_DONE)
        send->sent += fragment.length;
    else if (status == OPAL_BTL_IN_PROGRESS)
        send->zcopy.state = OB1_ZCOPY_IN_PROGRESS;
    return status;
}

static bool send_some_of(ob1_send_t *send, opal_am_t *rest)
{
    const ob1_peer_t *peer = send->peer;
    if (peer->protocols.has_zero_copy && opal_btl_takes(peer->endpoint->messages.module, rest->data)) {
        opal_btl_status_t status = send_zero_copy(send, *rest);
        if (status != OPAL_BTL_DECLINED)
            return status != OPAL_BTL_BUSY;
    }
    return send_buffered(send, rest);
}

static void pack_zeros(const opal_am_t *am, void *payload)
{
    memset(payload, 0, am->length);
}

/* After a failure the receiver still expects every byte. It gets zeros, with a flag that makes its receive fail too. */
static OPAL_NOINLINE bool send_from_device(ob1_send_t *send, opal_am_t *rest)
{
    if (!send->staging)
        send->staging = opal_staging_open(&send->data, 0, send->length, false);

    opal_buffer_t piece = opal_staging_read(send->staging, send->sent);
    if (opal_staging_failure(send->staging)) {
        rest->first = OB1_FLAG_UNREADABLE;
        rest->pack = pack_zeros;
        return send_buffered(send, rest);
    }

    opal_am_t ready = {.id = rest->id, .data = &piece, .length = piece.size};
    return piece.size > 0 && send_some_of(send, &ready);
}

bool ob1_send_fragment(ob1_send_t *send, unsigned id)
{
    opal_assert(send->sent < send->length);
    if (send->zcopy.state != OB1_ZCOPY_NONE)
        return false;

    opal_am_t rest = {.id = id, .data = &send->data, .offset = send->sent, .length = send->length - send->sent};
    if (OPAL_UNLIKELY(send->data.kind == OPAL_MEMORY_DEVICE))
        return send_from_device(send, &rest);
    return send_some_of(send, &rest);
}
