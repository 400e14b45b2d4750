/*
 * Computes pi while ranks die: mpirun -n 4 --with-ft ulfm ./survive
 *
 * Every rank keeps the sum of the rounds so far. A round counts only if all survivors agree that it has succeeded.
 * Otherwise they shrink the communicator and share that round out anew.
 */
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>

enum { ROUNDS = 10, STEPS = 1000000 };

static double part_of_round(int round, int rank, int size)
{
    double sum = 0;
    for (int step = rank; step < STEPS; step += size) {
        double x = (round + (step + 0.5) / STEPS) / ROUNDS;
        sum += 4 / (1 + x * x);
    }
    return sum / STEPS / ROUNDS;
}

int main(int argc, char **argv)
{
    MPI_Comm comm;
    int rank, size;
    double pi = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPIX_Comm_shrink(MPI_COMM_WORLD, &comm); /* unlike MPI_Comm_dup, it cannot fail */

    for (int round = 0; round < ROUNDS;) {
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
        int first_rank;
        MPI_Comm_rank(MPI_COMM_WORLD, &first_rank);
        if (size > 1 && ((round == 3 && first_rank == 0) || (round == 6 && first_rank == 2)))
            raise(SIGKILL);

        double sum = part_of_round(round, rank, size);
        int sound = MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, comm) == MPI_SUCCESS;
        if (!sound)
            MPIX_Comm_revoke(comm); /* frees those who wait for this rank */
        if (MPIX_Comm_agree(comm, &sound) == MPI_SUCCESS && sound) {
            pi += sum;
            round++;
        } else {
            MPI_Comm broken = comm;
            MPIX_Comm_shrink(broken, &comm);
            MPI_Comm_free(&broken);
        }
    }

    if (rank == 0)
        printf("pi is %.10f, say the %d survivors\n", pi, size);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    return 0;
}
