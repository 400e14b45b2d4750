/*
 * Requests. Each belongs to a VCI, whose lock guards it. Only `complete` may be read without that lock; once it is set,
 * the outcome may be read too.
 *
 * A request is active from its start until the program has been told of its completion. It is pending while it is
 * active and not complete. A subsystem embeds ompi_request_t as the first member of its own structure.
 */
#ifndef OMPI_REQUEST_REQUEST_H
#define OMPI_REQUEST_REQUEST_H

#include "ompi/errhandler/errhandler.h"
#include "opal/progress/wait.h"

typedef struct {
    /* These two run under the lock. `start` may complete the request at once, and `release` frees it. */
    void (*start)(ompi_request_t *request);
    void (*release)(ompi_request_t *request);

    /* Whether it is an unmatched receive from MPI_ANY_SOURCE. This is optional, and runs under the lock too. */
    bool (*awaits_any_source)(const ompi_request_t *request);

    /*
     * For the diagnostics, if the request is not a single transfer of the pml: the rank of `*comm` that it waits for,
     * or MPI_UNDEFINED. This is optional, and runs under the lock too.
     */
    int (*awaited_rank)(const ompi_request_t *request, const ompi_comm_t **comm);

    /* The rest run under no lock, and are optional. */
    int (*cancel)(ompi_request_t *request);
    /* Describes the request's error. A request that can fail must have this, or `query`. */
    void (*explain)(const ompi_request_t *request);
    /* Fills in the status and returns the error, for a request that does not keep its outcome in the fields below. */
    int (*query)(ompi_request_t *request, MPI_Status *status);
    /* Is called instead of `release` when the program's handle is freed, even if the request is still pending. */
    int (*retire)(ompi_request_t *request);
    /* Makes this thread the one that runs the program's callbacks for the request. See opal_callback_adopt. */
    void (*adopt)(ompi_request_t *request, bool waits);
} ompi_request_ops_t;

struct ompi_request {
    ompi_object_t object;
    atomic_bool complete;
    bool active, persistent, cancelled;
    int source, tag, error;
    size_t bytes;
    const ompi_request_ops_t *ops;
    opal_vci_t *vci;
    ompi_comm_t *comm; /* the communicator whose handler gets its error, or NULL */
    /* If this is set, completion calls it under the lock and does not set `complete`. Nobody waits for the request. */
    void (*on_complete)(ompi_request_t *request);
    void *owner; /* for on_complete */
};

/* What a wait is for, for hang reports. The subject of the first is the request, and of the others an ompi_awaited_t.
 */
enum { OMPI_AWAITS_REQUEST = 1, OMPI_AWAITS_ANY_REQUEST, OMPI_AWAITS_PEER };

typedef struct {
    /* For OMPI_AWAITS_PEER. */
    const ompi_comm_t *comm;
    int peer, tag;
    /* For OMPI_AWAITS_ANY_REQUEST. */
    ompi_request_t *const *requests;
    int count;
} ompi_awaited_t;

/* The layer's opal_wait_may_be_over. */
bool ompi_request_wait_may_be_over(opal_subject_t subject);

/* The one request that is returned for every operation that has completed within its call. It is never freed. */
OPAL_API extern ompi_request_t ompi_request_done;

/* The pml increments this after it has ended requests because of a failure. A wait for a whole array then checks it. */
OPAL_API extern _Atomic unsigned ompi_aborted_requests;

/* How many requests on the communicators of sessions the program has freed that are still under way. */
extern _Atomic size_t ompi_freed_session_requests;

/* Initializes a request that is not from a pool, and gives it a handle. It starts inactive. */
OPAL_API void ompi_request_init(ompi_request_t *request, const ompi_request_ops_t *ops, opal_vci_t *vci,
                                ompi_comm_t *comm);

/* The `cancel` of a request that is complete as soon as it has started. */
int ompi_request_too_late_to_cancel(ompi_request_t *request);

/* The caller holds the lock, unless no other thread can know of the request. */
static inline void ompi_request_activate(ompi_request_t *request)
{
    atomic_store_explicit(&request->complete, false, memory_order_relaxed);
    request->active = true;
    request->cancelled = false;
    request->error = MPI_SUCCESS;
}

static inline void ompi_request_start(ompi_request_t *request)
{
    opal_assert(opal_lock_is_held(&request->vci->lock));
    ompi_request_activate(request);
    request->ops->start(request);
}

/*
 * The caller holds the lock, unless the request can have no on_complete. The request may be gone when this returns.
 * A caller that is not inside a poll must also wake the waiting threads, with opal_wake.
 */
static inline void ompi_request_complete(ompi_request_t *request)
{
    if (request->on_complete)
        request->on_complete(request);
    else /* This pairs with the acquire in ompi_request_is_complete. */
        atomic_store_explicit(&request->complete, true, memory_order_release);
}

static inline bool ompi_request_is_complete(const ompi_request_t *request)
{
    return atomic_load_explicit(&request->complete, memory_order_acquire);
}

/* These two also take NULL, which stands for MPI_REQUEST_NULL. */
static inline bool ompi_request_is_active(const ompi_request_t *request)
{
    return request && request->active;
}

static inline bool ompi_request_is_pending(const ompi_request_t *request)
{
    return ompi_request_is_active(request) && !ompi_request_is_complete(request);
}

/*
 * Requests tend to complete in order, which leaves a long run of nulls at the start of an array of them or of their
 * handles. This counts such a run in whole groups, which compilers compare with vector instructions.
 */
static inline int64_t ompi_count_leading_nulls(const void *array, int64_t count, uintptr_t null)
{
    enum { GROUP = 16 };
    int64_t leading = 0;
    for (; leading + GROUP <= count; leading += GROUP) {
        uintptr_t differences = 0;
#pragma GCC unroll 8
        for (int64_t i = 0; i < GROUP; i++) {
            uintptr_t word;
            memcpy(&word, (const char *)array + (size_t)(leading + i) * sizeof word, sizeof word);
            differences |= word ^ null;
        }
        if (differences)
            break;
    }
    return leading;
}

/* Where the library's values lie in a status's MPI_internal. The number of bytes is an int64_t, and takes two ints. */
enum { OMPI_STATUS_BYTES = 0, OMPI_STATUS_CANCELLED = 2 };

/* Sets all but MPI_ERROR. The status may be MPI_STATUS_IGNORE. */
static inline void ompi_status_fill(MPI_Status *status, int source, int tag, size_t bytes, bool cancelled)
{
    if (status) {
        int64_t wide_bytes = (int64_t)bytes;
        status->MPI_SOURCE = source;
        status->MPI_TAG = tag;
        memcpy(&status->MPI_internal[OMPI_STATUS_BYTES], &wide_bytes, sizeof wide_bytes);
        status->MPI_internal[OMPI_STATUS_CANCELLED] = cancelled;
    }
}

/* Waits for a request that the library has made for itself, and frees it. An error is described, and returned. */
OPAL_API int ompi_request_await(ompi_request_t *request, MPI_Status *status);

#endif
