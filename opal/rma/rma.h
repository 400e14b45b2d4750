/*
 * Remote memory access, for MPI's windows and for OpenSHMEM. This is the origin's side, and region.h has the target's.
 *
 * An access goes by load and store if the caller has mapped the memory, by RDMA if a transport can do it, and by
 * active messages otherwise. The target serves those whenever it waits, and its service thread does while it computes.
 * So every access completes with no help from the target's program.
 *
 * Each access belongs to a stream, such as that of a window or of an OpenSHMEM context. A stream's accesses to the
 * unmapped regions of one process take effect in the order in which they began, on any transport. The one exception is
 * that two gets may pass each other. So an unlock or a signal can follow the data with no flush.
 *
 * Streams complete separately: a flush waits for no other stream's accesses. Streams on different VCIs share nothing.
 * Those on one VCI share its lock and its connection to each process, so an access there can queue behind another's.
 *
 * Everything here is thread-safe, and is called under no VCI's lock. Callers check offsets against a region's size.
 */
#ifndef OPAL_RMA_RMA_H
#define OPAL_RMA_RMA_H

#include "opal/progress/wait.h"
#include "opal/rma/access.h"
#include "opal/rma/region.h"
#include "opal/util/map.h"

/* One of the OPAL_RMA_VCIS that carry remote memory access. A thread may wait on it once it has a stream or a region.
 */
static inline opal_vci_t *opal_rma_vci(int number)
{
    return &opal_vcis[OPAL_MESSAGE_VCIS + number];
}

/* A stream that is all zeros is idle, and may be flushed and closed. */
typedef struct {
    opal_vci_t *vci;
    atomic_bool outstanding; /* Some access may not have taken effect. */

    /* The user sets this while it is sure to flush before anyone depends on an access. Messages may wait until then. */
    atomic_bool may_delay;

    /* The rest is the engine's, under the VCI's lock. */
    size_t pending_count;
    opal_map_t flows;                /* By the name of their peer; see engine.h. */
    struct opal_rma_flow *last_flow; /* The one that was looked up last. */
    opal_link_t active_flows;        /* Those with an access that may not have taken effect. */
} opal_rma_stream_t;

/* The stream can reach the regions that are exposed on the same VCI. It must stay in place until it is closed. */
OPAL_API void opal_rma_stream_open(opal_rma_stream_t *stream, opal_vci_t *vci);

/* Accesses that are still pending, as after a failure, go on without it. */
OPAL_API void opal_rma_stream_close(opal_rma_stream_t *stream);

/* A region of any process, this one included, as one stream sees it. It needs no release. */
typedef struct {
    char *mapped;                            /* The region's base in this process, or NULL if it is not mapped. */
    opal_accumulate_lock_t *accumulate_lock; /* The region's lock in this process, if it has one. */

    opal_rma_stream_t *stream;
    opal_name_t name;
    const opal_rma_key_t *key; /* The user's copy. */

    struct opal_rma_flow *flow; /* The engine's. It starts as NULL. */
} opal_rma_target_t;

/*
 * Any thread may call `done`, under the lock of the stream's VCI. It must not wait, or begin another access. `failed`
 * says that the target is unreachable.
 */
typedef struct opal_rma_completion {
    void (*done)(struct opal_rma_completion *completion, bool failed);
} opal_rma_completion_t;

/*
 * Begins an access, and waits only if thousands are pending. Returns true if the access is locally complete: the origin
 * buffer may be reused, and the result is there. Otherwise `completion`, unless it is NULL, is called once that is so,
 * which may be before this returns.
 *
 * The access is copied, and so is an origin buffer of up to OPAL_COPY_SHORT_MAX bytes. The dataloops are retained.
 */
OPAL_API bool opal_rma_begin(opal_rma_target_t *target, const opal_rma_access_t *access,
                             opal_rma_completion_t *completion);

/* Begins an access and waits until it is locally complete. Fails if opal_rma_take_error then finds an error. */
OPAL_API int opal_rma_perform(opal_rma_target_t *target, const opal_rma_access_t *access);

