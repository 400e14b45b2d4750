/*
 * At the time limit, Slurm may kill mpirun before it has printed the hang report or written the profile. The standby
 * daemon (orte/daemon/standby.c) then runs the analysis of orte/diagnostics in its place.
 */
#ifndef ORTE_TOOLS_ORTED_DIAGNOSTICS_H
#define ORTE_TOOLS_ORTED_DIAGNOSTICS_H

/* Call it beside orte_standby_start. */
void orted_prepare_diagnostics(void);

/* Call it last. It does nothing unless this daemon has taken mpirun's place. */
void orted_finish_diagnostics(void);

#endif
