/* The parts of a round (round.h) that are not inline. */
#include "ompi/ft/ft.h"
#include "ompi/mca/coll/sm/tree.h"

#include <inttypes.h>

/* Short slots use only the start of a fragment buffer: they return there after this many of them. */
enum { LARGE_BUFFER_SLOTS = 512, SMALL_BUFFER_SLOTS = 2 };

char *coll_sm_take_slot(coll_sm_t *sm, size_t size)
{
    opal_assert(size <= COLL_SM_SLOT_MAX);
    size = OPAL_ROUND_UP(size, OPAL_CACHE_LINE);
    size_t slots = sm->fragment_bytes == COLL_SM_LARGE_BUFFER ? LARGE_BUFFER_SLOTS : SMALL_BUFFER_SLOTS;
    size_t limit = OPAL_MIN(sm->fragment_bytes, size * slots);

    /* A slot must not overlap the one before it, which others may still be reading. */
    bool wraps = sm->slot_end + size > limit && size <= sm->slot_start;
    sm->slot_start = wraps ? 0 : sm->slot_end;
    sm->slot_end = sm->slot_start + size;
    opal_assert(sm->slot_end <= sm->fragment_bytes);

    coll_sm_flag(sm, sm->rank, sm->round + 1)->slot = (uint32_t)sm->slot_start;
    return sm->fragments + (size_t)sm->rank * sm->fragment_bytes + sm->slot_start;
}

void coll_sm_arrive(coll_sm_t *sm, size_t total)
{
    opal_pack_shared_finish(&sm->stores);
    sm->flags_seen = 0;
    sm->mismatched = COLL_SM_NO_RANK;
    if (sm->tree)
        coll_sm_tree_arrive(sm, total, NULL);
    else
        coll_sm_arrive_flat(sm, total);
}

static const coll_sm_flag_t *advance_flat_round(coll_sm_t *sm)
{
    uint64_t total = coll_sm_flag(sm, sm->rank, sm->round)->total;
    for (; sm->flags_seen < sm->size; sm->flags_seen++) {
        const coll_sm_flag_t *flag = coll_sm_flag(sm, sm->flags_seen, sm->round);
        if (!coll_sm_is_set(flag, sm->round)) {
            sm->awaited.peer = sm->flags_seen;
            return flag;
        }
        if (OPAL_UNLIKELY(flag->total != total))
            sm->mismatched = sm->flags_seen;
    }
    return NULL;
}

const coll_sm_flag_t *coll_sm_advance_round(coll_sm_t *sm)
{
    return sm->tree ? coll_sm_tree_advance(sm) : advance_flat_round(sm);
}

int coll_sm_wait(coll_sm_t *sm)
{
    for (const coll_sm_flag_t *flag = coll_sm_advance_round(sm); flag; flag = coll_sm_advance_round(sm)) {
        if (coll_sm_is_revoked(sm))
            return coll_sm_report_revocation(sm);
        OPAL_WAIT_FOR(OMPI_AWAITS_PEER, &sm->awaited, sm->vci, sm->awaited_queue,
                      coll_sm_is_set(flag, sm->round) || coll_sm_is_revoked(sm));
    }
    return coll_sm_outcome(sm);
}

int coll_sm_report_revocation(const coll_sm_t *sm)
{
    return ompi_ft_explain(sm->awaited.comm, MPIX_ERR_REVOKED);
}

#define TOTAL_WITHOUT_DATA (COLL_SM_MISMATCH_BELOW - 1)

void coll_sm_give_up(coll_sm_t *sm)
{
    coll_sm_arrive(sm, TOTAL_WITHOUT_DATA);
}

int coll_sm_report_lack(const coll_sm_t *sm, int rank)
{
    return ompi_fail(MPI_ERR_PROC_ABORTED, "rank %d lacks its data for this call, since a GPU or a peer has failed",
                     ompi_subgroup_member(&sm->members, rank));
}

static uint64_t total_of(const coll_sm_t *sm, int rank)
{
    return coll_sm_flag(sm, rank, sm->round)->total & ~COLL_SM_MISMATCH_BELOW;
}

/* Every rank has set its flag by now, so in a tree too, any of them can look for one that differs from its own. */
int coll_sm_report_mismatch(const coll_sm_t *sm, int rank)
{
    uint64_t total = total_of(sm, sm->rank);
    for (int other = 0; other < sm->size && total_of(sm, rank) == total; other++)
        rank = other;
    if (total_of(sm, rank) == TOTAL_WITHOUT_DATA)
        return coll_sm_report_lack(sm, rank);

    int member = ompi_subgroup_member(&sm->members, rank);
    uint64_t bytes = coll_sm_bytes_of_total(total);
    uint64_t other_bytes = coll_sm_bytes_of_total(total_of(sm, rank));
    if (bytes == other_bytes)
        return ompi_fail(MPI_ERR_TRUNCATE, "rank %d gave other counts than this rank, or called another collective",
                         member);
    return ompi_fail(MPI_ERR_TRUNCATE,
                     "rank %d gave %" PRIu64 " bytes and this rank %" PRIu64 ", or they called different collectives",
                     member, other_bytes, bytes);
}
