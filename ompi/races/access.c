/*
 * Two accesses race if their bytes overlap, at least one writes, they are not atomic with each other, and neither has
 * ended before the other began. Each access is compared with the history when it has ended, so the order in which the
 * records come does not matter.
 */
#include "ompi/races/access.h"

#include "ompi/diagnostics/report.h"
#include "opal/datatype/blocks.h"
#include "orte/util/array.h"

#include <inttypes.h>

enum { HISTORY_MAX = 2048, WHERE_MAX = 64 };

typedef struct {
    ompi_runs_t runs;
    size_t bytes_left;
} walk_t;

/* The latest accesses. Their bounds are kept apart, so that a search reads little memory. */
static struct history {
    struct {
        uint64_t start, end;
    } bounds[HISTORY_MAX];
    ompi_access_t accesses[HISTORY_MAX];
    uint64_t added;
} * history;

static bool extend_run(ompi_run_t *run, uint64_t start, uint64_t length)
{
    if (length != run->length || start < ompi_run_end(run))
        return false;
    if (run->count == 1)
        run->stride = start - run->start;
    else if (start != run->start + run->count * run->stride)
        return false;
    run->count++;
    return true;
}

static bool add_block(char *block, size_t length, void *context)
{
    walk_t *walk = context;
    ompi_runs_t *runs = &walk->runs;
    length = OPAL_MIN(length, walk->bytes_left);
    walk->bytes_left -= length;

    if (length && !(runs->count && extend_run(&runs->items[runs->count - 1], (uintptr_t)block, length))) {
        if (runs->count == OMPI_RUNS_MAX)
            return false;
        runs->items = orte_array_make_room(runs->items, runs->count, sizeof *runs->items);
        runs->items[runs->count] = (ompi_run_t){(uintptr_t)block, length, length, 1};
        runs->count++;
    }
    return walk->bytes_left > 0;
}

ompi_runs_t ompi_runs_of(ompi_data_t data, size_t bytes)
{
    walk_t walk = {.bytes_left = bytes};
    opal_buffer_t buffer = ompi_data_buffer(data);
    opal_buffer_each_block(&buffer, add_block, &walk);
    return walk.runs;
}

/* Finds the starts of two blocks that overlap, one of each run. */
static bool find_overlap(const ompi_run_t *a, const ompi_run_t *b, uint64_t blocks[2])
{
    if (ompi_run_end(a) <= b->start || ompi_run_end(b) <= a->start)
        return false;

    /* With equal strides the pattern repeats, so the first block of the later run decides. */
    bool repeats = a->stride == b->stride;
    bool walks_a = repeats ? a->start >= b->start : a->count <= b->count;
    const ompi_run_t *walked = walks_a ? a : b;
    const ompi_run_t *other = walks_a ? b : a;

    for (uint64_t i = 0; i < (repeats ? 1 : walked->count); i++) {
        /* Only the other run's first block that ends after this one's start can overlap it first. */
        blocks[0] = walked->start + i * walked->stride;
        uint64_t first_end = other->start + other->length;
        uint64_t index = blocks[0] < first_end ? 0 : (blocks[0] - first_end) / other->stride + 1;
        blocks[1] = other->start + index * other->stride;
        if (index < other->count && blocks[1] < blocks[0] + walked->length)
            return true;
    }
    return false;
}

bool ompi_runs_overlap(ompi_runs_t a, ompi_runs_t b)
{
    uint64_t blocks[2];
    for (int i = 0; i < a.count; i++)
        for (int j = 0; j < b.count; j++)
            if (find_overlap(&a.items[i], &b.items[j], blocks))
                return true;
    return false;
}

static bool are_concurrent(const ompi_access_t *a, const ompi_access_t *b)
{
    bool is_same_call = a->process == b->process && a->serial == b->serial;
    return !is_same_call && !ompi_clock_follows(&a->began, b->ended) && !ompi_clock_follows(&b->began, a->ended);
}

/*
 * Returns what two accumulates must have alike and do not, or NULL. Their overlapping blocks start `distance` apart.
 * Those of one origin take effect in order, so their operations may differ.
 */
static const char *why_not_atomic(const ompi_access_t *a, const ompi_access_t *b, uint64_t distance)
{
    if (a->element && b->element && a->element != b->element)
        return "; accumulates are atomic only if they have the same basic type";
    if (a->element_size && b->element_size && distance % a->element_size)
        return "; accumulates are atomic only if their elements coincide";
    if (a->op && b->op && a->op != b->op && a->process != b->process)
        return "; accumulates are atomic only if they have the same operation or MPI_NO_OP";
    return NULL;
}

static const char *verb_of(const ompi_access_t *access)
{
    if (access->is_atomic && access->writes)
        return "updates";
    return access->writes ? "writes" : "reads";
}

static void report(const ompi_access_t *a, const ompi_access_t *b, uint64_t address, const char *advice)
{
    char where[WHERE_MAX] = "a buffer of this rank";
    const ompi_access_t *remote = a->role == OMPI_AT_TARGET ? a : b;
    if (remote->role == OMPI_AT_TARGET)
        snprintf(where, sizeof where, "byte %" PRIu64 " of this rank's window", address - remote->window_base);

    /* A fixed order makes one report of a pair, whichever access has ended first. */
    const ompi_access_t *first = a->location <= b->location ? a : b;
    const ompi_access_t *second = first == a ? b : a;
    uintptr_t key = (uintptr_t)opal_mix(first->location) + second->location;
    ompi_report_diagnostic(OMPI_SEVERITY_MISTAKE, (const void *)key,
                           "a data race on %s: rank %u %s it in %s at {place %u}, rank %u %s it in %s at {place %u}, "
                           "and no synchronization orders them%s",
                           where, opal_name_rank(first->process), verb_of(first), first->call, first->location,
                           opal_name_rank(second->process), verb_of(second), second->call, second->location, advice);
}

static void compare(const ompi_access_t *a, const ompi_access_t *b)
{
    /* Without a one-sided call, a conflict is for check_buffers.c to find. */
    if ((!a->writes && !b->writes) || (a->role == OMPI_IN_OTHER_CALL && b->role == OMPI_IN_OTHER_CALL))
        return;
    uint64_t blocks[2];
    if (!are_concurrent(a, b) || !find_overlap(&a->run, &b->run, blocks))
        return;

    uint64_t address = OPAL_MAX(blocks[0], blocks[1]);
    const char *advice = "";
    if (a->is_atomic && b->is_atomic)
        advice = why_not_atomic(a, b, address - OPAL_MIN(blocks[0], blocks[1]));
    if (advice)
        report(a, b, address, advice);
}

void ompi_history_add(const ompi_access_t *access)
{
    if (!history)
        history = opal_alloc(1, sizeof *history);

    uint64_t start = access->run.start;
    uint64_t end = ompi_run_end(&access->run);
    for (uint64_t i = 0; i < OPAL_MIN(history->added, HISTORY_MAX); i++)
        if (history->bounds[i].start < end && start < history->bounds[i].end)
            compare(&history->accesses[i], access);

    uint64_t oldest = history->added % HISTORY_MAX;
    history->bounds[oldest].start = start;
    history->bounds[oldest].end = end;
    history->accesses[oldest] = *access;
    history->added++;
}
