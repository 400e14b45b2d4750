/* Long nonblocking operations advance while a rank stays outside MPI. */
#include "harness.h"

#include <fenv.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

/* A memory debugger turns the overlap off, and the kernel's copy would let a receiver do without it. */
#define OVERLAP "memchecker=^asan orte_yield_when_idle=false btl_sm_single_copy_mechanism=none"

enum { COUNT = 2 << 20, GUARD_MS = 60000 };

/*
 * The last rank stays outside MPI until rank 0 has finished its part, which it cannot do alone. It learns of that from
 * shared memory.
 */
static _Atomic int *finished;
static MPI_Win window;

static void share_counter(void)
{
    MPI_Aint bytes;
    int unit;
    MPI_Win_allocate_shared(rank == 0 ? sizeof *finished : 0, 1, MPI_INFO_NULL, WORLD, &finished, &window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &finished);
    if (rank == 0)
        *finished = 0;
    MPI_Barrier(WORLD);
}

static void complete(MPI_Request *request)
{
    static int completions;
    completions++;
    for (int waited = 0; rank == size - 1 && *finished < completions; waited++) {
        CHECK(waited < GUARD_MS);
        usleep(1000);
    }
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (rank == 0)
        *finished = completions;
}

TEST(messages_move_in_both_directions, .settings = OVERLAP)
{
    share_counter();
    char *data = scratch(COUNT, sizeof(double));
    for (int round = 0; round < 4; round++) {
        MPI_Request request;
        if (rank == round % 2) {
            fill_pattern(data, COUNT * sizeof(double), round);
            MPI_Issend(data, COUNT, MPI_DOUBLE, !rank, 0, WORLD, &request);
        } else {
            MPI_Irecv(data, COUNT, MPI_DOUBLE, !rank, MPI_ANY_TAG, WORLD, &request);
        }
        complete(&request);
        CHECK(has_pattern(data, COUNT * sizeof(double), round));
    }
    MPI_Win_free(&window);
}

/* Only rounding upwards makes the tiny terms count. */
TEST(a_reduction_advances_and_rounds_as_the_program_does, .ranks = "2 3",
     .settings = OVERLAP " coll_sm_threshold=0; " OVERLAP " coll=^sm")
{
    share_counter();
    double *sums = scratch(COUNT, sizeof *sums);
    MPI_Request request;
    MPI_Allreduce_init(MPI_IN_PLACE, sums, COUNT, MPI_DOUBLE, MPI_SUM, WORLD, MPI_INFO_NULL, &request);

    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < COUNT; i++)
            sums[i] = rank == 0 ? 1 : 1e-300;
        bool rounds_up = round == 1;
        fesetround(rounds_up ? FE_UPWARD : FE_TONEAREST);
        MPI_Start(&request);
        complete(&request);
        fesetround(FE_TONEAREST);
        for (int i = 0; i < COUNT; i++)
            CHECK((sums[i] > 1) == rounds_up);
    }
    MPI_Request_free(&request);
    MPI_Win_free(&window);
}
