/* Windows, files and the sends that copy their data, on the driver's test double. Use two ranks. */
#include "double.h"

enum { MEBIBYTE = 1 << 20, LONG = 12 * MEBIBYTE, BOUND = 6 * MEBIBYTE };

/* Holds the device up, and checks that the requests make no call wait for it and do not complete. */
static void check_pending_while_busy(int count, MPI_Request *requests)
{
    for (int i = 0; i < 300; i++) {
        int index, done;
        MPI_Testany(count, requests, &index, &done, MPI_STATUS_IGNORE);
        CHECK(!done);
    }
    CHECK_EQUAL(cuda_double.waits, 0);
    cuda_double.is_busy = false;
}

TEST(sends_that_copy_do_not_wait_for_the_device)
{
    enum { LENGTH = 20000 };
    char *memory = allocate(DEVICE, (size_t)2 * LENGTH), *host = scratch(1, LENGTH);
    fill(memory, LENGTH, rank);
    fill(memory + LENGTH, LENGTH, 2 + rank);
    MPI_Request requests[3], last;
    MPI_Status status;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend_init(memory, LENGTH / 2, MPI_BYTE, !rank, 0, WORLD, &requests[1]);

    cuda_double.is_busy = true;
    MPI_Ibsend(memory, LENGTH, MPI_BYTE, !rank, 0, WORLD, &requests[0]);
    MPI_Start(&requests[1]);
    MPI_Isend("", 1, MPI_BYTE, !rank, 0, WORLD, &last);
    MPI_Isendrecv_replace(memory + LENGTH, LENGTH, MPI_BYTE, !rank, 1, !rank, 1, WORLD, &requests[2]);
    check_pending_while_busy(3, requests);

    /* The buffered sends complete with no receive, and the later message has not passed them. */
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    fill(memory, LENGTH, 9);
    CHECK(holds(memory + LENGTH, LENGTH, 2 + !rank));
    for (int i = 0; i < 3; i++) {
        int length;
        MPI_Recv(host, LENGTH, MPI_BYTE, !rank, 0, WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &length);
        CHECK(i == 2 ? length == 1 : length == LENGTH >> i && has_pattern(host, (size_t)length, !rank));
    }
    MPI_Wait(&last, MPI_STATUS_IGNORE);

    return_errors();
    fail_after("cuMemcpy", 0);
    MPI_Start(&requests[1]);
    CHECK_FAILURE(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), MPI_ERR_BUFFER, "the test says so");
    CHECK_FAILURE(MPI_Recv(host, LENGTH, MPI_BYTE, !rank, 0, WORLD, &status), MPI_ERR_PROC_ABORTED, "GPU has failed");
    MPI_Request_free(&requests[1]);
    MPI_Buffer_detach(&(void *){NULL}, &(int){0});
}

TEST(one_sided_calls_do_not_wait_and_keep_their_order)
{
    enum { PUT, GOT, COUNTER, SWAPPED, WORDS };
    int64_t *exposed, words[] = {10 + rank, 0, 5, -1, 7, 30 + rank, -1}, fetched = -1, *device = on_device(words);
    MPI_Win window;
    MPI_Request requests[3];
    enter_device(0);
    leave_device();
    MPI_Win_allocate(WORDS * sizeof *exposed, sizeof *exposed, MPI_INFO_NULL, WORLD, &exposed, &window);
    memcpy(exposed, (int64_t[WORDS]){[GOT] = 20 + rank, [COUNTER] = 100, [SWAPPED] = 7}, WORDS * sizeof *exposed);
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window);

    cuda_double.is_busy = true;
    MPI_Rput(&device[0], 1, MPI_INT64_T, !rank, PUT, 1, MPI_INT64_T, window, &requests[0]);
    MPI_Rget(&device[1], 1, MPI_INT64_T, !rank, GOT, 1, MPI_INT64_T, window, &requests[1]);
    MPI_Accumulate(&device[2], 1, MPI_INT64_T, !rank, COUNTER, 1, MPI_INT64_T, MPI_REPLACE, window);
    MPI_Fetch_and_op(&(int64_t){1}, &fetched, MPI_INT64_T, !rank, COUNTER, MPI_SUM, window);
    MPI_Rget_accumulate(&device[2], 1, MPI_INT64_T, &device[3], 1, MPI_INT64_T, !rank, COUNTER, 1, MPI_INT64_T,
                        MPI_PROD, window, &requests[2]);
    MPI_Compare_and_swap(&device[5], &device[4], &device[6], MPI_INT64_T, !rank, SWAPPED, window);
    check_pending_while_busy(3, requests);

    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK(words[1] == 20 + !rank && words[3] == 6);
    MPI_Win_flush(!rank, window);
    CHECK(fetched == 5 && words[6] == 7);
    MPI_Win_unlock_all(window);
    MPI_Barrier(WORLD);
    CHECK(exposed[PUT] == 10 + !rank && exposed[COUNTER] == 30 && exposed[SWAPPED] == 30 + !rank);
    MPI_Win_free(&window);
}

