/* The search has a thread of its own, since it stalls if the program is stuck with the dynamic loader's lock. */
#include "ompi/diagnostics/outside.h"

#include "ompi/diagnostics/thread_stack.h"
#include "opal/util/report.h"
#include "opal/util/threads.h"

#include <pthread.h>

enum { FRAMES_SHOWN = 5, THREADS_MAX = 16, PLACES_MAX = 4 };

static struct {
    atomic_bool is_under_way;
    ompi_thread_t *threads;
    int count;

    pthread_mutex_t mutex; /* It guards the places. */
    opal_strings_t places;
} search = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* Returns NULL for a thread that has no frame in the program, such as one of an idle pool. */
static char *describe_thread(const ompi_thread_t *thread)
{
    opal_strings_t frames = {0};
    ompi_thread_stack_describe(thread, false, FRAMES_SHOWN, &frames);

    char *text = NULL;
    for (size_t i = 0; i < frames.count; i++) {
        char *longer = opal_format("%s%s %s", text ? text : "", text ? " from" : "in", frames.items[i]);
        free(text);
        text = longer;
    }
    opal_strings_free(&frames);
    return text;
}

static void *find_places(void *unused)
{
    for (int i = 0, found = 0; i < search.count && found < PLACES_MAX; i++) {
        char *place = describe_thread(&search.threads[i]);
        if (!place)
            continue;
        found++;
        pthread_mutex_lock(&search.mutex);
        opal_strings_take(&search.places, place);
        pthread_mutex_unlock(&search.mutex);
    }
    search.is_under_way = false;
    return unused;
}

void ompi_outside_search(const int *waiters, int waiter_count)
{
    opal_strings_t stale = ompi_outside_take_places();
    opal_strings_free(&stale);
    if (search.is_under_way)
        return;

    free(search.threads);
    int count = ompi_program_threads(&search.threads);
    search.count = 0;
    for (int i = 0; i < count && search.count < THREADS_MAX; i++) {
        if (!ompi_thread_is_among(search.threads[i].id, waiters, waiter_count)) {
            search.threads[search.count] = search.threads[i];
            search.count++;
        }
    }

    search.is_under_way = true;
    if (!search.count || opal_thread_start(find_places, NULL) != OPAL_SUCCESS)
        search.is_under_way = false;
}

bool ompi_outside_is_searching(void)
{
    return search.is_under_way;
}

opal_strings_t ompi_outside_take_places(void)
{
    pthread_mutex_lock(&search.mutex);
    opal_strings_t places = search.places;
    search.places = (opal_strings_t){0};
    pthread_mutex_unlock(&search.mutex);
    return places;
}
