/*
 * The analysis for the checker, the profiler and hang queries. The ranks' side (ompi/diagnostics) sends reports, whose
 * forms are in orte/protocol/reports.h. This folder merges them, so that the user gets one answer for the whole job.
 * It knows its launcher only through launcher.h.
 * Hang queries and profiles cover the first job alone. Everything runs on the event loop.
 */
#ifndef ORTE_DIAGNOSTICS_DIAGNOSTICS_H
#define ORTE_DIAGNOSTICS_DIAGNOSTICS_H

#include "orte/diagnostics/launcher.h"

typedef struct {
    bool check;                    /* --check */
    const char *profile_directory; /* --profile, or NULL */
    bool follows_mpirun;           /* mpirun is gone, and the trace that it has written stays as it is. */
} orte_diag_config_t;

/* mpirun's command line fills it in. */
extern orte_diag_config_t orte_diag_config;

/* After mca_start: adds to it what the watch_ parameters ask for. */
int orte_diag_read_parameters(void);

/* Creates the directory of --profile, so that a bad one is refused before the job has run. */
int orte_diag_make_profile_directory(const char *path);

/* The launcher must live for ever. */
void orte_diag_start(const orte_diag_launcher_t *launcher);

/* Stands for any rank that is not of the first job. */
enum { ORTE_DIAG_SPAWNED_RANK = -1 };

/* Takes one report of a rank. */
void orte_diag_take_report(int rank, const char *bytes, size_t length);

/* No more reports will come. Prints and writes what is left, and fails the job if there were mistakes. */
void orte_diag_finish(void);

#endif
