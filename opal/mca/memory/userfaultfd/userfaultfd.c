/*
 * A memory hook that has the kernel report unmaps, whoever makes them, through Linux's userfaultfd.
 *
 * The mappings to watch are registered for write protection. No page is ever protected, so no page fault comes here,
 * but the events for munmap, mremap and madvise do. A thread of this component reads them. The kernel keeps the thread
 * that has unmapped watched pages asleep until its event has been read.
 *
 * The kernel sends no event when shmat replaces a mapping. But the new mapping is not registered, and each look-up in
 * the cache checks for that.
 */
#include "opal/mca/memory/memory.h"
#include "opal/util/report.h"
#include "opal/util/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static const opal_memory_t ops;

static int events = -1; /* The userfaultfd. */
static int quit = -1;   /* An eventfd that ends the reader. */
static pthread_t reader;
static atomic_bool reading; /* It is set from before an event is read until it has been reported. */
static void *spare_page;    /* It is watched and never touched, for catch_up. */

static void report_event(const struct uffd_msg *message)
{
    if (message->event == UFFD_EVENT_REMAP)
        opal_memory_report_unmap(message->arg.remap.from, message->arg.remap.from + message->arg.remap.len);
    else if (message->event == UFFD_EVENT_UNMAP || message->event == UFFD_EVENT_REMOVE)
        opal_memory_report_unmap(message->arg.remove.start, message->arg.remove.end);
}

/* The reader must not allocate or free. That could unmap watched pages, and it would then wait for itself. */
static void *read_events(void *unused OPAL_UNUSED)
{
    struct pollfd sources[] = {{.fd = events, .events = POLLIN}, {.fd = quit, .events = POLLIN}};
    while (!sources[1].revents) {
        poll(sources, OPAL_COUNT_OF(sources), -1);

        struct uffd_msg messages[16];
        atomic_store(&reading, true);
        ssize_t length = read(events, messages, sizeof messages);
        for (ssize_t i = 0; i < length / (ssize_t)sizeof *messages; i++)
            report_event(&messages[i]);
        atomic_store(&reading, false);
    }

    /* This ends all watching. It must come before this thread's stack is unmapped, since nobody would read that event.
     */
    close(events);
    return NULL;
}

/*
 * The event comes after the unmap, when another thread may already have new pages at the address. But from the unmap
 * until its event is read, the kernel answers EAGAIN to a change of protection.
 */
static void catch_up(void)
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
 * Whether the range lies within one registered mapping. UFFDIO_CONTINUE answers ENOENT if it does not. Otherwise it
 * changes no data: the kernel refuses it for anonymous memory, and in a segment it only maps pages that exist.
 */
static bool is_in_one_registered_mapping(uintptr_t first, uintptr_t end)
{
    struct uffdio_continue request = {.range = {first, end - first}, .mode = UFFDIO_CONTINUE_MODE_DONTWAKE};
    while (ioctl(events, UFFDIO_CONTINUE, &request) != 0) {
        if (errno != EAGAIN)
            return errno != ENOENT;
        sched_yield();
    }
    return true;
}

/* A range may span several mappings. It is then halved until each part lies in one, or is a single unwatched page. */
static bool still_watches(uintptr_t first, uintptr_t end)
{
    if (is_in_one_registered_mapping(first, end))
        return true;

    size_t page = (size_t)getpagesize();
    uintptr_t middle = first + (end - first) / page / 2 * page;
    return middle > first && still_watches(first, middle) && still_watches(middle, end);
}

/* Whole mappings are registered: a part would be split off, and mremap refuses a range that has been split. */
static bool register_mapping(uintptr_t first, uintptr_t end)
{
    /* If this mapping is new to us, whatever a cache holds at its addresses belongs to an older one that went unseen.
     */
    if (!is_in_one_registered_mapping(first, first + (size_t)getpagesize()))
        opal_memory_report_unmap(first, end);
    return register_range(first, end);
}

