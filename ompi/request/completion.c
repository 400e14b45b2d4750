/*
 * The calls that wait for requests or test them. They differ in two ways: whether they are about all, any or some of
 * an array, and their mode. There is one function for each of the first, and it takes the mode as an argument.
 *
 * failure.h says when a process failure makes one of them return early.
 */
#include "ompi/request/failure.h"

typedef enum {
    WAIT, /* MPI_Wait and its relatives block, and free the requests that they report */
    TEST, /* MPI_Test and its relatives poll once, and free those too */
    PEEK, /* MPI_Request_get_status and its relatives poll once, and free nothing */
} completion_mode_t;

_Atomic unsigned ompi_aborted_requests;

/* Reporting on one request that is not pending. */

static void set_empty_status(MPI_Status *status)
{
    ompi_status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);
    if (status)
        status->MPI_ERROR = MPI_SUCCESS;
}

/* Fills in the status and returns the error. If the request is the program's, its communicator gets that error. */
static OPAL_ALWAYS_INLINE int get_outcome(ompi_request_t *request, MPI_Status *status, bool is_programs)
{
    if (!ompi_request_is_active(request)) {
        set_empty_status(status);
        return MPI_SUCCESS;
    }
    if (OPAL_UNLIKELY(request->ops->query))
        return request->ops->query(request, status);

    ompi_status_fill(status, request->source, request->tag, request->bytes, request->cancelled);
    if (OPAL_UNLIKELY(request->error != MPI_SUCCESS)) {
        request->ops->explain(request);
        if (is_programs)
            ompi_set_error_context(request->comm);
    }
    return request->error;
}

static OPAL_ALWAYS_INLINE int free_completed(ompi_request_t *request)
{
    if (OPAL_UNLIKELY(request->ops->retire))
        return request->ops->retire(request);

    opal_vci_t *vci = request->vci;
    opal_lock(&vci->lock);
    request->ops->release(request);
    opal_unlock(&vci->lock);
    return MPI_SUCCESS;
}

/* Gets the outcome, and then frees the request or, if it is persistent, makes it inactive. */
static OPAL_ALWAYS_INLINE int finish(ompi_request_t **handle, MPI_Status *status, bool is_programs)
{
    ompi_request_t *request = *handle;
    if (request == &ompi_request_done && !status) {
        *handle = NULL;
        return MPI_SUCCESS;
    }

    int rc = get_outcome(request, status, is_programs);
    if (request == &ompi_request_done) {
        *handle = NULL;
    } else if (request && request->persistent) {
        request->active = false;
    } else if (request) {
        int free_rc = free_completed(request);
        if (rc == MPI_SUCCESS)
            rc = free_rc;
        *handle = NULL;
    }
    return rc;
}

static OPAL_ALWAYS_INLINE int report(ompi_request_t **handle, MPI_Status *status, completion_mode_t mode)
{
    return mode == PEEK ? get_outcome(*handle, status, true) : finish(handle, status, true);
}

/* Making progress. */

/* The thread that asks after a request is the one to run its callbacks. `waits` says that it stays until the end. */
static void adopt_callbacks(int count, ompi_request_t *const *requests, bool waits)
{
    for (int i = 0; i < count; i++)
        if (ompi_request_is_pending(requests[i]) && OPAL_UNLIKELY(requests[i]->ops->adopt))
            requests[i]->ops->adopt(requests[i], waits);
}

/* This is all the progress that a test makes. It looks through the requests only if some callback is queued. */
static void poll_once(int count, ompi_request_t *const *requests, opal_vci_t *vci)
{
    opal_progress_or_yield(vci);
    if (OPAL_UNLIKELY(atomic_load_explicit(&opal_callbacks_queued, memory_order_relaxed) > 0)) {
        adopt_callbacks(count, requests, false);
        opal_callbacks_run();
    }
}

/* Returns the index of the first pending request from `start` on, or `count`. */
static int first_pending(int count, ompi_request_t *const *requests, int start)
{
    int index = start;
    while (index < count && !ompi_request_is_pending(requests[index]))
        index++;
    return index;
}

/* Returns the VCI to poll, or NULL if no request is pending. A poll attends to the other VCIs now and then. */
static opal_vci_t *vci_to_poll(int count, ompi_request_t *const *requests)
{
    int pending = first_pending(count, requests, 0);
    return pending < count ? requests[pending]->vci : NULL;
}

/* Calls on any one request of an array. */

/* Returns the index of the first complete request, or OMPI_NO_REQUEST; but MPI_UNDEFINED if none is even active. */
static int first_complete(int count, ompi_request_t *const *requests)
{
    _Static_assert(MPI_UNDEFINED < OMPI_NO_REQUEST, "neither may look like an index, or like the other");
    int answer = MPI_UNDEFINED;

    for (int i = (int)ompi_count_leading_nulls(requests, count, 0); i < count; i++) {
        if (!ompi_request_is_active(requests[i]))
            continue;
        if (ompi_request_is_complete(requests[i]))
            return i;
        answer = OMPI_NO_REQUEST;
    }
    return answer;
}

