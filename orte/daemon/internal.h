/* What the daemon's files offer each other. Each function runs on the loop, unless its comment says otherwise. */
#ifndef ORTE_DAEMON_INTERNAL_H
#define ORTE_DAEMON_INTERNAL_H

#include "opal/mca/base/log.h"
#include "orte/daemon/daemon.h"
#include "orte/daemon/local_job.h"

#include <pmix_server.h>
#include <sys/resource.h>

/* daemon.c. The value of plm_base_verbose, as it was given to orte_daemon_start. */
extern _Atomic int *orte_daemon_verbosity;

/* Logs a step of a launch, from any thread. The standard error of orted reaches the user through its agent. */
#define orte_daemon_log(...)                                                                                           \
    do {                                                                                                               \
        if (*orte_daemon_verbosity >= OPAL_LOG_DECISION)                                                               \
            opal_log_write("plm", "daemon: " __VA_ARGS__);                                                             \
    } while (0)

/* Ends the daemon if it is exiting and nothing is left to wait for. Call it whenever a process has ended. */
void orte_daemon_check_end(void);

/* Sends again the contributions and look-ups that have had no answer, since a daemon or the HNP is lost. */
void orte_daemon_repeat_requests(void);

/* start.c. So many ranks of a job may be between their fork and their exec. */
enum { ORTE_EXECS_MAX = 4 };
/* Begins to start the job's ranks. */
void orte_start_ranks(orte_local_job_t *local);
/* Takes the outcome of a rank's exec. After a failure, the cause has been recorded. */
void orte_on_exec_ended(orte_child_t *child, int rc);
/* Has the HNP fail the job with that exit status, and with this thread's last error as the message. */
void orte_report_failure(const orte_job_t *job, int status);

/* children.c */
void orte_children_catch_sigchld(void);
/* The rank has been forked. */
void orte_children_add(orte_child_t *child, pid_t pid);
/* The rank has ended, with a status as from waitpid. */
void orte_children_note_exit(orte_child_t *child, int status);
/* Ends the job on this node if none of its ranks is running or still to start. */
void orte_children_finish_if_done(orte_local_job_t *local);
/* Signals the process group of each rank. One that has yet to start gets the signal then, and never starts after
 * SIGKILL. */
void orte_children_signal(orte_local_job_t *local, int number);
/* Continues any ranks that are stopped, and sends them all SIGKILL after the grace period. */
void orte_children_kill_later(orte_local_job_t *local);
/* Whether the process group of any rank still has a member. */
bool orte_children_have_groups(orte_local_job_t *local);

/* progress.c. The rank has started MPI. Any thread may call it. */
void orte_report_started(orte_child_t *child, orte_protocol_t protocol);
void orte_report_exited(const orte_child_t *child, int signal_number, int status);
void orte_report_done(orte_local_job_t *local);
void orte_progress_repeat(void);

/* debugger.c */
void orte_debugger_start(void);
/* All ranks of the job have been forked. */
void orte_debugger_ranks_started(const orte_local_job_t *local);
/* Takes a rank's ORTE_KEY_PROCESS, from any thread. It calls `done` on the loop, once the rank may go on. */
void orte_debugger_note_process(const orte_child_t *child, const char *bytes, size_t length, pmix_info_cbfunc_t done,
                                void *argument);
void orte_debugger_repeat(void);

/* environment.c. The daemon's own variables, without those of any outer job. Ranks and agents start with these. */
extern opal_strings_t orte_inherited_environment;
/* Whether ranks ignore SIGQUIT. It asks mpirun for a report, but scancel may send it to every process of a step. */
extern bool orte_ranks_ignore_sigquit;
void orte_environment_prepare(void);
/* Builds a rank's environment. Returns the socket that its PMI_FD names, for the caller to close; or -1. */
int orte_environment_build(const orte_child_t *child, hwloc_const_bitmap_t processors, opal_strings_t *environment);

/*
 * exec.c. Forks a rank with those three standard streams, and returns its process id, or -1. It does not wait for the
 * exec, whose outcome goes to orte_on_exec_ended later.
 */
pid_t orte_exec_rank(orte_child_t *child, const int streams[3]);
/* Call it for a rank that has ended, in case the outcome of its exec has not been handled yet. */
void orte_exec_settle(orte_child_t *child);

/* drain.c. Call it once no rank runs, and again for as long as it says that a process is worth waiting for. */
bool orte_drain_must_wait(orte_local_job_t *local);

/* orphans.c. Makes this process the parent of any descendant whose own parent ends. */
void orte_orphans_adopt(void);
/* Kills them all, but for those with a session of their own if `spare_detached` is set. */
void orte_orphans_kill(bool spare_detached);
/* An entry of each rank's environment, and so of its descendants'. No other daemon's ranks have it. */
extern char orte_descendant_mark[40];
/* Sends SIGKILL to every process that has the mark. Returns whether there was any. */
bool orte_kill_marked(void);

/* watchdog.c. These keep the watchdog's list of the process groups to kill. */
void orte_watchdog_add_group(pid_t group);
void orte_watchdog_remove_group(pid_t group);
void orte_watchdog_stop(void);
/* When the daemon's parent last sent that signal to the watchdog, or 0. */
uint64_t orte_watchdog_signalled_at(int number);

/* pmix_server.c. The first job to be registered starts the server. */
int orte_server_register(orte_local_job_t *local);
void orte_server_deregister(const orte_local_job_t *local);
/* Adds the variables that a rank needs to reach the server. */
int orte_server_environment(const orte_child_t *child, opal_strings_t *environment);
/* Sends an event with that one item to a rank, or with PMIX_RANK_WILDCARD to all. `local` may be NULL. */
void orte_server_notify(const orte_local_job_t *local, pmix_rank_t rank, const char *key, const void *value,
                        pmix_data_type_t type);
