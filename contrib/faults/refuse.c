/*
 * For LD_PRELOAD. With REFUSE="KIND N RANK", the Nth call of that kind that Opaline itself makes on that rank fails.
 * The kinds are "allocation", "system", and "thread" for an allocation off the main thread. It needs glibc.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <unistd.h>

static char kind;
static atomic_long calls_left;

__attribute__((constructor)) static void read_wish(void)
{
    const char *wish = getenv("REFUSE"), *rank = getenv("OMPI_COMM_WORLD_RANK");
    char *rest;
    if (!wish || !rank)
        return;
    calls_left = strtol(strchr(wish, ' '), &rest, 10);
    if (!strcmp(rest + 1, rank))
        kind = *wish;
}

static bool refuses(char its_kind, const char *name, void *caller, int error)
{
    Dl_info place;
    bool wanted = kind == 't' ? its_kind == 'a' && gettid() != getpid() : kind == its_kind;
    if (!wanted || calls_left <= 0 || !dladdr(caller, &place) ||
        !(strstr(place.dli_fname, "/libopaline-") || strstr(place.dli_fname, "/mca_")) || --calls_left)
        return false;
    dprintf(STDOUT_FILENO, "refused %s\n", name);
    errno = error;
    return true;
}

/* The functions have other names in C, so that their parameters need not be spelled as the headers spell them. */
#define WRAP(its_kind, real, type, name, failure, error, parameters, ...)                                              \
    type wrap_##name parameters __asm__(#name);                                                                        \
    type wrap_##name parameters                                                                                        \
    {                                                                                                                  \
        if (refuses(its_kind, #name, __builtin_return_address(0), error))                                              \
            return failure;                                                                                            \
        return real(__VA_ARGS__);                                                                                      \
    }

#define ALLOCATION(name, parameters, ...)                                                                              \
    void *real_##name parameters __asm__("__libc_" #name);                                                             \
    WRAP('a', real_##name, void *, name, NULL, ENOMEM, parameters, __VA_ARGS__)

#define SYSTEM(type, name, ...) WRAP('s', ((__typeof__(wrap_##name) *)dlsym(RTLD_NEXT, #name)), type, name, __VA_ARGS__)

ALLOCATION(malloc, (size_t a), a)
ALLOCATION(calloc, (size_t a, size_t b), a, b)
ALLOCATION(realloc, (void *a, size_t b), a, b)

SYSTEM(void *, mmap, MAP_FAILED, ENOMEM, (void *a, size_t b, int c, int d, int e, off_t f), a, b, c, d, e, f)
SYSTEM(int, memfd_create, -1, ENFILE, (const char *a, unsigned b), a, b)
SYSTEM(int, open, -1, ENFILE, (const char *a, int b, mode_t c), a, b, c)
SYSTEM(ssize_t, pread, -1, EIO, (int a, void *b, size_t c, off_t d), a, b, c, d)
SYSTEM(ssize_t, pwrite, -1, ENOSPC, (int a, const void *b, size_t c, off_t d), a, b, c, d)
SYSTEM(int, socket, -1, ENOBUFS, (int a, int b, int c), a, b, c)
SYSTEM(int, connect, -1, ENETUNREACH, (int a, const void *b, socklen_t c), a, b, c)
SYSTEM(int, accept4, -1, ECONNABORTED, (int a, void *b, socklen_t *c, int d), a, b, c, d)
SYSTEM(int, epoll_create1, -1, ENOMEM, (int a), a)
SYSTEM(int, timerfd_create, -1, ENOMEM, (int a, int b), a, b)
SYSTEM(int, pthread_create, EAGAIN, EAGAIN, (void *a, const void *b, void *(*c)(void *), void *d), a, b, c, d)
SYSTEM(ssize_t, process_vm_readv, -1, EPERM, (pid_t a, const void *b, size_t c, const void *d, size_t e, size_t f), a,
       b, c, d, e, f)
SYSTEM(ssize_t, process_vm_writev, -1, EPERM, (pid_t a, const void *b, size_t c, const void *d, size_t e, size_t f), a,
       b, c, d, e, f)
