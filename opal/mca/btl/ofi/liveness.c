/*
 * Notices peers that are gone, and lets this process go without losing a message.
 *
 * A provider often reports nothing when a peer dies: operations are refused for ever, or never complete. The launcher
 * reports the deaths within a job. For everything else there is a deadline. A peer that we depend on gets a ping from
 * time to time, and is lost if no answer comes within btl_ofi_timeout. Its service thread answers while it computes,
 * and the deadline does not hold while a debugger is attached to it.
 *
 * An injected packet has no completion, so only the peer can say that it has arrived. A process that finalizes sends
 * each peer a goodbye, and waits until all its data has been acknowledged. The peer may be waiting for that goodbye in
 * the same way, and nothing acknowledges the last packet. So goodbyes, and the answers to them, are farewells: they ask
 * the provider to complete them only on arrival, and their sender waits a short while for that.
 */
#include "opal/mca/btl/ofi/ofi.h"

#include "opal/proc/debugged.h"
#include "opal/progress/service.h"
#include "opal/util/report.h"
#include "opal/util/system.h"

enum {
    GRACE_SECONDS = 3,  /* If the peer has crashed, the launcher gets this long to report that, with its cause. */
    EXITED_SECONDS = 5, /* The deadline of a peer that has finalized. */
    PINGS_PER_TIMEOUT = 4,
};

#define FAREWELL_TIME OPAL_SECOND

static char *unattributed_error; /* The latest error that the provider has not tied to a peer, or NULL. */
static uint64_t farewell_deadline;

/* Losing a peer. */

static void stop_sending(ofi_peer_t *peer)
{
    peer->state = OFI_LOST;
    peer->controls = 0;
    ofi_delist(&peer->control_link);
}

/* It takes `why`, which is allocated. */
static void lose(ofi_peer_t *peer, char *why)
{
    opal_log(btl, OPAL_LOG_DECISION, "ofi has lost rank %u: %s", opal_name_rank(peer->proc->name), why);
    stop_sending(peer);
    peer->failure = why;
    peer->seconds = 0;
    ofi_watch(peer);
}

void ofi_give_up(ofi_peer_t *peer)
{
    opal_assert(ofi_holds_lock());
    if (peer->is_given_up)
        return;
    peer->is_given_up = true;
    stop_sending(peer);
    ofi_delist(&peer->watch_link);

    /* The provider may never hand back this peer's buffers. If no others can be pinned, we go on with fewer. */
    if (peer->buffers)
        ofi_add_send_buffers(peer->buffers);
}

void ofi_operation_failed(ofi_peer_t *peer, const char *operation, int error, const char *detail)
{
    opal_assert(ofi_holds_lock());
    if (peer && peer->state == OFI_LOST)
        return;

    const char *cause = ofi_library.strerror(error);
    bool has_detail = detail && *detail && strcmp(detail, cause) != 0;
    char *what = opal_format("%s has failed on %s (%s%s%s)", operation, ofi.module.device, cause,
                             has_detail ? ": " : "", has_detail ? detail : "");
    if (!peer) {
        opal_log(btl, OPAL_LOG_DECISION, "ofi finds that %s", what);
        free(unattributed_error);
        unattributed_error = what;
        return;
    }

    lose(peer, opal_format("%s; if that rank is alive, %s", what, ofi_advice()));
    free(what);
}

void ofi_refused(ofi_peer_t *peer, const char *operation, ssize_t rc)
{
    if (rc == -FI_EAGAIN)
        ofi_retry_soon();
    else
        ofi_operation_failed(peer, operation, (int)-rc, NULL);
}

/* A peer that has heard our goodbye sends none of its own when it exits, since we may be gone by then. */
static bool may_have_exited(const ofi_peer_t *peer)
{
    return ofi_has_left(peer) || (peer->said_goodbye && !ofi_is_before(peer->acknowledged, peer->our_goodbye_at));
}

static bool loss_ends_job(const ofi_peer_t *peer)
{
    return !may_have_exited(peer) && opal_btl_loss_ends_job(peer->proc->name);
}

/* On the service thread, under no lock. */
static void report_loss(void *argument)
{
    const ofi_peer_t *peer = argument;
    opal_lock(&ofi.lock);
    bool ends_job = loss_ends_job(peer);
    const char *why = ofi_has_left(peer) ? "the process has exited" : peer->failure;
    opal_unlock(&ofi.lock);

    if (ends_job)
        opal_btl_end_job(opal_format("cannot reach rank %u of the job: %s", opal_name_rank(peer->proc->name), why));
    else
        opal_btl_peer_failed(peer->proc, why);
}

/* Deadlines. */