/* Contiguous accesses. With `wait` they behave as opal_rma_perform, and without it as opal_rma_begin. */
OPAL_API int opal_rma_put(opal_rma_target_t *target, uint64_t offset, const void *from, size_t length, bool wait);
OPAL_API int opal_rma_get(opal_rma_target_t *target, uint64_t offset, void *to, size_t length, bool wait);

/* The same for an accumulate of one element. `operand` is copied, and is NULL for OPAL_RMA_READ. */
OPAL_API int opal_rma_update(opal_rma_target_t *target, uint64_t offset, opal_rma_operation_t operation,
                             const void *operand, void *result, bool wait);

/* Gets the first bytes, at most OPAL_AM_BCOPY_MIN, of a region that has a label. It needs no key, and it waits. */
OPAL_API int opal_rma_get_by_label(opal_rma_stream_t *stream, opal_name_t name, uint64_t label, void *to,
                                   size_t length);

/*
 * The adapter's atomics, for a region whose key has `has_adapter_atomics`. Most adapters' atomics are atomic only with
 * each other. So the target's adapter does all of these, even where the region is mapped or is this process's own, and
 * a word that they update must not be updated in any other way at the same time.
 *
 * The first is opal_rma_update for an aligned word, with OPAL_OP_SUM, OPAL_RMA_READ or OPAL_RMA_COMPARE_SWAP.
 */
OPAL_API int opal_rma_update_by_adapter(opal_rma_target_t *target, uint64_t offset, opal_rma_operation_t operation,
                                        const void *operand, void *result, bool wait);

/*
 * Begins any accumulate of 64-bit integers. It takes one atomic for each element, or a loop around compare-and-swap if
 * the adapter lacks the operation. Elements that are not aligned go as in opal_rma_begin.
 */
OPAL_API int opal_rma_accumulate_by_adapter(opal_rma_target_t *target, const opal_rma_access_t *access);

/*
 * These wait for the stream's accesses that any thread began before them, to the target's process or to all processes.
 * With `local` they wait for local completion, and otherwise until the accesses have taken effect. Stores to mapped
 * memory are the caller's to fence. The first reads neither the target's key nor its mapping.
 */
OPAL_API void opal_rma_flush(opal_rma_target_t *target, bool local);
OPAL_API void opal_rma_flush_all(opal_rma_stream_t *stream, bool local);

/* Whether all the stream's accesses to unmapped memory have taken effect, so that no flush is needed. */
static inline bool opal_rma_is_idle(const opal_rma_stream_t *stream)
{
    return !atomic_load_explicit(&stream->outstanding, memory_order_acquire);
}

/* Orders the stream's accesses so far to each process before later ones to it, even those to mapped memory. */
OPAL_API void opal_rma_fence(opal_rma_stream_t *stream);

/*
 * Call this where a program synchronises its own loads and stores with its peers' accesses. Any thread may serve those
 * accesses, and their order comes about through another process, which ThreadSanitizer cannot see.
 */
static inline void opal_rma_show_order(void)
{
#ifdef __SANITIZE_THREAD__
    for (int number = 0; number < OPAL_RMA_VCIS; number++) {
        opal_lock(&opal_rma_vci(number)->lock);
        opal_unlock(&opal_rma_vci(number)->lock);
    }
#endif
}

/* An access that fails still completes, so that nothing hangs. The caller asks for errors after a flush. */
typedef enum {
    OPAL_RMA_NO_ERROR,
    OPAL_RMA_REFUSED,     /* An access lay outside the region. This is reported once. */
    OPAL_RMA_UNREACHABLE, /* The process has failed, or a transfer to it has. This lasts. */
} opal_rma_error_t;

/* While this is 0, no target has an error, and none need be asked. */
OPAL_API extern _Atomic unsigned opal_rma_error_count;

/* Returns the target's error, and records its cause as opal_fail does. */
OPAL_API opal_rma_error_t opal_rma_take_error(opal_rma_target_t *target);

/* Finds a process that the stream has accessed and that is unreachable, and records the cause. */
OPAL_API bool opal_rma_find_unreachable(opal_rma_stream_t *stream, opal_name_t *name);

/* For a thread that has just begun an access to the target. It takes no lock. */
OPAL_API bool opal_rma_is_unreachable(const opal_rma_target_t *target);

#endif
