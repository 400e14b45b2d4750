/*
 * A barrier of the whole job, over the ranks' own transports.
 *
 * Only our mpirun has a fence that we can use, and only in a rank's first program. Slurm's PMIx fence fails after 300 s
 * on many nodes, and on few nodes one with no data does not wait for the other nodes. PMI-1's barrier blocks the socket
 * that look-ups need meanwhile.
 *
 * The ranks form a k-nomial tree. A rank waits for ARRIVED from each child, sends ARRIVED to its parent, waits for
 * RELEASED from it, and sends RELEASED to each child. So a job of P ranks opens P - 1 connections in all, and the
 * barrier takes 2 log P steps. A subtree is a range of ranks, so with the usual placement most edges stay in a node.
 *
 * The two words of each message are the sender's process id and its PID namespace, from which liveness.c learns whom to
 * watch. In the last barrier the id is 0, since the sender is then free to exit. secret.h explains the payloads.
 */
#include "orte/mca/pmi/base/base.h"

#include "opal/mca/btl/btl.h"
#include "opal/progress/wait.h"
#include "opal/util/assert.h"
#include "opal/util/map.h"
#include "opal/util/report.h"
#include "orte/mca/pmi/base/secret.h"

#include <unistd.h>

enum { RADIX = 4, LEVELS_MAX = 16, CHILDREN_MAX = (RADIX - 1) * LEVELS_MAX };
enum { AM_ARRIVED = OPAL_AM_RUNTIME, AM_RELEASED };

/* One step sends an active message to each of the peers, or awaits one from each, or does both in that order. */
typedef struct {
    opal_progress_callback_t callback;
    const int *peers;
    int peer_count;
    const orte_secret_payload_t *payloads; /* one for each peer, or NULL if it sends nothing */
    unsigned am_id;                        /* of the messages to send */
    int unsent;                            /* how many peers, from the first on, have yet to be sent theirs */
    int *received;                         /* the counter of the messages to await, or NULL */
    const opal_proc_t *failed_peer;
    atomic_bool done;
} step_t;

static opal_vci_t *const vci = &opal_vcis[0];

/* Messages that no step has used up yet, under the VCI's lock. A child can be one barrier ahead of its parent. */
static int arrivals, releases;

/* What the messages of the current barrier carry. */
static uint64_t own_pid, own_pid_space;

/* The payloads that have come, under the VCI's lock: those of the children by their ranks, and that of the parent. */
static opal_map_t requests;
static orte_secret_payload_t answer;
_Static_assert(sizeof answer.content <= OPAL_AM_SHORT_MIN, "a payload fits into a short message");

static void keep_payload(orte_secret_payload_t *kept, const void *payload, size_t length)
{
    kept->length = OPAL_MIN(length, sizeof kept->content);
    opal_copy(&kept->content, payload, kept->length);
}

/* A process id means something only in its own PID namespace. */
static void watch_sender(const opal_endpoint_t *sender, uint64_t pid, uint64_t pid_space)
{
    if (pid_space && pid_space == orte_liveness_pid_space())
        orte_liveness_watch((int)opal_name_rank(sender->proc->name), (pid_t)pid);
}

static bool on_arrived(opal_endpoint_t *from, uint64_t pid, uint64_t pid_space, const void *payload, size_t length)
{
    if (length) {
        orte_secret_payload_t *request = opal_alloc(1, sizeof *request);
        keep_payload(request, payload, length);
        opal_map_put(&requests, opal_name_rank(from->proc->name), request);
    }
    watch_sender(from, pid, pid_space);
    arrivals++;
    return false;
}

static bool on_released(opal_endpoint_t *from, uint64_t pid, uint64_t pid_space, const void *payload, size_t length)
{
    if (length)
        keep_payload(&answer, payload, length);
    watch_sender(from, pid, pid_space);
    releases++;
    return false;
}

void orte_pmi_barrier_prepare(void)
{
    opal_am_handlers[AM_ARRIVED] = on_arrived;
    opal_am_handlers[AM_RELEASED] = on_released;
}

static opal_endpoint_t *endpoint_of(int rank)
{
    return opal_endpoint(vci, opal_name(opal_name_job(opal_self.name), (uint32_t)rank));
}

static bool finish(step_t *step)
{
    opal_progress_unregister(&step->callback);
    step->done = true; /* the waiter may now drop the step */
    return true;
}

