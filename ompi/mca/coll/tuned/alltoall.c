/* MPI_Alltoall and its v and w forms. In the costs, n is the size of one block. */
#include "ompi/mca/coll/tuned/tuned.h"

/*
 * Linear exchange. Each rank sends each block straight to its peer, and skips empty blocks. At distance d, it receives
 * from the rank d before it and sends to the rank d after it, so that the ranks do not all turn to one peer at once.
 *
 * It starts the transfers for `max_peers` distances, and waits for them before it starts more. That throttles the load
 * on the network and on the matching queues. With one peer at a time, this is the pairwise exchange.
 *
 * Restriction: the two groups of an intercommunicator would not meet in the same batches, so they must not throttle.
 * Cost: (p - 1) (alpha + n beta), of which the latencies within a batch overlap.
 */
void tuned_exchange_linear(ompi_schedule_t *schedule, const ompi_coll_t *call, int max_peers)
{
    int rank = ompi_schedule_rank(schedule);
    int size = ompi_schedule_size(schedule);
    bool is_member = rank != OMPI_NOT_IN_SUBGROUP;
    opal_assert(is_member || max_peers >= size);
    int origin = is_member ? rank : call->comm->rank % size;
    int64_t nearest = is_member ? 1 : 0;

    for (int64_t first = nearest; first < size; first += max_peers) {
        int64_t end = OPAL_MIN(first + max_peers, size);
        for (int64_t distance = first; distance < end; distance++) {
            int source = tuned_around(schedule, origin, -distance);
            ompi_data_t block = ompi_block(&call->receive, source);
            if (ompi_data_size(block) > 0)
                ompi_schedule_receive(schedule, block, source);
        }
        for (int64_t distance = first; distance < end; distance++) {
            int destination = tuned_around(schedule, origin, distance);
            ompi_data_t block = tuned_block_for(call, destination);
            if (ompi_data_size(block) > 0)
                ompi_schedule_send(schedule, block, destination);
        }
        if (end < size)
            ompi_schedule_wait(schedule);
    }

    if (is_member)
        ompi_schedule_copy(schedule, ompi_block(&call->receive, rank), tuned_block_for(call, rank));
}

typedef enum { INTO_MESSAGE, OUT_OF_MESSAGE } direction_t;

/*
 * Copies between a message and the packed blocks whose index has a certain bit. Those lie in stretches of `stretch`
 * bytes, with equal gaps before each. Returns the message's length.
 */
static size_t copy_blocks_with_bit(ompi_schedule_t *schedule, ompi_data_t packed, ompi_data_t message, size_t stretch,
                                   direction_t direction)
{
    size_t total = (size_t)packed.count;
    size_t done = 0;
    for (size_t offset = stretch; offset < total; offset += 2 * stretch) {
        size_t length = OPAL_MIN(stretch, total - offset);
        ompi_data_t in_packed = tuned_part(packed, offset, offset + length);
        ompi_data_t in_message = tuned_part(message, done, done + length);
        if (direction == INTO_MESSAGE)
            ompi_schedule_copy(schedule, in_message, in_packed);
        else
            ompi_schedule_copy(schedule, in_packed, in_message);
        done += length;
    }
    return done;
}

/*
 * Bruck's algorithm, for short blocks among many ranks.
 *
 *   1. Each rank packs its blocks so that block i is the one for the rank i after it.
 *   2. In round k, it sends the blocks whose index has bit k to the rank 2^k after it, and replaces them with those
 *      from the rank 2^k before it. So a block makes one hop for each bit of its distance.
 *   3. Block i has now come from the rank i before it, and is unpacked to that rank's place.
 *
 * Restriction: all blocks have one size. The call may be in place, since step 1 copies everything.
 * Cost: log p (alpha + n beta p / 2), and scratch buffers of 2 p n bytes.
 * Source: Bruck, Ho, Kipnis, Upfal and Weathersby, "Efficient Algorithms for All-to-All Communications in Multiport
 * Message-Passing Systems" (1997).
 */
