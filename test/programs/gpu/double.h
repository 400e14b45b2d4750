/* For tests that need the driver's test double: its failures, and its measure of host memory. */
#ifndef TEST_PROGRAMS_GPU_DOUBLE_H
#define TEST_PROGRAMS_GPU_DOUBLE_H

#include "memory.h"

enum { CHUNK = 512 << 10 };

/* The same bytes as device memory, which only the driver can reach. */
static inline void *on_device(const void *host)
{
    return (void *)((uintptr_t)host | DEVICE_BIT);
}

#define CHECK_FAILURE(call, error_class, phrase) check_failure(__FILE__, __LINE__, call, error_class, phrase)
static inline void check_failure(const char *file, int line, int code, int error_class, const char *phrase)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    if (test_class_of(code) != error_class || !strstr(text, phrase))
        test_fail(file, line, "the error is \"%s\", not one with \"%s\"", text, phrase);
}

static inline void fail_after(const char *call, long successes)
{
    cuda_double.calls_before_failure = successes;
    cuda_double.failing_call = call;
}

static inline void return_errors(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

/* Checks that the statements start copies, and that the heap has never grown by `bound` bytes when they do. */
#define CHECK_HEAP(bound, ...)                                                                                         \
    do {                                                                                                               \
        long before = cuda_double_heap_bytes();                                                                        \
        cuda_double.most_heap_bytes = 1;                                                                               \
        __VA_ARGS__;                                                                                                   \
        long most = cuda_double.most_heap_bytes;                                                                       \
        cuda_double.most_heap_bytes = 0;                                                                               \
        if (most == 1 || most - before >= (bound))                                                                     \
            test_fail(__FILE__, __LINE__, "the heap has grown by %ld bytes", most - before);                           \
    } while (0)

#endif
