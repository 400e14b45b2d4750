/* The options of a socket, and what the kernel knows of its health. */
#include "opal/mca/btl/tcp/tcp.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

static char system_congestion[32];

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
    if (!*system_congestion)
        getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, system_congestion, &(socklen_t){sizeof system_congestion - 1});
    if (loopback) /* there is no congestion to control, and the pacing of BBR would only slow it */
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    return fd;
}

void tcp_socket_tune(int fd, bool loopback)
{
    enum { PROBES_MAX = 127 }; /* so that the watchdog, and not the kernel, is the first to give up */
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (loopback)
        return;
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, system_congestion, (socklen_t)strlen(system_congestion));
    if (tcp_config.timeout) {
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, OPAL_MAX(tcp_config.timeout / 3, 1));
        set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, OPAL_MAX(tcp_config.timeout / 6, 1));
        set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, PROBES_MAX);
        set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    }
}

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
