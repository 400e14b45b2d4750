/*
 * The neighbourhood collectives. All use the linear algorithm: one schedule starts a receive from each source and a
 * send to each destination. With d neighbours and blocks of n bytes, that costs d (alpha + n beta).
 */
#include "ompi/topo/topo.h"

#include "ompi/mca/coll/coll.h"

/* `kind` is OMPI_ALLTOALL if each destination has a block of its own, and otherwise OMPI_ALLGATHER. */
static int exchange(ompi_coll_kind_t kind, ompi_blocks_t send, ompi_blocks_t receive, ompi_comm_t *comm,
                    ompi_deferred_t *later)
{
    if (ompi_topo_require(comm, OMPI_TOPO_ANY))
        return MPI_ERR_TOPOLOGY;
    const ompi_topo_t *topo = comm->topo;
    ompi_schedule_t *schedule = ompi_schedule_new(comm, NULL);
    opal_log(coll, OPAL_LOG_TRACE, "neighbor_%s is done by the linear algorithm",
             kind == OMPI_ALLTOALL ? "alltoall" : "allgather");

    for (int i = 0; i < topo->indegree; i++) {
        int index = ompi_topo_receive_order(topo, i);
        if (topo->sources[index] != MPI_PROC_NULL)
            ompi_schedule_receive(schedule, ompi_block(&receive, index), topo->sources[index]);
    }

    for (int i = 0; i < topo->outdegree; i++) {
        if (topo->destinations[i] != MPI_PROC_NULL) {
            ompi_data_t block = kind == OMPI_ALLTOALL ? ompi_block(&send, i) : send.data;
            ompi_schedule_send(schedule, block, topo->destinations[i]);
        }
    }
    return ompi_schedule_launch(schedule, later);
}

static ompi_blocks_t blocks(const void *buffer, int64_t count, ompi_datatype_t *type, const ompi_varying_t *varying)
{
    return (ompi_blocks_t){{(void *)buffer, count, type}, varying};
}

int ompi_neighbor_allgather(const void *sendbuf, int64_t sendcount, ompi_datatype_t *sendtype, void *recvbuf,
                            int64_t recvcount, ompi_datatype_t *recvtype, ompi_comm_t *comm, ompi_deferred_t *later)
{
    return exchange(OMPI_ALLGATHER, blocks(sendbuf, sendcount, sendtype, NULL),
                    blocks(recvbuf, recvcount, recvtype, NULL), comm, later);
}

int ompi_neighbor_allgatherv(const void *sendbuf, int64_t sendcount, ompi_datatype_t *sendtype, void *recvbuf,
                             ompi_counts_t recvcounts, ompi_counts_t displs, ompi_datatype_t *recvtype,
                             ompi_comm_t *comm, ompi_deferred_t *later)
{
    ompi_varying_t in = {recvcounts, displs, NULL};
    return exchange(OMPI_ALLGATHER, blocks(sendbuf, sendcount, sendtype, NULL), blocks(recvbuf, 0, recvtype, &in), comm,
                    later);
}

int ompi_neighbor_alltoall(const void *sendbuf, int64_t sendcount, ompi_datatype_t *sendtype, void *recvbuf,
                           int64_t recvcount, ompi_datatype_t *recvtype, ompi_comm_t *comm, ompi_deferred_t *later)
{
    return exchange(OMPI_ALLTOALL, blocks(sendbuf, sendcount, sendtype, NULL),
                    blocks(recvbuf, recvcount, recvtype, NULL), comm, later);
}

int ompi_neighbor_alltoallv(const void *sendbuf, ompi_counts_t sendcounts, ompi_counts_t sdispls,
                            ompi_datatype_t *sendtype, void *recvbuf, ompi_counts_t recvcounts, ompi_counts_t rdispls,
                            ompi_datatype_t *recvtype, ompi_comm_t *comm, ompi_deferred_t *later)
{
    ompi_varying_t out = {sendcounts, sdispls, NULL};
    ompi_varying_t in = {recvcounts, rdispls, NULL};
    return exchange(OMPI_ALLTOALL, blocks(sendbuf, 0, sendtype, &out), blocks(recvbuf, 0, recvtype, &in), comm, later);
}

int ompi_neighbor_alltoallw(const void *sendbuf, ompi_counts_t sendcounts, const MPI_Aint sdispls[],
                            ompi_datatype_t *const *sendtypes, void *recvbuf, ompi_counts_t recvcounts,
                            const MPI_Aint rdispls[], ompi_datatype_t *const *recvtypes, ompi_comm_t *comm,
                            ompi_deferred_t *later)
{
    ompi_varying_t out = {sendcounts, OMPI_COUNTS(sdispls), sendtypes};
    ompi_varying_t in = {recvcounts, OMPI_COUNTS(rdispls), recvtypes};
    if (ompi_check_block_types("sendtypes", &out, ompi_outdegree(comm)) ||
        ompi_check_block_types("recvtypes", &in, ompi_indegree(comm)))
        return MPI_ERR_TYPE;
    return exchange(OMPI_ALLTOALL, blocks(sendbuf, 0, NULL, &out), blocks(recvbuf, 0, NULL, &in), comm, later);
}
