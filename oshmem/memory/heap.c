#include "oshmem/memory/heap.h"

#include "opal/util/map.h"
#include "oshmem/access/order.h"
#include "oshmem/collective/collective.h"

#define PAGE (4 * OPAL_KIB)
#define NOWHERE SIZE_MAX
#define DISCARDED_MIN (64 * OPAL_MIB) /* a smaller block is likely to be used again soon */

typedef struct {
    size_t start, end;
} extent_t;

/* Sorted, and apart. */
typedef struct {
    extent_t *items;
    size_t count, capacity;
} extents_t;

static extents_t holes;
static opal_map_t block_ends; /* by their starts */
static size_t heap_size;

/* The first that starts at or after the offset. */
static size_t search(const extents_t *extents, size_t offset)
{
    size_t low = 0;
    for (size_t high = extents->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (extents->items[middle].start < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert(extents_t *extents, extent_t extent)
{
    if (extent.start == extent.end)
        return;
    if (extents->count == extents->capacity) {
        extents->capacity = 2 * extents->capacity + 16;
        extents->items = opal_realloc(extents->items, extents->capacity, sizeof extent);
    }
    size_t index = search(extents, extent.start);
    memmove(&extents->items[index + 1], &extents->items[index], (extents->count++ - index) * sizeof extent);
    extents->items[index] = extent;
}

static extent_t extract(extents_t *extents, size_t index)
{
    extent_t extent = extents->items[index];
    memmove(&extents->items[index], &extents->items[index + 1], (--extents->count - index) * sizeof extent);
    return extent;
}

void oshmem_heap_start(size_t size)
{
    heap_size = size;
    insert(&holes, (extent_t){0, size});
}

void oshmem_heap_stop(void)
{
    free(block_ends.entries);
    free(holes.items);
    block_ends = (opal_map_t){0};
    holes = (extents_t){0};
}

/* Blocks share no cache line. */
static size_t padded(size_t size)
{
    return size > heap_size ? SIZE_MAX : OPAL_ROUND_UP(size, OPAL_LINE);
}

/* `start` is in a hole. Fails if the hole ends too soon. */
static bool take_at(size_t start, size_t size)
{
    size_t index = search(&holes, start + 1) - 1;
    if (size > holes.items[index].end - start)
        return false;
    extent_t hole = extract(&holes, index);
    insert(&holes, (extent_t){hole.start, start});
    insert(&holes, (extent_t){start + size, hole.end});
    opal_map_put(&block_ends, start, (void *)(uintptr_t)(start + size));
    return true;
}

static size_t take_first_fit(size_t size, size_t alignment)
{
    for (size_t i = 0; i < holes.count; i++) {
        size_t start = (holes.items[i].start + alignment - 1) & ~(alignment - 1);
        if (start < holes.items[i].end && size <= holes.items[i].end - start && take_at(start, size))
            return start;
    }
    return NOWHERE;
}

static extent_t release(void *address, const oshmem_call_t *call)
{
    size_t offset = oshmem_heap_offset(address);
    extent_t block = {offset, (uintptr_t)opal_map_get(&block_ends, offset)}, hole = block;
    if (!block.end)
        oshmem_fail(call, "ptr (%p) is not a block of the symmetric heap, or it has been freed", address);
    opal_map_put(&block_ends, offset, NULL);
    size_t index = search(&holes, offset);
    if (index < holes.count && holes.items[index].start == hole.end)
        hole.end = extract(&holes, index).end;
    if (index > 0 && holes.items[index - 1].end == hole.start)
        hole.start = extract(&holes, index - 1).start;
    insert(&holes, hole);
    return block;
}

/* A barrier, which also checks that every PE was given the same arguments. */
static void meet(uint64_t first, uint64_t second, const oshmem_call_t *call)
{
    uint64_t mine = opal_mix(first) + second, words[] = {mine, ~mine};
    oshmem_settle(call);
    oshmem_agree(oshmem_world(), words, 2, MPI_MAX, call);
    if (words[0] != ~words[1])
        oshmem_fail(call, "the PEs gave different arguments, and every PE must give the same");
}

static void *hand_over(size_t start, size_t size, const oshmem_call_t *call)
{
    if (start == NOWHERE && oshmem.debugging)
        opal_notice("PE %d: %s: a heap of %zu bytes has no room for %zu; raise SHMEM_SYMMETRIC_SIZE", oshmem.my_pe,
                    call->name, heap_size, size);
    if (start == NOWHERE)
        return NULL;
    if (start + padded(size) > oshmem.heap_top)
        oshmem_regions_raise_heap(OPAL_ROUND_UP(start + size, PAGE), call);
    return oshmem.heap + start;
}

void *oshmem_allocate(size_t count, size_t size, size_t alignment, bool zeroed, const oshmem_call_t *call)
{
    oshmem_started(call);
    if (!count || !size)
        return NULL;
    if (!alignment || alignment & (alignment - 1))
        oshmem_fail(call, "alignment is %zu, which is not a power of two", alignment);
    size_t bytes, used = oshmem.heap_top;
    if (__builtin_mul_overflow(count, size, &bytes))
        bytes = SIZE_MAX;
    size_t start = alignment <= oshmem_heap_alignment() ? take_first_fit(padded(bytes), alignment) : NOWHERE;
    if (zeroed && start < used) /* the rest has never been touched */
        memset(oshmem.heap + start, 0, OPAL_MIN(bytes, used - start));
    meet(bytes, alignment, call);
    return hand_over(start, bytes, call);
}

void *oshmem_reallocate(void *block, size_t size, const oshmem_call_t *call)
{
    if (!block)
        return size ? oshmem_allocate(1, size, 1, false, call) : NULL;
    oshmem_started(call);
    extent_t old = release(block, call);
    size_t old_size = old.end - old.start;
    meet(size, old.start, call);
    if (!size) {
        if (old_size >= DISCARDED_MIN)
            oshmem_regions_discard(old.start, old_size);
        return NULL;
    }
    size_t start = take_at(old.start, padded(size)) ? old.start : take_first_fit(padded(size), 1);
    if (start == NOWHERE)
        take_at(old.start, old_size);
    else if (start != old.start)
        memmove(oshmem.heap + start, block, old_size);
    meet(size, start, call);
    return hand_over(start, size, call);
}
