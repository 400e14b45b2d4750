/*
 * Allgather, all-to-all and reduce-scatter by direct exchange.
 *
 * In each round, a rank packs one fragment of each of its outgoing blocks into shared memory. After the flags, it
 * unpacks the fragments that the others have written for it. An allgather has one outgoing block, and an all-to-all
 * has one for each other rank. A reduce-scatter is an all-to-all whose incoming fragments are combined where they lie.
 *
 * A fragment with many readers goes into the writer's fragment buffer. A fragment with one reader goes into a scratch
 * buffer: each pair of ranks has a slot in the scratch buffer of both, and they trade slots after each round. So each
 * writes to the lines that it has just read, which is fastest.
 *
 * Restrictions: all blocks have one size; but see allgatherv.c. Long blocks that are not combined are left to
 * messages, and so is a reduce-scatter in a group with a tree.
 * Cost: one round for each 64 KiB that a rank writes, and two copies of each byte.
 */
#include "ompi/mca/coll/sm/operation.h"

enum { FRAGMENT_MIN = 512 }; /* Cutting blocks into shorter fragments would take too many rounds. */

typedef struct {
    bool is_alltoall;
    bool uses_scratch; /* Otherwise the fragments are in the fragment buffers. */
    size_t outgoing;   /* The number of blocks that a rank sends. */

    /* These describe the current round. */
    size_t offset, length; /* Of the fragment, within each block. */
    size_t pitch;          /* From one of a rank's fragments to the next, in shared memory. */
    char *slot;            /* This rank's slot in its fragment buffer. */
} exchange_t;

/* Where the writer puts its fragment for the reader in this round. */
static char *scratch_slot(const coll_sm_t *sm, const exchange_t *exchange, int writer, int reader)
{
    bool is_traded = sm->exchanges % 2 != 0;
    int owner = is_traded ? reader : writer;
    int partner = is_traded ? writer : reader;

    /* An owner has no slot for itself. */
    int index = partner > owner ? partner - 1 : partner;
    return coll_sm_scratch(sm, owner, COLL_SM_EXCHANGE_SCRATCH) + (size_t)index * exchange->pitch;
}

/* Where this rank writes a fragment. In an all-to-all, fragment i is for the rank i + 1 steps after this one. */
static char *outgoing_fragment(const coll_sm_t *sm, const exchange_t *exchange, size_t i)
{
    if (exchange->uses_scratch)
        return scratch_slot(sm, exchange, sm->rank, coll_sm_rank_after(sm, i + 1));
    return exchange->slot + i * exchange->pitch;
}

/* Where the peer has written its fragment for this rank, which lies i + 1 steps after the peer. */
static const char *incoming_fragment(const coll_sm_t *sm, const exchange_t *exchange, int peer, size_t i)
{
    if (exchange->uses_scratch)
        return scratch_slot(sm, exchange, peer, sm->rank);

    const char *slot = coll_sm_offered(sm, peer, exchange->outgoing * exchange->pitch);
    return exchange->is_alltoall ? slot + i * exchange->pitch : slot;
}

/* Packs this round's fragments, and arrives. In an erroneous call, the blocks to send may be shorter than expected. */
static void offer_fragments(coll_sm_t *sm, exchange_t *exchange, const coll_sm_operation_t *operation)
{
    const opal_buffer_t *from = &operation->input;
    size_t send_block = ompi_data_size(operation->call->send.data);
    size_t length = coll_sm_clip(exchange->offset, exchange->length, send_block);
    if (!exchange->uses_scratch)
        exchange->slot = coll_sm_offer(sm, exchange->outgoing * exchange->pitch);

    for (size_t i = 0; length > 0 && i < exchange->outgoing; i++) {
        size_t block_start = exchange->is_alltoall ? (size_t)coll_sm_rank_after(sm, i + 1) * send_block : 0;
        char *to = outgoing_fragment(sm, exchange, i);
        if (exchange->uses_scratch)
            opal_pack(from, block_start + exchange->offset, to, length);
        else
            opal_pack_shared(&sm->stores, from, block_start + exchange->offset, to, length);
    }
    coll_sm_arrive(sm, operation->total);

    if (coll_sm_should_demote(operation->total))
        for (size_t i = 0; i < exchange->outgoing; i++)
            opal_demote(outgoing_fragment(sm, exchange, i), length);
}

static void take_fragments(const coll_sm_t *sm, const exchange_t *exchange, const opal_buffer_t *to, size_t block)
{
    size_t others = (size_t)sm->size - 1;
    for (size_t i = 0; i < others; i++) {
        int peer = coll_sm_rank_after(sm, others - i);
        opal_unpack(to, (size_t)peer * block + exchange->offset, incoming_fragment(sm, exchange, peer, i),
                    exchange->length);
    }
}

/* With MPI_IN_PLACE, the result overwrites a part of the first block that this rank has offered already. */
static void combine_fragments(const coll_sm_t *sm, const exchange_t *exchange, const coll_sm_operation_t *operation,
                              size_t block)
{
    size_t others = (size_t)sm->size - 1;
    for (size_t i = 0; i < others; i++) {
        int peer = coll_sm_rank_after(sm, others - i);
        sm->inputs[peer] = incoming_fragment(sm, exchange, peer, i);
    }
    sm->inputs[sm->rank] = opal_buffer_at(&operation->input, (size_t)sm->rank * block + exchange->offset);
    coll_sm_combine_inputs(sm, operation->reducer, opal_buffer_at(&operation->output, exchange->offset),
                           exchange->length);
}

