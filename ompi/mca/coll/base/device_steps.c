/*
 * Copies and reductions of device memory, as external steps. A reduction goes piece by piece:
 *
 *   the operands --staging--> [a piece of each in host memory] --the operation--> [a piece] --staging--> the result
 *
 * The device reads the next pieces and writes the earlier ones meanwhile. The operation works on each item by itself,
 * so the result has the same bits as in host memory. An operand in host memory is used where it lies.
 */
#include "ompi/mca/coll/base/device_steps.h"

typedef struct {
    ompi_external_t external;
    opal_buffer_t to, from;
    ompi_datatype_t *to_type, *from_type;
    opal_device_copy_t copy;
} copy_step_t;

static void on_copied(opal_device_copy_t *copy, const char *failure)
{
    copy_step_t *step = OPAL_CONTAINER_OF(copy, copy_step_t, copy);
    int rc = failure ? ompi_fail(MPI_ERR_BUFFER, "%s", failure) : ompi_check_own_block(step->from.size, step->to.size);
    ompi_external_finish(&step->external, rc);
}

static void start_copy(ompi_external_t *external)
{
    copy_step_t *step = OPAL_CONTAINER_OF(external, copy_step_t, external);
    if (external->schedule->lacks_data)
        ompi_external_finish(external, MPI_SUCCESS);
    else
        opal_device_copy_start(&step->copy, external->schedule->request.vci, &step->to, &step->from, on_copied);
}

static void release_copy(ompi_external_t *external)
{
    copy_step_t *step = OPAL_CONTAINER_OF(external, copy_step_t, external);
    ompi_datatype_release(step->to_type);
    ompi_datatype_release(step->from_type);
    free(step);
}

static ompi_external_t *new_copy(ompi_data_t to, opal_memory_kind_t to_kind, ompi_data_t from,
                                 opal_memory_kind_t from_kind)
{
    copy_step_t *step = opal_alloc(1, sizeof *step);
    step->external = (ompi_external_t){.start = start_copy, .release = release_copy};
    step->to = ompi_data_buffer(to);
    step->to.kind = to_kind;
    step->to_type = ompi_retain(to.type);
    step->from = ompi_data_buffer(from);
    step->from.kind = from_kind;
    step->from_type = ompi_retain(from.type);
    return &step->external;
}

void ompi_schedule_device_copy(ompi_schedule_t *schedule, ompi_data_t to, ompi_data_t from, bool to_device)
{
    opal_memory_kind_t to_kind = to_device ? OPAL_MEMORY_DEVICE : OPAL_MEMORY_HOST;
    opal_memory_kind_t from_kind = to_device ? OPAL_MEMORY_HOST : OPAL_MEMORY_DEVICE;
    ompi_schedule_external(schedule, new_copy(to, to_kind, from, from_kind));
}

enum { LEFT, RIGHT, RESULT, OPERANDS };

typedef struct {
    ompi_data_t data;
    opal_buffer_t buffer;
    void *piece;             /* For device memory: where the items of the current piece lie on the host. */
    opal_staging_t *staging; /* It is open while the step runs, for device memory. */
    size_t moved;            /* The packed bytes that it has given or taken. */
} operand_t;

typedef struct {
    ompi_external_t external;
    operand_t operands[OPERANDS];
    int64_t piece_items;
    opal_progress_callback_t progress;

    int64_t first;     /* The first item of the current piece. */
    bool is_reduced;   /* The piece's result is on the host. */
    ompi_step_t piece; /* The reduction of that piece, for the schedule to apply a user's operation. */
} reduction_step_t;

static int64_t items_in_piece(const reduction_step_t *step)
{
    return OPAL_MIN(step->piece_items, step->operands[RESULT].data.count - step->first);
}

/* The current piece of an operand, in host memory. */
static ompi_data_t piece_of(const reduction_step_t *step, int index)
{
    const operand_t *operand = &step->operands[index];
    if (operand->staging)
        return (ompi_data_t){operand->piece, items_in_piece(step), operand->data.type};
    return ompi_slice(operand->data, step->first, items_in_piece(step));
}

/* Reads or writes what it can of an operand's current piece, and returns whether that was all. */
static bool move_piece(reduction_step_t *step, int index)
{
    operand_t *operand = &step->operands[index];
    if (!operand->staging)
        return true;

    opal_buffer_t piece = ompi_data_buffer(piece_of(step, index));
    size_t offset = operand->moved - (size_t)(step->first * operand->data.type->map.size);
    size_t rest = piece.size - offset;
    size_t moved = index == RESULT ? opal_staging_write(operand->staging, &piece, offset, rest)
                                   : opal_staging_take(operand->staging, operand->moved, &piece, offset, rest);
    operand->moved += moved;
    return moved == rest;
}

static void reduce_piece(reduction_step_t *step)
{
    ompi_schedule_t *schedule = step->external.schedule;
    ompi_data_t left = piece_of(step, LEFT);
    ompi_data_t right = piece_of(step, RIGHT);
    ompi_data_t result = piece_of(step, RESULT);
    step->is_reduced = true;
    if (!schedule->op->callback.function) {
        ompi_op_apply(schedule->op, &left, &right, &result);
        return;
    }

    step->piece = (ompi_step_t){.kind = OMPI_STEP_REDUCE, .data = result, .left = left.buffer, .right = right.buffer};
    opal_progress_unregister(&step->progress);
    schedule->user_op_step = &step->piece;
    schedule->after_user_op = &step->progress;
    opal_callback_defer(&schedule->user_op);
}

