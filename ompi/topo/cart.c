/* Grids. The last coordinate varies fastest. */
#include "ompi/topo/topo.h"

static int check_grid(const ompi_comm_t *comm, int ndims, const int *dims, int *nodes)
{
    if (ompi_comm_require(comm, false))
        return MPI_ERR_COMM;
    if (ndims < 0)
        return ompi_fail(MPI_ERR_DIMS, "ndims is %d, and must not be negative", ndims);
    int64_t product = 1;
    for (int d = 0; d < ndims; d++) {
        if (dims[d] < 1)
            return ompi_fail(MPI_ERR_DIMS, "dims[%d] is %d, and must be positive", d, dims[d]);
        if ((product *= dims[d]) > comm->size)
            return ompi_fail(MPI_ERR_ARG, "dims[0] to dims[%d] make a grid larger than the communicator's %d ranks", d,
                             comm->size);
    }
    *nodes = (int)product;
    return MPI_SUCCESS;
}

/* The ranks between neighbours along a dimension. */
static int stride_of(const ompi_topo_t *grid, int direction)
{
    int stride = 1;
    for (int d = direction + 1; d < grid->ndims; d++)
        stride *= grid->dims[d];
    return stride;
}

/* The coordinate brought into the grid, or -1 if it is past an edge. */
static int wrap(const ompi_topo_t *grid, int direction, int64_t coordinate)
{
    int64_t extent = grid->dims[direction];
    if (grid->periods[direction])
        return (int)((coordinate % extent + extent) % extent);
    return coordinate >= 0 && coordinate < extent ? (int)coordinate : -1;
}

static int shifted(const ompi_topo_t *grid, int rank, int direction, int stride, int64_t distance)
{
    int here = rank / stride % grid->dims[direction], there = wrap(grid, direction, here + distance);
    return there < 0 ? MPI_PROC_NULL : rank + (there - here) * stride;
}

static ompi_topo_t *new_grid(int most_dims)
{
    ompi_topo_t *grid = ompi_topo_new(MPI_CART, 4 * (size_t)most_dims);
    grid->dims = grid->numbers;
    grid->periods = grid->dims + most_dims;
    grid->sources = grid->destinations = grid->periods + most_dims;
    return grid;
}

static void add_dimension(ompi_topo_t *grid, int extent, bool periodic)
{
    grid->dims[grid->ndims] = extent;
    grid->periods[grid->ndims++] = periodic;
}

static void find_neighbours(ompi_topo_t *grid, int rank)
{
    grid->indegree = grid->outdegree = 2 * grid->ndims;
    int *neighbour = grid->sources + grid->indegree;
    for (int d = grid->ndims - 1, stride = 1; d >= 0; stride *= grid->dims[d--]) {
        *--neighbour = shifted(grid, rank, d, stride, 1);
        *--neighbour = shifted(grid, rank, d, stride, -1);
    }
}

int ompi_cart_create(ompi_comm_t *comm_old, int ndims, const int dims[], const int periods[], int reorder OPAL_UNUSED,
                     ompi_comm_t **comm_cart)
{
    int nodes = 0, rc = check_grid(comm_old, ndims, dims, &nodes);
    if (rc != MPI_SUCCESS)
        return rc;
    ompi_topo_t *grid = new_grid(ndims);
    for (int d = 0; d < ndims; d++)
        add_dimension(grid, dims[d], periods[d]);
    find_neighbours(grid, comm_old->rank);
    return ompi_topo_attach(comm_old, ompi_first_ranks(comm_old, nodes), grid, comm_cart);
}

int ompi_cart_map(ompi_comm_t *comm, int ndims, const int dims[], const int periods[] OPAL_UNUSED, int *newrank)
{
    int nodes = 0, rc = check_grid(comm, ndims, dims, &nodes);
    if (rc == MPI_SUCCESS)
        *newrank = comm->rank < nodes ? comm->rank : MPI_UNDEFINED;
    return rc;
}

/* The rank in `grid` of a member of this rank's subgrid. */
static int rank_of_member(const ompi_topo_t *grid, const int *remain, int own, int member)
{
    int rank = 0;
    for (int d = grid->ndims - 1, stride = 1; d >= 0; stride *= grid->dims[d--]) {
        rank += (remain[d] ? member : own / stride) % grid->dims[d] * stride;
        member /= remain[d] ? grid->dims[d] : 1;
    }
    return rank;
}

