/* Long and failing collectives on the driver's test double. The same calls on host memory are the model. */
#include "double.h"

/* The odd count ends inside a piece and a fragment. A quarter of it is forwarded as more than one chunk. */
enum { SHORT = 6000, LONG = 1100001 };

typedef enum {
    BCAST,
    ALLREDUCE,
    ALLREDUCE_IN_PLACE,
    PERSISTENT_ALLREDUCE,
    REDUCE,
    REDUCE_SCATTER,
    SCAN,
    USER_ALLREDUCE,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL_IN_PLACE,
    GATHER,
    SCATTER,
    KINDS
} kind_t;

static float *input, *model, *output;
static MPI_Datatype every_other;
static MPI_Op user_op;

/* It does not commute. */
static void halve_and_add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(*type == every_other);
    for (size_t i = 0; i < 2 * (size_t)*count; i += 2)
        ((float *)inout)[i] += ((float *)in)[i] / 2;
}

/* The inputs' sum depends on the order of its terms. */
static void set_up(void)
{
    enter_device(0);
    leave_device();
    input = scratch(LONG, sizeof *input);
    model = scratch(LONG, sizeof *model);
    output = scratch(LONG, sizeof *output);
    for (int i = 0; i < LONG; i++)
        input[i] = (float)(i % 1009 + 1) / (float)(3 + 4 * rank) * ((i + rank) % 3 ? 1.0F : -4097.0F);

    MPI_Type_create_resized(MPI_FLOAT, 0, 2 * sizeof(float), &every_other);
    MPI_Type_commit(&every_other);
    MPI_Op_create(halve_and_add, false, &user_op);
    return_errors();
}

static void tear_down(void)
{
    CHECK_EQUAL(cuda_double.events, 0);
    MPI_Type_free(&every_other);
    MPI_Op_free(&user_op);
}

/* Returns the result of the second start. */
static int allreduce_twice(const float *in, float *out, int count, MPI_Comm comm)
{
    MPI_Request request;
    int rc = MPI_Allreduce_init(in, out, count, MPI_FLOAT, MPI_SUM, comm, MPI_INFO_NULL, &request);
    for (int start = 0; start < 2; start++) {
        MPI_Start(&request);
        rc = MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
    return rc;
}

/* The blocks lie in reverse order, with gaps between them. All are short enough for shared memory. */
static int gather_uneven_blocks(const float *in, float *out, int room, MPI_Comm comm)
{
    enum { RANKS_MAX = 16, LONGEST = 60000 };
    int counts[RANKS_MAX], starts[RANKS_MAX];
    CHECK(size <= RANKS_MAX);
    for (int i = 0; i < size; i++) {
        counts[i] = (room < LONGEST ? room : LONGEST) / (1 + i % 3);
        starts[i] = (size - 1 - i) * room;
    }
    return MPI_Allgatherv(in, counts[rank], MPI_FLOAT, out, counts, starts, MPI_FLOAT, comm);
}

/* Neither buffer has more than `count` floats. The odd ranks describe a broadcast's data by another datatype. */
static int call(kind_t kind, const float *in, float *out, int count, MPI_Comm comm)
{
    int block = count / size, root = 1;
    switch (kind) {
    case BCAST:
        return MPI_Bcast(out, count / 2, rank % 2 ? every_other : MPI_FLOAT, root, comm);
    case ALLREDUCE:
        return MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, comm);
    case ALLREDUCE_IN_PLACE:
        return MPI_Allreduce(MPI_IN_PLACE, out, count, MPI_FLOAT, MPI_SUM, comm);
    case PERSISTENT_ALLREDUCE:
        return allreduce_twice(in, out, count, comm);
    case REDUCE:
        return MPI_Reduce(in, out, count, MPI_FLOAT, MPI_SUM, root, comm);
    case REDUCE_SCATTER:
        return MPI_Reduce_scatter_block(in, out, block, MPI_FLOAT, MPI_SUM, comm);
    case SCAN:
        return MPI_Scan(in, out, count, MPI_FLOAT, MPI_SUM, comm);
    case USER_ALLREDUCE:
        return MPI_Allreduce(in, out, count / 2, every_other, user_op, comm);
    case ALLGATHER:
        return MPI_Allgather(in, block, MPI_FLOAT, out, block, MPI_FLOAT, comm);
    case ALLGATHERV:
        return gather_uneven_blocks(in, out, block, comm);
    case ALLTOALL_IN_PLACE:
        return MPI_Alltoall(MPI_IN_PLACE, 0, MPI_FLOAT, out, block, MPI_FLOAT, comm);
    case GATHER:
        return MPI_Gather(in, block, MPI_FLOAT, out, block, MPI_FLOAT, root, comm);
    default:
        return MPI_Scatter(in, block, MPI_FLOAT, out, block, MPI_FLOAT, root, comm);
    }
}

