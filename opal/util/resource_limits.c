/*
 * The processor time and memory that this process may use: on the node, and within its control groups, as containers
 * and batch systems set them. Both of Linux's hierarchies are read, the unified one (cgroup v2) and the older one (v1).
 */
#include "opal/util/system.h"

#include "opal/util/text.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

static FILE *open_in(const char *directory, const char *name)
{
    char *path = opal_format("%s/%s", directory, name);
    FILE *file = fopen(path, "re");
    free(path);
    return file;
}

/* Reads up to two numbers, and returns whether there was one. A missing number, or the word "max", reads as 0. */
static bool read_numbers(const char *directory, const char *name, long long numbers[2])
{
    char line[64] = "";
    FILE *file = open_in(directory, name);
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        fclose(file);
    }

    char *end;
    numbers[0] = strtoll(line, &end, 10);
    numbers[1] = strtoll(end, NULL, 10);
    return end != line;
}

/* Reads one control group's limit, or gives 0 or less if it has none. */
typedef long long limit_reader_t(const char *directory, bool unified);

static long long read_number(const char *directory, const char *name)
{
    long long numbers[2];
    read_numbers(directory, name, numbers);
    return numbers[0];
}

/* The group may run for `quota` microseconds in each `period`. */
static long long read_cpu_quota(const char *directory, bool unified)
{
    long long numbers[2];
    read_numbers(directory, unified ? "cpu.max" : "cpu.cfs_quota_us", numbers);
    long long quota = numbers[0];
    if (quota <= 0)
        return 0;

    long long period = unified ? numbers[1] : read_number(directory, "cpu.cfs_period_us");
    return period > 0 ? (quota + period - 1) / period : 0;
}

/* Adds up the numbers on the lines that start with either of two keys. */
static long long sum_lines(const char *directory, const char *name, const char *first_key, const char *second_key)
{
    FILE *file = open_in(directory, name);
    if (!file)
        return 0;

    long long sum = 0;
    char line[128];
    while (fgets(line, sizeof line, file)) {
        size_t key_length = strcspn(line, " ");
        if (!line[key_length])
            continue;
        line[key_length] = '\0';
        if (!strcmp(line, first_key) || !strcmp(line, second_key))
            sum += strtoll(line + key_length + 1, NULL, 10);
    }
    fclose(file);
    return sum;
}

/* The swap space that a group with a limit on memory may still use. The older hierarchy limits the sum of the two. */
static long long read_swap_room(const char *directory, bool unified, long long memory_room)
{
    long long on_node = 1024 * sum_lines("/proc", "meminfo", "SwapFree:", "");
    if (!on_node)
        return 0;

    /* Where the kernel does not account for swap, or the file says "max", the node's is the only limit. */
    long long limit[2];
    if (!read_numbers(directory, unified ? "memory.swap.max" : "memory.memsw.limit_in_bytes", limit))
        return on_node;
    long long room = limit[0] - read_number(directory, unified ? "memory.swap.current" : "memory.memsw.usage_in_bytes");
    if (!unified)
        room -= memory_room;
    return OPAL_MAX(OPAL_MIN(room, on_node), 0);
}

/* The kernel takes back the group's cached files before it kills anything, so they count as room. */
static long long read_memory_room(const char *directory, bool unified)
{
    long long limit = read_number(directory, unified ? "memory.max" : "memory.limit_in_bytes");
    if (limit <= 0 || limit > LLONG_MAX / 2) /* The older hierarchy writes "no limit" as a huge number. */
        return 0;

    long long room = limit - read_number(directory, unified ? "memory.current" : "memory.usage_in_bytes");
    room += read_swap_room(directory, unified, room);
    if (unified)
        room += sum_lines(directory, "memory.stat", "active_file", "inactive_file");
    else
        room += sum_lines(directory, "memory.stat", "total_active_file", "total_inactive_file");
    return OPAL_MAX(room, 1);
}

/* Tightens a limit by those of a group and its ancestors. The unified hierarchy's controller is "". */
static void tighten(long long *tightest, const char *controller, const char *group, limit_reader_t *read_limit)
{
    char *directory = opal_format("/sys/fs/cgroup%s%s", *controller ? "/" : "", controller);
    size_t root_length = strlen(directory);
    char *path = opal_format("%s%s", directory, strcmp(group, "/") ? group : "");

    for (;;) {
        long long limit = read_limit(path, !*controller);
        if (limit > 0)
            *tightest = OPAL_MIN(*tightest, limit);
        if (strlen(path) <= root_length)
            break;
        *strrchr(path, '/') = '\0';
    }

    free(path);
    free(directory);
}

/* The tightest of `tightest` and the limits of every group that this process is in, for one controller. */
static long long group_limit(const char *controller, limit_reader_t *read_limit, long long tightest)
{
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return tightest;

    /* Each line is NUMBER:CONTROLLERS:/PATH. The unified hierarchy's line lists no controllers. */
    char *line = NULL;
    size_t room = 0;
    while (getline(&line, &room, groups) > 0) {
        line[strcspn(line, "\n")] = '\0';
        char *first_colon = strchr(line, ':');
        char *second_colon = strstr(line, ":/");
        if (!second_colon || second_colon == first_colon)
            continue;

        *second_colon = '\0';
        const char *controllers = first_colon + 1;
        const char *path = second_colon + 1;
        if (!*controllers)
            tighten(&tightest, "", path, read_limit);
        else if (opal_word_index(controllers, controller) >= 0)
            tighten(&tightest, controller, path, read_limit);
    }

    fclose(groups);
    free(line);
    return tightest;
}

int opal_cpu_quota(void)
{
    return (int)group_limit("cpu", read_cpu_quota, INT_MAX);
}

size_t opal_node_memory_room(void)
{
    long long kib = sum_lines("/proc", "meminfo", "MemAvailable:", "SwapFree:");
    return kib ? (size_t)kib * 1024 : (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}

size_t opal_group_memory_room(void)
{
    return (size_t)group_limit("memory", read_memory_room, PTRDIFF_MAX);
}

int opal_share_of_processors(int node_size)
{
    long usable = OPAL_MIN(sysconf(_SC_NPROCESSORS_ONLN), opal_cpu_quota());
    long share = usable / OPAL_MAX(node_size, 1);
#if OPAL_HAVE_LINUX
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        share = OPAL_MIN(share, CPU_COUNT(&allowed));
#endif
    return (int)OPAL_MAX(share, 1);
}
