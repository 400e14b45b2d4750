/*
 * Sends active messages as frames (frame.h).
 *
 * Buffered sends. A frame is built in the connection's buffer `out`, and is normally written at once. But a write costs
 * microseconds, so the messages of a burst are held and written together. A burst is a run of messages in quick
 * succession, with no poll between them. What is held is written at the first of these:
 *
 *   - the VCI's next poll;
 *   - the send that brings it to COALESCE_BYTES;
 *   - a tick of the service thread's timer, at most btl_tcp_hold_time later, since the program may be computing.
 *
 * The first `burst.threshold` messages of a burst are never held. The threshold doubles each time that the timer has
 * to write, since holding then only delayed the messages, and it falls by one each time that a poll does.
 *
 * Zero-copy sends. The header goes into `out`, and one system call writes it with the payload from the sender's own
 * memory. If the kernel takes only part, polls and the timer write the rest, and nothing else is sent on the
 * connection meanwhile. Whoever writes the last byte puts the connection on the list `completed`, and the next poll
 * calls the completion. If a write fails, the completion waits until the peer is declared to have failed.
 *
 * A connection is on its VCI's list `unsent` exactly while it is writable and has bytes to write.
 */
#include "opal/mca/btl/tcp/tcp.h"

#include "opal/progress/service.h"
#include "opal/util/system.h"

#include <errno.h>

enum {
    COALESCE_BYTES = 32 << 10,
    BURST_GAP_NS = 5000, /* Beside a longer gap between messages, the cost of a write matters little. */

    FAST_TICK_MIN_US = 50,
    SLOW_TICK_US = 20000, /* The timer's period while all that is left waits for room in the kernel. */
    IDLE_TICKS = 8,       /* With nothing held, the timer stops after so many ticks that saw no flush. */
};

/* Writing. */

/* Tells the timer that the program is still calling the library. Only the lock's holder writes the count. */
static void count_flush(tcp_vci_t *state)
{
    unsigned flushes = atomic_load_explicit(&state->flushes, memory_order_relaxed);
    atomic_store_explicit(&state->flushes, flushes + 1, memory_order_relaxed);
}

static void join_unsent(tcp_connection_t *connection)
{
    if (!connection->unsent_link.next)
        opal_list_append(&connection->state->unsent, &connection->unsent_link);
}

/* Empties the buffer, once its bytes have been written or are no longer wanted. */
static void reset_output(tcp_connection_t *connection)
{
    connection->out.start = 0;
    connection->out.end = 0;
    connection->blocked = false;
    connection->more_follows = false;
    if (!connection->unsent_link.next)
        return;

    opal_list_remove(&connection->unsent_link);
    connection->unsent_link.next = NULL;
    if (opal_list_empty(&connection->state->unsent))
        atomic_store_explicit(&connection->state->holding, false, memory_order_relaxed);
    if (connection->watched & POLLOUT)
        tcp_watch(connection, POLLIN);
}

void tcp_stop_sending(tcp_connection_t *connection)
{
    connection->writable = false;
    reset_output(connection);
}

/*
 * The connection stays open for reading, so that what the peer had sent is delivered. The shutdown makes both ends
 * find the end of the stream after that, whatever the error was.
 */
static OPAL_COLD void on_write_error(tcp_connection_t *connection, int error)
{
    tcp_check_buffer(error, connection, "sent to");
    tcp_record_error(connection, error);
    tcp_stop_sending(connection);
    shutdown(connection->fd, SHUT_RDWR);
}

static bool is_transient(int error)
{
    return error == EAGAIN || error == EINTR || error == ENOBUFS || error == ENOMEM;
}

