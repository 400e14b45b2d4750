/* A request depends on the peers of the transfers that the pml lists for it. A collective's request has several. */
#include "ompi/diagnostics/blockers.h"

#include "ompi/diagnostics/internal.h"

typedef struct {
    ompi_blockers_t *blockers;
    const ompi_request_t *request;
    bool has_transfer;
} search_t;

void ompi_blockers_open(ompi_blockers_t *blockers)
{
    *blockers = (ompi_blockers_t){0};
    blockers->stream = open_memstream(&blockers->ranks, &blockers->ranks_length);
    if (!blockers->stream)
        opal_fatal("out of memory: cannot answer a hang query");
}

void ompi_blockers_close(ompi_blockers_t *blockers)
{
    fclose(blockers->stream);
}

/* Adds the members from `first` up to `end`, as ranges of consecutive ranks in the job. */
static void add_members(ompi_blockers_t *blockers, const ompi_group_t *group, int first, int end)
{
    while (first < end) {
        int job_rank = ompi_job_rank(group, first);
        int count = 1;
        if (job_rank < 0) {
            blockers->is_unknown = true;
        } else {
            while (first + count < end && ompi_job_rank(group, first + count) == job_rank + count)
                count++;
            fprintf(blockers->stream, "%d-%d,", job_rank, job_rank + count - 1);
        }
        first += count;
    }
}

void ompi_blockers_add_peer(ompi_blockers_t *blockers, const ompi_comm_t *comm, int peer)
{
    const ompi_group_t *peers = ompi_peers_of(comm);
    if (peer == MPI_ANY_SOURCE) {
        blockers->any_is_enough = true;
        add_members(blockers, peers, 0, peers->size);
    } else {
        add_members(blockers, peers, peer, peer + 1);
    }
}

static void add_if_of_request(const ompi_pending_t *pending, void *context)
{
    search_t *search = context;
    if (pending->kind == OMPI_PENDING_UNMATCHED || pending->request != search->request)
        return;

    search->has_transfer = true;
    if (!search->blockers->first_transfer.comm)
        search->blockers->first_transfer = *pending;
    ompi_blockers_add_peer(search->blockers, pending->comm, pending->peer);
}

static void add_awaited_peer(ompi_blockers_t *blockers, const ompi_comm_t *comm, int peer, int tag)
{
    if (!blockers->first_transfer.comm)
        blockers->first_transfer = (ompi_pending_t){.kind = OMPI_PENDING_RECEIVE, .comm = comm, .tag = tag};
    ompi_blockers_add_peer(blockers, comm, peer);
}

/* A request that waits for no rank, such as a file's or a generalized one, may end at any time. */
static void add_request(ompi_blockers_t *blockers, const ompi_request_t *request)
{
    search_t search = {.blockers = blockers, .request = request};
    ompi_pml.list(add_if_of_request, &search);
    if (search.has_transfer)
        return;

    const ompi_comm_t *comm = NULL;
    int peer = MPI_UNDEFINED;
    if (request->ops && request->ops->awaited_rank) {
        opal_lock(&request->vci->lock);
        peer = request->ops->awaited_rank(request, &comm);
        opal_unlock(&request->vci->lock);
    }
    if (peer == MPI_UNDEFINED)
        blockers->is_unknown = true;
    else
        add_awaited_peer(blockers, comm, peer, OMPI_TAG_COLLECTIVE);
}

void ompi_blockers_add_subject(ompi_blockers_t *blockers, const opal_subject_t *subject)
{
    const ompi_awaited_t *awaited = subject->what;
    if (subject->kind == OMPI_AWAITS_REQUEST) {
        add_request(blockers, subject->what);
    } else if (subject->kind == OMPI_AWAITS_ANY_REQUEST) {
        blockers->any_is_enough = true;
        for (int i = 0; i < awaited->count; i++)
            if (ompi_request_is_pending(awaited->requests[i]))
                add_request(blockers, awaited->requests[i]);
    } else if (subject->kind == OMPI_AWAITS_PEER) {
        add_awaited_peer(blockers, awaited->comm, awaited->peer, awaited->tag);
    } else {
        blockers->is_unknown = true;
    }
}
