/* A quicker dladdr(), since a profile names hundreds of addresses. */
#ifndef OMPI_DIAGNOSTICS_SYMBOLS_H
#define OMPI_DIAGNOSTICS_SYMBOLS_H

#include "opal/util/base.h"

#include <dlfcn.h>

/* The address must be in code. `found` is left as it is if no object has it, and dli_saddr may not be set. */
void ompi_find_symbol(const void *address, Dl_info *found);

#endif
