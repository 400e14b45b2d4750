/*
 * MPI_Sendrecv and its kin. An exchange is one request that is made of two, and completes when both have. If the send
 * fails, a receive that is still unmatched ends with it, since its message may be the answer to that send.
 */
#include "ompi/mca/pml/pml.h"

#include "ompi/datatype/device.h"

typedef struct {
    ompi_request_t request;
    ompi_request_t *receive, *send;
    int source, dest;
    bool is_received;
    int pending; /* How many of the two are not complete. */
    void *copy;  /* If the receive replaces what is sent: the host memory that one of the two uses instead; or NULL. */

    /* A buffer on a device is sent as it is, and gets the message from `copy` once both are complete. */
    opal_buffer_t device;
    ompi_datatype_t *device_type; /* It is NULL for any other exchange. */
    opal_device_copy_t replacement;
    const char *device_failure;
} exchange_t;

static void on_replaced(opal_device_copy_t *replacement, const char *failure)
{
    exchange_t *exchange = OPAL_CONTAINER_OF(replacement, exchange_t, replacement);
    exchange->device_failure = failure;
    if (failure)
        exchange->request.error = MPI_ERR_BUFFER;
    ompi_request_complete(&exchange->request);
}

static void half_done(ompi_request_t *half)
{
    exchange_t *exchange = half->owner;
    opal_assert(exchange->pending > 0);
    exchange->pending--;
    if (half == exchange->receive)
        exchange->is_received = true;
    if (exchange->pending > 0) {
        if (half == exchange->send && half->error)
            ompi_pml.withdraw(exchange->receive, half->error);
        return;
    }

    exchange->request.source = exchange->receive->source;
    exchange->request.tag = exchange->receive->tag;
    exchange->request.bytes = exchange->receive->bytes;
    exchange->request.cancelled = exchange->receive->cancelled;
    exchange->request.error = exchange->send->error ? exchange->send->error : exchange->receive->error;

    const ompi_request_t *receive = exchange->receive;
    if (exchange->device_type && !receive->cancelled && (!receive->error || receive->error == MPI_ERR_TRUNCATE)) {
        opal_buffer_t message = opal_buffer_of_bytes(exchange->copy, receive->bytes);
        opal_device_copy_start(&exchange->replacement, receive->vci, &exchange->device, &message, on_replaced);
    } else {
        ompi_request_complete(&exchange->request);
    }
}

static void release(ompi_request_t *request)
{
    exchange_t *exchange = (exchange_t *)request;
    exchange->send->ops->release(exchange->send);
    exchange->receive->ops->release(exchange->receive);
    free(exchange->copy);
    ompi_datatype_release(exchange->device_type);
    ompi_object_delete(exchange);
}

/* The status says only whether the receive was cancelled. So if that has matched already, the send must go on too. */
static int cancel(ompi_request_t *request)
{
    exchange_t *exchange = (exchange_t *)request;
    int rc = exchange->receive->ops->cancel(exchange->receive);
    if (rc || !exchange->receive->cancelled)
        return rc;
    return exchange->send->ops->cancel(exchange->send);
}

static void explain(const ompi_request_t *request)
{
    const exchange_t *exchange = (const exchange_t *)request;
    const ompi_request_t *failed = exchange->send->error ? exchange->send : exchange->receive;
    if (exchange->device_failure)
        opal_record_error("%s", exchange->device_failure);
    else
        failed->ops->explain(failed);
}

static int awaited_rank(const ompi_request_t *request, const ompi_comm_t **comm)
{
    const exchange_t *exchange = (const exchange_t *)request;
    *comm = request->comm;
    return exchange->is_received ? exchange->dest : exchange->source;
}

/* Makes an exchange of that send and a new receive. It starts the receive, and leaves the send as it is. */
static exchange_t *make_exchange(ompi_request_t *send, int dest, ompi_data_t data, int source, int tag,
                                 ompi_comm_t *comm)
{
    static const ompi_request_ops_t ops = {
        .release = release, .awaited_rank = awaited_rank, .cancel = cancel, .explain = explain};
    opal_assert(opal_lock_is_held(&comm->vci->lock));

    exchange_t *exchange = opal_alloc(1, sizeof *exchange);
    ompi_request_init(&exchange->request, &ops, comm->vci, comm);
    ompi_request_activate(&exchange->request);
    exchange->pending = 2;
    exchange->source = source;
    exchange->dest = dest;
    exchange->send = send;
    send->on_complete = half_done;
    send->owner = exchange;

    exchange->receive = ompi_pml.recv_request(&data, source, tag, comm);
    exchange->receive->on_complete = half_done;
    exchange->receive->owner = exchange;
    ompi_request_start(exchange->receive);
    return exchange;
}

