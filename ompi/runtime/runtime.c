/* Starts the subsystems for the first user of the instance, and finishes pending transfers when the last user goes. */
#include "ompi/runtime/runtime.h"

#include "ompi/diagnostics/call.h"
#include "ompi/file/worker.h"
#include "ompi/ft/ft.h"
#include "ompi/mca/coll/coll.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/races/races.h"
#include "opal/mca/accelerator/accelerator.h"
#include "opal/mca/btl/btl.h"
#include "opal/progress/overlap.h"
#include "orte/runtime/runtime.h"

OMPI_LINK_PREDEFINED_OBJECTS; /* for OpenSHMEM, whose programs link none of MPI's bindings */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards changes to ompi_instance */

static void note_long_transfer(const ompi_pending_t *pending, void *found)
{
    if (pending->kind != OMPI_PENDING_UNMATCHED && !pending->blocking && pending->bytes >= OPAL_OVERLAP_MIN_BYTES)
        *(bool *)found = true;
}

/* A request that the program has left behind at its end needs no progress. */
static bool has_long_operation(void)
{
    if (ompi_instance.users == 0)
        return false;
    bool found = ompi_long_schedules > 0;
    if (!found)
        ompi_pml.list(note_long_transfer, &found);
    return found;
}

/* This succeeds only once in a process. The transports and components then stay until it exits. */
static int start_subsystems(void)
{
    if (orte_start(ompi_rank_layers) != OPAL_SUCCESS)
        return MPI_ERR_OTHER;
    if (ompi_pml_select() != OPAL_SUCCESS || ompi_coll_select() != OPAL_SUCCESS)
        return MPI_ERR_OTHER;

    ompi_comm_set_hooks(&ompi_subsystem_comm_hooks);
    ompi_ft_start((ompi_ft_pml_t){ompi_pml.review, ompi_pml.announce_revocation});
    opal_wait_may_be_over = ompi_request_wait_may_be_over;

    ompi_race_detector = &ompi_races;
    bool intercepted = ompi_diagnostics_start();
    ompi_calls_fill(intercepted);
    ompi_io_worker_observe((ompi_io_worker_observer_t){ompi_diagnostics_expect_helper, ompi_diagnostics_set_helping});

    opal_overlap_start(has_long_operation);
    opal_accelerator_start();
    ompi_instance.has_started = true;
    return MPI_SUCCESS;
}

int ompi_instance_retain(int thread_level)
{
    pthread_mutex_lock(&mutex);
    int rc = ompi_instance.has_started ? MPI_SUCCESS : start_subsystems();
    if (rc == MPI_SUCCESS) {
        if (ompi_instance.users == 0)
            orte_set_initialized(true);
        ompi_instance.users++;
        if (thread_level == MPI_THREAD_MULTIPLE)
            ompi_instance.has_threads = true;
    }
    pthread_mutex_unlock(&mutex);
    return rc;
}

void ompi_instance_flush(void)
{
    OPAL_WAIT_UNTIL(&opal_vcis[0], ompi_pml.is_flushed());
}

static void release(bool flush)
{
    pthread_mutex_lock(&mutex);
    opal_assert(ompi_instance.users > 0);
    ompi_instance.users--;

    if (ompi_instance.users == 0) {
        /* Sessions end without a fence, so only this keeps a rank whose freed receive has yet to be matched. */
        OPAL_WAIT_UNTIL(&opal_vcis[0], ompi_freed_session_requests == 0);
        if (flush)
            ompi_instance_flush();
        opal_btl_drain();
        orte_set_initialized(false);
    }
    pthread_mutex_unlock(&mutex);
}

void ompi_instance_release(void)
{
    release(true);
}

void ompi_instance_release_without_flush(void)
{
    release(false);
}
