#ifndef ORTE_RUNTIME_NEIGHBOURS_H
#define ORTE_RUNTIME_NEIGHBOURS_H

#include "opal/util/base.h"

/* This job's ranks on this node as the launcher knows them, in order. Returns how many; the caller frees the array. */
OPAL_API size_t orte_neighbours(int **ranks);

#endif
