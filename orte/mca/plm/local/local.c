/* A job on this machine alone: the launcher is its own daemon. */
#include "orte/mca/plm/plm.h"

static bool suits(const orte_job_t *job)
{
    return job->node_count == 1;
}

static int launch(struct event_base *loop, const orte_job_t *job, const orte_events_t *events)
{
    return orte_daemon_launch(loop, job, 0, events);
}

static const orte_plm_t ops = {
    .suits = suits, .launch = launch, .signal = orte_daemon_signal, .terminate = orte_daemon_terminate};

MCA_COMPONENT(plm, local, .help = "Starts ranks on this machine", .priority = 100, .essential = true, .ops = &ops);
