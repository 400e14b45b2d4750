/*
 * The ways into a receive or a probe, and the life of a receive's request. A receive takes the oldest unexpected
 * message that it wants, or else waits in its context's posted queue for one of the protocols' handlers to match it.
 */
#include "ompi/mca/pml/ob1/receive.h"

#include "ompi/ft/ft.h"
#include "ompi/mca/pml/ob1/clock.h"
#include "ompi/mca/pml/ob1/credit.h"
#include "ompi/mca/pml/ob1/failure.h"
#include "ompi/mca/pml/ob1/pool.h"
#include "ompi/mca/pml/ob1/unexpected.h"

void ob1_record_header(ob1_receive_t *receive, ob1_peer_t *peer, int source, int tag, const ob1_header_t *header)
{
    receive->peer = peer;
    receive->header = *header;
    receive->received = 0;
    ob1_record_match(receive, source, tag, header->size);

    if (OPAL_UNLIKELY(header->flags & OB1_FLAG_ERROR))
        receive->base.error = MPI_ERR_PROC_ABORTED;
    ob1_receive_take_flags(receive, header->flags);
    if (OPAL_UNLIKELY(ob1_config.observer))
        ob1_exchange_clocks(peer, header);
    if (OPAL_UNLIKELY(header->label) && ob1_config.observer)
        ob1_config.observer->matched(&receive->data, source, header->size, header->label);
}

void ob1_receive_unexpected(ob1_receive_t *receive, ob1_message_t *message)
{
    if (OPAL_UNLIKELY(ob1_is_being_buffered(message))) {
        ob1_receive_once_buffered(receive, message);
        return;
    }

    ob1_record_header(receive, message->peer, message->entry.source, message->entry.tag, &message->header);
    if (message->header.flags & OB1_FLAG_EAGER)
        ob1_eager_take_unexpected(receive, message);
    else
        ob1_rendezvous_accept(receive, message->payload);
    ob1_message_free(message);
}

static OPAL_ALWAYS_INLINE void show_waiting_message(const ob1_message_t *message, const ompi_comm_t *comm)
{
    if (OPAL_UNLIKELY(message->header.label) && ob1_config.observer)
        ob1_config.observer->found_waiting(comm, message->entry.source, message->header.label);
}

static OPAL_ALWAYS_INLINE void post(ob1_receive_t *receive)
{
    const ompi_comm_t *comm = receive->base.comm;
    opal_assert(opal_lock_is_held(&comm->vci->lock));

    if (OPAL_UNLIKELY(comm->ft) && ob1_refuse_receive(receive))
        return;
    if (OPAL_UNLIKELY(receive->entry.source == MPI_PROC_NULL)) {
        ob1_record_match(receive, MPI_PROC_NULL, MPI_ANY_TAG, 0);
        ob1_receive_complete(receive);
        return;
    }

    ob1_context_t *context = ob1_context_of(comm);
    ob1_message_t *message = ob1_match_message(context, receive->entry.source, receive->entry.tag);
    if (message) {
        show_waiting_message(message, comm);
        ob1_message_dequeue(message);
        ob1_receive_unexpected(receive, message);
    } else {
        receive->is_posted = true;
        ob1_queue_append(&context->posted, &receive->entry);
    }
}

static void start(ompi_request_t *request)
{
    ob1_receive_t *receive = (ob1_receive_t *)request;
    ob1_offer_overlap(receive->data.size, receive->entry.tag);
    post(receive);
}

static void release(ompi_request_t *request)
{
    const ob1_receive_t *receive = (ob1_receive_t *)request;
    opal_assert(!receive->is_posted);
    ob1_pool_put(&ob1_vci(request->vci)->free_receives, request, receive->held_type);
}

