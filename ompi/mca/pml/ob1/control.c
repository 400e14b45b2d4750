/* Sends, queues and dispatches control messages. */
#include "ompi/mca/pml/ob1/control.h"

#include "ompi/mca/pml/ob1/clock.h"
#include "ompi/mca/pml/ob1/credit.h"
#include "ompi/mca/pml/ob1/failure.h"
#include "ompi/mca/pml/ob1/send.h"

typedef struct {
    opal_link_t link;
    ob1_control_t kind;
    uint32_t send;
    uint64_t bytes;
} queued_control_t;

bool ob1_try_control(ob1_peer_t *peer, ob1_control_t kind, uint32_t send, uint64_t bytes)
{
    if (OPAL_UNLIKELY(kind == OB1_RECEIVERS_CLOCK))
        return ob1_try_clock(peer, kind, MPI_ANY_TAG);
    return opal_am_short(peer->endpoint, OB1_AM_CONTROL, ob1_join_halves(kind, send), bytes, NULL, 0);
}

void ob1_send_control(ob1_peer_t *peer, ob1_control_t kind, uint32_t send, uint64_t bytes)
{
    if (opal_list_empty(&peer->controls) && ob1_try_control(peer, kind, send, bytes))
        return;

    queued_control_t *control = opal_alloc(1, sizeof *control);
    *control = (queued_control_t){.kind = kind, .send = send, .bytes = bytes};
    opal_list_append(&peer->controls, &control->link);
    ob1_peer_vci(peer)->unfinished++;
    ob1_peer_poll_later(peer);
}

bool ob1_drain_controls(ob1_peer_t *peer)
{
    bool moved = false;
    OPAL_LIST_FOREACH_SAFE (link, &peer->controls) {
        queued_control_t *control = OPAL_CONTAINER_OF(link, queued_control_t, link);
        if (!peer->endpoint->failed && !ob1_try_control(peer, control->kind, control->send, control->bytes))
            break;

        opal_list_remove(link);
        free(control);
        ob1_peer_vci(peer)->unfinished--;
        moved = true;
    }
    return moved;
}

/* A request that the program has freed is no longer the program's, but its handle still leads to it. */
static ob1_send_t *find_send(uint32_t handle)
{
    return (ob1_send_t *)ompi_object_at(handle);
}

bool ob1_on_control(opal_endpoint_t *from, uint64_t first, uint64_t bytes, const void *payload,
                    size_t length OPAL_UNUSED)
{
    /* All sends to a failed peer have ended, and their handles may be in use again. */
    if (OPAL_UNLIKELY(from->failed))
        return false;

    ob1_peer_t *peer = ob1_peer(from);
    uint32_t handle = ob1_high_half(first);
    switch ((ob1_control_t)ob1_low_half(first)) {
    case OB1_CTS:
        ob1_on_cts(find_send(handle), bytes);
        break;
    case OB1_FIN:
        return ob1_on_fin(find_send(handle));
    case OB1_CANCEL:
        ob1_on_cancel(peer, handle);
        break;
    case OB1_CANCELLED:
        ob1_on_cancelled(find_send(handle));
        break;
    case OB1_CREDIT:
        peer->credit += (int64_t)bytes;
        break;
    case OB1_CREDIT_REQUEST:
        ob1_on_credit_request(peer);
        break;
    case OB1_EXTRA_CREDIT:
        ob1_on_extra_credit(peer, bytes);
        break;
    case OB1_CREDIT_RECALL:
        ob1_on_credit_recall(peer, bytes);
        break;
    case OB1_CREDIT_RETURN:
        ob1_on_credit_return(peer, bytes);
        break;
    case OB1_FLUSH:
        ob1_on_flush(peer);
        break;
    case OB1_FLUSHED:
        peer->is_flushed = true;
        break;
    case OB1_REVOKE:
        ob1_on_revocation(from->vci, bytes, (int)handle);
        break;
    case OB1_SENDERS_CLOCK:
        ob1_on_senders_clock(peer, payload);
        break;
    case OB1_RECEIVERS_CLOCK:
        ob1_on_receivers_clock(payload);
        break;
    }
    return false;
}