/* The target's blocks of seven integers straddle the pieces. */
TEST(long_one_sided_calls_take_bounded_host_memory)
{
    enum { BLOCK = 7, STRIDE = 8, BLOCKS = LONG / sizeof(int) / STRIDE, COUNT = BLOCKS * BLOCK };
    int *exposed, *numbers = scratch(COUNT, sizeof *numbers), *result = scratch(COUNT, sizeof *result);
    MPI_Datatype blocks;
    MPI_Win window;
    enter_device(0);
    leave_device();
    MPI_Type_vector(BLOCKS, BLOCK, STRIDE, MPI_INT, &blocks);
    MPI_Type_commit(&blocks);
    MPI_Win_allocate(LONG, sizeof(int), MPI_INFO_NULL, WORLD, &exposed, &window);
    memset(exposed, 0, LONG);
    for (int i = 0; i < COUNT; i++)
        numbers[i] = i;

    MPI_Win_fence(0, window);
    CHECK_HEAP(BOUND, MPI_Put(on_device(numbers), COUNT, MPI_INT, !rank, 0, 1, blocks, window);
               MPI_Win_fence(0, window));
    CHECK_HEAP(BOUND, MPI_Accumulate(on_device(numbers), COUNT / 2, MPI_INT, !rank, 0, 1, blocks, MPI_SUM, window);
               MPI_Win_fence(0, window));
    CHECK_HEAP(BOUND, MPI_Get(on_device(result), COUNT, MPI_INT, !rank, 0, 1, blocks, window);
               MPI_Win_fence(0, window));
    for (int i = 0; i < COUNT; i++)
        CHECK(result[i] == (i < COUNT / 2 ? 2 * i : i) && exposed[i / BLOCK * STRIDE + i % BLOCK] == result[i]);
    for (int block = 0; block < BLOCKS; block++)
        CHECK_EQUAL(exposed[block * STRIDE + BLOCK], 0);
    MPI_Win_free(&window);
    MPI_Type_free(&blocks);
}

static MPI_File open_file(const char *aggregators)
{
    MPI_Info info;
    MPI_File file;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "1048576");
    MPI_Info_set(info, "cb_nodes", aggregators);
    MPI_File_open(WORLD, "file", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info, &file);
    MPI_Info_free(&info);
    return file;
}

