/*
 * Collectives on buffers in device memory. The ranks must all take the usual steps, whatever memory each one has. Each
 * rank chooses by itself between two ways to do that:
 *
 *   - A short call works on a copy in host memory, which takes the fewest calls of the driver. A reduction's copy keeps
 *     the layout of its datatype, which the operation needs. Any other copy is packed.
 *   - A long call works on the buffers themselves. Each step then takes its data through the pool of pinned chunks:
 *     a transfer in the pml, a copy or a reduction in device_steps.c, and coll/sm's operations in its device.c.
 */
#include "ompi/mca/coll/coll.h"

#include "ompi/mca/coll/base/device_steps.h"

/* One side of a call, as this rank uses it. */
typedef struct {
    ompi_blocks_t blocks;
    int count; /* Of its blocks. It is 0 if the rank ignores this side. */
} side_t;

static side_t send_side(const ompi_coll_t *call)
{
    const ompi_comm_t *comm = call->comm;
    side_t side = {.blocks = call->send, .count = 1};
    if (call->kind == OMPI_BARRIER || call->kind == OMPI_BCAST)
        side.count = 0;
    else if (call->kind == OMPI_SCATTER)
        side.count = ompi_is_root(comm, call->root) ? comm->peer_count : 0;
    else if (call->kind == OMPI_GATHER || call->kind == OMPI_REDUCE)
        side.count = call->root >= 0 ? 1 : 0;
    else if (call->kind == OMPI_ALLTOALL)
        side.count = comm->peer_count;

    /* The input of a reduce-scatter is one vector. */
    if (call->kind == OMPI_REDUCE_SCATTER) {
        side.blocks = (ompi_blocks_t){.data = {call->send.data.buffer, 0, call->send.data.type}};
        for (int rank = 0; rank < comm->size; rank++)
            side.blocks.data.count +=
                call->varied ? ompi_count_at(call->send.varying->counts, rank) : call->send.data.count;
    }
    return side;
}

static side_t receive_side(const ompi_coll_t *call)
{
    const ompi_comm_t *comm = call->comm;
    side_t side = {.blocks = call->receive, .count = 1};
    if (call->kind == OMPI_BARRIER || call->root == MPI_PROC_NULL || (call->kind == OMPI_EXSCAN && comm->rank == 0))
        side.count = 0;
    else if (call->kind == OMPI_GATHER)
        side.count = ompi_is_root(comm, call->root) ? comm->peer_count : 0;
    else if (call->kind == OMPI_REDUCE)
        side.count = ompi_is_root(comm, call->root) ? 1 : 0;
    else if (call->kind == OMPI_SCATTER)
        side.count = call->root >= 0 ? 1 : 0;
    else if (call->kind == OMPI_ALLGATHER || call->kind == OMPI_ALLTOALL)
        side.count = comm->peer_count;
    return side;
}

/* Only the blocks of a w form, which have their own types, may lie in different kinds of memory. */
static bool has_types(const side_t *side)
{
    return side->blocks.varying && side->blocks.varying->types;
}

static bool is_on_device(const side_t *side)
{
    for (int i = 0; i < side->count; i++) {
        ompi_data_t block = ompi_block(&side->blocks, i);
        if (ompi_data_size(block) == 0)
            continue;
        bool is_device_block = ompi_is_on_device(block);
        if (is_device_block || !has_types(side))
            return is_device_block;
    }
    return false;
}

unsigned ompi_coll_sides_on_device(const ompi_coll_t *call)
{
    side_t send = send_side(call);
    side_t receive = receive_side(call);
    return (is_on_device(&send) ? OMPI_SEND_SIDE : 0U) | (is_on_device(&receive) ? OMPI_RECEIVE_SIDE : 0U);
}

static bool is_long(const side_t *side)
{
    size_t size = 0;
    for (int i = 0; i < side->count; i++)
        size += ompi_data_size(ompi_block(&side->blocks, i));
    return size > ompi_coll_device_copy_limit;
}

/* Adds the copy of a block of the side to or from its place in host memory. Both have the same packed size. */
static void add_copy(ompi_schedule_t *schedule, const side_t *side, ompi_data_t block, ompi_data_t host, bool to_block)
{
    ompi_data_t to = to_block ? block : host;
    ompi_data_t from = to_block ? host : block;
    if (ompi_data_size(block) == 0 || (has_types(side) && !ompi_is_on_device(block)))
        ompi_schedule_copy(schedule, to, from);
    else
        ompi_schedule_device_copy(schedule, to, from, to_block);
}

/* Copies this many blocks at a time, since each takes chunks of the pool. */
enum { CONCURRENT_COPIES = 8 };

