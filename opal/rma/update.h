/* Updates of memory that this process can address. */
#ifndef OPAL_RMA_UPDATE_H
#define OPAL_RMA_UPDATE_H

#include "opal/rma/rma.h"

OPAL_API void opal_rma_guard_await(opal_rma_guard_t *guard);

/* A held guard names its holder, and is taken from one that has died. Nothing waits while it holds one. */
static OPAL_ALWAYS_INLINE bool opal_rma_guard_try(opal_rma_guard_t *guard)
{
    uint32_t nobody = 0;
    return atomic_compare_exchange_strong_explicit(guard, &nobody, opal_token(opal_self.name), memory_order_acquire,
                                                   memory_order_relaxed);
}

static OPAL_ALWAYS_INLINE void opal_rma_guard_take(opal_rma_guard_t *guard)
{
    if (OPAL_UNLIKELY(!opal_rma_guard_try(guard)))
        opal_rma_guard_await(guard);
}

static OPAL_ALWAYS_INLINE void opal_rma_guard_give(opal_rma_guard_t *guard)
{
    atomic_store_explicit(guard, 0, memory_order_release);
}

/* Updates packed elements that no one else touches meanwhile. Fetches nothing. */
void opal_rma_combine(opal_rma_verb_t verb, char *memory, const char *operand, size_t length);

/* Updates contiguous elements atomically, by the guard or without one. `old` is used if the verb fetches. */
OPAL_API void opal_rma_apply(opal_rma_guard_t *guard, opal_rma_verb_t verb, char *memory, const void *operand,
                             void *old, size_t length);

#endif
