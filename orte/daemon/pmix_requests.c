/*
 * Serves the calls of PMIx that this node cannot answer alone. PMIx makes each call on its own thread, and gives us a
 * callback. We keep that as a request, send a message, and run the callback on the loop when the reply comes.
 *
 *   call                          message                            goes to           reply
 *   fence                         a contribution                     the HNP           FENCE_ENDED
 *   direct modex                  MODEX_REQUEST                      the rank's node   REPLY
 *   spawn                         SPAWN                              the HNP           REPLY
 *   publish, lookup, unpublish    PUBLISH, LOOK_UP, UNPUBLISH        the HNP           REPLY
 *   whether a rank is debugged    DEBUGGER_REQUEST                   the rank's node   REPLY
 *
 * A REPLY names its request by a number. FENCE_ENDED goes to many nodes, so it names the participants instead, and
 * fences with the same participants end in the order in which they began.
 */
#include "orte/daemon/internal.h"

#include "orte/protocol/protocol.h"
#include "orte/tree/combine.h"
#include "orte/tree/job_message.h"

#include <pmix.h>

/* Any negative rank stands for all ranks of a job. There are two, so that the two protocols' fences never match. */
enum { ALL_BY_PMIX = -1, ALL_BY_PMI1 = -2 };

typedef struct {
    opal_link_t link;
    int id;
    pmix_proc_t proc;     /* who asks, or whose modex is wanted */
    char *text;           /* a fence's participants, a published name, or why a spawn has failed */
    size_t length;        /* of the participants */
    orte_message_t *data; /* of a fence; it only serves as a buffer */

    /* One of these five is set, and is called with the argument. */
    pmix_modex_cbfunc_t modex;
    pmix_spawn_cbfunc_t spawned;
    pmix_lookup_cbfunc_t found;
    pmix_info_cbfunc_t answered;
    pmix_op_cbfunc_t done;
    void *argument;
} request_t;

#define REQUEST(item) OPAL_CONTAINER_OF(item, request_t, link)

/* The lock guards the three lists. It comes before orte_local_jobs_lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static opal_link_t requests = {&requests, &requests};
static opal_link_t fences = {&fences, &fences};
static opal_link_t failed_spawns = {&failed_spawns, &failed_spawns}; /* until the rank asks for the reason */

/* Appends a copy of the request, and returns the copy's id. */
static int keep(opal_link_t *list, const request_t *request)
{
    static unsigned last_id;
    request_t *copy = opal_alloc(1, sizeof *copy);
    *copy = *request;

    pthread_mutex_lock(&lock);
    last_id++;
    int id = (int)last_id;
    copy->id = id;
    opal_list_append(list, &copy->link);
    pthread_mutex_unlock(&lock);
    return id;
}

static bool same_id(const request_t *a, const request_t *b)
{
    return a->id == b->id;
}

static bool same_participants(const request_t *a, const request_t *b)
{
    return a->length == b->length && memcmp(a->text, b->text, a->length) == 0;
}

static bool same_process(const request_t *a, const request_t *b)
{
    return PMIX_CHECK_PROCID(&a->proc, &b->proc);
}

