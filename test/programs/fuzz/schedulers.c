/*
 * The input's first line is SLURM_JOB_NODELIST and LSB_MCPU_HOSTS, and the rest SLURM_TASKS_PER_NODE. The whole is also
 * the file of Grid Engine.
 */
#include "fuzz.h"

#include "orte/mca/ras/ras.h"

#include <unistd.h>

extern const mca_component_t mca_ras_slurm_component, mca_ras_lsf_component, mca_ras_gridengine_component;

static void allocate(const mca_component_t *component, bool states_slots)
{
    orte_hosts_t hosts = {0};
    if (fuzz_accepted(((const orte_ras_t *)component->ops)->allocate(&hosts)))
        for (int i = 0; states_slots && i < hosts.count; i++)
            assert(hosts.items[i].slots > 0);
    fuzz_check_hosts(&hosts);
}

void fuzz(char *input, size_t length OPAL_UNUSED)
{
    int first = (int)strcspn(input, "\n");
    char *lsf = opal_format("LSB_MCPU_HOSTS=%.*s", first, input), **own = environ;
    char *nodes = opal_format("SLURM_JOB_NODELIST=%.*s", first, input);
    char *tasks = input[first] ? opal_format("SLURM_TASKS_PER_NODE=%s", input + first + 1) : NULL;
    environ = (char *[]){"PE_HOSTFILE=file", lsf, "SLURM_JOB_ID=1", nodes, tasks, NULL};
    allocate(&mca_ras_slurm_component, tasks);
    allocate(&mca_ras_lsf_component, true);
    allocate(&mca_ras_gridengine_component, true);
    environ = own;
    free(lsf);
    free(nodes);
    free(tasks);
}