static int first_interrupted(int count, ompi_request_t *const *requests)
{
    if (!ompi_requests_may_be_interrupted())
        return OMPI_NO_REQUEST;

    for (int i = 0; i < count; i++)
        if (ompi_request_is_interrupted(requests[i]))
            return i;
    return OMPI_NO_REQUEST;
}

static bool any_is_ready(int count, ompi_request_t *const *requests, int *interrupted)
{
    *interrupted = first_interrupted(count, requests);
    return *interrupted != OMPI_NO_REQUEST || first_complete(count, requests) != OMPI_NO_REQUEST;
}

/*
 * Waits or polls, as the mode says, and then returns what first_complete does. If that is OMPI_NO_REQUEST,
 * `*interrupted` is the index of an interrupted request, or OMPI_NO_REQUEST too.
 */
static int find_complete(int count, ompi_request_t **requests, completion_mode_t mode, int *interrupted)
{
    *interrupted = OMPI_NO_REQUEST;
    int found = first_complete(count, requests);
    if (found != OMPI_NO_REQUEST)
        return found;

    /* Another thread may have completed the last pending request by now. */
    opal_vci_t *vci = vci_to_poll(count, requests);
    if (vci && mode == WAIT) {
        ompi_awaited_t awaited = {.requests = requests, .count = count};
        adopt_callbacks(count, requests, false);
        OPAL_WAIT_FOR(OMPI_AWAITS_ANY_REQUEST, &awaited, vci, NULL, any_is_ready(count, requests, interrupted));
    } else if (vci) {
        poll_once(count, requests, vci);
        *interrupted = first_interrupted(count, requests);
    }
    return first_complete(count, requests);
}

static int complete_any(int count, ompi_request_t **requests, int *index, int *flag, MPI_Status *status,
                        completion_mode_t mode)
{
    int interrupted;
    int found = find_complete(count, requests, mode, &interrupted);
    *flag = found != OMPI_NO_REQUEST;
    *index = MPI_UNDEFINED;

    if (found >= 0) {
        *index = found;
        return report(&requests[found], status, mode);
    }
    if (found == MPI_UNDEFINED) {
        set_empty_status(status);
    } else if (OPAL_UNLIKELY(interrupted != OMPI_NO_REQUEST)) {
        *index = interrupted;
        return ompi_request_report_interruption(requests[interrupted], status);
    }
    return MPI_SUCCESS;
}

int ompi_waitany(int count, ompi_request_t **array_of_requests, int *indx, MPI_Status *status)
{
    int flag;
    return complete_any(count, array_of_requests, indx, &flag, status, WAIT);
}

int ompi_testany(int count, ompi_request_t **array_of_requests, int *indx, int *flag, MPI_Status *status)
{
    return complete_any(count, array_of_requests, indx, flag, status, TEST);
}

int ompi_request_get_status_any(int count, ompi_request_t *const *array_of_requests, int *indx, int *flag,
                                MPI_Status *status)
{
    return complete_any(count, (ompi_request_t **)array_of_requests, indx, flag, status, PEEK);
}

/* After a failure, a wait can also end because of a request that is not complete, which only its own thread can tell.
 */
bool ompi_request_wait_may_be_over(opal_subject_t subject)
{
    if (orte_ft_enabled || ompi_aborted_requests != 0)
        return true;
    if (subject.kind == OMPI_AWAITS_REQUEST)
        return ompi_request_is_complete(subject.what);
    if (subject.kind != OMPI_AWAITS_ANY_REQUEST)
        return true;

    const ompi_awaited_t *awaited = subject.what;
    return first_complete(awaited->count, (ompi_request_t **)awaited->requests) != OMPI_NO_REQUEST;
}

/* Calls on one request. */

static OPAL_NOINLINE void wait_until_complete(ompi_request_t *request)
{
    adopt_callbacks(1, &request, true);
    OPAL_WAIT_FOR(OMPI_AWAITS_REQUEST, request, request->vci, NULL, ompi_request_is_complete(request));
}

int ompi_request_await(ompi_request_t *request, MPI_Status *status)
{
    if (ompi_request_is_pending(request))
        wait_until_complete(request);
    return finish(&request, status, false);
}

int ompi_wait(ompi_request_t **request, MPI_Status *status)
{
    if (ompi_request_is_pending(*request)) {
        int index;
        if (OPAL_UNLIKELY(orte_ft_enabled))
            return ompi_waitany(1, request, &index, status); /* That wait also ends at an interruption. */
        wait_until_complete(*request);
    }
    return finish(request, status, true);
}

