/* Two or more ranks make the mistake that the argument names. A comment marks each line that a report must name. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size, data[8], more[8];
static MPI_Request request, other;

static void cycle(void)
{
    MPI_Recv(data, 1, MPI_INT, (rank + 1) % size, 5, WORLD, IGNORE); /* cycle */
}

static void finalized(void)
{
    if (rank == 0)
        MPI_Recv(data, 1, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, IGNORE); /* finalized */
}

static void elsewhere(void)
{
    if (rank == 0)
        MPI_Ssend(data, 1, MPI_INT, 1, 5, WORLD); /* elsewhere */
    MPI_Barrier(WORLD);                           /* elsewhere */
}

static void buffering(void)
{
    MPI_Send(data, 1, MPI_INT, rank ^ 1, 0, WORLD); /* buffering */
    MPI_Recv(more, 1, MPI_INT, rank ^ 1, 0, WORLD, IGNORE);
}

static void call(void)
{
    if (rank == 0)
        MPI_Barrier(WORLD); /* call */
    else
        MPI_Bcast(data, 1, MPI_INT, 0, WORLD); /* call */
}

static void root(void)
{
    MPI_Bcast(data, 1, MPI_INT, rank, WORLD); /* root */
}

static void operation(void)
{
    MPI_Iallreduce(data, more, 1, MPI_INT, rank ? MPI_SUM : MPI_MAX, WORLD, &request); /* operation */
    MPI_Wait(&request, IGNORE);
    MPI_Barrier(WORLD);
}

static void signature(void)
{
    MPI_Bcast(data, 2, rank ? MPI_FLOAT : MPI_INT, 0, WORLD); /* signature */
}

static void block(void)
{
    MPI_Datatype type = rank ? MPI_FLOAT : MPI_INT;
    MPI_Gatherv(data, 1, type, more, (int[]){1, 1}, (int[]){0, 1}, MPI_INT, 0, WORLD); /* block */
}

static void types(void)
{
    if (rank == 0)
        MPI_Send(data, 2, MPI_INT, 1, 0, WORLD); /* types */
    else
        MPI_Recv((void *)data, 1, MPI_DOUBLE, 0, 0, WORLD, IGNORE); /* types */
}

static void changed(void)
{
    MPI_Isend(data, 1, MPI_INT, rank ^ 1, 0, WORLD, &request); /* changed */
    data[0]++;
    MPI_Recv(more, 1, MPI_INT, rank ^ 1, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE); /* changed */
}

static void overlap(void)
{
    MPI_Irecv(data, 4, MPI_INT, rank ^ 1, 0, WORLD, &request);   /* overlap */
    MPI_Irecv(data + 3, 4, MPI_INT, rank ^ 1, 0, WORLD, &other); /* overlap */
    for (int i = 0; i < 2; i++)
        MPI_Send(more, 1, MPI_INT, rank ^ 1, 0, WORLD);
    MPI_Wait(&request, IGNORE);
    MPI_Wait(&other, IGNORE);
}

static void incomplete(void)
{
    MPI_Issend(data, 1, MPI_INT, rank ^ 1, 0, WORLD, &request); /* incomplete */
}

static void unreceived(void)
{
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 9, WORLD); /* unreceived */
    MPI_Barrier(WORLD);
}

static void unfreed(void)
{
    MPI_Comm_dup(WORLD, &(MPI_Comm){0}); /* unfreed */
}

static void *send_late(void *unused)
{
    sleep(5);
    MPI_Send(more, 1, MPI_INT, 1, 0, WORLD);
    return unused;
}

