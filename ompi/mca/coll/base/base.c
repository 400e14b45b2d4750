/* Selects the coll components, and offers each collective call to them in order of priority. */
#include "ompi/mca/coll/coll.h"

#include "ompi/datatype/device.h"
#include "ompi/ft/ft.h"
#include "opal/mca/base/mca.h"
#include "orte/process/process.h"
#include "orte/runtime/nodes.h"

size_t ompi_coll_device_copy_limit;

static const mca_param_t params[] = {
    MCA_SIZE("device_copy_limit", &ompi_coll_device_copy_limit, "1m", .level = 6,
             .help = "Up to this size, a collective works on a copy of a GPU's buffer; a longer one goes in pieces"),
    {0},
};
MCA_FRAMEWORK(coll, .help = "Collective operations", .params = params, .has_components = true);

bool ompi_coll_uses_only_messages;

/* The operations are copies, which spares each call a load. The same index selects a communicator's `coll_state`. */
static ompi_coll_ops_t components[OMPI_COLL_COMPONENTS_MAX];
static const char *component_names[OMPI_COLL_COMPONENTS_MAX];
static size_t component_count;

int ompi_coll_select(void)
{
    const mca_component_t *selected[MCA_SELECTED_MAX];
    component_count = mca_select("coll", selected);
    if (component_count > OMPI_COLL_COMPONENTS_MAX)
        return opal_fail("there are %zu coll components, and the limit is %d; leave some out with the coll parameter",
                         component_count, OMPI_COLL_COMPONENTS_MAX);

    bool has_every_collective = false;
    bool short_calls_are_left = true;
    for (size_t i = 0; i < component_count; i++) {
        mca_log_chosen(selected[i]);
        components[i] = *(const ompi_coll_ops_t *)selected[i]->ops;
        component_names[i] = selected[i]->name;
        if (selected[i]->essential)
            has_every_collective = true;
        if (selected[i]->essential && !short_calls_are_left)
            components[i].run = NULL;
        if (components[i].plan && !components[i].leaves_short_calls)
            short_calls_are_left = false;
    }

    if (!has_every_collective)
        return opal_fail("no coll component has every collective; is the plug-in mca_coll_tuned.so installed?");
    return OPAL_SUCCESS;
}

void ompi_coll_detach(ompi_comm_t *comm)
{
    for (size_t i = 0; i < component_count; i++)
        if (comm->coll_state[i] && components[i].detach)
            components[i].detach(comm->coll_state[i]);
}

const char *ompi_coll_name(const ompi_coll_t *call)
{
    static const char *const names[OMPI_COLL_KINDS] = {
        [OMPI_BARRIER] = "barrier", [OMPI_BCAST] = "bcast",         [OMPI_GATHER] = "gather",
        [OMPI_SCATTER] = "scatter", [OMPI_ALLGATHER] = "allgather", [OMPI_ALLTOALL] = "alltoall",
        [OMPI_REDUCE] = "reduce",   [OMPI_ALLREDUCE] = "allreduce", [OMPI_REDUCE_SCATTER] = "reduce_scatter",
        [OMPI_SCAN] = "scan",       [OMPI_EXSCAN] = "exscan",
    };
    return names[call->kind];
}

int ompi_check_block_types(const char *name, const ompi_varying_t *varying, int length)
{
    for (int i = 0; i < length; i++)
        if (!varying->types[i] && ompi_count_at(varying->counts, i) != 0)
            return ompi_fail(MPI_ERR_TYPE, "%s[%d] is MPI_DATATYPE_NULL, but its count is not 0", name, i);
    return MPI_SUCCESS;
}

static bool is_of_own_job(opal_name_t name)
{
    return opal_name_job(name) == opal_name_job(opal_self.name);
}

bool ompi_coll_is_within_job(const ompi_comm_t *comm)
{
    /* A job's names are a range too, so the ends of a range tell. */
    const ompi_group_t *group = comm->group;
    if (!group->names)
        return is_of_own_job(group->first) && is_of_own_job(ompi_group_name(group, group->size - 1));

    for (int rank = 0; rank < group->size; rank++)
        if (!is_of_own_job(group->names[rank]))
            return false;
    return true;
}

