/* The parameters of coll/tuned, with those that force an algorithm, and the way from a call to its planner. */
#include "ompi/mca/coll/tuned/tuned.h"

#include "opal/mca/base/mca.h"

/* A rule forces an algorithm. There is one for each kind of collective, and three forms have rules of their own. */
enum { ALLGATHERV = OMPI_COLL_KINDS, ALLTOALLV, REDUCE_SCATTER_BLOCK, RULES };
enum { CHOICES_MAX = 9 };

tuned_config_t tuned_config;
static bool use_rules;
static int choices[RULES]; /* Each is 0 for "ignore", or else the number of a name, counted from 1. */

/* The names and their numbers are Open MPI's. */
#define FORCE(call, rule, names)                                                                                       \
    MCA_CHOICE(call "_algorithm", &choices[rule], "ignore", "ignore," names, .level = 5,                               \
               .help = "The algorithm for " call "; ignore means by the size")

static const mca_param_t params[] = {
    MCA_INT("few_ranks", &tuned_config.few_ranks, "8", .level = 6,
            .help = "Up to this many ranks, blocks go straight to their owners and not through a tree; "
                    "within a node, a gather or scatter does so up to the window"),
    MCA_SIZE("short_block", &tuned_config.short_block, "1k", .level = 6,
             .help =
                 "The largest block that a gather, scatter or allgather forwards through other ranks; an all-to-all "
                 "forwards a quarter of this"),
    MCA_SIZE("long_vector", &tuned_config.long_vector, "16k", .level = 6,
             .help = "From this size, the ranks share out the work of a reduction"),
    MCA_SIZE("long_bcast", &tuned_config.long_bcast, "256k", .level = 6,
             .help = "From this size, a broadcast among many ranks is scattered and then gathered"),
    MCA_INT("window", &tuned_config.max_peers, "32", .min = 1, .level = 6,
            .help = "How many peers a rank exchanges blocks with at once; a gather or scatter among more uses a tree"),
    MCA_INT("first_calls", &tuned_config.first_calls, "12", .level = 6,
            .help = "For so many calls, a communicator of more than twice few_ranks prefers trees, which need fewer "
                    "connections"),
    MCA_SIZE("bcast_algorithm_segmentsize", &tuned_config.segment, "0", .level = 6,
             .help = "The size of the segments of a pipelined broadcast; 0 means 64k"),
    MCA_BOOL("use_dynamic_rules", &use_rules, "true", .level = 5,
             .help = "Whether the parameters that force an algorithm apply"),
    FORCE("barrier", OMPI_BARRIER, "linear,double_ring,recursive_doubling,bruck,two_proc,tree"),
    FORCE("bcast", OMPI_BCAST,
          "basic_linear,chain,pipeline,split_binary_tree,binary_tree,binomial,knomial,scatter_allgather,scatter_"
          "allgather_ring"),
    FORCE("gather", OMPI_GATHER, "basic_linear,binomial,linear_sync"),
    FORCE("scatter", OMPI_SCATTER, "basic_linear,binomial,linear_nb"),
    FORCE("allgather", OMPI_ALLGATHER, "linear,bruck,recursive_doubling,ring,neighbor,two_proc,sparbit"),
    FORCE("allgatherv", ALLGATHERV, "default,bruck,ring,neighbor,two_proc,sparbit"),
    FORCE("alltoall", OMPI_ALLTOALL, "linear,pairwise,modified_bruck,linear_sync,two_proc"),
    FORCE("alltoallv", ALLTOALLV, "basic_linear,pairwise"),
    FORCE("reduce", OMPI_REDUCE, "linear,chain,pipeline,binary,binomial,in-order_binary,rabenseifner"),
    FORCE("allreduce", OMPI_ALLREDUCE,
          "basic_linear,nonoverlapping,recursive_doubling,ring,segmented_ring,rabenseifner"),
    FORCE("reduce_scatter", OMPI_REDUCE_SCATTER, "non-overlapping,recursive_halving,ring,butterfly"),
    FORCE("reduce_scatter_block", REDUCE_SCATTER_BLOCK, "basic_linear,recursive_doubling,recursive_halving,butterfly"),
    FORCE("scan", OMPI_SCAN, "linear,recursive_doubling"),
    FORCE("exscan", OMPI_EXSCAN, "linear,recursive_doubling"),
    {0},
};

