/*
 * Finds out whether a process that cannot join a job was nevertheless started as one of several tasks. If each of them
 * ran as a singleton, they would all do the whole work, overwrite each other's results, and exit with status 0.
 *
 * The evidence, in order:
 *
 *   1. A process that an MPI process has started is meant to be alone.
 *   2. The PMI-1 socket of our mpirun has the job's size in its address. It outlasts a cleared environment, and enters
 *      containers that hide the ancestors.
 *   3. Launchers give the number of tasks in a variable. A wrapper may have cleared ours, so the ancestors' count too.
 *   4. The descendant of a launcher's daemon that finds no number anywhere may be one of several, and is refused.
 */
#include "orte/mca/pmi/singleton/singleton.h"

#include "opal/util/report.h"
#include "opal/util/text.h"
#include "orte/protocol/protocol.h"
#include "orte/util/procfs.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* A count of tasks is a positive number, or one of these. */
enum { NO_EVIDENCE = 0, SEVERAL = -1, PERHAPS_SEVERAL = -2 };
enum { ANCESTORS_MAX = 64 };

typedef struct {
    const char *name;
    const char *daemons; /* what the parents of its tasks are called, as a list */
    const char *size_variable, *rank_variable;
    const char *advice;
} launcher_t;

#define KEEP_CONNECTION                                                                                                \
    "keep the PMIX_ and PMI_ variables and the descriptor in PMI_FD, which env -i, sudo and apptainer --cleanenv drop"

enum { MPIRUN, HYDRA, SLURM };
static const launcher_t launchers[] = {
    [MPIRUN] = {"mpirun", "mpirun,mpiexec,mpiexec.hydra,oshrun,shmemrun,orted,prterun,prted", "OMPI_COMM_WORLD_SIZE",
                "PMIX_RANK", "Let any wrapper " KEEP_CONNECTION},
    [HYDRA] = {"a PMI launcher", "hydra_pmi_proxy", "PMI_SIZE", "PMI_ID",
               "Leave out Hydra's -pmi-port, and let any wrapper " KEEP_CONNECTION},
    [SLURM] = {"srun", "slurmstepd", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID",
               "Add --mpi=pmix or --mpi=pmi2 to srun, and let any wrapper " KEEP_CONNECTION},
    {"Flux", "flux-shell", "FLUX_JOB_SIZE", "FLUX_TASK_RANK",
     "Add -o pmi=simple to flux run, and let any wrapper " KEEP_CONNECTION},
    {"PALS", "", NULL, "PALS_RANKID", "Set PALS_PMI=pmix"},
    {"mpirun_rsh", "", "MV2_COMM_WORLD_SIZE", NULL, "Start the job with Opaline's mpirun"},
};

/* The processes from this one up to a launcher's daemon, or as far as they can be seen. */
typedef struct {
    pid_t ancestors[ANCESTORS_MAX]; /* the nearest first; neither this process nor the daemon */
    size_t count;
    const launcher_t *launcher; /* of the daemon, or NULL */
    pid_t daemon;
    bool has_mpi_ancestor, has_terminal;
} lineage_t;

static const launcher_t *launcher_of_daemon(const char *name)
{
    for (size_t i = 0; *name && i < OPAL_COUNT_OF(launchers); i++)
        if (opal_word_index(launchers[i].daemons, name) >= 0)
            return &launchers[i];
    return NULL;
}

static void trace_lineage(lineage_t *lineage)
{
    orte_procfs_stat_t process;
    if (!orte_procfs_stat(getpid(), &process))
        return;
    lineage->has_terminal = process.has_terminal;

    while (process.parent > 0 && lineage->count < ANCESTORS_MAX) {
        orte_procfs_stat_t parent;
        lineage->has_mpi_ancestor = orte_runs_mpi(process.parent);
        if (lineage->has_mpi_ancestor || !orte_procfs_stat(process.parent, &parent))
            return;

        /* Flux's broker is itself a task, but the batch script that it runs is not. */
        if (!strncmp(parent.name, "flux-broker", strlen("flux-broker")))
            return;

        /* Our daemon also adopts the orphans of ranks. Among its children, only a rank leads a group and no session. */
        const launcher_t *launcher = launcher_of_daemon(parent.name);
        if (launcher == &launchers[MPIRUN] && (process.group != process.pid || process.session == process.pid))
            return;
        if (launcher) {
            lineage->launcher = launcher;
            lineage->daemon = process.parent;
            return;
        }

        lineage->ancestors[lineage->count] = process.parent;
        lineage->count++;
        process = parent;
    }
}