/* Removes the oldest request that matches `wanted`, and copies it over `wanted`. Returns false if there is none. */
static bool take(opal_link_t *list, bool (*matches)(const request_t *, const request_t *), request_t *wanted)
{
    request_t *found = NULL;
    pthread_mutex_lock(&lock);
    OPAL_LIST_FOREACH (link, list) {
        if (matches(REQUEST(link), wanted)) {
            found = REQUEST(link);
            opal_list_remove(link);
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    if (!found)
        return false;

    *wanted = *found;
    free(found);
    return true;
}

/* Keeps the request, and returns a message whose first field is the request's id. */
static orte_message_t *begin_request(orte_message_type_t type, int target, const request_t *request)
{
    int id = keep(&requests, request);
    return orte_numbers(type, target, &id, 1);
}

/* The id of the job of one rank or of all its ranks. It is 0 if that job has no rank on this node, or no such rank. */
static int job_of(const pmix_proc_t *proc)
{
    pthread_mutex_lock(&orte_local_jobs_lock);
    const orte_local_job_t *local = orte_local_job_named(proc->nspace);
    bool exists = local && (proc->rank == PMIX_RANK_WILDCARD || proc->rank < (pmix_rank_t)local->job->size);
    int id = exists ? local->job->id : 0;
    pthread_mutex_unlock(&orte_local_jobs_lock);
    return id;
}

/* Gives the job and the node of one rank, or returns false if we know no such rank. */
static bool locate_rank(const pmix_proc_t *proc, int *job, int *node)
{
    pthread_mutex_lock(&orte_local_jobs_lock);
    const orte_local_job_t *local = orte_local_job_named(proc->nspace);
    bool exists = local && proc->rank < (pmix_rank_t)local->job->size;
    if (exists) {
        *job = local->job->id;
        *node = orte_layout_node_of(&local->job->layout, (int)proc->rank);
    }
    pthread_mutex_unlock(&orte_local_jobs_lock);
    return exists;
}

/* PMIx uses the data after the callback has returned, so it gets a copy, which it frees. */
static void give_data(const request_t *request, pmix_status_t status, const char *bytes, size_t length)
{
    char *copy = NULL;
    if (length > 0) {
        copy = opal_alloc(length, 1);
        memcpy(copy, bytes, length);
    }
    request->modex(status, copy, length, request->argument, free, copy);
}

static void contribute(const request_t *fence)
{
    /* A fence of all ranks of one job has a single pair. */
    orte_message_t participants = {.bytes = fence->text, .length = fence->length};
    bool is_one_pair = participants.length == 2 * sizeof(int32_t);
    int job = is_one_pair ? orte_get_int(&participants) : 0;
    bool is_whole_job = is_one_pair && orte_get_int(&participants) < 0;

    orte_contribute(&(orte_contribution_t){.kind = ORTE_FOR_FENCE,
                                           .job = job,
                                           .is_from_all = is_whole_job,
                                           .key = fence->text,
                                           .key_length = fence->length,
                                           .data = fence->data->bytes,
                                           .length = fence->data->length});
}

/* It runs on the loop, so that a new epoch cannot begin between its two steps, and have the fence counted twice. */
static void enter_fence(void *fence)
{
    orte_daemon_log("the ranks on this node have reached a fence");
    keep(&fences, fence);
    contribute(fence);
    free(fence);
}

/* The participants are packed in a message that is never sent, and which this takes over. */
static void reach_fence(orte_message_t *participants, const char *data, size_t length, pmix_modex_cbfunc_t done,
                        void *argument)
{
    request_t *fence = opal_alloc(1, sizeof *fence);
    *fence =
        (request_t){.text = participants->bytes, .length = participants->length, .modex = done, .argument = argument};
    free(participants);
    fence->data = orte_message(ORTE_CONTRIBUTION, ORTE_PARENT);
    opal_copy(orte_put_room(fence->data, length), data, length);
    orte_later(0, enter_fence, fence);
}

void orte_fence_for_pmi1(int job, const char *data, size_t length, pmix_modex_cbfunc_t done, void *argument)
{
    orte_message_t *participants = orte_numbers(ORTE_CONTRIBUTION, ORTE_PARENT, (int[]){job, ALL_BY_PMI1}, 2);
    reach_fence(participants, data, length, done, argument);
}

/* Unlike all else that PMIx passes to us, `data` is ours to free, whatever we answer. */
static pmix_status_t on_fence(const pmix_proc_t procs[], size_t count, const pmix_info_t info[] OPAL_UNUSED,
                              size_t info_count OPAL_UNUSED, char *data, size_t length, pmix_modex_cbfunc_t done,
                              void *argument)
{
    orte_message_t *participants = orte_message(ORTE_CONTRIBUTION, ORTE_PARENT);
    for (size_t i = 0; i < count; i++) {
        int job = job_of(&procs[i]);
        if (job == 0) {
            orte_message_free(participants);
            free(data);
            return PMIX_ERR_NOT_SUPPORTED;
        }
        orte_put_int(participants, job);
        orte_put_int(participants, procs[i].rank == PMIX_RANK_WILDCARD ? ALL_BY_PMIX : (int)procs[i].rank);
    }

    reach_fence(participants, data, length, done, argument);
    free(data);
    return PMIX_SUCCESS;
}

static void on_fence_ended(orte_message_t *message)
{
    request_t fence = {0};
    fence.text = (char *)orte_get_bytes(message, &fence.length);
    size_t length;
    const char *data = orte_get_bytes(message, &length);
    if (!take(&fences, same_participants, &fence))
        return;

    orte_daemon_log("the fence has ended");
    give_data(&fence, PMIX_SUCCESS, data, length);
    free(fence.text);
    orte_message_free(fence.data);
}

static pmix_status_t on_direct_modex(const pmix_proc_t *proc, const pmix_info_t info[] OPAL_UNUSED,
                                     size_t count OPAL_UNUSED, pmix_modex_cbfunc_t done, void *argument)
{
    int job, node;
    if (!locate_rank(proc, &job, &node))
        return PMIX_ERR_NOT_FOUND;

    orte_daemon_log("asking node %d for the modex of rank %u", node, proc->rank);
    int id = keep(&requests, &(request_t){.proc = *proc, .modex = done, .argument = argument});
    ORTE_SEND_NUMBERS(ORTE_MODEX_REQUEST, node, id, job, (int)proc->rank);
    return PMIX_SUCCESS;
}

pmix_status_t orte_ask_if_debugged(const pmix_proc_t *peer, pmix_info_cbfunc_t done, void *argument)
{
    int job, node;
    if (!locate_rank(peer, &job, &node))
        return PMIX_ERR_NOT_FOUND;

    int id = keep(&requests, &(request_t){.proc = *peer, .answered = done, .argument = argument});
    ORTE_SEND_NUMBERS(ORTE_DEBUGGER_REQUEST, node, id, job, (int)peer->rank);
    return PMIX_SUCCESS;
}

void orte_requests_repeat_look_ups(void)
{
    pthread_mutex_lock(&lock);
    OPAL_LIST_FOREACH (link, &requests) {
        const request_t *request = REQUEST(link);
        int job, node;
        orte_message_type_t type = request->modex ? ORTE_MODEX_REQUEST : ORTE_DEBUGGER_REQUEST;
        if ((request->modex || request->answered) && locate_rank(&request->proc, &job, &node))
            ORTE_SEND_NUMBERS(type, node, request->id, job, (int)request->proc.rank);
    }
    pthread_mutex_unlock(&lock);
}

void orte_requests_repeat_fences(void)
{
    pthread_mutex_lock(&lock);
    OPAL_LIST_FOREACH (link, &fences)
        contribute(REQUEST(link));
    pthread_mutex_unlock(&lock);
}

static void send_modex(pmix_status_t status, char *data, size_t length, void *reply)
{
    orte_put_int(reply, status);
    orte_put_bytes(reply, data, length);
    orte_send(reply);
}

/* Another node wants the modex of one of our ranks. PMIx holds the request until that rank has published. */
static void on_modex_request(orte_message_t *message)
{
    int request = orte_get_int(message);
    const orte_local_job_t *local = orte_local_job(orte_get_int(message));
    pmix_rank_t rank = (pmix_rank_t)orte_get_int(message);
    orte_message_t *reply = orte_numbers(ORTE_REPLY, message->source, &request, 1);

    pmix_status_t status = PMIX_ERR_NOT_FOUND;
    if (local) {
        pmix_proc_t proc;
        PMIX_LOAD_PROCID(&proc, local->job->name, rank);
        status = PMIx_server_dmodex_request(&proc, send_modex, reply);
    }
    if (status != PMIX_SUCCESS)
        send_modex(status, NULL, 0, reply);
}

static const char *string_in(const pmix_info_t info[], size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (PMIX_CHECK_KEY(&info[i], key) && info[i].value.type == PMIX_STRING)
            return info[i].value.data.string;
    return NULL;
}

static void add_app(orte_job_t *job, const pmix_app_t *given)
{
    orte_app_t *app = orte_job_add_app(job);
    *app = (orte_app_t){.count = given->maxprocs,
                        .origin = opal_strdup_or_null(given->cwd),
                        .directory = opal_strdup_or_null(string_in(given->info, given->ninfo, PMIX_WDIR)),
                        .search_first = opal_strdup_or_null(string_in(given->info, given->ninfo, ORTE_KEY_PATH)),
                        .host_list = opal_strdup_or_null(string_in(given->info, given->ninfo, PMIX_HOST)),
                        .hostfile = opal_strdup_or_null(string_in(given->info, given->ninfo, PMIX_HOSTFILE))};

    opal_strings_take(&app->argv, opal_strdup(given->cmd ? given->cmd : ""));
    for (size_t i = 1; given->argv && given->argv[0] && given->argv[i]; i++)
        opal_strings_take(&app->argv, opal_strdup(given->argv[i]));
    for (char **entry = given->env; entry && *entry; entry++)
        opal_strings_take(&app->environment, opal_strdup(*entry));
}

static pmix_status_t on_spawn(const pmix_proc_t *proc, const pmix_info_t info[], size_t count, const pmix_app_t apps[],
                              size_t app_count, pmix_spawn_cbfunc_t done, void *argument)
{
    orte_job_t *job = orte_job_new();
    for (size_t i = 0; i < app_count; i++)
        add_app(job, &apps[i]);

    orte_message_t *message =
        begin_request(ORTE_SPAWN, ORTE_HNP, &(request_t){.proc = *proc, .spawned = done, .argument = argument});
    orte_put_string(message, string_in(info, count, PMIX_MAPBY));
    orte_put_string(message, string_in(info, count, PMIX_RANKBY));
    orte_put_string(message, string_in(info, count, PMIX_BINDTO));
    orte_job_pack(message, job);
    orte_job_free(job);
    orte_send(message);
    return PMIX_SUCCESS;
}

char *orte_spawn_failure(const pmix_proc_t *proc)
{
    request_t failure = {.proc = *proc};
    return take(&failed_spawns, same_process, &failure) ? failure.text : opal_strdup("the launcher gave no reason");
}

/* We take one string in each call. The other items are PMIx's own directives, whose keys start with "pmix". */
static pmix_status_t on_publish(const pmix_proc_t *proc, const pmix_info_t info[], size_t count, pmix_op_cbfunc_t done,
                                void *argument)
{
    const pmix_info_t *item = NULL;
    int items = 0;
    for (size_t i = 0; i < count; i++) {
        if (strncmp(info[i].key, "pmix", strlen("pmix")) != 0) {
            item = &info[i];
            items++;
        }
    }
    if (items != 1 || item->value.type != PMIX_STRING)
        return PMIX_ERR_NOT_SUPPORTED;

    orte_message_t *message = begin_request(ORTE_PUBLISH, ORTE_HNP, &(request_t){.done = done, .argument = argument});
    orte_put_string(message, item->key);
    orte_put_string(message, item->value.data.string ? item->value.data.string : "");
    orte_put_int(message, job_of(proc));
    orte_send(message);
    return PMIX_SUCCESS;
}

/* We take one name in each call. */
static pmix_status_t ask_about(orte_message_type_t type, char **keys, request_t *request)
{
    if (!keys || !keys[0] || keys[1])
        return PMIX_ERR_NOT_SUPPORTED;
    request->text = opal_strdup(keys[0]);
    orte_message_t *message = begin_request(type, ORTE_HNP, request);
    orte_put_string(message, keys[0]);
    orte_send(message);
    return PMIX_SUCCESS;
}

static pmix_status_t on_lookup(const pmix_proc_t *proc, char **keys, const pmix_info_t info[] OPAL_UNUSED,
                               size_t count OPAL_UNUSED, pmix_lookup_cbfunc_t done, void *argument)
{
    return ask_about(ORTE_LOOK_UP, keys, &(request_t){.proc = *proc, .found = done, .argument = argument});
}

static pmix_status_t on_unpublish(const pmix_proc_t *proc OPAL_UNUSED, char **keys,
                                  const pmix_info_t info[] OPAL_UNUSED, size_t count OPAL_UNUSED, pmix_op_cbfunc_t done,
                                  void *argument)
{
    return ask_about(ORTE_UNPUBLISH, keys, &(request_t){.done = done, .argument = argument});
}

static void finish_spawn(const request_t *request, pmix_status_t status, const char *name_or_error)
{
    if (status != PMIX_SUCCESS)
        keep(&failed_spawns, &(request_t){.proc = request->proc, .text = opal_strdup(name_or_error)});

    pmix_nspace_t name;
    PMIX_LOAD_NSPACE(name, status == PMIX_SUCCESS ? name_or_error : "");
    request->spawned(status, name, request->argument);
}

static void finish_lookup(const request_t *request, pmix_status_t status, const char *value)
{
    if (status != PMIX_SUCCESS) {
        request->found(status, NULL, 0, request->argument);
        return;
    }

    pmix_pdata_t data = {.proc = request->proc, .value = {.type = PMIX_STRING, .data.string = (char *)value}};
    PMIX_LOAD_KEY(data.key, request->text);
    request->found(status, &data, 1, request->argument);
}

/* The bytes of every reply but a modex are a string. A request that was repeated may get two replies. */
static void on_reply(orte_message_t *message)
{
    request_t request = {.id = orte_get_int(message)};
    pmix_status_t status = orte_get_int(message);
    size_t length;
    const char *bytes = orte_get_bytes(message, &length);
    if (!take(&requests, same_id, &request))
        return;

    if (request.modex) {
        give_data(&request, status, bytes, length);
    } else if (request.spawned) {
        finish_spawn(&request, status, bytes);
    } else if (request.found) {
        finish_lookup(&request, status, bytes);
    } else if (request.answered) {
        request.answered(status, NULL, 0, request.argument, NULL, NULL);
    } else {
        request.done(status, request.argument);
    }
    free(request.text);
}

void orte_requests_start(pmix_server_module_t *module)
{
    module->fence_nb = on_fence;
    module->direct_modex = on_direct_modex;
    module->spawn = on_spawn;
    module->publish = on_publish;
    module->lookup = on_lookup;
    module->unpublish = on_unpublish;

    orte_tree_on(ORTE_FENCE_ENDED, on_fence_ended);
    orte_tree_on(ORTE_MODEX_REQUEST, on_modex_request);
    orte_tree_on(ORTE_REPLY, on_reply);
}
