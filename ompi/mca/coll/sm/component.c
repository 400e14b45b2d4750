/*
 * Decides which calls go to a group in shared memory. A communicator gets its group once it has made enough calls to be
 * worth one. Until then it costs nothing, which matters to programs that make and free many communicators.
 */
#include "ompi/mca/coll/sm/operation.h"
#include "opal/mca/base/mca.h"

enum { THRESHOLD_MAX = 1000 };

coll_sm_config_t coll_sm_config;

static const mca_param_t params[] = {
    MCA_INT("threshold", &coll_sm_config.threshold, "16", .max = THRESHOLD_MAX, .level = 5,
            .help = "Collectives on a communicator before it uses shared memory"),
    MCA_INT("max_ranks", &coll_sm_config.max_ranks, "1024", .level = 5,
            .help = "The most ranks of a communicator on one node that use it, unless the node is oversubscribed"),
    MCA_INT("flat_ranks", &coll_sm_config.flat_ranks, "8", .level = 6,
            .help =
                "Up to this many ranks, each reads every other's flag; more use a tree over the caches and sockets"),
    MCA_INT("max_communicators", &coll_sm_config.max_communicators, "64", .level = 5,
            .help = "How many of a rank's communicators and persistent collectives may use it at once"),
    {0},
};

/* The component's state in a communicator. */
typedef struct {
    coll_sm_t group, nonblocking_group;
    bool serves_whole; /* Otherwise it serves only the stages within a node. */
} comm_state_t;

/* A persistent collective's own group. As an external step it does nothing, but it ties the group to the schedule. */
typedef struct {
    ompi_external_t external;
    coll_sm_t group;
} own_group_t;

static _Thread_local bool is_left_out;

void coll_sm_plan_by_messages(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    is_left_out = true;
    ompi_coll_plan(schedule, call);
    is_left_out = false;
}

/* A wait for a flag does not notice a death. That is safe only where the death ends the waiting rank's job too. */
static comm_state_t *new_state(const ompi_comm_t *comm)
{
    comm_state_t *state = opal_alloc(1, sizeof *state);
    state->serves_whole = !comm->remote_group && comm->size <= COLL_SM_RANKS_MAX && ompi_coll_is_within_node(comm);
    return state;
}

static void detach(void *state)
{
    coll_sm_detach(&((comm_state_t *)state)->group);
    coll_sm_detach(&((comm_state_t *)state)->nonblocking_group);
    free(state);
}

static void do_nothing(ompi_external_t *external)
{
    ompi_external_finish(external, MPI_SUCCESS);
}

static void release_own_group(ompi_external_t *external)
{
    own_group_t *own = OPAL_CONTAINER_OF(external, own_group_t, external);
    coll_sm_detach(&own->group);
    free(own);
}

/* All stages of one persistent collective share a group. */
static coll_sm_t *own_group_of(ompi_schedule_t *schedule)
{
    for (ompi_external_t *external = schedule->first_external; external; external = external->next)
        if (external->release == release_own_group)
            return &OPAL_CONTAINER_OF(external, own_group_t, external)->group;

    own_group_t *own = opal_alloc(1, sizeof *own);
    own->external = (ompi_external_t){.start = do_nothing, .release = release_own_group};
    ompi_schedule_external(schedule, &own->external);
    return &own->group;
}

