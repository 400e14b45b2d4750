/*
 * The lines of a rank's profile, in the form that reports.h describes. Times are in nanoseconds, and moments count from
 * the Unix epoch, so that the timelines of several hosts can be laid side by side.
 *
 * A rank sends its whole profile from time to time, and each one replaces the one before:
 *   profile FINAL START WALL MPI COLLECTIVE PAUSED OVERHEAD OVERSUBSCRIBED SHIFT HOST
 *                                     Starts it. FINAL is 1 if the rank has finalized MPI.
 *   site CALLS TIME BYTES WAITED COMPUTED CALL LOCATION
 *                                     COMPUTED is the time outside MPI that has led up to the calls.
 *   callers TIME FRAME...             That much of the last site's time was spent below these frames, innermost first.
 *   inside THREAD TIME CALL LOCATION  A thread has been in that call for so long, and still is. The sums include it.
 *   peer RANK MESSAGES BYTES WAITED
 *   size BITS MESSAGES                Counts the messages whose size has so many significant bits.
 *   group AWAITED                     The rank is a member of that group.
 *   column INDEX SHARE... [AWAITED SHARE]...
 *                                     The timeline from the moment INDEX << SHIFT up to the next. It has the share of
 *                                     each activity, and then of the longest waits. Columns come in order.
 *   end                               Ends it.
 *
 * These are sent once each, and only for a trace:
 *   event THREAD START TIME CALLS BYTES AWAITED CALL LOCATION
 *   omitted CALLS                     Ends a batch of events. So many more calls were past the limit of the trace.
 */
#ifndef ORTE_PROTOCOL_PROFILE_H
#define ORTE_PROTOCOL_PROFILE_H

#include "opal/util/base.h"

/* What a rank does when it does not compute. */
typedef enum {
    ORTE_IN_MESSAGES,
    ORTE_IN_COLLECTIVES,
    ORTE_IN_WINDOWS,
    ORTE_IN_FILES,
    ORTE_IN_OTHER_CALLS,
    ORTE_IN_PAUSE, /* MPI_Pcontrol has turned the profiler off. */
    ORTE_ACTIVITIES
} orte_activity_t;

/* The SHARE that stands for a whole column. */
enum { ORTE_WHOLE_COLUMN = 10000 };

/* Whom a call has waited for: 0 if that is not known, a rank plus 1, or the hash of a group with the top bit set. */
typedef uint32_t orte_awaited_t;
#define ORTE_AWAITED_GROUP UINT32_C(0x80000000)
/* The group of all ranks, whose members need not say that they are. */
#define ORTE_AWAITED_JOB ORTE_AWAITED_GROUP

/* Returns -1 unless it is a single rank. */
static inline int orte_awaited_rank(orte_awaited_t awaited)
{
    return awaited & ORTE_AWAITED_GROUP ? -1 : (int)awaited - 1;
}

/* The most columns of a timeline. A larger job has fewer, since one process holds the timelines of all ranks. */
static inline int orte_timeline_columns(int job_size)
{
    enum { FEWEST = 32, MOST = 512, CELLS = 256 * 1024 };
    return OPAL_MAX(OPAL_MIN(CELLS / job_size, MOST), FEWEST);
}

#endif
