/*
 * Reads the ranks' output and passes it on in whole lines.
 *
 * An unfinished line, such as a prompt, is shown once its rank has been quiet for a moment. That rank then has the
 * floor: the others' lines wait until it ends its line, though not for ever.
 */
#include "orte/daemon/internal.h"

#include "opal/util/list.h"
#include "opal/util/system.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { READ_BYTES = 64 << 10, LINE_BYTES_MAX = 1 << 20, QUIET_MS = 100, FLOOR_MS = 2000 };

typedef struct {
    opal_link_t link;
    struct event *event; /* NULL after the end of the file */
    int fd, sink;
    char *held;
    size_t length;
    size_t lines; /* of the held bytes, those that are whole lines */
    uint64_t last_read;
} stream_t;

static opal_link_t streams = {&streams, &streams};
static struct event *timer;
static struct {
    stream_t *holder;
    uint64_t since;
} floors[STDERR_FILENO + 1];

static void emit(stream_t *stream, size_t length)
{
    if (!length)
        return;
    orte_output_write(stream->sink, stream->held, length);
    bool keeps_floor = stream->held[length - 1] != '\n' && stream->event;
    if (keeps_floor && floors[stream->sink].holder != stream)
        floors[stream->sink].since = opal_now();
    floors[stream->sink].holder = keeps_floor ? stream : NULL;
    stream->length -= length;
    stream->lines = 0;
    memmove(stream->held, stream->held + length, stream->length);
}

/* Emits what may go now. Returns whether some has to wait. */
static bool flush(stream_t *stream)
{
    uint64_t now = opal_now();
    stream_t *holder = floors[stream->sink].holder;
    if (holder && holder != stream && now - floors[stream->sink].since < FLOOR_MS * OPAL_MILLISECOND)
        return stream->length > 0;
    bool everything = !stream->event || stream->length - stream->lines >= LINE_BYTES_MAX ||
                      now - stream->last_read >= QUIET_MS * OPAL_MILLISECOND;
    emit(stream, everything ? stream->length : stream->lines);
    if (floors[stream->sink].holder == stream && !stream->event)
        floors[stream->sink].holder = NULL;
    return stream->length > 0;
}

/* A stream that may not be emptied is not read either, which holds its rank back and bounds our memory. */
static void attend(stream_t *stream)
{
    struct timeval soon = orte_milliseconds(QUIET_MS / 2);
    if (flush(stream) && !evtimer_pending(timer, NULL))
        evtimer_add(timer, &soon);
    if (stream->event && (stream->length >= LINE_BYTES_MAX || orte_output_congested()))
        event_del(stream->event);
    else if (stream->event)
        event_add(stream->event, NULL);
}

void orte_streams_resume(void)
{
    OPAL_LIST_FOREACH (link, &streams)
        attend(OPAL_CONTAINER_OF(link, stream_t, link));
}

static void on_timer(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    orte_streams_resume();
}

static void end_of_file(stream_t *stream)
{
    event_free(stream->event);
    stream->event = NULL;
    close(stream->fd);
}

static void read_some(stream_t *stream, size_t most)
{
    stream->held = opal_realloc(stream->held, stream->length + most, 1);
    ssize_t got = read(stream->fd, stream->held + stream->length, most);
    if (got > 0) {
        const char *newline = memrchr(stream->held + stream->length, '\n', (size_t)got);
        stream->lines = newline ? (size_t)(newline + 1 - stream->held) : stream->lines;
        stream->length += (size_t)got;
        stream->last_read = opal_now();
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
        end_of_file(stream);
    }
}

static void on_readable(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *argument)
{
    stream_t *stream = argument;
    bool had_floor = floors[stream->sink].holder == stream;
    read_some(stream, READ_BYTES);
    attend(stream);
    if (had_floor && floors[stream->sink].holder != stream)
        orte_streams_resume();
}

void orte_stream_open(int fd, int sink)
{
    if (!timer)
        timer = evtimer_new(orte_daemon.loop, on_timer, NULL);
    stream_t *stream = opal_alloc(1, sizeof *stream);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    *stream = (stream_t){
        .fd = fd, .sink = sink, .event = event_new(orte_daemon.loop, fd, EV_READ | EV_PERSIST, on_readable, stream)};
    opal_list_append(&streams, &stream->link);
    event_add(stream->event, NULL);
}

/* The ranks are gone, so what a pipe holds now is the last of theirs, whoever else still has it open. */
void orte_streams_close(void)
{
    OPAL_LIST_FOREACH (link, &streams) {
        stream_t *stream = OPAL_CONTAINER_OF(link, stream_t, link);
        int left = 0;
        if (stream->event && ioctl(stream->fd, FIONREAD, &left) == 0 && left > 0)
            read_some(stream, (size_t)left);
        if (stream->event)
            end_of_file(stream);
    }
    for (int sink = STDOUT_FILENO; sink <= STDERR_FILENO; sink++)
        if (floors[sink].holder)
            flush(floors[sink].holder);
    /* Whole lines go first, so that no rank's unfinished last line runs into one of them. */
    OPAL_LIST_FOREACH (link, &streams)
        emit(OPAL_CONTAINER_OF(link, stream_t, link), OPAL_CONTAINER_OF(link, stream_t, link)->lines);
    orte_streams_resume();
}
