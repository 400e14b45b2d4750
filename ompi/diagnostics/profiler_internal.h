/* What the files of the profiler share. Times are in nanoseconds, and moments are those of opal_now. */
#ifndef OMPI_DIAGNOSTICS_PROFILER_INTERNAL_H
#define OMPI_DIAGNOSTICS_PROFILER_INTERNAL_H

#include "ompi/diagnostics/profiler.h"
#include "ompi/diagnostics/report.h"
#include "opal/util/map.h"
#include "orte/protocol/profile.h"

#include <pthread.h>

/* Guards all of the profiler's tables. No other lock is taken under it, except those of malloc. */
extern pthread_mutex_t ompi_profiler_mutex;

/* Adding this to a moment gives the nanoseconds since the Unix epoch. It is constant once the profiler has started. */
extern uint64_t ompi_profiler_clock_offset;

/* The calls of one MPI function from one source location. It is never freed, and the first four fields are constant. */
typedef struct {
    const char *call, *location;
    orte_activity_t activity;
    bool is_active_target; /* It synchronizes with other members of its window, which must call MPI too. */

    uint64_t calls, time, bytes;
    uint64_t waited_time;    /* the part of `time` in calls that could not go on at once */
    uint64_t computed_time;  /* outside MPI, since the thread's call before */
    uint64_t unsampled_time; /* the part of `time` that no callers have been given yet */
    opal_map_t callers;
} ompi_profiler_site_t;

/* A part of a call's wait during which the same thing was awaited. */
typedef struct {
    const ompi_operation_t *operation; /* It may be NULL. */
    orte_awaited_t awaited;
} ompi_profiler_wait_t;

/* A thread's outermost call, while that is being profiled. */
typedef struct {
    const ompi_call_t *call; /* It is NULL at other times. */
    uint64_t began, ended;   /* the implementation */

    /* Other threads read these under the mutex while it is linked, which is from the call's begin to its leave. */
    opal_link_t link;
    int thread; /* Threads are numbered from 1, in the order of their first calls. */
    ompi_profiler_site_t *site;
    uint64_t entered;
    bool has_waited;
    ompi_profiler_wait_t wait; /* the present one, and after the call's end the one that counts */

    /* These belong to profiler_waits.c. */
    ompi_profiler_wait_t chosen;
    uint64_t wait_began, longest_wait;
    int request_index;
    bool is_for_message; /* `wait` is for a point-to-point message. */
} ompi_profiled_call_t;

extern _Thread_local ompi_profiled_call_t ompi_profiled_call;

/* profiler.c. Returns false, and writes nothing, if the final profile has been written and no call has come since. */
bool ompi_profiler_write(ompi_report_t *report, bool is_final);

/* profiler_waits.c. Only the last needs the mutex. When `leave` returns, `wait` says whom the call has waited for. */
void ompi_profiler_waits_start(void);
void ompi_profiler_waits_begin(ompi_profiled_call_t *profiled);
void ompi_profiler_waits_end(ompi_profiled_call_t *profiled);
void ompi_profiler_waits_leave(ompi_profiled_call_t *profiled, bool has_result);
void ompi_profiler_write_groups(ompi_report_t *report);

/* profiler_timeline.c. The caller holds the mutex. */
typedef struct {
    struct ompi_timeline_column *columns;
    int column_count;
    int shift;      /* A column is 1 << shift wide. */
    uint64_t first; /* the first column's start since the Unix epoch, divided by that */
} ompi_timeline_t;

/* Starts a timeline at that moment. A copy is freed by freeing its columns. */
void ompi_timeline_reset(ompi_timeline_t *timeline, uint64_t moment);
ompi_timeline_t ompi_timeline_copy(const ompi_timeline_t *timeline);
void ompi_timeline_extend(ompi_timeline_t *timeline, uint64_t moment);
void ompi_timeline_add_activity(ompi_timeline_t *timeline, uint64_t from, uint64_t to, orte_activity_t activity);
/* The wait has taken that much time, spread evenly between the two moments. */
void ompi_timeline_add_wait(ompi_timeline_t *timeline, uint64_t from, uint64_t to, uint64_t time,
                            orte_awaited_t awaited);
void ompi_timeline_write(const ompi_timeline_t *timeline, ompi_report_t *report);

/* profiler_trace.c. The first needs the mutex, and the second takes it. */
void ompi_profiler_trace_call(const ompi_profiled_call_t *profiled, uint64_t left, bool is_fruitless);
void ompi_profiler_send_trace(void);

/* profiler_sender.c. */
void ompi_profiler_sender_start(void);

#endif
