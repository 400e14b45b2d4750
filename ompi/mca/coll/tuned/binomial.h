/*
 * The binomial tree that barriers, broadcasts, gathers and scatters use.
 *
 * Ranks are numbered relative to the root. A rank's parent has the same relative rank with the lowest set bit cleared.
 * So each subtree is a range of consecutive relative ranks, and the tree has a depth of log p. With eight ranks:
 *
 *   0 --+-- 4 --+-- 6 -- 7
 *       |       +-- 5
 *       +-- 2 -- 3
 *       +-- 1
 */
#ifndef OMPI_MCA_COLL_TUNED_BINOMIAL_H
#define OMPI_MCA_COLL_TUNED_BINOMIAL_H

#include "ompi/mca/coll/tuned/tuned.h"

/* This rank's node of the tree. */
typedef struct {
    int relative; /* Its relative rank. */
    int end;      /* Its subtree is the relative ranks from its own up to this one. */
    int64_t span; /* Its parent lies this far back. Its children lie each smaller power of two ahead, before `end`. */
} tuned_node_t;

static inline tuned_node_t tuned_node_at(int relative, int size)
{
    int lowest_bit = relative & -relative;

    /* The root's span is a power of two above every rank. */
    int64_t span = relative == 0 ? 2 * (int64_t)ompi_tree(size).leaves : lowest_bit;
    return (tuned_node_t){relative, (int)OPAL_MIN(relative + span, size), span};
}

static inline tuned_node_t tuned_binomial_node(const ompi_schedule_t *schedule, int root)
{
    return tuned_node_at(tuned_peer(schedule, -root), ompi_schedule_size(schedule));
}

/* Packed blocks of one size, for the relative ranks from `first`. If `bytes` ends early, the last are short. */
typedef struct {
    ompi_data_t bytes;
    size_t block_size;
    int first;
} tuned_packed_t;

/* The blocks of the relative ranks `from` up to `to`. */
static inline ompi_data_t tuned_packed_range(const tuned_packed_t *packed, int64_t from, int64_t to)
{
    size_t size = (size_t)packed->bytes.count;
    size_t start = (size_t)(from - packed->first) * packed->block_size;
    size_t end = (size_t)(to - packed->first) * packed->block_size;
    return tuned_part(packed->bytes, OPAL_MIN(start, size), OPAL_MIN(end, size));
}

/* A scratch buffer for the blocks of this rank's subtree. */
static inline tuned_packed_t tuned_subtree_buffer(ompi_schedule_t *schedule, tuned_node_t node, size_t block_size)
{
    size_t size = (size_t)(node.end - node.relative) * block_size;
    return (tuned_packed_t){ompi_schedule_bytes(schedule, size), block_size, node.relative};
}

/* Receives the blocks of this rank's subtree from its parent, and sends each child those of its own subtree. */
void tuned_scatter_packed(ompi_schedule_t *schedule, tuned_node_t node, const tuned_packed_t *packed);

/* Chooses the algorithm of a gather or a scatter. `block_size` is this rank's, and means nothing in a v form. */
tuned_algorithm_t tuned_choose_gather_or_scatter(const ompi_schedule_t *schedule, const ompi_coll_t *call,
                                                 size_t block_size);

#endif
