/* Finds where another thread of the program is, and leaves it undisturbed. */
#ifndef OMPI_DIAGNOSTICS_THREAD_STACK_H
#define OMPI_DIAGNOSTICS_THREAD_STACK_H

#include "ompi/diagnostics/program_threads.h"
#include "opal/util/text.h"

/* Notes this thread as the one that runs the script, if the program is Python. */
void ompi_thread_stack_start(void);

/*
 * Appends a text for each of the thread's innermost frames, as ompi_stack_describe does, or none if they cannot be
 * found. It may take long, and needs the dynamic loader's lock, so the service thread must not call it.
 * With `may_interrupt`, it is surer to find a thread that runs, but may end a system call that the thread then makes.
 */
void ompi_thread_stack_describe(const ompi_thread_t *thread, bool may_interrupt, int most, opal_strings_t *texts);

#endif
