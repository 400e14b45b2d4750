/* Atomic operations on words of 4 or 8 bytes, which travel here as unsigned integers with the same bits. */
#ifndef OSHMEM_ACCESS_ATOMIC_H
#define OSHMEM_ACCESS_ATOMIC_H

#include "oshmem/memory/regions.h"

typedef enum {
    OSHMEM_READ,
    OSHMEM_SET,
    OSHMEM_COMPARE_SWAP,
    OSHMEM_ADD,
    OSHMEM_AND,
    OSHMEM_OR,
    OSHMEM_XOR,
} oshmem_action_t;

#define OSHMEM_DEFINE_APPLY(bits)                                                                                      \
    static OPAL_ALWAYS_INLINE uint##bits##_t oshmem_apply##bits(                                                       \
        void *address, uint##bits##_t operand, uint##bits##_t comparand, oshmem_action_t action, bool fetches)         \
    {                                                                                                                  \
        uint##bits##_t *word = address;                                                                                \
        switch (action) {                                                                                              \
        case OSHMEM_READ:                                                                                              \
            return __atomic_load_n(word, __ATOMIC_ACQUIRE);                                                            \
        case OSHMEM_SET:                                                                                               \
            if (fetches)                                                                                               \
                return __atomic_exchange_n(word, operand, __ATOMIC_ACQ_REL);                                           \
            __atomic_store_n(word, operand, __ATOMIC_RELEASE);                                                         \
            return 0;                                                                                                  \
        case OSHMEM_COMPARE_SWAP:                                                                                      \
            __atomic_compare_exchange_n(word, &comparand, operand, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);         \
            return comparand;                                                                                          \
        case OSHMEM_ADD:                                                                                               \
            return __atomic_fetch_add(word, operand, __ATOMIC_ACQ_REL);                                                \
        case OSHMEM_AND:                                                                                               \
            return __atomic_fetch_and(word, operand, __ATOMIC_ACQ_REL);                                                \
        case OSHMEM_OR:                                                                                                \
            return __atomic_fetch_or(word, operand, __ATOMIC_ACQ_REL);                                                 \
        default:                                                                                                       \
            return __atomic_fetch_xor(word, operand, __ATOMIC_ACQ_REL);                                                \
        }                                                                                                              \
    }
OSHMEM_DEFINE_APPLY(32)
OSHMEM_DEFINE_APPLY(64)

/* An operation and its PE in one register, so that the slow path can be a jump. */
typedef struct {
    int pe;
    uint8_t action, size;
    bool fetches, unused;
} oshmem_aim_t;

uint64_t oshmem_atomic_anywhere(const void *dest, uint64_t operand, uint64_t comparand, oshmem_aim_t aim,
                                const oshmem_call_t *call, shmem_ctx_t ctx);

/* Returns the old value, if it fetches. */
static OPAL_ALWAYS_INLINE uint64_t oshmem_atomic(const void *dest, uint64_t operand, uint64_t comparand, int pe,
                                                 oshmem_action_t action, bool fetches, size_t size,
                                                 const oshmem_call_t *call, shmem_ctx_t ctx)
{
    char *heap = oshmem_direct_heap(dest, pe, ctx);
    if (OPAL_UNLIKELY(!heap || (uintptr_t)dest % size))
        return oshmem_atomic_anywhere(dest, operand, comparand, (oshmem_aim_t){pe, action, size, fetches, 0}, call,
                                      ctx);
    char *word = heap + oshmem_heap_offset(dest);
    uint64_t old = size == 4 ? oshmem_apply32(word, (uint32_t)operand, (uint32_t)comparand, action, fetches)
                             : oshmem_apply64(word, operand, comparand, action, fetches);
    if (action != OSHMEM_READ)
        oshmem_nudge(heap);
    return old;
}

/* The old value is in `fetch` after the next quiet. */
void oshmem_atomic_nbi(void *fetch, const void *dest, uint64_t operand, uint64_t comparand, int pe,
                       oshmem_action_t action, const oshmem_call_t *call, shmem_ctx_t ctx);

#endif
