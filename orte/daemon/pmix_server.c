/*
 * The node's PMIx server: its start, the registration of jobs, and what it learns about the ranks.
 *
 * PMIx calls each on_ function on its own thread. Those functions touch only a rank's atomic state, or hold
 * orte_local_jobs_lock, and tell the HNP by a message. The `object` that they get is the rank's orte_child_t.
 */
#include "orte/daemon/internal.h"

#include "opal/util/report.h"
#include "opal/util/threads.h"
#include "orte/job/topology.h"
#include "orte/protocol/protocol.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pmix.h>
#include <unistd.h>

/* A rank's own exit says more than its broken connection, and follows at once unless a script wraps the rank. */
enum { DISCONNECT_DELAY_MS = 300 };

/* Returns NULL unless the process is a rank of this node. The caller is on the loop, or holds orte_local_jobs_lock. */
static orte_child_t *child_of(const pmix_proc_t *proc)
{
    const orte_local_job_t *local = orte_local_job_named(proc->nspace);
    return local ? orte_local_job_child(local, (int)proc->rank) : NULL;
}

static orte_message_t *message_about(const orte_child_t *child, orte_message_type_t type)
{
    return orte_numbers(type, ORTE_HNP, (int[]){child->local->job->id, child->rank}, 2);
}

void orte_report_aborted(const orte_child_t *child, int status, const char *message)
{
    orte_message_t *report = message_about(child, ORTE_RANK_ABORTED);
    orte_put_int(report, status);
    orte_put_string(report, message);
    orte_send(report);
}

