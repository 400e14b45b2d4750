/* Finds the local variable that an address lies in, from this thread's stack and the debugging information. */
#ifndef OMPI_DIAGNOSTICS_VARIABLES_H
#define OMPI_DIAGNOSTICS_VARIABLES_H

#include "opal/util/base.h"

typedef enum { OMPI_NOT_A_NUMBER, OMPI_SIGNED, OMPI_UNSIGNED, OMPI_FLOATING } ompi_number_class_t;

/* Its strings are never freed. */
typedef struct {
    const char *name;
    uintptr_t address;
    size_t size;

    /* These describe the variable itself or, in an array of any rank, its elements. */
    ompi_number_class_t number_class;
    const char *number_name;
    size_t number_size;
} ompi_variable_t;

/*
 * It is thread-safe. It knows only C and C++ functions that GCC or Clang has compiled with -g and no optimization.
 * An optimizer lets variables share their memory with temporaries, which the debugging information leaves out.
 */
bool ompi_find_variable(const void *address, ompi_variable_t *variable);

/* The stack pointer that this thread had at the call that returns to that address, or 0 if that is not known. */
uintptr_t ompi_stack_pointer_at(uintptr_t return_address);

#endif
