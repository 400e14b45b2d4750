/*
 * Rank 0's standard input. It gets a file or a pipe as it is, so nothing is copied or read ahead. A terminal belongs to
 * our process group and not the rank's, so we read it, but only while we are in the foreground.
 */
#include "orte/daemon/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

enum { BACKGROUND_LOOK_MS = 200 };

static struct {
    int to_rank;
    char bytes[PIPE_BUF]; /* a pipe takes this much whole or not at all */
    ssize_t length;
} relay;

static void read_terminal(evutil_socket_t fd, short what, void *unused);

static void write_to_rank(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    if (relay.length == 0 || write(relay.to_rank, relay.bytes, (size_t)relay.length) >= 0)
        event_base_once(orte_daemon.loop, STDIN_FILENO, EV_READ, read_terminal, NULL, NULL);
    else if (errno == EAGAIN)
        event_base_once(orte_daemon.loop, relay.to_rank, EV_WRITE, write_to_rank, NULL, NULL);
    else
        close(relay.to_rank);
}

static void read_terminal(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    struct timeval later = orte_milliseconds(BACKGROUND_LOOK_MS);
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    bool ours = foreground < 0 || foreground == getpgrp();
    relay.length = ours ? read(STDIN_FILENO, relay.bytes, sizeof relay.bytes) : -1;
    if (relay.length > 0) {
        write_to_rank(-1, 0, NULL);
    } else if (!ours || (relay.length < 0 && (errno == EAGAIN || errno == EINTR))) {
        relay.length = 0;
        event_base_once(orte_daemon.loop, -1, EV_TIMEOUT, write_to_rank, NULL, &later);
    } else {
        close(relay.to_rank);
    }
}

int orte_input_open(void)
{
    int ends[2];
    if (!isatty(STDIN_FILENO))
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    relay.to_rank = ends[1];
    fcntl(relay.to_rank, F_SETFL, O_NONBLOCK);
    write_to_rank(-1, 0, NULL);
    return ends[0];
}
