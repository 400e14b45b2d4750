/* Finds source locations in the user's program from this thread's stack. All of it is thread-safe. */
#ifndef OMPI_DIAGNOSTICS_BACKTRACE_H
#define OMPI_DIAGNOSTICS_BACKTRACE_H

#include "opal/util/base.h"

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

/* Returns the name of the function that the location is in, or "?". It is never freed. */
const char *ompi_source_location_function(ompi_source_location_t *location);

/* A signal's handler must call this directly. Returns a line for each interrupted frame, for the caller to free. */
char *ompi_crash_backtrace(void);

#endif
