/*
 * The program behind contrib/bench. sweep PROBE (CASE[,fresh] SIZE...)... prints `sample CASE BYTES MICROSECONDS
 * DISTANCE`. PROBE is a file of zeros. With `fresh`, each step takes the next part of a pool that outgrows the caches.
 */
#include <fcntl.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define WORLD MPI_COMM_WORLD
enum { POOL = 128 << 20, WINDOW = 16, SAMPLES = 3, BATCH_US = 2000, PAGE = 4096 };

static int rank, size, bytes;
static char *out, *in;

/* Each does one step and returns how many operations that was. A size is that of one rank's block. */
static int pingpong(long step)
{
    (void)step;
    for (int turn = 0; rank < 2 && turn < 2; turn++) {
        if (turn == rank)
            MPI_Send(out, bytes, MPI_BYTE, !rank, 0, WORLD);
        else
            MPI_Recv(in, bytes, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    }
    return 2;
}

static int stream(long step)
{
    (void)step;
    MPI_Request requests[2 * WINDOW];
    for (int i = 0; i < WINDOW; i++) {
        MPI_Irecv(in + (size_t)i * bytes, bytes, MPI_BYTE, (rank + size - 1) % size, 0, WORLD, &requests[i]);
        MPI_Isend(out + (size_t)i * bytes, bytes, MPI_BYTE, (rank + 1) % size, 0, WORLD, &requests[WINDOW + i]);
    }
    MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
    return WINDOW;
}

static int bcast(long step)
{
    int root = (int)(step % size);
    MPI_Bcast(rank == root ? out : in, bytes, MPI_BYTE, root, WORLD);
    return 1;
}

static int reduce(long step)
{
    MPI_Reduce(out, in, bytes / 4, MPI_INT, MPI_MAX, (int)(step % size), WORLD);
    return 1;
}

static int allreduce(long step)
{
    (void)step;
    MPI_Allreduce(out, in, bytes / 4, MPI_INT, MPI_MAX, WORLD);
    return 1;
}

static int gather(long step)
{
    MPI_Gather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, (int)(step % size), WORLD);
    return 1;
}

static int scatter(long step)
{
    MPI_Scatter(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, (int)(step % size), WORLD);
    return 1;
}

static int allgather(long step)
{
    (void)step;
    MPI_Allgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD);
    return 1;
}

static int alltoall(long step)
{
    (void)step;
    MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD);
    return 1;
}

typedef struct {
    const char *name;
    int (*step)(long step);
    int blocks; /* in a buffer; 0 means one for each rank */
} case_t;

static const case_t cases[] = {
    {"pingpong", pingpong, 1}, {"stream", stream, WINDOW},  {"bcast", bcast, 1},
    {"reduce", reduce, 1},     {"allreduce", allreduce, 1}, {"gather", gather, 0},
    {"scatter", scatter, 0},   {"allgather", allgather, 0}, {"alltoall", alltoall, 0},
};

/* Microseconds that a cache line takes between two ranks. It changes as a virtual machine's cores move. */
static double distance(atomic_long *probe)
{
    enum { BURSTS = 3, TRIPS = 50, APART = 32 };
    static long turn;
    double best = 0;
    for (int burst = 0; size == 2 && burst < BURSTS; burst++) {
        double start = MPI_Wtime();
        for (int i = 0; i < TRIPS; i++) {
            if (++turn && rank == 0)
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

/* The slowest rank's microseconds for the steps. */
static double batch(const case_t *c, char *pool, size_t span, long parts, long steps, int *operations)
{
    static long part;
    MPI_Barrier(WORLD);
    double time = MPI_Wtime();
    for (long step = 0; step < steps; step++) {
        part = part + 1 < parts ? part + 1 : 0;
        out = pool + (size_t)part * span;
        in = out + POOL;
        *operations = c->step(step);
    }
    time = (MPI_Wtime() - time) * 1e6;
    if (bytes >= 4 && rank == 0 && steps > size && parts == 1 && in[0] != 1) {
        fprintf(stderr, "%s of %d bytes gave a wrong result\n", c->name, bytes);
        MPI_Abort(WORLD, 3);
    }
    MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return time;
}

static void measure(const case_t *c, const char *label, char *pool, atomic_long *probe)
{
    size_t span = ((size_t)bytes * (size_t)(c->blocks ? c->blocks : size) + PAGE - 1) / PAGE * PAGE;
    if (span > POOL)
        return;
    long parts = strstr(label, ",fresh") && span ? (long)(POOL / span) : 1, steps = size;
    int operations = 1;
    pool[POOL] = 0;
    while (batch(c, pool, span, parts, steps, &operations) < BATCH_US)
        steps *= 2;
    for (int i = 0; i < SAMPLES; i++) {
        double before = distance(probe), time = batch(c, pool, span, parts, steps, &operations);
        double after = distance(probe);
        if (rank == 0 && before <= 1.5 * after && after <= 1.5 * before)
            printf("sample %s %d %.4f %.4f\n", label, bytes, time / (double)steps / operations, (before + after) / 2);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    int file = argc > 2 ? open(argv[1], O_RDWR) : -1;
    atomic_long *probe = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    char *pool = aligned_alloc(PAGE, 2 * (size_t)POOL);
    if (probe == MAP_FAILED || !pool || size < 2) {
        fprintf(stderr,
                "sweep needs two ranks or more, 256 MiB for each, and the arguments that contrib/bench gives\n");
        free(pool);
        return MPI_Abort(WORLD, 2);
    }
    memset(pool, 1, 2 * (size_t)POOL);
    const case_t *chosen = NULL;
    const char *label = NULL;
    for (int i = 2; i < argc; i++) {
        char *end;
        bytes = (int)strtol(argv[i], &end, 10);
        if (!*end && chosen)
            measure(chosen, label, pool, probe);
        for (size_t k = 0; *end && k < sizeof cases / sizeof *cases; k++)
            if (strcspn(argv[i], ",") == strlen(cases[k].name) &&
                !strncmp(argv[i], cases[k].name, strlen(cases[k].name)))
                chosen = &cases[k], label = argv[i];
        fflush(stdout);
    }
    free(pool);
    return MPI_Finalize();
}
