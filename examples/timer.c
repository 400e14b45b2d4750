/*
 * A PMPI tool: says how long the ranks spent in receives and in reductions. Link it into a program, or build it as a
 * shared library and preload it. It suits programs that call MPI from one thread.
 */
#include <mpi.h>
#include <stdio.h>

enum { RECV, REDUCE, ALLREDUCE, KINDS };

static const char *const names[KINDS] = {"MPI_Recv", "MPI_Reduce", "MPI_Allreduce"};
static long calls[KINDS];
static double seconds[KINDS];

static int record(int kind, double start, int rc)
{
    calls[kind]++;
    seconds[kind] += PMPI_Wtime() - start;
    return rc;
}

int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm, MPI_Status *status)
{
    double start = PMPI_Wtime();
    return record(RECV, start, PMPI_Recv(buf, count, datatype, source, tag, comm, status));
}

int MPI_Reduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, int root, MPI_Comm comm)
{
    double start = PMPI_Wtime();
    return record(REDUCE, start, PMPI_Reduce(sendbuf, recvbuf, count, datatype, op, root, comm));
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    double start = PMPI_Wtime();
    return record(ALLREDUCE, start, PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm));
}

/* The tool's own calls go to PMPI_, so they are not counted. */
int MPI_Finalize(void)
{
    int rank;
    long all_calls[KINDS];
    double longest[KINDS];
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Reduce(calls, all_calls, KINDS, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    PMPI_Reduce(seconds, longest, KINDS, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    for (int kind = 0; rank == 0 && kind < KINDS; kind++)
        printf("%s: %ld calls, at most %.6f s on a rank\n", names[kind], all_calls[kind], longest[kind]);
    return PMPI_Finalize();
}
