/*
 * The queued accesses are cut into pieces, of which a few are under way at once. Each has host memory of its own, and
 * goes through three stages, so the device's copies overlap the transport's:
 *
 *   1. Its part of the origin buffer is copied to the host.
 *   2. opal/rma carries it out. The pieces begin this stage strictly in order.
 *   3. If it fetches, its part of the result is copied to the program's buffer.
 *
 * Everything is under the lock of the window's VCI, and polls drive it. But opal/rma is called under no lock, so
 * stage 2 begins in a deferred callback.
 */
#include "ompi/win/device.h"

#include "ompi/win/access.h"
#include "opal/datatype/vectors.h"

enum {
    PIECES_MAX = 8,
    ACCESSES_MAX = 4096, /* Past this many, the caller waits for half of them. So a flood takes bounded memory. */
};

#define NONE_QUEUED UINT64_MAX

/* The program's buffers. An access's descriptors and a piece's own their dataloops. */
enum { ORIGIN, COMPARAND, RESULT, BUFFERS };

typedef struct {
    opal_link_t link;
    uint64_t number;
    ompi_win_member_t *member;
    ompi_request_t *request; /* or NULL */
    opal_rma_operation_t operation;
    opal_buffer_t remote, buffers[BUFFERS];
    char short_inputs[RESULT][OPAL_COPY_SHORT_MAX]; /* As opal/rma does, the queue copies short operands at once. */

    size_t length, cut; /* The bytes of the target, and those that have got a piece. */
    size_t piece_count;
    bool is_unreachable;
    const char *failure; /* Of the device. */
} access_t;

typedef struct ompi_win_queue {
    opal_vci_t *vci;
    bool may_be_refused;
    opal_link_t accesses;
    size_t access_count;
    access_t *next_to_cut; /* or NULL */
    uint64_t last_number;
    _Atomic uint64_t oldest; /* The number of the first access, or NONE_QUEUED. It may be read without the lock. */

    opal_link_t waiting_pieces; /* Those before stage 2. */
    size_t piece_count;
    opal_callback_t callback;
    atomic_bool is_callback_busy; /* From its deferral until it has nothing left to do. */
} queue_t;

typedef struct piece piece_t;

typedef struct {
    opal_device_copy_t copy;
    piece_t *piece;
    opal_buffer_t program, host;
} piece_buffer_t;

struct piece {
    opal_link_t link;
    queue_t *queue;
    access_t *access;
    opal_rma_operation_t operation;
    opal_buffer_t remote;
    piece_buffer_t buffers[BUFFERS];
    int reads_left; /* The copies of stage 1 that are under way. */
    opal_rma_completion_t completion;
    alignas(16) char memory[]; /* For the buffers, one after another. */
};

static void advance(queue_t *queue);

static void finish_access(queue_t *queue, access_t *access)
{
    if (access->request)
        ompi_win_complete_request(access->request, access->is_unreachable, access->failure);
    else if (access->failure)
        access->member->device_failure = access->failure;

    opal_dataloop_release(access->remote.dataloop);
    for (int i = 0; i < BUFFERS; i++)
        opal_dataloop_release(access->buffers[i].dataloop);
    opal_list_remove(&access->link);
    queue->access_count--;
    free(access);

    bool is_empty = opal_list_empty(&queue->accesses);
    queue->oldest = is_empty ? NONE_QUEUED : OPAL_CONTAINER_OF(queue->accesses.next, access_t, link)->number;
    opal_wake();
}

static void finish_piece(piece_t *piece)
{
    queue_t *queue = piece->queue;
    access_t *access = piece->access;
    opal_dataloop_release(piece->remote.dataloop);
    for (int i = 0; i < BUFFERS; i++)
        opal_dataloop_release(piece->buffers[i].program.dataloop);
    free(piece);

    queue->piece_count--;
    access->piece_count--;
    if (access->piece_count == 0 && access->cut == access->length)
        finish_access(queue, access);
    advance(queue);
}

static piece_t *note_end_of_copy(opal_device_copy_t *copy, const char *failure)
{
    piece_t *piece = OPAL_CONTAINER_OF(copy, piece_buffer_t, copy)->piece;
    if (failure)
        piece->access->failure = failure;
    return piece;
}

/* Stage 3. */

static void on_written(opal_device_copy_t *copy, const char *failure)
{
    finish_piece(note_end_of_copy(copy, failure));
}

static void on_carried_out(opal_rma_completion_t *completion, bool failed)
{
    piece_t *piece = OPAL_CONTAINER_OF(completion, piece_t, completion);
    piece_buffer_t *result = &piece->buffers[RESULT];
    if (failed) {
        piece->access->is_unreachable = true;
    } else if (result->program.kind == OPAL_MEMORY_DEVICE) {
        opal_device_copy_start(&result->copy, piece->queue->vci, &result->program, &result->host, on_written);
        return;
    } else {
        opal_buffer_copy(&result->program, &result->host, result->host.size);
    }
    finish_piece(piece);
}

