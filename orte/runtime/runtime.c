/*
 * Joins this process to its job, and ends it. Start-up has these steps:
 *
 *   1. Find out whether the launcher's variables describe this process, or were only inherited from a rank.
 *   2. Read the parameters, and start opal.
 *   3. Select a pmi component, which connects to the launcher and learns the rank and the size.
 *   4. Start the transports, and publish their addresses as this process's modex.
 */
#include "orte/runtime/runtime.h"
#include "orte/runtime/nodes.h"

#include "opal/mca/btl/btl.h"
#include "opal/opal.h"
#include "opal/progress/wait.h"
#include "opal/shmem/cma.h"
#include "opal/util/report.h"
#include "opal/util/system.h"
#include "opal/util/text.h"
#include "orte/mca/pmi/base/base.h"
#include "orte/protocol/protocol.h"
#include "orte/runtime/collector.h"
#include "orte/runtime/internal.h"
#include "orte/runtime/report_signals.h"

#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <unistd.h>

enum { YIELD_AUTO, YIELD_FALSE, YIELD_TRUE };

void (*orte_question_hook)(uint32_t query);
void (*orte_abort_hook)(void);

static int yield_when_idle;
static bool initialized;
static bool allows_debuggers;

static const mca_param_t params[] = {
    MCA_CHOICE(
        "yield_when_idle", &yield_when_idle, "auto", "auto,false,true", .level = 4, .alias = "mpi_yield_when_idle",
        .help = "Whether waiting ranks give up the processor at once; auto means when ranks outnumber processors"),
    MCA_BOOL("ft_enable", &orte_ft_enabled, "false", .level = 3, .alias = "mpi_ft_enable",
             .help = "Whether a job goes on when ranks die; mpirun --with-ft ulfm sets it"),
    MCA_BOOL("allow_debuggers", &allows_debuggers, "false", .level = 3,
             .help = "Whether the user's debuggers may attach to mpirun and the ranks where Yama's ptrace_scope is 1"),
    {0},
};
MCA_FRAMEWORK(orte, .help = "Jobs", .params = params);

bool orte_gives_advice(void)
{
    /* Our launcher has printed the warnings itself. Under another, rank 0 does. */
    int rank = orte_number_from_environment("PMI_RANK", orte_number_from_environment("PMIX_RANK", 0));
    return !getenv(ORTE_ENV_LAUNCHER) && rank == 0;
}

bool orte_may_have_neighbours(void)
{
    if (orte_pmi)
        return opal_self.node_size > 1;
    bool has_launcher = getenv("PMIX_NAMESPACE") || getenv("PMI_FD");
    return has_launcher && orte_number_from_environment("MPI_LOCALNRANKS", 0) != 1;
}

static void look_up(opal_proc_t *proc)
{
    if (opal_name_job(proc->name) == opal_name_job(opal_self.name))
        orte_pmi->look_up(proc);
    else
        orte_look_up_foreign(proc);
}

/* Output goes through a pipe, where the C library would hold it back, and lose it in a crash. */
static void buffer_output_by_line(void)
{
    struct stat output;
    bool unbuffered = __fbufsize(stdout) == 1;
    if (!unbuffered && fstat(STDOUT_FILENO, &output) == 0 && S_ISFIFO(output.st_mode)) {
        static char buffer[BUFSIZ];
        fflush(stdout);
        setvbuf(stdout, buffer, _IOLBF, sizeof buffer);
    }
}

static bool is_oversubscribed(void)
{
    if (yield_when_idle != YIELD_AUTO)
        return yield_when_idle == YIELD_TRUE;
    if (getenv(ORTE_ENV_OVERSUBSCRIBED))
        return orte_number_from_environment(ORTE_ENV_OVERSUBSCRIBED, 0) != 0;
    return opal_self.node_size > 1 &&
           (opal_self.node_size > sysconf(_SC_NPROCESSORS_ONLN) || opal_self.node_size > opal_cpu_quota());
}

/* Only its tasks' statuses can make another launcher's job fail, so rank 0 takes on that of the collector. */
static void disconnect(void)
{
    orte_report_signals_await_end();
    int status = orte_collector_leave(initialized ? ORTE_COLLECT_FAILS : ORTE_COLLECT_DONE);
    orte_pmi->disconnect(initialized);

    if (status && !orte_own_exit_status()) {
        fflush(NULL);
        _exit(status);
    }
}

static void on_hang_query(uint32_t query)
{
    if (query == ORTE_QUERY_REPORT_DONE)
        orte_report_signals_note_done();
    else if (orte_question_hook)
        orte_question_hook(query);
}

