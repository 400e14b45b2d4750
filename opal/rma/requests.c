/* The origin's side of an access by active messages: sends the requests and takes the replies. See protocol.h. */
#include "opal/rma/engine.h"

/*
 * A target keeps the replies for which it finds no room. To bound that memory, an origin stops sending while it awaits
 * more than AWAITED_MAX bytes from one peer. Each access counts for REPLY_OVERHEAD bytes more than its data.
 */
enum { AWAITED_MAX = 512 << 10, REPLY_OVERHEAD = 64 };

/* A request whose payload is the vectors and then the origin's data. */
typedef struct {
    opal_am_t am;
    size_t vector_bytes;
    rma_vector_t vectors[RMA_VECTORS_MAX];
} noncontiguous_request_t;

static size_t element_size(opal_rma_operation_t operation)
{
    return opal_rma_is_accumulate(operation) ? operation.unit : 1;
}

/* How many bytes of the target the next request covers, if its payload has `room` for data. No element is split. */
static size_t next_length(const rma_pending_t *pending, size_t room)
{
    size_t left = pending->length - pending->started;
    if (left <= room)
        return left;
    return room - room % element_size(pending->access.operation);
}

/* On a network, a write costs more than the bytes in it. So a request that is not urgent shares one with the flush. */
static OPAL_ALWAYS_INLINE bool may_wait_for_flush(const rma_pending_t *pending)
{
    const rma_flow_t *flow = pending->flow;
    return atomic_load_explicit(&flow->stream->may_delay, memory_order_relaxed) && !pending->access.operation.fetches &&
           opal_endpoint_attributes(flow->peer->endpoint)->locality == OPAL_LOCALITY_NETWORK;
}

static OPAL_ALWAYS_INLINE opal_am_t describe_request(const rma_pending_t *pending, size_t length, bool noncontiguous)
{
    rma_header_t header = {.operation = pending->access.operation,
                           .noncontiguous = noncontiguous,
                           .length = (uint32_t)length,
                           .region = pending->key.id};
    return (opal_am_t){.id = RMA_AM_REQUEST,
                       .more = may_wait_for_flush(pending),
                       .first = rma_header_encode(header),
                       .data = &pending->access.origin,
                       .offset = pending->started,
                       .length = opal_rma_origin_length(header.operation, length)};
}

/* This and the next return false if there is no room. They store how many bytes of the target the request covers. */
static bool send_contiguous(opal_endpoint_t *to, const rma_pending_t *pending, size_t room, size_t *length)
{
    *length = next_length(pending, room);
    opal_am_t am = describe_request(pending, *length, false);
    am.second = opal_rma_offset_of(&pending->access.remote) + pending->started;
    return rma_send_message(to, &am);
}

static void pack_noncontiguous(const opal_am_t *am, void *payload)
{
    const noncontiguous_request_t *request = OPAL_CONTAINER_OF(am, const noncontiguous_request_t, am);
    memcpy(payload, request->vectors, request->vector_bytes);
    opal_pack(am->data, am->offset, (char *)payload + request->vector_bytes, am->length - request->vector_bytes);
}

static OPAL_NOINLINE bool send_noncontiguous(opal_endpoint_t *to, const rma_pending_t *pending, size_t room,
                                             size_t *length)
{
    noncontiguous_request_t request;
    *length = next_length(pending, room - sizeof request.vectors);
    size_t unit = element_size(pending->access.operation);
    size_t count = rma_list_vectors(&pending->access, pending->started, length, unit, request.vectors);
    request.vector_bytes = count * sizeof *request.vectors;

    request.am = describe_request(pending, *length, true);
    request.am.second = count;
    request.am.length += request.vector_bytes;
    request.am.pack = pack_noncontiguous;
    return opal_am_bcopy(to, &request.am);
}

rma_outcome_t rma_send_request(rma_peer_t *peer, rma_pending_t *pending)
{
    opal_assert(!rma_rdma_is_in_progress(&peer->rdma) && !peer->rdma.needs_flush);
    if (peer->awaited_bytes > AWAITED_MAX)
        return RMA_BLOCKED;

    opal_endpoint_t *to = peer->endpoint;
    size_t room = OPAL_MIN(opal_endpoint_attributes(to)->max_bcopy, RMA_REQUEST_LENGTH_MAX);
    size_t length;
    bool sent = opal_buffer_is_contiguous(&pending->access.remote) ? send_contiguous(to, pending, room, &length)
                                                                   : send_noncontiguous(to, pending, room, &length);
    if (!sent) {
        peer->needed_path = &to->messages;
        return RMA_BLOCKED;
    }

    pending->started += length;
    pending->may_use_rdma = false;
    bool is_last = pending->started == pending->length;
    bool fetches = pending->access.operation.fetches;
    pending->flow->unconfirmed = !fetches;
    pending->flow->last_request = pending->number;

    if (fetches)
        peer->awaited_bytes += length + (is_last ? REPLY_OVERHEAD : 0);
    else if (is_last)
        rma_finish(pending);
    return RMA_STARTED;
}

/*
 * An access that fetches nothing finishes as it is sent, and a request is sent only once earlier RDMA has finished. So
 * a reply is always for the peer's first pending access.
 */
bool rma_handle_reply(opal_endpoint_t *from, uint64_t answered, uint64_t second OPAL_UNUSED, const void *payload,
                      size_t length)
{
    rma_peer_t *peer = rma_peer_of(from);
    rma_pending_t *pending = rma_first_pending(peer);
    if (OPAL_UNLIKELY(!pending)) /* The peer has failed, and the access was abandoned. */
        return false;

    opal_unpack(&pending->access.result, pending->received, payload, length);
    pending->received += answered;
    peer->awaited_bytes -= answered;
    if (pending->received < pending->length)
        return false;

    peer->awaited_bytes -= REPLY_OVERHEAD;
    const opal_rma_stream_t *stream = pending->flow->stream;
    rma_finish(pending);
    return !stream->pending_count;
}
