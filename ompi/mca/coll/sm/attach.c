/*
 * Gives a group its block. The steps go by messages, at the start of the schedule of the group's first operation, so
 * they need not block:
 *
 *   1. Rank 0 takes a block from its pool, and broadcasts an offer.
 *   2. Each rank maps the block, and clears its own flags.
 *   3. An allgather tells all ranks who has it, and where each runs.
 *   4. Either the group is attached on every rank, or it is declined on every rank.
 */
#include "ompi/mca/coll/sm/pool.h"
#include "ompi/mca/coll/sm/tree.h"
#include "opal/mca/btl/btl.h"
#include "opal/progress/service.h"

/* It has only whole words, so that no padding is sent. */
typedef struct {
    coll_sm_block_address_t address;
    uint64_t node;
    uint64_t is_made, has_tree, fragment_bytes;
} offer_t;

typedef struct {
    ompi_locality_t locality;
    int16_t has_block;
} answer_t;

typedef struct {
    ompi_external_t mapping; /* Step 2. */
    coll_sm_t *sm;
    offer_t offer;
    answer_t own_answer;
    answer_t answers[];
} attachment_t;

static _Atomic int groups_with_blocks;

/* Where the parts of a block start. */
typedef struct {
    size_t flags, releases, waitqueues, fragments, scratch, stages, end;
} layout_t;

/* Room is made for a power of two of ranks, so that a pool has blocks of few sizes. */
static layout_t lay_out(const offer_t *offer, int size)
{
    size_t ranks = 2 * (size_t)ompi_tree(size - 1).leaves;
    size_t tree_ranks = offer->has_tree ? ranks : 0;
    size_t flag_bytes = COLL_SM_FLAGS * sizeof(coll_sm_flag_t);
    size_t queue_bytes = offer->has_tree ? ranks * COLL_SM_TREE_QUEUE_BYTES : OPAL_WAITQUEUE_BYTES(ranks);

    layout_t layout = {.waitqueues = COLL_SM_BLOCK_HEADER};
    layout.flags = layout.waitqueues + queue_bytes;
    layout.releases = layout.flags + ranks * flag_bytes;
    layout.fragments = OPAL_ROUND_UP(layout.releases + tree_ranks * flag_bytes, OPAL_SEGMENT_GRAIN);
    layout.scratch = layout.fragments + ranks * offer->fragment_bytes;
    layout.stages = layout.scratch + ranks * COLL_SM_SCRATCH_BYTES;
    layout.end = layout.stages + tree_ranks * COLL_SM_STAGE_BYTES;
    return layout;
}

/* Whether this rank would take a block. The others may answer differently. */
static bool is_willing(const coll_sm_t *sm)
{
    return opal_btl_shares_memory() && groups_with_blocks < coll_sm_config.max_communicators &&
           sm->size <= opal_self.node_size && (sm->size <= coll_sm_config.max_ranks || opal_wait_config.oversubscribed);
}

/* On an oversubscribed node, each level of a tree would cost a pass of the scheduler over all ranks. */
static bool wants_tree(const coll_sm_t *sm)
{
    return sm->size > coll_sm_config.flat_ranks && !opal_wait_config.oversubscribed;
}

static uint64_t hash_members(const coll_sm_t *sm)
{
    uint64_t hash = 0;
    for (int rank = 0; rank < sm->size; rank++)
        hash = opal_mix(hash + ompi_group_name(sm->awaited.comm->group, ompi_subgroup_member(&sm->members, rank)));
    return hash;
}

/* Step 1. */
static void make_offer(void *argument)
{
    attachment_t *attachment = argument;
    const coll_sm_t *sm = attachment->sm;
    offer_t *offer = &attachment->offer;
    offer->node = opal_self.node;
    offer->has_tree = wants_tree(sm);
    offer->fragment_bytes = opal_wait_config.oversubscribed ? COLL_SM_SMALL_BUFFER : COLL_SM_LARGE_BUFFER;
    offer->is_made =
        is_willing(sm) && coll_sm_block_take(lay_out(offer, sm->size).end, sm->size, hash_members(sm), &offer->address);
}

