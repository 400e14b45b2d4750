/*
 * orted, the daemon of a host. A plm component starts it, in one of these forms:
 *
 *   orted                       Its standard input and output are the connection to its parent, as under ssh.
 *   orted --listen              Its parent calls it, as under srun (orte/tree/bootstrap.h).
 *   orted --listen HOST SOCKET  The same. HOST is Slurm's name for mpirun's host, and the daemon of that host fetches
 *                               mpirun's descriptors and limits from SOCKET (orte/daemon/inheritance.h).
 */
#include "opal/mca/base/mca.h"
#include "opal/util/report.h"
#include "orte/daemon/daemon.h"
#include "orte/daemon/inheritance.h"
#include "orte/job/topology.h"
#include "orte/mca/plm/plm.h"
#include "orte/tools/orted/diagnostics.h"
#include "orte/tree/bootstrap.h"
#include "orte/util/slurm.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* The positions of the arguments. */
enum { OPTION = 1, HOST_OF_MPIRUN, INHERITANCE_SOCKET };

static int report_failure(void)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    fprintf(stderr, "orted on %s: %s\n", host, opal_last_error());
    return EXIT_FAILURE;
}

/* A login does not pass mpirun's environment on, so the daemon takes its parameters from its first job. */
static int read_parameters(const orte_job_t *job)
{
    static bool has_read;
    for (size_t i = 0; !has_read && i < job->environment.count; i++) {
        char *name = opal_strdup(job->environment.items[i]);
        char *value = name;
        strsep(&value, "=");
        if (value && !strncmp(name, MCA_VARIABLE_PREFIX, strlen(MCA_VARIABLE_PREFIX)))
            mca_set(name + strlen(MCA_VARIABLE_PREFIX), value);
        free(name);
    }
    has_read = true;
    return mca_start(mca_every_layer, false);
}

/* Exit handlers must not run, because PMIx's threads are still running. */
static void on_finished(void)
{
    orted_finish_diagnostics();
    orte_disconnect_parent();
    _exit(EXIT_SUCCESS);
}

/* Ranks would inherit SIG_IGN, but they do not inherit a handler. */
static void ignore_signal(int number OPAL_UNUSED)
{
}

static bool is_pipe_or_socket(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

static void on_no_call(void)
{
    _exit(report_failure());
}

static int listen_for_parent(void)
{
    char line[256] = "";
    const char *host = getenv("SLURMD_NODENAME");
    if (!fgets(line, sizeof line, stdin) || !host)
        return opal_fail("it was not started by mpirun's srun, or that has passed no standard input on");

    char *answer = orte_bootstrap_listen(line, host, on_no_call);
    if (!answer)
        return opal_fail("cannot wait for mpirun: %s", opal_last_error());
    int written = dprintf(STDOUT_FILENO, "%s", answer);
    free(answer);
    return written < 0 ? opal_fail("cannot write to standard output: %s", strerror(errno)) : OPAL_SUCCESS;
}

static int connect_by_login(void)
{
    if (!is_pipe_or_socket(STDIN_FILENO) || !is_pipe_or_socket(STDOUT_FILENO))
        return opal_fail("its input or output is neither a pipe nor a socket; plm_rsh_agent must pass both on");

    int input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (input < 0 || output < 0)
        return opal_fail("cannot reach mpirun: %s", strerror(errno));
    return orte_connect_parent_by_login(input, output);
}

static int connect_to_parent(bool listens)
{
    int rc = listens ? listen_for_parent() : connect_by_login();
    if (rc != OPAL_SUCCESS)
        return rc;

    /* From now on, nothing that reads or prints by accident can disturb the connection. */
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    return OPAL_SUCCESS;
}

static int explain_usage(int argc, char **argv)
{
    puts("orted (Opaline) " OPALINE_VERSION "\nmpirun starts this on each other host. It is not for running by hand.");
    bool was_asked = argc == OPTION + 1 && opal_word_index("--help,-h,--version,-V", argv[OPTION]) >= 0;
    return was_asked ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    bool names_host = argc == INHERITANCE_SOCKET + 1;
    bool listens = (argc == OPTION + 1 || names_host) && !strcmp(argv[OPTION], "--listen");
    if ((argc > 1 && !listens) || isatty(STDIN_FILENO))
        return explain_usage(argc, argv);

    const char *own_name = getenv("SLURMD_NODENAME");
    bool is_on_host_of_mpirun = names_host && own_name && !strcasecmp(own_name, argv[HOST_OF_MPIRUN]);
    if (is_on_host_of_mpirun && orte_inheritance_take(argv[INHERITANCE_SOCKET]) != OPAL_SUCCESS)
        return report_failure();
    if (orte_resources_prepare(true) != OPAL_SUCCESS || !orte_topology() || orte_watchdog_start() != OPAL_SUCCESS)
        return report_failure();
    if (orte_tree_start() != OPAL_SUCCESS || connect_to_parent(listens) != OPAL_SUCCESS)
        return report_failure();

    if (listens && orte_slurm_in_step()) {
        orte_signals_catch_for_step();
        orted_prepare_diagnostics();
        orte_standby_start(is_on_host_of_mpirun);
    } else {
        /* A scheduler sends these to every process of the job, and so also to mpirun, which passes them on. */
        signal(SIGUSR1, ignore_signal);
        signal(SIGUSR2, ignore_signal);
    }

    orte_daemon_vet = read_parameters;
    orte_daemon_start(on_finished, &OPAL_LOG_VERBOSITY(plm));
    event_base_loop(orte_tree.loop, EVLOOP_NO_EXIT_ON_EMPTY);
    return EXIT_FAILURE;
}
