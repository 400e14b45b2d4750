/*
 * Runs operations as external steps of schedules. That serves nonblocking and persistent calls, the stages of coll/han,
 * and the blocking call that attaches a group.
 *
 * A group has one sequence of rounds, so its members must do its operations in one order. Each joins the group's queue
 * when its schedule starts, which all ranks do in the same order. It runs once it is first in the queue and the
 * schedule has got to it. Persistent collectives may start in any order, so each has a group of its own.
 * The nonblocking ones share one, apart from that of the blocking ones.
 *
 * Everything here but the planning runs under the VCI's lock.
 */
#include "ompi/mca/coll/sm/device.h"

typedef struct {
    ompi_external_t external;
    opal_link_t link;
    coll_sm_t *sm;
    ompi_coll_t call;
    coll_sm_operation_t operation;
    bool is_prepared;
    bool has_device_data;

    /* These describe the current run of the schedule. */
    bool is_reached;
    enum { ENTRY_NEW, ENTRY_BETWEEN_ROUNDS, ENTRY_IN_ROUND, ENTRY_GIVING_UP } state;
    size_t next_step;
    bool was_taken;           /* Otherwise messages must do the call. */
    coll_sm_device_t *device; /* It is NULL unless a buffer is in device memory. */
} entry_t;

/* The groups of a VCI that wait within a round. */
typedef struct {
    alignas(2 * OPAL_CACHE_LINE) opal_progress_callback_t callback;
    opal_link_t groups;
} active_t;

static active_t actives[OPAL_MESSAGE_VCIS];

static entry_t *first_entry(const coll_sm_t *sm)
{
    return opal_list_empty(&sm->queue) ? NULL : OPAL_CONTAINER_OF(sm->queue.next, entry_t, link);
}

/* The release pairs with the acquire of a blocking call, which goes on with the group's rounds under no lock. */
static void finish(entry_t *entry, int error)
{
    coll_sm_t *sm = entry->sm;
    opal_list_remove(&entry->link);
    if (opal_list_empty(&sm->queue) && sm->status == COLL_SM_ATTACHED && !sm->members.is_node)
        atomic_store_explicit(&sm->is_idle, true, memory_order_release);
    if (OPAL_UNLIKELY(entry->device))
        coll_sm_device_end(entry->device, &entry->external, error);
    else
        ompi_external_finish(&entry->external, error);
}

static void begin(entry_t *entry)
{
    coll_sm_t *sm = entry->sm;
    if (!entry->is_prepared && sm->status == COLL_SM_ATTACHED)
        entry->is_prepared = coll_sm_prepare(sm, &entry->call, &entry->operation);
    entry->was_taken = entry->is_prepared;
    entry->state = ENTRY_BETWEEN_ROUNDS;
    entry->device = NULL;
    if (!entry->was_taken)
        return;

    opal_log(coll, OPAL_LOG_TRACE, "sm does %s by %s", ompi_coll_name(&entry->call), entry->operation.algorithm);
    if (OPAL_UNLIKELY(entry->external.schedule->lacks_data) && !coll_sm_is_revoked(sm)) {
        coll_sm_give_up(sm);
        entry->state = ENTRY_GIVING_UP;
    } else if (OPAL_UNLIKELY(entry->has_device_data)) {
        entry->device = coll_sm_device_begin(sm, &entry->operation);
    }
}

/* Returns true once the entry has finished, and false while it waits within a round or for its device. */
static bool advance_entry(entry_t *entry, bool *happened)
{
    coll_sm_t *sm = entry->sm;
    if (entry->state == ENTRY_NEW)
        begin(entry);

    int error = MPI_SUCCESS;
    while (entry->was_taken) {
        if (coll_sm_is_revoked(sm)) {
            error = coll_sm_report_revocation(sm);
            break;
        }
        if (entry->state != ENTRY_BETWEEN_ROUNDS) {
            if (coll_sm_advance_round(sm))
                return false;
            error = entry->state == ENTRY_GIVING_UP ? coll_sm_report_lack(sm, sm->rank) : coll_sm_outcome(sm);
            if (error)
                break;
            entry->state = ENTRY_BETWEEN_ROUNDS;
        }

        if (OPAL_UNLIKELY(entry->device)) {
            coll_sm_device_state_t state = coll_sm_device_prepare_step(entry->device, entry->next_step);
            if (state == COLL_SM_DEVICE_BUSY)
                return false;
            if (state == COLL_SM_DEVICE_FAILED) {
                coll_sm_give_up(sm);
                entry->state = ENTRY_GIVING_UP;
                continue;
            }
        }

        *happened = true;
        if (!entry->operation.step(sm, &entry->operation, entry->next_step)) {
            error = entry->operation.error;
            break;
        }
        entry->state = ENTRY_IN_ROUND;
        entry->next_step++;
    }

    *happened = true;
    finish(entry, error);
    return true;
}

