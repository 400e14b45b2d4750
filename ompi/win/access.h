/* What the communication calls share: the checks of the epoch and the target's arguments, and the hand-over to
 * opal/rma. */
#ifndef OMPI_WIN_ACCESS_H
#define OMPI_WIN_ACCESS_H

#include "ompi/checks/checks.h"
#include "ompi/datatype/device.h"
#include "ompi/request/request.h"
#include "ompi/win/epoch.h"

/* A call's arguments target_rank, target_disp, target_count and target_datatype. */
typedef struct {
    int rank;
    MPI_Aint disp;
    int64_t count;
    ompi_datatype_t *type;
} ompi_win_target_t;

/* request.c: begins an access to unmapped memory, and returns the request for its local completion. */
ompi_request_t *ompi_win_begin_with_request(ompi_win_t *win, ompi_win_member_t *member,
                                            const opal_rma_access_t *access);

/* The same request, for an access that its caller completes. It holds the VCI's lock then. */
ompi_request_t *ompi_win_new_request(ompi_win_t *win, const ompi_win_member_t *member);
void ompi_win_complete_request(ompi_request_t *request, bool is_unreachable, const char *device_failure);

/* access.c */

/* For a target_rank that is not in the window. An access to MPI_PROC_NULL succeeds at once, and any other fails. */
OPAL_COLD int ompi_win_access_no_member(const ompi_win_t *win, int rank, ompi_request_t **request);

/* Is ompi_win_begin for an accumulate that the member's adapter must do. */
int ompi_win_accumulate_by_adapter(ompi_win_t *win, ompi_win_member_t *member, const opal_rma_access_t *access,
                                   ompi_request_t **request);

OPAL_COLD int ompi_win_fail_out_of_range(const ompi_win_t *win, int rank, MPI_Aint disp, int64_t count,
                                         const ompi_datatype_t *type);
OPAL_COLD int ompi_win_fail_truncated(const char *from, size_t length, const char *to, size_t room);

/* With `passive`, only a passive-target epoch counts. */
static OPAL_ALWAYS_INLINE bool ompi_win_target_is_open(const ompi_win_t *win, const ompi_win_member_t *member,
                                                       bool passive)
{
    ompi_target_state_t state = atomic_load_explicit(&member->state, memory_order_acquire);
    if (passive)
        return state >= OMPI_TARGET_LOCKED_NOCHECK;
    return state >= OMPI_TARGET_STARTED ||
           atomic_load_explicit(&win->epoch, memory_order_relaxed) == OMPI_EPOCH_FENCE_USED;
}

/*
 * Returns whether the target's bytes lie in the member's window, and if so describes them in `remote`. The owner of a
 * dynamic window checks the range itself.
 */
static OPAL_ALWAYS_INLINE bool ompi_win_locate(const ompi_win_t *win, const ompi_win_member_t *member,
                                               ompi_win_target_t target, opal_buffer_t *remote)
{
    int64_t offset;
    int64_t to_last_item; /* It is negative if the extent is. */
    if (__builtin_mul_overflow(target.disp, member->disp_unit, &offset) || !ompi_size_fits(target.count, target.type) ||
        __builtin_mul_overflow(target.count - 1, ompi_extent(target.type), &to_last_item))
        return false;

    int64_t start;
    if (__builtin_add_overflow(offset, OPAL_MIN(to_last_item, 0), &start) ||
        __builtin_add_overflow(start, target.type->map.true_lb, &start))
        return false;

    int64_t end;
    if (__builtin_add_overflow(offset, OPAL_MAX(to_last_item, 0), &end) ||
        __builtin_add_overflow(end, target.type->map.true_ub, &end))
        return false;

    *remote = ompi_data_buffer((ompi_data_t){(void *)(uintptr_t)offset, target.count, target.type});
    return (start >= 0 && end <= member->size) || win->flavor == MPI_WIN_FLAVOR_DYNAMIC;
}

/*
 * Checks that an epoch is open to a rank of the window and that the target's bytes lie in its memory, and describes
 * those in `remote`. It also finds the member. `request` is NULL unless the call is request-based, and such a call
 * needs a passive-target epoch.
 */
static OPAL_ALWAYS_INLINE int ompi_win_check_target(ompi_win_t *win, ompi_win_target_t target, ompi_request_t **request,
                                                    ompi_win_member_t **member, opal_buffer_t *remote)
{
    *member = ompi_win_known_member(win, target.rank);
    bool passive = request != NULL;
    if (OPAL_UNLIKELY(!*member || !ompi_win_target_is_open(win, *member, passive))) {
        int rc = ompi_win_open_target(win, target.rank, passive);
        if (rc != MPI_SUCCESS)
            return rc;
        *member = win->members[target.rank];
    }
    if (OPAL_LIKELY(ompi_win_locate(win, *member, target, remote)))
        return MPI_SUCCESS;

    /* An access of no bytes may have any displacement. */
    *remote = OPAL_RMA_NO_BUFFER;
    if (!target.count || !target.type->map.size)
        return MPI_SUCCESS;
    return ompi_win_fail_out_of_range(win, target.rank, target.disp, target.count, target.type);
}

/* For an access that is locally complete already. */
static OPAL_ALWAYS_INLINE int ompi_win_access_is_done(ompi_request_t **request)
{
    if (request)
        *request = &ompi_request_done;
    return MPI_SUCCESS;
}

/* Whether the member has left the elements of this accumulate to its adapter. */
static OPAL_ALWAYS_INLINE bool ompi_win_needs_adapter(const ompi_win_member_t *member, opal_rma_operation_t operation)
{
    return OPAL_UNLIKELY(ompi_win_has_adapter_atomics(member)) && opal_rma_is_on_64_bit_integers(operation);
}

/* Begins an access to host buffers that has passed its checks. */
static OPAL_ALWAYS_INLINE int ompi_win_begin(ompi_win_t *win, ompi_win_member_t *member,
                                             const opal_rma_access_t *access, ompi_request_t **request)
{
    opal_rma_target_t *memory = &member->memory;
    if (request && !memory->mapped) {
        *request = ompi_win_begin_with_request(win, member, access);
        return MPI_SUCCESS;
    }
    opal_rma_begin(memory, access, NULL);
    return ompi_win_access_is_done(request);
}

#endif
