/*
 * A trial is a run of gets by the preferred method, and then a run by the other. The fastest of each run counts, since
 * the first finds the caches as the other method has left them, and any may be interrupted.
 */
#include "opal/mca/btl/sm/cma_choice.h"

#include "opal/util/assert.h"
#include "opal/util/system.h"

enum {
    RUN = 3,
    MARGIN_DIVISOR = 16, /* The other method must be faster by this part, so that noise does not change the choice. */
};

/*
 * The gets before a trial. The first few streams touch the pages of the ring, and so would mislead. Each trial that
 * confirms the preference moves on to the next period, and one that changes it goes back to the second.
 */
static const uint16_t periods[] = {8, 64, 256, 1024};

bool cma_choose(cma_choice_t *choice, bool *is_timed)
{
    bool is_due = choice->since_trial == periods[choice->period];
    if (!is_due)
        choice->since_trial++;
    *is_timed = is_due && choice->begun < 2 * RUN;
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
    size_t period = changes ? 1 : OPAL_MIN((size_t)choice->period + 1, OPAL_COUNT_OF(periods) - 1);
    *choice = (cma_choice_t){.prefers_kernel = choice->prefers_kernel != changes, .period = (uint8_t)period};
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
