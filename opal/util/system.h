/* Small services of the operating system. */
#ifndef OPAL_UTIL_SYSTEM_H
#define OPAL_UTIL_SYSTEM_H

#include "opal/util/base.h"

#include <time.h>

#define OPAL_MICROSECOND UINT64_C(1000)
#define OPAL_MILLISECOND UINT64_C(1000000)
#define OPAL_SECOND UINT64_C(1000000000)

/* Nanoseconds on a clock that all processes of a node share and that never goes back. */
static inline uint64_t opal_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * OPAL_SECOND + (uint64_t)now.tv_nsec;
}

/* Unpredictable bytes, fit for secrets. At most 256. */
OPAL_API void opal_random(void *bytes, size_t length);

/* The processors' worth of time that this process's control groups allow, rounded up; INT_MAX without a quota. */
OPAL_API int opal_cpu_quota(void);

/* How many processors the calling thread's process has to itself, if the node has so many ranks. It is at least 1. */
int opal_share_of_processors(int node_size);

/* The bytes that this process could still be given, with swap: by the node, and within its control groups' limits. */
size_t opal_node_memory_room(void);
size_t opal_group_memory_room(void);

/* Whether any file matches a shell's pattern. */
OPAL_API bool opal_any_file_matches(const char *pattern);

/* Returns the real path of the file that a shell would run for that name, or NULL. The caller frees it. */
OPAL_API char *opal_find_program(const char *name);

typedef enum { OPAL_PREFIX, OPAL_BINDIR, OPAL_LIBDIR, OPAL_INCDIR, OPAL_SYSCONFDIR, OPAL_PKGLIBDIR } opal_directory_t;

/* Where Opaline is installed now, which need not be where it was configured to be. */
OPAL_API const char *opal_directory(opal_directory_t which);

#endif
