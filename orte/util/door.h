/*
 * A door is a TCP listener that admits only those who know its name. The name holds the host's addresses, a label and
 * a secret. The door says its label first, so that a caller who has reached the wrong listener keeps the secret.
 */
#ifndef ORTE_UTIL_DOOR_H
#define ORTE_UTIL_DOOR_H

#include "opal/util/base.h"

#include <event2/event.h>

enum { ORTE_DOOR_NAME_MAX = 256 }; /* with the terminator; the least MPI_MAX_PORT_NAME of any ABI */

typedef struct orte_door orte_door_t;

/* `admit` runs on the loop, and takes a nonblocking socket. NULL on failure. */
OPAL_API orte_door_t *orte_door_open(struct event_base *loop, void (*admit)(int socket, void *context), void *context,
                                     char name[ORTE_DOOR_NAME_MAX]);
/* Call it on the loop. */
OPAL_API void orte_door_close(orte_door_t *door);

/* Tries all the addresses at once, and blocks for at most that long. Returns a nonblocking socket, or -1. */
OPAL_API int orte_door_enter(const char *name, int seconds);

#endif
