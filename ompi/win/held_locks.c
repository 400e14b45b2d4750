/* Keeps the set of windows, so that a hang query can learn which locks this process holds. */
#include "ompi/diagnostics/blockers.h"
#include "ompi/diagnostics/window_locks.h"
#include "ompi/win/lock.h"
#include "opal/util/map.h"

#include <inttypes.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static opal_map_t windows; /* by address */

static void report_locks(ompi_report_t *report, const ompi_win_t *win, bool exclusive)
{
    ompi_blockers_t targets;
    ompi_blockers_open(&targets);
    OMPI_WIN_FOREACH_MEMBER(member, win)
    {
        if (member->state == (exclusive ? OMPI_TARGET_LOCKED_EXCLUSIVE : OMPI_TARGET_LOCKED_SHARED))
            ompi_blockers_add_peer(&targets, win->comm, member->rank);
    }
    ompi_blockers_close(&targets);

    if (targets.ranks_length)
        fprintf(report->stream, "holds\t%" PRIu64 "\t%d\t%s\n", win->comm->context, exclusive, targets.ranks);
    free(targets.ranks);
}

static void report_held_locks(ompi_report_t *report)
{
    pthread_mutex_lock(&mutex);
    OPAL_MAP_FOREACH (entry, &windows) {
        report_locks(report, entry->value, true);
        report_locks(report, entry->value, false);
    }
    pthread_mutex_unlock(&mutex);
}

void ompi_win_show_locks(ompi_win_t *win, bool shows)
{
    ompi_held_locks_hook = report_held_locks;
    pthread_mutex_lock(&mutex);
    opal_map_put(&windows, (uintptr_t)win, shows ? win : NULL);
    pthread_mutex_unlock(&mutex);
}
