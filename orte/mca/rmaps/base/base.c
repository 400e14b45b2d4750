#include "orte/mca/rmaps/rmaps.h"

#include "opal/util/report.h"

MCA_FRAMEWORK(rmaps, .help = "Placing ranks on nodes", .has_components = true);

int orte_rmaps_place(orte_job_t *job, int app, int node)
{
    if (job->nodes[node].rank_count == ORTE_RANKS_PER_NODE_MAX)
        return opal_fail("%s would get more than %d ranks, the limit for one host", job->nodes[node].name,
                         ORTE_RANKS_PER_NODE_MAX);
    if ((job->size & (job->size - 1)) == 0)
        job->ranks = opal_realloc(job->ranks, 2 * (size_t)job->size + 1, sizeof *job->ranks);
    job->ranks[job->size++] = (orte_rank_t){.app = app, .node = node, .local_rank = job->nodes[node].rank_count++};
    return OPAL_SUCCESS;
}

int orte_rmaps_map(orte_job_t *job)
{
    const mca_component_t *selected[MCA_SELECTED_MAX];
    for (size_t i = 0, count = mca_select("rmaps", selected); i < count; i++) {
        const orte_rmaps_t *mapper = selected[i]->ops;
        if (!mapper->wanted || mapper->wanted(job))
            return mapper->map(job);
    }
    return opal_fail("no rmaps component can place this job; check the rmaps parameter");
}
