/* Starts the parts of the HNP, and ends the event loop. */
#include "orte/hnp/hnp.h"

#include "opal/mca/base/log.h"
#include "orte/daemon/daemon.h"
#include "orte/hnp/daemons.h"
#include "orte/hnp/fence.h"
#include "orte/hnp/hooks.h"
#include "orte/hnp/name_service.h"
#include "orte/hnp/outcome.h"
#include "orte/hnp/ranks.h"
#include "orte/hnp/signals.h"
#include "orte/hnp/spawn.h"
#include "orte/hnp/timeout.h"
#include "orte/iof/terminal.h"
#include "orte/iof/writer.h"
#include "orte/mca/plm/plm.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>

orte_hnp_config_t orte_hnp_config;
const orte_hnp_ft_hooks_t *orte_hnp_ft;
const orte_hnp_diagnostics_hooks_t *orte_hnp_diagnostics;

/* When a reader such as `head` has seen enough, we end in silence, as any program does on SIGPIPE. */
static void on_write_failed(int error)
{
    if (error == EPIPE)
        orte_hnp_abort(ORTE_STATUS_SIGNAL + SIGPIPE, "%s", "");
    else
        orte_hnp_abort(EXIT_FAILURE, "cannot write the job's output: %s", strerror(error));
}

static void on_file_failed(void)
{
    orte_hnp_abort(EXIT_FAILURE, "%s", opal_last_error());
}

static void leave_loop(void)
{
    event_base_loopbreak(orte_tree.loop);
}

static void on_all_processes_ended(void)
{
    opal_log(plm, OPAL_LOG_DECISION, "all ranks and daemons have ended");
    opal_log(plm, OPAL_LOG_DECISION,
             "mpirun has got %" PRIu64 " messages of %" PRIu64 " bytes, over at most %d connections",
             orte_tree.messages_received, orte_tree.bytes_received, orte_tree.most_connections);
    orte_iof_output_flush();
    orte_hnp_ranks_finish();
    orte_hnp_diagnostics->finish();
    orte_hnp_finish();

    orte_hnp_limit_wait();
    orte_iof_drain(leave_loop);
}

void orte_hnp_start(orte_job_t *first_job)
{
    orte_hnp_signals_start();
    orte_iof_terminal_start();
    orte_iof_terminal_describe(first_job);
    orte_iof_output_start(orte_hnp_config.tags, on_write_failed);
    orte_iof_patterns_start(orte_hnp_config.files, on_file_failed);
    orte_hnp_timeout_start();

    orte_daemon_start(on_all_processes_ended, &OPAL_LOG_VERBOSITY(plm));
    orte_hnp_daemons_start(orte_hnp_jobs_node_changed);
    orte_hnp_ranks_start();
    orte_hnp_fence_start();
    orte_hnp_name_service_start();
    orte_hnp_spawn_start(first_job);
    orte_hnp_jobs_start(first_job);
}

int orte_hnp_run(void)
{
    opal_assert(orte_hnp_diagnostics);
    event_base_loop(orte_tree.loop, EVLOOP_NO_EXIT_ON_EMPTY);

    orte_iof_terminal_take_back();
    orte_hnp_reraise_interrupt();
    return orte_hnp_exit_status();
}
