/* Where the collector prints. */
#ifndef ORTE_TOOLS_OPALINE_COLLECTOR_OUTPUT_H
#define ORTE_TOOLS_OPALINE_COLLECTOR_OUTPUT_H

#include "opal/util/base.h"

/* Writes to standard error, or to the error file of the batch job if srun is no longer there to pass that on. */
void collector_print(const char *text, size_t length);

#endif
