/* The listener, on the service thread. A stranger is told nothing, and holds one of a few places until it is needed. */
#include "opal/mca/btl/tcp/tcp.h"

#include "opal/progress/service.h"
#include "opal/util/report.h"

#include <errno.h>
#include <unistd.h>

enum { STRANGERS_MAX = 128, PORT_MAX = 65535, BACKLOG = 65535 };

typedef struct {
    opal_link_t link; /* among the strangers, until it has knocked */
    tcp_talk_t talk;
    bool loopback;
} caller_t;

static opal_link_t strangers = {&strangers, &strangers};
static size_t stranger_count;

static void recognise(caller_t *caller)
{
    if (caller->link.next) {
        opal_list_remove(&caller->link);
        caller->link.next = NULL;
        stranger_count--;
    }
}

static int dismiss(caller_t *caller, bool keep_socket)
{
    recognise(caller);
    int fd = tcp_talk_end(&caller->talk, keep_socket);
    free(caller);
    return fd;
}

static void admit(caller_t *caller)
{
    opal_name_t name = opal_wire64(caller->talk.last.name);
    tcp_link_t *link = &tcp_peer(name)->links[opal_wire64(caller->talk.last.channel)];
    bool vacant = link->phase < TCP_OPEN, loopback = caller->loopback;
    if (opal_self.name < name && !tcp_say(&caller->talk, vacant ? TCP_WELCOME : TCP_CROSSED))
        vacant = false;
    int fd = dismiss(caller, vacant);
    if (vacant)
        tcp_link_open(link, fd, loopback);
}

static void on_greeting(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *argument)
{
    caller_t *caller = argument;
    int heard = tcp_hear(&caller->talk);
    if (heard == TCP_PROOF)
        admit(caller);
    else if (heard == TCP_KNOCK && tcp_say(&caller->talk, TCP_ANSWER))
        recognise(caller);
    else if (heard != TCP_HEARD_PART)
        dismiss(caller, false);
}

/* If that was a slow peer, it dials again. */
static void dismiss_oldest_stranger(void)
{
    dismiss(OPAL_CONTAINER_OF(strangers.next, caller_t, link), false);
}

static void on_call(evutil_socket_t listener, short what, void *argument);

static void await_call(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *listener)
{
    if (event_base_once(opal_service_loop(), (int)(intptr_t)listener, EV_READ, on_call, listener, NULL) != 0)
        opal_fatal("cannot watch a socket: %s", strerror(errno));
}

static void on_call(evutil_socket_t listener, short what, void *argument)
{
    tcp_sockaddr_t from = {0};
    int fd = accept4(listener, &from.any, &(socklen_t){sizeof from}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool starved = fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM);
    if (starved && !stranger_count && !tcp_more_descriptors()) {
        static bool said;
        if (!said)
            opal_notice("cannot accept a connection on %s: %s; raise ulimit -n", tcp_own_card.host, strerror(errno));
        said = true;
        event_base_once(opal_service_loop(), -1, EV_TIMEOUT, await_call, argument, &(struct timeval){.tv_sec = 1});
        return;
    }
    if (stranger_count && (starved || stranger_count == STRANGERS_MAX))
        dismiss_oldest_stranger();
    await_call(listener, what, argument);
    if (fd < 0)
        return;
    caller_t *caller = opal_alloc(1, sizeof *caller);
    tcp_address_t address = tcp_address_of(&from.any);
    caller->loopback = tcp_is_loopback(&address);
    caller->talk = (tcp_talk_t){.fd = fd, .secret = tcp_own_card.secret};
    opal_list_append(&strangers, &caller->link);
    stranger_count++;
    tcp_talk_await(&caller->talk, EV_READ, on_greeting, caller);
}

/* One socket serves IPv4 and IPv6. Where other hosts are not to come, it is on the loopback alone. */
static int open_listener(const tcp_card_t *card, int port)
{
    bool open_to_hosts = false;
    for (int i = 0; i < card->address_count; i++)
        open_to_hosts |= !tcp_is_loopback(&card->addresses[i]);
    tcp_sockaddr_t address = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)}};
    int fd = open_to_hosts ? tcp_socket(AF_INET6, true) : -1;
    if (fd >= 0) {
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    } else {
        address.v4 = (struct sockaddr_in){.sin_family = AF_INET,
                                          .sin_port = htons((uint16_t)port),
                                          .sin_addr.s_addr = htonl(open_to_hosts ? INADDR_ANY : INADDR_LOOPBACK)};
        if ((fd = tcp_socket(AF_INET, true)) < 0)
            return -1;
    }
    if (port) /* an earlier job's connections may linger on it */
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, &address.any, address.any.sa_family == AF_INET ? sizeof address.v4 : sizeof address.v6) == 0 &&
        listen(fd, BACKLOG) == 0)
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

int tcp_listen(tcp_card_t *card)
{
    int first = tcp_config.first_port, last = first ? OPAL_MIN(first + tcp_config.port_count - 1, PORT_MAX) : 0;
    int port = first, fd;
    while ((fd = open_listener(card, port)) < 0 && (errno == EADDRINUSE || errno == EACCES) && port < last)
        port++;
    if (fd < 0 && first)
        return opal_fail("cannot listen on %s at a port from %d to %d: %s; each rank needs one, so widen "
                         "btl_tcp_port_range_v4",
                         card->host, first, last, strerror(errno));
    tcp_sockaddr_t address = {0};
    if (fd < 0 || getsockname(fd, &address.any, &(socklen_t){sizeof address}) != 0)
        return opal_fail("cannot listen for TCP connections on %s: %s", card->host, strerror(errno));
    memcpy(card->port, address.any.sa_family == AF_INET ? &address.v4.sin_port : &address.v6.sin6_port, 2);
    await_call(fd, 0, (void *)(intptr_t)fd);
    return OPAL_SUCCESS;
}