void orte_on_hang_query(orte_message_t *message);
/* These tell the HNP what a rank has done, whether it speaks PMIx or PMI-1. Any thread may call them. */
void orte_report_aborted(const orte_child_t *child, int status, const char *message);
void orte_report_disconnected(const orte_child_t *child);

/* pmix_job_info.c. Describes the job as PMIx wants it. The caller destructs the array. */
void orte_pmix_job_info(const orte_local_job_t *local, pmix_data_array_t *description);

/* pmix_requests.c. Adds the handlers of the calls that only other nodes can answer. */
void orte_requests_start(pmix_server_module_t *module);
/* A fence of the job's nodes that no fence of PMIx matches. `done` gets the data of all of them, on the loop. */
void orte_fence_for_pmi1(int job, const char *data, size_t length, pmix_modex_cbfunc_t done, void *argument);
/* These send the unanswered requests again. */
void orte_requests_repeat_fences(void);
void orte_requests_repeat_look_ups(void);
/* Takes a rank's ORTE_KEY_IS_DEBUGGED, on PMIx's thread. Unless it fails, `done` gets the answer. */
pmix_status_t orte_ask_if_debugged(const pmix_proc_t *peer, pmix_info_cbfunc_t done, void *argument);
/* Why that rank's spawn has failed, for the caller to free. Any thread may call it. */
char *orte_spawn_failure(const pmix_proc_t *proc);

/* pmi1_server.c. Adds a rank's variables. Returns the socket that it must inherit, for the caller to close; or -1. */
int orte_pmi1_open(const orte_child_t *child, opal_strings_t *environment);
void orte_pmi1_close(orte_local_job_t *local);

/* iof_output.c. Returns the descriptor that a rank is to have as STDOUT_FILENO or STDERR_FILENO; or -1. */
int orte_output_open(const orte_child_t *child, int stream);
/* Whether any process can still write to the output of the job's ranks. */
bool orte_output_has_writers(const orte_local_job_t *local);
/* Whether flow control leaves output unread, because the reader of mpirun's output is behind. */
bool orte_output_is_held_back(void);
/* Closes the window for a parent that is lost, or opens it fully for a new one, which owes no acknowledgements. */
void orte_output_reset_window(bool open);
/* Forwards what is left in the job's pipes, and closes them. */
void orte_output_finish(const orte_local_job_t *local);
void orte_on_output_ack(orte_message_t *message);

/* iof_input.c. Returns the descriptor that a rank is to have as standard input; or -1. */
int orte_input_open(const orte_child_t *child);
void orte_input_close(const orte_local_job_t *local);
void orte_on_input(orte_message_t *message);
/* Input that comes while its readers are being started is held. Call this when a job has no rank left to start. */
void orte_input_resume(void);

/* ft.c. Takes a request of orte/protocol/ft.h. Any thread may call it. */
void orte_ft_take_request(const orte_child_t *child, const char *bytes, size_t length);
/* Sends a notification to a rank, or with PMIX_RANK_WILDCARD to all. */
void orte_ft_notify(const orte_local_job_t *local, pmix_rank_t rank, const char *bytes, size_t length);
bool orte_ft_has_seen_death(void);
void orte_on_ft_local_request(orte_message_t *message);
void orte_on_ft_log(orte_message_t *message);
void orte_on_ft_notification(orte_message_t *message);
void orte_on_kill_rank(orte_message_t *message);

/* agreement.c. Takes a rank's ORTE_FT_AGREE. */
void orte_agreement_contribute(const orte_child_t *child, const char *request, size_t length);
/* The rank is dead or has exited after MPI_Finalize, so no agreement waits for it. */
void orte_agreement_forget(orte_child_t *child);
void orte_agreements_repeat(void);
void orte_on_ft_decided(orte_message_t *message);

/* call.c. The number of children that this daemon has called, and that are still connected. */
extern int orte_called_daemons;
void orte_on_call_daemon(orte_message_t *message);

/* agent.c. Whether this daemon has ever started an agent. */
extern bool orte_agents_used;
/* Call it for each child that is reaped. It ignores one that is no agent. */
void orte_agent_reaped(pid_t pid, int status);
/* Ends the agents whose daemons are not up, or by force all of them. Returns whether none is left. */
bool orte_agents_stop(bool by_force);

/* login.c */
void orte_on_start_daemon(orte_message_t *message);

/* signals.c */
void orte_on_relay_signal(orte_message_t *message);
/* Whether this daemon is a task of a Slurm step, so that its own signals are meant for the ranks. */
bool orte_signals_come_from_slurm(void);
bool orte_slurm_has_sent_sigterm(void);
/* Takes the query ORTE_QUERY_REPORT_DONE. */
void orte_signals_note_report(void);
/* Whether no hang report has been printed since Slurm's latest SIGTERM. */
bool orte_signals_await_report(void);

/* standby.c. Every daemon calls these for every job, even for one with no rank on its node. */
void orte_standby_add_job(const orte_job_t *launched);
void orte_standby_remove_job(int id);

/* resources.c. These fail if the limits leave too few descriptors for the ranks, or too little memory for PMIx. */
int orte_resources_check_descriptors(const orte_local_job_t *local);
int orte_resources_check_memory(void);
/* Frees some descriptors below FD_SETSIZE, for the PMIx server to take. */
void orte_resources_release_reserve(void);
/* What this process had when it started. The descriptors are those above the standard three. */
const int *orte_resources_given_descriptors(size_t *count);
struct rlimit orte_resources_given_limit(int resource);
/* Undoes orte_resources_prepare in a child, between fork and exec. */
void orte_resources_restore(void);

#endif
