/*
 * The program behind contrib/bench. It uses standard MPI alone, so that any MPI can run it.
 *
 *   main.c       reads the arguments, and times the cases
 *   calls.c      single calls, at any size
 *   patterns.c   what applications do, each at a size of its own
 */
#ifndef CONTRIB_BENCHMARKS_BENCHMARK_H
#define CONTRIB_BENCHMARKS_BENCHMARK_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#define WORLD MPI_COMM_WORLD
enum { KIB = 1024, MIB = 1024 * KIB, POOL_BYTES = 128 * MIB, RANKS_MAX = 1024 };

typedef struct {
    const char *name;
    int (*step)(long step); /* Returns how many operations the step was. */
    int blocks;             /* How many blocks of `bytes` a buffer has. 0 means one for each rank. */
    int bytes;              /* A pattern's size. A single call has 0, and takes any size. */
    void (*set_up)(void);   /* These two are optional, and are not timed. */
    void (*tear_down)(void);
} case_t;

/* Each ends with an entry that has no name. */
extern const case_t calls[], patterns[];

extern int rank, size;
extern int bytes;        /* Of one block. */
extern void *out, *in;   /* This step's buffers. */
extern bool nonblocking; /* Whether collectives take that form. */
extern const char *scratch_file;

/* Completes requests. If overlap is being measured, it first stays away from MPI, and that time does not count. */
void complete(int count, MPI_Request *requests);

/* Ends the job unless the condition holds. */
void expect(bool holds, const char *what);

static inline int left(void)
{
    return (rank + size - 1) % size;
}

static inline int right(void)
{
    return (rank + 1) % size;
}

#endif
