/* Keeps an event for each call until it is sent. Each rank has an equal share of the job's limit of events. */
#include "ompi/diagnostics/profiler_internal.h"

#include "ompi/diagnostics/internal.h"
#include "orte/process/process.h"
#include "orte/util/array.h"

#include <inttypes.h>

enum {
    EVENTS_PER_REPORT = 4096,
    POLL_GAP_NS = 10000, /* Fruitless polls from one site that follow each other this closely make one event. */
};

typedef struct {
    const ompi_profiler_site_t *site;
    uint64_t entered, left, calls, bytes;
    orte_awaited_t awaited;
    int thread;
} event_t;

/* The profiler's mutex guards it. */
static struct {
    event_t *events;
    int count;
    int64_t sent_count;
    uint64_t omitted_calls;
} trace;

/* The number in the whole trace of this thread's last event if that was a fruitless poll, and otherwise -1. */
static _Thread_local int64_t polling_event = -1;

/* Returns whether the call has become part of the thread's last event. */
static bool extend_polling(const ompi_profiled_call_t *profiled, uint64_t left)
{
    if (polling_event < trace.sent_count)
        return false;
    event_t *event = &trace.events[polling_event - trace.sent_count];
    if (event->site != profiled->site || profiled->entered - event->left > POLL_GAP_NS)
        return false;

    event->left = left;
    event->calls++;
    event->bytes += profiled->call->bytes;
    event->awaited = profiled->wait.awaited;
    return true;
}

void ompi_profiler_trace_call(const ompi_profiled_call_t *profiled, uint64_t left, bool is_fruitless)
{
    if (extend_polling(profiled, left)) {
        if (!is_fruitless)
            polling_event = -1;
        return;
    }

    int64_t number = trace.sent_count + trace.count;
    if (number >= OPAL_MAX(ompi_diagnostics_config.trace_events / orte_process.size, 1)) {
        trace.omitted_calls++;
        polling_event = -1;
        return;
    }

    trace.events = orte_array_make_room(trace.events, trace.count, sizeof(event_t));
    trace.events[trace.count] = (event_t){.site = profiled->site,
                                          .entered = profiled->entered,
                                          .left = left,
                                          .calls = 1,
                                          .bytes = profiled->call->bytes,
                                          .awaited = profiled->wait.awaited,
                                          .thread = profiled->thread};
    trace.count++;
    polling_event = is_fruitless ? number : -1;
}

static void write_event(ompi_report_t *report, const event_t *event)
{
    fprintf(report->stream, "event\t%d\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu32 "\t%s\t",
            event->thread, event->entered + ompi_profiler_clock_offset, event->left - event->entered, event->calls,
            event->bytes, event->awaited, event->site->call);
    ompi_report_end_line(report, "%s", event->site->location);
}

void ompi_profiler_send_trace(void)
{
    pthread_mutex_lock(&ompi_profiler_mutex);
    event_t *events = trace.events;
    int count = trace.count;
    uint64_t omitted_calls = trace.omitted_calls;
    trace.events = NULL;
    trace.count = 0;
    trace.sent_count += count;
    trace.omitted_calls = 0;
    pthread_mutex_unlock(&ompi_profiler_mutex);

    int next = 0;
    do {
        ompi_report_t report;
        ompi_report_open(&report);
        for (int end = OPAL_MIN(next + EVENTS_PER_REPORT, count); next < end; next++)
            write_event(&report, &events[next]);
        fprintf(report.stream, "omitted\t%" PRIu64 "\n", next < count ? 0 : omitted_calls);
        ompi_report_send(&report);
    } while (next < count);
    free(events);
}
