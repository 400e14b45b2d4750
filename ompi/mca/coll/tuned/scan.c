/*
 * MPI_Scan and MPI_Exscan. In the costs, n is the size of the vector. Lower ranks stay on the left, so the operation
 * need not commute. The two algorithms group the operands differently, so their floating-point results may differ.
 */
#include "ompi/mca/coll/tuned/reduction.h"

enum {
    CHAIN_SEGMENT_MIN = 8 << 10, /* A shorter segment would spend more time on its message than on its data. */
    CHAIN_SEGMENTS_PER_RANK = 4, /* With so many, filling the pipeline takes a fifth of the time. */
    CHAIN_SEGMENTS_MAX = 1024,   /* This bounds the schedule's memory. */
};

/* Both algorithms work on one segment of the vector at a time. All segments share the scratch buffers. */
typedef struct {
    ompi_data_t input, result;
    ompi_data_t own;      /* A scratch buffer for the partial result that an exclusive scan sends on. */
    ompi_data_t incoming; /* A scratch buffer for what arrives. */
} segment_t;

/*
 * Recursive doubling. Each rank keeps `sum`, a partial result that ends with its own input. In round k, it sends that
 * to the rank 2^k after it, and prepends what the rank 2^k before it sends. So `sum` covers twice as many ranks after
 * each round. An exclusive scan builds its result from the received parts alone.
 *
 * Cost: log p (alpha + n beta + n gamma). An exclusive scan has up to twice the gamma.
 * Source: Hillis and Steele, "Data Parallel Algorithms" (1986).
 */
static void scan_recursive_doubling(ompi_schedule_t *schedule, bool is_inclusive, const segment_t *segment)
{
    ompi_data_t input = segment->input;
    ompi_data_t result = segment->result;
    int rank = ompi_schedule_rank(schedule);
    int size = ompi_schedule_size(schedule);
    ompi_data_t sum = input;
    ompi_data_t next_sum = is_inclusive ? result : segment->own;

    /* In place, the first part of an exclusive result overwrites the input. */
    if (!is_inclusive && rank > 0) {
        ompi_schedule_copy(schedule, segment->own, input);
        sum = segment->own;
    }

    for (int64_t distance = 1; distance < size; distance *= 2) {
        if (rank + distance < size)
            ompi_schedule_send(schedule, sum, (int)(rank + distance));
        if (rank < distance)
            continue;

        bool starts_result = !is_inclusive && distance == 1;
        ompi_data_t earlier = starts_result ? result : segment->incoming;
        ompi_schedule_receive(schedule, earlier, (int)(rank - distance));
        ompi_schedule_wait(schedule);

        if (!is_inclusive && !starts_result)
            ompi_schedule_reduce(schedule, earlier, result, result);
        bool sends_again = rank + 2 * distance < size;
        if (is_inclusive || sends_again) {
            ompi_schedule_reduce(schedule, earlier, sum, next_sum);
            sum = next_sum;
        }
    }

    if (is_inclusive && rank == 0)
        ompi_schedule_copy(schedule, result, input);
}

/*
 * Pipelined chain. For each segment, a rank receives the result of all ranks before it, appends its own input, and
 * sends that to the next. The wait for a segment also ends the send of the one before, which frees `own` again.
 *
 * Cost: (p - 2 + s) (alpha + n/s beta + n/s gamma) with s segments, until the last rank is done.
 */
static void scan_chain(ompi_schedule_t *schedule, bool is_inclusive, const segment_t *segment)
{
    ompi_data_t input = segment->input;
    ompi_data_t result = segment->result;
    int rank = ompi_schedule_rank(schedule);
    bool is_last = rank == ompi_schedule_size(schedule) - 1;
    if (rank == 0) {
        if (!is_last)
            ompi_schedule_send(schedule, input, 1);
        if (is_inclusive)
            ompi_schedule_copy(schedule, result, input);
        return;
    }

    /* In place, an exclusive result must not overwrite the input before that has been combined. */
    bool is_in_place = input.buffer == result.buffer;
    ompi_data_t earlier = is_inclusive || is_in_place ? segment->incoming : result;
    ompi_data_t sum = is_inclusive ? result : segment->own;
    ompi_schedule_receive(schedule, earlier, rank - 1);
    ompi_schedule_wait(schedule);

    if (is_inclusive || !is_last)
        ompi_schedule_reduce(schedule, earlier, input, sum);
    if (!is_last)
        ompi_schedule_send(schedule, sum, rank + 1);
    if (!is_inclusive)
        ompi_schedule_copy(schedule, result, earlier);
}

/* A chain needs more segments than other algorithms do, to keep all ranks busy. */
static int64_t count_chain_segments(ompi_data_t vector, int size)
{
    int64_t wanted = OPAL_MIN((int64_t)size * CHAIN_SEGMENTS_PER_RANK, CHAIN_SEGMENTS_MAX);
    int64_t possible = OPAL_MIN((int64_t)(ompi_data_size(vector) / CHAIN_SEGMENT_MIN), vector.count);
    int64_t for_pipeline = OPAL_MIN(wanted, possible);
    int64_t for_caches = tuned_count_segments(vector, 1);
    return OPAL_MAX(for_pipeline, for_caches);
}

/*
 * Compares the two costs, in steps of one segment. That leaves out the latency that the segments add, so it holds only
 * within a node. The choice changes a result's bits, so it must not depend on whether the node is oversubscribed.
 */
static bool is_chain_faster(const ompi_schedule_t *schedule, ompi_data_t vector)
{
    int size = ompi_schedule_size(schedule);
    int64_t segments = count_chain_segments(vector, size);
    int rounds = 0;
    for (int64_t distance = 1; distance < size; distance *= 2)
        rounds++;
    return size - 2 + segments < rounds * segments && tuned_is_within_node(schedule);
}

void tuned_scan(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    ompi_data_t input = call->send.data;
    if (ompi_data_size(input) == 0)
        return;

    tuned_algorithm_t algorithm = tuned_forced(call);
    if (algorithm == TUNED_NOT_FORCED)
        algorithm = is_chain_faster(schedule, input) ? TUNED_CHAIN : TUNED_RECURSIVE_DOUBLING;
    tuned_log(call, algorithm);

    bool is_chain = algorithm == TUNED_CHAIN;
    bool is_inclusive = call->kind == OMPI_SCAN;
    int64_t segments =
        is_chain ? count_chain_segments(input, ompi_schedule_size(schedule)) : tuned_count_segments(input, 1);

    /* Rank 0 receives nothing, so it needs no scratch buffer. */
    int64_t room = ompi_schedule_rank(schedule) == 0 ? 0 : tuned_segment(input, 0, segments).count;
    ompi_data_t own = ompi_schedule_items(schedule, is_inclusive ? 0 : room, input.type);
    ompi_data_t incoming = ompi_schedule_items(schedule, room, input.type);

    for (int64_t i = 0; i < segments; i++) {
        segment_t segment = {.input = tuned_segment(input, i, segments),
                             .result = tuned_segment(call->receive.data, i, segments)};
        segment.own = ompi_slice(own, 0, segment.input.count);
        segment.incoming = ompi_slice(incoming, 0, segment.input.count);
        if (is_chain) {
            scan_chain(schedule, is_inclusive, &segment);
            continue;
        }
        if (i > 0)
            ompi_schedule_wait(schedule);
        scan_recursive_doubling(schedule, is_inclusive, &segment);
    }
}
