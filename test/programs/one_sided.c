/*
 * Three ranks make the one-sided mistakes that the arguments name, or use the correct patterns. A comment marks each
 * line that a report must name. Rank 1 is the usual target.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { TARGET = 1, CELLS = 16, FLAG = 8 };

static int rank, value = 1, result, *cells;
static volatile int sink;
static MPI_Win win;
static MPI_Request request;

#define PUT(cell) MPI_Put(&value, 1, MPI_INT, TARGET, cell, 1, MPI_INT, win)
#define GET(cell) MPI_Get(&result, 1, MPI_INT, TARGET, cell, 1, MPI_INT, win)
#define UPDATE(type, op) MPI_Accumulate((void *)&value, 1, type, TARGET, 0, 1, type, op, win)
#define FENCED(...) (MPI_Win_fence(0, win), __VA_ARGS__, MPI_Win_fence(0, win))
#define LOCKED(type, ...) (MPI_Win_lock(type, TARGET, 0, win), __VA_ARGS__, MPI_Win_unlock(TARGET, win))
#define SHARED(...) LOCKED(MPI_LOCK_SHARED, __VA_ARGS__)
#define ON(who, ...) (rank == (who) ? (void)(__VA_ARGS__) : (void)0)

static void tell(int from, int to)
{
    ON(from, MPI_Send(NULL, 0, MPI_INT, to, 0, WORLD));
    ON(to, MPI_Recv(NULL, 0, MPI_INT, from, 0, WORLD, IGNORE));
}

static MPI_Group group_of(int count, const int *ranks)
{
    MPI_Group all;
    MPI_Group group;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, count, ranks, &group);
    MPI_Group_free(&all);
    return group;
}

static void expose_to(int count, const int *origins)
{
    MPI_Group group = group_of(count, origins);
    MPI_Win_post(group, 0, win);
    MPI_Win_wait(win);
    MPI_Group_free(&group);
}

static int start(void)
{
    MPI_Group group = group_of(1, (int[]){TARGET});
    MPI_Win_start(group, 0, win);
    return MPI_Group_free(&group);
}

/* Races between calls. */

static void fence(void)
{
    MPI_Win_fence(0, win);
    ON(0, PUT(2)); /* fence */
    ON(2, GET(2)); /* fence */
    MPI_Win_fence(0, win);
}

static void pscw(void)
{
    ON(0, start(), PUT(0), MPI_Win_complete(win)); /* pscw */
    ON(2, start(), PUT(0), MPI_Win_complete(win)); /* pscw */
    ON(TARGET, expose_to(2, (int[]){0, 2}));
}

static void shared_locks(void)
{
    ON(0, SHARED(PUT(0))); /* shared_locks */
    ON(2, SHARED(GET(0))); /* shared_locks */
}

static void local_flush(void)
{
    MPI_Win_lock_all(0, win);
    ON(0, PUT(0), MPI_Win_flush_local(TARGET, win)); /* local_flush */
    tell(0, 2);
    ON(2, GET(0)); /* local_flush */
    MPI_Win_unlock_all(win);
}

static void put_request(void)
{
    MPI_Win_lock_all(0, win);
    ON(0, MPI_Rput(&value, 1, MPI_INT, TARGET, 0, 1, MPI_INT, win, &request)); /* put_request */
    ON(0, MPI_Wait(&request, IGNORE), GET(0));                                 /* put_request */
    MPI_Win_unlock_all(win);
}

/* A broadcast orders only the root before the others. */
static void broadcast(void)
{
    ON(0, SHARED(PUT(0))); /* broadcast */
    MPI_Bcast(&value, 1, MPI_INT, 2, WORLD);
    ON(2, SHARED(PUT(0))); /* broadcast */
}

static void origin(void)
{
    MPI_Win_fence(0, win);
    ON(0, GET(0));                                              /* origin */
    ON(0, MPI_Put(&result, 1, MPI_INT, 2, 0, 1, MPI_INT, win)); /* origin */
    MPI_Win_fence(0, win);
}

static void message(void)
{
    ON(0, SHARED(PUT(0)));                                /* message */
    ON(TARGET, MPI_Send(cells, 1, MPI_INT, 2, 0, WORLD)); /* message */
    ON(2, MPI_Recv(&result, 1, MPI_INT, TARGET, 0, WORLD, IGNORE));
}

static void elements(void)
{
    MPI_Win_fence(0, win);
    ON(0, UPDATE(MPI_INT, MPI_SUM));   /* elements */
    ON(2, UPDATE(MPI_FLOAT, MPI_SUM)); /* elements */
    MPI_Win_fence(0, win);
}

static void operations(void)
{
    MPI_Win_fence(0, win);
    ON(0, UPDATE(MPI_INT, MPI_SUM)); /* operations */
    ON(2, UPDATE(MPI_INT, MPI_MAX)); /* operations */
    MPI_Win_fence(0, win);
}

