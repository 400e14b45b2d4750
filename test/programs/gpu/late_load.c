/*
 * late_load LIBRARY DRIVER: loads the driver long after MPI_Init, between loads and unloads of another library. It is
 * plain MPI, so it builds with any MPI.
 */
#include "cuda_api.h"

#include <assert.h>
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int MPIX_Query_cuda_support(void);

static int sum_of_ranks(uintptr_t device_bit)
{
    int rank, sum = -1, echo = -1;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Sendrecv((void *)((uintptr_t)&rank | device_bit), 1, MPI_INT, 0, 0, (void *)((uintptr_t)&echo | device_bit), 1,
                 MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Allreduce(&echo, (void *)((uintptr_t)&sum | device_bit), 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

int main(int argc, char **argv)
{
    int answer_before = MPIX_Query_cuda_support();
    MPI_Init(&argc, &argv);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    /* Rank 1 loads so often that Opaline runs out of the markers by which it notices a load. */
    for (int round = 0; round < 15; round++) {
        void *library = dlopen(rank == 1 || round < 5 ? argv[1] : NULL, RTLD_NOW);
        assert(library && sum_of_ranks(0) == 1);
        dlclose(library);

        /* MPI must not keep it, or a program that rebuilds a plug-in would get the old one again. */
        assert(!dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) && sum_of_ranks(0) == 1);
    }

    void *driver = dlopen(argv[2], RTLD_NOW);
    ((__typeof__(&cuInit))dlsym(driver, "cuInit"))(0);
    int answer = MPIX_Query_cuda_support();
    printf("%d %d %d\n", answer_before, answer, sum_of_ranks(answer ? DEVICE_BIT : 0));
    MPI_Finalize();
    return 0;
}
