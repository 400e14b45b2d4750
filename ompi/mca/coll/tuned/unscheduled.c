/*
 * Does short blocking collectives within a node straight on the pml. Building and running a schedule takes as long
 * there as the message itself.
 *
 * Each function sends just the messages of the default algorithm in its collective's file, and combines in the same
 * order. So each rank decides by itself, and another may do the same call with a schedule. A rank's sends and receives
 * block in turn, which cannot deadlock even if no send is buffered, since the messages form no cycle.
 */
#include "ompi/mca/coll/tuned/binomial.h"
#include "ompi/mca/coll/tuned/reduction.h"
#include "ompi/mca/pml/pml.h"

/* One rank's way through a call. As in a schedule, it goes on after an error, so that its peers are not left waiting.
 */
typedef struct {
    const ompi_coll_t *call;
    ompi_comm_t *comm;
    int tag;
    int error;       /* The latest, since that is the one whose description the thread has. */
    bool lacks_data; /* It sends errors from now on, so that no rank which depends on it returns a wrong result. */
} run_t;

/* Room for the items of a short vector, whose type is dense and predefined. */
typedef struct {
    alignas(OPAL_CACHE_LINE) char bytes[OMPI_COLL_SHORT_BYTES];
} scratch_t;

static OPAL_ALWAYS_INLINE void note_outcome(run_t *run, int rc)
{
    if (OPAL_LIKELY(rc == MPI_SUCCESS))
        return;
    run->error = rc;
    if (rc != MPI_ERR_TRUNCATE)
        run->lacks_data = true;
}

static OPAL_COLD int send_error(const run_t *run, int peer)
{
    opal_lock(&run->comm->vci->lock);
    ompi_request_t *request = ompi_pml.error_request(peer, run->tag, run->comm);
    ompi_request_start(request);
    opal_unlock(&run->comm->vci->lock);
    return ompi_request_await(request, NULL);
}

static OPAL_ALWAYS_INLINE void send(run_t *run, ompi_data_t data, int peer)
{
    if (OPAL_UNLIKELY(run->lacks_data))
        note_outcome(run, send_error(run, peer));
    else
        note_outcome(run, ompi_pml.send(data.buffer, data.count, data.type, peer, run->tag, run->comm));
}

static OPAL_ALWAYS_INLINE void receive(run_t *run, ompi_data_t data, int peer)
{
    note_outcome(run, ompi_pml.recv(data.buffer, data.count, data.type, peer, run->tag, run->comm, NULL));
}

static void copy_own_block(run_t *run, ompi_data_t to, ompi_data_t from)
{
    size_t size = ompi_data_size(from);
    if (size == 0 || ompi_is_same_data(to, from))
        return;
    ompi_data_copy(to, from);
    note_outcome(run, ompi_check_own_block(size, ompi_data_size(to)));
}

static OPAL_ALWAYS_INLINE void combine(const run_t *run, ompi_data_t left, ompi_data_t right, ompi_data_t out)
{
    if (OPAL_LIKELY(!run->lacks_data))
        ompi_op_apply(run->call->op, &left, &right, &out);
}

static OPAL_ALWAYS_INLINE int rank_after(const ompi_comm_t *comm, int64_t distance)
{
    return tuned_wrap(comm->rank + distance, comm->size);
}

static void bcast_binomial(run_t *run)
{
    ompi_data_t data = run->call->receive.data;
    tuned_node_t node = tuned_node_at(rank_after(run->comm, -run->call->root), run->comm->size);
    if (node.relative != 0)
        receive(run, data, rank_after(run->comm, -node.span));

    for (int64_t span = node.span / 2; span > 0; span /= 2)
        if (node.relative + span < node.end)
            send(run, data, rank_after(run->comm, span));
}

/* Returns the new partial result, which is `result`. */
static OPAL_ALWAYS_INLINE ompi_data_t receive_and_combine(run_t *run, int peer, ompi_data_t partial, ompi_data_t result)
{
    scratch_t incoming;
    ompi_data_t theirs = {incoming.bytes, partial.count, partial.type};
    receive(run, theirs, peer);
    if (run->comm->rank < peer)
        combine(run, partial, theirs, result);
    else
        combine(run, theirs, partial, result);
    return result;
}

