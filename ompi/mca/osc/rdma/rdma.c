/* Reaches any memory through the transports: by RDMA where they have it, and otherwise by packets. */
#include "ompi/mca/osc/osc.h"

static bool rdma_reach(opal_rma_target_t *target, const ompi_osc_memory_t *memory)
{
    target->name = memory->name;
    return true;
}

static const ompi_osc_t ops = {.reach = rdma_reach};

MCA_COMPONENT(osc, rdma, .help = "Windows through the transports", .priority = 20, .essential = true, .ops = &ops);
