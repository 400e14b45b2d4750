/* plm: starts a mapped job on its nodes, and controls it there. Everything runs on the launcher's loop. */
#ifndef ORTE_MCA_PLM_PLM_H
#define ORTE_MCA_PLM_PLM_H

#include "opal/mca/base/mca.h"
#include "orte/daemon/daemon.h"

typedef struct {
    /* Whether it can reach every node of the job. */
    bool (*suits)(const orte_job_t *job);
    /* Whatever happens, also after a failure here, `events->finished` is called once when nothing is left. */
    int (*launch)(struct event_base *loop, const orte_job_t *job, const orte_events_t *events);
    void (*signal)(int number);
    /* Ends every rank: by `number` first, and by force after a moment. */
    void (*terminate)(int number);
} orte_plm_t;

/* The first component that suits the job, or NULL with the cause recorded. */
OPAL_API const orte_plm_t *orte_plm_select(const orte_job_t *job);

#endif
