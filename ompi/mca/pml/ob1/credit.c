/*
 * Returns credits, and extends them for programs that send many short messages before they receive any. The standard
 * calls those programs unsafe, but other MPIs buffer without limit, so they exist. With the eager budget alone they
 * would deadlock.
 *
 *   1. A message that would be eager but for the budget goes as an RTS with OB1_FLAG_OVER_BUDGET.
 *   2. When its sender is blocked, it says CREDIT_REQUEST.
 *   3. When the receiver is blocked too, it doubles what that sender may have outstanding. It spends the new credit
 *      first on fetching the messages over budget into buffers of its own, and sends the rest in EXTRA_CREDIT.
 *   4. As the program receives the messages, the credit that they free repays the extra before it goes back.
 *
 * A rank is blocked when it is about to sleep, or has polled for half a second with no such message moving. For each
 * sender, its credit, what is under way or held, and what is owed to it add up to the budget plus its extra. The extra
 * of all senders stays within pml_ob1_extra_budget. When that runs short, CREDIT_RECALL asks the others for what they
 * have not spent, and CREDIT_RETURN brings it. If that is not enough either, the receiver tells the user.
 */
#include "ompi/mca/pml/ob1/credit.h"
#include "ompi/mca/pml/ob1/control.h"
#include "ompi/mca/pml/ob1/receive.h"
#include "ompi/mca/pml/ob1/unexpected.h"
#include "opal/util/system.h"

enum { POLLS_BETWEEN_CLOCKS = 256, BLOCKED_AFTER_MS = 500, REPORT_AFTER_SECONDS = 5 };

/* The extra credit of all peers on all VCIs. */
static _Atomic size_t total_extra;

static bool is_blocked(ob1_stall_t *stall, bool armed)
{
    if (armed)
        return true;
    stall->polls++;
    if (stall->polls % POLLS_BETWEEN_CLOCKS != 0)
        return false;

    uint64_t now = opal_now();
    if (!stall->since)
        stall->since = now;
    return now - stall->since >= BLOCKED_AFTER_MS * OPAL_MILLISECOND;
}

/* The sender's side. */

void ob1_request_credit(ob1_peer_t *peer, bool armed)
{
    if (opal_list_empty(&peer->backlog) && is_blocked(&peer->extra.sender_stall, armed)) {
        peer->extra.is_requested = true;
        ob1_send_control(peer, OB1_CREDIT_REQUEST, OB1_NO_SEND, 0);
    }
}

void ob1_on_extra_credit(ob1_peer_t *peer, size_t bytes)
{
    peer->credit += (int64_t)bytes;
    peer->extra.is_requested = false;
    ob1_peer_advance(peer);
}

void ob1_on_credit_recall(ob1_peer_t *peer, size_t bytes)
{
    int64_t unspent = OPAL_MIN(peer->credit, (int64_t)bytes);
    peer->credit -= unspent;
    ob1_send_control(peer, OB1_CREDIT_RETURN, OB1_NO_SEND, (uint64_t)unspent);
}

/* The receiver's side. */

/* Takes the extra out of what is owed to the peer, as far as that goes. */
static void repay_extra(ob1_peer_t *peer)
{
    size_t repaid = OPAL_MIN(peer->owed, peer->extra.granted);
    opal_assert(repaid <= total_extra);
    peer->owed -= repaid;
    peer->extra.granted -= repaid;
    total_extra -= repaid;
}

OPAL_NOINLINE void ob1_return_credit(ob1_peer_t *peer)
{
    if (peer->extra.granted)
        repay_extra(peer);
    if (peer->owed && ob1_try_control(peer, OB1_CREDIT, OB1_NO_SEND, peer->owed))
        peer->owed = 0;
}

void ob1_on_credit_return(ob1_peer_t *peer, size_t bytes)
{
    peer->owed += bytes;
    repay_extra(peer);
}

