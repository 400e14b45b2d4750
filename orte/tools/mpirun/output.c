/* Writes the job's output from a thread of its own, so that a stalled reader cannot stall the loop. */
#include "orte/tools/mpirun/mpirun.h"

#include "opal/util/list.h"
#include "opal/util/report.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum { CONGESTED_BYTES = 4 << 20 };

typedef struct {
    opal_link_t link;
    int fd;
    size_t length;
    char bytes[];
} chunk_t;

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t filled;
    opal_link_t chunks;
    size_t bytes; /* queued, or being written */
    bool started, paused;
    int error, reported_error;
    struct event *news;
    void (*on_drained)(void);
} output = {
    .mutex = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER, .chunks = {&output.chunks, &output.chunks}};

/* Returns an errno. */
static int write_all(const chunk_t *chunk)
{
    for (size_t done = 0; done < chunk->length;) {
        ssize_t written = write(chunk->fd, chunk->bytes + done, chunk->length - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = chunk->fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

static void *write_forever(void *unused OPAL_UNUSED)
{
    pthread_mutex_lock(&output.mutex);
    for (;;) {
        while (opal_list_empty(&output.chunks))
            pthread_cond_wait(&output.filled, &output.mutex);
        chunk_t *chunk = OPAL_CONTAINER_OF(output.chunks.next, chunk_t, link);
        opal_list_remove(&chunk->link);
        pthread_mutex_unlock(&output.mutex);
        int error = write_all(chunk);
        pthread_mutex_lock(&output.mutex);
        output.bytes -= sizeof *chunk + chunk->length;
        free(chunk);
        output.error = output.error ? output.error : error;
        if (error || (output.paused && output.bytes < CONGESTED_BYTES / 2) || (output.on_drained && !output.bytes))
            event_active(output.news, EV_TIMEOUT, 0);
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

static void start_writer(void)
{
    sigset_t all, before;
    pthread_t thread;
    output.news = event_new(orte_tree.loop, -1, 0, on_news, NULL);
    sigfillset(&all);
    sigdelset(&all, SIGTTOU); /* a terminal may stop a background job that writes to it */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, write_forever, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        opal_fatal("cannot start a thread: %s; raise ulimit -u", strerror(error));
    pthread_detach(thread);
    output.started = true;
}

void mpirun_output_write(int fd, const void *bytes, size_t length)
{
    if (!output.started)
        start_writer();
    chunk_t *chunk = opal_realloc(NULL, 1, sizeof *chunk + length);
    *chunk = (chunk_t){.fd = fd, .length = length};
    memcpy(chunk->bytes, bytes, length);
    pthread_mutex_lock(&output.mutex);
    opal_list_append(&output.chunks, &chunk->link);
    output.bytes += sizeof *chunk + length;
    pthread_cond_signal(&output.filled);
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
