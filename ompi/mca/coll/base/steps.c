/* The parts of building a schedule that are not inline: its list of steps, and its scratch buffers. */
#include "ompi/mca/coll/schedule.h"

#include "ompi/datatype/device.h"

enum {
    FIRST_CAPACITY = 16,    /* Steps. */
    SCRATCH_ALIGNMENT = 16, /* It suits every C type. */
};

void ompi_schedule_grow(ompi_schedule_t *schedule)
{
    schedule->capacity = 2 * schedule->capacity + FIRST_CAPACITY;
    schedule->steps = opal_realloc(schedule->steps, schedule->capacity, sizeof *schedule->steps);
}

static bool are_same_bytes(ompi_data_t left, ompi_data_t right)
{
    if (left.type != ompi_predefined_type(MPI_BYTE) && right.type != ompi_predefined_type(MPI_BYTE))
        return false;
    opal_buffer_t one = ompi_data_buffer(left);
    opal_buffer_t other = ompi_data_buffer(right);
    return opal_buffer_is_plain(&one) && opal_buffer_is_plain(&other) && one.size == other.size &&
           opal_buffer_at(&one, 0) == opal_buffer_at(&other, 0);
}

void ompi_schedule_copy(ompi_schedule_t *schedule, ompi_data_t to, ompi_data_t from)
{
    if (ompi_data_size(from) == 0)
        return;
    if (ompi_is_same_data(to, from) || are_same_bytes(to, from))
        return;

    ompi_step_t *step = ompi_schedule_add(schedule, OMPI_STEP_COPY, to);
    step->from = from;
    if (!ompi_is_predefined(from.type)) {
        ompi_retain(from.type);
        schedule->holds_types = true;
    }
}

void ompi_schedule_call(ompi_schedule_t *schedule, void (*function)(void *), void *argument)
{
    ompi_schedule_wait(schedule);
    ompi_step_t *step = ompi_schedule_add(schedule, OMPI_STEP_CALL, (ompi_data_t){0});
    step->function = function;
    step->argument = argument;
}

/* The bytes from `offset` on, up to a chunk of them. */
static ompi_data_t chunk_at(ompi_data_t bytes, int64_t offset)
{
    return ompi_slice(bytes, offset, OPAL_MIN(bytes.count - offset, (int64_t)OMPI_CHUNK_BYTES));
}

/* After these two steps, the schedule's `chunk_bytes` and `block_has_ended` describe what has come. */
static void receive_chunk_and_wait(ompi_schedule_t *schedule, ompi_data_t chunk, int peer)
{
    ompi_step_t *step = ompi_schedule_add(schedule, OMPI_STEP_RECEIVE_CHUNK, chunk);
    step->peer = ompi_subgroup_member(&schedule->team, peer);
    ompi_schedule_wait(schedule);
}

/* The run-time half of this is `forward` in schedule.c, which goes back to the receive for each message. */
void ompi_schedule_forward(ompi_schedule_t *schedule, ompi_data_t scratch, int64_t blocks, int from, int to)
{
    opal_assert(blocks > 0 && scratch.count == OMPI_FORWARD_SCRATCH_BYTES);
    ompi_schedule_wait(schedule); /* An earlier send may still read the scratch buffer. */
    receive_chunk_and_wait(schedule, chunk_at(scratch, 0), from);

    ompi_step_t *step = ompi_schedule_add(schedule, OMPI_STEP_FORWARD, chunk_at(scratch, OMPI_CHUNK_BYTES));
    step->peer = ompi_subgroup_member(&schedule->team, to);
    step->blocks = blocks;
}

void ompi_schedule_send_chunks(ompi_schedule_t *schedule, ompi_data_t block, int peer)
{
    if (ompi_data_size(block) < OMPI_CHUNK_BYTES) {
        ompi_schedule_send(schedule, block, peer);
        return;
    }

    ompi_data_t bytes = ompi_schedule_as_bytes(schedule, block);
    ompi_schedule_copy(schedule, bytes, block);
    int64_t offset = 0;
    for (; offset + OMPI_CHUNK_BYTES <= bytes.count; offset += OMPI_CHUNK_BYTES) {
        size_t beginning = ompi_schedule_begin_skip(schedule, &schedule->lacks_data);
        ompi_schedule_send(schedule, chunk_at(bytes, offset), peer);
        ompi_schedule_end_skip(schedule, beginning);
    }
    ompi_schedule_send(schedule, chunk_at(bytes, offset), peer);
}

