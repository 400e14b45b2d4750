/* Copies whole buffers to and from device memory. From one device buffer to another, the bytes pass the host. */
#include "opal/staging/staging.h"

#include "opal/util/report.h"

/* The offsets are into the buffers. That of a buffer in host memory is 0. */
static void begin(opal_device_copy_t *copy, const opal_buffer_t *to, size_t to_offset, const opal_buffer_t *from,
                  size_t from_offset, size_t length)
{
    bool reads = from->kind == OPAL_MEMORY_DEVICE;
    bool writes = to->kind == OPAL_MEMORY_DEVICE;
    opal_assert(reads || writes);
    copy->reader = reads ? opal_staging_open(from, from_offset, length, false) : NULL;
    copy->writer = writes ? opal_staging_open(to, to_offset, length, true) : NULL;
    copy->host = reads ? *to : *from;
    copy->position = 0;
    copy->length = length;
}

static void move_bytes(opal_device_copy_t *copy)
{
    size_t moved = 1;
    while (moved > 0 && copy->position < copy->length) {
        size_t rest = copy->length - copy->position;
        if (!copy->reader) {
            moved = opal_staging_write(copy->writer, &copy->host, copy->position, rest);
        } else if (!copy->writer) {
            moved = opal_staging_take(copy->reader, copy->position, &copy->host, copy->position, rest);
        } else {
            opal_buffer_t piece = opal_staging_read(copy->reader, copy->position);
            moved = opal_staging_write(copy->writer, &piece, 0, piece.size);
        }
        copy->position += moved;
    }
}

static bool has_failed(const opal_staging_t *staging)
{
    return staging && opal_staging_failure(staging);
}

/* Does what it can now, and returns whether the copy is over. */
static bool advance(opal_device_copy_t *copy)
{
    move_bytes(copy);
    if (has_failed(copy->reader) || has_failed(copy->writer))
        return true;
    return copy->position == copy->length && (!copy->writer || opal_staging_is_idle(copy->writer));
}

static const char *end(const opal_device_copy_t *copy)
{
    const char *read_failure = copy->reader ? opal_staging_close(copy->reader) : NULL;
    const char *write_failure = copy->writer ? opal_staging_close(copy->writer) : NULL;
    return read_failure ? read_failure : write_failure;
}

static bool poll_copy(opal_progress_callback_t *progress, bool armed OPAL_UNUSED)
{
    opal_device_copy_t *copy = OPAL_CONTAINER_OF(progress, opal_device_copy_t, progress);
    size_t position = copy->position;
    if (!advance(copy))
        return copy->position != position;

    opal_progress_unregister(progress);
    copy->done(copy, end(copy));
    return true;
}

void opal_device_copy_start(opal_device_copy_t *copy, opal_vci_t *vci, const opal_buffer_t *to,
                            const opal_buffer_t *from, opal_device_copy_done_t *done)
{
    begin(copy, to, 0, from, 0, OPAL_MIN(to->size, from->size));
    copy->done = done;
    copy->progress = (opal_progress_callback_t){.poll = poll_copy};
    opal_progress_register(vci, &copy->progress);
    move_bytes(copy);
}

static int wait_for_copy(opal_device_copy_t *copy)
{
    while (!advance(copy)) {
        if (copy->reader)
            opal_staging_wait(copy->reader);
        if (copy->writer)
            opal_staging_wait(copy->writer);
    }

    const char *failure = end(copy);
    return failure ? opal_fail("%s", failure) : OPAL_SUCCESS;
}

int opal_device_pack(const opal_buffer_t *buffer, size_t offset, void *packed, size_t length)
{
    if (buffer->kind == OPAL_MEMORY_HOST) {
        opal_pack(buffer, offset, packed, length);
        return OPAL_SUCCESS;
    }

    opal_device_copy_t copy;
    opal_buffer_t host = opal_buffer_of_bytes(packed, length);
    begin(&copy, &host, 0, buffer, offset, length);
    return wait_for_copy(&copy);
}

int opal_device_unpack(const opal_buffer_t *buffer, size_t offset, const void *packed, size_t length)
{
    if (buffer->kind == OPAL_MEMORY_HOST) {
        opal_unpack(buffer, offset, packed, length);
        return OPAL_SUCCESS;
    }

    opal_device_copy_t copy;
    opal_buffer_t host = opal_buffer_of_bytes(packed, length);
    begin(&copy, buffer, offset, &host, 0, length);
    return wait_for_copy(&copy);
}

int opal_device_copy(const opal_buffer_t *to, const opal_buffer_t *from, size_t length)
{
    if (to->kind == OPAL_MEMORY_HOST && from->kind == OPAL_MEMORY_HOST) {
        opal_buffer_copy(to, from, length);
        return OPAL_SUCCESS;
    }

    opal_device_copy_t copy;
    begin(&copy, to, 0, from, 0, length);
    return wait_for_copy(&copy);
}
