/* Reports the requests, objects and messages that a program has left behind when it finalizes. */
#include "ompi/diagnostics/checker.h"

#include "ompi/diagnostics/internal.h"
#include "ompi/diagnostics/report.h"
#include "ompi/instance/instance.h"

/* An object that the program has yet to free. */
typedef struct {
    const char *call; /* the latest that has returned it */
    ompi_source_location_t *location;
    size_t references; /* Calls such as MPI_Comm_group may return the same handle again. */
} creation_t;

static opal_map_t creations; /* by handle; ompi_diagnostics_mutex guards it */

static bool can_be_freed(const void *object)
{
    const ompi_datatype_t *type = ompi_find(ompi_handle_of(object), OMPI_KIND_TYPE);
    return !ompi_is_predefined(object) && !(type && type->permanent);
}

static void note_created(const ompi_call_t *call, uint64_t handle)
{
    creation_t *creation = opal_map_get(&creations, handle);
    if (!creation) {
        creation = opal_alloc(1, sizeof *creation);
        opal_map_put(&creations, handle, creation);
    }
    creation->call = call->name;
    creation->location = call->location;
    creation->references++;
}

static void note_freed(uint64_t handle)
{
    creation_t *creation = opal_map_get(&creations, handle);
    if (!creation)
        return;

    creation->references--;
    if (!creation->references) {
        opal_map_put(&creations, handle, NULL);
        free(creation);
    }
}

void ompi_check_track_objects(const ompi_call_t *call)
{
    const void *created = call->created ? *(void **)call->created : NULL;

    pthread_mutex_lock(&ompi_diagnostics_mutex);
    note_freed(call->freed_handle);
    if (created && can_be_freed(created))
        note_created(call, ompi_handle_of(created));
    pthread_mutex_unlock(&ompi_diagnostics_mutex);
}

void ompi_check_note_idle_waits(const ompi_call_t *call)
{
    /* A test, or a wait for any or some, tells the program that nothing has completed. MPI_Wait and MPI_Waitall do not.
     */
    bool waits_for_all =
        call->kind == OMPI_CALL_COMPLETE && call->has_statuses && !call->flag && !call->index && !call->outcount;
    for (int i = 0; waits_for_all && i < call->request_count; i++) {
        ompi_operation_t *operation = call->request_operations[i];
        if (operation && call->requests[i]->persistent && !operation->was_begun)
            operation->idle_wait = call->location;
    }
}

/*
 * The standard lets such a wait return at once, so this is only a note. A loop that waits before each start is common,
 * and so there is none for a request that is started later.
 */
void ompi_check_was_started(const ompi_operation_t *operation)
{
    if (operation->idle_wait && !operation->was_begun)
        ompi_report_diagnostic(
            OMPI_SEVERITY_NOTE, operation->location,
            "a persistent request was never started: that of %s at %s, so the wait at %s did nothing", operation->name,
            ompi_source_location_text(operation->location), ompi_source_location_text(operation->idle_wait));
}

static void report_request(uint64_t handle, const ompi_operation_t *operation)
{
    const ompi_request_t *request = ompi_find(handle, OMPI_KIND_REQUEST);
    const char *where = ompi_source_location_text(operation->location);
    ompi_check_was_started(operation);
    if (request && request->active)
        ompi_report_diagnostic(OMPI_SEVERITY_MISTAKE, operation->location,
                               "a request was never completed: that of %s at %s", operation->name, where);
    else
        ompi_report_diagnostic(OMPI_SEVERITY_NOTE, operation->location, "never freed: the request from %s at %s",
                               operation->name, where);
}

static void report_object(const creation_t *creation)
{
    ompi_report_diagnostic(OMPI_SEVERITY_NOTE, creation->location, "never freed: the object from %s at %s",
                           creation->call, ompi_source_location_text(creation->location));
}

void ompi_check_leftovers(const opal_map_t *operations_by_request)
{
    OPAL_MAP_FOREACH (entry, operations_by_request)
        report_request(entry->key, entry->value);
    OPAL_MAP_FOREACH (entry, &creations)
        report_object(entry->value);

    /* Messages may still be waiting in the transports. After the end of a mere session, a later one may receive them.
     */
    while (opal_progress(&opal_vcis[0]) || opal_progress_others(&opal_vcis[0]))
        continue;
    if (ompi_world_state == OMPI_WORLD_FINALIZED)
        ompi_check_unreceived_messages();
}
