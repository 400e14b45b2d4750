/* A little of all that needs something of the system. Rank 0 prints "N ranks are right". */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST = 1 << 18 };
static int rank, size, left, right, out[LONGEST], in[LONGEST];

static void check(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "wrong: %s\n", what);
        MPI_Abort(MPI_COMM_WORLD, 99);
    }
}

static void messages(void)
{
    for (int count = 1; count <= LONGEST; count *= 8) {
        for (int i = 0; i < count; i++)
            out[i] = rank + i + count;
        MPI_Sendrecv(out, count, MPI_INT, right, 0, in, count, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            check(in[i] == left + i + count, "a message");
    }
    for (int peer = 0; peer < size; peer++)
        out[peer] = rank * size + peer;
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD);
    for (int peer = 0; peer < size; peer++)
        check(in[peer] == peer * size + rank, "an all-to-all");
    for (int round = 0, sum; round < 40; round++) { /* enough for the collectives in shared memory */
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        check(sum == round * size, "a sum");
    }
}

static void window(int allocated)
{
    int *base = in;
    MPI_Win win;
    if (allocated)
        MPI_Win_allocate(sizeof in, sizeof *in, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    else
        MPI_Win_create(in, sizeof in, sizeof *in, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    out[LONGEST - 1] = rank + allocated;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win);
    MPI_Put(out, LONGEST, MPI_INT, right, 0, LONGEST, MPI_INT, win);
    MPI_Win_unlock(right, win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    check(base[LONGEST - 1] == left + allocated, "a put");
    MPI_Win_unlock(rank, win);
    MPI_Win_free(&win);
}

/* With an argument, every rank runs that shell command in the middle. */
int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
    messages();
    if (argc > 1)
        check(system(argv[1]) == 0, "the command"); /* NOLINT(cert-env33-c) */
    window(0);
    window(1);
    if (rank == 0)
        printf("%d ranks are right\n", size);
    return MPI_Finalize();
}
