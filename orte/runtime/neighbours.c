#include "orte/runtime/neighbours.h"

#include "opal/util/text.h"
#include "orte/runtime/runtime.h"

#include <pmix.h>

static int ascending(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

size_t orte_neighbours(int **ranks)
{
    opal_strings_t words = {0};
    pmix_value_t *value;
    if (getenv("PMIX_NAMESPACE")) {
        pmix_proc_t job;
        PMIX_LOAD_PROCID(&job, getenv("PMIX_NAMESPACE"), PMIX_RANK_WILDCARD);
        if (PMIx_Get(&job, PMIX_LOCAL_PEERS, NULL, 0, &value) == PMIX_SUCCESS) {
            if (value->type == PMIX_STRING && value->data.string)
                opal_strings_split(&words, value->data.string, ",");
            PMIX_VALUE_RELEASE(value);
        }
    }
    size_t count = 0;
    *ranks = opal_alloc(words.count + 1, sizeof **ranks);
    (*ranks)[count++] = orte_process.rank;
    for (size_t i = 0; i < words.count; i++) {
        int64_t rank;
        if (opal_parse_integer(words.items[i], false, &rank) && rank != orte_process.rank && rank >= 0 &&
            rank < orte_process.size)
            (*ranks)[count++] = (int)rank;
    }
    opal_strings_free(&words);
    qsort(*ranks, count, sizeof **ranks, ascending);
    return count;
}
