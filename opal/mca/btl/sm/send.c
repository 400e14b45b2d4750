#include "opal/mca/btl/sm/sm.h"

#include "opal/shmem/kernel_copy.h"
#include "opal/util/cpu.h"

#include <sched.h>

typedef struct {
    sm_ring_t *ring; /* the queue, then perhaps a private ring */
    sm_writer_t writer;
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

static bool ring_send(void *state, uint64_t first, uint64_t second, const void *payload, size_t length, unsigned kind)
{
    link_t *link = state;
    sm_claim_t claim;
    if (OPAL_UNLIKELY(length > SM_SLOT_PAYLOAD))
        return send_by_route(link, first, second, payload, length, kind);
    if (OPAL_UNLIKELY(!sm_ring_claim(link->ring, &link->writer, length, &claim)))
        return false;
    opal_copy_short(claim.payload, payload, length);
    sm_ring_publish(&claim, first, second, kind);
    opal_bell_ring(link->arrivals);
    return true;
}

static void *ring_reserve(void *state, size_t length)
{
    link_t *link = state;
    return sm_ring_claim(link->ring, &link->writer, length, &link->reserved) ? link->reserved.payload : NULL;
}

static const opal_route_t ring_route = {.send = ring_send, .reserve = ring_reserve, .commit = sm_commit,
                                        .await_room = sm_await_room, .read = sm_read, .max_payload = SM_PAYLOAD_MAX};

/* The lock, and then the slot, name their holder, so that survivors can take back what a dead writer held. */
static bool claim_in_queue(link_t *link, size_t length)
{
    sm_ring_t *queue = link->ring;
    for (uint32_t tries = 0, free = 0; !atomic_compare_exchange_weak_explicit(&queue->claim_lock, &free, link->number,
                                                                              memory_order_acquire, memory_order_relaxed);
         free = 0) {
        if (++tries > 256)
            return false;
        if (tries < 128)
            opal_cpu_relax();
        else
            sched_yield();
    }
    bool claimed = sm_ring_claim(queue, &queue->shared_writer, length, &link->reserved);
    if (claimed) {
        uint64_t control = link->reserved.control |= (uint64_t)link->number << 40;
        uint64_t unpublished = (control & ~UINT64_C(0xff)) | (uint8_t)(control - 1);
        atomic_store_explicit(&link->reserved.slot->control, unpublished, memory_order_relaxed);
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
    if (link->coming_number < header->ring_count)
        link->coming_ring = opal_segment_map(&link->peer->ticket, SM_RING_OFFSET(link->coming_number), SM_RING_BYTES);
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

static const opal_route_t queue_route = {.send = queue_send, .reserve = queue_reserve, .commit = sm_commit,
                                         .await_room = sm_await_room, .read = sm_read, .max_payload = SM_PAYLOAD_MAX};

void sm_sender_bind(opal_endpoint_t *endpoint)
{
    sm_peer_t *peer = endpoint->proc->btl_state;
    link_t *link = opal_alloc(1, sizeof *link);
    *link = (link_t){.ring = sm_ring_at(peer->header, SM_QUEUE_OFFSET(endpoint->channel->index)),
                     .arrivals = &peer->header->arrivals, .endpoint = endpoint, .peer = peer,
                     .number = atomic_fetch_add(&peer->header->writers, 1) + 1, .until_ring = sm_config.ring_threshold};
    opal_bell_subscribe(&link->ring->room, SM_QUEUE_SLEEPERS);
    opal_endpoint_set_route(endpoint, &queue_route, link);
}
