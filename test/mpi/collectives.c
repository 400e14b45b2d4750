/* Random collectives, in every form, against what each rank can work out alone. */
#include "harness.h"
#include "widths.h"

#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define WORD MPI_UINT32_T
#define EVERY_ALGORITHM                                                                                                \
    "coll_sm_threshold=0; coll_sm_threshold=0 opal_uncached_stores=always coll_sm_flat_ranks=1; coll=^sm; "            \
    "coll=^sm coll_tuned_few_ranks=1 "                                                                                 \
    "coll_tuned_long_vector=64 "                                                                                       \
    "coll_tuned_long_bcast=1k coll_tuned_window=2"

enum { MOST = 40000, RANKS_MAX = 160 };

static uint32_t *out, *in;
static int round_number, count, root;
static count_t counts[RANKS_MAX];
static displ_t starts[RANKS_MAX];
static bool in_place;
static MPI_Op op, composition;

/* Runs a collective in its blocking, nonblocking or persistent form. */
#define ANY_FORM(Name, Iname, ...)                                                                                     \
    do {                                                                                                               \
        MPI_Request request;                                                                                           \
        int form = random_below(4);                                                                                    \
        if (form < 2) {                                                                                                \
            MPI_##Name(__VA_ARGS__);                                                                                   \
            break;                                                                                                     \
        }                                                                                                              \
        if (form == 2) {                                                                                               \
            MPI_##Iname(__VA_ARGS__, &request);                                                                        \
        } else {                                                                                                       \
            MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request);                                                   \
            MPI_Start(&request);                                                                                       \
        }                                                                                                              \
        MPI_Wait(&request, MPI_STATUS_IGNORE);                                                                         \
        if (form == 3)                                                                                                 \
            MPI_Request_free(&request);                                                                                \
    } while (0)

static uint32_t value(int of_rank, long index)
{
    return ((uint32_t)of_rank * 7919U + (uint32_t)index + (uint32_t)round_number * 104729U) * 2654435761U;
}

/* A word is the function x -> high * x + low. Composing such functions does not commute. */
static uint32_t compose(uint32_t a, uint32_t b)
{
    return ((a >> 16 | 1) * (b >> 16 | 1)) << 16 | (((a >> 16 | 1) * (b & 0xffff) + a) & 0xffff);
}

static void compose_all(void *left, void *right, count_t *length, MPI_Datatype *type)
{
    CHECK(*type == WORD);
    for (int i = 0; i < *length; i++)
        ((uint32_t *)right)[i] = compose(((uint32_t *)left)[i], ((uint32_t *)right)[i]);
}

static void check_reduced(int first_index, int length, int ranks)
{
    for (int i = 0; i < length; i++) {
        uint32_t sum = value(0, first_index + i);
        for (int from = 1; from < ranks; from++)
            sum = op == MPI_SUM ? sum + value(from, first_index + i) : compose(sum, value(from, first_index + i));
        CHECK_EQUAL(in[i], sum);
    }
}

static void check_block(long at, long length, int from, long first_index)
{
    for (int i = 0; i < length; i++)
        CHECK_EQUAL(in[at + i], value(from, first_index + i));
}

/* The send buffer, or MPI_IN_PLACE after copying `length` words to `at`. */
static const void *input(bool allowed, int at, int length)
{
    if (!in_place || !allowed)
        return out;
    memcpy(in + at, out, (size_t)length * sizeof *in);
    return MPI_IN_PLACE;
}

static void bcast(void)
{
    memcpy(in, out, (size_t)count * sizeof *in);
    ANY_FORM(Bcast, Ibcast, in, count, WORD, root, WORLD);
    check_block(0, count, root, 0);
}

static void gather(void)
{
    ANY_FORM(Gather, Igather, input(rank == root, rank * count, count), count, WORD, in, count, WORD, root, WORLD);
    for (int from = 0; rank == root && from < size; from++)
        check_block(from * count, count, from, 0);
}

static void gatherv(void)
{
    ANY_FORM(Gatherv, Igatherv, input(rank == root, starts[rank], counts[rank]), counts[rank], WORD, in, counts, starts,
             WORD, root, WORLD);
    for (int from = 0; rank == root && from < size; from++)
        check_block(starts[from], counts[from], from, 0);
}

static void scatter(void)
{
    ANY_FORM(Scatter, Iscatter, out, count, WORD, in, count, WORD, root, WORLD);
    check_block(0, count, root, rank * count);
}

