/* Describes any range of a buffer's packed bytes as vectors, for code that does not copy them with the processor. */
#ifndef OPAL_DATATYPE_VECTORS_H
#define OPAL_DATATYPE_VECTORS_H

#include "opal/datatype/buffer.h"

/* The whole of a buffer that is not empty, as one vector from its base. That borrows the buffer's dataloop. */
static inline opal_vector_t opal_buffer_vector(const opal_buffer_t *buffer)
{
    if (!buffer->dataloop)
        return (opal_vector_t){.count = 1, .size = buffer->size};
    size_t items = (buffer->size - 1) / buffer->dataloop->size + 1;
    return opal_dataloop_repeat(buffer->dataloop, items, buffer->extent);
}

/* Whether the caller of opal_vector_at wants so many whole copies of a child as one vector. */
typedef bool opal_takes_child_t(const opal_dataloop_t *child, size_t count);

/*
 * The longest vector that starts at the packed byte `offset` of `vector` and has at most `most` bytes. It has a child
 * only if `takes_child`, which may be NULL, says so. The displacement is summed without sign, so it may wrap around.
 */
static OPAL_ALWAYS_INLINE opal_vector_t opal_vector_at(const opal_vector_t *vector, size_t offset, size_t most,
                                                       opal_takes_child_t *takes_child)
{
    uint64_t displacement = 0;
    for (;;) {
        size_t block = offset / vector->size;
        offset %= vector->size;
        displacement += (uint64_t)vector->displacement + block * (uint64_t)vector->stride;
        size_t count = offset == 0 ? OPAL_MIN(vector->count - block, most / vector->size) : 0;

        if (count > 0 && (!vector->child || (takes_child && takes_child(vector->child, count))))
            return (opal_vector_t){.displacement = (int64_t)displacement,
                                   .stride = vector->stride,
                                   .count = count,
                                   .size = vector->size,
                                   .child = vector->child};
        if (!vector->child)
            return (opal_vector_t){.displacement = (int64_t)(displacement + offset),
                                   .count = 1,
                                   .size = OPAL_MIN(vector->size - offset, most)};

        vector = opal_dataloop_find(vector->child, offset);
        offset -= vector->start;
    }
}

/* Is opal_buffer_range for any buffer. The caller releases the result's dataloop. */
OPAL_API opal_buffer_t opal_buffer_part(const opal_buffer_t *buffer, size_t offset, size_t length);

#endif