int ompi_test(ompi_request_t **request, int *flag, MPI_Status *status)
{
    int index;
    return complete_any(1, request, &index, flag, status, TEST);
}

int ompi_request_get_status(ompi_request_t *request, int *flag, MPI_Status *status)
{
    int index;
    return complete_any(1, &request, &index, flag, status, PEEK);
}

/* Calls that report on several requests, and return MPI_ERR_IN_STATUS if any of them has failed. */

/* Keeps the description of the first error, since later requests may overwrite the thread's last error. */
static OPAL_COLD void keep_first_error(char **description, int index, int error)
{
    if (*description)
        return;

    const char *name = ompi_error_name(error);
    *description =
        opal_format("array_of_requests[%d] failed with %s: %s", index, name ? name : "an error", opal_last_error());
}

static int return_first_error(char *description)
{
    if (OPAL_LIKELY(!description))
        return MPI_SUCCESS;

    opal_record_error("%s", description);
    free(description);
    return MPI_ERR_IN_STATUS;
}

/* The standard asks for this field only after a failure, but programs that were written for other MPIs read it anyway.
 */
static void set_error(MPI_Status *status, int error)
{
    if (status)
        status->MPI_ERROR = error;
}

/* Calls on some requests of an array. */

/* Reports the request at `first`, which was found to be interrupted, and each later one that is. */
static OPAL_COLD int report_interrupted(int count, ompi_request_t **requests, int first, int *outcount, int *indices,
                                        MPI_Status *statuses)
{
    char *first_error = NULL;
    for (int i = first; i < count; i++) {
        if (i != first && !ompi_request_is_interrupted(requests[i]))
            continue;

        MPI_Status *status = statuses ? &statuses[*outcount] : NULL;
        int rc = ompi_request_report_interruption(requests[i], status);
        set_error(status, rc);
        keep_first_error(&first_error, i, rc);
        indices[*outcount] = i;
        (*outcount)++;
    }
    return return_first_error(first_error);
}

static int complete_some(int count, ompi_request_t **requests, int *outcount, int *indices, MPI_Status *statuses,
                         completion_mode_t mode)
{
    /* It polls even if some are complete already, so that a busy source cannot starve the others. */
    opal_vci_t *vci = vci_to_poll(count, requests);
    if (vci)
        opal_progress(vci);

    int interrupted;
    int found = find_complete(count, requests, mode, &interrupted);
    *outcount = found == MPI_UNDEFINED ? MPI_UNDEFINED : 0;
    if (found == OMPI_NO_REQUEST && OPAL_UNLIKELY(interrupted != OMPI_NO_REQUEST))
        return report_interrupted(count, requests, interrupted, outcount, indices, statuses);
    if (found < 0)
        return MPI_SUCCESS;

    char *first_error = NULL;
    for (int i = found; i < count; i++) {
        if (!ompi_request_is_active(requests[i]) || !ompi_request_is_complete(requests[i]))
            continue;

        MPI_Status *status = statuses ? &statuses[*outcount] : NULL;
        int rc = report(&requests[i], status, mode);
        set_error(status, rc);
        if (OPAL_UNLIKELY(rc != MPI_SUCCESS))
            keep_first_error(&first_error, i, rc);
        indices[*outcount] = i;
        (*outcount)++;
    }
    return return_first_error(first_error);
}

int ompi_waitsome(int incount, ompi_request_t **array_of_requests, int *outcount, int array_of_indices[],
                  MPI_Status *array_of_statuses)
{
    return complete_some(incount, array_of_requests, outcount, array_of_indices, array_of_statuses, WAIT);
}

int ompi_testsome(int incount, ompi_request_t **array_of_requests, int *outcount, int array_of_indices[],
                  MPI_Status *array_of_statuses)
{
    return complete_some(incount, array_of_requests, outcount, array_of_indices, array_of_statuses, TEST);
}

int ompi_request_get_status_some(int incount, ompi_request_t *const *array_of_requests, int *outcount,
                                 int array_of_indices[], MPI_Status *array_of_statuses)
{
    return complete_some(incount, (ompi_request_t **)array_of_requests, outcount, array_of_indices, array_of_statuses,
                         PEEK);
}

/* Calls on all the requests of an array. */

typedef struct {
    int count;
    ompi_request_t **requests;
    MPI_Status *statuses;
    completion_mode_t mode;
    int cause;             /* the request that makes the call return early, or OMPI_NO_REQUEST */
    unsigned aborted_seen; /* ompi_aborted_requests at the last search for one */
    char *first_error;
} array_call_t;

/* Looks for a cause to return early, from the request at `start` on. A wait asks in each poll, so this must be cheap.
 */
