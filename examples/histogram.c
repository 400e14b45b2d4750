/*
 * OpenSHMEM: a histogram whose bins are spread over the PEs. Each PE counts its samples straight into the owner's
 * memory.
 *
 *     oshcc histogram.c -o histogram && oshrun -n 4 ./histogram
 */
#include <shmem.h>
#include <stdio.h>

enum { BINS_EACH = 16, SAMPLES_EACH = 1000 };

static long counted, fullest; /* global variables are symmetric, like the heap */

int main(void)
{
    shmem_init();
    int me = shmem_my_pe(), pes = shmem_n_pes();
    long *bins = shmem_calloc(BINS_EACH, sizeof *bins);
    if (!bins)
        shmem_global_exit(1);

    for (long i = 0; i < SAMPLES_EACH; i++) {
        long sample = (long)me * SAMPLES_EACH + i, bin = sample * sample % ((long)pes * BINS_EACH);
        shmem_atomic_inc(&bins[bin / pes], (int)(bin % pes));
    }
    shmem_barrier_all();

    for (int i = 0; i < BINS_EACH; i++) {
        counted += bins[i];
        fullest = bins[i] > fullest ? bins[i] : fullest;
    }
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &counted, &counted, 1);
    shmem_max_reduce(SHMEM_TEAM_WORLD, &fullest, &fullest, 1);
    if (me == 0)
        printf("%d PEs: %ld samples, and %ld in the fullest bin\n", pes, counted, fullest);

    shmem_free(bins);
    shmem_finalize();
    return 0;
}
