/* Finds where a Python script is, if this process runs one. All of it is thread-safe. */
#ifndef OMPI_DIAGNOSTICS_PYTHON_H
#define OMPI_DIAGNOSTICS_PYTHON_H

#include "opal/util/base.h"

#include <pthread.h>

enum { OMPI_PYTHON_FRAMES_MAX = 8 };

/* The innermost frames of a thread, without those of mpi4py's own modules. */
typedef struct {
    struct {
        char function[64];
        char place[128]; /* "FILE:LINE" */
    } frames[OMPI_PYTHON_FRAMES_MAX];
    int count;
} ompi_python_stack_t;

/* Where the file of the interpreter is loaded, or NULL if there is none. */
const void *ompi_python_interpreter(void);

/* Reads this thread's frames. It waits for the interpreter's lock, so the caller must hold no other. */
void ompi_python_own_stack(ompi_python_stack_t *stack, int most);

/* Reads the frames of any thread. It finds none if the interpreter's lock does not come free in a moment. */
void ompi_python_stack_of(pthread_t thread, ompi_python_stack_t *stack);

/* For a thread that will never return to the interpreter, after some thread has called ompi_python_interpreter. */
void ompi_python_give_up_lock(void);

#endif
