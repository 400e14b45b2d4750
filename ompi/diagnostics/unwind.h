/* Finds the frames in a copy of a blocked thread's stack. It is thread-safe. */
#ifndef OMPI_DIAGNOSTICS_UNWIND_H
#define OMPI_DIAGNOSTICS_UNWIND_H

#include "ompi/diagnostics/backtrace.h"

typedef struct {
    uintptr_t stack_pointer, program_counter;
    uintptr_t *words; /* from the stack pointer upwards */
    size_t count;
} ompi_stack_copy_t;

/* It finds only the innermost frame without libdw, and on processors other than x86-64. */
void ompi_unwind(const ompi_stack_copy_t *copy, ompi_stack_t *stack);

#endif