static bool is_requesting(const ob1_peer_t *peer)
{
    return peer->extra.requester.next != NULL;
}

static void forget_request(ob1_peer_t *peer)
{
    if (is_requesting(peer))
        opal_list_remove(&peer->extra.requester);
    peer->extra.requester.next = NULL;
}

void ob1_clear_over_budget(ob1_message_t *message)
{
    ob1_peer_t *peer = message->peer;
    message->header.flags &= (uint8_t)~OB1_FLAG_OVER_BUDGET;
    opal_list_remove(&message->over_budget);

    ob1_peer_vci(peer)->receiver_stall.since = 0;
    ob1_peer_vci(peer)->credit_short_since = 0;
    if (opal_list_empty(&peer->extra.over_budget))
        forget_request(peer);
}

void ob1_receive_once_buffered(ob1_receive_t *receive, ob1_message_t *message)
{
    receive->is_posted = false;
    message->extra_buffer->receive = receive;

    /* The fetch now stands for the receive in the peer's lists, which hang reports read. */
    ob1_receive_t *fetch = message->extra_buffer->fetch;
    fetch->base.comm = receive->base.comm;
    fetch->base.source = message->entry.source;
    fetch->entry.tag = message->entry.tag;
}

/* The message is now like an eager one. If its sender has failed, it is an RTS whose data no receive can get. */
static void on_buffered(ompi_request_t *fetch)
{
    ob1_message_t *message = fetch->owner;
    unsigned kept_flags = ((ob1_receive_t *)fetch)->header.flags & (OB1_FLAG_ERROR | OB1_FLAG_UNREADABLE);
    bool is_unreadable = kept_flags & OB1_FLAG_UNREADABLE;
    bool has_come = !fetch->error || is_unreadable;
    message->header.flags = has_come ? (uint8_t)(OB1_FLAG_EAGER | kept_flags) : 0;
    message->arrived = message->header.size;
    message->extra_buffer->fetch = NULL;
    free(fetch);

    if (message->extra_buffer->receive)
        ob1_receive_unexpected(message->extra_buffer->receive, message);
}

/* The message keeps its place in the queue. A receive of the library's own, with no communicator, fetches its data. */
static void buffer_message(ob1_message_t *message)
{
    ob1_clear_over_budget(message);
    size_t size = message->header.size;
    ob1_receive_t *fetch = opal_alloc(1, sizeof *fetch);
    message->extra_buffer = opal_realloc(NULL, 1, sizeof *message->extra_buffer + size);
    *message->extra_buffer = (ob1_extra_buffer_t){.fetch = fetch};

    fetch->base.vci = message->peer->endpoint->vci;
    fetch->base.on_complete = on_buffered;
    fetch->base.owner = message;
    fetch->base.bytes = size;
    fetch->data = opal_buffer_of_bytes(message->extra_buffer->data, size);
    fetch->peer = message->peer;
    fetch->header = message->header;
    ob1_rendezvous_accept(fetch, message->payload);
}

static ob1_message_t *oldest_over_budget(const ob1_peer_t *peer)
{
    opal_assert(!opal_list_empty(&peer->extra.over_budget));
    return OPAL_CONTAINER_OF(peer->extra.over_budget.next, ob1_message_t, over_budget);
}

static size_t cost_of_oldest(const ob1_peer_t *peer)
{
    return ob1_credit_cost(oldest_over_budget(peer)->header.size);
}

/* Takes between `least` and `most` bytes of the total, or else none. */
static size_t reserve(size_t least, size_t most)
{
    size_t total = total_extra;
    size_t taken;
    do {
        taken = OPAL_MIN(most, ob1_config.extra_budget - total);
        if (taken < least)
            return 0;
    } while (!atomic_compare_exchange_weak(&total_extra, &total, total + taken));
    return taken;
}

