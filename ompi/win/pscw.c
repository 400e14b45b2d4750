/*
 * General active target synchronization: post, start, complete and wait (PSCW).
 *
 *   origin                                                 target
 *   MPI_Win_start waits for the bit, and clears it   <--   MPI_Win_post sets its bit in the origin's control block
 *   accesses                                         -->
 *   MPI_Win_complete adds 1 to the target's counter  -->   MPI_Win_wait waits for a count from each origin
 *
 * An epoch costs one atomic in each direction for each pair, and no round trip: the count takes effect after the
 * accesses. A target cannot post again before the origin has completed, so one bit is enough, and adding it sets it.
 */
#include "ompi/request/request.h"
#include "ompi/win/control.h"
#include "ompi/win/epoch.h"

enum { POST_ASSERTIONS = MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT };

/* Adds to the word at that offset of the member's control block, and wakes the member. It does not wait. */
static void send_signal(ompi_win_member_t *member, size_t offset, uint64_t addend)
{
    ompi_win_control_t *control = ompi_win_mapped_control(member);
    if (control) {
        _Atomic uint64_t *word = (void *)(member->control.mapped + offset);
        atomic_fetch_add(word, addend);
        opal_waitqueue_wake(&control->waitqueue);
    } else {
        opal_rma_operation_t add = {.action = OPAL_OP_SUM, .number = OPAL_U64, .unit = sizeof addend};
        atomic_thread_fence(memory_order_release);
        opal_rma_update(&member->control, offset, add, &addend, NULL, false);
    }
}

static uint64_t post_bit(int rank)
{
    return UINT64_C(1) << (rank % OMPI_WIN_POSTS_PER_WORD);
}

/* Returns the window's ranks of a group's members, for the caller to free. Returns NULL for MPI_ERR_GROUP. */
static int *translate_ranks(const ompi_win_t *win, const ompi_group_t *group)
{
    int *ranks = opal_alloc((size_t)group->size + 1, sizeof *ranks);
    for (int i = 0; i < group->size; i++) {
        ranks[i] = ompi_group_find(win->comm->group, ompi_group_name(group, i));
        if (ranks[i] == MPI_UNDEFINED) {
            opal_record_error("rank %d of the group is not a member of the window", i);
            free(ranks);
            return NULL;
        }
    }
    return ranks;
}

int ompi_win_post(ompi_group_t *group, int assertions, ompi_win_t *win)
{
    int rc = ompi_win_check_assertions(assertions, POST_ASSERTIONS);
    if (rc != MPI_SUCCESS)
        return rc;
    if (win->posted != OMPI_WIN_NOT_POSTED)
        return ompi_win_fail_still_open("MPI_Win_post", "MPI_Win_wait");
    int *origins = translate_ranks(win, group);
    if (!origins)
        return MPI_ERR_GROUP;

    win->posted = group->size;
    win->exposure_grace_from = 0;
    opal_rma_show_order();

    if (!(assertions & MPI_MODE_NOCHECK)) {
        /* If an origin has failed, the wait reports that. */
        for (int i = 0; i < group->size; i++) {
            ompi_win_member_t *origin = ompi_win_member(win, origins[i]);
            if (origin)
                send_signal(origin, ompi_win_post_offset(win, win->rank), post_bit(win->rank));
        }
    }
    free(origins);
    return MPI_SUCCESS;
}

static int wait_for_post(ompi_win_t *win, int rank)
{
    _Atomic uint64_t *word = (void *)((char *)win->control + ompi_win_post_offset(win, rank));
    uint64_t bit = post_bit(rank);
    uint64_t grace_from = 0;
    ompi_awaited_t awaited = {.comm = win->comm, .peer = rank, .tag = OMPI_TAG_COLLECTIVE};
    OPAL_WAIT_FOR(OMPI_AWAITS_PEER, &awaited, ompi_win_vci(win), &win->control->waitqueue,
                  (*word & bit) || ompi_ft_gives_up(win->comm, &grace_from));
    if (OPAL_UNLIKELY(!(*word & bit)))
        return ompi_ft_explain(win->comm, MPIX_ERR_PROC_FAILED);

    atomic_fetch_and(word, ~bit);
    return MPI_SUCCESS;
}