static pmix_status_t on_connected(const pmix_proc_t *proc OPAL_UNUSED, void *object, pmix_op_cbfunc_t done OPAL_UNUSED,
                                  void *argument OPAL_UNUSED)
{
    orte_report_started(object, ORTE_BY_PMIX);
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t on_finalized(const pmix_proc_t *proc OPAL_UNUSED, void *object, pmix_op_cbfunc_t done OPAL_UNUSED,
                                  void *argument OPAL_UNUSED)
{
    ((orte_child_t *)object)->state = ORTE_RANK_FINALIZED;
    return PMIX_OPERATION_SUCCEEDED;
}

/* The rank gets no answer: it waits until it is ended with the others, so its exit cannot overtake its message. */
static pmix_status_t on_abort(const pmix_proc_t *proc OPAL_UNUSED, void *object, int status, const char message[],
                              pmix_proc_t procs[] OPAL_UNUSED, size_t count OPAL_UNUSED,
                              pmix_op_cbfunc_t done OPAL_UNUSED, void *argument OPAL_UNUSED)
{
    orte_report_aborted(object, status, message ? message : "aborted");
    return PMIX_SUCCESS;
}

static void forward_report(const orte_child_t *child, const char *bytes, size_t length)
{
    orte_message_t *message = message_about(child, ORTE_RANK_REPORT);
    orte_put_bytes(message, bytes, length);
    orte_send(message);
}

static bool take_bytes(const orte_child_t *child, const pmix_value_t *value,
                       void (*take)(const orte_child_t *, const char *, size_t))
{
    if (value->type != PMIX_BYTE_OBJECT)
        return false;
    take(child, value->data.bo.bytes, value->data.bo.size);
    return true;
}

/* Carries out a directive of orte/protocol/protocol.h, and returns whether it has succeeded. */
static bool obey(orte_child_t *child, const pmix_info_t *directive)
{
    if (PMIX_CHECK_KEY(directive, ORTE_KEY_INITIALIZED)) {
        child->state = PMIX_INFO_TRUE(directive) ? ORTE_RANK_INITIALIZED : ORTE_RANK_FINALIZED;
        return true;
    }
    if (PMIX_CHECK_KEY(directive, ORTE_KEY_FT_REQUEST))
        return take_bytes(child, &directive->value, orte_ft_take_request);
    if (PMIX_CHECK_KEY(directive, ORTE_KEY_REPORT))
        return take_bytes(child, &directive->value, forward_report);
    return PMIX_CHECK_KEY(directive, ORTE_KEY_ONE_HOST) && child->local->job->has_one_host;
}

static void release_result(void *result)
{
    PMIX_INFO_DESTRUCT((pmix_info_t *)result);
    free(result);
}

static pmix_status_t take_process(const pmix_proc_t *requester, const pmix_value_t *value, pmix_info_cbfunc_t done,
                                  void *argument)
{
    pthread_mutex_lock(&orte_local_jobs_lock);
    const orte_child_t *child = value->type == PMIX_BYTE_OBJECT ? child_of(requester) : NULL;
    if (child)
        orte_debugger_note_process(child, value->data.bo.bytes, value->data.bo.size, done, argument);
    pthread_mutex_unlock(&orte_local_jobs_lock);
    return child ? PMIX_SUCCESS : PMIX_ERR_NOT_SUPPORTED;
}

static pmix_status_t on_job_control(const pmix_proc_t *requester, const pmix_proc_t targets[] OPAL_UNUSED,
                                    size_t target_count OPAL_UNUSED, const pmix_info_t directives[], size_t count,
                                    pmix_info_cbfunc_t done, void *argument)
{
    if (count == 1 && PMIX_CHECK_KEY(&directives[0], ORTE_KEY_SPAWN_ERROR)) {
        pmix_info_t *result = opal_alloc(1, sizeof *result);
        char *why = orte_spawn_failure(requester);
        PMIx_Info_load(result, ORTE_KEY_SPAWN_ERROR, why, PMIX_STRING);
        free(why);
        done(PMIX_SUCCESS, result, 1, argument, release_result, result);
        return PMIX_SUCCESS;
    }

    if (count == 1 && PMIX_CHECK_KEY(&directives[0], ORTE_KEY_PROCESS))
        return take_process(requester, &directives[0].value, done, argument);
    if (count == 1 && PMIX_CHECK_KEY(&directives[0], ORTE_KEY_IS_DEBUGGED)) {
        pmix_proc_t peer;
        PMIX_LOAD_PROCID(&peer, requester->nspace, directives[0].value.data.uint32);
        return orte_ask_if_debugged(&peer, done, argument);
    }

    pthread_mutex_lock(&orte_local_jobs_lock);
    orte_child_t *child = child_of(requester);
    bool obeyed = child && count == 1 && obey(child, &directives[0]);
    pthread_mutex_unlock(&orte_local_jobs_lock);

    if (obeyed)
        done(PMIX_SUCCESS, NULL, 0, argument, NULL, NULL);
    return obeyed ? PMIX_SUCCESS : PMIX_ERR_NOT_SUPPORTED;
}

static void report_if_still_running(void *proc)
{
    const orte_child_t *child = child_of(proc);
    if (child && child->pid && child->state == ORTE_RANK_INITIALIZED)
        orte_send(message_about(child, ORTE_RANK_VANISHED));
    free(proc);
}

static void note_disconnection(const pmix_proc_t *proc)
{
    if (!proc)
        return;
    pmix_proc_t *copy = opal_alloc(1, sizeof *copy);
    *copy = *proc;
    orte_later(DISCONNECT_DELAY_MS, report_if_still_running, copy);
}

void orte_report_disconnected(const orte_child_t *child)
{
    pmix_proc_t proc;
    PMIX_LOAD_PROCID(&proc, child->local->job->name, (pmix_rank_t)child->rank);
    note_disconnection(&proc);
}

/* PMIx gathers the losses of a short time into one event. The first is its source, and the others are among its items.
 */
static void on_lost_connection(size_t handler OPAL_UNUSED, pmix_status_t status OPAL_UNUSED, const pmix_proc_t *source,
                               pmix_info_t info[], size_t count, pmix_info_t *results OPAL_UNUSED,
                               size_t result_count OPAL_UNUSED, pmix_event_notification_cbfunc_fn_t done,
                               void *argument)
{
    for (size_t i = 0; i < count; i++)
        if (info[i].value.type == PMIX_PROC)
            note_disconnection(info[i].value.data.proc);
    note_disconnection(source);

    if (done)
        done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, argument);
}

