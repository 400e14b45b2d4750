/* Two ranks hang, or only seem to, in the way that the argument names. A comment marks each line for a report. */
#include <errno.h>
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, data, flag;
static MPI_Request request;
static MPI_Win window;
static pthread_t thread;
static sem_t semaphore;

/* The test ends a correct program by making this file. */
static int is_released(void)
{
    return access("released", F_OK) == 0;
}

static void *receive(void *unused)
{
    MPI_Recv(&data, 1, MPI_INT, !rank, 0, WORLD, IGNORE); /* parked */
    return unused;
}

static void *send_when_posted(void *unused)
{
    while (sem_wait(&semaphore) != 0)
        continue;
    MPI_Send(&flag, 1, MPI_INT, !rank, 0, WORLD);
    return unused;
}

/* Of the threads outside MPI, one waits as a pool's does, and one joins. */
static void parked(void)
{
    pthread_create(&thread, NULL, send_when_posted, NULL);
    pthread_create(&thread, NULL, receive, NULL);
    pthread_join(thread, NULL);
}

static void make_window(void)
{
    MPI_Win_allocate(sizeof data, 1, MPI_INFO_NULL, WORLD, &(void *){0}, &window);
}

static void locks(void)
{
    make_window();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    MPI_Barrier(WORLD);
    MPI_Win_lock(rank ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, !rank, 0, window); /* locks */
}

static void holder(void)
{
    make_window();
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Barrier(WORLD);
    if (rank == 1)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window); /* holder */
    MPI_Barrier(WORLD);                                 /* holder */
}

static void unposted(void)
{
    MPI_Group group;
    make_window();
    MPI_Win_get_group(window, &group);
    if (rank == 0) {
        MPI_Win_start(group, 0, window); /* unposted */
    } else {
        MPI_Win_post(group, MPI_MODE_NOCHECK, window);
        MPI_Win_wait(window); /* unposted */
    }
}

static void skipped(void)
{
    if (rank == 0) {
        MPI_Ibarrier(WORLD, &request);
        MPI_Wait(&request, IGNORE); /* skipped */
    }
}

/* The root's part ends without the other rank, so nothing hangs. */
static void unnoticed(void)
{
    if (rank == 0) {
        MPI_Ibcast(&data, 1, MPI_INT, 0, WORLD, &request); /* unnoticed */
        MPI_Wait(&request, IGNORE);
    }
}

/* The rest are correct. */

static void polls(void)
{
    if (rank == 0) {
        MPI_Irecv(&data, 1, MPI_INT, 1, 0, WORLD, &request);
        for (; !flag; usleep(1000))
            MPI_Test(&request, &flag, IGNORE); /* polls */
    } else {
        for (; !is_released(); usleep(600000))
            MPI_Iprobe(0, 0, WORLD, &flag, IGNORE); /* polls */
        MPI_Send(&data, 1, MPI_INT, 0, 0, WORLD);
    }
}

static void computes(void)
{
    while (rank == 0 && !is_released()) {
        for (volatile int i = 0; i < 3000000; i++)
            continue;
        MPI_Iprobe(1, 0, WORLD, &flag, IGNORE);
        usleep(10000);
    }
    MPI_Barrier(WORLD);
}

static void *send_when_released(void *unused)
{
    while (!is_released())
        usleep(100000); /* sleeper */
    MPI_Send(&flag, 1, MPI_INT, !rank, 0, WORLD);
    return unused;
}

static void sleeper(void)
{
    pthread_create(&thread, NULL, send_when_released, NULL);
    receive(NULL);
    pthread_join(thread, NULL);
}

static void post(int number)
{
    (void)number;
    sem_post(&semaphore);
}

static void signalled(void)
{
    signal(SIGUSR1, post);
    printf("%d\n", getpid());
    pthread_create(&thread, NULL, send_when_posted, NULL);
    receive(NULL);
    pthread_join(thread, NULL);
}

/* Rank 1 waits for a lock whose holder is only slow. */
static void slow_holder(void)
{
    make_window();
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Barrier(WORLD);
    if (rank == 1)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    while (!is_released())
        usleep(100000);
    MPI_Win_unlock(0, window);
    MPI_Win_free(&window);
}

/* The test stops rank 0 in its receive, and lets it go on when rank 1 has long been waiting for the reply. */
static void stopped(void)
{
    if (rank == 0) {
        printf("%d\n", getpid());
        receive(NULL);
    }
    while (rank == 1 && access("stopped", F_OK) != 0)
        usleep(100000);
    MPI_Send(&flag, 1, MPI_INT, !rank, 0, WORLD);
    if (rank == 1)
        receive(NULL);
}

static void count_signal(int number)
{
    (void)number;
    flag++;
}

static void doze(void)
{
    if (sleep(1000) != 0) /* dozes */
        MPI_Abort(WORLD, EINTR);
}

static void spin(void)
{
    /* clang-format off */
    while (!*(volatile int *)&flag) continue; /* spins */
    /* clang-format on */
    MPI_Abort(WORLD, EINTR);
}

/* Rank 0 sleeps and rank 1 computes. Each notices a signal, but SIGURG only where it sleeps. */
static void outside(void)
{
    for (int number = 1; number <= SIGRTMAX; number++)
        if (number != SIGTERM && number != SIGCONT && (number != SIGURG || rank == 0))
            signal(number, count_signal);
    puts("outside");
    if (rank == 0)
        doze(); /* dozes */
    else
        spin(); /* spins */
}

int main(int argc, char **argv)
{
    /* clang-format off */
#define CASE(name) {#name, name}
    /* clang-format on */
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(parked),    CASE(locks),       CASE(holder),   CASE(unposted), CASE(skipped),
                 CASE(unnoticed), CASE(polls),       CASE(computes), CASE(sleeper),  CASE(signalled),
                 CASE(stopped),   CASE(slow_holder), CASE(outside)};
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(WORLD, &rank);
    sem_init(&semaphore, 0, 0);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (!strcmp(argv[1], cases[i].name))
            cases[i].run();
    return MPI_Finalize();
}
