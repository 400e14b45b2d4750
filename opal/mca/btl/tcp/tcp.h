/*
 * Packets over TCP. Two processes share one connection for each channel, made when either first sends.
 *
 * The service thread makes, accepts, watches and closes connections, on libevent. In between, a connection belongs to
 * its channel, whose pollers read and write it directly.
 */
#ifndef OPAL_MCA_BTL_TCP_TCP_H
#define OPAL_MCA_BTL_TCP_TCP_H

#include "opal/mca/btl/btl.h"

#include <event2/event.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

/* The C library's wrappers would add the cost, and the risk, of a cancellation point. */
#if OPAL_HAVE_LINUX
#include <sys/syscall.h>
#define TCP_CALL(name, ...) syscall(SYS_##name, __VA_ARGS__)
#else
#define TCP_CALL(name, ...) name(__VA_ARGS__)
#endif

typedef struct {
    const char *include, *exclude;
    int disabled_family, first_port, port_count, timeout, hold_us;
    size_t send_buffer, receive_buffer;
} tcp_config_t;
extern tcp_config_t tcp_config;

/* An IPv4 address is held in its IPv6 form, ::ffff:a.b.c.d. */
typedef struct {
    uint8_t bytes[16], prefix;
} tcp_address_t;

enum { TCP_ADDRESSES_MAX = 24, TCP_SECRET_BYTES = 16 };

/* Only bytes, so that it reads the same everywhere. Unused addresses are not sent. */
typedef struct {
    uint8_t secret[TCP_SECRET_BYTES], port[2], address_count;
    char host[64];
    tcp_address_t addresses[TCP_ADDRESSES_MAX];
} tcp_card_t;
extern tcp_card_t tcp_own_card;

/* A header is three words: the packet's two, and its kind and length. A payload is padded to a word, unless lent. */
enum {
    TCP_HEADER = 24,
    TCP_LENT = 1 << 8,
    TCP_LENGTH_SHIFT = 16,
    TCP_PAYLOAD_MAX = 64 << 10,
    TCP_BUFFER = TCP_PAYLOAD_MAX + (32 << 10),
};

typedef struct {
    char *bytes;
    size_t start, end;
} tcp_buffer_t;

typedef struct tcp_peer tcp_peer_t;
typedef struct tcp_station tcp_station_t;

/* One peer on one channel. */
typedef struct {
    tcp_peer_t *peer;
    tcp_station_t *station;

    /* Under the channel's lock. */
    int fd;
    bool asked;    /* the service thread knows that we need the connection */
    bool writable; /* connected, and no write has failed */
    bool blocked;  /* the kernel did not take all of the last write */
    bool leading;  /* `out` ends with a packet that waits for the next one */
    bool unread;   /* `in` may hold whole packets */
    tcp_buffer_t out, in;
    const char *lent; /* follows `out` */
    size_t lent_length;
    opal_link_t unsent; /* in the station's list, or null */
    unsigned burst, burst_poll, patience;
    uint64_t written_at;
    struct {
        uint64_t first, second;
        size_t left;
        unsigned kind;
    } flow;           /* the lent packet that is arriving */
    uint32_t watched; /* POLLIN, perhaps with POLLOUT; or 0 */
#if !OPAL_HAVE_EPOLL
    struct event *alarm;
    atomic_bool alarmed;
#endif
    opal_endpoint_t *endpoint;
    opal_link_t sibling;

    /* The service thread's. */
    enum { TCP_IDLE, TCP_DIALING, TCP_OPEN, TCP_ENDED } phase;
    struct tcp_dial *dial;
    struct event *watchdog;
    int socket;
    _Atomic int error; /* the first that the connection met */
} tcp_link_t;

/* The service thread's. */
struct tcp_peer {
    opal_name_t name;
    opal_proc_t *proc;
    tcp_card_t *card; /* NULL until we have looked it up */
    bool same_node;
    char *failure;
    tcp_link_t links[OPAL_CHANNELS];
};

/* This component's part of a channel, under its lock. */
struct tcp_station {
    alignas(2 * OPAL_LINE) opal_task_t task;
    tcp_link_t *hot; /* the last to receive */
    opal_link_t unsent, links;
    size_t link_count;
    unsigned polls, idle_polls, streak;
    uint64_t looked_at;
    opal_channel_t *channel;
    int waker; /* readable while a watched socket is ready */
    struct event *timer;
#if OPAL_HAVE_EPOLL
    int timer_fd;
#else
    int waker_input;
    atomic_bool alarmed;
#endif
    bool open, watched, ticking;
    _Atomic unsigned flushes, holding; /* read by the timer with no lock */
    unsigned flushes_seen, idle_ticks; /* the timer's */
};
extern tcp_station_t tcp_stations[OPAL_CHANNELS];