/* A fault-tolerant job uses only messages, because those notice a failure. */
static bool plan(ompi_schedule_t *schedule, const ompi_coll_t *call, void **state_pointer)
{
    const ompi_comm_t *comm = call->comm;
    bool is_persistent = schedule->request.persistent;
    if (ompi_schedule_calls_so_far(schedule) <= (uint64_t)coll_sm_config.threshold && !is_persistent)
        return false;
    int size = ompi_schedule_size(schedule);
    if (comm->ft || comm->remote_group || is_left_out || ompi_coll_uses_only_messages || size < 2 ||
        size > COLL_SM_RANKS_MAX)
        return false;
    bool is_whole = size == comm->size && !schedule->team.ranks;
    bool is_operation = (is_whole || !coll_sm_is_allgatherv(call)) && coll_sm_may_do(call, size);
    if (!is_operation && !(is_whole && schedule->blocking && coll_sm_suits_any_operation(call, size)))
        return false;

    if (!*state_pointer)
        *state_pointer = new_state(comm);
    comm_state_t *state = *state_pointer;
    if (!(is_whole ? state->serves_whole : schedule->team.is_node))
        return false;
    if (!is_operation) {
        /* The blocking call that attaches the group has told every member the outcome. */
        bool has_group = state->group.status != COLL_SM_DECLINED;
        if (has_group)
            coll_sm_plan_any_operation(schedule, call);
        return has_group;
    }

    /* The windows of device.c are for whole buffers, not for blocks that lie anywhere. */
    if (coll_sm_is_allgatherv(call) && schedule->has_device_data) {
        ompi_coll_plan_on_host_copy(schedule, call);
        return true;
    }

    coll_sm_t *sm = schedule->blocking ? &state->group : &state->nonblocking_group;
    if (is_persistent)
        sm = own_group_of(schedule);
    if (sm->status == COLL_SM_NEW) {
        coll_sm_init(sm, schedule);
        coll_sm_plan_attach(sm, schedule);
    }
    return coll_sm_plan_operation(sm, schedule, call);
}

static OPAL_NOINLINE bool flat_barrier(coll_sm_t *sm, int *rc)
{
    coll_sm_arrive_flat(sm, 0);
    *rc = coll_sm_wait_flat(sm, 0);
    return true;
}

static OPAL_NOINLINE bool run_operation(coll_sm_t *sm, const ompi_coll_t *call, int *rc)
{
    coll_sm_operation_t operation;
    if (!coll_sm_may_do(call, sm->size) || !coll_sm_prepare(sm, call, &operation))
        return false;

    for (size_t index = 0; operation.step(sm, &operation, index); index++) {
        *rc = sm->tree ? coll_sm_wait(sm) : coll_sm_wait_flat(sm, operation.total);
        if (OPAL_UNLIKELY(*rc != MPI_SUCCESS))
            return true;
    }
    *rc = operation.error;
    return true;
}

/* This is out of line so that `run` needs no stack frame. */
static OPAL_NOINLINE bool flat_allreduce(coll_sm_t *sm, const ompi_coll_t *call, int *rc)
{
    if (coll_sm_allreduce_at_once(sm, call, rc) || run_operation(sm, call, rc))
        return true;
    return coll_sm_suits_any_operation(call, sm->size) && coll_sm_run_any_operation(sm, call, rc);
}

/* A call that this declines goes to `plan`, which queues it or attaches the group. */
static bool run(const ompi_coll_t *call, void **state, int *rc)
{
    if (OPAL_UNLIKELY(!*state))
        return false;
    coll_sm_t *sm = &((comm_state_t *)*state)->group;
    if (OPAL_UNLIKELY(!atomic_load_explicit(&sm->is_idle, memory_order_acquire)))
        return false;

    if (call->kind == OMPI_BARRIER && !sm->tree)
        return flat_barrier(sm, rc);
    if (call->kind == OMPI_ALLREDUCE && !sm->tree)
        return flat_allreduce(sm, call, rc);
    return run_operation(sm, call, rc);
}

static const char *algorithm(const ompi_coll_t *call, const void *state)
{
    const coll_sm_t *sm = &((const comm_state_t *)state)->group;
    if (!coll_sm_may_do(call, sm->size))
        return "an allgather and a local reduction";

    coll_sm_operation_t operation;
    coll_sm_prepare(sm, call, &operation);
    return operation.algorithm;
}

static const ompi_coll_ops_t ops = {
    .run = run, .algorithm = algorithm, .plan = plan, .detach = detach, .leaves_short_calls = true};

MCA_COMPONENT(coll, sm, .help = "Collectives through shared memory, within a node", .priority = 60, .params = params,
              .ops = &ops);
