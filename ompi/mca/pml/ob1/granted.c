/* The receiver's side of a granted message. What is still to come from the sender is `moved` up to `length`. */
#include "ompi/mca/pml/ob1/ob1.h"

#include "opal/datatype/handover.h"
#include "opal/util/system.h"

enum {
    READ_PIECE = 512 << 10, /* between pieces, the sender may come back and help again */
    READ_WORTH = 16 << 10,  /* below this, a system call costs more than the copy that it saves */
    SHARING_WORTH = 512 << 10,
    RING_LAP = 2 << 20, /* a ring's first lap is mostly page faults, so timing it would mislead */
    PAGE = 4096,
};

/* If it cannot, it never tries again. */
static bool read_range(ob1_request_t *request, size_t offset, size_t length)
{
    const opal_endpoint_t *endpoint = request->peer->endpoint;
    char *bounce = request->data.layout ? malloc(length) : NULL,
         *to = request->data.layout ? bounce : request->data.base + offset;
    request->readable =
        request->readable && to && endpoint->route->read(endpoint->link, to, request->offer.address + offset, length);
    if (request->readable && bounce)
        opal_unpack(&request->data, offset, bounce, length);
    free(bounce);
    return request->readable;
}

/* Reads the last bytes of what the sender still owes. */
static bool read_tail(ob1_request_t *request, size_t most)
{
    size_t piece = OPAL_MIN(most, request->length - request->moved);
    if (read_range(request, request->length - piece, piece))
        request->length -= piece;
    return request->readable;
}

static bool read_own_half(ob1_request_t *request)
{
    bool read = request->own_length && read_range(request, request->own_offset, request->own_length);
    if (read)
        request->own_length = 0;
    return read;
}

static void grant(ob1_request_t *request)
{
    ob1_peer_t *peer = request->peer;
    if (opal_list_empty(&peer->granted))
        peer->quiet_since = 0;
    request->serial = peer->serials++;
    opal_list_append(&peer->granted, &request->entry.link);
    const uint64_t words[OB1_GRANT_WORDS] = {[OB1_GRANT_OFFSET] = request->moved,
                                             [OB1_GRANT_PERMIT] = request->permit,
                                             [OB1_GRANT_ADDRESS] = request->permit ? (uintptr_t)request->data.base : 0};
    ob1_send_words(peer, OB1_GRANT, ob1_pair(request->offer.send, request->serial), request->length, words,
                   OB1_GRANT_WORDS);
    opal_task_schedule(peer->endpoint->channel, &peer->task);
}

/* A process takes the same half whichever way the data goes, so that a buffer used both ways stays in its cache. */
static void split_in_halves(ob1_request_t *request)
{
    const opal_endpoint_t *endpoint = request->peer->endpoint;
    if (!(request->permit = endpoint->route->permit(endpoint->link))) {
        request->way = OB1_WAY_PACKETS;
        return;
    }
    size_t middle = request->length / 2 / PAGE * PAGE;
    if (opal_self.name < endpoint->proc->name) {
        request->own_offset = 0;
        request->own_length = request->moved = middle;
    } else {
        request->own_offset = middle;
        request->own_length = request->length - middle;
        request->length = middle;
    }
}

static void choose_way(ob1_request_t *request)
{
    ob1_peer_t *peer = request->peer;
    if (ob1_config.way < OB1_WAYS) {
        request->way = (ob1_way_t)ob1_config.way;
    } else if (opal_wait_config.crowded) { /* times there are mostly other ranks' turns */
        request->way = OB1_WAY_HALVES;
    } else if (peer->untimed < RING_LAP && request->length < RING_LAP) {
        peer->untimed += request->length;
    } else {
        if (!peer->choosers)
            peer->choosers = opal_alloc(OB1_SIZE_CLASSES, sizeof *peer->choosers);
        request->chooser = &peer->choosers[ob1_size_class(request->length)];
        request->way = ob1_choose(request->chooser, request->length);
        if (opal_list_empty(&peer->granted))
            peer->busy_since = opal_now();
    }
    if (request->way == OB1_WAY_HALVES)
        split_in_halves(request);
}

