/*
 * The rank that another waits for is often only waiting too. So a wait is followed from rank to rank:
 *
 * 1. A wait for a group leads to the member that has come last, which is the one that has waited least.
 * 2. A rank that has been idle for less than half as long as the waiter is the cause. Any other passes the wait on to
 *    whomever it has itself waited for longest, and the cause is then the least idle rank of that chain.
 * 3. The cause is charged with the wait, less the part for which it has been idle too. So ranks that wait for each
 *    other equally, as for a slow network, are charged with nothing.
 * 4. If several members of a group have come late, they share the charge.
 *
 * This takes time in proportion to the number of ranks. It is exact where a column is shorter than the waits. Otherwise
 * it finds the ranks that are late again and again, but not those that are late in turn within one column.
 */
#include "orte/diagnostics/profile_causes.h"

#include "opal/util/map.h"
#include "orte/util/array.h"

enum { NO_RANK = -1 };

typedef struct {
    orte_awaited_t id;
    int *members;
    int member_count;

    /* In this column. */
    bool is_awaited;
    int latest;             /* a rank */
    double late_below;      /* A member counts as late if its slack is less than this. */
    double charge, longest; /* the sum and the greatest of the charges that its late members share */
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

struct orte_causes {
    int size;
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
    causes->ranks = ranks;
    causes->nodes = opal_alloc((size_t)profile->size, sizeof *causes->nodes);
    causes->path = opal_alloc((size_t)profile->size, sizeof *causes->path);

    for (int rank = 0; rank < profile->size; rank++) {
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

static void charge_rank(orte_column_rank_t *rank, double charge, double longest)
{
    rank->caused += charge;
    rank->longest = OPAL_MAX(rank->longest, longest);
}

/* Step 3. */
static void charge_wait(orte_causes_t *causes, int waiter, orte_column_wait_t wait)
{
    cause_t cause = cause_behind(causes, waiter, target_of(causes, wait.awaited));
    double idle = causes->ranks[waiter].idle;
    if (cause.rank == NO_RANK || causes->ranks[cause.rank].idle >= idle)
        return;

    double charge = wait.time * (1 - causes->ranks[cause.rank].idle / idle);
    if (cause.group) {
        cause.group->charge += charge;
        cause.group->longest = OPAL_MAX(cause.group->longest, charge);
    } else {
        charge_rank(&causes->ranks[cause.rank], charge, charge);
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
        orte_column_rank_t *member = &causes->ranks[group->members[i]];
        double lateness = lateness_in(group, member);
        double charge = group->charge * lateness / sum;
        charge_rank(member, charge, OPAL_MIN(charge, group->longest * lateness / greatest));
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
}
