/*
 * The state of the library's one instance. MPI_Init is one user of the instance, and each session is another. The
 * instance is initialized while it has a user, so that may begin and end many times in a process.
 *
 * ompi/runtime changes this state. All other folders only read it.
 */
#ifndef OMPI_INSTANCE_INSTANCE_H
#define OMPI_INSTANCE_INSTANCE_H

#include "ompi/errhandler/errhandler.h"
#include "opal/mca/base/mca.h"

#include <pthread.h>

typedef struct {
    _Atomic int users;
    atomic_bool has_threads; /* some user, past or present, has asked for MPI_THREAD_MULTIPLE */
    atomic_bool has_started; /* the components are chosen; they stay until the process exits */

    /* The world model's. MPI_Init sets them before ompi_world_state says so. */
    int world_thread_level;
    pthread_t main_thread;
} ompi_instance_t;
extern ompi_instance_t ompi_instance;

/* Where the process stands between MPI_Init and MPI_Finalize. Sessions do not change this. */
typedef enum { OMPI_WORLD_NOT_INITIALIZED, OMPI_WORLD_INITIALIZED, OMPI_WORLD_FINALIZED } ompi_world_state_t;
OPAL_API extern _Atomic ompi_world_state_t ompi_world_state;

/* The frameworks and built-in components of this layer, and a list of all the layers of a rank that ends with NULL. */
OPAL_API extern const mca_layer_t ompi_layer;
extern const mca_layer_t *const ompi_rank_layers[];

OPAL_API int ompi_instance_retain(int thread_level);
OPAL_API void ompi_instance_release(void);

/* Fails with MPI_ERR_OTHER while the instance has no user. */
OPAL_API int ompi_instance_check(void);

/* Fails with MPI_ERR_OTHER unless the process is between MPI_Init and MPI_Finalize. */
int ompi_world_check(void);

/* For an error message about a call that came too early or too late: "before MPI_Init" or "after MPI_Finalize". */
const char *ompi_world_absence(void);

OPAL_API bool ompi_instance_has_threads(void);
bool ompi_instance_has_started(void);

/* For MPI_T, which may be used before the instance starts. The parameters take effect when it first starts. */
int ompi_instance_read_parameters(void);

/* For MPI_Init: applies the parameter mpi_stream_buffering. */
void ompi_set_stream_buffering(void);

/* Returns the standard's name for a thread level, or NULL if there is no such level. */
const char *ompi_thread_level_name(int level);

/* Returns the thread level that has this name, or -1. */
int ompi_thread_level_named(const char *name);

#endif
