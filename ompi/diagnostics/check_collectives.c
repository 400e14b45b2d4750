/*
 * Checks that the ranks agree on a collective, before it starts.
 *
 * 1. Each rank checks that its own send and receive arguments fit each other.
 * 2. It sends a summary of its call to the next rank, and compares it with that of the previous one. If any two ranks
 *    differ, then two neighbours in this ring do. So two messages are enough, whatever the size of the communicator.
 * 3. Where each pair of ranks has counts of its own, as in MPI_Alltoallv, each pair compares a summary of its block.
 *    So do the two ends of each edge of a topology.
 *
 * A blocking collective waits for the comparisons. For a nonblocking one, they are made when the summaries arrive.
 */
#include "ompi/diagnostics/checker.h"

#include "ompi/diagnostics/internal.h"
#include "ompi/diagnostics/report.h"
#include "ompi/diagnostics/signature.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/topo/topo.h"
#include "opal/util/text.h"

#include <inttypes.h>

/* It travels as bytes. */
typedef struct {
    char call[40], op[24], type[32], location[160], topology[64];
    int root, job_rank;
    uint64_t topology_hash;
    ompi_signature_t signature;
} summary_t;

/* It lives until its send or receive is complete, which may be after the communicator has been freed. */
typedef struct {
    summary_t ours, theirs;
    char comm[MPI_MAX_OBJECT_NAME];
} comparison_t;

typedef enum { SAME, OTHER_CALL, OTHER_ROOT, OTHER_OP, OTHER_TOPOLOGY, OTHER_SIGNATURE } difference_t;

enum { DETAIL_MAX = 96 };

static difference_t find_difference(const summary_t *a, const summary_t *b)
{
    if (strcmp(a->call, b->call) != 0)
        return OTHER_CALL;
    if (a->root != b->root)
        return OTHER_ROOT;
    if (strcmp(a->op, b->op) != 0)
        return OTHER_OP;
    if (a->topology_hash != b->topology_hash)
        return OTHER_TOPOLOGY;

    bool are_typed = !a->signature.is_untyped && !b->signature.is_untyped;
    if (a->signature.bytes != b->signature.bytes || (are_typed && a->signature.hash != b->signature.hash))
        return OTHER_SIGNATURE;
    return SAME;
}

static void format_detail(char detail[DETAIL_MAX], const summary_t *summary, difference_t difference)
{
    if (difference == OTHER_ROOT)
        snprintf(detail, DETAIL_MAX, " with root %d", summary->root);
    else if (difference == OTHER_OP)
        snprintf(detail, DETAIL_MAX, " with %s", summary->op);
    else if (difference == OTHER_TOPOLOGY)
        snprintf(detail, DETAIL_MAX, " with %s", summary->topology);
    else if (difference == OTHER_SIGNATURE)
        snprintf(detail, DETAIL_MAX, " with %" PRIu64 " bytes of %s", summary->signature.bytes, summary->type);
    else
        *detail = '\0';
}

static void compare(const comparison_t *comparison)
{
    static const char *const subjects[] = {[OTHER_CALL] = "the call",
                                           [OTHER_ROOT] = "the root",
                                           [OTHER_OP] = "the operation",
                                           [OTHER_TOPOLOGY] = "the topology",
                                           [OTHER_SIGNATURE] = "the type signature"};
    difference_t difference = find_difference(&comparison->ours, &comparison->theirs);
    if (difference == SAME)
        return;

    /* The lower rank comes first, so that both ranks report the same text. */
    bool ours_is_first = comparison->ours.job_rank <= comparison->theirs.job_rank;
    const summary_t *a = ours_is_first ? &comparison->ours : &comparison->theirs;
    const summary_t *b = ours_is_first ? &comparison->theirs : &comparison->ours;
    char detail_of_a[DETAIL_MAX];
    char detail_of_b[DETAIL_MAX];
    format_detail(detail_of_a, a, difference);
    format_detail(detail_of_b, b, difference);

    ompi_report_diagnostic(OMPI_SEVERITY_FATAL, NULL,
                           "collectives on %s disagree on %s: rank %d called %s%s at %s, and rank %d called %s%s at %s",
                           comparison->comm, subjects[difference], a->job_rank, a->call, detail_of_a, a->location,
                           b->job_rank, b->call, detail_of_b, b->location);
}

