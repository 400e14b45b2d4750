/*
 * Allreduce and reduce in a flat group, and the choice of algorithm for any group. All of them follow the reduction
 * tree (combine.h), so they give the same bits as the algorithms that use messages.
 */
#include "ompi/mca/coll/sm/operation.h"

enum { REDUCE_SCATTER_MIN = 8 << 10 }; /* If a rank would have to read this much, the ranks share the work. */

/*
 * Allgather and local reduction, for short data. Each rank offers its whole input, and each that wants the result then
 * combines all inputs by itself.
 *
 * Cost: one round. With p ranks and n bytes, each rank writes n, and reads and combines (p - 1) n.
 */
static OPAL_ALWAYS_INLINE char *offer_input(coll_sm_t *sm, const opal_buffer_t *input)
{
    char *offer = coll_sm_offer(sm, input->size);
    opal_pack_shared(&sm->stores, input, 0, offer, input->size);
    return offer;
}

static OPAL_ALWAYS_INLINE void combine_offers(const coll_sm_t *sm, coll_sm_reducer_t reducer,
                                              const opal_buffer_t *input, char *result)
{
    if (sm->size == 2) {
        const char *own = opal_buffer_at(input, 0);
        const char *other = coll_sm_offered(sm, 1 - sm->rank, input->size);
        size_t count = input->size / reducer.item_size;
        if (sm->rank == 0)
            reducer.kernel(own, other, result, count);
        else
            reducer.kernel(other, own, result, count);
        return;
    }

    for (int rank = 0; rank < sm->size; rank++)
        sm->inputs[rank] = rank == sm->rank ? opal_buffer_at(input, 0) : coll_sm_offered(sm, rank, input->size);
    coll_sm_combine_inputs(sm, reducer, result, input->size);
}

static bool allgather_and_reduce_step(coll_sm_t *sm, coll_sm_operation_t *operation, size_t index)
{
    if (index > 0) {
        if (coll_sm_wants_result(sm, operation))
            combine_offers(sm, operation->reducer, &operation->input, opal_buffer_at(&operation->output, 0));
        return false;
    }

    char *offer = offer_input(sm, &operation->input);
    coll_sm_arrive(sm, operation->total);
    if (coll_sm_should_demote(operation->total))
        opal_demote(offer, operation->total);
    return true;
}

/*
 * Pipelined reduce-scatter and allgather, for long data. For a reduce, the allgather is a gather.
 *
 * The vector is cut into fragments that fit a scratch buffer, and each fragment into one slice for each rank.
 *
 *   1. Each rank copies the other ranks' slices of its input to its own scratch buffer.
 *   2. After a round, each rank combines its slice of all inputs. It writes the result over that slice of the input in
 *      the scratch buffer of each rank that wants the result.
 *   3. After another round, those ranks copy the others' slices of the result out of their own scratch buffers.
 *
 * Fragments use two scratch buffers in turn, so step 1 of a fragment shares a round with step 2 of the one before.
 *
 * Cost: one round for each 256 KiB, and one more. Whatever the number of ranks, each of them copies n bytes in,
 * combines n, writes n and copies n out.
 */
static size_t fragment_length(const coll_sm_operation_t *operation, size_t index)
{
    return coll_sm_clip(index * operation->fragment, operation->fragment, operation->total);
}

/* Copies all of a fragment of `length` bytes except this rank's slice. */
static void copy_others_slices(const coll_sm_t *sm, size_t slice, char *to, const char *from, size_t length)
{
    size_t own = (size_t)sm->rank * slice;
    memcpy(to, from, OPAL_MIN(own, length));
    if (own + slice < length)
        memcpy(to + own + slice, from + own + slice, length - own - slice);
}

/* Step 1. */
static void copy_input_in(const coll_sm_t *sm, const coll_sm_operation_t *operation, size_t index)
{
    copy_others_slices(sm, operation->slice, coll_sm_scratch(sm, sm->rank, index % 2),
                       opal_buffer_at(&operation->input, index * operation->fragment),
                       fragment_length(operation, index));
}

/* Step 2. */
static void combine_own_slice(const coll_sm_t *sm, const coll_sm_operation_t *operation, size_t index)
{
    size_t own = (size_t)sm->rank * operation->slice;
    size_t start = index * operation->fragment + own;
    size_t length = coll_sm_clip(start, operation->slice, operation->total);
    if (length == 0)
        return;

    for (int rank = 0; rank < sm->size; rank++)
        sm->inputs[rank] = coll_sm_scratch(sm, rank, index % 2) + own;
    sm->inputs[sm->rank] = opal_buffer_at(&operation->input, start);
    char *result = coll_sm_wants_result(sm, operation) ? opal_buffer_at(&operation->output, start)
                                                       : coll_sm_scratch(sm, operation->root, index % 2) + own;
    coll_sm_combine_inputs(sm, operation->reducer, result, length);

    if (operation->root == COLL_SM_ALL_RANKS)
        for (int rank = 0; rank < sm->size; rank++)
            if (rank != sm->rank)
                memcpy(coll_sm_scratch(sm, rank, index % 2) + own, result, length);
}

