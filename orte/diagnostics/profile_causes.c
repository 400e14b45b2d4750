/*
 * The rank that another waits for is often only waiting too. So a wait is followed from rank to rank:
 *
 * 1. A wait for a group leads to the member that has come last, which is the one that has waited least.
 * 2. A rank that has been idle for less than half as long as the waiter is the cause. Any other passes the wait on to
 *    whomever it has itself waited for longest, and the cause is then the least idle rank of that chain.
 * 3. The cause is charged with the wait, less the part for which it has been idle too. So ranks that wait for each
 *    other equally, as for a slow network, are charged with nothing.
 * 4. If several members of a group have come late, they share the charge.
 * 5. A rank may be late only because it has started late, after a wait of its own. That is so until it has worked for
 *    as long as the waiter had before its wait. Until then, the charge goes to the cause of that earlier wait.
 *
 * This takes time in proportion to the number of ranks. It is exact where a column is shorter than the waits. Otherwise
 * it finds the ranks that are late again and again, but not those that are late in turn within one column.
 */
#include "orte/diagnostics/profile_causes.h"

#include "opal/util/map.h"
#include "orte/util/array.h"

enum { NO_RANK = -1 };

/* For step 5. The second keeps a pipeline of equal stages from being charged to its first. */
#define LEAST_WAIT 0.25     /* Less waiting than this in a column does not end a stretch of work. */
#define LEAST_MORE_WORK 1.1 /* The earlier cause must compute this much more than the rank, over the whole run. */

typedef struct {
    orte_awaited_t id;
    int *members;
    int member_count;

    /* In this column. */
    bool is_awaited;
    int latest;             /* a rank */
    double late_below;      /* A member counts as late if its slack is less than this. */
    double charge, longest; /* the sum and the greatest of the charges that its late members share */
    int waiter;             /* the rank whose wait has made that greatest charge */
} group_t;

typedef struct {
    int rank;       /* It may be NO_RANK. */
    group_t *group; /* If this is set, the rank stands for all its late members. */
} cause_t;

typedef struct {
    bool is_seen;
    cause_t next; /* whom the rank has waited for longest */
    cause_t root; /* the least idle rank of the chain that starts with it */
} node_t;

/* What step 5 keeps of a rank from the earlier columns. */
typedef struct {
    bool is_waiting;
    double work;         /* since its last wait */
    double earlier_work; /* between the two waits before that */
    int cause;           /* of its last wait, or NO_RANK */
    int new_cause;       /* the same in this column */
} history_t;

struct orte_causes {
    int size;
    const orte_profile_report_t *reports;
    history_t *histories; /* by rank */
    orte_column_rank_t *ranks;
    opal_map_t groups; /* by their ids */
    node_t *nodes;     /* by rank */
    int *path;
};

static void add_member(orte_causes_t *causes, orte_awaited_t id, int rank)
{
    group_t *group = opal_map_get(&causes->groups, id);
    if (!group) {
        group = opal_alloc(1, sizeof *group);
        group->id = id;
        opal_map_put(&causes->groups, id, group);
    }
    group->members = orte_array_make_room(group->members, group->member_count, sizeof(int));
    group->members[group->member_count] = rank;
    group->member_count++;
}

orte_causes_t *orte_causes_new(const orte_profile_t *profile, orte_column_rank_t *ranks)
{
    orte_causes_t *causes = opal_alloc(1, sizeof *causes);
    causes->size = profile->size;
    causes->reports = profile->reports;
    causes->histories = opal_alloc((size_t)profile->size, sizeof *causes->histories);
    causes->ranks = ranks;
    causes->nodes = opal_alloc((size_t)profile->size, sizeof *causes->nodes);
    causes->path = opal_alloc((size_t)profile->size, sizeof *causes->path);

    for (int rank = 0; rank < profile->size; rank++) {
        causes->histories[rank] = (history_t){.cause = NO_RANK, .new_cause = NO_RANK};
        add_member(causes, ORTE_AWAITED_JOB, rank);
        for (int i = 0; i < profile->ranks[rank].group_count; i++)
            add_member(causes, profile->ranks[rank].groups[i], rank);
    }
    return causes;
}

