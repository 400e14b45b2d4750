/*
 * The ways into a send, the life of its request, and the choice of its protocol.
 *
 * A message of one fragment goes at once, with no request, if it has credit and room and no earlier send waits. Any
 * other gets a request and joins its peer's backlog, which keeps the envelopes in order.
 */
#include "ompi/mca/pml/ob1/send.h"

#include "ompi/ft/ft.h"
#include "ompi/mca/pml/ob1/clock.h"
#include "ompi/mca/pml/ob1/credit.h"
#include "ompi/mca/pml/ob1/failure.h"
#include "ompi/mca/pml/ob1/pool.h"

void ob1_send_finish(ob1_send_t *send, int error)
{
    ob1_vci_t *state = ob1_vci(send->base.vci);
    opal_assert(opal_lock_is_held(&send->base.vci->lock));
    opal_assert(send->state != OB1_SEND_INACTIVE && state->unfinished > 0);
    opal_assert(send->zcopy.state != OB1_ZCOPY_IN_PROGRESS);

    if (send->registration.module)
        ob1_rget_deregister(send);
    if (OPAL_UNLIKELY(send->staging)) {
        send->device_failure = opal_staging_close(send->staging);
        send->staging = NULL;
        if (send->device_failure && !error)
            error = MPI_ERR_BUFFER;
    }
    if (send->is_over_budget) {
        send->is_over_budget = false;
        send->peer->extra.sends_over_budget--;
        send->peer->extra.sender_stall.since = 0;
    }

    opal_list_remove(&send->link);
    state->unfinished--;
    send->state = OB1_SEND_INACTIVE;
    send->base.error = error;
    ompi_request_complete(&send->base);
}

bool ob1_on_fin(ob1_send_t *send)
{
    /* The receiver can have the last eager fragment before the transport has reported its completion to us. */
    if (send->state == OB1_SEND_SENDING_EAGER) {
        send->awaits_fin = false;
        return false;
    }

    opal_assert(send->state == OB1_SEND_WAITING);
    bool is_awaited = send->is_blocking;
    ob1_send_finish(send, MPI_SUCCESS);
    return is_awaited;
}

/* The protocol is chosen only when the envelope goes, since it depends on the credit of that moment. */
static bool send_envelope(ob1_send_t *send)
{
    ob1_peer_t *peer = send->peer;
    size_t size = send->data.size;
    opal_assert(peer->credit >= 0);

    if (OPAL_UNLIKELY(send->is_held))
        return false;
    if (OPAL_UNLIKELY(send->owes_clock)) {
        if (!ob1_try_clock(peer, OB1_SENDERS_CLOCK, send->tag))
            return false;
        send->owes_clock = false;
    }

    if (size > ob1_eager_limit(&peer->protocols, peer->endpoint))
        return ob1_rendezvous_send_rts(send, false);

    /* Extra credit would not let a synchronous send complete, and a budget of 0 asks that nothing be buffered. */
    if (!ob1_has_credit(peer, size))
        return ob1_rendezvous_send_rts(send, !send->is_synchronous && ob1_config.budget > 0);

    /* The envelope of data in device memory goes ahead of it, so that the call need not wait for the device. */
    if (size >= peer->protocols.one_fragment_below || send->is_synchronous || send->carries_error ||
        send->data.kind == OPAL_MEMORY_DEVICE)
        return ob1_eager_send_header(send);

    if (!ob1_eager_send(peer, &send->data, send->tag, send->base.comm))
        return false;
    ob1_send_finish(send, MPI_SUCCESS);
    return true;
}

bool ob1_advance_backlog(ob1_peer_t *peer)
{
    ob1_send_t *send = ob1_first_send(&peer->backlog);
    return send->state == OB1_SEND_QUEUED ? send_envelope(send) : ob1_eager_advance(send);
}

