/* Teams, their contexts and their collectives. */
#include "shmem_harness.h"

#include <complex.h>

enum { PES_MAX = 8, EACH = 3 };

/* `members` are the team's PEs, by their numbers in the world. */
static void check_team(shmem_team_t team, const int *members, int count)
{
    static long source[PES_MAX * EACH * 2], dest[PES_MAX * EACH * 3];
    static int name;
    int me = shmem_team_my_pe(team), root = count / 2;
    CHECK(shmem_team_n_pes(team) == count && members[me] == rank);
    shmem_ctx_t ctx;
    shmem_team_t found;
    CHECK(shmem_team_create_ctx(team, 0, &ctx) == 0 && shmem_ctx_get_team(ctx, &found) == 0 && found == team);
    name = rank;
    shmem_sync(team);
    for (int pe = 0; pe < count; pe++) {
        CHECK_EQUAL(shmem_team_translate_pe(team, pe, SHMEM_TEAM_WORLD), members[pe]);
        CHECK_EQUAL(shmem_team_translate_pe(SHMEM_TEAM_WORLD, members[pe], team), pe);
        CHECK_EQUAL(shmem_g(ctx, &name, pe), members[pe]);
        CHECK(shmem_team_ptr(team, &name, pe) == shmem_ptr(&name, members[pe]));
    }
    for (int i = 0; i < PES_MAX * EACH * 2; i++)
        source[i] = 100L * rank + i;

    shmem_broadcast(team, dest, source, EACH, root);
    CHECK_EQUAL(dest[EACH - 1], 100 * members[root] + EACH - 1);
    shmem_collect(team, dest, source, rank % EACH);
    for (int pe = 0, at = 0; pe < count; pe++)
        for (int i = 0; i < members[pe] % EACH; i++)
            CHECK_EQUAL(dest[at++], 100 * members[pe] + i);
    memset(dest, 0, sizeof dest);
    shmem_alltoalls(team, dest, source, 3, 2, EACH);
    for (int i = 0; i < count * EACH * 3; i++)
        CHECK_EQUAL(dest[i], i % 3 ? 0 : 100 * members[i / 3 / EACH] + 2 * (me * EACH + i / 3 % EACH));

    long before = 0, highest = 0;
    for (int pe = 0; pe < count; pe++) {
        before += pe < me ? 100 * members[pe] + 1 : 0;
        highest = members[pe] > highest ? members[pe] : highest;
    }
    shmem_max_reduce(team, dest, source, 2);
    CHECK_EQUAL(dest[1], 100 * highest + 1);
    shmem_sum_inscan(team, dest, source, 2);
    CHECK_EQUAL(dest[1], before + source[1]);
    shmem_sum_exscan(team, source, source, 2);
    CHECK_EQUAL(source[1], before);
}

/* Splits the team at random, and then its part, while this PE is in it. */
static void split_at_random(shmem_team_t parent, const int *parents, int parent_count, int depth, unsigned choice)
{
    int start = (int)(choice % parent_count), stride = (int)(choice / 8 % 5) - 2, members[PES_MAX], count = 0;
    bool inside = false;
    for (int pe = start; pe >= 0 && pe < parent_count && (stride || !count); pe += stride)
        inside |= (members[count++] = parents[pe]) == rank;
    shmem_team_t team;
    CHECK(shmem_team_split_strided(parent, start, stride, count + 1, NULL, 0, &team) && team == SHMEM_TEAM_INVALID);
    CHECK_EQUAL(shmem_team_split_strided(parent, start, stride, count, NULL, 0, &team), 0);
    CHECK_EQUAL(team != SHMEM_TEAM_INVALID, inside);
    if (inside) {
        check_team(team, members, count);
        if (depth)
            split_at_random(team, members, count, depth - 1, choice / 40);
    }
    shmem_team_destroy(team);
}

SHMEM_TEST(random_splits_match_a_model, .ranks = "5")
{
    for (int round = 0; round < 12; round++)
        split_at_random(SHMEM_TEAM_WORLD, (int[]){0, 1, 2, 3, 4}, size, 2, random_below(1 << 30));
}

SHMEM_TEST(a_grid_may_have_a_short_row, .ranks = "5")
{
    shmem_team_t row, column;
    shmem_team_config_t config = {.num_contexts = 4};
    CHECK_EQUAL(shmem_team_split_2d(SHMEM_TEAM_WORLD, 3, &config, SHMEM_TEAM_NUM_CONTEXTS, &row, NULL, 0, &column), 0);
    check_team(row, rank < 3 ? (int[]){0, 1, 2} : (int[]){3, 4}, rank < 3 ? 3 : 2);
    check_team(column, (int[]){rank % 3, rank % 3 + 3}, rank == 2 ? 1 : 2);
    CHECK(shmem_team_get_config(column, SHMEM_TEAM_NUM_CONTEXTS, &config) == 0 && config.num_contexts == 0);
    CHECK(shmem_team_get_config(row, SHMEM_TEAM_NUM_CONTEXTS, &config) == 0 && config.num_contexts == 4);
}

SHMEM_TEST(the_shared_team_is_who_can_be_pointed_at, .ranks = "4")
{
    int members[PES_MAX], count = 0, *block = shmem_malloc(sizeof *block);
    for (int pe = 0; pe < size; pe++)
        if (shmem_ptr(block, pe))
            members[count++] = pe;
    check_team(SHMEM_TEAM_SHARED, members, count);
}

#define CHECK_SCANS(type, unit)                                                                                        \
    do {                                                                                                               \
        static type source[2], dest[2];                                                                                \
        source[1] = (type)((rank + 1) * (unit));                                                                       \
        dest[1] = 9;                                                                                                   \
        int below = rank * (rank + 1) / 2;                                                                             \
        CHECK(shmem_sum_exscan(SHMEM_TEAM_WORLD, dest, source, 2) == 0 && dest[1] == (type)(below * (unit)));          \
        CHECK(shmem_sum_inscan(SHMEM_TEAM_WORLD, dest, source, 2) == 0 &&                                              \
              dest[1] == (type)((below + rank + 1) * (unit)));                                                         \
    } while (0)

SHMEM_TEST(scans_of_each_kind_of_number, .ranks = "1 3")
{
    CHECK_SCANS(char, 1);
    CHECK_SCANS(unsigned char, 100);
    CHECK_SCANS(short, -300);
    CHECK_SCANS(size_t, 1L << 40);
    CHECK_SCANS(float, 0.5);
    CHECK_SCANS(long double, 0.25);
    CHECK_SCANS(double complex, 1 + 2 * I);
}

SHMEM_TEST(active_sets_overlap, .ranks = "4")
{
    static long sync[SHMEM_SYNC_SIZE], source, dest[2];
    for (int round = 0; round < 20; round++) {
        int sets[][2] = {{rank % 2, 1}, {rank / 2 * 2, 0}}, start = sets[round % 2][0], log = sets[round % 2][1];
        source = 10L * round + rank;
        dest[0] = -1;
        shmem_broadcast64(dest, &source, 1, 1, start, log, 2, sync);
        CHECK_EQUAL(dest[0], rank == start ? source + (1 << log) : -1);
        shmem_sync(start, log, 2, sync);
        shmem_fcollect64(dest, &source, 1, start, log, 2, sync);
        CHECK(dest[0] == 10L * round + start && dest[1] == dest[0] + (1 << log));
        shmem_barrier(start, log, 2, sync);
    }
}
