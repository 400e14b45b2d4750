/*
 * Finds buffers that overlap, where at least one of them is written.
 *
 * - The contiguous blocks of one operation's buffers are sorted by address, so one pass compares them all.
 * - The blocks of pending operations are kept in two search trees, for sends and for receives, in which each new
 *   operation looks for its own. Pending one-sided operations are not kept, since a program may fetch into one variable
 *   many times and ignore it.
 */
#include "ompi/diagnostics/checker.h"

#include "ompi/diagnostics/internal.h"
#include "ompi/diagnostics/report.h"
#include "opal/datatype/blocks.h"
#include "orte/util/array.h"

#include <search.h>

enum { CHECKED_BLOCKS_MAX = 4096 }; /* of one operand */

typedef struct ompi_buffer_block {
    const char *start, *end;
    ompi_operation_t *operation;
    const ompi_operand_t *operand;
    bool is_written;
    bool is_in_tree;
} block_t;

typedef struct {
    ompi_operation_t *operation;
    const ompi_operand_t *operand;
    int blocks_left;
} collection_t;

/* Trees of tsearch, by whether their blocks are written. Blocks in one tree never overlap. The mutex guards them. */
static void *pending_blocks[2];

static bool collect_block(char *start, size_t length, void *context)
{
    collection_t *collection = context;
    ompi_operation_t *operation = collection->operation;
    if (length) {
        operation->blocks = orte_array_make_room(operation->blocks, operation->block_count, sizeof(block_t));
        operation->blocks[operation->block_count] = (block_t){.start = start,
                                                              .end = opal_displace(start, (int64_t)length),
                                                              .operation = operation,
                                                              .operand = collection->operand,
                                                              .is_written = collection->operand->use & OMPI_WRITTEN};
        operation->block_count++;
    }
    collection->blocks_left--;
    return collection->blocks_left > 0;
}

