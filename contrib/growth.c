/* growth KIND COUNT: two ranks hold or do so many of a kind, and check the outcome. See contrib/growth. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(condition) ((condition) ? 0 : (fprintf(stderr, "wrong: %s\n", #condition), MPI_Abort(WORLD, 1)))
#define EACH(i) for (int i = 0; i < count; i++)

static int rank, count, *numbers;
static void *handles;

static void communicators(void)
{
    MPI_Comm *comms = handles;
    EACH(i) MPI_Comm_dup(WORLD, &comms[i]);
    EACH(i) MPI_Allreduce(&i, &numbers[i], 1, MPI_INT, MPI_SUM, comms[i]);
    EACH(i) CHECK(numbers[i] == 2 * i && !MPI_Comm_free(&comms[i]));
}

/* Received in the opposite order, by their tags. */
static void requests(void)
{
    MPI_Request *pending = handles;
    for (int i = 0; rank == 0 && i < count; i++) {
        numbers[i] = i;
        MPI_Isend(&numbers[i], 1, MPI_INT, 1, i, WORLD, &pending[i]);
    }
    MPI_Barrier(WORLD);
    for (int i = count; rank == 1 && i-- > 0;)
        MPI_Irecv(&numbers[i], 1, MPI_INT, 0, i, WORLD, &pending[i]);
    MPI_Waitall(count, pending, MPI_STATUSES_IGNORE);
    EACH(i) CHECK(numbers[i] == i);
}

static void buffered_sends(void)
{
    int bytes = count * (MPI_BSEND_OVERHEAD + 4);
    void *buffer = malloc((size_t)bytes);
    MPI_Buffer_attach(buffer, bytes);
    EACH(i) MPI_Bsend(&i, 1, MPI_INT, !rank, 0, WORLD);
    EACH(i) CHECK(!MPI_Recv(numbers, 1, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE) && *numbers == i);
    MPI_Buffer_detach(&buffer, &bytes);
    free(buffer);
}

static void collectives(void)
{
    MPI_Request *pending = handles;
    EACH(i) numbers[i] = i;
    EACH(i) MPI_Iallreduce(MPI_IN_PLACE, &numbers[i], 1, MPI_INT, MPI_SUM, WORLD, &pending[i]);
    MPI_Waitall(count, pending, MPI_STATUSES_IGNORE);
    EACH(i) CHECK(numbers[i] == 2 * i);
}

static void datatypes(void)
{
    MPI_Datatype *types = handles;
    EACH(i) CHECK(!MPI_Type_vector(i + 1, 1, 2, MPI_INT, &types[i]) && !MPI_Type_commit(&types[i]));
    EACH(i) CHECK(!MPI_Type_size(types[i], numbers) && *numbers == 4 * (i + 1) && !MPI_Type_free(&types[i]));
}

static void blocks_of_a_type(void)
{
    int *places = handles, *data = calloc(3 * (size_t)count, sizeof *data);
    MPI_Datatype type;
    EACH(i) data[places[i] = 3 * i + (i * 7 % 11 < 5)] = i;
    MPI_Type_create_indexed_block(count, 1, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(data, 1, type, !rank, 0, numbers, count, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    EACH(i) CHECK(numbers[i] == i);
    MPI_Type_free(&type);
    free(data);
}

static void attributes(void)
{
    void *value;
    int found;
    EACH(i) MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &numbers[i], NULL);
    EACH(i) MPI_Comm_set_attr(WORLD, numbers[i], &numbers[i]);
    EACH(i) CHECK(!MPI_Comm_get_attr(WORLD, numbers[i], &value, &found) && found && value == &numbers[i]);
    EACH(i) CHECK(!MPI_Comm_delete_attr(WORLD, numbers[i]) && !MPI_Comm_free_keyval(&numbers[i]));
}

static void windows(void)
{
    MPI_Win *wins = handles;
    int **bases = calloc((size_t)count, sizeof *bases);
    EACH(i) MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &bases[i], &wins[i]);
    EACH(i)
    {
        MPI_Win_fence(0, wins[i]);
        MPI_Put(&i, 1, MPI_INT, !rank, 0, 1, MPI_INT, wins[i]);
        MPI_Win_fence(0, wins[i]);
    }
    EACH(i) CHECK(*bases[i] == i && !MPI_Win_free(&wins[i]));
    free(bases);
}

static void allocations(void)
{
    int **blocks = handles;
    EACH(i) CHECK(!MPI_Alloc_mem(100, MPI_INFO_NULL, &blocks[i]) && (*blocks[i] = i) == i);
    EACH(i) CHECK(*blocks[i] == i && !MPI_Free_mem(blocks[i]));
}

int main(int argc, char **argv)
{
#define KIND(name)                                                                                                     \
    if (!strcmp(argv[1], #name) && ++known)                                                                            \
    name()
    int known = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    CHECK(argc == 3 && (count = (int)strtol(argv[2], NULL, 10)) > 0);
    numbers = calloc((size_t)count, sizeof *numbers);
    handles = calloc((size_t)count, sizeof(void *));
    KIND(communicators);
    KIND(requests);
    KIND(buffered_sends);
    KIND(collectives);
    KIND(datatypes);
    KIND(blocks_of_a_type);
    KIND(attributes);
    KIND(windows);
    KIND(allocations);
    CHECK(known);
    free(handles);
    free(numbers);
    return MPI_Finalize();
}
