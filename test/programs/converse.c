/* converse [COMMAND]: all ranks swap numbers twice. Rank 0 runs the command before each round, with the round's number.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { RANKS_MAX = 64 };

int main(int argc, char **argv)
{
    int rank, size, out[RANKS_MAX], in[RANKS_MAX];
    char command[1000];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int round = 0; round < 2; round++) {
        snprintf(command, sizeof command, "%s %d", argc > 1 ? argv[1] : "", round);
        if (rank == 0 && argc > 1 && system(command) != 0)
            return 1;
        MPI_Bcast(&round, 1, MPI_INT, 0, MPI_COMM_WORLD);
        for (int peer = 0; peer < size; peer++)
            out[peer] = (rank * size + peer) * 2 + round;
        MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD);
        for (int peer = 0; peer < size; peer++)
            if (in[peer] != (peer * size + rank) * 2 + round)
                return 1;
    }
    if (rank == 0)
        printf("%d ranks agree\n", size);
    return MPI_Finalize();
}
