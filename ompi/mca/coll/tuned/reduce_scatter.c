/* MPI_Reduce_scatter and MPI_Reduce_scatter_block. In the costs, n is the size of a rank's whole input. */
#include "ompi/mca/coll/tuned/reduction.h"

int64_t tuned_items_before(const ompi_coll_t *call, int rank)
{
    const ompi_varying_t *varying = call->send.varying;
    if (!varying)
        return rank * call->send.data.count;

    int64_t sum = 0;
    for (int i = 0; i < rank; i++)
        sum += ompi_count_at(varying->counts, i);
    return sum;
}

/*
 * Linear. An all-to-all brings each rank its block of every input, and the rank combines those alone.
 *
 * Cost: (p - 1) alpha + (n beta + n gamma) (p - 1) / p, and a scratch buffer for a segment of p blocks.
 */
static void exchange_and_combine(ompi_schedule_t *schedule, const ompi_blocks_t *inputs, ompi_blocks_t received,
                                 ompi_data_t result)
{
    received.data.count = result.count;
    ompi_coll_t alltoall = {.kind = OMPI_ALLTOALL, .send = *inputs, .receive = received};
    tuned_exchange_linear(schedule, &alltoall, tuned_config.max_peers);
    ompi_schedule_wait(schedule);

    if (result.count > 0)
        ompi_schedule_reduce_blocks(schedule, &received, result);
}

/* How many of the `length` items from `start` on lie in a block of `count`. */
static int64_t items_within(int64_t count, int64_t start, int64_t length)
{
    return OPAL_MAX(0, OPAL_MIN(length, count - start));
}

/* All blocks are cut at the same offsets. So with MPI_IN_PLACE, the result overwrites only what has been sent. */
void tuned_reduce_scatter_linear(ompi_schedule_t *schedule, const ompi_blocks_t *inputs, ompi_data_t result)
{
    int size = ompi_schedule_size(schedule);
    ompi_data_t longest = result;
    for (int rank = 0; rank < size; rank++)
        longest.count = OPAL_MAX(longest.count, ompi_block(inputs, rank).count);
    int64_t length = tuned_segment(longest, 0, tuned_count_segments(longest, 1)).count;

    ompi_blocks_t received =
        ompi_schedule_block_for_each_rank(schedule, ompi_slice(result, 0, OPAL_MIN(length, result.count)));
    if (length == longest.count) {
        exchange_and_combine(schedule, inputs, received, result);
        return;
    }

    int64_t *counts = opal_alloc((size_t)size, sizeof *counts);
    ompi_varying_t division = {OMPI_COUNTS(counts), inputs->varying->displacements, NULL};
    for (int64_t start = 0; start < longest.count; start += length) {
        for (int rank = 0; rank < size; rank++)
            counts[rank] = items_within(ompi_block(inputs, rank).count, start, length);
        ompi_blocks_t segments = {ompi_slice(inputs->data, start, 0), &division};
        ompi_data_t part = ompi_slice(result, OPAL_MIN(start, result.count), items_within(result.count, start, length));
        exchange_and_combine(schedule, &segments, received, part);
    }
    free(counts);
}

/*
 * Reduce and scatter. A binomial tree brings the whole result to rank 0, which scatters it linearly.
 *
 * Cost: log p (alpha + n beta + n gamma) + (p - 1) alpha + n beta.
 */
static void reduce_then_scatter(ompi_schedule_t *schedule, const ompi_blocks_t *inputs, ompi_data_t result)
{
    ompi_data_t input = inputs->data;
    ompi_blocks_t results = {ompi_schedule_items(schedule, input.count, input.type), inputs->varying};
    tuned_reduce_along_tree(schedule, input, results.data, 0, TUNED_BINOMIAL);
    ompi_schedule_wait(schedule);

    ompi_coll_t scatter = {.kind = OMPI_SCATTER, .varied = true, .send = results, .receive.data = result};
    tuned_scatter(schedule, &scatter);
}

/*
 * An allreduce by recursive doubling, of which each rank keeps its own block. For short data, the few rounds outweigh
 * the bytes that are moved in vain.
 *
 * Cost: that of the allreduce (reduction.c).
 */
static void allreduce_then_select(ompi_schedule_t *schedule, const ompi_blocks_t *inputs, ompi_data_t result)
{
    ompi_data_t input = inputs->data;
    ompi_blocks_t results = {ompi_schedule_items(schedule, input.count, input.type), inputs->varying};
    tuned_reduce_along_tree(schedule, input, results.data, TUNED_ALL_RANKS, TUNED_RECURSIVE_DOUBLING);
    ompi_schedule_wait(schedule);

    ompi_schedule_copy(schedule, result, ompi_block(&results, ompi_schedule_rank(schedule)));
}

void tuned_reduce_scatter(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    int size = ompi_schedule_size(schedule);
    ompi_data_t result = call->receive.data;
    ompi_data_t input = {call->send.data.buffer, tuned_items_before(call, size), result.type};
    if (ompi_data_size(input) == 0)
        return;

    tuned_algorithm_t algorithm = tuned_forced(call);
    if (algorithm == TUNED_NOT_FORCED) {
        bool is_short = ompi_data_size(input) < tuned_config.long_vector && size > tuned_config.few_ranks;
        algorithm = is_short ? TUNED_RECURSIVE_DOUBLING : TUNED_THROTTLED_LINEAR;
    }
    if (algorithm == TUNED_THROTTLED_LINEAR && size > tuned_config.few_ranks)
        algorithm = TUNED_RECURSIVE_HALVING;
    tuned_log(call, algorithm);

    ompi_varying_t division = tuned_divide_input(schedule, call);
    ompi_blocks_t inputs = {input, &division};
    if (algorithm == TUNED_THROTTLED_LINEAR)
        tuned_reduce_scatter_linear(schedule, &inputs, result);
    else if (algorithm == TUNED_BINOMIAL)
        reduce_then_scatter(schedule, &inputs, result);
    else if (algorithm == TUNED_RECURSIVE_HALVING)
        tuned_reduce_scatter_by_halving(schedule, &inputs, result);
    else
        allreduce_then_select(schedule, &inputs, result);
    tuned_free_division(&division);
}
