/* A job as the launcher sees it: what the user asked for, and where each rank runs. */
#ifndef ORTE_JOB_JOB_H
#define ORTE_JOB_JOB_H

#include "opal/util/text.h"

#include <hwloc.h>

enum { ORTE_RANKS_PER_NODE_MAX = 65535 }; /* PMIx counts a node's ranks in 16 bits */

/* One program of the command line. */
typedef struct {
    opal_strings_t argv;
    opal_strings_t environment; /* NAME=VALUE */
    char *directory;            /* NULL for the launcher's own */
    char *path;                 /* the file to run, once found */
    int count;                  /* 0 until mapped, if the user gave none */
} orte_app_t;

typedef struct {
    char *name;
    int slots;
    int rank_count;
} orte_node_t;

typedef struct {
    int app, node, local_rank;
} orte_rank_t;

typedef enum {
    ORTE_BIND_SHARE, /* equal, disjoint shares of the cores; none on a crowded node */
    ORTE_BIND_NONE,
    ORTE_BIND_OBJECT,
} orte_binding_t;

typedef struct {
    char name[64]; /* PMIx's namespace. It is the job's secret, and must reach no argument or file. */
    orte_app_t *apps;
    orte_node_t *nodes;
    orte_rank_t *ranks;
    int app_count, node_count, size;
    opal_strings_t environment; /* NAME=VALUE, for every program */
    orte_binding_t binding;
    hwloc_obj_type_t binding_object;
    int timeout; /* seconds; 0 for none */
} orte_job_t;

OPAL_API void orte_job_name(orte_job_t *job);

/* The slots of all its nodes, or its ranks if they are more. */
OPAL_API int orte_job_universe_size(const orte_job_t *job);

/* Checks the program's directory and finds its file, as a shell would and then in that directory. */
OPAL_API int orte_app_locate(orte_app_t *app);

/* This node's processors and memory, less what this process may not use. NULL on failure. */
OPAL_API hwloc_topology_t orte_topology(void);
OPAL_API int orte_core_count(hwloc_topology_t topology);

/* Whether so many ranks outnumber the processors or the quota. */
OPAL_API bool orte_is_crowded(hwloc_topology_t topology, int rank_count);

/* The processors for one of a node's ranks, for the caller to free; NULL if it is not bound. */
OPAL_API hwloc_bitmap_t orte_binding(const orte_job_t *job, hwloc_topology_t topology, int local_rank, int rank_count);

#endif
