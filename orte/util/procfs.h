/*
 * Reads what Linux says about processes in /proc; see proc(5). A process may exit at any moment, and /proc may be
 * missing or hide other users' processes, so no failure here is recorded as an error.
 */
#ifndef ORTE_UTIL_PROCFS_H
#define ORTE_UTIL_PROCFS_H

#include "opal/util/text.h"

#include <sys/types.h>

/* The fields of /proc/PID/stat that we use. */
typedef struct {
    pid_t pid, parent, group, session;
    char name[32];
    char state; /* R is running, D waits for a disk, S sleeps, T is stopped, and Z is a zombie */
    bool has_terminal;
    uint64_t ticks;  /* of processor time, with that of the children that it has reaped */
    int stop_signal; /* in state T, the signal that stopped it; 0 before Linux 5.17 */
} orte_procfs_stat_t;

/* Returns false if the process cannot be seen. */
bool orte_procfs_stat(pid_t pid, orte_procfs_stat_t *stat);

/* Whether the process is that ancestor, or a descendant of it. */
bool orte_procfs_descends_from(pid_t pid, pid_t ancestor);

/* What /proc/PID/status says about a debugger or another tracer. It is all zeros if the process cannot be seen. */
typedef struct {
    bool is_traced;
    bool is_stopped;   /* by the tracer */
    uint64_t switches; /* a count that grows each time its first thread stops or sleeps */
} orte_procfs_tracing_t;
orte_procfs_tracing_t orte_procfs_tracing(pid_t pid);

/* Lists every process that can be seen, and returns how many. The caller frees the array. */
size_t orte_procfs_list(pid_t **pids);

/* Reads the start of /proc/PID/FILE as a string, which is empty if that fails. */
void orte_procfs_read(pid_t pid, const char *file, char *text, size_t capacity);

/* Appends the strings of a file that ends each with a null byte: "environ" or "cmdline". */
OPAL_API void orte_procfs_strings(pid_t pid, const char *file, opal_strings_t *strings);

/*
 * Lists the open descriptors of this process, and returns false if it cannot. The list includes the descriptor through
 * which it was read, which is closed by then. The caller frees the array.
 */
bool orte_procfs_descriptors(int **descriptors, size_t *count);

#endif