/* An earlier group may have left any round's number there. */
static void clear_own_flags(const attachment_t *attachment, char *block)
{
    const coll_sm_t *sm = attachment->sm;
    layout_t layout = lay_out(&attachment->offer, sm->size);
    coll_sm_flag_t *flags = (void *)(block + layout.flags);
    coll_sm_flag_t *releases = (void *)(block + layout.releases);
    for (int i = sm->rank * COLL_SM_FLAGS; i < (sm->rank + 1) * COLL_SM_FLAGS; i++) {
        atomic_store_explicit(&flags[i].round, 0, memory_order_relaxed);
        if (attachment->offer.has_tree)
            atomic_store_explicit(&releases[i].round, 0, memory_order_relaxed);
    }
}

/* Ends step 2. `block` is NULL if this rank has none. */
static void finish_mapping(attachment_t *attachment, char *block)
{
    if (block) {
        clear_own_flags(attachment, block);
        groups_with_blocks++;
    }
    attachment->sm->block = block;
    attachment->own_answer.has_block = block != NULL;
    ompi_external_finish(&attachment->mapping, MPI_SUCCESS);
}

/* On the service thread, which may wait for rank 0 to hand over its segment. */
static void map_with_help(void *argument)
{
    attachment_t *attachment = argument;
    opal_vci_t *vci = attachment->sm->vci;
    char *block = coll_sm_block_map(&attachment->offer.address, true);

    opal_lock(&vci->lock);
    finish_mapping(attachment, block);
    opal_unlock(&vci->lock);
}

/* Step 2. Rank 0 has been willing, and must have the block if only to give it back. */
static void start_mapping(ompi_external_t *external)
{
    attachment_t *attachment = OPAL_CONTAINER_OF(external, attachment_t, mapping);
    const offer_t *offer = &attachment->offer;
    bool takes_it = attachment->sm->rank == 0 || (offer->node == opal_self.node && is_willing(attachment->sm));
    if (coll_sm_is_revoked(attachment->sm) || !offer->is_made || !takes_it) {
        finish_mapping(attachment, NULL);
        return;
    }

    char *block = coll_sm_block_map(&offer->address, false);
    if (block)
        finish_mapping(attachment, block);
    else
        opal_service_post(map_with_help, attachment);
}

static void set_up_flat_group(coll_sm_t *sm, layout_t layout)
{
    uint32_t *nodes = opal_alloc((size_t)sm->size, sizeof *nodes);
    for (int rank = 0; rank < sm->size; rank++)
        nodes[rank] = coll_sm_node_of_rank(rank, sm->size);
    sm->all_inputs = coll_sm_combination(nodes, sm->size);

    sm->waitqueue = (void *)(sm->block + layout.waitqueues);
    sm->awaited_queue = sm->waitqueue;
    opal_waitqueue_attach(sm->waitqueue, (uint32_t)sm->size);
}

static void set_up_tree(coll_sm_t *sm, layout_t layout, const answer_t *answers)
{
    ompi_locality_t *localities = opal_alloc((size_t)sm->size, sizeof *localities);
    for (int rank = 0; rank < sm->size; rank++)
        localities[rank] = answers[rank].locality;
    coll_sm_tree_t *tree = coll_sm_tree_new(localities, sm->rank, sm->size);
    free(localities);

    sm->tree = tree;
    tree->releases = (void *)(sm->block + layout.releases);
    tree->waitqueues = sm->block + layout.waitqueues;
    tree->stages = sm->block + layout.stages;
    sm->waitqueue = coll_sm_waitqueue_of(tree, sm->rank);
    opal_waitqueue_attach(sm->waitqueue, (uint32_t)tree->child_count);
    for (int i = 0; i < tree->child_count; i++)
        opal_waitqueue_attach(coll_sm_waitqueue_of(tree, tree->children[i]), 0);
    if (tree->parent != COLL_SM_NO_RANK)
        opal_waitqueue_attach(coll_sm_waitqueue_of(tree, tree->parent), 0);
}

static void set_up(const attachment_t *attachment)
{
    coll_sm_t *sm = attachment->sm;
    layout_t layout = lay_out(&attachment->offer, sm->size);
    sm->flags = (void *)(sm->block + layout.flags);
    sm->fragments = sm->block + layout.fragments;
    sm->scratch = sm->block + layout.scratch;
    sm->fragment_bytes = attachment->offer.fragment_bytes;
    sm->inputs = opal_alloc((size_t)sm->size, sizeof *sm->inputs);
    sm->outputs = opal_alloc((size_t)sm->size, sizeof *sm->outputs);

    if (attachment->offer.has_tree)
        set_up_tree(sm, layout, attachment->answers);
    else
        set_up_flat_group(sm, layout);
}

