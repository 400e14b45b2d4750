/*
 * Shows where a rank has crashed, and then lets the signal end it as it would have.
 *
 * The crashed thread may hold a lock of malloc, as it does when that finds the heap damaged, and it may have little
 * stack. So it only records its frames, and a thread that has slept until then does the rest. If that takes too long,
 * the rank dies without a backtrace.
 */
#include "ompi/diagnostics/internal.h"

#include "ompi/diagnostics/profiler.h"
#include "ompi/diagnostics/python.h"
#include "ompi/diagnostics/report.h"
#include "ompi/diagnostics/thread_stack.h"
#include "opal/util/report.h"
#include "opal/util/threads.h"
#include "orte/runtime/runtime.h"

#include <semaphore.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <unistd.h>

enum { STACK_BYTES = 256 << 10, STAGE_MS = 5000, INNER_FRAMES = 3, SHOWN_FRAMES = 12, SHOWN_THREADS = 2 };

/* The reporter and the crashed thread take turns. */
typedef enum { NO_CRASH, CRASHED, PREPARED, RECORDED, REPORTED } stage_t;

static struct {
    _Atomic stage_t stage;
    sem_t has_happened;
    pid_t pid; /* A forked child inherits the handler, but must not speak for the rank. */
    pthread_key_t signal_stack;
    _Atomic pthread_t reporter, thread;
    int signal;
    bool is_in_library_thread;
    ompi_stack_t stack;
    sigjmp_buf after_recording;
} crash;