static void scatterv(void)
{
    ANY_FORM(Scatterv, Iscatterv, out, counts, starts, WORD, in, counts[rank], WORD, root, WORLD);
    check_block(0, counts[rank], root, starts[rank]);
}

static void allgather(void)
{
    ANY_FORM(Allgather, Iallgather, input(true, rank * count, count), count, WORD, in, count, WORD, WORLD);
    for (int from = 0; from < size; from++)
        check_block(from * count, count, from, 0);
}

static void allgatherv(void)
{
    ANY_FORM(Allgatherv, Iallgatherv, input(true, starts[rank], counts[rank]), counts[rank], WORD, in, counts, starts,
             WORD, WORLD);
    for (int from = 0; from < size; from++)
        check_block(starts[from], counts[from], from, 0);
}

static void alltoall(void)
{
    ANY_FORM(Alltoall, Ialltoall, input(true, 0, size * count), count, WORD, in, count, WORD, WORLD);
    for (int from = 0; from < size; from++)
        check_block(from * count, count, from, rank * count);
}

static void alltoallv(void)
{
    count_t own_counts[RANKS_MAX];
    displ_t own_starts[RANKS_MAX];
    for (int from = 0; from < size; from++) {
        own_counts[from] = counts[rank];
        own_starts[from] = from * count;
    }
    ANY_FORM(Alltoallv, Ialltoallv, out, counts, starts, WORD, in, own_counts, own_starts, WORD, WORLD);
    for (int from = 0; from < size; from++)
        check_block(from * count, counts[rank], from, starts[rank]);
}

static void alltoallw(void)
{
    count_t own_counts[RANKS_MAX];
    displ_t out_bytes[RANKS_MAX], in_bytes[RANKS_MAX];
    MPI_Datatype types[RANKS_MAX];
    for (int from = 0; from < size; from++) {
        own_counts[from] = counts[rank];
        out_bytes[from] = starts[from] * (displ_t)sizeof *out;
        in_bytes[from] = (displ_t)sizeof *in * from * count;
        types[from] = WORD;
    }
    ANY_FORM(Alltoallw, Ialltoallw, out, counts, out_bytes, types, in, own_counts, in_bytes, types, WORLD);
    for (int from = 0; from < size; from++)
        check_block(from * count, counts[rank], from, starts[rank]);
}

/* All ranks of a test are on one machine, and so have one clock. */
static void barrier(void)
{
    if (rank == root)
        usleep(1000);
    double entered = MPI_Wtime();
    ANY_FORM(Barrier, Ibarrier, WORLD);
    double left = MPI_Wtime();
    MPI_Bcast(&entered, 1, MPI_DOUBLE, root, WORLD);
    CHECK(left >= entered);
}

static void reduce(void)
{
    ANY_FORM(Reduce, Ireduce, input(rank == root, 0, count), in, count, WORD, op, root, WORLD);
    check_reduced(0, rank == root ? count : 0, size);
}

static void allreduce(void)
{
    ANY_FORM(Allreduce, Iallreduce, input(true, 0, count), in, count, WORD, op, WORLD);
    check_reduced(0, count, size);
}

static void reduce_scatter(void)
{
    int before = 0;
    for (int i = 0; i < rank; i++)
        before += counts[i];
    ANY_FORM(Reduce_scatter, Ireduce_scatter, input(true, 0, size * count), in, counts, WORD, op, WORLD);
    check_reduced(before, counts[rank], size);
}

static void reduce_scatter_block(void)
{
    ANY_FORM(Reduce_scatter_block, Ireduce_scatter_block, input(true, 0, size * count), in, count, WORD, op, WORLD);
    check_reduced(rank * count, count, size);
}

static void scan(void)
{
    ANY_FORM(Scan, Iscan, input(true, 0, count), in, count, WORD, op, WORLD);
    check_reduced(0, count, rank + 1);
}

static void exscan(void)
{
    ANY_FORM(Exscan, Iexscan, input(true, 0, count), in, count, WORD, op, WORLD);
    check_reduced(0, rank ? count : 0, rank);
}

