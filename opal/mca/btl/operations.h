/*
 * The arguments and results of a transport's operations: active messages, remote memory access and their completion.
 * module.h has the operations themselves.
 */
#ifndef OPAL_MCA_BTL_OPERATIONS_H
#define OPAL_MCA_BTL_OPERATIONS_H

#include "opal/datatype/buffer.h"

typedef struct opal_endpoint opal_endpoint_t;

/* What became of an operation that may complete later. */
typedef enum {
    OPAL_BTL_DONE,        /* It is complete, and its completion will not be called. */
    OPAL_BTL_IN_PROGRESS, /* Its completion will be called. Its arguments and its data stay in place until then. */
    OPAL_BTL_BUSY,        /* Nothing was done, for lack of room or of a connection. Try again; see `arm`. */
    OPAL_BTL_DECLINED,    /* Nothing was done, and a retry would not help. Use active messages that copy instead. */
} opal_btl_status_t;

/*
 * The one way in which a transport reports the end of an operation. It calls `done` exactly once, from a progress
 * callback of the operation's VCI, and never inside the call that began the operation. It does so even if the peer has
 * failed, perhaps after the endpoint was marked as failed. Sleepers are woken for it as for an active message.
 * `done` may begin further operations, and must not poll or wait.
 */
typedef struct opal_completion {
    void (*done)(struct opal_completion *completion, bool succeeded);
} opal_completion_t;

/*
 * An active message (AM) is an id, two header words and a payload. The id selects the handler that runs at the
 * receiver. Each user of the transports owns a range of ids. The transport sees to the header words' byte order.
 */
enum { OPAL_AM_BTL = 0, OPAL_AM_PML = 8, OPAL_AM_RMA = 24, OPAL_AM_RUNTIME = 28, OPAL_AM_IDS = 32 };

/* No module that carries active messages has a lower `max_short` or `max_bcopy` than these. */
enum { OPAL_AM_SHORT_MIN = 256, OPAL_AM_BCOPY_MIN = 8 << 10 };

/*
 * Runs in a poll, under the lock of the endpoint's VCI. The payload is valid during the call, and 8-byte aligned.
 * A handler may send, and must not poll or wait. It returns true if a thread is waiting for just this message, and
 * the transport then leaves later ones for the next poll.
 */
typedef bool opal_am_handler_t(opal_endpoint_t *from, uint64_t first, uint64_t second, const void *payload,
                               size_t length);
OPAL_API extern opal_am_handler_t *opal_am_handlers[OPAL_AM_IDS];

/*
 * Direct placement, which is optional for an id that is sent by am_zcopy. Returns where in host memory the next bytes
 * of a payload belong and how many fit there, or NULL. The handler then gets that very address as its payload.
 */
typedef void *opal_am_placement_t(opal_endpoint_t *from, uint64_t first, size_t *room);
OPAL_API extern opal_am_placement_t *opal_am_placements[OPAL_AM_IDS];

/* Sends a payload from host memory, and copies it before it returns. Returns false if there is no room now. */
typedef bool opal_am_short_t(void *connection, uint64_t first, uint64_t second, const void *payload, size_t length,
                             unsigned id);

/* The arguments of am_bcopy and am_zcopy. The payload is `length` packed bytes of `data`, from `offset` on. */
typedef struct opal_am {
    unsigned id;
    bool more; /* It may wait for the next message or the next poll, as with MSG_MORE. The sender ensures one. */
    uint64_t first, second;
    const opal_buffer_t *data;
    size_t offset, length;

    /*
     * For am_bcopy alone: if this is set, it writes the payload, and `data` is not used. It is called once if the
     * message is sent and never otherwise, so it may have effects. It must not call the transport.
     */
    void (*pack)(const struct opal_am *am, void *payload);
} opal_am_t;

/* For a transport's am_bcopy: writes the payload into the room that it has found, which is 8-byte aligned. */
static OPAL_ALWAYS_INLINE void opal_am_pack(const opal_am_t *am, void *payload)
{
    if (OPAL_UNLIKELY(am->pack))
        am->pack(am, payload);
    else
        opal_pack(am->data, am->offset, payload, am->length);
}

/* What peers may do to registered memory. Writing includes reading, and the module's atomics. */
typedef enum { OPAL_REMOTE_READ, OPAL_REMOTE_WRITE } opal_remote_access_t;

/*
 * A remote key is `key_size` bytes that only the module understands, and that read the same on every host. It stands
 * for one registration. Peers address that memory by the key and an offset, so a key holds the address if the device
 * needs one. A key has no alignment.
 */
enum { OPAL_REMOTE_KEY_MAX = 64 };

/* An atomic acts on an unsigned integer in the target's byte order. */
typedef enum {
    OPAL_ATOMIC_ADD,
    OPAL_ATOMIC_AND,
    OPAL_ATOMIC_OR,
    OPAL_ATOMIC_XOR,
    OPAL_ATOMIC_SWAP,
    OPAL_ATOMIC_COMPARE_SWAP,
} opal_atomic_op_t;

/* The arguments of a put, a get or an atomic. The key's bytes are copied by the call that begins it. */
typedef struct {
    opal_completion_t completion;

    /*
     * Its size, which is above 0, is the length of the transfer. It need not be registered: the module registers or
     * copies it. For an atomic it is 4 or 8 plain bytes, and gets the old value.
     */
    opal_buffer_t local;
    const void *key;
    uint64_t offset; /* From the start of the registered memory. An atomic's target is naturally aligned. */

    opal_atomic_op_t op;
    uint64_t operand, comparand;
} opal_transfer_t;

#endif
