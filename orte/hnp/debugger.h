/*
 * Lets debuggers attach to the ranks of the first job.
 *
 *   HNP                                          each daemon (orte/daemon/debugger.c)       its ranks
 *   HOLD, for a tool or --stop-in-init     -->
 *   LAUNCH                                 -->   starts them
 *                                          <--   a contribution, when all have come   <--   MPI_Init: the process id
 *   fills MPIR's table, and calls the tool
 *   or prints how to attach
 *   HOLD, to end it                        -->   answers them                         -->   MPI_Init goes on
 *
 * The table is filled in every job, since a tool that attaches later stops mpirun and reads it at once. That costs a
 * word for each rank, and a message from each child of mpirun.
 */
#ifndef ORTE_HNP_DEBUGGER_H
#define ORTE_HNP_DEBUGGER_H

#include "orte/job/job.h"

/* Call it just before the first job is sent to the daemons. */
void orte_hnp_debugger_launching(orte_job_t *job);

/* Has the daemons look for debuggers. What they find counts in the next call of orte_hnp_debugger_has_stopped_job. */
void orte_hnp_debugger_query(void);

/* Whether the ranks are held, or a debugger has kept one of them stopped between the last two queries. */
bool orte_hnp_debugger_has_stopped_job(void);

/* Lets the ranks go on if --stop-in-init is holding them, and returns whether it was. */
bool orte_hnp_debugger_release(void);

#endif
