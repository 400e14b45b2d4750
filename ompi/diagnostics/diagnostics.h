/*
 * A rank's side of the tools that find bugs (docs/finding-bugs.md). They send reports to mpirun, or under another
 * launcher to opaline_collector, which merges those of all ranks (orte/diagnostics).
 *
 *   hang_query.c   says what the rank is waiting for; it is always available
 *   crash.c        shows where the rank has crashed; it is on by default
 *   check_*.c      the checker of --check
 *   profiler*.c    the profiler of --profile
 *   memchecker.c   tells Valgrind or ASan which buffers belong to MPI
 *
 * The last three see each call through intercept.c. While they are all off, calls are not intercepted and cost nothing
 * extra.
 */
#ifndef OMPI_DIAGNOSTICS_DIAGNOSTICS_H
#define OMPI_DIAGNOSTICS_DIAGNOSTICS_H

#include "opal/util/base.h"

/* Call it once, when the components are chosen. Returns whether the calls must be intercepted. */
bool ompi_diagnostics_start(void);

/*
 * A helper is a thread of the library that waits, and touches the program's buffers, while the program is outside MPI.
 * The call that starts one says so first, and the helper says when it begins and ends each piece of work.
 */
void ompi_diagnostics_expect_helper(void);
void ompi_diagnostics_set_helping(bool helping);

#endif
