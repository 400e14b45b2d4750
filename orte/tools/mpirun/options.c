/* What Opaline's own options do, and those of Open MPI 4.1 and 5.0. */
#include "orte/tools/mpirun/options.h"

#include "opal/mca/base/mca.h"
#include "opal/util/report.h"
#include "orte/diagnostics/diagnostics.h"
#include "orte/hnp/hnp.h"
#include "orte/protocol/protocol.h"
#include "orte/tools/mpirun/command_line.h"
#include "orte/tools/mpirun/environment.h"

#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

orte_app_t *mpirun_current_app(orte_job_t *job)
{
    return &job->apps[mpirun_options.default_source ? 0 : job->app_count - 1];
}

/* Before the first program, an option is for all of them. Later, or in an appfile, it is for the one that follows. */
bool mpirun_is_for_all(const orte_job_t *job)
{
    return mpirun_options.default_source || (job->app_count == 1 && !mpirun_options.is_in_appfile);
}

orte_placement_t *mpirun_current_placement(orte_job_t *job)
{
    return mpirun_is_for_all(job) ? &job->placement : &mpirun_current_app(job)->placement;
}

int mpirun_parse_number(const char *text, int least, const char *what, int *number)
{
    int64_t value;
    if (!opal_parse_integer(text, false, &value) || value < least || value > INT_MAX)
        return opal_fail("\"%.100s\" is not a number of %s from %d to %d", text, what, least, INT_MAX);
    *number = (int)value;
    return OPAL_SUCCESS;
}

int mpirun_set_text(char **string, const char *value)
{
    if (!*string || !mpirun_options.default_source) {
        free(*string);
        *string = opal_strdup(value);
    }
    return OPAL_SUCCESS;
}

/* Sets a parameter in mpirun alone, since the ranks have no use for it. */
static int set_own_flag(const char *parameter)
{
    mca_set(parameter, "true");
    return OPAL_SUCCESS;
}

OPTION(set_count, mpirun_parse_number(values[0], 0, "ranks", &mpirun_current_app(job)->count))
OPTION(set_mapping, orte_parse_mapping(mpirun_current_placement(job), values[0]))
OPTION(set_ranking, orte_parse_ranking(mpirun_current_placement(job), values[0]))
OPTION(set_binding, orte_parse_binding(mpirun_current_placement(job), values[0]))
OPTION(report_bindings, set_own_flag("hwloc_base_report_bindings"))
OPTION(display_map, set_own_flag("rmaps_base_display_map"))
OPTION(set_display, mpirun_apply_display(job, values[0]))
OPTION(set_runtime_options, mpirun_apply_runtime_options(job, values[0]))
OPTION(export_variable, mpirun_export(job, values[0], mpirun_is_for_all(job)))
OPTION(unset_variable, mpirun_unset(job, values[0], mpirun_is_for_all(job)))
OPTION(prepend_to_variable, mpirun_extend(job, values[0], values[1], true, mpirun_is_for_all(job)))
OPTION(append_to_variable, mpirun_extend(job, values[0], values[1], false, mpirun_is_for_all(job)))
OPTION(set_parameter, mpirun_export_parameter(job, values[0], values[1]))
OPTION(set_pmix_parameter, mpirun_export_pair(job, "PMIX_MCA_", values[0], values[1], true))

TEXT(set_directory, mpirun_current_app(job)->directory)
TEXT(set_search_path, mpirun_current_app(job)->search_first)
TEXT(set_cpus, mpirun_current_placement(job)->cpu_set)
TEXT(set_rankfile, job->placement.rankfile)
TEXT(set_prefix, job->prefix)
TEXT(set_pid_file, mpirun_options.pid_file)
TEXT(set_exec_agent, mpirun_options.exec_agent)
TEXT(set_output_file, mpirun_options.output_file)

FLAG(merge_errors, job->merge_errors)
FLAG(hide_output, job->output_hidden)
FLAG(adopt_parent, job->adopted)
FLAG(tag_output, orte_hnp_config.tags.job_and_rank)
FLAG(tag_host, orte_hnp_config.tags.host)
FLAG(timestamp_output, orte_hnp_config.tags.time)
FLAG(display_allocation, orte_hnp_config.display_allocation)
FLAG(stop_in_init, orte_hnp_config.stops_in_init)
FLAG(do_not_launch, orte_hnp_config.do_not_launch)
FLAG(be_quiet, orte_hnp_config.is_quiet)
FLAG(require_allocation, mpirun_options.needs_allocation)

