/* Asks our own launcher whether a debugger has attached to a peer, for opal/proc/debugged.h. */
#include "orte/mca/pmi/pmix/client.h"

#include "opal/proc/debugged.h"
#include "orte/protocol/protocol.h"

/* PMIx uses the directive until the answer has come. */
typedef struct {
    opal_name_t peer;
    pmix_info_t directive;
} question_t;

static void on_answer(pmix_status_t status, pmix_info_t *results OPAL_UNUSED, size_t count OPAL_UNUSED, void *argument,
                      pmix_release_cbfunc_t release, void *release_argument)
{
    question_t *question = argument;
    opal_proc_note_debugged(question->peer, status == PMIX_SUCCESS);
    free(question);
    if (release)
        release(release_argument);
}

void orte_pmix_ask_if_debugged(opal_name_t peer)
{
    question_t *question = opal_alloc(1, sizeof *question);
    *question = (question_t){.peer = peer,
                             .directive = {.key = ORTE_KEY_IS_DEBUGGED,
                                           .value = {.type = PMIX_UINT32, .data.uint32 = opal_name_rank(peer)}}};

    if (!orte_pmix_connected ||
        PMIx_Job_control_nb(&orte_pmix_self, 1, &question->directive, 1, on_answer, question) != PMIX_SUCCESS)
        on_answer(PMIX_ERROR, NULL, 0, question, NULL, NULL);
}
