/* The parameters of coll/han, and the way from a call to its planner. */
#include "ompi/mca/coll/han/han.h"

#include "opal/mca/base/mca.h"

han_config_t han_config;

static const mca_param_t params[] = {
    MCA_SIZE("allgather_limit", &han_config.allgather_limit, "1m", .level = 6,
             .help = "The largest result of an allgather that goes through the nodes' leaders"),
    MCA_SIZE("alltoall_block", &han_config.alltoall_block, "256", .level = 6,
             .help = "The largest block of an all-to-all that goes through the nodes' leaders"),
    MCA_SIZE("alltoall_limit", &han_config.alltoall_limit, "16m", .level = 6,
             .help = "The most that all the ranks of a node may send in such an all-to-all"),
    MCA_SIZE("segment", &han_config.segment, "512k", .min = 1, .level = 6,
             .help = "The least size of the segments in which long broadcasts and reductions are pipelined"),
    {0},
};

/* This is the state of every communicator for which two levels would not help. */
static han_hierarchy_t flat;

static OPAL_NOINLINE han_hierarchy_t *find_state(const ompi_comm_t *comm)
{
    han_hierarchy_t *hierarchy = han_find_hierarchy(comm);
    if (!hierarchy)
        return &flat;
    opal_log(coll, OPAL_LOG_DECISION, "han takes a communicator of %d ranks on %d nodes", comm->size,
             hierarchy->node_count);
    return hierarchy;
}

static bool plan(ompi_schedule_t *schedule, const ompi_coll_t *call, void **state)
{
    static han_planner_t *const planners[OMPI_COLL_KINDS] = {
        [OMPI_BARRIER] = han_barrier,  [OMPI_BCAST] = han_bcast,         [OMPI_REDUCE] = han_reduce,
        [OMPI_ALLREDUCE] = han_reduce, [OMPI_ALLGATHER] = han_allgather, [OMPI_ALLTOALL] = han_alltoall,
    };
    if (OPAL_UNLIKELY(!*state))
        *state = find_state(call->comm);
    if (*state == &flat || !planners[call->kind])
        return false;

    /* A call among only some of the ranks is a stage of a plan, and is left to the other components. */
    ompi_subgroup_t everyone = ompi_schedule_subgroup(schedule);
    if (everyone.ranks || everyone.size != call->comm->size)
        return false;

    bool is_planned = planners[call->kind](&(han_plan_t){schedule, *state, call});
    ompi_schedule_set_subgroup(schedule, everyone);
    if (is_planned)
        opal_log(coll, OPAL_LOG_TRACE, "han does %s by the two-level hierarchical algorithm", ompi_coll_name(call));
    return is_planned;
}

static void detach(void *state)
{
    if (state != &flat)
        free(state);
}

static const ompi_coll_ops_t ops = {.plan = plan, .detach = detach, .leaves_short_calls = true};

MCA_COMPONENT(coll, han, .help = "Collectives in two stages, within nodes and among them", .priority = 40,
              .params = params, .ops = &ops);