static void make_model(kind_t kind, int count)
{
    memcpy(model, input, (size_t)count * sizeof *input);
    CHECK_ERROR(call(kind, input, model, count, WORLD), MPI_SUCCESS);
}

/* The two bits of `sides` put the input and the output on the device. A call that succeeds must give the model. */
static int call_on_device(kind_t kind, int count, int sides, MPI_Comm comm)
{
    memcpy(output, input, (size_t)count * sizeof *input);
    int rc = call(kind, sides & 1 ? on_device(input) : input, sides & 2 ? on_device(output) : output, count, comm);
    if (rc == MPI_SUCCESS && memcmp(output, model, (size_t)count * sizeof *model) != 0)
        test_fail(__FILE__, __LINE__, "kind %d of %d floats is wrong with the sides %d", kind, count, sides);
    return rc;
}

TEST(long_calls_give_the_same_bits_in_any_memory)
{
    set_up();
    for (kind_t kind = 0; kind < KINDS; kind++) {
        make_model(kind, LONG);
        CHECK_ERROR(call_on_device(kind, LONG, 3, WORLD), MPI_SUCCESS);
        CHECK_ERROR(call_on_device(kind, LONG, (rank + (int)kind) % 4, WORLD), MPI_SUCCESS);
    }
    tear_down();
}

/* One rank's copies fail from some point on. The others have host memory, so they learn of that only from MPI. */
static void fail_and_recover(kind_t kind, int count, int failing_rank, long successes, MPI_Comm comm)
{
    long copies = cuda_double.copies;
    if (rank == failing_rank)
        fail_after("cuMemcpy", successes);
    int rc = call_on_device(kind, count, rank == failing_rank ? 3 : 0, comm);
    if (rank == failing_rank && cuda_double.calls_before_failure < 0)
        CHECK_FAILURE(rc, MPI_ERR_BUFFER, "the test says so");
    else if (rank == failing_rank)
        CHECK(rc == MPI_SUCCESS && cuda_double.copies - copies <= successes);
    fail_after(NULL, 0);

    CHECK_ERROR(call_on_device(kind, count, 0, comm), MPI_SUCCESS);
}

TEST(a_failed_copy_never_gives_a_wrong_result)
{
    set_up();
    for (kind_t kind = 0; kind < KINDS; kind++) {
        make_model(kind, SHORT);
        fail_and_recover(kind, SHORT, 1, 0, WORLD);
        fail_and_recover(kind, SHORT, 0, 0, WORLD);
        make_model(kind, LONG);
        fail_and_recover(kind, LONG, kind == SCATTER ? 1 : (int)kind % size, kind % 2 ? 5 : 1, WORLD);
    }

    /* The first call on a communicator also sets up its shared memory. */
    make_model(ALLREDUCE, SHORT);
    for (int failing_rank = 0; failing_rank < 2; failing_rank++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        fail_and_recover(ALLREDUCE, SHORT, failing_rank, 0, comm);
        MPI_Comm_free(&comm);
    }
    tear_down();
}

/* On host memory, these calls need no scratch buffer: between two ranks, or in shared memory. The pool has six chunks.
 */
TEST(long_calls_take_bounded_host_memory)
{
    enum { COUNT = 4 << 20, BOUND = 7 << 20 };
    char *in = allocate(DEVICE, COUNT * sizeof(int)), *out = allocate(DEVICE, COUNT * sizeof(int));
    fill(in, COUNT * sizeof(int), 0);
    CHECK_HEAP(BOUND, MPI_Bcast(in, COUNT, MPI_INT, 0, WORLD));
    CHECK_HEAP(BOUND, MPI_Allreduce(in, out, COUNT, MPI_INT, MPI_BOR, WORLD));
    CHECK(holds(out, COUNT * sizeof(int), 0));
    CHECK_HEAP(BOUND, MPI_Alltoall(in, COUNT / size, MPI_INT, out, COUNT / size, MPI_INT, WORLD));
    CHECK_HEAP(BOUND, MPI_Gather(in, COUNT / size, MPI_INT, out, COUNT / size, MPI_INT, 0, WORLD));
    CHECK(cuda_double.most_copies_under_way > 1 && cuda_double.pinned_bytes <= 6L * CHUNK);
}
