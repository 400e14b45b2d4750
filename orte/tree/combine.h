/*
 * Combines what many nodes have to tell the HNP, on the way up the tree.
 *
 * A daemon holds back the contributions that have the same kind, job and key, its own among them, and passes them on as
 * one. It does that as soon as every node that it awaits has contributed, and otherwise after a short time. So the HNP
 * gets about one message from each of its children, and a wrong guess at who will contribute costs only time. The HNP
 * learns from the sets of nodes whether it has heard from all that it needs.
 *
 * A contribution is lost with a daemon that holds it. After such a loss a new epoch begins, in which the contributions
 * of earlier ones are dropped, and each node repeats those that have had no answer.
 */
#ifndef ORTE_TREE_COMBINE_H
#define ORTE_TREE_COMBINE_H

#include "orte/tree/sets.h"

/* Each comment gives the key and the data. Data is combined by concatenation, unless the comment says otherwise. */
typedef enum {
    /* The participants, as pairs of a job and a rank, which is negative for all of that job; the ranks' data. */
    ORTE_FOR_FENCE,
    /* A byte that tells starts from ends; a record of orte/tree/progress.h for each node. */
    ORTE_FOR_PROGRESS,
    /* The words of an ORTE_FT_AGREE, split after the key. The contributions in them are combined by their own rule. */
    ORTE_FOR_AGREEMENT,
    /* The sequence number of an ORTE_RECEIPT_REQUEST; no data. */
    ORTE_FOR_RECEIPT,
    /* No key. For each node its number, and for each run of ranks with one executable its path, count and pids. */
    ORTE_FOR_PROCESSES,
    ORTE_CONTRIBUTION_KINDS
} orte_contribution_kind_t;

typedef struct {
    orte_contribution_kind_t kind;
    int job;          /* whose nodes are awaited, or 0 for all nodes */
    bool is_from_all; /* Each of those will contribute in the end, so they are worth a longer wait. */

    /* The nodes whose part is complete with this. In orte_contribute, NULL means this node. */
    hwloc_const_bitmap_t nodes;
    const void *key, *data;
    size_t key_length, length;
} orte_contribution_t;

/* Sends a copy of the contribution towards the HNP. */
void orte_contribute(const orte_contribution_t *contribution);

/* Sets the handler of a kind, which runs at the root of the tree alone, and must keep no pointer. */
typedef void orte_contribution_handler_t(const orte_contribution_t *contribution);
OPAL_API void orte_on_contribution(orte_contribution_kind_t kind, orte_contribution_handler_t *handler);

/* Every daemon calls these for every job, even for one with no rank on its node. */
void orte_combine_add_job(int job, hwloc_const_bitmap_t nodes);
void orte_combine_remove_job(int job);

/* Drops all that is held back. The caller then repeats this node's contributions that have had no answer. */
void orte_combine_begin_epoch(int epoch);

#endif