/* The buffers have `blocks` times `count` words. */
static void try_once(void (*kind)(void), int blocks)
{
    root = random_below(size);
    in_place = random_below(3) == 0;
    op = random_below(2) ? MPI_SUM : composition;
    for (int i = 0; i < size; i++) {
        counts[i] = random_below(4) ? random_below(count + 1) : 0;
        starts[i] = (size - 1 - i) * count;
    }
    for (int i = 0; i < blocks * count; i++)
        out[i] = value(rank, i);
    in[(size_t)blocks * (size_t)count] = 42;
    kind();
    CHECK_EQUAL(in[(size_t)blocks * (size_t)count], 42);
}

static void try_every_kind(void)
{
    static void (*const kinds[])(void) = {bcast,     gather,     gatherv,   scatter,        scatterv,
                                          allgather, allgatherv, alltoall,  alltoallv,      alltoallw,
                                          barrier,   reduce,     allreduce, reduce_scatter, reduce_scatter_block,
                                          scan,      exscan};
    enum { KINDS = sizeof kinds / sizeof *kinds };
    out = scratch((size_t)size * MOST, sizeof *out);
    in = scratch((size_t)size * MOST + 1, sizeof *in);
    MPI_Op_create(compose_all, false, &composition);
    bool is_large = size > 16;
    for (round_number = 0; round_number < (is_large ? 4 : 16) * KINDS; round_number++) {
        count = random_below(((is_large ? MOST * 4 / size : MOST) >> random_below(5) * 3) + 1);
        try_once(kinds[round_number % KINDS], size);
    }
    MPI_Op_free(&composition);
}

TEST(follow_the_model, .ranks = "1 2 3 4 7", .spinning_ranks = "4 7", .settings = EVERY_ALGORITHM)
{
    try_every_kind();
}

/* Forcing even a default algorithm makes a rank use schedules. With no budget, every send waits for its receive. */
TEST(ranks_with_and_without_schedules, .ranks = "3 6", .btls = "sm", .starts_itself = true,
     .settings = "; pml_ob1_eager_budget=0")
{
    const char *own_rank = getenv("OMPI_COMM_WORLD_RANK");
    CHECK(own_rank);
    if (strtol(own_rank, NULL, 10) % 3 == 1)
        setenv("OMPI_MCA_coll_tuned_gather_algorithm", "basic_linear", true);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    try_every_kind();
    MPI_Finalize();
}

TEST(long_reductions_in_segments, .ranks = "2 3 5", .btls = "sm", .settings = "coll=^sm")
{
    enum { WORDS_IN_MIB = 1 << 18, WORDS = 9 * WORDS_IN_MIB };
    static void (*const of_vectors[])(void) = {reduce, allreduce, scan, exscan};
    out = scratch(2 * WORDS, sizeof *out);
    in = scratch(2 * WORDS + 1, sizeof *in);
    MPI_Op_create(compose_all, false, &composition);
    for (round_number = 0; round_number < 8; round_number++) {
        count = WORDS - random_below(WORDS_IN_MIB);
        try_once(of_vectors[round_number % 4], 1);
        count = 3 * WORDS_IN_MIB + random_below(WORDS_IN_MIB / 2);
        try_once(round_number % 4 ? reduce_scatter : reduce_scatter_block, size);
    }
    MPI_Op_free(&composition);
}

/* The lengths lie on both sides of the change to the chain. With no budget, each segment waits for its receive. */
TEST(scans_along_a_pipelined_chain, .ranks = "3 9", .btls = "sm", .settings = "; pml_ob1_eager_budget=0")
{
    enum { WORDS = 1 << 17 };
    out = scratch(WORDS, sizeof *out);
    in = scratch(WORDS + 1, sizeof *in);
    MPI_Op_create(compose_all, false, &composition);
    for (round_number = 0; round_number < 48; round_number++) {
        count = 1 + random_below(WORDS >> random_below(3) * 2);
        try_once(round_number % 2 ? scan : exscan, 1);
    }
    MPI_Op_free(&composition);
}

/* Blocks end in different rounds, and the longest lie on both sides of the limit for shared memory. */
TEST(uneven_blocks_through_shared_memory, .ranks = "9", .spinning_ranks = "10", .btls = "sm",
     .settings = "coll_sm_threshold=0; coll_sm_threshold=0 coll_sm_max_communicators=0")
{
    enum { WORDS = 90000 };
    out = scratch((size_t)size * WORDS, sizeof *out);
    in = scratch((size_t)size * WORDS + 1, sizeof *in);
    for (round_number = 0; round_number < 64; round_number++) {
        count = WORDS >> random_below(8) * 2;
        try_once(allgatherv, size);
    }
}

