/*
 * The ranks of a group proceed in numbered rounds. In each round, every rank
 *
 *   1. writes the data that it offers to the others, if it has any;
 *   2. arrives;
 *   3. waits until every other rank has arrived;
 *   4. reads what the others have offered.
 *
 * So a round is a barrier, and offered data stays readable until the reader arrives at the next round.
 *
 * In a flat group, a rank arrives by storing the round's number in its flag, and waits for all the others' flags. That
 * takes the time of one cache-line transfer if the reads overlap, but p ranks make p (p - 1) transfers in all. tree.h
 * has the rounds of larger groups.
 */
#ifndef OMPI_MCA_COLL_SM_ROUND_H
#define OMPI_MCA_COLL_SM_ROUND_H

#include "ompi/mca/coll/sm/sm.h"

static inline coll_sm_flag_t *coll_sm_flag(const coll_sm_t *sm, int rank, uint64_t round)
{
    return &sm->flags[(size_t)rank * COLL_SM_FLAGS + round % COLL_SM_FLAGS];
}

/* The acquire pairs with the release in coll_sm_publish: whoever sees the number also sees the data. */
static OPAL_ALWAYS_INLINE bool coll_sm_is_set(const coll_sm_flag_t *flag, uint64_t round)
{
    return atomic_load_explicit(&flag->round, memory_order_acquire) == round;
}

static OPAL_ALWAYS_INLINE void coll_sm_publish(const coll_sm_t *sm, coll_sm_flag_t *own, uint64_t round)
{
    atomic_store_explicit(&own->round, round, memory_order_release);
    opal_waitqueue_wake(sm->waitqueue);
}

/* One of a rank's scratch buffers. */
static inline char *coll_sm_scratch(const coll_sm_t *sm, int rank, size_t index)
{
    return sm->scratch + (size_t)rank * COLL_SM_SCRATCH_BYTES + index * COLL_SM_REDUCE_SCRATCH_BYTES;
}

/* Takes a slot in this rank's fragment buffer, and names it in the next round's flag. */
char *coll_sm_take_slot(coll_sm_t *sm, size_t size);

/* Step 1: where to write the `size` bytes that this rank offers in the next round. Call it once in a round. */
static inline char *coll_sm_offer(coll_sm_t *sm, size_t size)
{
    if (size <= COLL_SM_INLINE_MAX)
        return coll_sm_flag(sm, sm->rank, sm->round + 1)->data;
    return coll_sm_take_slot(sm, size);
}

/* Step 2 in a flat group, for a caller that has used no non-temporal stores and goes on with coll_sm_wait_flat. */
static OPAL_ALWAYS_INLINE void coll_sm_arrive_flat(coll_sm_t *sm, size_t total)
{
    uint64_t round = sm->round + 1;
    sm->round = round;

    coll_sm_flag_t *own = coll_sm_flag(sm, sm->rank, round);
    own->total = total;
    coll_sm_publish(sm, own, round);

    /* The others may already poll the next flag, but not the one after it. */
    opal_prefetch_to_write(coll_sm_flag(sm, sm->rank, round + 2));
}

/* Step 2 in any group. It also orders the non-temporal stores of step 1. */
void coll_sm_arrive(coll_sm_t *sm, size_t total);

/*
 * Steps 1 and 2 for a rank that lacks the data for them. Its total is one that no call has, so the round fails on every
 * other rank, and they all leave the operation together.
 */
OPAL_COLD void coll_sm_give_up(coll_sm_t *sm);

OPAL_COLD int coll_sm_report_lack(const coll_sm_t *sm, int rank);
OPAL_COLD int coll_sm_report_mismatch(const coll_sm_t *sm, int rank);
OPAL_COLD int coll_sm_report_revocation(const coll_sm_t *sm);

/* Step 3 in a flat group. If another rank's `total` differs from ours, it fails on every rank in the same round. */
static OPAL_ALWAYS_INLINE int coll_sm_wait_flat(coll_sm_t *sm, size_t total)
{
    uint64_t round = sm->round;
    int mismatched = COLL_SM_NO_RANK;
    for (int rank = 0; rank < sm->size; rank++) {
        const coll_sm_flag_t *flag = coll_sm_flag(sm, rank, round);
        if (rank == sm->rank)
            continue;

        sm->awaited.peer = rank;
        bool is_revoked = false;
        OPAL_WAIT_FOR(OMPI_AWAITS_PEER, &sm->awaited, sm->vci, sm->waitqueue,
                      coll_sm_is_set(flag, round) || (is_revoked = coll_sm_is_revoked(sm)));
        if (is_revoked)
            return coll_sm_report_revocation(sm);
        if (OPAL_UNLIKELY(flag->total != total))
            mismatched = rank;
    }
    return OPAL_LIKELY(mismatched < 0) ? MPI_SUCCESS : coll_sm_report_mismatch(sm, mismatched);
}

/*
 * Step 3 in any group, without waiting. It returns the flag that it needs next, and sets the group's `awaited` and
 * `awaited_queue`. Once it has returned NULL, the round is over and coll_sm_outcome has its result.
 */
const coll_sm_flag_t *coll_sm_advance_round(coll_sm_t *sm);

static inline int coll_sm_outcome(const coll_sm_t *sm)
{
    return OPAL_LIKELY(sm->mismatched == COLL_SM_NO_RANK) ? MPI_SUCCESS : coll_sm_report_mismatch(sm, sm->mismatched);
}

/* The same, with waiting. The group must be a whole communicator. */
int coll_sm_wait(coll_sm_t *sm);

/*
 * Step 4: the `size` bytes that a rank has offered in the latest round.
 *
 * If that rank has called another collective by mistake, its `slot` may be any number. The mask keeps the start within
 * its fragment buffer, and the scratch buffers follow the last of those, so the bytes always lie in the block.
 */
static inline const char *coll_sm_offered(const coll_sm_t *sm, int rank, size_t size)
{
    const coll_sm_flag_t *flag = coll_sm_flag(sm, rank, sm->round);
    if (size <= COLL_SM_INLINE_MAX)
        return flag->data;

    size_t offset = flag->slot & (sm->fragment_bytes - OPAL_CACHE_LINE);
    return sm->fragments + (size_t)rank * sm->fragment_bytes + offset;
}

/* Whether a writer should push its data out to the shared cache, where the readers find it sooner. */
static OPAL_ALWAYS_INLINE bool coll_sm_should_demote(size_t total)
{
    enum { DEMOTED_MAX = 4096 };
    return OPAL_UNLIKELY(total > COLL_SM_INLINE_MAX) && total <= DEMOTED_MAX && !opal_wait_config.oversubscribed;
}

#endif
