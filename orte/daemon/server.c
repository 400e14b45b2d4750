/* The node's PMIx server. Its calls come on PMIx's thread, and are posted to the loop. */
#include "orte/daemon/internal.h"

#include "opal/util/report.h"
#include "orte/runtime/protocol.h"

#include <pmix.h>
#include <pmix_server.h>
#include <signal.h>
#include <stdio.h>

/* A rank's own exit says more than its broken connection, and follows at once unless a script wraps the rank. */
enum { VANISH_DELAY_MS = 300 };

typedef struct {
    enum { STARTED_MPI, ABORTED, DISCONNECTED } what;
    orte_child_t *child;
    int code;
    char *message;
} news_t;

static void tell(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *argument)
{
    news_t *news = argument;
    if (news->what == STARTED_MPI)
        orte_daemon.events->started_mpi(news->child->rank);
    else if (news->what == ABORTED)
        orte_daemon.events->aborted(news->child->rank, news->code, news->message);
    else if (news->child->pid && news->child->state == ORTE_RANK_ENGAGED)
        orte_daemon.events->vanished(news->child->rank);
    free(news->message);
    free(news);
}

static void post(news_t news, int delay_ms)
{
    struct timeval delay = orte_milliseconds(delay_ms);
    news_t *copy = opal_alloc(1, sizeof *copy);
    *copy = news;
    event_base_once(orte_daemon.loop, -1, EV_TIMEOUT, tell, copy, &delay);
}

static orte_child_t *child_of(const pmix_proc_t *proc)
{
    const orte_job_t *job = orte_daemon.job;
    bool ours = proc && PMIX_CHECK_NSPACE(proc->nspace, job->name) && proc->rank < (pmix_rank_t)job->size &&
                job->ranks[proc->rank].node == orte_daemon.node;
    return ours ? &orte_daemon.children[job->ranks[proc->rank].local_rank] : NULL;
}

static pmix_status_t on_connected(const pmix_proc_t *proc OPAL_UNUSED, void *object, pmix_op_cbfunc_t done OPAL_UNUSED,
                                  void *argument OPAL_UNUSED)
{
    orte_child_t *child = object;
    child->state = ORTE_RANK_ENGAGED;
    post((news_t){.what = STARTED_MPI, .child = child}, 0);
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t on_finalized(const pmix_proc_t *proc OPAL_UNUSED, void *object, pmix_op_cbfunc_t done OPAL_UNUSED,
                                  void *argument OPAL_UNUSED)
{
    ((orte_child_t *)object)->state = ORTE_RANK_RELEASED;
    return PMIX_OPERATION_SUCCEEDED;
}

/* The rank gets no answer: it waits until it is ended with the others, so its exit cannot overtake its message. */
static pmix_status_t on_abort(const pmix_proc_t *proc OPAL_UNUSED, void *object, int status, const char message[],
                              pmix_proc_t procs[] OPAL_UNUSED, size_t count OPAL_UNUSED,
                              pmix_op_cbfunc_t done OPAL_UNUSED, void *argument OPAL_UNUSED)
{
    post(
        (news_t){
            .what = ABORTED, .child = object, .code = status, .message = opal_strdup(message ? message : "aborted")},
        0);
    return PMIX_SUCCESS;
}

static pmix_status_t on_job_control(const pmix_proc_t *requester, const pmix_proc_t targets[] OPAL_UNUSED,
                                    size_t target_count OPAL_UNUSED, const pmix_info_t directives[], size_t count,
                                    pmix_info_cbfunc_t done, void *argument)
{
    orte_child_t *child = child_of(requester);
    if (!child || count != 1 || !PMIX_CHECK_KEY(&directives[0], ORTE_KEY_ENGAGED))
        return PMIX_ERR_NOT_SUPPORTED;
    child->state = PMIX_INFO_TRUE(&directives[0]) ? ORTE_RANK_ENGAGED : ORTE_RANK_RELEASED;
    done(PMIX_SUCCESS, NULL, 0, argument, NULL, NULL);
    return PMIX_SUCCESS;
}

/* PMIx gathers the losses of a short time into one event, with the later ones among its items. */
static void on_lost_connection(size_t handler OPAL_UNUSED, pmix_status_t status OPAL_UNUSED, const pmix_proc_t *source,
                               pmix_info_t info[], size_t count, pmix_info_t *results OPAL_UNUSED,
                               size_t result_count OPAL_UNUSED, pmix_event_notification_cbfunc_fn_t done,
                               void *argument)
{
    for (size_t i = 0; i <= count; i++) {
        orte_child_t *child = child_of(i == count                        ? source
                                       : info[i].value.type == PMIX_PROC ? info[i].value.data.proc
                                                                         : NULL);
        if (child)
            post((news_t){.what = DISCONNECTED, .child = child}, VANISH_DELAY_MS);
    }
    if (done)
        done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, argument);
}

static int failed(const char *call, pmix_status_t status)
{
    if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED)
        return OPAL_SUCCESS;
    return opal_fail("%s failed (%s)", call, PMIx_Error_string(status));
}

static void add_number(void *list, const char *key, int number)
{
    uint32_t value = (uint32_t)number;
    PMIx_Info_list_add(list, key, &value, PMIX_UINT32);
}

