/* The parameters of the tools, their start, and the state that they share. */
#include "ompi/diagnostics/diagnostics.h"

#include "ompi/diagnostics/checker.h"
#include "ompi/diagnostics/internal.h"
#include "ompi/diagnostics/libdw.h"
#include "ompi/diagnostics/memchecker.h"
#include "ompi/diagnostics/profiler.h"
#include "ompi/diagnostics/race_detector.h"
#include "opal/mca/base/mca.h"
#include "opal/progress/overlap.h"
#include "opal/util/report.h"
#include "orte/runtime/runtime.h"

ompi_diagnostics_config_t ompi_diagnostics_config;
const ompi_race_detector_t *ompi_race_detector;
pthread_mutex_t ompi_diagnostics_mutex = PTHREAD_MUTEX_INITIALIZER;
_Thread_local ompi_call_t *ompi_current_call;
_Thread_local bool ompi_thread_is_helping;

static bool reports_on_signals;
static const char *profile_directory; /* Only orte/diagnostics reads it. */

static const mca_param_t params[] = {
    MCA_BOOL("check", &ompi_diagnostics_config.check, "false", .level = 3,
             .help = "Look for mistakes; mpirun --check sets it"),
    MCA_BOOL("profile", &ompi_diagnostics_config.profile, "false", .level = 3,
             .help = "Time each call; mpirun --profile sets it"),
    MCA_BOOL("trace", &ompi_diagnostics_config.trace, "false", .level = 3,
             .help = "Make a profile, and also record each call; mpirun --trace sets it"),
    MCA_INT("trace_events", &ompi_diagnostics_config.trace_events, "1000000", .min = 1, .max = 1 << 29, .level = 3,
            .help = "The most events in a trace; each rank has an equal share"),
    MCA_STRING("profile_directory", &profile_directory, "opaline-profile", .level = 3,
               .help = "Where a profile and a trace go; mpirun --profile sets it"),
    MCA_BOOL("signals", &reports_on_signals, "true", .level = 3,
             .help = "Whether ranks catch a scheduler's SIGTERM, and without mpirun SIGQUIT, to make a hang report"),
    MCA_BOOL("backtrace", &ompi_diagnostics_config.backtrace, "true", .level = 3,
             .help = "Show where a rank crashed, unless the program handles that signal itself"),
    MCA_STRING("debug_directory", &ompi_debug_directory, OMPI_DEBUG_DIRECTORY, .level = 4,
               .help = "Where separate files of debugging information are, as for gdb's debug-file-directory"),
    {0},
};
MCA_FRAMEWORK(watch, .help = "Tools that say what is wrong", .params = params);

bool ompi_diagnostics_start(void)
{
    ompi_diagnostics_config.profile |= ompi_diagnostics_config.trace;
    ompi_hang_query_start();
    if (ompi_diagnostics_config.backtrace)
        ompi_crash_handler_start();
    if (ompi_diagnostics_config.check) {
        ompi_checker_start();
        ompi_race_detector->start();
    }

    /* It comes before the profiler, which then leaves SIGTERM to it. */
    bool has_tool = ompi_diagnostics_config.check || ompi_diagnostics_config.profile;
    if (orte_reports_start(has_tool, reports_on_signals) != OPAL_SUCCESS)
        opal_fatal("%s", opal_last_error());
    if (ompi_diagnostics_config.profile)
        ompi_profiler_start();

    /* These tools take a change of a pending buffer between two calls for the program's. */
    bool has_memchecker = ompi_memchecker_start();
    if (has_memchecker || ompi_diagnostics_config.check)
        opal_overlap_is_wanted = false;
    return has_memchecker || has_tool;
}

void ompi_diagnostics_expect_helper(void)
{
    ompi_memchecker_expect_helper();
}

void ompi_diagnostics_set_helping(bool helping)
{
    ompi_thread_is_helping = helping;
    ompi_memchecker_mute(helping);
    if (ompi_diagnostics_config.check)
        ompi_race_detector->set_helping(helping);
}