/* For a send that has started. It may complete before we have the lock, and then does not call half_done itself. */
static OPAL_NOINLINE int receive_beside(ompi_request_t *send, int dest, ompi_data_t data, int source, int tag,
                                        ompi_comm_t *comm, MPI_Status *status)
{
    opal_lock(&comm->vci->lock);
    exchange_t *exchange = make_exchange(send, dest, data, source, tag, comm);
    if (ompi_request_is_complete(send))
        half_done(send);
    opal_unlock(&comm->vci->lock);
    return ompi_request_await(&exchange->request, status);
}

int ompi_sendrecv(const void *sendbuf, int64_t sendcount, ompi_datatype_t *sendtype, int dest, int sendtag,
                  void *recvbuf, int64_t recvcount, ompi_datatype_t *recvtype, int source, int recvtag,
                  ompi_comm_t *comm, MPI_Status *status)
{
    ompi_request_t *send;
    ompi_pml.isend(sendbuf, sendcount, sendtype, dest, sendtag, comm, &send);

    /* An exchange is needed only if the send may yet fail. A receive from the same peer then fails by itself. */
    bool is_sent = ompi_request_is_complete(send);
    if (!is_sent && source != dest)
        return receive_beside(send, dest, (ompi_data_t){recvbuf, recvcount, recvtype}, source, recvtag, comm, status);
    if (is_sent && send->error)
        return ompi_request_await(send, NULL);

    int received = ompi_pml.recv(recvbuf, recvcount, recvtype, source, recvtag, comm, status);
    int sent = ompi_request_await(send, NULL);
    return sent ? sent : received;
}

/* The caller frees the copy's buffer. The extra byte keeps an empty copy from looking like a failure. */
static int allocate_copy(ompi_data_t data, ompi_data_t *copy)
{
    *copy = ompi_bytes(malloc(ompi_data_size(data) + 1), ompi_data_size(data));
    if (!copy->buffer)
        return ompi_fail(MPI_ERR_NO_MEM, "cannot allocate %zu bytes for a copy of buf", ompi_data_size(data));
    return MPI_SUCCESS;
}

int ompi_sendrecv_replace(void *buf, int64_t count, ompi_datatype_t *datatype, int dest, int sendtag, int source,
                          int recvtag, ompi_comm_t *comm, MPI_Status *status)
{
    ompi_data_t data = {buf, count, datatype};
    ompi_data_t copy;
    int rc = allocate_copy(data, &copy);
    if (rc == MPI_SUCCESS)
        rc = ompi_program_copy(copy, data);
    if (rc == MPI_SUCCESS)
        rc = ompi_sendrecv(copy.buffer, copy.count, copy.type, dest, sendtag, buf, count, datatype, source, recvtag,
                           comm, status);
    free(copy.buffer);
    return rc;
}

int ompi_isendrecv(const void *sendbuf, int64_t sendcount, ompi_datatype_t *sendtype, int dest, int sendtag,
                   void *recvbuf, int64_t recvcount, ompi_datatype_t *recvtype, int source, int recvtag,
                   ompi_comm_t *comm, ompi_request_t **request)
{
    opal_lock(&comm->vci->lock);
    ompi_request_t *send =
        ompi_pml.send_request(&(ompi_data_t){(void *)sendbuf, sendcount, sendtype}, dest, sendtag, false, comm);
    exchange_t *exchange =
        make_exchange(send, dest, (ompi_data_t){recvbuf, recvcount, recvtype}, source, recvtag, comm);
    *request = &exchange->request;
    ompi_request_start(send);
    opal_unlock(&comm->vci->lock);
    return MPI_SUCCESS;
}

int ompi_isendrecv_replace(void *buf, int64_t count, ompi_datatype_t *datatype, int dest, int sendtag, int source,
                           int recvtag, ompi_comm_t *comm, ompi_request_t **request)
{
    ompi_data_t data = {buf, count, datatype};
    ompi_data_t copy;
    int rc = allocate_copy(data, &copy);
    if (rc != MPI_SUCCESS)
        return rc;
    opal_buffer_t buffer = ompi_program_buffer(data, &comm->is_asserted_host);
    bool is_on_device = buffer.kind == OPAL_MEMORY_DEVICE;
    if (!is_on_device)
        ompi_data_copy(copy, data);

    opal_lock(&comm->vci->lock);
    ompi_request_t *send = ompi_pml.send_request(is_on_device ? &data : &copy, dest, sendtag, false, comm);
    exchange_t *exchange = make_exchange(send, dest, is_on_device ? copy : data, source, recvtag, comm);
    exchange->copy = copy.buffer;
    if (is_on_device) {
        exchange->device = buffer;
        exchange->device_type = ompi_retain(datatype);
    }
    *request = &exchange->request;
    ompi_request_start(send);
    opal_unlock(&comm->vci->lock);
    return MPI_SUCCESS;
}
