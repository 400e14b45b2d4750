/*
 * Passes the ranks' output on in whole lines.
 *
 * An unfinished line is shown once its rank has been quiet for a moment, as after a prompt, or has kept at it for a
 * while, as with a progress bar. That rank then has the floor: the others' lines wait until it ends its line, though
 * not for ever. No clock runs while the reader is behind.
 */
#include "orte/tools/mpirun/mpirun.h"

#include "opal/util/system.h"

#include <stdio.h>
#include <unistd.h>

enum { LINE_BYTES_MAX = 1 << 20, WAITING_BYTES_MAX = 64 << 20, RECEIPT_BYTES = 64 << 10 };
enum { QUIET_MS = 100, BUSY_MS = 500, FLOOR_MS = 2000 };

typedef struct mpirun_stream {
    opal_link_t link; /* among the waiting, while it holds bytes */
    int job, rank, sink;
    char *held;
    size_t length;
    size_t lines; /* of the held bytes, those that are whole lines */
    uint64_t last_read, line_begun;
    bool in_line;  /* a part of its line is out */
    bool overlong; /* because it was too long to hold */
    bool ended;    /* it is freed once it is empty */
} stream_t;

static opal_link_t waiting = {&waiting, &waiting};
static size_t waiting_bytes;
static bool timer_set;
typedef struct {
    const stream_t *holder;
    uint64_t since;
} floor_t;
static floor_t floors[STDERR_FILENO + 1];

static int *owed, owed_count; /* by node: bytes for which it has no receipt */
static bool withheld;
static uint64_t resumed_at, congested_at;

static floor_t *floor_of(const stream_t *stream)
{
    return &floors[mpirun_output_is_joint() ? STDOUT_FILENO : stream->sink];
}

static bool is_tagged(void)
{
    return mpirun_options.tag || mpirun_options.timestamp || mpirun_options.label;
}

