/* Moves the global variables to shared memory, and gives a forked child private ones again. */
#include "oshmem/memory/image.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#if OPAL_HAVE_MREMAP

enum { PIECE_WORDS = 512 };

static oshmem_span_t moved;
static int moved_fd;
static _Thread_local char *snapshot;

/* Skips pieces of zeros, so that untouched variables still take no memory. A sanitizer would object to its own gaps. */
__attribute__((no_sanitize_address)) static void copy_what_is_set(char *to, const char *from, size_t size)
{
    typedef uint64_t __attribute__((may_alias)) word_t;
    for (size_t at = 0; at < size; at += PIECE_WORDS * sizeof(word_t)) {
        const word_t *in = (const void *)(from + at);
        volatile word_t *out = (void *)(to + at); /* or the loop would become a memcpy, which a sanitizer checks */
        word_t any = 0;
        for (size_t i = 0; i < PIECE_WORDS; i++)
            any |= in[i];
        for (size_t i = 0; any && i < PIECE_WORDS; i++)
            out[i] = in[i];
    }
}

static bool replace(char *pages, char *copy, size_t size)
{
    return mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, pages) != MAP_FAILED;
}

bool oshmem_move_to_segment(oshmem_span_t pages, opal_ticket_t *ticket)
{
    if (opal_segment_prepare(pages.size, ticket) != OPAL_SUCCESS)
        return false;
    char *copy = mmap(NULL, pages.size, PROT_READ | PROT_WRITE, MAP_SHARED, ticket->fd, 0);
    if (copy != MAP_FAILED) {
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        copy_what_is_set(copy, pages.base, pages.size);
        bool replaced = replace(pages.base, copy, pages.size);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        if (replaced) {
            moved = pages;
            moved_fd = ticket->fd;
            return true;
        }
        munmap(copy, pages.size);
    }
    close(ticket->fd);
    return false;
}

/* Before the fork, since afterwards the parent goes on changing them. Reading a hole would fill it. */
static void take_snapshot(void)
{
    if (!moved.size)
        return;
    snapshot = mmap(NULL, moved.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (off_t start, end = 0, size = (off_t)moved.size; snapshot != MAP_FAILED && end < size;) {
        start = lseek(moved_fd, end, SEEK_DATA);
        if (start >= size)
            break;
        start = start < 0 ? end : start;
        end = lseek(moved_fd, start, SEEK_HOLE);
        end = end <= start || end > size ? size : end;
        copy_what_is_set(snapshot + start, moved.base + start, (size_t)(end - start));
    }
}

static void drop_snapshot(void)
{
    if (moved.size && snapshot != MAP_FAILED)
        munmap(snapshot, moved.size);
}

static void adopt_snapshot(void)
{
    if (moved.size && (snapshot == MAP_FAILED || !replace(moved.base, snapshot, moved.size))) {
        opal_notice("there is no memory for a forked child's global variables; set SHMEM_SHARE_GLOBALS=0");
        _exit(EXIT_FAILURE);
    }
    moved.size = 0;
}

/* The earliest handlers are the last before a fork and the first after it, so the program's see the right memory. */
__attribute__((constructor(101))) static void watch_forks(void)
{
    pthread_atfork(take_snapshot, drop_snapshot, adopt_snapshot);
}

#else

bool oshmem_move_to_segment(oshmem_span_t pages OPAL_UNUSED, opal_ticket_t *ticket OPAL_UNUSED)
{
    return false;
}

#endif
