/*
 * Two ranks misuse threads, buffers, modes or topologies, in the functions that the arguments name. The first
 * argument is the thread level. A comment marks each line that a report must name.
 */
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, peer, data[8], more[8];
static MPI_Request request, other;

static void run_in_thread(void *(*body)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, body, NULL);
    pthread_join(thread, NULL);
}

static void *barrier(void *unused)
{
    MPI_Barrier(WORLD); /* thread */
    return unused;
}

/* This is correct from MPI_THREAD_SERIALIZED on. */
void thread(void)
{
    run_in_thread(barrier);
}

static void *ask_rank(void *unused)
{
    MPI_Comm_rank(WORLD, &rank); /* query */
    return unused;
}

void query(void)
{
    run_in_thread(ask_rank);
}

static void *finalize(void *unused)
{
    MPI_Finalize(); /* finalizer */
    return unused;
}

void finalizer(void)
{
    run_in_thread(finalize);
    exit(0);
}

/* The main thread's reduction calls this, which proves that two calls overlap without any reliance on timing. */
static void *(*meanwhile)(void *);
static void run_meanwhile(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)in, (void)inout, (void)count, (void)type;
    run_in_thread(meanwhile);
}

static void reduce_beside(void *(*body)(void *))
{
    MPI_Op op;
    meanwhile = body;
    MPI_Op_create(run_meanwhile, 1, &op);
    MPI_Allreduce(data, more, 1, MPI_INT, op, WORLD); /* unserialized concurrent */
    MPI_Op_free(&op);
}

static void *barrier_alone(void *unused)
{
    MPI_Barrier(MPI_COMM_SELF); /* unserialized */
    return unused;
}

/* This is correct under MPI_THREAD_MULTIPLE. */
void unserialized(void)
{
    reduce_beside(barrier_alone);
}

static void *begin_barrier(void *unused)
{
    MPI_Ibarrier(WORLD, &request); /* concurrent */
    return unused;
}

void concurrent(void)
{
    reduce_beside(begin_barrier);
}

/* Correct: a session has its own thread level. */
void session(void)
{
    MPI_Session own;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &own);
    run_in_thread(barrier);
    MPI_Session_finalize(&own);
}

void aliased(void)
{
    MPI_Allreduce(data, data + 1, 2, MPI_INT, MPI_BOR, WORLD); /* aliased */
}

void exchanged(void)
{
    MPI_Sendrecv(data, 1, MPI_INT, peer, 0, data, 1, MPI_INT, peer, 0, WORLD, IGNORE); /* exchanged */
}

void blocks(void)
{
    MPI_Gatherv(data, 2, MPI_INT, more, (int[]){2, 2}, (int[]){0, 1}, MPI_INT, 0, WORLD); /* blocks */
}