/* addresses.c */
typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} tcp_sockaddr_t;

int tcp_find_addresses(tcp_card_t *card);
/* The peer's addresses, likeliest first. Returns how many. */
size_t tcp_rank_addresses(const tcp_peer_t *peer, tcp_address_t ranked[TCP_ADDRESSES_MAX + 1]);
tcp_address_t tcp_address_of(const struct sockaddr *address);
socklen_t tcp_sockaddr_of(const tcp_address_t *address, const uint8_t port[2], tcp_sockaddr_t *out);
bool tcp_is_loopback(const tcp_address_t *address);
const char *tcp_address_text(const tcp_address_t *address, char text[INET6_ADDRSTRLEN]);

/*
 * greeting.c. Both sides prove that they know the listener's secret, without sending it: a wrong address may lead to
 * a stranger. The dialler sends KNOCK and PROOF, and the listener ANSWER between them. When both dial at once, the
 * lower name decides: its own PROOF opens a connection, and it replies to the other's with WELCOME or CROSSED.
 */
typedef enum { TCP_KNOCK = 1, TCP_ANSWER, TCP_PROOF, TCP_WELCOME, TCP_CROSSED } tcp_step_t;

typedef struct {
    uint64_t name, channel, nonces[2], step, seal;
} tcp_greeting_t;

typedef struct {
    int fd;
    struct event *event;
    const uint8_t *secret;
    tcp_greeting_t last, incoming; /* in the wire's byte order */
    size_t received;
} tcp_talk_t;

enum { TCP_HEARD_PART = 0, TCP_HEARD_END = -1, TCP_HEARD_NOISE = -2 };
bool tcp_say(tcp_talk_t *talk, tcp_step_t step);
/* A step that follows from our last, or one of the values above. */
int tcp_hear(tcp_talk_t *talk);
void tcp_talk_await(tcp_talk_t *talk, short what, event_callback_fn callback, void *argument);
/* Returns the descriptor, or closes it. May be repeated. */
int tcp_talk_end(tcp_talk_t *talk, bool keep);

/* listen.c */
int tcp_listen(tcp_card_t *card);

/* dial.c, on the service thread. */
void tcp_dial(void *link);
void tcp_dial_stop(tcp_link_t *link);

/* sockets.c */
int tcp_socket(int family, bool loopback);
void tcp_socket_tune(int fd, bool loopback);
/* After EMFILE: whether the limit could be raised. */
bool tcp_more_descriptors(void);
/* Whether the other host has left our packets unanswered for btl_tcp_timeout. */
bool tcp_socket_is_silent(int fd);
/* Whether the other host has all that we wrote. */
bool tcp_socket_is_drained(int fd);

/* link.c. On the service thread: */
tcp_peer_t *tcp_peer(opal_name_t name);
void tcp_link_open(tcp_link_t *link, int fd, bool loopback);
/* Takes `why`. */
void tcp_link_fail(tcp_link_t *link, char *why);
/* Under the lock: */
void tcp_link_close(tcp_link_t *link, int error);
void tcp_station_attend(tcp_station_t *station);

/* epoll.c or poll.c. On the service thread; it sets errno if it fails, and may then be repeated: */
bool tcp_station_equip(tcp_station_t *station);
/* Under the lock: */
void tcp_link_watch(tcp_link_t *link, uint32_t events);
/* Some that have input or have ended; perhaps not the hot one. Returns how many. */
enum { TCP_READABLE_MAX = 32 };
int tcp_readable_links(tcp_station_t *station, tcp_link_t *links[TCP_READABLE_MAX]);
/* Has tcp_on_tick called with that period, which is under a second; 0 stops it. */
void tcp_set_timer(tcp_station_t *station, long microseconds);
#if !OPAL_HAVE_EPOLL
void tcp_reset_alarms(tcp_station_t *station); /* at each poll */
#endif

/* send.c */
extern const opal_route_t tcp_route;
/* Writes what waits, and says whether anything went. */
bool tcp_flush_station(tcp_station_t *station, bool blocked_too);
void tcp_drop_output(tcp_link_t *link);
void tcp_on_tick(evutil_socket_t fd, short what, void *station);

/* receive.c */
bool tcp_poll(opal_task_t *task, bool drowsy);
void tcp_part(opal_endpoint_t *endpoint);

static inline void tcp_buffer_compact(tcp_buffer_t *buffer)
{
    if (buffer->start && buffer->start < buffer->end)
        memmove(buffer->bytes, buffer->bytes + buffer->start, buffer->end - buffer->start);
    buffer->end -= buffer->start;
    buffer->start = 0;
}

static inline struct timeval tcp_milliseconds(int64_t count)
{
    return (struct timeval){.tv_sec = count / 1000, .tv_usec = count % 1000 * 1000};
}

#endif
