/* Enforces --timeout. The time for which mpirun is stopped, or a debugger keeps a rank stopped, does not count. */
#ifndef ORTE_HNP_TIMEOUT_H
#define ORTE_HNP_TIMEOUT_H

void orte_hnp_timeout_start(void);

#endif