void folded(void)
{
    MPI_Datatype type;
    MPI_Type_create_hvector(2, 1, 3, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(data, 1, type, peer, 0, more, 1, type, peer, 0, WORLD, IGNORE); /* folded */
    MPI_Type_free(&type);
}

void packed(void)
{
    MPI_Pack(data, 2, MPI_INT, data, sizeof data, &(int){4}, WORLD); /* packed */
}

void forwarded(void)
{
    MPI_Irecv(data, 1, MPI_INT, peer, 0, WORLD, &request); /* forwarded */
    MPI_Isend(data, 1, MPI_INT, peer, 0, WORLD, &other);   /* forwarded */
    MPI_Wait(&request, IGNORE);
    MPI_Wait(&other, IGNORE);
}

void overtaken(void)
{
    MPI_Irecv(data, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request); /* overtaken */
    MPI_Ssend(more, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Allreduce(data, more, 1, MPI_INT, MPI_BOR, WORLD); /* overtaken */
    MPI_Wait(&request, IGNORE);
}

/* The answer cannot come before the question has left the buffer. */
void answered(void)
{
    if (rank == 0) {
        MPI_Irecv(data, 1, MPI_INT, peer, 0, WORLD, &request); /* answered */
        MPI_Send(data, 1, MPI_INT, peer, 0, WORLD);            /* answered */
        MPI_Wait(&request, IGNORE);
    } else {
        MPI_Recv(data, 1, MPI_INT, peer, 0, WORLD, IGNORE);
        MPI_Send(&rank, 1, MPI_INT, peer, 0, WORLD);
    }
}

void reused(void)
{
    MPI_Isend(data, 1, MPI_INT, peer, 0, WORLD, &request); /* reused */
    MPI_Recv(data, 1, MPI_INT, peer, 0, WORLD, IGNORE);    /* reused */
    MPI_Wait(&request, IGNORE);
}

/* Correct: buffers that interleave or touch, sends of the same data, and arguments that a rank does not use. */
void apart(void)
{
    MPI_Datatype evens;
    MPI_Type_vector(4, 1, 2, MPI_INT, &evens);
    MPI_Type_commit(&evens);
    MPI_Sendrecv(data, 1, evens, peer, 0, data + 1, 1, evens, peer, 0, WORLD, IGNORE);
    MPI_Type_free(&evens);

    MPI_Isend(data, 2, MPI_INT, peer, 0, WORLD, &request);
    MPI_Isend(data + 1, 1, MPI_INT, peer, 0, WORLD, &other);
    MPI_Allreduce(data, data + 2, 2, MPI_INT, MPI_BOR, WORLD);
    MPI_Recv(data + 2, 2, MPI_INT, peer, 0, WORLD, IGNORE);
    MPI_Recv(data + 2, 2, MPI_INT, peer, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
    MPI_Wait(&other, IGNORE);

    MPI_Reduce(rank ? data : MPI_IN_PLACE, data, 2, MPI_INT, MPI_BOR, 0, WORLD);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, data, 2, MPI_INT, WORLD);
    MPI_Sendrecv(data, 1, MPI_INT, MPI_PROC_NULL, 0, data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, IGNORE);
    MPI_Sendrecv(data, 0, MPI_INT, peer, 0, data, 1, MPI_INT, peer, 0, WORLD, IGNORE);
    MPI_Pack(data, 2, MPI_INT, data, sizeof data, &(int){8}, WORLD);
}

void before(void)
{
    MPI_Irecv(data, 2, MPI_INT, peer, 0, WORLD, &request); /* before */
    data[1]++;
    MPI_Barrier(WORLD);
    MPI_Send(more, 2, MPI_INT, peer, 0, WORLD);
    MPI_Wait(&request, IGNORE);
}

void after(void)
{
    MPI_Recv_init(data, 2, MPI_INT, peer, 0, WORLD, &request); /* after */
    MPI_Start(&request);
    MPI_Send(more, 2, MPI_INT, peer, 0, WORLD);
    MPI_Sendrecv(NULL, 0, MPI_INT, peer, 1, NULL, 0, MPI_INT, peer, 1, WORLD, IGNORE);
    data[1]++;
    MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);
}

void reduced(void)
{
    MPI_Iallreduce(data, more, 1, MPI_INT, MPI_BOR, MPI_COMM_SELF, &request); /* reduced */
    more[0]++;
    MPI_Wait(&request, IGNORE);
}

/* Correct: the buffers change only between the uses of persistent requests, the first of which is waited for early. */
void rounds(void)
{
    MPI_Request requests[3];
    MPI_Recv_init(data, 2, MPI_INT, peer, 0, WORLD, &requests[0]);
    MPI_Rsend_init(more, 2, MPI_INT, peer, 0, WORLD, &requests[1]);
    MPI_Allreduce_init(more, data + 2, 2, MPI_INT, MPI_BOR, WORLD, MPI_INFO_NULL, &requests[2]);
    for (int round = 0; round < 4; round++) {
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        data[0] = data[2] = -round;
        more[0] = round;
        MPI_Start(&requests[0]);
        MPI_Barrier(WORLD);
        MPI_Startall(2, &requests[1]);
        MPI_Barrier(WORLD);
    }
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 3; i++)
        MPI_Request_free(&requests[i]);
}

