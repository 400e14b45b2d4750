#include "ompi/mca/coll/han/han.h"

#include "opal/mca/base/mca.h"
#include "orte/runtime/nodes.h"

static han_layout_t flat; /* the state of a communicator that stages would not help */

size_t han_allgather_limit;

static const mca_param_t params[] = {
    MCA_SIZE("allgather_limit", &han_allgather_limit, "1m", .level = 6,
             .help = "The largest result of an allgather that goes through the nodes' leaders"),
    {0},
};

/* Fills `node_of` and returns how many there are, or 0 if a member is of another job, whose map we lack. */
static int number_nodes(const ompi_comm_t *comm, int *node_of)
{
    int *numbers = opal_alloc((size_t)orte_node_count(), sizeof *numbers), nodes = 0;
    for (int rank = 0; rank < comm->size; rank++) {
        opal_name_t name = ompi_group_name(comm->group, rank);
        if (opal_name_job(name) != opal_name_job(opal_self.name)) {
            nodes = 0;
            break;
        }
        int *number = &numbers[orte_node_of((int)opal_name_rank(name))];
        if (!*number)
            *number = ++nodes;
        node_of[rank] = *number - 1;
    }
    free(numbers);
    return nodes;
}

static void sort_by_node(han_layout_t *layout, const ompi_comm_t *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        layout->starts[layout->node_of[rank]]++;
    for (int node = 1; node <= layout->nodes; node++)
        layout->starts[node] += layout->starts[node - 1];
    layout->in_order = true;
    layout->own_node = layout->node_of[comm->rank];
    for (int rank = comm->size - 1; rank >= 0; rank--) {
        int node = layout->node_of[rank], place = --layout->starts[node];
        layout->members[place] = layout->leaders[node] = rank;
        layout->in_order &= place == rank;
        layout->own_place += node == layout->own_node && rank < comm->rank;
    }
}

static OPAL_NOINLINE han_layout_t *survey(const ompi_comm_t *comm)
{
    if (comm->remote_group || comm->size < 3 || orte_node_count() < 2)
        return &flat;
    size_t size = (size_t)comm->size, most_nodes = OPAL_MIN(size, (size_t)orte_node_count());
    han_layout_t *layout = opal_alloc(1, sizeof *layout + (2 * size + 2 * most_nodes + 1) * sizeof(int));
    layout->node_of = layout->numbers;
    layout->members = layout->node_of + size;
    layout->leaders = layout->members + size;
    layout->starts = layout->leaders + most_nodes;
    layout->nodes = number_nodes(comm, layout->node_of);
    if (layout->nodes < 2 || layout->nodes == comm->size) {
        free(layout);
        return &flat;
    }
    sort_by_node(layout, comm);
    return layout;
}

static bool plan(ompi_schedule_t *schedule, const ompi_coll_t *call, void **state)
{
    static han_planner_t *const planners[OMPI_COLL_KINDS] = {
        [OMPI_BARRIER] = han_barrier,  [OMPI_BCAST] = han_bcast,         [OMPI_REDUCE] = han_reduce,
        [OMPI_ALLREDUCE] = han_reduce, [OMPI_ALLGATHER] = han_allgather,
    };
    if (OPAL_UNLIKELY(!*state))
        *state = survey(call->comm);
    bool is_stage = schedule->team.ranks || schedule->team.size != call->comm->size;
    if (*state == &flat || is_stage || !planners[call->kind])
        return false;
    ompi_team_t everyone = schedule->team;
    bool planned = planners[call->kind](schedule, call, *state);
    schedule->team = everyone;
    return planned;
}

static void detach(void *state)
{
    if (state != &flat)
        free(state);
}

static const ompi_coll_ops_t ops = {.plan = plan, .detach = detach};

MCA_COMPONENT(coll, han, .help = "Collectives in two stages, within nodes and among them", .priority = 40,
              .params = params, .ops = &ops);