int ompi_win_start(ompi_group_t *group, int assertions, ompi_win_t *win)
{
    int rc = ompi_win_check_assertions(assertions, MPI_MODE_NOCHECK);
    if (rc == MPI_SUCCESS)
        rc = ompi_win_require_no_access_epoch(win);
    if (rc != MPI_SUCCESS)
        return rc;
    int *targets = translate_ranks(win, group);
    if (!targets)
        return MPI_ERR_GROUP;

    for (int i = 0; i < group->size && rc == MPI_SUCCESS; i++) {
        if (!ompi_win_member(win, targets[i]))
            rc = ompi_win_failure(win);
        else if (!(assertions & MPI_MODE_NOCHECK))
            rc = wait_for_post(win, targets[i]);
    }
    if (rc != MPI_SUCCESS) {
        free(targets);
        return rc;
    }

    win->started = targets;
    win->started_count = group->size;
    ompi_win_set_epoch(win, OMPI_EPOCH_START);
    for (int i = 0; i < group->size; i++)
        ompi_win_set_state(win->members[targets[i]], OMPI_TARGET_STARTED);
    return MPI_SUCCESS;
}

static int check_targets_alive(const ompi_win_t *win)
{
    int rc = MPI_SUCCESS;
    if (ompi_win_has_dead_member(win)) {
        for (int i = 0; i < win->started_count && rc == MPI_SUCCESS; i++)
            rc = ompi_win_fail_if_dead(win, win->started[i]);
    }
    return rc;
}

int ompi_win_complete(ompi_win_t *win)
{
    if (win->epoch != OMPI_EPOCH_START)
        return ompi_win_fail_not_open("MPI_Win_start");
    ompi_win_drain_queue(win);
    int alive_rc = check_targets_alive(win);

    /* A signal to a half-mapped member must wait for the accesses to it. One flush here saves a wait for each. */
    if (win->has_half_mapped_member)
        opal_rma_flush_all(&win->stream, false);
    for (int i = 0; i < win->started_count; i++) {
        ompi_win_member_t *member = win->members[win->started[i]];
        ompi_win_set_state(member, OMPI_TARGET_CLOSED);
        if (member->control.mapped)
            ompi_win_order_before_store(win, member);
        send_signal(member, offsetof(ompi_win_control_t, completions), 1);
    }

    free(win->started);
    win->started = NULL;
    ompi_win_set_epoch(win, OMPI_EPOCH_NONE);

    /* Local completion is enough, unless a target can refuse an access, which this call must then report. */
    bool local = win->flavor != MPI_WIN_FLAVOR_DYNAMIC;
    int rc = ompi_win_complete_accesses(win, local);
    return rc != MPI_SUCCESS ? rc : alive_rc;
}

/*
 * Ends the exposure epoch if all its origins have completed, or if a failure means that they may never do so. Once it
 * has given up, it cannot tell a late count from one of a later epoch, so all later epochs fail too.
 */
static bool try_to_end_exposure(ompi_win_t *win, int *rc)
{
    uint64_t origins = (uint64_t)win->posted;
    if (!win->exposure_failed && win->control->completions < origins) {
        if (!ompi_ft_gives_up(win->comm, &win->exposure_grace_from))
            return false;
        win->exposure_failed = true;
    }

    if (win->exposure_failed)
        *rc = ompi_ft_explain(win->comm, MPIX_ERR_PROC_FAILED);
    else
        atomic_fetch_sub(&win->control->completions, origins);
    win->posted = OMPI_WIN_NOT_POSTED;
    return true;
}

int ompi_win_wait(ompi_win_t *win)
{
    if (win->posted == OMPI_WIN_NOT_POSTED)
        return ompi_win_fail_not_open("MPI_Win_post");

    /* The count does not say which origins have completed, so a hang report takes any member for one that is left. */
    ompi_awaited_t awaited = {.comm = win->comm, .peer = MPI_ANY_SOURCE, .tag = OMPI_TAG_COLLECTIVE};
    int rc = MPI_SUCCESS;
    OPAL_WAIT_FOR(OMPI_AWAITS_PEER, &awaited, ompi_win_vci(win), &win->control->waitqueue,
                  try_to_end_exposure(win, &rc));
    opal_rma_show_order();
    return rc;
}

int ompi_win_test(ompi_win_t *win, int *flag)
{
    if (win->posted == OMPI_WIN_NOT_POSTED)
        return ompi_win_fail_not_open("MPI_Win_post");

    int rc = MPI_SUCCESS;
    *flag = try_to_end_exposure(win, &rc);
    if (!*flag) {
        opal_progress_or_yield(ompi_win_vci(win));
        *flag = try_to_end_exposure(win, &rc);
    }
    opal_rma_show_order();
    return rc;
}
