/* The library's one instance. MPI_Init is one of its users and each session another; it may start and stop often. */
#ifndef OMPI_INSTANCE_INSTANCE_H
#define OMPI_INSTANCE_INSTANCE_H

#include "ompi/errhandler/errhandler.h"
#include "opal/mca/base/mca.h"

OPAL_API extern const mca_layer_t ompi_layer;

typedef enum { OMPI_WORLD_UNBORN, OMPI_WORLD_ALIVE, OMPI_WORLD_FINALIZED } ompi_world_state_t;
OPAL_API extern _Atomic ompi_world_state_t ompi_world_state;

/* Neither waits for another rank, except to deliver what this one has sent. */
OPAL_API int ompi_instance_retain(int thread_level);
OPAL_API void ompi_instance_release(void);
/* The delivery alone, and a release that may leave it out. */
void ompi_instance_flush(void);
void ompi_instance_release_flushed(bool flushed);

/* Fails with MPI_ERR_OTHER while the instance has no user. */
OPAL_API int ompi_instance_check(void);
OPAL_API bool ompi_instance_has_threads(void);

/* For tools, which may come first. The parameters are acted on once, when the instance first starts. */
int ompi_instance_read_parameters(void);
bool ompi_instance_has_started(void);

/* The standard's name for a thread level, or NULL; and the reverse, or -1. */
const char *ompi_thread_level_name(int level);
int ompi_thread_level_named(const char *name);

#endif
