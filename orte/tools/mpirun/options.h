/* The table of options, between options.c, which has it, and command_line.c, which reads by it. */
#ifndef ORTE_TOOLS_MPIRUN_OPTIONS_H
#define ORTE_TOOLS_MPIRUN_OPTIONS_H

#include "orte/tools/mpirun/mpirun.h"

/* An option calls `apply`, or else stands for other options. */
typedef struct {
    const char *names;  /* comma-separated; the first is shown */
    const char *values; /* their names, one word for each; NULL for none */
    int (*apply)(orte_job_t *job, char **values);
    const char *help;  /* NULL for one that --help leaves out */
    const char *means; /* words of a command line, in which a % is the value */
} option_t;

extern const option_t mpirun_option_table[]; /* ends with an empty entry */

/* In an appfile, every line's -x is for that line alone. */
extern bool mpirun_in_appfile;
extern const char *mpirun_appfile;

int mpirun_apply_option(orte_job_t *job, const char *name, char *value);
int mpirun_show_help(orte_job_t *job, char **values);

#endif