void orte_causes_free(orte_causes_t *causes)
{
    OPAL_MAP_FOREACH (entry, &causes->groups) {
        group_t *group = entry->value;
        free(group->members);
        free(group);
    }
    free(causes->groups.entries);
    free(causes->histories);
    free(causes->nodes);
    free(causes->path);
    free(causes);
}

/* The wait for the group counts twice, so that a member that is held up elsewhere is later than one that has arrived.
 */
static double slack_in(const group_t *group, const orte_column_rank_t *member)
{
    double slack = member->idle;
    for (int i = 0; i < member->wait_count; i++)
        if (member->waits[i].awaited == group->id)
            slack += member->waits[i].time;
    return slack;
}

/* Step 1. The late members are those that are nearer to the latest than to the mean. */
static void find_late_members(const orte_causes_t *causes, group_t *group)
{
    double least = 0;
    double sum = 0;
    for (int i = 0; i < group->member_count; i++) {
        double slack = slack_in(group, &causes->ranks[group->members[i]]);
        sum += slack;
        if (i == 0 || slack < least) {
            least = slack;
            group->latest = group->members[i];
        }
    }
    group->late_below = (least + sum / group->member_count) / 2;
    group->charge = 0;
    group->longest = 0;
    group->is_awaited = true;
}

static cause_t target_of(orte_causes_t *causes, orte_awaited_t awaited)
{
    int rank = orte_awaited_rank(awaited);
    if (rank >= 0 && rank < causes->size)
        return (cause_t){.rank = rank};

    group_t *group = opal_map_get(&causes->groups, awaited);
    if (!group)
        return (cause_t){.rank = NO_RANK};
    if (!group->is_awaited)
        find_late_members(causes, group);
    return (cause_t){group->latest, group};
}

static cause_t longest_awaited(orte_causes_t *causes, const orte_column_rank_t *rank)
{
    const orte_column_wait_t *longest = NULL;
    for (int i = 0; i < rank->wait_count; i++)
        if (!longest || rank->waits[i].time > longest->time)
            longest = &rank->waits[i];
    return target_of(causes, longest ? longest->awaited : 0);
}

static bool ends_chain(const orte_causes_t *causes, int waiter, cause_t target)
{
    return target.rank == NO_RANK || causes->ranks[target.rank].idle < causes->ranks[waiter].idle / 2;
}

/* Step 2. The target's root must be known, unless the chain ends there. */
static cause_t cause_behind(const orte_causes_t *causes, int waiter, cause_t target)
{
    if (ends_chain(causes, waiter, target))
        return target;
    cause_t root = causes->nodes[target.rank].root;
    return root.rank == target.rank ? target : root;
}

/*
 * Walks along the chain until it ends, or meets itself or an earlier one, and sets the roots on the way back. A rank
 * in the middle of a cycle sees only the rest of the path at first, so the way back is taken twice.
 */
static void find_roots(orte_causes_t *causes, int first)
{
    int length = 0;
    for (int rank = first; !causes->nodes[rank].is_seen;) {
        node_t *node = &causes->nodes[rank];
        *node = (node_t){true, longest_awaited(causes, &causes->ranks[rank]), {.rank = rank}};
        causes->path[length] = rank;
        length++;
        if (!ends_chain(causes, rank, node->next))
            rank = node->next.rank;
    }

    for (int pass = 0; pass < 2; pass++) {
        for (int i = length - 1; i >= 0; i--) {
            node_t *node = &causes->nodes[causes->path[i]];
            cause_t cause = cause_behind(causes, causes->path[i], node->next);
            if (cause.rank != NO_RANK && causes->ranks[cause.rank].idle < causes->ranks[node->root.rank].idle)
                node->root = cause;
        }
    }
}

static double work_before_wait(const orte_causes_t *causes, int rank)
{
    const history_t *history = &causes->histories[rank];
    return history->is_waiting ? history->earlier_work : history->work + 1 - causes->ranks[rank].idle;
}

