/*
 * A node's side of a job: the PMIx server, the ranks as children, and their input and output. It reports what happens
 * and leaves the verdict to the launcher. One runs in a process, on one libevent loop with threads enabled.
 */
#ifndef ORTE_DAEMON_DAEMON_H
#define ORTE_DAEMON_DAEMON_H

#include "orte/job/job.h"

#include <event2/event.h>

typedef enum {
    ORTE_RANK_PLAIN,    /* has not started MPI */
    ORTE_RANK_ENGAGED,  /* others may be waiting for it */
    ORTE_RANK_RELEASED, /* has finalized */
} orte_rank_state_t;

typedef struct {
    void (*started_mpi)(int rank);
    void (*aborted)(int rank, int code, const char *message);
    /* `status` is as from waitpid. */
    void (*exited)(int rank, int status, orte_rank_state_t state);
    /* Its connection broke while it was engaged, and a script around it lives on. */
    void (*vanished)(int rank);
    /* The output cannot be written; `error` is an errno. */
    void (*output_failed)(int error);
    /* Every process is gone, and all their output is in the hands of orte_output_write. */
    void (*finished)(void);
} orte_events_t;

/* Call it before any thread exists: leaves a process behind that ends the job if this one is killed. */
OPAL_API int orte_guardian_start(const orte_job_t *job);

/* Starts the ranks of `node`. After a failure, some may be running: terminate them. */
OPAL_API int orte_daemon_launch(struct event_base *loop, const orte_job_t *job, int node, const orte_events_t *events);
OPAL_API void orte_daemon_signal(int number);
OPAL_API void orte_daemon_terminate(int number);

/* Queues bytes for this process's standard output or error, in order with the ranks' own. Never blocks. */
OPAL_API void orte_output_write(int fd, const void *bytes, size_t length);
/* Calls `done` on the loop once everything queued is written. */
OPAL_API void orte_output_drain(void (*done)(void));

#endif
