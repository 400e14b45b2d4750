/* What the user asks of the ranks' places: --map-by, --rank-by, --bind-to and their kin. All zeros is the default. */
#ifndef ORTE_JOB_PLACEMENT_H
#define ORTE_JOB_PLACEMENT_H

#include "opal/util/text.h"

#include <hwloc.h>

typedef enum {
    ORTE_UNSET,
    ORTE_NONE,
    ORTE_SLOT,
    ORTE_NODE,
    ORTE_FILL,
    ORTE_SPAN,
    ORTE_SEQUENCE,
    ORTE_PACKAGE, /* this and the rest are parts of a node */
    ORTE_NUMA,
    ORTE_L3,
    ORTE_L2,
    ORTE_L1,
    ORTE_CORE,
    ORTE_HWTHREAD,
} orte_level_t;

typedef struct {
    orte_level_t map_by, rank_by, bind_to;
    int per_object;    /* the N of ppr:N:OBJECT */
    int cpus_per_rank; /* the N of PE=N */
    bool span;         /* goes round the objects of all nodes, not those of one node until it is full */
    bool oversubscribe, no_oversubscribe, overload, no_local;
    bool hwthreads; /* a cpu is a hardware thread, not a core */
    bool wraps;     /* Hydra's way: when the slots are used up, go through the hosts again */
    bool per_host;  /* the OBJECT of ppr is the node; `map_by` may still name a part to go round there */
    char *cpu_set;  /* logical numbers of the cpus that may be used */
    char *rankfile;
    char *sequence_file; /* the hosts of ORTE_SEQUENCE, if not the hostfile's */
} orte_placement_t;

OPAL_API int orte_parse_mapping(orte_placement_t *placement, const char *text);
OPAL_API int orte_parse_ranking(orte_placement_t *placement, const char *text);
OPAL_API int orte_parse_binding(orte_placement_t *placement, const char *text);

/* Frees its strings. */
OPAL_API void orte_placement_free(orte_placement_t *placement);
/* Moves what can only hold for a whole job from a program's wishes to the job's. */
OPAL_API void orte_placement_hoist(orte_placement_t *own, orte_placement_t *common);
/* Whether a program has any wish of its own. If so, `merged` gets the job's with those on top, and owns nothing. */
OPAL_API bool orte_placement_merge(const orte_placement_t *own, const orte_placement_t *common,
                                   orte_placement_t *merged);

/* Adds "0-3,8" to the set. */
OPAL_API int orte_parse_ranges(const char *text, hwloc_bitmap_t numbers);

OPAL_API const char *orte_level_name(orte_level_t level);
/* A machine with no cores is taken to have one for each hardware thread, and one with no packages to be one. */
OPAL_API hwloc_obj_type_t orte_level_type(hwloc_topology_t topology, orte_level_t level);

#endif