/* A time is a number of seconds, or [[DAYS:]HOURS:]MINUTES:SECONDS. */
static int parse_time(const char *text, int *seconds)
{
    static const int seconds_in[] = {1, 60, 60 * 60, 24 * 60 * 60};
    opal_strings_t fields = {0};
    opal_strings_split(&fields, text, ":");

    int64_t total = 0;
    bool is_valid = fields.count > 0 && fields.count <= OPAL_COUNT_OF(seconds_in);
    for (size_t i = 0; is_valid && i < fields.count; i++) {
        int64_t field;
        is_valid =
            opal_parse_integer(fields.items[fields.count - 1 - i], false, &field) && field >= 0 && field <= INT_MAX;
        total += is_valid ? field * seconds_in[i] : 0;
    }
    opal_strings_free(&fields);

    if (!is_valid || total > INT_MAX)
        return opal_fail("\"%.100s\" is not a number of seconds from 0 to %d, nor a time such as 1:30:00", text,
                         INT_MAX);
    *seconds = (int)total;
    return OPAL_SUCCESS;
}

static int set_timeout(orte_job_t *job OPAL_UNUSED, char **values)
{
    if (mpirun_options.has_timeout && mpirun_options.default_source)
        return OPAL_SUCCESS;
    mpirun_options.has_timeout = true;
    return parse_time(values[0], &orte_hnp_config.timeout_seconds);
}

static int set_startup_timeout(orte_job_t *job, char **values)
{
    int seconds;
    if (parse_time(values[0], &seconds) != OPAL_SUCCESS)
        return OPAL_ERROR;
    char text[16];
    snprintf(text, sizeof text, "%d", seconds);
    return mpirun_export_parameter(job, "plm_startup_timeout", text);
}

static int set_appfile(orte_job_t *job OPAL_UNUSED, char **values)
{
    if (mpirun_options.is_in_appfile)
        return opal_fail("appfiles do not nest");
    return mpirun_set_text(&mpirun_options.appfile, values[0]);
}

static int add_tune_files(orte_job_t *job OPAL_UNUSED, char **values)
{
    opal_strings_split(&mpirun_options.tune_files, values[0], ",");
    return OPAL_SUCCESS;
}

static int add_hosts(orte_job_t *job, char **values)
{
    char **list = &mpirun_current_app(job)->host_list;
    char *longer = opal_format("%s%s%s", *list ? *list : "", *list ? "," : "", values[0]);
    free(*list);
    *list = longer;
    return OPAL_SUCCESS;
}

static int set_hostfile(orte_job_t *job, char **values)
{
    char **path = &mpirun_current_app(job)->hostfile;
    if (*path && strcmp(*path, values[0]) != 0)
        return opal_fail("a program takes one hostfile, and has %.200s already; join the files", *path);
    return mpirun_set_text(path, values[0]);
}

/* Open MPI also takes the last word of each name. */
static int set_errhandler(orte_job_t *job, char **values)
{
    int index = opal_word_index(ORTE_ERRHANDLER_NAMES, values[0]);
    if (index < 0)
        index = opal_word_index("fatal,abort,return", values[0]);
    if (index < 0)
        return opal_fail("\"%.100s\" is not one of " ORTE_ERRHANDLER_NAMES, values[0]);

    opal_strings_t names = {0};
    opal_strings_split(&names, ORTE_ERRHANDLER_NAMES, ",");
    int rc = mpirun_export_pair(job, "", ORTE_ENV_ERRHANDLER, names.items[index], mpirun_is_for_all(job));
    opal_strings_free(&names);
    return rc;
}

static int set_input(orte_job_t *job, char **values)
{
    if (!strcasecmp(values[0], "none"))
        job->input_rank = ORTE_INPUT_NONE;
    else if (!strcasecmp(values[0], "all"))
        job->input_rank = ORTE_INPUT_ALL;
    else if (mpirun_parse_number(values[0], 0, "ranks", &job->input_rank) != OPAL_SUCCESS)
        return opal_fail("\"%.100s\" is not one rank, all or none; to feed several ranks, give all", values[0]);
    return OPAL_SUCCESS;
}

static int set_output(orte_job_t *job, char **values)
{
    orte_hnp_config.tags.as_in_5 = true;
    return mpirun_apply_output(job, values[0]);
}

/* The value is DIR or DIR:nocopy. The path is made absolute, since daemons have other working directories. */
static int set_output_directory(orte_job_t *job, char **values)
{
    const char *path = values[0];
    int length = (int)strlen(path);
    const char *colon = strrchr(path, ':');
    if (colon && !strcasecmp(colon, ":nocopy")) {
        job->output_hidden = true;
        length = (int)(colon - path);
    }
    if (!length)
        return opal_fail("the directory's name is empty");

    char *here = *path == '/' ? NULL : getcwd(NULL, 0);
    char *absolute = here ? opal_format("%s/%.*s", here, length, path) : opal_format("%.*s", length, path);
    free(here);
    mpirun_set_text(&job->output_directory, absolute);
    free(absolute);
    return OPAL_SUCCESS;
}

