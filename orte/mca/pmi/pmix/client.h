/* Shared by the files of the PMIx client alone. */
#ifndef ORTE_MCA_PMI_PMIX_CLIENT_H
#define ORTE_MCA_PMI_PMIX_CLIENT_H

#include "orte/mca/pmi/base/base.h"

#include <pmix.h>

/* component.c */
extern pmix_proc_t orte_pmix_self;
/* Only our own server spawns, keeps published names, obeys our directives and has a fence that we can use. */
extern bool orte_pmix_server_is_ours;
extern atomic_bool orte_pmix_connected;

/* modex.c */
int orte_pmix_publish_modex(const void *modex, size_t length);
/* Whether no earlier program of this rank has published a modex. All ranks give the same answer. */
bool orte_pmix_is_first_program(void);
void orte_pmix_look_up(opal_proc_t *proc);
/* Returns once no look-up is being started. The caller has cleared orte_pmix_connected, so no other will be. */
void orte_pmix_stop_look_ups(void);

/* debugged.c. As opal_proc_ask_if_debugged. */
void orte_pmix_ask_if_debugged(opal_name_t peer);

/* dynamic.c */
const orte_pmi_dynamic_t *orte_pmix_dynamic(void);

#endif
