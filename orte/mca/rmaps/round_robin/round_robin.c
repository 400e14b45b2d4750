/* Fills each node's slots in turn, and then goes round the nodes with what is left. */
#include "orte/mca/rmaps/rmaps.h"

static int map(orte_job_t *job)
{
    int slots = orte_job_universe_size(job), node = 0;
    for (int app = 0; app < job->app_count; app++) {
        if (!job->apps[app].count)
            job->apps[app].count = OPAL_MAX(slots - job->size, 1);
        for (int i = 0; i < job->apps[app].count; i++) {
            while (job->size < slots && job->nodes[node].rank_count >= job->nodes[node].slots)
                node++;
            if (orte_rmaps_place(job, app, job->size < slots ? node : (job->size - slots) % job->node_count) !=
                OPAL_SUCCESS)
                return OPAL_ERROR;
        }
    }
    return OPAL_SUCCESS;
}

static const orte_rmaps_t ops = {.map = map};

MCA_COMPONENT(rmaps, round_robin, .help = "Fills the slots of each node in turn", .priority = 10, .essential = true,
              .ops = &ops);
