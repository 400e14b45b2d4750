/*
 * Finds deadlocks by reducing the wait-for graph, whose waits need all of their peers or any one of them.
 *
 * 1. Assume that every rank is stuck.
 * 2. Remove each rank that may go on: one that has not answered, may have a thread outside MPI, or has a wait that is
 *    recent, unknown, or not blocked by a stuck rank.
 * 3. Repeat step 2 until nothing changes. The ranks that are left wait only for each other.
 *
 * Every doubt removes a rank, so a deadlock may be missed, but a slow job is not taken for one. The answers are not
 * given at one instant, which is why a wait must have stayed unchanged over several queries. P ranks take at most P
 * passes.
 *
 * The same reduction finds the ranks that are only suspected. It then keeps those that are idle, if they have been so
 * for much longer.
 */
#include "orte/diagnostics/answers.h"

#include "orte/diagnostics/text.h"

enum {
    STUCK_AGE = 2, /* Three queries, about a second apart, have found the wait with no message in between. */
    SUSPECT_AGE = 7,
    CYCLE_SHOWN_MAX = 12,
};

typedef struct {
    const orte_diag_answers_t *answers;
    bool only_suspects;
    hwloc_bitmap_t stuck;
    hwloc_bitmap_t polled; /* the ranks whose locks are awaited, if it only suspects */
    int not_finalizing;    /* a stuck rank that keeps the others in MPI_Finalize, or -1 */
} graph_t;

static bool is_finalizing(const orte_diag_answer_t *answer)
{
    for (const orte_diag_entry_t *entry = answer->entries; entry; entry = entry->next)
        if (entry->mode == ORTE_WAIT_END)
            return true;
    return false;
}

static int find_not_finalizing(const graph_t *graph)
{
    int rank = hwloc_bitmap_first(graph->stuck);
    while (rank >= 0 && is_finalizing(&graph->answers->ranks[rank]))
        rank = hwloc_bitmap_next(graph->stuck, rank);
    return rank;
}

/* Returns a stuck rank that keeps the wait from ending, or -1. It is the waiting rank itself only if no other is. */
static int find_blocker(const graph_t *graph, int rank, const orte_diag_entry_t *wait)
{
    if (wait->mode == ORTE_WAIT_END)
        return graph->not_finalizing;
    if (wait->mode == ORTE_WAIT_ANY && !hwloc_bitmap_isincluded(wait->peers, graph->stuck))
        return -1;

    int blocker = -1;
    for (int peer = hwloc_bitmap_first(wait->peers); peer >= 0; peer = hwloc_bitmap_next(wait->peers, peer)) {
        if (!hwloc_bitmap_isset(graph->stuck, (unsigned)peer))
            continue;
        if (peer != rank)
            return peer;
        blocker = peer;
    }
    return blocker;
}

static bool may_end(const graph_t *graph, int rank, const orte_diag_entry_t *wait)
{
    if (wait->mode == ORTE_WAIT_UNKNOWN)
        return true;

    /* A loop may poll for more than the one query has seen, so any rank may end it. */
    if (wait->mode == ORTE_WAIT_POLL)
        return !graph->only_suspects || hwloc_bitmap_weight(graph->stuck) < graph->answers->size;

    /* A rank on another host polls for a lock with messages, which keep the waits of the lock's own rank young. */
    bool is_old = wait->age >= STUCK_AGE;
    if (graph->only_suspects)
        is_old = wait->age >= SUSPECT_AGE || hwloc_bitmap_isset(graph->polled, (unsigned)rank);
    return !is_old || find_blocker(graph, rank, wait) < 0;
}

/* A rank that a debugger had stopped has old waits, and may have messages for them. So it must keep answering too. */
static bool may_go_on(const graph_t *graph, int rank)
{
    const orte_diag_answer_t *answer = &graph->answers->ranks[rank];
    if (graph->only_suspects ? answer->idle_queries < SUSPECT_AGE : answer->inactive_queries <= STUCK_AGE)
        return true;

    for (const orte_diag_entry_t *entry = answer->entries; entry; entry = entry->next)
        if (entry->is_wait && may_end(graph, rank, entry))
            return true;
    return false;
}