static void alignment(void)
{
    MPI_Datatype shifted;
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){2}, MPI_INT, &shifted);
    MPI_Type_commit(&shifted);
    MPI_Win_fence(0, win);
    ON(0, UPDATE(MPI_INT, MPI_SUM));                                                /* alignment */
    ON(2, MPI_Accumulate(&value, 1, MPI_INT, TARGET, 0, 1, shifted, MPI_SUM, win)); /* alignment */
    MPI_Win_fence(0, win);
    MPI_Type_free(&shifted);
}

/* Other mistakes. */

static void changed(void)
{
    FENCED(ON(0, GET(0), result++)); /* changed */
}

static void types(void)
{
    FENCED(ON(0, MPI_Put(&value, 1, MPI_INT, TARGET, 0, 1, MPI_FLOAT, win))); /* types */
}

static void assertion(void)
{
    MPI_Win_fence(0, win);
    ON(0, PUT(0));                          /* assertion */
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win); /* assertion */
}

static void overlap(void)
{
    static int memory[3];
    MPI_Win first;
    MPI_Win second;
    MPI_Win_create(memory, 2 * sizeof(int), 1, MPI_INFO_NULL, WORLD, &first);      /* overlap */
    MPI_Win_create(memory + 1, 2 * sizeof(int), 1, MPI_INFO_NULL, WORLD, &second); /* overlap */
    MPI_Win_free(&first);
    MPI_Win_free(&second);
}

static void unfenced(void)
{
    MPI_Win other;
    void *memory;
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, WORLD, &memory, &other);
    MPI_Win_fence(0, other);
    ON(0, MPI_Put(&value, 1, MPI_INT, TARGET, 0, 1, MPI_INT, other)); /* unfenced */
    MPI_Win_free(&other);                                             /* unfenced */
}

static void free_mem(void)
{
    MPI_Win other;
    void *memory;
    MPI_Alloc_mem(100, MPI_INFO_NULL, &memory);
    MPI_Win_create(memory, 100, 1, MPI_INFO_NULL, WORLD, &other); /* free_mem */
    MPI_Win_fence(0, other);
    ON(0, MPI_Get(&result, 1, MPI_INT, TARGET, 0, 1, MPI_INT, other)); /* free_mem */
    ON(TARGET, MPI_Free_mem(memory));                                  /* free_mem */
    MPI_Win_fence(0, other);
    MPI_Win_free(&other);
    if (rank != TARGET)
        MPI_Free_mem(memory);
}

/* It breaks MPI's rule, but does no harm. */
static void freed_when_idle(void)
{
    MPI_Win other;
    void *memory;
    MPI_Alloc_mem(100, MPI_INFO_NULL, &memory);
    MPI_Win_create(memory, 100, 1, MPI_INFO_NULL, WORLD, &other);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, other);
    MPI_Free_mem(memory);
    MPI_Win_free(&other);
}

static void freed(void)
{
    MPI_Win other;
    void *memory = malloc(100);
    MPI_Win_create(memory, 100, 1, MPI_INFO_NULL, WORLD, &other); /* freed */
    free(memory);
    MPI_Win_free(&other); /* freed */
}

static void create_on_stack(MPI_Win *other)
{
    int memory[CELLS];
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, WORLD, other); /* returned */
}

static void returned(void)
{
    MPI_Win other;
    create_on_stack(&other);
    MPI_Win_free(&other); /* returned */
}

/* Races with loads and stores. */

static void load_result(void)
{
    MPI_Win_fence(0, win);
    ON(0, GET(0));        /* load_result */
    ON(0, sink = result); /* load_result */
    MPI_Win_fence(0, win);
}

static void load_window(void)
{
    ON(0, SHARED(PUT(4)));       /* load_window */
    ON(TARGET, sink = cells[4]); /* load_window */
}

static void *store(void *unused)
{
    cells[12] = 1; /* other_thread */
    return unused;
}

/* Only the main thread takes part in the order that the message gives. */
static void other_thread(void)
{
    pthread_t thread;
    ON(TARGET, pthread_create(&thread, NULL, store, NULL));
    tell(TARGET, 0);
    ON(0, SHARED(GET(12))); /* other_thread */
    tell(0, TARGET);
    ON(TARGET, pthread_join(thread, NULL));
}

/* Correct patterns. */

static void by_synchronous_send(void)
{
    ON(0, MPI_Recv(NULL, 0, MPI_INT, 2, 0, WORLD, IGNORE));
    ON(2, MPI_Ssend(NULL, 0, MPI_INT, 0, 0, WORLD));
}

static void by_probe(void)
{
    ON(0, MPI_Send(NULL, 0, MPI_INT, 2, 1, WORLD));
    ON(2, MPI_Probe(0, 1, WORLD, IGNORE));
}

static void by_third_rank(void)
{
    tell(0, TARGET);
    tell(TARGET, 2);
}

/* After a few calls, a job without --check would use shared memory for them. */
static void by_barriers(void)
{
    MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, IGNORE);
}

static void by_flag(void)
{
    MPI_Win_lock_all(0, win);
    ON(0, MPI_Accumulate(&value, 1, MPI_INT, TARGET, FLAG, 1, MPI_INT, MPI_SUM, win));
    for (int flag = 0; rank == 2 && !flag; MPI_Win_flush(TARGET, win))
        MPI_Fetch_and_op(NULL, &flag, MPI_INT, TARGET, FLAG, MPI_NO_OP, win);
    MPI_Win_unlock_all(win);
}

