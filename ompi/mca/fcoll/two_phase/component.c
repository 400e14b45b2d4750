/* Decides whether a collective access gains by two-phase I/O, and how the ranks then exchange their data. */
#include "ompi/mca/fcoll/two_phase/two_phase.h"

#include "opal/mca/base/mca.h"

enum { FEW_PIECES = 8 };           /* The system calls for so many cost less than an exchange. */
#define OFFSET_MAX (INT64_MAX / 2) /* This leaves room to round up to whole file domains. */

/*
 * A collective buffer of this size stays in a core's cache from the copy to the system call, and has few pages to be
 * touched for the first time. Only a remote file system gains from a larger one.
 */
enum { LOCAL_BUFFER_LOG2 = 19, LOCAL_BUFFER_BYTES = 1 << LOCAL_BUFFER_LOG2 };

static size_t large_piece;

static const mca_param_t params[] = {
    MCA_SIZE("large_piece", &large_piece, "256k", .level = 5,
             .help = "Where pieces have this size on average, each rank reads or writes its own"),
    {0},
};

/*
 * The access pattern of one rank, or of all. One allreduce takes the maximum of each field, so the two fields whose
 * minimum is wanted are negated.
 */
typedef struct {
    int64_t minus_start, end;
    int64_t minus_unit_log2;
    int64_t pieces;
    int64_t is_unsuitable; /* The access breaks a restriction of two-phase I/O. */
    int64_t may_be_remote;
} pattern_t;

/* The exponent of the greatest power of two that divides a number. */
static int64_t unit_log2_of(uint64_t number)
{
    return __builtin_ctzll(number);
}

/*
 * Describes this rank's access. For a read, it cuts the range to the bytes that exist. So each rank knows its own
 * count beforehand, and needs no word from the aggregators about the end of the file.
 */
static pattern_t describe(const ompi_transfer_t *transfer, ompi_range_t *range, int64_t buffer_bytes)
{
    pattern_t own = {.minus_start = -TWO_PHASE_NO_OFFSET, .minus_unit_log2 = -unit_log2_of((uint64_t)buffer_bytes)};
    int64_t file_size = 0;
    if (!transfer->io->fs.is_regular || !ompi_range_ascends(*range) ||
        (!transfer->write && ompi_io_get_size(transfer->io, &file_size) != MPI_SUCCESS)) {
        own.is_unsuitable = true;
        return own;
    }

    if (!transfer->write)
        range->length = ompi_range_before(*range, file_size);
    if (range->length == 0)
        return own;

    int64_t start = ompi_range_offset(*range, 0);
    int64_t end = ompi_range_end(*range);
    uint64_t boundaries = (uint64_t)(buffer_bytes | start | end);
    if (!range->view->tile->dense)
        boundaries |= range->view->alignment;
    return (pattern_t){.minus_start = -start,
                       .end = end,
                       .minus_unit_log2 = -unit_log2_of(boundaries),
                       .pieces = ompi_range_pieces(*range),
                       .is_unsuitable = end > OFFSET_MAX};
}

/* Collective: whether the ranks' pieces interleave and are small. `length` is this rank's bytes. */
static bool pays(const ompi_transfer_t *transfer, pattern_t own, pattern_t all, size_t length, int *rc)
{
    if (all.pieces <= FEW_PIECES)
        return false;

    /* These are doubles, because the sums over all ranks could overflow an integer. */
    enum { BYTES, PIECES, SPANS, SUMS };
    double sums[SUMS] = {[BYTES] = (double)length,
                         [PIECES] = (double)own.pieces,
                         [SPANS] = length > 0 ? (double)(own.end + own.minus_start) : 0};
    *rc = ompi_io_allreduce(transfer->io, sums, SUMS, MPI_DOUBLE, MPI_SUM);

    /* The ranks' spans must overlap if together they exceed the whole span. A read takes in the gaps too. */
    double whole_span = (double)(all.end + all.minus_start);
    bool interleave = sums[SPANS] > whole_span;
    double moved = transfer->write ? sums[BYTES] : whole_span;
    return interleave && moved < sums[PIECES] * (double)large_piece;
}

static int run_plan(ompi_transfer_t *transfer, const two_phase_plan_t *plan)
{
    ompi_io_t *io = transfer->io;
    bool is_shared = io->collective_hints.aggregators == 1 &&
                     ompi_io_share(io, &io->fcoll_segment, two_phase_segment_bytes(io, plan));
    opal_log(fcoll, OPAL_LOG_TRACE, "two_phase does two-phase I/O %s", is_shared ? "in shared memory" : "by messages");
    int rc = is_shared ? two_phase_in_shared_memory(transfer, plan) : two_phase_by_messages(transfer, plan);

    /* No rank returns before its data is in the file, or without knowing that it is not. */
    rc = ompi_io_agree(io, rc);
    if (rc != MPI_SUCCESS)
        transfer->done = 0;
    return rc;
}

static bool try_transfer(ompi_transfer_t *transfer, int *rc)
{
    ompi_io_t *io = transfer->io;
    const ompi_io_collective_hints_t *hints = &io->collective_hints;
    ompi_hint_switch_t wish = transfer->write ? hints->for_writes : hints->for_reads;
    if (io->comm->size == 1 || io->is_atomic || wish == OMPI_HINT_DISABLE)
        return false;

    int64_t buffer_bytes = OPAL_ROUND_UP(hints->buffer_bytes, OPAL_MAX(hints->striping_unit, 1));
    ompi_range_t range = transfer->range;
    pattern_t own = describe(transfer, &range, buffer_bytes);
    own.may_be_remote = !io->fs.is_local;
    pattern_t all = own;
    *rc = ompi_io_allreduce(io, &all, sizeof all / sizeof(int64_t), MPI_INT64_T, MPI_MAX);
    if (*rc != MPI_SUCCESS)
        return true;
    if (all.is_unsuitable || all.end == 0)
        return false;

    bool is_wanted = wish == OMPI_HINT_ENABLE || pays(transfer, own, all, range.length, rc);
    if (*rc != MPI_SUCCESS)
        return true;
    if (!is_wanted)
        return false;

    two_phase_plan_t plan = {-all.minus_start, all.end, buffer_bytes, (int)-all.minus_unit_log2};
    if (!all.may_be_remote && io->node_count == 1 && !hints->striping_unit && buffer_bytes > LOCAL_BUFFER_BYTES) {
        plan.buffer_bytes = LOCAL_BUFFER_BYTES;
        plan.unit_log2 = OPAL_MIN(plan.unit_log2, LOCAL_BUFFER_LOG2);
    }
    transfer->range = range;
    *rc = run_plan(transfer, &plan);
    return true;
}

static const ompi_fcoll_ops_t ops = {.transfer = try_transfer};

MCA_COMPONENT(fcoll, two_phase, .help = "Ranks put their small pieces together, for few and large system calls",
              .priority = 50, .params = params, .ops = &ops);