static void alltoall_bruck(ompi_schedule_t *schedule, const ompi_coll_t *call, size_t block_size)
{
    int rank = ompi_schedule_rank(schedule);
    int size = ompi_schedule_size(schedule);
    size_t total = (size_t)size * block_size;
    ompi_data_t packed = ompi_schedule_bytes(schedule, total);
    ompi_data_t out = ompi_schedule_bytes(schedule, total / 2);
    ompi_data_t in = ompi_schedule_bytes(schedule, total / 2);

    size_t wrap = (size_t)(size - rank) * block_size;
    ompi_schedule_copy(schedule, tuned_part(packed, 0, wrap), tuned_blocks(&call->send, rank, size - rank));
    ompi_schedule_copy(schedule, tuned_part(packed, wrap, total), tuned_blocks(&call->send, 0, rank));

    for (int64_t distance = 1; distance < size; distance *= 2) {
        size_t stretch = (size_t)distance * block_size;
        size_t length = copy_blocks_with_bit(schedule, packed, out, stretch, INTO_MESSAGE);
        opal_assert(length <= total / 2);
        ompi_schedule_sendrecv(schedule, tuned_part(out, 0, length), tuned_peer(schedule, distance),
                               tuned_part(in, 0, length), tuned_peer(schedule, -distance));
        copy_blocks_with_bit(schedule, packed, in, stretch, OUT_OF_MESSAGE);
    }

    for (int i = 0; i < size; i++) {
        size_t offset = (size_t)i * block_size;
        ompi_schedule_copy(schedule, ompi_block(&call->receive, tuned_peer(schedule, -i)),
                           tuned_part(packed, offset, offset + block_size));
    }
}

/*
 * Pairwise exchange in place. In round r, two ranks whose sum is r modulo p swap their blocks for each other. Each
 * sends from a copy, since the block that it receives overwrites the original.
 *
 * Cost: p (alpha + n beta), and a scratch buffer for one block.
 */
static void alltoall_in_place(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    int rank = ompi_schedule_rank(schedule);
    int size = ompi_schedule_size(schedule);
    size_t largest = 0;
    for (int peer = 0; peer < size; peer++)
        largest = OPAL_MAX(largest, ompi_data_size(ompi_block(&call->receive, peer)));
    ompi_data_t scratch = ompi_schedule_bytes(schedule, largest);

    for (int round = 0; round < size; round++) {
        int peer = tuned_around(schedule, round, -rank);
        ompi_data_t block = ompi_block(&call->receive, peer);
        ompi_data_t copy = tuned_part(scratch, 0, ompi_data_size(block));
        if (peer != rank && copy.count > 0) {
            ompi_schedule_copy(schedule, copy, block);
            ompi_schedule_sendrecv(schedule, copy, peer, block, peer);
        }
    }
}

/* `block_size` is 0 if the blocks vary. */
static tuned_algorithm_t choose(const ompi_coll_t *call, int size, size_t block_size)
{
    tuned_algorithm_t algorithm = tuned_forced(call);
    if (algorithm == TUNED_NOT_FORCED) {
        bool bruck_pays = block_size <= tuned_config.short_block / 4 && size > 2 * (int64_t)tuned_config.few_ranks;
        algorithm = bruck_pays ? TUNED_BRUCK : TUNED_THROTTLED_LINEAR;
    }

    if (algorithm == TUNED_BRUCK && block_size == 0)
        algorithm = TUNED_THROTTLED_LINEAR;
    if (algorithm != TUNED_BRUCK && call->in_place)
        algorithm = TUNED_PAIRWISE;
    return algorithm;
}

void tuned_alltoall(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    int size = ompi_schedule_size(schedule);
    size_t block_size = call->varied ? 0 : ompi_data_size(call->receive.data);
    tuned_algorithm_t algorithm = choose(call, size, block_size);
    tuned_log(call, algorithm);

    if (algorithm == TUNED_BRUCK)
        alltoall_bruck(schedule, call, block_size);
    else if (call->in_place)
        alltoall_in_place(schedule, call);
    else if (algorithm == TUNED_PAIRWISE)
        tuned_exchange_linear(schedule, call, 1);
    else if (algorithm == TUNED_LINEAR)
        tuned_exchange_linear(schedule, call, size);
    else
        tuned_exchange_linear(schedule, call, tuned_config.max_peers);
}