static int by_start(const void *left, const void *right)
{
    const block_t *a = left;
    const block_t *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* Blocks that overlap compare as equal. */
static int by_range(const void *left, const void *right)
{
    const block_t *a = left;
    const block_t *b = right;
    if (a->end <= b->start)
        return -1;
    return b->end <= a->start ? 1 : 0;
}

static void collect_sorted_blocks(ompi_operation_t *operation)
{
    for (int i = 0; i < operation->operand_count; i++) {
        collection_t collection = {operation, &operation->operands[i], CHECKED_BLOCKS_MAX};
        opal_buffer_t buffer = ompi_data_buffer(collection.operand->data);
        opal_buffer_each_block(&buffer, collect_block, &collection);
    }
    if (operation->block_count > 1)
        qsort(operation->blocks, (size_t)operation->block_count, sizeof(block_t), by_start);
}

/* An operation that was not intercepted has neither a name nor a location until a report needs them. */
static const char *location_text(ompi_operation_t *operation)
{
    if (!operation->location)
        operation->location = ompi_source_location_of_caller(&operation->name);
    return ompi_source_location_text(operation->location);
}

static void report_own_overlap(const block_t *a, const block_t *b)
{
    const char *what = "its input and its output overlap; they must be separate buffers";
    if (a->operand == b->operand)
        what = "its datatype puts two elements of the receive buffer in the same place";
    else if (a->is_written && b->is_written)
        what = "the blocks that it receives from different ranks overlap";
    else if (a->operation->kind == OMPI_CALL_COLLECTIVE)
        what = "its send and receive buffers overlap; use separate buffers, or MPI_IN_PLACE";

    const char *where = location_text(a->operation);
    ompi_report_diagnostic(OMPI_SEVERITY_MISTAKE, a->operation->location, "buffers overlap in %s at %s: %s",
                           a->operation->name, where, what);
}

static bool find_own_overlap(const ompi_operation_t *operation)
{
    const block_t *furthest[2] = {NULL, NULL}; /* the block so far that ends last, by whether it is written */
    for (int i = 0; i < operation->block_count; i++) {
        const block_t *block = &operation->blocks[i];
        for (int is_written = !block->is_written; is_written <= 1; is_written++) {
            if (furthest[is_written] && furthest[is_written]->end > block->start) {
                report_own_overlap(furthest[is_written], block);
                return true;
            }
        }
        if (!furthest[block->is_written] || furthest[block->is_written]->end < block->end)
            furthest[block->is_written] = block;
    }
    return false;
}

/* The caller holds the mutex. */
static const block_t *find_pending_block(const block_t *block)
{
    block_t *const *found = tfind(block, &pending_blocks[true], by_range);
    if (!found && block->is_written)
        found = tfind(block, &pending_blocks[false], by_range);
    return found ? *found : NULL;
}

/*
 * A blocking send from the buffer of a receive that no message has matched yet gets only a note. The standard forbids
 * it, but it is safe if the message is the answer to that send, and BLACS relies on this. Returns whether it is a
 * mistake.
 */
static bool find_pending_overlap(ompi_operation_t *operation, bool is_blocking)
{
    const block_t *own = NULL;
    const block_t *found = NULL;

    pthread_mutex_lock(&ompi_diagnostics_mutex);
    for (int i = 0; i < operation->block_count && !found; i++) {
        own = &operation->blocks[i];
        found = find_pending_block(own);
    }
    if (!found) {
        pthread_mutex_unlock(&ompi_diagnostics_mutex);
        return false;
    }

    /* These are copied, since another thread may end that operation. */
    const char *other_name = found->operation->name;
    ompi_source_location_t *other_location = found->operation->location;
    bool both_are_written = own->is_written && found->is_written;
    bool is_mistake = own->is_written || !is_blocking || found->operation->stage != OMPI_RECEIVE_POSTED;
    if (is_mistake)
        found->operation->has_bad_buffer = true;
    pthread_mutex_unlock(&ompi_diagnostics_mutex);

    /* A request that is never completed collides with every later use of its memory, so it is reported only once. */
    const char *where = location_text(operation);
    ompi_report_diagnostic(is_mistake ? OMPI_SEVERITY_MISTAKE : OMPI_SEVERITY_NOTE,
                           is_mistake ? other_location : operation->location,
                           "%s overlap: that of %s at %s, and that of the pending %s at %s",
                           both_are_written ? "receive buffers" : "a send buffer and a receive buffer", operation->name,
                           where, other_name, ompi_source_location_text(other_location));
    return is_mistake;
}

/* Sends may share their data. Only the first of them then has its block in the tree. */
static void add_pending_blocks(ompi_operation_t *operation)
{
    pthread_mutex_lock(&ompi_diagnostics_mutex);
    for (int i = 0; i < operation->block_count; i++) {
        block_t *block = &operation->blocks[i];
        block_t *const *node = tsearch(block, &pending_blocks[block->is_written], by_range);
        block->is_in_tree = node && *node == block;
    }
    pthread_mutex_unlock(&ompi_diagnostics_mutex);
}

bool ompi_check_overlap_at_begin(ompi_operation_t *operation, bool is_blocking)
{
    collect_sorted_blocks(operation);
    if (find_own_overlap(operation) || find_pending_overlap(operation, is_blocking))
        return true;

    /* A blocking operation ends before this thread can begin another. */
    if (!is_blocking && operation->kind != OMPI_CALL_ACCESS)
        add_pending_blocks(operation);
    return false;
}

void ompi_check_overlap_at_end(ompi_operation_t *operation)
{
    pthread_mutex_lock(&ompi_diagnostics_mutex);
    for (int i = 0; i < operation->block_count; i++) {
        const block_t *block = &operation->blocks[i];
        if (block->is_in_tree)
            tdelete(block, &pending_blocks[block->is_written], by_range);
    }
    pthread_mutex_unlock(&ompi_diagnostics_mutex);

    free(operation->blocks);
    operation->blocks = NULL;
    operation->block_count = 0;
}

void ompi_check_packing(ompi_data_t to, ompi_data_t from)
{
    ompi_operand_t operands[] = {{.use = OMPI_WRITTEN, .data = to}, {.use = OMPI_READ, .data = from}};
    ompi_operation_t packing = {.operands = operands, .operand_count = OPAL_COUNT_OF(operands)};
    ompi_check_overlap_at_begin(&packing, true);
    ompi_check_overlap_at_end(&packing);
}