static void order(void (*synchronize)(void))
{
    ON(0, SHARED(PUT(0)));
    synchronize();
    ON(2, SHARED(PUT(0)));
    MPI_Barrier(WORLD);
    ON(TARGET, cells[0]++);
    MPI_Barrier(WORLD);
}

static void ordered(void)
{
    order(by_synchronous_send);
    order(by_third_rank);
    order(by_flag);
    for (int i = 0; i < 40; i++)
        order(by_barriers);
    order(by_probe);
    ON(2, MPI_Recv(NULL, 0, MPI_INT, 0, 1, WORLD, IGNORE));
}

static void epochs(void)
{
    LOCKED(MPI_LOCK_EXCLUSIVE, rank == TARGET ? cells[0]++ : PUT(0));
    MPI_Win_lock_all(0, win);
    GET(0);
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);

    if (rank == TARGET) {
        expose_to(1, (int[]){2});
        cells[0]++;
        expose_to(1, (int[]){0});
    } else {
        start();
        PUT(0);
        MPI_Win_complete(win);
    }

    FENCED(UPDATE(MPI_INT, MPI_SUM), MPI_Fetch_and_op(NULL, &result, MPI_INT, TARGET, 0, MPI_NO_OP, win));
    FENCED(ON(0, UPDATE(MPI_INT, MPI_SUM), UPDATE(MPI_INT, MPI_REPLACE)));
    FENCED(ON(0, PUT(0)), ON(2, PUT(1)), ON(TARGET, cells[2]++));
}

static void buffers(void)
{
    MPI_Win_lock_all(0, win);
    ON(0, MPI_Rget(&result, 1, MPI_INT, TARGET, 0, 1, MPI_INT, win, &request), MPI_Wait(&request, IGNORE));
    ON(0, UPDATE(MPI_INT, MPI_SUM), MPI_Fetch_and_op(NULL, &result, MPI_INT, TARGET, 0, MPI_NO_OP, win));
    ON(0, MPI_Win_flush_local(TARGET, win));
    ON(0, result++, PUT(0), MPI_Win_flush(TARGET, win));
    tell(0, TARGET);

    /* The receiver of a message knows that the sender's buffer has been read. */
    ON(TARGET, MPI_Send(cells, 1, MPI_INT, 2, 0, WORLD));
    ON(2, MPI_Recv(&result, 1, MPI_INT, TARGET, 0, WORLD, IGNORE), PUT(0));
    MPI_Win_unlock_all(win);
}

static void *put_and_get(void *cell)
{
    for (int i = 0, got; i < 200; i++) {
        MPI_Request own;
        MPI_Put(&i, 1, MPI_INT, TARGET, (MPI_Aint)cell, 1, MPI_INT, win);
        MPI_Win_flush_all(win);
        MPI_Rget(&got, 1, MPI_INT, TARGET, (MPI_Aint)cell, 1, MPI_INT, win, &own);
        MPI_Wait(&own, IGNORE);
    }
    return NULL;
}

/* Each thread's flush also completes the accesses of the others. */
static void threads(void)
{
    pthread_t started[3];
    MPI_Win_lock_all(0, win);
    for (MPI_Aint i = 0; i < 3 && rank == 0; i++)
        pthread_create(&started[i], NULL, put_and_get, (void *)i);
    for (int i = 0; i < 3 && rank == 0; i++)
        pthread_join(started[i], NULL);
    MPI_Win_unlock_all(win);
}

/* There are more accesses than any of the checker's tables holds. */
static void many(void)
{
    for (int i = 0; i < 3000; i++)
        SHARED(PUT(rank));
    MPI_Win_fence(0, win);
    for (int i = 0; i < 3000; i++)
        GET(0);
    MPI_Win_fence(0, win);
}

int main(int argc, char **argv)
{
    // clang-format off
#define CASE(name) {#name, name}
    // clang-format on
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(fence),        CASE(pscw),     CASE(shared_locks),   CASE(local_flush), CASE(put_request),
                 CASE(broadcast),    CASE(origin),   CASE(message),        CASE(elements),    CASE(operations),
                 CASE(alignment),    CASE(changed),  CASE(types),          CASE(assertion),   CASE(overlap),
                 CASE(unfenced),     CASE(free_mem), CASE(freed),          CASE(returned),    CASE(load_result),
                 CASE(load_window),  CASE(ordered),  CASE(epochs),         CASE(buffers),     CASE(many),
                 CASE(other_thread), CASE(threads),  CASE(freed_when_idle)};
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(WORLD, &rank);
    MPI_Win_allocate(CELLS * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &cells, &win);
    memset(cells, 0, CELLS * sizeof(int));

    for (int word = 1; word < argc; word++) {
        MPI_Barrier(WORLD);
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
            if (!strcmp(argv[word], cases[i].name))
                cases[i].run();
    }
    MPI_Win_free(&win);
    return MPI_Finalize();
}
