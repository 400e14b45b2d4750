/* What waits for a peer that has failed ends in MPI_ERR_PROC_ABORTED. A receive from any source goes on waiting. */
#include "ompi/mca/pml/ob1/ob1.h"

enum { POLLS_BETWEEN_SEARCHES = 1 << 14 };

static void fail_receive(ob1_request_t *request)
{
    request->state = OB1_MATCHED;
    request->base.error = MPI_ERR_PROC_ABORTED;
    ompi_request_complete(&request->base);
}

/* One at a time, since a completion may post or free anything. */
static bool fail_one_posted(ob1_context_t *context)
{
    OPAL_LIST_FOREACH (link, &context->posted.entries) {
        ob1_request_t *request = OPAL_CONTAINER_OF(link, ob1_request_t, entry.link);
        if (request->entry.source < 0)
            continue;
        request->peer = ob1_peer_of_rank(request->base.comm, request->entry.source);
        if (request->peer->endpoint->proc->state == OPAL_PROC_FAILED) {
            ob1_queue_remove(&context->posted, &request->entry);
            request->base.source = request->entry.source;
            request->base.tag = request->entry.tag;
            request->base.bytes = 0;
            fail_receive(request);
            return true;
        }
    }
    return false;
}

/* Posting a receive asks nothing about its source, so this looks now and then, and before each sleep. */
static bool mourn(opal_task_t *task, bool drowsy)
{
    ob1_lane_t *lane = OPAL_CONTAINER_OF(task, ob1_lane_t, mourner);
    if (!drowsy && ++lane->mourner_polls % POLLS_BETWEEN_SEARCHES)
        return false;
    for (size_t i = 0; i < lane->bucket_count; i++) {
        for (ob1_context_t *context = lane->buckets[i]; context; context = context->next_in_bucket) {
            if (fail_one_posted(context)) {
                lane->mourner_polls = POLLS_BETWEEN_SEARCHES - 1;
                return true;
            }
        }
    }
    return false;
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
    ob1_request_t *pushed = peer->pushed_receive;
    peer->pushed_receive = NULL;
    if (pushed)
        fail_receive(pushed);
    ob1_lane_t *lane = ob1_lane(peer->endpoint->channel);
    lane->mourner.poll = mourn;
    opal_task_schedule(peer->endpoint->channel, &lane->mourner);
}