/* These share coll/sm's scratch buffers, where one rank may write for the next call while another still reads. */
TEST(exchanges_and_sums_in_quick_succession, .ranks = "2 3 5", .spinning_ranks = "4 5", .btls = "sm",
     .settings = "coll_sm_threshold=0; coll_sm_threshold=0 coll_sm_flat_ranks=1")
{
    enum { LONGEST = 70000 };
    int *mine = scratch((size_t)size * LONGEST, sizeof(int)), *got = scratch((size_t)size * LONGEST, sizeof(int));
    for (int round = 0; round < 400; round++) {
        int length = 1 + random_below(LONGEST >> random_below(5) * 3), kind = random_below(4), to = random_below(size);
        for (int i = 0; i < size * length; i++)
            mine[i] = round + 7 * i + 1000 * rank;
        if (kind < 2)
            (kind ? MPI_Alltoall : MPI_Allgather)(mine, length, MPI_INT, got, length, MPI_INT, WORLD);
        else if (kind == 2)
            MPI_Allreduce(mine, got, size * length, MPI_INT, MPI_SUM, WORLD);
        else
            MPI_Reduce(mine, got, size * length, MPI_INT, MPI_SUM, to, WORLD);
        for (int i = 0; i < size * length && (kind < 3 || rank == to); i++)
            CHECK_EQUAL(got[i], kind < 2 ? round + 7 * (kind * rank * length + i % length) + 1000 * (i / length)
                                         : size * (round + 7 * i) + 500 * size * (size - 1));
    }
}

/* The sum as the manual defines it: of the first ranks two by two, and then of neighbours. */
static double sum_by_tree(double *terms, int length)
{
    int leaves = 1;
    while (2 * leaves <= length)
        leaves *= 2;
    for (int leaf = 0, at = 0; leaf < leaves; leaf++) {
        terms[leaf] = terms[at++];
        if (leaf < length - leaves)
            terms[leaf] += terms[at++];
    }
    for (; leaves > 1; leaves /= 2)
        for (int i = 0; i < leaves; i += 2)
            terms[i / 2] = terms[i] + terms[i + 1];
    return terms[0];
}

static double term(int of_rank, int trial)
{
    return 1.0 / (3 + of_rank + trial) * ((of_rank + trial) % 3 ? -1e9 : 1.3e9);
}

/* `hosts` gives each rank's; the hosts' sums are added in the order of their first ranks. */
static void check_sums(const int *hosts)
{
    enum { LONG = 20000 };
    double *mine = scratch(LONG, sizeof(double)), *sums = scratch(LONG, sizeof(double));
    for (int trial = 0, length = 1; trial<15; trial++, length = length * 11> LONG ? 1 : length * 11) {
        double partial[RANKS_MAX], terms[RANKS_MAX];
        int host_count = 0;
        for (int host = 0; host < size; host++) {
            int members = 0;
            for (int r = 0; r < size; r++)
                if (hosts[r] == host)
                    terms[members++] = term(r, trial);
            if (members)
                partial[host_count++] = sum_by_tree(terms, members);
        }
        double wanted = sum_by_tree(partial, host_count);
        for (int i = 0; i < LONG; i++)
            mine[i] = term(rank, trial);
        ANY_FORM(Allreduce, Iallreduce, mine, sums, length, MPI_DOUBLE, MPI_SUM, WORLD);
        CHECK(sums[0] == wanted && sums[length - 1] == wanted);
        sums[0] = sums[length - 1] = 0;
        ANY_FORM(Reduce, Ireduce, mine, sums, length, MPI_DOUBLE, MPI_SUM, trial % size, WORLD);
        CHECK(rank != trial % size || (sums[0] == wanted && sums[length - 1] == wanted));
    }
}

