/*
 * coll: collective operations.
 *
 * A component can serve a call in two ways. It can `plan` the call as a schedule (schedule.h), which serves the
 * blocking, nonblocking and persistent forms alike. Or it can `run` a blocking call at once, which spares the schedule.
 *
 * A blocking call is first offered to each component's `run`, in order of priority. If all decline, or if the call is
 * not blocking, it is offered to each `plan`. The first component that accepts has the call. All members of the
 * communicator must pick the same component and algorithm, so a component may decide only by what all of them know.
 * They may differ only on whether that component runs the call or plans it.
 */
#ifndef OMPI_MCA_COLL_COLL_H
#define OMPI_MCA_COLL_COLL_H

#include "ompi/mca/coll/schedule.h"
#include "opal/mca/base/log.h"

typedef enum {
    OMPI_BARRIER,
    OMPI_BCAST,
    OMPI_GATHER,
    OMPI_SCATTER,
    OMPI_ALLGATHER,
    OMPI_ALLTOALL,
    OMPI_REDUCE,
    OMPI_ALLREDUCE,
    OMPI_REDUCE_SCATTER,
    OMPI_SCAN,
    OMPI_EXSCAN,
    OMPI_COLL_KINDS,
} ompi_coll_kind_t;

/* The counts and displacements of a v form. A w form also has `types`, and its displacements are in bytes. */
typedef struct {
    ompi_counts_t counts, displacements;
    ompi_datatype_t *const *types;
} ompi_varying_t;

/*
 * The send side or the receive side of a call. Where the side has a single block, as in a broadcast, that is `data`.
 * Where it has a block for each rank, `data` is the first and the others follow it, unless `varying` places them.
 */
typedef struct {
    ompi_data_t data;
    const ompi_varying_t *varying;
} ompi_blocks_t;

/*
 * A call whose arguments have been checked. MPI_IN_PLACE has been replaced by the data that it stands for.
 *
 * A broadcast has only `receive`. In a reduce-scatter, `send` has counts but no displacements, and `receive` is this
 * rank's block of the result.
 */
typedef struct {
    ompi_coll_kind_t kind;
    int root;      /* It is 0 where the collective has none. */
    bool varied;   /* The call is a v or w form. This is also set on ranks that ignore the counts. */
    bool in_place; /* The call is an all-to-all whose two sides are the same blocks. */
    /* The call is a stage of a collective in which each rank waits for all others, so it may as well do that too. */
    bool may_synchronize;
    ompi_comm_t *comm;
    ompi_op_t *op;
    ompi_blocks_t send, receive;
} ompi_coll_t;

/* The block that belongs to a rank. */
static inline ompi_data_t ompi_block(const ompi_blocks_t *blocks, int rank)
{
    const ompi_varying_t *varying = blocks->varying;
    if (!varying)
        return ompi_slice(blocks->data, rank * blocks->data.count, blocks->data.count);

    int64_t count = ompi_count_at(varying->counts, rank);
    int64_t displacement = ompi_count_at(varying->displacements, rank);
    if (!varying->types)
        return ompi_slice(blocks->data, displacement, count);

    /* An empty block of a w form may have no type. */
    if (count == 0)
        return ompi_bytes(NULL, 0);
    return (ompi_data_t){opal_displace(blocks->data.buffer, displacement), count, varying->types[rank]};
}

/* Fails if one of the first `length` blocks of a w form has items but no type. `name` is the argument's. */
OPAL_API int ompi_check_block_types(const char *name, const ompi_varying_t *varying, int length);

enum { OMPI_COLL_SHORT_BYTES = 1024, OMPI_COLL_FEW_RANKS = 8 };

/*
 * A component's operations, all of which are optional. `state` points to the component's own pointer in the
 * communicator, which starts as NULL.
 */
typedef struct {
    /*
     * Does a blocking call and sets `*rc`, or returns false. It is never called in a fault-tolerant job, so its waits
     * need not notice a failure within the job.
     */
    bool (*run)(const ompi_coll_t *call, void **state, int *rc);
    /* Names the algorithm by which `run` has just done the call. It is called only if the log is on. */
    const char *(*algorithm)(const ompi_coll_t *call, const void *state);
    /* Adds this rank's steps of the call among the schedule's sub-group, or returns false. No lock is held. */
    bool (*plan)(ompi_schedule_t *schedule, const ompi_coll_t *call, void **state);
    /* Frees a state that is not NULL when its communicator is destroyed. The caller holds the VCI's lock. */
    void (*detach)(void *state);

    /*
     * A promise that within a node, `plan` takes no blocking gather, scatter or scan, no other v form among up to
     * OMPI_COLL_FEW_RANKS, and no broadcast or reduce of up to OMPI_COLL_SHORT_BYTES. coll/tuned runs such calls at
     * once only if all components before it promise this.
     */
    bool leaves_short_calls;
} ompi_coll_ops_t;

