/* Shared by the files of a process's runtime alone. */
#ifndef ORTE_RUNTIME_INTERNAL_H
#define ORTE_RUNTIME_INTERNAL_H

#include "opal/proc/proc.h"

#include <pmix.h>

/* runtime.c */
extern pmix_proc_t orte_pmix_self;
extern atomic_bool orte_connected;
/* Connects to the PMIx server that the environment names. */
int orte_connect(void);
/* Gives our launcher a directive with bytes, from any thread but PMIx's. */
bool orte_send_launcher(const char *key, const void *bytes, size_t length);

/* survival.c */
void orte_on_tiding(const void *bytes, size_t length); /* on PMIx's thread */
void orte_fence_of_survivors(void);

/* claim.c. If another process is this rank already, clears the launcher's variables, which makes this a job of one. */
void orte_claim_rank(void);

/* singleton.c */
extern atomic_bool orte_adopted; /* the launcher is one that this process started */
int orte_need_launcher(void);

/* foreign.c */
void orte_look_up_foreign(opal_proc_t *proc);

#endif
