/*
 * The reductions that take log p rounds. In the costs, n is the size of the vector.
 *
 * The rounds need a power of two of ranks. So each pair of the reduction tree (coll.h) is first folded into one rank,
 * which then acts for the leaf. If all ranks want the result, that rank passes it back at the end. Each of those two
 * steps adds alpha + n beta. The source of this is Rabenseifner and Traeff, "More Efficient Reduction Algorithms for
 * Non-Power-of-Two Number of Processors in Message-Passing Parallel Systems" (2004).
 */
#include "ompi/mca/coll/tuned/reduction.h"

typedef struct {
    ompi_schedule_t *schedule;
    ompi_tree_t tree;
    int root;
    int leaf;             /* This rank's. */
    ompi_data_t partial;  /* What this rank has so far. It is the input at first, and `result` after any combining. */
    ompi_data_t result;   /* On a rank that gets no result, it has no type until it becomes a scratch buffer. */
    ompi_data_t incoming; /* A scratch buffer for a peer's items, which is made at first need. */
} reduction_t;

/* The items `from` up to `to`. */
typedef struct {
    int64_t from, to;
} items_t;

static ompi_data_t items_of(ompi_data_t data, items_t items)
{
    return ompi_slice(data, items.from, items.to - items.from);
}

static int rank_of_leaf(const reduction_t *reduction, int leaf)
{
    return tuned_rank_of_leaf(reduction->tree, leaf, reduction->root);
}

/* Receives those items of a peer's partial result, and combines them with this rank's. */
static void receive_and_combine(reduction_t *reduction, int peer, items_t items)
{
    ompi_schedule_t *schedule = reduction->schedule;
    ompi_datatype_t *type = reduction->partial.type;
    if (!reduction->result.type)
        reduction->result = ompi_schedule_items(schedule, reduction->partial.count, type);
    ompi_data_t ours = items_of(reduction->partial, items);
    ompi_data_t out = items_of(reduction->result, items);

    /* With a predefined operation, the peer's items can land in the result's memory while that is unused. */
    ompi_data_t theirs = out;
    if (reduction->partial.buffer == reduction->result.buffer || schedule->op->callback.function) {
        if (!reduction->incoming.type || reduction->incoming.count < out.count)
            reduction->incoming = ompi_schedule_items(schedule, out.count, type);
        theirs = ompi_slice(reduction->incoming, 0, out.count);
    }
    ompi_schedule_receive(schedule, theirs, peer);
    ompi_schedule_wait(schedule);

    if (ompi_schedule_rank(schedule) < peer)
        ompi_schedule_reduce(schedule, ours, theirs, out);
    else
        ompi_schedule_reduce(schedule, theirs, ours, out);
    reduction->partial = reduction->result;
}

/* On the level where partners differ in `bit`, the one that agrees with the root in that bit goes on. */
static bool goes_on(const reduction_t *reduction, int bit)
{
    if (reduction->root == TUNED_ALL_RANKS)
        return true;

    int root_leaf = ompi_tree_leaf(reduction->tree, reduction->root);
    return (reduction->leaf & bit) == (root_leaf & bit);
}

static bool partner_goes_on(const reduction_t *reduction, int bit)
{
    return reduction->root == TUNED_ALL_RANKS || !goes_on(reduction, bit);
}

/*
 * Recursive doubling. In round k, two leaves that differ in bit k exchange their partial results, and both combine
 * them.
 *
 * Binomial tree. With a root, only the partner on the root's side receives, and the other is done once it has sent.
 *
 * Cost of either: log p (alpha + n beta + n gamma), which is best for short vectors.
 */
static void combine_whole_vectors(reduction_t *reduction)
{
    items_t all = {0, reduction->partial.count};
    for (int bit = 1; bit < reduction->tree.leaves; bit *= 2) {
        int partner = rank_of_leaf(reduction, reduction->leaf ^ bit);
        if (partner_goes_on(reduction, bit))
            ompi_schedule_send(reduction->schedule, reduction->partial, partner);
        if (!goes_on(reduction, bit))
            return;
        receive_and_combine(reduction, partner, all);
    }
}

