/*
 * Remote memory access by active messages.
 *
 *   origin                                      target
 *   REQUEST(header, offset, origin's data) -->  checks that the bytes lie in the region, and applies the operation
 *                                          <--  REFUSAL(region), if they do not
 *   unpacks the result                     <--  REPLY(length, old contents), if the operation fetches
 *
 * A long access is several requests. The target serves requests in order and replies in order, so a reply needs no
 * sequence number, and confirms all the requests before it. A put therefore costs one message and no acknowledgement.
 * A flush sends a get of no bytes, and waits for the reply.
 *
 *             first word                       second word            payload
 *   REQUEST   rma_header_t                     offset in the region   the origin's data
 *             ... if it is noncontiguous       count of vectors       the vectors, then the origin's data
 *   REPLY     the bytes that it answers for    unused                 their old contents, or nothing if refused
 *   REFUSAL   unused                           the region's id        nothing
 */
#ifndef OPAL_RMA_PROTOCOL_H
#define OPAL_RMA_PROTOCOL_H

#include "opal/mca/btl/endpoint.h"
#include "opal/rma/access.h"

enum { RMA_AM_REQUEST = OPAL_AM_RMA, RMA_AM_REPLY, RMA_AM_REFUSAL };

enum {
    RMA_REQUEST_LENGTH_MAX = 64 << 10, /* Bytes of the target that one request covers. */
    RMA_VECTORS_MAX = 64,              /* Vectors in one request. */
    RMA_REGION_IDS = 1 << 20,
    RMA_LABELLED_REGION = 0, /* No region has this id. A request for it has a region's label in place of an offset. */
};

typedef struct {
    opal_rma_operation_t operation;
    bool noncontiguous;
    uint32_t length; /* Bytes of the target. */
    uint32_t region;
} rma_header_t;

/* The lowest bit of each field in the header's word. The action is in the lowest byte. */
enum {
    RMA_NUMBER_SHIFT = 8,
    RMA_UNIT_SHIFT = 16,
    RMA_FETCHES_SHIFT = 24,
    RMA_NONCONTIGUOUS_SHIFT = 25,
    RMA_LENGTH_SHIFT = 26,
    RMA_REGION_SHIFT = 44,
    RMA_LENGTH_MASK = (1 << (RMA_REGION_SHIFT - RMA_LENGTH_SHIFT)) - 1,
};
_Static_assert(RMA_REQUEST_LENGTH_MAX <= (int)RMA_LENGTH_MASK, "a request's length fits its field");
_Static_assert(RMA_REGION_IDS == 1 << (64 - RMA_REGION_SHIFT), "a region's id fits its field");

static inline uint64_t rma_header_encode(rma_header_t header)
{
    uint64_t word = header.operation.action;
    word |= (uint64_t)header.operation.number << RMA_NUMBER_SHIFT;
    word |= (uint64_t)header.operation.unit << RMA_UNIT_SHIFT;
    word |= (uint64_t)header.operation.fetches << RMA_FETCHES_SHIFT;
    word |= (uint64_t)header.noncontiguous << RMA_NONCONTIGUOUS_SHIFT;
    word |= (uint64_t)header.length << RMA_LENGTH_SHIFT;
    word |= (uint64_t)header.region << RMA_REGION_SHIFT;
    return word;
}

static inline rma_header_t rma_header_decode(uint64_t word)
{
    return (rma_header_t){
        .operation = {.action = (uint8_t)word,
                      .number = (uint8_t)(word >> RMA_NUMBER_SHIFT),
                      .unit = (uint8_t)(word >> RMA_UNIT_SHIFT),
                      .fetches = (word >> RMA_FETCHES_SHIFT) & 1},
        .noncontiguous = (word >> RMA_NONCONTIGUOUS_SHIFT) & 1,
        .length = (word >> RMA_LENGTH_SHIFT) & RMA_LENGTH_MASK,
        .region = (uint32_t)(word >> RMA_REGION_SHIFT),
    };
}

/* `count` blocks of `size` bytes in a region. A derived datatype travels as these, so the target keeps no copy of it.
 */
typedef struct {
    uint64_t offset, stride, count, size;
} rma_vector_t;
_Static_assert(RMA_VECTORS_MAX * sizeof(rma_vector_t) <= OPAL_AM_BCOPY_MIN / 2, "the vectors leave room for data");

/* Converts between the host's byte order and the wire's. */
static inline rma_vector_t rma_vector_convert(rma_vector_t vector)
{
    return (rma_vector_t){opal_wire64(vector.offset), opal_wire64(vector.stride), opal_wire64(vector.count),
                          opal_wire64(vector.size)};
}

/*
 * Describes packed bytes of an access's remote buffer, from `start` on, in the wire's byte order. It covers at most
 * `*length` bytes, in whole elements of `unit` bytes, and stores how many it has covered. Returns the count of vectors.
 */
size_t rma_list_vectors(const opal_rma_access_t *access, size_t start, size_t *length, size_t unit,
                        rma_vector_t vectors[RMA_VECTORS_MAX]);

/* Sends `am->data` as a short active message if it can, and as a buffered one otherwise. Fails if there is no room. */
static OPAL_ALWAYS_INLINE bool rma_send_message(opal_endpoint_t *to, const opal_am_t *am)
{
    if (!am->more && am->length <= opal_endpoint_attributes(to)->max_short && opal_buffer_is_plain(am->data))
        return opal_am_short(to, am->id, am->first, am->second, opal_buffer_at(am->data, am->offset), am->length);
    return opal_am_bcopy(to, am);
}

#endif
