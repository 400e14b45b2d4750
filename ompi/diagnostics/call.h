/*
 * An intercepted call. The bindings of all languages call through the generated table `ompi_calls`. Normally it leads
 * straight to the implementations. While a tool needs to see calls, it leads to generated wrappers instead
 * (config/generator/call_table.py), which describe each call in this one form:
 *
 *   ompi_call_t call = {...};
 *   ompi_call_enter(&call);
 *   if (call.invalid.length)
 *       ompi_call_report_invalid(&call);
 *   return ompi_call_leave(&call, implementation(...));
 */
#ifndef OMPI_DIAGNOSTICS_CALL_H
#define OMPI_DIAGNOSTICS_CALL_H

#include "ompi/diagnostics/backtrace.h"
#include "ompi/diagnostics/diagnostics.h"
#include "ompi/mca/coll/coll.h"

typedef enum {
    OMPI_CALL_OTHER,
    OMPI_CALL_MESSAGE,     /* a send or a receive */
    OMPI_CALL_COLLECTIVE,  /* `collective` says which. */
    OMPI_CALL_NEIGHBOURS,  /* the same, among the neighbours of a topology */
    OMPI_CALL_CONSTRUCTOR, /* It makes an object, and is collective over `comm`. */
    OMPI_CALL_ACCESS,      /* a one-sided operation on `window` */
    OMPI_CALL_SYNCHRONISE, /* It completes accesses to `window`. */
    OMPI_CALL_EXPOSE,      /* It makes its first buffer, whose count is in bytes, the memory of a window. */
    OMPI_CALL_START,       /* It starts persistent requests. */
    OMPI_CALL_COMPLETE,    /* It waits for requests, tests them or frees one. */
    OMPI_CALL_END,         /* It finalizes MPI or a session. */
} ompi_call_kind_t;

/* What a call does to a window or its memory. The API's attribute `window` says so. */
typedef enum {
    OMPI_WINDOW_CREATE,
    OMPI_WINDOW_ATTACH,
    OMPI_WINDOW_DETACH,
    OMPI_WINDOW_FREE,
    OMPI_WINDOW_FREE_MEM,
    OMPI_WINDOW_PUT,
    OMPI_WINDOW_GET,
    OMPI_WINDOW_ACCUMULATE,
    OMPI_WINDOW_FENCE,
    OMPI_WINDOW_POST,
    OMPI_WINDOW_START,
    OMPI_WINDOW_COMPLETE,
    OMPI_WINDOW_WAIT,
    OMPI_WINDOW_LOCK,
    OMPI_WINDOW_UNLOCK,
    OMPI_WINDOW_FLUSH,
    OMPI_WINDOW_FLUSH_LOCAL,
    OMPI_WINDOW_SYNC,
} ompi_window_action_t;

/* The arguments of such a call, as far as it has them. */
typedef struct {
    ompi_window_action_t action;
    int rank; /* the target; it is MPI_ANY_SOURCE in a call for all members */
    MPI_Aint disp;
    int64_t count;
    ompi_datatype_t *type;
    int assertions;
    const int *flag;
    const void *base;

    /* These belong to ompi/races. */
    uint64_t serial;
    struct ompi_watched_window *watched;
} ompi_window_call_t;

/* How MPI uses a buffer. They may be combined. */
enum { OMPI_READ = 1, OMPI_WRITTEN = 2 };

/* The positions of a collective's buffers. A broadcast has only the first. */
enum { OMPI_SEND_BUFFER, OMPI_RECEIVE_BUFFER };

enum { OMPI_CALL_BUFFERS_MAX = 3 };

/* A buffer argument as it was given. On a rank where the call ignores it, it may be nonsense. */
typedef struct {
    int use;
    ompi_data_t data;
    ompi_varying_t blocks; /* Its counts are NULL unless the call has an array of them. */
    int peer;              /* the rank with which the data is exchanged; MPI_ANY_SOURCE if there is no single one */
} ompi_buffer_argument_t;

/* The arguments of a topology's constructor, by their names in the API. Those that it does not have are zero. */
typedef struct {
    int ndims, nnodes, indegree, outdegree, reorder;
    const int *dims, *periods, *remain_dims, *indx, *edges, *sources, *destinations;
    bool is_adjacent; /* It is MPI_Dist_graph_create_adjacent. */
} ompi_topology_arguments_t;

typedef struct ompi_call {
    /* The wrapper fills in those of these that the call has. */
    const char *name;
    ompi_call_kind_t kind;
    ompi_coll_kind_t collective;
    ompi_comm_t *comm;
    void *window;
    ompi_window_call_t *window_call;
    ompi_op_t *op;
    int root;
    bool has_displacements; /* It is the v or w form of a collective. */
    bool is_ready_send;
    const ompi_topology_arguments_t *topology;
    int buffer_count;
    ompi_buffer_argument_t buffers[OMPI_CALL_BUFFERS_MAX];
    ompi_request_t **new_request;
    bool persistent;       /* That request is persistent. */
    void *created, *freed; /* Each points to the program's pointer to an object. */

    /* The requests that it starts, completes or frees, and the outputs that say which of them are complete. */
    ompi_request_t **requests;
    int request_count;
    const int *flag, *index, *outcount, *indices;
    bool has_statuses;
    MPI_Status *statuses; /* The wrapper passes this on, since ompi_call_enter supplies statuses in place of NULL. */

    /* The rest starts zeroed, and belongs to this folder. */
    struct ompi_call *outer; /* the call whose callback has made this one */
    ompi_source_location_t *location;
    struct ompi_operation *operation;           /* the one that this call creates */
    struct ompi_operation **request_operations; /* one for each of `requests`; any may be NULL */
    opal_link_t link;                           /* in a list of check_threads.c */
    uint32_t freed_handle;
    MPI_Status *supplied_statuses;

    /* For the profiler. */
    uint64_t bytes;

    /* A block of a buffer that the memchecker has found unallocated or unset. The length is 0 if there is none. */
    struct {
        const void *block;
        size_t length;
        bool to_be_read;
    } invalid;
} ompi_call_t;

/* Whether all members of `comm` must make the call. */
static inline bool ompi_call_is_collective(const ompi_call_t *call)
{
    return call->kind == OMPI_CALL_COLLECTIVE || call->kind == OMPI_CALL_NEIGHBOURS ||
           call->kind == OMPI_CALL_CONSTRUCTOR || (call->kind == OMPI_CALL_EXPOSE && call->comm);
}

void ompi_call_enter(ompi_call_t *call);

/*
 * The wrapper calls this itself, to keep the stack short. Valgrind takes errors for the same one if their top four
 * frames are the same, so the program's own frame must be among those.
 */
void ompi_call_report_invalid(const ompi_call_t *call);

/* Returns `rc`, which is the call's result. */
int ompi_call_leave(ompi_call_t *call, int rc);

/* The wrapper of a local call, such as MPI_Comm_rank, describes nothing and calls only this. */
void ompi_check_local_call(const char *name);

#endif
