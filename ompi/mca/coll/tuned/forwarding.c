/*
 * Gathers and scatters along a binomial tree that forwards each block by itself, in chunks. A rank needs to know no
 * size but its own, and keeps two chunks at a time. So this serves the v forms, and blocks of any length.
 *
 * Cost: (p - 1) (alpha + n beta) for blocks of n bytes, as in the linear algorithms, but the root has only log p peers.
 */
#include "ompi/mca/coll/tuned/binomial.h"

bool tuned_has_too_many_peers(const ompi_schedule_t *schedule, int peers)
{
    return peers > tuned_config.max_peers && !tuned_is_within_node(schedule);
}

/* The root's child whose subtree has that relative rank. */
static int branch_of(const ompi_schedule_t *schedule, int relative)
{
    return tuned_peer(schedule, ompi_tree(relative).leaves);
}

/* Forwards the blocks of each child's subtree in turn, to or from the parent. */
static void forward_for_children(ompi_schedule_t *schedule, tuned_node_t node, bool upwards)
{
    if (node.relative + 1 == node.end)
        return;

    int parent = tuned_peer(schedule, -node.span);
    ompi_data_t scratch = ompi_schedule_bytes(schedule, OMPI_FORWARD_SCRATCH_BYTES);
    for (int64_t span = 1; node.relative + span < node.end; span *= 2) {
        int child = tuned_peer(schedule, span);
        int64_t blocks = OPAL_MIN(span, node.end - node.relative - span);
        ompi_schedule_forward(schedule, scratch, blocks, upwards ? child : parent, upwards ? parent : child);
    }
}

void tuned_gather_by_forwarding(ompi_schedule_t *schedule, const ompi_coll_t *call, int root)
{
    tuned_node_t node = tuned_binomial_node(schedule, root);
    if (node.relative != 0) {
        ompi_schedule_send_chunks(schedule, call->send.data, tuned_peer(schedule, -node.span));
        forward_for_children(schedule, node, true);
        return;
    }

    for (int relative = 1; relative < node.end; relative++) {
        ompi_data_t block = ompi_block(&call->receive, tuned_peer(schedule, relative));
        ompi_schedule_receive_chunks(schedule, block, branch_of(schedule, relative));
    }
}

void tuned_scatter_by_forwarding(ompi_schedule_t *schedule, const ompi_coll_t *call, int root)
{
    tuned_node_t node = tuned_binomial_node(schedule, root);
    if (node.relative != 0) {
        ompi_schedule_receive_chunks(schedule, call->receive.data, tuned_peer(schedule, -node.span));
        forward_for_children(schedule, node, false);
        return;
    }

    for (int relative = 1; relative < node.end; relative++) {
        ompi_data_t block = ompi_block(&call->send, tuned_peer(schedule, relative));
        ompi_schedule_send_chunks(schedule, block, branch_of(schedule, relative));
    }
}
