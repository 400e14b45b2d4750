#include "opal/datatype/blocks.h"

static bool visit_run(const opal_run_t *run, char *base, opal_block_visitor_t *visit, void *context)
{
    for (size_t i = 0; i < run->count; i++) {
        char *block = opal_displace(base, run->displacement + (int64_t)i * run->stride);
        if (!run->child && !visit(block, run->size, context))
            return false;
        for (size_t k = 0; run->child && k < run->child->run_count; k++)
            if (!visit_run(&run->child->runs[k], block, visit, context))
                return false;
    }
    return true;
}

bool opal_cursor_each_block(const opal_cursor_t *cursor, opal_block_visitor_t *visit, void *context)
{
    if (!cursor->size || !cursor->layout)
        return !cursor->size || visit(cursor->base, cursor->size, context);
    opal_run_t all = opal_layout_repeat(cursor->layout, cursor->size / cursor->layout->size, cursor->extent);
    return visit_run(&all, cursor->base, visit, context);
}