static size_t longest_block(const coll_sm_t *sm, bool is_alltoall)
{
    /* The block shows whether rank 0 found the node oversubscribed. Other ranks might judge otherwise. */
    bool is_oversubscribed = sm->fragment_bytes == COLL_SM_SMALL_BUFFER;
    if (!is_oversubscribed)
        return COLL_SM_BLOCK_MAX;
    return is_alltoall ? COLL_SM_BLOCK_MAX / 2 : SIZE_MAX;
}

/* Describes `count` consecutive blocks as one buffer. */
static OPAL_ALWAYS_INLINE opal_buffer_t buffer_of_blocks(ompi_data_t first, int count)
{
    first.count *= count;
    return ompi_data_buffer(first);
}

static OPAL_ALWAYS_INLINE exchange_t describe_round(const coll_sm_t *sm, const coll_sm_operation_t *operation,
                                                    size_t block, size_t index)
{
    /* In the scratch buffers, even the shortest fragment would take a whole line. */
    bool is_alltoall = operation->call->kind != OMPI_ALLGATHER;
    bool has_one_reader = is_alltoall || sm->size == 2;
    exchange_t exchange = {.is_alltoall = is_alltoall,
                           .uses_scratch = has_one_reader && block > COLL_SM_INLINE_MAX,
                           .outgoing = is_alltoall ? (size_t)sm->size - 1 : 1,
                           .offset = index * operation->fragment};

    exchange.length = coll_sm_clip(exchange.offset, operation->fragment, block);
    exchange.pitch = exchange.uses_scratch ? operation->fragment : exchange.length;
    return exchange;
}

static void copy_own_block(const coll_sm_t *sm, const coll_sm_operation_t *operation, size_t block)
{
    const ompi_coll_t *call = operation->call;
    int index = call->kind == OMPI_ALLTOALL ? sm->rank : 0;
    if (!opal_buffer_is_plain(&operation->input)) {
        ompi_data_copy(ompi_block(&call->receive, sm->rank), ompi_block(&call->send, index));
        return;
    }

    /* In an allgather with MPI_IN_PLACE, the block is where it belongs. */
    size_t send_block = ompi_data_size(call->send.data);
    size_t offset = (size_t)sm->rank * block;
    const char *own = opal_buffer_at(&operation->input, (size_t)index * send_block);
    if (!opal_buffer_is_plain(&operation->output) || own != opal_buffer_at(&operation->output, offset))
        opal_unpack(&operation->output, offset, own, OPAL_MIN(send_block, block));
}

static bool exchange_step(coll_sm_t *sm, coll_sm_operation_t *operation, size_t index)
{
    const ompi_coll_t *call = operation->call;
    size_t block = ompi_data_size(call->receive.data);
    if (index > 0) {
        exchange_t finished = describe_round(sm, operation, block, index - 1);
        if (call->kind == OMPI_REDUCE_SCATTER)
            combine_fragments(sm, &finished, operation, block);
        else
            take_fragments(sm, &finished, &operation->output, block);
        if (finished.uses_scratch)
            sm->exchanges++;
    }

    exchange_t exchange = describe_round(sm, operation, block, index);
    if (exchange.length == 0) {
        size_t send_block = ompi_data_size(call->send.data);
        if (OPAL_UNLIKELY(send_block > block))
            operation->error =
                ompi_fail(MPI_ERR_TRUNCATE, "this rank sends blocks of %zu bytes where its arguments allow for %zu",
                          send_block, block);
        return false;
    }
    offer_fragments(sm, &exchange, operation);

    /* This rank copies its own block while the first flags travel. */
    if (index == 0 && !call->in_place && call->kind != OMPI_REDUCE_SCATTER)
        copy_own_block(sm, operation, block);
    return true;
}

bool coll_sm_prepare_exchange(const coll_sm_t *sm, const ompi_coll_t *call, coll_sm_operation_t *operation)
{
    bool is_alltoall = call->kind != OMPI_ALLGATHER;
    bool combines = call->kind == OMPI_REDUCE_SCATTER;
    size_t outgoing = is_alltoall ? (size_t)sm->size - 1 : 1;
    size_t block = ompi_data_size(call->receive.data);
    size_t fragment = COLL_SM_SLOT_MAX / outgoing / OPAL_CACHE_LINE * OPAL_CACHE_LINE;
    if ((block > longest_block(sm, is_alltoall) && !combines) || (block > fragment && fragment < FRAGMENT_MIN))
        return false;
    if (combines && sm->tree)
        return false;

    operation->step = exchange_step;
    operation->algorithm = "direct exchange";
    operation->total = block * outgoing;
    operation->fragment = fragment;
    opal_buffer_assign(&operation->input, buffer_of_blocks(call->send.data, is_alltoall ? sm->size : 1));
    opal_buffer_assign(&operation->output, buffer_of_blocks(call->receive.data, combines ? 1 : sm->size));
    if (combines)
        operation->reducer = coll_sm_reducer_of(call);
    return true;
}
