#include "orte/mca/plm/plm.h"

#include "opal/util/report.h"

MCA_FRAMEWORK(plm, .help = "Starting ranks", .has_components = true);

const orte_plm_t *orte_plm_select(const orte_job_t *job)
{
    const mca_component_t *selected[MCA_SELECTED_MAX];
    for (size_t i = 0, count = mca_select("plm", selected); i < count; i++)
        if (((const orte_plm_t *)selected[i]->ops)->suits(job))
            return selected[i]->ops;
    opal_record_error("no plm component can start this job; check the plm parameter");
    return NULL;
}