/* Step 3. */
static void copy_result_out(const coll_sm_t *sm, const coll_sm_operation_t *operation, size_t index)
{
    copy_others_slices(sm, operation->slice, opal_buffer_at(&operation->output, index * operation->fragment),
                       coll_sm_scratch(sm, sm->rank, index % 2), fragment_length(operation, index));
}

static bool reduce_scatter_and_gather_step(coll_sm_t *sm, coll_sm_operation_t *operation, size_t index)
{
    if (index >= 2 && coll_sm_wants_result(sm, operation))
        copy_result_out(sm, operation, index - 2);
    if (index > operation->fragment_count)
        return false;

    if (index < operation->fragment_count)
        copy_input_in(sm, operation, index);
    if (index >= 1)
        combine_own_slice(sm, operation, index - 1);
    coll_sm_arrive(sm, operation->total);
    return true;
}

/* The fragments are as few as can be, and equal. A slice is whole cache lines, so that no line has two writers. */
static void cut_into_slices(const coll_sm_t *sm, coll_sm_operation_t *operation)
{
    size_t ranks = (size_t)sm->size;
    size_t slice_max = COLL_SM_REDUCE_SCRATCH_BYTES / ranks / OPAL_CACHE_LINE * OPAL_CACHE_LINE;
    size_t fewest = coll_sm_divide_up(operation->total, slice_max * ranks);

    operation->slice = OPAL_ROUND_UP(coll_sm_divide_up(operation->total, fewest * ranks), OPAL_CACHE_LINE);
    operation->fragment = operation->slice * ranks;
    operation->fragment_count = coll_sm_divide_up(operation->total, operation->fragment);
    opal_assert(operation->slice <= slice_max);
}

static OPAL_ALWAYS_INLINE bool is_long_for_flat_group(const coll_sm_t *sm, size_t total)
{
    return total > COLL_SM_INLINE_MAX && total * (size_t)(sm->size - 1) >= REDUCE_SCATTER_MIN;
}

/* The type is dense, so both buffers are plain. */
static OPAL_ALWAYS_INLINE opal_buffer_t result_buffer(const ompi_coll_t *call)
{
    return ompi_data_buffer((ompi_data_t){call->receive.data.buffer, call->send.data.count, call->send.data.type});
}

bool coll_sm_prepare_reduce(const coll_sm_t *sm, const ompi_coll_t *call, coll_sm_operation_t *operation)
{
    opal_buffer_assign(&operation->input, ompi_data_buffer(call->send.data));
    opal_buffer_assign(&operation->output, result_buffer(call));
    operation->total = operation->input.size;
    operation->reducer = coll_sm_reducer_of(call);
    if (call->kind == OMPI_ALLREDUCE)
        operation->root = COLL_SM_ALL_RANKS;

    /* Along the tree, a rank may have to pass on a partial result for each rank of its subtree. */
    if (sm->tree && operation->total <= COLL_SM_SLOT_MAX / (size_t)sm->size) {
        operation->step = coll_sm_tree_reduce_step;
        operation->algorithm = "one round along the tree";
    } else if (sm->tree) {
        operation->step = coll_sm_pipeline_step;
        operation->algorithm = "a pipeline along the tree";
    } else if (is_long_for_flat_group(sm, operation->total)) {
        cut_into_slices(sm, operation);
        operation->step = reduce_scatter_and_gather_step;
        operation->algorithm = "a pipelined reduce-scatter and allgather";
    } else {
        operation->step = allgather_and_reduce_step;
        operation->algorithm = "an allgather and a local reduction";
    }
    return true;
}

/* This is allgather_and_reduce_step with no operation, for the commonest of all collective calls. */
bool coll_sm_allreduce_at_once(coll_sm_t *sm, const ompi_coll_t *call, int *rc)
{
    coll_sm_reducer_t reducer = coll_sm_reducer_of(call);
    if (!reducer.kernel || !call->send.data.type->dense)
        return false;
    opal_buffer_t input = ompi_data_buffer(call->send.data);
    opal_buffer_t output = result_buffer(call);
    if (input.size == 0 || input.size > COLL_SM_INLINE_MAX)
        return false;

    offer_input(sm, &input);
    coll_sm_arrive_flat(sm, input.size);
    *rc = coll_sm_wait_flat(sm, input.size);
    if (OPAL_LIKELY(*rc == MPI_SUCCESS))
        combine_offers(sm, reducer, &input, opal_buffer_at(&output, 0));
    return true;
}