static int set_fault_tolerance(orte_job_t *job, char **values)
{
    bool is_on = opal_word_index("ulfm,mpi,yes,true", values[0]) >= 0;
    if (!is_on && opal_word_index("no,false,none", values[0]) < 0)
        return opal_fail("\"%.100s\" is not a kind of fault tolerance; give ulfm or no", values[0]);
    return mpirun_export_parameter(job, "orte_ft_enable", is_on ? "true" : "false");
}

static int check(orte_job_t *job, char **values OPAL_UNUSED)
{
    orte_diag_config.check = true;
    return mpirun_export_parameter(job, "watch_check", "true");
}

/* With no eager credits, every send waits for its receive. */
static int check_synchronously(orte_job_t *job, char **values)
{
    mpirun_export_parameter(job, "pml_ob1_eager_budget", "0");
    return check(job, values);
}

static int profile(orte_job_t *job, char **values)
{
    if (orte_diag_make_profile_directory(values[0]) != OPAL_SUCCESS)
        return OPAL_ERROR;
    orte_diag_config.profile_directory = opal_strdup(values[0]);
    mpirun_export_parameter(job, "watch_profile_directory", values[0]);
    return mpirun_export_parameter(job, "watch_profile", "true");
}

static int trace(orte_job_t *job, char **values OPAL_UNUSED)
{
    return mpirun_export_parameter(job, "watch_trace", "true");
}

static int show_version(orte_job_t *job OPAL_UNUSED, char **values OPAL_UNUSED)
{
    puts("mpirun (Opaline) " OPALINE_VERSION "\nCompatible with Open MPI 5.0.0");
    exit(EXIT_SUCCESS);
}

static int show_help(orte_job_t *job OPAL_UNUSED, char **values OPAL_UNUSED)
{
    mpirun_show_help();
}

