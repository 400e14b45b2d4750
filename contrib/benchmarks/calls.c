/* Single calls. Each sends bytes that are all 1, and rank 0 gets some at the start of `in` within `size` steps. */
#include "benchmark.h"

enum { WINDOW = 16 };

static int counts[RANKS_MAX], displacements[RANKS_MAX], item_counts[RANKS_MAX];

/* The body of a step that is one collective, in either form. */
#define COLLECTIVE(blocking_call, nonblocking_call, ...)                                                               \
    MPI_Request request;                                                                                               \
    if (nonblocking) {                                                                                                 \
        nonblocking_call(__VA_ARGS__, &request);                                                                       \
        complete(1, &request);                                                                                         \
    } else {                                                                                                           \
        blocking_call(__VA_ARGS__);                                                                                    \
    }                                                                                                                  \
    return 1

/* The roots take turns, so that no rank can run ahead of the others. */
static int root_of(long step)
{
    return (int)(step % size);
}

static int items(void)
{
    return bytes / (int)sizeof(int);
}

static void fill_counts(void)
{
    for (int i = 0; i < size; i++) {
        counts[i] = bytes;
        displacements[i] = i * bytes;
        item_counts[i] = items();
    }
}

static int pingpong(long step)
{
    (void)step;
    for (int turn = 0; rank < 2 && turn < 2; turn++) {
        if (turn == rank)
            MPI_Send(out, bytes, MPI_BYTE, !rank, 0, WORLD);
        else
            MPI_Recv(in, bytes, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    }
    return 2;
}

static int around_ring(int messages)
{
    MPI_Request requests[2 * WINDOW];
    for (int i = 0; i < messages; i++) {
        size_t offset = (size_t)i * (size_t)bytes;
        MPI_Irecv((char *)in + offset, bytes, MPI_BYTE, left(), 0, WORLD, &requests[i]);
        MPI_Isend((char *)out + offset, bytes, MPI_BYTE, right(), 0, WORLD, &requests[messages + i]);
    }
    complete(2 * messages, requests);
    return messages;
}

static int ring(long step)
{
    (void)step;
    return around_ring(1);
}

static int stream(long step)
{
    (void)step;
    return around_ring(WINDOW);
}

static int bcast(long step)
{
    COLLECTIVE(MPI_Bcast, MPI_Ibcast, rank == root_of(step) ? out : in, bytes, MPI_BYTE, root_of(step), WORLD);
}

static int reduce(long step)
{
    COLLECTIVE(MPI_Reduce, MPI_Ireduce, out, in, items(), MPI_INT, MPI_MAX, root_of(step), WORLD);
}

static int allreduce(long step)
{
    (void)step;
    COLLECTIVE(MPI_Allreduce, MPI_Iallreduce, out, in, items(), MPI_INT, MPI_MAX, WORLD);
}

static int reduce_scatter_block(long step)
{
    (void)step;
    COLLECTIVE(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, out, in, items(), MPI_INT, MPI_MAX, WORLD);
}

static int reduce_scatter(long step)
{
    (void)step;
    COLLECTIVE(MPI_Reduce_scatter, MPI_Ireduce_scatter, out, in, item_counts, MPI_INT, MPI_MAX, WORLD);
}

static int scan(long step)
{
    (void)step;
    COLLECTIVE(MPI_Scan, MPI_Iscan, out, in, items(), MPI_INT, MPI_MAX, WORLD);
}

static int gather(long step)
{
    COLLECTIVE(MPI_Gather, MPI_Igather, out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, root_of(step), WORLD);
}

static int gatherv(long step)
{
    COLLECTIVE(MPI_Gatherv, MPI_Igatherv, out, bytes, MPI_BYTE, in, counts, displacements, MPI_BYTE, root_of(step),
               WORLD);
}

static int scatter(long step)
{
    COLLECTIVE(MPI_Scatter, MPI_Iscatter, out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, root_of(step), WORLD);
}

static int scatterv(long step)
{
    COLLECTIVE(MPI_Scatterv, MPI_Iscatterv, out, counts, displacements, MPI_BYTE, in, bytes, MPI_BYTE, root_of(step),
               WORLD);
}

static int allgather(long step)
{
    (void)step;
    COLLECTIVE(MPI_Allgather, MPI_Iallgather, out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD);
}

static int allgatherv(long step)
{
    (void)step;
    COLLECTIVE(MPI_Allgatherv, MPI_Iallgatherv, out, bytes, MPI_BYTE, in, counts, displacements, MPI_BYTE, WORLD);
}

static int alltoall(long step)
{
    (void)step;
    COLLECTIVE(MPI_Alltoall, MPI_Ialltoall, out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD);
}

static int alltoallv(long step)
{
    (void)step;
    COLLECTIVE(MPI_Alltoallv, MPI_Ialltoallv, out, counts, displacements, MPI_BYTE, in, counts, displacements, MPI_BYTE,
               WORLD);
}

const case_t calls[] = {
    {"pingpong", pingpong, .blocks = 1},
    {"ring", ring, .blocks = 1},
    {"stream", stream, .blocks = WINDOW},
    {"bcast", bcast, .blocks = 1},
    {"reduce", reduce, .blocks = 1},
    {"allreduce", allreduce, .blocks = 1},
    {"scan", scan, .blocks = 1},
    {"reduce_scatter_block", reduce_scatter_block, .blocks = 0},
    {"reduce_scatter", reduce_scatter, .set_up = fill_counts},
    {"gather", gather, .blocks = 0},
    {"gatherv", gatherv, .set_up = fill_counts},
    {"scatter", scatter, .blocks = 0},
    {"scatterv", scatterv, .set_up = fill_counts},
    {"allgather", allgather, .blocks = 0},
    {"allgatherv", allgatherv, .set_up = fill_counts},
    {"alltoall", alltoall, .blocks = 0},
    {"alltoallv", alltoallv, .set_up = fill_counts},
    {0},
};
