/*
 * In a program that is built with ThreadSanitizer, finds the races of one-sided accesses with loads and stores.
 *
 * The sanitizer knows the program's loads and stores, and the order among its threads. It is kept from seeing what the
 * library really copies. Instead each one-sided access to this process's memory is replayed on a fiber, which is the
 * sanitizer's word for a thread that exists only in its books.
 *
 *   the program                             the fiber
 *   a checkpoint, as its clock is read -->  follows the last checkpoint that the access's beginning follows
 *   loads and stores, which may race        reads or writes the access's bytes
 *   learns that the access has ended   <--  is done
 *
 * The replay comes only at that last step. The sanitizer prints the report itself, with the origin's call as the
 * fiber's stack. Without the sanitizer, all these functions do nothing.
 */
#ifndef OMPI_RACES_SANITIZER_H
#define OMPI_RACES_SANITIZER_H

#include "ompi/races/access.h"

/* Returns whether the program has the sanitizer. */
bool ompi_sanitizer_start(void);

/* Hides this thread's accesses from the sanitizer, or shows them again. The calls nest. */
void ompi_sanitizer_mute(bool muted);

/* Marks all that this thread has seen with a tick of the process's clock. clock.c calls it, under its mutex. */
void ompi_sanitizer_checkpoint(uint64_t tick);

ompi_code_address_t ompi_sanitizer_code_address(const void *address);

/*
 * The first keeps a copy of a completed access. The second replays all those whose end the clock has passed, and must
 * be called before the program goes on. The caller serialises them, by a mutex that the sanitizer sees.
 */
void ompi_sanitizer_add(const ompi_access_t *access);
void ompi_sanitizer_replay(void);

#endif
