/* Asks our own launcher whether a debugger has attached to a peer, for opal/proc/debugged.h. */
#include "orte/mca/pmi/pmix/client.h"

#include "opal/proc/debugged.h"
#include "orte/protocol/protocol.h"

static void on_answer(pmix_status_t status, pmix_info_t *results OPAL_UNUSED, size_t count OPAL_UNUSED, void *argument,
                      pmix_release_cbfunc_t release, void *release_argument)
{
    pmix_info_t *question = argument;
    opal_name_t peer = opal_name(opal_name_job(opal_self.name), question->value.data.uint32);
    opal_proc_note_debugged(peer, status == PMIX_SUCCESS);
    free(question);
    if (release)
        release(release_argument);
}

/* PMIx may use the directive until the answer has come. */
void orte_pmix_ask_if_debugged(opal_name_t peer)
{
    pmix_info_t *question = opal_alloc(1, sizeof *question);
    PMIx_Info_load(question, ORTE_KEY_IS_DEBUGGED, &(uint32_t){opal_name_rank(peer)}, PMIX_UINT32);

    if (!orte_pmix_connected ||
        PMIx_Job_control_nb(&orte_pmix_self, 1, question, 1, on_answer, question) != PMIX_SUCCESS)
        on_answer(PMIX_ERROR, NULL, 0, question, NULL, NULL);
}
