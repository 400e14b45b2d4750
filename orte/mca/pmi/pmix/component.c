/* The client of a PMIx server: our own mpirun's, Slurm's under srun --mpi=pmix, or any other. */
#include "orte/mca/pmi/pmix/client.h"

#include "opal/proc/debugged.h"
#include "opal/progress/wait.h"
#include "opal/shmem/cma.h"
#include "opal/util/report.h"
#include "opal/util/text.h"
#include "opal/util/threads.h"
#include "orte/protocol/protocol.h"

#include <unistd.h>

/* How long a rank whose fence has failed waits for the launcher to end the job. */
enum { LAUNCHER_REPORT_SECONDS = 3 };

pmix_proc_t orte_pmix_self;
bool orte_pmix_server_is_ours;
atomic_bool orte_pmix_connected;

static _Thread_local bool is_pmix_thread;
static bool has_failed_to_connect; /* PMIx does not survive a second try */

static bool is_offered(void)
{
    /* Hydra passes on the variables of the srun that started its proxies, and they do not describe its ranks. */
    const orte_rank_lock_t *rank_lock = orte_rank_lock();
    bool has_inner_launcher = rank_lock->pmi1_socket >= 0 && !rank_lock->socket_is_mpirun;
    return getenv("PMIX_NAMESPACE") && (!has_inner_launcher || mca_is_requested("pmi", "pmix"));
}

static bool is_our_namespace(const char *name)
{
    return name && !strncmp(name, ORTE_JOB_NAME_START, strlen(ORTE_JOB_NAME_START));
}

/* It runs on PMIx's thread. */
static void on_event(size_t handler OPAL_UNUSED, pmix_status_t status, const pmix_proc_t *source OPAL_UNUSED,
                     pmix_info_t info[], size_t info_count, pmix_info_t *results OPAL_UNUSED,
                     size_t result_count OPAL_UNUSED, pmix_event_notification_cbfunc_fn_t done, void *argument)
{
    if (status == PMIX_ERR_LOST_CONNECTION && orte_pmix_connected)
        _exit(1); /* the launcher is gone, and with it the job */
    for (size_t i = 0; i < info_count; i++) {
        if (PMIX_CHECK_KEY(&info[i], ORTE_KEY_HANG_QUERY))
            orte_pmi_events->hang_query(info[i].value.data.uint32);
        else if (PMIX_CHECK_KEY(&info[i], ORTE_KEY_FT_NOTIFICATION))
            orte_pmi_events->ft_notification(info[i].value.data.bo.bytes, info[i].value.data.bo.size);
    }
    if (done)
        done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, argument);
}

/* PMIx calls this on its own thread, which is how that thread gets marked. */
static void on_registered(pmix_status_t status OPAL_UNUSED, size_t handler OPAL_UNUSED, void *argument OPAL_UNUSED)
{
    is_pmix_thread = true;
}

/*
 * The store ds21 of PMIx 4 has one lock for each rank of the node, and never takes one back. So a rank's second program
 * could read nothing. The next store that the server offers, ds12, also shares one copy of the job's data on the node.
 */
static void avoid_ds21(void)
{
    const char *offered = getenv("PMIX_GDS_MODULE");
    if (!offered || strncmp(offered, "ds21,", strlen("ds21,")) != 0)
        return;
    char *others = opal_strdup(offered + strlen("ds21,"));
    setenv("PMIX_GDS_MODULE", others, 1);
    free(others);
}

static int connect_to_server(void)
{
    static pmix_status_t events[] = {PMIX_ERR_LOST_CONNECTION, ORTE_EVENT_FROM_HNP};
    avoid_ds21();
    opal_thread_defaults_t saved;
    opal_threads_begin(&saved);
    pmix_status_t status = PMIx_Init(&orte_pmix_self, NULL, 0);
    opal_threads_end(&saved);
    has_failed_to_connect = status != PMIX_SUCCESS;
    if (status != PMIX_SUCCESS)
        return opal_fail("cannot reach the launcher's PMIx server (%s); check that its job still runs, that this "
                         "process is in its network, and ulimit -u, -v and -n",
                         PMIx_Error_string(status));

    orte_pmix_server_is_ours = is_our_namespace(orte_pmix_self.nspace);
    orte_pmix_connected = true;
    PMIx_Register_event_handler(events, OPAL_COUNT_OF(events), NULL, 0, on_event, on_registered, NULL);
    return OPAL_SUCCESS;
}

