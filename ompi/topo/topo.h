/* A communicator's topology. It is constant, and duplicates share it. Ranks are never reordered. */
#ifndef OMPI_TOPO_TOPO_H
#define OMPI_TOPO_TOPO_H

#include "ompi/communicator/communicator.h"

typedef struct ompi_topo {
    _Atomic int references;
    int kind; /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */
    /* This rank's neighbours, in the order of a collective's blocks. A grid's may be MPI_PROC_NULL. */
    int indegree, outdegree;
    int *sources, *destinations;
    union {
        struct {
            int ndims, *dims, *periods;
        };
        struct {
            int nnodes, *index, *edges;
        };
        struct {
            bool weighted;
            int *source_weights, *destination_weights;
        };
    };
    int numbers[]; /* where all those arrays lie */
} ompi_topo_t;

static inline int ompi_indegree(const ompi_comm_t *comm)
{
    return comm->topo ? comm->topo->indegree : 0;
}

static inline int ompi_outdegree(const ompi_comm_t *comm)
{
    return comm->topo ? comm->topo->outdegree : 0;
}

/* Both take NULL. */
ompi_topo_t *ompi_topo_retain(ompi_topo_t *topo);
void ompi_topo_release(ompi_topo_t *topo);

/* With room for so many numbers, zeroed. */
ompi_topo_t *ompi_topo_new(int kind, size_t numbers);
/* Collective over `comm`: a communicator of `group` with the topology. Takes both. Ranks outside have no topology. */
int ompi_topo_attach(ompi_comm_t *comm, ompi_group_t *group, ompi_topo_t *topo, ompi_comm_t **newcomm);
ompi_group_t *ompi_first_ranks(const ompi_comm_t *comm, int count);
/* Fails with MPI_ERR_TOPOLOGY unless the communicator has that kind; with 0, any kind. */
int ompi_topo_require(const ompi_comm_t *comm, int kind);
/* Fails unless each is a rank below `size`. */
int ompi_topo_check_ranks(const char *name, const int *ranks, int64_t count, int size);
/* Copies as many as there are, or as there is room for. */
void ompi_topo_give(int *to, int room, const int *from, int count);

#endif