/* Does a call. With `later`, it returns at once and gives the request that `later` asks for. */
OPAL_API int ompi_coll_execute(const ompi_coll_t *call, ompi_deferred_t *later);

/* Has the first component that accepts the call add its steps. A component may use this for a part of its own plan. */
OPAL_API void ompi_coll_plan(ompi_schedule_t *schedule, const ompi_coll_t *call);

/*
 * base/device.c. The first gives the sides of a call that lie in device memory. If there are any, the second plans the
 * call. A component's `run` never sees device memory. Its `plan` does if the schedule's `has_device_data` is set. That
 * concerns only its external steps, since all other steps take any memory.
 */
enum { OMPI_SEND_SIDE = 1, OMPI_RECEIVE_SIDE = 2 };
unsigned ompi_coll_sides_on_device(const ompi_coll_t *call);
void ompi_coll_plan_with_device(ompi_schedule_t *schedule, const ompi_coll_t *call, unsigned sides);

/* A `plan` that cannot take a whole call's device memory calls this, which plans the call anew on a copy. */
OPAL_API void ompi_coll_plan_on_host_copy(ompi_schedule_t *schedule, const ompi_coll_t *call);

/* The parameter coll_device_copy_limit. */
extern size_t ompi_coll_device_copy_limit;

/* Whether all members of the local group belong to this process's job. */
OPAL_API bool ompi_coll_is_within_job(const ompi_comm_t *comm);

/*
 * Whether the launcher's map puts all members of the local group on one node. The answer is no if some belong to other
 * jobs, since the map lacks those. All members give the same answer.
 */
OPAL_API bool ompi_coll_is_within_node(const ompi_comm_t *comm);

/* The collective's name, for the log. */
OPAL_API const char *ompi_coll_name(const ompi_coll_t *call);

/* The checker sets it before the first collective, since it follows the order among ranks through their messages. */
OPAL_API extern bool ompi_coll_uses_only_messages;

/* Chooses the components. It fails unless one of them can do every collective. */
int ompi_coll_select(void);

/* Frees the components' states in a communicator that is being destroyed. */
void ompi_coll_detach(ompi_comm_t *comm);

/*
 * The reduction tree. Floating-point operations are not associative, so every algorithm combines the ranks' data by
 * this one tree, with lower ranks on the left. All algorithms then give the same bits, and no operation need commute.
 *
 * The first `2 * pairs` ranks are combined two by two, which leaves a power of two of leaves. Then neighbours are
 * combined, level by level. Six ranks have two pairs and four leaves:
 *
 *   rank    0   1   2   3   4   5
 *            \ /     \ /    |   |
 *   leaf      0       1     2   3        ((r0 + r1) + (r2 + r3)) + (r4 + r5)
 */
typedef struct {
    int leaves, pairs;
} ompi_tree_t;

static inline ompi_tree_t ompi_tree(int size)
{
    int highest_bit = 31 - __builtin_clz((unsigned)size);
    int leaves = 1 << highest_bit;
    return (ompi_tree_t){leaves, size - leaves};
}

/* The first rank of a leaf. */
static inline int ompi_tree_rank(ompi_tree_t tree, int leaf)
{
    return leaf + OPAL_MIN(leaf, tree.pairs);
}

/* The leaf to which a rank belongs. */
static inline int ompi_tree_leaf(ompi_tree_t tree, int rank)
{
    return rank < 2 * tree.pairs ? rank / 2 : rank - tree.pairs;
}

/* base/local_reduction.c follows that tree within one process, which has a block from each rank. */

/* A scratch buffer with one block like `block` for each rank of the schedule's sub-group. */
OPAL_API ompi_blocks_t ompi_schedule_block_for_each_rank(ompi_schedule_t *schedule, ompi_data_t block);

/* Both combine such blocks into `result`, and overwrite them in doing so. The second does it now, as ompi_op_apply. */
OPAL_API void ompi_schedule_reduce_blocks(ompi_schedule_t *schedule, const ompi_blocks_t *blocks, ompi_data_t result);
OPAL_API void ompi_reduce_blocks(const ompi_op_t *op, const ompi_blocks_t *blocks, int size, ompi_data_t result);

#endif
