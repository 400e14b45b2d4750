/* A communicator's virtual topology. It never changes, so duplicates share it. Opaline never reorders ranks. */
#ifndef OMPI_TOPO_TOPO_H
#define OMPI_TOPO_TOPO_H

#include "ompi/communicator/communicator.h"

typedef struct ompi_topo {
    _Atomic int references;
    int kind; /* It is MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH, and selects the member of the union. */

    /* This rank's neighbours, in the order of a collective's blocks. In a grid, some may be MPI_PROC_NULL. */
    int indegree, outdegree;
    int *sources, *destinations;

    union {
        struct { /* These are the arguments of MPI_Cart_create. */
            int ndims;
            int *dims, *periods;
        };
        struct { /* These are the arguments of MPI_Graph_create. */
            int nnodes;
            int *index, *edges;
        };
        struct { /* A distributed graph has a weight for each neighbour. */
            bool weighted;
            int *source_weights, *destination_weights;
        };
    };
    int storage[]; /* All those arrays lie here. */
} ompi_topo_t;

enum { OMPI_TOPO_ANY = 0 };

static inline int ompi_indegree(const ompi_comm_t *comm)
{
    return comm->topo ? comm->topo->indegree : 0;
}

static inline int ompi_outdegree(const ompi_comm_t *comm)
{
    return comm->topo ? comm->topo->outdegree : 0;
}

/*
 * The index of the source whose receive a collective posts as its nth. In a grid, both neighbours along a dimension may
 * be one rank, whose two messages then match in order. It first sends downwards, and that arrives here from above. So
 * each dimension's two receives are swapped.
 */
static inline int ompi_topo_receive_order(const ompi_topo_t *topo, int nth)
{
    return topo->kind == MPI_CART ? nth ^ 1 : nth;
}

/* The topology may be NULL for both of these. */
ompi_topo_t *ompi_topo_retain(ompi_topo_t *topo);
void ompi_topo_release(ompi_topo_t *topo);

/* A zeroed topology with one reference, and with storage for so many ints. */
ompi_topo_t *ompi_topo_new(int kind, size_t ints);

/*
 * Collective over `comm`: makes a communicator of `group` that has the topology. It takes over the caller's references
 * to both. A rank outside the group gets no communicator.
 */
int ompi_topo_attach(ompi_comm_t *comm, ompi_group_t *group, ompi_topo_t *topo, ompi_comm_t **newcomm);

/* A new reference to the group of the communicator's first `count` ranks. */
ompi_group_t *ompi_topo_first_ranks(const ompi_comm_t *comm, int count);

/* Fails with MPI_ERR_TOPOLOGY unless the communicator has that kind of topology, which may be OMPI_TOPO_ANY. */
int ompi_topo_require(const ompi_comm_t *comm, int kind);

/* Fails unless each element of the argument `name` is a rank below `size`. */
int ompi_topo_check_ranks(const char *name, const int *ranks, int64_t count, int size);

/* Copies `count` ints, or as many as there is room for. */
void ompi_topo_copy(int *to, int room, const int *from, int count);

#endif
