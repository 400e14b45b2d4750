/*
 * Turns mpirun's command line into a job and the settings of mpirun's parts. It has these sources, in this order:
 *
 * 1. the command line (command_line.c), and the appfile that it may name (appfile.c);
 * 2. the files of --tune (tune.c);
 * 3. Open MPI's parameters and Hydra's variables that stand for options (variables.c);
 * 4. Intel's variables for pinning (pinning.c).
 *
 * All but the first are *defaults*, which give way to what the command line says.
 */
#ifndef ORTE_TOOLS_MPIRUN_COMMAND_LINE_H
#define ORTE_TOOLS_MPIRUN_COMMAND_LINE_H

#include "orte/job/job.h"

/* How much of mpirun's environment goes to other hosts, beyond the variables that always do. */
typedef enum { MPIRUN_EXPORT_UNSTATED, MPIRUN_EXPORT_ALL, MPIRUN_EXPORT_NONE } mpirun_export_t;

/* What the options say that belongs neither to the job nor to orte_hnp_config or orte_diag_config. */
typedef struct {
    bool is_hydra; /* The command was called as mpiexec.hydra. */
    char *pid_file;
    char *exec_agent;
    char *global_directory, *global_path; /* for each program that has no --wdir or --path of its own */
    bool has_timeout, has_universe_size;
    bool needs_allocation;
    mpirun_export_t export;
    opal_strings_t unexported; /* names that MPIRUN_EXPORT_ALL leaves out */
    opal_strings_t tune_files;
    char *output_file; /* --output file=NAME */
    char *appfile;
    bool appfile_is_hydras;

    /* These describe the words that are being parsed. */
    bool is_in_appfile;
    const char *default_source; /* NULL unless they are a default; then its variable, parameter or file */
    size_t default_count;       /* So many entries at the start of the job's environment are defaults. */
} mpirun_options_t;
extern mpirun_options_t mpirun_options;

/* Fills in the job's programs and settings. It exits after --help and --version. */
int mpirun_parse(int argc, char **argv, orte_job_t *job);

/* Applies options that blanks separate. A % stands for the value, which stays one word. */
int mpirun_expand(orte_job_t *job, const char *options, const char *value);

/* These take words that end with NULL. The first fails on an option whose name is not among the comma-separated ones.
 */
int mpirun_parse_options(char **words, const char *allowed, orte_job_t *job);
int mpirun_parse_programs(char **words, orte_job_t *job);

/* The further sources. */
int mpirun_read_appfile(orte_job_t *job);
int mpirun_read_tune_files(orte_job_t *job);
int mpirun_apply_variables(orte_job_t *job);
int mpirun_apply_pinning(orte_job_t *job);

/* Whether the command line says how ranks are bound, so that no default may. */
bool mpirun_states_binding(const orte_job_t *job);

/* directives.c. These apply the lists of Open MPI 5's --output, --display and --runtime-options. */
int mpirun_apply_output(orte_job_t *job, const char *list);
int mpirun_apply_display(orte_job_t *job, const char *list);
int mpirun_apply_runtime_options(orte_job_t *job, const char *list);

_Noreturn void mpirun_show_help(void);

#endif