static void reduce(graph_t *graph)
{
    bool has_changed = true;
    while (has_changed) {
        has_changed = false;
        graph->not_finalizing = find_not_finalizing(graph);
        for (int rank = hwloc_bitmap_first(graph->stuck); rank >= 0; rank = hwloc_bitmap_next(graph->stuck, rank)) {
            if (may_go_on(graph, rank)) {
                hwloc_bitmap_clr(graph->stuck, (unsigned)rank);
                has_changed = true;
            }
        }
    }
}

/* In the reduced graph, every wait of a stuck rank has a stuck blocker. */
static int next_in_cycle(const graph_t *graph, int rank)
{
    for (const orte_diag_entry_t *entry = graph->answers->ranks[rank].entries; entry; entry = entry->next)
        if (entry->is_wait && *entry->text)
            return find_blocker(graph, rank, entry);
    return rank;
}

/* A stuck rank may only be waiting for a cycle, so we follow the waits until a rank comes up again. */
static int find_rank_in_cycle(const graph_t *graph)
{
    hwloc_bitmap_t seen = hwloc_bitmap_alloc();
    int rank = hwloc_bitmap_first(graph->stuck);
    while (!hwloc_bitmap_isset(seen, (unsigned)rank)) {
        hwloc_bitmap_set(seen, (unsigned)rank);
        rank = next_in_cycle(graph, rank);
    }
    hwloc_bitmap_free(seen);
    return rank;
}

static void print_cycle(FILE *out, const graph_t *graph)
{
    int start = find_rank_in_cycle(graph);
    orte_diag_say(out, "deadlock: rank %d", start);

    int rank = next_in_cycle(graph, start);
    for (int shown = 1; rank != start && shown < CYCLE_SHOWN_MAX; shown++) {
        fprintf(out, " -> %d", rank);
        rank = next_in_cycle(graph, rank);
    }
    if (rank != start)
        fputs(" -> ...", out);
    fprintf(out, " -> %d, each waiting for the next\n", start);
}

bool orte_diag_print_deadlock(FILE *out, const orte_diag_answers_t *answers)
{
    graph_t graph = {.answers = answers, .stuck = hwloc_bitmap_alloc()};
    hwloc_bitmap_set_range(graph.stuck, 0, answers->size - 1);
    reduce(&graph);

    bool is_deadlock = !hwloc_bitmap_iszero(graph.stuck);
    if (is_deadlock)
        print_cycle(out, &graph);
    hwloc_bitmap_free(graph.stuck);
    return is_deadlock;
}

hwloc_bitmap_t orte_diag_suspect_deadlock(const orte_diag_answers_t *answers)
{
    graph_t graph = {
        .answers = answers, .only_suspects = true, .stuck = hwloc_bitmap_alloc(), .polled = hwloc_bitmap_alloc()};
    for (int rank = 0; rank < answers->size; rank++)
        for (const orte_diag_entry_t *entry = answers->ranks[rank].entries; entry; entry = entry->next)
            if (entry->is_wait && entry->targets)
                hwloc_bitmap_or(graph.polled, graph.polled, entry->targets);

    hwloc_bitmap_set_range(graph.stuck, 0, answers->size - 1);
    reduce(&graph);
    hwloc_bitmap_free(graph.polled);
    return graph.stuck;
}

static bool keeps_out(const orte_diag_entry_t *held, const orte_diag_entry_t *wait)
{
    return !held->is_wait && held->targets && held->window == wait->window &&
           (held->is_exclusive || wait->is_exclusive) && hwloc_bitmap_intersects(held->targets, wait->targets);
}

/* A wait whose lock nobody holds stays unknown. */
static void add_holders(const orte_diag_answers_t *answers, orte_diag_entry_t *wait)
{
    for (int rank = 0; rank < answers->size; rank++) {
        for (const orte_diag_entry_t *entry = answers->ranks[rank].entries; entry; entry = entry->next) {
            if (keeps_out(entry, wait)) {
                hwloc_bitmap_set(wait->peers, (unsigned)rank);
                wait->mode = ORTE_WAIT_ALL;
            }
        }
    }
}

void orte_diag_find_lock_holders(orte_diag_answers_t *answers)
{
    for (int rank = 0; rank < answers->size; rank++)
        for (orte_diag_entry_t *entry = answers->ranks[rank].entries; entry; entry = entry->next)
            if (entry->is_wait && entry->targets)
                add_holders(answers, entry);
}