static int cancel(ompi_request_t *request)
{
    ob1_receive_t *receive = (ob1_receive_t *)request;
    opal_vci_t *vci = request->vci;
    opal_lock(&vci->lock);

    if (receive->is_posted) {
        ob1_queue_remove(&ob1_context_of(request->comm)->posted, &receive->entry);
        ob1_record_match(receive, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
        request->cancelled = true;
        ob1_receive_complete(receive);
        opal_wake();
    }

    opal_unlock(&vci->lock);
    return MPI_SUCCESS;
}

/* A negative tag belongs to a collective, and would mean nothing to the user. */
static void explain_truncation(const ob1_receive_t *receive)
{
    const ompi_request_t *request = &receive->base;
    if (request->tag >= 0)
        opal_record_error("the message from rank %d with tag %d has %zu bytes, and the buffer has room for %zu",
                          request->source, request->tag, (size_t)receive->header.size, receive->data.size);
    else
        opal_record_error("rank %d sent %zu bytes where this rank's arguments allow for %zu", request->source,
                          (size_t)receive->header.size, receive->data.size);
}

static void explain(const ompi_request_t *request)
{
    const ob1_receive_t *receive = (const ob1_receive_t *)request;
    if (request->error == MPI_ERR_TRUNCATE)
        explain_truncation(receive);
    else if (request->error == MPI_ERR_BUFFER)
        opal_record_error("%s", receive->device_failure);
    else if (request->error == MPI_ERR_OTHER)
        opal_record_error("rank %u of the job cannot read its buffer on the GPU", ob1_job_rank(receive->peer));
    else if (receive->peer && !receive->peer->endpoint->failed && receive->header.flags & OB1_FLAG_ERROR)
        opal_record_error("rank %u of the job has lost a peer that it needed for this call, or its GPU has failed",
                          ob1_job_rank(receive->peer));
    else
        ob1_explain_failure(request->error, request->comm, receive->peer);
}

static bool awaits_any_source(const ompi_request_t *request)
{
    const ob1_receive_t *receive = (const ob1_receive_t *)request;
    return receive->is_posted && receive->entry.source == MPI_ANY_SOURCE;
}

static const ompi_request_ops_t ops = {
    .start = start, .release = release, .awaits_any_source = awaits_any_source, .cancel = cancel, .explain = explain};

/* The buffer has been taken for host memory so far. */
static OPAL_ALWAYS_INLINE void find_kind(ob1_receive_t *receive, const ompi_comm_t *comm)
{
    if (ompi_may_be_on_device(&comm->is_asserted_host)) {
        opal_buffer_find_kind(&receive->data);
        receive->base.vci = comm->vci;
        receive->device_write = NULL;
    }
}

/* The pool must not be empty. */
static OPAL_ALWAYS_INLINE ob1_receive_t *take_receive(ompi_data_t data, int source, int tag, ompi_comm_t *comm)
{
    opal_buffer_t buffer = ompi_data_buffer(data);
    ob1_receive_t *receive = ob1_pool_take(&ob1_vci(comm->vci)->free_receives, comm);
    opal_buffer_assign(&receive->data, buffer);
    receive->held_type = ob1_hold_type(&buffer, data.type);
    receive->is_blocking = false;
    receive->entry.source = source;
    receive->entry.tag = tag;
    return receive;
}

static OPAL_ALWAYS_INLINE ob1_receive_t *new_receive(ompi_data_t data, int source, int tag, ompi_comm_t *comm)
{
    ompi_request_t **pool = &ob1_vci(comm->vci)->free_receives;
    if (OPAL_UNLIKELY(!*pool))
        *pool = ob1_pool_grow(comm->vci, sizeof(ob1_receive_t), &ops);

    ob1_receive_t *receive = take_receive(data, source, tag, comm);
    find_kind(receive, comm);
    return receive;
}

ompi_request_t *ob1_recv_request(const ompi_data_t *data, int source, int tag, ompi_comm_t *comm)
{
    return &new_receive(*data, source, tag, comm)->base;
}

static OPAL_NOINLINE int irecv_in_general(void *buffer, int64_t count, ompi_datatype_t *type, int source, int tag,
                                          ompi_comm_t *comm, ompi_request_t **request)
{
    opal_vci_t *vci = comm->vci;
    opal_lock(&vci->lock);

    ob1_receive_t *receive = new_receive((ompi_data_t){buffer, count, type}, source, tag, comm);
    *request = &receive->base;
    ompi_request_activate(&receive->base);
    start(&receive->base);

    opal_unlock(&vci->lock);
    return MPI_SUCCESS;
}

/* The usual case only appends a pooled request to the queue. It makes no call, and so has no registers to save. */
int ob1_irecv(void *buffer, int64_t count, ompi_datatype_t *type, int source, int tag, ompi_comm_t *comm,
              ompi_request_t **request)
{
    opal_lock_t *lock = &comm->vci->lock;
    if (OPAL_UNLIKELY(source == MPI_PROC_NULL || comm->ft || ompi_may_be_on_device(&comm->is_asserted_host) ||
                      !opal_lock_by_bias(lock)))
        return irecv_in_general(buffer, count, type, source, tag, comm, request);

    ob1_context_t *context = ob1_context_of(comm);
    if (OPAL_UNLIKELY(!type->dense || count * type->map.size >= OPAL_OVERLAP_MIN_BYTES ||
                      !ob1_vci(comm->vci)->free_receives || ob1_queue_is_hashed(&context->posted) ||
                      !ob1_queue_is_empty(&context->unexpected))) {
        opal_unlock_by_bias(lock);
        return irecv_in_general(buffer, count, type, source, tag, comm, request);
    }

    ob1_receive_t *receive = take_receive((ompi_data_t){buffer, count, type}, source, tag, comm);
    receive->is_posted = true;
    ob1_queue_append_unhashed(&context->posted, &receive->entry);
    *request = &receive->base;
    ompi_request_activate(&receive->base);

    opal_unlock_by_bias(lock);
    return MPI_SUCCESS;
}

/* The request lives on the stack, and only the fields that a receive reads are set. */
int ob1_recv(void *buffer, int64_t count, ompi_datatype_t *type, int source, int tag, ompi_comm_t *comm,
             MPI_Status *status)
{
    opal_vci_t *vci = comm->vci;
    ob1_receive_t receive;
    ompi_request_activate(&receive.base);
    receive.base.ops = NULL;
    receive.base.comm = comm;
    receive.base.on_complete = NULL;
    receive.is_blocking = true;
    opal_buffer_assign(&receive.data, ompi_data_buffer((ompi_data_t){buffer, count, type}));
    receive.entry.source = source;
    receive.entry.tag = tag;
    find_kind(&receive, comm);
    ompi_retain(type); /* Another thread may free it meanwhile. */

    opal_lock(&vci->lock);
    post(&receive);
    opal_unlock(&vci->lock);
    OPAL_WAIT_FOR(OMPI_AWAITS_REQUEST, &receive.base, vci, NULL, ompi_request_is_complete(&receive.base));

    ompi_datatype_release(type);
    ompi_status_fill(status, receive.base.source, receive.base.tag, receive.base.bytes, false);
    if (OPAL_UNLIKELY(receive.base.error))
        explain(&receive.base);
    return receive.base.error;
}

bool ob1_probe(int source, int tag, ompi_comm_t *comm, MPI_Status *status, ompi_message_t **taken)
{
    opal_assert(opal_lock_is_held(&comm->vci->lock));
    if (OPAL_UNLIKELY(comm->ft) && comm->ft->revoked)
        return false;

    ob1_message_t *message = ob1_match_message(ob1_context_of(comm), source, tag);
    if (!message)
        return false;
    ompi_status_fill(status, message->entry.source, message->entry.tag, message->header.size, false);
    if (OPAL_UNLIKELY(message->header.clock))
        ob1_config.observer->merge_clock(message->header.clock);

    if (taken) {
        ob1_message_dequeue(message);
        ompi_object_register(&message->base, OMPI_KIND_MESSAGE);
        message->base.comm = comm;
        comm->holds++;
        *taken = &message->base;
    }
    return true;
}

ompi_request_t *ob1_recv_message(const ompi_data_t *data, ompi_message_t *message)
{
    ob1_receive_t *receive = new_receive(*data, MPI_ANY_SOURCE, MPI_ANY_TAG, message->comm);
    show_waiting_message((ob1_message_t *)message, message->comm);
    ompi_comm_release_locked(message->comm);
    ompi_object_unregister(message);

    ompi_request_activate(&receive->base);
    ob1_offer_overlap(receive->data.size, receive->entry.tag);
    ob1_receive_unexpected(receive, (ob1_message_t *)message);
    return &receive->base;
}
