/*
 * Lets a rank take part in a hang report before a scheduler's SIGTERM ends it, as at the time limit. Under another
 * launcher than mpirun, SIGQUIT asks for such a report too, and the job goes on. A program's own handlers are left
 * alone.
 */
#ifndef ORTE_RUNTIME_REPORT_SIGNALS_H
#define ORTE_RUNTIME_REPORT_SIGNALS_H

#include "opal/util/base.h"

void orte_report_signals_start(bool uses_collector);

/* mpirun, or the daemon that has taken its place, has printed the report. */
void orte_report_signals_note_done(void);

/* If SIGTERM has come, this waits for it to end the process. */
void orte_report_signals_await_end(void);

#endif
