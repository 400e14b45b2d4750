/*
 * epoll.c's job, for systems without epoll. Pollers ask poll. For sleepers, the service thread has an alarm on each
 * socket, which goes off once and makes a pipe readable. So either the pipe is readable or every alarm is set.
 */
#include "opal/mca/btl/tcp/tcp.h"

#if !OPAL_HAVE_EPOLL
#include "opal/progress/service.h"
#include "opal/util/report.h"

#include <errno.h>
#include <fcntl.h>

bool tcp_station_equip(tcp_station_t *station)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return false;
    station->waker = ends[0];
    station->waker_input = ends[1];
    station->timer = event_new(opal_service_loop(), -1, EV_PERSIST, tcp_on_tick, station);
    return true;
}

/* Takes no lock, since the lock's holder may be waiting in event_free for it to end. */
static void on_alarm(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *argument)
{
    tcp_link_t *link = argument;
    link->alarmed = true;
    while (write(link->station->waker_input, "", 1) < 0 && errno == EINTR)
        continue;
    link->station->alarmed = true;
}

static void set_alarm(tcp_link_t *link)
{
    if (!link->alarm || event_add(link->alarm, NULL) != 0)
        opal_fatal("cannot watch a socket: %s", strerror(errno));
}

void tcp_reset_alarms(tcp_station_t *station)
{
    if (!station->alarmed)
        return;
    station->alarmed = false;
    for (char bytes[256]; read(station->waker, bytes, sizeof bytes) == sizeof bytes;)
        continue;
    OPAL_LIST_FOREACH (item, &station->links) {
        tcp_link_t *link = OPAL_CONTAINER_OF(item, tcp_link_t, sibling);
        if (atomic_exchange(&link->alarmed, false) && link->watched)
            set_alarm(link);
    }
}

void tcp_link_watch(tcp_link_t *link, uint32_t events)
{
    if (link->watched == events)
        return;
    if (link->watched)
        event_free(link->alarm);
    if ((link->watched = events)) {
        link->alarm =
            event_new(opal_service_loop(), link->fd, events & POLLOUT ? EV_READ | EV_WRITE : EV_READ, on_alarm, link);
        set_alarm(link);
    }
}

/* Asks about a batch at a time. Each link that it has asked about goes to the back, so that none is starved. */
int tcp_readable_links(tcp_station_t *station, tcp_link_t *links[TCP_READABLE_MAX])
{
    int found = 0;
    for (size_t left = station->link_count, count; left && !found; left -= count) {
        struct pollfd sockets[TCP_READABLE_MAX];
        count = OPAL_MIN(left, TCP_READABLE_MAX);
        for (size_t i = 0; i < count; i++) {
            links[i] = OPAL_CONTAINER_OF(station->links.next, tcp_link_t, sibling);
            sockets[i] = (struct pollfd){.fd = links[i] == station->hot ? -1 : links[i]->fd, .events = POLLIN};
            opal_list_remove(&links[i]->sibling);
            opal_list_append(&station->links, &links[i]->sibling);
        }
        poll(sockets, count, 0);
        for (size_t i = 0; i < count; i++)
            if (sockets[i].revents)
                links[found++] = links[i];
    }
    /* The caller may stop at the first, which must not come first again. */
    if (found) {
        opal_list_remove(&links[0]->sibling);
        opal_list_append(&station->links, &links[0]->sibling);
    }
    return found;
}

/* Only the timer stops itself, so nobody waits here for a tick that waits for the lock. */
void tcp_set_timer(tcp_station_t *station, long microseconds)
{
    if (microseconds)
        event_add(station->timer, &(struct timeval){.tv_usec = microseconds});
    else
        event_del(station->timer);
}
#endif
