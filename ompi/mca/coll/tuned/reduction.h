/*
 * The algorithms that reduce, allreduce and reduce-scatter share. All follow the reduction tree (coll.h), so they give
 * the same bits, and the operation need not commute.
 */
#ifndef OMPI_MCA_COLL_TUNED_REDUCTION_H
#define OMPI_MCA_COLL_TUNED_REDUCTION_H

#include "ompi/mca/coll/tuned/tuned.h"

enum { TUNED_ALL_RANKS = -1 }; /* This stands for the root where every rank gets the result. */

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
