/*
 * Runs schedules.
 *
 * `advance` starts steps until it meets a wait while transfers are under way. The last of those to complete registers a
 * progress callback, which advances the schedule again. All this happens under the lock of the communicator's VCI.
 *
 * Freed schedules are pooled with their handles and their arrays of steps, so a short collective allocates nothing.
 */
#include "ompi/mca/coll/schedule.h"

#include "ompi/ft/ft.h"
#include "ompi/mca/pml/pml.h"
#include "opal/progress/overlap.h"

enum { POOLED_MAX = 32, POOLED_STEPS_MAX = 256 };

/* Each pool is under its VCI's lock. */
typedef struct {
    alignas(2 * OPAL_CACHE_LINE) ompi_schedule_t *first; /* The others are chained through their requests' `owner`. */
    int count;
} pool_t;

static pool_t pools[OPAL_VCIS];

_Atomic size_t ompi_long_schedules;

/*
 * After an error the schedule goes on, so that its peers are not left waiting. With fault tolerance it stops at a
 * process failure or a revocation instead, and tells the peers that the collective has failed. In any other job
 * it goes on even after a revocation, since its external steps must leave their queues. Each step then fails at once.
 */
static OPAL_COLD void record_failure(ompi_schedule_t *schedule, int error)
{
    if (orte_ft_enabled && ompi_ft_is_failure(error)) {
        schedule->next = schedule->count;
        ompi_ft_break(schedule->whole, schedule->tag);
    }
    if (error != MPI_ERR_TRUNCATE)
        schedule->lacks_data = true;

    if (!schedule->request.error) {
        schedule->request.error = error;
        free(schedule->failure);
        schedule->failure = opal_strdup(opal_last_error());
    }
}

/* This may run inside the pml, which must not be entered again. So the next steps are left to a progress callback. */
static void count_completion(ompi_schedule_t *schedule)
{
    opal_assert(schedule->pending > 0);
    schedule->pending--;
    if (schedule->pending == 0)
        opal_progress_register(schedule->request.vci, &schedule->progress);
}

static void on_transfer_complete(ompi_request_t *transfer)
{
    ompi_schedule_t *schedule = transfer->owner;
    if (OPAL_UNLIKELY(transfer->error)) {
        transfer->ops->explain(transfer);
        record_failure(schedule, transfer->error);
    }
    transfer->ops->release(transfer);
    count_completion(schedule);
}

static void on_chunk_received(ompi_request_t *transfer)
{
    /* A chunk that a device could not read or write still has its length, and the rest of its block follows. */
    ompi_schedule_t *schedule = transfer->owner;
    bool has_come = !transfer->error || transfer->error == MPI_ERR_BUFFER || transfer->error == MPI_ERR_OTHER;
    schedule->chunk_bytes = has_come ? transfer->bytes : 0;
    schedule->block_has_ended = schedule->chunk_bytes < OMPI_CHUNK_BYTES;
    on_transfer_complete(transfer);
}

void ompi_external_finish(ompi_external_t *external, int error)
{
    ompi_schedule_t *schedule = external->schedule;
    opal_assert(opal_lock_is_held(&schedule->request.vci->lock) && external->is_running);
    external->is_running = false;
    if (OPAL_UNLIKELY(error))
        record_failure(schedule, error);
    if (external->is_awaited)
        count_completion(schedule);
    if (OPAL_UNLIKELY(external->holds_steps)) {
        external->holds_steps = false;
        opal_progress_register(schedule->request.vci, &schedule->progress);
    }
}

/* From now on, the schedule's waits wait for the step too. */
static void await_external(ompi_schedule_t *schedule, ompi_external_t *external)
{
    if (external->is_running && !external->is_awaited) {
        external->is_awaited = true;
        schedule->pending++;
    }
}

static void start_external(ompi_schedule_t *schedule, ompi_external_t *external)
{
    external->is_running = true;
    external->is_awaited = false;
    if (!external->in_background)
        await_external(schedule, external);
    external->start(external);
}

static void start_with_callback(ompi_schedule_t *schedule, ompi_request_t *transfer,
                                void (*on_complete)(ompi_request_t *))
{
    transfer->on_complete = on_complete;
    transfer->owner = schedule;
    schedule->pending++;
    ompi_request_start(transfer);
}

static void start_transfer(ompi_schedule_t *schedule, ompi_request_t *transfer)
{
    start_with_callback(schedule, transfer, on_transfer_complete);
}

static void copy(ompi_schedule_t *schedule, const ompi_step_t *step)
{
    ompi_data_copy(step->data, step->from);

    int rc = ompi_check_own_block(ompi_data_size(step->from), ompi_data_size(step->data));
    if (OPAL_UNLIKELY(rc))
        record_failure(schedule, rc);
}