/* Stage 2. */

/* The caller holds no lock. Returns true if the piece is locally complete, and otherwise its completion is called. */
static bool carry_out(piece_t *piece)
{
    ompi_win_member_t *member = piece->access->member;
    opal_rma_access_t access = {.operation = piece->operation,
                                .remote = piece->remote,
                                .origin = piece->buffers[ORIGIN].host,
                                .result = piece->buffers[RESULT].host};
    access.origin.size += piece->buffers[COMPARAND].host.size;
    if (!opal_rma_is_accumulate(access.operation) || !ompi_win_needs_adapter(member, access.operation))
        return opal_rma_begin(&member->memory, &access, &piece->completion);

    /* This fails only if the target is unreachable, which the caller asks. */
    opal_rma_accumulate_by_adapter(&member->memory, &access);
    opal_rma_flush(&member->memory, true);
    return true;
}

static piece_t *next_ready_piece(const queue_t *queue)
{
    if (opal_list_empty(&queue->waiting_pieces))
        return NULL;
    piece_t *first = OPAL_CONTAINER_OF(queue->waiting_pieces.next, piece_t, link);
    return first->reads_left == 0 ? first : NULL;
}

static void carry_out_ready_pieces(opal_callback_t *callback)
{
    queue_t *queue = OPAL_CONTAINER_OF(callback, queue_t, callback);
    opal_vci_t *vci = queue->vci;
    opal_lock(&vci->lock);
    for (piece_t *piece = next_ready_piece(queue); piece; piece = next_ready_piece(queue)) {
        opal_list_remove(&piece->link);
        if (piece->access->failure) {
            finish_piece(piece);
            continue;
        }

        opal_unlock(&vci->lock);
        bool is_complete = carry_out(piece);
        opal_lock(&vci->lock);
        if (is_complete)
            on_carried_out(&piece->completion, opal_rma_is_unreachable(&piece->access->member->memory));
    }

    queue->is_callback_busy = false;
    opal_wake();
    opal_unlock(&vci->lock);
}

/* Stage 1. */

static void on_read(opal_device_copy_t *copy, const char *failure)
{
    piece_t *piece = note_end_of_copy(copy, failure);
    piece->reads_left--;
    advance(piece->queue);
}

static void read_buffer(piece_buffer_t *buffer)
{
    if (buffer->program.kind == OPAL_MEMORY_HOST) {
        opal_buffer_copy(&buffer->host, &buffer->program, buffer->host.size);
        return;
    }
    buffer->piece->reads_left++;
    opal_device_copy_start(&buffer->copy, buffer->piece->queue->vci, &buffer->host, &buffer->program, on_read);
}

/* A piece has whole elements, and lies either within the origin or beyond it. */
static size_t next_piece_length(const access_t *access)
{
    size_t origin_size = access->buffers[ORIGIN].size;
    size_t end = access->cut < origin_size ? origin_size : access->length;
    size_t unit = OPAL_MAX(access->operation.unit, 1);
    return OPAL_MIN(end - access->cut, OPAL_STAGING_CHUNK_BYTES / unit * unit);
}

static void cut_piece(queue_t *queue, access_t *access)
{
    size_t length = next_piece_length(access);
    size_t used_buffers = 0;
    for (int i = 0; i < BUFFERS; i++)
        used_buffers += access->cut < access->buffers[i].size;

    piece_t *piece = opal_realloc(NULL, 1, sizeof *piece + used_buffers * length);
    *piece = (piece_t){.queue = queue,
                       .access = access,
                       .operation = access->operation,
                       .remote = opal_buffer_part(&access->remote, access->cut, length),
                       .completion.done = on_carried_out};
    if (access->cut >= access->buffers[ORIGIN].size && opal_rma_writes(access->operation))
        piece->operation.action = OPAL_RMA_READ;

    char *memory = piece->memory;
    for (int i = 0; i < BUFFERS; i++) {
        if (access->cut >= access->buffers[i].size)
            continue;
        piece->buffers[i] = (piece_buffer_t){.piece = piece,
                                             .program = opal_buffer_part(&access->buffers[i], access->cut, length),
                                             .host = opal_buffer_of_bytes(memory, length)};
        memory += length;

        /* An access that the target refuses must leave the result as it was. */
        if (i != RESULT || queue->may_be_refused)
            read_buffer(&piece->buffers[i]);
    }

    opal_list_append(&queue->waiting_pieces, &piece->link);
    queue->piece_count++;
    access->piece_count++;
    access->cut += length;
}

/* Cuts as many pieces as may be under way, and has the callback carry out those that are ready. */
static void advance(queue_t *queue)
{
    opal_assert(opal_lock_is_held(&queue->vci->lock));
    while (queue->next_to_cut && queue->piece_count < PIECES_MAX) {
        access_t *access = queue->next_to_cut;
        cut_piece(queue, access);
        if (access->cut < access->length)
            continue;
        bool is_last = access->link.next == &queue->accesses;
        queue->next_to_cut = is_last ? NULL : OPAL_CONTAINER_OF(access->link.next, access_t, link);
    }

    if (!queue->is_callback_busy && next_ready_piece(queue)) {
        queue->is_callback_busy = true;
        opal_callback_defer(&queue->callback);
    }
}

