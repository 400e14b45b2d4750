/* The ranks' tools are turned on by parameters, and the analysis follows the same ones, whoever runs it. */
#include "orte/diagnostics/diagnostics.h"

#include "opal/mca/base/mca.h"
#include "opal/util/report.h"

/* The parameters are declared in ompi/diagnostics, a higher layer. */
static const void *storage_of(const char *name)
{
    for (size_t i = 0; mca_variable_at(i); i++)
        if (!strcmp(mca_variable_at(i)->name, name))
            return mca_variable_at(i)->param.storage;
    return NULL;
}

static bool is_on(const char *name)
{
    const bool *value = storage_of(name);
    return value && *value;
}

int orte_diag_read_parameters(void)
{
    orte_diag_config.check |= is_on("watch_check");
    if (orte_diag_config.profile_directory || (!is_on("watch_profile") && !is_on("watch_trace")))
        return OPAL_SUCCESS;

    const char *const *directory = storage_of("watch_profile_directory");
    if (orte_diag_make_profile_directory(*directory) != OPAL_SUCCESS)
        return opal_fail("watch_profile_directory: %s", opal_last_error());
    orte_diag_config.profile_directory = *directory;
    return OPAL_SUCCESS;
}
