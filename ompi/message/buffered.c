/*
 * Buffered sends. Each packs its data into a block of an attached buffer, starts an ordinary send of that block, and
 * returns. The block is given back when that send completes. Only the data lies in the program's buffer, so a message
 * needs none of MPI_BSEND_OVERHEAD.
 *
 * A nonblocking call does not wait for a copy to or from a device. Its send is held until that copy is over.
 *
 * A send uses the buffer of its communicator, or else that of its session, or else that of the process. Blocks are
 * numbered in the order of their sends, so a flush is complete when the oldest block that is left is newer than it.
 */
#include "ompi/message/buffered.h"

#include "ompi/datatype/device.h"
#include "ompi/instance/instance.h"
#include "ompi/instance/session.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/message/buffer_space.h"

#include <inttypes.h>

struct ompi_send_buffer {
    char *base; /* It may be MPI_BUFFER_AUTOMATIC, and each block's data is then allocated by itself. */
    int64_t size;
    ompi_buffer_space_t space; /* An automatic buffer's blocks take none of it, but it keeps their order. */
    opal_link_t flushes;       /* The oldest comes first. */
    uint64_t next_serial;
    _Atomic size_t block_count;
    uint64_t session; /* The serial of the session that it is attached to, or NO_SESSION. */
    opal_link_t link; /* In `session_buffers`, if it has a session. */
};

enum { NO_SESSION = 0 };

typedef struct {
    ompi_buffer_block_t place;
    ompi_send_buffer_t *buffer;
    char *data;
    uint64_t serial;
} block_t;

/* The request of a flush. It completes when the blocks with lower serials are gone. */
typedef struct {
    ompi_request_t request;
    opal_link_t link;
    uint64_t serial;
    bool waiting;
    bool abandoned; /* The program has freed it while it was waiting. */
} flush_t;

/* The request of MPI_Bsend_init, and of an MPI_Ibsend that may involve a device. */
typedef struct {
    ompi_request_t request;
    ompi_data_t data;
    int dest, tag;
    char *failure; /* The message of its latest error. */

    /* These are in use while a device fills the block. */
    block_t *block;
    opal_device_copy_t copy;
    ompi_request_t *held_send; /* It is NULL once that has failed. */
} bsend_t;

/* It guards all buffers, since one buffer's blocks may be on any VCI. It may be taken under a VCI's lock. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

ompi_send_buffer_t *ompi_process_send_buffer;
static opal_link_t session_buffers = {&session_buffers, &session_buffers};

/* The caller of this and the next two holds the mutex. */
static ompi_send_buffer_t *buffer_for(const ompi_comm_t *comm)
{
    if (comm->send_buffer)
        return comm->send_buffer;
    OPAL_LIST_FOREACH (link, &session_buffers) {
        ompi_send_buffer_t *buffer = OPAL_CONTAINER_OF(link, ompi_send_buffer_t, link);
        if (buffer->session == comm->group->session)
            return buffer;
    }
    return ompi_process_send_buffer;
}

static bool find_room(ompi_send_buffer_t *buffer, block_t *block, size_t size)
{
    if (buffer->base == MPI_BUFFER_AUTOMATIC) {
        block->data = malloc(size + 1);
        if (!block->data)
            return false;
        ompi_buffer_space_take(&buffer->space, &block->place, 0);
    } else {
        if (!ompi_buffer_space_take(&buffer->space, &block->place, size))
            return false;
        block->data = opal_displace(buffer->base, (int64_t)block->place.offset);
    }

    block->buffer = buffer;
    block->serial = buffer->next_serial;
    buffer->next_serial++;
    buffer->block_count++;
    return true;
}

/* Completes the flushes that began before the oldest block that is left. */
static void complete_flushes(ompi_send_buffer_t *buffer)
{
    ompi_buffer_block_t *oldest = ompi_buffer_space_oldest(&buffer->space);
    uint64_t first_left = oldest ? OPAL_CONTAINER_OF(oldest, block_t, place)->serial : buffer->next_serial;
    OPAL_LIST_FOREACH_SAFE (link, &buffer->flushes) {
        flush_t *flush = OPAL_CONTAINER_OF(link, flush_t, link);
        if (flush->serial > first_left)
            break;

        opal_list_remove(link);
        flush->waiting = false;
        if (flush->abandoned)
            ompi_object_delete(flush);
        else
            ompi_request_complete(&flush->request);
    }
}

