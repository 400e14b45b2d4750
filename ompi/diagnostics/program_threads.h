/* What /proc says of the program's threads. Reading that does not disturb them. */
#ifndef OMPI_DIAGNOSTICS_PROGRAM_THREADS_H
#define OMPI_DIAGNOSTICS_PROGRAM_THREADS_H

#include "opal/util/base.h"

typedef enum {
    OMPI_THREAD_ACTIVE, /* It runs, does I/O on a disk, or is stopped by a debugger. */
    OMPI_THREAD_ASLEEP, /* It waits for a time, for input or for another process. */
    OMPI_THREAD_PARKED, /* It waits with no time limit for another thread of this process. */
} ompi_thread_state_t;

typedef struct {
    int id; /* the kernel's */
    ompi_thread_state_t state;
    uint64_t user_ms, system_ms, context_switches;
    uint64_t blocked_signals, handled_signals; /* Each has a bit for each signal; see ompi_signal_bit. */
} ompi_thread_t;

static inline uint64_t ompi_signal_bit(int number)
{
    return UINT64_C(1) << (number - 1);
}

static inline bool ompi_thread_is_among(int id, const int *ids, int count)
{
    for (int i = 0; i < count; i++)
        if (ids[i] == id)
            return true;
    return false;
}

/* The kernel's id of this thread, or 0 if there is no /proc. */
int ompi_thread_id(void);

/* Lists all threads but the library's own, oldest first, for the caller to free. Returns 0 if there is no /proc. */
int ompi_program_threads(ompi_thread_t **threads);

/* Gets the stack pointer and the program counter of a thread. Returns false unless it is blocked in the kernel. */
bool ompi_thread_registers(int id, uintptr_t *stack_pointer, uintptr_t *program_counter);

#endif
