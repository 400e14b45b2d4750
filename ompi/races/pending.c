/* An access is kept in parts: one for its bytes at the target, and one for each of its buffers here. */
#include "ompi/races/pending.h"

#include "ompi/datatype/device.h"
#include "ompi/diagnostics/checker.h"
#include "ompi/diagnostics/internal.h"
#include "ompi/diagnostics/report.h"
#include "ompi/diagnostics/signature.h"
#include "ompi/op/op.h"
#include "ompi/races/sanitizer.h"
#include "opal/util/text.h"

enum { PARTS_MAX = 2048 }; /* Further accesses are not checked. */

typedef struct {
    opal_link_t link;
    ompi_runs_t runs;
    int target;
    bool ends_locally;  /* Local completion is enough for it. */
    uint64_t serial;    /* of the call whose request completes it */
    uint64_t arguments; /* a hash of the call's location and addresses */

    /* Of a result buffer. Its type is retained, and is NULL if the buffer is not watched. */
    ompi_data_t result;
    uint64_t checksum;

    ompi_access_t access; /* with no run and no end yet */
} part_t;

static part_t *part_of(const opal_link_t *link)
{
    return OPAL_CONTAINER_OF(link, part_t, link);
}

ompi_access_t ompi_access_begin(const char *call, ompi_source_location_t *location, uint64_t serial)
{
    /* The padding travels too. */
    ompi_access_t access;
    memset(&access, 0, sizeof access);
    access.process = opal_self.name;
    access.serial = serial;
    access.location = ompi_announce_location(location);
    access.code = ompi_sanitizer_code_address(ompi_source_location_address(location));
    opal_copy_string(access.call, sizeof access.call, call);
    ompi_clock_read(&access.began);
    return access;
}

static uint64_t hash_arguments(const ompi_call_t *call)
{
    const ompi_window_call_t *arguments = call->window_call;
    uint64_t hash = opal_mix(opal_mix((uintptr_t)call->location) + (uint64_t)arguments->rank);
    hash = opal_mix(hash + (uint64_t)arguments->disp);
    for (int i = 0; i < call->buffer_count; i++)
        hash = opal_mix(hash + (uintptr_t)call->buffers[i].data.buffer);
    return hash;
}

void ompi_await_results(const ompi_win_t *win, ompi_win_member_t *member)
{
    if (win->exposed)
        opal_rma_flush(&member->memory, true);
}

static void stop_watching(part_t *part)
{
    if (part->result.type)
        ompi_datatype_release(part->result.type);
    part->result.type = NULL;
}

/*
 * A call that repeats a pending one exactly, as in a benchmark's loop, moves the same bytes again. That counts as one
 * access, and its result may replace the earlier one.
 */
static bool absorb_repetition(const ompi_pending_accesses_t *pending, uint64_t arguments)
{
    bool is_repeated = false;
    OPAL_LIST_FOREACH (link, &pending->parts) {
        part_t *part = part_of(link);
        if (part->arguments != arguments || part->access.role != OMPI_AT_ORIGIN)
            continue;
        is_repeated = true;
        stop_watching(part);
    }
    return is_repeated;
}

/* Where two results overlap, the report of their race says all. */
static void watch_result(const ompi_pending_accesses_t *pending, part_t *part, ompi_data_t result)
{
    OPAL_LIST_FOREACH (link, &pending->parts)
        if (part_of(link)->result.type && ompi_runs_overlap(part_of(link)->runs, part->runs))
            stop_watching(part_of(link));

    part->result = result;
    part->checksum = ompi_checksum_of(result);
    ompi_retain(result.type);
}

static part_t *add_part(ompi_pending_accesses_t *pending, const part_t *common, ompi_data_t data, size_t bytes)
{
    part_t *part = opal_alloc(1, sizeof *part);
    *part = *common;
    part->runs = ompi_runs_of(data, bytes);
    opal_list_append(&pending->parts, &part->link);
    pending->count++;
    return part;
}

/* MPI_Compare_and_swap has no operation. Locks combine it with all others, so it matches any, as MPI_NO_OP does. */
static void describe_accumulate(ompi_access_t *access, const ompi_call_t *call)
{
    access->is_atomic = true;
    if (call->op && access->writes)
        access->op = (uint32_t)ompi_handle_of(call->op);

    const ompi_datatype_t *element = call->window_call->type->base;
    if (element)
        access->element = ompi_signature(element, (uint64_t)element->map.size).hash;
    if (element && element->dense)
        access->element_size = (uint32_t)element->map.size;
}

/* One origin's accumulates take effect in order. So once a fetch has its result, the earlier ones there are complete.
 */
static void end_with_fetch(const ompi_pending_accesses_t *pending, const part_t *fetch)
{
    bool may_reach_further = fetch->runs.count == OMPI_RUNS_MAX;
    OPAL_LIST_FOREACH (link, &pending->parts) {
        part_t *part = part_of(link);
        if (part->access.is_atomic && !part->ends_locally && part->target == fetch->target &&
            (may_reach_further || ompi_runs_overlap(part->runs, fetch->runs))) {
            part->ends_locally = true;
            part->serial = fetch->serial;
        }
    }
}

