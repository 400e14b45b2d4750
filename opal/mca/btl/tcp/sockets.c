/* The options of a socket, and what the kernel knows of its health. */
#include "opal/mca/btl/tcp/tcp.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#if OPAL_HAVE_LINUX
#include <linux/sockios.h>
#endif

static void set_option(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof value);
}

bool tcp_more_descriptors(void)
{
    struct rlimit limit;
    int error = errno;
    bool raised = error == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max;
    if (raised) {
        limit.rlim_cur = limit.rlim_max;
        raised = setrlimit(RLIMIT_NOFILE, &limit) == 0;
    }
    errno = error;
    return raised;
}

/* On the loopback there is no congestion to control, and the pacing of BBR would only slow it. */
static void choose_congestion_control(OPAL_UNUSED int fd, OPAL_UNUSED bool loopback)
{
#if OPAL_HAVE_LINUX
    static char usual[32];
    if (!*usual)
        getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, usual, &(socklen_t){sizeof usual - 1});
    const char *name = loopback ? "reno" : usual;
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, (socklen_t)strlen(name));
#endif
}

/* These options must be set before a connection is made. */
int tcp_socket(int family, bool loopback)
{
    int fd;
    while ((fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) < 0)
        if (!tcp_more_descriptors())
            return -1;
    if (tcp_config.send_buffer)
        set_option(fd, SOL_SOCKET, SO_SNDBUF, (int)tcp_config.send_buffer);
    if (tcp_config.receive_buffer)
        set_option(fd, SOL_SOCKET, SO_RCVBUF, (int)tcp_config.receive_buffer);
    if (loopback)
        choose_congestion_control(fd, true);
    return fd;
}

void tcp_socket_tune(int fd, bool loopback)
{
    /* Where the watchdog can see silence, it is the first to give up. Elsewhere the kernel does, at the same time. */
    enum { PROBES_MAX = OPAL_HAVE_LINUX ? 127 : 4 };
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (loopback)
        return;
    choose_congestion_control(fd, false);
    if (tcp_config.timeout) {
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, OPAL_MAX(tcp_config.timeout / 3, 1));
        set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, OPAL_MAX(tcp_config.timeout / 6, 1));
        set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, PROBES_MAX);
        set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    }
}

#if OPAL_HAVE_LINUX
/* TCP_USER_TIMEOUT would also end a connection whose receiver is merely computing, with its window full. */
bool tcp_socket_is_silent(int fd)
{
    struct tcp_info info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
           (info.tcpi_retransmits >= 2 || info.tcpi_probes >= 2) &&
           OPAL_MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) >= (uint32_t)tcp_config.timeout * 1000;
}

bool tcp_socket_is_drained(int fd)
{
    int unacknowledged = 0;
    set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 1); /* the peer is probably asking the same */
    return ioctl(fd, SIOCOUTQ, &unacknowledged) != 0 || unacknowledged == 0;
}
#else
/* POSIX has no way to ask either question. */
bool tcp_socket_is_silent(int fd OPAL_UNUSED)
{
    return false;
}

bool tcp_socket_is_drained(int fd OPAL_UNUSED)
{
    return true;
}
#endif
