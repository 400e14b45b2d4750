#include "orte/util/door.h"

#include "opal/util/list.h"
#include "opal/util/report.h"
#include "opal/util/system.h"
#include "opal/util/text.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <net/if.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

/* A name is PREFIX LABEL SECRET,PORT,ADDRESS,ADDRESS... */
#define PREFIX "opaline-"
enum { LABEL = 16, SECRET = 32, CALLERS_MAX = 256, PATIENCE_SECONDS = 30, RETRY_MS = 100 };

struct orte_door {
    struct event *listener, *pause;
    void (*admit)(int socket, void *context);
    void *context;
    char label_and_secret[LABEL + SECRET + 1];
    opal_link_t callers; /* yet to say the secret; the oldest first */
    int caller_count;
};

typedef struct {
    opal_link_t link;
    orte_door_t *door;
    struct event *event;
    char said[SECRET];
    size_t length;
} caller_t;

/* Returns its socket. */
static int forget(opal_link_t *link)
{
    caller_t *caller = OPAL_CONTAINER_OF(link, caller_t, link);
    int fd = event_get_fd(caller->event);
    caller->door->caller_count--;
    opal_list_remove(link);
    event_free(caller->event);
    free(caller);
    return fd;
}

static void on_words(evutil_socket_t fd, short what, void *argument)
{
    caller_t *caller = argument;
    orte_door_t *door = caller->door;
    ssize_t got = what & EV_READ ? recv(fd, caller->said + caller->length, SECRET - caller->length, 0) : 0;
    if ((got < 0 && errno == EAGAIN) || (got > 0 && (caller->length += (size_t)got) < SECRET))
        return;
    int difference = got <= 0; /* in constant time */
    for (size_t i = 0; i < SECRET; i++)
        difference |= caller->said[i] ^ door->label_and_secret[LABEL + i];
    forget(&caller->link);
    if (difference)
        close(fd);
    else
        door->admit(fd, door->context);
}

static void on_caller(evutil_socket_t listener, short what OPAL_UNUSED, void *argument)
{
    orte_door_t *door = argument;
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool out_of_descriptors = fd < 0 && (errno == EMFILE || errno == ENFILE);
    if (door->caller_count && (out_of_descriptors || door->caller_count == CALLERS_MAX)) {
        close(forget(door->callers.next));
    } else if (out_of_descriptors) { /* the caller stays in the queue, so listening on would spin */
        event_del(door->listener);
        event_add(door->pause, &(struct timeval){.tv_usec = RETRY_MS * 1000});
    }
    if (fd < 0)
        return;
    caller_t *caller = opal_alloc(1, sizeof *caller);
    caller->door = door;
    caller->event = event_new(event_get_base(door->listener), fd, EV_READ | EV_PERSIST, on_words, caller);
    opal_list_append(&door->callers, &caller->link);
    door->caller_count++;
    send(fd, door->label_and_secret, LABEL, MSG_NOSIGNAL);
    event_add(caller->event, &(struct timeval){.tv_sec = PATIENCE_SECONDS});
}

static void end_pause(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *listener)
{
    event_add(listener, NULL);
}

/* On every address of the family, and for IPv6 on those of IPv4 too. */
static int listen_on(int family, int *port)
{
    union {
        struct sockaddr any;
        struct sockaddr_in four;
        struct sockaddr_in6 six;
    } address = {.six.sin6_family = (sa_family_t)family};
    socklen_t length = family == AF_INET6 ? sizeof address.six : sizeof address.four;
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if ((family == AF_INET6 && setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int))) ||
        bind(fd, &address.any, length) || listen(fd, SOMAXCONN) || getsockname(fd, &address.any, &length)) {
        close(fd);
        return -1;
    }
    *port = ntohs(family == AF_INET6 ? address.six.sin6_port : address.four.sin_port);
    return fd;
}

/* As many as fit. */
static void add_addresses(char *name, int family)
{
    struct ifaddrs *list = NULL;
    getifaddrs(&list);
    for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
        char text[NI_MAXHOST];
        size_t used = strlen(name);
        socklen_t length = family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
        if (entry->ifa_addr && entry->ifa_addr->sa_family == family && entry->ifa_flags & IFF_UP &&
            !getnameinfo(entry->ifa_addr, length, text, sizeof text, NULL, 0, NI_NUMERICHOST) && !strchr(text, '%') &&
            used + 1 + strlen(text) < ORTE_DOOR_NAME_MAX) {
            name[used] = ',';
            opal_copy_string(name + used + 1, ORTE_DOOR_NAME_MAX - used - 1, text);
        }
    }
    if (list)
        freeifaddrs(list);
}

