/* Graphs of which each rank knows only its own edges. */
#include "ompi/topo/topo.h"

#include "ompi/datatype/datatype.h"

#include <inttypes.h>

static bool is_array(const int *weights)
{
    return weights && weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
}

static int check_weights(const char *name, const int *weights, int64_t count)
{
    if (weights == MPI_UNWEIGHTED || !count)
        return MPI_SUCCESS;
    if (!is_array(weights))
        return ompi_fail(MPI_ERR_ARG, "%s is %s, but there are %" PRId64 " edges; pass weights or MPI_UNWEIGHTED", name,
                         weights ? "MPI_WEIGHTS_EMPTY" : "NULL", count);
    for (int64_t i = 0; i < count; i++)
        if (weights[i] < 0)
            return ompi_fail(MPI_ERR_ARG, "%s[%" PRId64 "] is %d, and must not be negative", name, i, weights[i]);
    return MPI_SUCCESS;
}

/* It has room for the edges, and none yet. */
static ompi_topo_t *new_graph(size_t indegree, size_t outdegree, bool weighted)
{
    ompi_topo_t *graph = ompi_topo_new(MPI_DIST_GRAPH, 2 * (indegree + outdegree));
    graph->weighted = weighted;
    graph->sources = graph->numbers;
    graph->source_weights = graph->sources + indegree;
    graph->destinations = graph->source_weights + indegree;
    graph->destination_weights = graph->destinations + outdegree;
    return graph;
}

static void add_source(ompi_topo_t *graph, int rank, int weight)
{
    graph->sources[graph->indegree] = rank;
    graph->source_weights[graph->indegree++] = weight;
}

static void add_destination(ompi_topo_t *graph, int rank, int weight)
{
    graph->destinations[graph->outdegree] = rank;
    graph->destination_weights[graph->outdegree++] = weight;
}

static int attach(ompi_comm_t *comm, ompi_topo_t *graph, ompi_info_t *info, ompi_comm_t **newcomm)
{
    int rc = ompi_topo_attach(comm, ompi_retain(comm->group), graph, newcomm);
    return rc ? rc : ompi_comm_set_info(*newcomm, info);
}

int ompi_dist_graph_create_adjacent(ompi_comm_t *comm_old, int indegree, const int sources[], const int sourceweights[],
                                    int outdegree, const int destinations[], const int destweights[], ompi_info_t *info,
                                    int reorder OPAL_UNUSED, ompi_comm_t **comm_dist_graph)
{
    int rc = ompi_comm_require(comm_old, false);
    if (rc || (rc = ompi_topo_check_ranks("sources", sources, indegree, comm_old->size)) ||
        (rc = ompi_topo_check_ranks("destinations", destinations, outdegree, comm_old->size)) ||
        (rc = check_weights("sourceweights", sourceweights, indegree)) ||
        (rc = check_weights("destweights", destweights, outdegree)))
        return rc;
    ompi_topo_t *graph = new_graph((size_t)indegree, (size_t)outdegree,
                                   sourceweights != MPI_UNWEIGHTED && destweights != MPI_UNWEIGHTED);
    for (int i = 0; i < indegree; i++)
        add_source(graph, sources[i], graph->weighted ? sourceweights[i] : 0);
    for (int i = 0; i < outdegree; i++)
        add_destination(graph, destinations[i], graph->weighted ? destweights[i] : 0);
    return attach(comm_old, graph, info, comm_dist_graph);
}

/* What one end of an edge is told. */
typedef struct {
    int neighbour, weight, outgoing;
} end_t;

/* Ends, sorted by the rank that they go to or come from. Counts and places are in bytes. */
typedef struct {
    int64_t *counts, *places;
    end_t *ends;
    size_t total;
} mail_t;

static void lay_out(mail_t *mail, int size)
{
    mail->places = opal_alloc((size_t)size, sizeof *mail->places);
    for (int rank = 0; rank < size; rank++) {
        mail->places[rank] = (int64_t)(mail->total * sizeof(end_t));
        mail->total += (size_t)mail->counts[rank] / sizeof(end_t);
    }
    mail->ends = opal_alloc(mail->total, sizeof(end_t));
}

/* Only counts it, until the mail is laid out. */
static void post(mail_t *mail, int rank, end_t end)
{
    if (mail->ends)
        mail->ends[(size_t)(mail->places[rank] + mail->counts[rank]) / sizeof end] = end;
    mail->counts[rank] += (int64_t)sizeof end;
}

