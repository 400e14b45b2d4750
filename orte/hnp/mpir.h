/*
 * The MPIR process acquisition interface, by which a parallel debugger finds the ranks. "The MPIR Process Acquisition
 * Interface, Version 1.0", of the MPI Forum, fixes the names and types.
 *
 * A tool that starts mpirun sets MPIR_being_debugged, and waits for it to call MPIR_Breakpoint. It then reads the
 * table, attaches to the ranks, and lets mpirun go on. A tool that attaches to a running mpirun just reads the table.
 *
 * The build exports these symbols, so that they outlast `strip`, and compiles mpir.c with -g2, for their types.
 */
#ifndef ORTE_HNP_MPIR_H
#define ORTE_HNP_MPIR_H

#include "opal/util/base.h"

typedef struct {
    char *host_name;
    char *executable_name;
    int pid;
} MPIR_PROCDESC;

enum { MPIR_NULL = 0, MPIR_DEBUG_SPAWNED = 1 };

OPAL_API extern MPIR_PROCDESC *volatile MPIR_proctable; /* by rank in MPI_COMM_WORLD */
OPAL_API extern volatile int MPIR_proctable_size;
OPAL_API extern volatile int MPIR_being_debugged;
OPAL_API extern volatile int MPIR_debug_state;
OPAL_API void MPIR_Breakpoint(void);

/* A tool only looks whether these exist. They say that mpirun is no rank, and that it releases the ranks itself. */
OPAL_API extern int MPIR_i_am_starter;
OPAL_API extern int MPIR_partial_attach_ok;

#endif
