/* The requests of MPI_Rput and its kin. Only an access that is not locally complete at once needs one of its own. */
#include "ompi/win/access.h"

typedef struct {
    ompi_request_t request;
    opal_rma_completion_t completion;
    int rank;
    uint32_t window; /* Its handle, since the window may be freed before the request is. */
    const char *device_failure;
} win_request_t;

static void release_request(ompi_request_t *request)
{
    ompi_object_delete(request);
}

void ompi_win_complete_request(ompi_request_t *request, bool is_unreachable, const char *device_failure)
{
    ((win_request_t *)request)->device_failure = device_failure;
    if (OPAL_UNLIKELY(device_failure))
        request->error = MPI_ERR_BUFFER;
    else if (OPAL_UNLIKELY(is_unreachable))
        request->error = ompi_failure_class;
    ompi_request_complete(request);
}

static void complete_request(opal_rma_completion_t *completion, bool failed)
{
    ompi_win_complete_request(&OPAL_CONTAINER_OF(completion, win_request_t, completion)->request, failed, NULL);
}

static void explain_request(const ompi_request_t *base)
{
    const win_request_t *request = (const win_request_t *)base;
    if (request->device_failure)
        opal_record_error("%s", request->device_failure);
    else
        opal_record_error("rank %d of the window cannot be reached", request->rank);
    ompi_set_error_context(ompi_find(request->window, OMPI_KIND_WIN));
}

ompi_request_t *ompi_win_new_request(ompi_win_t *win, const ompi_win_member_t *member)
{
    static const ompi_request_ops_t ops = {.release = release_request, .explain = explain_request};
    win_request_t *request = opal_alloc(1, sizeof *request);
    ompi_request_init(&request->request, &ops, ompi_win_vci(win), NULL);
    ompi_request_activate(&request->request);
    request->completion.done = complete_request;
    request->rank = member->rank;
    request->window = win->owner.object.handle;
    return &request->request;
}

ompi_request_t *ompi_win_begin_with_request(ompi_win_t *win, ompi_win_member_t *member, const opal_rma_access_t *access)
{
    opal_rma_target_t *target = &member->memory;
    win_request_t *request = (win_request_t *)ompi_win_new_request(win, member);
    if (!opal_rma_begin(target, access, &request->completion))
        return &request->request;

    /* The access is over. The request is kept only if it must carry an error. */
    if (OPAL_UNLIKELY(opal_rma_is_unreachable(target))) {
        complete_request(&request->completion, true);
        return &request->request;
    }
    release_request(&request->request);
    return &ompi_request_done;
}
