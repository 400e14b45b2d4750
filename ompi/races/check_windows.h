/* The checks of windows that need no clock: the types of an access, and the memory that windows expose. */
#ifndef OMPI_RACES_CHECK_WINDOWS_H
#define OMPI_RACES_CHECK_WINDOWS_H

#include "ompi/diagnostics/call.h"
#include "ompi/races/access.h"

/* The first must come before the library allocates anything in the call. */
void ompi_check_windows_before(const ompi_call_t *call);
void ompi_check_windows_after(const ompi_call_t *call, int rc);

/* Between those two: the call has shown this process that an access to its window is complete. */
void ompi_check_accessed_memory(const void *window, const ompi_access_t *access);

/* Whether any window of this process exposes some of those bytes. */
bool ompi_overlaps_a_window(ompi_runs_t runs);

#endif
