/*
 * Finds the descendants of ranks that have left their process groups, as `timeout` and `setsid` make them do. A signal
 * to a rank's group misses those, and there are two other ways to them:
 *
 *   - The daemon is a subreaper, so such a process becomes the daemon's child when its own parent ends.
 *   - It inherits a mark in its environment, which still works after the daemon has been killed.
 */
#include "orte/daemon/internal.h"

#include "opal/util/system.h"
#include "orte/util/procfs.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#if OPAL_HAVE_PRCTL
#include <sys/prctl.h>
#endif

char orte_descendant_mark[40];

/* The children that we had before any job, such as the `tee` of a shell's >(tee log). They are not ours to kill. */
static pid_t *inherited;
static size_t inherited_count;

/* It spares us from reading /proc in the usual case, where the ranks have left nothing behind. */
static bool has_children(void)
{
    siginfo_t child;
    return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* The master of ssh's multiplexed connections does not count, since other logins may be using it. */
static bool is_our_child(pid_t pid)
{
    orte_procfs_stat_t process;
    if (!orte_procfs_stat(pid, &process) || process.parent != getpid())
        return false;
    return !orte_agents_used || strcmp(process.name, "ssh") != 0;
}

/* Lists our children, and returns how many. The caller frees the array. */
static size_t list_children(pid_t **children)
{
    *children = NULL;
    size_t process_count = has_children() ? orte_procfs_list(children) : 0;
    size_t count = 0;
    for (size_t i = 0; i < process_count; i++) {
        if (is_our_child((*children)[i])) {
            (*children)[count] = (*children)[i];
            count++;
        }
    }
    return count;
}

void orte_orphans_adopt(void)
{
    uint64_t random;
    opal_random(&random, sizeof random);
    snprintf(orte_descendant_mark, sizeof orte_descendant_mark, "OPALINE_DAEMON=%" PRIx64, random);

#if OPAL_HAVE_PRCTL
    prctl(PR_SET_CHILD_SUBREAPER, 1);
#endif
    inherited_count = list_children(&inherited);
}

static bool is_inherited(pid_t pid)
{
    for (size_t i = 0; i < inherited_count; i++)
        if (inherited[i] == pid)
            return true;
    return false;
}

/* Returns whether it has killed any. */
static bool kill_children(bool spare_detached)
{
    bool has_killed = false;
    pid_t *children;
    size_t count = list_children(&children);
    for (size_t i = 0; i < count; i++) {
        pid_t pid = children[i];
        bool is_spared = is_inherited(pid) || (spare_detached && getsid(pid) != getsid(0));
        if (!is_spared && kill(pid, SIGKILL) == 0) {
            waitpid(pid, NULL, 0);
            has_killed = true;
        }
    }
    free(children);
    return has_killed;
}

/* The children of each process that we kill become ours, so this repeats until none is left. */
void orte_orphans_kill(bool spare_detached)
{
    while (kill_children(spare_detached))
        continue;
}

static bool is_marked(pid_t pid)
{
    opal_strings_t environment = {0};
    orte_procfs_strings(pid, "environ", &environment);
    bool marked = false;
    for (size_t i = 0; i < environment.count && !marked; i++)
        marked = strcmp(environment.items[i], orte_descendant_mark) == 0;
    opal_strings_free(&environment);
    return marked;
}

bool orte_kill_marked(void)
{
    bool has_killed = false;
    pid_t *pids;
    size_t count = orte_procfs_list(&pids);
    for (size_t i = 0; i < count; i++)
        if (is_marked(pids[i]) && kill(pids[i], SIGKILL) == 0)
            has_killed = true;
    free(pids);
    return has_killed;
}

pid_t orte_find_stopped(int *number)
{
    pid_t group = 0;
    *number = 0;
    pid_t *pids;
    size_t count = orte_procfs_list(&pids);
    for (size_t i = 0; i < count; i++) {
        orte_procfs_stat_t process;
        if (!orte_procfs_stat(pids[i], &process) || process.state != 'T' || process.session != getsid(0))
            continue;

        /* SIGSTOP does not come from a terminal. If the kernel does not name the signal, we assume a read. */
        if (process.stop_signal != SIGSTOP && is_marked(process.pid)) {
            group = process.group;
            *number = process.stop_signal ? process.stop_signal : SIGTTIN;
        }
    }
    free(pids);
    return group;
}