static int check_status(const char *call, pmix_status_t status)
{
    if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED)
        return OPAL_SUCCESS;
    bool lacks_memory = status == PMIX_ERR_NOMEM || status == PMIX_ERR_OUT_OF_RESOURCE;
    return opal_fail("%s failed (%s)%s", call, PMIx_Error_string(status),
                     lacks_memory ? "; the launcher is out of memory, so raise ulimit -v" : "");
}

static bool listens_on_loopback(int fd)
{
    int listens;
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) != 0 || !listens)
        return false;
    struct sockaddr_in address = {0};
    if (getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0)
        return false;
    return address.sin_family == AF_INET && address.sin_addr.s_addr == htonl(INADDR_LOOPBACK);
}

/*
 * PMIx reads the hello of a new connection on its one thread, with no time limit, so a port scan would stop the job.
 * We have the kernel hold a connection back until it has sent something, and time out a hello that stops halfway. A
 * rank's hello comes in one piece. Accepted sockets inherit both settings from the listener.
 *
 * PMIx does not show its listener, so we search the descriptors that it may have opened.
 */
static void protect_listener(int first_descriptor)
{
    enum { DESCRIPTORS = 64, SILENT_SECONDS = 3600, HALFWAY_MICROSECONDS = 100000 };
    for (int fd = first_descriptor; fd >= 0 && fd < first_descriptor + DESCRIPTORS; fd++) {
        if (!listens_on_loopback(fd))
            continue;
#ifdef TCP_DEFER_ACCEPT
        struct timeval timeout = {.tv_usec = HALFWAY_MICROSECONDS};
        if (setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){SILENT_SECONDS}, sizeof(int)) == 0)
            setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
#endif
    }
}

static int start_server(void)
{
    static pmix_server_module_t module = {.client_connected = on_connected,
                                          .client_finalized = on_finalized,
                                          .abort = on_abort,
                                          .job_control = on_job_control};
    orte_requests_start(&module);

    /* PMIx gets our topology, so that it does not discover its own. */
    static pmix_topology_t topology = {.source = "hwloc"};
    topology.topology = orte_topology();
    pmix_info_t info[4] = {[3] = {.key = PMIX_TOPOLOGY2, .value = {.type = PMIX_TOPO, .data.topo = &topology}}};
    PMIx_Info_load(&info[0], PMIX_SERVER_TOOL_SUPPORT, &(bool){false}, PMIX_BOOL);
    PMIx_Info_load(&info[1], PMIX_HOSTNAME, orte_tree.name, PMIX_STRING);
    PMIx_Info_load(&info[2], PMIX_HOSTNAME_KEEP_FQDN, &(bool){true}, PMIX_BOOL);

    /* The other stores keep files, whose names would reveal the job's secret name. Munge would need its daemon. */
    setenv("PMIX_MCA_gds", "hash", 1);
    setenv("PMIX_MCA_psec", "native", 1);
    setenv("PMIX_MCA_pmix_event_caching_window", "0", 0);

    orte_resources_release_reserve();
    int first_free = dup(STDERR_FILENO);
    close(first_free);
    opal_thread_defaults_t saved;
    opal_threads_begin(&saved);
    pmix_status_t status = PMIx_server_init(&module, info, OPAL_COUNT_OF(info));
    opal_threads_end(&saved);
    PMIX_INFO_DESTRUCT(&info[1]);
    if (status != PMIX_SUCCESS)
        return opal_fail("cannot start the PMIx server (%s); it needs the loopback interface to be up, and room for a "
                         "thread under ulimit -u and ulimit -v",
                         PMIx_Error_string(status));

    static pmix_status_t lost = PMIX_ERR_LOST_CONNECTION;
    protect_listener(first_free);
    PMIx_Register_event_handler(&lost, 1, NULL, 0, on_lost_connection, NULL, NULL);
    return OPAL_SUCCESS;
}

