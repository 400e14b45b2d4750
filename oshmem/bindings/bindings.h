/* What the generated bindings are written in. Some of these macros name the parameters of the function around them. */
#ifndef OSHMEM_BINDINGS_BINDINGS_H
#define OSHMEM_BINDINGS_BINDINGS_H

#include "oshmem/access/atomic.h"
#include "oshmem/access/order.h"
#include "oshmem/access/transfer.h"
#include "oshmem/collective/collective.h"
#include "oshmem/memory/heap.h"
#include "oshmem/runtime/runtime.h"
#include "oshmem/sync/sync.h"

#pragma GCC visibility push(default)
#include <pshmem.h>
#pragma GCC visibility pop

#define OSHMEM_CALL(name, size, is_signed, datatype)                                                                   \
    static const oshmem_call_t description = {datatype, size, is_signed, {name}};                                      \
    OPAL_UNUSED const oshmem_call_t *const call = &description
#define OSHMEM_DEFAULT_CONTEXT OPAL_UNUSED shmem_ctx_t ctx = SHMEM_CTX_DEFAULT
#define OSHMEM_WEAK_NAME(name) extern __typeof__(p##name) name __attribute__((weak, alias("p" #name)))

/* The copies keep the fast path from needing a stack frame. */
#define OSHMEM_P(type, dest, value, pe, call, ctx)                                                                     \
    char *heap = oshmem_direct_heap(dest, pe, ctx);                                                                    \
    if (OPAL_LIKELY(heap)) {                                                                                           \
        *(type *)(void *)(heap + oshmem_heap_offset(dest)) = (value);                                                  \
        oshmem_nudge(heap);                                                                                            \
    } else {                                                                                                           \
        oshmem_put(dest, &(type){value}, 1, pe, call, ctx);                                                            \
    }

#define OSHMEM_RETURN_G(type, source, pe, call, ctx)                                                                   \
    char *heap = oshmem_direct_heap(source, pe, ctx);                                                                  \
    if (OPAL_LIKELY(heap))                                                                                             \
        return *(const type *)(void *)(heap + oshmem_heap_offset(source));                                             \
    type copy;                                                                                                         \
    oshmem_get(&copy, source, 1, pe, call, ctx);                                                                       \
    return copy

/* Between a value and the unsigned integer with its bits. */
#define OSHMEM_PUN(type, member, ...)                                                                                  \
    ((union {                                                                                                          \
         type value;                                                                                                   \
         __typeof__(__builtin_choose_expr(sizeof(type) == 4, (uint32_t)0, (uint64_t)0)) bits;                          \
     }){__VA_ARGS__}                                                                                                   \
         .member)
#define OSHMEM_BITS(type, it) OSHMEM_PUN(type, bits, .value = (it))

#define OSHMEM_UPDATE(type, action, dest, operand)                                                                     \
    oshmem_atomic(dest, OSHMEM_BITS(type, operand), 0, pe, OSHMEM_##action, false, sizeof(type), call, ctx)
#define OSHMEM_FETCH(type, action, dest, operand, comparand)                                                           \
    OSHMEM_PUN(type, value,                                                                                            \
               .bits = oshmem_atomic(dest, OSHMEM_BITS(type, operand), OSHMEM_BITS(type, comparand), pe,               \
                                     OSHMEM_##action, true, sizeof(type), call, ctx))
#define OSHMEM_FETCH_NBI(type, action, dest, operand, comparand)                                                       \
    oshmem_atomic_nbi(fetch, dest, OSHMEM_BITS(type, operand), OSHMEM_BITS(type, comparand), pe, OSHMEM_##action,      \
                      call, ctx)

#define OSHMEM_ACTIVE_SET oshmem_active_set(PE_start, logPE_stride, PE_size, pSync, call)
#define OSHMEM_TO_ALL(op)                                                                                              \
    (void)pWrk;                                                                                                        \
    oshmem_reduce(OSHMEM_ACTIVE_SET, dest, source, oshmem_old_count(nreduce, call), op, call)

#endif
