/* Hang queries: the ranks of the first job are asked what they are waiting for. */
#ifndef ORTE_DIAGNOSTICS_HANG_H
#define ORTE_DIAGNOSTICS_HANG_H

#include "opal/util/base.h"

/* With `find_deadlocks`, one query follows another for as long as the job runs, and a deadlock ends the job. */
void orte_diag_hang_start(bool find_deadlocks);

/* Queries the ranks, prints their answers, and then calls `then` unless that is NULL. */
void orte_diag_hang_report(void (*then)(void));

/* Takes the rest of a line whose type is answer, wait, item, wants or holds. */
void orte_diag_hang_take(int rank, const char *type, char *line);

#endif
