/* Starts, signals and reaps the node's ranks. Each leads a process group, which holds whatever it starts. */
#include "orte/daemon/internal.h"

#include "opal/util/report.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { GRACE_MS = 500 };

orte_daemon_t orte_daemon;

static int running;
static bool finished;
static pid_t *groups; /* by local rank; 0 once known to be empty */

/* A group's id is not reused while it has members, so it is safe to signal for as long as each signal finds some. */
static void signal_group(int local_rank, int number)
{
    if (groups[local_rank] && kill(-groups[local_rank], number) != 0) {
        orte_guardian_note(-groups[local_rank]);
        groups[local_rank] = 0;
    }
}

void orte_daemon_signal(int number)
{
    for (int i = 0; i < orte_daemon.child_count; i++)
        signal_group(i, number);
}

static void finish(void)
{
    finished = true;
    orte_daemon_signal(SIGKILL);
    orte_guardian_dismiss();
    orte_strays_end();
    orte_streams_close();
    orte_daemon.events->finished();
}

static void reap(evutil_socket_t number OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (int i = 0; i < orte_daemon.child_count; i++) {
            orte_child_t *child = &orte_daemon.children[i];
            if (child->pid == pid) {
                child->pid = 0;
                running--;
                orte_daemon.events->exited(child->rank, status, child->state);
            }
            if (!child->pid)
                signal_group(i, 0);
        }
    }
    if (!running && !finished)
        finish();
}

static void use_force(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    orte_daemon_signal(SIGKILL);
    for (int i = 0; i < orte_daemon.child_count; i++)
        if (orte_daemon.children[i].pid) /* it may have left its group */
            kill(orte_daemon.children[i].pid, SIGKILL);
}

void orte_daemon_terminate(int number)
{
    struct timeval grace = orte_milliseconds(GRACE_MS);
    orte_daemon_signal(number);
    orte_daemon_signal(SIGCONT);
    event_base_once(orte_daemon.loop, -1, EV_TIMEOUT, use_force, NULL, &grace);
}

static int start_child(int local_rank, hwloc_topology_t topology, bool crowded)
{
    orte_child_t *child = &orte_daemon.children[local_rank];
    int descriptors[3] = {child->rank == 0 ? orte_input_open() : open("/dev/null", O_RDONLY | O_CLOEXEC), -1, -1};
    for (int sink = STDOUT_FILENO, ends[2]; sink <= STDERR_FILENO && descriptors[sink - 1] >= 0; sink++) {
        if (pipe2(ends, O_CLOEXEC) == 0) {
            orte_stream_open(ends[0], sink);
            descriptors[sink] = ends[1];
        }
    }
    pid_t pid = descriptors[STDERR_FILENO] >= 0
                    ? orte_spawn(child, descriptors, topology, crowded)
                    : opal_fail("cannot open pipes for rank %d: %s; raise ulimit -n", child->rank, strerror(errno));
    for (int i = 0; i < 3; i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    if (pid < 0)
        return OPAL_ERROR;
    child->pid = groups[local_rank] = pid;
    orte_guardian_note(pid);
    running++;
    return OPAL_SUCCESS;
}

int orte_daemon_launch(struct event_base *loop, const orte_job_t *job, int node, const orte_events_t *events)
{
    int count = job->nodes[node].rank_count;
    orte_daemon = (orte_daemon_t){.loop = loop,
                                  .job = job,
                                  .events = events,
                                  .node = node,
                                  .child_count = count,
                                  .children = opal_alloc((size_t)count, sizeof(orte_child_t))};
    groups = opal_alloc((size_t)count, sizeof *groups);
    for (int rank = 0; rank < job->size; rank++)
        if (job->ranks[rank].node == node)
            orte_daemon.children[job->ranks[rank].local_rank].rank = rank;

    struct event *on_child = evsignal_new(loop, SIGCHLD, reap, NULL);
    event_add(on_child, NULL);
    event_active(on_child, EV_SIGNAL, 1); /* finishes even if no child starts */
    orte_spawn_prepare();

    hwloc_topology_t topology = orte_topology();
    if (!topology || orte_server_start(topology) != OPAL_SUCCESS)
        return OPAL_ERROR;
    bool crowded = orte_is_crowded(topology, count);
    for (int i = 0; i < count; i++)
        if (start_child(i, topology, crowded) != OPAL_SUCCESS)
            return OPAL_ERROR;
    return OPAL_SUCCESS;
}
