/* Reductions. All follow ompi_tree_t, with lower ranks on the left, so no operation need commute. */
#include "ompi/mca/coll/tuned/tuned.h"

enum { EVERYONE = -1 };

typedef struct {
    ompi_schedule_t *schedule;
    ompi_tree_t tree;
    int root, leaf;
    ompi_data_t mine;   /* what this rank has so far: its input, and after the first combining, `result` */
    ompi_data_t result; /* scratch memory, on a rank that gets no result */
    ompi_data_t theirs;
} reduction_t;

/* Of a pair, the root stands for both if it is one of them, and else the first does. */
static int rank_of(const reduction_t *r, int leaf)
{
    int first = ompi_tree_rank(r->tree, leaf);
    return first + (leaf < r->tree.pairs && first + 1 == r->root);
}

static ompi_data_t range(ompi_data_t data, int64_t from, int64_t to)
{
    return ompi_slice(data, from, to - from);
}

/* Receives a peer's items `from` up to `to`, and combines them with ours. */
static void absorb(reduction_t *r, int peer, int64_t from, int64_t to)
{
    ompi_schedule_t *schedule = r->schedule;
    if (!r->result.type)
        r->result = ompi_schedule_items(schedule, r->mine.count, r->mine.type);
    /* While the result's memory is still free, a kernel can take the peer's items there. */
    bool direct = r->mine.buffer != r->result.buffer && !schedule->op->callback.function;
    if (!direct && r->theirs.count < to - from)
        r->theirs = ompi_schedule_items(schedule, to - from, r->mine.type);
    ompi_data_t out = range(r->result, from, to), theirs = direct ? out : range(r->theirs, 0, to - from);
    const void *mine = range(r->mine, from, to).buffer;
    bool ours_first = schedule->team.rank < peer;
    ompi_schedule_receive(schedule, theirs, peer);
    ompi_schedule_wait(schedule);
    ompi_schedule_reduce(schedule, ours_first ? mine : theirs.buffer, ours_first ? theirs.buffer : mine, out);
    r->mine = r->result;
}

/* Whether this rank's side of a level of the tree is the one that the root needs. */
static bool leads_to_root(const reduction_t *r, int bit)
{
    return r->root == EVERYONE || !((r->leaf ^ ompi_tree_leaf(r->tree, r->root)) & bit);
}

/* Recursive doubling; towards a root, the half of it that is a binomial tree. */
static void combine_whole(reduction_t *r)
{
    for (int bit = 1; bit < r->tree.leaves; bit *= 2) {
        int peer = rank_of(r, r->leaf ^ bit);
        if (r->root == EVERYONE || !leads_to_root(r, bit))
            ompi_schedule_send(r->schedule, r->mine, peer);
        if (!leads_to_root(r, bit))
            return;
        absorb(r, peer, 0, r->mine.count);
    }
}

/* Rabenseifner's: halves the items at each level, and puts them together on the way back. Says if this rank has them.
 */
static bool combine_halves(reduction_t *r, int bit, int64_t from, int64_t to)
{
    if (bit == r->tree.leaves)
        return true;
    int peer = rank_of(r, r->leaf ^ bit);
    int64_t middle = from + (to - from) / 2;
    bool upper = r->leaf & bit;
    int64_t our_from = upper ? middle : from, our_to = upper ? to : middle;
    int64_t their_from = upper ? from : middle, their_to = upper ? middle : to;
    ompi_schedule_send(r->schedule, range(r->mine, their_from, their_to), peer);
    absorb(r, peer, our_from, our_to);
    if (!combine_halves(r, 2 * bit, our_from, our_to))
        return false;
    if (r->root == EVERYONE || !leads_to_root(r, bit))
        ompi_schedule_send(r->schedule, range(r->result, our_from, our_to), peer);
    if (!leads_to_root(r, bit))
        return false;
    ompi_schedule_receive(r->schedule, range(r->result, their_from, their_to), peer);
    ompi_schedule_wait(r->schedule);
    return true;
}

static void reduce(ompi_schedule_t *schedule, ompi_data_t input, ompi_data_t result, int root)
{
    int rank = schedule->team.rank;
    ompi_tree_t tree = ompi_tree(schedule->team.size);
    reduction_t r = {schedule, tree, root, ompi_tree_leaf(tree, rank), input, result, {0}};
    if (root != EVERYONE && root != rank)
        r.result.type = NULL;
    bool paired = r.leaf < tree.pairs;
    if (rank != rank_of(&r, r.leaf)) {
        ompi_schedule_send(schedule, input, rank ^ 1);
        ompi_schedule_wait(schedule);
        if (root == EVERYONE)
            ompi_schedule_receive(schedule, result, rank ^ 1);
        return;
    }
    if (paired)
        absorb(&r, rank ^ 1, 0, input.count);
    if (tree.leaves == 1)
        ompi_schedule_copy(schedule, result, input);
    else if (ompi_data_size(input) >= tuned_config.long_vector && input.count >= tree.leaves &&
             (root == EVERYONE || tree.leaves > 2))
        combine_halves(&r, 1, 0, input.count);
    else
        combine_whole(&r);
    if (paired && root == EVERYONE)
        ompi_schedule_send(schedule, result, rank ^ 1);
}

