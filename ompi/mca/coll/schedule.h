/*
 * A schedule is one rank's part of a collective, as a list of steps. An algorithm is written once, as a function that
 * adds steps, and then serves the blocking, nonblocking and persistent forms. The idea is LibNBC's: Hoefler, Lumsdaine
 * and Rehm, "Implementation and Performance Analysis of Non-Blocking Collective Operations for MPI" (2007).
 *
 * The steps start in order. Sends and receives then run in the background until a step waits for them. Copies and
 * reductions are finished before the next step starts. A schedule completes when all its transfers have.
 *
 * A component can also add an external step, which it carries out by its own means, as coll/sm does in shared memory.
 *
 * The caller of every function here holds no VCI's lock, unless its comment says otherwise.
 */
#ifndef OMPI_MCA_COLL_SCHEDULE_H
#define OMPI_MCA_COLL_SCHEDULE_H

#include "ompi/communicator/communicator.h"
#include "ompi/op/op.h"
#include "ompi/request/request.h"

/*
 * The ranks among which an algorithm runs, such as those of one node. They are numbered from 0. Their ranks in the
 * communicator are listed in `ranks`. If that is NULL, they start with `first`, and skip `gap` ranks after each.
 */
typedef struct {
    int rank; /* This process's number, or OMPI_NOT_IN_SUBGROUP. */
    int size;
    int first, gap;
    const int *ranks;

    /* If `has_substitute` is set, the member with that number is that rank instead. */
    struct {
        int number, rank;
    } substitute;
    bool has_substitute;

    bool is_node; /* The members are all the communicator's ranks on this node, and it has others elsewhere. */
} ompi_subgroup_t;

enum { OMPI_NOT_IN_SUBGROUP = -1 };

typedef enum {
    OMPI_STEP_SEND,
    OMPI_STEP_RECEIVE,
    OMPI_STEP_COPY,
    OMPI_STEP_REDUCE,
    OMPI_STEP_WAIT,
    OMPI_STEP_CALL,
    OMPI_STEP_EXTERNAL,
    OMPI_STEP_REPLACED,
    OMPI_STEP_JOIN,
    OMPI_STEP_SKIP,
    OMPI_STEP_RECEIVE_CHUNK,
    OMPI_STEP_FORWARD,
} ompi_step_kind_t;

/* An external step. A component embeds this in its own structure. Its functions run under the VCI's lock. */
typedef struct ompi_external {
    /* Optional. It is called each time that the schedule starts, before any step. */
    void (*prepare)(struct ompi_external *external);
    /* It must lead to one call of ompi_external_finish, at once or later. */
    void (*start)(struct ompi_external *external);
    /* Optional. It is called when the schedule is freed. */
    void (*release)(struct ompi_external *external);
    /* Optional, for hang reports: the rank of the schedule's `whole` that it waits for, or MPI_UNDEFINED. */
    int (*awaited_rank)(const struct ompi_external *external);

    size_t bytes;       /* About how much data it moves. */
    bool in_background; /* Only a join waits for it. It may be set if the schedule's `allows_background` is. */

    /* The rest belongs to the schedule. */
    struct ompi_schedule *schedule;
    struct ompi_external *next;
    bool is_running, is_awaited;
    bool holds_steps; /* The schedule does not go on until it has finished. */
} ompi_external_t;

typedef struct {
    ompi_step_kind_t kind;
    int peer;         /* A transfer's peer, as a rank of the schedule's `whole`. */
    ompi_data_t data; /* What is sent or received, or where a copy or a reduction puts its result. */
    union {
        ompi_data_t from; /* The source of a copy. */
        struct {          /* The operands of a reduction, which have the count and the type of `data`. */
            void *left, *right;
        };
        struct { /* What a call calls. */
            void (*function)(void *);
            void *argument;
        };
        ompi_external_t *external; /* What is started or joined. */
        struct {                   /* A skip goes on with the step `target` if the condition is true. */
            const bool *condition;
            size_t target;
        };
        int64_t blocks; /* How many a forwarding step forwards. */
    };
} ompi_step_t;

typedef struct ompi_schedule {
    ompi_request_t request;
    /* The intracommunicator that carries the transfers. Errors go to the request's communicator, which holds it. */
    ompi_comm_t *whole;
    /* The sub-group for which steps are being added. Components read it here or through the functions below. */
    ompi_subgroup_t team;
    ompi_op_t *op;

    opal_progress_callback_t progress; /* It resumes the steps once the transfers have completed. */
    opal_callback_t user_op;           /* It applies a user-defined operation, on a thread of the program. */
    const ompi_step_t *user_op_step;
    opal_progress_callback_t *after_user_op; /* If this is set, it is registered then, and the steps do not go on. */

    ompi_step_t *steps;
    size_t count, capacity;
    size_t next;    /* The first step that has not been started. */
    size_t pending; /* The transfers and awaited external steps under way, plus one while a step is being done. */
    int tag;
    bool blocking;        /* It starts as true. Whoever plans another form clears it first. */
    bool is_long;         /* It is not blocking, and moves enough data to be worth overlapping. */
    bool holds_types;     /* Some step has retained a derived datatype. */
    bool lacks_data;      /* A peer is lost, or a device has failed, here or on a rank that this one depends on. */
    bool has_device_data; /* While steps are added: their buffers may lie in device memory. */
    char *failure;        /* The message of the first error. */

    ompi_external_t *first_external, *last_external;
    bool allows_background; /* See ompi_schedule_begin_background. */

    size_t chunk_bytes;       /* Of the latest chunk that was received. */
    bool block_has_ended;     /* That chunk was the last of its block. */
    int64_t forwarded_blocks; /* By the current forwarding step. */

    /* Scratch buffers come from the arena while it lasts, and then from malloc. */
    size_t refused_bytes; /* The size of one that malloc refused, or 0. */
    void *allocations;    /* Those from malloc, each of which starts with a pointer to the next. */
    size_t arena_used;
    alignas(16) char arena[1024];
} ompi_schedule_t;

