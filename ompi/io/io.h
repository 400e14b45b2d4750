/*
 * The I/O engine: a file as the ranks of a communicator have it open together.
 *
 * This folder has what both the MPI-IO calls (ompi/file) and the collective algorithms (ompi/mca/fcoll) need: views,
 * data representations, independent access, the locks of atomic mode, and agreement among the ranks. Each rank reaches
 * the file through a descriptor of its own (ompi/mca/fs).
 */
#ifndef OMPI_IO_IO_H
#define OMPI_IO_IO_H

#include "ompi/communicator/communicator.h"
#include "ompi/io/view.h"
#include "ompi/mca/fs/fs.h"
#include "opal/staging/staging.h"

typedef enum { OMPI_HINT_AUTOMATIC, OMPI_HINT_ENABLE, OMPI_HINT_DISABLE } ompi_hint_switch_t;

/* The hints for collective access. Every rank has rank 0's values, so that all decide alike. */
typedef struct {
    int64_t buffer_bytes;  /* cb_buffer_size */
    int64_t aggregators;   /* cb_nodes */
    int64_t striping_unit; /* It is 0 if none was given. */
    ompi_hint_switch_t for_reads, for_writes;
} ompi_io_collective_hints_t;

/* The hints for data sieving, which each rank has for itself. */
typedef struct {
    int64_t buffer_bytes; /* ind_rd_buffer_size */
    ompi_hint_switch_t for_reads;
} ompi_io_sieve_hints_t;

/* Memory that all ranks of a file map. It starts zeroed, as a segment that does not exist. */
typedef struct {
    char *base;
    size_t size;
} ompi_io_segment_t;

typedef struct {
    ompi_comm_t *comm; /* It belongs to this file alone. */
    ompi_fs_file_t fs;
    ompi_io_collective_hints_t collective_hints;
    ompi_io_sieve_hints_t sieve_hints;

    /*
     * The first rank of each node, then the second of each, and so on. The aggregators are the first of these, and a
     * rank knows only as many as there have been. Where there are several nodes, rank 0 knows them all.
     */
    int *ranks_by_node;
    int ranks_listed; /* So many are known to every rank. */
    int node_count;
    bool shares_memory; /* All ranks can map one segment, as far as is known. */
    ompi_io_segment_t fcoll_segment;
    struct ompi_io_counters *counters;

    bool is_atomic;
    /* What each access takes in atomic mode. OMPI_FS_CALLERS_LOCK stands for the ticket lock of atomic.c. */
    ompi_fs_lock_t atomic_lock;
} ompi_io_t;

/* One rank's part in a read or a write. The data is in the file's representation. */
typedef struct {
    ompi_io_t *io;
    bool write;
    ompi_range_t range;
    opal_buffer_t memory;
    opal_staging_t *staging; /* It is open if the memory is on a device. Whoever closes it reports its failure. */
    size_t done;             /* The bytes that have been moved so far. */
} ompi_transfer_t;

/* open.c */

/* Takes over the communicator. Destroying the file releases it, and works however far the opening has come. */
void ompi_io_init(ompi_io_t *io, ompi_comm_t *comm, const char *name, int amode);
void ompi_io_destroy(ompi_io_t *io);

/* Collective: opens the file on every rank, or fails on all. `*position` gets the initial file pointer. */
int ompi_io_open(ompi_io_t *io, int permissions, int64_t *position);

/* Collective: extends `ranks_by_node` to as many aggregators as the hints ask for. */
int ompi_io_list_aggregators(ompi_io_t *io);

/* agree.c. All but the last are collective. */

/* An allreduce in place, among the file's ranks. */
OPAL_API int ompi_io_allreduce(const ompi_io_t *io, void *values, int count, MPI_Datatype type, MPI_Op op);

/* Fails on every rank if `rc` is a failure on any. No rank returns before all have called it. */
OPAL_API int ompi_io_agree(const ompi_io_t *io, int rc);

/* Does the same, and also fails if the ranks' values differ. `what` names the value in the message. */
int ompi_io_agree_on(const ompi_io_t *io, int rc, int64_t value, const char *what);

/* Gives every rank the segment with at least that size, or returns false on all. A segment that is new is zeroed. */
OPAL_API bool ompi_io_share(ompi_io_t *io, ompi_io_segment_t *segment, size_t size);
void ompi_io_unshare(ompi_io_segment_t *segment);

/* counters.c */

typedef enum {
    OMPI_IO_SHARED_POINTER, /* The shared file pointer, as a position in the view. */
    OMPI_IO_NEXT_TICKET,
    OMPI_IO_NOW_SERVING,
    OMPI_IO_COUNTERS
} ompi_io_counter_t;

/* Creating the counters is collective, and puts the shared file pointer at `position`. The rest is not collective. */
int ompi_io_counters_create(ompi_io_t *io, int64_t position);
void ompi_io_counters_destroy(ompi_io_t *io);
int ompi_io_fetch_and_add(ompi_io_t *io, ompi_io_counter_t counter, int64_t amount, int64_t *before);
/* Only rank 0 may call this, and only while no other rank uses the pointer. */
void ompi_io_set_shared_pointer(ompi_io_t *io, int64_t position);

/* atomic.c */

/*
 * These are ompi_fs_begin and ompi_fs_end for the bytes `from` up to `to`, with the lock that atomic mode needs. If the
 * first fails, the second is not called.
 */
OPAL_API int ompi_io_begin(ompi_io_t *io, ompi_fs_region_t *region, bool write, int64_t from, int64_t to);
OPAL_API int ompi_io_end(ompi_io_t *io, const ompi_fs_region_t *region, int rc);

/* Collective: turns atomic mode on or off. */
int ompi_io_set_atomic(ompi_io_t *io, bool is_atomic);

/*
 * memory.c. These copy the transfer's packed bytes from `skip` on. With a staging they wait for the device, and the
 * bytes must go in order. They return false if the device has failed. Nothing must then be written to the file.
 */
OPAL_API bool ompi_transfer_pack(const ompi_transfer_t *transfer, size_t skip, void *packed, size_t length);
OPAL_API bool ompi_transfer_unpack(const ompi_transfer_t *transfer, size_t skip, const void *packed, size_t length);

/* Is ompi_range_copy, in the transfer's direction. */
OPAL_API bool ompi_transfer_copy_image(const ompi_transfer_t *transfer, size_t skip, ompi_range_t range, char *image,
                                       int64_t image_offset);

/* independent.c */

/* Does a transfer without the other ranks. */
OPAL_API int ompi_io_transfer(ompi_transfer_t *transfer);

/* In MPI's consistency rules, this is a read of the whole file. */
OPAL_API int ompi_io_get_size(ompi_io_t *io, int64_t *size);

#endif
