/*
 * btl, the byte transfer layer: moves active messages and remote memory between two processes.
 *
 *   a component   is a transport, such as sm or openib, and gives one module for each of its devices (this file)
 *   a module      states its attributes and implements the operations (module.h, operations.h)
 *   an endpoint   is one peer on one VCI, with the modules that reach it (endpoint.h)
 *
 * A process publishes its modex, which lists the addresses of its modules. When a peer's modex arrives, the modules
 * are asked in their components' order of priority. The first one for active messages that reaches the peer carries
 * all its messages. Each module for remote memory that reaches it joins its list, unless the module's locality is
 * wider than that of the module for messages: a peer in shared memory is not also connected over a network.
 * The one exception is OPAL_BTL_LOOPBACK.
 */
#ifndef OPAL_MCA_BTL_BTL_H
#define OPAL_MCA_BTL_BTL_H

#include "opal/mca/base/mca.h"
#include "opal/mca/btl/endpoint.h"

enum { OPAL_BTL_MODULES_MAX = 16 };

/* A component's operations. */
typedef struct {
    /*
     * Once for the process. It calls opal_btl_add_module for each device, the best first, or declines by opal_fail, and
     * peers that cannot reach this process then hear why. One that is simply not needed adds no module and succeeds,
     * with its reason recorded for the log.
     */
    int (*start)(void);
} opal_btl_t;

/* The module lives as long as the process. This fails if its attributes break the rules of module.h. */
OPAL_API int opal_btl_add_module(opal_btl_module_t *module);

/*
 * Which of `near` equally good devices this rank takes, on a host that has `sockets` such sets. It may ask the
 * launcher.
 */
OPAL_API size_t opal_btl_device_turn(size_t near, size_t sockets);

/* The launcher looks for these too. */
#define OPAL_BTL_SLINGSHOT_DEVICES "/sys/class/cxi/cxi*"

/* Prints one line: the module's device under that label, those counters, and the registration caches' record. */
OPAL_API void opal_btl_show_statistics(const char *label, const opal_btl_module_t *module, const mca_counter_t *pvars);

/* The modules so far, by their index. NULL ends the list. */
OPAL_API extern opal_btl_module_t *opal_btl_modules[OPAL_BTL_MODULES_MAX + 1];

/* Whether a module carries active messages within the node, which also allows shortcuts through shared memory. */
OPAL_API bool opal_btl_shares_memory(void);

/* The state that a module's add_proc has kept for the peer, or NULL if the module has not added it. */
OPAL_API void *opal_btl_peer_state(const opal_btl_module_t *module, const opal_proc_t *proc);

/* The module that carries the peer's active messages, or NULL unless the peer has been reached. On any thread. */
OPAL_API const opal_btl_module_t *opal_btl_message_module(const opal_proc_t *proc);

/* Starts the selected transports and opens VCI 0. The modex, which the runtime publishes, lives for ever. */
OPAL_API int opal_btl_start(const void **modex, size_t *length);

/*
 * This process's modex for another job, which the caller frees; or NULL on failure. With `other_hosts`, the
 * transports first start to take calls from other hosts.
 */
OPAL_API void *opal_btl_modex_for_other_jobs(bool other_hosts, size_t *length);

/* May be repeated. The caller holds no VCI's lock. */
OPAL_API opal_vci_t *opal_btl_open_vci(int index);

/* From any thread: the outcome of opal_self.look_up. Without a modex, `failure` says why. Copies its arguments. */
OPAL_API void opal_btl_modex_arrived(opal_proc_t *proc, const void *modex, size_t length, const char *failure);

/*
 * Authentication, on the service thread. An address holds no secret. Instead, each side of a connection proves that it
 * knows the pair key, with opal_prove (opal/net/keys.h).
 *
 * The pair key is known once the peer's modex has arrived, which is so from the call of add_proc on. A listener is
 * often called by a process that it has not looked up. It first checks for a random label from its own address, so
 * that a port scan starts no look-up, and then waits for the caller's modex.
 */
OPAL_API int opal_btl_pair_key(opal_proc_t *proc, opal_key_t *key);

typedef struct opal_modex_wait {
    /* Called once, perhaps at once, under no lock. If the look-up has failed, so does opal_btl_pair_key. */
    void (*done)(struct opal_modex_wait *wait);
    opal_proc_t *proc; /* It is set for `done`. */
    opal_link_t link;
} opal_modex_wait_t;

/* The caller sets `done`, and holds no lock. Returns false, and never calls `done`, if no peer can have that name. */
OPAL_API bool opal_btl_await_modex(opal_name_t name, opal_modex_wait_t *wait);

/* Harmless for a wait that has ended, or is all zeros. */
OPAL_API void opal_btl_cancel_modex_wait(opal_modex_wait_t *wait);

/*
 * A transport calls the first, on the service thread under no lock, when nothing more will come from the peer or reach
 * it. `why` lives for ever. Under fault tolerance the launcher decides who is dead. It then sets the hook, the first
 * call only passes the suspicion on, and the last carries out the decision.
 */
OPAL_API void opal_btl_peer_failed(opal_proc_t *proc, const char *why);
OPAL_API extern void (*opal_btl_on_suspicion)(opal_proc_t *proc);
OPAL_API void opal_btl_peer_lost(opal_proc_t *proc, const char *why);

/*
 * Within a job that is not fault tolerant, a peer that cannot be reached ends the job. It would not be enough to fail
 * the send: in a ring of MPI_Sendrecv, each rank would go on waiting for its receive.
 *
 * The second call, on the service thread under no lock, ends the job when this process next waits or tests. A process
 * that is done with MPI, or is writing a last checkpoint after its peers have gone, is thus left to finish. It takes
 * `message`, which is allocated.
 */
OPAL_API bool opal_btl_loss_ends_job(opal_name_t peer);
OPAL_API void opal_btl_end_job(char *message);

/* Called from a poll when an endpoint of a VCI for messages has failed, even one that was never used. */
OPAL_API extern void (*opal_btl_on_failure)(opal_endpoint_t *endpoint);

/* Waits, making progress, until this process may exit with no message lost. */
OPAL_API void opal_btl_drain(void);

#endif
