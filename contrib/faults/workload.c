/*
 * workload SEED: rounds of seeded, self-checking work of every kind, until a file named "stop" appears.
 * Whatever a call says has succeeded must be right. After a failure the survivors shrink and go on.
 */
#include <mpi.h>

#include <mpi-ext.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_RANKS = 8, MOST_ITEMS = 1 << 17, LEAST_ROUNDS = 12 };

static MPI_Comm comm;
static int rank, size, round_number, items;
static int out[MOST_ITEMS], in[MOST_ITEMS];
static bool sound;

static void require(bool condition, int line)
{
    if (!condition) {
        fprintf(stderr, "wrong answer at line %d, in round %d on rank %d of %d\n", line, round_number, rank, size);
        MPI_Abort(MPI_COMM_WORLD, 99);
    }
}

/* A failure is recovered from, and any other error ends the job with the library's message. */
static bool note(int code)
{
    int class = code;
    if (code != MPI_SUCCESS)
        MPI_Error_class(code, &class);
    if (class == MPIX_ERR_PROC_FAILED || class == MPIX_ERR_PROC_FAILED_PENDING || class == MPIX_ERR_REVOKED) {
        sound = false;
        MPIX_Comm_revoke(comm);
    } else if (class != MPI_SUCCESS) {
        char text[MPI_MAX_ERROR_STRING];
        MPI_Error_string(code, text, &(int){0});
        fprintf(stderr, "unrecoverable: %s\n", text);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return sound;
}

#define TRY(call) (sound && note(call))
#define CHECK(condition) require(!sound || (condition), __LINE__)

static int item(int owner, int place)
{
    return round_number % 1000 * 1000 + owner * 7 + place % 97;
}

static bool is_from(int owner, const int *block, int first, int count)
{
    for (int i = 0; i < count; i++)
        if (block[i] != item(owner, first + i))
            return false;
    return true;
}

static void finish(MPI_Request *request)
{
    if (!note(MPI_Wait(request, MPI_STATUS_IGNORE)) && *request != MPI_REQUEST_NULL) /* now it is revoked */
        MPI_Wait(request, MPI_STATUS_IGNORE);
}

static void ring(void)
{
    int right = (rank + 1) % size, left = (rank + size - 1) % size;
    TRY(MPI_Sendrecv(out, items, MPI_INT, right, 1, in, items, MPI_INT, MPI_ANY_SOURCE, 1, comm, MPI_STATUS_IGNORE));
    CHECK(is_from(left, in, 0, items));
    MPI_Request requests[2];
    MPI_Irecv(in, items, MPI_INT, MPI_ANY_SOURCE, 2, comm, &requests[0]);
    MPI_Issend(out, items, MPI_INT, left, 2, comm, &requests[1]);
    finish(&requests[0]);
    finish(&requests[1]);
    CHECK(is_from(right, in, 0, items));
}

static void reductions(void)
{
    MPI_Request request;
    for (int i = 0; i < 20; i++) /* enough for the shortcut through shared memory */
        TRY(MPI_Barrier(comm));
    if (TRY(MPI_Iallreduce(out, in, items, MPI_INT, MPI_MAX, comm, &request)))
        finish(&request);
    CHECK(is_from(size - 1, in, 0, items));
    TRY(MPI_Allreduce(out, in, items, MPI_INT, MPI_MIN, comm));
    CHECK(is_from(0, in, 0, items));
}

static void exchanges(void)
{
    int root = round_number % size, block = items / MOST_RANKS;
    TRY(MPI_Bcast(rank == root ? out : in, items, MPI_INT, root, comm));
    CHECK(rank == root || is_from(root, in, 0, items));
    TRY(MPI_Alltoall(out, block, MPI_INT, in, block, MPI_INT, comm));
    for (int peer = 0; peer < size; peer++)
        CHECK(is_from(peer, &in[(long)peer * block], rank * block, block));
}

/* No call works on a new object until all know that all have it. */
static bool all_are_sound(void)
{
    int flag = sound;
    note(MPIX_Comm_agree(comm, &flag));
    return sound = sound && flag;
}

static void communicators(void)
{
    MPI_Comm reversed = MPI_COMM_NULL;
    TRY(MPI_Comm_split(comm, 0, -rank, &reversed));
    if (all_are_sound())
        TRY(MPI_Bcast(rank == size - 1 ? out : in, items, MPI_INT, 0, reversed));
    CHECK(rank == size - 1 || is_from(size - 1, in, 0, items));
    if (reversed != MPI_COMM_NULL)
        MPI_Comm_free(&reversed);
}

static void window(void)
{
    MPI_Win win = MPI_WIN_NULL;
    int *base = in, right = (rank + 1) % size, left = (rank + size - 1) % size, before = 0;
    MPI_Aint bytes = (MPI_Aint)sizeof(int) * (items + 1);
    if (round_number % 2)
        TRY(MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, comm, &base, &win));
    else
        TRY(MPI_Win_create(base, bytes, sizeof(int), MPI_INFO_NULL, comm, &win));
    if (win == MPI_WIN_NULL)
        return;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    base[items] = 0;
    (void)(TRY(MPI_Win_fence(0, win)) && TRY(MPI_Put(out, items, MPI_INT, right, 0, items, MPI_INT, win)) &&
           TRY(MPI_Win_fence(MPI_MODE_NOSUCCEED, win)));
    CHECK(is_from(left, base, 0, items));
    for (int i = 0; i < 10; i++)
        (void)(TRY(MPI_Win_lock(i % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, win)) &&
               TRY(MPI_Fetch_and_op(&(int){1}, &before, MPI_INT, 0, items, MPI_SUM, win)) &&
               TRY(MPI_Win_unlock(0, win)));
    TRY(MPI_Allreduce(MPI_IN_PLACE, &before, 1, MPI_INT, MPI_MAX, comm));
    CHECK(before == 10 * size - 1);
    note(MPI_Win_free(&win));
}

