/* Finds source locations in the user's program from this thread's stack. All of it is thread-safe. */
#ifndef OMPI_DIAGNOSTICS_BACKTRACE_H
#define OMPI_DIAGNOSTICS_BACKTRACE_H

#include "opal/util/text.h"

#include <pthread.h>

/* There is one for each address, and it is never freed, so its pointer can serve as a key. */
typedef struct ompi_source_location ompi_source_location_t;

/* Where the program has called the library. Unless `call` is NULL, it gets the name of the function that was called. */
ompi_source_location_t *ompi_source_location_of_caller(const char **call);

/*
 * Is the same for the program's innermost frames: the caller, its caller, and so on. It returns their number, from 1 to
 * `most`. Each frame adds to the cost. The C library's frames that have started main or the thread are among them.
 */
int ompi_source_locations_of_callers(ompi_source_location_t **callers, int most, const char **call);

/* Returns "FILE:LINE", or without debugging information "FUNCTION (FILE+0xADDRESS)". The text is never freed. */
const char *ompi_source_location_text(ompi_source_location_t *location);

/* Returns an address inside the instruction, or NULL for an unknown place. */
const void *ompi_source_location_address(const ompi_source_location_t *location);

/* Returns the name of the function that the location is in, or "?". It is never freed. */
const char *ompi_source_location_function(ompi_source_location_t *location);

/* Is ompi_source_location_of_caller for a thread in the midst of a wait, which must not wait for Python's lock too. */
ompi_source_location_t *ompi_source_location_of_waiter(const char **call);

/* The frames of an interrupted thread: the address of its instruction, and then the return addresses. */
enum { OMPI_STACK_FRAMES_MAX = 64 };
typedef struct {
    void *frames[OMPI_STACK_FRAMES_MAX]; /* The unused ones are NULL. */
    const void *handler_return;          /* Unless it is NULL, the frames up to this one are a signal handler's. */
} ompi_stack_t;

/*
 * Records the frames in a signal's handler, whose own return address it takes. It allocates nothing once
 * any thread has called ompi_stack_prepare. If it faults, `stack` has the frames that it has found until then.
 */
void ompi_stack_prepare(void);
void ompi_stack_record(ompi_stack_t *stack, const void *handler_return);

/*
 * Appends "FUNCTION at FILE:LINE" for at most `most` frames, innermost first. Frames of Opaline and of the system's
 * libraries are left out, but for the `inner` first ones and those that the program has called. If the thread is given
 * and runs Python, the script's frames take the place of the interpreter's.
 */
void ompi_stack_describe(const ompi_stack_t *stack, const pthread_t *thread, int inner, int most,
                         opal_strings_t *texts);

#endif