/* Step 5. */
static int first_cause(const orte_causes_t *causes, int waiter, int rank)
{
    const history_t *history = &causes->histories[rank];
    if (history->cause == NO_RANK || history->cause == waiter || history->work > work_before_wait(causes, waiter))
        return rank;

    double computed = orte_profile_computed_time(&causes->reports[rank]);
    bool is_busier = orte_profile_computed_time(&causes->reports[history->cause]) > LEAST_MORE_WORK * computed;
    return is_busier ? history->cause : rank;
}

static void update_history(orte_causes_t *causes, int rank)
{
    const orte_column_rank_t *column = &causes->ranks[rank];
    double waited = 0;
    for (int i = 0; i < column->wait_count; i++)
        waited += column->waits[i].time;

    history_t *history = &causes->histories[rank];
    if (waited >= LEAST_WAIT) {
        history->earlier_work = work_before_wait(causes, rank);
        history->work = 0;
        if (history->new_cause != NO_RANK || !history->is_waiting)
            history->cause = history->new_cause;
    }
    history->is_waiting = waited >= LEAST_WAIT;
    history->work += 1 - column->idle;
    history->new_cause = NO_RANK;
}

static void charge_rank(orte_causes_t *causes, int waiter, int rank, double charge, double longest)
{
    orte_column_rank_t *cause = &causes->ranks[first_cause(causes, waiter, rank)];
    cause->caused += charge;
    cause->longest = OPAL_MAX(cause->longest, longest);
}

/* Step 3. */
static void charge_wait(orte_causes_t *causes, int waiter, orte_column_wait_t wait)
{
    cause_t cause = cause_behind(causes, waiter, target_of(causes, wait.awaited));
    double idle = causes->ranks[waiter].idle;
    if (cause.rank == NO_RANK || causes->ranks[cause.rank].idle >= idle)
        return;

    double charge = wait.time * (1 - causes->ranks[cause.rank].idle / idle);
    if (charge >= LEAST_WAIT)
        causes->histories[waiter].new_cause = first_cause(causes, waiter, cause.rank);
    if (!cause.group) {
        charge_rank(causes, waiter, cause.rank, charge, charge);
        return;
    }

    cause.group->charge += charge;
    if (charge > cause.group->longest) {
        cause.group->longest = charge;
        cause.group->waiter = waiter;
    }
}

static double lateness_in(const group_t *group, const orte_column_rank_t *member)
{
    return OPAL_MAX(group->late_below - slack_in(group, member), 0);
}

/* Step 4. */
static void share_charge(orte_causes_t *causes, const group_t *group)
{
    double greatest = lateness_in(group, &causes->ranks[group->latest]);
    if (greatest <= 0)
        return;

    double sum = 0;
    for (int i = 0; i < group->member_count; i++)
        sum += lateness_in(group, &causes->ranks[group->members[i]]);
    for (int i = 0; i < group->member_count; i++) {
        double lateness = lateness_in(group, &causes->ranks[group->members[i]]);
        double charge = group->charge * lateness / sum;
        charge_rank(causes, group->waiter, group->members[i], charge,
                    OPAL_MIN(charge, group->longest * lateness / greatest));
    }
}

void orte_causes_find(orte_causes_t *causes)
{
    for (int rank = 0; rank < causes->size; rank++) {
        causes->nodes[rank].is_seen = false;
        causes->ranks[rank].caused = 0;
        causes->ranks[rank].longest = 0;
    }
    for (int rank = 0; rank < causes->size; rank++)
        find_roots(causes, rank);

    for (int rank = 0; rank < causes->size; rank++)
        for (int i = 0; i < causes->ranks[rank].wait_count; i++)
            charge_wait(causes, rank, causes->ranks[rank].waits[i]);

    OPAL_MAP_FOREACH (entry, &causes->groups) {
        group_t *group = entry->value;
        if (group->is_awaited)
            share_charge(causes, group);
        group->is_awaited = false;
    }
    for (int rank = 0; rank < causes->size; rank++)
        update_history(causes, rank);
}