bool ob1_take_granted(ob1_request_t *request)
{
    const opal_route_t *route = request->peer->endpoint->route;
    if (request->offer.flags & OB1_KEYED && ob1_fetch(request))
        return false;
    request->readable = request->offer.address && route->read;
    request->way = OB1_WAY_PACKETS;
    request->chooser = NULL;
    request->permit = request->own_length = 0;
    /* On a crowded node the sender is probably not running, but may get its turn during a long copy. */
    bool alone = opal_wait_config.crowded && ob1_config.way == OB1_WAYS && request->length < SHARING_WORTH;
    if (route->reading_is_best || (alone && request->length >= READ_WORTH))
        while (request->readable && request->length)
            read_tail(request, request->data.layout ? READ_PIECE : SIZE_MAX);
    if (!request->length)
        return ob1_finish_offer(request, true);
    if (route->permit && request->readable && !request->data.layout && request->length >= READ_WORTH && !alone)
        choose_way(request);
    grant(request);
    return false;
}

static void finish_if_whole(ob1_request_t *request)
{
    if (request->moved < request->length)
        return;
    opal_list_remove(&request->entry.link);
    read_own_half(request);
    if (request->chooser) {
        uint64_t now = opal_now();
        ob1_chooser_learn(request->chooser, request->way, request->base.bytes, now - request->peer->busy_since);
        request->peer->busy_since = now;
    }
    if (!request->own_length) {
        ob1_finish_offer(request, request->offer.address != 0);
        return;
    }
    /* The kernel refused our half, so the sender is asked for that too. */
    request->moved = request->own_offset;
    request->length = request->own_offset + request->own_length;
    request->permit = request->own_length = 0;
    request->way = OB1_WAY_PACKETS;
    request->chooser = NULL;
    grant(request);
}

/* A sender that has begun to write must be left to finish. */
static bool may_read_tail(ob1_request_t *request)
{
    const opal_endpoint_t *endpoint = request->peer->endpoint;
    if (request->readable && request->permit && endpoint->route->withdraw(endpoint->link, request->permit))
        request->permit = 0;
    return request->readable && !request->permit;
}

bool ob1_help_sender(ob1_peer_t *peer, bool drowsy)
{
    if (!peer->endpoint->route->read)
        return false;
    if (read_own_half(ob1_first(&peer->granted)))
        return true;
    uint64_t now = opal_now();
    if (!peer->quiet_since)
        peer->quiet_since = now;
    if (!drowsy && now - peer->quiet_since < (uint64_t)ob1_config.patience_us * OPAL_MICROSECOND)
        return false;
    OPAL_LIST_FOREACH (link, &peer->granted) {
        ob1_request_t *request = OPAL_CONTAINER_OF(link, ob1_request_t, entry.link);
        if (may_read_tail(request) && read_tail(request, READ_PIECE)) {
            request->chooser = NULL; /* its time says nothing of its way */
            peer->busy_since = opal_now();
            finish_if_whole(request);
            return true;
        }
        if (request->permit)
            break;
    }
    peer->quiet_since = now;
    return false;
}

void *ob1_land_data(opal_endpoint_t *from, uint64_t first, size_t *room)
{
    const opal_link_t *granted = &ob1_peer(from)->granted;
    bool wanted = !opal_list_empty(granted) && ob1_first(granted)->serial == (uint32_t)first;
    return wanted ? ob1_landing(ob1_first(granted), room) : NULL;
}

/* Data comes in the order of the grants. What is for no receive in the list has been read already. */
bool ob1_on_data(opal_endpoint_t *from, uint64_t first, uint64_t written, const void *payload, size_t length)
{
    ob1_peer_t *peer = ob1_peer(from);
    peer->quiet_since = 0;
    if (opal_list_empty(&peer->granted) || ob1_first(&peer->granted)->serial != (uint32_t)first)
        return false;
    ob1_request_t *request = ob1_first(&peer->granted);
    length = OPAL_MIN(length, request->length - request->moved);
    if (request->way == OB1_WAY_UNCACHED)
        opal_copy_past_cache(request->data.base + request->moved, payload, length);
    else
        ob1_unpack_next(request, payload, length);
    request->moved += length + written;
    request->permit = 0;
    finish_if_whole(request);
    return true;
}
