/* MPI_Reduce. The binomial tree and Rabenseifner's algorithm are in reduction.c. */
#include "ompi/mca/coll/tuned/reduction.h"

/*
 * Linear. Each rank sends its vector of n bytes to the root, which combines them all.
 *
 * Cost: (p - 1) (alpha + n beta + n gamma), and a scratch buffer of p n bytes at the root.
 */
void tuned_reduce_linear(ompi_schedule_t *schedule, ompi_data_t input, ompi_data_t result, int root)
{
    if (ompi_schedule_rank(schedule) != root) {
        ompi_schedule_send(schedule, input, root);
        return;
    }

    ompi_blocks_t inputs = ompi_schedule_block_for_each_rank(schedule, input);
    tuned_gather_from_each(schedule, &inputs);
    ompi_schedule_copy(schedule, ompi_block(&inputs, root), input);
    ompi_schedule_wait(schedule);
    ompi_schedule_reduce_blocks(schedule, &inputs, result);
}

static tuned_algorithm_t choose(const ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    ompi_data_t input = call->send.data;
    tuned_algorithm_t algorithm = tuned_forced(call);
    if (algorithm == TUNED_NOT_FORCED) {
        /* Between two leaves, halving would bring the root as many bytes as the tree does. */
        bool is_long = ompi_data_size(input) >= tuned_config.long_vector;
        bool halving_pays = is_long && ompi_tree(ompi_schedule_size(schedule)).leaves > 2;
        algorithm = halving_pays ? TUNED_RABENSEIFNER : TUNED_BINOMIAL;
    }

    if (algorithm == TUNED_RABENSEIFNER && !tuned_can_halve(schedule, input.count))
        return TUNED_BINOMIAL;
    return algorithm;
}

void tuned_reduce(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    if (ompi_data_size(call->send.data) == 0)
        return;

    tuned_algorithm_t algorithm = choose(schedule, call);
    tuned_log(call, algorithm);

    if (algorithm == TUNED_LINEAR)
        tuned_reduce_linear(schedule, call->send.data, call->receive.data, call->root);
    else
        tuned_reduce_along_tree(schedule, call->send.data, call->receive.data, call->root, algorithm);
}