static void reduce(const ompi_schedule_t *schedule, const ompi_step_t *step)
{
    ompi_data_t left = {step->left, step->data.count, step->data.type};
    ompi_data_t right = {step->right, step->data.count, step->data.type};
    ompi_op_apply(schedule->op, &left, &right, &step->data);
}

static OPAL_COLD void send_error(ompi_schedule_t *schedule, int peer)
{
    start_transfer(schedule, ompi_pml.error_request(peer, schedule->tag, schedule->whole));
}

/*
 * Once a peer or a device has failed, this rank's data may be incomplete. So it sends errors in place of that data, and
 * every rank that depends on it fails too, instead of returning a wrong result. Returns true if the step needs nothing
 * more.
 */
static OPAL_COLD bool pass_on_failure(ompi_schedule_t *schedule, const ompi_step_t *step)
{
    if (step->kind == OMPI_STEP_SEND)
        send_error(schedule, step->peer);
    return step->kind == OMPI_STEP_SEND || step->kind == OMPI_STEP_REDUCE;
}

static OPAL_ALWAYS_INLINE void send(ompi_schedule_t *schedule, const ompi_data_t *data, int peer)
{
    if (!ompi_pml.try_send(data, peer, schedule->tag, schedule->whole))
        start_transfer(schedule, ompi_pml.send_request(data, peer, schedule->tag, false, schedule->whole));
}

/* Sends the chunk that has just come, and repeats the loop of ompi_schedule_forward while blocks are left. */
static void forward(ompi_schedule_t *schedule)
{
    enum { LOOP_STEPS = 3 }; /* They are the receive, a wait and this step. */
    ompi_step_t *step = &schedule->steps[schedule->next];
    ompi_step_t *receive = step - (LOOP_STEPS - 1);
    opal_assert(receive->kind == OMPI_STEP_RECEIVE_CHUNK);

    /* This step holds the other half of the scratch buffer, which takes the next chunk. */
    ompi_data_t filled = receive->data;
    receive->data = step->data;
    step->data = filled;

    if (schedule->block_has_ended)
        schedule->forwarded_blocks++;
    if (schedule->forwarded_blocks < step->blocks)
        schedule->next -= LOOP_STEPS;
    else
        schedule->forwarded_blocks = 0;

    ompi_data_t message = ompi_slice(filled, 0, (int64_t)schedule->chunk_bytes);
    if (OPAL_LIKELY(!schedule->lacks_data))
        send(schedule, &message, step->peer);
    else if (schedule->block_has_ended)
        send_error(schedule, step->peer);
}

/*
 * These are the steps that the commonest schedules do not have. The caller then moves `next` on by one. It returns
 * false if the next step must not start yet.
 */
static OPAL_NOINLINE bool do_other_step(ompi_schedule_t *schedule, const ompi_step_t *step)
{
    if (step->kind == OMPI_STEP_EXTERNAL) {
        start_external(schedule, step->external);
    } else if (step->kind == OMPI_STEP_REPLACED) {
        start_external(schedule, step->external);
        step->external->holds_steps = step->external->is_running;
        return !step->external->holds_steps;
    } else if (step->kind == OMPI_STEP_JOIN) {
        await_external(schedule, step->external);
    } else if (step->kind == OMPI_STEP_SKIP) {
        if (*step->condition)
            schedule->next = step->target - 1;
    } else if (step->kind == OMPI_STEP_RECEIVE_CHUNK) {
        ompi_request_t *transfer = ompi_pml.recv_request(&step->data, step->peer, schedule->tag, schedule->whole);
        start_with_callback(schedule, transfer, on_chunk_received);
    } else if (step->kind == OMPI_STEP_FORWARD) {
        forward(schedule);
    } else {
        step->function(step->argument);
    }
    return true;
}

