/* The symmetric heap. Every PE makes the same choices, and keeps its books outside the heap, where no put can harm
 * them. */
#ifndef OSHMEM_MEMORY_HEAP_H
#define OSHMEM_MEMORY_HEAP_H

#include "oshmem/memory/regions.h"

void oshmem_heap_start(size_t size);
void oshmem_heap_stop(void);

/* Both are collective. A size of 0 frees. */
void *oshmem_allocate(size_t count, size_t size, size_t alignment, bool zeroed, const oshmem_call_t *call);
void *oshmem_reallocate(void *block, size_t size, const oshmem_call_t *call);

#endif
