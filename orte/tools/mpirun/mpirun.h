#ifndef ORTE_TOOLS_MPIRUN_MPIRUN_H
#define ORTE_TOOLS_MPIRUN_MPIRUN_H

#include "orte/job/job.h"

/* Fills in the job's programs and settings. Exits after --help and --version. */
int mpirun_parse(int argc, char **argv, orte_job_t *job);

/* Runs a mapped job to its end, and returns the status to exit with. */
int mpirun_supervise(const orte_job_t *job);

#endif