/* One write: of the buffer, and then of a zero-copy payload if there is one. */
static OPAL_ALWAYS_INLINE long write_socket(const tcp_connection_t *connection)
{
    char *buffered = connection->out.bytes + connection->out.start;
    size_t buffered_length = connection->out.end - connection->out.start;
    if (OPAL_LIKELY(!connection->tls && !connection->zcopy_out.left))
        return OPAL_SOCKET_CALL(sendto, connection->fd, buffered, buffered_length, MSG_NOSIGNAL, NULL, 0);

    struct iovec parts[] = {{.iov_base = buffered, .iov_len = buffered_length},
                            {.iov_base = (void *)connection->zcopy_out.next, .iov_len = connection->zcopy_out.left}};
    if (connection->tls)
        return opal_tls_write(connection->tls, parts, 2);
    return OPAL_SOCKET_CALL(sendmsg, connection->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
}

static void advance_zcopy(tcp_connection_t *connection, size_t written)
{
    connection->zcopy_out.next += written;
    connection->zcopy_out.left -= written;

    /* There is no completion yet during the write in tcp_am_zcopy, which reports success by its result instead. */
    if (!connection->zcopy_out.left && connection->zcopy_out.completion)
        opal_list_append(&connection->state->completed, &connection->zcopy_out.link);
}

/* Writes as much as the kernel takes. Returns whether anything went, or the connection failed. */
static bool flush(tcp_connection_t *connection)
{
    opal_assert(connection->writable);
    long result = write_socket(connection);
    connection->state->idle_polls = 0;
    if (OPAL_UNLIKELY(result < 0 && !is_transient(errno))) {
        on_write_error(connection, errno);
        return true;
    }

    size_t written = (size_t)OPAL_MAX(result, 0);
    size_t from_buffer = OPAL_MIN(written, connection->out.end - connection->out.start);
    connection->out.start += from_buffer;
    if (written > from_buffer)
        advance_zcopy(connection, written - from_buffer);

    if (OPAL_LIKELY(connection->out.start == connection->out.end && !connection->zcopy_out.left)) {
        reset_output(connection);
    } else {
        /* A thread that is asleep already must wake, so as to watch this socket for room. */
        if (!connection->blocked)
            opal_wake();
        connection->blocked = true;
        join_unsent(connection);
    }
    return written > 0;
}

bool tcp_flush_all(tcp_vci_t *state, bool blocked_too)
{
    opal_assert(tcp_holds_lock(state));
    count_flush(state);

    bool wrote = false;
    OPAL_LIST_FOREACH_SAFE (link, &state->unsent) {
        tcp_connection_t *connection = OPAL_CONTAINER_OF(link, tcp_connection_t, unsent_link);
        if (!connection->blocked && connection->burst.threshold > TCP_BURST_THRESHOLD_MIN)
            connection->burst.threshold--;
        if (blocked_too || !connection->blocked)
            wrote |= flush(connection);
    }
    return wrote;
}

/* The timer. */

/* The timer writes only after a whole period with no flush, which may take two ticks. So a period is half the limit. */
static OPAL_NOINLINE void start_fast_timer(tcp_vci_t *state)
{
    state->timer_is_fast = true;
    tcp_set_timer(state, OPAL_MAX(tcp_config.hold_us / 2, FAST_TICK_MIN_US));
}

/* Writes what the program has left behind. If nothing goes, the timer slows down, or stops if nothing is left. */
static void flush_for_absent_program(tcp_vci_t *state)
{
    /* This program computes after its bursts, so holding only delays them. tcp_flush_all takes the 1 off again. */
    OPAL_LIST_FOREACH (link, &state->unsent) {
        tcp_connection_t *connection = OPAL_CONTAINER_OF(link, tcp_connection_t, unsent_link);
        if (!connection->blocked)
            connection->burst.threshold = OPAL_MIN(2 * connection->burst.threshold + 1, TCP_BURST_THRESHOLD_MAX);
    }

    if (tcp_flush_all(state, true)) {
        if (!state->timer_is_fast)
            start_fast_timer(state);
        opal_wake();
    } else {
        state->timer_is_fast = false;
        tcp_set_timer(state, opal_list_empty(&state->unsent) ? 0 : SLOW_TICK_US);
    }
}

/* Runs on the service thread. As long as the program flushes by itself, this takes no lock and so does not slow it. */
void tcp_on_tick(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *argument)
{
    tcp_vci_t *state = argument;
    unsigned flushes = atomic_load_explicit(&state->flushes, memory_order_relaxed);
    state->idle_ticks = flushes == state->flushes_seen ? state->idle_ticks + 1 : 0;
    state->flushes_seen = flushes;

    unsigned ticks_to_wait = atomic_load_explicit(&state->holding, memory_order_relaxed) ? 1 : IDLE_TICKS;
    if (state->idle_ticks < ticks_to_wait)
        return;

    opal_lock(&state->vci->lock);
    flush_for_absent_program(state);
    state->flushes_seen = atomic_load_explicit(&state->flushes, memory_order_relaxed);
    opal_unlock(&state->vci->lock);
}

/* Leaves the buffer to a poll or the timer. The sender takes its message for sent, and may not poll for hours. */
static void hold(tcp_connection_t *connection)
{
    tcp_vci_t *state = connection->state;
    join_unsent(connection);

    /* Counting a flush makes the timer wait a whole period from now. */
    if (!atomic_load_explicit(&state->holding, memory_order_relaxed)) {
        count_flush(state);
        atomic_store_explicit(&state->holding, true, memory_order_relaxed);
    }
    if (OPAL_UNLIKELY(!state->timer_is_fast))
        start_fast_timer(state);
}

/* Building frames. */

/* The slow part of has_room. At a connection's first use, it asks the service thread to connect. */
static OPAL_NOINLINE bool make_room(tcp_connection_t *connection, size_t frame_bytes)
{
    if (!connection->requested) {
        connection->requested = true;
        opal_service_post(tcp_connect, connection);
    }
    if (!connection->writable || connection->zcopy_out.left)
        return false;

    if (!connection->blocked)
        flush(connection);
    if (connection->out.end - connection->out.start + frame_bytes > TCP_BUFFER_BYTES)
        return false;
    tcp_buffer_compact(&connection->out);
    return connection->writable;
}

static OPAL_ALWAYS_INLINE bool has_room(tcp_connection_t *connection, size_t frame_bytes)
{
    opal_assert(tcp_holds_lock(connection->state));
    if (OPAL_LIKELY(connection->writable && !connection->zcopy_out.left &&
                    connection->out.end + frame_bytes <= TCP_BUFFER_BYTES))
        return true;
    return make_room(connection, frame_bytes);
}

/* Returns where the payload of the next frame goes, or NULL if there is no room. */
static OPAL_ALWAYS_INLINE char *reserve_payload(tcp_connection_t *connection, size_t length)
{
    opal_assert(length <= TCP_BCOPY_MAX);
    size_t frame_bytes = tcp_frame_bytes(length);
    if (!has_room(connection, frame_bytes))
        return NULL;

    /* The frame's last word holds the padding, if there is any. Zeroing it keeps old bytes off the network. */
    char *frame = connection->out.bytes + connection->out.end;
    memset(frame + frame_bytes - TCP_WORD, 0, TCP_WORD);
    return frame + TCP_HEADER_BYTES;
}

static OPAL_ALWAYS_INLINE void write_header(tcp_connection_t *connection, uint64_t first, uint64_t second,
                                            unsigned id_and_flags, size_t length)
{
    uint64_t control = id_and_flags | (uint64_t)length << TCP_LENGTH_SHIFT;
    tcp_header_t header = {opal_wire64(first), opal_wire64(second), opal_wire64(control)};
    memcpy(connection->out.bytes + connection->out.end, &header, sizeof header);
}

/* Counts a message that finds the buffer empty, and returns whether it is far enough into a burst to be held. */
static bool is_in_burst(tcp_connection_t *connection)
{
    if (connection->burst.poll != connection->state->polls) {
        connection->burst.poll = connection->state->polls;
        connection->burst.length = 0;
    }

    connection->burst.length++;
    if (connection->burst.length <= connection->burst.threshold || !tcp_config.hold_us)
        return false;
    return opal_now() - connection->burst.last_write_time < BURST_GAP_NS;
}

/* Adds the frame that has been built at the end of the buffer to the stream, and writes it or holds it. */
static OPAL_ALWAYS_INLINE void commit_frame(tcp_connection_t *connection, size_t length)
{
    /* A frame joins those that are held. But if they only waited for this one, all of them go now. */
    bool coalesce = connection->out.end ? !connection->more_follows : is_in_burst(connection);
    connection->out.end += tcp_frame_bytes(length);

    if (!connection->blocked && (!coalesce || connection->out.end >= COALESCE_BYTES)) {
        flush(connection);

        /* The clock is read only if the next message could be held. */
        if (connection->burst.length >= connection->burst.threshold)
            connection->burst.last_write_time = opal_now();
    }
    if (connection->out.end)
        hold(connection);
}

/* The operations. */

bool tcp_am_short(void *argument, uint64_t first, uint64_t second, const void *payload, size_t length, unsigned id)
{
    tcp_connection_t *connection = argument;
    char *room = reserve_payload(connection, length);
    if (!room)
        return false;

    opal_copy(room, payload, length);
    write_header(connection, first, second, id, length);
    commit_frame(connection, length);
    return true;
}

bool tcp_am_bcopy(void *argument, const opal_am_t *am)
{
    tcp_connection_t *connection = argument;
    char *room = reserve_payload(connection, am->length);
    if (!room)
        return false;

    opal_am_pack(am, room);
    write_header(connection, am->first, am->second, am->id, am->length);
    if (!am->more) {
        commit_frame(connection, am->length);
        return true;
    }

    /* The sender sends again or polls before anyone depends on this frame, so it needs no timer. */
    connection->out.end += tcp_frame_bytes(am->length);
    connection->more_follows = true;
    join_unsent(connection);
    return true;
}

opal_btl_status_t tcp_am_zcopy(void *argument, const opal_am_t *am, opal_completion_t *completion)
{
    tcp_connection_t *connection = argument;
    opal_assert(am->length > 0 && am->length <= TCP_ZCOPY_MAX);
    if (connection->zcopy_out.completion || !has_room(connection, TCP_HEADER_BYTES))
        return OPAL_BTL_BUSY;

    write_header(connection, am->first, am->second, am->id | TCP_ZCOPY, am->length);
    connection->out.end += TCP_HEADER_BYTES;
    connection->zcopy_out.next = opal_buffer_at(am->data, am->offset);
    connection->zcopy_out.left = am->length;

    flush(connection);
    if (!connection->zcopy_out.left)
        return OPAL_BTL_DONE;

    connection->zcopy_out.completion = completion;
    return OPAL_BTL_IN_PROGRESS;
}

static void complete_zcopy_send(tcp_connection_t *connection)
{
    opal_completion_t *completion = connection->zcopy_out.completion;
    bool succeeded = connection->zcopy_out.left == 0;
    if (succeeded)
        opal_list_remove(&connection->zcopy_out.link);

    /* The completion may start the next send. */
    connection->zcopy_out.completion = NULL;
    completion->done(completion, succeeded);
}

void tcp_complete_zcopy_sends(tcp_vci_t *state)
{
    opal_assert(tcp_holds_lock(state));
    while (!opal_list_empty(&state->completed))
        complete_zcopy_send(OPAL_CONTAINER_OF(state->completed.next, tcp_connection_t, zcopy_out.link));
}

void tcp_abort_zcopy_send(tcp_connection_t *connection)
{
    opal_assert(tcp_holds_lock(connection->state) && !connection->writable);
    if (connection->zcopy_out.completion)
        complete_zcopy_send(connection);
}