/* Returns false if the total has no room for the peer's oldest message over budget. */
static bool extend_credit(ob1_peer_t *peer)
{
    size_t least = cost_of_oldest(peer);
    size_t credit = reserve(least, OPAL_MAX(least, ob1_config.budget + peer->extra.granted));
    if (!credit)
        return false;

    peer->extra.granted += credit;
    peer->extra.was_recalled = false;
    forget_request(peer);
    opal_log(pml, OPAL_LOG_DECISION, "rank %u is blocked by its eager budget, and now has %zu bytes more",
             ob1_job_rank(peer), peer->extra.granted);

    while (!opal_list_empty(&peer->extra.over_budget) && cost_of_oldest(peer) <= credit) {
        credit -= cost_of_oldest(peer);
        buffer_message(oldest_over_budget(peer));
    }
    ob1_send_control(peer, OB1_EXTRA_CREDIT, OB1_NO_SEND, credit);
    return true;
}

/* Returns whether that may free some. What is owed counts at once, though it is too little to be worth a message. */
static bool recall_credit(const ob1_vci_t *state)
{
    size_t before = total_extra;
    bool sent = false;
    for (ob1_peer_t *peer = state->peers; peer; peer = peer->next) {
        repay_extra(peer);
        if (peer->extra.granted && !peer->extra.was_recalled && !is_requesting(peer)) {
            peer->extra.was_recalled = true;
            ob1_send_control(peer, OB1_CREDIT_RECALL, OB1_NO_SEND, peer->extra.granted);
            sent = true;
        }
    }
    return sent || total_extra < before;
}

/* The job may yet go on, if the receiver is waiting for a third rank. So this is a notice, and not an error. */
static void report_shortage(ob1_vci_t *state)
{
    static atomic_bool reported;
    uint64_t now = opal_now();
    if (!state->credit_short_since)
        state->credit_short_since = now;
    if (now - state->credit_short_since < REPORT_AFTER_SECONDS * OPAL_SECOND || atomic_exchange(&reported, true))
        return;

    const ob1_peer_t *peer = OPAL_CONTAINER_OF(state->credit_requesters.next, ob1_peer_t, extra.requester);
    opal_notice("rank %u cannot send more to rank %u, which holds all the %zu bytes of unreceived messages that "
                "pml_ob1_extra_budget allows and is waiting for something else; if the job hangs, receive earlier, "
                "use MPI_Isend, or raise that parameter",
                ob1_job_rank(peer), opal_name_rank(opal_self.name), ob1_config.extra_budget);
}

static bool serve_requests(opal_progress_callback_t *callback, bool armed)
{
    ob1_vci_t *state = OPAL_CONTAINER_OF(callback, ob1_vci_t, credit_service);
    if (opal_list_empty(&state->credit_requesters)) {
        opal_progress_unregister(callback);
        return false;
    }
    if (!is_blocked(&state->receiver_stall, armed))
        return false;

    bool extended = false;
    OPAL_LIST_FOREACH_SAFE (link, &state->credit_requesters)
        extended |= extend_credit(OPAL_CONTAINER_OF(link, ob1_peer_t, extra.requester));
    if (extended || recall_credit(state))
        return true;

    report_shortage(state);
    return false;
}

/* The request follows the RTSs that it is about. If they have all been received since, it needs no answer. */
void ob1_on_credit_request(ob1_peer_t *peer)
{
    if (opal_list_empty(&peer->extra.over_budget) || is_requesting(peer))
        return;

    ob1_vci_t *state = ob1_peer_vci(peer);
    opal_list_append(&state->credit_requesters, &peer->extra.requester);
    state->credit_service.poll = serve_requests;
    opal_progress_register(peer->endpoint->vci, &state->credit_service);
}

void ob1_write_off_extra_credit(ob1_peer_t *peer)
{
    while (!opal_list_empty(&peer->extra.over_budget))
        ob1_clear_over_budget(oldest_over_budget(peer));
    total_extra -= peer->extra.granted;
    peer->extra.granted = 0;
}
