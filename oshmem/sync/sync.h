/* Waiting for this PE's memory to change, and locks. */
#ifndef OSHMEM_SYNC_SYNC_H
#define OSHMEM_SYNC_SYNC_H

#include "oshmem/memory/regions.h"

/* A wait for a store, which may come through shmem_ptr and ring no bell. Starts zeroed. */
typedef struct {
    opal_wait_t wait;
    bool light;
} oshmem_wait_t;

void oshmem_wait_step(oshmem_wait_t *wait);
void oshmem_wait_end(oshmem_wait_t *wait);

#define OSHMEM_AWAIT(condition)                                                                                        \
    do {                                                                                                               \
        if (condition)                                                                                                 \
            break;                                                                                                     \
        oshmem_wait_t wait_ = {0};                                                                                     \
        do                                                                                                             \
            oshmem_wait_step(&wait_);                                                                                  \
        while (!(condition));                                                                                          \
        oshmem_wait_end(&wait_);                                                                                       \
    } while (0)

/* `value` is the variable's type, converted to uint64_t. The wait returns what it saw. */
uint64_t oshmem_wait_until(const void *ivar, int cmp, uint64_t value, const oshmem_call_t *call);
int oshmem_test(const void *ivar, int cmp, uint64_t value, const oshmem_call_t *call);
uint64_t oshmem_signal_fetch(const uint64_t *sig_addr, const oshmem_call_t *call);

enum { OSHMEM_TEST = 0, OSHMEM_WAIT_UNTIL = 1, OSHMEM_ALL = 2, OSHMEM_ANY = 4, OSHMEM_SOME = 8, OSHMEM_VECTOR = 16 };

/* The calls on arrays. `values` has one value, or with OSHMEM_VECTOR one for each variable. */
size_t oshmem_watch(const void *ivars, size_t nelems, size_t *indices, const int *status, int cmp, const void *values,
                    unsigned mode, const oshmem_call_t *call);

void oshmem_set_lock(long *lock, const oshmem_call_t *call);
int oshmem_test_lock(long *lock, const oshmem_call_t *call);
void oshmem_clear_lock(long *lock, const oshmem_call_t *call);

#endif
