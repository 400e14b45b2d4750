/*
 * fcoll: collective reads and writes. Components are asked in order of priority, and the first that accepts a call has
 * it. All ranks of the file ask, also those with nothing to move, and all must get the same answer.
 */
#ifndef OMPI_MCA_FCOLL_FCOLL_H
#define OMPI_MCA_FCOLL_FCOLL_H

#include "ompi/file/file.h"

enum { OMPI_FCOLL_BUFFER_MAX = 1 << 30 };

typedef struct {
    /* Sets `done` and `*rc`, or returns false. One thread at a time calls it for a file, and it may block. */
    bool (*transfer)(ompi_transfer_t *transfer, int *rc);
} ompi_fcoll_ops_t;

extern size_t ompi_fcoll_buffer_bytes;

int ompi_fcoll_transfer(ompi_transfer_t *transfer);

#endif
