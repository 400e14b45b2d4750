/* The ranks' answers to one hang query, and the analyses of them. */
#ifndef ORTE_DIAGNOSTICS_ANSWERS_H
#define ORTE_DIAGNOSTICS_ANSWERS_H

#include "opal/util/base.h"
#include "orte/protocol/reports.h"

#include <hwloc.h>
#include <stdio.h>

/* A thread that waits, or else an operation or message that is pending, or locks that are held. */
typedef struct orte_diag_entry {
    struct orte_diag_entry *next;
    bool is_wait;
    unsigned age; /* of a wait: how many earlier queries have found it unchanged */
    int mode;     /* of a wait: an ORTE_WAIT_ value */
    hwloc_bitmap_t peers;
    char *text; /* It is empty for what a rank does in the background, and for locks that it holds. */

    /* Of a wait for a lock, and of held locks. `targets` is NULL in other entries. */
    uint64_t window;
    bool is_exclusive;
    hwloc_bitmap_t targets;
} orte_diag_entry_t;

typedef struct {
    bool has_answered; /* Without that, it has no entries. */
    int activity;      /* an ORTE_ACTIVITY_ value */
    bool has_called;
    orte_diag_entry_t *entries;

    /* For how many queries in a row it has had no activity, and for how many it has been at most idle. */
    unsigned inactive_queries, idle_queries;
} orte_diag_answer_t;

typedef struct {
    orte_diag_answer_t *ranks;
    int size;
} orte_diag_answers_t;

/* Makes each wait for a lock a wait for the ranks that hold it. Call it before the others. */
void orte_diag_find_lock_holders(orte_diag_answers_t *answers);

/* Prints what the ranks are doing, in a few lines however many they are. */
void orte_diag_print_answers(FILE *out, const orte_diag_answers_t *answers);

/* If some ranks can never go on, prints a line with one cycle of them and returns true. */
bool orte_diag_print_deadlock(FILE *out, const orte_diag_answers_t *answers);

/* Returns the ranks that have long been waiting only for each other, but may yet go on. The caller frees the set. */
hwloc_bitmap_t orte_diag_suspect_deadlock(const orte_diag_answers_t *answers);

#endif
