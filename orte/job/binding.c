/* The node's topology, and the processors that each rank gets. */
#include "orte/job/job.h"

#include "opal/util/report.h"
#include "opal/util/system.h"

#include <errno.h>

/* hwloc's plug-ins and its probing of each processor take longer than the rest of a launch, and binding needs neither.
 */
static hwloc_topology_t load(void)
{
    hwloc_topology_t topology;
    bool hide_plugins = !getenv("HWLOC_PLUGINS_PATH");
    if (hide_plugins)
        setenv("HWLOC_PLUGINS_PATH", "", 1);
    int rc = hwloc_topology_init(&topology);
    if (hide_plugins)
        unsetenv("HWLOC_PLUGINS_PATH");
    if (rc != 0)
        return NULL;
#if HWLOC_API_VERSION >= 0x20100 && defined(HWLOC_LINUX_SYS)
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
#endif
    if (hwloc_topology_load(topology) != 0) {
        hwloc_topology_destroy(topology);
        return NULL;
    }
    hwloc_bitmap_t allowed = hwloc_bitmap_alloc();
    if (hwloc_topology_is_thissystem(topology) && hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) == 0 &&
        !hwloc_bitmap_isincluded(hwloc_topology_get_topology_cpuset(topology), allowed))
        hwloc_topology_restrict(topology, allowed, HWLOC_RESTRICT_FLAG_REMOVE_CPULESS);
    hwloc_bitmap_free(allowed);
    return topology;
}

hwloc_topology_t orte_topology(void)
{
    static hwloc_topology_t topology;
    if (!topology && !(topology = load()))
        opal_record_error("hwloc cannot discover this machine: %s", strerror(errno));
    return topology;
}

static int count_of(hwloc_topology_t topology, hwloc_obj_type_t type)
{
    return hwloc_get_nbobjs_by_type(topology, type);
}

int orte_core_count(hwloc_topology_t topology)
{
    return count_of(topology, count_of(topology, HWLOC_OBJ_CORE) > 0 ? HWLOC_OBJ_CORE : HWLOC_OBJ_PU);
}

bool orte_is_crowded(hwloc_topology_t topology, int rank_count)
{
    return rank_count > count_of(topology, HWLOC_OBJ_PU) || (rank_count > 1 && rank_count > opal_cpu_quota());
}

hwloc_bitmap_t orte_binding(const orte_job_t *job, hwloc_topology_t topology, int local_rank, int rank_count)
{
    hwloc_obj_type_t type = job->binding_object;
    if (job->binding == ORTE_BIND_SHARE)
        type = rank_count <= count_of(topology, HWLOC_OBJ_CORE) ? HWLOC_OBJ_CORE : HWLOC_OBJ_PU;
    else if (type == HWLOC_OBJ_CORE && count_of(topology, type) <= 0)
        type = HWLOC_OBJ_PU;
    int objects = count_of(topology, type);
    if (job->binding == ORTE_BIND_NONE || objects <= 0 || (job->binding == ORTE_BIND_SHARE && rank_count > objects))
        return NULL;

    /* Shares are spread over the whole node, so that what does not divide is not all taken from one socket. */
    bool share = job->binding == ORTE_BIND_SHARE;
    int first = share ? (int)((int64_t)local_rank * objects / rank_count) : local_rank % objects;
    hwloc_bitmap_t processors = hwloc_bitmap_alloc();
    for (int i = first; i < first + (share ? objects / rank_count : 1); i++)
        hwloc_bitmap_or(processors, processors, hwloc_get_obj_by_type(topology, type, (unsigned)i)->cpuset);
    return processors;
}
