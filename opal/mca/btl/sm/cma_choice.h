/*
 * The timed choice between a stream and the kernel's copy (cma_get.c).
 *
 * The kernel moves each byte once, but it must pin each page, and its copy can be several times slower
 * than memcpy. Which method wins depends on the processor, the kernel, the distance between the two cores and what the
 * program does with its buffers, and a wrong choice doubles the time. So a receiver now and then times a few real gets
 * with each method. The outcome affects only speed.
 */
#ifndef OPAL_MCA_BTL_SM_CMA_CHOICE_H
#define OPAL_MCA_BTL_SM_CMA_CHOICE_H

#include "opal/util/base.h"

/* The choice for gets of one size from one peer. It starts zeroed, which prefers streams. */
typedef struct {
    bool prefers_kernel;
    uint8_t period;         /* The index of the current one; see cma_choice.c. */
    uint8_t begun, ended;   /* The gets of the current trial. */
    uint16_t since_trial;   /* In gets. */
    uint32_t best_speed[2]; /* In bytes per microsecond: of the trial's streams, and of the kernel's copies. */
} cma_choice_t;

/* Sizes fare differently in the caches, so each power of two from the smallest has a choice. The last takes the rest.
 */
enum { CMA_SMALLEST_CHOICE_LOG2 = 16, CMA_CHOICES = 10 };

static inline size_t cma_choice_index(size_t size)
{
    int log2 = 63 - __builtin_clzll(size);
    return (size_t)OPAL_MIN(OPAL_MAX(log2 - CMA_SMALLEST_CHOICE_LOG2, 0), CMA_CHOICES - 1);
}

/* Returns whether the next get is to use the kernel. If it sets `*is_timed`, the get's end must be reported. */
bool cma_choose(cma_choice_t *choice, bool *is_timed);
void cma_report_time(cma_choice_t *choice, bool used_kernel, size_t size, uint64_t nanoseconds);

#endif