static void start(ompi_request_t *request)
{
    ob1_send_t *send = (ob1_send_t *)request;
    opal_assert(send->state == OB1_SEND_INACTIVE);
    request->source = MPI_ANY_SOURCE;
    request->tag = MPI_ANY_TAG;
    request->bytes = 0;

    if (OPAL_UNLIKELY(request->comm->ft) && ob1_refuse_send(send))
        return;
    if (send->dest == MPI_PROC_NULL) {
        ompi_request_complete(request);
        return;
    }

    ob1_peer_t *peer = ob1_peer_of_rank(request->comm, send->dest);
    ob1_count_message(&peer->sent, send->data.size);
    send->peer = peer;
    send->state = OB1_SEND_QUEUED;
    send->owes_clock = ob1_config.observer != NULL;
    send->zcopy.state = OB1_ZCOPY_NONE;
    opal_list_append(&peer->backlog, &send->link);
    ob1_vci(request->vci)->unfinished++;
    if (!send->is_blocking)
        ob1_offer_overlap(send->data.size, send->tag);

    /* Another thread's send may complete here too, and that thread may be asleep. */
    if (ob1_peer_advance(peer))
        opal_wake();
}

static void release(ompi_request_t *request)
{
    ob1_send_t *send = (ob1_send_t *)request;
    opal_assert(send->state == OB1_SEND_INACTIVE);
    ob1_pool_put(&ob1_vci(request->vci)->free_sends, request, send->held_type);
}

static void explain(const ompi_request_t *request)
{
    const ob1_send_t *send = (const ob1_send_t *)request;
    if (request->error == MPI_ERR_BUFFER)
        opal_record_error("%s", send->device_failure);
    else
        ob1_explain_failure(request->error, request->comm, send->peer);
}

static OPAL_ALWAYS_INLINE ob1_send_t *new_send(opal_buffer_t buffer, ompi_datatype_t *type, int dest, int tag,
                                               ompi_comm_t *comm)
{
    static const ompi_request_ops_t ops = {
        .start = start, .release = release, .cancel = ob1_cancel_send, .explain = explain};
    ompi_request_t **pool = &ob1_vci(comm->vci)->free_sends;
    if (OPAL_UNLIKELY(!*pool))
        *pool = ob1_pool_grow(comm->vci, sizeof(ob1_send_t), &ops);

    ob1_send_t *send = ob1_pool_take(pool, comm);
    opal_buffer_assign(&send->data, buffer);
    send->held_type = ob1_hold_type(&send->data, type);
    send->dest = dest;
    send->tag = tag;
    send->label = OPAL_UNLIKELY(ob1_config.observer) ? ob1_config.observer->label(tag) : 0;
    send->is_blocking = false;
    send->is_synchronous = false;
    send->carries_error = false;
    send->is_held = false;
    return send;
}

ompi_request_t *ob1_send_request(const ompi_data_t *data, int dest, int tag, bool synchronous, ompi_comm_t *comm)
{
    ob1_send_t *send = new_send(ompi_program_buffer(*data, &comm->is_asserted_host), data->type, dest, tag, comm);
    send->is_synchronous = synchronous;
    return &send->base;
}

ompi_request_t *ob1_error_request(int dest, int tag, ompi_comm_t *comm)
{
    ompi_data_t nothing = ompi_bytes(NULL, 0);
    ompi_request_t *request = ob1_send_request(&nothing, dest, tag, false, comm);
    ((ob1_send_t *)request)->carries_error = true;
    return request;
}

void ob1_hold(ompi_request_t *request)
{
    ((ob1_send_t *)request)->is_held = true;
}

void ob1_resume(ompi_request_t *request, bool has_data)
{
    ob1_send_t *send = (ob1_send_t *)request;
    opal_assert(send->is_held && send->state == OB1_SEND_QUEUED);
    send->is_held = false;
    if (!has_data) {
        send->carries_error = true;
        send->data.size = 0;
    }
    ob1_peer_advance(send->peer);
}

/* Sends without a request. */

static OPAL_ALWAYS_INLINE ob1_peer_t *known_peer(const ompi_comm_t *comm, int dest)
{
    return dest >= 0 ? comm->pml_peers[dest] : NULL;
}

static OPAL_ALWAYS_INLINE bool may_bypass_backlog(const ob1_peer_t *peer, size_t size)
{
    return ob1_has_credit(peer, size) && opal_list_empty(&peer->backlog);
}

