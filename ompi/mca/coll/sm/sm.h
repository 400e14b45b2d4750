/*
 * coll/sm does collectives in memory that the ranks of a node share. It serves a communicator that lies within a node,
 * and the ranks on one node of a wider communicator, for the stages of coll/han. Either set of ranks is a group here.
 *
 * A group borrows a block of shared memory from a pool (pool.h), so most groups need no system call. All algorithms
 * proceed in rounds (round.h). In a small group each rank reads every other's flag. A large group passes its flags
 * along a tree that follows the caches and sockets (tree.h).
 *
 *   component.c   takes calls                             bcast.c, reduce.c, exchange.c   algorithms for any group
 *   attach.c      gives a group its block                 tree.c, pipeline.c              algorithms along the tree
 *   queue.c       runs operations as steps of schedules   combine.c                       follows the reduction tree
 *                                                         any_operation.c                 for a user's operation
 *                                                         allgatherv.c                    for blocks of many sizes
 */
#ifndef OMPI_MCA_COLL_SM_SM_H
#define OMPI_MCA_COLL_SM_SM_H

#include "ompi/mca/coll/coll.h"
#include "ompi/mca/coll/sm/combine.h"
#include "opal/shmem/nontemporal.h"

enum {
    COLL_SM_RANKS_MAX = 1024,
    COLL_SM_FLAGS = 8,             /* For each rank. */
    COLL_SM_INLINE_MAX = 48,       /* The bytes of data that fit in a flag. */
    COLL_SM_SLOT_MAX = 64 << 10,   /* The most that a rank offers in one round. */
    COLL_SM_BLOCK_MAX = 256 << 10, /* To exchange longer blocks, the single copy of a message may be faster. */

    /*
     * Slots go round a rank's fragment buffer. A large buffer outgrows the readers' own caches, so that the writer need
     * not take each line back from them. On an oversubscribed node, the least memory is fastest.
     */
    COLL_SM_SMALL_BUFFER = 4 * COLL_SM_SLOT_MAX,
    COLL_SM_LARGE_BUFFER = 32 * COLL_SM_SLOT_MAX,

    /* A rank has two scratch buffers that reductions use in turn, and then a smaller one for exchanges. */
    COLL_SM_REDUCE_SCRATCH_BYTES = 4 * COLL_SM_SLOT_MAX,
    COLL_SM_EXCHANGE_SCRATCH = 2, /* Its index. */
    COLL_SM_SCRATCH_BYTES = 2 * COLL_SM_REDUCE_SCRATCH_BYTES + COLL_SM_SLOT_MAX,
};

typedef struct {
    int threshold, max_ranks, flat_ranks, max_communicators;
} coll_sm_config_t;
extern coll_sm_config_t coll_sm_config;

/* The low bits of a flag's total count bytes. A v form has a hash of its counts above them. */
enum { COLL_SM_BYTES_BITS = 48, COLL_SM_HASH_BITS = 14 };

static inline uint64_t coll_sm_bytes_of_total(uint64_t total)
{
    return total & ((UINT64_C(1) << COLL_SM_BYTES_BITS) - 1);
}

/* A rank uses its flags in turn, so that it can own the line of a coming one before anyone polls that. */
typedef struct {
    alignas(2 * OPAL_CACHE_LINE) _Atomic uint64_t round;
    /* The size of the whole call as this rank sees it. Comparing it finds calls that do not match. See also tree.h. */
    uint64_t total;
    union {
        char data[COLL_SM_INLINE_MAX];
        uint32_t slot; /* The offset of longer data in the rank's fragment buffer. */
    };
} coll_sm_flag_t;

/* The members come to the same outcome, but not at the same time. */
typedef enum { COLL_SM_NEW, COLL_SM_ATTACHING, COLL_SM_ATTACHED, COLL_SM_DECLINED } coll_sm_status_t;

