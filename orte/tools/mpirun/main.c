/* mpirun: reads the command line, finds the hosts, and hands the job to the HNP (orte/hnp/hnp.h). */
#include "opal/util/report.h"
#include "orte/daemon/daemon.h"
#include "orte/diagnostics/diagnostics.h"
#include "orte/ft/arbiter.h"
#include "orte/hnp/hnp.h"
#include "orte/hnp/signals.h"
#include "orte/job/topology.h"
#include "orte/mca/plm/plm.h"
#include "orte/mca/rmaps/rmaps.h"
#include "orte/runtime/runtime.h"
#include "orte/tools/mpirun/command_line.h"
#include "orte/tools/mpirun/diagnostics.h"
#include "orte/tools/mpirun/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static int report_pid(const char *path)
{
    int fd;
    if (!strcmp(path, "-"))
        fd = dup(STDOUT_FILENO);
    else if (!strcmp(path, "+"))
        fd = dup(STDERR_FILENO);
    else
        fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);

    if (fd < 0 || dprintf(fd, "%d\n", (int)getpid()) < 0 || close(fd) != 0)
        return opal_fail("--report-pid: cannot write %s: %s", path, strerror(errno));
    return OPAL_SUCCESS;
}

static int read_settings(int argc, char **argv, orte_job_t *job)
{
    mpirun_accept_prte_variables();
    if (mpirun_parse(argc, argv, job) != OPAL_SUCCESS)
        return OPAL_ERROR;

    /* An adopted process has printed the notices about its parameters already. */
    if (mca_start(mca_every_layer, !job->adopted && !orte_hnp_config.is_quiet) != OPAL_SUCCESS)
        return OPAL_ERROR;
    orte_allow_debuggers();
    if (!job->adopted && orte_diag_read_parameters() != OPAL_SUCCESS)
        return OPAL_ERROR;
    if (mpirun_export_defaults(job) != OPAL_SUCCESS || orte_hnp_signals_configure() != OPAL_SUCCESS)
        return OPAL_ERROR;
    if (mpirun_options.pid_file && report_pid(mpirun_options.pid_file) != OPAL_SUCCESS)
        return OPAL_ERROR;
    return orte_rmaps_defaults(&job->placement);
}

static int find_hosts(orte_job_t *job)
{
    /* An adopted process belongs to mpirun's own node, and so must the ranks that it spawns on this host. */
    const orte_plm_t *plm = job->adopted ? NULL : orte_plm_select();
    bool own_host_gets_daemon = plm && plm->wants_own_host && plm->wants_own_host(job);
    if (orte_ras_start(own_host_gets_daemon) != OPAL_SUCCESS)
        return OPAL_ERROR;
    if (mpirun_options.needs_allocation && !orte_ras_allocation())
        return opal_fail("orte_allocation_required is set, and this is no scheduler's job; submit one");
    return orte_ras_allocate(job);
}

/* mpirun is the daemon of its own node. */
static int prepare_daemon(const orte_job_t *job)
{
    if (orte_resources_prepare(!job->adopted) != OPAL_SUCCESS || !orte_topology())
        return OPAL_ERROR;
    if (orte_watchdog_start() != OPAL_SUCCESS)
        return OPAL_ERROR;
    return orte_tree_start();
}

int main(int argc, char **argv)
{
    /* A closed standard descriptor would be given to the next file that is opened. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_FAILURE;

    orte_job_t *job = orte_job_new();
    if (read_settings(argc, argv, job) != OPAL_SUCCESS || find_hosts(job) != OPAL_SUCCESS ||
        prepare_daemon(job) != OPAL_SUCCESS) {
        fprintf(stderr, "mpirun: %s\n", opal_last_error());
        _exit(EXIT_FAILURE);
    }

    orte_arbiter_start(job);
    orte_hnp_start(job);
    mpirun_start_diagnostics(job);
    int status = orte_hnp_run();

    /* Exit handlers must not run, because PMIx's threads are still running. Its server has no file to remove. */
    _exit(status);
}