static int join_job(void)
{
    static const orte_pmi_events_t events = {.hang_query = on_hang_query, .ft_notification = orte_ft_on_notification};

    /* These are the values for a job of one rank, which the component may replace. */
    gethostname(orte_process.host, sizeof orte_process.host - 1);
    opal_self.node = opal_hash_string(orte_process.host);
    opal_self.node_size = 1;
    opal_self.node_rank = orte_node_rank;
    opal_self.look_up = look_up;
    orte_ft_enabled = false; /* A rank's own parameter does not count, since only mpirun can serve such a job. */
    if (orte_pmi_select(&events) != OPAL_SUCCESS)
        return OPAL_ERROR;

    initialized = true;
    orte_call_last(disconnect);
    if (orte_pmi->start() != OPAL_SUCCESS)
        return OPAL_ERROR;
    opal_self.name = opal_name(orte_job_of_salt(orte_process.job_salt), (uint32_t)orte_process.rank);
    opal_self.job_size = orte_process.size;
    opal_log(pmi, OPAL_LOG_DECISION, "this is rank %d of %d, with %d on this node", orte_process.rank,
             orte_process.size, opal_self.node_size);

    if (orte_pmi != orte_pmi_builtin("singleton"))
        buffer_output_by_line();
    return OPAL_SUCCESS;
}

void orte_allow_debuggers(void)
{
    if (allows_debuggers)
        opal_cma_allow(OPAL_CMA_ANY_PROCESS);
}

/* Our mpirun lists the ranks' processes for debuggers. It may hold this one here until they have attached. */
static void announce_process(void)
{
    char *executable = realpath("/proc/self/exe", NULL);
    char *text = opal_format("%d%s%s", (int)getpid(), executable ? " " : "", executable ? executable : "");
    orte_send_launcher(ORTE_KEY_PROCESS, text, strlen(text));
    free(text);
    free(executable);
}

static int start(const mca_layer_t *const layers[])
{
    orte_rank_lock();
    if (mca_start(layers, orte_gives_advice()) != OPAL_SUCCESS || opal_start() != OPAL_SUCCESS ||
        join_job() != OPAL_SUCCESS)
        return OPAL_ERROR;

    /* The rank was started with SIGQUIT ignored, but gfortran's library installs a fatal handler all the same. */
    if (getenv(ORTE_ENV_NO_SIGQUIT))
        signal(SIGQUIT, SIG_IGN);

    opal_abort_hook = orte_abort;
    opal_wait_set_node(opal_self.node_size, is_oversubscribed());
    orte_pmi_barrier_prepare();

    const void *modex;
    size_t modex_length;
    if (opal_btl_start(&modex, &modex_length) != OPAL_SUCCESS)
        return OPAL_ERROR;
    if (orte_process.size > 1 && orte_pmi->publish_modex(modex, modex_length) != OPAL_SUCCESS)
        return OPAL_ERROR;

    orte_allow_debuggers();
    announce_process();
    return OPAL_SUCCESS;
}

int orte_start(const mca_layer_t *const layers[])
{
    static bool started;
    static char *failure;
    if (!started && start(layers) != OPAL_SUCCESS)
        failure = opal_strdup(opal_last_error());
    started = true;
    return failure ? opal_fail("%s", failure) : OPAL_SUCCESS;
}

int orte_fence(orte_fence_t kind)
{
    /* MPI and OpenSHMEM each have a pair of fences, and the pairs may overlap. */
    static _Atomic int open_pairs;
    int change = kind == ORTE_FENCE_INIT ? 1 : -1;
    bool is_last = atomic_fetch_add(&open_pairs, change) + change == 0;

    if (orte_process.size == 1)
        return OPAL_SUCCESS;
    if (orte_ft_enabled) {
        orte_ft_fence();
        return OPAL_SUCCESS;
    }
    return orte_pmi->fence(is_last);
}

void orte_set_initialized(bool now)
{
    if (initialized != now && orte_pmi->set_initialized)
        orte_pmi->set_initialized(now);
    initialized = now;
}

bool orte_send_launcher(const char *key, const void *bytes, size_t length)
{
    return orte_pmi && orte_pmi->send && orte_pmi->send(key, bytes, length);
}

int orte_reports_start(bool for_tool, bool on_signals)
{
    /* Only our own launcher keeps modexes private. */
    if (opal_self.modex_is_private) {
        if (on_signals && (getenv("SLURM_JOB_ID") || getenv("PBS_JOBID") || getenv("LSB_JOBID")))
            orte_report_signals_start(false);
        return OPAL_SUCCESS;
    }

    /* A program that a rank runs has only inherited the parameters, and must not replace the job's profile. */
    if (for_tool && !orte_rank_lock()->is_child) {
        if (on_signals)
            orte_report_signals_start(true);
        return orte_collector_start();
    }

    if (on_signals && orte_process.size > 1 && orte_collector_prepare() == OPAL_SUCCESS)
        orte_report_signals_start(true);
    return OPAL_SUCCESS;
}

bool orte_tell_launcher(const void *bytes, size_t length)
{
    return orte_collector_send(ORTE_COLLECT_REPORT, bytes, length) ||
           orte_send_launcher(ORTE_KEY_REPORT, bytes, length);
}

void orte_reports_end(void)
{
    orte_collector_leave(ORTE_COLLECT_FAILS);
}

void orte_abort(int status, const char *message)
{
    fflush(stdout);
    fflush(stderr);
    if (orte_abort_hook)
        orte_abort_hook();
    orte_rank_lock();
    orte_reports_end();

    /* Before a component is selected, the only launcher that can be told is our own. */
    const orte_pmi_t *pmi = orte_pmi ? orte_pmi : orte_pmi_builtin("pmix");
    pmi->abort(status, message);
    _exit(orte_exit_status(status));
}
