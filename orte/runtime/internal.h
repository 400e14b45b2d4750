/* What the files of a process's runtime share. */
#ifndef ORTE_RUNTIME_INTERNAL_H
#define ORTE_RUNTIME_INTERNAL_H

#include "opal/proc/proc.h"

/* runtime.c. Gives our own launcher a directive that carries bytes. Any thread but PMIx's may call it. */
bool orte_send_launcher(const char *key, const void *bytes, size_t length);

/* exit.c. Has this process, but no forked copy of it, call the function as the very last step of `exit`. */
void orte_call_last(void (*function)(void));
/* The status that the program has given to `exit`, or 0 where the C library does not tell. */
int orte_own_exit_status(void);

/* ft.c. Takes a notification of orte/protocol/ft.h, on PMIx's thread. */
void orte_ft_on_notification(const void *bytes, size_t length);
/* A fence of the job that does not wait for dead ranks. */
void orte_ft_fence(void);

/* foreign.c. As opal_self.look_up, for a process of another job. */
void orte_look_up_foreign(opal_proc_t *proc);

#endif