/* Takes one turn, so that the transports are polled between two pieces. Returns whether it got anything done. */
static bool advance_piece(reduction_step_t *step)
{
    if (step->is_reduced) {
        if (!move_piece(step, RESULT))
            return false;
        step->first += items_in_piece(step);
        step->is_reduced = false;
        return true;
    }

    bool has_left = move_piece(step, LEFT);
    bool has_right = move_piece(step, RIGHT);
    if (has_left && has_right)
        reduce_piece(step);
    return has_left && has_right;
}

static bool has_failed(const reduction_step_t *step)
{
    for (int i = 0; i < OPERANDS; i++)
        if (step->operands[i].staging && opal_staging_failure(step->operands[i].staging))
            return true;
    return false;
}

static void finish_reduction(reduction_step_t *step)
{
    int rc = MPI_SUCCESS;
    for (int i = 0; i < OPERANDS; i++) {
        const char *failure = step->operands[i].staging ? opal_staging_close(step->operands[i].staging) : NULL;
        if (failure)
            rc = ompi_fail(MPI_ERR_BUFFER, "%s", failure);
    }
    opal_progress_unregister(&step->progress);
    ompi_external_finish(&step->external, rc);
}

static bool poll_reduction(opal_progress_callback_t *progress, bool armed OPAL_UNUSED)
{
    reduction_step_t *step = OPAL_CONTAINER_OF(progress, reduction_step_t, progress);
    opal_staging_t *writer = step->operands[RESULT].staging;
    if (!has_failed(step)) {
        if (items_in_piece(step) > 0)
            return advance_piece(step);
        if (writer && !opal_staging_is_idle(writer))
            return false;
    }
    finish_reduction(step);
    return true;
}

static void start_reduction(ompi_external_t *external)
{
    reduction_step_t *step = OPAL_CONTAINER_OF(external, reduction_step_t, external);
    if (external->schedule->lacks_data) {
        ompi_external_finish(external, MPI_SUCCESS);
        return;
    }

    step->first = 0;
    step->is_reduced = false;
    for (int i = 0; i < OPERANDS; i++) {
        operand_t *operand = &step->operands[i];
        operand->moved = 0;
        if (operand->buffer.kind == OPAL_MEMORY_DEVICE)
            operand->staging = opal_staging_open(&operand->buffer, 0, operand->buffer.size, i == RESULT);
    }
    opal_progress_register(external->schedule->request.vci, &step->progress);
}

static void release_reduction(ompi_external_t *external)
{
    free(OPAL_CONTAINER_OF(external, reduction_step_t, external));
}

/* A schedule does one reduction at a time, and all have one datatype. So they share this scratch buffer. */
static ompi_data_t allocate_piece(ompi_schedule_t *schedule, ompi_datatype_t *type)
{
    int64_t item_bytes = OPAL_MAX(type->map.size, llabs(ompi_extent(type)));
    return ompi_schedule_items(schedule, OPAL_MAX(OPAL_STAGING_CHUNK_BYTES / item_bytes, 1), type);
}

/* Returns NULL if all operands are in host memory. The schedule's step goes on holding the datatype. */
static ompi_external_t *adapt_reduction(ompi_schedule_t *schedule, const ompi_step_t *original,
                                        ompi_data_t pieces[OPERANDS])
{
    reduction_step_t step = {.external = {.start = start_reduction, .release = release_reduction},
                             .progress.poll = poll_reduction};
    void *addresses[OPERANDS] = {original->left, original->right, original->data.buffer};
    for (int i = 0; i < OPERANDS; i++) {
        operand_t *operand = &step.operands[i];
        operand->data = (ompi_data_t){addresses[i], original->data.count, original->data.type};
        operand->buffer = ompi_program_buffer(operand->data, NULL);
        if (operand->buffer.kind == OPAL_MEMORY_HOST)
            continue;

        if (!pieces[i].type)
            pieces[i] = allocate_piece(schedule, operand->data.type);
        opal_assert(pieces[i].type == operand->data.type);
        operand->piece = pieces[i].buffer;
        step.piece_items = pieces[i].count;
    }
    if (step.piece_items == 0)
        return NULL;

    reduction_step_t *kept = opal_alloc(1, sizeof *kept);
    *kept = step;
    return &kept->external;
}

/* Returns NULL if both sides are in host memory. */
static ompi_external_t *adapt_copy(const ompi_step_t *original)
{
    opal_memory_kind_t to_kind = ompi_data_kind(original->data);
    opal_memory_kind_t from_kind = ompi_data_kind(original->from);
    if (to_kind == OPAL_MEMORY_HOST && from_kind == OPAL_MEMORY_HOST)
        return NULL;

    /* The schedule releases the source's datatype only for a step that is still a copy. */
    ompi_external_t *external = new_copy(original->data, to_kind, original->from, from_kind);
    ompi_datatype_release(original->from.type);
    return external;
}

void ompi_schedule_adapt_to_device(ompi_schedule_t *schedule)
{
    ompi_data_t pieces[OPERANDS] = {0};
    for (ompi_step_t *step = schedule->steps; step < schedule->steps + schedule->count; step++) {
        ompi_external_t *external = NULL;
        if (step->kind == OMPI_STEP_COPY)
            external = adapt_copy(step);
        else if (step->kind == OMPI_STEP_REDUCE)
            external = adapt_reduction(schedule, step, pieces);
        if (external)
            ompi_schedule_replace(schedule, step, external);
    }
}