orte_door_t *orte_door_open(struct event_base *loop, void (*admit)(int socket, void *context), void *context,
                            char name[ORTE_DOOR_NAME_MAX])
{
    int port = 0, fd = listen_on(AF_INET6, &port);
    bool has_six = fd >= 0;
    if (!has_six && (fd = listen_on(AF_INET, &port)) < 0) {
        opal_record_error("cannot listen on a TCP port: %s", strerror(errno));
        return NULL;
    }
    orte_door_t *door = opal_alloc(1, sizeof *door);
    uint64_t random[3];
    *door = (orte_door_t){.admit = admit, .context = context};
    opal_list_init(&door->callers);
    opal_random(random, sizeof random);
    snprintf(door->label_and_secret, sizeof door->label_and_secret, "%016" PRIx64 "%016" PRIx64 "%016" PRIx64,
             random[0], random[1], random[2]);
    snprintf(name, ORTE_DOOR_NAME_MAX, PREFIX "%s,%d", door->label_and_secret, port);
    add_addresses(name, AF_INET);
    if (has_six)
        add_addresses(name, AF_INET6);
    door->listener = event_new(loop, fd, EV_READ | EV_PERSIST, on_caller, door);
    door->pause = evtimer_new(loop, end_pause, door->listener);
    event_add(door->listener, NULL);
    return door;
}

void orte_door_close(orte_door_t *door)
{
    int fd = event_get_fd(door->listener);
    event_free(door->pause);
    event_free(door->listener);
    close(fd);
    OPAL_LIST_FOREACH_SAFE (link, &door->callers)
        close(forget(link));
    free(door);
}

static int dial(const char *address, const char *port)
{
    struct addrinfo wish = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found;
    if (getaddrinfo(address, port, &wish, &found) != 0)
        return -1;
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, found->ai_addr, found->ai_addrlen) != 0 && errno != EINPROGRESS) {
        close(fd);
        fd = -1;
    }
    freeaddrinfo(found);
    return fd;
}

/* Returns the first socket on which the label is said, and closes the others. */
static int race(struct pollfd *tries, size_t count, const char *label, int seconds)
{
    int winner = -1;
    size_t open = 0;
    for (size_t i = 0; i < count; i++)
        open += tries[i].fd >= 0;
    for (uint64_t end = opal_now() + (uint64_t)seconds * OPAL_SECOND; winner < 0 && open && opal_now() < end;) {
        if (poll(tries, count, RETRY_MS) <= 0)
            continue;
        for (size_t i = 0; winner < 0 && i < count; i++) {
            char said[LABEL];
            if (tries[i].fd < 0 || !tries[i].revents)
                continue;
            if (recv(tries[i].fd, said, LABEL, 0) == LABEL && !memcmp(said, label, LABEL))
                winner = tries[i].fd;
            else
                close(tries[i].fd);
            tries[i].fd = -1;
            open--;
        }
    }
    for (size_t i = 0; i < count; i++)
        if (tries[i].fd >= 0)
            close(tries[i].fd);
    return winner;
}

/* getaddrinfo would take 65537 for 1. */
static bool is_port_number(const char *text)
{
    return !text[strspn(text, "0123456789")] && strtoul(text, NULL, 10) - 1 < UINT16_MAX;
}

int orte_door_enter(const char *name, int seconds)
{
    opal_strings_t parts = {0};
    struct pollfd tries[ORTE_DOOR_NAME_MAX];
    if (strlen(name) < ORTE_DOOR_NAME_MAX)
        opal_strings_split(&parts, name, ",");
    if (parts.count < 3 || !is_port_number(parts.items[1]) ||
        strlen(parts.items[0]) != strlen(PREFIX) + LABEL + SECRET ||
        strncmp(parts.items[0], PREFIX, strlen(PREFIX)) != 0) {
        opal_strings_free(&parts);
        return opal_fail("\"%.20s%s\" is not the name of a port", name, strlen(name) > 20 ? "..." : "");
    }
    const char *label = parts.items[0] + strlen(PREFIX);
    for (size_t i = 2; i < parts.count; i++)
        tries[i - 2] = (struct pollfd){.fd = dial(parts.items[i], parts.items[1]), .events = POLLIN};
    int fd = race(tries, parts.count - 2, label, seconds);
    if (fd >= 0 && send(fd, label + LABEL, SECRET, MSG_NOSIGNAL) != SECRET) {
        close(fd);
        fd = -1;
    }
    if (fd < 0)
        opal_record_error("nothing answers on TCP port %s at %s; the port is closed, or a firewall is in the way",
                          parts.items[1], strchr(strchr(name, ',') + 1, ',') + 1);
    opal_strings_free(&parts);
    return fd;
}