const mpirun_option_t mpirun_own_options[] = {
    {"n,np,c", "N", .apply = set_count, .help = "start N ranks (default, or with 0: one for each slot)"},
    {"x", "NAME[=VALUE]", .apply = export_variable,
     .help = "set a variable in the ranks' environment; NAME* is all that start so"},
    {"mca,gmca,omca,prtemca", "NAME VALUE", .apply = set_parameter,
     .help = "set a parameter; ompi_info --all lists them"},
    {"tune,am", "FILES", .apply = add_tune_files,
     .help = "read -x and --mca options, or lines NAME = VALUE, from files"},
    {"wdir,wd", "DIRECTORY", .apply = set_directory, .help = "run the program there"},
    {"path", "DIRECTORIES", .apply = set_search_path, .help = "look for the program there first"},
    {"app", "FILE", .apply = set_appfile, .help = "read the programs from a file, one with its options on each line"},
    {"timeout", "SECONDS", .apply = set_timeout,
     .help = "report on the job and end it after this long (also MPIEXEC_TIMEOUT)"},
    {"check", NULL, .apply = check, .help = "look for deadlocks and other mistakes in the use of MPI"},
    {"check-synchronous", NULL, .apply = check_synchronously, .help = "the same, with no send buffered"},
    {"profile", "DIRECTORY", .apply = profile, .help = "write profile.json and report.html there"},
    {"trace", NULL, .apply = trace, .help = "also write trace.json for Perfetto (default: in opaline-profile)"},
    {"stop-in-init", NULL, .apply = stop_in_init, .help = "hold the ranks in MPI_Init, and say how to attach gdb"},
    {"with-ft", "ulfm", .apply = set_fault_tolerance, .help = "let the job go on when ranks die"},
    {"initial-errhandler", "NAME", .apply = set_errhandler, .help = "start with mpi_errors_return or mpi_errors_abort"},
    {"forward-signals", "SIGNALS", .help = "pass these on to the ranks too",
     .expansion = "--mca odls_base_forward_signals %"},

    {"host,H", "A,B:4", .apply = add_hosts, .help = "use these hosts; a bare name is one slot"},
    {"hostfile,machinefile", "FILE", .apply = set_hostfile, .help = "use its hosts, from lines such as \"a slots=4\""},
    {"prefix", "DIRECTORY", .apply = set_prefix,
     .help = "where Opaline is installed on the other hosts (default: as here)"},
    {"oversubscribe", NULL, .help = "allow more ranks than the stated slots", .expansion = "--map-by :oversubscribe"},
    {"nooversubscribe", NULL, .help = "refuse more ranks than cores, too", .expansion = "--map-by :nooversubscribe"},
    {"nolocal", NULL, .help = "put no rank on this machine", .expansion = "--map-by :nolocal"},
    {"N,npernode", "N", .help = "put N ranks on each host", .expansion = "--map-by ppr:%:node"},
    {"npersocket", "N", .help = "put N ranks on each socket", .expansion = "--map-by ppr:%:socket --bind-to socket"},
    {"map-by", "WHAT", .apply = set_mapping,
     .help = "slot, node, seq, a part or ppr:N:PART; then :PE=N, :SPAN or :OVERSUBSCRIBE"},
    {"rank-by", "WHAT", .apply = set_ranking, .help = "slot, node, fill, span or a part"},
    {"bind-to", "WHAT", .apply = set_binding, .help = "none or a part (default: equal shares of the cores)"},
    {"cpus-per-proc,cpus-per-rank", "N", .help = "bind each rank to N cpus", .expansion = "--map-by :pe=%"},
    {"cpu-set,cpu-list,slot-list", "0-3,8", .apply = set_cpus, .help = "use only these cpus"},
    {"use-hwthread-cpus", NULL, .help = "count hardware threads as cpus, not cores", .expansion = "--map-by :hwtcpus"},
    {"rankfile,rf", "FILE", .apply = set_rankfile, .help = "place ranks by lines such as \"rank 0=a slot=1:0-2\""},
    {"report-bindings", NULL, .apply = report_bindings, .help = "print each rank's processors"},
    {"display-map,display-devel-map", NULL, .apply = display_map, .help = "print where each rank goes"},
    {"display-allocation,display-devel-allocation", NULL, .apply = display_allocation,
     .help = "print the hosts and their slots"},
    {"do-not-launch", NULL, .apply = do_not_launch, .help = "place the ranks, but start none"},

    {"stdin", "RANK", .apply = set_input, .help = "who gets the standard input: a rank, all or none (default: 0)"},
    {"tag-output", NULL, .apply = tag_output, .help = "start each line with [JOB,RANK]<stdout>:"},
    {"timestamp-output", NULL, .apply = timestamp_output, .help = "start each line with the time"},
    {"merge-stderr-to-stdout", NULL, .apply = merge_errors, .help = "send the ranks' errors with their output"},
    {"output-filename,output-directory", "DIR", .apply = set_output_directory,
     .help = "also write DIR/1/rank.N/stdout and stderr; DIR:nocopy writes only those"},

    {"display", "LIST", .apply = set_display, .help = "Open MPI 5's form: map, bindings, allocation"},
    {"output", "LIST", .apply = set_output, .help = "Open MPI 5's form: tag, timestamp, merge, dir=DIR, file=NAME"},
    {"runtime-options,rtos", "LIST", .apply = set_runtime_options,
     .help = "Open MPI 5's form: error-nonzero-status=false, recoverable, timeout=TIME"},

    {"report-pid", "FILE", .apply = set_pid_file,
     .help = "write mpirun's process id there; - is the output, + the errors"},
    {"allow-run-as-root", NULL, .help = "allow root to run jobs (the default)"},
    {"q,quiet", NULL, .apply = be_quiet, .help = "give no advice on parameters and threads"},
    {"version,V,info", NULL, .apply = show_version, .help = "print the version"},
    {"help,h", NULL, .apply = show_help, .help = "print this text"},

    {"pmixmca,gpmixmca", "NAME VALUE", .apply = set_pmix_parameter},
    {"set-env", "NAME=VALUE", .apply = export_variable},
    {"unset-env", "NAME", .apply = unset_variable},
    {"prepend-env", "NAME[c] VALUE", .apply = prepend_to_variable},
    {"append-env", "NAME[c] VALUE", .apply = append_to_variable},
    {"exec-agent", "COMMAND", .apply = set_exec_agent},
    {"spawn-timeout", "SECONDS", .apply = set_startup_timeout},
    {"stream-buffering", "MODE", .expansion = "--mca mpi_stream_buffering %"},
    {"default-hostfile", "FILE", .expansion = "--mca ras_hostfile_default %"},
    {"enable-recovery", .expansion = "--with-ft ulfm"},
    {"disable-recovery", .expansion = "--with-ft no"},
    {"report-child-jobs-separately", .expansion = "--mca odls_base_report_child_jobs_separately true"},
    {"ppr", "N:PART", .expansion = "--map-by ppr:%"},
    {"pernode", .expansion = "-N 1"},
    {"bynode", .expansion = "--map-by node"},
    {"byslot", .expansion = "--map-by slot"},
    {"bycore", .expansion = "--map-by core"},
    {"bysocket", .expansion = "--map-by socket"},
    {"bind-to-none", .expansion = "--bind-to none"},
    {"bind-to-core", .expansion = "--bind-to core"},
    {"bind-to-socket", .expansion = "--bind-to socket"},

    /* Users do not write these. Directives, parameters and singletons do. */
    {"output-file", "NAME", .apply = set_output_file},
    {"output-nocopy", NULL, .apply = hide_output},
    {"tag-host", NULL, .apply = tag_host},
    {"require-allocation", NULL, .apply = require_allocation},
    {&ORTE_OPTION_ADOPT[sizeof "--" - 1], NULL, .apply = adopt_parent},
    {0},
};
