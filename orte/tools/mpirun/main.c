#include "orte/tools/mpirun/mpirun.h"

#include "opal/util/report.h"
#include "orte/daemon/daemon.h"
#include "orte/mca/rmaps/rmaps.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { STATUS_NOT_FOUND = 127 }; /* as from a shell */

static int refuse(int status)
{
    fprintf(stderr, "mpirun: %s\n", opal_last_error());
    return status;
}

static int use_this_machine(orte_job_t *job)
{
    char host[256] = "";
    hwloc_topology_t topology = orte_topology();
    if (!topology)
        return OPAL_ERROR;
    gethostname(host, sizeof host - 1);
    job->nodes = opal_alloc((size_t)++job->node_count, sizeof *job->nodes);
    job->nodes[0] = (orte_node_t){.name = opal_strdup(host), .slots = orte_core_count(topology)};
    return OPAL_SUCCESS;
}

int main(int argc, char **argv)
{
    static orte_job_t job;
    /* A closed standard descriptor would be given to the next file that is opened. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_FAILURE;

    if (mpirun_parse(argc, argv, &job) != OPAL_SUCCESS || mca_start(mca_every_layer, true) != OPAL_SUCCESS)
        return refuse(EXIT_FAILURE);
    for (int i = 0; i < job.app_count; i++)
        if (orte_app_locate(&job.apps[i]) != OPAL_SUCCESS)
            return refuse(STATUS_NOT_FOUND);
    orte_job_name(&job);
    if (use_this_machine(&job) != OPAL_SUCCESS || orte_rmaps_map(&job) != OPAL_SUCCESS ||
        orte_guardian_start(&job) != OPAL_SUCCESS)
        return refuse(EXIT_FAILURE);
    /* PMIx's threads are still running, and its server has no file to clear away. */
    _exit(mpirun_supervise(&job));
}
