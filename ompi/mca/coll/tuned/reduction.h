/*
 * The algorithms that reduce, allreduce and reduce-scatter share. All follow the reduction tree (coll.h), so they give
 * the same bits, and the operation need not commute.
 */
#ifndef OMPI_MCA_COLL_TUNED_REDUCTION_H
#define OMPI_MCA_COLL_TUNED_REDUCTION_H

#include "ompi/mca/coll/tuned/tuned.h"

enum { TUNED_ALL_RANKS = -1 }; /* This stands for the root where every rank gets the result. */

/* The rank that acts for a leaf. In a pair, that is the root if it is one of the two, and otherwise the first. */
static inline int tuned_rank_of_leaf(ompi_tree_t tree, int leaf, int root)
{
    int first = ompi_tree_rank(tree, leaf);
    bool second_is_root = leaf < tree.pairs && first + 1 == root;
    return second_is_root ? first + 1 : first;
}

/*
 * A long vector is reduced segment by segment, so that what arrives is still in a cache when it is combined and sent
 * on. The segments also share their scratch buffers, whose fresh pages would cost more than the transfer. An algorithm
 * that cuts a segment into `shares` gets segments so long that each share still hides a network's latency.
 */
static inline int64_t tuned_count_segments(ompi_data_t vector, int shares)
{
    enum { SHARE_BYTES = 1 << 20, SEGMENTS_MAX = 256 };
    int64_t all_shares = OPAL_MIN((int64_t)(ompi_data_size(vector) / SHARE_BYTES), vector.count);
    return all_shares < 2 * (int64_t)shares ? 1 : OPAL_MIN(all_shares / shares, SEGMENTS_MAX);
}

/* The segments differ by at most one item, and the first is the longest. */
static inline ompi_data_t tuned_segment(ompi_data_t vector, int64_t index, int64_t segments)
{
    if (OPAL_LIKELY(segments == 1))
        return vector;
    int64_t least = vector.count / segments;
    int64_t longer = vector.count % segments;
    return ompi_slice(vector, index * least + OPAL_MIN(index, longer), index < longer ? least + 1 : least);
}

/*
 * Reduces in log p rounds. The algorithm is TUNED_BINOMIAL with a root, TUNED_RECURSIVE_DOUBLING with TUNED_ALL_RANKS,
 * or TUNED_RABENSEIFNER with either. A rank that gets no result ignores `result`.
 */
void tuned_reduce_along_tree(ompi_schedule_t *schedule, ompi_data_t input, ompi_data_t result, int root,
                             tuned_algorithm_t algorithm);

/* Whether there are enough items for Rabenseifner's algorithm, which gives each leaf at least one. */
static inline bool tuned_can_halve(const ompi_schedule_t *schedule, int64_t count)
{
    return count >= ompi_tree(ompi_schedule_size(schedule)).leaves;
}

/* The reduce-scatter in log p rounds. `inputs` is the whole vector, with each rank's block. */
void tuned_reduce_scatter_by_halving(ompi_schedule_t *schedule, const ompi_blocks_t *inputs, ompi_data_t result);

/* The linear reduce, which reduce.c describes. */
void tuned_reduce_linear(ompi_schedule_t *schedule, ompi_data_t input, ompi_data_t result, int root);

/*
 * Divides a call's input among the ranks: as its counts say in a reduce-scatter, and evenly in an allreduce. Steps do
 * not refer to the arrays, so the planner frees them when it has added its steps.
 */
ompi_varying_t tuned_divide_input(const ompi_schedule_t *schedule, const ompi_coll_t *call);
void tuned_free_division(ompi_varying_t *division);

#endif
