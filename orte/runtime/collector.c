/*
 * Whoever reports writes to the connection itself, and a thread of its own reads from it. So a rank can still report,
 * and hear the answer, when the service thread is the one that aborts or crashes.
 */
#include "orte/runtime/collector.h"

#include "opal/proc/proc.h"
#include "opal/util/report.h"
#include "opal/util/system.h"
#include "opal/util/text.h"
#include "opal/util/threads.h"
#include "orte/mca/pmi/base/base.h"
#include "orte/mca/pmi/base/secret.h"
#include "orte/runtime/runtime.h"

#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>

enum {
    CONNECT_SECONDS = 60,
    LATE_CONNECT_SECONDS = 10, /* Slurm's SIGKILL follows its SIGTERM after 30 s, by default. */
    LATE_START_SECONDS = 4,    /* Slurm signals the nodes of a job within a second or two of each other. */
    FAILING_SECONDS = 20,
    POLL_MS = 100,
};

static struct {
    pthread_mutex_t mutex; /* It guards the stream. */
    opal_stream_t stream;
    pid_t owner; /* A forked child has the socket too, and must not speak for the rank. */
    atomic_bool is_open, has_left;
    _Atomic int status;
} collector = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static bool write_whole(const char *bytes, size_t length)
{
    while (length > 0) {
        ssize_t written = opal_tls_write(collector.stream.tls, &(struct iovec){(char *)bytes, length}, 1);
        if (written > 0) {
            bytes += written;
            length -= (size_t)written;
        } else if (errno == EAGAIN || errno == EINTR) {
            poll(&(struct pollfd){.fd = collector.stream.socket, .events = POLLOUT}, 1, -1);
        } else {
            return false;
        }
    }
    return true;
}

static bool send_message(orte_collect_type_t type, uint64_t number, const void *bytes, size_t length)
{
    if (!collector.is_open || getpid() != collector.owner)
        return false;

    orte_collect_header_t header = orte_collect_header(type, number);
    pthread_mutex_lock(&collector.mutex);
    bool is_sent = write_whole((const char *)&header, sizeof header) && write_whole(bytes, length);
    pthread_mutex_unlock(&collector.mutex);
    return is_sent;
}

bool orte_collector_send(orte_collect_type_t type, const void *report, size_t length)
{
    return send_message(type, length, report, length);
}

int orte_collector_leave(orte_collect_type_t how)
{
    collector.has_left = true;
    if (!orte_collector_send(how, NULL, 0))
        return collector.status;

    /* Rank 0 may be done long before the others. A rank that fails must end the job even if the collector hangs. */
    uint64_t deadline = how == ORTE_COLLECT_DONE ? UINT64_MAX : opal_now() + FAILING_SECONDS * OPAL_SECOND;
    for (int pause_ms = 1; collector.is_open && opal_now() < deadline; pause_ms = OPAL_MIN(pause_ms + 1, POLL_MS))
        poll(NULL, 0, pause_ms);
    return collector.status;
}

/* Returns false at the end of the connection. */
static bool read_header(orte_collect_header_t *header)
{
    for (size_t length = 0; length < sizeof *header;) {
        pthread_mutex_lock(&collector.mutex);
        ssize_t got = opal_tls_read(collector.stream.tls, (char *)header + length, sizeof *header - length);
        bool must_wait = got < 0 && (errno == EAGAIN || errno == EINTR);
        pthread_mutex_unlock(&collector.mutex);

        if (got > 0)
            length += (size_t)got;
        else if (must_wait)
            poll(&(struct pollfd){.fd = collector.stream.socket, .events = POLLIN}, 1, -1);
        else
            return false;
    }
    return true;
}

static void send_last_report(void)
{
    if (orte_abort_hook)
        orte_abort_hook();
    orte_collector_send(ORTE_COLLECT_FAILS, NULL, 0);
}

static void *obey_collector(void *unused)
{
    orte_collect_header_t header = {0};
    uint64_t type = ORTE_COLLECT_HELLO;
    while (type != ORTE_COLLECT_OVER && read_header(&header)) {
        type = opal_wire64(header.type);
        uint64_t number = opal_wire64(header.number);
        if (type == ORTE_COLLECT_QUERY)
            orte_pmi_events->hang_query((uint32_t)number);
        else if (type == ORTE_COLLECT_ENDING)
            send_last_report();
        else if (type == ORTE_COLLECT_EXIT)
            _exit((int)number);
        else
            collector.status = (int)number;
    }

    /* A job whose reports may have been lost must not pass for a clean one. */
    if (type != ORTE_COLLECT_OVER && orte_process.rank == 0) {
        opal_notice(ORTE_COLLECTOR_COMMAND " has ended before the job, so reports may be missing");
        collector.status = EXIT_FAILURE;
    }
    collector.is_open = false;
    return unused;
}

