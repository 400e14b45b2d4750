/* Prints the answers to a hang query. Ranks whose entries have the same text form a group, which takes one line. */
#include "orte/diagnostics/answers.h"

#include "opal/util/map.h"
#include "opal/util/text.h"
#include "orte/diagnostics/text.h"

enum { LINES_MAX = 12, EXAMPLES_MAX = 6 };

typedef struct {
    const orte_diag_entry_t *first; /* the entry of its lowest rank */
    hwloc_bitmap_t ranks;
} group_t;

typedef struct {
    group_t *items;
    size_t count;
    opal_map_t positions; /* plus 1, by the hash of the text */
} groups_t;

/* The peers in the entry for which a rank belongs to the group. */
static hwloc_const_bitmap_t peers_of(const orte_diag_answers_t *answers, const group_t *group, int rank)
{
    for (const orte_diag_entry_t *entry = answers->ranks[rank].entries; entry; entry = entry->next)
        if (entry->is_wait == group->first->is_wait && !strcmp(entry->text, group->first->text))
            return entry->peers;
    return group->first->peers; /* Only a collision of hashes leads here. */
}

static bool all_have_same_peers(const orte_diag_answers_t *answers, const group_t *group)
{
    for (int rank = hwloc_bitmap_first(group->ranks); rank >= 0; rank = hwloc_bitmap_next(group->ranks, rank))
        if (!hwloc_bitmap_isequal(peers_of(answers, group, rank), group->first->peers))
            return false;
    return true;
}

/* Whether each rank has one peer, which is that many ranks further on, as in a ring. */
static bool all_have_peer_at(const orte_diag_answers_t *answers, const group_t *group, int distance)
{
    for (int rank = hwloc_bitmap_first(group->ranks); rank >= 0; rank = hwloc_bitmap_next(group->ranks, rank)) {
        hwloc_const_bitmap_t peers = peers_of(answers, group, rank);
        if (hwloc_bitmap_weight(peers) != 1 || hwloc_bitmap_first(peers) != (rank + distance) % answers->size)
            return false;
    }
    return true;
}

static void print_example_peers(FILE *out, const orte_diag_answers_t *answers, const group_t *group)
{
    int rank = hwloc_bitmap_first(group->ranks);
    for (int shown = 0; rank >= 0 && shown < EXAMPLES_MAX; shown++) {
        fputs(shown ? ", " : " ", out);
        orte_diag_print_ranks(out, peers_of(answers, group, rank));
        rank = hwloc_bitmap_next(group->ranks, rank);
    }
    fputs(rank >= 0 ? ", ... respectively" : " respectively", out);
}

static void print_peers(FILE *out, const orte_diag_answers_t *answers, const group_t *group)
{
    const orte_diag_entry_t *first = group->first;
    bool are_same = all_have_same_peers(answers, group);
    if (are_same && hwloc_bitmap_iszero(first->peers))
        return;

    if (first->is_wait)
        fputs(", waiting for", out);
    if (first->is_wait && first->mode == ORTE_WAIT_ANY && hwloc_bitmap_weight(first->peers) > 1)
        fputs(" any of", out);

    int size = answers->size;
    int distance = (hwloc_bitmap_first(first->peers) - hwloc_bitmap_first(group->ranks) + size) % size;
    if (are_same) {
        fputc(' ', out);
        orte_diag_print_ranks(out, first->peers);
    } else if (hwloc_bitmap_weight(group->ranks) > 2 && all_have_peer_at(answers, group, distance)) {
        fprintf(out, " its own rank %+d", distance <= size / 2 ? distance : distance - size);
    } else {
        print_example_peers(out, answers, group);
    }
}

static void add_to_group(groups_t *groups, int rank, const orte_diag_entry_t *entry)
{
    uint64_t hash = opal_hash_string(entry->text);
    size_t position_plus_1 = (uintptr_t)opal_map_get(&groups->positions, hash);
    if (!position_plus_1) {
        groups->items = opal_realloc(groups->items, groups->count + 1, sizeof *groups->items);
        groups->items[groups->count] = (group_t){.first = entry, .ranks = hwloc_bitmap_alloc()};
        groups->count++;
        position_plus_1 = groups->count;
        opal_map_put(&groups->positions, hash, (void *)(uintptr_t)position_plus_1);
    }
    hwloc_bitmap_set(groups->items[position_plus_1 - 1].ranks, (unsigned)rank);
}

static int by_size(const void *left, const void *right)
{
    const group_t *a = left;
    const group_t *b = right;
    int difference = hwloc_bitmap_weight(a->ranks) - hwloc_bitmap_weight(b->ranks);
    return difference ? difference : hwloc_bitmap_first(a->ranks) - hwloc_bitmap_first(b->ranks);
}

/* The smallest groups come first, since the odd rank out is usually the cause. The largest is always shown too. */
static void print_groups(FILE *out, const orte_diag_answers_t *answers, bool of_waits)
{
    groups_t groups = {0};
    for (int rank = 0; rank < answers->size; rank++)
        for (const orte_diag_entry_t *entry = answers->ranks[rank].entries; entry; entry = entry->next)
            if (entry->is_wait == of_waits && *entry->text)
                add_to_group(&groups, rank, entry);
    if (groups.count)
        qsort(groups.items, groups.count, sizeof *groups.items, by_size);

    for (size_t i = 0; i < groups.count; i++) {
        const group_t *group = &groups.items[i];
        if (i < LINES_MAX - 1 || i == groups.count - 1) {
            fputs("  ", out);
            orte_diag_print_ranks(out, group->ranks);
            fprintf(out, ": %s", group->first->text);
            print_peers(out, answers, group);
            fputc('\n', out);
        } else if (i == LINES_MAX - 1) {
            fprintf(out, "  ... and %zu more\n", groups.count - LINES_MAX);
        }
        hwloc_bitmap_free(group->ranks);
    }

    free(groups.items);
    free(groups.positions.entries);
}

static void print_silent_ranks(FILE *out, const orte_diag_answers_t *answers)
{
    hwloc_bitmap_t silent = hwloc_bitmap_alloc();
    for (int rank = 0; rank < answers->size; rank++)
        if (!answers->ranks[rank].has_answered)
            hwloc_bitmap_set(silent, (unsigned)rank);

    if (!hwloc_bitmap_iszero(silent)) {
        fputs("  ", out);
        orte_diag_print_ranks(out, silent);
        fputs(": no answer (not yet in MPI_Init, stopped, or gone)\n", out);
    }
    hwloc_bitmap_free(silent);
}

void orte_diag_print_answers(FILE *out, const orte_diag_answers_t *answers)
{
    orte_diag_say(out, "what the ranks are doing:\n");
    print_silent_ranks(out, answers);
    print_groups(out, answers, true);
    print_groups(out, answers, false);
}