static void give_back(block_t *block)
{
    ompi_send_buffer_t *buffer = block->buffer;
    pthread_mutex_lock(&mutex);
    ompi_buffer_space_give_back(&buffer->space, &block->place);
    complete_flushes(buffer);
    if (buffer->base == MPI_BUFFER_AUTOMATIC)
        free(block->data);
    buffer->block_count--;
    pthread_mutex_unlock(&mutex);
    free(block);
}

static void block_sent(ompi_request_t *request)
{
    block_t *block = request->owner;
    request->ops->release(request);
    give_back(block);
}

/* Describes the error, and returns it. */
static int no_room(const ompi_comm_t *comm, size_t size)
{
    pthread_mutex_lock(&mutex);
    const ompi_send_buffer_t *buffer = buffer_for(comm);
    int64_t capacity = buffer ? buffer->size : 0;
    size_t messages = buffer ? buffer->block_count : 0;
    pthread_mutex_unlock(&mutex);

    if (!buffer)
        return ompi_fail(MPI_ERR_BUFFER, "no buffer is attached for the message's %zu bytes; call MPI_Buffer_attach",
                         size);
    return ompi_fail(MPI_ERR_BUFFER,
                     "the attached buffer (%" PRId64 " bytes, with %zu messages in it) has no room for %zu bytes more",
                     capacity, messages, size);
}

/* Returns NULL if there is no room. */
static block_t *try_to_take_block(const ompi_comm_t *comm, size_t size)
{
    block_t *block = opal_alloc(1, sizeof *block);
    pthread_mutex_lock(&mutex);
    ompi_send_buffer_t *buffer = buffer_for(comm);
    bool placed = buffer && find_room(buffer, block, size);
    pthread_mutex_unlock(&mutex);
    if (placed)
        return block;
    free(block);
    return NULL;
}

/* Returns whether anything happened. It drops the lock of `held` meanwhile, since no thread may hold two VCIs' locks.
 */
static bool poll_message_vcis(opal_vci_t *held)
{
    bool happened = false;
    opal_unlock(&held->lock);
    for (unsigned open = opal_open_vcis & ((1U << OPAL_MESSAGE_VCIS) - 1); open; open &= open - 1) {
        opal_vci_t *vci = &opal_vcis[__builtin_ctz(open)];
        opal_lock(&vci->lock);
        happened |= opal_vci_poll(vci, false);
        opal_unlock(&vci->lock);
    }
    opal_lock(&held->lock);
    return happened;
}

/*
 * A poll may complete earlier sends on any VCI, and so make room. One more try follows a poll that found nothing, since
 * another thread may have completed them meanwhile.
 */
static int take_block(const ompi_comm_t *comm, size_t size, block_t **block)
{
    opal_assert(opal_lock_is_held(&comm->vci->lock));
    bool may_find_room = true;
    while (!(*block = try_to_take_block(comm, size))) {
        if (!may_find_room)
            return no_room(comm, size);
        may_find_room = poll_message_vcis(comm->vci);
    }
    return MPI_SUCCESS;
}

/* `error` has been described. */
static void complete_bsend(bsend_t *send, int error)
{
    send->request.error = error;
    if (error) {
        free(send->failure);
        send->failure = opal_strdup(opal_last_error());
    }
    ompi_request_complete(&send->request);
}

static void on_held_send_failed(ompi_request_t *request)
{
    bsend_t *send = request->owner;
    send->held_send = NULL;
    request->ops->release(request);
}

static void on_block_filled(opal_device_copy_t *copy, const char *failure)
{
    bsend_t *send = OPAL_CONTAINER_OF(copy, bsend_t, copy);
    if (send->held_send) {
        send->held_send->on_complete = block_sent;
        send->held_send->owner = send->block;
        ompi_pml.resume(send->held_send, !failure);
    } else {
        give_back(send->block);
    }
    complete_bsend(send, failure ? ompi_fail(MPI_ERR_BUFFER, "%s", failure) : MPI_SUCCESS);
}

static void send_once_filled(bsend_t *send, block_t *block, const opal_buffer_t *to, const opal_buffer_t *from)
{
    ompi_comm_t *comm = send->request.comm;
    ompi_data_t bytes = ompi_bytes(block->data, to->size);
    ompi_request_t *request = ompi_pml.send_request(&bytes, send->dest, send->tag, false, comm);
    request->on_complete = on_held_send_failed;
    request->owner = send;
    send->block = block;
    send->held_send = request;
    ompi_pml.hold(request);
    ompi_request_start(request);
    opal_device_copy_start(&send->copy, comm->vci, to, from, on_block_filled);
}

/* What send_buffered returns if it has left the rest to on_block_filled. */
enum { UNDER_WAY = -1 };

