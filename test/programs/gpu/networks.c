/* A short job with device buffers, for the tests of each network. Use two ranks. */
#include "double.h"

TEST(messages_collectives_and_windows)
{
    enum { LENGTH = CHUNK + 1000, WORDS = 3 };
    char *out = allocate(DEVICE, LENGTH), *in = allocate(DEVICE, LENGTH), *host = scratch(1, LENGTH), *exposed;
    fill(out, LENGTH, rank);

    /* The peer of the first message could get it by RDMA, if it were in host memory. */
    MPI_Sendrecv(out, LENGTH, MPI_BYTE, !rank, 0, host, LENGTH, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(host, LENGTH, MPI_BYTE, !rank, 0, in, LENGTH, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(has_pattern(host, LENGTH, !rank) && holds(in, LENGTH, rank));
    MPI_Bcast(in, 1000, MPI_BYTE, 0, WORLD);
    CHECK(holds(in, 1000, 0));

    /* The origins' pieces go by RDMA to a window in host memory. */
    MPI_Win window;
    MPI_Win_allocate(LENGTH, 1, MPI_INFO_NULL, WORLD, &exposed, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, LENGTH, MPI_BYTE, !rank, 0, LENGTH, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Get(in, LENGTH, MPI_BYTE, rank, 0, LENGTH, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    CHECK(holds(in, LENGTH, !rank));

    /* The integers of a small window are the adapter's, if that has atomics. */
    int64_t words[WORDS] = {5, -1, -1}, *device_words = on_device(words), *counter;
    MPI_Win_allocate(sizeof *counter, 1, MPI_INFO_NULL, WORLD, &counter, &window);
    *counter = 0;
    MPI_Win_fence(0, window);
    for (int i = 1; i < WORDS; i++)
        MPI_Fetch_and_op(device_words, &device_words[i], MPI_INT64_T, !rank, 0, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    CHECK(words[1] == 0 && words[2] == 5);

    /* No adapter may touch a window in device memory. */
    MPI_Win_create(out, LENGTH, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Get(host, 1000, MPI_BYTE, !rank, 0, 1000, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    CHECK(has_pattern(host, 1000, !rank));
}