static bool watch(uintptr_t first, uintptr_t end, bool in_segment)
{
    return opal_memory_check_mappings(first, end, in_segment, register_mapping);
}

/*
 * Older kernels replace a page that has a second reference when it is written to after an mprotect, and send no event.
 * A pipe stands in for the device here: it holds the page, so it shows the store only if the page has stayed.
 */
static bool keeps_held_page(char *page, size_t length)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;

    char seen = 0;
    *(volatile char *)page = 1;
    bool held = vmsplice(ends[1], &(struct iovec){page, 1}, 1, 0) == 1;
    if (held && mprotect(page, length, PROT_READ) == 0 && mprotect(page, length, PROT_READ | PROT_WRITE) == 0)
        *(volatile char *)page = 2;
    bool kept = held && read(ends[0], &seen, 1) == 1 && seen == 2;

    close(ends[0]);
    close(ends[1]);
    return kept;
}

/* Tests the two things that this hook assumes of the kernel. A user who asks for the hook by name vouches for them. */
static int test_kernel(void)
{
    if (mca_is_requested("memory", "userfaultfd"))
        return OPAL_SUCCESS;

    size_t length = (size_t)getpagesize();
    char *page = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return opal_fail("cannot map a page to test it with (%s)", strerror(errno));

    bool tells_mappings_apart = !is_in_one_registered_mapping((uintptr_t)page, (uintptr_t)page + length);
    bool sure = tells_mappings_apart && keeps_held_page(page, length);
    munmap(page, length);
    return sure ? OPAL_SUCCESS : opal_fail("the system may replace pinned pages unseen, as Linux does before 5.19");
}

/* A forked child calls this too, since its copy would keep our mappings watched after the reader has gone. */
static void close_events(void)
{
    if (events >= 0)
        close(events);
    events = -1;
}

/* `events` has been closed, by the reader or by close_events. */
static void clean_up(void)
{
    if (quit >= 0)
        close(quit);
    munmap(spare_page, (size_t)getpagesize());
    events = -1;
    quit = -1;
}

static void stop(void)
{
    eventfd_write(quit, 1);
    pthread_join(reader, NULL);
    clean_up();
}

/* Opens the descriptors, and returns 0 or an errno. */
static int open_events(void)
{
    /* Without privilege only the first way works, and before Linux 5.11 only the second. */
    events = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    if (events < 0)
        events = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
    if (events < 0)
        return errno;

    struct uffdio_api api = {
        .api = UFFD_API, .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP};
    if (ioctl(events, UFFDIO_API, &api) != 0)
        return errno;

    quit = eventfd(0, EFD_CLOEXEC);
    if (quit < 0 || !register_range((uintptr_t)spare_page, (uintptr_t)spare_page + (size_t)getpagesize()))
        return errno;
    return 0;
}

/* The reader takes none of the program's signals. This returns 0 or an errno. */
static int start_reader(void)
{
    opal_thread_defaults_t saved;
    opal_threads_begin(&saved);
    int error = pthread_create(&reader, NULL, read_events, NULL);
    opal_threads_end(&saved);
    return error;
}

static int start(void)
{
    static bool knows_of_forks;
    if (!knows_of_forks)
        knows_of_forks = pthread_atfork(NULL, NULL, close_events) == 0;

    spare_page = mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int error = spare_page == MAP_FAILED ? errno : open_events();
    if (!error)
        error = start_reader();
    if (error) {
        close_events();
        clean_up();
        return opal_fail("the system refuses it (%s)", strerror(error));
    }

    if (test_kernel() == OPAL_SUCCESS && opal_memory_self_test(&ops, true) == OPAL_SUCCESS)
        return OPAL_SUCCESS;
    stop();
    return OPAL_ERROR;
}

static const opal_memory_t ops = {
    .start = start, .stop = stop, .watch = watch, .still_watches = still_watches, .catch_up = catch_up};

MCA_COMPONENT(memory, userfaultfd, .help = "Has the kernel report unmapped memory", .priority = 80, .ops = &ops);