static void post_edges(mail_t *mail, int n, const int *sources, const int *degrees, const int *destinations,
                       const int *weights)
{
    for (int64_t i = 0, edge = 0; i < n; i++) {
        for (int64_t end = edge + degrees[i]; edge < end; edge++) {
            int weight = is_array(weights) ? weights[edge] : 0;
            post(mail, sources[i], (end_t){destinations[edge], weight, true});
            post(mail, destinations[edge], (end_t){sources[i], weight, false});
        }
    }
}

static void free_mail(mail_t *mail)
{
    free(mail->counts);
    free(mail->places);
    free(mail->ends);
}

static ompi_topo_t *graph_of(const mail_t *mail, bool weighted)
{
    size_t outdegree = 0;
    for (size_t i = 0; i < mail->total; i++)
        outdegree += (size_t)mail->ends[i].outgoing;
    ompi_topo_t *graph = new_graph(mail->total - outdegree, outdegree, weighted);
    for (const end_t *end = mail->ends; end < mail->ends + mail->total; end++)
        (end->outgoing ? add_destination : add_source)(graph, end->neighbour, end->weight);
    return graph;
}

/* Both ends list parallel edges in the same order: by the rank that named them, and then as it did. */
int ompi_dist_graph_create(ompi_comm_t *comm_old, int n, const int sources[], const int degrees[],
                           const int destinations[], const int weights[], ompi_info_t *info, int reorder OPAL_UNUSED,
                           ompi_comm_t **comm_dist_graph)
{
    int rc = ompi_comm_require(comm_old, false), size = comm_old->size;
    int64_t edges = 0;
    for (int i = 0; rc == MPI_SUCCESS && i < n; edges += degrees[i++])
        if (degrees[i] < 0)
            rc = ompi_fail(MPI_ERR_ARG, "degrees[%d] is %d, and must not be negative", i, degrees[i]);
    if (rc || (rc = ompi_topo_check_ranks("sources", sources, n, size)) ||
        (rc = ompi_topo_check_ranks("destinations", destinations, edges, size)) ||
        (rc = check_weights("weights", weights, edges)))
        return rc;

    ompi_datatype_t *number = ompi_predefined_type(MPI_INT64_T), *byte = ompi_predefined_type(MPI_BYTE);
    mail_t out = {.counts = opal_alloc((size_t)size, sizeof(int64_t))};
    mail_t in = {.counts = opal_alloc((size_t)size, sizeof(int64_t))};
    post_edges(&out, n, sources, degrees, destinations, weights);
    lay_out(&out, size);
    memset(out.counts, 0, (size_t)size * sizeof(int64_t));
    post_edges(&out, n, sources, degrees, destinations, weights);
    if ((rc = ompi_alltoall(out.counts, 1, number, in.counts, 1, number, comm_old, NULL)) == MPI_SUCCESS) {
        lay_out(&in, size);
        rc = ompi_alltoallv(out.ends, OMPI_COUNTS(out.counts), OMPI_COUNTS(out.places), byte, in.ends,
                            OMPI_COUNTS(in.counts), OMPI_COUNTS(in.places), byte, comm_old, NULL);
    }
    if (rc == MPI_SUCCESS)
        rc = attach(comm_old, graph_of(&in, weights != MPI_UNWEIGHTED), info, comm_dist_graph);
    free_mail(&out);
    free_mail(&in);
    return rc;
}

int ompi_dist_graph_neighbors_count(ompi_comm_t *comm, int *indegree, int *outdegree, int *weighted)
{
    if (ompi_topo_require(comm, MPI_DIST_GRAPH))
        return MPI_ERR_TOPOLOGY;
    *indegree = comm->topo->indegree;
    *outdegree = comm->topo->outdegree;
    *weighted = comm->topo->weighted;
    return MPI_SUCCESS;
}

int ompi_dist_graph_neighbors(ompi_comm_t *comm, int maxindegree, int sources[], int sourceweights[], int maxoutdegree,
                              int destinations[], int destweights[])
{
    if (ompi_topo_require(comm, MPI_DIST_GRAPH))
        return MPI_ERR_TOPOLOGY;
    const ompi_topo_t *graph = comm->topo;
    ompi_topo_give(sources, maxindegree, graph->sources, graph->indegree);
    ompi_topo_give(destinations, maxoutdegree, graph->destinations, graph->outdegree);
    if (graph->weighted && is_array(sourceweights))
        ompi_topo_give(sourceweights, maxindegree, graph->source_weights, graph->indegree);
    if (graph->weighted && is_array(destweights))
        ompi_topo_give(destweights, maxoutdegree, graph->destination_weights, graph->outdegree);
    return MPI_SUCCESS;
}
