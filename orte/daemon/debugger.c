/*
 * A node's side of debugging the first job; orte/hnp/debugger.h has the whole. It tells the HNP which process each rank
 * is, holds the ranks in MPI_Init if asked to, and says whether a debugger has attached to them.
 *
 * A rank may be a script or another wrapper, and a debugger wants the MPI program behind that. So each program says who
 * it is as it starts MPI, and the list goes to the HNP once all have done so. If they take long, or use no MPI, the
 * HNP gets the processes that we have started meanwhile.
 */
#include "orte/daemon/internal.h"

#include "orte/tree/combine.h"
#include "orte/util/procfs.h"

enum { EARLY_LIST_MS = 1000 };

typedef struct {
    pid_t pid;               /* of its MPI program, or 0 until one has started */
    char *executable;        /* of that program */
    uint64_t switches;       /* its context switches at the last query that found it stopped by a debugger */
    pmix_info_cbfunc_t held; /* Lets it go on. It is NULL unless the rank is being held. */
    void *held_argument;
} process_t;

/* What a program has said of itself, on its way from PMIx's thread to the loop. */
typedef struct {
    opal_name_t name;
    process_t process;
} arrival_t;

static process_t *processes; /* by local rank */
static int arrivals;
static bool holds_ranks;

static pid_t pid_of(const orte_child_t *child)
{
    bool is_known = child->local->job->id == ORTE_FIRST_JOB && processes && processes[child->local_rank].pid;
    return is_known ? processes[child->local_rank].pid : child->pid;
}

static const char *executable_of(const orte_child_t *child)
{
    const orte_app_t *app = &child->local->job->apps[child->app];
    if (processes && processes[child->local_rank].executable)
        return processes[child->local_rank].executable;
    return app->path ? app->path : app->argv.items[0];
}

static void send_list(const orte_local_job_t *local)
{
    orte_message_t *list = orte_numbers(ORTE_CONTRIBUTION, ORTE_PARENT, &orte_tree.node, 1);
    for (int first = 0, end = 0; first < local->child_count; first = end) {
        const char *executable = executable_of(&local->children[first]);
        while (end < local->child_count && !strcmp(executable_of(&local->children[end]), executable))
            end++;

        orte_put_string(list, executable);
        orte_put_int(list, end - first);
        for (int i = first; i < end; i++)
            orte_put_int(list, pid_of(&local->children[i]));
    }

    orte_contribute(&(orte_contribution_t){.kind = ORTE_FOR_PROCESSES,
                                           .job = ORTE_FIRST_JOB,
                                           .is_from_all = true,
                                           .key = "",
                                           .data = list->bytes,
                                           .length = list->length});
    orte_message_free(list);
}

/* While the ranks are held, the HNP takes a list to mean that they have all arrived. */
static void send_early_list(void *unused OPAL_UNUSED)
{
    const orte_local_job_t *local = orte_local_job(ORTE_FIRST_JOB);
    if (local && local->running > 0 && arrivals < local->child_count && !holds_ranks)
        send_list(local);
}

void orte_debugger_ranks_started(const orte_local_job_t *local)
{
    if (local->job->id == ORTE_FIRST_JOB)
        orte_later(EARLY_LIST_MS, send_early_list, NULL);
}

void orte_debugger_repeat(void)
{
    const orte_local_job_t *local = orte_local_job(ORTE_FIRST_JOB);
    if (local && (arrivals >= local->child_count || !holds_ranks))
        send_list(local);
}

static void let_go(process_t *process)
{
    if (process->held)
        process->held(PMIX_SUCCESS, NULL, 0, process->held_argument, NULL, NULL);
    process->held = NULL;
}

static void take_arrival(const orte_child_t *child, process_t arrived)
{
    const orte_local_job_t *local = child->local;
    if (!processes)
        processes = opal_alloc((size_t)local->child_count, sizeof *processes);

    /* The id of a process in a PID namespace of its own means something else here. */
    if (!orte_procfs_descends_from(arrived.pid, child->pid))
        arrived.pid = child->pid;

    process_t *process = &processes[child->local_rank];
    let_go(process);
    free(process->executable);
    *process = arrived;

    /* A script may run several programs in turn. */
    arrivals++;
    if (arrivals % local->child_count == 0)
        send_list(local);
    if (!holds_ranks)
        let_go(process);
}

static void on_arrival(void *argument)
{
    arrival_t *arrival = argument;
    const orte_child_t *child = orte_child_named(arrival->name);
    if (child && child->local->job->id == ORTE_FIRST_JOB) {
        take_arrival(child, arrival->process);
    } else {
        let_go(&arrival->process);
        free(arrival->process.executable);
    }
    free(arrival);
}

void orte_debugger_note_process(const orte_child_t *child, const char *bytes, size_t length, pmix_info_cbfunc_t done,
                                void *argument)
{
    char *text = opal_format("%.*s", (int)length, bytes);
    char *path;
    pid_t pid = (pid_t)strtol(text, &path, 10);

    arrival_t *arrival = opal_alloc(1, sizeof *arrival);
    *arrival =
        (arrival_t){.name = orte_child_name(child), .process = {.pid = pid, .held = done, .held_argument = argument}};
    if (*path == ' ')
        arrival->process.executable = opal_strdup(path + 1);
    free(text);
    orte_later(0, on_arrival, arrival);
}

static void on_hold(orte_message_t *message)
{
    holds_ranks = orte_get_int(message) != 0;
    const orte_local_job_t *local = orte_local_job(ORTE_FIRST_JOB);
    for (int i = 0; !holds_ranks && local && processes && i < local->child_count; i++)
        let_go(&processes[i]);
}

/* A tracer such as strace stops a process all the time, so a stop counts only if the last query has seen it too. */
static void on_query(orte_message_t *message OPAL_UNUSED)
{
    const orte_local_job_t *local = orte_local_job(ORTE_FIRST_JOB);
    if (!local)
        return;
    if (!processes)
        processes = opal_alloc((size_t)local->child_count, sizeof *processes);

    bool is_attached = false;
    bool is_stopped = false;
    for (int i = 0; i < local->child_count; i++) {
        orte_procfs_tracing_t tracing = orte_procfs_tracing(pid_of(&local->children[i]));
        is_attached |= tracing.is_traced;
        is_stopped |= tracing.is_stopped && tracing.switches == processes[i].switches;
        processes[i].switches = tracing.switches;
    }
    if (is_attached)
        ORTE_SEND_NUMBERS(ORTE_DEBUGGER_FOUND, ORTE_HNP, is_stopped);
}

static void on_request(orte_message_t *message)
{
    int request = orte_get_int(message);
    const orte_local_job_t *local = orte_local_job(orte_get_int(message));
    int rank = orte_get_int(message);
    const orte_child_t *child = local ? orte_local_job_child(local, rank) : NULL;

    bool is_debugged = child && orte_procfs_tracing(pid_of(child)).is_traced;
    orte_message_t *reply = orte_numbers(ORTE_REPLY, message->source, &request, 1);
    orte_put_int(reply, is_debugged ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND);
    orte_put_bytes(reply, NULL, 0);
    orte_send(reply);
}

void orte_debugger_start(void)
{
    orte_tree_on(ORTE_HOLD, on_hold);
    orte_tree_on(ORTE_DEBUGGER_QUERY, on_query);
    orte_tree_on(ORTE_DEBUGGER_REQUEST, on_request);
}
