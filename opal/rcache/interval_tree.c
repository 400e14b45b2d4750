#include "opal/rcache/interval_tree.h"

enum { LEFT, RIGHT };

static uint64_t weight(const opal_interval_t *node)
{
    return opal_mix(opal_mix((uintptr_t)node));
}

static int side_for(const opal_interval_t *interval, const opal_interval_t *node)
{
    return interval->start != node->start ? interval->start > node->start : (uintptr_t)interval > (uintptr_t)node;
}

static void refresh(opal_interval_t *node)
{
    node->highest_end = node->end;
    for (int side = LEFT; side <= RIGHT; side++)
        if (node->children[side])
            node->highest_end = OPAL_MAX(node->highest_end, node->children[side]->highest_end);
}

static void raise_child(opal_interval_t **tree, int side)
{
    opal_interval_t *parent = *tree, *child = parent->children[side];
    parent->children[side] = child->children[!side];
    child->children[!side] = parent;
    refresh(parent);
    *tree = child;
}

void opal_interval_insert(opal_interval_t **tree, opal_interval_t *interval)
{
    if (*tree) {
        int side = side_for(interval, *tree);
        opal_interval_insert(&(*tree)->children[side], interval);
        if (weight((*tree)->children[side]) > weight(*tree))
            raise_child(tree, side);
    } else {
        interval->children[LEFT] = interval->children[RIGHT] = NULL;
        *tree = interval;
    }
    refresh(*tree);
}

void opal_interval_remove(opal_interval_t **tree, opal_interval_t *interval)
{
    if (*tree == interval) {
        opal_interval_t *left = interval->children[LEFT], *right = interval->children[RIGHT];
        if (!left || !right) {
            *tree = left ? left : right;
            return;
        }
        raise_child(tree, weight(right) > weight(left));
    }
    opal_interval_remove(&(*tree)->children[side_for(interval, *tree)], interval);
    refresh(*tree);
}

/* If the left has an end that is high enough, then either it has an answer or everything else starts too late. */
static opal_interval_t *find(opal_interval_t *node, uintptr_t latest_start, uintptr_t earliest_end)
{
    while (node && (node->start > latest_start || node->end < earliest_end)) {
        opal_interval_t *left = node->children[LEFT];
        node = left && left->highest_end >= earliest_end ? left : node->children[RIGHT];
    }
    return node;
}

opal_interval_t *opal_interval_covering(opal_interval_t *tree, uintptr_t start, uintptr_t end)
{
    return find(tree, start, end);
}

opal_interval_t *opal_interval_overlapping(opal_interval_t *tree, uintptr_t start, uintptr_t end)
{
    return find(tree, end - 1, start + 1);
}
