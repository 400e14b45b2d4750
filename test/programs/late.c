/*
 * late PATTERN: a job of five ranks in which rank 3 sleeps in each step, and the others only wait for it, directly or
 * through each other. Further patterns try MPI_Pcontrol, threads, and the ways in which a job may end.
 */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SIZE = 5, SLOW = 3, STEPS = 4, SLEEP_US = 60000, LONG_BYTES = 1 << 18 };

static int rank;
static char out[LONG_BYTES], in[LONG_BYTES];
static MPI_Comm odd;
static MPI_Win window;

static void receive_from(int source)
{
    MPI_Recv(in, 1, MPI_CHAR, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void send_to(int dest)
{
    MPI_Ssend(out, 1, MPI_CHAR, dest, 0, MPI_COMM_WORLD);
}

/* Ranks 1, 3 and 4 send to rank 0, for which this returns true. It then has their requests. */
static int gather_requests(MPI_Request requests[3])
{
    static const int senders[] = {1, SLOW, 4};
    for (int i = 0; i < 3; i++) {
        if (rank == senders[i])
            send_to(0);
        if (rank == 0)
            MPI_Irecv(&in[i], 1, MPI_CHAR, senders[i], 0, MPI_COMM_WORLD, &requests[i]);
    }
    return rank == 0;
}

static void waitall(void)
{
    MPI_Request requests[3];
    if (gather_requests(requests))
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
}

static void waitany(void)
{
    MPI_Request requests[3];
    int index;
    for (int left = gather_requests(requests) ? 3 : 0; left; left--)
        MPI_Waitany(3, requests, &index, MPI_STATUS_IGNORE);
}

static void testall(void)
{
    MPI_Request requests[3];
    for (int done = !gather_requests(requests); !done;)
        MPI_Testall(3, requests, &done, MPI_STATUSES_IGNORE);
}

static void probe(void)
{
    if (rank == SLOW)
        send_to(0);
    for (int found = rank != 0; !found;)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    if (rank == 0)
        receive_from(MPI_ANY_SOURCE);
}

/* Rank 0's message from rank 1 is there at once, but its long one to the slow rank must wait. */
static void sendrecv(void)
{
    if (rank == 0)
        MPI_Sendrecv(out, LONG_BYTES, MPI_CHAR, SLOW, 0, in, 1, MPI_CHAR, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(out, 1, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    if (rank == SLOW)
        MPI_Recv(in, LONG_BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void chain(void)
{
    if (rank != SLOW)
        receive_from((rank + SIZE - 1) % SIZE);
    if (rank != SLOW - 1)
        send_to((rank + 1) % SIZE);
}

/* All ranks work, so those after the slow one are late too, but only because they have started late. */
static void ring(void)
{
    usleep(SLEEP_US / 2);
    MPI_Sendrecv(out, 1, MPI_CHAR, (rank + 1) % SIZE, 0, in, 1, MPI_CHAR, (rank + SIZE - 1) % SIZE, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

static void barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

static void ibarrier(void)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Rank 1 is the last to reach the broadcast, but only because it has waited for the slow rank in a smaller group. */
static void groups(void)
{
    if (rank % 2)
        MPI_Barrier(odd);
    MPI_Bcast(out, 1, MPI_CHAR, 1, MPI_COMM_WORLD);
}

static void fence(void)
{
    MPI_Win_fence(0, window);
}

static void pcontrol(void)
{
    barrier();
    MPI_Pcontrol(0);
    chain();
    usleep(SLEEP_US);
    MPI_Pcontrol(1);
    MPI_Pcontrol(7);
}

static void *receive_from_slow_rank(void *unused)
{
    receive_from(SLOW);
    return unused;
}

static void threads(void)
{
    pthread_t helpers[3];
    for (int i = 0; i < 3 && rank == SLOW; i++)
        send_to(0);
    for (int i = 0; i < 3 && rank == 0; i++)
        pthread_create(&helpers[i], NULL, receive_from_slow_rank, NULL);
    for (int i = 0; i < 3 && rank == 0; i++)
        pthread_join(helpers[i], NULL);
}

/* The slow rank ends the job, while the others wait for it. */
static void end_job(const char *how)
{
    if (rank != SLOW) {
        MPI_Send(out, 1, MPI_CHAR, SLOW, 0, MPI_COMM_WORLD);
        receive_from(SLOW);
    }
    for (int other = 1; other < SIZE; other++)
        receive_from(MPI_ANY_SOURCE);
    usleep(4 * SLEEP_US);

    if (!strcmp(how, "abort"))
        MPI_Abort(MPI_COMM_WORLD, 5);
    if (!strcmp(how, "exit"))
        exit(5);
    if (!strcmp(how, "crash"))
        raise(SIGSEGV);
    if (!strcmp(how, "save"))
        MPI_Pcontrol(2);
    if (!strcmp(how, "kill") || !strcmp(how, "save"))
        raise(SIGKILL);
    puts("hanging");
    fflush(stdout);
    pause();
    puts("interrupted");
    fflush(stdout);
}

#define PATTERN(name)                                                                                                  \
    {                                                                                                                  \
#name, name                                                                                                    \
    }

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*step)(void);
    } patterns[] = {PATTERN(waitall),  PATTERN(waitany), PATTERN(testall),  PATTERN(probe),  PATTERN(sendrecv),
                    PATTERN(chain),    PATTERN(barrier), PATTERN(ibarrier), PATTERN(groups), PATTERN(fence),
                    PATTERN(pcontrol), PATTERN(threads), PATTERN(ring)};
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!strcmp(argv[1], "end"))
        end_job(argv[2]);

    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &odd);
    MPI_Win_create(in, 1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        for (int step = 0; step < STEPS && !strcmp(argv[1], patterns[i].name); step++) {
            if (rank == SLOW)
                usleep(SLEEP_US);
            patterns[i].step();
        }
    }
    MPI_Win_free(&window);
    MPI_Comm_free(&odd);
    return MPI_Finalize();
}