/* The shortest path: plain data, and one call into the transport. */
static OPAL_ALWAYS_INLINE bool send_short(ompi_data_t data, int dest, int tag, ompi_comm_t *comm)
{
    ob1_peer_t *peer = known_peer(comm, dest);
    if (OPAL_UNLIKELY(!peer || !data.type->dense || ompi_ft_may_have_error(comm) ||
                      ompi_may_be_on_device(&comm->is_asserted_host)))
        return false;

    opal_buffer_t buffer = ompi_data_buffer(data);
    if (OPAL_UNLIKELY(!opal_buffer_is_plain(&buffer) || buffer.size >= peer->protocols.short_below ||
                      !may_bypass_backlog(peer, buffer.size)))
        return false;
    if (OPAL_UNLIKELY(!opal_am_short(peer->endpoint, OB1_AM_EAGER, comm->context, ob1_envelope(comm->rank, tag),
                                     opal_buffer_at(&buffer, 0), buffer.size)))
        return false;

    ob1_spend_credit(peer, buffer.size);
    ob1_count_message(&peer->sent, buffer.size);
    return true;
}

/* The same for one fragment that has to be packed, or is too long for am_short. */
static OPAL_ALWAYS_INLINE bool may_send_buffered(const ob1_peer_t *peer, size_t size, const ompi_comm_t *comm)
{
    return peer && size < peer->protocols.one_fragment_below && may_bypass_backlog(peer, size) &&
           !ompi_ft_may_have_error(comm);
}

static OPAL_ALWAYS_INLINE bool send_buffered(ob1_peer_t *peer, opal_buffer_t buffer, int tag, const ompi_comm_t *comm)
{
    if (OPAL_UNLIKELY(buffer.kind == OPAL_MEMORY_DEVICE) || !ob1_eager_send(peer, &buffer, tag, comm))
        return false;
    ob1_count_message(&peer->sent, buffer.size);
    return true;
}

bool ob1_try_send(const ompi_data_t *data, int dest, int tag, ompi_comm_t *comm)
{
    opal_assert(opal_lock_is_held(&comm->vci->lock));
    if (send_short(*data, dest, tag, comm))
        return true;

    ob1_peer_t *peer = known_peer(comm, dest);
    return may_send_buffered(peer, ompi_data_size(*data), comm) &&
           send_buffered(peer, ompi_program_buffer(*data, &comm->is_asserted_host), tag, comm);
}

/* The rest of MPI_Send and MPI_Isend. The caller holds the VCI's lock, and this drops it. */
static OPAL_NOINLINE ompi_request_t *send_and_unlock(ompi_data_t data, int dest, int tag, ompi_comm_t *comm,
                                                     bool blocking)
{
    opal_vci_t *vci = comm->vci;

    /* A rank that only sends would never see the credits that have come back. */
    ob1_peer_t *peer = known_peer(comm, dest);
    if (peer && !ob1_has_credit(peer, peer->protocols.eager_limit))
        opal_vci_poll(vci, false);

    ompi_request_t *request = &ompi_request_done;
    opal_buffer_t buffer = ompi_program_buffer(data, &comm->is_asserted_host);
    if (!may_send_buffered(peer, buffer.size, comm) || !send_buffered(peer, buffer, tag, comm)) {
        ob1_send_t *send = new_send(buffer, data.type, dest, tag, comm);
        send->is_blocking = blocking;
        request = &send->base;
        ompi_request_start(request);
    }

    opal_unlock(&vci->lock);
    opal_callbacks_run();
    return request;
}

int ob1_send(const void *buffer, int64_t count, ompi_datatype_t *type, int dest, int tag, ompi_comm_t *comm)
{
    opal_vci_t *vci = comm->vci;
    opal_lock(&vci->lock);
    if (!send_short((ompi_data_t){(void *)buffer, count, type}, dest, tag, comm)) {
        ompi_request_t *request = send_and_unlock((ompi_data_t){(void *)buffer, count, type}, dest, tag, comm, true);
        return ompi_request_await(request, NULL);
    }

    opal_unlock(&vci->lock);
    return MPI_SUCCESS;
}

int ob1_isend(const void *buffer, int64_t count, ompi_datatype_t *type, int dest, int tag, ompi_comm_t *comm,
              ompi_request_t **request)
{
    opal_vci_t *vci = comm->vci;
    opal_lock(&vci->lock);
    if (!send_short((ompi_data_t){(void *)buffer, count, type}, dest, tag, comm)) {
        *request = send_and_unlock((ompi_data_t){(void *)buffer, count, type}, dest, tag, comm, false);
        return MPI_SUCCESS;
    }

    opal_unlock(&vci->lock);
    *request = &ompi_request_done;
    return MPI_SUCCESS;
}
