/* Info objects: keys and values in the order in which they were first set. They work before MPI_Init too. */
#ifndef OMPI_INFO_INFO_H
#define OMPI_INFO_INFO_H

#include "ompi/errhandler/errhandler.h"

/* A hint that an object understands, with its value until the user gives another. */
typedef struct {
    const char *key, *preset;
} ompi_hint_t;

/* Copies the value, and returns whether there is one. The info may be NULL. */
OPAL_API bool ompi_info_value(ompi_info_t *info, const char *key, char value[MPI_MAX_INFO_VAL + 1]);

/* Takes into `*kept`, which it creates on need, those of the hints that `given` sets. The list ends with an empty
 * entry. */
OPAL_API void ompi_info_keep_hints(ompi_info_t **kept, ompi_info_t *given, const ompi_hint_t *hints);
/* A new object with the hints in effect. */
OPAL_API ompi_info_t *ompi_info_hints_in_use(ompi_info_t *kept, const ompi_hint_t *hints);

/* Fills MPI_INFO_ENV. */
void ompi_info_describe_environment(int argc, char **argv, const char *thread_level);

/* The memory that buffers may lie in, as every session and communicator reports it. */
#define OMPI_MEMORY_KINDS "mpi,system"

#endif
