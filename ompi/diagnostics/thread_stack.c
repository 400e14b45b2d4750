/*
 * A plain signal would end the thread's sleep or read with EINTR, so there are two other ways:
 *
 * - Of a thread that is blocked, /proc gives two registers. Its stack is copied, and unwind.c follows the copy.
 * - A thread that runs gets a signal from a timer on its own processor time, and records its stack in the handler.
 *   Linux raises such a signal on the way back to the program (CONFIG_POSIX_CPU_TIMERS_TASK_WORK), so it interrupts no
 *   system call. The signal is SIGURG, which is harmless if it comes late, and it is used only if the program does not.
 */
#include "ompi/diagnostics/thread_stack.h"

#include "ompi/diagnostics/backtrace.h"
#include "ompi/diagnostics/unwind.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

enum { WAIT_MS = 500, STACK_COPY_BYTES = 1 << 20 };

static pthread_t script_thread;
static int script_thread_id;

/* It guards `sample`. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static struct {
    _Atomic enum { UNWANTED, WANTED, TAKING, TAKEN } state;
    ompi_stack_t stack;
} sample;

void ompi_thread_stack_start(void)
{
    script_thread = pthread_self();
    script_thread_id = ompi_thread_id();
}

/* Returns false if the thread is not blocked, or has moved while its stack was copied. */
static bool read_blocked_thread(int id, ompi_stack_t *stack)
{
    ompi_stack_copy_t copy;
    if (!ompi_thread_registers(id, &copy.stack_pointer, &copy.program_counter))
        return false;
    int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    if (memory < 0)
        return false;

    copy.words = opal_alloc(STACK_COPY_BYTES, 1);
    ssize_t bytes = pread(memory, copy.words, STACK_COPY_BYTES, (off_t)copy.stack_pointer);
    close(memory);
    copy.count = bytes > 0 ? (size_t)bytes / sizeof *copy.words : 0;

    uintptr_t stack_pointer;
    uintptr_t program_counter;
    bool has_stayed = ompi_thread_registers(id, &stack_pointer, &program_counter) &&
                      stack_pointer == copy.stack_pointer && program_counter == copy.program_counter;
    if (has_stayed)
        ompi_unwind(&copy, stack);
    free(copy.words);
    return has_stayed;
}

/* Waits until the thread is blocked, or has recorded its own stack. */
static void await_stack(int id, ompi_stack_t *stack)
{
    for (int waited_ms = 0; waited_ms < WAIT_MS && !read_blocked_thread(id, stack); waited_ms++) {
        if (sample.state == TAKEN) {
            *stack = sample.stack;
            return;
        }
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

#if OPAL_HAVE_THREAD_TIMERS
static void on_timer(int number OPAL_UNUSED, siginfo_t *info, void *context OPAL_UNUSED)
{
    if (info->si_code != SI_TIMER || !atomic_compare_exchange_strong(&sample.state, &(unsigned){WANTED}, TAKING))
        return;

    int saved_errno = errno;
    ompi_stack_record(&sample.stack, __builtin_return_address(0));
    sample.state = TAKEN;
    errno = saved_errno;
}

/* This is how Linux numbers the clocks of threads. pthread_getcpuclockid does the same, but needs a pthread_t. */
static clockid_t clock_of(int id)
{
    enum { THREAD_PROCESSOR_TIME = 6 };
    return (clockid_t)(~(unsigned)id << 3 | THREAD_PROCESSOR_TIME);
}

static void await_stack_with_timer(const ompi_thread_t *thread, bool may_interrupt, ompi_stack_t *stack)
{
    struct sigaction before;
    sigaction(SIGURG, NULL, &before);
    bool may_signal = before.sa_handler == SIG_DFL && !(thread->blocked_signals & ompi_signal_bit(SIGURG));

    /* Processor time is looked at only at the kernel's tick, which on a crowded node seldom finds a thread that yields.
     */
    clockid_t clock = may_interrupt ? CLOCK_MONOTONIC : clock_of(thread->id);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG, ._sigev_un._tid = thread->id};
    if (!may_signal || timer_create(clock, &event, &timer) != 0) {
        await_stack(thread->id, stack);
        return;
    }

    ompi_stack_prepare();
    sample.state = WANTED;
    sigaction(SIGURG, &(struct sigaction){.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);

    /* A timer that is already due when it is set would raise its signal at once, wherever the thread is. */
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000000}, NULL);
    await_stack(thread->id, stack);
    timer_delete(timer);
    sample.state = UNWANTED;

    /* The program may have set a handler of its own meanwhile. */
    struct sigaction now;
    sigaction(SIGURG, NULL, &now);
    if (now.sa_sigaction == on_timer)
        sigaction(SIGURG, &before, NULL);
}
#else
static void await_stack_with_timer(const ompi_thread_t *thread, bool may_interrupt OPAL_UNUSED, ompi_stack_t *stack)
{
    await_stack(thread->id, stack);
}
#endif

void ompi_thread_stack_describe(const ompi_thread_t *thread, bool may_interrupt, int most, opal_strings_t *texts)
{
    ompi_stack_t stack = {0};
    pthread_mutex_lock(&mutex);
    if (!read_blocked_thread(thread->id, &stack))
        await_stack_with_timer(thread, may_interrupt, &stack);
    pthread_mutex_unlock(&mutex);

    ompi_stack_describe(&stack, thread->id == script_thread_id ? &script_thread : NULL, 0, most, texts);
}
