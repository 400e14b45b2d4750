#include "ompi/mca/coll/tuned/tuned.h"

#include "opal/mca/base/mca.h"

tuned_config_t tuned_config;

static const mca_param_t params[] = {
    MCA_INT("few_ranks", &tuned_config.few_ranks, "8", .level = 6,
            .help = "Up to this many ranks, blocks go straight to their owners and not through a tree"),
    MCA_SIZE("short_block", &tuned_config.short_block, "1k", .level = 6,
             .help =
                 "The largest block that a gather, scatter or allgather forwards through other ranks; an all-to-all "
                 "forwards a quarter of this"),
    MCA_SIZE("long_vector", &tuned_config.long_vector, "16k", .level = 6,
             .help = "From this size, the ranks share out the work of a reduction"),
    MCA_SIZE("long_bcast", &tuned_config.long_bcast, "256k", .level = 6,
             .help = "From this size, a broadcast among many ranks is scattered and then gathered"),
    MCA_INT("window", &tuned_config.window, "32", .min = 1, .level = 6,
            .help = "How many peers a rank exchanges blocks with at once"),
    {0},
};

static bool plan(ompi_schedule_t *schedule, const ompi_coll_t *call, void **state OPAL_UNUSED)
{
    static tuned_planner_t *const planners[OMPI_COLL_KINDS] = {
        [OMPI_BARRIER] = tuned_barrier,
        [OMPI_BCAST] = tuned_bcast,
        [OMPI_GATHER] = tuned_gather,
        [OMPI_SCATTER] = tuned_scatter,
        [OMPI_ALLGATHER] = tuned_allgather,
        [OMPI_ALLTOALL] = tuned_alltoall,
        [OMPI_REDUCE] = tuned_reduce,
        [OMPI_ALLREDUCE] = tuned_reduce,
        [OMPI_REDUCE_SCATTER] = tuned_reduce_scatter,
        [OMPI_SCAN] = tuned_scan,
        [OMPI_EXSCAN] = tuned_scan,
    };
    (call->comm->remote_group ? tuned_inter : planners[call->kind])(schedule, call);
    return true;
}

static const ompi_coll_ops_t ops = {.plan = plan};

MCA_COMPONENT(coll, tuned, .help = "Every collective, by messages", .priority = 30, .essential = true, .params = params,
              .ops = &ops);
