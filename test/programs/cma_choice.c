/* Drives btl/sm's timed choice with a model of a machine, in place of a clock. */
#include "harness.h"

#include "opal/mca/btl/sm/cma_choice.c" /* NOLINT(bugprone-suspicious-include): the library does not export it */

enum { BYTES = 1 << 20, FAST_NS = 50000, GETS = 6000, IN_FLIGHT_MAX = 12 };

/* Returns how many of the gets took the slower method. They begin in bursts, and one in ten is interrupted. */
static int count_slow_gets(cma_choice_t *choice, bool kernel_wins)
{
    int slow = 0;
    for (int done = 0; done < GETS;) {
        bool uses_kernel[IN_FLIGHT_MAX], is_timed[IN_FLIGHT_MAX];
        int burst = random_between(1, IN_FLIGHT_MAX);
        for (int i = 0; i < burst; i++)
            uses_kernel[i] = cma_choose(choice, &is_timed[i]);

        for (int i = 0; i < burst; i++) {
            bool is_slow = uses_kernel[i] != kernel_wins;
            uint64_t nanoseconds = (uint64_t)FAST_NS * (is_slow ? 2 : 1) * ((done + i) % 10 ? 1 : 50);
            if (is_timed[i])
                cma_report_time(choice, uses_kernel[i], BYTES, nanoseconds);
            slow += is_slow;
        }
        done += burst;
    }
    return slow;
}

TEST(the_choice_follows_a_machine_that_changes, .ranks = "1")
{
    cma_choice_t choice = {0};
    for (int change = 0; change < 6; change++) {
        bool kernel_wins = change % 2;
        CHECK(count_slow_gets(&choice, kernel_wins) < GETS / 5);
        CHECK(count_slow_gets(&choice, kernel_wins) < GETS / 50);
    }
    CHECK_EQUAL(cma_choice_index(1), 0);
    CHECK_EQUAL(cma_choice_index(SIZE_MAX), CMA_CHOICES - 1);
}
