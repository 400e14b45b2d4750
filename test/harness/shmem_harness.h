/* Tests of OpenSHMEM, which test/run builds with oshcc. `rank` and `size` are the PE's number and their count. */
#ifndef TEST_HARNESS_SHMEM_HARNESS_H
#define TEST_HARNESS_SHMEM_HARNESS_H

#include "harness.h"

#include <shmem.h>

static inline void start_shmem(int level)
{
    int provided = -1;
    CHECK_EQUAL(shmem_init_thread(level, &provided), 0);
    CHECK(provided >= level);
    rank = shmem_my_pe();
    size = shmem_n_pes();
}

#define SHMEM_TEST_AT(level, name, ...)                                                                                \
    static void name##_body(void);                                                                                     \
    TEST(name, .starts_itself = true, __VA_ARGS__)                                                                     \
    {                                                                                                                  \
        start_shmem(level);                                                                                            \
        name##_body();                                                                                                 \
        shmem_finalize();                                                                                              \
    }                                                                                                                  \
    static void name##_body(void)
#define SHMEM_TEST(name, ...) SHMEM_TEST_AT(SHMEM_THREAD_SINGLE, name, __VA_ARGS__)

#define NEXT_PE ((rank + 1) % size)
#define PREVIOUS_PE ((rank + size - 1) % size)

#endif