/* How many long schedules are under way. */
extern _Atomic size_t ompi_long_schedules;

/* An empty schedule, whose sub-group is all of ompi_comm_whole(comm). `op` is NULL unless it will reduce. */
OPAL_API ompi_schedule_t *ompi_schedule_new(ompi_comm_t *comm, ompi_op_t *op);

/* Runs the schedule to its end, or makes it the request that `later` asks for. The caller no longer owns it. */
OPAL_API int ompi_schedule_launch(ompi_schedule_t *schedule, ompi_deferred_t *later);

/*
 * The standard wants all members to start all collectives in one order. Other MPIs keep the nonblocking ones apart from
 * the blocking ones, and mpi4py relies on that. So these are counted by themselves, for tags and for choices alike.
 */
static inline bool ompi_schedule_is_nonblocking(const ompi_schedule_t *schedule)
{
    return !schedule->blocking && !schedule->request.persistent;
}

/* The tag of the communicator's next blocking collective. */
static inline int ompi_blocking_tag(const ompi_comm_t *whole)
{
    return OMPI_TAG_COLLECTIVE - (int)(2 * whole->collectives % OMPI_TAG_RANGE);
}

/* How many calls of the schedule's form its communicator has had. */
static inline uint64_t ompi_schedule_calls_so_far(const ompi_schedule_t *schedule)
{
    const ompi_comm_t *comm = schedule->request.comm;
    return ompi_schedule_is_nonblocking(schedule) ? comm->nonblocking_calls : comm->collective_calls;
}

/* This process's number in the current sub-group. */
static inline int ompi_schedule_rank(const ompi_schedule_t *schedule)
{
    return schedule->team.rank;
}

/* The size of the current sub-group. */
static inline int ompi_schedule_size(const ompi_schedule_t *schedule)
{
    return schedule->team.size;
}

static inline ompi_subgroup_t ompi_schedule_subgroup(const ompi_schedule_t *schedule)
{
    return schedule->team;
}

/* Has the steps that are added from now on name their peers by their numbers in this sub-group. */
static inline void ompi_schedule_set_subgroup(ompi_schedule_t *schedule, ompi_subgroup_t subgroup)
{
    schedule->team = subgroup;
}

/* These three serve the functions below. */
OPAL_API void ompi_schedule_grow(ompi_schedule_t *schedule);

static OPAL_ALWAYS_INLINE ompi_step_t *ompi_schedule_add(ompi_schedule_t *schedule, ompi_step_kind_t kind,
                                                         ompi_data_t data)
{
    if (OPAL_UNLIKELY(schedule->count == schedule->capacity))
        ompi_schedule_grow(schedule);

    ompi_step_t *step = &schedule->steps[schedule->count];
    schedule->count++;
    step->kind = kind;
    step->data = data;

    /* The program may free a datatype while a collective that uses it is under way. */
    if (data.type && OPAL_UNLIKELY(!ompi_is_predefined(data.type))) {
        ompi_retain(data.type);
        schedule->holds_types = true;
    }
    return step;
}

static inline int ompi_subgroup_member(const ompi_subgroup_t *subgroup, int rank)
{
    opal_assert(rank >= 0 && rank < subgroup->size);
    if (OPAL_UNLIKELY(subgroup->has_substitute) && rank == subgroup->substitute.number)
        return subgroup->substitute.rank;
    return subgroup->ranks ? subgroup->ranks[rank] : subgroup->first + rank * (subgroup->gap + 1);
}

/* All of a schedule's messages have one tag, so two ranks must add the transfers between them in the same order. */
static inline void ompi_schedule_send(ompi_schedule_t *schedule, ompi_data_t data, int peer)
{
    ompi_step_t *step = ompi_schedule_add(schedule, OMPI_STEP_SEND, data);
    step->peer = ompi_subgroup_member(&schedule->team, peer);
}

static inline void ompi_schedule_receive(ompi_schedule_t *schedule, ompi_data_t data, int peer)
{
    ompi_step_t *step = ompi_schedule_add(schedule, OMPI_STEP_RECEIVE, data);
    step->peer = ompi_subgroup_member(&schedule->team, peer);
}

