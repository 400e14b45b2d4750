/* How the HNP calls orte/ft and the diagnostics, which it does not know. All hooks run on the event loop. */
#ifndef ORTE_HNP_HOOKS_H
#define ORTE_HNP_HOOKS_H

#include "orte/hnp/jobs.h"

typedef struct {
    /* The job is mapped, and its ranks are about to start. */
    void (*job_launching)(const orte_job_t *job);
    /* A rank has failed, and its job goes on. One failure may be reported more than once. */
    void (*rank_failed)(const orte_hnp_job_t *run, int rank, int status, const char *message);
    /* A rank has exited, whether or not it was reported as failed. Unless it has finalized, it is dead to the others.
     */
    void (*rank_exited)(const orte_hnp_job_t *run, int rank, bool has_finalized);
    void (*last_job_ended)(void);
} orte_hnp_ft_hooks_t;

/* NULL unless the jobs are fault tolerant. Set it before orte_hnp_start. */
extern const orte_hnp_ft_hooks_t *orte_hnp_ft;

typedef struct {
    /* Prints what the ranks are doing, which takes a moment, and afterwards calls `then` unless that is NULL. */
    void (*report_hang)(void (*then)(void));
    /* Every rank has ended. This is the last chance to print, and to call orte_hnp_fail. */
    void (*finish)(void);
} orte_hnp_diagnostics_hooks_t;

/* Set it before orte_hnp_run. */
extern const orte_hnp_diagnostics_hooks_t *orte_hnp_diagnostics;

#endif
