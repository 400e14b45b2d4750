/* Rank 0 fails in the way that the argument names. A comment marks each line that the report must name. */
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { THREADS = 4, BYTES = 20000 };
static pthread_barrier_t together;

static void *fault(void *unused)
{
    pthread_barrier_wait(&together);
    *(volatile int *)0x1230 = 1; /* threads */
    return unused;
}

static int recurse(int depth)
{
    return depth < 0 ? 0 : recurse(depth + 1) + 1; /* overflow */
}

static void *call_and_overflow(void *unused)
{
    MPI_Barrier(MPI_COMM_SELF);
    recurse(0);
    return unused;
}

static void run_threads(int count, void *(*function)(void *))
{
    pthread_t thread;
    pthread_barrier_init(&together, NULL, THREADS);
    for (int i = 0; i < count; i++)
        pthread_create(&thread, NULL, function, NULL);
    pthread_join(thread, NULL);
}

/* malloc holds its lock when it notices this. */
static void free_twice(void)
{
    char *volatile block = malloc(BYTES);
    char *volatile next = malloc(BYTES);
    free(block);
    free(block); /* heap */
    free(next);
}

int main(int argc, char **argv)
{
    static char room[BYTES];
    const char *name = argv[1];
    int rank;
    if (!strcmp(name, "early"))
        MPI_Barrier(MPI_COMM_WORLD); /* early */
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    if (rank == 1) {
        MPI_Recv(room, BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (!strcmp(name, "error")) {
        MPI_Send(room, 1, MPI_CHAR, 99, 0, MPI_COMM_WORLD); /* error */
    } else if (!strcmp(name, "abort")) {
        MPI_Abort(MPI_COMM_WORLD, 7); /* abort */
    } else if (!strcmp(name, "send")) {
        char *forbidden = mmap(NULL, BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        MPI_Send(forbidden, BYTES, MPI_CHAR, 1, 0, MPI_COMM_WORLD); /* send */
    } else if (!strcmp(name, "pointer")) {
        (*(void (*volatile *)(void))room)(); /* pointer */
    } else if (!strcmp(name, "threads")) {
        run_threads(THREADS, fault);
    } else if (!strcmp(name, "thread_overflow")) {
        run_threads(1, call_and_overflow);
    } else if (!strcmp(name, "overflow")) {
        recurse(0);
    } else if (!strcmp(name, "heap")) {
        free_twice();
    }
    return MPI_Finalize();
}