/* It waits for a device only if `nonblocking` is NULL. */
static int send_buffered(ompi_data_t data, int dest, int tag, ompi_comm_t *comm, bsend_t *nonblocking)
{
    if (dest == MPI_PROC_NULL)
        return MPI_SUCCESS;
    block_t *block;
    size_t size = ompi_data_size(data);
    int rc = take_block(comm, size, &block);
    if (rc != MPI_SUCCESS)
        return rc;

    ompi_data_t bytes = ompi_bytes(block->data, size);
    opal_buffer_t to = ompi_program_buffer(bytes, NULL);
    opal_buffer_t from = ompi_program_buffer(data, &comm->is_asserted_host);
    if (nonblocking && (to.kind == OPAL_MEMORY_DEVICE || from.kind == OPAL_MEMORY_DEVICE)) {
        send_once_filled(nonblocking, block, &to, &from);
        return UNDER_WAY;
    }
    if (opal_device_copy(&to, &from, size) != OPAL_SUCCESS) {
        give_back(block);
        return MPI_ERR_BUFFER;
    }

    ompi_request_t *request = ompi_pml.send_request(&bytes, dest, tag, false, comm);
    request->on_complete = block_sent;
    request->owner = block;
    ompi_request_start(request);
    return MPI_SUCCESS;
}

int ompi_bsend(const void *buf, int64_t count, ompi_datatype_t *datatype, int dest, int tag, ompi_comm_t *comm)
{
    opal_lock(&comm->vci->lock);
    int rc = send_buffered((ompi_data_t){(void *)buf, count, datatype}, dest, tag, comm, NULL);
    opal_unlock(&comm->vci->lock);
    return rc;
}

static void start_bsend(ompi_request_t *request)
{
    bsend_t *send = (bsend_t *)request;
    int rc = send_buffered(send->data, send->dest, send->tag, request->comm, send);
    if (rc != UNDER_WAY)
        complete_bsend(send, rc);
}

static void release_bsend(ompi_request_t *request)
{
    bsend_t *send = (bsend_t *)request;
    free(send->failure);
    ompi_datatype_release(send->data.type);
    ompi_comm_release_locked(request->comm);
    ompi_object_delete(request);
}

static void explain_bsend(const ompi_request_t *request)
{
    opal_record_error("%s", ((const bsend_t *)request)->failure);
}

int ompi_bsend_init(const void *buf, int64_t count, ompi_datatype_t *datatype, int dest, int tag, ompi_comm_t *comm,
                    ompi_request_t **request)
{
    static const ompi_request_ops_t ops = {.start = start_bsend,
                                           .release = release_bsend,
                                           .cancel = ompi_request_too_late_to_cancel,
                                           .explain = explain_bsend};
    bsend_t *send = opal_alloc(1, sizeof *send);
    *send = (bsend_t){.data = {(void *)buf, count, ompi_retain(datatype)}, .dest = dest, .tag = tag};
    ompi_request_init(&send->request, &ops, comm->vci, comm);
    send->request.persistent = true;
    *request = &send->request;

    opal_lock(&comm->vci->lock);
    comm->holds++;
    opal_unlock(&comm->vci->lock);
    return MPI_SUCCESS;
}

int ompi_ibsend(const void *buf, int64_t count, ompi_datatype_t *datatype, int dest, int tag, ompi_comm_t *comm,
                ompi_request_t **request)
{
    int rc;
    if (ompi_may_be_on_device(NULL)) {
        ompi_bsend_init(buf, count, datatype, dest, tag, comm, request);
        (*request)->persistent = false;
        opal_lock(&comm->vci->lock);
        ompi_request_start(*request);
        bool is_complete = ompi_request_is_complete(*request);
        opal_unlock(&comm->vci->lock);
        if (!is_complete)
            return MPI_SUCCESS;
        rc = ompi_request_await(*request, NULL);
    } else {
        rc = ompi_bsend(buf, count, datatype, dest, tag, comm);
    }

    *request = rc ? NULL : &ompi_request_done;
    return rc;
}

/* `holder` is the pointer in the process, the communicator or the session that the buffer is attached to. */
static int attach(ompi_send_buffer_t **holder, uint64_t session, void *base, int64_t size)
{
    if (ompi_instance_check())
        return MPI_ERR_OTHER;
    if (*holder)
        return ompi_fail(MPI_ERR_BUFFER, "a buffer is attached already; detach it first");
    if (!base && size)
        return ompi_fail(MPI_ERR_BUFFER, "buffer is NULL, but size is %" PRId64, size);

    ompi_send_buffer_t *buffer = opal_alloc(1, sizeof *buffer);
    buffer->base = base;
    buffer->size = base == MPI_BUFFER_AUTOMATIC ? 0 : size;
    ompi_buffer_space_init(&buffer->space, (size_t)buffer->size);
    opal_list_init(&buffer->flushes);
    buffer->session = session;

    pthread_mutex_lock(&mutex);
    *holder = buffer;
    if (session != NO_SESSION)
        opal_list_append(&session_buffers, &buffer->link);
    pthread_mutex_unlock(&mutex);
    return MPI_SUCCESS;
}

