/*
 * coll/tuned has every collective, as a schedule of messages. Each collective has a file, with its algorithms and a
 * planner that chooses among them. All algorithms are correct for any number of ranks.
 *
 * Costs are given in the usual model, for p ranks. A message of n bytes takes alpha + n beta, and reducing n bytes
 * takes n gamma. "log p" is the logarithm to base 2, rounded up. Most of the algorithms are described in Thakur,
 * Rabenseifner and Gropp, "Optimization of Collective Communication Operations in MPICH" (2005).
 */
#ifndef OMPI_MCA_COLL_TUNED_TUNED_H
#define OMPI_MCA_COLL_TUNED_TUNED_H

#include "ompi/mca/coll/coll.h"

/* The parameters, which component.c describes. */
typedef struct {
    size_t short_block, long_vector, long_bcast, segment;
    int few_ranks;
    int max_peers;
    int first_calls;
} tuned_config_t;
extern tuned_config_t tuned_config;

/* Each collective has some of these. */
typedef enum {
    TUNED_NOT_FORCED,
    TUNED_LINEAR,
    TUNED_THROTTLED_LINEAR,
    TUNED_PAIRWISE,
    TUNED_RING,
    TUNED_CHAIN,
    TUNED_PIPELINE,
    TUNED_BINOMIAL,
    TUNED_DISSEMINATION,
    TUNED_BRUCK,
    TUNED_RECURSIVE_DOUBLING,
    TUNED_RABENSEIFNER,
    TUNED_SCATTER_BRUCK_ALLGATHER,
    TUNED_SCATTER_RING_ALLGATHER,
    TUNED_REDUCE_SCATTER_ALLGATHER,
    TUNED_THROUGH_LEADERS,
    TUNED_RECURSIVE_HALVING,
    TUNED_FORWARDING_TREE,
    TUNED_GATHER_BCAST,
} tuned_algorithm_t;

/* The algorithm that the user has forced for the call, or TUNED_NOT_FORCED. */
tuned_algorithm_t tuned_forced(const ompi_coll_t *call);
bool tuned_forces_any(void);

const char *tuned_algorithm_name(tuned_algorithm_t algorithm);

/*
 * Whether a short barrier, allreduce or allgather should go up a tree and down again. That takes twice the rounds of
 * the usual algorithms. But the ranks make p connections in all and not p log p, and each costs as much as hundreds of
 * messages. So it pays for the first few calls on a large communicator, which are often its only ones.
 */
static inline bool tuned_spares_connections(const ompi_schedule_t *schedule)
{
    return ompi_schedule_size(schedule) > 2 * (int64_t)tuned_config.few_ranks && !schedule->request.persistent &&
           ompi_schedule_calls_so_far(schedule) <= (uint64_t)tuned_config.first_calls;
}

/* Whether the current sub-group is known to lie within a node. All members give the same answer. */
static inline bool tuned_is_within_node(const ompi_schedule_t *schedule)
{
    return ompi_schedule_subgroup(schedule).is_node || ompi_coll_is_within_node(schedule->whole);
}

/* Each planner calls this once it has chosen. */
static inline void tuned_log(const ompi_coll_t *call, tuned_algorithm_t algorithm)
{
    opal_log(coll, OPAL_LOG_TRACE, "tuned does %s by %s", ompi_coll_name(call), tuned_algorithm_name(algorithm));
}

/* A planner adds this rank's steps of the call, among the schedule's sub-group. */
typedef void tuned_planner_t(ompi_schedule_t *schedule, const ompi_coll_t *call);
tuned_planner_t tuned_barrier, tuned_bcast, tuned_gather, tuned_scatter, tuned_allgather, tuned_alltoall;
tuned_planner_t tuned_reduce, tuned_allreduce, tuned_reduce_scatter, tuned_scan, tuned_inter;

/* unscheduled.c has the component's `run`. */
bool tuned_run_unscheduled(const ompi_coll_t *call, void **state, int *rc);

/* The algorithms below are also parts of other collectives. The file of each one's collective describes it. */

void tuned_bcast_linear(ompi_schedule_t *schedule, ompi_data_t data, int root);
void tuned_bcast_binomial(ompi_schedule_t *schedule, ompi_data_t data, int root);

/* The root's transfers of a linear gather or scatter. They skip empty blocks. The root may be outside the sub-group. */
void tuned_gather_from_each(ompi_schedule_t *schedule, const ompi_blocks_t *blocks);
void tuned_scatter_to_each(ompi_schedule_t *schedule, const ompi_blocks_t *blocks);

/* Whether a root should reach so many peers through the tree of forwarding.c. Within a node they cost no connection. */
bool tuned_has_too_many_peers(const ompi_schedule_t *schedule, int peers);

/* These move every block of the call but the root's own. */
void tuned_gather_by_forwarding(ompi_schedule_t *schedule, const ompi_coll_t *call, int root);
void tuned_scatter_by_forwarding(ompi_schedule_t *schedule, const ompi_coll_t *call, int root);

/* A linear all-to-all or allgather, with at most `max_peers` at a time. This rank may be outside the sub-group. */
void tuned_exchange_linear(ompi_schedule_t *schedule, const ompi_coll_t *call, int max_peers);

/* Receives this rank's block of `inputs` from every rank, and reduces them into `result`. */
void tuned_reduce_scatter_linear(ompi_schedule_t *schedule, const ompi_blocks_t *inputs, ompi_data_t result);

/* In a reduce-scatter, the number of items that go to the ranks before `rank`. */
int64_t tuned_items_before(const ompi_coll_t *call, int rank);

/* In an allgather, every peer gets the same block. */
static inline ompi_data_t tuned_block_for(const ompi_coll_t *call, int peer)
{
    return call->kind == OMPI_ALLTOALL ? ompi_block(&call->send, peer) : call->send.data;
}

/* The remainder modulo `size`, of a number from minus that to twice that. */
static inline int tuned_wrap(int64_t number, int64_t size)
{
    if (number < 0)
        return (int)(number + size);
    return (int)(number < size ? number : number - size);
}

/* The rank that lies `distance` after `rank`, around the sub-group. The distance is from minus its size to its size. */
static inline int tuned_around(const ompi_schedule_t *schedule, int rank, int64_t distance)
{
    return tuned_wrap(rank + distance, ompi_schedule_size(schedule));
}

/* The same, from this rank. */
static inline int tuned_peer(const ompi_schedule_t *schedule, int64_t distance)
{
    return tuned_around(schedule, ompi_schedule_rank(schedule), distance);
}

/* The bytes `from` up to `to` of packed data. */
static inline ompi_data_t tuned_part(ompi_data_t bytes, size_t from, size_t to)
{
    return ompi_slice(bytes, (int64_t)from, (int64_t)(to - from));
}

/* The blocks of `count` ranks from `first`, as one piece of data. The blocks must all have one size. */
static inline ompi_data_t tuned_blocks(const ompi_blocks_t *blocks, int first, int count)
{
    return ompi_slice(blocks->data, first * blocks->data.count, count * blocks->data.count);
}

#endif
