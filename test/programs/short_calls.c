/* Has Callgrind count single calls on rank 0. Rank 1 is given time to go first, so that some of them never wait. */
#include <mpi.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum { WARM_UP = 3000, COUNTED = 12, HEAD_START_US = 3000 };

#define COUNT(name, call)                                                                                              \
    do {                                                                                                               \
        if (counting) {                                                                                                \
            usleep(HEAD_START_US);                                                                                     \
            CALLGRIND_ZERO_STATS;                                                                                      \
        }                                                                                                              \
        call;                                                                                                          \
        if (counting)                                                                                                  \
            CALLGRIND_DUMP_STATS_AT(name);                                                                             \
    } while (0)

int main(void)
{
    int rank;
    double value = 0, sum;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < WARM_UP + COUNTED; round++) {
        int counting = rank == 0 && round >= WARM_UP;
        COUNT("send", MPI_Send(&value, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD));
        COUNT("receive", MPI_Recv(&value, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        COUNT("barrier", MPI_Barrier(MPI_COMM_WORLD));
        COUNT("allreduce", MPI_Allreduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD));
    }
    return MPI_Finalize();
}
