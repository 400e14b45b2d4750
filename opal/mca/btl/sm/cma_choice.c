/*
 * A trial is a run of gets by the preferred method, and then a run by the other. The fastest of each run counts, since
 * the first finds the caches as the other method has left them, and any may be interrupted.
 */
#include "opal/mca/btl/sm/cma_choice.h"

#include "opal/util/assert.h"
#include "opal/util/system.h"

enum {
    RUN = 4,
    SHORTEST_PERIOD = 32, /* In gets. It doubles with each trial that confirms the preference. */
    DOUBLINGS_MAX = 3,
    MARGIN_DIVISOR = 16, /* The other method must be faster by this part, so that noise does not change the choice. */
};

bool cma_choose(cma_choice_t *choice, bool *is_timed)
{
    *is_timed = choice->until_trial == 0 && choice->begun < 2 * RUN;
    if (choice->until_trial > 0)
        choice->until_trial--;
    if (!*is_timed)
        return choice->prefers_kernel;

    choice->begun++;
    return choice->begun <= RUN ? choice->prefers_kernel : !choice->prefers_kernel;
}

static void end_trial(cma_choice_t *choice)
{
    uint64_t preferred = choice->best_speed[choice->prefers_kernel];
    uint64_t other = choice->best_speed[!choice->prefers_kernel];
    bool changes = other > preferred + preferred / MARGIN_DIVISOR;
    int confirmations = changes ? 0 : OPAL_MIN(choice->confirmations + 1, DOUBLINGS_MAX);
    *choice = (cma_choice_t){.prefers_kernel = choice->prefers_kernel != changes,
                             .confirmations = (uint8_t)confirmations,
                             .until_trial = (uint16_t)(SHORTEST_PERIOD << confirmations)};
}

void cma_report_time(cma_choice_t *choice, bool used_kernel, size_t size, uint64_t nanoseconds)
{
    opal_assert(choice->ended < choice->begun);
    uint64_t speed = OPAL_MIN(size * OPAL_MICROSECOND / (nanoseconds + 1), UINT32_MAX);
    choice->best_speed[used_kernel] = OPAL_MAX(choice->best_speed[used_kernel], (uint32_t)speed);

    choice->ended++;
    if (choice->ended == 2 * RUN)
        end_trial(choice);
}
