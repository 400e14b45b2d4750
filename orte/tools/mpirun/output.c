/* Writes the job's output from threads of its own, so that a stalled reader stalls neither the loop nor the other. */
#include "orte/tools/mpirun/mpirun.h"

#include "opal/util/list.h"
#include "opal/util/threads.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CONGESTED_BYTES = 4 << 20, WRITE_BYTES = 64 << 10 };

typedef struct {
    opal_link_t link;
    int fd;
    size_t length;
    char bytes[];
} chunk_t;

typedef struct {
    pthread_cond_t filled;
    opal_link_t chunks;
    bool has_writer;
} queue_t;

static struct {
    pthread_mutex_t mutex;
    queue_t queues[STDERR_FILENO + 1];
    bool is_terminal[STDERR_FILENO + 1];
    size_t bytes;           /* queued, or being written, with their headers */
    _Atomic size_t backlog; /* without, and up to date within a chunk */
    bool joint, paused;
    int error, reported_error;
    struct event *news;
    void (*on_drained)(void);
} output = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* Returns an errno. A job that was left running when its terminal was closed goes on, as any program does. */
static int write_all(const chunk_t *chunk)
{
    int error = 0;
    size_t left = chunk->length;
    while (left && !error) {
        ssize_t written = write(chunk->fd, chunk->bytes + chunk->length - left, OPAL_MIN(left, WRITE_BYTES));
        if (written >= 0) {
            left -= (size_t)written;
            output.backlog -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = chunk->fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            error = errno;
        }
    }
    output.backlog -= left;
    return error == EIO && output.is_terminal[chunk->fd] ? 0 : error;
}

/* Under the lock, which it lets go meanwhile. */
static void write_first(queue_t *queue)
{
    chunk_t *chunk = OPAL_CONTAINER_OF(queue->chunks.next, chunk_t, link);
    opal_list_remove(&chunk->link);
    pthread_mutex_unlock(&output.mutex);
    if (output.is_terminal[chunk->fd] && queue->has_writer)
        mpirun_terminal_await_turn(chunk->fd);
    int error = write_all(chunk);
    pthread_mutex_lock(&output.mutex);
    output.bytes -= sizeof *chunk + chunk->length;
    free(chunk);
    output.error = output.error ? output.error : error;
    if (error || (output.paused && output.bytes < CONGESTED_BYTES / 2) || (output.on_drained && !output.bytes))
        event_active(output.news, EV_TIMEOUT, 0);
}

static void *write_forever(void *argument)
{
    queue_t *queue = argument;
    pthread_mutex_lock(&output.mutex);
    for (;;) {
        while (opal_list_empty(&queue->chunks))
            pthread_cond_wait(&queue->filled, &output.mutex);
        write_first(queue);
    }
    return NULL;
}

static void on_news(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    pthread_mutex_lock(&output.mutex);
    int error = output.error;
    bool resume = output.paused && output.bytes < CONGESTED_BYTES / 2;
    output.paused &= !resume;
    pthread_mutex_unlock(&output.mutex);
    if (error && !output.reported_error)
        mpirun_output_failed(output.reported_error = error);
    if (resume)
        mpirun_lines_resume();
    if (output.on_drained)
        mpirun_output_drain(output.on_drained);
}

void mpirun_output_start(void)
{
    struct stat files[STDERR_FILENO + 1] = {0};
    output.news = event_new(orte_tree.loop, -1, 0, on_news, NULL);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        pthread_cond_init(&output.queues[fd].filled, NULL);
        opal_list_init(&output.queues[fd].chunks);
        output.is_terminal[fd] = isatty(fd);
        fstat(fd, &files[fd]);
    }
    output.joint = files[STDOUT_FILENO].st_dev == files[STDERR_FILENO].st_dev &&
                   files[STDOUT_FILENO].st_ino == files[STDERR_FILENO].st_ino;
}

bool mpirun_output_is_joint(void)
{
    return output.joint;
}

size_t mpirun_output_backlog(void)
{
    return output.backlog;
}

/* Where the limits leave no room for a thread, the loop does the writing. */
void mpirun_output_write(int fd, const void *bytes, size_t length)
{
    queue_t *queue = &output.queues[output.joint ? STDOUT_FILENO : fd];
    if (!queue->has_writer)
        queue->has_writer = opal_thread_start(write_forever, queue) == OPAL_SUCCESS;
    chunk_t *chunk = opal_realloc(NULL, 1, sizeof *chunk + length);
    *chunk = (chunk_t){.fd = fd, .length = length};
    memcpy(chunk->bytes, bytes, length);
    output.backlog += length;
    pthread_mutex_lock(&output.mutex);
    opal_list_append(&queue->chunks, &chunk->link);
    output.bytes += sizeof *chunk + length;
    if (queue->has_writer)
        pthread_cond_signal(&queue->filled);
    else
        write_first(queue);
    pthread_mutex_unlock(&output.mutex);
}

bool mpirun_output_congested(void)
{
    pthread_mutex_lock(&output.mutex);
    bool congested = output.paused |= output.bytes >= CONGESTED_BYTES;
    pthread_mutex_unlock(&output.mutex);
    return congested;
}

void mpirun_output_drain(void (*done)(void))
{
    pthread_mutex_lock(&output.mutex);
    bool drained = !output.bytes && output.error == output.reported_error;
    output.on_drained = drained ? NULL : done;
    pthread_mutex_unlock(&output.mutex);
    if (drained)
        done();
}
