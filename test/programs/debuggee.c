/*
 * A job for a debugger to find and to stop. After MPI_Init, each rank writes its host and process id to the file
 * "rank.RANK". Once the file "go" exists, the ranks talk to each other for the first time.
 */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    int rank, length;
    char host[MPI_MAX_PROCESSOR_NAME], name[32];
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Get_processor_name(host, &length);

    snprintf(name, sizeof name, "rank.%d", rank);
    FILE *file = fopen(name, "w");
    if (!file || fprintf(file, "%s %d\n", host, (int)getpid()) < 0 || fclose(file) != 0)
        return 1;
    while (access("go", F_OK) != 0)
        usleep(10000);

    int ranks = 1;
    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks are done\n", ranks);
    return MPI_Finalize();
}
