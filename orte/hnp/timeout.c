/*
 * The time is used up in steps. A step counts at its planned length, however late it ends, and not at all if a debugger
 * has stopped the job. Each asks the daemons about that, so the steps are short only towards the end.
 */
#include "orte/hnp/timeout.h"

#include "orte/hnp/debugger.h"
#include "orte/hnp/hnp.h"
#include "orte/hnp/hooks.h"
#include "orte/hnp/outcome.h"
#include "orte/tree/tree.h"

#include <signal.h>

enum { STATUS_TIMEOUT = 110 };
enum { SHORTEST_STEP_MS = 250, LONGEST_STEP_MS = 60000, STEPS_IN_REST = 32 };

static int64_t left_ms;

static void abort_for_timeout(void)
{
    if (orte_hnp_has_finished())
        return;
    orte_hnp_fail(STATUS_TIMEOUT, "the job reached its time limit of %d s (--timeout)",
                  orte_hnp_config.timeout_seconds);
    orte_hnp_terminate(orte_hnp_config.timeout_signal ? orte_hnp_config.timeout_signal : SIGTERM);
}

static int step_ms(void)
{
    int64_t step = OPAL_MAX(left_ms / STEPS_IN_REST, SHORTEST_STEP_MS);
    return (int)OPAL_MIN(step, LONGEST_STEP_MS);
}

static void end_step(void *unused OPAL_UNUSED)
{
    if (orte_hnp_has_finished() || orte_hnp_is_terminating())
        return;

    if (!orte_hnp_debugger_has_stopped_job())
        left_ms -= step_ms();
    if (left_ms <= 0) {
        orte_hnp_diagnostics->report_hang(abort_for_timeout);
        return;
    }

    orte_hnp_debugger_query();
    orte_later(step_ms(), end_step, NULL);
}

void orte_hnp_timeout_start(void)
{
    left_ms = orte_hnp_config.timeout_seconds * INT64_C(1000);
    if (left_ms)
        orte_later(step_ms(), end_step, NULL);
}
