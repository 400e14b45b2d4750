/* Reduces one block from each rank within a process, along the reduction tree (coll.h). */
#include "ompi/mca/coll/coll.h"

/* Computes `out = left OP right`, now or as a step. */
typedef void combine_t(void *context, ompi_data_t left, ompi_data_t right, ompi_data_t out);

/* Each partial result replaces its right operand, so that of a subtree lies in the block of its last rank. */
static OPAL_ALWAYS_INLINE void follow_tree(const ompi_blocks_t *blocks, int size, ompi_data_t result,
                                           combine_t *combine, void *context)
{
    opal_assert(size > 1);
    ompi_tree_t tree = ompi_tree(size);
    for (int pair = 0; pair < tree.pairs; pair++) {
        ompi_data_t right = ompi_block(blocks, 2 * pair + 1);
        combine(context, ompi_block(blocks, 2 * pair), right, right);
    }

    for (int width = 1; width < tree.leaves; width *= 2) {
        for (int end = 2 * width; end <= tree.leaves; end += 2 * width) {
            ompi_data_t left = ompi_block(blocks, ompi_tree_rank(tree, end - width) - 1);
            ompi_data_t right = ompi_block(blocks, ompi_tree_rank(tree, end) - 1);
            combine(context, left, right, 2 * width == tree.leaves ? result : right);
        }
    }
}

ompi_blocks_t ompi_schedule_block_for_each_rank(ompi_schedule_t *schedule, ompi_data_t block)
{
    ompi_data_t all = ompi_schedule_items(schedule, ompi_schedule_size(schedule) * block.count, block.type);
    return (ompi_blocks_t){.data = ompi_slice(all, 0, block.count)};
}

static void add_step(void *schedule, ompi_data_t left, ompi_data_t right, ompi_data_t out)
{
    ompi_schedule_reduce(schedule, left, right, out);
}

void ompi_schedule_reduce_blocks(ompi_schedule_t *schedule, const ompi_blocks_t *blocks, ompi_data_t result)
{
    int size = ompi_schedule_size(schedule);
    if (size == 1)
        ompi_schedule_copy(schedule, result, blocks->data);
    else
        follow_tree(blocks, size, result, add_step, schedule);
}

static void apply_now(void *op, ompi_data_t left, ompi_data_t right, ompi_data_t out)
{
    ompi_op_apply(op, &left, &right, &out);
}

void ompi_reduce_blocks(const ompi_op_t *op, const ompi_blocks_t *blocks, int size, ompi_data_t result)
{
    follow_tree(blocks, size, result, apply_now, (void *)op);
}