void ompi_schedule_receive_chunks(ompi_schedule_t *schedule, ompi_data_t block, int peer)
{
    if (ompi_data_size(block) < OMPI_CHUNK_BYTES) {
        ompi_schedule_receive(schedule, block, peer);
        return;
    }

    /* The block may end early. The next message then belongs to the next block, so it must not be received here. */
    ompi_data_t bytes = ompi_schedule_as_bytes(schedule, block);
    receive_chunk_and_wait(schedule, chunk_at(bytes, 0), peer);
    for (int64_t offset = OMPI_CHUNK_BYTES; offset <= bytes.count; offset += OMPI_CHUNK_BYTES) {
        size_t beginning = ompi_schedule_begin_skip(schedule, &schedule->block_has_ended);
        receive_chunk_and_wait(schedule, chunk_at(bytes, offset), peer);
        ompi_schedule_end_skip(schedule, beginning);
    }
    ompi_schedule_copy(schedule, block, bytes);
}

ompi_data_t ompi_schedule_as_bytes(ompi_schedule_t *schedule, ompi_data_t data)
{
    opal_buffer_t buffer = ompi_data_buffer(data);
    if (opal_buffer_is_plain(&buffer))
        return ompi_bytes(opal_buffer_at(&buffer, 0), buffer.size);
    return ompi_schedule_bytes(schedule, buffer.size);
}

static void link_external(ompi_schedule_t *schedule, ompi_external_t *external)
{
    opal_assert(schedule->allows_background || !external->in_background);
    external->schedule = schedule;
    external->next = NULL;
    external->is_running = false;
    external->holds_steps = false;
    if (schedule->last_external)
        schedule->last_external->next = external;
    else
        schedule->first_external = external;
    schedule->last_external = external;
}

void ompi_schedule_replace(ompi_schedule_t *schedule, ompi_step_t *step, ompi_external_t *external)
{
    link_external(schedule, external);
    step->kind = OMPI_STEP_REPLACED;
    step->external = external;
}

void ompi_schedule_external(ompi_schedule_t *schedule, ompi_external_t *external)
{
    link_external(schedule, external);
    ompi_step_t *step = ompi_schedule_add(schedule, OMPI_STEP_EXTERNAL, (ompi_data_t){0});
    step->external = external;
}

void ompi_schedule_begin_background(ompi_schedule_t *schedule)
{
    schedule->allows_background = true;
}

/* The mark may be a step from before, which does no harm, since that is joined by now or will be. */
ompi_external_t *ompi_schedule_end_background(ompi_schedule_t *schedule)
{
    schedule->allows_background = false;
    return schedule->last_external;
}

void ompi_schedule_join(ompi_schedule_t *schedule, ompi_external_t *mark)
{
    if (mark && mark->in_background) {
        ompi_step_t *step = ompi_schedule_add(schedule, OMPI_STEP_JOIN, (ompi_data_t){0});
        step->external = mark;
    }
    ompi_schedule_wait(schedule);
}

size_t ompi_schedule_begin_skip(ompi_schedule_t *schedule, const bool *condition)
{
    ompi_step_t *step = ompi_schedule_add(schedule, OMPI_STEP_SKIP, (ompi_data_t){0});
    step->condition = condition;
    return schedule->count - 1;
}

void ompi_schedule_end_skip(ompi_schedule_t *schedule, size_t beginning)
{
    opal_assert(schedule->steps[beginning].kind == OMPI_STEP_SKIP);
    schedule->steps[beginning].target = schedule->count;
}

/* If there is no memory, this returns NULL and notes that for the launch. */
static void *allocate_scratch(ompi_schedule_t *schedule, size_t size)
{
    if (size <= sizeof schedule->arena - schedule->arena_used) {
        char *memory = schedule->arena + schedule->arena_used;
        schedule->arena_used += OPAL_ROUND_UP(size, SCRATCH_ALIGNMENT);
        return memory;
    }

    /* The block starts with its link, and the buffer starts at the next cache line. */
    void **block = size < PTRDIFF_MAX ? malloc(size + OPAL_CACHE_LINE) : NULL;
    if (!block) {
        schedule->refused_bytes = size;
        return NULL;
    }
    *block = schedule->allocations;
    schedule->allocations = block;
    return (void *)OPAL_ROUND_UP((uintptr_t)(block + 1), OPAL_CACHE_LINE);
}

ompi_data_t ompi_schedule_bytes(ompi_schedule_t *schedule, size_t size)
{
    return ompi_bytes(allocate_scratch(schedule, size), size);
}

ompi_data_t ompi_schedule_items(ompi_schedule_t *schedule, int64_t count, ompi_datatype_t *type)
{
    const ompi_typemap_t *map = &type->map;
    if (OPAL_LIKELY(type->dense && type->permanent))
        return (ompi_data_t){allocate_scratch(schedule, (size_t)count * (size_t)map->size), count, type};

    int64_t distance;
    char *memory = allocate_scratch(schedule, ompi_room_for_items(count, type, &distance));
    return (ompi_data_t){opal_displace(memory, distance), count, type};
}
