/* A quicker backtrace() for x86-64, since the checker and the profiler need one in every call. */
#ifndef OMPI_DIAGNOSTICS_FRAME_CACHE_H
#define OMPI_DIAGNOSTICS_FRAME_CACHE_H

#include "opal/util/base.h"

/* It takes nanoseconds for frames that this thread has been through before. It finds none without an unwinder. */
#if OPAL_HAVE_RETURN_SLOTS
int ompi_cached_backtrace(void **frames, int most);
#else
#define ompi_cached_backtrace backtrace
#endif

#endif