/* With `optional`, it looks only at what came with the connection, so a missing key costs no trip to the server. */
static pmix_value_t *job_value(pmix_rank_t rank, const char *key, bool optional)
{
    pmix_proc_t proc;
    PMIX_LOAD_PROCID(&proc, orte_pmix_self.nspace, rank);
    pmix_info_t directive;
    PMIx_Info_load(&directive, PMIX_OPTIONAL, NULL, PMIX_BOOL);

    pmix_value_t *value;
    pmix_status_t status = PMIx_Get(&proc, key, optional ? &directive : NULL, optional ? 1 : 0, &value);
    return status == PMIX_SUCCESS ? value : NULL;
}

static int job_number(pmix_rank_t rank, const char *key, int fallback)
{
    pmix_value_t *value = job_value(rank, key, true);
    if (!value)
        return fallback;
    int number = value->type == PMIX_UINT32 ? (int)value->data.uint32 : fallback;
    PMIX_VALUE_RELEASE(value);
    return number;
}

static char *job_string(const char *key, bool optional)
{
    pmix_value_t *value = job_value(PMIX_RANK_WILDCARD, key, optional);
    if (!value)
        return NULL;
    char *text = value->type == PMIX_STRING ? opal_strdup_or_null(value->data.string) : NULL;
    PMIX_VALUE_RELEASE(value);
    return text;
}

static char *node_map(void)
{
    return job_string(PMIX_ANL_MAP, true);
}

static char *local_ranks(void)
{
    return job_string(PMIX_LOCAL_PEERS, false);
}

/* Our own server describes no single ranks, since each rank would get the descriptions of all on its node. */
static int find_application(void)
{
    if (!orte_pmix_server_is_ours)
        return job_number(orte_pmix_self.rank, PMIX_APPNUM, 0);

    char *sizes = job_string(ORTE_KEY_PROGRAM_SIZES, true);
    int application = 0;
    long end = 0;
    for (char *rest = sizes; rest;) {
        end += strtol(strsep(&rest, ","), NULL, 10);
        if (end <= orte_process.rank)
            application++;
    }
    free(sizes);
    return application;
}

/* The launcher may offer PMI-1 too. A child of this rank that has another MPI must not join the job through it. */
static void withdraw_pmi1_socket(void)
{
    const orte_rank_lock_t *rank_lock = orte_rank_lock();
    if (rank_lock->pmi1_socket < 0)
        return;
    if (rank_lock->socket_is_mpirun)
        close(rank_lock->pmi1_socket);
    unsetenv("PMI_FD");
}

static int start(void)
{
    withdraw_pmi1_socket();
    if (connect_to_server() != OPAL_SUCCESS)
        return OPAL_ERROR;

    orte_process.rank = (int)orte_pmix_self.rank;
    orte_process.size = job_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, 0);
    orte_process.universe_size = job_number(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE, orte_process.size);
    orte_process.application = find_application();
    orte_process.job_salt = opal_hash_string(orte_pmix_self.nspace);
    opal_self.node_size = job_number(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE, 1);
    if (getenv("PMIX_HOSTNAME"))
        opal_self.node = opal_hash_string(getenv("PMIX_HOSTNAME"));
    if (orte_process.size <= orte_process.rank)
        return opal_fail("the launcher's PMIx server does not give the size of the job");

    if (orte_pmix_server_is_ours) {
        opal_self.modex_is_private = true;
        opal_proc_ask_if_debugged = orte_pmix_ask_if_debugged;
        opal_cma_allow(orte_number_from_environment(ORTE_ENV_LAUNCHER, 0));
        orte_ft_enabled = orte_number_from_environment(ORTE_ENV_FT, 0) != 0;
    }
    return OPAL_SUCCESS;
}