static comparison_t *new_comparison(const summary_t *ours, const ompi_comm_t *comm)
{
    comparison_t *comparison = opal_alloc(1, sizeof *comparison);
    comparison->ours = *ours;
    opal_copy_string(comparison->comm, sizeof comparison->comm, ompi_comm_label(comm));
    return comparison;
}

static void on_sent(ompi_request_t *request)
{
    free(request->owner);
    request->ops->release(request);
}

static void on_received(ompi_request_t *request)
{
    comparison_t *comparison = request->owner;
    if (!request->error)
        compare(comparison);
    request->ops->release(request);
    free(comparison);
}

static void send_summary(const summary_t *ours, int peer, int tag, ompi_comm_t *comm)
{
    summary_t *copy = opal_alloc(1, sizeof *copy);
    *copy = *ours;
    ompi_data_t data = ompi_bytes(copy, sizeof *copy);

    opal_lock(&comm->vci->lock);
    ompi_request_t *request = ompi_pml.send_request(&data, peer, tag, false, comm);
    request->on_complete = on_sent;
    request->owner = copy;
    ompi_request_start(request);
    opal_unlock(&comm->vci->lock);
}

static void receive_and_compare(const summary_t *ours, int peer, int tag, ompi_comm_t *comm, bool is_blocking)
{
    comparison_t *comparison = new_comparison(ours, comm);
    ompi_data_t data = ompi_bytes(&comparison->theirs, sizeof comparison->theirs);

    opal_lock(&comm->vci->lock);
    ompi_request_t *request = ompi_pml.recv_request(&data, peer, tag, comm);
    request->on_complete = is_blocking ? NULL : on_received;
    request->owner = comparison;
    ompi_request_start(request);
    opal_unlock(&comm->vci->lock);

    if (is_blocking) {
        if (ompi_request_await(request, NULL) == MPI_SUCCESS)
            compare(comparison);
        free(comparison);
    }
}

/* Puts the count and type of the buffer's block for that peer into the summary. */
static void summarize_block(summary_t *summary, const ompi_buffer_argument_t *buffer, int peer)
{
    ompi_data_t data = buffer->data;
    if (ompi_buffer_has_counts(buffer)) {
        data.count = ompi_count_at(buffer->blocks.counts, peer);
        if (buffer->blocks.types)
            data.type = buffer->blocks.types[peer];
        if (!data.type)
            data = ompi_bytes(NULL, 0);
    }

    summary->signature = ompi_signature(data.type, ompi_data_size(data));
    opal_copy_string(summary->type, sizeof summary->type, ompi_type_label(data.type));
}

/* Step 1: the block that the rank sends to itself. */
static void compare_own_block(const ompi_call_t *call, const summary_t *summary)
{
    comparison_t *comparison = new_comparison(summary, call->comm);
    comparison->theirs = *summary;
    summarize_block(&comparison->ours, &call->buffers[OMPI_SEND_BUFFER], call->comm->rank);
    summarize_block(&comparison->theirs, &call->buffers[OMPI_RECEIVE_BUFFER], call->comm->rank);
    compare(comparison);
    free(comparison);
}

/* For step 2: what all ranks must have alike is one block, or the whole list of blocks of a buffer with counts. */
static void summarize_common_data(const ompi_call_t *call, summary_t *summary)
{
    bool only_sends =
        ompi_buffer_is_significant(call, OMPI_SEND_BUFFER) && !ompi_buffer_is_significant(call, OMPI_RECEIVE_BUFFER);
    const ompi_buffer_argument_t *buffer = &call->buffers[only_sends ? OMPI_SEND_BUFFER : OMPI_RECEIVE_BUFFER];
    int block_count = ompi_buffer_has_counts(buffer) ? call->comm->size : 1;

    ompi_signature_t all = {0};
    for (int peer = 0; peer < block_count; peer++) {
        summarize_block(summary, buffer, peer);
        all.hash = opal_mix(all.hash) + summary->signature.hash;
        all.bytes += summary->signature.bytes;
        all.is_untyped |= summary->signature.is_untyped;
    }
    summary->signature = all;
}

/* Step 2. An intercommunicator's ring goes through both groups. */
static void compare_in_ring(const ompi_call_t *call, const summary_t *summary)
{
    ompi_comm_t *comm = ompi_comm_whole(call->comm);
    if (comm->size == 1)
        return;

    int next = (comm->rank + 1) % comm->size;
    int previous = (comm->rank + comm->size - 1) % comm->size;
    send_summary(summary, next, OMPI_TAG_CHECK_CALL, comm);
    receive_and_compare(summary, previous, OMPI_TAG_CHECK_CALL, comm, !call->new_request);
}

