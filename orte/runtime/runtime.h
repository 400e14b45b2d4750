/*
 * A process's side of a job: who it is, and how it reaches the launcher, through a component of orte/mca/pmi. Without
 * a launcher it is a job of one. The connection lasts until the program's last exit handler and destructor have run.
 */
#ifndef ORTE_RUNTIME_RUNTIME_H
#define ORTE_RUNTIME_RUNTIME_H

#include "orte/process/process.h"

/*
 * Starts everything below MPI: parameters, the launcher's connection and the transports. It waits for no other rank,
 * except under PMI-1. `layers` ends with NULL. The caller makes one call at a time; later calls only repeat the
 * outcome.
 */
OPAL_API int orte_start(const mca_layer_t *const layers[]);

/* Whether this is the one process of its job that prints warnings about parameters. It works before orte_start. */
OPAL_API bool orte_gives_advice(void);
/* Returns false if this is sure to be the job's only rank on its node. It works before orte_start. */
OPAL_API bool orte_may_have_neighbours(void);

/* Carries out the parameter orte_allow_debuggers in this process. orte_start does that for a rank. */
OPAL_API void orte_allow_debuggers(void);

/* Waits for every process of the job, and makes progress. Each ORTE_FENCE_INIT needs a later ORTE_FENCE_FINALIZE. */
typedef enum { ORTE_FENCE_INIT, ORTE_FENCE_FINALIZE } orte_fence_t;
OPAL_API int orte_fence(orte_fence_t kind);

/*
 * Tells the launcher whether MPI or OpenSHMEM is initialized, as it is after orte_start. While it is, other ranks may
 * be waiting for this one, so its exit fails the job.
 */
OPAL_API void orte_set_initialized(bool initialized);

/*
 * Makes sure that somebody takes this rank's reports: mpirun, or else the collector of orte/protocol/collector.h. For
 * a tool, that is started now, and this waits for all ranks. With `on_signals`, see report_signals.h. Call it once.
 */
OPAL_API int orte_reports_start(bool for_tool, bool on_signals);
/*
 * Sends a report of orte/protocol/reports.h, which arrives before the news of this rank's exit. Any thread but PMIx's
 * may call it. Returns false if nobody takes reports.
 */
OPAL_API bool orte_tell_launcher(const void *bytes, size_t length);
/* A signal is about to end this rank. It waits until the collector, which would die with the job, has printed. */
OPAL_API void orte_reports_end(void);
/* If set, it is called on a thread of the library whenever this rank is asked what it is waiting for. */
OPAL_API extern void (*orte_question_hook)(uint32_t query);

/* Ends the job. If several ranks do so, mpirun prints only the first message. It works before orte_start. */
OPAL_API _Noreturn void orte_abort(int status, const char *message);
/* If set, orte_abort calls it first, on any thread and under any lock. */
OPAL_API extern void (*orte_abort_hook)(void);

#endif
