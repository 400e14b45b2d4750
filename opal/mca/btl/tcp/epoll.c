/* Watches a station's sockets and runs its timer, by Linux's epoll and timerfd. poll.c does the same elsewhere. */
#include "opal/mca/btl/tcp/tcp.h"

#if OPAL_HAVE_EPOLL
#include "opal/progress/service.h"
#include "opal/util/report.h"
#include "opal/util/system.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

_Static_assert(POLLIN == EPOLLIN && POLLOUT == EPOLLOUT, "the events are passed on as they are");

static void on_timer(evutil_socket_t fd, short what, void *station)
{
    if (read(fd, &(uint64_t){0}, sizeof(uint64_t)) > 0)
        tcp_on_tick(fd, what, station);
}

bool tcp_station_equip(tcp_station_t *station)
{
    if ((station->waker < 0 && (station->waker = epoll_create1(EPOLL_CLOEXEC)) < 0) ||
        (station->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)) < 0)
        return false;
    station->timer = event_new(opal_service_loop(), station->timer_fd, EV_READ | EV_PERSIST, on_timer, station);
    event_add(station->timer, NULL);
    return true;
}

void tcp_link_watch(tcp_link_t *link, uint32_t events)
{
    if (link->watched == events)
        return;
    int change = !link->watched ? EPOLL_CTL_ADD : events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;
    if (epoll_ctl(link->station->waker, change, link->fd, &(struct epoll_event){.events = events, .data.ptr = link}))
        opal_fatal("cannot watch a socket: %s", strerror(errno));
    link->watched = events;
}

int tcp_readable_links(tcp_station_t *station, tcp_link_t *links[TCP_READABLE_MAX])
{
    struct epoll_event events[TCP_READABLE_MAX];
    int found = 0;
    for (int i = 0, count = epoll_wait(station->waker, events, TCP_READABLE_MAX, 0); i < count; i++)
        if (events[i].events != EPOLLOUT)
            links[found++] = events[i].data.ptr;
    return found;
}

void tcp_set_timer(tcp_station_t *station, long microseconds)
{
    struct timespec period = {.tv_nsec = microseconds * (long)OPAL_MICROSECOND};
    timerfd_settime(station->timer_fd, 0, &(struct itimerspec){period, period}, NULL);
}
#endif