static bool awaits_anything(const ofi_peer_t *peer)
{
    bool awaits = peer->acknowledged != peer->sent;
    for (int i = 0; i < OPAL_VCIS; i++)
        awaits |= !ofi_has_credits(&peer->connections[i]) || !opal_list_empty(&peer->connections[i].transfers);
    return awaits;
}

static void start_deadline(ofi_peer_t *peer)
{
    peer->was_asked = true;
    peer->asked_at = peer->sent;
    peer->seconds = 0;
    ofi_watch(peer);
}

static void check_deadline(ofi_peer_t *peer)
{
    int limit = ofi_has_left(peer) ? EXITED_SECONDS : ofi_config.timeout;
    if (!limit || peer->seconds <= limit)
        return;
    if (!ofi_has_left(peer) && opal_proc_may_be_debugged(peer->proc->name))
        return;

    lose(peer, opal_format("it has not answered on %s for %d seconds (btl_ofi_timeout)%s%s; if it is neither dead nor "
                           "stopped, %s",
                           ofi.module.device, limit, unattributed_error ? ", and " : "",
                           unattributed_error ? unattributed_error : "", ofi_advice()));
}

/* A receive may wait for any peer. Nobody else tells of the end of one that has finalized, or is in another job. */
static void check_peer(ofi_peer_t *peer)
{
    bool ends_unreported = may_have_exited(peer) || opal_name_job(peer->proc->name) != opal_name_job(opal_self.name);
    peer->seconds++;

    if (peer->state == OFI_LOST) {
        if (peer->seconds > GRACE_SECONDS || ofi_has_left(peer)) {
            ofi_delist(&peer->watch_link);
            opal_service_post(report_loss, peer);
        }
    } else if (peer->was_asked) {
        check_deadline(peer);
    } else if (!ends_unreported && (!ofi_config.timeout || !awaits_anything(peer))) {
        peer->seconds = 0;
        ofi_delist(&peer->watch_link);
    } else if (ends_unreported || peer->seconds > ofi_config.timeout / PINGS_PER_TIMEOUT) {
        start_deadline(peer);
        ofi_send_control(peer, OFI_PING);
    }
}

void ofi_check_peers(void)
{
    opal_assert(ofi_holds_lock());
    OPAL_LIST_FOREACH_SAFE (link, &ofi.watched_peers)
        check_peer(OPAL_CONTAINER_OF(link, ofi_peer_t, watch_link));
}

/* Goodbyes. */

/* A peer that has finalized may have exited, so it gets a goodbye only if that has to ask for an acknowledgement. */
static bool needs_goodbye(const ofi_peer_t *peer)
{
    bool has_sent_since = !peer->said_goodbye || peer->our_goodbye_at != peer->sent;
    if (ofi_has_left(peer))
        return has_sent_since && peer->acknowledged != peer->sent;
    return has_sent_since || (peer->reported != peer->received && !peer->controls);
}

static void say_goodbye(ofi_peer_t *peer)
{
    peer->said_goodbye = true;
    peer->our_goodbye_at = peer->sent;
    farewell_deadline = opal_now() + FAREWELL_TIME;
    ofi_watch(peer);
    if (peer->acknowledged != peer->sent)
        start_deadline(peer);
    ofi_send_control(peer, OFI_GOODBYE);
}

/* If data has been lost on its way to a live rank of this job, this waits for the report that ends the job. */
static bool is_done_with(ofi_peer_t *peer)
{
    if (peer->state == OFI_READY && needs_goodbye(peer))
        say_goodbye(peer);

    bool is_acknowledged = peer->acknowledged == peer->sent;
    if (peer->state == OFI_LOST)
        return is_acknowledged || peer->is_given_up || !loss_ends_job(peer);
    return is_acknowledged && ((!peer->controls && !peer->farewells) || opal_now() > farewell_deadline);
}

/* The VCIs share their packets' numbers, so the first VCI waits for all of them. */
bool ofi_is_drained(opal_btl_module_t *module OPAL_UNUSED, opal_vci_t *vci)
{
    if (vci->index != 0 || ofi.is_closed)
        return true;

    bool drained = true;
    opal_lock(&ofi.lock);
    ofi.is_finalized = false;
    if (!farewell_deadline)
        farewell_deadline = opal_now() + FAREWELL_TIME;

    /* A goodbye that has arrived spares us one to a process that may be gone. */
    ofi_catch_up();
    for (ofi_peer_t *peer = ofi.peers; peer; peer = peer->next)
        drained &= is_done_with(peer);

    if (drained)
        farewell_deadline = 0;
    opal_unlock(&ofi.lock);
    return drained;
}
