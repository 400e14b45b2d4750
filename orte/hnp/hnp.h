/*
 * The head node process (HNP) is the part of mpirun that controls jobs. Daemons only obey and report, and every
 * decision is made here. A launch has these steps, which plm_base_verbose shows:
 *
 *   HNP                                               each daemon
 *   ras lists the hosts
 *   plm starts a daemon on each (daemons.c)
 *                                   <-- DAEMON_READY  describes its processors
 *   rmaps places the ranks (jobs.c)
 *   BINDINGS and LAUNCH (launch.c)  -->               starts its ranks
 *                                   <-- progress      once they have called MPI_Init (ranks.c)
 *                                   <-- progress      once they have exited, and their output is sent
 *   EXIT, after the last job        -->               ends
 *
 * mpirun is also the daemon of its own host, and exchanges the same messages with itself. The job of the command line
 * is the first job, and each MPI_Comm_spawn adds one. Everything runs on the event loop, so nothing is locked.
 */
#ifndef ORTE_HNP_HNP_H
#define ORTE_HNP_HNP_H

#include "orte/iof/output.h"

typedef struct {
    int timeout_seconds;        /* 0 for no limit */
    int timeout_signal;         /* that the ranks get then; 0 for the usual one */
    bool is_quiet;              /* mpirun gives no advice. */
    bool tolerates_exits_alone; /* Fault tolerance is on only so that ranks may exit without MPI_Finalize. */
    bool stops_in_init;
    bool display_allocation;
    bool do_not_launch;
    orte_iof_tags_t tags;
    orte_iof_files_t files;
} orte_hnp_config_t;

/* The command line fills it in. */
extern orte_hnp_config_t orte_hnp_config;

/* Takes the first job, which has its hosts, and begins its launch. Call it after orte_tree_start. */
void orte_hnp_start(orte_job_t *first_job);

/* Runs the event loop until all jobs have ended and their output is written. Returns mpirun's exit status. */
int orte_hnp_run(void);

#endif
