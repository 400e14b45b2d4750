/* Starts threads that leave the program's signals, floating-point state and memory limits alone. */
#include "opal/util/threads.h"

#include "opal/util/report.h"

#include <pthread.h>

enum { USUAL_STACK_BYTES = 8 << 20, LARGE_STACK_BYTES = 64 << 20 };

#if OPAL_HAVE_THREAD_DEFAULTS
/* Changes the default size of stacks if it exceeds `above`. Returns the old size, or 0 if nothing was changed. */
static size_t set_default_stack(size_t bytes, size_t above)
{
    pthread_attr_t defaults;
    size_t old = 0;
    if (pthread_getattr_default_np(&defaults) != 0)
        return 0;

    pthread_attr_getstacksize(&defaults, &old);
    bool set = old > above && !pthread_attr_setstacksize(&defaults, bytes) && !pthread_setattr_default_np(&defaults);
    pthread_attr_destroy(&defaults);
    return set ? old : 0;
}
#else
static size_t set_default_stack(size_t bytes OPAL_UNUSED, size_t above OPAL_UNUSED)
{
    return 0;
}
#endif

static void fill_our_mask(sigset_t *mask)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS};
    sigfillset(mask);
    for (size_t i = 0; i < OPAL_COUNT_OF(faults); i++)
        sigdelset(mask, faults[i]);
}

bool opal_threads_is_our_mask(const sigset_t *mask)
{
    sigset_t ours;
    fill_our_mask(&ours);
    for (int number = 1; number <= OPAL_STANDARD_SIGNALS; number++)
        if (number != SIGKILL && number != SIGSTOP && sigismember(mask, number) != sigismember(&ours, number))
            return false;
    return true;
}

void opal_threads_begin(opal_thread_defaults_t *saved)
{
    sigset_t ours;
    fill_our_mask(&ours);
    pthread_sigmask(SIG_SETMASK, &ours, &saved->signals);
    feholdexcept(&saved->floating_point);
    saved->stack_bytes = set_default_stack(USUAL_STACK_BYTES, LARGE_STACK_BYTES);
}

void opal_threads_end(const opal_thread_defaults_t *saved)
{
    if (saved->stack_bytes)
        set_default_stack(saved->stack_bytes, 0);
    fesetenv(&saved->floating_point);
    pthread_sigmask(SIG_SETMASK, &saved->signals, NULL);
}

static int refuse(int error)
{
    return opal_fail("cannot start a thread: %s; raise ulimit -u or ulimit -v", strerror(error));
}

static void *do_nothing(void *unused)
{
    return unused;
}

int opal_threads_probe(void)
{
    opal_thread_defaults_t saved;
    pthread_t threads[2];
    size_t count = 0;
    int error = 0;

    opal_threads_begin(&saved);
    for (; count < OPAL_COUNT_OF(threads); count++) {
        error = pthread_create(&threads[count], NULL, do_nothing, NULL);
        if (error)
            break;
    }
    opal_threads_end(&saved);

    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return error ? refuse(error) : OPAL_SUCCESS;
}

int opal_thread_start(void *(*function)(void *), void *argument)
{
    opal_thread_defaults_t saved;
    pthread_t thread;
    opal_threads_begin(&saved);
    int error = pthread_create(&thread, NULL, function, argument);
    opal_threads_end(&saved);
    if (error)
        return refuse(error);

    pthread_detach(thread);
    return OPAL_SUCCESS;
}
