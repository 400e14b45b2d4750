/*
 * A process's side of a job: who it is, and how it reaches the launcher, through PMIx. Without a launcher it is a job
 * of one. The connection lasts until the process exits.
 */
#ifndef ORTE_RUNTIME_RUNTIME_H
#define ORTE_RUNTIME_RUNTIME_H

#include "opal/mca/base/mca.h"

OPAL_API extern const mca_layer_t orte_layer;

typedef struct {
    int rank, size;
    int application, universe_size;
    uint64_t job_salt; /* the same in the whole job, and random between jobs */
    char host[256];
} orte_process_t;
OPAL_API extern orte_process_t orte_process;

/*
 * Starts everything below MPI: parameters, the launcher's connection and the transports. It waits for no other rank.
 * `layers` ends with NULL. The caller makes one call at a time; later calls only repeat the outcome.
 */
OPAL_API int orte_start(const mca_layer_t *const layers[]);

/* Waits for every process of the job, while making progress. */
OPAL_API int orte_fence(void);

/* Tells the launcher whether an exit would now desert the other ranks. It would after orte_start. */
OPAL_API void orte_set_engaged(bool engaged);

/* Sends mpirun an ORTE_RANK_TOLD, from any thread but PMIx's. It precedes the news of this rank's exit. False under
 * another launcher, or none. */
OPAL_API bool orte_tell_launcher(const void *bytes, size_t length);
/* Gets each ORTE_ASK of mpirun, on PMIx's thread. */
OPAL_API extern void (*orte_question_hook)(uint32_t question);

/* Ends the job. The launcher prints the first such message alone. Works before orte_start too. */
OPAL_API _Noreturn void orte_abort(int status, const char *message);

#endif
