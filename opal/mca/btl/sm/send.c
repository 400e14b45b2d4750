#include "opal/mca/btl/sm/sm.h"

#include "opal/shmem/kernel_copy.h"
#include "opal/util/cpu.h"

#include <sched.h>
#include <sys/mman.h>

enum { OWNED_AHEAD = 16 };

typedef struct {
    sm_ring_t *ring; /* the queue, then perhaps a private ring */
    sm_writer_t writer;
    uint32_t area; /* of the private ring */
    opal_bell_t *arrivals;
    sm_claim_t reserved;
    opal_endpoint_t *endpoint;
    sm_peer_t *peer;
    uint32_t number; /* how the queue's reader knows us */
    bool introduced;
    int64_t until_ring;     /* packets left before asking for a ring; negative once asked */
    sm_ring_t *coming_ring; /* ours, but not yet announced */
    uint32_t coming_number;
} link_t;

static OPAL_NOINLINE bool send_by_route(link_t *link, uint64_t first, uint64_t second, const void *payload,
                                        size_t length, unsigned kind)
{
    void *room = link->endpoint->route->reserve(link, length);
    if (room) {
        opal_copy(room, payload, length);
        link->endpoint->route->commit(link, first, second, kind);
    }
    return room != NULL;
}

static void sm_commit(void *state, uint64_t first, uint64_t second, unsigned kind)
{
    link_t *link = state;
    sm_ring_publish(&link->reserved, first, second, kind);
    opal_bell_ring(link->arrivals);
}

static void sm_await_room(void *state)
{
    opal_bell_listen(&((link_t *)state)->ring->room);
}

static bool sm_read(void *state, void *to, uint64_t from, size_t length)
{
    sm_peer_t *peer = ((link_t *)state)->peer;
    return peer->readable && opal_kernel_read(peer->ticket.pid, to, from, length);
}

static uint64_t sm_permit(void *state)
{
    static _Atomic uint64_t issued;
    uint64_t permit = ++issued, none = 0;
    return ((link_t *)state)->peer->readable &&
                   atomic_compare_exchange_strong(&sm_own_header->permits[permit % SM_PERMITS], &none, permit)
               ? permit
               : 0;
}

static bool take_permit(sm_header_t *issuer, uint64_t permit)
{
    return atomic_compare_exchange_strong(&issuer->permits[permit % SM_PERMITS], &permit, 0);
}

static bool sm_withdraw(void *state OPAL_UNUSED, uint64_t permit)
{
    return take_permit(sm_own_header, permit);
}

static bool sm_write(void *state, uint64_t permit, uint64_t to, const void *from, size_t length)
{
    sm_peer_t *peer = ((link_t *)state)->peer;
    return take_permit(peer->header, permit) && peer->readable && opal_kernel_write(peer->ticket.pid, to, from, length);
}

/*
 * Stores leave a core in order, so a stream of packets would wait for each slot's line in turn. Stores that stand
 * together ask for their lines together. A prefetch does not do that for a line that the reader still shares.
 */
static OPAL_ALWAYS_INLINE void own_lines_ahead(link_t *link, uint32_t first)
{
    sm_slot_t *slots = &link->ring->slots[first % SM_SLOTS];
    for (int i = 0; i < OWNED_AHEAD; i++)
        slots[i].holder = 0;
}

/* A payload that fits its slot needs none of the data area's sums. */
static bool ring_send(void *state, uint64_t first, uint64_t second, const void *payload, size_t length, unsigned kind)
{
    link_t *link = state;
    uint32_t place = link->writer.claimed.slots;
    if (OPAL_UNLIKELY(length > SM_SLOT_PAYLOAD || place - link->writer.taken_seen.slots >= SM_SLOTS))
        return send_by_route(link, first, second, payload, length, kind);
    link->writer.claimed.slots = place + 1;
    sm_claim_t claim = {.slot = &link->ring->slots[place % SM_SLOTS],
                        .control = sm_stamp(place) | (uint64_t)length << 16};
    opal_copy_short(claim.slot->payload, payload, length);
    sm_ring_publish(&claim, first, second, kind);
    if (OPAL_UNLIKELY(place % OWNED_AHEAD == 0))
        own_lines_ahead(link, place + OWNED_AHEAD);
    opal_bell_ring(link->arrivals);
    return true;
}

static void *ring_reserve(void *state, size_t length)
{
    link_t *link = state;
    return sm_ring_claim(link->ring, &link->writer, link->area, length, &link->reserved) ? link->reserved.payload
                                                                                         : NULL;
}

static const opal_route_t ring_route = {.send = ring_send,
                                        .reserve = ring_reserve,
                                        .commit = sm_commit,
                                        .await_room = sm_await_room,
                                        .read = sm_read,
                                        .permit = sm_permit,
                                        .withdraw = sm_withdraw,
                                        .write = sm_write,
                                        .max_payload = SM_PAYLOAD_MAX};