/* Step 3, for MPI_Gatherv, MPI_Scatterv, MPI_Alltoallv and MPI_Alltoallw. */
static void compare_in_pairs(const ompi_call_t *call, summary_t summary)
{
    ompi_comm_t *comm = call->comm;
    bool sends = ompi_buffer_is_significant(call, OMPI_SEND_BUFFER);
    bool in_place = call->collective == OMPI_ALLTOALL && !sends;
    bool receives = in_place || ompi_buffer_is_significant(call, OMPI_RECEIVE_BUFFER);

    for (int peer = 0; (sends || in_place) && peer < comm->size; peer++) {
        if (peer == comm->rank || (call->collective == OMPI_GATHER && peer != call->root))
            continue;
        summarize_block(&summary, &call->buffers[in_place ? OMPI_RECEIVE_BUFFER : OMPI_SEND_BUFFER], peer);
        send_summary(&summary, peer, OMPI_TAG_CHECK_BLOCK, comm);
    }

    for (int peer = 0; receives && peer < comm->size; peer++) {
        if (peer == comm->rank || (call->collective == OMPI_SCATTER && peer != call->root))
            continue;
        summarize_block(&summary, &call->buffers[OMPI_RECEIVE_BUFFER], peer);
        receive_and_compare(&summary, peer, OMPI_TAG_CHECK_BLOCK, comm, !call->new_request);
    }
}

/* Step 3, for a collective among neighbours. The summaries match in the same order as its blocks. */
static void compare_along_edges(const ompi_call_t *call, summary_t summary)
{
    const ompi_topo_t *topo = call->comm->topo;
    for (int i = 0; i < ompi_outdegree(call->comm); i++) {
        if (topo->destinations[i] == MPI_PROC_NULL)
            continue;
        summarize_block(&summary, &call->buffers[OMPI_SEND_BUFFER], i);
        send_summary(&summary, topo->destinations[i], OMPI_TAG_CHECK_BLOCK, call->comm);
    }

    for (int i = 0; i < ompi_indegree(call->comm); i++) {
        int index = ompi_topo_receive_order(topo, i);
        if (topo->sources[index] == MPI_PROC_NULL)
            continue;
        summarize_block(&summary, &call->buffers[OMPI_RECEIVE_BUFFER], index);
        receive_and_compare(&summary, topo->sources[index], OMPI_TAG_CHECK_BLOCK, call->comm, !call->new_request);
    }
}

void ompi_check_collective(const ompi_call_t *call)
{
    if (!ompi_call_is_collective(call))
        return;

    /* On an intercommunicator and among neighbours, the ranks' arguments may rightly differ. */
    bool is_inter = call->comm->both != NULL;
    bool compares_data = call->kind == OMPI_CALL_COLLECTIVE && !is_inter && call->buffer_count;
    bool has_counts_for_pairs = call->has_displacements && call->collective != OMPI_ALLGATHER && !call->op;

    summary_t summary = {.root = is_inter ? 0 : call->root, .job_rank = (int)opal_name_rank(opal_self.name)};
    opal_copy_string(summary.call, sizeof summary.call, call->name);
    opal_copy_string(summary.location, sizeof summary.location, ompi_source_location_text(call->location));
    if (call->topology)
        summary.topology_hash = ompi_describe_topology(call, summary.topology, sizeof summary.topology);
    if (!compares_data) {
        compare_in_ring(call, &summary);
        ompi_check_edges(call);
        if (call->kind == OMPI_CALL_NEIGHBOURS)
            compare_along_edges(call, summary);
        return;
    }

    if (call->op)
        opal_copy_string(summary.op, sizeof summary.op, call->op->name ? call->op->name : "a user's operation");
    else if (ompi_buffer_is_significant(call, OMPI_SEND_BUFFER) &&
             ompi_buffer_is_significant(call, OMPI_RECEIVE_BUFFER))
        compare_own_block(call, &summary);

    if (!has_counts_for_pairs)
        summarize_common_data(call, &summary);
    compare_in_ring(call, &summary);
    if (has_counts_for_pairs)
        compare_in_pairs(call, summary);
}
