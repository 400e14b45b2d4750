#include "opal/proc/debugged.h"

#include "opal/progress/service.h"
#include "opal/util/map.h"
#include "opal/util/system.h"

#include <pthread.h>

enum { ANSWER_HOLDS_SECONDS = 5 };

typedef struct {
    opal_name_t peer;
    bool is_open;
    bool is_debugged;
    uint64_t valid_until;
} question_t;

void (*opal_proc_ask_if_debugged)(opal_name_t peer);

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static opal_map_t questions; /* by peer */

static void ask(void *question)
{
    opal_proc_ask_if_debugged(((const question_t *)question)->peer);
}

bool opal_proc_may_be_debugged(opal_name_t peer)
{
    if (!opal_proc_ask_if_debugged || opal_name_job(peer) != opal_name_job(opal_self.name))
        return false;

    pthread_mutex_lock(&mutex);
    question_t *question = opal_map_get(&questions, peer);
    if (!question) {
        question = opal_alloc(1, sizeof *question);
        question->peer = peer;
        opal_map_put(&questions, peer, question);
    }
    if (!question->is_open && opal_now() >= question->valid_until) {
        question->is_open = true;
        opal_service_post(ask, question);
    }
    bool may_be_debugged = question->is_open || question->is_debugged;
    pthread_mutex_unlock(&mutex);
    return may_be_debugged;
}

void opal_proc_note_debugged(opal_name_t peer, bool is_debugged)
{
    pthread_mutex_lock(&mutex);
    question_t *question = opal_map_get(&questions, peer);
    question->is_open = false;
    question->is_debugged = is_debugged;
    question->valid_until = opal_now() + ANSWER_HOLDS_SECONDS * OPAL_SECOND;
    pthread_mutex_unlock(&mutex);
}