/* The lengths lie around those at which the data is cut into fragments, segments and chunks. */
static void check_long_data(void)
{
    enum { CHUNK = (1 << 20) / sizeof(uint32_t), LONGEST = CHUNK + 5000 };
    uint32_t *data = scratch(2, LONGEST * sizeof *data), *all = scratch(3, LONGEST * sizeof *all);
    MPI_Datatype every_other;
    MPI_Type_create_resized(WORD, 0, 2 * sizeof *data, &every_other);
    MPI_Type_commit(&every_other);
    for (round_number = 0; round_number < 4; round_number++) {
        int length = (int[]){LONGEST, CHUNK, 16384, 40000}[round_number], step = 1 + (rank + round_number) % 2;
        MPI_Datatype type = step == 2 ? every_other : WORD;
        root = random_below(size);
        for (int i = 0; i < length; i++)
            data[(size_t)i * (size_t)step] = value(rank, i);
        ANY_FORM(Bcast, Ibcast, data, length, type, root, WORLD);
        for (int i = 0; i < length; i++)
            CHECK_EQUAL(data[(size_t)i * (size_t)step], value(root, i));

        /* Only three ranks have a long block, which keeps this quick among many. */
        memset(counts, 0, sizeof counts);
        for (int i = 0; i < 3; i++) {
            int owner = random_below(size);
            counts[owner] = length;
            starts[owner] = i * length;
        }
        for (int i = 0; i < length; i++)
            data[(size_t)i * (size_t)step] = value(rank, i);
        ANY_FORM(Gatherv, Igatherv, data, counts[rank], type, all, counts, starts, WORD, root, WORLD);
        memset(data, 0, 2 * LONGEST * sizeof *data);
        ANY_FORM(Scatterv, Iscatterv, all, counts, starts, WORD, data, counts[rank], type, root, WORLD);
        for (int i = 0; i < counts[rank]; i++)
            CHECK_EQUAL(data[(size_t)i * (size_t)step], value(rank, i));
    }
    MPI_Type_free(&every_other);
}

/* Nonblocking calls pile up, blocking ones come between them, and each rank starts persistent ones in its own order. */
static void check_overlapping_calls(void)
{
    enum { CALLS = 6, LONGEST = 9000 };
    int *mine = scratch(LONGEST, sizeof(int)), *sums = scratch(2, CALLS * sizeof(int[LONGEST])), sum;
    MPI_Request requests[2 * CALLS];
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; i < CALLS; i++)
        MPI_Allreduce_init(mine, sums + (size_t)i * LONGEST, i % 2 ? LONGEST : 1 + i, MPI_INT, MPI_SUM, comm,
                           MPI_INFO_NULL, &requests[i]);

    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < LONGEST; i++)
            mine[i] = rank + round;
        for (int i = 0; i < CALLS; i++) {
            MPI_Start(&requests[(i + rank) % CALLS]);
            MPI_Iallreduce(mine, sums + (size_t)(CALLS + i) * LONGEST, i % 2 ? LONGEST : 1 + i, MPI_INT, MPI_SUM, comm,
                           &requests[CALLS + i]);
            if (i == round) {
                MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
                CHECK_EQUAL(sum, size * (size - 1) / 2);
                MPI_Scan(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
                CHECK_EQUAL(sum, rank * (rank + 1) / 2);
            }

            /* Only some ranks have finished the earlier calls when the blocking ones come. */
            if (i + 1 == round && rank % 2)
                for (int earlier = 0; earlier <= i; earlier++)
                    MPI_Wait(&requests[CALLS + earlier], MPI_STATUS_IGNORE);
        }
        for (int i = 0; i < 2 * CALLS; i++) {
            int call = rank % 2 ? i : 2 * CALLS - 1 - i;
            MPI_Wait(&requests[call], MPI_STATUS_IGNORE);
            CHECK_EQUAL(sums[call * LONGEST + (call % 2 ? LONGEST - 1 : call % CALLS)],
                        size * (size - 1) / 2 + size * round);
        }
    }
    for (int i = 0; i < CALLS; i++)
        MPI_Request_free(&requests[i]);
    MPI_Comm_free(&comm);
}

TEST(long_and_overlapping_calls, .ranks = "2 5", .spinning_ranks = "4 11", .btls = "sm",
     .settings = "coll_sm_threshold=0; coll_sm_threshold=3 coll_sm_max_communicators=4 shmem_open_through_proc=false")
{
    check_long_data();
    check_overlapping_calls();
}

static int count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[1024];
    int shared = 0;
    while (fgets(line, sizeof line, maps))
        shared += strstr(line, " rw-s ") != NULL;
    fclose(maps);
    return shared;
}

