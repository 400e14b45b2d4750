/* Builds layouts, fusing neighbouring blocks and loops as they come. */
#include "opal/datatype/layout.h"

enum { INLINE_RUNS_MAX = 8 }; /* a single part with more runs is referred to, so that nesting cannot multiply them */

static opal_run_t fused(opal_run_t run)
{
    if (!run.child && run.count > 1 && run.stride == (int64_t)run.size) {
        run.size *= run.count;
        run.count = 1;
    }
    return run;
}

opal_run_t opal_layout_repeat(opal_layout_t *part, size_t count, int64_t stride)
{
    if (part->run_count == 1) {
        opal_run_t run = part->runs[0];
        int64_t span;
        if (count == 1)
            return run;
        if (run.count == 1)
            run.stride = stride;
        if (!__builtin_mul_overflow(run.count, run.stride, &span) && span == stride) {
            run.count *= count;
            return fused(run);
        }
    }
    return (opal_run_t){.stride = stride, .count = count, .size = part->size, .child = part};
}

static bool extend(opal_run_t *last, const opal_run_t *run)
{
    if (!last->child && !run->child && last->count == 1 && run->count == 1 &&
        last->displacement + (int64_t)last->size == run->displacement) {
        last->size += run->size;
        return true;
    }
    int64_t gap, span;
    if (last->child != run->child || last->size != run->size ||
        __builtin_sub_overflow(run->displacement, last->displacement, &gap))
        return false;
    int64_t stride = last->count == 1 ? gap : last->stride;
    if (__builtin_mul_overflow(last->count, stride, &span) || span != gap || (run->count > 1 && run->stride != stride))
        return false;
    last->stride = stride;
    last->count += run->count;
    return true;
}

static void push(opal_layout_t *layout, opal_run_t run, int64_t displacement)
{
    run.displacement += displacement;
    run.start = layout->size;
    layout->size += run.count * run.size;
    if (layout->run_count && extend(&layout->runs[layout->run_count - 1], &run))
        return;
    if (layout->run_count == layout->capacity) {
        layout->capacity = 2 * layout->capacity + 1;
        layout->runs = opal_realloc(layout->runs, layout->capacity, sizeof run);
    }
    layout->runs[layout->run_count++] = run;
    if (run.child) {
        atomic_fetch_add_explicit(&run.child->references, 1, memory_order_relaxed);
        layout->nested = true;
    }
}

opal_layout_t *opal_layout_new(size_t bytes)
{
    opal_layout_t *layout = opal_alloc(1, sizeof *layout);
    atomic_init(&layout->references, 1);
    if (bytes)
        push(layout, (opal_run_t){.count = 1, .size = bytes}, 0);
    return layout;
}

void opal_layout_append(opal_layout_t *layout, int64_t displacement, size_t count, int64_t stride, opal_layout_t *part)
{
    if (count == 1 && part->run_count <= INLINE_RUNS_MAX) {
        for (size_t i = 0; i < part->run_count; i++)
            push(layout, part->runs[i], displacement);
    } else if (count && part->size) {
        push(layout, opal_layout_repeat(part, count, stride), displacement);
    }
}

void opal_layout_release(opal_layout_t *layout)
{
    if (!layout || atomic_fetch_sub_explicit(&layout->references, 1, memory_order_acq_rel) != 1)
        return;
    for (size_t i = 0; layout->nested && i < layout->run_count; i++)
        opal_layout_release(layout->runs[i].child);
    free(layout->runs);
    free(layout);
}
