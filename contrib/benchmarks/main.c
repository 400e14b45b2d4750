/*
 * benchmark PROBE SCRATCH (CASE[,MANNER...] SIZE... | patterns)... prints `sample CASE BYTES MICROSECONDS DISTANCE`.
 * PROBE is a file of zeros, and SCRATCH the name for a file of its own. A single call may have these manners:
 *
 *   fresh         Each step takes the next part of a pool that outgrows the caches.
 *   rewritten     Each step first writes its data anew, as a solver does.
 *   nonblocking   A collective is started and then waited for.
 *   overlapped    Between the start and the wait, the rank sleeps for twice as long as the call takes. Only the time in
 *                 MPI counts. The sleep stands for computing on a machine that has a core to spare.
 */
#include "benchmark.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PASSES = 3, SAMPLES = 3, BATCH_US = 2000, SETTLING_US = 150000, PAGE = 4096, LINE = 64 };
enum { OVERLAPPED_MIN = 64 << 10 }; /* A shorter call takes much less time than the shortest sleep. */

int rank, size, bytes;
void *out, *in;
bool nonblocking;
const char *scratch_file;

static char *pool; /* Its first half is for sending, and its second for receiving. */
static atomic_long *shared_probe;
static double pause_us, paused_us;

typedef struct {
    const case_t *of_case;
    size_t span; /* Of one buffer. */
    long parts;  /* How many such buffers the steps go through. */
    bool rewrites;
    long steps;
    int operations; /* In each step. */
} run_t;

void expect(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "rank %d: %s is wrong, with %d bytes\n", rank, what, bytes);
        MPI_Abort(WORLD, 3);
    }
}

static double now_us(void)
{
    return MPI_Wtime() * 1e6;
}

void complete(int count, MPI_Request *requests)
{
    if (pause_us > 0) {
        double start = now_us();
        usleep((useconds_t)pause_us);
        paused_us += now_us() - start;
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

/* Microseconds that a cache line takes between two ranks. It changes as a virtual machine's cores move. */
static double distance(atomic_long *probe)
{
    enum { BURSTS = 3, TRIPS = 50, APART = 32 };
    static long turn;
    double best = 0;
    for (int burst = 0; size == 2 && burst < BURSTS; burst++) {
        double start = MPI_Wtime();
        for (int i = 0; i < TRIPS; i++) {
            turn++;
            if (rank == 0)
                atomic_store_explicit(probe, turn, memory_order_release);
            while (atomic_load(rank ? probe : probe + APART) < turn)
                continue;
            if (rank == 1)
                atomic_store_explicit(probe + APART, turn, memory_order_release);
        }
        double one_way = (MPI_Wtime() - start) * 1e6 / (2 * TRIPS);
        best = !burst || one_way < best ? one_way : best;
    }
    return best;
}

static void rewrite(size_t length)
{
    for (size_t i = 0; i < length; i += LINE)
        ((volatile char *)out)[i] = 1;
}

/* The slowest rank's microseconds for the run's steps. */
static double batch(run_t *run)
{
    static long part, step;
    MPI_Barrier(WORLD);
    paused_us = 0;
    double start = now_us();
    for (long i = 0; i < run->steps; i++) {
        part = part + 1 < run->parts ? part + 1 : 0;
        out = pool + (size_t)part * run->span;
        in = (char *)out + POOL_BYTES;
        if (run->rewrites)
            rewrite(run->span);
        run->operations = run->of_case->step(step);
        step++;
    }

    double time = now_us() - start - paused_us;
    MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return time;
}

/* A sample during which the cores have moved is dropped. */
static void take_sample(run_t *run, const char *label)
{
    double before = distance(shared_probe);
    double time = batch(run) / (double)run->steps / run->operations;
    double after = distance(shared_probe);
    if (rank == 0 && before <= 1.5 * after && after <= 1.5 * before)
        printf("sample %s %d %.4f %.4f\n", label, bytes, time, (before + after) / 2);
    fflush(stdout);
}

static void measure(const case_t *of_case, const char *label)
{
    size_t blocks = (size_t)(of_case->blocks ? of_case->blocks : size);
    run_t run = {.of_case = of_case,
                 .span = ((size_t)bytes * blocks + PAGE - 1) / PAGE * PAGE,
                 .parts = 1,
                 .rewrites = strstr(label, ",rewritten"),
                 .steps = size};
    if (run.span > POOL_BYTES)
        return;
    if (strstr(label, ",fresh") && run.span > 0)
        run.parts = (long)(POOL_BYTES / run.span);
    bool overlaps = strstr(label, ",overlapped");
    if (overlaps && bytes < OVERLAPPED_MIN)
        return;
    nonblocking = overlaps || strstr(label, ",nonblocking");

    /* A pattern may have left any bytes, and would take them for numbers. */
    out = pool;
    in = pool + POOL_BYTES;
    memset(out, of_case->bytes ? 0 : 1, run.span);
    memset(in, 0, run.span);
    if (of_case->set_up)
        of_case->set_up();

    pause_us = 0;
    double time = 0;

    /* The first passes make connections and touch pages, which can make a few steps look like enough. */
    for (int pass = 0; pass < PASSES; pass++) {
        time = batch(&run);
        while (time < BATCH_US) {
            run.steps *= 2;
            time = batch(&run);
        }
    }

    /* A library may take a while to notice that the program has changed its habits. */
    if (overlaps) {
        pause_us = 2 * time / (double)run.steps;
        for (int i = 0; i * 2 * time < SETTLING_US; i++)
            batch(&run);
    }
    for (int i = 0; i < SAMPLES; i++)
        take_sample(&run, label);

    if (of_case->tear_down)
        of_case->tear_down();
    if (!of_case->bytes && bytes >= (int)sizeof(int) && rank == 0 && run.parts == 1)
        expect(pool[POOL_BYTES] == 1, label);
}

static const case_t *find_call(const char *label)
{
    size_t length = strcspn(label, ",");
    for (const case_t *call = calls; call->name; call++)
        if (strlen(call->name) == length && strncmp(label, call->name, length) == 0)
            return call;
    return NULL;
}

static void follow_arguments(char **arguments)
{
    const char *label = "";
    for (; *arguments; arguments++) {
        char *end;
        bytes = (int)strtol(*arguments, &end, 10);
        if (strcmp(*arguments, "patterns") == 0) {
            for (const case_t *pattern = patterns; pattern->name; pattern++) {
                bytes = pattern->bytes;
                measure(pattern, pattern->name);
            }
        } else if (*end) {
            label = *arguments;
        } else if (find_call(label)) {
            measure(find_call(label), label);
        }
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    int file = argc > 3 ? open(argv[1], O_RDWR) : -1;
    shared_probe = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    pool = aligned_alloc(PAGE, 2 * (size_t)POOL_BYTES);
    if (shared_probe == MAP_FAILED || !pool || size < 2 || size > RANKS_MAX) {
        fprintf(stderr, "this needs 2 to %d ranks, 256 MiB for each, and the arguments that contrib/bench gives\n",
                RANKS_MAX);
        return MPI_Abort(WORLD, 2);
    }

    scratch_file = argv[2];
    memset(pool, 1, 2 * (size_t)POOL_BYTES);
    follow_arguments(argv + 3);
    free(pool);
    return MPI_Finalize();
}
