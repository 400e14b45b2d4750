/* OpenSHMEM's collectives, as ompi's. Each returns 0. */
#ifndef OSHMEM_COLLECTIVE_COLLECTIVE_H
#define OSHMEM_COLLECTIVE_COLLECTIVE_H

#include "oshmem/team/team.h"

/* For the library itself: combines every PE's words, in place. */
void oshmem_agree(ompi_comm_t *comm, uint64_t *words, int count, MPI_Op op, const oshmem_call_t *call);
/* Gives every PE of the world each one's record, in a new array. */
void *oshmem_exchange(const void *record, size_t size, const oshmem_call_t *call);

/* Completes this PE's accesses first. A sync need not, but does on mapped memory, and programs come to rely on it. */
int oshmem_barrier(shmem_team_t team, const oshmem_call_t *call);

int oshmem_broadcast(shmem_team_t team, void *dest, const void *source, size_t nelems, int root, bool to_root_too,
                     const oshmem_call_t *call);
int oshmem_collect(shmem_team_t team, void *dest, const void *source, size_t nelems, const oshmem_call_t *call);
int oshmem_fcollect(shmem_team_t team, void *dest, const void *source, size_t nelems, const oshmem_call_t *call);
int oshmem_alltoall(shmem_team_t team, void *dest, const void *source, size_t nelems, const oshmem_call_t *call);
int oshmem_alltoalls(shmem_team_t team, void *dest, const void *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems,
                     const oshmem_call_t *call);

int oshmem_reduce(shmem_team_t team, void *dest, const void *source, size_t nelems, MPI_Op op,
                  const oshmem_call_t *call);
int oshmem_inscan(shmem_team_t team, void *dest, const void *source, size_t nelems, const oshmem_call_t *call);
int oshmem_exscan(shmem_team_t team, void *dest, const void *source, size_t nelems, const oshmem_call_t *call);

/* The deprecated reductions count in an int. */
size_t oshmem_old_count(int nreduce, const oshmem_call_t *call);

#endif