/* Correct: all that waits, waits in the end for a thread that is only slow. */
static void slow(void)
{
    pthread_t thread;
    if (rank == 0)
        pthread_create(&thread, NULL, send_late, NULL);
    if (rank == 1)
        MPI_Recv(data, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    MPI_Barrier(WORLD);
    if (rank == 0)
        pthread_join(thread, NULL);
}

static void stall(void)
{
    if (rank == 1)
        MPI_Send(data, 2, MPI_INT, 2, 7, WORLD);
    MPI_Irecv(more, 1, MPI_INT, (rank + 1) % size, 8, WORLD, &request);
    puts("stalling");
    while (rank == 0)
        pause();
    MPI_Recv(data, 1, MPI_INT, 0, 5, WORLD, IGNORE); /* stall */
}

static void crash(void)
{
    *(volatile int *)(size_t)data[0] = 1; /* crash */
}

static void touch(void)
{
    MPI_Irecv(data, 2, MPI_INT, rank ^ 1, 0, WORLD, &request);
    MPI_Send(more, 2, MPI_INT, rank ^ 1, 0, WORLD);
    MPI_Barrier(WORLD);
    const int *volatile unseen = data; /* Clang does not check what it can see to be in bounds */
    more[0] = *unseen;                 /* touch */
    MPI_Wait(&request, IGNORE);
}

static void unset(void)
{
    int *some = malloc(2 * sizeof *some);
    some[0] = 1;
    MPI_Allreduce(some, data, 2, MPI_INT, MPI_BOR, WORLD); /* unset */
    free(some);
}

static void small(void)
{
    int *few = calloc(2, sizeof *few);
    MPI_Sendrecv(data, 1, MPI_INT, rank ^ 1, 0, few, 3, MPI_INT, rank ^ 1, 0, WORLD, IGNORE); /* small */
    free(few);
}

static void fetched(void)
{
    MPI_Win window;
    MPI_Win_create(more, sizeof more, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Get(data, 1, MPI_INT, rank ^ 1, 0, 1, MPI_INT, window);
    data[1] = *(volatile int *)data; /* fetched */
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void written(void)
{
    MPI_File file;
    int *nothing = malloc(sizeof *nothing);
    MPI_File_open(WORLD, "file", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at(file, rank * sizeof(int), (int *volatile){nothing}, 1, MPI_INT, IGNORE); /* written */
    MPI_File_close(&file);
    free(nothing);
}

/* Correct: the gaps are never set, and are used while the rest is pending; and a short message leaves the tail alone.
 */
static void gaps(void)
{
    enum { MANY = 40000 };
    MPI_Datatype evens;
    int *out = malloc(2 * sizeof(int) * MANY), *in = malloc(2 * sizeof(int) * MANY), tail[2] = {[1] = 3};
    MPI_Type_vector(MANY, 1, 2, MPI_INT, &evens);
    MPI_Type_commit(&evens);
    for (int i = 0; i < MANY; i++)
        out[2 * i] = i;
    MPI_Irecv(in, 1, evens, rank ^ 1, 0, WORLD, &request);
    MPI_Irecv(tail, 2, MPI_INT, rank ^ 1, 1, WORLD, &other);
    in[1] = 4;
    MPI_Send(out, 1, evens, rank ^ 1, 0, WORLD);
    MPI_Send(out, 1, MPI_INT, rank ^ 1, 1, WORLD);
    MPI_Wait(&request, IGNORE);
    MPI_Wait(&other, IGNORE);
    for (int i = 0; i < 2 * MANY; i++)
        in[i] = i % 2 ? 0 : in[i] + 4;
    for (int round = 0; round < 14; round++) /* by each of the ways of a long message */
        MPI_Sendrecv(in, 2 * MANY, MPI_INT, rank ^ 1, 0, out, 2 * MANY, MPI_INT, rank ^ 1, 0, WORLD, IGNORE);
    printf("%d %d\n", out[2 * MANY - 2] + out[2 * MANY - 1], tail[0] + tail[1]);
    MPI_Type_free(&evens);
    free(out);
    free(in);
}

/* Correct: a flush completes an access, even if its request is waited for later. */
static void flushed(void)
{
    MPI_Win window;
    MPI_Win_create(more, sizeof more, sizeof *more, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    MPI_Rput(data, 1, MPI_INT, rank ^ 1, 0, 1, MPI_INT, window, &request);
    MPI_Rget(data + 1, 1, MPI_INT, rank ^ 1, 1, 1, MPI_INT, window, &other);
    MPI_Win_flush(rank ^ 1, window);
    data[0] += data[1] + 1;
    MPI_Wait(&request, IGNORE);
    MPI_Wait(&other, IGNORE);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void unflushed(void)
{
    MPI_Win window;
    MPI_Win_create(more, sizeof more, sizeof *more, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    MPI_Rput(data, 1, MPI_INT, rank ^ 1, 0, 1, MPI_INT, window, &request); /* unflushed */
    data[0]++;
    MPI_Win_unlock_all(window); /* unflushed */
    MPI_Wait(&request, IGNORE);
    MPI_Win_free(&window);
}

/* Correct: rank 0 computes, while its file's thread waits for a rank that waits for rank 0. */
static void computes(void)
{
    MPI_File file;
    MPI_File_open(WORLD, "computes", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    if (rank == 1)
        MPI_Recv(more, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    MPI_File_iwrite_at_all(file, rank * sizeof(int), data, 1, MPI_INT, &request);
    if (rank == 0) {
        sleep(6);
        MPI_Send(more, 1, MPI_INT, 1, 0, WORLD);
    }
    MPI_Wait(&request, IGNORE);
    MPI_File_close(&file);
}

/* Correct: the file's thread fills a pending read's buffer, and as it waits, that of a pending receive. */
static void helped(void)
{
    MPI_File file;
    int back[2], row[500] = {0};
    MPI_File_open(WORLD, "helped", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_size(file, sizeof back);
    if (rank == 0) {
        MPI_Irecv(row, 500, MPI_INT, 1, 0, WORLD, &other);
        MPI_File_iread_at_all(file, 0, back, 2, MPI_INT, &request);
        fclose(fopen("helped.posted", "w"));
        usleep(500000);
        MPI_Wait(&other, IGNORE);
    } else {
        while (unlink("helped.posted") != 0)
            usleep(1000);
        MPI_Send(row, 500, MPI_INT, 0, 0, WORLD);
        MPI_File_iread_at_all(file, 0, back, 2, MPI_INT, &request);
    }
    MPI_Wait(&request, IGNORE);
    MPI_File_close(&file);
}

/* Correct: a type of Fortran's kinds may not be freed, and a refused call uses no buffer. */
static void harmless(void)
{
    MPI_File file;
    MPI_Type_create_f90_integer(9, &(MPI_Datatype){0});
    MPI_File_open(WORLD, "harmless", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    if (MPI_File_iwrite_all(file, NULL, 8, MPI_INT, &request) != MPI_ERR_BUFFER)
        MPI_Abort(WORLD, 3);
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
#define CASE(name)                                                                                                     \
    {                                                                                                                  \
#name, name                                                                                                    \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(cycle),      CASE(finalized),  CASE(elsewhere), CASE(buffering), CASE(call),    CASE(root),
                 CASE(operation),  CASE(signature),  CASE(block),     CASE(types),     CASE(changed), CASE(overlap),
                 CASE(incomplete), CASE(unreceived), CASE(unfreed),   CASE(slow),      CASE(stall),   CASE(crash),
                 CASE(touch),      CASE(unset),      CASE(small),     CASE(fetched),   CASE(written), CASE(gaps),
                 CASE(flushed),    CASE(unflushed),  CASE(computes),  CASE(helped),    CASE(harmless)};
    MPI_Init_thread(&argc, &argv, strcmp(argv[1], "slow") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        for (int word = 1; word < argc; word++)
            if (!strcmp(argv[word], cases[i].name))
                cases[i].run();
    return MPI_Finalize();
}