bool ompi_coll_is_within_node(const ompi_comm_t *comm)
{
    if (!ompi_coll_is_within_job(comm))
        return false;
    if (orte_node_count() < 2)
        return true;
    int own_node = orte_node_of(orte_process.rank);
    for (int rank = 0; rank < comm->size; rank++)
        if (orte_node_of((int)opal_name_rank(ompi_group_name(comm->group, rank))) != own_node)
            return false;
    return true;
}

void ompi_coll_plan(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    for (size_t i = 0; i < component_count; i++) {
        if (components[i].plan && components[i].plan(schedule, call, &call->comm->coll_state[i])) {
            opal_log(coll, OPAL_LOG_TRACE, "%s has planned %s among %d ranks", component_names[i], ompi_coll_name(call),
                     ompi_schedule_size(schedule));
            return;
        }
    }
}

/* Whether the call moves no data. In a correct program, all ranks give the same answer. */
static OPAL_ALWAYS_INLINE bool moves_nothing(const ompi_coll_t *call)
{
    /* A barrier must still synchronize. In the other cases, a rank cannot tell from its own arguments. */
    if (call->kind == OMPI_BARRIER || call->varied || call->comm->remote_group)
        return false;

    ompi_data_t own_block = call->kind == OMPI_GATHER ? call->send.data : call->receive.data;
    return ompi_data_size(own_block) == 0;
}

static OPAL_NOINLINE int execute_as_schedule(const ompi_coll_t *call, ompi_deferred_t *later, unsigned device_sides)
{
    ompi_comm_t *comm = call->comm;

    /* A transfer would notice the revocation, but the schedule may have none. */
    if (!later && OPAL_UNLIKELY(comm->ft) && comm->ft->revoked)
        return ompi_ft_explain(comm, MPIX_ERR_REVOKED);

    ompi_schedule_t *schedule = ompi_schedule_new(comm, call->op);
    schedule->blocking = !later;
    schedule->request.persistent = later && later->persistent;
    if (OPAL_UNLIKELY(device_sides))
        ompi_coll_plan_with_device(schedule, call, device_sides);
    else
        ompi_coll_plan(schedule, call);
    return ompi_schedule_launch(schedule, later);
}

static OPAL_COLD const char *algorithm_of(size_t component, const ompi_coll_t *call)
{
    if (!components[component].algorithm)
        return "its own means";
    return components[component].algorithm(call, call->comm->coll_state[component]);
}

int ompi_coll_execute(const ompi_coll_t *call, ompi_deferred_t *later)
{
    ompi_comm_t *comm = call->comm;
    if (later && !later->persistent)
        comm->nonblocking_calls++;
    else
        comm->collective_calls++;

    /* With fault tolerance even an empty call goes on, since it must fail if a member is dead. */
    if (OPAL_UNLIKELY(moves_nothing(call)) && !later && !comm->ft)
        return MPI_SUCCESS;

    if (ompi_may_be_on_device(&comm->is_asserted_host)) {
        unsigned device_sides = ompi_coll_sides_on_device(call);
        if (device_sides)
            return execute_as_schedule(call, later, device_sides);
    }

    /* A fault-tolerant job uses only schedules, because their transfers notice a failure. */
    if (later || OPAL_UNLIKELY(comm->ft))
        return execute_as_schedule(call, later, 0);

    for (size_t i = 0; i < component_count; i++) {
        int rc;
        if (components[i].run && components[i].run(call, &comm->coll_state[i], &rc)) {
            /* Another member may have done the same call with a schedule, which takes a tag. */
            ompi_comm_whole(comm)->collectives++;
            opal_log(coll, OPAL_LOG_TRACE, "%s has done %s by %s", component_names[i], ompi_coll_name(call),
                     algorithm_of(i, call));
            return rc;
        }
    }
    return execute_as_schedule(call, NULL, 0);
}