static bool poll_groups(opal_progress_callback_t *callback, bool armed);

static void set_active(coll_sm_t *sm, bool is_active)
{
    active_t *active = &actives[sm->vci->index];
    if (!is_active && sm->active_link.next) {
        opal_list_remove(&sm->active_link);
        sm->active_link.next = NULL;
    }
    if (!is_active || sm->active_link.next)
        return;

    if (!active->callback.poll) {
        active->callback.poll = poll_groups;
        opal_list_init(&active->groups);
    }
    opal_list_append(&active->groups, &sm->active_link);
    opal_progress_register(sm->vci, &active->callback);
}

/* Runs the queue as far as it can go now. The first entry's schedule attaches the group before it gets to the entry. */
static bool advance_queue(coll_sm_t *sm)
{
    bool happened = false;
    entry_t *entry = first_entry(sm);
    while (entry && entry->is_reached && advance_entry(entry, &happened))
        entry = first_entry(sm);

    set_active(sm, entry && entry->is_reached);
    return happened;
}

static bool poll_groups(opal_progress_callback_t *callback, bool armed)
{
    active_t *active = OPAL_CONTAINER_OF(callback, active_t, callback);
    bool happened = false;
    OPAL_LIST_FOREACH_SAFE (link, &active->groups) {
        coll_sm_t *sm = OPAL_CONTAINER_OF(link, coll_sm_t, active_link);
        const opal_waitqueue_t *awaited_before = sm->awaited_queue;
        happened |= advance_queue(sm);
        if (!sm->active_link.next)
            continue;

        /* A thread that has armed for another queue must arm again. */
        happened |= sm->awaited_queue != awaited_before;
        if (armed && sm->awaited_queue)
            opal_waitqueue_add(sm->awaited_queue);
    }

    if (opal_list_empty(&active->groups))
        opal_progress_unregister(callback);
    return happened;
}

static void enqueue(ompi_external_t *external)
{
    entry_t *entry = OPAL_CONTAINER_OF(external, entry_t, external);
    entry->is_reached = false;
    entry->state = ENTRY_NEW;
    entry->next_step = 0;
    opal_list_append(&entry->sm->queue, &entry->link);
    atomic_store_explicit(&entry->sm->is_idle, false, memory_order_relaxed);
}

/* A sleeping thread must arm for the round that this may begin. */
static void start(ompi_external_t *external)
{
    entry_t *entry = OPAL_CONTAINER_OF(external, entry_t, external);
    entry->is_reached = true;
    advance_queue(entry->sm);
    opal_wake();
}

static int awaited_rank(const ompi_external_t *external)
{
    const coll_sm_t *sm = OPAL_CONTAINER_OF(external, const entry_t, external)->sm;
    return sm->active_link.next ? ompi_subgroup_member(&sm->members, sm->awaited.peer) : MPI_UNDEFINED;
}

static void release(ompi_external_t *external)
{
    const entry_t *entry = OPAL_CONTAINER_OF(external, entry_t, external);
    ompi_datatype_release(entry->call.send.data.type);
    ompi_datatype_release(entry->call.receive.data.type);
}

bool coll_sm_plan_operation(coll_sm_t *sm, ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    coll_sm_status_t status = sm->status;
    if (status == COLL_SM_DECLINED)
        return false;
    entry_t *entry = ompi_schedule_bytes(schedule, sizeof *entry).buffer;
    if (!entry) /* The launch will fail. */
        return true;

    entry->sm = sm;
    entry->call = *call;
    if (coll_sm_is_allgatherv(call)) {
        entry->call.receive.varying = coll_sm_keep_varying(schedule, call->receive.varying, sm->size);
        if (!entry->call.receive.varying) /* The launch will fail. */
            return true;
    }
    entry->has_device_data = schedule->has_device_data;
    entry->is_prepared = status == COLL_SM_ATTACHED;
    if (entry->is_prepared && !coll_sm_prepare(sm, &entry->call, &entry->operation))
        return false;

    /* The program may free a datatype while a collective that uses it is under way. */
    ompi_retain(call->send.data.type);
    ompi_retain(call->receive.data.type);
    entry->external =
        (ompi_external_t){.prepare = enqueue,
                          .start = start,
                          .release = release,
                          .awaited_rank = awaited_rank,
                          .bytes = entry->is_prepared ? coll_sm_bytes_of_total(entry->operation.total) : 0,
                          .in_background = entry->is_prepared && schedule->allows_background};
    ompi_schedule_external(schedule, &entry->external);
    if (entry->is_prepared)
        return true;

    ompi_schedule_wait(schedule);
    size_t beginning = ompi_schedule_begin_skip(schedule, &entry->was_taken);
    coll_sm_plan_by_messages(schedule, call);
    ompi_schedule_end_skip(schedule, beginning);
    return true;
}