typedef struct {
    atomic_bool done;
    pmix_status_t status;
} fence_t;

static void on_fence_ended(pmix_status_t status, void *argument)
{
    fence_t *fence = argument;
    fence->status = status;
    fence->done = true;
    opal_wake_unlocked();
}

static int fence(bool is_last)
{
    /* A peer's previous program may still be connected. When it leaves, PMIx would end the fence without that rank. */
    if (!orte_pmix_server_is_ours || !orte_pmix_is_first_program())
        return orte_pmi_barrier(is_last);

    fence_t fence = {0};
    pmix_status_t status = PMIx_Fence_nb(NULL, 0, NULL, 0, on_fence_ended, &fence);
    if (status == PMIX_SUCCESS) {
        OPAL_SLEEP_UNTIL(&opal_vcis[0], fence.done); /* the launcher needs a processor to answer */
        status = fence.status;
    }
    if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED)
        return OPAL_SUCCESS;

    /* Most likely a rank has died. The launcher knows the cause, so it gets the chance to report first. */
    sleep(LAUNCHER_REPORT_SECONDS);
    return opal_fail("not every rank arrived (%s)", PMIx_Error_string(status));
}

/* Returns false unless the launcher is our own and has accepted the directive. */
static bool send_directive(pmix_info_t *directive)
{
    pmix_info_t *results = NULL;
    size_t count = 0;
    return orte_pmix_connected && orte_pmix_server_is_ours &&
           PMIx_Job_control(&orte_pmix_self, 1, directive, 1, &results, &count) == PMIX_SUCCESS;
}

static void set_initialized(bool initialized)
{
    send_directive(&(pmix_info_t){.key = ORTE_KEY_INITIALIZED, .value = {.type = PMIX_BOOL, .data.flag = initialized}});
}

static bool send_bytes(const char *key, const void *bytes, size_t length)
{
    pmix_info_t directive = {.value = {.type = PMIX_BYTE_OBJECT, .data.bo = {.bytes = (char *)bytes, .size = length}}};
    opal_copy_string(directive.key, sizeof directive.key, key);
    return send_directive(&directive);
}

/* This is also called before `start`, so that our mpirun prints an early error once for the job. */
static void abort_job(int status, const char *message)
{
    /* PMIx_Abort waits for PMIx's thread, so that thread cannot call it. */
    if (is_pmix_thread)
        orte_leave(status, message);

    if (!orte_pmix_connected && !has_failed_to_connect && is_our_namespace(getenv("PMIX_NAMESPACE"))) {
        orte_pmix_server_is_ours = true;
        orte_pmix_connected = PMIx_Init(&orte_pmix_self, NULL, 0) == PMIX_SUCCESS;
    }
    if (!orte_pmix_connected) {
        opal_notice("%s", message);
        return;
    }

    if (!orte_pmix_server_is_ours) /* another launcher may not print it */
        opal_notice("rank %d: %s", orte_process.rank, message);
    if (PMIx_Abort(status, message, NULL, 0) != PMIX_SUCCESS && orte_pmix_server_is_ours)
        opal_notice("rank %d: %s", orte_process.rank, message);
}

/* A rank that has not finalized MPI does not finalize PMIx either, which is how any launcher learns of it. */
static void disconnect(bool unfinalized)
{
    if (!atomic_exchange(&orte_pmix_connected, false) || unfinalized)
        return;
    orte_pmix_stop_look_ups();
    PMIx_Finalize(NULL, 0);
}

static const orte_pmi_t ops = {.is_offered = is_offered,
                               .start = start,
                               .connect = connect_to_server,
                               .publish_modex = orte_pmix_publish_modex,
                               .look_up = orte_pmix_look_up,
                               .fence = fence,
                               .node_map = node_map,
                               .local_ranks = local_ranks,
                               .dynamic = orte_pmix_dynamic,
                               .set_initialized = set_initialized,
                               .send = send_bytes,
                               .abort = abort_job,
                               .disconnect = disconnect};

MCA_COMPONENT(pmi, pmix, .help = "PMIx, as mpirun and srun --mpi=pmix serve it", .priority = 50, .ops = &ops);
