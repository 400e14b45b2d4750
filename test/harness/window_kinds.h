/* Makes a zeroed window of each kind, so that one test can try them all. */
#ifndef TEST_HARNESS_WINDOW_KINDS_H
#define TEST_HARNESS_WINDOW_KINDS_H

#include "harness.h"

enum { CREATED, CREATED_ON_ALLOC_MEM, ALLOCATED, SHARED, DYNAMIC, WINDOW_KINDS };

typedef struct {
    MPI_Win win;
    int kind;
    void *base;
    MPI_Aint *starts; /* the displacement of each rank's first byte; the unit is 1 */
} window_t;

static inline window_t window_new(int kind, MPI_Aint bytes)
{
    window_t w = {.kind = kind, .starts = calloc((size_t)size, sizeof(MPI_Aint))};
    if (kind == CREATED || kind == DYNAMIC)
        w.base = malloc((size_t)bytes);
    else if (kind == CREATED_ON_ALLOC_MEM)
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &w.base);
    if (kind == ALLOCATED) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.base, &w.win);
    } else if (kind == SHARED) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.base, &w.win);
    } else if (kind == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
        MPI_Win_attach(w.win, w.base, bytes);
        MPI_Get_address(w.base, &w.starts[rank]);
    } else {
        MPI_Win_create(w.base, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
    }
    memset(w.base, 0, (size_t)bytes);
    MPI_Allgather(MPI_IN_PLACE, 1, MPI_AINT, w.starts, 1, MPI_AINT, MPI_COMM_WORLD);
    return w;
}

static inline void window_free(window_t *w)
{
    MPI_Win_free(&w->win);
    if (w->kind == CREATED || w->kind == DYNAMIC)
        free(w->base);
    else if (w->kind == CREATED_ON_ALLOC_MEM)
        MPI_Free_mem(w->base);
    free(w->starts);
}

#endif