/* The calls. */

static queue_t *queue_of(ompi_win_t *win)
{
    opal_assert(opal_lock_is_held(&ompi_win_vci(win)->lock));
    if (win->device_queue)
        return win->device_queue;

    queue_t *queue = opal_alloc(1, sizeof *queue);
    queue->vci = ompi_win_vci(win);
    queue->may_be_refused = win->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    queue->oldest = NONE_QUEUED;
    queue->callback.run = carry_out_ready_pieces;
    opal_list_init(&queue->accesses);
    opal_list_init(&queue->waiting_pieces);
    win->device_queue = queue;
    return queue;
}

static opal_buffer_t keep_input(const opal_buffer_t *input, char short_copy[OPAL_COPY_SHORT_MAX])
{
    if (input->kind == OPAL_MEMORY_DEVICE || input->size > OPAL_COPY_SHORT_MAX)
        return opal_buffer_part(input, 0, input->size);
    opal_pack(input, 0, short_copy, input->size);
    return opal_buffer_of_bytes(short_copy, input->size);
}

static void wait_for_accesses(queue_t *queue, uint64_t last_number)
{
    OPAL_WAIT_UNTIL(queue->vci, queue->oldest > last_number);
}

int ompi_win_queue_access(ompi_win_t *win, ompi_win_member_t *member, const opal_rma_access_t *access,
                          const opal_buffer_t *comparand, ompi_request_t **request)
{
    size_t length = access->operation.fetches ? access->remote.size : access->origin.size;
    if (length == 0)
        return ompi_win_access_is_done(request);

    access_t *queued = opal_alloc(1, sizeof *queued);
    queued->member = member;
    queued->operation = access->operation;
    queued->length = length;
    queued->remote = opal_buffer_part(&access->remote, 0, access->remote.size);
    queued->buffers[ORIGIN] = keep_input(&access->origin, queued->short_inputs[ORIGIN]);
    if (comparand)
        queued->buffers[COMPARAND] = keep_input(comparand, queued->short_inputs[COMPARAND]);
    if (access->operation.fetches)
        queued->buffers[RESULT] = opal_buffer_part(&access->result, 0, access->result.size);
    if (request) {
        queued->request = ompi_win_new_request(win, member);
        *request = queued->request;
    }
    member->flush_is_a_fence = false;

    opal_vci_t *vci = ompi_win_vci(win);
    opal_lock(&vci->lock);
    queue_t *queue = queue_of(win);
    uint64_t number = ++queue->last_number;
    queued->number = number;
    if (opal_list_empty(&queue->accesses))
        queue->oldest = number;
    opal_list_append(&queue->accesses, &queued->link);
    queue->access_count++;
    if (!queue->next_to_cut)
        queue->next_to_cut = queued;
    advance(queue);
    bool has_too_many = queue->access_count > ACCESSES_MAX;
    opal_unlock(&vci->lock);

    opal_callbacks_run();
    if (has_too_many)
        wait_for_accesses(queue, number - ACCESSES_MAX / 2);
    return MPI_SUCCESS;
}

bool ompi_win_has_queued_accesses(const ompi_win_t *win)
{
    const queue_t *queue = win->device_queue;
    return queue && queue->oldest != NONE_QUEUED;
}

void ompi_win_wait_for_queue(ompi_win_t *win)
{
    queue_t *queue = win->device_queue;
    opal_lock(&queue->vci->lock);
    uint64_t last_number = queue->last_number;
    opal_unlock(&queue->vci->lock);
    wait_for_accesses(queue, last_number);
}

static int take_failure(ompi_win_member_t *member, int rc)
{
    const char *failure = atomic_exchange(&member->device_failure, NULL);
    return failure ? ompi_fail(MPI_ERR_BUFFER, "an earlier access to rank %d has failed: %s", member->rank, failure)
                   : rc;
}

int ompi_win_take_queue_error(ompi_win_t *win, ompi_win_member_t *member)
{
    if (member)
        return take_failure(member, MPI_SUCCESS);

    int rc = MPI_SUCCESS;
    OMPI_WIN_FOREACH_MEMBER(each, win)
    {
        rc = take_failure(each, rc);
    }
    return rc;
}

void ompi_win_free_queue(ompi_win_t *win)
{
    queue_t *queue = win->device_queue;
    if (!queue)
        return;
    OPAL_WAIT_UNTIL(queue->vci, queue->oldest == NONE_QUEUED && !queue->is_callback_busy);

    /* The thread that has finished the last access may still be at work on the queue, under the lock. */
    opal_lock(&queue->vci->lock);
    win->device_queue = NULL;
    opal_unlock(&queue->vci->lock);
    free(queue);
}
