/*
 * Has the kernel report unmaps, whoever makes them. Mappings are registered for write protection and no page is ever
 * protected, so no fault comes here. A thread that unmaps watched pages sleeps until its event has been read.
 */
#include "opal/mca/memory/memory.h"
#include "opal/util/report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static const opal_memory_t ops;

static int events = -1, quit = -1;
static pthread_t reader;
static atomic_bool reading; /* from before an event is taken until it is noted */
static void *spare_page;    /* watched, and never touched */

static void note_event(const struct uffd_msg *message)
{
    if (message->event == UFFD_EVENT_REMAP)
        opal_memory_note(message->arg.remap.from, message->arg.remap.from + message->arg.remap.len);
    else if (message->event == UFFD_EVENT_UNMAP || message->event == UFFD_EVENT_REMOVE)
        opal_memory_note(message->arg.remove.start, message->arg.remove.end);
}

/* It must not allocate or free: that could unmap watched pages, and it would wait for itself. */
static void *read_events(void *unused OPAL_UNUSED)
{
    struct pollfd sources[] = {{.fd = events, .events = POLLIN}, {.fd = quit, .events = POLLIN}};
    while (!sources[1].revents) {
        poll(sources, OPAL_COUNT_OF(sources), -1);
        struct uffd_msg messages[16];
        atomic_store(&reading, true);
        ssize_t length = read(events, messages, sizeof messages);
        for (ssize_t i = 0; i < length / (ssize_t)sizeof *messages; i++)
            note_event(&messages[i]);
        atomic_store(&reading, false);
    }
    close(events); /* which ends all watching, before this thread's stack goes */
    return NULL;
}

/*
 * The event comes after the unmap, when another thread may already have new pages at the address. But from the unmap
 * until its event is read, the kernel answers EAGAIN to a change of protection.
 */
static void settle(void)
{
    struct uffdio_writeprotect nothing = {.range = {(uintptr_t)spare_page, (size_t)getpagesize()},
                                          .mode = UFFDIO_WRITEPROTECT_MODE_DONTWAKE};
    while ((ioctl(events, UFFDIO_WRITEPROTECT, &nothing) != 0 && errno == EAGAIN) || atomic_load(&reading))
        sched_yield();
}

static bool register_range(uintptr_t first, uintptr_t end)
{
    struct uffdio_register request = {.range = {first, end - first}, .mode = UFFDIO_REGISTER_MODE_WP};
    return ioctl(events, UFFDIO_REGISTER, &request) == 0;
}

/*
 * Whole mappings are registered: a part would be split off, and mremap refuses a range that has been split.
 * System V segments are refused, since shmdt sends no event.
 */
static bool watch(uintptr_t first, uintptr_t end)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    size_t capacity = 0;
    while (maps && first < end && getline(&line, &capacity, maps) > 0) {
        char *dash;
        uintptr_t low = strtoumax(line, &dash, 16), high = strtoumax(dash + 1, NULL, 16);
        if (high <= first)
            continue;
        if (low > first || strstr(line, " /SYSV") || !register_range(low, high))
            break;
        first = high;
    }
    free(line);
    if (maps)
        fclose(maps);
    return first >= end;
}

/* Also in a forked child, whose copy would keep our mappings watched after the reader has gone. */
static void close_events(void)
{
    if (events >= 0)
        close(events);
    events = -1;
}

static void release_rest(void)
{
    if (quit >= 0)
        close(quit);
    munmap(spare_page, (size_t)getpagesize());
    events = quit = -1;
}

static void stop(void)
{
    eventfd_write(quit, 1);
    pthread_join(reader, NULL);
    release_rest();
}

static int open_events(void)
{
    /* Without privilege only the first works, and before Linux 5.11 only the second. */
    if ((events = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY)) < 0 &&
        (events = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK)) < 0)
        return errno;
    struct uffdio_api api = {
        .api = UFFD_API, .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP};
    if (ioctl(events, UFFDIO_API, &api) != 0 || (quit = eventfd(0, EFD_CLOEXEC)) < 0 ||
        !register_range((uintptr_t)spare_page, (uintptr_t)spare_page + (size_t)getpagesize()))
        return errno;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&reader, NULL, read_events, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static int start(void)
{
    static bool knows_of_forks;
    if (!knows_of_forks)
        knows_of_forks = pthread_atfork(NULL, NULL, close_events) == 0;
    spare_page = mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int error = spare_page == MAP_FAILED ? errno : open_events();
    if (error) {
        close_events();
        release_rest();
        return opal_fail("the system refuses it (%s)", strerror(error));
    }
    if (opal_memory_prove(&ops, true) == OPAL_SUCCESS)
        return OPAL_SUCCESS;
    stop();
    return OPAL_ERROR;
}

static const opal_memory_t ops = {.start = start, .stop = stop, .watch = watch, .settle = settle};

MCA_COMPONENT(memory, userfaultfd, .help = "Has the kernel report unmapped memory", .priority = 50, .ops = &ops);
