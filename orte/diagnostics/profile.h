/*
 * The profile of --profile. docs/finding-bugs.md explains its figures, and orte/protocol/profile.h has its source.
 *
 *   profile.c            keeps the ranks' reports, decides when the files are written, and prints the summary
 *   profile_merge.c      adds up the sites and the pairs
 *   profile_timeline.c   lays the ranks' timelines side by side
 *   profile_causes.c     follows each wait to the rank that has caused it
 *   profile_findings.c   says in words why the job is slow
 *   profile_json.c       has the format of profile.json
 *   profile_files.c      writes profile.json and report.html
 *   profile_trace.c      writes trace.json
 */
#ifndef ORTE_DIAGNOSTICS_PROFILE_H
#define ORTE_DIAGNOSTICS_PROFILE_H

#include "opal/util/text.h"
#include "orte/protocol/profile.h"

#include <stdio.h>

/* Removes the files of an earlier job, so that they are never taken for this one's. */
void orte_diag_profile_start(void);

/* Takes the rest of a line of orte/protocol/profile.h. */
void orte_diag_profile_take(int rank, const char *type, char *line);

/* Merges the reports, writes the files, and prints a summary. Call it once. */
int orte_diag_profile_finish(void);

/* Below, all times are in nanoseconds, and moments count from the Unix epoch. */

/* What a rank has last reported. */
typedef struct {
    bool has_reported, is_final, is_oversubscribed;
    char *host;
    uint64_t start, wall_time, mpi_time, collective_time, paused_time, overhead_time;
    int shift;
    opal_strings_t columns; /* the rest of each such line */
    opal_strings_t lines;   /* all others, with their types */
} orte_profile_report_t;

/* A rank's part of a site. */
typedef struct {
    int rank;
    uint64_t time, computed_time;
} orte_profile_share_t;

typedef struct {
    char *frames; /* separated by tabs, innermost first */
    uint64_t time;
} orte_profile_callers_t;

/* The calls of one MPI function from one source location, on all ranks. */
typedef struct {
    char *call, *location;
    uint64_t calls, time, bytes, waited_time;
    orte_profile_share_t *shares; /* by rising rank */
    int share_count;
    orte_profile_callers_t *callers; /* by falling time */
    int caller_count;
} orte_profile_site_t;

/* What the analysis has worked out for a rank. */
typedef struct {
    uint64_t awaited_time;             /* that other ranks have spent waiting for its messages */
    uint64_t late_time;                /* by which it has spent less in collectives than the rank that has spent most */
    uint64_t caused_time;              /* that other ranks have lost because it was late, summed over them */
    const orte_profile_site_t *inside; /* the call that it was in when it reported, or NULL */
    orte_awaited_t *groups;
    int group_count;
} orte_profile_rank_t;

/* What a rank has sent to a peer, and how long it has waited for that peer. */
typedef struct {
    int rank, peer;
    uint64_t messages, bytes, waited_time;
} orte_profile_pair_t;

/* A cell has the activities, and these. The second is the longest that another rank has waited because of this one. */
enum { ORTE_LAYER_COMPUTING = ORTE_ACTIVITIES, ORTE_LAYER_LATE, ORTE_PROFILE_LAYERS };

/* Shares of a column's width. A row of several ranks has their mean, but the greatest of ORTE_LAYER_LATE. */
typedef struct {
    float shares[ORTE_PROFILE_LAYERS];
} orte_profile_cell_t;

typedef struct {
    int shift;      /* A column is 1 << shift wide. */
    uint64_t first; /* the first column's start, divided by that */
    int column_count, row_count, ranks_per_row;
    orte_profile_cell_t *cells; /* row after row */
} orte_profile_timeline_t;

typedef struct {
    const char *kind;
    char *title, *text;
    char *ranks;                     /* a list such as "0-3,7" of those that it is about, or NULL */
    const orte_profile_site_t *site; /* It may be NULL. */
} orte_profile_finding_t;

enum { ORTE_PROFILE_SIZE_CLASSES = 65, ORTE_PROFILE_FINDINGS_MAX = 8 };

typedef struct {
    int size;
    const orte_profile_report_t *reports; /* by rank */
    orte_profile_rank_t *ranks;

    /* Of all ranks that have reported. The last three are sums, and leave out the pauses. */
    int reported_count, final_count;
    uint64_t start, end, longest_wall_time;
    uint64_t recorded_time, mpi_time, overhead_time;

    orte_profile_site_t **sites; /* by falling time */
    int site_count;
    orte_profile_pair_t *pairs;
    size_t pair_count;
    uint64_t messages_by_size[ORTE_PROFILE_SIZE_CLASSES]; /* by the number of significant bits in their size */
    orte_profile_timeline_t timeline;
    orte_profile_finding_t findings[ORTE_PROFILE_FINDINGS_MAX];
    int finding_count;
} orte_profile_t;

/* The steps of the analysis, in order. At least one rank must have reported. */
void orte_profile_merge(orte_profile_t *profile, const orte_profile_report_t *reports, int size);
void orte_profile_make_timeline(orte_profile_t *profile);
void orte_profile_make_findings(orte_profile_t *profile);
int orte_profile_save(const orte_profile_t *profile, const char *directory);
void orte_profile_free(orte_profile_t *profile);

void orte_profile_write_json(FILE *json, const orte_profile_t *profile);
/* Writes a JSON string that is also safe inside an HTML script element. A byte that is not UTF-8 is taken as Latin-1.
 */
void orte_profile_write_string(FILE *json, const char *text);

/* Takes the rest of a line whose type is event or omitted. */
void orte_profile_trace_take(int rank, const orte_profile_report_t *report, const char *type, char *line);
/* Adds the calls that never returned, closes the file, and describes it to `summary`. Does nothing without a trace. */
int orte_profile_trace_finish(const orte_profile_t *profile, FILE *summary);

static inline double orte_profile_seconds(uint64_t nanoseconds)
{
    return (double)nanoseconds / 1e9;
}

/* The time outside MPI. */
static inline double orte_profile_computed_time(const orte_profile_report_t *report)
{
    return OPAL_MAX((double)report->wall_time - (double)report->paused_time - (double)report->mpi_time, 0);
}

/* That time as a percentage of the time of all ranks. */
static inline double orte_profile_percent(const orte_profile_t *profile, uint64_t time)
{
    return 100.0 * (double)time / (double)OPAL_MAX(profile->recorded_time, 1);
}

#endif
