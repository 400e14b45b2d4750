/*
 * This process's logical clock, which tells whether one event happens before another (races.h). It is thread-safe, and
 * may be used under the lock of a VCI. All threads of a process share it, so their calls count as ordered.
 *
 * It is a vector clock of a fixed size, in which rank r has entry r mod OMPI_CLOCK_ENTRIES. Ranks that share an entry
 * may see an order that does not exist, but never overlook one that does. Torres-Rojas and Ahamad call this a plausible
 * clock ("Plausible clocks: constant size logical clocks for distributed systems", 1999).
 */
#ifndef OMPI_RACES_CLOCK_H
#define OMPI_RACES_CLOCK_H

#include "ompi/mca/pml/pml.h"

enum { OMPI_CLOCK_ENTRIES = OMPI_PML_CLOCK_BYTES / sizeof(uint64_t) };

typedef struct {
    uint64_t ticks[OMPI_CLOCK_ENTRIES];
} ompi_clock_t;

typedef struct {
    int entry;
    uint64_t tick;
} ompi_event_t;

static inline bool ompi_clock_follows(const ompi_clock_t *clock, ompi_event_t event)
{
    return clock->ticks[event.entry] >= event.tick;
}

/* This process's entry in any clock. */
uint64_t ompi_clock_own_tick(const ompi_clock_t *clock);

/* Makes `clock` follow all that `other` follows. */
void ompi_clock_join(ompi_clock_t *clock, const ompi_clock_t *other);

/* Returns a new event, which only later readings of the clock follow. */
ompi_event_t ompi_clock_tick(void);

void ompi_clock_read(ompi_clock_t *clock);
bool ompi_clock_has_passed(ompi_event_t event);

/* Says that ThreadSanitizer has seen new accesses, so that the next reading must come after a new checkpoint. */
void ompi_clock_expect_checkpoint(void);

/* These two serve the pml's observer too. */
bool ompi_clock_read_for_message(int tag, void *clock);
void ompi_clock_merge(const void *clock);

#endif
