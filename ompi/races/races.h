/*
 * Finds the data races of one-sided accesses, for --check. Each process judges the accesses to its own memory.
 *
 *   origin                                                  target
 *   MPI_Put begins a record, with a reading of the clock
 *   a call that completes the access ticks the clock,
 *   and leaves the record in the target's mailbox      -->  its next call moves the record to its history, and
 *                                                           compares it with the others there
 *
 * The clock travels with every message, so collectives and MPI_Win_fence need nothing of their own. Locks, PSCW and
 * flags in windows pass it through the mailboxes. Wherever the detector is unsure, it assumes an order, and wherever
 * it is out of room, it drops a record. Both may hide a race, and neither invents one.
 *
 *   races.c           what each call completes and orders
 *   clock.h           the logical clock
 *   pending.h         the origin's accesses, until they are complete
 *   mailbox.h         the way from origin to target
 *   access.h          the records, and their comparison
 *   sanitizer.h       their comparison with the program's loads and stores
 *   check_windows.h   the other mistakes with windows
 */
#ifndef OMPI_RACES_RACES_H
#define OMPI_RACES_RACES_H

#include "ompi/diagnostics/race_detector.h"

extern const ompi_race_detector_t ompi_races;

#endif