/* The progress callback of a step. It returns whether anything has happened. */
static bool advance(opal_progress_callback_t *callback, bool armed)
{
    opal_assert(opal_lock_is_held(&vci->lock));
    step_t *step = OPAL_CONTAINER_OF(callback, step_t, callback);

    bool happened = false;
    for (; step->unsent > 0; step->unsent--) {
        opal_endpoint_t *endpoint = endpoint_of(step->peers[step->unsent - 1]);
        if (endpoint->failed) {
            step->failed_peer = endpoint->proc;
            return finish(step);
        }
        const orte_secret_payload_t *payload = &step->payloads[step->unsent - 1];
        if (!opal_am_short(endpoint, step->am_id, own_pid, own_pid_space, &payload->content, payload->length)) {
            if (armed)
                opal_path_arm(&endpoint->messages);
            return happened;
        }
        happened = true;
    }

    if (!step->received)
        return finish(step);
    if (*step->received >= step->peer_count) {
        *step->received -= step->peer_count;
        return finish(step);
    }

    /* A parent that has released us may exit at once, but its message is delivered before its endpoint fails. */
    for (int i = 0; i < step->peer_count; i++) {
        const opal_endpoint_t *endpoint = endpoint_of(step->peers[i]);
        if (endpoint->failed) {
            step->failed_peer = endpoint->proc;
            return finish(step);
        }
    }
    return happened;
}

static int run(step_t *step)
{
    if (step->peer_count == 0)
        return OPAL_SUCCESS;
    step->callback.poll = advance;
    opal_lock(&vci->lock);
    opal_progress_register(vci, &step->callback);
    opal_unlock(&vci->lock);

    OPAL_WAIT_UNTIL(vci, step->done);
    if (step->failed_peer)
        return opal_fail("cannot reach rank %u: %s", opal_name_rank(step->failed_peer->name),
                         step->failed_peer->failure);
    return OPAL_SUCCESS;
}

/* The cryptography is done under no lock. A child sends no other request before it has been released. */
static int release_children(const int *children, int count)
{
    orte_secret_payload_t *payloads = opal_alloc((size_t)count + 1, sizeof *payloads);
    opal_lock(&vci->lock);
    for (int i = 0; i < count; i++) {
        orte_secret_payload_t *request = opal_map_get(&requests, (uint64_t)children[i]);
        if (request)
            payloads[i] = *request;
        opal_map_put(&requests, (uint64_t)children[i], NULL);
        free(request);
    }
    opal_unlock(&vci->lock);

    orte_secret_read_answer(&answer);
    for (int i = 0; i < count; i++)
        orte_secret_answer(&payloads[i]);

    /* The last child has the largest subtree, and a step sends to it first. */
    int rc = run(
        &(step_t){.peers = children, .peer_count = count, .payloads = payloads, .am_id = AM_RELEASED, .unsent = count});
    free(payloads);
    return rc;
}

int orte_pmi_barrier(bool is_last)
{
    own_pid = is_last ? 0 : (uint64_t)getpid();
    own_pid_space = orte_liveness_pid_space();

    /* The parent's rank is ours with the lowest digit that is not 0 cleared. The children differ in a lower digit. */
    int rank = orte_process.rank;
    int children[CHILDREN_MAX];
    int child_count = 0;
    int64_t weight = 1;
    for (; weight < orte_process.size && rank / weight % RADIX == 0; weight *= RADIX) {
        for (int digit = 1; digit < RADIX && rank + digit * weight < orte_process.size; digit++) {
            opal_assert(child_count < CHILDREN_MAX);
            children[child_count] = (int)(rank + digit * weight);
            child_count++;
        }
    }
    int parent = (int)(rank - rank % (weight * RADIX));
    int parent_count = rank > 0 ? 1 : 0;

    orte_secret_payload_t request;
    orte_secret_write_request(&request);
    step_t gather = {.peers = children, .peer_count = child_count, .received = &arrivals};
    step_t report = {.peers = &parent,
                     .peer_count = parent_count,
                     .payloads = &request,
                     .am_id = AM_ARRIVED,
                     .unsent = parent_count,
                     .received = &releases};

    if (run(&gather) != OPAL_SUCCESS || run(&report) != OPAL_SUCCESS)
        return OPAL_ERROR;
    return release_children(children, child_count);
}
