/* --display-allocation, --display-map and --report-bindings, in the forms that Open MPI 4.1 has. */
#include "orte/tools/mpirun/mpirun.h"

#include <stdio.h>
#include <unistd.h>

/* "socket 0[core 1[hwt 0-1]]: [../BB][../..]" */
static void print_binding(FILE *out, hwloc_topology_t topology, hwloc_const_bitmap_t processors)
{
    hwloc_obj_type_t package = orte_level_type(topology, ORTE_PACKAGE),
                     core_type = orte_level_type(topology, ORTE_CORE);
    char *picture, *threads;
    size_t length;
    const char *comma = "";
    FILE *drawing = open_memstream(&picture, &length);
    hwloc_bitmap_t bound = hwloc_bitmap_alloc();
    for (hwloc_obj_t socket = NULL; (socket = hwloc_get_next_obj_by_type(topology, package, socket));) {
        char before = '[';
        for (hwloc_obj_t core = NULL;
             (core = hwloc_get_next_obj_inside_cpuset_by_type(topology, socket->cpuset, core_type, core));
             before = '/') {
            fputc(before, drawing);
            hwloc_bitmap_zero(bound);
            for (int id = -1, nth = 0; (id = hwloc_bitmap_next(core->cpuset, id)) >= 0; nth++) {
                fputc(hwloc_bitmap_isset(processors, (unsigned)id) ? 'B' : '.', drawing);
                if (hwloc_bitmap_isset(processors, (unsigned)id))
                    hwloc_bitmap_set(bound, (unsigned)nth);
            }
            if (hwloc_bitmap_iszero(bound) || hwloc_bitmap_list_asprintf(&threads, bound) < 0)
                continue;
            fprintf(out, "%ssocket %u[core %u[hwt %s]]", comma, socket->logical_index, core->logical_index, threads);
            free(threads);
            comma = ", ";
        }
        fputs(before == '[' ? "[]" : "]", drawing);
    }
    fclose(drawing);
    fprintf(out, ": %s\n", picture);
    hwloc_bitmap_free(bound);
    free(picture);
}

static void print_bindings(FILE *out, const orte_job_t *job)
{
    for (int rank = 0; rank < job->size; rank++) {
        const orte_node_t *node = &orte_nodes.items[job->ranks[rank].node];
        fprintf(out, "[%s] MCW rank %d %s", node->name, rank,
                job->ranks[rank].processors ? "bound to " : "is not bound\n");
        if (job->ranks[rank].processors)
            print_binding(out, node->topology, job->ranks[rank].processors);
    }
}

static int slots_of(const orte_job_t *job, const orte_node_t *node)
{
    return node->slots || !node->topology
               ? node->slots
               : hwloc_get_nbobjs_by_type(node->topology, orte_rmaps_cpu_type(&job->placement, node->topology));
}

static void print_allocation(FILE *out, const orte_job_t *job)
{
    const orte_hosts_t *pool = orte_ras_pool();
    fputs("======================   ALLOCATED NODES   ======================\n", out);
    for (int i = 0; i < pool->count; i++) {
        const orte_node_t *node = &orte_nodes.items[pool->items[i].node];
        fprintf(out, "\t%s: slots=%d max_slots=%d slots_inuse=%d\n", node->name, slots_of(job, node), node->max_slots,
                node->busy);
    }
    fputs("=================================================================\n", out);
}

static void print_map(FILE *out, const orte_job_t *job)
{
    fputs(" ========================   JOB MAP   ========================\n", out);
    /* Chains each node's ranks, so that no node needs a pass over all. */
    int *next = opal_alloc((size_t)job->size, sizeof *next), *last = opal_alloc((size_t)orte_nodes.count, sizeof *last);
    for (int rank = 0; rank < job->size; rank++) {
        if (job->ranks[rank].local_rank)
            next[last[job->ranks[rank].node]] = rank;
        last[job->ranks[rank].node] = rank;
    }
    for (int first = 0; first < job->size; first++) {
        int number = job->ranks[first].node, count = job->ranks[last[number]].local_rank + 1;
        const orte_node_t *node = &orte_nodes.items[number];
        if (job->ranks[first].local_rank)
            continue;
        fprintf(out, "\n Data for node: %s\tNum slots: %d\tMax slots: %d\tNum procs: %d\n", node->name,
                slots_of(job, node), node->max_slots, count);
        for (int rank = first; count--; rank = next[rank]) {
            const orte_rank_t *placed = &job->ranks[rank];
            fprintf(out, " \tProcess jobid: %d App: %d Process rank: %d Bound: %s", job->id, placed->app, rank,
                    placed->processors ? "" : "N/A\n");
            if (placed->processors)
                print_binding(out, node->topology, placed->processors);
        }
    }
    free(next);
    free(last);
    fputs("\n =============================================================\n", out);
}

static void show(int fd, void (*print)(FILE *, const orte_job_t *), const orte_job_t *job)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    print(out, job);
    fclose(out);
    mpirun_output_write(fd, text, length);
    free(text);
}

void mpirun_display(const orte_job_t *job)
{
    if (mpirun_options.display_allocation)
        show(STDOUT_FILENO, print_allocation, job);
    if (orte_display_map)
        show(STDOUT_FILENO, print_map, job);
    if (orte_report_bindings)
        show(STDERR_FILENO, print_bindings, job);
}
