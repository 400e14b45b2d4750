/*
 * A broadcast or a reduction goes through its buffers in order. Step i reads the fragments i - 1 and i of its input,
 * and writes only the fragments from i - lag to i of its output. So it needs only a sliding window of each in host
 * memory. Its descriptors are moved so that the bytes in the windows have their usual offsets.
 *
 *   device --staging--> [ input window ] --the steps--> [ output window ] --staging--> device
 *
 * An exchange works on all its blocks at once, so its one fragment is the whole buffer.
 */
#include "ompi/mca/coll/sm/device.h"

#include "ompi/mca/coll/sm/tree.h"
#include "opal/staging/staging.h"

/* A window has room for so many times the bytes that are in use, so that few are copied again when it slides. */
enum { WINDOW_FACTOR = 4 };

typedef struct {
    opal_staging_t *staging; /* It is NULL unless the rank uses the buffer, and that is in device memory. */
    opal_buffer_t original;
    opal_buffer_t *descriptor; /* The operation's. */
    char *memory;
    size_t capacity;
    size_t start; /* The offset of the byte at `memory`. */
    size_t moved; /* The bytes that the staging has given or taken. */
} window_t;

struct coll_sm_device {
    coll_sm_operation_t *operation;
    const ompi_coll_t *original_call;
    ompi_coll_t call;
    size_t fragment, lag;
    window_t input, output;

    /* These serve the end. */
    ompi_external_t *external;
    opal_progress_callback_t progress;
};

static bool is_exchange(const ompi_coll_t *call)
{
    return call->kind == OMPI_ALLGATHER || call->kind == OMPI_ALLTOALL || call->kind == OMPI_REDUCE_SCATTER;
}

static size_t fragment_of(const coll_sm_t *sm, const coll_sm_operation_t *operation)
{
    if (is_exchange(operation->call))
        return OPAL_MAX(operation->input.size, operation->output.size);
    bool has_own_fragments = operation->call->op && !sm->tree && operation->total > COLL_SM_SLOT_MAX;
    return has_own_fragments ? operation->fragment : COLL_SM_SLOT_MAX;
}

static void open_window(const coll_sm_device_t *device, window_t *window, opal_buffer_t *descriptor, bool to_device)
{
    opal_buffer_t buffer = *descriptor;
    opal_buffer_find_kind(&buffer);
    if (buffer.kind == OPAL_MEMORY_HOST)
        return;

    window->staging = opal_staging_open(&buffer, 0, buffer.size, to_device);
    window->original = *descriptor;
    window->descriptor = descriptor;
    window->capacity = OPAL_MIN(buffer.size, WINDOW_FACTOR * (device->lag + 1) * device->fragment);
    window->memory = opal_realloc(NULL, window->capacity, 1);
    *descriptor = opal_buffer_of_bytes(window->memory, buffer.size);
}

coll_sm_device_t *coll_sm_device_begin(const coll_sm_t *sm, coll_sm_operation_t *operation)
{
    const ompi_coll_t *call = operation->call;
    if (call->kind == OMPI_BARRIER)
        return NULL;

    coll_sm_device_t *device = opal_alloc(1, sizeof *device);
    device->operation = operation;
    device->original_call = call;
    device->fragment = fragment_of(sm, operation);
    device->lag = sm->tree ? (size_t)(1 + sm->tree->level_count + sm->tree->relay_count) : 2;

    bool is_root = sm->rank == call->root;
    if (call->kind != OMPI_BCAST || is_root)
        open_window(device, &device->input, &operation->input, false);
    if (call->kind == OMPI_BCAST ? !is_root : call->kind != OMPI_REDUCE || is_root)
        open_window(device, &device->output, &operation->output, true);
    if (!device->input.staging && !device->output.staging) {
        free(device);
        return NULL;
    }

    /* An exchange copies the rank's own block by the call's arguments, and the window needs it even in place. */
    if (device->output.staging && is_exchange(call)) {
        device->call = *call;
        device->call.in_place = false;
        device->call.receive.data = ompi_bytes(device->output.memory, ompi_data_size(call->receive.data));
        operation->call = &device->call;
    }
    return device;
}

/* The offset of a fragment. That of one before the first is 0, and that of one after the last is the size. */
static size_t offset_of(const coll_sm_device_t *device, const window_t *window, size_t index, size_t back)
{
    return index < back ? 0 : OPAL_MIN((index - back) * device->fragment, window->original.size);
}

/* Makes room for the bytes up to `end`, and keeps those from `from` on. */
static void slide(window_t *window, size_t from, size_t end)
{
    if (end <= window->start + window->capacity)
        return;
    opal_assert(from >= window->start && end - from <= window->capacity);
    size_t dropped = from - window->start;
    memmove(window->memory, window->memory + dropped, window->capacity - dropped);
    window->start = from;
    *window->descriptor = opal_buffer_of_bytes(opal_displace(window->memory, -(int64_t)from), window->original.size);
}

/* Each of these returns whether the bytes up to `end` have been moved. Output that cannot be written is dropped. */
static bool fill(window_t *input, size_t end)
{
    input->moved +=
        opal_staging_take(input->staging, input->moved, input->descriptor, input->moved, end - input->moved);
    return input->moved == end;
}

static bool drain(window_t *output, size_t end)
{
    output->moved += opal_staging_write(output->staging, output->descriptor, output->moved, end - output->moved);
    return output->moved == end || opal_staging_failure(output->staging);
}

coll_sm_device_state_t coll_sm_device_prepare_step(coll_sm_device_t *device, size_t index)
{
    if (is_exchange(device->original_call))
        index = 0;

    window_t *output = &device->output;
    if (output->staging) {
        size_t finished = offset_of(device, output, index, device->lag);
        if (!drain(output, finished))
            return COLL_SM_DEVICE_BUSY;
        slide(output, finished, offset_of(device, output, index + 1, 0));
    }

    window_t *input = &device->input;
    if (input->staging) {
        size_t end = offset_of(device, input, index + 1, 0);
        slide(input, offset_of(device, input, index, 1), end);
        if (!fill(input, end))
            return opal_staging_failure(input->staging) ? COLL_SM_DEVICE_FAILED : COLL_SM_DEVICE_BUSY;
    }
    return COLL_SM_DEVICE_READY;
}

/* Returns the device's error if it has had one, and otherwise `error`. */
static int close_window(const window_t *window, int error)
{
    if (!window->staging)
        return error;
    const char *failure = opal_staging_close(window->staging);
    *window->descriptor = window->original;
    free(window->memory);
    return failure ? ompi_fail(MPI_ERR_BUFFER, "%s", failure) : error;
}

static void finish(coll_sm_device_t *device, int error)
{
    error = close_window(&device->output, error);
    error = close_window(&device->input, error);
    device->operation->call = device->original_call;
    ompi_external_finish(device->external, error);
    free(device);
}

static bool finish_once_written(opal_progress_callback_t *progress, bool armed OPAL_UNUSED)
{
    coll_sm_device_t *device = OPAL_CONTAINER_OF(progress, coll_sm_device_t, progress);
    window_t *output = &device->output;
    size_t moved = output->moved;
    if (!drain(output, output->original.size) || !opal_staging_is_idle(output->staging))
        return output->moved != moved;

    opal_progress_unregister(progress);
    finish(device, MPI_SUCCESS);
    return true;
}

void coll_sm_device_end(coll_sm_device_t *device, ompi_external_t *external, int error)
{
    device->external = external;
    if (error || !device->output.staging) {
        finish(device, error);
        return;
    }
    device->progress.poll = finish_once_written;
    opal_progress_register(external->schedule->request.vci, &device->progress);
}
