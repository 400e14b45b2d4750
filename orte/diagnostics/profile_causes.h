/* Follows the waits in one column of the timeline to the ranks that have caused them. Times are shares of its width. */
#ifndef ORTE_DIAGNOSTICS_PROFILE_CAUSES_H
#define ORTE_DIAGNOSTICS_PROFILE_CAUSES_H

#include "orte/diagnostics/profile.h"

typedef struct {
    orte_awaited_t awaited;
    double time;
} orte_column_wait_t;

/* One rank in the column. */
typedef struct {
    double idle; /* the time in which it neither computes nor reads or writes files; 1 if it has no profile there */
    orte_column_wait_t *waits;
    int wait_count;

    /* The results. */
    double caused;  /* the time that all others have lost because of it */
    double longest; /* the most that one of them has */
} orte_column_rank_t;

typedef struct orte_causes orte_causes_t;

/* `ranks` has an element for each rank. The caller fills it in and searches, for each column in order. */
orte_causes_t *orte_causes_new(const orte_profile_t *profile, orte_column_rank_t *ranks);
void orte_causes_find(orte_causes_t *causes);
void orte_causes_free(orte_causes_t *causes);

#endif
