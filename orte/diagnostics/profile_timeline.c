/*
 * Makes the job's timeline from those of the ranks, one column after another, and has the causes of each column's waits
 * found. The ranks' columns line up, but those of a rank that has run for less long may be narrower than the job's.
 */
#include "orte/diagnostics/profile_causes.h"

#include "orte/util/array.h"

enum { ROWS_MAX = 1024 };

static void lay_out(orte_profile_t *profile)
{
    int shift = 0;
    for (int rank = 0; rank < profile->size; rank++)
        shift = OPAL_MAX(shift, profile->reports[rank].shift);
    while ((profile->end >> shift) - (profile->start >> shift) >= (uint64_t)orte_timeline_columns(profile->size))
        shift++;

    orte_profile_timeline_t *timeline = &profile->timeline;
    timeline->shift = shift;
    timeline->first = profile->start >> shift;
    timeline->column_count = (int)((profile->end >> shift) - timeline->first) + 1;
    timeline->ranks_per_row = (profile->size + ROWS_MAX - 1) / ROWS_MAX;
    timeline->row_count = (profile->size + timeline->ranks_per_row - 1) / timeline->ranks_per_row;
    timeline->cells = opal_alloc((size_t)timeline->row_count * (size_t)timeline->column_count, sizeof *timeline->cells);
}

static void add_wait(orte_column_rank_t *rank, orte_awaited_t awaited, double time)
{
    int i = 0;
    while (i < rank->wait_count && rank->waits[i].awaited != awaited)
        i++;
    if (i == rank->wait_count) {
        rank->waits = orte_array_make_room(rank->waits, rank->wait_count, sizeof *rank->waits);
        rank->waits[i] = (orte_column_wait_t){.awaited = awaited};
        rank->wait_count++;
    }
    rank->waits[i].time += time;
}

/* Adds up the rank's own columns that lie in that one of the job. `next` is the first that has not been read. */
static void read_columns(const orte_profile_report_t *report, int shift, uint64_t column, size_t *next,
                         double times[ORTE_ACTIVITIES], orte_column_rank_t *rank)
{
    int narrowing = shift - report->shift;
    double unit = 1.0 / ORTE_WHOLE_COLUMN / (double)(UINT64_C(1) << narrowing);
    for (; *next < report->columns.count; (*next)++) {
        char *at;
        if (strtoull(report->columns.items[*next], &at, 10) >> narrowing > column)
            return;

        for (int activity = 0; activity < ORTE_ACTIVITIES; activity++)
            times[activity] += unit * (double)strtoull(at, &at, 10);
        for (uint64_t awaited = strtoull(at, &at, 10); awaited; awaited = strtoull(at, &at, 10))
            add_wait(rank, (orte_awaited_t)awaited, unit * (double)strtoull(at, &at, 10));
    }
}

/* The share of the column that lies between the rank's start and its last report. */
static double covered_share(const orte_profile_report_t *report, int shift, uint64_t column)
{
    uint64_t from = OPAL_MAX(column << shift, report->start);
    uint64_t to = OPAL_MIN((column + 1) << shift, report->start + report->wall_time);
    return to > from ? (double)(to - from) / (double)(UINT64_C(1) << shift) : 0;
}

static orte_profile_cell_t read_cell(const orte_profile_report_t *report, int shift, uint64_t column, size_t *next,
                                     orte_column_rank_t *rank)
{
    double times[ORTE_ACTIVITIES] = {0};
    rank->wait_count = 0;
    read_columns(report, shift, column, next, times, rank);

    double recorded = OPAL_MAX(covered_share(report, shift, column) - times[ORTE_IN_PAUSE], 0);
    double in_mpi = 0;
    for (int activity = 0; activity < ORTE_IN_PAUSE; activity++)
        in_mpi += times[activity];

    /* The calls of several threads may add up to more than the column. */
    double scale = in_mpi > recorded ? recorded / in_mpi : 1;
    orte_profile_cell_t cell = {0};
    cell.shares[ORTE_LAYER_COMPUTING] = (float)OPAL_MAX(recorded - in_mpi, 0);
    cell.shares[ORTE_IN_PAUSE] = (float)times[ORTE_IN_PAUSE];
    for (int activity = 0; activity < ORTE_IN_PAUSE; activity++)
        cell.shares[activity] = (float)(times[activity] * scale);

    double waited = 0;
    for (int i = 0; i < rank->wait_count; i++) {
        rank->waits[i].time *= scale;
        waited += rank->waits[i].time;
    }
    rank->idle = OPAL_MAX(1 - cell.shares[ORTE_LAYER_COMPUTING] - cell.shares[ORTE_IN_FILES], waited);
    return cell;
}

static orte_profile_cell_t *cell_of(const orte_profile_timeline_t *timeline, int rank, int column)
{
    return &timeline->cells[rank / timeline->ranks_per_row * timeline->column_count + column];
}

static void add_to_row(const orte_profile_t *profile, int rank, int column, orte_profile_cell_t cell)
{
    int ranks_per_row = profile->timeline.ranks_per_row;
    float ranks_in_row = (float)OPAL_MIN(ranks_per_row, profile->size - rank / ranks_per_row * ranks_per_row);
    orte_profile_cell_t *mean = cell_of(&profile->timeline, rank, column);
    for (int layer = 0; layer < ORTE_LAYER_LATE; layer++)
        mean->shares[layer] += cell.shares[layer] / ranks_in_row;
}

void orte_profile_make_timeline(orte_profile_t *profile)
{
    lay_out(profile);
    const orte_profile_timeline_t *timeline = &profile->timeline;
    double width = (double)(UINT64_C(1) << timeline->shift);
    size_t *next_columns = opal_alloc((size_t)profile->size, sizeof *next_columns);
    orte_column_rank_t *ranks = opal_alloc((size_t)profile->size, sizeof *ranks);
    orte_causes_t *causes = orte_causes_new(profile, ranks);

    for (int column = 0; column < timeline->column_count; column++) {
        for (int rank = 0; rank < profile->size; rank++) {
            orte_profile_cell_t cell = read_cell(&profile->reports[rank], timeline->shift,
                                                 timeline->first + (uint64_t)column, &next_columns[rank], &ranks[rank]);
            add_to_row(profile, rank, column, cell);
        }

        orte_causes_find(causes);
        for (int rank = 0; rank < profile->size; rank++) {
            float *late = &cell_of(timeline, rank, column)->shares[ORTE_LAYER_LATE];
            *late = OPAL_MAX(*late, (float)ranks[rank].longest);
            profile->ranks[rank].caused_time += (uint64_t)(ranks[rank].caused * width);
        }
    }

    orte_causes_free(causes);
    for (int rank = 0; rank < profile->size; rank++)
        free(ranks[rank].waits);
    free(ranks);
    free(next_columns);
}