/* Does as many steps as need no waiting, and completes the request after the last. */
static void advance(ompi_schedule_t *schedule)
{
    opal_assert(opal_lock_is_held(&schedule->request.vci->lock));
    ompi_comm_t *comm = schedule->whole;

    /* This extra count keeps a transfer that completes at once from registering the progress callback. */
    schedule->pending++;

    for (; schedule->next < schedule->count; schedule->next++) {
        const ompi_step_t *step = &schedule->steps[schedule->next];
        if (OPAL_UNLIKELY(schedule->lacks_data) && pass_on_failure(schedule, step))
            continue;

        if (step->kind == OMPI_STEP_SEND) {
            send(schedule, &step->data, step->peer);
        } else if (step->kind == OMPI_STEP_RECEIVE) {
            start_transfer(schedule, ompi_pml.recv_request(&step->data, step->peer, schedule->tag, comm));
        } else if (step->kind == OMPI_STEP_WAIT) {
            if (schedule->pending > 1)
                break;
        } else if (step->kind == OMPI_STEP_REDUCE && OPAL_UNLIKELY(schedule->op->callback.function)) {
            /* The extra count stays, so nothing else advances the schedule until apply_user_op has run. */
            schedule->user_op_step = step;
            schedule->next++;
            opal_callback_defer(&schedule->user_op);
            return;
        } else if (step->kind == OMPI_STEP_REDUCE) {
            reduce(schedule, step);
        } else if (step->kind == OMPI_STEP_COPY) {
            copy(schedule, step);
        } else if (!do_other_step(schedule, step)) {
            schedule->next++;
            break;
        }
    }

    schedule->pending--;
    if (schedule->pending > 0)
        return;
    if (OPAL_UNLIKELY(schedule->is_long))
        ompi_long_schedules--;
    ompi_request_complete(&schedule->request);
}

static bool resume(opal_progress_callback_t *progress, bool armed OPAL_UNUSED)
{
    opal_progress_unregister(progress);
    advance(OPAL_CONTAINER_OF(progress, ompi_schedule_t, progress));
    return true;
}

/* This runs on a thread of the program, under no lock. */
static void apply_user_op(opal_callback_t *callback)
{
    ompi_schedule_t *schedule = OPAL_CONTAINER_OF(callback, ompi_schedule_t, user_op);
    reduce(schedule, schedule->user_op_step);

    opal_vci_t *vci = schedule->request.vci;
    opal_lock(&vci->lock);
    if (schedule->after_user_op) {
        opal_progress_register(vci, schedule->after_user_op);
        schedule->after_user_op = NULL;
    } else {
        schedule->pending--;
        advance(schedule);
    }
    opal_wake();
    opal_unlock(&vci->lock);
}

static OPAL_NOINLINE void offer_overlap(const ompi_schedule_t *schedule)
{
    ompi_long_schedules++;
    if (schedule->op)
        opal_overlap_share_rounding();
    opal_overlap_alert();
}

static void start(ompi_request_t *request)
{
    ompi_schedule_t *schedule = (ompi_schedule_t *)request;
    if (OPAL_UNLIKELY(schedule->is_long))
        offer_overlap(schedule);
    schedule->next = 0;
    schedule->lacks_data = false;
    schedule->forwarded_blocks = 0;
    for (ompi_external_t *external = schedule->first_external; external; external = external->next)
        if (external->prepare)
            external->prepare(external);
    advance(schedule);
}

/* Has the user's operation run on the calling thread, which starts the collective or waits for it. */
static void adopt(ompi_request_t *request, bool waits)
{
    ompi_schedule_t *schedule = (ompi_schedule_t *)request;
    opal_callback_adopt(&schedule->user_op, waits);
}

static void start_with_user_op(ompi_request_t *request)
{
    const ompi_schedule_t *schedule = (const ompi_schedule_t *)request;
    adopt(request, schedule->blocking);
    start(request);
}

static void release_types(const ompi_schedule_t *schedule)
{
    for (size_t i = 0; i < schedule->count; i++) {
        const ompi_step_t *step = &schedule->steps[i];
        ompi_datatype_release(step->data.type);
        if (step->kind == OMPI_STEP_COPY)
            ompi_datatype_release(step->from.type);
    }
}

/* A step may free itself. */
static void release_externals(const ompi_schedule_t *schedule)
{
    ompi_external_t *external = schedule->first_external;
    while (external) {
        ompi_external_t *next = external->next;
        if (external->release)
            external->release(external);
        external = next;
    }
}

static void free_scratch(ompi_schedule_t *schedule)
{
    while (schedule->allocations) {
        void **block = schedule->allocations;
        schedule->allocations = *block;
        free(block);
    }
}

static void release(ompi_request_t *request)
{
    opal_assert(opal_lock_is_held(&request->vci->lock));
    ompi_schedule_t *schedule = (ompi_schedule_t *)request;
    if (schedule->holds_types)
        release_types(schedule);
    release_externals(schedule);
    free_scratch(schedule);
    ompi_op_release(schedule->op);
    ompi_set_kind(schedule, OMPI_KIND_NONE);
    ompi_comm_release_locked(request->comm);

    pool_t *pool = &pools[request->vci->index];
    if (pool->count < POOLED_MAX && schedule->capacity <= POOLED_STEPS_MAX) {
        request->owner = pool->first;
        pool->first = schedule;
        pool->count++;
    } else {
        free(schedule->failure);
        free(schedule->steps);
        ompi_object_delete(schedule);
    }
}

