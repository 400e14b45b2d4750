/* What waits for a peer that has failed ends in error. A receive from any source goes on waiting. */
#include "ompi/mca/pml/ob1/ob1.h"

enum { POLLS_BETWEEN_SEARCHES = 1 << 14 };

#define REQUEST(item) OPAL_CONTAINER_OF(item, ob1_request_t, entry.link)

static void fail_receive(ob1_request_t *request)
{
    request->state = OB1_MATCHED;
    request->base.error = MPI_ERR_PROC_ABORTED;
    ompi_request_complete(&request->base);
}

static void unpost(ob1_request_t *request, int error)
{
    ob1_queue_remove(&((ob1_context_t *)request->base.comm->pml_state)->posted, &request->entry);
    request->state = OB1_MATCHED;
    request->base.source = request->entry.source;
    request->base.tag = request->entry.tag;
    request->base.bytes = 0;
    request->base.error = error;
}

void ob1_withdraw(ompi_request_t *base, int error)
{
    if (((ob1_request_t *)base)->state == OB1_POSTED) {
        unpost((ob1_request_t *)base, error);
        ompi_request_complete(base);
    }
}

static int explain_peer(const ob1_peer_t *peer)
{
    const opal_proc_t *proc = peer->endpoint->proc;
    return ompi_fail(MPI_ERR_PROC_ABORTED, "cannot reach rank %u of the job: %s", opal_name_rank(proc->name),
                     proc->failure ? proc->failure : "an RDMA transfer failed");
}

void ob1_explain_failure(const ob1_request_t *request)
{
    (void)explain_peer(request->peer);
}

int ob1_check_source(int source, ompi_comm_t *comm)
{
    if (source < 0 || !((ob1_context_t *)comm->pml_state)->bereaved)
        return MPI_SUCCESS;
    const ob1_peer_t *peer = ob1_peer_of_rank(comm, source);
    return peer->endpoint->failed ? explain_peer(peer) : MPI_SUCCESS;
}

static void gather_hopeless(ob1_context_t *context, opal_link_t *hopeless)
{
    OPAL_LIST_FOREACH_SAFE (link, &context->posted.entries) {
        ob1_request_t *request = REQUEST(link);
        if (request->entry.source < 0)
            continue;
        request->peer = ob1_peer_of_rank(request->base.comm, request->entry.source);
        if (request->peer->endpoint->failed) {
            unpost(request, MPI_ERR_PROC_ABORTED);
            opal_list_append(hopeless, link);
        }
    }
}

/* Posting a receive asks nothing about its source, so this looks now and then, and before each sleep. */
static bool mourn(opal_task_t *task, bool drowsy)
{
    ob1_lane_t *lane = OPAL_CONTAINER_OF(task, ob1_lane_t, mourner);
    if (!drowsy && lane->mourner_polls++ % POLLS_BETWEEN_SEARCHES)
        return false;
    opal_link_t hopeless = {&hopeless, &hopeless};
    bool bereaved = false;
    for (size_t i = 0; i < lane->bucket_count; i++) {
        for (ob1_context_t *context = lane->buckets[i]; context; context = context->next_in_bucket) {
            if (context->comm && context->bereaved) {
                bereaved = true;
                gather_hopeless(context, &hopeless);
            }
        }
    }
    if (!bereaved)
        opal_task_cancel(task);
    /* Only now, since a completion may free a context. */
    OPAL_LIST_FOREACH_SAFE (link, &hopeless)
        ompi_request_complete(&REQUEST(link)->base);
    return hopeless.next != &hopeless;
}

void ob1_on_failure(opal_endpoint_t *endpoint)
{
    ob1_lane_t *lane = ob1_lane(endpoint->channel);
    ob1_pump(ob1_peer(endpoint));
    for (size_t i = 0; i < lane->bucket_count; i++) {
        for (ob1_context_t *context = lane->buckets[i]; context; context = context->next_in_bucket) {
            const ompi_comm_t *comm = context->comm;
            if (comm &&
                ompi_group_find(comm->remote_group ? comm->remote_group : comm->group, endpoint->proc->name) >= 0)
                context->bereaved = true;
        }
    }
    lane->mourner.poll = mourn;
    lane->mourner_polls = 0;
    opal_task_schedule(endpoint->channel, &lane->mourner);
}

void ob1_abandon(ob1_peer_t *peer)
{
    opal_link_t *const sends[] = {&peer->backlog, &peer->streams, &peer->waiting};
    for (size_t i = 0; i < OPAL_COUNT_OF(sends); i++)
        while (!opal_list_empty(sends[i]))
            ob1_send_finish(ob1_first(sends[i]), MPI_ERR_PROC_ABORTED);
    while (!opal_list_empty(&peer->granted)) {
        ob1_request_t *request = ob1_first(&peer->granted);
        opal_list_remove(&request->entry.link);
        fail_receive(request);
    }
    /* Half a message becomes an offer, and its receive then fails like that of any other. */
    if (peer->pushed_message)
        peer->pushed_message->offer.flags = peer->pushed_message->offer.address = 0;
    peer->pushed_message = NULL;
    ob1_request_t *pushed = peer->pushed_receive;
    peer->pushed_receive = NULL;
    if (pushed)
        fail_receive(pushed);
}