static void on_reached(opal_stream_t stream, void *loop)
{
    collector.stream = stream;
    event_base_loopbreak(loop);
}

static int connect_to_collector(int seconds)
{
    opal_port_name_t name;
    if (opal_port_parse_reserved(orte_secret_port(), &name) != OPAL_SUCCESS)
        return OPAL_ERROR;
    struct event_base *loop = event_base_new();
    if (!loop)
        return opal_fail("cannot create an event loop: %s; raise ulimit -n", strerror(errno));

    opal_port_connect(loop, &name, seconds, on_reached, loop);
    event_base_dispatch(loop);
    event_base_free(loop);
    if (collector.stream.socket < 0)
        return opal_fail("cannot reach " ORTE_COLLECTOR_COMMAND " on the host of rank 0: %s", opal_last_error());

    collector.owner = getpid();
    collector.is_open = true;
    send_message(ORTE_COLLECT_HELLO, (uint64_t)orte_process.rank, NULL, 0);
    if (opal_thread_start(obey_collector, NULL) == OPAL_SUCCESS)
        return OPAL_SUCCESS;
    collector.is_open = false;
    return OPAL_ERROR;
}

/* A launcher may send a signal to every process of the job, so the collector starts with all of them blocked. */
static int spawn_collector(int input)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);

    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    char *path = opal_format("%s/" ORTE_COLLECTOR_COMMAND, opal_directory(OPAL_BINDIR));
    char *size = opal_format("%d", orte_process.size);
    pid_t pid;
    int error =
        posix_spawn(&pid, path, &actions, &attributes, (char *[]){path, size, program_invocation_name, NULL}, environ);
    int rc = error ? opal_fail("cannot run %s: %s", path, strerror(error)) : OPAL_SUCCESS;

    free(size);
    free(path);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return rc;
}

/* Our end of the socket stays open, since the collector takes its end for the exit of rank 0. */
static int run_collector(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return opal_fail("cannot start " ORTE_COLLECTOR_COMMAND ": %s; raise ulimit -n", strerror(errno));
    send(ends[0], orte_secret_port(), sizeof(opal_port_reservation_t), 0);
    int rc = spawn_collector(ends[1]);
    close(ends[1]);

    char byte;
    ssize_t got;
    do
        got = read(ends[0], &byte, 1);
    while (got < 0 && errno == EINTR);
    if (got == 1)
        return OPAL_SUCCESS;

    close(ends[0]);
    return rc == OPAL_SUCCESS ? opal_fail(ORTE_COLLECTOR_COMMAND " did not start, and has said why") : rc;
}

int orte_collector_prepare(void)
{
    if (orte_process.rank > 0) {
        orte_secret_ask();
        return OPAL_SUCCESS;
    }

    opal_port_reservation_t port;
    if (opal_port_reserve(!opal_job_is_on_one_host(), &port) != OPAL_SUCCESS)
        return OPAL_ERROR;
    orte_secret_offer(&port);
    return OPAL_SUCCESS;
}

int orte_collector_start(void)
{
    if (orte_collector_prepare() != OPAL_SUCCESS || (orte_process.rank == 0 && run_collector() != OPAL_SUCCESS))
        return OPAL_ERROR;

    /* As after a last barrier, no rank watches another yet: a program that uses only sessions may exit at any time. */
    if (orte_pmi_barrier(true) != OPAL_SUCCESS)
        return OPAL_ERROR;
    if (!orte_secret_port())
        return opal_fail("the watch_ parameters are not set for rank 0, or for some other; set them for all tasks");
    return connect_to_collector(CONNECT_SECONDS);
}

bool orte_collector_start_late(void)
{
    if (collector.owner || collector.has_left || !orte_secret_port())
        return collector.is_open;
    if (orte_process.rank == 0 && run_collector() != OPAL_SUCCESS)
        return false;

    /* Until rank 0 has had the signal too, nothing listens. It may also be dead. */
    uint64_t deadline = opal_now() + LATE_START_SECONDS * OPAL_SECOND;
    while (connect_to_collector(LATE_CONNECT_SECONDS) != OPAL_SUCCESS && opal_now() < deadline)
        poll(NULL, 0, POLL_MS);
    return collector.is_open;
}