static void explain(const ompi_request_t *request)
{
    const ompi_schedule_t *schedule = (const ompi_schedule_t *)request;
    opal_record_error("%s", schedule->failure);
}

static int awaited_rank(const ompi_request_t *request, const ompi_comm_t **comm)
{
    const ompi_schedule_t *schedule = (const ompi_schedule_t *)request;
    *comm = schedule->whole;
    for (const ompi_external_t *external = schedule->first_external; external; external = external->next)
        if (external->is_running)
            return external->awaited_rank ? external->awaited_rank(external) : MPI_UNDEFINED;
    return MPI_UNDEFINED;
}

static const ompi_request_ops_t ops = {
    .start = start, .release = release, .awaited_rank = awaited_rank, .explain = explain};
static const ompi_request_ops_t ops_with_user_op = {
    .start = start_with_user_op, .release = release, .awaited_rank = awaited_rank, .explain = explain, .adopt = adopt};

ompi_schedule_t *ompi_schedule_new(ompi_comm_t *comm, ompi_op_t *op)
{
    opal_vci_t *vci = comm->vci;
    opal_lock(&vci->lock);
    pool_t *pool = &pools[vci->index];
    ompi_schedule_t *schedule = pool->first;
    if (OPAL_LIKELY(schedule)) {
        pool->first = schedule->request.owner;
        pool->count--;
    }
    comm->holds++;
    opal_unlock(&vci->lock);

    if (OPAL_UNLIKELY(!schedule)) {
        schedule = opal_alloc(1, sizeof *schedule);
        ompi_request_init(&schedule->request, &ops, vci, comm);
        schedule->progress.poll = resume;
        schedule->user_op.run = apply_user_op;
    }

    schedule->request.ops = op && op->callback.function ? &ops_with_user_op : &ops;
    schedule->request.comm = comm;
    schedule->request.on_complete = NULL;
    schedule->request.active = false;
    schedule->request.persistent = false;
    schedule->blocking = true;

    ompi_comm_t *whole = ompi_comm_whole(comm);
    schedule->whole = whole;
    ompi_schedule_set_subgroup(schedule, (ompi_subgroup_t){.rank = whole->rank, .size = whole->size});
    schedule->op = ompi_retain(op);
    schedule->count = 0;
    schedule->holds_types = false;
    schedule->first_external = NULL;
    schedule->last_external = NULL;
    schedule->arena_used = 0;
    schedule->refused_bytes = 0;
    return schedule;
}

/*
 * All members start the collectives of one form in the same order, so a count of them gives all the same tag. The
 * nonblocking ones have the odd tags. But a fault-tolerant job needs one order, in which all later ones can fail.
 */
static int take_tag(const ompi_schedule_t *schedule)
{
    ompi_comm_t *comm = schedule->whole;
    if (schedule->request.persistent)
        return OMPI_TAG_PERSISTENT - (int)(comm->persistent_collectives++ % OMPI_TAG_RANGE);
    if (!schedule->blocking && !orte_ft_enabled)
        return OMPI_TAG_COLLECTIVE - (int)((2 * comm->nonblocking_collectives++ + 1) % OMPI_TAG_RANGE);
    int tag = ompi_blocking_tag(comm);
    comm->collectives++;
    return tag;
}

static size_t bytes_moved(const ompi_schedule_t *schedule)
{
    size_t bytes = 0;
    for (size_t i = 0; i < schedule->count; i++) {
        const ompi_step_t *step = &schedule->steps[i];
        if (step->kind == OMPI_STEP_EXTERNAL)
            bytes += step->external->bytes;
        else if (step->data.type)
            bytes += ompi_data_size(step->data);
    }
    return bytes;
}

int ompi_schedule_launch(ompi_schedule_t *schedule, ompi_deferred_t *later)
{
    ompi_request_t *request = &schedule->request;
    schedule->blocking = !later;
    request->persistent = later && later->persistent;
    schedule->tag = take_tag(schedule);
    schedule->is_long = later && bytes_moved(schedule) >= OPAL_OVERLAP_MIN_BYTES;

    opal_vci_t *vci = request->vci;
    size_t refused = schedule->refused_bytes;
    opal_lock(&vci->lock);
    if (OPAL_UNLIKELY(refused))
        release(request);
    else if (!request->persistent)
        ompi_request_start(request);
    opal_unlock(&vci->lock);

    if (OPAL_UNLIKELY(refused))
        return ompi_fail(MPI_ERR_NO_MEM, "cannot allocate %zu bytes to work in", refused);
    if (!later)
        return ompi_request_await(request, NULL);

    ompi_set_kind(request, OMPI_KIND_REQUEST);
    *later->request = request;
    opal_callbacks_run();
    return MPI_SUCCESS;
}
