/* What only the driver's test double can show: who waits, how many calls are made, and failures. Use two ranks. */
#include "double.h"

#include <mpi-ext.h>
#include <signal.h>
#include <unistd.h>

enum { LONG = 12 * CHUNK };

static void exchange(char *out, char *in, int count, MPI_Datatype type, MPI_Comm comm)
{
    MPI_Sendrecv(out, count, type, !rank, 0, in, count, type, !rank, 0, comm, MPI_STATUS_IGNORE);
}

TEST(the_driver_is_not_initialised_for_the_program)
{
    int sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == size && cuda_double.queries > 0 && cuda_double.initialisations == 0);
    CHECK(MPIX_CUDA_AWARE_SUPPORT == 1 && MPIX_Query_cuda_support() == 1);
}

TEST(nonblocking_calls_do_not_wait_for_the_device)
{
    enum { CALLS = 6 };
    char *memory = allocate(DEVICE, (size_t)CALLS * CHUNK);
    fill(memory, CHUNK, rank);
    fill(memory + (size_t)4 * CHUNK, CHUNK, rank);
    MPI_Request requests[CALLS];
    cuda_double.is_busy = true;
    MPI_Irecv(memory + CHUNK, 8, MPI_BYTE, !rank, 0, WORLD, &requests[0]);
    MPI_Irecv(memory + (size_t)2 * CHUNK, CHUNK, MPI_BYTE, !rank, 1, WORLD, &requests[1]);
    MPI_Isend(memory, 8, MPI_BYTE, !rank, 0, WORLD, &requests[2]);
    MPI_Isend(memory, CHUNK, MPI_BYTE, !rank, 1, WORLD, &requests[3]);
    MPI_Iallreduce(memory, memory + (size_t)3 * CHUNK, 1, MPI_INT, MPI_BAND, WORLD, &requests[4]);
    MPI_Ibcast(memory + (size_t)4 * CHUNK, CHUNK, MPI_BYTE, 0, WORLD, &requests[5]);
    for (int i = 0; i < 1000; i++) {
        int index, done;
        MPI_Testany(CALLS, requests, &index, &done, MPI_STATUS_IGNORE);
        CHECK(!done || (index != 2 && index != 3 && index != 0));
    }
    CHECK_EQUAL(cuda_double.waits, 0);

    cuda_double.is_busy = false;
    MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
    CHECK(holds(memory + CHUNK, 8, !rank) && holds(memory + (size_t)2 * CHUNK, CHUNK, !rank));
    CHECK(holds(memory + (size_t)4 * CHUNK, CHUNK, 0) && cuda_double.events == 0);
}

/* The job's pool has six chunks. */
TEST(short_transfers_share_their_chunks)
{
    enum { CALLS = 50, LENGTH = 1000 };
    char *out = allocate(DEVICE, LENGTH), *in = allocate(DEVICE, (size_t)CALLS * LENGTH);
    MPI_Request requests[CALLS];
    fill(out, LENGTH, 1);
    cuda_double.is_busy = true;
    for (int i = 0; i < CALLS; i++)
        MPI_Iallreduce(out, in + (size_t)i * LENGTH, LENGTH, MPI_BYTE, MPI_BAND, WORLD, &requests[i]);
    CHECK(cuda_double.copies == CALLS && cuda_double.waits == 0);

    cuda_double.is_busy = false;
    MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < CALLS; i++)
        CHECK(holds(in + (size_t)i * LENGTH, LENGTH, 1));
}

static void end_kernel(int signal_number)
{
    cuda_double.is_busy = signal_number != SIGALRM;
}

/* Under --check, the kernel outlasts the time after which two waiting ranks count as a deadlock. */
TEST(a_long_kernel_is_no_deadlock)
{
    char *memory = allocate(DEVICE, 2000);
    fill(memory, 1000, rank);
    cuda_double.is_busy = true;
    signal(SIGALRM, end_kernel);
    alarm(6);
    exchange(memory, memory + 1000, 1000, MPI_BYTE, WORLD);
    CHECK(holds(memory + 1000, 1000, !rank));
}