/* Waits for every transfer and external step so far. A schedule needs no such step at its end. */
static inline void ompi_schedule_wait(ompi_schedule_t *schedule)
{
    ompi_schedule_add(schedule, OMPI_STEP_WAIT, (ompi_data_t){0});
}

/* Sends, receives and waits. */
static inline void ompi_schedule_sendrecv(ompi_schedule_t *schedule, ompi_data_t out, int to, ompi_data_t in, int from)
{
    ompi_schedule_send(schedule, out, to);
    ompi_schedule_receive(schedule, in, from);
    ompi_schedule_wait(schedule);
}

/* Computes `out = left OP right` with the schedule's operation, under the rules of ompi_op_apply. */
static inline void ompi_schedule_reduce(ompi_schedule_t *schedule, ompi_data_t left, ompi_data_t right, ompi_data_t out)
{
    ompi_step_t *step = ompi_schedule_add(schedule, OMPI_STEP_REDUCE, out);
    step->left = left.buffer;
    step->right = right.buffer;
}

/* Whether the data is already where it would be copied to, as with MPI_IN_PLACE. */
static inline bool ompi_is_same_data(ompi_data_t to, ompi_data_t from)
{
    return to.buffer == from.buffer && to.type == from.type && to.count >= from.count;
}

/* Copies within this process, unless the two are the same data. Like a message, it fails if `to` is too small. */
OPAL_API void ompi_schedule_copy(ompi_schedule_t *schedule, ompi_data_t to, ompi_data_t from);

/* Waits for every transfer so far, and then calls the function with the VCI's lock held. */
OPAL_API void ompi_schedule_call(ompi_schedule_t *schedule, void (*function)(void *), void *argument);

/*
 * Passes `blocks` blocks of any size from one peer on to another. The first sender and the last receiver transfer each
 * block with ompi_schedule_send_chunks and its counterpart. A block travels as whole chunks and then one shorter
 * message, so a rank that forwards it need not know its size. A rank that lacks data sends an error in place of that
 * last message, and leaves out the whole chunks.
 *
 * The scratch buffer has room for two chunks, so that one arrives while the other leaves.
 */
enum { OMPI_CHUNK_BYTES = 1 << 20, OMPI_FORWARD_SCRATCH_BYTES = 2 * OMPI_CHUNK_BYTES };
OPAL_API void ompi_schedule_forward(ompi_schedule_t *schedule, ompi_data_t scratch, int64_t blocks, int from, int to);
OPAL_API void ompi_schedule_send_chunks(ompi_schedule_t *schedule, ompi_data_t block, int peer);
OPAL_API void ompi_schedule_receive_chunks(ompi_schedule_t *schedule, ompi_data_t block, int peer);

/*
 * The packed bytes of some data, which all ranks can cut up alike whatever their datatypes. They are the data itself if
 * that is plain, and otherwise a scratch buffer. ompi_schedule_copy moves between the two, and does nothing if they are
 * one.
 */
OPAL_API ompi_data_t ompi_schedule_as_bytes(ompi_schedule_t *schedule, ompi_data_t data);

/* The external step must stay in place until the schedule is freed. */
OPAL_API void ompi_schedule_external(ompi_schedule_t *schedule, ompi_external_t *external);

/* Puts an external step in place of a copy or a reduction. Like those, it is finished before the next step starts. */
void ompi_schedule_replace(ompi_schedule_t *schedule, ompi_step_t *step, ompi_external_t *external);

/* The error of a copy whose source has more bytes than there is room for. */
static inline int ompi_check_own_block(size_t size, size_t room)
{
    if (OPAL_LIKELY(size <= room))
        return MPI_SUCCESS;
    return ompi_fail(MPI_ERR_TRUNCATE, "this rank sends itself %zu bytes where its arguments allow for %zu", size,
                     room);
}

/* Reports the end of an external step, whose error has been described. The caller holds the VCI's lock. */
OPAL_API void ompi_external_finish(ompi_external_t *external, int error);

/*
 * Between the first two calls, a component may put its last external step in the background, where waits pass it by.
 * The second returns a mark for the third, which waits for that step and for every transfer. Each mark must be joined.
 */
OPAL_API void ompi_schedule_begin_background(ompi_schedule_t *schedule);
OPAL_API ompi_external_t *ompi_schedule_end_background(ompi_schedule_t *schedule);
OPAL_API void ompi_schedule_join(ompi_schedule_t *schedule, ompi_external_t *mark);

/* The steps that are added between these two calls are skipped if `*condition` is true when the schedule gets there. */
OPAL_API size_t ompi_schedule_begin_skip(ompi_schedule_t *schedule, const bool *condition);
OPAL_API void ompi_schedule_end_skip(ompi_schedule_t *schedule, size_t beginning);

/*
 * Scratch buffers, for packed bytes or for items of a datatype. They live as long as the schedule. A planner need not
 * check them: if memory has run out, the launch fails before any step runs.
 */
OPAL_API ompi_data_t ompi_schedule_bytes(ompi_schedule_t *schedule, size_t size);
OPAL_API ompi_data_t ompi_schedule_items(ompi_schedule_t *schedule, int64_t count, ompi_datatype_t *type);

#endif