/* For each of those names, in the same order, this is the nearest algorithm that Opaline has. */
static const tuned_algorithm_t meanings[RULES][CHOICES_MAX] = {
    [OMPI_BARRIER] = {TUNED_LINEAR, TUNED_LINEAR, TUNED_DISSEMINATION, TUNED_DISSEMINATION, TUNED_DISSEMINATION,
                      TUNED_BINOMIAL},
    [OMPI_BCAST] = {TUNED_LINEAR, TUNED_PIPELINE, TUNED_PIPELINE, TUNED_BINOMIAL, TUNED_BINOMIAL, TUNED_BINOMIAL,
                    TUNED_BINOMIAL, TUNED_SCATTER_BRUCK_ALLGATHER, TUNED_SCATTER_RING_ALLGATHER},
    [OMPI_GATHER] = {TUNED_LINEAR, TUNED_BINOMIAL, TUNED_LINEAR},
    [OMPI_SCATTER] = {TUNED_LINEAR, TUNED_BINOMIAL, TUNED_LINEAR},
    [OMPI_ALLGATHER] = {TUNED_THROTTLED_LINEAR, TUNED_BRUCK, TUNED_BRUCK, TUNED_RING, TUNED_RING,
                        TUNED_THROTTLED_LINEAR, TUNED_BRUCK},
    [ALLGATHERV] = {TUNED_THROTTLED_LINEAR, TUNED_BRUCK, TUNED_RING, TUNED_RING, TUNED_THROTTLED_LINEAR, TUNED_BRUCK},
    [OMPI_ALLTOALL] = {TUNED_LINEAR, TUNED_PAIRWISE, TUNED_BRUCK, TUNED_THROTTLED_LINEAR, TUNED_PAIRWISE},
    [ALLTOALLV] = {TUNED_LINEAR, TUNED_PAIRWISE},
    [OMPI_REDUCE] = {TUNED_LINEAR, TUNED_RABENSEIFNER, TUNED_RABENSEIFNER, TUNED_BINOMIAL, TUNED_BINOMIAL,
                     TUNED_BINOMIAL, TUNED_RABENSEIFNER},
    [OMPI_ALLREDUCE] = {TUNED_LINEAR, TUNED_BINOMIAL, TUNED_RECURSIVE_DOUBLING, TUNED_REDUCE_SCATTER_ALLGATHER,
                        TUNED_REDUCE_SCATTER_ALLGATHER, TUNED_RABENSEIFNER},
    [OMPI_REDUCE_SCATTER] = {TUNED_BINOMIAL, TUNED_RECURSIVE_HALVING, TUNED_THROTTLED_LINEAR, TUNED_RECURSIVE_HALVING},
    [REDUCE_SCATTER_BLOCK] = {TUNED_BINOMIAL, TUNED_RECURSIVE_DOUBLING, TUNED_RECURSIVE_HALVING,
                              TUNED_RECURSIVE_HALVING},
    [OMPI_SCAN] = {TUNED_CHAIN, TUNED_RECURSIVE_DOUBLING},
    [OMPI_EXSCAN] = {TUNED_CHAIN, TUNED_RECURSIVE_DOUBLING},
};

static int rule_for(const ompi_coll_t *call)
{
    if (call->kind == OMPI_ALLGATHER && call->varied)
        return ALLGATHERV;
    if (call->kind == OMPI_ALLTOALL && call->varied)
        return ALLTOALLV;
    if (call->kind == OMPI_REDUCE_SCATTER && !call->varied)
        return REDUCE_SCATTER_BLOCK;
    return (int)call->kind;
}

tuned_algorithm_t tuned_forced(const ompi_coll_t *call)
{
    int rule = rule_for(call);
    int choice = choices[rule];
    if (choice == 0 || !use_rules)
        return TUNED_NOT_FORCED;
    return meanings[rule][choice - 1];
}

bool tuned_forces_any(void)
{
    for (int rule = 0; use_rules && rule < RULES; rule++)
        if (choices[rule] != 0)
            return true;
    return false;
}

const char *tuned_algorithm_name(tuned_algorithm_t algorithm)
{
    static const char *const names[] = {
        [TUNED_LINEAR] = "the linear algorithm",
        [TUNED_THROTTLED_LINEAR] = "the throttled linear algorithm",
        [TUNED_PAIRWISE] = "pairwise exchange",
        [TUNED_RING] = "a ring",
        [TUNED_CHAIN] = "a pipelined chain",
        [TUNED_PIPELINE] = "a pipeline",
        [TUNED_BINOMIAL] = "a binomial tree",
        [TUNED_DISSEMINATION] = "dissemination",
        [TUNED_BRUCK] = "Bruck's algorithm",
        [TUNED_RECURSIVE_DOUBLING] = "recursive doubling",
        [TUNED_RABENSEIFNER] = "Rabenseifner's algorithm",
        [TUNED_SCATTER_BRUCK_ALLGATHER] = "a scatter and Bruck's allgather",
        [TUNED_SCATTER_RING_ALLGATHER] = "a scatter and a ring allgather",
        [TUNED_REDUCE_SCATTER_ALLGATHER] = "a linear reduce-scatter and an allgather",
        [TUNED_RECURSIVE_HALVING] = "recursive halving",
        [TUNED_FORWARDING_TREE] = "a binomial tree that forwards each block",
        [TUNED_GATHER_BCAST] = "a gather and a broadcast",
        [TUNED_THROUGH_LEADERS] = "way of the groups' leaders",
    };
    opal_assert(algorithm != TUNED_NOT_FORCED);
    return names[algorithm];
}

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
        [OMPI_ALLREDUCE] = tuned_allreduce,
        [OMPI_REDUCE_SCATTER] = tuned_reduce_scatter,
        [OMPI_SCAN] = tuned_scan,
        [OMPI_EXSCAN] = tuned_scan,
    };

    tuned_planner_t *planner = call->comm->remote_group ? tuned_inter : planners[call->kind];
    planner(schedule, call);
    return true;
}

static const char *algorithm(const ompi_coll_t *call OPAL_UNUSED, const void *state OPAL_UNUSED)
{
    return "its default algorithm, with no schedule";
}

static const ompi_coll_ops_t ops = {.run = tuned_run_unscheduled, .algorithm = algorithm, .plan = plan};

MCA_COMPONENT(coll, tuned, .help = "Every collective, by messages", .priority = 30, .essential = true, .params = params,
              .ops = &ops);