/*
 * Rabenseifner's algorithm: a reduce-scatter by recursive halving, and then an allgather by recursive doubling. With a
 * root, the second half is a binomial gather. Each level of the recursion does one round of both halves:
 *
 *   1. Two leaves that differ in `bit` split their items. Each sends one half, and combines the other.
 *   2. Each finishes its own half with the deeper levels.
 *   3. They exchange the finished halves, or the one that is not on the root's side sends its half.
 *
 * It returns whether this rank has the result for `items` in the end.
 *
 * Restriction: there are at least as many items as leaves.
 * Cost: 2 log p alpha + (2 n beta + n gamma) (p - 1) / p.
 * Source: Rabenseifner, "Optimization of Collective Reduction Operations" (2004).
 */
static bool combine_by_halves(reduction_t *reduction, int bit, items_t items)
{
    if (bit == reduction->tree.leaves)
        return true;

    ompi_schedule_t *schedule = reduction->schedule;
    int partner = rank_of_leaf(reduction, reduction->leaf ^ bit);
    int64_t middle = items.from + (items.to - items.from) / 2;
    items_t lower = {items.from, middle};
    items_t upper = {middle, items.to};
    bool keeps_upper = reduction->leaf & bit;
    items_t ours = keeps_upper ? upper : lower;
    items_t theirs = keeps_upper ? lower : upper;

    ompi_schedule_send(schedule, items_of(reduction->partial, theirs), partner);
    receive_and_combine(reduction, partner, ours);

    if (!combine_by_halves(reduction, 2 * bit, ours))
        return false;

    if (partner_goes_on(reduction, bit))
        ompi_schedule_send(schedule, items_of(reduction->result, ours), partner);
    if (!goes_on(reduction, bit))
        return false;
    ompi_schedule_receive(schedule, items_of(reduction->result, theirs), partner);
    ompi_schedule_wait(schedule);
    return true;
}

/* Reduces `partial` into `result`. */
static void reduce_segment(reduction_t *reduction, tuned_algorithm_t algorithm)
{
    ompi_schedule_t *schedule = reduction->schedule;
    bool all_want_result = reduction->root == TUNED_ALL_RANKS;

    /* The rank of a pair that does not act for it only hands over its input. */
    bool is_paired = reduction->leaf < reduction->tree.pairs;
    int other_of_pair = ompi_schedule_rank(schedule) ^ 1;
    if (ompi_schedule_rank(schedule) != rank_of_leaf(reduction, reduction->leaf)) {
        ompi_schedule_send(schedule, reduction->partial, other_of_pair);
        ompi_schedule_wait(schedule);
        if (all_want_result)
            ompi_schedule_receive(schedule, reduction->result, other_of_pair);
        return;
    }

    items_t all = {0, reduction->partial.count};
    if (is_paired)
        receive_and_combine(reduction, other_of_pair, all);

    if (reduction->tree.leaves == 1)
        ompi_schedule_copy(schedule, reduction->result, reduction->partial);
    else if (algorithm == TUNED_RABENSEIFNER)
        combine_by_halves(reduction, 1, all);
    else
        combine_whole_vectors(reduction);

    if (is_paired && all_want_result)
        ompi_schedule_send(schedule, reduction->result, other_of_pair);
}

void tuned_reduce_along_tree(ompi_schedule_t *schedule, ompi_data_t input, ompi_data_t result, int root,
                             tuned_algorithm_t algorithm)
{
    opal_assert(algorithm != TUNED_RABENSEIFNER || tuned_can_halve(schedule, input.count));
    int rank = ompi_schedule_rank(schedule);
    ompi_tree_t tree = ompi_tree(ompi_schedule_size(schedule));
    reduction_t reduction = {schedule, tree, root, ompi_tree_leaf(tree, rank), input, {0}, {0}};

    int64_t segments = tuned_count_segments(input, tree.leaves);
    for (int64_t i = 0; i < segments; i++) {
        if (i > 0)
            ompi_schedule_wait(schedule);
        reduction.partial = tuned_segment(input, i, segments);
        if (root == TUNED_ALL_RANKS || root == rank)
            reduction.result = tuned_segment(result, i, segments);
        else
            reduction.result.count = reduction.partial.count;
        reduce_segment(&reduction, algorithm);
    }
}

/* The items of the blocks that belong to the ranks of the leaves `from` up to `to`. */
static items_t items_of_leaves(const reduction_t *reduction, const ompi_blocks_t *inputs, int from, int to)
{
    const ompi_counts_t displacements = inputs->varying->displacements;
    bool is_last = to == reduction->tree.leaves;
    return (items_t){ompi_count_at(displacements, ompi_tree_rank(reduction->tree, from)),
                     is_last ? inputs->data.count : ompi_count_at(displacements, ompi_tree_rank(reduction->tree, to))};
}

