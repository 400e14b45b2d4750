/*
 * Follows each operation from the call that begins it to the one that completes it, and tells the tools that are on.
 * Between those two calls, an operation is kept in one of two tables:
 *
 * - under the handle of its request, if it has one;
 * - under its window, if it is an access with no request.
 *
 * An access that has a request ends with that request or at the window's next synchronization, whichever comes first.
 */
#include "ompi/diagnostics/internal.h"

#include "ompi/diagnostics/activity.h"
#include "ompi/diagnostics/checker.h"
#include "ompi/diagnostics/memchecker.h"
#include "ompi/diagnostics/profiler.h"
#include "ompi/diagnostics/race_detector.h"
#include "ompi/instance/instance.h"

/* ompi_diagnostics_mutex guards all three. */
static opal_map_t by_request;
static opal_map_t by_window; /* Each value is the first of a chain. */
static opal_link_t accesses_with_request = {&accesses_with_request,
                                            &accesses_with_request}; /* while they are pending */

static void begin_operation(ompi_operation_t *operation, ompi_call_t *call, bool is_blocking)
{
    opal_assert(!operation->is_pending);
    operation->is_pending = true;
    operation->was_begun = true;
    ompi_memchecker_begin(operation);
    if (ompi_diagnostics_config.check) {
        ompi_check_buffers_at_begin(operation, is_blocking);
        ompi_race_detector->begin_operation(operation, call);
    }
    if (ompi_diagnostics_config.profile)
        ompi_profiler_count_data(operation, call);
}

static bool writes_any(const ompi_operation_t *operation)
{
    for (int i = 0; i < operation->operand_count; i++)
        if (operation->operands[i].use & OMPI_WRITTEN)
            return true;
    return false;
}

/* The status may be NULL. `was_awaited` is true if a wait, a test or a synchronization has reported the end. */
static void end_operation(ompi_operation_t *operation, ompi_call_t *call, const MPI_Status *status, bool was_awaited)
{
    if (operation->access_serial)
        ompi_race_detector->end_request(operation);
    if (!operation->is_pending)
        return;
    operation->is_pending = false;

    size_t received = SIZE_MAX;
    if (status && ompi_operation_has_count(operation) && writes_any(operation)) {
        int64_t count = 0;
        ompi_get_count(status, ompi_predefined_type(MPI_BYTE), &count);
        received = (size_t)count;
        call->bytes += received;
    }
    if (ompi_diagnostics_config.profile)
        ompi_profiler_note_completion(operation, status);

    ompi_memchecker_end(operation, received);
    if (ompi_diagnostics_config.check) {
        ompi_check_buffers_at_end(operation, was_awaited);
        ompi_race_detector->end_operation(operation, received);
    }
}

/* The caller holds the mutex. */
static void unlist_access(ompi_operation_t *access)
{
    opal_assert(access->is_listed);
    opal_list_remove(&access->link);
    access->is_listed = false;
}

static ompi_operation_t *find_by_request(uint32_t handle)
{
    pthread_mutex_lock(&ompi_diagnostics_mutex);
    ompi_operation_t *operation = opal_map_get(&by_request, handle);
    pthread_mutex_unlock(&ompi_diagnostics_mutex);
    return operation;
}

/* Stores the operation of a request, or NULL, and returns the one that it had before. */
static ompi_operation_t *exchange_by_request(const ompi_request_t *request, ompi_operation_t *operation)
{
    uint32_t handle = request->object.handle;
    pthread_mutex_lock(&ompi_diagnostics_mutex);
    ompi_operation_t *before = opal_map_get(&by_request, handle);
    if (before || operation)
        opal_map_put(&by_request, handle, operation);
    if (before)
        before->request = NULL;
    if (operation)
        operation->request = request;

    if (before && before->kind == OMPI_CALL_ACCESS && before->is_listed)
        unlist_access(before);
    if (operation && operation->kind == OMPI_CALL_ACCESS && operation->is_pending) {
        opal_list_append(&accesses_with_request, &operation->link);
        operation->is_listed = true;
    }
    pthread_mutex_unlock(&ompi_diagnostics_mutex);
    return before;
}

static void keep_by_window(ompi_operation_t *access)
{
    pthread_mutex_lock(&ompi_diagnostics_mutex);
    access->next_of_window = opal_map_get(&by_window, (uintptr_t)access->window);
    opal_map_put(&by_window, (uintptr_t)access->window, access);
    pthread_mutex_unlock(&ompi_diagnostics_mutex);
}

