/*
 * Allocates, queues and finds unexpected messages.
 *
 * Freed messages are kept as spares, up to one eager budget for each VCI. Otherwise the C library would give their
 * pages back to the system after each burst, and the next burst would spend most of its time in page faults.
 */
#include "ompi/mca/pml/ob1/unexpected.h"

#include "ompi/mca/pml/ob1/credit.h"

enum { HIGHEST_BIT = 31 };

/* List i has the spares whose payload holds from 2^i KiB to just under twice that. Other sizes have none. */
static ob1_message_t **spares_for(ob1_vci_t *state, size_t capacity)
{
    size_t kibs = capacity / OPAL_KIB;
    if (kibs == 0 || kibs >= 1 << OB1_SPARE_LISTS)
        return NULL;
    return &state->spares[HIGHEST_BIT - __builtin_clz((unsigned)kibs)];
}

static ob1_message_t *allocate(ob1_vci_t *state, size_t capacity)
{
    ob1_message_t **spares = spares_for(state, capacity);
    if (spares && *spares) {
        ob1_message_t *spare = *spares;
        *spares = spare->next_spare;
        state->spare_bytes -= spare->capacity;
        if (spare->capacity >= capacity)
            return spare;
        free(spare);
    }

    ob1_message_t *message = opal_realloc(NULL, 1, sizeof *message + capacity);
    message->capacity = capacity;
    return message;
}

/* Frees spares of other sizes, which an earlier phase of the program may have left. Returns whether there is room. */
static bool make_room_for_spare(ob1_vci_t *state, ob1_message_t *const *own_list, size_t capacity)
{
    for (size_t i = 0; i < OB1_SPARE_LISTS && state->spare_bytes + capacity > ob1_config.budget; i++) {
        ob1_message_t **list = &state->spares[i];
        while (list != own_list && *list && state->spare_bytes + capacity > ob1_config.budget) {
            ob1_message_t *spare = *list;
            *list = spare->next_spare;
            state->spare_bytes -= spare->capacity;
            free(spare);
        }
    }
    return state->spare_bytes + capacity <= ob1_config.budget;
}

void ob1_message_free(ob1_message_t *message)
{
    ob1_vci_t *state = ob1_peer_vci(message->peer);
    if (message->header.flags & OB1_FLAG_OVER_BUDGET)
        ob1_clear_over_budget(message);
    if (message->extra_buffer)
        free(message->extra_buffer);
    if (OPAL_UNLIKELY(message->header.clock))
        free(message->header.clock);

    ob1_message_t **spares = spares_for(state, message->capacity);
    if (!spares || !make_room_for_spare(state, spares, message->capacity)) {
        free(message);
        return;
    }
    message->next_spare = *spares;
    *spares = message;
    state->spare_bytes += message->capacity;
}

size_t ob1_message_credit(const ob1_message_t *message)
{
    return message->header.flags & OB1_FLAG_EAGER ? ob1_credit_cost(message->header.size) : 0;
}

bool ob1_sender_waits(const ob1_message_t *message)
{
    return !(message->header.flags & OB1_FLAG_EAGER) || message->header.flags & OB1_FLAG_SYNCHRONOUS;
}

/* The sender of any other message may have completed its send, and be using the handle for another. */
static bool is_cancellable(const ob1_message_t *message)
{
    return ob1_sender_waits(message) && !message->extra_buffer;
}

static void index_if_cancellable(ob1_message_t *message)
{
    if (OPAL_UNLIKELY(message->peer->cancellable) && is_cancellable(message))
        opal_map_put(message->peer->cancellable, message->header.send, message);
}

ob1_message_t *ob1_message_keep(ob1_context_t *context, ob1_peer_t *peer, uint64_t envelope, const ob1_header_t *header)
{
    ob1_vci_t *state = ob1_peer_vci(peer);
    ob1_message_t *message = allocate(state, header->flags & OB1_FLAG_EAGER ? header->size : header->key_size);
    message->entry.source = ob1_envelope_source(envelope);
    message->entry.tag = ob1_envelope_tag(envelope);
    message->peer = peer;
    message->header = *header;
    message->context = context;
    message->extra_buffer = NULL;
    message->arrived = 0;

    ob1_queue_append(&context->unexpected, &message->entry);
    index_if_cancellable(message);
    if (header->flags & OB1_FLAG_OVER_BUDGET)
        opal_list_append(&peer->extra.over_budget, &message->over_budget);

    state->unexpected_total++;
    MCA_RAISE(&ob1_events[OB1_EVENT_UNEXPECTED], message->entry.source, message->entry.tag, (int64_t)header->size);
    return message;
}

void ob1_message_dequeue(ob1_message_t *message)
{
    ob1_queue_remove(&message->context->unexpected, &message->entry);

    opal_map_t *index = message->peer->cancellable;
    if (OPAL_UNLIKELY(index) && opal_map_get(index, message->header.send) == message)
        opal_map_put(index, message->header.send, NULL);
}

/* Few programs cancel sends, so only a peer that does pays for an index. */
static void start_index(ob1_peer_t *peer)
{
    peer->cancellable = opal_alloc(1, sizeof *peer->cancellable);
    OB1_FOREACH_CONTEXT (context, ob1_peer_vci(peer))
        OPAL_LIST_FOREACH (link, &context->unexpected.entries)
            index_if_cancellable(ob1_message_of(link));
}

ob1_message_t *ob1_message_to_cancel(ob1_peer_t *peer, uint32_t send)
{
    if (!peer->cancellable)
        start_index(peer);

    ob1_message_t *message = opal_map_get(peer->cancellable, send);
    return message && is_cancellable(message) ? message : NULL;
}