/* The ranks' blocks interleave, so a collective access goes in two phases: in shared memory, and then by messages. */
TEST(long_file_accesses_take_bounded_host_memory)
{
    enum { BLOCK = 2048, TAIL = 12345 };
    char *out = allocate(DEVICE, LONG), *in = allocate(DEVICE, LONG);
    MPI_Datatype block, tile;
    MPI_Type_contiguous(BLOCK, MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint)2 * BLOCK, &tile);
    MPI_Type_commit(&tile);
    for (int round = 0; round < 2; round++) {
        MPI_File file = open_file(round == 0 ? "1" : "2");
        MPI_File_set_view(file, (MPI_Offset)rank * BLOCK, MPI_BYTE, tile, "native", MPI_INFO_NULL);
        fill(out, LONG, rank + round);
        CHECK_HEAP(BOUND, MPI_File_write_at_all(file, 0, out, LONG, MPI_BYTE, MPI_STATUS_IGNORE));
        if (round == 0)
            CHECK_HEAP(BOUND, MPI_File_read_at(file, 0, in, LONG, MPI_BYTE, MPI_STATUS_IGNORE));
        else
            CHECK_HEAP(BOUND, MPI_File_read_at_all(file, 0, in, LONG, MPI_BYTE, MPI_STATUS_IGNORE));
        CHECK(holds(in, LONG, rank + round));

        /* A write whose device fails leaves the old data. */
        fail_after("cuMemcpy", 0);
        CHECK_FAILURE(MPI_File_write_at_all(file, 0, out, LONG, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_BUFFER,
                      "says so");
        fail_after(NULL, 0);
        fill(in, CHUNK, -1);
        MPI_File_read_at_all(file, 0, in, CHUNK, MPI_BYTE, MPI_STATUS_IGNORE);
        CHECK(holds(in, CHUNK, rank + round));
        MPI_File_close(&file);
    }
    MPI_Type_free(&block);
    MPI_Type_free(&tile);

    /* A read that meets the end of the file inside a chunk leaves the rest of its buffer. */
    MPI_File file = open_file("1");
    if (rank == 0) {
        fill(in + LONG - TAIL, TAIL, 7);
        fill(out, LONG, 5);
        CHECK_HEAP(BOUND, MPI_File_write_at(file, 0, out, LONG - TAIL, MPI_BYTE, MPI_STATUS_IGNORE));
        CHECK_HEAP(BOUND, MPI_File_read_at(file, 0, in, LONG, MPI_BYTE, MPI_STATUS_IGNORE));
        CHECK(holds(in, LONG - TAIL, 5) && holds(in + LONG - TAIL, TAIL, 7));
    }
    MPI_File_close(&file);
}

static _Thread_local bool is_programs_thread;

static int negate_on_write(void *buffer, MPI_Datatype type, int count, void *stored, MPI_Offset position, void *state)
{
    CHECK(is_programs_thread && type == MPI_INT && !state);
    for (int i = 0; i < count; i++)
        ((int *)stored)[i] = -((int *)buffer)[position + i];
    return MPI_SUCCESS;
}

static int negate_on_read(void *buffer, MPI_Datatype type, int count, void *stored, MPI_Offset position, void *state)
{
    return negate_on_write(stored, type, count, (int *)buffer + position, 0, state);
}

static int extent_of_int(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    CHECK(is_programs_thread && type == MPI_INT && !state);
    *extent = sizeof(int);
    return MPI_SUCCESS;
}

TEST(file_accesses_that_convert_do_not_wait_for_the_device)
{
    is_programs_thread = true;
    enter_device(0);
    leave_device();
    MPI_Register_datarep("negated", negate_on_read, negate_on_write, extent_of_int, NULL);
    for (int round = 0; round < 2; round++) {
        int out[] = {1 + rank, 3 + round}, in[] = {0, 0}, stored;
        MPI_Request request;
        MPI_File file = open_file("1");
        MPI_File_set_view(file, 0, MPI_INT, MPI_INT, round == 0 ? "external32" : "negated", MPI_INFO_NULL);
        MPI_File_iwrite_at(file, (MPI_Offset)2 * rank, on_device(out), 2, MPI_INT, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_File_iread_at(file, (MPI_Offset)2 * rank, on_device(in), 2, MPI_INT, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(!memcmp(in, out, sizeof in) && cuda_double.waits > 0 && cuda_double_waits_of_thread() == 0);

        MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
        MPI_File_read_at(file, (MPI_Offset)2 * rank, &stored, 1, MPI_INT, MPI_STATUS_IGNORE);
        CHECK(round == 0 ? ((unsigned char *)&stored)[3] == 1 + rank : stored == -1 - rank);
        MPI_File_close(&file);
    }
}
