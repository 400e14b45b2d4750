/*
 * Starts the ranks of a job on this node.
 *
 * The daemon's loop must go on meanwhile, since it routes for the daemons below it, and a network file system can
 * take long to deliver a program. So a thread finds and reads the programs' files. Then only a few ranks at a time are
 * between their fork and their exec, and the end of each exec is an event, which starts the next rank.
 */
#include "orte/daemon/internal.h"

#include "opal/util/report.h"
#include "opal/util/system.h"
#include "opal/util/threads.h"
#include "orte/job/topology.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A shell exits with this if it cannot find a program. */
enum { STATUS_NOT_FOUND = 127 };

int (*orte_daemon_vet)(const orte_job_t *job);

void orte_report_failure(const orte_job_t *job, int status)
{
    orte_message_t *message = orte_numbers(ORTE_LAUNCH_FAILED, ORTE_HNP, (int[]){job->id, status}, 2);
    orte_put_string(message, opal_last_error());
    orte_send(message);
}

static void fail(orte_local_job_t *local, int status)
{
    orte_report_failure(local->job, status);
    local->unstarted = 0;
}

/* Opens a rank's standard streams in order, and stops at the first that fails. */
static bool open_streams(const orte_child_t *child, int streams[3])
{
    streams[STDIN_FILENO] = orte_input_open(child);
    if (streams[STDIN_FILENO] < 0)
        return false;
    streams[STDOUT_FILENO] = orte_output_open(child, STDOUT_FILENO);
    if (streams[STDOUT_FILENO] < 0)
        return false;

    if (child->local->job->merge_errors)
        streams[STDERR_FILENO] = fcntl(streams[STDOUT_FILENO], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    else
        streams[STDERR_FILENO] = orte_output_open(child, STDERR_FILENO);
    return streams[STDERR_FILENO] >= 0;
}

static int start_child(orte_child_t *child)
{
    int streams[3] = {-1, -1, -1};
    pid_t pid = open_streams(child, streams) ? orte_exec_rank(child, streams) : -1;

    /* drain.c knows a rank's descendants by the files that they hold. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && streams[fd] >= 0; fd++) {
        struct stat file;
        if (fstat(streams[fd], &file) == 0)
            child->streams[fd] = (orte_file_id_t){file.st_dev, file.st_ino};
        close(streams[fd]);
    }
    if (pid < 0)
        return OPAL_ERROR;

    child->local->execs++;
    orte_children_add(child, pid);
    return OPAL_SUCCESS;
}

static void on_singleton_gone(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *child)
{
    orte_children_note_exit(child, 0);
    orte_daemon_check_end();
}

/* Makes our parent the job's one rank; see ORTE_OPTION_ADOPT. Its exit shows as the end of our standard input. */
static int adopt_singleton(orte_child_t *child)
{
    opal_strings_t variables = {0};
    int rc = orte_server_environment(child, &variables);
    opal_strings_take(&variables, opal_strdup(""));
    for (size_t i = 0; rc == OPAL_SUCCESS && i < variables.count; i++)
        if (write(STDIN_FILENO, variables.items[i], strlen(variables.items[i]) + 1) < 0)
            rc = opal_fail("the process that was to be adopted is gone: %s", strerror(errno));
    opal_strings_free(&variables);
    if (rc != OPAL_SUCCESS)
        return rc;

    child->pid = getppid();
    child->local->running++;
    event_base_once(orte_tree.loop, STDIN_FILENO, EV_READ, on_singleton_gone, child, NULL);
    return OPAL_SUCCESS;
}

static void start_more(orte_local_job_t *local)
{
    while (local->unstarted > 0 && local->execs < ORTE_EXECS_MAX) {
        orte_child_t *child = &local->children[local->child_count - local->unstarted];
        local->unstarted--;
        int rc = local->job->adopted ? adopt_singleton(child) : start_child(child);
        if (rc != OPAL_SUCCESS)
            fail(local, EXIT_FAILURE);
        local->started_at = opal_now();
        if (local->unstarted == 0)
            orte_debugger_ranks_started(local);
    }

    if (local->unstarted == 0) {
        orte_input_resume();
        orte_children_finish_if_done(local);
    }
}

void orte_on_exec_ended(orte_child_t *child, int rc)
{
    child->local->execs--;
    child->has_failed_to_start = rc != OPAL_SUCCESS;
    if (child->has_failed_to_start)
        fail(child->local, EXIT_FAILURE);
    start_more(child->local);
}

typedef struct {
    orte_local_job_t *local;
    char *failure; /* NULL if all programs were found */
} search_t;

static void on_programs_located(void *argument)
{
    search_t *search = argument;
    orte_local_job_t *local = search->local;
    local->is_locating = false;
    if (search->failure) {
        opal_record_error("%s", search->failure);
        fail(local, STATUS_NOT_FOUND);
    }
    free(search->failure);
    free(search);

    start_more(local);
    orte_daemon_check_end();
}

/* Finds the file of each program that has a rank on this node. The loop leaves the programs alone meanwhile. */
static void *locate_programs(void *argument)
{
    search_t *search = argument;
    const orte_local_job_t *local = search->local;
    for (int i = 0; i < local->child_count && !search->failure; i++) {
        orte_app_t *app = &local->job->apps[local->children[i].app];
        if (app->path)
            continue;
        if (orte_app_locate(app, local->job) == OPAL_SUCCESS)
            app->linkage = orte_adapters_inspect(app->path);
        else
            search->failure = opal_strdup(opal_last_error());
    }
    orte_later(0, on_programs_located, search);
    return NULL;
}

/* The ranks of earlier jobs need processors too. */
static bool will_be_oversubscribed(void)
{
    int ranks = 0;
    OPAL_LIST_FOREACH (link, &orte_local_jobs)
        ranks += ORTE_LOCAL_JOB(link)->running + ORTE_LOCAL_JOB(link)->unstarted;
    return orte_is_oversubscribed(orte_topology(), opal_cpu_quota(), ranks);
}

/* It must be done before the next message is handled, which may be another node's request for a modex. */
static int prepare(orte_local_job_t *local)
{
    const orte_job_t *job = local->job;
    if (orte_daemon_vet && orte_daemon_vet(job) != OPAL_SUCCESS)
        return OPAL_ERROR;
    orte_daemon_log("job %d has %d of its %d ranks on this node", job->id, local->child_count, job->size);

    if (!orte_topology() || orte_server_register(local) != OPAL_SUCCESS ||
        orte_resources_check_descriptors(local) != OPAL_SUCCESS)
        return OPAL_ERROR;

    local->oversubscribed = will_be_oversubscribed();
    if (local->oversubscribed)
        orte_daemon_log("this node is oversubscribed");
    return OPAL_SUCCESS;
}

void orte_start_ranks(orte_local_job_t *local)
{
    local->unstarted = local->child_count;
    sigemptyset(&local->missed_signals);
    if (prepare(local) != OPAL_SUCCESS)
        fail(local, EXIT_FAILURE);
    if (local->unstarted == 0 || local->job->adopted) {
        start_more(local);
        return;
    }

    search_t *search = opal_alloc(1, sizeof *search);
    search->local = local;
    local->is_locating = true;
    if (opal_thread_start(locate_programs, search) != OPAL_SUCCESS)
        locate_programs(search);
}
