/*
 * The layout of a process's segment, which holds all the rings that the process reads:
 *
 *   header | a shared FIFO for each VCI | the wide fast boxes, each with its recycled buffers | the narrow fast boxes
 *
 * Each part starts at a multiple of OPAL_SEGMENT_GRAIN, so that a peer can map the header and the FIFOs at first, and
 * later just its own fast box. A page takes memory only once it is touched.
 */
#ifndef OPAL_MCA_BTL_SM_LAYOUT_H
#define OPAL_MCA_BTL_SM_LAYOUT_H

#include "opal/mca/btl/sm/recycled.h"
#include "opal/mca/btl/sm/ring.h"
#include "opal/progress/vci.h"
#include "opal/shmem/segment.h"

enum { SM_FAST_BOXES_MAX = 64, SM_WIDE_FAST_BOXES = 6, SM_TOKENS = 256 };

typedef struct {
    /* The owner sleeps here until a ring of that VCI has a message. */
    struct {
        alignas(2 * OPAL_CACHE_LINE) opal_waitqueue_t queue;
    } arrivals[OPAL_VCIS];

    alignas(2 * OPAL_CACHE_LINE) _Atomic uint32_t fifo_writers; /* How many writers have drawn a number. */
    _Atomic uint64_t free_fast_boxes; /* A bit for each. A writer clears it, and the owner sets it again. */
    uint32_t fast_box_count;
    uint32_t wide_bytes; /* The data area of a wide fast box. It may be no larger than a narrow one's. */

    /* The tokens of cooperative copies that the owner has issued and that nobody has taken yet; see cma_get.c. */
    alignas(2 * OPAL_CACHE_LINE) _Atomic uint64_t tokens[SM_TOKENS];
} sm_header_t;

_Static_assert(sizeof(sm_header_t) <= OPAL_SEGMENT_GRAIN, "the header must end before the first FIFO");
_Static_assert((int)SM_RECYCLED_MAX >= SM_PAYLOAD_MAX, "any payload fits a recycled buffer");

static inline bool sm_has_recycled_buffers(uint32_t area)
{
    return area > SM_NARROW_BYTES;
}

/* The size of a ring whose data area has `area` bytes. */
static inline size_t sm_ring_bytes(uint32_t area)
{
    size_t recycled = sm_has_recycled_buffers(area) ? (size_t)SM_RECYCLED_BUFFERS * SM_RECYCLED_MAX : 0;
    return OPAL_ROUND_UP(sizeof(sm_ring_t) + area + recycled, OPAL_SEGMENT_GRAIN);
}

/* Or NULL, if the ring has none. */
static inline char *sm_recycled_behind(sm_ring_t *ring, uint32_t area)
{
    return sm_has_recycled_buffers(area) ? ring->data + area : NULL;
}

static inline size_t sm_fifo_offset(int vci)
{
    return OPAL_SEGMENT_GRAIN + (size_t)vci * sm_ring_bytes(SM_NARROW_BYTES);
}

/* The size of the header and the FIFOs. */
static inline size_t sm_fifos_end(void)
{
    return sm_fifo_offset(OPAL_VCIS);
}

static inline uint32_t sm_fast_box_area(uint32_t wide_bytes, size_t number)
{
    return number < SM_WIDE_FAST_BOXES ? wide_bytes : SM_NARROW_BYTES;
}

static inline size_t sm_fast_box_offset(uint32_t wide_bytes, size_t number)
{
    size_t wide = OPAL_MIN(number, SM_WIDE_FAST_BOXES);
    return sm_fifos_end() + wide * sm_ring_bytes(wide_bytes) + (number - wide) * sm_ring_bytes(SM_NARROW_BYTES);
}

static inline sm_ring_t *sm_ring_at(sm_header_t *header, size_t offset)
{
    return (void *)((char *)header + offset);
}

#endif
