/* A tool that counts the calls which the library could be tempted to make itself. */
#include <pshmem.h>
#include <stdio.h>

static int barriers, quiets, additions, blocks;

void shmem_barrier_all(void)
{
    barriers++;
    pshmem_barrier_all();
}

void shmem_quiet(void)
{
    quiets++;
    pshmem_quiet();
}

void shmem_long_atomic_inc(long *dest, int pe)
{
    additions++;
    pshmem_long_atomic_inc(dest, pe);
}

void *shmem_calloc(size_t count, size_t size)
{
    blocks++;
    return pshmem_calloc(count, size);
}

void shmem_finalize(void)
{
    pshmem_finalize();
    printf("barriers %d, quiets %d, additions %d, blocks %d\n", barriers, quiets, additions, blocks);
}