/* The leaf whose number has the same bits in the reverse order. */
static int reversed_leaf(ompi_tree_t tree, int leaf)
{
    int reversed = 0;
    for (int bit = 1; bit < tree.leaves; bit *= 2)
        reversed = 2 * reversed + ((leaf & bit) != 0);
    return reversed;
}

/* Does the rounds of recursive halving, and sends the finished blocks to their ranks. */
static void halve_and_deliver(reduction_t *reduction, const ompi_blocks_t *inputs, ompi_data_t result)
{
    ompi_schedule_t *schedule = reduction->schedule;
    int first = 0;
    int count = reduction->tree.leaves;
    for (int bit = 1; bit < reduction->tree.leaves; bit *= 2) {
        int partner = rank_of_leaf(reduction, reduction->leaf ^ bit);
        count /= 2;
        int given = reduction->leaf & bit ? first : first + count;
        first = reduction->leaf & bit ? first + count : first;

        items_t theirs = items_of_leaves(reduction, inputs, given, given + count);
        ompi_schedule_send(schedule, items_of(reduction->partial, theirs), partner);
        receive_and_combine(reduction, partner, items_of_leaves(reduction, inputs, first, first + count));
    }
    opal_assert(first == reversed_leaf(reduction->tree, reduction->leaf));

    ompi_blocks_t finished = {reduction->partial, inputs->varying};
    for (int owner = ompi_tree_rank(reduction->tree, first); owner < ompi_tree_rank(reduction->tree, first + 1);
         owner++) {
        if (owner == ompi_schedule_rank(schedule))
            ompi_schedule_copy(schedule, result, ompi_block(&finished, owner));
        else
            ompi_schedule_send(schedule, ompi_block(&finished, owner), owner);
    }
}

/*
 * Recursive halving. In round k, two leaves that differ in bit k split the blocks that they still have. Each sends one
 * half, and combines the other. The reduction tree has the lowest bit go first, so a leaf ends with the blocks of the
 * leaf whose bits are the reverse of its own, and one more message delivers those.
 *
 * Cost: (log p + 1) alpha + n beta + n gamma, and scratch buffers of 1.5 n.
 */
void tuned_reduce_scatter_by_halving(ompi_schedule_t *schedule, const ompi_blocks_t *inputs, ompi_data_t result)
{
    int rank = ompi_schedule_rank(schedule);
    ompi_tree_t tree = ompi_tree(ompi_schedule_size(schedule));
    reduction_t reduction = {.schedule = schedule,
                             .tree = tree,
                             .root = TUNED_ALL_RANKS,
                             .leaf = ompi_tree_leaf(tree, rank),
                             .partial = inputs->data};

    int other_of_pair = rank ^ 1;
    if (rank != rank_of_leaf(&reduction, reduction.leaf)) {
        ompi_schedule_send(schedule, inputs->data, other_of_pair);
        ompi_schedule_wait(schedule);
    } else {
        if (reduction.leaf < tree.pairs)
            receive_and_combine(&reduction, other_of_pair, (items_t){0, inputs->data.count});
        halve_and_deliver(&reduction, inputs, result);
    }

    int finisher = rank_of_leaf(&reduction, reversed_leaf(tree, reduction.leaf));
    if (finisher != rank)
        ompi_schedule_receive(schedule, result, finisher);
}

/* The number of items of the result that belong to a rank. */
static int64_t items_for(const ompi_coll_t *call, int rank, int size)
{
    int64_t count = call->send.data.count;
    if (call->kind == OMPI_REDUCE_SCATTER)
        return call->send.varying ? ompi_count_at(call->send.varying->counts, rank) : count;

    /* The first ranks take one each of the items that are left over. */
    return rank < count % size ? count / size + 1 : count / size;
}

ompi_varying_t tuned_divide_input(const ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    int size = ompi_schedule_size(schedule);
    int64_t *counts = opal_alloc(2 * (size_t)size, sizeof *counts);
    int64_t *displacements = counts + size;

    int64_t next = 0;
    for (int rank = 0; rank < size; rank++) {
        counts[rank] = items_for(call, rank, size);
        displacements[rank] = next;
        next += counts[rank];
    }
    return (ompi_varying_t){OMPI_COUNTS(counts), OMPI_COUNTS(displacements), NULL};
}

void tuned_free_division(ompi_varying_t *division)
{
    free((void *)division->counts.values);
}
