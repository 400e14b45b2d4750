/* rmaps: places a job's ranks on its nodes, and binds them. It runs in mpirun, once each node's topology is known. */
#ifndef ORTE_MCA_RMAPS_RMAPS_H
#define ORTE_MCA_RMAPS_RMAPS_H

#include "orte/mca/ras/ras.h"

enum { ORTE_NO_SLOTS = -2 }; /* a failure that other ranks' ends may mend */

typedef struct {
    /* Whether the user asked for this kind of placement. NULL means always. */
    bool (*wanted)(const orte_job_t *job);
    /* Calls orte_rmaps_place for each rank in order, and sets the count of each program that has none. */
    int (*map)(orte_job_t *job);
} orte_rmaps_t;

/* Fills in what the parameters say and the command line does not. */
OPAL_API int orte_rmaps_defaults(orte_placement_t *placement);
OPAL_API extern bool orte_report_bindings, orte_display_map;

/* Maps with the first component that is wanted. After a failure the job has no ranks. */
OPAL_API int orte_rmaps_map(orte_job_t *job);
/* Takes the processors, which may be NULL. */
OPAL_API void orte_rmaps_place(orte_job_t *job, int app, int node, hwloc_bitmap_t processors);

/* What a rank takes one of, unless PE says more: a core or a hardware thread. */
OPAL_API hwloc_obj_type_t orte_rmaps_cpu_type(const orte_placement_t *placement, hwloc_topology_t topology);

#endif