/* The job's pool has six chunks, which the eight transfers of a rank would exceed. */
TEST(long_messages_are_pipelined_through_a_bounded_pool)
{
    char *memory = allocate(DEVICE, LONG);
    fill(memory, LONG, rank);
    if (rank == 0)
        MPI_Send(memory, LONG, MPI_BYTE, 1, 0, WORLD);
    else
        MPI_Recv(memory, LONG, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(holds(memory, LONG, 0) && cuda_double.copies == LONG / CHUNK && cuda_double.most_copies_under_way > 1);

    MPI_Comm comms[8];
    MPI_Request requests[8];
    char *copies = allocate(DEVICE, (size_t)8 * LONG);
    for (int i = 0; i < 8; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < 8; i++)
        MPI_Ibcast(rank == 0 ? memory : copies + (size_t)i * LONG, LONG, MPI_BYTE, 0, comms[i], &requests[i]);
    MPI_Waitall(8, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 8; i++) {
        CHECK(rank == 0 || holds(copies + (size_t)i * LONG, LONG, 0));
        MPI_Comm_free(&comms[i]);
    }
    CHECK(cuda_double.pinned_bytes > 0 && cuda_double.pinned_bytes <= 6L * CHUNK);
}

TEST(regular_strides_take_few_copies)
{
    enum { ROWS = 5000, ROW = 64 };
    char *out = allocate(DEVICE, (size_t)ROWS * ROW), *in = allocate(DEVICE, (size_t)ROWS * ROW);
    MPI_Datatype types[2], record;
    MPI_Type_vector(ROWS, 8, ROW, MPI_BYTE, &types[0]);
    MPI_Type_indexed(2, (int[]){1, 2}, (int[]){0, 3}, MPI_INT, &record);
    MPI_Type_create_hvector(ROWS, 1, ROW, record, &types[1]);
    MPI_Type_free(&record);
    for (int i = 0; i < 2; i++) {
        MPI_Type_commit(&types[i]);
        cuda_double.copies = 0;
        exchange(out, in, 1, types[i], WORLD);
        CHECK_EQUAL(cuda_double.copies, 2 * (i + 1));
        MPI_Type_free(&types[i]);
    }
}

/* The double gives each new buffer the address of the last, and demands the context of its present device. */
TEST(an_address_may_come_back_on_another_device)
{
    char *first = NULL;
    for (int round = 0; round < 4; round++) {
        char *memory = allocate_on(round % 2, round < 2 ? DEVICE : POOL, 2000);
        CHECK(round == 0 || memory == first);
        first = memory;
        fill(memory, 1000, rank + round);
        exchange(memory, memory + 1000, 1000, MPI_BYTE, WORLD);
        CHECK(holds(memory + 1000, 1000, !rank + round));
        cuMemFree_v2((uintptr_t)memory);
    }
}

TEST(buffered_sends_and_dynamic_windows)
{
    enum { LENGTH = 30000, ROOM = LENGTH + MPI_BSEND_OVERHEAD };
    char *memory = allocate(DEVICE, (size_t)2 * LENGTH), *host = scratch(1, LENGTH);
    fill(memory, LENGTH, rank);
    MPI_Buffer_attach(allocate(DEVICE, ROOM), ROOM);
    MPI_Bsend(memory, LENGTH, MPI_BYTE, !rank, 0, WORLD);
    MPI_Recv(memory + LENGTH, LENGTH, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&(void *){NULL}, &(int){0});
    CHECK(holds(memory + LENGTH, LENGTH, !rank));

    /* One window has memory of both kinds. */
    MPI_Win window;
    MPI_Aint own[2] = {(MPI_Aint)(memory + LENGTH), (MPI_Aint)host}, theirs[2];
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, memory + LENGTH, LENGTH);
    MPI_Win_attach(window, host, LENGTH);
    fill(memory, LENGTH, 5 + rank);
    exchange((char *)own, (char *)theirs, 2, MPI_AINT, WORLD);
    MPI_Win_fence(0, window);
    for (int i = 0; i < 2; i++)
        MPI_Put(memory, LENGTH, MPI_BYTE, !rank, theirs[i], LENGTH, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    CHECK(holds(memory + LENGTH, LENGTH, 5 + !rank) && has_pattern(host, LENGTH, 5 + !rank));
    MPI_Win_free(&window);
}

/* Returns whether the assertion is accepted, and stores how often the driver is then asked. */
static bool count_queries(const char *kinds, long *queries)
{
    MPI_Info info;
    MPI_Comm comm;
    MPI_Win window;
    int *memory, sum = 1, is_set;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_memory_alloc_kinds", kinds);
    MPI_Comm_dup_with_info(WORLD, info, &comm);
    MPI_Win_allocate(sizeof sum, 1, info, WORLD, &memory, &window);
    MPI_Info_free(&info);
    MPI_Win_lock_all(0, window);
    MPI_Put(&sum, 1, MPI_INT, !rank, 0, 1, MPI_INT, window);

    *queries = -cuda_double.queries;
    MPI_Put(&sum, 1, MPI_INT, !rank, 0, 1, MPI_INT, window);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    exchange((char *)&sum, scratch(1, sizeof sum), 1, MPI_INT, comm);
    *queries += cuda_double.queries;

    char value[MPI_MAX_INFO_VAL];
    MPI_Comm_get_info(comm, &info);
    MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &(int){sizeof value}, value, &is_set);
    CHECK(is_set && !strcmp(value, "mpi,system,cuda,cuda:device,cuda:managed,cuda:host"));
    MPI_Info_get_string(info, "mpi_assert_memory_alloc_kinds", &(int){sizeof value}, value, &is_set);
    MPI_Info_free(&info);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Comm_free(&comm);
    return is_set;
}

