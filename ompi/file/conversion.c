/* A conversion function of the program gets a copy of device memory on the host, and runs on one of its threads. */
#include "ompi/file/conversion.h"

#include "ompi/datatype/device.h"
#include "opal/progress/wait.h"
#include "opal/util/text.h"

static int convert_here(ompi_conversion_t *conversion, ompi_data_t data)
{
    if (conversion->write)
        return ompi_datarep_encode(conversion->datarep, data, conversion->stored);
    return ompi_datarep_decode(conversion->datarep, data, conversion->stored, &conversion->length);
}

typedef struct {
    opal_callback_t callback;
    ompi_conversion_t *conversion;
    ompi_data_t data;
    int rc;
    char *failure; /* The error's message, which the other thread has recorded. */
    atomic_bool is_done;
} deferred_t;

static void run_deferred(opal_callback_t *callback)
{
    deferred_t *deferred = OPAL_CONTAINER_OF(callback, deferred_t, callback);
    deferred->rc = convert_here(deferred->conversion, deferred->data);
    if (deferred->rc != MPI_SUCCESS)
        deferred->failure = opal_strdup(opal_last_error());
    deferred->is_done = true;
    opal_wake_unlocked();
}

static int convert_in_program(ompi_conversion_t *conversion, ompi_data_t data, opal_vci_t *vci)
{
    deferred_t deferred = {.callback.run = run_deferred, .conversion = conversion, .data = data};
    opal_callback_defer(&deferred.callback);
    OPAL_WAIT_UNTIL(vci, deferred.is_done);
    if (deferred.failure)
        opal_record_error("%s", deferred.failure);
    free(deferred.failure);
    return deferred.rc;
}

int ompi_file_convert(ompi_conversion_t *conversion, opal_vci_t *workers_vci)
{
    if (conversion->datarep->kind != OMPI_DATAREP_USER || !conversion->is_on_device)
        return convert_here(conversion, conversion->data);

    ompi_on_host_t on_host;
    int rc = ompi_bring_to_host(conversion->data, &on_host);
    if (rc == MPI_SUCCESS && workers_vci)
        rc = convert_in_program(conversion, on_host.data, workers_vci);
    else if (rc == MPI_SUCCESS)
        rc = convert_here(conversion, on_host.data);
    if (rc == MPI_SUCCESS && !conversion->write)
        rc = ompi_program_copy(conversion->data, on_host.data);
    free(on_host.allocation);
    return rc;
}