/* Moves the access to a new operation, and leaves an ended one with its request. The caller holds the mutex. */
static ompi_operation_t *detach_from_request(ompi_operation_t *access)
{
    unlist_access(access);
    ompi_operation_t *detached = opal_alloc(1, sizeof *detached);
    *detached = *access;
    *access = (ompi_operation_t){.name = detached->name, .location = detached->location, .kind = detached->kind};

    /* The race detector knows which accesses a synchronization really completes, so it still needs the request. */
    access->window = detached->window;
    access->access_serial = detached->access_serial;
    detached->access_serial = 0;
    return detached;
}

/* Takes all pending accesses of a window out of the tables, and returns them as a chain. */
static ompi_operation_t *take_accesses(const void *window)
{
    pthread_mutex_lock(&ompi_diagnostics_mutex);
    ompi_operation_t *chain = opal_map_get(&by_window, (uintptr_t)window);
    opal_map_put(&by_window, (uintptr_t)window, NULL);

    OPAL_LIST_FOREACH_SAFE (link, &accesses_with_request) {
        ompi_operation_t *access = OPAL_CONTAINER_OF(link, ompi_operation_t, link);
        if (access->window == window) {
            ompi_operation_t *detached = detach_from_request(access);
            detached->next_of_window = chain;
            chain = detached;
        }
    }
    pthread_mutex_unlock(&ompi_diagnostics_mutex);
    return chain;
}

/* Any synchronization ends all accesses of its window, whatever their target. That may miss a mistake, but invents
 * none. */
static void end_accesses(ompi_call_t *call)
{
    ompi_operation_t *access = take_accesses(call->window);
    while (access) {
        ompi_operation_t *next = access->next_of_window;

        /* Another thread may have completed its own access meanwhile, and be using the buffer again. */
        end_operation(access, call, NULL, pthread_equal(access->thread, pthread_self()));
        ompi_operation_free(access);
        access = next;
    }
}

static void take_request_operations(ompi_call_t *call)
{
    call->request_operations = opal_alloc((size_t)call->request_count, sizeof(ompi_operation_t *));
    for (int i = 0; i < call->request_count; i++) {
        const ompi_request_t *request = call->requests[i];
        if (!request)
            continue;

        if (call->kind == OMPI_CALL_START) {
            ompi_operation_t *operation = find_by_request(request->object.handle);
            call->request_operations[i] = operation;
            if (operation && !operation->is_pending)
                begin_operation(operation, call, false);
        } else {
            /* The call may free the request, and another thread may then get its handle. So it leaves the table. */
            call->request_operations[i] = exchange_by_request(request, NULL);
        }
    }
}

static bool is_blocking(const ompi_call_t *call)
{
    return !call->new_request && call->kind != OMPI_CALL_ACCESS;
}

void ompi_call_enter(ompi_call_t *call)
{
    call->outer = ompi_current_call;
    ompi_current_call = call;
    if (ompi_diagnostics_config.check)
        ompi_race_detector->prepare(call);
    bool is_profiled = ompi_diagnostics_config.profile && ompi_profiler_enter(call);
    if (ompi_diagnostics_config.check || is_profiled)
        call->location = ompi_source_location_of_caller(NULL);

    if (ompi_diagnostics_config.check)
        ompi_check_thread_enter(call);

    /* The object will be gone when the call returns. */
    if (call->freed && *(void **)call->freed)
        call->freed_handle = (uint32_t)ompi_handle_of(*(void **)call->freed);

    /* The tools need the source and size of a message, even if the program does not. */
    if (call->has_statuses && !call->statuses) {
        call->supplied_statuses = opal_alloc((size_t)call->request_count, sizeof(MPI_Status));
        call->statuses = call->supplied_statuses;
    }

    if (call->buffer_count || call->new_request)
        call->operation = ompi_operation_new(call);
    if (call->operation && !call->persistent)
        begin_operation(call->operation, call, is_blocking(call));
    if (call->request_count)
        take_request_operations(call);

    ompi_memchecker_enter(call);
    if (is_profiled)
        ompi_profiler_begin(call);
    if (ompi_diagnostics_config.check) {
        ompi_check_note_idle_waits(call);
        ompi_check_take_in_messages(call);
        ompi_race_detector->enter(call);
        ompi_check_collective(call);
    }
}

