/* Open files. Every rank has a descriptor of its own, and nothing is buffered between calls. */
#ifndef OMPI_FILE_FILE_H
#define OMPI_FILE_FILE_H

#include "ompi/communicator/communicator.h"
#include "ompi/file/lane.h"
#include "ompi/file/view.h"

typedef enum { OMPI_HINT_AUTOMATIC, OMPI_HINT_ENABLE, OMPI_HINT_DISABLE } ompi_hint_switch_t;

/* All but `sieving` and `sieve_bytes` are rank 0's, so that the ranks decide alike. */
typedef struct {
    int64_t buffer_bytes, aggregators, striping_unit, sieve_bytes;
    ompi_hint_switch_t aggregation[2]; /* for reads, and for writes */
    ompi_hint_switch_t sieving;
} ompi_file_hints_t;

/* Memory that all ranks of a file map. */
typedef struct {
    char *base;
    size_t size;
} ompi_file_area_t;

struct ompi_file {
    ompi_owner_t owner;
    ompi_comm_t *comm; /* the file's own */
    char *name;        /* as the user gave it */
    char *doomed_path; /* absolute, on the rank that deletes the file when it is closed */
    int fd, amode;
    bool regular, atomic;
    ompi_view_t view;
    ompi_file_hints_t hints;
    ompi_info_t *kept_hints; /* those that are only reported */

    int *ranks_by_node; /* the first rank of each node, then the second of each, and so on */
    int node_count;
    bool shares_memory; /* all ranks can, as far as is known */
    ompi_file_area_t fcoll_area;

    _Atomic int64_t position;
    struct ompi_shared_pointer *shared_pointer;
    pthread_mutex_t atomic_mutex; /* the system's locks do not keep one descriptor's threads apart */
    /* Two, so that an independent access never waits behind one that waits for other ranks. */
    ompi_lane_t independent_lane, collective_lane;
    struct {
        unsigned manner; /* 0 unless one has begun */
        size_t bytes;
    } split;
};

/* Drops a reference. Requests hold one, for the error handler. */
void ompi_file_release(ompi_file_t *file);
/* Waits for this rank's nonblocking accesses. */
void ompi_file_drain(ompi_file_t *file);

/* Collective: fails on every rank if any has failed, or if `value` differs, which `what` names. */
OPAL_API int ompi_file_agree(ompi_comm_t *comm, int rc, int64_t value, const char *what);
/* Collective: gives every rank the area with at least that size, or none. New memory is zeroed. */
OPAL_API bool ompi_file_share(ompi_file_t *file, ompi_file_area_t *area, size_t size);
void ompi_file_unshare(ompi_file_area_t *area);

/* The file_perm hint, or its default. */
int ompi_file_permissions(ompi_info_t *info);
void ompi_file_hints_init(ompi_file_t *file);
/* Collective. */
int ompi_file_hints_take(ompi_file_t *file, ompi_info_t *info);

/* The shared file pointer, as a position. Only its creation is collective. */
int ompi_shared_pointer_create(ompi_file_t *file, int64_t position);
void ompi_shared_pointer_destroy(ompi_file_t *file);
int ompi_shared_pointer_add(ompi_file_t *file, int64_t bytes, int64_t *before);
void ompi_shared_pointer_set(ompi_file_t *file, int64_t position); /* on rank 0 */

/* From etypes to a position. */
int ompi_file_position(const ompi_file_t *file, int64_t offset, int64_t *position);
/* Fails for a file that was opened with MPI_MODE_SEQUENTIAL. */
int ompi_file_require_random(const ompi_file_t *file);
int ompi_file_require_access(const ompi_file_t *file, bool write);

/* Describes a failed system call, as "cannot `action` `name`", and gives the class for its errno. */
OPAL_API OPAL_COLD int ompi_file_system_error(int error, const char *action, const char *name);
/* Goes on after short and interrupted calls. `*done` is short only after a failure or at the end of the file. */
OPAL_API int ompi_file_move(const ompi_file_t *file, bool write, char *bytes, size_t length, int64_t offset,
                            size_t *done);

/* One rank's part in an access, in the file's representation. */
typedef struct {
    ompi_file_t *file;
    bool write;
    ompi_range_t range;
    opal_cursor_t memory;
    size_t done;
} ompi_transfer_t;

/* Does it without the other ranks. */
OPAL_API int ompi_file_transfer(ompi_transfer_t *transfer);

#endif