/*
 * One rank's view of a group. The block has these parts, each with an equal piece for each rank:
 *
 *   flags              A flag also carries a few bytes of data, in the same cache line.
 *   fragment buffers   A rank offers longer data in a slot of its own buffer, which no other rank writes.
 *   scratch buffers    Other ranks write here too. A core writes fastest to lines that it has just read, so some
 *                      algorithms have a rank put its output where it found its input.
 *
 * A group with a tree has more; see tree.h.
 */
typedef struct coll_sm {
    /* A blocking call on the whole communicator may run at once, under no lock, since nothing is queued. */
    atomic_bool is_idle;
    int rank, size;

    uint64_t round;     /* The latest at which this rank has arrived. */
    unsigned exchanges; /* The rounds so far that have used the scratch buffers for exchanges. */
    coll_sm_flag_t *flags;
    opal_waitqueue_t *waitqueue; /* Those who wait for this rank's flags sleep here. A flat group has only one. */
    struct coll_sm_tree *tree;   /* It is NULL in a flat group. */
    char *fragments;
    char *scratch;
    size_t fragment_bytes;       /* The size of one rank's fragment buffer. */
    size_t slot_start, slot_end; /* This rank's latest slot. */
    opal_store_choice_t stores;  /* It chooses between plain and non-temporal stores. */

    /* The state of the latest round. */
    int flags_seen;
    int mismatched;                  /* A rank whose total differs from ours, or COLL_SM_NO_RANK. */
    ompi_awaited_t awaited;          /* Its peer is a rank of the group. */
    opal_waitqueue_t *awaited_queue; /* The one that this peer wakes. */

    coll_sm_combination_t all_inputs; /* In a flat group: reduces one input from each rank. */
    const char **inputs;              /* Room for the arguments of any coll_sm_combine. */
    char **outputs;

    /* These are under the VCI's lock, except that a planner reads `status`. */
    opal_vci_t *vci;
    ompi_subgroup_t members;
    _Atomic coll_sm_status_t status;
    bool is_decided; /* It is attached or declined. */
    char *block;
    opal_link_t queue;       /* The operations of schedules that have started, in the order in which they must run. */
    opal_link_t active_link; /* In the VCI's list of groups that wait within a round. */
} coll_sm_t;

enum { COLL_SM_NO_RANK = -1 };

/* A fault-tolerant job has no groups, so this state means a revocation. From then on, a rank arrives at no round. */
static inline bool coll_sm_is_revoked(const coll_sm_t *sm)
{
    return OPAL_UNLIKELY(sm->awaited.comm->ft != NULL);
}

/* attach.c. The first makes a group of the schedule's current sub-group, and the last runs under the VCI's lock. */
void coll_sm_init(coll_sm_t *sm, const ompi_schedule_t *schedule);
void coll_sm_plan_attach(coll_sm_t *sm, ompi_schedule_t *schedule);
void coll_sm_detach(coll_sm_t *sm);

/*
 * queue.c. Adds a call as an external step, and returns false if the group is known to decline it. If that is not known
 * yet, it also adds the other components' steps, which are skipped if the group has done the call.
 */
bool coll_sm_plan_operation(coll_sm_t *sm, ompi_schedule_t *schedule, const ompi_coll_t *call);

/* component.c. Is ompi_coll_plan, with this component left out. */
void coll_sm_plan_by_messages(ompi_schedule_t *schedule, const ompi_coll_t *call);

/* The rank so many steps after this one, around the group. */
static inline int coll_sm_rank_after(const coll_sm_t *sm, size_t steps)
{
    size_t rank = (size_t)sm->rank + steps;
    return (int)(rank < (size_t)sm->size ? rank : rank - (size_t)sm->size);
}

/* How many of the `length` bytes from `offset` lie within the first `total`. */
static inline size_t coll_sm_clip(size_t offset, size_t length, size_t total)
{
    return offset < total ? OPAL_MIN(length, total - offset) : 0;
}

static inline size_t coll_sm_divide_up(size_t whole, size_t parts)
{
    return (whole + parts - 1) / parts;
}

#endif
