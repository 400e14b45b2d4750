/* Finds where the threads outside MPI are, for a hang report. Only the service thread calls these. */
#ifndef OMPI_DIAGNOSTICS_OUTSIDE_H
#define OMPI_DIAGNOSTICS_OUTSIDE_H

#include "opal/util/text.h"

/* Begins a search among the threads other than those with these ids, unless an earlier search is still stuck. */
void ompi_outside_search(const int *waiters, int waiter_count);
bool ompi_outside_is_searching(void);

/* Takes the texts that it has found so far, such as "in sleep from solve at a.c:3 from main at a.c:9". */
opal_strings_t ompi_outside_take_places(void);

#endif
