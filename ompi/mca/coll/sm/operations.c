/* The collectives that a board does better than messages. Long data goes a panel at a time. */
#include "ompi/mca/coll/sm/board.h"

#include <inttypes.h>

enum {
    TILE_BYTES = 2048,     /* of a reduction's partial results, which stay in the first cache */
    SHARED_WORK = 8 << 10, /* when a rank would read this much, it reduces only its own slice */
    EXCHANGE_MAX = 4 << 10,
    LONG_BCAST = 16 << 10,
};

static OPAL_COLD int mismatch(const board_t *board, int odd, size_t total)
{
    return ompi_fail(MPI_ERR_TRUNCATE,
                     "rank %d gave %" PRIu64 " bytes and this rank %zu, or they called different collectives", odd,
                     board_flag(board, odd, board->meeting)->total, total);
}

static OPAL_ALWAYS_INLINE int meet(board_t *board, size_t total)
{
    int odd = board_meet(board, total);
    return OPAL_LIKELY(odd < 0) ? MPI_SUCCESS : mismatch(board, odd, total);
}

typedef struct {
    const board_t *board;
    opal_kernel_t *kernel;
    size_t item;
    size_t shown;     /* bytes that each rank has on the board */
    const char *mine; /* this rank's, which need not be there */
} inputs_t;

static const char *input_of(const inputs_t *inputs, int rank, size_t offset)
{
    return (rank == inputs->board->rank ? inputs->mine : board_shown(inputs->board, rank, inputs->shown)) + offset;
}

/* Combines `width` leaves into `out`, or points at a leaf that needs no combining. `spare` has a tile for each level.
 */
static const char *combine(const inputs_t *inputs, ompi_tree_t tree, int leaf, int width, size_t offset, size_t count,
                           char *out, char *spare)
{
    int rank = ompi_tree_rank(tree, leaf);
    if (width == 1 && leaf >= tree.pairs)
        return input_of(inputs, rank, offset);
    char *deeper = spare + 2 * (size_t)TILE_BYTES;
    const char *left = width == 1 ? input_of(inputs, rank, offset)
                                  : combine(inputs, tree, leaf, width / 2, offset, count, spare, deeper);
    const char *right =
        width == 1 ? input_of(inputs, rank + 1, offset)
                   : combine(inputs, tree, leaf + width / 2, width / 2, offset, count, spare + TILE_BYTES, deeper);
    inputs->kernel(left, right, out, count);
    return out;
}

static OPAL_NOINLINE void combine_tiles(const inputs_t *inputs, size_t from, size_t to, char *out)
{
    alignas(OPAL_LINE) char spare[2 * 10 * TILE_BYTES];
    ompi_tree_t tree = ompi_tree(inputs->board->size);
    for (size_t at = from; at < to; at += TILE_BYTES)
        combine(inputs, tree, 0, tree.leaves, at, OPAL_MIN(to - at, (size_t)TILE_BYTES) / inputs->item, out + at - from,
                spare);
}

static OPAL_ALWAYS_INLINE void combine_all(const inputs_t *inputs, size_t from, size_t to, char *out)
{
    if (inputs->board->size == 2)
        inputs->kernel(input_of(inputs, 0, from), input_of(inputs, 1, from), out, (to - from) / inputs->item);
    else
        combine_tiles(inputs, from, to, out);
}

/* Each rank combines one slice of the panel, and shows it at a second meeting. `result` is NULL where none is wanted.
 */
static int reduce_panel(board_t *board, const inputs_t *inputs, char *result, size_t total)
{
    size_t size = inputs->shown,
           slice = OPAL_ROUND_UP((size + (size_t)board->size - 1) / (size_t)board->size, OPAL_LINE);
    size_t from = OPAL_MIN((size_t)board->rank * slice, size), to = OPAL_MIN(from + slice, size);
    char *panel = board_to_show(board, size);
    memcpy(panel, inputs->mine, from);
    memcpy(panel + to, inputs->mine + to, size - to);
    int rc = meet(board, total);
    if (rc != MPI_SUCCESS)
        return rc;
    char *combined = board_to_show(board, size) + from;
    combine_all(inputs, from, to, combined);
    if (result)
        memcpy(result + from, combined, to - from);
    rc = meet(board, total);
    for (int rank = 0; result && (size_t)rank * slice < size; rank++) {
        size_t at = (size_t)rank * slice;
        if (rank != board->rank)
            memcpy(result + at, board_shown(board, rank, size) + at, OPAL_MIN(slice, size - at));
    }
    return rc;
}

