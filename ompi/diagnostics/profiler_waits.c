/*
 * Finds out whom a call waits for: one rank, or the group of a collective. The analysis then follows these waits to
 * the ranks that have caused them (orte/diagnostics/profile_causes.c).
 *
 * A call may need several ranks, as MPI_Waitall and MPI_Sendrecv do. Its wait is charged to the one that comes last,
 * since the others have not made it any longer. So a thread that has nothing to do looks at which request it is stuck
 * on. That may be a receive from any source, or any one of several requests, and then the status tells in the end.
 */
#include "ompi/diagnostics/profiler_internal.h"

#include "ompi/diagnostics/internal.h"
#include "opal/util/system.h"
#include "orte/process/process.h"

/* A wait that is this many times shorter than an earlier one of the call is only the end of a transfer. */
enum { NEGLIGIBLE_WAIT = 8 };

/* So many members of a group, evenly spaced, go into its hash. That takes constant time. */
enum { HASHED_MEMBERS = 16 };

/* The mutex guards both. */
static opal_map_t groups;           /* the set of those that this rank is in */
static opal_map_t groups_by_window; /* The values are of orte_awaited_t. */

static orte_awaited_t awaited_member(const ompi_group_t *group, int rank)
{
    return (orte_awaited_t)(ompi_job_rank(group, rank) + 1);
}

/* This rank must be a member. */
static orte_awaited_t awaited_group(const ompi_group_t *group)
{
    if (group->size == orte_process.size)
        return ORTE_AWAITED_JOB;

    uint64_t hash = (uint64_t)group->size;
    int stride = OPAL_MAX(group->size / HASHED_MEMBERS, 1);
    for (int rank = group->size - 1; rank >= 0; rank -= stride)
        hash = opal_mix(hash + ompi_group_name(group, rank));
    return ORTE_AWAITED_GROUP | (orte_awaited_t)hash | 1;
}

static orte_awaited_t awaited_comm(const ompi_comm_t *comm)
{
    if (!comm)
        return 0;
    return awaited_group(comm->both ? comm->both->group : comm->group);
}

/* Partitioned transfers have no kind of their own. */
static bool is_message(const ompi_operation_t *operation)
{
    return operation && operation->peers && ompi_operation_has_count(operation) && operation->operand_count;
}

/* An exchange waits for its source, unless it says otherwise. Its receive is its last operand. */
static orte_awaited_t awaited_peer(const ompi_operation_t *operation, const MPI_Status *status)
{
    const ompi_operand_t *operand = &operation->operands[operation->operand_count - 1];
    if (status && (operand->use & OMPI_WRITTEN))
        return awaited_member(operation->peers, status->MPI_SOURCE);
    return operand->use == (OMPI_READ | OMPI_WRITTEN) ? 0 : awaited_member(operation->peers, operand->peer);
}

/* Whom the call will wait for, if its arguments say so. The caller holds the mutex. */
static orte_awaited_t awaited_by_arguments(const ompi_profiled_call_t *profiled)
{
    const ompi_call_t *call = profiled->call;
    if (call->kind == OMPI_CALL_END)
        return ORTE_AWAITED_JOB;
    if (profiled->site->is_active_target)
        return (orte_awaited_t)(uintptr_t)opal_map_get(&groups_by_window, (uintptr_t)call->window);
    if (!call->comm || call->kind == OMPI_CALL_MESSAGE || call->kind == OMPI_CALL_OTHER)
        return 0;

    /* A rank that is always the last never waits for the group, so each member names it here. */
    orte_awaited_t group = awaited_comm(call->comm);
    opal_map_put(&groups, group, &groups);

    bool is_from_root = call->collective == OMPI_BCAST || call->collective == OMPI_SCATTER;
    if (call->kind == OMPI_CALL_COLLECTIVE && is_from_root && !ompi_is_root(call->comm, call->root))
        return awaited_member(ompi_peers_of(call->comm), call->root);
    return group;
}

/* MPI_Testall succeeds when the last request completes, which is one that was still pending when the call began. */
static const ompi_operation_t *first_pending_operation(const ompi_call_t *call)
{
    for (int i = 0; i < call->request_count; i++)
        if (ompi_request_is_pending(call->requests[i]))
            return call->request_operations[i];
    return NULL;
}

void ompi_profiler_waits_begin(ompi_profiled_call_t *profiled)
{
    const ompi_call_t *call = profiled->call;
    if (call->kind == OMPI_CALL_COMPLETE && call->flag && !call->index)
        profiled->chosen.operation = first_pending_operation(call);
    if (call->kind == OMPI_CALL_MESSAGE || call->kind == OMPI_CALL_COMPLETE)
        return;

    pthread_mutex_lock(&ompi_profiler_mutex);
    profiled->chosen.awaited = awaited_by_arguments(profiled);
    profiled->wait = profiled->chosen;
    pthread_mutex_unlock(&ompi_profiler_mutex);
}

/* A call waits for its requests in order, so the search goes on from where it was. */
static const ompi_operation_t *operation_of(ompi_profiled_call_t *profiled, const ompi_request_t *request)
{
    const ompi_call_t *call = profiled->call;
    for (int i = profiled->request_index; i < call->request_count; i++) {
        if (call->requests[i] == request) {
            profiled->request_index = i;
            return call->request_operations[i];
        }
    }
    return call->operation;
}

