/* The layer's own parameters, and its start. */
#include "opal/opal.h"

#include "opal/progress/overlap.h"
#include "opal/progress/wait.h"
#include "opal/shmem/nontemporal.h"
#include "opal/util/cpu.h"

static struct {
    int isa;
    bool membarrier;
} config;

static const mca_param_t params[] = {
    MCA_CHOICE("vector_instructions", &config.isa, "avx512", "portable,avx2,avx512", .level = 5,
               .help = "The widest instructions that packing and reductions may use, if the processor has them"),
    MCA_CHOICE(
        "uncached_stores", &opal_uncached_stores, "auto", "never,always,auto", .level = 6,
        .help = "Whether data for another rank on the node is written with non-temporal stores; auto times both kinds"),
    MCA_BOOL("membarrier", &config.membarrier, "true", .level = 8,
             .help = "Use the kernel's membarrier call within the process, which spares each MPI call an atomic lock"),
    MCA_BOOL("overlap", &opal_overlap_is_wanted, "true", .level = 4,
             .help = "Let a thread of the library advance long nonblocking operations while the program computes"),
    MCA_LIVE_INT("spin_time", &opal_wait_config.spin_us, "20", .max = 1000000000, .level = 5,
                 .help = "Microseconds that a waiting rank spins before it yields; an oversubscribed node never spins"),
    MCA_LIVE_INT("yield_time", &opal_wait_config.yield_us, "2000", .max = 1000000000, .level = 5,
                 .help = "Microseconds that a waiting rank yields before it sleeps"),
    {0},
};
MCA_FRAMEWORK(opal, .help = "Portability and waiting", .params = params, .counters = opal_wait_counters,
              .events = opal_wait_events);

int opal_start(void)
{
    opal_cpu_choose((opal_isa_t)config.isa);
    if (config.membarrier)
        opal_membarrier_register();
    return opal_wait_start();
}
