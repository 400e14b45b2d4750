/* rmaps: places a job's ranks on its nodes. */
#ifndef ORTE_MCA_RMAPS_RMAPS_H
#define ORTE_MCA_RMAPS_RMAPS_H

#include "opal/mca/base/mca.h"
#include "orte/job/job.h"

typedef struct {
    /* Whether the user asked for this kind of placement. NULL means always. */
    bool (*wanted)(const orte_job_t *job);
    /* Calls orte_rmaps_place for each rank in order, and sets the count of each program that has none. */
    int (*map)(orte_job_t *job);
} orte_rmaps_t;

/* Maps with the first component that is wanted. */
OPAL_API int orte_rmaps_map(orte_job_t *job);
OPAL_API int orte_rmaps_place(orte_job_t *job, int app, int node);

#endif
