/*
 * MPI_Allgatherv by direct exchange.
 *
 * In each round, a rank packs one fragment of its block into its fragment buffer, unless its block is finished. After
 * the flags, it unpacks the fragments of the others. Each rank knows all the sizes, so all take the same rounds.
 *
 * Restrictions: among few ranks, messages are as fast. Long blocks are left to messages too.
 * Cost: one round for each 64 KiB of the longest block. A rank's one copy into shared memory serves all readers.
 */
#include "ompi/mca/coll/sm/operation.h"

static size_t block_size(const ompi_coll_t *call, int rank)
{
    return ompi_data_size(ompi_block(&call->receive, rank));
}

static size_t longest_block(const ompi_coll_t *call, int size)
{
    size_t longest = 0;
    for (int rank = 0; rank < size; rank++)
        longest = OPAL_MAX(longest, block_size(call, rank));
    return longest;
}

bool coll_sm_suits_allgatherv(const ompi_coll_t *call, int size)
{
    if (size <= OMPI_COLL_FEW_RANKS)
        return false;
    size_t longest = longest_block(call, size);
    return longest > 0 && longest <= COLL_SM_BLOCK_MAX;
}

/* In an erroneous call, the block to send may be shorter than the others expect. */
static void offer_fragment(coll_sm_t *sm, const coll_sm_operation_t *operation, size_t offset)
{
    size_t expected = coll_sm_clip(offset, COLL_SM_SLOT_MAX, block_size(operation->call, sm->rank));
    if (expected > 0) {
        char *slot = coll_sm_offer(sm, expected);
        size_t length = coll_sm_clip(offset, expected, operation->input.size);
        if (length > 0)
            opal_pack_shared(&sm->stores, &operation->input, offset, slot, length);
    }
    coll_sm_arrive(sm, operation->total);
}

/* Each rank starts with another peer, so that they do not all ask for the same cache lines at once. */
static void take_fragments(const coll_sm_t *sm, const ompi_coll_t *call, size_t offset)
{
    for (size_t steps = 1; steps < (size_t)sm->size; steps++) {
        int peer = coll_sm_rank_after(sm, steps);
        opal_buffer_t block = ompi_data_buffer(ompi_block(&call->receive, peer));
        size_t length = coll_sm_clip(offset, COLL_SM_SLOT_MAX, block.size);
        if (length > 0)
            opal_unpack(&block, offset, coll_sm_offered(sm, peer, length), length);
    }
}

static bool allgatherv_step(coll_sm_t *sm, coll_sm_operation_t *operation, size_t index)
{
    const ompi_coll_t *call = operation->call;
    if (index > 0)
        take_fragments(sm, call, (index - 1) * COLL_SM_SLOT_MAX);

    ompi_data_t own = ompi_block(&call->receive, sm->rank);
    if (index == operation->fragment_count) {
        operation->error = ompi_check_own_block(operation->input.size, ompi_data_size(own));
        return false;
    }
    offer_fragment(sm, operation, index * COLL_SM_SLOT_MAX);

    /* This rank copies its own block while the first flags travel. */
    if (index == 0 && !ompi_is_same_data(own, call->send.data))
        ompi_data_copy(own, call->send.data);
    return true;
}

/* The sum of the blocks' sizes, under a hash of them, since different counts may have the same sum. */
static size_t total_with_hash(const ompi_coll_t *call, int size)
{
    uint64_t sum = 0;
    uint64_t hash = 0;
    for (int rank = 0; rank < size; rank++) {
        size_t bytes = block_size(call, rank);
        sum += bytes;
        hash = opal_mix(hash + bytes);
    }
    opal_assert(sum == coll_sm_bytes_of_total(sum));
    return hash >> (64 - COLL_SM_HASH_BITS) << COLL_SM_BYTES_BITS | sum;
}

bool coll_sm_prepare_allgatherv(const coll_sm_t *sm, const ompi_coll_t *call, coll_sm_operation_t *operation)
{
    operation->step = allgatherv_step;
    operation->algorithm = "direct exchange";
    operation->total = total_with_hash(call, sm->size);
    operation->fragment_count = coll_sm_divide_up(longest_block(call, sm->size), COLL_SM_SLOT_MAX);
    operation->input = ompi_data_buffer(call->send.data);
    return true;
}

const ompi_varying_t *coll_sm_keep_varying(ompi_schedule_t *schedule, const ompi_varying_t *varying, int size)
{
    ompi_varying_t *kept = ompi_schedule_bytes(schedule, sizeof *kept).buffer;
    int64_t *counts = ompi_schedule_bytes(schedule, 2 * (size_t)size * sizeof *counts).buffer;
    if (!kept || !counts)
        return NULL;

    int64_t *displacements = counts + size;
    for (int rank = 0; rank < size; rank++) {
        counts[rank] = ompi_count_at(varying->counts, rank);
        displacements[rank] = ompi_count_at(varying->displacements, rank);
    }
    *kept = (ompi_varying_t){OMPI_COUNTS(counts), OMPI_COUNTS(displacements), NULL};
    return kept;
}