void ompi_send_buffer_remove(ompi_send_buffer_t **holder)
{
    pthread_mutex_lock(&mutex);
    ompi_send_buffer_t *buffer = *holder;
    *holder = NULL;
    if (buffer && buffer->session != NO_SESSION)
        opal_list_remove(&buffer->link);
    pthread_mutex_unlock(&mutex);

    if (buffer)
        OPAL_WAIT_UNTIL(&opal_vcis[0], buffer->block_count == 0);
    free(buffer);
}

/* Detaching when nothing is attached gives a null buffer and no error. Libraries do that to find out if there is one.
 */
static int detach(ompi_send_buffer_t **holder, void *buffer_addr, int64_t *size)
{
    void *base = *holder ? (*holder)->base : NULL;
    memcpy(buffer_addr, &base, sizeof base);
    *size = *holder ? (*holder)->size : 0;
    ompi_send_buffer_remove(holder);
    return MPI_SUCCESS;
}

/* A flush that is still waiting is deleted when it would have completed. */
static int retire_flush(ompi_request_t *request)
{
    flush_t *flush = (flush_t *)request;
    pthread_mutex_lock(&mutex);
    if (flush->waiting)
        flush->abandoned = true;
    else
        ompi_object_delete(flush);
    pthread_mutex_unlock(&mutex);
    return MPI_SUCCESS;
}

static int start_flush(ompi_send_buffer_t *const *holder, ompi_request_t **request)
{
    static const ompi_request_ops_t ops = {.retire = retire_flush};
    *request = &ompi_request_done;
    pthread_mutex_lock(&mutex);
    if (*holder && (*holder)->block_count) {
        flush_t *flush = opal_alloc(1, sizeof *flush);
        *request = &flush->request;
        ompi_request_init(*request, &ops, &opal_vcis[0], NULL);
        ompi_request_activate(*request);
        flush->serial = (*holder)->next_serial;
        flush->waiting = true;
        opal_list_append(&(*holder)->flushes, &flush->link);
    }
    pthread_mutex_unlock(&mutex);
    return MPI_SUCCESS;
}

static int flush_now(ompi_send_buffer_t *const *holder)
{
    ompi_request_t *request;
    start_flush(holder, &request);
    return ompi_request_await(request, NULL);
}

int ompi_buffer_attach(void *buffer, int64_t size)
{
    return attach(&ompi_process_send_buffer, NO_SESSION, buffer, size);
}

int ompi_buffer_detach(void *buffer_addr, int64_t *size)
{
    return detach(&ompi_process_send_buffer, buffer_addr, size);
}

int ompi_buffer_flush(void)
{
    return flush_now(&ompi_process_send_buffer);
}

int ompi_buffer_iflush(ompi_request_t **request)
{
    return start_flush(&ompi_process_send_buffer, request);
}

int ompi_comm_attach_buffer(ompi_comm_t *comm, void *buffer, int64_t size)
{
    return attach(&comm->send_buffer, NO_SESSION, buffer, size);
}

int ompi_comm_detach_buffer(ompi_comm_t *comm, void *buffer_addr, int64_t *size)
{
    return detach(&comm->send_buffer, buffer_addr, size);
}

int ompi_comm_flush_buffer(ompi_comm_t *comm)
{
    return flush_now(&comm->send_buffer);
}

int ompi_comm_iflush_buffer(ompi_comm_t *comm, ompi_request_t **request)
{
    return start_flush(&comm->send_buffer, request);
}

int ompi_session_attach_buffer(ompi_session_t *session, void *buffer, int64_t size)
{
    return attach(&session->send_buffer, session->serial, buffer, size);
}

int ompi_session_detach_buffer(ompi_session_t *session, void *buffer_addr, int64_t *size)
{
    return detach(&session->send_buffer, buffer_addr, size);
}

int ompi_session_flush_buffer(ompi_session_t *session)
{
    return flush_now(&session->send_buffer);
}

int ompi_session_iflush_buffer(ompi_session_t *session, ompi_request_t **request)
{
    return start_flush(&session->send_buffer, request);
}
