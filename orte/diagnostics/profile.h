/* The profile of --profile: profile.c merges the ranks' reports, and profile_files.c stores the result. */
#ifndef ORTE_DIAGNOSTICS_PROFILE_H
#define ORTE_DIAGNOSTICS_PROFILE_H

#include "opal/util/base.h"

/* Takes the rest of a line whose type is profile, site, peer or size. */
void orte_diag_profile_take(int rank, const char *type, char *line);

/* Merges the reports, writes the files, and prints a summary. Call it once. */
int orte_diag_profile_finish(const char *directory);

/* Below, all times are in nanoseconds. docs/finding-bugs.md explains the figures. */
typedef struct {
    bool has_reported;
    uint64_t wall_time, mpi_time, collective_time;
    uint64_t awaited_time; /* that other ranks have spent waiting for its messages */
    uint64_t late_time;    /* by which it has reached collectives after the earliest rank */
} orte_profile_rank_t;

/* The calls of one MPI function from one source location, on all ranks. */
typedef struct {
    const char *call, *location;
    uint64_t calls, time, bytes;
} orte_profile_site_t;

/* What a rank has sent to a peer, and how long it has waited for that peer. */
typedef struct {
    int rank, peer;
    uint64_t messages, bytes, waited_time;
} orte_profile_pair_t;

enum { ORTE_PROFILE_SIZE_CLASSES = 65 };

typedef struct {
    const char *program;
    orte_profile_rank_t *ranks;
    int size;
    orte_profile_site_t **sites; /* by falling time */
    size_t site_count;
    orte_profile_pair_t *pairs;
    size_t pair_count;
    uint64_t messages_by_size[ORTE_PROFILE_SIZE_CLASSES]; /* by the number of significant bits in their size */
} orte_profile_t;

/* Writes profile.json and report.html. */
int orte_diag_profile_save(const orte_profile_t *profile, const char *directory);

static inline double orte_profile_seconds(uint64_t nanoseconds)
{
    return (double)nanoseconds / 1e9;
}

#endif
