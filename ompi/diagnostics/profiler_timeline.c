/*
 * A rank's timeline has a fixed number of columns. When the run outgrows them, their width doubles and neighbours
 * merge. A column starts at a multiple of its width since the Unix epoch, so the columns of all ranks line up.
 */
#include "ompi/diagnostics/profiler_internal.h"

#include "orte/process/process.h"

#include <inttypes.h>

enum { FIRST_SHIFT = 14, WAITS_MAX = 8, DENSITY_ONE = 1 << 12 };

typedef struct {
    orte_awaited_t awaited;
    uint64_t time;
    uint64_t weight; /* the time, and that of the waits that this one has displaced */
} wait_t;

typedef struct ompi_timeline_column {
    uint64_t times[ORTE_ACTIVITIES];
    wait_t waits[WAITS_MAX];
} column_t;

void ompi_timeline_reset(ompi_timeline_t *timeline, uint64_t moment)
{
    free(timeline->columns);
    timeline->column_count = orte_timeline_columns(orte_process.size);
    timeline->columns = opal_alloc((size_t)timeline->column_count, sizeof(column_t));
    timeline->shift = FIRST_SHIFT;
    timeline->first = (moment + ompi_profiler_clock_offset) >> FIRST_SHIFT;
}

ompi_timeline_t ompi_timeline_copy(const ompi_timeline_t *timeline)
{
    ompi_timeline_t copy = *timeline;
    copy.columns = opal_alloc((size_t)copy.column_count, sizeof(column_t));
    memcpy(copy.columns, timeline->columns, (size_t)copy.column_count * sizeof(column_t));
    return copy;
}

/*
 * Keeps the longest waits by the Space-Saving algorithm (Metwally, Agrawal and El Abbadi, 2005): a newcomer displaces
 * the lightest entry and inherits its weight. So whoever has more than 1 / WAITS_MAX of the waiting is kept, even if it
 * comes in many short waits. The displaced time is charged to nobody.
 */
static void add_wait(column_t *column, orte_awaited_t awaited, uint64_t time)
{
    wait_t *entry = &column->waits[0];
    for (wait_t *other = entry + 1; other < column->waits + WAITS_MAX && entry->awaited != awaited; other++)
        if (other->awaited == awaited || other->weight < entry->weight)
            entry = other;

    if (entry->awaited != awaited) {
        entry->awaited = awaited;
        entry->time = 0;
    }
    entry->time += time;
    entry->weight += time;
}

static void double_width(ompi_timeline_t *timeline)
{
    for (int i = 1; i < timeline->column_count; i++) {
        int merged = (i + (int)(timeline->first & 1)) / 2;
        if (merged == i)
            continue;

        column_t *from = &timeline->columns[i];
        column_t *to = &timeline->columns[merged];
        for (int activity = 0; activity < ORTE_ACTIVITIES; activity++)
            to->times[activity] += from->times[activity];
        for (const wait_t *wait = from->waits; wait < from->waits + WAITS_MAX; wait++)
            if (wait->time)
                add_wait(to, wait->awaited, wait->time);
        *from = (column_t){0};
    }
    timeline->shift++;
    timeline->first /= 2;
}

static uint64_t index_of(const ompi_timeline_t *timeline, uint64_t moment)
{
    return ((moment + ompi_profiler_clock_offset) >> timeline->shift) - timeline->first;
}

void ompi_timeline_extend(ompi_timeline_t *timeline, uint64_t moment)
{
    while (index_of(timeline, moment) >= (uint64_t)timeline->column_count)
        double_width(timeline);
}

/* Returns how much of the time from `from` up to `to` lies in the column of `from`. */
static uint64_t first_piece(const ompi_timeline_t *timeline, uint64_t from, uint64_t to)
{
    uint64_t width = UINT64_C(1) << timeline->shift;
    return OPAL_MIN(to - from, width - ((from + ompi_profiler_clock_offset) & (width - 1)));
}

void ompi_timeline_add_activity(ompi_timeline_t *timeline, uint64_t from, uint64_t to, orte_activity_t activity)
{
    ompi_timeline_extend(timeline, to);
    while (from < to) {
        uint64_t piece = first_piece(timeline, from, to);
        timeline->columns[index_of(timeline, from)].times[activity] += piece;
        from += piece;
    }
}

void ompi_timeline_add_wait(ompi_timeline_t *timeline, uint64_t from, uint64_t to, uint64_t time,
                            orte_awaited_t awaited)
{
    if (!awaited || !time)
        return;
    opal_assert(time <= to - from);
    ompi_timeline_extend(timeline, to);

    uint64_t density = time * DENSITY_ONE / (to - from);
    while (from < to) {
        uint64_t piece = first_piece(timeline, from, to);
        add_wait(&timeline->columns[index_of(timeline, from)], awaited, piece * density / DENSITY_ONE);
        from += piece;
    }
}

static uint64_t share_of(const ompi_timeline_t *timeline, uint64_t time)
{
    uint64_t half = UINT64_C(1) << (timeline->shift - 1);
    return (time * ORTE_WHOLE_COLUMN + half) >> timeline->shift;
}

/* A column in which the rank has only computed is left out. */
void ompi_timeline_write(const ompi_timeline_t *timeline, ompi_report_t *report)
{
    static const uint64_t none[ORTE_ACTIVITIES];
    for (int i = 0; i < timeline->column_count; i++) {
        const column_t *column = &timeline->columns[i];
        if (!memcmp(column->times, none, sizeof none))
            continue;

        fprintf(report->stream, "column\t%" PRIu64, timeline->first + (uint64_t)i);
        for (int activity = 0; activity < ORTE_ACTIVITIES; activity++)
            fprintf(report->stream, "\t%" PRIu64, share_of(timeline, column->times[activity]));
        for (const wait_t *wait = column->waits; wait < column->waits + WAITS_MAX; wait++)
            if (share_of(timeline, wait->time))
                fprintf(report->stream, "\t%" PRIu32 "\t%" PRIu64, wait->awaited, share_of(timeline, wait->time));
        fputc('\n', report->stream);
    }
}