static bool await_stage(stage_t stage)
{
    for (int waited_ms = 0; crash.stage < stage && waited_ms < STAGE_MS; waited_ms++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return crash.stage == stage;
}

/* A thread of the library works for some call of the program, and most likely on that call's buffer. */
static void describe_program_threads(opal_strings_t *lines)
{
    ompi_thread_t *threads;
    int count = ompi_program_threads(&threads);
    for (int i = 0, shown = 0; i < count && shown < SHOWN_THREADS; i++) {
        opal_strings_t frames = {0};
        ompi_thread_stack_describe(&threads[i], true, SHOWN_FRAMES, &frames);
        if (frames.count) {
            opal_strings_take(lines, opal_strdup("  on a thread of Opaline, while the program was in:"));
            shown++;
        }
        for (size_t frame = 0; frame < frames.count; frame++)
            opal_strings_take(lines, opal_format("    %s", frames.items[frame]));
        opal_strings_free(&frames);
    }
    free(threads);
}

static void report_crash(void)
{
    opal_strings_t frames = {0};
    opal_strings_t lines = {0};
    ompi_stack_describe(&crash.stack, &(pthread_t){crash.thread}, INNER_FRAMES, SHOWN_FRAMES, &frames);
    for (size_t i = 0; i < frames.count; i++)
        opal_strings_take(&lines, opal_format("    %s", frames.items[i]));
    if (crash.is_in_library_thread)
        describe_program_threads(&lines);

    ompi_report_t report;
    ompi_report_open(&report);
    for (size_t i = 0; i < lines.count; i++) {
        fputs("crash\t", report.stream);
        ompi_report_end_line(&report, "%s", lines.items[i]);
    }

    if (!ompi_report_send(&report)) {
        dprintf(STDERR_FILENO, "opaline: rank %d got signal %d (%s):\n", orte_process.rank, crash.signal,
                strsignal(crash.signal));
        for (size_t i = 0; i < lines.count; i++)
            dprintf(STDERR_FILENO, "%s\n", lines.items[i]);
    }
    opal_strings_free(&frames);
    opal_strings_free(&lines);
}

static void *report_when_crashed(void *unused)
{
    crash.reporter = pthread_self();
    while (sem_wait(&crash.has_happened) != 0)
        continue;

    ompi_stack_prepare();
    ompi_python_interpreter();
    crash.stage = PREPARED;
    if (await_stage(RECORDED))
        report_crash();
    ompi_profiler_flush();
    orte_reports_end();
    crash.stage = REPORTED;
    return unused;
}

/* A damaged stack can make the unwinder fault. The frames that it has found until then are kept. */
static void record_stack(const siginfo_t *info, ucontext_t *context, const void *handler_return)
{
#if defined(__x86_64__) && defined(REG_RIP)
    /* After a call through a bad pointer, only the return address on top of the stack says where the thread was. */
    greg_t *registers = context->uc_mcontext.gregs;
    const greg_t instruction = registers[REG_RIP];
    const greg_t top = registers[REG_RSP];
    if (!sigsetjmp(crash.after_recording, true)) {
        if (info->si_signo == SIGSEGV && info->si_addr == (void *)instruction) {
            registers[REG_RIP] = *(greg_t *)top - 1;
            registers[REG_RSP] += (greg_t)sizeof(greg_t);
        }
        ompi_stack_record(&crash.stack, handler_return);
    }
    registers[REG_RIP] = instruction;
    registers[REG_RSP] = top;
#else
    (void)info;
    (void)context;
    if (!sigsetjmp(crash.after_recording, true))
        ompi_stack_record(&crash.stack, handler_return);
#endif
}

/* The first crash ends the process, so another must not do that before it has been reported. */
static void on_further_crash(void)
{
    if (pthread_equal(crash.thread, pthread_self())) {
        if (crash.stage == PREPARED)
            siglongjmp(crash.after_recording, 1);
        return;
    }

    if (pthread_equal(crash.reporter, pthread_self()))
        crash.stage = REPORTED;
    for (;;)
        pause();
}

static void hand_over(const siginfo_t *info, ucontext_t *context, const void *handler_return)
{
    crash.thread = pthread_self();
    crash.signal = info->si_signo;
    crash.is_in_library_thread = opal_threads_is_our_mask(&context->uc_sigmask);
    sem_post(&crash.has_happened);
    if (!await_stage(PREPARED))
        return;

    record_stack(info, context, handler_return);
    ompi_python_give_up_lock();
    crash.stage = RECORDED;
    await_stage(REPORTED);
}

static void on_crash(int number, siginfo_t *info, void *context)
{
    if (getpid() == crash.pid) {
        if (atomic_compare_exchange_strong(&crash.stage, &(stage_t){NO_CRASH}, CRASHED))
            hand_over(info, context, __builtin_return_address(0));
        else
            on_further_crash();
    }

    signal(number, SIG_DFL);
    if (info->si_code > 0) {
        /*
         * The faulting instruction runs again when this returns, so the core has the fault's own registers and address.
         * The alarm ends a process whose fault does not recur.
         */
        signal(SIGALRM, SIG_DFL);
        alarm(1);
    } else {
        raise(number);
    }
}

static void free_signal_stack(void *memory)
{
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    munmap(memory, STACK_BYTES);
}

void ompi_crash_handler_cover_thread(void)
{
    static _Thread_local bool is_covered;
    if (is_covered || !crash.pid)
        return;
    is_covered = true;

    stack_t current;
    if (sigaltstack(NULL, &current) != 0 || !(current.ss_flags & SS_DISABLE))
        return;
    void *memory = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return;
    sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = STACK_BYTES}, NULL);
    pthread_setspecific(crash.signal_stack, memory);
}

void ompi_crash_handler_start(void)
{
    static const int numbers[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    if (sem_init(&crash.has_happened, false, 0) != 0 ||
        pthread_key_create(&crash.signal_stack, free_signal_stack) != 0 ||
        opal_thread_start(report_when_crashed, NULL) != OPAL_SUCCESS)
        return;
    crash.pid = getpid();
    ompi_crash_handler_cover_thread();

    const struct sigaction ours = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    for (size_t i = 0; i < OPAL_COUNT_OF(numbers); i++) {
        struct sigaction current;
        if (sigaction(numbers[i], NULL, &current) == 0 && current.sa_handler == SIG_DFL)
            sigaction(numbers[i], &ours, NULL);
    }
}
