/*
 * shmem_global_exit must flush every PE's streams, and launchers end the other PEs with SIGTERM. A signal handler may
 * not flush, so the service thread does.
 */
#include "oshmem/runtime/runtime.h"

#include "opal/progress/service.h"

#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { PATIENCE_MS = 500 }; /* the interrupted thread may hold a stream's lock */

static int request[2] = {-1, -1};
static pid_t owner; /* a forked child has no service thread */

static void flush_and_die(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    fflush(NULL);
    kill(owner, SIGTERM);
}

/* By now the signal has its default action again. */
static void on_terminate(int number)
{
    if (getpid() == owner && write(request[1], "", 1) == 1)
        poll(NULL, 0, PATIENCE_MS);
    raise(number);
}

void oshmem_flush_at_termination(bool wanted)
{
    struct sigaction now, ours = {.sa_handler = on_terminate, .sa_flags = SA_RESETHAND | SA_NODEFER};
    sigaction(SIGTERM, NULL, &now);
    if (!wanted && now.sa_handler == on_terminate)
        signal(SIGTERM, SIG_DFL);
    if (!wanted || now.sa_handler != SIG_DFL)
        return;
    if (!owner && pipe2(request, O_CLOEXEC) == 0) {
        owner = getpid();
        event_base_once(opal_service_loop(), request[0], EV_READ, flush_and_die, NULL, NULL);
    }
    sigaction(SIGTERM, &ours, NULL);
}
