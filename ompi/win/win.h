/*
 * Windows. Each member of a window has two regions: the memory that the program sees, and a control block for locks
 * and epochs (control.h). A process maps each of those if it can, and otherwise reaches it through opal/rma.
 * It learns of a member, and maps it, only at the first use.
 *
 *   create.c, shared.c, publish.c, free.c   make and free windows
 *   members.c                               finds the way to a member
 *   fence.c, pscw.c, passive.c, flush.c     the synchronization calls; epoch.h has what they share
 *   transfer.c, accumulate.c                the communication calls; access.h has what they share
 *   device.c                                queues accesses whose buffers lie on a device
 */
#ifndef OMPI_WIN_WIN_H
#define OMPI_WIN_WIN_H

#include "ompi/directory/directory.h"
#include "ompi/ft/ft.h"
#include "opal/rma/rma.h"

typedef struct ompi_win_control ompi_win_control_t;

/*
 * What this process may do to one target. The order matters: from STARTED on it may access the target, and from
 * LOCKED_NOCHECK on the epoch is passive. In a fence's epoch every target is open, and the states stay CLOSED.
 * In an epoch from MPI_Win_lock_all, a CLOSED target is locked by the first access to it.
 */
typedef enum {
    OMPI_TARGET_CLOSED,
    OMPI_TARGET_CHANGING, /* A thread is taking or releasing the lock. */
    OMPI_TARGET_STARTED,  /* It is in the group of MPI_Win_start. */
    OMPI_TARGET_LOCKED_NOCHECK,
    OMPI_TARGET_LOCKED_SHARED,
    OMPI_TARGET_LOCKED_EXCLUSIVE,
} ompi_target_state_t;

/* One rank of a window, as this process sees it. */
typedef struct ompi_win_member {
    _Atomic ompi_target_state_t state;
    atomic_bool flush_is_a_fence; /* All accesses to it are loads and stores, and the job is not fault tolerant. */
    int64_t size, disp_unit;
    int64_t counters_end;            /* Its size, or 0 if its counters are the adapter's, and so have no fast path. */
    ompi_win_control_t *mapped_lock; /* Its control block, if processors update its lock and this process maps it. */
    opal_rma_target_t memory, control;
    opal_rma_target_t lock; /* The word of its lock alone, if that is the adapter's. */

    int rank;
    _Atomic(struct ompi_win_member *) next;
    opal_rma_key_t memory_key, control_key, lock_key;

    _Atomic(const char *) device_failure; /* Of an access to it, until a call reports that; see device.h. */

    /* The writer that was waiting when this process last took a shared lock, and since when; see lock.c. */
    uint64_t writer_ticket, writer_seen_at;
} ompi_win_member_t;

/* The kind of the open access epoch. Epochs from MPI_Win_lock are counted apart, since several may be open. */
typedef enum {
    OMPI_EPOCH_NONE,
    OMPI_EPOCH_FENCE, /* There has been no access since the fence, so another kind of epoch may still begin. */
    OMPI_EPOCH_FENCE_USED,
    OMPI_EPOCH_START,
    OMPI_EPOCH_LOCK_ALL,
} ompi_epoch_t;

enum { OMPI_WIN_NOT_POSTED = -1 };

struct ompi_win {
    ompi_owner_t owner;
    int rank, size;
    _Atomic(ompi_win_member_t *) *members;     /* A sparse array by rank. An entry is NULL until its first use. */
    _Atomic(ompi_win_member_t *) first_member; /* The list of those that have been used. */
    opal_rma_stream_t stream;                  /* It is open once the window is exposed. */

    _Atomic(struct ompi_win_queue *) device_queue; /* It is NULL until an origin's buffer has been on a device. */

    /* Access epochs. */
    _Atomic ompi_epoch_t epoch;
    _Atomic int locks; /* How many epochs from MPI_Win_lock are open. */
    bool lock_all_is_nocheck;
    int *started; /* The ranks in the group of MPI_Win_start. */
    int started_count;

    /* These decide when a call that waits for nothing makes progress. Races on them are harmless. */
    _Atomic unsigned calls;
    atomic_bool may_be_polled; /* The program has read the window since the last progress. */