/* The number of requests that a wait or a test has reported as complete. It may be MPI_UNDEFINED, which is negative. */
static int completed_count(const ompi_call_t *call)
{
    if (call->flag && !*call->flag)
        return 0;
    if (call->outcount)
        return *call->outcount;
    return call->index ? 1 : call->request_count;
}

/* The index of the request that the nth status belongs to. It may be MPI_UNDEFINED. */
static int completed_index(const ompi_call_t *call, int nth)
{
    if (call->indices)
        return call->indices[nth];
    return call->index ? *call->index : nth;
}

static void end_completed_operations(ompi_call_t *call)
{
    int count = completed_count(call);
    for (int nth = 0; nth < count; nth++) {
        int i = completed_index(call, nth);
        if (i >= 0 && i < call->request_count && call->request_operations[i])
            end_operation(call->request_operations[i], call, &call->statuses[nth], true);
    }
}

/* Puts the operations of the requests that still exist back in the table, and frees the others. */
static void return_request_operations(ompi_call_t *call)
{
    for (int i = 0; i < call->request_count; i++) {
        ompi_operation_t *operation = call->request_operations[i];
        const ompi_request_t *request = call->requests[i];
        if (!operation)
            continue;

        /* An operation is still pending here if the program has freed its request, or if the call has failed. */
        if (!request || !request->active)
            end_operation(operation, call, NULL, false);
        else if (call->kind == OMPI_CALL_START)
            ompi_memchecker_hide(operation);

        if (request) {
            exchange_by_request(request, operation);
        } else {
            ompi_check_was_started(operation);
            ompi_operation_free(operation);
        }
    }
}

static void release_own_request(ompi_request_t *request)
{
    ompi_object_delete(request);
}

static int cancel_own_request(ompi_request_t *request OPAL_UNUSED)
{
    return MPI_SUCCESS;
}

/* All operations that have finished at once share one request. The table needs a handle for each, so they get their
 * own. */
static ompi_request_t *new_complete_request(void)
{
    static const ompi_request_ops_t ops = {.release = release_own_request, .cancel = cancel_own_request};
    ompi_request_t *request = opal_alloc(1, sizeof *request);
    ompi_request_init(request, &ops, &opal_vcis[0], NULL);
    request->active = true;
    request->complete = true;
    return request;
}

/* Ends the call's own operation, or keeps it for the call that will complete it. */
static void end_or_keep_operation(ompi_call_t *call, int rc)
{
    ompi_operation_t *operation = call->operation;
    if (rc != MPI_SUCCESS || is_blocking(call)) {
        end_operation(operation, call, rc == MPI_SUCCESS ? call->statuses : NULL, false);
        ompi_operation_free(operation);
        return;
    }

    if (operation->is_pending)
        ompi_memchecker_hide(operation);
    if (!call->new_request) {
        keep_by_window(operation);
        return;
    }
    if (*call->new_request == &ompi_request_done)
        *call->new_request = new_complete_request();
    exchange_by_request(*call->new_request, operation);
}

/* The last user of MPI has finalized, so no other thread is in a call. */
static void finish_tools(void)
{
    if (ompi_diagnostics_config.check)
        ompi_check_leftovers(&by_request);
    if (ompi_diagnostics_config.profile)
        ompi_profiler_send(true);
}

int ompi_call_leave(ompi_call_t *call, int rc)
{
    if (ompi_diagnostics_config.profile)
        ompi_profiler_end(call);

    if (call->operation)
        end_or_keep_operation(call, rc);
    if (call->kind != OMPI_CALL_START && call->has_statuses && rc == MPI_SUCCESS)
        end_completed_operations(call);
    return_request_operations(call);
    if (call->kind == OMPI_CALL_SYNCHRONISE)
        end_accesses(call);

    if (ompi_diagnostics_config.check && rc == MPI_SUCCESS)
        ompi_check_track_objects(call);
    if (ompi_diagnostics_config.profile)
        ompi_profiler_leave(call, rc);
    if (call->kind == OMPI_CALL_END && rc == MPI_SUCCESS && ompi_instance_check() != MPI_SUCCESS)
        finish_tools();

    if (ompi_diagnostics_config.check) {
        ompi_check_note_arrivals();
        ompi_race_detector->leave(call, rc);
        ompi_check_thread_leave(call);
        ompi_activity_note_call(call, rc);
        ompi_crash_handler_cover_thread();
    }

    ompi_memchecker_leave(call);
    ompi_current_call = call->outer;
    free(call->request_operations);
    free(call->supplied_statuses);
    return rc;
}
