/* Ranges of addresses, which may overlap: a treap by start, in which each node knows the highest end below it. */
#ifndef OPAL_RCACHE_INTERVAL_TREE_H
#define OPAL_RCACHE_INTERVAL_TREE_H

#include "opal/util/base.h"

/* A tree is a pointer to its root, and starts as NULL. The user sets `start` and `end`, which is exclusive. */
typedef struct opal_interval {
    uintptr_t start, end, highest_end;
    struct opal_interval *children[2];
} opal_interval_t;

void opal_interval_insert(opal_interval_t **tree, opal_interval_t *interval);
void opal_interval_remove(opal_interval_t **tree, opal_interval_t *interval);

/* Each returns any one such interval, or NULL. The range is not empty. */
opal_interval_t *opal_interval_covering(opal_interval_t *tree, uintptr_t start, uintptr_t end);
opal_interval_t *opal_interval_overlapping(opal_interval_t *tree, uintptr_t start, uintptr_t end);

#endif
