/*
 * A test file that includes this is built twice. In the second build, each MPI function that has a _c form stands for
 * that form, and these types are the wide ones. Each test then runs once more, in the first of its jobs.
 */
#ifndef TEST_HARNESS_WIDTHS_H
#define TEST_HARNESS_WIDTHS_H

#include <mpi.h>

#ifdef TEST_WIDE
typedef MPI_Count count_t; /* counts, sizes and positions */
typedef MPI_Aint displ_t;  /* the displacements of collectives, and displacement units */
typedef MPI_Count span_t;  /* displacements in bytes, bounds and extents of datatypes */
#else
typedef int count_t;
typedef int displ_t;
typedef MPI_Aint span_t;
#endif

#endif
