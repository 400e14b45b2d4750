/* Threads of our own, and of the libraries that we call. */
#ifndef OPAL_UTIL_THREADS_H
#define OPAL_UTIL_THREADS_H

#include "opal/util/base.h"

#include <fenv.h>
#include <signal.h>

typedef struct {
    sigset_t signals;
    fenv_t floating_point;
    size_t stack_bytes; /* It is 0 if the size was left alone. */
} opal_thread_defaults_t;

/*
 * Threads that are started between these two take none of the program's signals, and have a stack of the usual size
 * even where ulimit -s asks for gigabytes. Neither they nor the code between the two trap on floating-point exceptions,
 * and the program sees no flag that they raise.
 */
OPAL_API void opal_threads_begin(opal_thread_defaults_t *saved);
OPAL_API void opal_threads_end(const opal_thread_defaults_t *saved);

/*
 * Whether a thread with that signal mask was started between those two. Such a thread blocks all but the signals of its
 * own faults, which would otherwise end the process and run no handler. Only the standard signals are compared.
 */
enum { OPAL_STANDARD_SIGNALS = 31 };
OPAL_API bool opal_threads_is_our_mask(const sigset_t *mask);

/* Fails unless two more threads can be started now. Call it before a library that would not notice such a failure. */
OPAL_API int opal_threads_probe(void);

/* Starts a detached thread with those settings. */
OPAL_API int opal_thread_start(void *(*function)(void *), void *argument);

#endif
