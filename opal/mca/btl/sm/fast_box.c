/*
 * Sends through a fast box. It has one writer, so a send takes no lock and no atomic read-modify-write.
 *
 * Most of a send's time goes to fetching cache lines that the reader has used. So after a send, when the reader is busy
 * with the message, the writer takes ownership of the lines that it expects to write next. None of that is needed for
 * correctness, and an oversubscribed node skips it, since there the two seldom run at the same time.
 */
#include "opal/mca/btl/sm/sm.h"

#include "opal/progress/wait.h"
#include "opal/util/cpu.h"

enum { PRECLAIMED_SLOTS = 16, PRECLAIMED_PAYLOAD_MAX = 4096 };

/*
 * Takes ownership of the cache lines of coming slots, by a store to a word that the reader ignores.
 *
 * Stores leave a core in order, so a burst of messages would wait for each slot's line in turn, whereas stores that
 * stand together ask for their lines together. A prefetch does not do that for a line that the reader still shares.
 * The very next slot is left alone, since the reader is polling it.
 */
static void preclaim_slots(const sm_connection_t *connection, uint32_t from, uint32_t to)
{
    sm_ring_t *ring = connection->ring;
    uint32_t after_next = connection->writer.claimed.slots + 1;
    for (uint32_t ahead = from; ahead < to; ahead++)
        atomic_store_explicit(&sm_slot(ring, after_next + ahead)->claim, 0, memory_order_relaxed);
}

/* A poll ends a burst. The slots for another of the same length are preclaimed now, while this rank waits anyway. */
static bool after_burst(opal_progress_callback_t *callback, bool armed OPAL_UNUSED)
{
    sm_connection_t *connection = OPAL_CONTAINER_OF(callback, sm_connection_t, callback);
    uint32_t burst = connection->writer.claimed.slots - connection->burst_start;
    if (burst > 1 && connection->uses_fast_box) {
        preclaim_slots(connection, 0, OPAL_MIN(burst, (uint32_t)SM_REPORT_SLOTS) + PRECLAIMED_SLOTS);

        /* The reader prefetches past the burst's end, and so takes the first of them back. */
        connection->next_preclaim = connection->writer.claimed.slots;
    }
    opal_progress_unregister(callback);
    return false;
}

/* Runs once in PRECLAIMED_SLOTS short messages. It returns true, so that the send can end with a jump here. */
static OPAL_NOINLINE bool preclaim_more_slots(sm_connection_t *connection, uint32_t number)
{
    connection->next_preclaim = number + PRECLAIMED_SLOTS;
    if (opal_wait_config.oversubscribed)
        return true;

    bool starts_burst = !opal_progress_is_registered(&connection->callback);
    preclaim_slots(connection, starts_burst ? 0 : PRECLAIMED_SLOTS, 2 * PRECLAIMED_SLOTS);
    if (starts_burst)
        connection->burst_start = number;
    opal_progress_register(connection->endpoint->vci, &connection->callback);
    return true;
}

/* After a payload of a few lines in the data area: speeds up its reading, and the writing of the next one. */
static OPAL_ALWAYS_INLINE void prepare_caches(sm_connection_t *connection, char *payload, size_t length)
{
    if (length <= SM_SLOT_PAYLOAD || length > PRECLAIMED_PAYLOAD_MAX || opal_wait_config.oversubscribed)
        return;
    if (connection->stores.nontemporal && length >= OPAL_NONTEMPORAL_MIN) /* Non-temporal stores need no lines. */
        return;

    /* The reader finds the lines sooner in the shared cache. In a burst, the writer has no time to push them there. */
    unsigned polls = atomic_load_explicit(&connection->endpoint->vci->polls, memory_order_relaxed);
    if (polls != connection->polls)
        opal_demote(payload, length);
    connection->polls = polls;

    /* The next payload is likely to be as long as this one. */
    sm_position_t end = connection->writer.claimed;
    volatile char *next = connection->ring->data + sm_place_payload(&end, length, connection->area);
    if (sm_fits(end, connection->writer.taken_seen, connection->area))
        for (size_t at = 0; at < length; at += OPAL_CACHE_LINE)
            next[at] = 0;
}

/* Claims a slot whose payload goes in a recycled buffer, if the length suits one and this side has one. */
static OPAL_ALWAYS_INLINE bool claim_recycled(sm_connection_t *connection, size_t length, sm_claim_t *claim)
{
    unsigned number;
    if (length < SM_RECYCLED_MIN || !sm_recycled_take(&connection->recycled, length, &number))
        return false;
    if (!sm_ring_claim(connection->ring, &connection->writer, connection->area, 0, claim)) {
        sm_recycled_keep(&connection->recycled, number, length);
        return false;
    }

    claim->payload = sm_recycled_at(&connection->recycled, number);
    claim->control |= sm_control(0, 0, length, number + 1);
    return true;
}

