/* Every rank prints its process id. Then rank 1 does what the argument says, while the others wait for it. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("%d\n", (int)getpid());
    MPI_Barrier(MPI_COMM_WORLD);
    const char *deed = rank == 1 ? argv[1] : "";
    if (!strcmp(deed, "crash"))
        raise(SIGKILL);
    if (!strcmp(deed, "abort"))
        MPI_Abort(MPI_COMM_WORLD, 7);
    if (!strcmp(deed, "leave"))
        _exit(0);
    if (!strcmp(deed, "err"))
        MPI_Send(&rank, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    while (!strcmp(deed, "hang"))
        pause();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return !strcmp(deed, "fail-late") ? 3 : 0;
}
