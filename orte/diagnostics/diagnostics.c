/* Hands each line of a rank's report to the file that analyses it. */
#include "orte/diagnostics/diagnostics.h"

#include "opal/util/report.h"
#include "orte/diagnostics/checker.h"
#include "orte/diagnostics/hang.h"
#include "orte/diagnostics/profile.h"
#include "orte/diagnostics/text.h"

orte_diag_config_t orte_diag_config;
const orte_diag_launcher_t *orte_diag_launcher;

static bool is_for_closed_trace(const char *type)
{
    return orte_diag_config.follows_mpirun && opal_word_index("event,omitted", type) >= 0;
}

static void take_line(int rank, char *line)
{
    const char *type = orte_diag_take_field(&line);
    if (opal_word_index("mistake,fatal,note,place,crash", type) >= 0)
        orte_diag_checker_take(rank, type, line);
    else if (rank == ORTE_DIAG_SPAWNED_RANK)
        return;
    else if (opal_word_index("answer,wait,item,wants,holds", type) >= 0)
        orte_diag_hang_take(rank, type, line);
    else if (orte_diag_config.profile_directory && !is_for_closed_trace(type))
        orte_diag_profile_take(rank, type, line);
}

void orte_diag_take_report(int rank, const char *bytes, size_t length)
{
    char *text = opal_alloc(length + 1, 1);
    memcpy(text, bytes, length);
    char *state;
    for (char *line = strtok_r(text, "\n", &state); line; line = strtok_r(NULL, "\n", &state))
        take_line(rank, line);
    free(text);
}

void orte_diag_finish(void)
{
    int mistakes = orte_diag_checker_finish();
    if (orte_diag_config.profile_directory && orte_diag_profile_finish() != OPAL_SUCCESS)
        orte_diag_launcher->fail(opal_last_error());
    if (mistakes) {
        char *reason = opal_format("--check found %d mistake%s", mistakes, mistakes == 1 ? "" : "s");
        orte_diag_launcher->fail(reason);
        free(reason);
    }
}

void orte_diag_start(const orte_diag_launcher_t *launcher)
{
    orte_diag_launcher = launcher;
    if (orte_diag_config.profile_directory && !orte_diag_config.follows_mpirun)
        orte_diag_profile_start();
    orte_diag_hang_start(orte_diag_config.check);
}