bool sm_fast_box_am_bcopy(sm_connection_t *connection, const opal_am_t *am)
{
    opal_assert(connection->uses_fast_box);
    size_t length = am->length;
    sm_claim_t claim;
    if (claim_recycled(connection, length, &claim)) {
        opal_am_pack(am, claim.payload); /* The buffer is in our cache, so plain stores are always best. */
        sm_publish(connection, &claim, am->first, am->second, am->id);
        return true;
    }

    if (!sm_ring_claim(connection->ring, &connection->writer, connection->area, length, &claim))
        return false;
    sm_write_payload(connection, am, claim.payload);
    sm_publish(connection, &claim, am->first, am->second, am->id);
    prepare_caches(connection, claim.payload, length);
    return true;
}

/*
 * The same for am_short. It keeps its arguments in registers rather than fill an opal_am_t, because stores leave a core
 * in order, and each further one before the slot's delays the message.
 */
static OPAL_NOINLINE bool send_bytes(sm_connection_t *connection, uint64_t first, uint64_t second, const void *payload,
                                     size_t length, unsigned id)
{
    sm_claim_t claim;
    if (claim_recycled(connection, length, &claim)) {
        memcpy(claim.payload, payload, length);
        sm_publish(connection, &claim, first, second, id);
        return true;
    }

    if (!sm_ring_claim(connection->ring, &connection->writer, connection->area, length, &claim))
        return false;
    if (length < OPAL_NONTEMPORAL_MIN) {
        opal_copy(claim.payload, payload, length);
    } else {
        opal_buffer_t data = opal_buffer_of_bytes(payload, length);
        opal_pack_shared(&connection->stores, &data, 0, claim.payload, length);
        opal_pack_shared_finish(&connection->stores);
    }
    sm_publish(connection, &claim, first, second, id);
    prepare_caches(connection, claim.payload, length);
    return true;
}

/* The fastest path of all. A payload that fits its slot needs none of the data area's arithmetic. */
static bool fast_box_am_short(void *state, uint64_t first, uint64_t second, const void *payload, size_t length,
                              unsigned id)
{
    sm_connection_t *connection = state;
    uint32_t number = connection->writer.claimed.slots;
    if (OPAL_UNLIKELY(length > SM_SLOT_PAYLOAD || number - connection->writer.taken_seen.slots >= SM_SLOTS))
        return send_bytes(connection, first, second, payload, length, id);

    connection->writer.claimed.slots = number + 1;
    sm_claim_t claim = {.slot = sm_slot(connection->ring, number),
                        .control = sm_control(sm_stamp(number), 0, length, 0)};
    opal_copy_short(claim.slot->payload, payload, length);
    sm_publish(connection, &claim, first, second, id);

    if (OPAL_LIKELY((int32_t)(number - connection->next_preclaim) < 0))
        return true;
    return preclaim_more_slots(connection, number);
}

void sm_fast_box_start(sm_connection_t *connection)
{
    opal_endpoint_t *endpoint = connection->endpoint;
    opal_log(btl, OPAL_LOG_DECISION, "sm sends to rank %u on VCI %d through a fast box of %u bytes",
             opal_name_rank(endpoint->proc->name), endpoint->vci->index, connection->area);

    /* An earlier writer may have had this fast box. The reader has reported exactly where that one stopped. */
    sm_position_t start = sm_position_load(&connection->fast_box->taken);
    connection->writer = (sm_writer_t){.claimed = start, .taken_seen = start};
    connection->next_preclaim = start.slots;
    connection->burst_start = start.slots;

    connection->ring = connection->fast_box;
    connection->uses_fast_box = true;
    connection->callback.poll = after_burst;
    endpoint->am_short = fast_box_am_short;
    endpoint->capacity = connection->area;
    sm_try_recycling(endpoint);
}

void sm_try_recycling(opal_endpoint_t *endpoint)
{
    if (endpoint->messages.module != &sm_module)
        return;
    sm_connection_t *connection = endpoint->messages.connection;
    if (!connection->uses_fast_box)
        return;

    char *behind_written = sm_recycled_behind(connection->ring, connection->area);
    char *behind_read = sm_incoming_recycled_buffers(endpoint);
    if (behind_written && behind_read)
        sm_recycled_start(&connection->recycled, behind_written, behind_read);
}