void ompi_pending_add(ompi_pending_accesses_t *pending, const ompi_call_t *call, ompi_win_member_t *target)
{
    const ompi_window_call_t *arguments = call->window_call;
    part_t common = {.target = arguments->rank,
                     .ends_locally = true,
                     .serial = arguments->serial,
                     .arguments = hash_arguments(call)};
    if (absorb_repetition(pending, common.arguments) || pending->count >= PARTS_MAX)
        return;
    common.access = ompi_access_begin(call->name, call->location, arguments->serial);
    common.access.role = OMPI_AT_ORIGIN;

    uintptr_t offset = (uintptr_t)arguments->disp * (uintptr_t)target->disp_unit;
    ompi_data_t remote = {(void *)offset, arguments->count, arguments->type};
    size_t bytes = ompi_data_size(remote);
    bool fetches = false;
    bool sends = false;

    for (int i = 0; i < call->buffer_count; i++) {
        ompi_data_t data = call->buffers[i].data;
        bool is_result = call->buffers[i].use == OMPI_WRITTEN;
        if (!ompi_call_uses_buffer(call, i))
            continue;

        /* Of two buffers with different lengths, the one that the data comes from says how much moves. */
        fetches |= is_result;
        sends |= !is_result;
        if (!is_result)
            bytes = OPAL_MIN(bytes, ompi_data_size(data));
        if (ompi_is_on_device(data))
            continue;

        part_t *part = add_part(pending, &common, data, ompi_data_size(remote));
        part->access.writes = is_result;
        if (is_result && ompi_data_size(data) == ompi_data_size(remote)) {
            ompi_await_results(call->window, target);
            watch_result(pending, part, data);
        }
    }

    part_t *part = add_part(pending, &common, remote, bytes);
    part->access.role = OMPI_AT_TARGET;
    part->access.writes = sends;
    part->ends_locally = fetches;
    if (arguments->action == OMPI_WINDOW_ACCUMULATE)
        describe_accumulate(&part->access, call);
    if (part->access.is_atomic && fetches)
        end_with_fetch(pending, part);
}

static bool is_completed(const part_t *part, ompi_completion_t completion)
{
    return (completion.rank == MPI_ANY_SOURCE || completion.rank == part->target) &&
           (!completion.serial || completion.serial == part->serial) && (!completion.is_local || part->ends_locally);
}

static void end_at_origin(part_t *part)
{
    if (part->result.type && ompi_checksum_of(part->result) != part->checksum)
        ompi_report_diagnostic(OMPI_SEVERITY_MISTAKE, (const void *)(uintptr_t)part->access.location,
                               "a result buffer changed: that of %s at {place %u}, before %s at %s completed it",
                               part->access.call, part->access.location, ompi_current_call->name,
                               ompi_source_location_text(ompi_current_call->location));

    for (int i = 0; i < part->runs.count; i++) {
        part->access.run = part->runs.items[i];
        ompi_history_add(&part->access);
        ompi_sanitizer_add(&part->access);
    }
}

/* The parts have the same target. */
static void deliver(part_t *const *parts, int count, ompi_win_t *mailboxes)
{
    int room = 0;
    for (int i = 0; i < count; i++)
        room = OPAL_MIN(room + parts[i]->runs.count, OMPI_MAILBOX_ACCESSES);
    if (!room)
        return;

    ompi_access_t *accesses = opal_alloc((size_t)room, sizeof *accesses);
    int filled = 0;
    for (int i = 0; i < count; i++) {
        for (int run = 0; run < parts[i]->runs.count && filled < room; run++) {
            accesses[filled] = parts[i]->access;
            accesses[filled].run = parts[i]->runs.items[run];
            filled++;
        }
    }
    ompi_mailbox_deliver(mailboxes, parts[0]->target, accesses, filled);
    free(accesses);
}

static void free_part(part_t *part)
{
    stop_watching(part);
    free(part->runs.items);
    free(part);
}

static int by_target(const void *left, const void *right)
{
    return (*(part_t *const *)left)->target - (*(part_t *const *)right)->target;
}

/* Each target is visited once. */
static void deliver_and_free(part_t **parts, int count, ompi_win_t *mailboxes)
{
    qsort(parts, (size_t)count, sizeof(part_t *), by_target);
    int first = 0;
    for (int next = 1; next <= count; next++) {
        if (next == count || parts[next]->target != parts[first]->target) {
            deliver(parts + first, next - first, mailboxes);
            first = next;
        }
    }
    for (int i = 0; i < count; i++)
        free_part(parts[i]);
}

void ompi_pending_complete(ompi_pending_accesses_t *pending, ompi_completion_t completion, ompi_win_t *mailboxes)
{
    if (!pending->count)
        return;
    ompi_event_t ended = ompi_clock_tick();
    part_t **remote = opal_alloc((size_t)pending->count, sizeof(part_t *));
    int remote_count = 0;

    OPAL_LIST_FOREACH_SAFE (link, &pending->parts) {
        part_t *part = part_of(link);
        if (!is_completed(part, completion))
            continue;
        opal_list_remove(link);
        pending->count--;
        part->access.ended = ended;
        if (part->access.role == OMPI_AT_TARGET) {
            remote[remote_count] = part;
            remote_count++;
        } else {
            end_at_origin(part);
            free_part(part);
        }
    }

    ompi_sanitizer_replay();
    deliver_and_free(remote, remote_count, mailboxes);
    free(remote);
}

bool ompi_pending_overlaps(const ompi_pending_accesses_t *pending, ompi_runs_t runs)
{
    OPAL_LIST_FOREACH (link, &pending->parts)
        if (part_of(link)->access.role == OMPI_AT_ORIGIN && ompi_runs_overlap(part_of(link)->runs, runs))
            return true;
    return false;
}

const ompi_access_t *ompi_pending_first(const ompi_pending_accesses_t *pending)
{
    return pending->count ? &part_of(pending->parts.next)->access : NULL;
}