static ompi_profiler_wait_t wait_for_request(ompi_profiled_call_t *profiled, const ompi_request_t *request)
{
    const ompi_operation_t *operation = operation_of(profiled, request);
    if (!is_message(operation))
        return (ompi_profiler_wait_t){operation, awaited_comm(request->comm)};
    if (!request->ops || !request->ops->awaited_rank)
        return (ompi_profiler_wait_t){operation, awaited_peer(operation, NULL)};

    const ompi_comm_t *comm;
    opal_lock(&request->vci->lock);
    int peer = request->ops->awaited_rank(request, &comm);
    opal_unlock(&request->vci->lock);
    return (ompi_profiler_wait_t){operation, awaited_member(operation->peers, peer)};
}

static ompi_profiler_wait_t wait_for_subject(ompi_profiled_call_t *profiled, opal_subject_t subject)
{
    if (subject.kind == OMPI_AWAITS_REQUEST)
        return wait_for_request(profiled, subject.what);
    if (subject.kind != OMPI_AWAITS_PEER)
        return (ompi_profiler_wait_t){0};

    /* It is a probe, or else a collective within a call such as MPI_File_write_all. */
    const ompi_awaited_t *awaited = subject.what;
    if (profiled->call->kind == OMPI_CALL_MESSAGE)
        return (ompi_profiler_wait_t){.awaited = awaited_member(ompi_peers_of(awaited->comm), awaited->peer)};
    return (ompi_profiler_wait_t){.awaited = awaited_comm(awaited->comm)};
}

static void end_wait(ompi_profiled_call_t *profiled, uint64_t now)
{
    uint64_t time = now - profiled->wait_began;
    if (time >= profiled->longest_wait / NEGLIGIBLE_WAIT)
        profiled->chosen = profiled->wait;
    profiled->longest_wait = OPAL_MAX(profiled->longest_wait, time);
}

/* The thread has polled in vain. It holds no lock. */
static void on_idle(const opal_wait_t *idle)
{
    ompi_profiled_call_t *profiled = &ompi_profiled_call;
    if (!profiled->began || profiled->ended || profiled->call != ompi_current_call)
        return;

    /* The steps of a collective have other peers than those that its arguments name. */
    bool is_known = profiled->wait.awaited && profiled->call->kind != OMPI_CALL_MESSAGE &&
                    profiled->call->kind != OMPI_CALL_COMPLETE;
    ompi_profiler_wait_t wait = is_known ? profiled->wait : wait_for_subject(profiled, idle->subject);
    if (profiled->has_waited && wait.operation == profiled->wait.operation && wait.awaited == profiled->wait.awaited)
        return;

    uint64_t now = opal_now();
    if (profiled->has_waited)
        end_wait(profiled, now);
    profiled->wait_began = now;

    pthread_mutex_lock(&ompi_profiler_mutex);
    profiled->has_waited = true;
    profiled->wait = wait;
    pthread_mutex_unlock(&ompi_profiler_mutex);
}

void ompi_profiler_waits_start(void)
{
    opal_idle_hook = on_idle;
}

void ompi_profiler_waits_end(ompi_profiled_call_t *profiled)
{
    if (profiled->has_waited)
        end_wait(profiled, profiled->ended);
}

/* If the thread was not seen to wait for one operation, the call is charged to the first that it reports. */
void ompi_profiler_note_completion(const ompi_operation_t *operation, const MPI_Status *status)
{
    ompi_profiled_call_t *profiled = &ompi_profiled_call;
    ompi_profiler_wait_t *chosen = &profiled->chosen;
    if (profiled->call != ompi_current_call || (chosen->operation ? chosen->operation != operation : chosen->awaited))
        return;

    bool is_collective = operation->kind == OMPI_CALL_COLLECTIVE || operation->kind == OMPI_CALL_NEIGHBOURS;
    profiled->is_for_message = is_message(operation);
    if (profiled->is_for_message && !chosen->awaited)
        chosen->awaited = awaited_peer(operation, status);
    else if (is_collective && !chosen->awaited && operation->peers->rank != MPI_UNDEFINED)
        chosen->awaited = awaited_group(operation->peers);
}

void ompi_profiler_waits_leave(ompi_profiled_call_t *profiled, bool has_result)
{
    const ompi_call_t *call = profiled->call;
    bool is_probe = call->kind == OMPI_CALL_MESSAGE && call->comm && call->has_statuses && !call->buffer_count;
    if (is_probe && has_result) {
        profiled->chosen.awaited = awaited_member(ompi_peers_of(call->comm), call->statuses->MPI_SOURCE);
        profiled->is_for_message = true;
    }

    pthread_mutex_lock(&ompi_profiler_mutex);
    profiled->wait = profiled->chosen;
    const ompi_object_t *created = has_result && call->created ? *(void **)call->created : NULL;
    if (created && created->kind == OMPI_KIND_WIN)
        opal_map_put(&groups_by_window, (uintptr_t)created, (void *)(uintptr_t)profiled->wait.awaited);
    pthread_mutex_unlock(&ompi_profiler_mutex);
}

void ompi_profiler_write_groups(ompi_report_t *report)
{
    OPAL_MAP_FOREACH (entry, &groups)
        if (entry->key != ORTE_AWAITED_JOB)
            fprintf(report->stream, "group\t%u\n", (unsigned)entry->key);
}