/* The lock, and then the slot, name their holder, so that survivors can take back what a dead writer held. */
static bool claim_in_queue(link_t *link, size_t length)
{
    sm_ring_t *queue = link->ring;
    uint64_t holder = sm_holder(opal_self.name);
    for (uint64_t tries = 0, free = 0; !atomic_compare_exchange_weak_explicit(
             &queue->claim_lock, &free, holder, memory_order_acquire, memory_order_relaxed);
         free = 0) {
        if (++tries > 256)
            return false;
        if (tries < 128)
            opal_cpu_relax();
        else
            sched_yield();
    }
    sm_writer_t writer = {sm_position_load(&queue->claimed), sm_position_load(&queue->taken_seen)};
    bool claimed = sm_ring_claim(queue, &writer, SM_NARROW_BYTES, length, &link->reserved);
    if (claimed) {
        uint64_t control = link->reserved.control |= (uint64_t)link->number << 40;
        uint64_t unpublished = (control & ~UINT64_C(0xff)) | (uint8_t)(control - 1);
        atomic_store_explicit(&link->reserved.slot->control, unpublished, memory_order_relaxed);
        link->reserved.slot->holder = holder;
        atomic_store_explicit(&queue->taken_seen, sm_position_pack(writer.taken_seen), memory_order_relaxed);
        /* Last, and paired with the load in void_claims_of: a claimed slot always names its holder. */
        atomic_store_explicit(&queue->claimed, sm_position_pack(writer.claimed), memory_order_release);
    }
    atomic_store_explicit(&queue->claim_lock, 0, memory_order_release);
    return claimed;
}

static bool announce(link_t *link, unsigned kind, uint64_t word)
{
    bool claimed = claim_in_queue(link, 0);
    if (claimed)
        sm_commit(link, word, 0, kind);
    return claimed;
}

/* Without one, whatever the reason, the queue goes on serving. */
static void take_ring(link_t *link)
{
    sm_header_t *header = link->peer->header;
    link->coming_number = atomic_fetch_add(&header->rings_taken, 1);
    link->area = sm_ring_area(header->wide_bytes, link->coming_number);
    if (link->coming_number < header->ring_count)
        link->coming_ring = opal_segment_map(
            &link->peer->ticket, sm_ring_offset(header->wide_bytes, link->coming_number), SM_RING_BYTES(link->area));
    if (link->coming_ring)
        opal_bell_subscribe(&link->coming_ring->room, 0);
}

static void *queue_reserve(void *state, size_t length)
{
    link_t *link = state;
    if (!link->introduced && !(link->introduced = announce(link, SM_PACKET_HELLO, opal_self.name)))
        return NULL;
    if (link->until_ring == 0) {
        link->until_ring = -1;
        take_ring(link);
    }
    if (link->coming_ring) {
        if (!announce(link, SM_PACKET_MOVED, link->coming_number))
            return NULL;
        link->ring = link->coming_ring;
        opal_endpoint_set_route(link->endpoint, &ring_route, link);
        return ring_reserve(link, length);
    }
    if (!claim_in_queue(link, length))
        return NULL;
    link->until_ring--;
    return link->reserved.payload;
}

static bool queue_send(void *state, uint64_t first, uint64_t second, const void *payload, size_t length, unsigned kind)
{
    return send_by_route(state, first, second, payload, length, kind);
}

static const opal_route_t queue_route = {.send = queue_send,
                                         .reserve = queue_reserve,
                                         .commit = sm_commit,
                                         .await_room = sm_await_room,
                                         .read = sm_read,
                                         .permit = sm_permit,
                                         .withdraw = sm_withdraw,
                                         .write = sm_write,
                                         .max_payload = SM_PAYLOAD_MAX};

void sm_sender_bind(opal_endpoint_t *endpoint)
{
    sm_peer_t *peer = endpoint->proc->btl_state;
    link_t *link = opal_alloc(1, sizeof *link);
    *link = (link_t){.ring = sm_ring_at(peer->header, SM_QUEUE_OFFSET(endpoint->channel->index)),
                     .arrivals = &peer->header->arrivals,
                     .endpoint = endpoint,
                     .peer = peer,
                     .number = atomic_fetch_add(&peer->header->writers, 1) + 1,
                     .until_ring = sm_config.ring_threshold};
    opal_bell_subscribe(&link->ring->room, SM_QUEUE_SLEEPERS);
    opal_endpoint_set_route(endpoint, &queue_route, link);
}

void sm_sender_part(opal_endpoint_t *endpoint)
{
    link_t *link = endpoint->link;
    if (endpoint->route != &queue_route && endpoint->route != &ring_route)
        return;
    if (link->coming_ring)
        munmap(link->coming_ring, SM_RING_BYTES(link->area));
    opal_endpoint_unbind(endpoint);
    free(link);
}