TEST(an_assertion_spares_the_queries)
{
    long queries;
    CHECK(count_queries("system", &queries) && queries == 0);
    CHECK(count_queries("mpi:alloc_mem, cuda:host", &queries) && queries == 0);
    CHECK(count_queries("system,cuda:device", &queries) && queries >= 4);
    CHECK(count_queries("cuda", &queries) && queries >= 4);
    CHECK(!count_queries("system,punched_cards", &queries) && queries >= 4);
}

/* A receive never takes the bytes of a failed send for data, whether it was posted first or not. */
TEST(a_failed_send_fails_its_receive)
{
    static const char *const calls[] = {"cuMemcpyDtoHAsync", "cuEventCreate", "cuEventRecord", "cuEventQuery"};
    static const int lengths[] = {8, 20000, LONG};
    char *memory = allocate(DEVICE, LONG);
    return_errors();
    for (int round = 0; round < 24; round++) {
        int length = lengths[round / 4 % 3];
        if (rank == 0) {
            fail_after(calls[round % 4], length == LONG ? 5 : 0);
            CHECK_FAILURE(MPI_Send(memory, length, MPI_BYTE, 1, 0, WORLD), MPI_ERR_BUFFER, calls[round % 4]);
            fail_after(NULL, 0);
        } else {
            if (round >= 12)
                MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_FAILURE(MPI_Recv(memory, length, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_OTHER,
                          "rank 0 of the job cannot read its buffer");
        }
    }

    fill(memory, 1000, rank);
    exchange(memory, memory + 1000, 1000, MPI_BYTE, WORLD);
    CHECK(holds(memory + 1000, 1000, !rank) && cuda_double.events == 0);
}

TEST(failed_copies_are_errors_of_their_calls)
{
    static const char reason[] = "Async failed with CUDA_ERROR_INVALID_VALUE (the test says so)";
    char *memory = allocate(DEVICE, LONG), *host = scratch(1, LONG);
    MPI_Win window;
    MPI_File file;
    MPI_Request request;
    return_errors();
    MPI_Win_create(memory, LONG, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_File_open(WORLD, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 0, "old", 3, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Win_lock_all(0, window);
    fail_after("cuMemcpy", 0);
    MPI_Barrier(WORLD);

    CHECK_FAILURE(
        MPI_Sendrecv(host, LONG, MPI_BYTE, !rank, 0, memory, LONG, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE),
        MPI_ERR_BUFFER, reason);
    CHECK_FAILURE(MPI_Allreduce(memory, host, 100, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, reason);
    CHECK_FAILURE(MPI_Allgather(host, 100, MPI_INT, memory, 100, MPI_INT, WORLD), MPI_ERR_BUFFER, reason);
    CHECK_FAILURE(MPI_Bcast(rank == 0 ? memory : host, 100, MPI_INT, 0, WORLD),
                  rank == 0 ? MPI_ERR_BUFFER : MPI_ERR_PROC_ABORTED, "");
    CHECK_FAILURE(MPI_Bsend(memory, 1, MPI_INT, !rank, 0, WORLD), MPI_ERR_BUFFER, reason);
    CHECK_FAILURE(MPI_Pack(memory, 1, MPI_INT, host, 4, &(int){0}, WORLD), MPI_ERR_BUFFER, reason);
    CHECK_FAILURE(MPI_Reduce_local(memory, host, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER, reason);
    MPI_Put(memory, 1, MPI_INT, !rank, 0, 1, MPI_INT, window);
    CHECK_FAILURE(MPI_Win_flush(!rank, window), MPI_ERR_BUFFER, reason);
    MPI_Rput(memory, 1, MPI_INT, !rank, 0, 1, MPI_INT, window, &request);
    CHECK_FAILURE(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_BUFFER, reason);
    MPI_Get(host, 1, MPI_INT, !rank, 0, 1, MPI_INT, window);
    CHECK_FAILURE(MPI_Win_flush(!rank, window), MPI_ERR_RMA_RANGE, "its GPU has failed");
    CHECK_FAILURE(MPI_File_write_at_all(file, 0, memory, 3, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_BUFFER, reason);
    MPI_File_iread_at(file, 0, memory, 3, MPI_BYTE, &request);
    CHECK_FAILURE(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_BUFFER, reason);
    MPI_File_read_at(file, 0, host, 3, MPI_BYTE, MPI_STATUS_IGNORE);
    CHECK(!memcmp(host, "old", 3));

    MPI_Buffer_detach(&(void *){NULL}, &(int){0});
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_File_close(&file);
}

TEST(a_freed_buffer_is_an_error)
{
    char *memory = allocate(DEVICE, 100), host[100] = {0};
    MPI_Request request;
    return_errors();
    MPI_Irecv(memory, 100, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request);
    cuMemFree_v2((uintptr_t)memory);
    MPI_Send(host, 100, MPI_BYTE, 0, 0, MPI_COMM_SELF);
    CHECK_FAILURE(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_BUFFER, "has it been freed?");
    CHECK_FAILURE(MPI_Pack(memory, 100, MPI_BYTE, host, 100, &(int){0}, WORLD), MPI_ERR_BUFFER, "has it been freed?");
}

TEST(pinned_memory_may_run_out)
{
    char *memory = allocate(DEVICE, LONG), *host = scratch(1, LONG);
    fill(memory, LONG, 3);
    return_errors();
    fail_after("cuMemHostRegister", 0);
    CHECK_FAILURE(MPI_Pack(memory, LONG, MPI_BYTE, host, LONG, &(int){0}, WORLD), MPI_ERR_BUFFER,
                  "cuMemHostRegister failed with CUDA_ERROR_OUT_OF_MEMORY (out of memory)");

    /* One chunk is enough. */
    fail_after("cuMemHostRegister", 1);
    CHECK_ERROR(MPI_Pack(memory, LONG, MPI_BYTE, host, LONG, &(int){0}, WORLD), MPI_SUCCESS);
    CHECK(has_pattern(host, LONG, 3) && cuda_double.pinned_bytes == CHUNK);
}
