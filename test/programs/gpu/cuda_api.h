/* What the tests call of CUDA's driver, or of its test double (driver.c). */
#ifndef TEST_PROGRAMS_GPU_CUDA_API_H
#define TEST_PROGRAMS_GPU_CUDA_API_H

#include "opal/mca/accelerator/cuda/driver.h"

#include <stdbool.h>

#define DECLARE(name, suffix, parameters) cuda_result_t name##suffix parameters;
CUDA_FUNCTIONS(DECLARE)

cuda_result_t cuInit(unsigned flags);
cuda_result_t cuMemAlloc_v2(cuda_address_t *address, size_t size);
cuda_result_t cuMemAllocAsync(cuda_address_t *address, size_t size, cuda_stream_t stream);
cuda_result_t cuMemAllocManaged(cuda_address_t *address, size_t size, unsigned flags);
cuda_result_t cuMemAllocHost_v2(void **address, size_t size);
cuda_result_t cuMemFree_v2(cuda_address_t address);
cuda_result_t cuMemFreeHost(void *address);
cuda_result_t cuMemcpy(cuda_address_t to, cuda_address_t from, size_t size);

/*
 * The rest is the double's alone. It takes any address with this bit for device memory, whose bytes are those at the
 * address without it. No process has memory there, so the processor faults on it, and a system call fails.
 */
#define DEVICE_BIT ((uintptr_t)1 << 54)

typedef struct {
    /* A test sets these. */
    const char *_Atomic failing_call; /* It fails once `calls_before_failure` more have succeeded. */
    _Atomic long calls_before_failure;
    _Atomic bool is_busy; /* No copy ends unless somebody waits for it. */

    /* These count. */
    _Atomic long initialisations, queries, copies, waits, pinned_bytes, events, most_copies_under_way;
    _Atomic long most_heap_bytes; /* At the start of a copy. It is kept only once a test has made it more than 0. */
} cuda_double_t;
extern cuda_double_t cuda_double;

/* The bytes that the process has from malloc, and the calling thread's share of `waits`. */
long cuda_double_heap_bytes(void);
long cuda_double_waits_of_thread(void);

#endif
