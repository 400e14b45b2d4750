/*
 * Writes trace.json in the Trace Event Format, which Perfetto opens. Each rank is a process, and each call a complete
 * event. Events go to the file as they arrive. After each batch the JSON is closed, and the next writes over that end,
 * so the file is whole whenever this process is killed between two batches.
 */
#include "orte/diagnostics/profile.h"

#include "opal/util/report.h"
#include "orte/diagnostics/diagnostics.h"
#include "orte/diagnostics/text.h"

#include <errno.h>
#include <inttypes.h>

#define ENDING "\n]}\n"

/* Viewers drop negative times. So times count from well before the start of the first rank that reports. */
#define HEAD_START_NS UINT64_C(1000000000000)

typedef struct {
    uint64_t thread, start, time, calls, bytes;
    int awaited_rank;
    const char *call, *location;
} event_t;

static struct {
    uint64_t origin;
    char *path; /* It is NULL until a rank has sent a part of a trace. */
    FILE *file;
    int error;
    int size;
    uint64_t *thread_counts; /* by rank: how many of its threads have been named */
    uint64_t event_count, omitted_calls;
} trace;

static void open_trace(uint64_t start)
{
    trace.origin = start - HEAD_START_NS;
    trace.size = orte_diag_launcher->size();
    trace.thread_counts = opal_alloc((size_t)trace.size, sizeof *trace.thread_counts);
    trace.path = opal_format("%s/trace.json", orte_diag_config.profile_directory);
    trace.file = fopen(trace.path, "we");
    if (trace.file)
        fputs("{\"displayTimeUnit\": \"ns\", \"traceEvents\": [", trace.file);
    else
        trace.error = errno;
}

/* Viewers take the id 0 for the kernel's idle task, and want each thread's id to be unique in the whole trace. */
static void start_event(const char *separator, const char *phase, int rank, uint64_t thread)
{
    fprintf(trace.file, "%s\n{\"ph\":\"%s\",\"pid\":%d,\"tid\":%" PRIu64 ",\"name\":", separator, phase, rank + 1,
            (thread - 1) * (uint64_t)trace.size + (uint64_t)rank + 1);
}

static void name_threads(int rank, const char *host, uint64_t thread)
{
    if (!trace.thread_counts[rank]) {
        char *name = opal_format("rank %d on %s", rank, host);
        start_event(trace.event_count ? "," : "", "M", rank, 1);
        fputs("\"process_name\",\"args\":{\"name\":", trace.file);
        orte_profile_write_string(trace.file, name);
        fputs("}}", trace.file);
        free(name);

        start_event(",", "M", rank, 1);
        fprintf(trace.file, "\"process_sort_index\",\"args\":{\"sort_index\":%d}}", rank);
    }

    while (trace.thread_counts[rank] < thread) {
        trace.thread_counts[rank]++;
        start_event(",", "M", rank, trace.thread_counts[rank]);
        fprintf(trace.file, "\"thread_name\",\"args\":{\"name\":\"thread %" PRIu64 "\"}}", trace.thread_counts[rank]);
    }
}

static void write_microseconds(const char *key, uint64_t nanoseconds)
{
    fprintf(trace.file, ",\"%s\":%" PRIu64 ".%03d", key, nanoseconds / 1000, (int)(nanoseconds % 1000));
}

static void write_event(int rank, const orte_profile_report_t *report, const event_t *event)
{
    name_threads(rank, report->host, event->thread);
    start_event(",", "X", rank, event->thread);
    orte_profile_write_string(trace.file, event->call);

    write_microseconds("ts", event->start - OPAL_MIN(trace.origin, report->start));
    write_microseconds("dur", event->time);

    fputs(",\"args\":{\"place\":", trace.file);
    orte_profile_write_string(trace.file, event->location);
    if (event->calls > 1)
        fprintf(trace.file, ",\"calls\":%" PRIu64, event->calls);
    if (event->bytes)
        fprintf(trace.file, ",\"bytes\":%" PRIu64, event->bytes);
    if (event->awaited_rank >= 0)
        fprintf(trace.file, ",\"peer\":%d", event->awaited_rank);
    fputs("}}", trace.file);
    trace.event_count++;
}

static void end_batch(void)
{
    fputs(ENDING, trace.file);
    bool is_written = fflush(trace.file) == 0 && !ferror(trace.file);
    if (!is_written || fseeko(trace.file, -(off_t)strlen(ENDING), SEEK_CUR) != 0)
        trace.error = errno;
}

void orte_profile_trace_take(int rank, const orte_profile_report_t *report, const char *type, char *line)
{
    if (!trace.path)
        open_trace(report->start);
    if (trace.error)
        return;
    if (!strcmp(type, "omitted")) {
        trace.omitted_calls += orte_diag_take_number(&line);
        end_batch();
        return;
    }

    event_t event;
    event.thread = orte_diag_take_number(&line);
    event.start = orte_diag_take_number(&line);
    event.time = orte_diag_take_number(&line);
    event.calls = orte_diag_take_number(&line);
    event.bytes = orte_diag_take_number(&line);
    event.awaited_rank = orte_awaited_rank((orte_awaited_t)orte_diag_take_number(&line));
    event.call = orte_diag_take_field(&line);
    event.location = orte_diag_take_field(&line);
    write_event(rank, report, &event);
}

static void write_if_unfinished_call(int rank, const orte_profile_report_t *report, char *line)
{
    if (strcmp(orte_diag_take_field(&line), "inside") != 0)
        return;

    event_t event = {.awaited_rank = -1};
    event.thread = orte_diag_take_number(&line);
    event.time = orte_diag_take_number(&line);
    event.start = report->start + report->wall_time - event.time;
    event.call = orte_diag_take_field(&line);
    event.location = orte_diag_take_field(&line);
    write_event(rank, report, &event);
}

static void write_unfinished_calls(const orte_profile_t *profile)
{
    for (int rank = 0; rank < profile->size; rank++) {
        const orte_profile_report_t *report = &profile->reports[rank];
        for (size_t i = 0; profile->ranks[rank].inside && i < report->lines.count; i++) {
            char *line = opal_strdup(report->lines.items[i]);
            write_if_unfinished_call(rank, report, line);
            free(line);
        }
    }
    end_batch();
}

int orte_profile_trace_finish(const orte_profile_t *profile, FILE *summary)
{
    if (!trace.path)
        return OPAL_SUCCESS;
    if (!trace.error)
        write_unfinished_calls(profile);
    if (trace.file && fclose(trace.file) != 0 && !trace.error)
        trace.error = errno;
    if (trace.error)
        return opal_fail("cannot write %s: %s", trace.path, strerror(trace.error));

    fprintf(summary, "  trace:        %s, with %" PRIu64 " events", trace.path, trace.event_count);
    if (trace.omitted_calls)
        fprintf(summary, "; %" PRIu64 " later calls were past the limit, watch_trace_events", trace.omitted_calls);
    fputc('\n', summary);
    return OPAL_SUCCESS;
}
