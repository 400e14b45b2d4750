/* MPI_Put, MPI_Get and their request-based forms. */
#include "ompi/win/access.h"

/* Whether the access can take the fast path, which is a copy with no call. */
static OPAL_ALWAYS_INLINE bool is_short_copy(const char *mapped, const opal_buffer_t *remote,
                                             const opal_buffer_t *local)
{
    return mapped && remote->size > 0 && remote->size <= OPAL_COPY_SHORT_MAX && opal_buffer_is_contiguous(remote) &&
           opal_buffer_is_plain(local);
}

static OPAL_ALWAYS_INLINE int put(ompi_data_t data, ompi_win_target_t target, ompi_win_t *win, ompi_request_t **request)
{
    if (OPAL_UNLIKELY(!ompi_win_has_rank(win, target.rank)))
        return ompi_win_access_no_member(win, target.rank, request);
    ompi_win_member_t *member;
    opal_buffer_t remote;
    int rc = ompi_win_check_target(win, target, request, &member, &remote);
    if (rc != MPI_SUCCESS)
        return rc;
    opal_buffer_t origin = ompi_program_buffer(data, &win->is_asserted_host);
    if (OPAL_UNLIKELY(origin.size > remote.size))
        return ompi_win_fail_truncated("origin", origin.size, "target", remote.size);

    char *mapped = member->memory.mapped;
    if (is_short_copy(mapped, &remote, &origin)) {
        opal_rma_copy(mapped + opal_rma_offset_of(&remote), opal_buffer_at(&origin, 0), origin.size);
        return ompi_win_access_is_done(request);
    }

    opal_rma_access_t access;
    opal_rma_access_init(&access, OPAL_RMA_PUT_OPERATION, remote, origin, OPAL_RMA_NO_BUFFER);
    if (OPAL_UNLIKELY(origin.kind == OPAL_MEMORY_DEVICE))
        return ompi_win_queue_access(win, member, &access, NULL, request);
    return ompi_win_begin(win, member, &access, request);
}

static OPAL_ALWAYS_INLINE int get(ompi_data_t data, ompi_win_target_t target, ompi_win_t *win, ompi_request_t **request)
{
    if (OPAL_UNLIKELY(!ompi_win_has_rank(win, target.rank)))
        return ompi_win_access_no_member(win, target.rank, request);
    ompi_win_member_t *member;
    opal_buffer_t remote;
    int rc = ompi_win_check_target(win, target, request, &member, &remote);
    if (rc != MPI_SUCCESS)
        return rc;
    opal_buffer_t result = ompi_program_buffer(data, &win->is_asserted_host);
    if (OPAL_UNLIKELY(remote.size > result.size))
        return ompi_win_fail_truncated("target", remote.size, "origin", result.size);
    ompi_win_note_read(win);

    const char *mapped = member->memory.mapped;
    if (is_short_copy(mapped, &remote, &result)) {
        opal_copy_short(opal_buffer_at(&result, 0), mapped + opal_rma_offset_of(&remote), remote.size);
        return ompi_win_access_is_done(request);
    }

    opal_rma_access_t access;
    opal_rma_access_init(&access, OPAL_RMA_GET_OPERATION, remote, OPAL_RMA_NO_BUFFER, result);
    if (OPAL_UNLIKELY(result.kind == OPAL_MEMORY_DEVICE))
        return ompi_win_queue_access(win, member, &access, NULL, request);
    return ompi_win_begin(win, member, &access, request);
}

int ompi_put(const void *origin_addr, int64_t origin_count, ompi_datatype_t *origin_datatype, int target_rank,
             MPI_Aint target_disp, int64_t target_count, ompi_datatype_t *target_datatype, ompi_win_t *win)
{
    return put((ompi_data_t){(void *)origin_addr, origin_count, origin_datatype},
               (ompi_win_target_t){target_rank, target_disp, target_count, target_datatype}, win, NULL);
}

int ompi_rput(const void *origin_addr, int64_t origin_count, ompi_datatype_t *origin_datatype, int target_rank,
              MPI_Aint target_disp, int64_t target_count, ompi_datatype_t *target_datatype, ompi_win_t *win,
              ompi_request_t **request)
{
    return put((ompi_data_t){(void *)origin_addr, origin_count, origin_datatype},
               (ompi_win_target_t){target_rank, target_disp, target_count, target_datatype}, win, request);
}

int ompi_get(void *origin_addr, int64_t origin_count, ompi_datatype_t *origin_datatype, int target_rank,
             MPI_Aint target_disp, int64_t target_count, ompi_datatype_t *target_datatype, ompi_win_t *win)
{
    return get((ompi_data_t){origin_addr, origin_count, origin_datatype},
               (ompi_win_target_t){target_rank, target_disp, target_count, target_datatype}, win, NULL);
}

int ompi_rget(void *origin_addr, int64_t origin_count, ompi_datatype_t *origin_datatype, int target_rank,
              MPI_Aint target_disp, int64_t target_count, ompi_datatype_t *target_datatype, ompi_win_t *win,
              ompi_request_t **request)
{
    return get((ompi_data_t){origin_addr, origin_count, origin_datatype},
               (ompi_win_target_t){target_rank, target_disp, target_count, target_datatype}, win, request);
}