void tuned_reduce(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    if (ompi_data_size(call->send.data))
        reduce(schedule, call->send.data, call->receive.data, call->kind == OMPI_REDUCE ? call->root : EVERYONE);
}

int64_t tuned_share(const ompi_coll_t *call, int rank)
{
    return call->send.spread ? ompi_count_at(call->send.spread->counts, rank) : call->send.data.count;
}

int64_t tuned_shares_before(const ompi_coll_t *call, int rank)
{
    int64_t sum = call->send.spread ? 0 : rank * call->send.data.count;
    for (int i = 0; call->send.spread && i < rank; i++)
        sum += tuned_share(call, i);
    return sum;
}

/* Combines a block from each rank. Every result takes the place of its right operand, so the last block gets the whole.
 */
static void combine_locally(ompi_schedule_t *schedule, const ompi_blocks_t *blocks)
{
    ompi_tree_t tree = ompi_tree(schedule->team.size);
    for (int pair = 0; pair < tree.pairs; pair++) {
        ompi_data_t right = ompi_block(blocks, 2 * pair + 1);
        ompi_schedule_reduce(schedule, ompi_block(blocks, 2 * pair).buffer, right.buffer, right);
    }
    for (int width = 1; width < tree.leaves; width *= 2) {
        for (int end = 2 * width; end <= tree.leaves; end += 2 * width) {
            ompi_data_t right = ompi_block(blocks, ompi_tree_rank(tree, end) - 1);
            ompi_schedule_reduce(schedule, ompi_block(blocks, ompi_tree_rank(tree, end - width) - 1).buffer,
                                 right.buffer, right);
        }
    }
}

void tuned_reduce_scatter(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    int rank = schedule->team.rank, size = schedule->team.size;
    ompi_data_t result = call->receive.data,
                input = {call->send.data.buffer, tuned_shares_before(call, size), result.type};
    ompi_data_t own = ompi_slice(input, tuned_shares_before(call, rank), result.count);
    if (!ompi_data_size(input))
        return;
    if (size > tuned_config.few_ranks && ompi_data_size(input) / (size_t)size <= tuned_config.short_block) {
        ompi_data_t whole = ompi_schedule_items(schedule, input.count, input.type);
        reduce(schedule, input, whole, EVERYONE);
        ompi_schedule_wait(schedule);
        ompi_schedule_copy(schedule, result, ompi_slice(whole, tuned_shares_before(call, rank), result.count));
        return;
    }
    ompi_blocks_t blocks = {.data = ompi_schedule_items(schedule, size * result.count, result.type)};
    blocks.data.count = result.count;
    tuned_gather_directly(schedule, &blocks);
    for (int64_t peer = 0, first = 0; peer < size; first += tuned_share(call, (int)peer++))
        if (peer != rank && tuned_share(call, (int)peer))
            ompi_schedule_send(schedule, ompi_slice(input, first, tuned_share(call, (int)peer)), (int)peer);
    if (result.count) {
        ompi_schedule_copy(schedule, ompi_block(&blocks, rank), own);
        ompi_schedule_wait(schedule);
        combine_locally(schedule, &blocks);
        ompi_schedule_copy(schedule, result, ompi_block(&blocks, size - 1));
    }
}

/* Hillis and Steele: after each round, `sum` covers twice as many of the ranks up to this one. */
void tuned_scan(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    int rank = schedule->team.rank;
    bool inclusive = call->kind == OMPI_SCAN;
    ompi_data_t input = call->send.data, result = call->receive.data;
    if (!ompi_data_size(input))
        return;
    ompi_data_t sum = inclusive ? result : rank ? ompi_schedule_items(schedule, input.count, input.type) : input;
    ompi_data_t theirs = ompi_schedule_items(schedule, rank ? input.count : 0, input.type);
    ompi_schedule_copy(schedule, sum, input);
    for (int64_t distance = 1; distance < schedule->team.size; distance *= 2) {
        if (rank + distance < schedule->team.size)
            ompi_schedule_send(schedule, sum, (int)(rank + distance));
        if (rank < distance)
            continue;
        ompi_data_t earlier = !inclusive && distance == 1 ? result : theirs;
        ompi_schedule_receive(schedule, earlier, (int)(rank - distance));
        ompi_schedule_wait(schedule);
        if (!inclusive && distance > 1)
            ompi_schedule_reduce(schedule, earlier.buffer, result.buffer, result);
        if (inclusive || rank + 2 * distance < schedule->team.size)
            ompi_schedule_reduce(schedule, earlier.buffer, sum.buffer, sum);
    }
}