static void reduce_binomial(run_t *run)
{
    int rank = run->comm->rank;
    int root = run->call->root;
    ompi_tree_t tree = ompi_tree(run->comm->size);
    int leaf = ompi_tree_leaf(tree, rank);
    ompi_data_t partial = run->call->send.data;
    if (rank != tuned_rank_of_leaf(tree, leaf, root)) {
        send(run, partial, rank ^ 1);
        return;
    }

    scratch_t scratch;
    ompi_data_t result = {rank == root ? run->call->receive.data.buffer : scratch.bytes, partial.count, partial.type};
    if (leaf < tree.pairs)
        partial = receive_and_combine(run, rank ^ 1, partial, result);

    int bits_unlike_root = leaf ^ ompi_tree_leaf(tree, root);
    for (int bit = 1; bit < tree.leaves; bit *= 2) {
        int partner = tuned_rank_of_leaf(tree, leaf ^ bit, root);
        if (bits_unlike_root & bit) {
            send(run, partial, partner);
            return;
        }
        partial = receive_and_combine(run, partner, partial, result);
    }
}

static void scan_recursive_doubling(run_t *run)
{
    int rank = run->comm->rank;
    int size = run->comm->size;
    bool is_inclusive = run->call->kind == OMPI_SCAN;
    ompi_data_t input = run->call->send.data;
    ompi_data_t result = run->call->receive.data;

    scratch_t own, incoming;
    ompi_data_t sum = is_inclusive ? result : (ompi_data_t){own.bytes, input.count, input.type};
    copy_own_block(run, sum, input);

    for (int64_t distance = 1; distance < size; distance *= 2) {
        if (rank + distance < size)
            send(run, sum, (int)(rank + distance));
        if (rank < distance)
            continue;

        bool starts_result = !is_inclusive && distance == 1;
        ompi_data_t earlier = starts_result ? result : (ompi_data_t){incoming.bytes, input.count, input.type};
        receive(run, earlier, (int)(rank - distance));
        if (!is_inclusive && !starts_result)
            combine(run, earlier, result, result);
        if (is_inclusive || rank + 2 * distance < size)
            combine(run, earlier, sum, sum);
    }
}

static void gather_linear(run_t *run)
{
    const ompi_coll_t *call = run->call;
    if (run->comm->rank != call->root) {
        if (ompi_data_size(call->send.data) > 0)
            send(run, call->send.data, call->root);
        return;
    }

    copy_own_block(run, ompi_block(&call->receive, call->root), call->send.data);
    for (int peer = 0; peer < run->comm->size; peer++) {
        ompi_data_t block = ompi_block(&call->receive, peer);
        if (peer != call->root && ompi_data_size(block) > 0)
            receive(run, block, peer);
    }
}

static void scatter_linear(run_t *run)
{
    const ompi_coll_t *call = run->call;
    if (run->comm->rank != call->root) {
        if (ompi_data_size(call->receive.data) > 0)
            receive(run, call->receive.data, call->root);
        return;
    }

    for (int peer = 0; peer < run->comm->size; peer++) {
        ompi_data_t block = ompi_block(&call->send, peer);
        if (peer != call->root && ompi_data_size(block) > 0)
            send(run, block, peer);
    }
    copy_own_block(run, call->receive.data, ompi_block(&call->send, call->root));
}

/* The sends do not block here, because every rank both sends and receives. */
static void exchange_linear(run_t *run, const ompi_coll_t *call)
{
    ompi_comm_t *comm = run->comm;
    ompi_request_t *sends[OMPI_COLL_FEW_RANKS];
    for (int distance = 1; distance < comm->size; distance++) {
        int peer = rank_after(comm, distance);
        ompi_data_t block = tuned_block_for(call, peer);
        sends[distance] = &ompi_request_done;
        if (ompi_data_size(block) > 0)
            ompi_pml.isend(block.buffer, block.count, block.type, peer, run->tag, comm, &sends[distance]);
    }

    copy_own_block(run, ompi_block(&call->receive, comm->rank), tuned_block_for(call, comm->rank));
    for (int distance = 1; distance < comm->size; distance++) {
        int peer = rank_after(comm, -distance);
        ompi_data_t block = ompi_block(&call->receive, peer);
        if (ompi_data_size(block) > 0)
            receive(run, block, peer);
    }

    for (int distance = 1; distance < comm->size; distance++)
        if (sends[distance] != &ompi_request_done)
            note_outcome(run, ompi_request_await(sends[distance], NULL));
}

static void exchange_blocks(run_t *run)
{
    exchange_linear(run, run->call);
}

