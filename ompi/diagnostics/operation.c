/* Works out from a call's arguments which data it uses on this rank, and how. */
#include "ompi/diagnostics/operation.h"

#include "ompi/checks/checks.h"
#include "ompi/diagnostics/internal.h"
#include "ompi/topo/topo.h"
#include "orte/util/array.h"

enum { NO_SINGLE_PEER = -1 };

static void add_part_of(const void *argument, ompi_operation_t *operation, int use, ompi_data_t data, int peer)
{
    /* Some implementations check their arguments themselves, so invalid ones can get this far. */
    if (!data.type || !data.type->committed || data.count < 0 || !ompi_is_valid_buffer(data))
        return;

    operation->operands = orte_array_make_room(operation->operands, operation->operand_count, sizeof(ompi_operand_t));
    operation->operands[operation->operand_count] =
        (ompi_operand_t){.use = use, .data = data, .peer = peer, .argument = argument};
    operation->operand_count++;
    ompi_retain(data.type);
}

static void add_operand(ompi_operation_t *operation, int use, ompi_data_t data, int peer)
{
    add_part_of(data.buffer, operation, use, data, peer);
}

static void add_block(ompi_operation_t *operation, int use, const ompi_buffer_argument_t *buffer, int index, int peer)
{
    ompi_blocks_t blocks = {buffer->data, ompi_buffer_has_counts(buffer) ? &buffer->blocks : NULL};
    ompi_data_t block = ompi_block(&blocks, index);

    /* The displacements of a w form are in bytes, and may lead to other variables. */
    add_part_of(buffer->blocks.types ? block.buffer : buffer->data.buffer, operation, use, block, peer);
}

bool ompi_buffer_is_significant(const ompi_call_t *call, int buffer)
{
    if (buffer >= call->buffer_count || call->buffers[buffer].data.buffer == MPI_IN_PLACE)
        return false;

    /* In the root's group of an intercommunicator, `root` is MPI_ROOT or MPI_PROC_NULL, which are negative. */
    bool is_root = ompi_is_root(call->comm, call->root);
    bool exchanges_with_root = call->root >= 0;
    switch (call->collective) {
    case OMPI_BCAST:
        return is_root || exchanges_with_root;
    case OMPI_GATHER:
    case OMPI_REDUCE:
        return buffer == OMPI_SEND_BUFFER ? exchanges_with_root : is_root;
    case OMPI_SCATTER:
        return buffer == OMPI_SEND_BUFFER ? is_root : exchanges_with_root;
    case OMPI_EXSCAN:
        return buffer == OMPI_SEND_BUFFER || call->comm->rank > 0;
    default:
        return true;
    }
}

static void add_reduce_scatter(ompi_operation_t *operation, const ompi_call_t *call)
{
    const ompi_buffer_argument_t *send = &call->buffers[OMPI_SEND_BUFFER];
    ompi_data_t input = send->data;
    ompi_data_t result = call->buffers[OMPI_RECEIVE_BUFFER].data;
    if (ompi_buffer_has_counts(send)) {
        input.count = 0;
        for (int rank = 0; rank < call->comm->size; rank++)
            input.count += ompi_count_at(send->blocks.counts, rank);
        result.count = ompi_count_at(send->blocks.counts, call->comm->rank);
    } else {
        input.count *= call->comm->size;
    }

    if (input.buffer != MPI_IN_PLACE)
        add_operand(operation, OMPI_READ, input, NO_SINGLE_PEER);
    add_operand(operation, OMPI_WRITTEN, result, NO_SINGLE_PEER);
}

static bool is_in_place(const ompi_call_t *call)
{
    return call->buffers[OMPI_SEND_BUFFER].data.buffer == MPI_IN_PLACE;
}

static bool has_block_for_each_peer(ompi_coll_kind_t collective, int buffer)
{
    if (collective == OMPI_ALLTOALL)
        return true;
    if (buffer == OMPI_SEND_BUFFER)
        return collective == OMPI_SCATTER;
    return collective == OMPI_GATHER || collective == OMPI_ALLGATHER;
}

static int use_in_collective(const ompi_call_t *call, int buffer)
{
    if (call->collective == OMPI_BCAST)
        return ompi_is_root(call->comm, call->root) ? OMPI_READ : OMPI_WRITTEN;
    if (is_in_place(call) && (call->op || call->collective == OMPI_ALLTOALL))
        return OMPI_READ | OMPI_WRITTEN;
    return call->buffers[buffer].use;
}