static bool find_cause(array_call_t *call, int start)
{
    unsigned aborted = ompi_aborted_requests;
    if (OPAL_LIKELY(aborted == call->aborted_seen) && !ompi_requests_may_be_interrupted())
        return false;
    call->aborted_seen = aborted;

    int found = ompi_requests_find_failure(call->count - start, call->requests + start, call->mode == WAIT);
    if (found == OMPI_NO_REQUEST)
        return false;
    call->cause = start + found;
    return true;
}

/* Waits for the request at `index`, unless it or a later one becomes a cause to return early. */
static OPAL_NOINLINE void wait_in_array(array_call_t *call, int index)
{
    ompi_request_t *request = call->requests[index];
    adopt_callbacks(1, &request, true);
    OPAL_WAIT_FOR(OMPI_AWAITS_REQUEST, request, request->vci, NULL,
                  find_cause(call, index) || ompi_request_is_complete(request));
    adopt_callbacks(1, &request, false);
}

/*
 * Whether to report the request as interrupted. The cause must be reported with an error, so if it has none of its own
 * it counts as interrupted, even if it has ceased to be since it was found.
 */
static bool counts_as_interrupted(const array_call_t *call, int index)
{
    const ompi_request_t *request = call->requests[index];
    if (index == call->cause)
        return !ompi_request_is_complete(request) || request->error == MPI_SUCCESS;
    return ompi_request_is_interrupted(request);
}

/* Reports on the requests from `start` on, and waits for none of them. */
static OPAL_COLD int return_early(array_call_t *call, int start)
{
    for (int i = start; i < call->count; i++) {
        MPI_Status *status = call->statuses ? &call->statuses[i] : NULL;
        int rc;
        if (counts_as_interrupted(call, i)) {
            rc = ompi_request_report_interruption(call->requests[i], status);
        } else if (ompi_request_is_pending(call->requests[i])) {
            set_error(status, MPI_ERR_PENDING);
            continue;
        } else {
            rc = report(&call->requests[i], status, call->mode);
        }

        set_error(status, rc);
        if (rc != MPI_SUCCESS)
            keep_first_error(&call->first_error, i, rc);
    }
    return return_first_error(call->first_error);
}

/* Reports on the requests in order. In a wait, each is freed as soon as it is complete, while later ones are not yet.
 */
static OPAL_ALWAYS_INLINE int report_all(int count, ompi_request_t **requests, MPI_Status *statuses,
                                         completion_mode_t mode)
{
    array_call_t call = {
        .count = count, .requests = requests, .statuses = statuses, .mode = mode, .cause = OMPI_NO_REQUEST};

    for (int i = 0; i < count; i++) {
        if (mode == WAIT && ompi_request_is_pending(requests[i])) {
            wait_in_array(&call, i);
            if (OPAL_UNLIKELY(call.cause != OMPI_NO_REQUEST))
                return return_early(&call, i);
        }

        MPI_Status *status = statuses ? &statuses[i] : NULL;
        int rc = report(&requests[i], status, mode);
        set_error(status, rc);
        if (OPAL_UNLIKELY(rc != MPI_SUCCESS)) {
            keep_first_error(&call.first_error, i, rc);
            if (ompi_error_ends_array_call(rc, mode == WAIT))
                return return_early(&call, i + 1);
        }
    }
    return return_first_error(call.first_error);
}

static int test_all(int count, ompi_request_t **requests, int *flag, MPI_Status *statuses, completion_mode_t mode)
{
    int pending = first_pending(count, requests, 0);
    if (pending < count)
        poll_once(count, requests, requests[pending]->vci);

    *flag = first_pending(count, requests, pending) == count;
    if (*flag)
        return report_all(count, requests, statuses, mode);
    if (OPAL_LIKELY(!orte_ft_enabled && ompi_aborted_requests == 0))
        return MPI_SUCCESS;

    array_call_t call = {.count = count, .requests = requests, .statuses = statuses, .mode = mode};
    call.cause = ompi_requests_find_failure(count, requests, false);
    return call.cause == OMPI_NO_REQUEST ? MPI_SUCCESS : return_early(&call, 0);
}

int ompi_waitall(int count, ompi_request_t **array_of_requests, MPI_Status *array_of_statuses)
{
    return report_all(count, array_of_requests, array_of_statuses, WAIT);
}

int ompi_testall(int count, ompi_request_t **array_of_requests, int *flag, MPI_Status *array_of_statuses)
{
    return test_all(count, array_of_requests, flag, array_of_statuses, TEST);
}

int ompi_request_get_status_all(int count, ompi_request_t *const *array_of_requests, int *flag,
                                MPI_Status *array_of_statuses)
{
    return test_all(count, (ompi_request_t **)array_of_requests, flag, array_of_statuses, PEEK);
}
