/* What the daemon asks of the system, and the model has no use for. It also lists the components that the model has. */
#include "model.h"

#include "opal/mca/base/mca.h"
#include "opal/util/system.h"
#include "opal/util/threads.h"
#include "orte/daemon/inheritance.h"
#include "orte/runtime/runtime.h"

#include <limits.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* NOLINTBEGIN(misc-unused-parameters,clang-diagnostic-unused-parameter,readability-non-const-parameter) */
/* clang-format off */
int orte_resources_prepare(bool has_no_rank_yet) { return OPAL_SUCCESS; }
int orte_resources_check_descriptors(const orte_local_job_t *local) { return OPAL_SUCCESS; }
void orte_allow_debuggers(void) {}
int orte_watchdog_start(void) { return OPAL_SUCCESS; }
void orte_watchdog_add_group(pid_t group) {}
void orte_watchdog_remove_group(pid_t group) {}
void orte_watchdog_stop(void) {}
uint64_t orte_watchdog_signalled_at(int number) { return 0; }
void orte_orphans_kill(bool spare_detached) {}
pid_t orte_find_stopped(int *number) { return 0; }
bool orte_drain_must_wait(orte_local_job_t *local) { return false; }
void orte_environment_prepare(void) {}
orte_linkage_t orte_adapters_inspect(const char *path) { return ORTE_BEST_LEFT_ALONE; }
void orte_exec_settle(orte_child_t *child) {}
int orte_server_environment(const orte_child_t *child, opal_strings_t *environment) { return OPAL_SUCCESS; }
void orte_server_deregister(const orte_local_job_t *local) {}
void orte_on_hang_query(orte_message_t *message) {}
void orte_pmi1_close(orte_local_job_t *local) {}

int orte_input_open(const orte_child_t *child) { return MODEL_NO_DESCRIPTOR; }
void orte_input_resume(void) {}
void orte_input_close(const orte_local_job_t *local) {}
void orte_on_input(orte_message_t *message) {}
int orte_output_open(const orte_child_t *child, int stream) { return MODEL_NO_DESCRIPTOR; }
bool orte_output_has_writers(const orte_local_job_t *local) { return false; }
void orte_output_reset_window(bool open) {}
void orte_output_finish(const orte_local_job_t *local) {}
void orte_on_output_ack(orte_message_t *message) {}

bool orte_inheritance_offer(char name[ORTE_INHERITANCE_NAME_MAX]) { return false; }
bool orte_inheritance_was_taken(void) { return false; }
int orte_inherited_stream(int stream) { return -1; }

int opal_cpu_quota(void) { return INT_MAX; }
/* Without a thread, mpirun writes the output from its loop. */
int opal_thread_start(void *(*function)(void *), void *argument) { return OPAL_ERROR; }
/* clang-format on */
/* NOLINTEND(misc-unused-parameters,clang-diagnostic-unused-parameter,readability-non-const-parameter) */

static const mca_param_t params[] = {MCA_BOOL("ft_enable", &orte_ft_enabled, "false", .help = "As in a rank"), {0}};
MCA_FRAMEWORK(orte, .help = "Jobs", .params = params);

extern const mca_framework_t mca_plm_framework, mca_ras_framework, mca_rmaps_framework, mca_hwloc_framework;
extern const mca_framework_t mca_odls_framework;
extern const mca_layer_t opal_layer;
extern const mca_component_t mca_plm_rsh_component, mca_plm_slurm_component, mca_ras_slurm_component;
extern const mca_component_t mca_rmaps_round_robin_component;

static const mca_framework_t *const frameworks[] = {&mca_orte_framework,
                                                    &mca_plm_framework,
                                                    &mca_ras_framework,
                                                    &mca_rmaps_framework,
                                                    &mca_hwloc_framework,
                                                    &mca_odls_framework,
                                                    NULL};
static const mca_component_t *const components[] = {&mca_plm_rsh_component, &mca_plm_slurm_component,
                                                    &mca_ras_slurm_component, &mca_rmaps_round_robin_component, NULL};
static const mca_layer_t layer = {frameworks, components};
const mca_layer_t *const mca_every_layer[] = {&opal_layer, &layer, NULL};