static void reduce_scatter_linear(run_t *run)
{
    const ompi_coll_t *call = run->call;
    int size = run->comm->size;
    int64_t displacements[OMPI_COLL_FEW_RANKS] = {0};
    for (int rank = 1; rank < size; rank++)
        displacements[rank] = displacements[rank - 1] + ompi_count_at(call->send.varying->counts, rank - 1);

    scratch_t scratch;
    ompi_data_t result = call->receive.data;
    ompi_varying_t division = {call->send.varying->counts, OMPI_COUNTS(displacements), NULL};
    ompi_blocks_t inputs = {call->send.data, &division};
    ompi_blocks_t received = {{scratch.bytes, result.count, result.type}, NULL};
    exchange_linear(run, &(ompi_coll_t){.kind = OMPI_ALLTOALL, .send = inputs, .receive = received});
    if (result.count > 0 && !run->lacks_data)
        ompi_reduce_blocks(call->op, &received, size, result);
}

/* Which calls are done here. */

static OPAL_ALWAYS_INLINE bool is_short(ompi_data_t data)
{
    return ompi_data_size(data) <= OMPI_COLL_SHORT_BYTES;
}

static bool are_all_short(const ompi_blocks_t *blocks, int size)
{
    for (int rank = 0; rank < (blocks->varying ? size : 1); rank++)
        if (!is_short(ompi_block(blocks, rank)))
            return false;
    return true;
}

static OPAL_ALWAYS_INLINE bool fits_scratch(ompi_data_t vector, int copies)
{
    return vector.type->dense && vector.type->permanent &&
           ompi_data_size(vector) <= OMPI_COLL_SHORT_BYTES / (size_t)copies;
}

/* Every rank's block counts, since the planner cuts all of them into segments if one is long. */
static bool all_results_fit_scratch(const ompi_coll_t *call, int size)
{
    ompi_data_t result = call->receive.data;
    for (int rank = 0; rank < size; rank++) {
        result.count = ompi_count_at(call->send.varying->counts, rank);
        if (!fits_scratch(result, size))
            return false;
    }
    return true;
}

typedef void algorithm_t(run_t *run);

/* Returns NULL unless the call is short, and its planner would choose the algorithm that is here. */
static OPAL_ALWAYS_INLINE algorithm_t *choose(const ompi_coll_t *call)
{
    int size = call->comm->size;
    bool is_root = call->comm->rank == call->root;
    bool is_linear = call->varied || size <= tuned_config.few_ranks;
    bool suits_exchange = call->varied && size <= OPAL_MIN(tuned_config.few_ranks, OMPI_COLL_FEW_RANKS);

    switch (call->kind) {
    case OMPI_BCAST:
        return is_short(call->receive.data) ? bcast_binomial : NULL;
    case OMPI_REDUCE:
        return fits_scratch(call->send.data, 1) ? reduce_binomial : NULL;
    case OMPI_SCAN:
    case OMPI_EXSCAN:
        return fits_scratch(call->send.data, 1) ? scan_recursive_doubling : NULL;
    case OMPI_GATHER:
        return is_linear && (!is_root || are_all_short(&call->receive, size)) ? gather_linear : NULL;
    case OMPI_SCATTER:
        return is_linear && (!is_root || are_all_short(&call->send, size)) ? scatter_linear : NULL;
    case OMPI_ALLGATHER:
    case OMPI_ALLTOALL:
        return suits_exchange && !call->in_place && are_all_short(&call->receive, size) ? exchange_blocks : NULL;
    case OMPI_REDUCE_SCATTER:
        return suits_exchange && all_results_fit_scratch(call, size) ? reduce_scatter_linear : NULL;
    default:
        return NULL;
    }
}

/* A communicator's state is the address of one of these. */
static char suitable, unsuitable;

static OPAL_NOINLINE void *judge(const ompi_comm_t *comm)
{
    bool is_within_node = !comm->remote_group && ompi_coll_is_within_node(comm);
    bool has_default_algorithms = tuned_config.long_vector > OMPI_COLL_SHORT_BYTES &&
                                  tuned_config.long_bcast > OMPI_COLL_SHORT_BYTES && !tuned_forces_any();
    return is_within_node && has_default_algorithms && comm->size > 1 ? &suitable : &unsuitable;
}

bool tuned_run_unscheduled(const ompi_coll_t *call, void **state, int *rc)
{
    if (OPAL_UNLIKELY(!*state))
        *state = judge(call->comm);
    algorithm_t *algorithm = *state == &suitable ? choose(call) : NULL;
    if (!algorithm)
        return false;

    run_t run = {call, call->comm, ompi_blocking_tag(call->comm), MPI_SUCCESS, false};
    algorithm(&run);
    *rc = run.error;
    return true;
}
