/* Reads the files of processes in /proc. */
#include "orte/util/procfs.h"

#include <ctype.h>
#include <dirent.h>
#include <stdio.h>

/* The fields of the file `stat`, numbered from 1 as in proc(5). */
enum {
    FIELD_PARENT = 4,
    FIELD_GROUP = 5,
    FIELD_SESSION = 6,
    FIELD_TERMINAL = 7,
    FIELD_FIRST_TIME = 14,
    FIELD_LAST_TIME = 17,
    FIELD_EXIT_CODE = 52,
};

static FILE *open_file(pid_t pid, const char *file)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, file);
    return fopen(path, "re");
}

void orte_procfs_read(pid_t pid, const char *file, char *text, size_t capacity)
{
    size_t length = 0;
    FILE *stream = open_file(pid, file);
    if (stream) {
        length = fread(text, 1, capacity - 1, stream);
        fclose(stream);
    }
    text[length] = '\0';
}

/* The line is "PID (NAME) STATE", and then numbers. The name may hold any character, even a parenthesis. */
bool orte_procfs_stat(pid_t pid, orte_procfs_stat_t *stat)
{
    char line[1536];
    orte_procfs_read(pid, "stat", line, sizeof line);
    char *name_start = strchr(line, '(');
    char *name_end = strrchr(line, ')');
    if (!name_start || !name_end || name_end < name_start || strlen(name_end) < strlen(") S "))
        return false;

    /* A field that an older kernel lacks reads as 0. */
    long long fields[FIELD_EXIT_CODE + 1] = {0};
    char *next = name_end + strlen(") S ");
    for (int field = FIELD_PARENT; field <= FIELD_EXIT_CODE; field++)
        fields[field] = strtoll(next, &next, 10);

    *stat = (orte_procfs_stat_t){.pid = pid,
                                 .parent = (pid_t)fields[FIELD_PARENT],
                                 .group = (pid_t)fields[FIELD_GROUP],
                                 .session = (pid_t)fields[FIELD_SESSION],
                                 .state = name_end[strlen(") ")],
                                 .has_terminal = fields[FIELD_TERMINAL] != 0,
                                 .stop_signal = (int)fields[FIELD_EXIT_CODE]};
    for (int field = FIELD_FIRST_TIME; field <= FIELD_LAST_TIME; field++)
        stat->ticks += (uint64_t)fields[field];
    *name_end = '\0';
    opal_copy_string(stat->name, sizeof stat->name, name_start + 1);
    return true;
}

bool orte_procfs_descends_from(pid_t pid, pid_t ancestor)
{
    orte_procfs_stat_t stat;
    while (pid != ancestor && pid > 1 && orte_procfs_stat(pid, &stat))
        pid = stat.parent;
    return pid == ancestor;
}

/* Returns what follows the name of a field at the start of the line, or NULL. */
static const char *value_of(const char *line, const char *name)
{
    return strncmp(line, name, strlen(name)) == 0 ? line + strlen(name) : NULL;
}

orte_procfs_tracing_t orte_procfs_tracing(pid_t pid)
{
    orte_procfs_tracing_t tracing = {0};
    FILE *stream = open_file(pid, "status");
    if (!stream)
        return tracing;

    char line[256];
    while (fgets(line, sizeof line, stream)) {
        const char *tracer = value_of(line, "TracerPid:");
        const char *switches = value_of(line, "voluntary_ctxt_switches:");
        if (tracer)
            tracing.is_traced = strtol(tracer, NULL, 10) != 0;
        if (switches)
            tracing.switches = strtoull(switches, NULL, 10);
        if (value_of(line, "State:\tt"))
            tracing.is_stopped = true;
    }
    fclose(stream);
    return tracing;
}

void orte_procfs_strings(pid_t pid, const char *file, opal_strings_t *strings)
{
    FILE *stream = open_file(pid, file);
    if (!stream)
        return;

    char *entry = NULL;
    size_t capacity = 0;
    while (getdelim(&entry, &capacity, '\0', stream) > 0)
        opal_strings_take(strings, opal_strdup(entry));
    free(entry);
    fclose(stream);
}

/* Lists the entries of a directory whose names are numbers. */
static bool list_numbers(const char *path, int **numbers, size_t *count)
{
    *numbers = NULL;
    *count = 0;
    DIR *directory = opendir(path);
    if (!directory)
        return false;

    size_t capacity = 0;
    for (const struct dirent *entry = readdir(directory); entry; entry = readdir(directory)) {
        if (!isdigit((unsigned char)entry->d_name[0]))
            continue;
        if (*count == capacity) {
            capacity = 2 * capacity + 16;
            *numbers = opal_realloc(*numbers, capacity, sizeof **numbers);
        }
        (*numbers)[*count] = (int)strtol(entry->d_name, NULL, 10);
        *count += 1;
    }
    closedir(directory);
    return true;
}

size_t orte_procfs_list(pid_t **pids)
{
    size_t count;
    list_numbers("/proc", pids, &count);
    return count;
}

bool orte_procfs_descriptors(int **descriptors, size_t *count)
{
    return list_numbers("/proc/self/fd", descriptors, count);
}
