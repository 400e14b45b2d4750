/* What the files of this folder share. */
#ifndef OMPI_DIAGNOSTICS_INTERNAL_H
#define OMPI_DIAGNOSTICS_INTERNAL_H

#include "ompi/diagnostics/call.h"

#include <pthread.h>

typedef struct {
    bool check, profile, backtrace;
    bool trace;
    int trace_events;
} ompi_diagnostics_config_t;
extern ompi_diagnostics_config_t ompi_diagnostics_config;

/* Guards the tables of intercept.c and the checker. It may be taken under a VCI's lock, never before. */
extern pthread_mutex_t ompi_diagnostics_mutex;

/* The innermost intercepted call that this thread is in, or NULL. */
extern _Thread_local ompi_call_t *ompi_current_call;
extern _Thread_local bool ompi_thread_is_helping;

/* The member's rank in this job's MPI_COMM_WORLD. It is -1 for a process of another job, or if there is no such member.
 */
static inline int ompi_job_rank(const ompi_group_t *group, int rank)
{
    if (!group || rank < 0 || rank >= group->size)
        return -1;
    opal_name_t name = ompi_group_name(group, rank);
    return opal_name_job(name) == opal_name_job(opal_self.name) ? (int)opal_name_rank(name) : -1;
}

/* The group to which a source or destination in the communicator refers. */
static inline ompi_group_t *ompi_peers_of(const ompi_comm_t *comm)
{
    return comm->remote_group ? comm->remote_group : comm->group;
}

void ompi_hang_query_start(void);
void ompi_crash_handler_start(void);

/* Gives this thread the second stack that the handler needs after a stack overflow. It may be repeated. */
void ompi_crash_handler_cover_thread(void);

#endif