/* A rank may free its communicator, and make the next, while another still reads the last round of the first. */
TEST(communicators_share_segments, .ranks = "2 5", .spinning_ranks = "4 10", .btls = "sm",
     .settings = "coll_sm_threshold=0 btl_sm_fbox_max=0")
{
    enum { LIVE = 48 };
    MPI_Comm comms[LIVE];
    int everyone[RANKS_MAX] = {0}, sum;
    for (int i = 0; i < size; i++)
        MPI_Gather(&rank, 1, MPI_INT, everyone, 1, MPI_INT, i, WORLD);
    MPI_Barrier(WORLD);
    int before = count_mappings();
    for (int i = 0; i < 5 * LIVE; i++) {
        if (i >= LIVE)
            MPI_Comm_free(&comms[i % LIVE]);
        MPI_Comm_dup(WORLD, &comms[i % LIVE]);
        for (int round = 0; round <= i % 5; round++) {
            MPI_Allreduce(&i, &sum, 1, MPI_INT, MPI_SUM, comms[i % LIVE]);
            CHECK_EQUAL(sum, size * i);
        }
    }
    CHECK(count_mappings() > before && count_mappings() <= before + 8 + size);
    for (int i = 0; i < LIVE; i++)
        MPI_Comm_free(&comms[i]);
}

TEST(a_mismatch_fails_on_every_rank, .ranks = "3", .spinning_ranks = "4 12", .btls = "sm",
     .settings = "coll_sm_threshold=0")
{
    int mine[3] = {1, 1, 1}, sums[3];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Barrier(WORLD);
    for (int odd = 0; odd < size; odd++) {
        CHECK_ERROR(MPI_Allreduce(mine, sums, rank == odd ? 3 : 2, MPI_INT, MPI_SUM, WORLD), MPI_ERR_TRUNCATE);
        CHECK_ERROR(MPI_Allreduce(mine, sums, 1, MPI_INT, MPI_SUM, WORLD), MPI_SUCCESS);
        CHECK_EQUAL(sums[0], size);
    }
}

TEST(counts_that_differ_fail_even_with_one_sum, .ranks = "9", .spinning_ranks = "9", .btls = "sm",
     .settings = "coll_sm_threshold=0")
{
    int mine[4] = {0}, all[3 * RANKS_MAX];
    for (int i = 0; i < size; i++) {
        counts[i] = 2;
        starts[i] = 3 * i;
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Allgatherv(mine, rank == 4 ? 4 : 2, MPI_INT, all, counts, starts, MPI_INT, WORLD),
                rank == 4 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);

    if (rank == 4) {
        counts[0] = 1;
        counts[1] = 3;
    }
    CHECK_ERROR(MPI_Allgatherv(mine, 2, MPI_INT, all, counts, starts, MPI_INT, WORLD), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Barrier(WORLD), MPI_SUCCESS);
}

/* commands/networks.py and commands/full_nodes.py run this on several hosts, and with each algorithm forced. */
TEST(hosts_are_summed_first, .ranks = "6", .spinning_ranks = "6", .btls = "sm", .settings = "coll_sm_threshold=0")
{
    MPI_Comm host;
    int first = rank, hosts[RANKS_MAX];
    const char *selection = getenv("OMPI_MCA_coll");
    const char *slurm_node = getenv("SLURM_NODEID"); /* the nodes of a test's Slurm have one host name */
    if (slurm_node)
        MPI_Comm_split(WORLD, atoi(slurm_node), 0, &host);
    else
        MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Bcast(&first, 1, MPI_INT, 0, host);
    MPI_Comm_free(&host);
    first = selection && !strcmp(selection, "tuned") ? 0 : first;
    MPI_Allgather(&first, 1, MPI_INT, hosts, 1, MPI_INT, WORLD);
    check_sums(hosts);
    try_every_kind();
    if (getenv("TEST_LONG_CALLS")) {
        check_long_data();
        check_overlapping_calls();
    }
}

TEST(a_sum_has_the_same_bits_by_every_algorithm, .ranks = "3 6", .spinning_ranks = "6",
     .settings = "coll_sm_threshold=0")
{
    check_sums((int[RANKS_MAX]){0});
}