static void add_copies(ompi_schedule_t *schedule, const side_t *side, const ompi_blocks_t *host, bool to_side)
{
    if (!side->blocks.varying) {
        ompi_data_t all = ompi_slice(side->blocks.data, 0, side->count * side->blocks.data.count);
        add_copy(schedule, side, all, ompi_slice(host->data, 0, side->count * host->data.count), to_side);
        return;
    }

    for (int i = 0; i < side->count; i++) {
        add_copy(schedule, side, ompi_block(&side->blocks, i), ompi_block(host, i), to_side);
        if (i % CONCURRENT_COPIES == CONCURRENT_COPIES - 1)
            ompi_schedule_wait(schedule);
    }
}

/* Gives the side's place in host memory, in the schedule's scratch buffers. Returns false if there is no memory. */
static bool allocate_on_host(ompi_schedule_t *schedule, const side_t *side, bool keeps_layout, ompi_blocks_t *host)
{
    ompi_data_t first = side->blocks.data;
    if (keeps_layout) {
        *host = (ompi_blocks_t){.data = ompi_schedule_items(schedule, first.count, first.type)};
        return !schedule->refused_bytes;
    }
    if (!side->blocks.varying) {
        ompi_data_t all = ompi_schedule_bytes(schedule, (size_t)side->count * ompi_data_size(first));
        *host = (ompi_blocks_t){.data = ompi_bytes(all.buffer, ompi_data_size(first))};
        return !schedule->refused_bytes;
    }

    ompi_varying_t *varying = ompi_schedule_bytes(schedule, sizeof *varying).buffer;
    int64_t *counts = ompi_schedule_bytes(schedule, 2 * (size_t)side->count * sizeof *counts).buffer;
    if (schedule->refused_bytes)
        return false;

    int64_t *displacements = counts + side->count;
    int64_t total = 0;
    for (int i = 0; i < side->count; i++) {
        displacements[i] = total;
        counts[i] = (int64_t)ompi_data_size(ompi_block(&side->blocks, i));
        total += counts[i];
    }
    *varying = (ompi_varying_t){OMPI_COUNTS(counts), OMPI_COUNTS(displacements), NULL};
    *host = (ompi_blocks_t){ompi_bytes(ompi_schedule_bytes(schedule, (size_t)total).buffer, 0), varying};
    return !schedule->refused_bytes;
}

/* Whether the root of a scatter keeps its block where it is, in the send buffer, which must not be written. */
static bool scatters_in_place(const ompi_coll_t *call)
{
    if (call->kind != OMPI_SCATTER || call->comm->remote_group || call->root != call->comm->rank)
        return false;
    ompi_data_t own = ompi_block(&call->send, call->root);
    return own.buffer == call->receive.data.buffer && own.type == call->receive.data.type;
}

/* If memory runs out, this plans nothing, and the launch fails. */
static void plan_on_copy(ompi_schedule_t *schedule, const ompi_coll_t *call, side_t send, side_t receive,
                         unsigned sides)
{
    bool copies_send = (sides & OMPI_SEND_SIDE) && !call->in_place;
    bool copies_receive = (sides & OMPI_RECEIVE_SIDE) && !scatters_in_place(call);
    ompi_blocks_t host_send = call->send;
    ompi_blocks_t host_receive = call->receive;
    if (copies_send && !allocate_on_host(schedule, &send, call->op, &host_send))
        return;
    if (copies_receive && !allocate_on_host(schedule, &receive, call->op, &host_receive))
        return;

    ompi_coll_t on_host = *call;
    on_host.send = call->in_place ? host_receive : host_send;
    on_host.receive = host_receive;
    if (call->kind == OMPI_REDUCE_SCATTER) {
        on_host.send = call->send;
        on_host.send.data.buffer = host_send.data.buffer;
    }
    if (scatters_in_place(call))
        on_host.receive.data = ompi_block(&on_host.send, call->root);

    bool is_bcast_root = call->kind == OMPI_BCAST && ompi_is_root(call->comm, call->root);
    if (copies_send)
        add_copies(schedule, &send, &host_send, false);
    if (copies_receive && (is_bcast_root || call->in_place))
        add_copies(schedule, &receive, &host_receive, false);
    ompi_schedule_wait(schedule);

    ompi_coll_plan(schedule, &on_host);
    ompi_schedule_wait(schedule);
    if (copies_receive && !is_bcast_root)
        add_copies(schedule, &receive, &host_receive, true);
}

void ompi_coll_plan_on_host_copy(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    opal_assert(schedule->has_device_data);
    schedule->has_device_data = false;
    plan_on_copy(schedule, call, send_side(call), receive_side(call), ompi_coll_sides_on_device(call));
    schedule->has_device_data = true;
}

void ompi_coll_plan_with_device(ompi_schedule_t *schedule, const ompi_coll_t *call, unsigned sides)
{
    side_t send = send_side(call);
    side_t receive = receive_side(call);
    if (!is_long(&send) && !is_long(&receive)) {
        plan_on_copy(schedule, call, send, receive, sides);
        return;
    }

    schedule->has_device_data = true;
    ompi_coll_plan(schedule, call);
    schedule->has_device_data = false;
    ompi_schedule_adapt_to_device(schedule);
}
