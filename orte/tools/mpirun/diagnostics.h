/* Runs the analysis of orte/diagnostics in mpirun, which gets the ranks' reports through its daemons. */
#ifndef ORTE_TOOLS_MPIRUN_DIAGNOSTICS_H
#define ORTE_TOOLS_MPIRUN_DIAGNOSTICS_H

#include "orte/job/job.h"

/* Call it between orte_hnp_start and orte_hnp_run. */
void mpirun_start_diagnostics(const orte_job_t *first_job);

#endif