int orte_server_register(orte_local_job_t *local)
{
    static bool started;
    if (!started && (orte_resources_check_memory() != OPAL_SUCCESS || start_server() != OPAL_SUCCESS))
        return OPAL_ERROR;
    started = true;
    local->registered = true;

    pmix_proc_t proc;
    PMIX_LOAD_PROCID(&proc, local->job->name, 0);
    pmix_data_array_t info;
    orte_pmix_job_info(local, &info);
    pmix_status_t status =
        PMIx_server_register_nspace(proc.nspace, local->child_count, info.array, info.size, NULL, NULL);
    PMIx_Data_array_destruct(&info);
    if (check_status("PMIx_server_register_nspace", status) != OPAL_SUCCESS)
        return OPAL_ERROR;

    for (int i = 0; i < local->child_count; i++) {
        proc.rank = (pmix_rank_t)local->children[i].rank;
        status = PMIx_server_register_client(&proc, getuid(), getgid(), &local->children[i], NULL, NULL);
        if (check_status("PMIx_server_register_client", status) != OPAL_SUCCESS)
            return OPAL_ERROR;
    }
    orte_daemon_log("job %d is registered with the PMIx server", local->job->id);
    return OPAL_SUCCESS;
}

void orte_server_deregister(const orte_local_job_t *local)
{
    pmix_proc_t proc;
    PMIX_LOAD_PROCID(&proc, local->job->name, 0);
    if (local->registered)
        PMIx_server_deregister_nspace(proc.nspace, NULL, NULL);
}

int orte_server_environment(const orte_child_t *child, opal_strings_t *environment)
{
    pmix_proc_t proc;
    char **entries = NULL;
    PMIX_LOAD_PROCID(&proc, child->local->job->name, (pmix_rank_t)child->rank);
    int rc = check_status("PMIx_server_setup_fork", PMIx_server_setup_fork(&proc, &entries));
    for (char **entry = entries; entry && *entry; entry++)
        opal_strings_take(environment, *entry);
    free(entries);

    opal_strings_take(environment, opal_strdup("PMIX_MCA_gds=hash"));
    opal_strings_take(environment, opal_strdup("PMIX_MCA_psec=native"));
    return rc;
}

/* The items of an event for ranks. */
enum { ITEM_RANKS, ITEM_NO_CACHE, ITEM_PAYLOAD, ITEM_COUNT };

static void release_event(pmix_status_t status OPAL_UNUSED, void *argument)
{
    pmix_info_t *info = argument;
    PMIX_INFO_DESTRUCT(&info[ITEM_RANKS]);
    PMIX_INFO_DESTRUCT(&info[ITEM_PAYLOAD]);
    free(info);
}

void orte_server_notify(const orte_local_job_t *local, pmix_rank_t rank, const char *key, const void *value,
                        pmix_data_type_t type)
{
    if (!local || !local->registered || local->done)
        return;

    pmix_proc_t ranks;
    PMIX_LOAD_PROCID(&ranks, local->job->name, rank);
    pmix_info_t *info = opal_alloc(ITEM_COUNT, sizeof *info);
    PMIx_Info_load(&info[ITEM_RANKS], PMIX_EVENT_CUSTOM_RANGE, &ranks, PMIX_PROC);
    PMIx_Info_load(&info[ITEM_NO_CACHE], PMIX_EVENT_DO_NOT_CACHE, NULL, PMIX_BOOL);
    PMIx_Info_load(&info[ITEM_PAYLOAD], key, value, type);

    pmix_status_t status =
        PMIx_Notify_event(ORTE_EVENT_FROM_HNP, NULL, PMIX_RANGE_CUSTOM, info, ITEM_COUNT, release_event, info);
    if (status != PMIX_SUCCESS)
        release_event(status, info);
}

void orte_on_hang_query(orte_message_t *message)
{
    const orte_local_job_t *local = orte_local_job(orte_get_int(message));
    uint32_t query = (uint32_t)orte_get_int(message);
    if (query == ORTE_QUERY_REPORT_DONE)
        orte_signals_note_report();
    orte_server_notify(local, PMIX_RANK_WILDCARD, ORTE_KEY_HANG_QUERY, &query, PMIX_UINT32);
}
