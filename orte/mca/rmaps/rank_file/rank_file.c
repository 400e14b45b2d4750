/* Places and binds each rank as its line of the rankfile says. Numbers are hwloc's logical ones. */
#include "orte/mca/rmaps/rmaps.h"

#include "opal/util/report.h"
#include "orte/job/rankfile.h"

static bool wanted(const orte_job_t *job)
{
    return job->placement.rankfile != NULL;
}

/* Adds the processors of some objects within `area`: "*", or a list of ranges. */
static int select_in(const orte_node_t *node, hwloc_const_bitmap_t area, hwloc_obj_type_t type, const char *text,
                     hwloc_bitmap_t processors)
{
    int count = hwloc_get_nbobjs_inside_cpuset_by_type(node->topology, area, type), rc = OPAL_SUCCESS;
    hwloc_bitmap_t numbers = hwloc_bitmap_alloc();
    if (!strcmp(text, "*"))
        hwloc_bitmap_set_range(numbers, 0, count - 1);
    else if ((rc = orte_parse_ranges(text, numbers)) == OPAL_SUCCESS && hwloc_bitmap_last(numbers) >= count)
        rc = opal_fail("there is no %s %d there: %s has 0 to %d",
                       type == HWLOC_OBJ_CORE ? "core"
                       : type == HWLOC_OBJ_PU ? "hardware thread"
                                              : "socket",
                       hwloc_bitmap_last(numbers), node->name, count - 1);
    for (int i = -1; rc == OPAL_SUCCESS && (i = hwloc_bitmap_next(numbers, i)) >= 0;)
        hwloc_bitmap_or(processors, processors,
                        hwloc_get_obj_inside_cpuset_by_type(node->topology, area, type, (unsigned)i)->cpuset);
    hwloc_bitmap_free(numbers);
    return rc;
}

/* [SOCKETS:]CPUS */
static int select_part(const orte_job_t *job, const orte_node_t *node, char *text, hwloc_bitmap_t processors)
{
    hwloc_topology_t topology = node->topology;
    hwloc_const_bitmap_t all = hwloc_get_root_obj(topology)->cpuset;
    hwloc_obj_type_t cpu = orte_rmaps_cpu_type(&job->placement, topology);
    hwloc_obj_type_t package = orte_level_type(topology, ORTE_PACKAGE);
    char *colon = strchr(text, ':');
    if (!colon)
        return select_in(node, all, cpu, text, processors);
    *colon = '\0';
    hwloc_bitmap_t sockets = hwloc_bitmap_alloc();
    int rc = select_in(node, all, package, text + (*text == 'S' || *text == 's'), sockets);
    for (hwloc_obj_t socket = NULL;
         rc == OPAL_SUCCESS && (socket = hwloc_get_next_obj_inside_cpuset_by_type(topology, sockets, package, socket));)
        rc = select_in(node, socket->cpuset, cpu, colon + 1 + (colon[1] == 'C' || colon[1] == 'c'), processors);
    hwloc_bitmap_free(sockets);
    return rc;
}

/* A comma parts them too where a socket follows it, as in 0:1,1:0-2. */
static void split_parts(const char *slots, opal_strings_t *parts)
{
    char *text = opal_strdup(slots);
    for (char *comma = strchr(text, ':'); comma && (comma = strchr(comma + 1, ','));)
        if (comma[1 + strcspn(comma + 1, ",;:")] == ':')
            *comma = ';';
    opal_strings_split(parts, text, ";");
    free(text);
}

static int place(orte_job_t *job, int app, const orte_rankfile_line_t *line, int *on_node)
{
    const orte_hosts_t *hosts = &job->apps[app].hosts;
    long position = *line->host == '+' ? strtol(line->host + 2, NULL, 10) : -1;
    const orte_host_t *host = position < 0              ? orte_hosts_find(hosts, orte_ras_usual_name(line->host))
                              : position < hosts->count ? &hosts->items[position]
                                                        : NULL;
    const orte_node_t *node = host ? &orte_nodes.items[host->node] : NULL;
    if (!node || !node->topology)
        return opal_fail("%s is not among the job's %d hosts", line->host, hosts->count);
    int most = job->placement.oversubscribe || node->counted || !node->slots ? node->max_slots : node->slots;
    if (++on_node[host->node] > most && most)
        return opal_fail("%s has only %d slots; state more, or add --oversubscribe", node->name, most);
    hwloc_bitmap_t processors = line->slots ? hwloc_bitmap_alloc() : NULL;
    opal_strings_t parts = {0};
    int rc = OPAL_SUCCESS;
    orte_rmaps_place(job, app, host->node, processors);
    split_parts(line->slots ? line->slots : "", &parts);
    if (line->slots && !parts.count)
        rc = opal_fail("slot= names no core");
    for (size_t i = 0; rc == OPAL_SUCCESS && i < parts.count; i++)
        rc = select_part(job, node, parts.items[i], processors);
    opal_strings_free(&parts);
    return rc;
}

static int map(orte_job_t *job)
{
    const orte_rankfile_t *file = orte_rankfile(job->placement.rankfile);
    int *on_node = opal_alloc((size_t)orte_nodes.count, sizeof *on_node), rc = file ? OPAL_SUCCESS : OPAL_ERROR;
    for (int app = 0; rc == OPAL_SUCCESS && app < job->app_count; app++) {
        if (!job->apps[app].count)
            job->apps[app].count = OPAL_MAX(file->count - job->size, 1);
        for (int i = 0, rank; rc == OPAL_SUCCESS && i < job->apps[app].count; i++) {
            if ((rank = job->size) == file->count)
                rc = opal_fail("no line of %s places rank %d", job->placement.rankfile, rank);
            else if (place(job, app, &file->lines[rank], on_node) != OPAL_SUCCESS)
                rc = opal_fail("%s: %s", file->lines[rank].place, opal_last_error());
        }
    }
    free(on_node);
    return rc;
}

static const orte_rmaps_t ops = {.wanted = wanted, .map = map};

MCA_COMPONENT(rmaps, rank_file, .help = "Follows a rankfile", .priority = 50, .essential = true, .ops = &ops);
