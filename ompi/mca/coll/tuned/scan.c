/*
 * MPI_Scan and MPI_Exscan. In the costs, n is the size of the vector. Lower ranks stay on the left, so the operation
 * need not commute. The two algorithms group the operands differently, so their floating-point results may differ.
 */
#include "ompi/mca/coll/tuned/reduction.h"

/*
 * Recursive doubling. Each rank keeps `sum`, a partial result that ends with its own input. In round k, it sends that
 * to the rank 2^k after it, and prepends what the rank 2^k before it sends. So `sum` covers twice as many ranks after
 * each round. An exclusive scan builds its result from the received parts alone.
 *
 * Cost: log p (alpha + n beta + n gamma). An exclusive scan has up to twice the gamma.
 * Source: Hillis and Steele, "Data Parallel Algorithms" (1986).
 */
static void scan_segment(ompi_schedule_t *schedule, bool is_inclusive, ompi_data_t input, ompi_data_t result,
                         ompi_data_t own, ompi_data_t incoming)
{
    int rank = ompi_schedule_rank(schedule);
    int size = ompi_schedule_size(schedule);
    ompi_data_t sum = input;
    ompi_data_t next_sum = is_inclusive ? result : own;

    /* In place, the first part of an exclusive result overwrites the input. */
    if (!is_inclusive && rank > 0) {
        ompi_schedule_copy(schedule, own, input);
        sum = own;
    }

    for (int64_t distance = 1; distance < size; distance *= 2) {
        if (rank + distance < size)
            ompi_schedule_send(schedule, sum, (int)(rank + distance));
        if (rank < distance)
            continue;

        bool starts_result = !is_inclusive && distance == 1;
        ompi_data_t earlier = starts_result ? result : incoming;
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

static void scan_recursive_doubling(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    bool is_inclusive = call->kind == OMPI_SCAN;
    ompi_data_t input = call->send.data;
    int64_t segments = tuned_count_segments(input, 1);

    /* Rank 0 receives nothing, so it needs no scratch buffer. */
    int64_t room = ompi_schedule_rank(schedule) == 0 ? 0 : tuned_segment(input, 0, segments).count;
    ompi_data_t own = ompi_schedule_items(schedule, is_inclusive ? 0 : room, input.type);
    ompi_data_t incoming = ompi_schedule_items(schedule, room, input.type);

    for (int64_t i = 0; i < segments; i++) {
        if (i > 0)
            ompi_schedule_wait(schedule);
        ompi_data_t segment = tuned_segment(input, i, segments);
        scan_segment(schedule, is_inclusive, segment, tuned_segment(call->receive.data, i, segments),
                     ompi_slice(own, 0, segment.count), ompi_slice(incoming, 0, segment.count));
    }
}

/*
 * Chain. Each rank receives the result of all ranks before it, appends its own input, and sends that to the next.
 *
 * Cost: (p - 1) (alpha + n beta + n gamma) until the last rank is done, though each rank combines only once.
 */
static void scan_chain(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    int rank = ompi_schedule_rank(schedule);
    bool is_last = rank == ompi_schedule_size(schedule) - 1;
    bool is_inclusive = call->kind == OMPI_SCAN;
    ompi_data_t input = call->send.data;
    ompi_data_t result = call->receive.data;

    /* One of `earlier` and `sum` is the result, and the other is a scratch buffer. */
    ompi_data_t scratch = rank == 0 ? input : ompi_schedule_items(schedule, input.count, input.type);
    ompi_data_t sum = is_inclusive ? result : scratch;
    ompi_data_t earlier = is_inclusive ? scratch : result;
    ompi_schedule_copy(schedule, sum, input);

    if (rank > 0) {
        ompi_schedule_receive(schedule, earlier, rank - 1);
        ompi_schedule_wait(schedule);
        if (is_inclusive || !is_last)
            ompi_schedule_reduce(schedule, earlier, sum, sum);
    }
    if (!is_last)
        ompi_schedule_send(schedule, sum, rank + 1);
}

void tuned_scan(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    if (ompi_data_size(call->send.data) == 0)
        return;

    tuned_algorithm_t algorithm = tuned_forced(call);
    if (algorithm == TUNED_NOT_FORCED)
        algorithm = TUNED_RECURSIVE_DOUBLING;
    tuned_log(call, algorithm);

    if (algorithm == TUNED_CHAIN)
        scan_chain(schedule, call);
    else
        scan_recursive_doubling(schedule, call);
}
