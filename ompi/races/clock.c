#include "ompi/races/clock.h"

#include "ompi/races/sanitizer.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* It guards the next two. */
static ompi_clock_t now;
static bool needs_checkpoint;

/* Until the first tick here or at a peer, messages need no clock. So a program without windows sends none. */
static atomic_bool is_running;

static int own_entry(void)
{
    return (int)(opal_name_rank(opal_self.name) % OMPI_CLOCK_ENTRIES);
}

uint64_t ompi_clock_own_tick(const ompi_clock_t *clock)
{
    return clock->ticks[own_entry()];
}

void ompi_clock_join(ompi_clock_t *clock, const ompi_clock_t *other)
{
    for (int i = 0; i < OMPI_CLOCK_ENTRIES; i++)
        clock->ticks[i] = OPAL_MAX(clock->ticks[i], other->ticks[i]);
}

ompi_event_t ompi_clock_tick(void)
{
    ompi_event_t event = {.entry = own_entry()};
    is_running = true;

    pthread_mutex_lock(&mutex);
    event.tick = ++now.ticks[event.entry];
    pthread_mutex_unlock(&mutex);
    return event;
}

void ompi_clock_read(ompi_clock_t *clock)
{
    pthread_mutex_lock(&mutex);
    if (needs_checkpoint)
        ompi_sanitizer_checkpoint(++now.ticks[own_entry()]);
    needs_checkpoint = false;
    *clock = now;
    pthread_mutex_unlock(&mutex);
}

bool ompi_clock_has_passed(ompi_event_t event)
{
    pthread_mutex_lock(&mutex);
    bool has_passed = ompi_clock_follows(&now, event);
    pthread_mutex_unlock(&mutex);
    return has_passed;
}

/* The sanitizer sees this mutex too. So a checkpoint by any thread covers all threads that have come here. */
void ompi_clock_expect_checkpoint(void)
{
    is_running = true;
    pthread_mutex_lock(&mutex);
    needs_checkpoint = true;
    pthread_mutex_unlock(&mutex);
}

/* The checker's own messages would add an order that the program does not have. */
bool ompi_clock_read_for_message(int tag, void *clock)
{
    if (!is_running || tag == OMPI_TAG_CHECK_CALL || tag == OMPI_TAG_CHECK_BLOCK)
        return false;

    ompi_clock_t aligned;
    ompi_clock_read(&aligned);
    memcpy(clock, &aligned, sizeof aligned);
    return true;
}

void ompi_clock_merge(const void *clock)
{
    ompi_clock_t aligned;
    memcpy(&aligned, clock, sizeof aligned);
    is_running = true;

    pthread_mutex_lock(&mutex);
    ompi_clock_join(&now, &aligned);
    pthread_mutex_unlock(&mutex);
}
