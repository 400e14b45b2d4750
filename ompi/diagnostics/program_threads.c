/* proc(5) describes the files that are read here. */
#include "ompi/diagnostics/program_threads.h"

#include "opal/util/threads.h"
#include "orte/util/array.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#if OPAL_HAVE_FUTEX
#include <linux/futex.h>
#include <sys/syscall.h>
#endif

enum { LINE_BYTES = 512 };

/* The words of a blocked thread's file "syscall". Outside a system call, it has only the number and the last two. */
enum { CALL_NUMBER, FUTEX_OPERATION = 2, FUTEX_VALUE, FUTEX_TIME_LIMIT, CALL_WORDS = 9 };

int ompi_thread_id(void)
{
    static _Thread_local int id;
    char link[64] = "";
    if (!id && readlink("/proc/thread-self", link, sizeof link - 1) > 0)
        id = (int)strtol(strrchr(link, '/') + 1, NULL, 10);
    return id;
}

static FILE *open_file(int id, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", id, name);
    return fopen(path, "re");
}

/* The line is empty if the thread is gone. */
static void read_line(int id, const char *name, char line[LINE_BYTES])
{
    FILE *file = open_file(id, name);
    if (!file || !fgets(line, LINE_BYTES, file))
        *line = '\0';
    if (file)
        fclose(file);
}

/* Returns the number of words, which is 0 for a thread that runs. */
static int read_system_call(int id, uint64_t words[CALL_WORDS])
{
    char line[LINE_BYTES];
    read_line(id, "syscall", line);

    int count = 0;
    for (char *at = line, *end; count < CALL_WORDS; at = end, count++) {
        words[count] = strtoull(at, &end, 0);
        if (end == at)
            break;
    }
    return count;
}

bool ompi_thread_registers(int id, uintptr_t *stack_pointer, uintptr_t *program_counter)
{
    uint64_t words[CALL_WORDS];
    int count = read_system_call(id, words);
    if (count < 3)
        return false;
    *stack_pointer = (uintptr_t)words[count - 2];
    *program_counter = (uintptr_t)words[count - 1];
    return true;
}

#if OPAL_HAVE_FUTEX
/* No other process can wake a private futex. That of pthread_join is not private, but holds the other thread's id. */
static bool is_parked(int id)
{
    uint64_t words[CALL_WORDS];
    if (read_system_call(id, words) != CALL_WORDS || words[CALL_NUMBER] != SYS_futex || words[FUTEX_TIME_LIMIT])
        return false;
    if (words[FUTEX_OPERATION] & FUTEX_PRIVATE_FLAG)
        return true;

    char line[LINE_BYTES];
    read_line((int)words[FUTEX_VALUE], "stat", line);
    return *line != '\0';
}
#else
static bool is_parked(int id OPAL_UNUSED)
{
    return false;
}
#endif

/* Adds the line's number to `sum` if the line has that key. */
static void add_field(const char *line, const char *key, int base, uint64_t *sum)
{
    if (!strncmp(line, key, strlen(key)))
        *sum += strtoull(line + strlen(key), NULL, base);
}

static void read_status(ompi_thread_t *thread)
{
    FILE *status = open_file(thread->id, "status");
    if (!status)
        return;

    char line[LINE_BYTES];
    while (fgets(line, sizeof line, status)) {
        add_field(line, "SigBlk:", 16, &thread->blocked_signals);
        add_field(line, "SigCgt:", 16, &thread->handled_signals);
        add_field(line, "voluntary_ctxt_switches:", 10, &thread->context_switches);
        add_field(line, "nonvoluntary_ctxt_switches:", 10, &thread->context_switches);
    }
    fclose(status);
}

static void read_state_and_times(ompi_thread_t *thread)
{
    enum { FIELDS_BEFORE_TIMES = 11 }; /* from the state on */
    char line[LINE_BYTES];
    read_line(thread->id, "stat", line);
    char *field = strrchr(line, ')');
    if (!field)
        return;

    field += strlen(") ");
    if (*field == 'S')
        thread->state = is_parked(thread->id) ? OMPI_THREAD_PARKED : OMPI_THREAD_ASLEEP;
    else if (*field == 'Z') /* The main thread has called pthread_exit. */
        thread->state = OMPI_THREAD_PARKED;

    for (int i = 0; i < FIELDS_BEFORE_TIMES && *field; i++)
        field += 1 + strcspn(field + 1, " ");
    uint64_t ticks_per_second = (uint64_t)sysconf(_SC_CLK_TCK);
    thread->user_ms = strtoull(field, &field, 10) * 1000 / ticks_per_second;
    thread->system_ms = strtoull(field, NULL, 10) * 1000 / ticks_per_second;
}

static bool is_ours(const ompi_thread_t *thread)
{
    sigset_t mask;
    sigemptyset(&mask);
    for (int number = 1; number <= OPAL_STANDARD_SIGNALS; number++)
        if (thread->blocked_signals & ompi_signal_bit(number))
            sigaddset(&mask, number);
    return opal_threads_is_our_mask(&mask);
}

int ompi_program_threads(ompi_thread_t **threads)
{
    *threads = NULL;
    DIR *directory = opendir("/proc/self/task");
    if (!directory)
        return 0;

    int count = 0;
    for (const struct dirent *entry = readdir(directory); entry; entry = readdir(directory)) {
        ompi_thread_t thread = {.id = (int)strtol(entry->d_name, NULL, 10)};
        read_status(&thread);
        if (!thread.id || is_ours(&thread))
            continue;

        read_state_and_times(&thread);
        *threads = orte_array_make_room(*threads, count, sizeof thread);
        (*threads)[count] = thread;
        count++;
    }
    closedir(directory);
    return count;
}