int ompi_cart_sub(ompi_comm_t *comm, const int remain_dims[], ompi_comm_t **newcomm)
{
    if (ompi_topo_require(comm, MPI_CART))
        return MPI_ERR_TOPOLOGY;
    const ompi_topo_t *grid = comm->topo;
    if (grid->ndims && !remain_dims)
        return ompi_fail(MPI_ERR_ARG, "remain_dims is NULL, and the grid has %d dimensions", grid->ndims);
    ompi_topo_t *part = new_grid(grid->ndims);
    int size = 1;
    for (int d = 0; d < grid->ndims; d++) {
        if (remain_dims[d]) {
            add_dimension(part, grid->dims[d], grid->periods[d]);
            size *= grid->dims[d];
        }
    }
    opal_name_t *names = opal_alloc((size_t)size, sizeof *names);
    for (int member = 0; member < size; member++)
        names[member] = ompi_group_name(comm->group, rank_of_member(grid, remain_dims, comm->rank, member));
    ompi_group_t *group = ompi_group_of_names(names, size);
    find_neighbours(part, group->rank);
    return ompi_topo_attach(comm, group, part, newcomm);
}

int ompi_cartdim_get(ompi_comm_t *comm, int *ndims)
{
    if (ompi_topo_require(comm, MPI_CART))
        return MPI_ERR_TOPOLOGY;
    *ndims = comm->topo->ndims;
    return MPI_SUCCESS;
}

int ompi_cart_coords(ompi_comm_t *comm, int rank, int maxdims, int coords[])
{
    if (ompi_topo_require(comm, MPI_CART))
        return MPI_ERR_TOPOLOGY;
    const ompi_topo_t *grid = comm->topo;
    if (rank < 0 || rank >= comm->size)
        return ompi_fail(MPI_ERR_RANK, "rank is %d, and must be from 0 to %d", rank, comm->size - 1);
    if (maxdims < grid->ndims)
        return ompi_fail(MPI_ERR_ARG, "maxdims is %d, and the grid has %d dimensions", maxdims, grid->ndims);
    for (int d = grid->ndims - 1; d >= 0; rank /= grid->dims[d--])
        coords[d] = rank % grid->dims[d];
    return MPI_SUCCESS;
}

int ompi_cart_get(ompi_comm_t *comm, int maxdims, int dims[], int periods[], int coords[])
{
    int rc = ompi_cart_coords(comm, comm->rank, maxdims, coords);
    if (rc == MPI_SUCCESS) {
        ompi_topo_give(dims, maxdims, comm->topo->dims, comm->topo->ndims);
        ompi_topo_give(periods, maxdims, comm->topo->periods, comm->topo->ndims);
    }
    return rc;
}

int ompi_cart_rank(ompi_comm_t *comm, const int coords[], int *rank)
{
    if (ompi_topo_require(comm, MPI_CART))
        return MPI_ERR_TOPOLOGY;
    const ompi_topo_t *grid = comm->topo;
    if (grid->ndims && !coords)
        return ompi_fail(MPI_ERR_ARG, "coords is NULL, and the grid has %d dimensions", grid->ndims);
    int sum = 0;
    for (int d = 0; d < grid->ndims; d++) {
        int coordinate = wrap(grid, d, coords[d]);
        if (coordinate < 0)
            return ompi_fail(MPI_ERR_ARG,
                             "coords[%d] is %d, and must be from 0 to %d, as that dimension is not periodic", d,
                             coords[d], grid->dims[d] - 1);
        sum = sum * grid->dims[d] + coordinate;
    }
    *rank = sum;
    return MPI_SUCCESS;
}

int ompi_cart_shift(ompi_comm_t *comm, int direction, int disp, int *rank_source, int *rank_dest)
{
    if (ompi_topo_require(comm, MPI_CART))
        return MPI_ERR_TOPOLOGY;
    const ompi_topo_t *grid = comm->topo;
    if (direction < 0 || direction >= grid->ndims)
        return ompi_fail(MPI_ERR_ARG, "direction is %d, and the grid has %d dimensions", direction, grid->ndims);
    *rank_source = shifted(grid, comm->rank, direction, stride_of(grid, direction), -(int64_t)disp);
    *rank_dest = shifted(grid, comm->rank, direction, stride_of(grid, direction), disp);
    return MPI_SUCCESS;
}
