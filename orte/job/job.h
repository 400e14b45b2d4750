/*
 * A job as the launcher sees it: what the user has asked for, and where each rank runs. A spawn makes another job.
 * mpirun sends a copy to each daemon (orte/tree/job_message.h), without the fields that are marked "in mpirun".
 */
#ifndef ORTE_JOB_JOB_H
#define ORTE_JOB_JOB_H

#include "opal/util/map.h"
#include "orte/abi/adapters.h"
#include "orte/job/hosts.h"
#include "orte/job/layout.h"
#include "orte/job/placement.h"

enum { ORTE_INPUT_NONE = -1, ORTE_INPUT_ALL = -2 };

/* The id of the job of mpirun's command line. */
enum { ORTE_FIRST_JOB = 1 };

/* One program of the command line, which Open MPI calls an application context. Any string may be NULL. */
typedef struct {
    opal_strings_t argv;
    opal_strings_t environment; /* it overrides the job's */
    char *origin;               /* the working directory of mpirun, or of the rank that spawns it */
    char *directory;            /* --wdir */
    char *search_first;         /* --path: directories to look in before PATH */
    char *host_list, *hostfile; /* as the user gave them */
    int count;                  /* of its ranks; if the user gave none, it is 0 until the job is mapped */

    orte_hosts_t hosts;         /* in mpirun: where it may run */
    orte_placement_t placement; /* in mpirun: its own options, which override the job's */
    char *path;                 /* in a daemon: the file to run, once orte_app_locate has found it */
    orte_linkage_t linkage;     /* in a daemon: what that file needs */
} orte_app_t;

typedef struct {
    int app;                   /* an index of the job's programs */
    int node;                  /* the number of its daemon */
    int local_rank;            /* among the job's ranks on that node, in order from 0 */
    hwloc_bitmap_t processors; /* one of the job's bindings, or NULL if it is not bound */
} orte_rank_t;

typedef enum {
    ORTE_RANK_PLAIN,       /* It has not started MPI. */
    ORTE_RANK_INITIALIZED, /* It has, so other ranks may be waiting for it. */
    ORTE_RANK_FINALIZED,   /* It has finalized. */
} orte_rank_state_t;

/* How a rank has started MPI. Ranks that use PMI-1 have another MPI than Opaline, or were told to use it. */
typedef enum { ORTE_BY_PMIX, ORTE_BY_PMI1, ORTE_PROTOCOLS } orte_protocol_t;

typedef struct {
    int id;        /* from 1, in the order in which mpirun took the jobs */
    char name[64]; /* PMIx's namespace. It is the job's secret, and must reach no command line or file. */
    bool adopted;  /* Its one rank is a singleton, which was running already and started mpirun in order to spawn. */

    orte_app_t *apps;
    int app_count;
    int size; /* 0 until the job is mapped */
    orte_layout_t layout;
    int universe_size;
    bool has_one_host; /* mpirun knew no host but its own when it took the job. */
    int daemon_count;  /* of all jobs, when this one is launched */

    /* These are in mpirun. */
    orte_placement_t placement;
    int stated_universe_size; /* Hydra's -usize, or 0 */
    orte_rank_t *ranks;
    opal_map_t bindings; /* the distinct sets of processors, by a hash of their contents */
    int *ranks_by_node;  /* the ranks, sorted by their nodes */
    int *node_starts;    /* where each node's ranks start in that list; it has daemon_count + 1 entries */

    /* For every program. An entry NAME=VALUE sets a variable, and an entry NAME or PREFIX* unsets some. The last wins.
     */
    opal_strings_t environment;
    char *search_last; /* mpirun's PATH, since a login on another host may have a shorter one */
    char *prefix;      /* where Opaline is installed on the other hosts; NULL if in the same place as here */

    int input_rank;       /* the rank that gets the standard input, or an ORTE_INPUT_ value */
    bool input_is_direct; /* That rank has mpirun's own descriptor, so nothing is copied or read ahead. */

    char *output_directory; /* NULL unless each rank's output also goes to files */
    bool output_hidden;     /* The output goes to those files alone. */
    bool merge_errors;      /* Standard error goes where the output does. */
    bool to_terminal;       /* mpirun's output goes to a terminal, of this size: */
    int terminal_rows, terminal_columns;
} orte_job_t;

/* Returns an empty job with a new, random name. */
OPAL_API orte_job_t *orte_job_new(void);
OPAL_API void orte_job_free(orte_job_t *job);

/* Appends an empty program. The earlier ones may move. */
OPAL_API orte_app_t *orte_job_add_app(orte_job_t *job);

/* Takes the set, which may be NULL or one that it has returned before. Returns an equal set that the job owns. */
OPAL_API hwloc_bitmap_t orte_job_share_binding(orte_job_t *job, hwloc_bitmap_t processors);

/* Call it once the job's ranks are placed, on nodes below that count. It makes the layout, and sorts them by node. */
OPAL_API void orte_job_index(orte_job_t *job, int daemon_count);
/* In mpirun: the ranks on a node, in order. */
OPAL_API const int *orte_job_ranks_on(const orte_job_t *job, int node, int *count);
/* In mpirun: whether the two nodes have as many ranks, with the same programs and bindings. */
OPAL_API bool orte_job_nodes_are_alike(const orte_job_t *job, int node, int other);

/* Whether the pattern, which is NAME or PREFIX*, covers a variable's name or its entry NAME=VALUE. */
OPAL_API bool orte_variable_matches(const char *pattern, const char *entry);
/*
 * The value that a program's ranks get for a variable, or NULL. `inherited` is its value if the job leaves it alone.
 * With NULL for `app`, only what is set for all programs counts.
 */
OPAL_API const char *orte_job_variable(const orte_job_t *job, const orte_app_t *app, const char *name,
                                       const char *inherited);
/* What OMP_NUM_THREADS asks for in a program's ranks, or 1. `inherits` is whether they get this process's variables. */
OPAL_API int orte_job_threads(const orte_job_t *job, const orte_app_t *app, bool inherits);

/* The index of a rank's program. */
int orte_job_app_of(const orte_job_t *job, int rank);

/*
 * Call it on the host where the program is to run. It checks the program's working directory and makes it absolute, and
 * finds the program's file: as a shell would, or else in the working directory.
 */
OPAL_API int orte_app_locate(orte_app_t *app, const orte_job_t *job);

#endif
