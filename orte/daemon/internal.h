/* Shared by the daemon's files alone. */
#ifndef ORTE_DAEMON_INTERNAL_H
#define ORTE_DAEMON_INTERNAL_H

#include "orte/daemon/daemon.h"

#include <sys/types.h>

typedef struct {
    int rank;
    pid_t pid;                       /* also its process group; 0 once reaped */
    _Atomic orte_rank_state_t state; /* PMIx's thread sets it before the rank can go on */
} orte_child_t;

typedef struct {
    struct event_base *loop;
    const orte_job_t *job;
    const orte_events_t *events;
    int node;
    orte_child_t *children; /* by local rank */
    int child_count;
} orte_daemon_t;
extern orte_daemon_t orte_daemon;

static inline struct timeval orte_milliseconds(int count)
{
    return (struct timeval){.tv_sec = count / 1000, .tv_usec = count % 1000 * 1000L};
}

/* server.c */
int orte_server_start(hwloc_topology_t topology);
/* Adds what a rank needs to reach the server. */
int orte_server_environment(int rank, opal_strings_t *environment);

/* spawn.c. Gives the child the three descriptors and returns its process id, or -1. */
pid_t orte_spawn(const orte_child_t *child, const int descriptors[3], hwloc_topology_t topology, bool crowded);
/* Raises this process's limit on descriptors; children get the old one. */
void orte_spawn_prepare(void);

/* streams.c. Takes the reading end of a rank's pipe. */
void orte_stream_open(int fd, int sink);
/* Takes what is left in the pipes, and closes them. */
void orte_streams_close(void);
void orte_streams_resume(void);

/* output.c */
bool orte_output_congested(void); /* once it has said yes, it calls orte_streams_resume when there is room again */

/* input.c. A descriptor for rank 0's standard input, for the caller to close; -1 on failure. */
int orte_input_open(void);

/* guardian.c */
void orte_guardian_note(pid_t group); /* negative once the group is gone */
void orte_guardian_dismiss(void);

/* strays.c: descendants that left their rank's process group. */
void orte_strays_adopt(void);
void orte_strays_end(void);
/* Kills every process whose environment has this entry. Returns how many there were. */
int orte_kill_marked(const char *entry);

#endif
