/* The world model: MPI_Init, MPI_Finalize, MPI_Abort and the predefined communicators. */
#include "ompi/runtime/runtime.h"

#include "ompi/diagnostics/profiler.h"
#include "ompi/dpm/dpm.h"
#include "ompi/errhandler/caller.h"
#include "ompi/info/info.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/message/buffered.h"
#include "orte/runtime/ft.h"
#include "orte/runtime/runtime.h"

#include <stdio.h>

static ompi_comm_t *world;
static ompi_comm_t *self;

/* Its members are `size` consecutive ranks from `first`. Every rank derives the same context id with no message. */
static ompi_comm_t *new_predefined_comm(MPI_Comm handle, const char *name, opal_name_t first, int size)
{
    ompi_group_t *group = ompi_group_of_range(first, 1, size);
    ompi_comm_t *comm = ompi_comm_new(group, NULL, false);
    ompi_group_release(group);

    /* The ABI's handle replaces the one that any new communicator gets. */
    ompi_object_unregister(comm);
    ompi_object_predefine(comm, OMPI_KIND_NONE, handle);
    ompi_comm_set_name(comm, name);
    ompi_errhandler_attach(comm, OMPI_KIND_COMM, ompi_initial_errhandler());

    return ompi_comm_activate(comm, ompi_context_derive(orte_process.job_salt + (uintptr_t)handle));
}

int ompi_init_thread(int *argc, char ***argv, int required, int *provided)
{
    if (ompi_world_state != OMPI_WORLD_NOT_INITIALIZED)
        return ompi_fail(MPI_ERR_OTHER, "MPI_Init may be called once only, and it has been");
    if (!ompi_thread_level_name(required))
        return ompi_fail(MPI_ERR_ARG, "required is %d, which is not a thread level", required);

    int rc = ompi_check_errhandler_name(ompi_initial_errhandler_name());
    if (rc == MPI_SUCCESS)
        rc = ompi_instance_retain(required);
    if (rc != MPI_SUCCESS)
        return rc;
    ompi_instance.world_thread_level = required;
    ompi_instance.main_thread = pthread_self();
    *provided = required;
    ompi_set_stream_buffering();

    opal_name_t rank_zero = opal_name(opal_name_job(opal_self.name), 0);
    world = new_predefined_comm(MPI_COMM_WORLD, "MPI_COMM_WORLD", rank_zero, orte_process.size);
    self = new_predefined_comm(MPI_COMM_SELF, "MPI_COMM_SELF", opal_self.name, 1);
    ompi_info_describe_environment(argc ? *argc : 0, argv ? *argv : NULL, ompi_thread_level_name(required));

    /* After the fence, a look-up finds the peer's modex at once, and never that of an earlier program of its rank. */
    rc = ompi_from_opal(orte_fence(ORTE_FENCE_INIT));
    ompi_world_state = OMPI_WORLD_INITIALIZED;
    ompi_profiler_skip_start_up();
    if (rc != MPI_SUCCESS)
        return rc;

    return ompi_dpm_start(world);
}

int ompi_init(int *argc, char ***argv)
{
    int provided;
    return ompi_init_thread(argc, argv, MPI_THREAD_SINGLE, &provided);
}

/* The standard has MPI_COMM_SELF's delete callbacks run first, while all of MPI still works. */
static int delete_attributes(void)
{
    int rc = ompi_attributes_clear(ompi_comm_attributes(self), false);
    if (rc != MPI_SUCCESS)
        return rc;
    return ompi_attributes_clear(ompi_comm_attributes(world), false);
}

/* Completes what the program has left under way, and waits until no peer needs this rank any more. */
static int finish_communication(void)
{
    ompi_send_buffer_remove(&self->send_buffer);
    ompi_send_buffer_remove(&world->send_buffer);
    ompi_send_buffer_remove(&ompi_process_send_buffer);
    fflush(stdout); /* A rank that fails from here on may end the job, and the output would be lost. */
    ompi_pml.finish_sends();

    int rc = ompi_dpm_finish();
    if (rc != MPI_SUCCESS)
        return rc;

    /* Recovery from a failure leaves transfers that only a peer can end, and after the fence no peer answers. */
    if (orte_ft_enabled)
        ompi_instance_flush();

    /* Until the fence, a peer may still need this rank for a transfer whose request was freed. */
    if (orte_fence(ORTE_FENCE_FINALIZE) != OPAL_SUCCESS)
        return MPI_ERR_OTHER;
    ompi_pml.finish_receives();
    return MPI_SUCCESS;
}

static void free_predefined_comm(ompi_comm_t *comm)
{
    ompi_set_kind(comm, OMPI_KIND_NONE);
    ompi_comm_release(comm);
}

int ompi_finalize(void)
{
    int rc = ompi_world_check();
    if (rc == MPI_SUCCESS)
        rc = delete_attributes();
    if (rc == MPI_SUCCESS)
        rc = finish_communication();
    if (rc != MPI_SUCCESS)
        return rc;

    free_predefined_comm(self);
    free_predefined_comm(world);
    ompi_world_state = OMPI_WORLD_FINALIZED;

    if (orte_ft_enabled)
        ompi_instance_release_without_flush();
    else
        ompi_instance_release();
    return MPI_SUCCESS;
}

int ompi_initialized(int *flag)
{
    *flag = ompi_world_state != OMPI_WORLD_NOT_INITIALIZED;
    return MPI_SUCCESS;
}

int ompi_finalized(int *flag)
{
    *flag = ompi_world_state == OMPI_WORLD_FINALIZED;
    return MPI_SUCCESS;
}

/* A program that uses sessions alone may ask too. */
int ompi_query_thread(int *provided)
{
    if (ompi_world_state != OMPI_WORLD_INITIALIZED && ompi_instance_has_threads())
        *provided = MPI_THREAD_MULTIPLE;
    else
        *provided = ompi_instance.world_thread_level;
    return ompi_instance_check();
}

int ompi_is_thread_main(int *flag)
{
    *flag = pthread_equal(pthread_self(), ompi_instance.main_thread) != 0;
    return ompi_world_check();
}

int ompi_abort(ompi_comm_t *comm, int errorcode)
{
    const char *name = comm ? ompi_name_or(comm->name, "") : "";
    char *cause = opal_format("MPI_Abort was called%s%s with error code %d", *name ? " on " : "", name, errorcode);
    char *message = ompi_with_caller(cause);

    /* In a fault-tolerant job, aborting a communicator of one rank is that rank's failure, and the others go on. */
    bool is_alone = comm && comm != world && !comm->remote_group && comm->size == 1;
    if (orte_ft_enabled && is_alone)
        orte_leave(errorcode, message);
    orte_abort(errorcode, message);
}
