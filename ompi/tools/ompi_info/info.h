#ifndef OMPI_TOOLS_OMPI_INFO_INFO_H
#define OMPI_TOOLS_OMPI_INFO_INFO_H

#include "opal/mca/base/mca.h"

/* The release whose commands and parameters we follow. Scripts choose their options by it. */
#define INFO_OPEN_MPI_VERSION "5.0.0"

extern bool info_parsable;

void info_show_version(void);
void info_show_build(void);
void info_show_components(void);
/* Both take "all" too, and fail on a name that does not exist. `components` is a list. */
int info_show_path(const char *name);
int info_show_parameters(const char *framework, const char *components, int level);

#endif