/* Step 4. If the group is declined, all have finished with the block by now, so rank 0 leaves it for them.
 * But after a revocation the others may have attached all the same, so the block is never used again. */
static void decide(void *argument)
{
    const attachment_t *attachment = argument;
    coll_sm_t *sm = attachment->sm;

    /* A rank that lacks data has sent errors in place of its answer, so all ranks lack data now. */
    bool all_have_it = !coll_sm_is_revoked(sm) && !attachment->mapping.schedule->lacks_data;
    for (int rank = 0; rank < sm->size; rank++)
        all_have_it = all_have_it && attachment->answers[rank].has_block;

    if (all_have_it) {
        set_up(attachment);
    } else if (sm->block) {
        if (sm->rank == 0 && !coll_sm_is_revoked(sm))
            coll_sm_block_leave(sm->block, sm->size);
        sm->block = NULL;
        groups_with_blocks--;
    }
    sm->is_decided = true;
    sm->status = all_have_it ? COLL_SM_ATTACHED : COLL_SM_DECLINED;

    if (!all_have_it)
        opal_log(coll, OPAL_LOG_DECISION, "sm leaves a group of %d ranks: one is on another node or over a limit",
                 sm->size);
    else
        opal_log(coll, OPAL_LOG_DECISION, "sm has shared memory for a group of %d ranks, with %d levels", sm->size,
                 sm->tree ? sm->tree->level_count : 1);
}

static void free_attachment(ompi_external_t *external)
{
    free(OPAL_CONTAINER_OF(external, attachment_t, mapping));
}

/* A persistent collective runs its schedule many times, and skips these steps after the first. */
void coll_sm_plan_attach(coll_sm_t *sm, ompi_schedule_t *schedule)
{
    opal_assert(sm->status == COLL_SM_NEW);
    sm->status = COLL_SM_ATTACHING;
    attachment_t *attachment = opal_alloc(1, sizeof *attachment + (size_t)sm->size * sizeof(answer_t));
    attachment->mapping = (ompi_external_t){.start = start_mapping, .release = free_attachment};
    attachment->sm = sm;
    if (wants_tree(sm))
        attachment->own_answer.locality = ompi_locality();

    size_t beginning = ompi_schedule_begin_skip(schedule, &sm->is_decided);
    if (sm->rank == 0)
        ompi_schedule_call(schedule, make_offer, attachment);
    ompi_coll_t bcast = {
        .kind = OMPI_BCAST, .comm = schedule->whole, .receive.data = ompi_bytes(&attachment->offer, sizeof(offer_t))};
    coll_sm_plan_by_messages(schedule, &bcast);
    ompi_schedule_wait(schedule);

    ompi_schedule_external(schedule, &attachment->mapping);
    ompi_schedule_wait(schedule);

    ompi_coll_t allgather = {.kind = OMPI_ALLGATHER,
                             .comm = schedule->whole,
                             .send.data = ompi_bytes(&attachment->own_answer, sizeof(answer_t)),
                             .receive.data = ompi_bytes(attachment->answers, sizeof(answer_t))};
    coll_sm_plan_by_messages(schedule, &allgather);
    ompi_schedule_call(schedule, decide, attachment);
    ompi_schedule_end_skip(schedule, beginning);
}

void coll_sm_init(coll_sm_t *sm, const ompi_schedule_t *schedule)
{
    sm->members = ompi_schedule_subgroup(schedule);
    sm->rank = sm->members.rank;
    sm->size = sm->members.size;
    sm->vci = schedule->whole->vci;
    sm->awaited = (ompi_awaited_t){.comm = schedule->whole, .tag = OMPI_TAG_COLLECTIVE};
    opal_list_init(&sm->queue);
}

void coll_sm_detach(coll_sm_t *sm)
{
    if (sm->status != COLL_SM_ATTACHED)
        return;
    opal_assert(opal_list_empty(&sm->queue) && !sm->active_link.next);
    coll_sm_block_leave(sm->block, 1);
    groups_with_blocks--;

    if (sm->tree)
        coll_sm_tree_free(sm->tree);
    coll_sm_combination_free(&sm->all_inputs);
    free(sm->inputs);
    free(sm->outputs);
}
