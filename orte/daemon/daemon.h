/*
 * A node's side of its jobs. A daemon starts the node's ranks as its children, serves them PMIx and PMI-1, and forwards
 * their input and output. It obeys the messages of orte/tree/message.h, reports what happens, and leaves every decision
 * to the HNP. orted is a daemon, and mpirun contains the daemon of its own node.
 *
 * A daemon runs on the loop of orte/tree/tree.h. PMIx adds threads of its own, on which it calls the handlers in
 * pmix_server.c and pmix_requests.c. A program calls orte_resources_prepare, orte_watchdog_start, orte_tree_start
 * and orte_daemon_start, in that order, and then runs the loop.
 */
#ifndef ORTE_DAEMON_DAEMON_H
#define ORTE_DAEMON_DAEMON_H

#include "orte/job/job.h"
#include "orte/tree/tree.h"

/* The parameters of the odls framework. */
typedef struct {
    const char *exported; /* variables for the ranks, separated by semicolons */
    int grace_seconds;    /* between the signal that ends a job and SIGKILL */
    int drain_seconds;    /* that a filter of a rank's output may take after the ranks have ended */

    /* The HNP alone reads these. */
    const char *forwarded_signals;
    bool aborts_on_status, status_is_error; /* for an exit status other than 0 */
    bool allows_exit_without_finalize;
    bool reports_children_separately;
} orte_daemon_config_t;
OPAL_API extern orte_daemon_config_t orte_daemon_config;

/*
 * Raises this process's limits, and checks that it has a loopback interface. Ranks get the limits as they were before.
 * If the daemon `has_no_rank_yet`, it may move to a network namespace of its own to get a loopback.
 */
OPAL_API int orte_resources_prepare(bool has_no_rank_yet);

/* Forks a process that kills the ranks if this one is killed. Call it before any thread exists. */
OPAL_API int orte_watchdog_start(void);

/*
 * Installs the handlers. `finished` is called after ORTE_EXIT, once no process of this node or below it is left.
 * `verbosity` is that of the plm framework, which stands above the daemon, and in whose log the daemon's steps belong.
 */
OPAL_API void orte_daemon_start(void (*finished)(void), _Atomic int *verbosity);
/* Whether ORTE_EXIT has come. */
OPAL_API bool orte_daemon_is_exiting(void);

/* A daemon that is a task of a Slurm step calls these two after orte_tree_start. See signals.c and standby.c. */
OPAL_API void orte_signals_catch_for_step(void);
OPAL_API void orte_standby_start(bool on_host_of_mpirun);

/* What the standby daemon knows of the first job. */
typedef struct {
    int size;
    opal_strings_t command;
} orte_standby_job_t;

/* How it calls the diagnostics, once it has taken mpirun's place. `report_hang` is as in orte/hnp/hooks.h. */
typedef struct {
    void (*take_over)(const orte_standby_job_t *job);
    void (*report_hang)(void (*then)(void));
} orte_standby_hooks_t;
OPAL_API extern const orte_standby_hooks_t *orte_standby_hooks;

/* Tells this daemon, those below it and their ranks that SIGTERM need not wait for a hang report any longer. */
OPAL_API void orte_signals_end_report(void);

/* Whether the signal is one that a scheduler or a user may send to a job, and that we pass on to the ranks. */
OPAL_API bool orte_signal_can_be_relayed(int number);
/* Whether the signal is one after which programs save their work and exit. */
OPAL_API bool orte_signal_asks_to_end(int number);

/* If set, it is called whenever a rank of this node stops or ends, with the status from waitpid. */
OPAL_API extern void (*orte_daemon_observe)(pid_t rank, int status);
/* Finds a descendant of a rank that the terminal has stopped. Returns its process group, or 0, and gives the signal. */
OPAL_API pid_t orte_find_stopped(int *number);

/* If set, it is called before a job's ranks start on this node. If it fails, so does the launch. */
OPAL_API extern int (*orte_daemon_vet)(const orte_job_t *job);

#endif
