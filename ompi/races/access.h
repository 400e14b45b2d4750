/* The record of an access to memory, and the history in which a process compares the accesses to its own (races.h). */
#ifndef OMPI_RACES_ACCESS_H
#define OMPI_RACES_ACCESS_H

#include "ompi/races/clock.h"

/* `count` blocks of `length` bytes, at rising addresses that are `stride` apart. The stride is at least the length. */
typedef struct {
    uint64_t start, length, stride, count;
} ompi_run_t;

static inline uint64_t ompi_run_end(const ompi_run_t *run)
{
    return run->start + (run->count - 1) * run->stride + run->length;
}

/* The bytes of a buffer. The user frees `items`. */
typedef struct {
    ompi_run_t *items;
    int count;
} ompi_runs_t;

enum { OMPI_RUNS_MAX = 64 };

/* Describes the first `bytes` of the data, as far as OMPI_RUNS_MAX runs can. It touches no memory. */
ompi_runs_t ompi_runs_of(ompi_data_t data, size_t bytes);

bool ompi_runs_overlap(ompi_runs_t a, ompi_runs_t b);

/* An address in a program's code, in a form that another process of the same program can look up. */
typedef struct {
    uint64_t segment, offset;
} ompi_code_address_t;

/* One run of what one call reads or writes. It travels as bytes. */
typedef struct {
    ompi_run_t run;
    uint64_t window_base; /* The target adds it to the run's start, which the origin knows only as an offset. */
    enum { OMPI_AT_TARGET, OMPI_AT_ORIGIN, OMPI_IN_OTHER_CALL } role;
    bool writes;

    /* Of an accumulate at its target. A 0 in any of the last three matches everything. */
    bool is_atomic;
    uint32_t op, element_size;
    uint64_t element;

    /* It may take effect at any time between these two. */
    ompi_clock_t began;
    ompi_event_t ended;

    opal_name_t process;
    uint64_t serial; /* It is the same for all records of one call. */
    char call[32];
    unsigned location; /* from ompi_announce_location */
    ompi_code_address_t code;
} ompi_access_t;

/* Reports the races of a completed access with the recent ones, and remembers it. The caller serialises all calls. */
void ompi_history_add(const ompi_access_t *access);

#endif