static void file(void)
{
    MPI_File handle = MPI_FILE_NULL;
    MPI_Datatype comb;
    int count = items / 16 + 1;
    MPI_Type_create_resized(MPI_INT, 0, (MPI_Aint)sizeof(int) * size, &comb);
    MPI_Type_commit(&comb);
    TRY(MPI_File_open(comm, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &handle));
    TRY(MPI_File_write_ordered(handle, out, 1, MPI_INT, MPI_STATUS_IGNORE));
    TRY(MPI_File_set_view(handle, 64 + (MPI_Offset)sizeof(int) * rank, MPI_INT, comb, "native", MPI_INFO_NULL));
    TRY(MPI_File_write_at_all(handle, 0, out, count, MPI_INT, MPI_STATUS_IGNORE));
    TRY(MPI_File_read_at_all(handle, 0, in, count, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(is_from(rank, in, 0, count));
    if (handle != MPI_FILE_NULL)
        note(MPI_File_close(&handle));
    MPI_Type_free(&comb);
}

static void shrink(MPI_Comm from)
{
    note(MPIX_Comm_shrink(from, &comm));
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    require(size <= MOST_RANKS, __LINE__);
}

int main(int argc, char **argv)
{
    static void (*const kinds[])(void) = {ring, reductions, exchanges, communicators, window, file};
    enum { SOUND = 1, WANTED = 2 };
    unsigned long seed = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    printf("started %s %d %d\n", getenv("OMPI_COMM_WORLD_RANK"), getpid(), getppid());
    fflush(stdout);
    MPI_Init_thread(&argc, &argv, seed % 3 ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    shrink(MPI_COMM_WORLD);
    if (rank == 0)
        puts("working");
    for (int flags = WANTED; flags & WANTED;) {
        unsigned long draw = (seed * 1000003 + (unsigned long)round_number) * 0x9e3779b97f4a7c15UL >> 24;
        items = 1 + (int)(draw / 4096 % ((MOST_ITEMS - 1UL) >> draw / 6 % 16));
        for (int i = 0; i < items; i++) {
            out[i] = item(rank, i);
            in[i] = -1;
        }
        sound = true;
        kinds[draw % 6]();
        flags = (sound ? SOUND : 0) | (round_number < LEAST_ROUNDS || access("stop", F_OK) != 0 ? WANTED : 0);
        if (note(MPIX_Comm_agree(comm, &flags)) && flags & SOUND) {
            round_number++;
        } else {
            MPI_Comm broken = comm;
            shrink(broken);
            MPI_Comm_free(&broken);
            flags = WANTED;
        }
    }
    printf("finished %d rounds among %d\n", round_number, size);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