TEST(kernels_agree_with_plain_loops, .ranks = "1", .btls = "self",
     .settings = "; opal_vector_instructions=avx2; opal_vector_instructions=portable")
{
#define TRY(type, handle, operation, formula)                                                                          \
    for (int length = 0; length < 150; length += 7) {                                                                  \
        type left[150], right[150], wanted[150];                                                                       \
        for (int i = 0; i < length; i++) {                                                                             \
            type a = left[i] = (type)random_between(-90, 90), b = right[i] = (type)random_between(-90, 90);            \
            wanted[i] = (type)(formula);                                                                               \
        }                                                                                                              \
        MPI_Reduce_local(left, right, length, handle, operation);                                                      \
        CHECK(!memcmp(right, wanted, (size_t)length * sizeof(type)));                                                  \
    }
#define TRY_NUMBER(type, handle)                                                                                       \
    TRY(type, handle, MPI_SUM, a + b)                                                                                  \
    TRY(type, handle, MPI_PROD, b *a)                                                                                  \
    TRY(type, handle, MPI_MIN, a < b ? a : b)                                                                          \
    TRY(type, handle, MPI_MAX, a > b ? a : b)
    TRY_NUMBER(int8_t, MPI_INT8_T)
    TRY_NUMBER(uint8_t, MPI_UINT8_T)
    TRY_NUMBER(uint8_t, MPI_BYTE)
    TRY_NUMBER(uint8_t, MPI_CHARACTER)
    TRY(uint8_t, MPI_BYTE, MPI_LOR, a || b)
    TRY_NUMBER(short, MPI_SHORT)
    TRY_NUMBER(unsigned, MPI_UNSIGNED)
    TRY_NUMBER(long, MPI_LONG)
    TRY_NUMBER(float, MPI_FLOAT)
    TRY_NUMBER(double, MPI_DOUBLE)
    TRY(int, MPI_INT, MPI_BXOR, a ^ b)
    TRY(int, MPI_INT, MPI_LXOR, !a != !b)
    TRY(short, MPI_SHORT, MPI_LAND, a &&b)
}

static void compose_spread_words(void *left, void *right, count_t *length, MPI_Datatype *type)
{
    MPI_Aint lower, extent;
    MPI_Type_get_extent(*type, &lower, &extent);
    for (int i = 0; i < *length; i++) {
        uint32_t *word = (uint32_t *)((char *)right + i * extent);
        *word = compose(*(uint32_t *)((char *)left + i * extent), *word);
    }
}