static void add_blocks(ompi_operation_t *operation, const ompi_call_t *call, int buffer)
{
    const ompi_buffer_argument_t *blocks = &call->buffers[buffer];
    int use = use_in_collective(call, buffer);
    for (int peer = 0; peer < call->comm->peer_count; peer++) {
        if (call->collective == OMPI_ALLTOALL)
            add_block(operation, use, blocks, peer, peer);
        else if (is_in_place(call) && peer == call->comm->rank) /* A gather's own block is then its input. */
            add_block(operation, OMPI_READ, blocks, peer, NO_SINGLE_PEER);
        else
            add_block(operation, use, blocks, peer, NO_SINGLE_PEER);
    }
}

static void add_collective(ompi_operation_t *operation, const ompi_call_t *call)
{
    for (int buffer = 0; buffer < call->buffer_count; buffer++) {
        if (!ompi_buffer_is_significant(call, buffer))
            continue;
        if (has_block_for_each_peer(call->collective, buffer))
            add_blocks(operation, call, buffer);
        else
            add_operand(operation, use_in_collective(call, buffer), call->buffers[buffer].data, NO_SINGLE_PEER);
    }
}

/* A block for a neighbour that is MPI_PROC_NULL is never touched. */
static void add_neighbours(ompi_operation_t *operation, const ompi_call_t *call)
{
    const ompi_topo_t *topo = call->comm->topo;
    const ompi_buffer_argument_t *send = &call->buffers[OMPI_SEND_BUFFER];
    for (int i = 0; i < ompi_outdegree(call->comm); i++) {
        if (topo->destinations[i] == MPI_PROC_NULL)
            continue;
        if (call->collective == OMPI_ALLGATHER)
            add_operand(operation, OMPI_READ, send->data, topo->destinations[i]);
        else
            add_block(operation, OMPI_READ, send, i, topo->destinations[i]);
    }

    for (int i = 0; i < ompi_indegree(call->comm); i++)
        if (topo->sources[i] != MPI_PROC_NULL)
            add_block(operation, OMPI_WRITTEN, &call->buffers[OMPI_RECEIVE_BUFFER], i, topo->sources[i]);
}

/* With MPI_NO_OP, the origin buffer is ignored. */
bool ompi_call_uses_buffer(const ompi_call_t *call, int buffer)
{
    bool reads_nothing = call->op && ompi_handle_of(call->op) == (uintptr_t)MPI_NO_OP;
    return call->buffers[buffer].peer != MPI_PROC_NULL && !(reads_nothing && call->buffers[buffer].use == OMPI_READ);
}

/* For messages, one-sided operations and files. */
static void add_whole_buffers(ompi_operation_t *operation, const ompi_call_t *call)
{
    for (int i = 0; i < call->buffer_count; i++)
        if (ompi_call_uses_buffer(call, i))
            add_operand(operation, call->buffers[i].use, call->buffers[i].data, call->buffers[i].peer);
}

ompi_operation_t *ompi_operation_new(const ompi_call_t *call)
{
    ompi_operation_t *operation = opal_alloc(1, sizeof *operation);
    *operation = (ompi_operation_t){.name = call->name,
                                    .location = call->location,
                                    .kind = call->kind,
                                    .thread = pthread_self(),
                                    .window = call->window,
                                    .peers = call->comm ? ompi_retain(ompi_peers_of(call->comm)) : NULL};

    if (call->kind == OMPI_CALL_COLLECTIVE && call->collective == OMPI_REDUCE_SCATTER)
        add_reduce_scatter(operation, call);
    else if (call->kind == OMPI_CALL_COLLECTIVE)
        add_collective(operation, call);
    else if (call->kind == OMPI_CALL_NEIGHBOURS)
        add_neighbours(operation, call);
    else if (call->kind != OMPI_CALL_EXPOSE)
        add_whole_buffers(operation, call);
    return operation;
}

void ompi_operation_free(ompi_operation_t *operation)
{
    opal_assert(!operation->is_pending && !operation->is_listed);
    for (int i = 0; i < operation->operand_count; i++)
        ompi_datatype_release(operation->operands[i].data.type);
    ompi_group_release(operation->peers);
    free(operation->operands);
    free(operation);
}
