#include "ompi/mca/coll/han/han.h"

static ompi_team_t node_team(const han_layout_t *layout)
{
    int start = layout->starts[layout->own_node];
    return (ompi_team_t){.rank = layout->own_place,
                         .size = layout->starts[layout->own_node + 1] - start,
                         .ranks = layout->members + start};
}

static void add_stage(ompi_schedule_t *schedule, ompi_team_t team, ompi_coll_t call)
{
    schedule->team = team;
    ompi_coll_plan(schedule, &call);
    ompi_schedule_wait(schedule);
}

/* The place of the node's leader. The root leads its own node, which spares a hop. */
static int leading_place(const han_layout_t *layout, int root)
{
    int place = 0;
    while (layout->node_of[root] == layout->own_node && node_team(layout).ranks[place] != root)
        place++;
    return place;
}

/* These take a call whose root is a rank of the communicator; 0 where it has none. */
static void within_node(ompi_schedule_t *schedule, const han_layout_t *layout, ompi_coll_t call)
{
    call.root = leading_place(layout, call.root);
    add_stage(schedule, node_team(layout), call);
}

static void among_leaders(ompi_schedule_t *schedule, const han_layout_t *layout, ompi_coll_t call)
{
    if (layout->own_place != leading_place(layout, call.root))
        return;
    int root_node = layout->node_of[call.root], *changed = NULL;
    if (layout->leaders[root_node] != call.root) {
        changed = opal_alloc((size_t)layout->nodes, sizeof *changed);
        memcpy(changed, layout->leaders, (size_t)layout->nodes * sizeof *changed);
        changed[root_node] = call.root;
    }
    call.root = root_node;
    add_stage(
        schedule,
        (ompi_team_t){.rank = layout->own_node, .size = layout->nodes, .ranks = changed ? changed : layout->leaders},
        call);
    free(changed);
}

/* Moves an empty message between the leader and each other rank of the node. */
static void signal_node(ompi_schedule_t *schedule, const han_layout_t *layout, bool towards_leader)
{
    ompi_team_t team = schedule->team = node_team(layout);
    bool leads = team.rank == 0;
    for (int peer = leads; peer < (leads ? team.size : 1); peer++)
        (leads == towards_leader ? ompi_schedule_receive : ompi_schedule_send)(schedule, ompi_bytes(NULL, 0), peer);
    ompi_schedule_wait(schedule);
}

bool han_barrier(ompi_schedule_t *schedule, const ompi_coll_t *call, const han_layout_t *layout)
{
    signal_node(schedule, layout, true);
    among_leaders(schedule, layout, *call);
    signal_node(schedule, layout, false);
    return true;
}

bool han_bcast(ompi_schedule_t *schedule, const ompi_coll_t *call, const han_layout_t *layout)
{
    among_leaders(schedule, layout, *call);
    within_node(schedule, layout, *call);
    return true;
}

static void share_in_node(ompi_schedule_t *schedule, const han_layout_t *layout, ompi_comm_t *comm, ompi_data_t data)
{
    within_node(schedule, layout, (ompi_coll_t){.kind = OMPI_BCAST, .comm = comm, .receive.data = data});
}

/* Both stages follow the one tree, so the bits depend on the layout alone: not on the root, nor on the length. */
bool han_reduce(ompi_schedule_t *schedule, const ompi_coll_t *call, const han_layout_t *layout)
{
    if (!layout->in_order && !call->op->commutative)
        return false;
    ompi_data_t input = call->send.data;
    bool has_result = call->kind == OMPI_ALLREDUCE || call->root == call->comm->rank;
    ompi_coll_t stage = *call;
    if (!has_result && layout->own_place == leading_place(layout, call->root))
        stage.receive.data = ompi_schedule_items(schedule, input.count, input.type);
    stage.kind = OMPI_REDUCE;
    within_node(schedule, layout, stage);
    stage.kind = call->kind;
    stage.send.data = stage.receive.data;
    among_leaders(schedule, layout, stage);
    if (call->kind == OMPI_ALLREDUCE)
        share_in_node(schedule, layout, call->comm, call->receive.data);
    return true;
}

/* Packed blocks that lie one after another: the sizes and places of `count` groups of members. */
static ompi_spread_t spread_of(const int64_t *offsets, const int *bounds, int count, int64_t *room)
{
    int64_t *sizes = room, *places = room + count;
    for (int i = 0; i < count; i++) {
        places[i] = offsets[bounds ? bounds[i] : i];
        sizes[i] = offsets[bounds ? bounds[i + 1] : i + 1] - places[i];
    }
    return (ompi_spread_t){OMPI_COUNTS(sizes), OMPI_COUNTS(places), NULL};
}

static void unpack_blocks(ompi_schedule_t *schedule, const ompi_coll_t *call, const han_layout_t *layout,
                          ompi_data_t packed, const int64_t *offsets)
{
    int size = call->comm->size;
    if (layout->in_order && !call->receive.spread) {
        ompi_schedule_copy(schedule, ompi_slice(call->receive.data, 0, size * call->receive.data.count), packed);
        return;
    }
    for (int i = 0; i < size; i++)
        ompi_schedule_copy(schedule, ompi_block(&call->receive, layout->members[i]),
                           ompi_slice(packed, offsets[i], offsets[i + 1] - offsets[i]));
}

/* The blocks travel packed, in the order of `members`. */
bool han_allgather(ompi_schedule_t *schedule, const ompi_coll_t *call, const han_layout_t *layout)
{
    int size = call->comm->size;
    int64_t *offsets = opal_alloc(3 * (size_t)size + 1, sizeof *offsets), *room = offsets + size + 1;
    for (int i = 0; i < size; i++)
        offsets[i + 1] = offsets[i] + (int64_t)ompi_data_size(ompi_block(&call->receive, layout->members[i]));
    bool is_short = (size_t)offsets[size] <= han_allgather_limit;
    if (is_short) {
        ompi_data_t packed = ompi_schedule_bytes(schedule, (size_t)offsets[size]);
        ompi_spread_t spread =
            spread_of(offsets + layout->starts[layout->own_node], NULL, node_team(layout).size, room);
        ompi_coll_t stage = {
            .kind = OMPI_GATHER, .varied = true, .comm = call->comm, .send = call->send, .receive = {packed, &spread}};
        within_node(schedule, layout, stage);
        spread = spread_of(offsets, layout->starts, layout->nodes, room);
        stage.kind = OMPI_ALLGATHER;
        stage.send.data = ompi_block(&stage.receive, layout->own_node);
        among_leaders(schedule, layout, stage);
        share_in_node(schedule, layout, call->comm, packed);
        unpack_blocks(schedule, call, layout, packed, offsets);
    }
    free(offsets);
    return is_short;
}
