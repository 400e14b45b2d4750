/* What the head does for the ranks of all nodes: it ends fences, and keeps published names. */
#include "orte/tools/mpirun/mpirun.h"

#include <pmix_common.h>

typedef struct {
    opal_link_t link;
    orte_message_t *participants, *data;
    int missing; /* nodes */
} fence_t;

typedef struct {
    opal_link_t link;
    char *name, *value;
    int job;
} entry_t;

static opal_link_t fences = {&fences, &fences}, entries = {&entries, &entries};

static int count_nodes(orte_message_t *participants)
{
    bool *involved = opal_alloc((size_t)orte_nodes.count, sizeof *involved);
    int count = 0;
    while (participants->read < participants->length) {
        const mpirun_job_t *run = mpirun_job(orte_get_int(participants));
        int only = orte_get_int(participants);
        for (int rank = OPAL_MAX(only, 0); run && rank < (only < 0 ? run->job->size : only + 1); rank++) {
            count += !involved[run->job->ranks[rank].node];
            involved[run->job->ranks[rank].node] = true;
        }
    }
    free(involved);
    return count;
}

static fence_t *find_fence(const char *participants, size_t length)
{
    OPAL_LIST_FOREACH (link, &fences) {
        fence_t *fence = OPAL_CONTAINER_OF(link, fence_t, link);
        if (fence->participants->length == length && !memcmp(fence->participants->bytes, participants, length))
            return fence;
    }
    fence_t *fence = opal_alloc(1, sizeof *fence);
    fence->participants = orte_message(ORTE_FENCE_REACHED, ORTE_HEAD);
    fence->data = orte_message(ORTE_FENCE_REACHED, ORTE_HEAD);
    memcpy(orte_put_room(fence->participants, length), participants, length);
    fence->missing = count_nodes(fence->participants);
    opal_list_append(&fences, &fence->link);
    return fence;
}

static void on_fence_reached(orte_message_t *message)
{
    size_t length, data_length;
    const char *participants = orte_get_bytes(message, &length), *data = orte_get_bytes(message, &data_length);
    fence_t *fence = find_fence(participants, length);
    memcpy(orte_put_room(fence->data, data_length), data, data_length);
    if (--fence->missing > 0)
        return;
    orte_message_t *ended = orte_message(ORTE_FENCE_ENDED, ORTE_EVERY_NODE);
    orte_put_bytes(ended, participants, length);
    orte_put_bytes(ended, fence->data->bytes, fence->data->length);
    orte_send(ended);
    opal_list_remove(&fence->link);
    orte_message_free(fence->participants);
    orte_message_free(fence->data);
    free(fence);
}

void mpirun_answer(int node, int request, int pmix_status, const char *text)
{
    orte_message_t *answer = orte_numbers(ORTE_ANSWER, node, (int[]){request, pmix_status}, 2);
    orte_put_string(answer, text);
    orte_send(answer);
}

static void withdraw(entry_t *entry)
{
    opal_list_remove(&entry->link);
    free(entry->name);
    free(entry->value);
    free(entry);
}

static void on_name(orte_message_t *message)
{
    int request = orte_get_int(message);
    const char *name = orte_get_string(message);
    entry_t *entry = NULL;
    OPAL_LIST_FOREACH (link, &entries)
        if (!strcmp(OPAL_CONTAINER_OF(link, entry_t, link)->name, name))
            entry = OPAL_CONTAINER_OF(link, entry_t, link);
    if (message->type == ORTE_PUBLISH) {
        mpirun_answer(message->source, request, entry ? PMIX_ERR_DUPLICATE_KEY : PMIX_SUCCESS, "");
        if (entry)
            return;
        entry = opal_alloc(1, sizeof *entry);
        *entry = (entry_t){.name = opal_strdup(name), .value = opal_strdup(orte_get_string(message))};
        entry->job = orte_get_int(message);
        opal_list_append(&entries, &entry->link);
        return;
    }
    mpirun_answer(message->source, request, entry ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND, entry ? entry->value : "");
    if (entry && message->type == ORTE_UNPUBLISH)
        withdraw(entry);
}

void mpirun_services_forget(int job)
{
    OPAL_LIST_FOREACH_SAFE (link, &entries)
        if (OPAL_CONTAINER_OF(link, entry_t, link)->job == job)
            withdraw(OPAL_CONTAINER_OF(link, entry_t, link));
}

void mpirun_services_start(void)
{
    orte_tree_on(ORTE_FENCE_REACHED, on_fence_reached);
    orte_tree_on(ORTE_PUBLISH, on_name);
    orte_tree_on(ORTE_LOOK_UP, on_name);
    orte_tree_on(ORTE_UNPUBLISH, on_name);
}