static void write_tagged(const stream_t *stream, size_t length)
{
    char tag[96] = "", *text;
    size_t size;
    if (mpirun_options.timestamp)
        strftime(tag, sizeof tag, "%a %b %e %T %Y", localtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    if (mpirun_options.tag)
        snprintf(tag + strlen(tag), sizeof tag - strlen(tag), "[%d,%d]", stream->job, stream->rank);
    if (*tag)
        snprintf(tag + strlen(tag), sizeof tag - strlen(tag), "<%s>:%s",
                 stream->sink == STDOUT_FILENO ? "stdout" : "stderr", mpirun_options.spaced ? " " : "");
    else
        snprintf(tag, sizeof tag, "[%d] ", stream->rank);
    FILE *out = open_memstream(&text, &size);
    for (const char *line = stream->held, *end = line + length, *next; line < end; line = next) {
        next = memchr(line, '\n', (size_t)(end - line));
        next = next ? next + 1 : end;
        if (line > stream->held || !stream->in_line)
            fputs(tag, out);
        fwrite(line, 1, (size_t)(next - line), out);
    }
    if (stream->ended && stream->held[length - 1] != '\n')
        fputc('\n', out);
    fclose(out);
    mpirun_output_write(stream->sink, text, size);
    free(text);
}

static void emit(stream_t *stream, size_t length)
{
    if (!length)
        return;
    if (is_tagged())
        write_tagged(stream, length);
    else
        mpirun_output_write(stream->sink, stream->held, length);
    stream->in_line = stream->held[length - 1] != '\n' && !stream->ended;
    stream->overlong =
        stream->in_line && (length - stream->lines >= LINE_BYTES_MAX || (stream->overlong && !stream->lines));
    if (stream->in_line && floor_of(stream)->holder != stream)
        floor_of(stream)->since = opal_now();
    floor_of(stream)->holder = stream->in_line ? stream : NULL;
    stream->length -= length;
    waiting_bytes -= length;
    stream->lines = 0;
    memmove(stream->held, stream->held + length, stream->length);
}

static void on_timer(void *unused);

static bool is_older(uint64_t time, int milliseconds)
{
    return opal_now() - time >= (uint64_t)milliseconds * OPAL_MILLISECOND;
}

static bool is_stale(const floor_t *floor)
{
    return !floor->holder || is_older(OPAL_MAX(floor->since, congested_at), FLOOR_MS);
}

/* A rank that we hold back is neither quiet nor busy. */
static bool shows_unfinished(const stream_t *stream)
{
    if (stream->ended || stream->length - stream->lines >= LINE_BYTES_MAX || (stream->in_line && !stream->lines))
        return true;
    return !withheld && (is_older(OPAL_MAX(stream->last_read, resumed_at), QUIET_MS) ||
                         is_older(OPAL_MAX(stream->line_begun, resumed_at), BUSY_MS));
}

/* A rank's own errors do not wait for its prompt or progress bar, nor the reverse. */
static bool may_speak(const stream_t *stream)
{
    const stream_t *holder = floor_of(stream)->holder;
    return is_stale(floor_of(stream)) || holder == stream ||
           (holder->job == stream->job && holder->rank == stream->rank && !holder->overlong);
}

/* Emits what may go now. */
static void attend(stream_t *stream)
{
    if (may_speak(stream))
        emit(stream, shows_unfinished(stream) ? stream->length : stream->lines);
    if (stream->ended && floor_of(stream)->holder == stream) {
        floor_of(stream)->holder = NULL;
        if (is_tagged())
            mpirun_output_write(stream->sink, "\n", 1);
    }
    if (stream->length) {
        if (!timer_set)
            orte_later(QUIET_MS / 2, on_timer, NULL);
        timer_set = true;
        return;
    }
    opal_list_remove(&stream->link);
    opal_list_init(&stream->link);
    free(stream->held);
    stream->held = NULL;
    if (stream->ended)
        free(stream);
}

/* Receipts let a node send more. None are given while the reader is behind, or much waits for the floor. */
static bool has_room(void)
{
    bool floor_taken = floors[STDOUT_FILENO].holder || floors[STDERR_FILENO].holder;
    if (mpirun_output_congested()) {
        congested_at = opal_now();
        return false;
    }
    return !floor_taken || waiting_bytes <= WAITING_BYTES_MAX ||
           (is_stale(&floors[STDOUT_FILENO]) && is_stale(&floors[STDERR_FILENO]));
}

static void give_receipt(int node)
{
    if (owed[node] >= RECEIPT_BYTES) {
        ORTE_TELL(ORTE_OUTPUT_TAKEN, node, owed[node]);
        owed[node] = 0;
    }
}

void mpirun_lines_resume(void)
{
    has_room(); /* which notes a congestion */
    OPAL_LIST_FOREACH_SAFE (link, &waiting)
        attend(OPAL_CONTAINER_OF(link, stream_t, link));
    if (!withheld || !has_room())
        return;
    withheld = false;
    resumed_at = opal_now();
    for (int node = 0; node < owed_count; node++)
        give_receipt(node);
}

static void on_timer(void *unused OPAL_UNUSED)
{
    timer_set = false;
    mpirun_lines_resume();
}

static void acknowledge(int node, size_t length)
{
    if (node >= owed_count) {
        owed = opal_realloc(owed, (size_t)orte_nodes.count, sizeof *owed);
        memset(owed + owed_count, 0, (size_t)(orte_nodes.count - owed_count) * sizeof *owed);
        owed_count = orte_nodes.count;
    }
    owed[node] += (int)length;
    if (has_room())
        give_receipt(node);
    else
        withheld = true;
}

/* No bytes mean the end. */
static void feed(stream_t **place, const char *bytes, size_t length)
{
    stream_t *stream = *place;
    const floor_t *floor = floor_of(stream);
    bool had_floor = floor->holder == stream;
    if (length) {
        const char *newline = memrchr(bytes, '\n', length);
        stream->last_read = opal_now();
        if (newline || stream->length == stream->lines)
            stream->line_begun = stream->last_read;
        stream->lines = newline ? stream->length + (size_t)(newline + 1 - bytes) : stream->lines;
        stream->held = opal_realloc(stream->held, stream->length + length, 1);
        memcpy(stream->held + stream->length, bytes, length);
        stream->length += length;
        waiting_bytes += length;
    } else {
        stream->ended = true;
        *place = NULL;
    }
    if (opal_list_empty(&stream->link))
        opal_list_append(&waiting, &stream->link);
    attend(stream);
    if (had_floor && !floor->holder)
        mpirun_lines_resume();
}

static void on_output(orte_message_t *message)
{
    mpirun_job_t *run = mpirun_job(orte_get_int(message));
    int rank = orte_get_int(message), sink = orte_get_int(message);
    size_t length;
    const char *bytes = orte_get_bytes(message, &length);
    acknowledge(message->source, length);
    if (!run)
        return;
    if (!run->streams)
        run->streams = opal_alloc(2 * (size_t)run->job->size, sizeof(stream_t *));
    stream_t **place = &run->streams[2 * rank + (sink == STDERR_FILENO)];
    if (!*place && length) {
        *place = opal_alloc(1, sizeof **place);
        **place = (stream_t){.job = run->job->id, .rank = rank, .sink = sink};
        opal_list_init(&(*place)->link);
    }
    if (*place)
        feed(place, bytes, length);
}

static void on_notice(orte_message_t *message)
{
    size_t length;
    const char *bytes = orte_get_bytes(message, &length);
    mpirun_output_write(STDERR_FILENO, bytes, length);
}

/* A lost node has not ended its streams. */
void mpirun_lines_close(mpirun_job_t *run)
{
    for (int i = 0; run->streams && i < 2 * run->job->size; i++)
        if (run->streams[i])
            feed(&run->streams[i], NULL, 0);
    free(run->streams);
}

void mpirun_lines_flush(void)
{
    memset(floors, 0, sizeof floors);
    OPAL_LIST_FOREACH (link, &waiting)
        emit(OPAL_CONTAINER_OF(link, stream_t, link), OPAL_CONTAINER_OF(link, stream_t, link)->length);
}

void mpirun_lines_start(void)
{
    orte_tree_on(ORTE_OUTPUT, on_output);
    orte_tree_on(ORTE_NOTICE, on_notice);
}