static OPAL_NOINLINE int reduce_by_panels(board_t *board, inputs_t inputs, char *result, size_t total)
{
    const char *input = inputs.mine;
    int rc = MPI_SUCCESS;
    for (size_t at = 0; at < total && rc == MPI_SUCCESS; at += BOARD_PANEL_BYTES) {
        inputs.shown = OPAL_MIN(total - at, (size_t)BOARD_PANEL_BYTES);
        inputs.mine = input + at;
        rc = reduce_panel(board, &inputs, result ? result + at : NULL, total);
    }
    return rc;
}

/* A short reduction to a root is left to messages, whose senders need not wait. */
static OPAL_ALWAYS_INLINE bool reduce(board_t *board, const ompi_coll_t *call, int *rc)
{
    ompi_data_t input = call->send.data;
    size_t total = ompi_data_size(input);
    inputs_t inputs = {board, ompi_op_kernel(call->op, input.type), (size_t)input.type->shape.size, total,
                       input.buffer};
    if (!inputs.kernel || !input.type->dense || !total)
        return false;
    if (total > BOARD_FLAG_BYTES && total * (size_t)(board->size - 1) >= SHARED_WORK) {
        if (call->kind == OMPI_REDUCE && (total < LONG_BCAST || board->size == 2))
            return false;
        bool wanted = call->kind == OMPI_ALLREDUCE || call->root == board->rank;
        *rc = reduce_by_panels(board, inputs, wanted ? call->receive.data.buffer : NULL, total);
        return true;
    }
    if (call->kind == OMPI_REDUCE)
        return false;
    opal_copy(board_to_show(board, total), input.buffer, total);
    if (OPAL_LIKELY((*rc = meet(board, total)) == MPI_SUCCESS))
        combine_all(&inputs, 0, total, call->receive.data.buffer);
    return true;
}

/* The root writes each panel once, for all readers, while they read the one before. */
static OPAL_NOINLINE bool bcast(board_t *board, const ompi_coll_t *call, int *rc)
{
    opal_cursor_t data = ompi_cursor(call->receive.data);
    if (board->size == 2 || data.size < LONG_BCAST)
        return false;
    *rc = MPI_SUCCESS;
    for (size_t at = 0; at < data.size && *rc == MPI_SUCCESS; at += BOARD_PANEL_BYTES) {
        size_t size = OPAL_MIN(data.size - at, (size_t)BOARD_PANEL_BYTES);
        if (board->rank == call->root)
            opal_pack(&data, at, board_to_show(board, size), size);
        if ((*rc = meet(board, data.size)) == MPI_SUCCESS && board->rank != call->root)
            opal_unpack(&data, at, board_shown(board, call->root, size), size);
    }
    return true;
}

/* An allgather shows one block, and an all-to-all one for each rank. */
static OPAL_NOINLINE bool exchange(board_t *board, const ompi_coll_t *call, int *rc)
{
    bool each = call->kind == OMPI_ALLTOALL;
    size_t block = call->varied ? 0 : ompi_data_size(call->receive.data),
           shown = each ? (size_t)board->size * block : block;
    if (!block || block > EXCHANGE_MAX || shown > BOARD_PANEL_BYTES)
        return false;
    ompi_data_t input = call->send.data, result = call->receive.data;
    input.count *= each ? board->size : 1;
    result.count *= board->size;
    opal_cursor_t from = ompi_cursor(input), to = ompi_cursor(result);
    opal_pack(&from, 0, board_to_show(board, shown), OPAL_MIN(shown, from.size));
    if ((*rc = meet(board, shown)) == MPI_SUCCESS && from.size > shown)
        *rc = ompi_fail(MPI_ERR_TRUNCATE, "this rank sends %zu bytes where its arguments allow for %zu", from.size,
                        shown);
    for (int rank = 0; *rc == MPI_SUCCESS && rank < board->size; rank++)
        opal_unpack(&to, (size_t)rank * block,
                    board_shown(board, rank, shown) + (each ? (size_t)board->rank * block : 0), block);
    return true;
}

bool board_run(board_t *board, const ompi_coll_t *call, int *rc)
{
    switch (call->kind) {
    case OMPI_BARRIER:
        *rc = meet(board, 0);
        return true;
    case OMPI_ALLREDUCE:
    case OMPI_REDUCE:
        return reduce(board, call, rc);
    case OMPI_BCAST:
        return bcast(board, call, rc);
    case OMPI_ALLGATHER:
    case OMPI_ALLTOALL:
        return exchange(board, call, rc);
    default:
        return false;
    }
}
