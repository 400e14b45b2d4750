/* Makes a descriptor for a range of a buffer with gaps. */
#include "opal/datatype/vectors.h"

static bool takes_every_child(const opal_dataloop_t *child OPAL_UNUSED, size_t count OPAL_UNUSED)
{
    return true;
}

opal_buffer_t opal_buffer_part(const opal_buffer_t *buffer, size_t offset, size_t length)
{
    opal_assert(offset + length <= buffer->size);
    if (opal_buffer_is_contiguous(buffer))
        return opal_buffer_range(buffer, offset, length);

    if (length == buffer->size) {
        atomic_fetch_add_explicit(&buffer->dataloop->references, 1, memory_order_relaxed);
        return *buffer;
    }

    opal_vector_t whole = opal_buffer_vector(buffer);
    opal_dataloop_t *part = opal_dataloop_new(0);
    while (part->size < length) {
        opal_vector_t next = opal_vector_at(&whole, offset + part->size, length - part->size, takes_every_child);
        opal_dataloop_t alone = {.size = next.count * next.size, .vector_count = 1, .vectors = &next};
        opal_dataloop_append(part, 0, 1, 0, &alone);
    }
    return (opal_buffer_t){.base = buffer->base, .size = length, .dataloop = part, .kind = buffer->kind};
}
