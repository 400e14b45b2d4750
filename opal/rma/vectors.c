/* Flattens a range of a dataloop into vectors of contiguous blocks, which a request can carry to its target. */
#include "opal/rma/protocol.h"

#include "opal/datatype/vectors.h"

size_t rma_list_vectors(const opal_rma_access_t *access, size_t start, size_t *length, size_t unit,
                        rma_vector_t vectors[RMA_VECTORS_MAX])
{
    const opal_buffer_t *remote = &access->remote;
    opal_vector_t whole = opal_buffer_vector(remote);

    size_t count = 0;
    size_t listed = 0;
    while (count < RMA_VECTORS_MAX && listed < *length) {
        opal_vector_t flat = opal_vector_at(&whole, start + listed, *length - listed, NULL);
        rma_vector_t vector = {.offset = opal_rma_offset_of(remote) + (uint64_t)flat.displacement,
                               .stride = (uint64_t)flat.stride,
                               .count = flat.count,
                               .size = flat.size};
        vectors[count] = rma_vector_convert(vector);
        count++;
        listed += vector.count * vector.size;
    }

    /*
     * The vectors may have run out inside an element that has a gap, such as MPI_SHORT_INT. The list is then made
     * again, for the whole elements alone.
     */
    *length = listed - listed % unit;
    if (*length != listed)
        return rma_list_vectors(access, start, length, unit, vectors);
    return count;
}