/* Odd ranks spread their items so widely that they plan the call which even ranks run at once. */
TEST(short_allreduces_keep_order_and_gaps, .ranks = "2 3 6", .spinning_ranks = "4 8", .btls = "sm",
     .settings = "coll_sm_threshold=0; coll_sm_threshold=0 coll_sm_max_communicators=0")
{
    enum { GAP = 42, WIDE = 300, ITEMS_MAX = 14 };
    int stride = rank % 2 ? WIDE : 2;
    MPI_Datatype spread;
    MPI_Type_create_resized(WORD, 0, stride * (MPI_Aint)sizeof(uint32_t), &spread);
    MPI_Type_commit(&spread);
    MPI_Op_create(compose_spread_words, false, &composition);
    uint32_t *words = scratch((size_t)WIDE * ITEMS_MAX, sizeof *words);

    for (round_number = 0; round_number < 40; round_number++) {
        count = random_between(1, ITEMS_MAX);
        for (int i = 0; i < count * stride; i++)
            words[i] = i % stride ? GAP : value(rank, i / stride);
        MPI_Allreduce(MPI_IN_PLACE, words, count, spread, composition, WORLD);
        for (int i = 0; i < count * stride; i++) {
            uint32_t wanted = i % stride ? GAP : value(0, i / stride);
            for (int from = 1; from < size && i % stride == 0; from++)
                wanted = compose(wanted, value(from, i / stride));
            CHECK_EQUAL(words[i], wanted);
        }

        struct {
            double value;
            int rank, gap;
        } own = {rank >= round_number % size, rank, 0}, best = {0, 0, GAP};
        MPI_Allreduce(&own, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
        CHECK(best.value == 1 && best.rank == round_number % size && best.gap == GAP);
    }
    MPI_Op_free(&composition);
    MPI_Type_free(&spread);
}

/* The standard forbids this, but other MPIs allow it, and mpi4py's substitute for MPIX_Comm_iagree does it. */
TEST(nonblocking_calls_need_no_order_with_blocking_ones, .ranks = "3", .settings = "; coll_sm_flat_ranks=1",
     .spinning_ranks = "4")
{
    for (int round = 0; round < 40; round++) {
        MPI_Request request;
        int sum = -1, most = -1;
        if (rank == round % size)
            MPI_Iallreduce(&round, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
        MPI_Allreduce(&rank, &most, 1, MPI_INT, MPI_MAX, WORLD);
        if (rank != round % size)
            MPI_Iallreduce(&round, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(sum == round * size && most == size - 1);
    }
}

TEST(between_two_groups, .ranks = "2 5", .spinning_ranks = "5")
{
    MPI_Comm half, inter, merged;
    int side = rank % 2, sum, wanted = 0, merged_rank, got = rank;
    MPI_Comm_split(WORLD, side, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, !side, 9, &inter);
    for (int other = !side; other < size; other += 2)
        wanted += other;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, inter);
    CHECK_EQUAL(sum, wanted);
    MPI_Bcast(&got, 1, MPI_INT, side == 0 ? 0 : rank == 1 ? MPI_ROOT : MPI_PROC_NULL, inter);
    CHECK_EQUAL(got, side == 0 ? 1 : rank);
    MPI_Intercomm_merge(inter, !side, &merged);
    MPI_Comm_rank(merged, &merged_rank);
    CHECK_EQUAL(merged_rank, rank / 2 + (side ? 0 : size / 2));
    MPI_Comm_free(&merged);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

TEST(sixty_four_ranks, .ranks = "64", .spinning_ranks = "64", .btls = "sm")
{
    int ranks[64], got[64], sum;
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < size; i++)
            ranks[i] = rank * i + round;
        MPI_Alltoall(ranks, 1, MPI_INT, got, 1, MPI_INT, WORLD);
        CHECK(!memcmp(ranks, got, sizeof got));
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK_EQUAL(sum, 63 * 32);
    }
}

/* As the members of two jobs may. */
TEST(ranks_may_differ_on_whether_the_node_is_oversubscribed, .btls = "sm", .settings = "coll_sm_threshold=0",
     .starts_itself = true)
{
    enum { BLOCK = 300 << 10 };
    const char *own_rank = getenv("OMPI_COMM_WORLD_RANK");
    CHECK(own_rank);
    setenv("OMPI_MCA_orte_yield_when_idle", *own_rank == '0' ? "true" : "false", true);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    char *mine = scratch(BLOCK, 1), *all = scratch(BLOCK, 2);
    fill_pattern(mine, BLOCK, rank);
    MPI_Allgather(mine, BLOCK, MPI_BYTE, all, BLOCK, MPI_BYTE, WORLD);
    CHECK(has_pattern(all, BLOCK, 0) && has_pattern(all + BLOCK, BLOCK, 1));
    MPI_Finalize();
}

/* Their copies go past the caches, in whole lines. */
TEST(huge_blocks_at_odd_addresses, .ranks = "2", .btls = "sm")
{
    enum { BLOCK = (13 << 20) + 5 };
    char *mine = scratch(1, BLOCK + 1), *all = scratch(1, 2 * BLOCK + 4);
    for (int round = 0; round < 4; round++) { /* each way of the transport has its turn */
        fill_pattern(mine + 1, BLOCK, rank + round);
        MPI_Allgather(mine + 1, BLOCK, MPI_BYTE, all + 3, BLOCK, MPI_BYTE, MPI_COMM_WORLD);
        CHECK(has_pattern(all + 3, BLOCK, round) && has_pattern(all + 3 + BLOCK, BLOCK, round + 1));
        CHECK(!all[2] && !all[2 * BLOCK + 3]);
    }
}

TEST(no_items_match_items_of_no_size, .ranks = "3", .spinning_ranks = "4")
{
    MPI_Datatype empty;
    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_Type_commit(&empty);
    MPI_Datatype type = rank % 2 ? empty : MPI_INT;
    for (int round = 0; round < 30; round++) {
        int count = rank % 2 * 5, root = round % size, out = rank, in = -1;
        MPI_Bcast(&in, count, type, root, MPI_COMM_WORLD);
        MPI_Gather(&out, count, type, &in, 0, MPI_INT, root, MPI_COMM_WORLD);
        MPI_Scatter(&out, 3, empty, &in, count, type, root, MPI_COMM_WORLD);
        MPI_Allgather(&out, count, type, &in, count, type, MPI_COMM_WORLD);
        MPI_Alltoall(&out, count, type, &in, count, type, MPI_COMM_WORLD);
        CHECK_EQUAL(in, -1);
        MPI_Bcast(&out, 1, MPI_INT, root, MPI_COMM_WORLD);
        CHECK_EQUAL(out, root);
    }
    MPI_Type_free(&empty);
}
