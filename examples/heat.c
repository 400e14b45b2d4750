/* Heat spreads along a rod that is split among the ranks. Neighbours swap their end cells at each step. */
#include <mpi.h>
#include <stdio.h>

enum { CELLS = 100, STEPS = 1000 };

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int left = rank > 0 ? rank - 1 : MPI_PROC_NULL, right = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;

    double rod[CELLS + 2] = {[CELLS] = rank == 0 ? 1000 : 0}; /* the first and last cells are the neighbours' */
    for (int step = 0; step < STEPS; step++) {
        rod[0] = rod[1]; /* an end with no neighbour loses no heat */
        rod[CELLS + 1] = rod[CELLS];
        MPI_Sendrecv(&rod[1], 1, MPI_DOUBLE, left, 0, &rod[CELLS + 1], 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Sendrecv(&rod[CELLS], 1, MPI_DOUBLE, right, 0, &rod[0], 1, MPI_DOUBLE, left, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        double before = rod[0];
        for (int i = 1; i <= CELLS; i++) {
            double here = rod[i];
            rod[i] += 0.25 * (before - 2 * here + rod[i + 1]);
            before = here;
        }
    }

    double heat = 0;
    for (int i = 1; i <= CELLS; i++)
        heat += rod[i];
    MPI_Allreduce(MPI_IN_PLACE, &heat, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("after %d steps the rod holds %.3f of its 1000 units of heat\n", STEPS, heat);
    return MPI_Finalize();
}
