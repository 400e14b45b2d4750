/* MPI_Gather and MPI_Gatherv. In the costs, n is the size of one block. */
#include "ompi/mca/coll/tuned/binomial.h"

void tuned_gather_from_each(ompi_schedule_t *schedule, const ompi_blocks_t *blocks)
{
    for (int peer = 0; peer < ompi_schedule_size(schedule); peer++) {
        ompi_data_t block = ompi_block(blocks, peer);
        if (peer != ompi_schedule_rank(schedule) && ompi_data_size(block) > 0)
            ompi_schedule_receive(schedule, block, peer);
    }
}

/*
 * Linear. Each rank sends its block to the root.
 *
 * Cost: (p - 1) (alpha + n beta).
 */
static void gather_linear(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    if (ompi_schedule_rank(schedule) == call->root) {
        tuned_gather_from_each(schedule, &call->receive);
        ompi_schedule_copy(schedule, ompi_block(&call->receive, call->root), call->send.data);
    } else if (ompi_data_size(call->send.data) > 0) {
        ompi_schedule_send(schedule, call->send.data, call->root);
    }
}

/*
 * Binomial tree. A rank collects the packed blocks of its subtree from its children, and sends them to its parent in
 * one message. The root then has them in the order of relative ranks, and rotates them as it unpacks.
 *
 * Restriction: all blocks have one size.
 * Cost: log p alpha + (p - 1) n beta.
 */
static void gather_binomial(ompi_schedule_t *schedule, const ompi_coll_t *call, size_t block_size)
{
    int root = call->root;
    tuned_node_t node = tuned_binomial_node(schedule, root);
    tuned_packed_t packed = tuned_subtree_buffer(schedule, node, block_size);
    ompi_schedule_copy(schedule, tuned_packed_range(&packed, node.relative, node.relative + 1), call->send.data);

    for (int64_t span = 1; node.relative + span < node.end; span *= 2) {
        int64_t child = node.relative + span;
        ompi_schedule_receive(schedule, tuned_packed_range(&packed, child, child + span), tuned_peer(schedule, span));
    }
    ompi_schedule_wait(schedule);

    if (node.relative != 0) {
        ompi_schedule_send(schedule, packed.bytes, tuned_peer(schedule, -node.span));
        return;
    }

    int size = ompi_schedule_size(schedule);
    int from_root = size - root;
    ompi_schedule_copy(schedule, tuned_blocks(&call->receive, root, from_root),
                       tuned_packed_range(&packed, 0, from_root));
    ompi_schedule_copy(schedule, tuned_blocks(&call->receive, 0, root), tuned_packed_range(&packed, from_root, size));
}

/* The tree of forwarding.c. */
static void gather_by_forwarding(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    if (ompi_schedule_rank(schedule) == call->root)
        ompi_schedule_copy(schedule, ompi_block(&call->receive, call->root), call->send.data);
    tuned_gather_by_forwarding(schedule, call, call->root);
}

/*
 * The binomial tree spares the root most of its messages, but copies the data and makes ranks wait for each other.
 * Within a node a message costs the root so little that it takes many more ranks for the tree to pay.
 */
static bool has_enough_ranks_for_tree(const ompi_schedule_t *schedule)
{
    int size = ompi_schedule_size(schedule);
    return size > tuned_config.few_ranks && (size > tuned_config.max_peers || !tuned_is_within_node(schedule));
}

tuned_algorithm_t tuned_choose_gather_or_scatter(const ompi_schedule_t *schedule, const ompi_coll_t *call,
                                                 size_t block_size)
{
    if (!call->varied) {
        tuned_algorithm_t forced = tuned_forced(call);
        if (block_size == 0)
            return TUNED_LINEAR;
        if (forced != TUNED_NOT_FORCED)
            return forced;
        if (block_size <= tuned_config.short_block && has_enough_ranks_for_tree(schedule))
            return TUNED_BINOMIAL;
    }
    return tuned_has_too_many_peers(schedule, ompi_schedule_size(schedule)) ? TUNED_FORWARDING_TREE : TUNED_LINEAR;
}

void tuned_gather(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    bool is_root = ompi_schedule_rank(schedule) == call->root;
    size_t block_size = ompi_data_size(is_root ? call->receive.data : call->send.data);
    tuned_algorithm_t algorithm = tuned_choose_gather_or_scatter(schedule, call, block_size);
    tuned_log(call, algorithm);

    if (algorithm == TUNED_BINOMIAL)
        gather_binomial(schedule, call, block_size);
    else if (algorithm == TUNED_FORWARDING_TREE)
        gather_by_forwarding(schedule, call);
    else
        gather_linear(schedule, call);
}
