/* OpenSHMEM, on opal/rma and ompi's collectives. Its calls have no way to report misuse, so that ends the job. */
#ifndef OSHMEM_OSHMEM_H
#define OSHMEM_OSHMEM_H

#include "ompi/communicator/communicator.h"

#pragma GCC visibility push(default)
#include <shmem.h>
#pragma GCC visibility pop

/* Lets other files of the library reach a variable without the global offset table. */
#define OSHMEM_HIDDEN __attribute__((visibility("hidden")))

/* The function that the user called, and its elements. */
typedef struct {
    MPI_Datatype datatype;
    uint8_t size;
    bool is_signed;
    char name[];
} oshmem_call_t;

typedef struct {
    /* What a load or store needs comes first. */
    alignas(OPAL_LINE) int n_pes; /* 0 unless initialized */
    int my_pe;
    char *heap;
    _Atomic size_t heap_top; /* the end of the highest page that a block has ever had */
    _Atomic(char *) *heaps;  /* each PE's, once it is mapped here */
    char *globals;
    size_t globals_size;
    _Atomic(char *) *globals_of; /* each PE's, once mapped; the store releases that of its heap */

    int thread_level;    /* the highest that any PE has asked for */
    uint64_t generation; /* counts the library's lives */
    bool debugging;
} oshmem_t;
OSHMEM_HIDDEN extern oshmem_t oshmem;

OPAL_COLD _Noreturn void oshmem_fail(const oshmem_call_t *call, const char *format, ...) OPAL_PRINTF(2, 3);
OPAL_COLD _Noreturn void oshmem_fail_unstarted(const oshmem_call_t *call);

/* For a pointer parameter, where `call` is in scope. */
#define OSHMEM_REQUIRE(pointer) (OPAL_LIKELY(pointer) ? (void)0 : oshmem_fail(call, #pointer " is NULL"))

static inline const oshmem_t *oshmem_started(const oshmem_call_t *call)
{
    if (OPAL_UNLIKELY(!oshmem.n_pes))
        oshmem_fail_unstarted(call);
    return &oshmem;
}

/* For the result of a lower layer, which has described its error. */
static inline int oshmem_check(int rc, const oshmem_call_t *call)
{
    if (OPAL_UNLIKELY(rc))
        oshmem_fail(call, "%s", opal_last_error());
    return 0;
}

/* The bytes of `count` things, where the product must fit an address. */
static inline size_t oshmem_times(size_t count, size_t each, const oshmem_call_t *call)
{
    ptrdiff_t product;
    if (OPAL_UNLIKELY(__builtin_mul_overflow(count, each, &product)))
        oshmem_fail(call, "a count or stride is too large: %zu times %zu is more than any memory holds", count, each);
    return (size_t)product;
}

#endif
