/*
 * Checks that the ranks describe the same topology. This comes before the constructor has checked its arguments, so an
 * array may be NULL, and a length or a rank may be out of range. The constructor reports those.
 */
#include "ompi/diagnostics/checker.h"

#include "ompi/diagnostics/internal.h"
#include "ompi/diagnostics/report.h"
#include "ompi/topo/topo.h"

/* The text is cut short where it does not fit, but the hash covers everything. */
typedef struct {
    char *text;
    size_t capacity;
    uint64_t hash;
} description_t;

static void append(description_t *description, const char *before, const char *name, int value)
{
    size_t length = strlen(description->text);
    snprintf(description->text + length, description->capacity - length, "%s%s %d", length ? before : "", name, value);
    description->hash = opal_mix(description->hash + 1 + (uint32_t)value);
}

/* Any logical value that is not 0 means true. */
static void append_array(description_t *description, const char *name, const int *values, int count, bool is_logical)
{
    for (int i = 0; values && i < count; i++)
        append(description, i ? "" : ", ", i ? "" : name, is_logical ? values[i] != 0 : values[i]);
}

uint64_t ompi_describe_topology(const ompi_call_t *call, char *text, size_t capacity)
{
    const ompi_topology_arguments_t *given = call->topology;
    const ompi_topo_t *parent = call->comm->topo;
    description_t description = {.text = text, .capacity = capacity};
    *text = '\0';

    append_array(&description, "dims", given->dims, given->ndims, false);
    append_array(&description, "periods", given->periods, given->ndims, true);
    if (parent && parent->kind == MPI_CART)
        append_array(&description, "remain_dims", given->remain_dims, parent->ndims, true);
    if (given->nnodes > 0 && given->nnodes <= call->comm->size) {
        append_array(&description, "index", given->indx, given->nnodes, false);
        append_array(&description, "edges", given->edges, given->indx[given->nnodes - 1], false);
    }
    if (!given->remain_dims)
        append(&description, ", ", "reorder", given->reorder != 0);
    return description.hash;
}

/* Returns a new array, which says for each rank how often the list has it. */
static int *count_by_rank(const int *ranks, int count, int size)
{
    int *counts = opal_alloc((size_t)size, sizeof *counts);
    for (int i = 0; i < count; i++)
        if (ranks[i] >= 0 && ranks[i] < size)
            counts[ranks[i]]++;
    return counts;
}

static void report_edges(const ompi_call_t *call, int source, int named_by_source, int named_here)
{
    ompi_report_diagnostic(OMPI_SEVERITY_FATAL, NULL,
                           "the ranks disagree on the topology in %s at %s: of the edges from rank %d to rank %u, the "
                           "source has %d and the destination has %d",
                           call->name, ompi_source_location_text(call->location),
                           ompi_job_rank(call->comm->group, source), opal_name_rank(opal_self.name), named_by_source,
                           named_here);
}

/* Each rank tells each other one how many edges it has to it, as MPI_Dist_graph_create does. */
static void check_adjacent_edges(const ompi_call_t *call)
{
    const ompi_topology_arguments_t *given = call->topology;
    int size = call->comm->size;
    int *outgoing = count_by_rank(given->destinations, given->outdegree, size);
    int *incoming = count_by_rank(given->sources, given->indegree, size);
    int *announced = opal_alloc((size_t)size, sizeof *announced);

    ompi_datatype_t *type = ompi_predefined_type(MPI_INT);
    int rc = ompi_alltoall(outgoing, 1, type, announced, 1, type, call->comm, NULL);
    for (int source = 0; rc == MPI_SUCCESS && source < size; source++)
        if (announced[source] != incoming[source])
            report_edges(call, source, announced[source], incoming[source]);

    free(outgoing);
    free(incoming);
    free(announced);
}

static int count_edges(const ompi_topo_t *graph, int from, int to)
{
    int count = 0;
    for (int i = from ? graph->index[from - 1] : 0; i < graph->index[from]; i++)
        count += graph->edges[i] == to;
    return count;
}

/* A graph of MPI_Graph_create may have edges that go one way only, but not if neighbours exchange data on it. */
static void check_symmetry(const ompi_call_t *call)
{
    const ompi_topo_t *graph = call->comm->topo;
    int rank = call->comm->rank;
    for (int i = 0; i < graph->indegree; i++) {
        int source = graph->sources[i];
        int named_by_source = count_edges(graph, source, rank);
        int named_here = count_edges(graph, rank, source);
        if (named_by_source != named_here)
            report_edges(call, source, named_by_source, named_here);
    }
}

void ompi_check_edges(const ompi_call_t *call)
{
    const ompi_comm_t *comm = call->comm;
    if (call->topology && call->topology->is_adjacent && !comm->remote_group)
        check_adjacent_edges(call);
    if (call->kind == OMPI_CALL_NEIGHBOURS && comm->topo && comm->topo->kind == MPI_GRAPH)
        check_symmetry(call);
}