    bool exposed; /* Some member may not map some other, so every member has exposed its regions to opal/rma. */
    atomic_bool has_half_mapped_member; /* Some member's control block is mapped, and not all accesses to it are. */

    /* The exposure epoch. */
    _Atomic int posted;           /* The size of the group of MPI_Win_post, or OMPI_WIN_NOT_POSTED. */
    bool exposure_failed;         /* A wait has given up on an origin. */
    uint64_t exposure_grace_from; /* The state of ompi_ft_gives_up for the wait. */

    /* What the window owns. */
    ompi_comm_t *comm;
    ompi_win_control_t *control;
    opal_rma_region_t memory_region, control_region, lock_region;
    ompi_directory_t *directory;   /* The members' records. A shared window has none. */
    pthread_mutex_t members_mutex; /* It is held while a member is added. */
    void *allocated;            /* The block of opal/heap that this process has allocated for the program, or NULL. */
    char *shared_block;         /* All of a shared window; see shared.c. */
    int first_rank_with_memory; /* It is 0 if none has any. */

    /* Attributes and other properties. */
    void *base;
    MPI_Aint bytes;
    int disp_unit, flavor, model;
    ompi_attribute_table_t *attributes;
    ompi_info_t *hints;
    bool is_asserted_host; /* Its hints promise that no buffer lies in device memory. */
    bool is_on_device;     /* This process's memory in it does. Even this process then reaches it through opal/rma. */
    char name[MPI_MAX_OBJECT_NAME];
};

static inline ompi_attributes_t ompi_win_attributes(ompi_win_t *win)
{
    return (ompi_attributes_t){&win->attributes, OMPI_KIND_WIN, win->owner.object.handle};
}

static inline bool ompi_win_has_rank(const ompi_win_t *win, int rank)
{
    return (unsigned)rank < (unsigned)win->size;
}

/* Returns NULL if the rank is not in the window, or has not been used yet. The acquire pairs with ompi_win_add_member.
 */
static OPAL_ALWAYS_INLINE ompi_win_member_t *ompi_win_known_member(const ompi_win_t *win, int rank)
{
    return OPAL_LIKELY(ompi_win_has_rank(win, rank)) ? atomic_load_explicit(&win->members[rank], memory_order_acquire)
                                                     : NULL;
}

/* members.c. It may wait for the member's record. Returns NULL if the member has failed; see ompi_win_failure. */
OPAL_COLD ompi_win_member_t *ompi_win_add_member(ompi_win_t *win, int rank);

static inline ompi_win_member_t *ompi_win_member(ompi_win_t *win, int rank)
{
    ompi_win_member_t *member = ompi_win_known_member(win, rank);
    return OPAL_LIKELY(member) ? member : ompi_win_add_member(win, rank);
}

/* Visits the members that have been used, the mapped ones in the order of their ranks. Others may be added meanwhile.
 */
#define OMPI_WIN_FOREACH_MEMBER(member, win)                                                                           \
    for (ompi_win_member_t *member = (win)->first_member; member; member = member->next)

/* Whether the adapter does the accumulates of 64-bit integers in the member's memory. */
static inline bool ompi_win_has_adapter_atomics(const ompi_win_member_t *member)
{
    return member->memory_key.has_adapter_atomics;
}

/* errors.c: the error of a call that could not reach a member. */
OPAL_COLD int ompi_win_failure(const ompi_win_t *win);

/* For a rank argument that is not in the window. Returns MPI_SUCCESS for MPI_PROC_NULL, and otherwise fails. */
OPAL_COLD int ompi_win_check_proc_null(const ompi_win_t *win, const char *name, int rank);

/* Whether an error ends the job. If it does not, a rank whose collective call is wrong must still take part in it. */
bool ompi_win_errors_are_fatal(ompi_win_t *win);

/* The VCI to poll while waiting for the window. */
static inline opal_vci_t *ompi_win_vci(const ompi_win_t *win)
{
    return win->exposed ? win->stream.vci : win->comm->vci;
}

#endif