/* The receiver makes no MPI call between the send and its receive. */
void early(void)
{
    MPI_Barrier(WORLD);
    if (rank == 0) {
        while (unlink("outside") != 0)
            usleep(1000);
        MPI_Rsend(data, 1, MPI_INT, 1, 0, WORLD); /* early */
        fclose(fopen("sent", "w"));
    } else {
        fclose(fopen("outside", "w"));
        while (unlink("sent") != 0)
            usleep(1000);
        MPI_Recv(data, 1, MPI_INT, 0, 0, WORLD, IGNORE); /* early */
    }
}

void unstarted(void)
{
    MPI_Recv_init(data, 1, MPI_INT, peer, 0, WORLD, &request); /* unstarted */
    MPI_Wait(&request, IGNORE);                                /* unstarted */
    MPI_Request_free(&request);
}

void grid(void)
{
    MPI_Cart_create(WORLD, 2, (int[]){2, 1}, (int[]){rank, 0}, 0, &(MPI_Comm){0}); /* grid */
}

void graph(void)
{
    MPI_Graph_create(WORLD, 2, (int[]){1, 2}, (int[]){1, rank}, 0, &(MPI_Comm){0}); /* graph */
}

void edges(void)
{
    MPI_Comm comm;
    MPI_Info none = MPI_INFO_NULL;
    MPI_Dist_graph_create_adjacent(WORLD, rank, &peer, data, 1, &peer, data, none, 0, &comm); /* edges */
}

void oneway(void)
{
    MPI_Comm comm;
    MPI_Graph_create(WORLD, 2, (int[]){1, 1}, (int[]){1}, 0, &comm);
    MPI_Neighbor_allgather(data, 1, MPI_INT, more, 1, MPI_INT, comm); /* oneway */
    MPI_Barrier(WORLD);
}

void neighbours(void)
{
    MPI_Comm comm;
    MPI_Cart_create(WORLD, 1, (int[]){2}, (int[]){0}, 0, &comm);
    MPI_Neighbor_alltoall(data, 1, MPI_INT, more, 1, rank ? MPI_INT : MPI_FLOAT, comm); /* neighbours */
    MPI_Barrier(WORLD);
}

/* Correct: both neighbours are one rank, and what goes down differs from what goes up. Then edges that go one way. */
void ring(void)
{
    MPI_Comm comm;
    int places[] = {0, 4};
    MPI_Cart_create(WORLD, 1, (int[]){2}, (int[]){1 + rank}, 0, &comm);
    MPI_Neighbor_alltoallv(data, (int[]){1, 2}, places, MPI_INT, more, (int[]){2, 1}, places, MPI_INT, comm);
    MPI_Comm_free(&comm);

    int twice[] = {peer, peer};
    MPI_Dist_graph_create_adjacent(WORLD, 2 * rank, twice, places, 2 * peer, twice, places, MPI_INFO_NULL, 0, &comm);
    MPI_Ineighbor_allgather(data, 1 + rank, MPI_INT, more, 2 - rank, MPI_INT, comm, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    int level = MPI_THREAD_FUNNELED;
    if (!strcmp(argv[1], "serialized"))
        level = MPI_THREAD_SERIALIZED;
    if (!strcmp(argv[1], "multiple"))
        level = MPI_THREAD_MULTIPLE;

    MPI_Init_thread(&argc, &argv, level, &level);
    MPI_Comm_rank(WORLD, &rank);
    peer = 1 - rank;
    for (int i = 2; i < argc; i++)
        ((void (*)(void))dlsym(RTLD_DEFAULT, argv[i]))();
    return MPI_Finalize();
}
