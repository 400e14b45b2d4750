/* Reads the symbol tables and line tables of this process's files, with libdw. It is thread-safe. */
#ifndef OMPI_DIAGNOSTICS_DEBUG_INFO_H
#define OMPI_DIAGNOSTICS_DEBUG_INFO_H

#include "opal/util/base.h"

/* Both return a new string. They return NULL if the file does not say, or if libdw is missing. */
char *ompi_debug_info_function(const char *address);
char *ompi_debug_info_line(const char *address); /* "FILE:LINE" */

#endif
