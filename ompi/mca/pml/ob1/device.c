/*
 * A receive into device memory. Its protocol is that of any other, but the bytes go to a staging (opal/staging), and
 * the request completes only once the device has them all.
 */
#include "ompi/mca/pml/ob1/receive.h"

#include "ompi/mca/pml/ob1/ob1.h"

typedef struct ob1_device_write {
    opal_staging_t *staging;
    ob1_receive_t *receive;
    opal_progress_callback_t progress; /* It is registered once the last byte has come. */
} device_write_t;

/* A handler cannot leave a fragment for later. So if the device falls behind the transport, this waits for it. */
void ob1_device_store(ob1_receive_t *receive, const void *payload, size_t length)
{
    if (length == 0)
        return;
    if (!receive->device_write) {
        receive->device_write = opal_alloc(1, sizeof *receive->device_write);
        receive->device_write->staging = opal_staging_open(&receive->data, 0, receive->base.bytes, true);
        receive->device_write->receive = receive;
    }

    opal_staging_write_all(receive->device_write->staging, payload, length);
}

static bool complete_once_written(opal_progress_callback_t *progress, bool armed OPAL_UNUSED)
{
    device_write_t *write = OPAL_CONTAINER_OF(progress, device_write_t, progress);
    if (!opal_staging_is_idle(write->staging))
        return false;

    ob1_receive_t *receive = write->receive;
    receive->device_failure = opal_staging_close(write->staging);
    receive->device_write = NULL;
    if (receive->device_failure && !receive->base.error)
        receive->base.error = MPI_ERR_BUFFER;

    opal_progress_unregister(progress);
    free(write);
    ob1_vci(receive->base.vci)->device_writes--;
    ompi_request_complete(&receive->base);
    return true;
}

bool ob1_device_complete(ob1_receive_t *receive)
{
    device_write_t *write = receive->device_write;
    if (!write) {
        ompi_request_complete(&receive->base);
        return false;
    }

    write->progress.poll = complete_once_written;
    opal_progress_register(receive->base.vci, &write->progress);
    ob1_vci(receive->base.vci)->device_writes++;
    return false;
}