/* Ends the inner list. */
static void add_list(void *list, const char *key, void *inner)
{
    pmix_data_array_t array;
    PMIx_Info_list_convert(inner, &array);
    PMIx_Info_list_add(list, key, &array, PMIX_DATA_ARRAY);
    PMIx_Data_array_destruct(&array);
    PMIx_Info_list_release(inner);
}

static void describe_node(void *list)
{
    char *peers;
    size_t length;
    FILE *text = open_memstream(&peers, &length);
    for (int i = 0; i < orte_daemon.child_count; i++)
        fprintf(text, "%s%d", i ? "," : "", orte_daemon.children[i].rank);
    fclose(text);
    void *node = PMIx_Info_list_start();
    PMIx_Info_list_add(node, PMIX_HOSTNAME, orte_daemon.job->nodes[orte_daemon.node].name, PMIX_STRING);
    add_number(node, PMIX_NODEID, orte_daemon.node);
    add_number(node, PMIX_LOCAL_SIZE, orte_daemon.child_count);
    PMIx_Info_list_add(node, PMIX_LOCAL_PEERS, peers, PMIX_STRING);
    add_list(list, PMIX_NODE_INFO_ARRAY, node);
    free(peers);
}

/* Every rank receives all of this, so it describes this node's ranks alone, and briefly. */
static int register_job(void)
{
    const orte_job_t *job = orte_daemon.job;
    void *list = PMIx_Info_list_start();
    add_number(list, PMIX_JOB_SIZE, job->size);
    add_number(list, PMIX_UNIV_SIZE, orte_job_universe_size(job));
    add_number(list, PMIX_NUM_NODES, job->node_count);
    describe_node(list);
    for (int i = 0; i < orte_daemon.child_count; i++) {
        pmix_rank_t rank = (pmix_rank_t)orte_daemon.children[i].rank;
        void *proc = PMIx_Info_list_start();
        PMIx_Info_list_add(proc, PMIX_RANK, &rank, PMIX_PROC_RANK);
        add_number(proc, PMIX_APPNUM, job->ranks[rank].app);
        add_number(proc, PMIX_NODEID, orte_daemon.node);
        PMIx_Info_list_add(proc, PMIX_HOSTNAME, job->nodes[orte_daemon.node].name, PMIX_STRING);
        add_list(list, PMIX_PROC_DATA, proc);
    }
    pmix_data_array_t array;
    pmix_proc_t proc;
    PMIX_LOAD_PROCID(&proc, job->name, 0);
    PMIx_Info_list_convert(list, &array);
    PMIx_Info_list_release(list);
    int rc = failed("PMIx_server_register_nspace", PMIx_server_register_nspace(proc.nspace, orte_daemon.child_count,
                                                                               array.array, array.size, NULL, NULL));
    PMIx_Data_array_destruct(&array);
    for (int i = 0; rc == OPAL_SUCCESS && i < orte_daemon.child_count; i++) {
        proc.rank = (pmix_rank_t)orte_daemon.children[i].rank;
        rc = failed("PMIx_server_register_client",
                    PMIx_server_register_client(&proc, getuid(), getgid(), &orte_daemon.children[i], NULL, NULL));
    }
    return rc;
}

int orte_server_start(hwloc_topology_t topology)
{
    static pmix_server_module_t module = {.client_connected = on_connected,
                                          .client_finalized = on_finalized,
                                          .abort = on_abort,
                                          .job_control = on_job_control};
    static pmix_topology_t described = {.source = "hwloc"};
    static pmix_status_t lost = PMIX_ERR_LOST_CONNECTION;
    const bool no = false;
    described.topology = topology;
    pmix_info_t info[3] = {[2] = {.key = PMIX_TOPOLOGY2, .value = {.type = PMIX_TOPO, .data.topo = &described}}};
    PMIx_Info_load(&info[0], PMIX_SERVER_TOOL_SUPPORT, &no, PMIX_BOOL);
    PMIx_Info_load(&info[1], PMIX_HOSTNAME, orte_daemon.job->nodes[orte_daemon.node].name, PMIX_STRING);

    /* The other stores keep files, whose names would give the job's away; munge would need its daemon. */
    setenv("PMIX_MCA_gds", "hash", 1);
    setenv("PMIX_MCA_psec", "native", 1);
    setenv("PMIX_MCA_pmix_event_caching_window", "0", 0);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pmix_status_t status = PMIx_server_init(&module, info, OPAL_COUNT_OF(info));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    PMIX_INFO_DESTRUCT(&info[1]);
    if (status != PMIX_SUCCESS)
        return opal_fail("cannot start the PMIx server (%s); it needs the loopback interface to be up",
                         PMIx_Error_string(status));
    PMIx_Register_event_handler(&lost, 1, NULL, 0, on_lost_connection, NULL, NULL);
    return register_job();
}

int orte_server_environment(int rank, opal_strings_t *environment)
{
    pmix_proc_t proc;
    char **entries = NULL;
    PMIX_LOAD_PROCID(&proc, orte_daemon.job->name, (pmix_rank_t)rank);
    int rc = failed("PMIx_server_setup_fork", PMIx_server_setup_fork(&proc, &entries));
    for (char **entry = entries; entry && *entry; entry++)
        opal_strings_take(environment, *entry);
    free(entries);
    opal_strings_take(environment, opal_strdup("PMIX_MCA_gds=hash"));
    opal_strings_take(environment, opal_strdup("PMIX_MCA_psec=native"));
    return rc;
}