/* The size of the job whose PMI-1 socket this process has inherited from our mpirun. */
static int tasks_by_socket(void)
{
    int *descriptors;
    size_t count;
    orte_procfs_descriptors(&descriptors, &count);

    const size_t start = strlen(ORTE_PMI1_ADDRESS_START);
    int tasks = NO_EVIDENCE;
    for (size_t i = 0; i < count && tasks == NO_EVIDENCE; i++) {
        struct sockaddr_un address = {0};
        const char *name = address.sun_path + 1; /* An abstract address starts with a null byte. */
        if (getsockname(descriptors[i], (struct sockaddr *)&address, &(socklen_t){sizeof address - 1}) == 0 &&
            address.sun_family == AF_UNIX && !strncmp(name, ORTE_PMI1_ADDRESS_START, start))
            tasks = (int)strtol(name + start, NULL, 10);
    }
    free(descriptors);
    return tasks;
}

/* The variable's value, or 0 if it is not a positive number. */
static int number_in(char *const *environment, const char *name)
{
    for (; name && environment && *environment; environment++) {
        int64_t number;
        if (!strncmp(*environment, name, strlen(name)) && (*environment)[strlen(name)] == '=' &&
            opal_parse_integer(*environment + strlen(name) + 1, false, &number))
            return number > 0 && number <= INT32_MAX ? (int)number : 0;
    }
    return 0;
}

/*
 * A batch script is no task, though it may inherit the variables of the step that submitted it. Nor is what someone
 * types into the shell of srun --pty. If a script runs there instead, the tasks without the terminal still refuse.
 */
static bool is_slurm_shell(const lineage_t *lineage)
{
    char title[128] = "";
    if (lineage->launcher == &launchers[SLURM])
        orte_procfs_read(lineage->daemon, "cmdline", title, sizeof title);
    return strstr(title, ".batch") || strstr(title, ".interactive") || (lineage->has_terminal && lineage->count > 0);
}

/* If the daemon is in sight, only its own variables count: any others were left by an outer launcher. */
static int tasks_by_variables(char *const *environment, const lineage_t *lineage, const launcher_t **found)
{
    for (const launcher_t *launcher = launchers; launcher < launchers + OPAL_COUNT_OF(launchers); launcher++) {
        if (lineage->launcher && launcher != lineage->launcher)
            continue;
        int tasks = number_in(environment, launcher->size_variable);
        if (tasks <= 1 && number_in(environment, launcher->rank_variable) > 0)
            tasks = SEVERAL;
        if (tasks != NO_EVIDENCE) {
            *found = launcher;
            return tasks;
        }
    }
    return NO_EVIDENCE;
}

/* Weighs the evidence in the order given at the top, and names the launcher that it points to. */
static int count_tasks(const launcher_t **found)
{
    lineage_t lineage = {0};
    trace_lineage(&lineage);
    if (lineage.has_mpi_ancestor)
        return 1;

    *found = lineage.launcher ? lineage.launcher : &launchers[MPIRUN];
    int tasks = *found == &launchers[MPIRUN] ? tasks_by_socket() : NO_EVIDENCE;
    if (tasks == NO_EVIDENCE)
        tasks = tasks_by_variables(environ, &lineage, found);
    for (size_t i = 0; tasks == NO_EVIDENCE && i < lineage.count; i++) {
        opal_strings_t environment = {0};
        orte_procfs_strings(lineage.ancestors[i], "environ", &environment);
        tasks = tasks_by_variables(environment.items, &lineage, found);
        opal_strings_free(&environment);
    }

    if (*found == &launchers[SLURM] && is_slurm_shell(&lineage))
        return 1;
    if (tasks == NO_EVIDENCE)
        return lineage.launcher ? PERHAPS_SEVERAL : 1;
    return tasks;
}

int orte_singleton_check_alone(void)
{
    const launcher_t *launcher = NULL;
    int tasks = orte_rank_lock()->is_child ? 1 : count_tasks(&launcher);
    if (tasks == 1)
        return OPAL_SUCCESS;

    char count[32];
    if (tasks > 1)
        snprintf(count, sizeof count, "%d", tasks);
    else
        opal_copy_string(count, sizeof count, tasks == SEVERAL ? "several" : "an unknown number of");
    return opal_fail("%s has started this process as one of %s tasks, but with no way to join the others, so each "
                     "would be a job of one rank. %s. If the tasks are meant to be independent, give each of them "
                     "OMPI_MCA_pmi=singleton",
                     launcher->name, count, launcher->advice);
}
