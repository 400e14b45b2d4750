/*
 * The calls that read and write. Each of them takes the same steps:
 *
 *   1. It checks the arguments. For a write in a representation that is not native, it converts the data.
 *   2. It claims its range of the view: at an explicit offset, or by advancing one of the file pointers.
 *   3. It moves the data, independently (ompi/io) or collectively (ompi/mca/fcoll).
 *   4. For a read in a representation that is not native, it converts the data.
 *
 * A nonblocking call does the first two steps itself, so that the file pointers move in the order of the calls. It may
 * leave the rest to an I/O worker. A buffer on a device is not touched before step 3, so that the worker waits for the
 * device, and not the program.
 */
#include "ompi/file/file.h"

#include "ompi/checks/checks.h"
#include "ompi/datatype/device.h"
#include "ompi/file/conversion.h"
#include "ompi/mca/fcoll/fcoll.h"
#include "ompi/op/op.h"
#include "ompi/request/request.h"

#include <inttypes.h>

/* The kind of an access has one direction and one way of positioning, and may be collective. */
enum {
    READ = 1 << 0,
    WRITE = 1 << 1,
    EXPLICIT = 1 << 2,
    INDIVIDUAL = 1 << 3,
    SHARED = 1 << 4,
    COLLECTIVE = 1 << 5,
};

/* An independent access of up to this size is quicker done than handed to a worker. */
enum { IMMEDIATE_BYTES_MAX = 64 << 10 };

typedef struct {
    ompi_file_t *file;
    unsigned kind;
    ompi_data_t data;
    bool is_on_device;
    opal_vci_t *workers_vci; /* It is NULL unless an I/O worker performs the access. */
    ompi_transfer_t transfer;
    char *stored; /* The data in the file's representation. It is NULL if that is native. */
    size_t bytes; /* The native bytes that were accessed, for the status. */
} access_t;

/* The bindings leave this check to the collective calls, in which a rank with a bad argument must still take part. */
static int check_data(ompi_data_t data)
{
    if (!data.type)
        return ompi_fail(MPI_ERR_TYPE, "datatype is null, freed or was never set");
    if (!data.type->committed)
        return ompi_bad_handle(OMPI_KIND_TYPE, "datatype", -1, data.type->object.handle);
    if (data.count < 0)
        return ompi_negative(MPI_ERR_COUNT, "count", data.count);
    if (!ompi_is_valid_buffer(data))
        return ompi_bad_buffer("buf", data.buffer, data.count, data.type);
    return MPI_SUCCESS;
}

/* Gives the bytes that the data takes in the file. */
static int find_length(const ompi_view_t *view, ompi_data_t data, size_t *length)
{
    int64_t bytes;
    int rc = ompi_datarep_size(view->datarep, data.type, &bytes);
    if (rc != MPI_SUCCESS)
        return rc;
    if (__builtin_mul_overflow(bytes, data.count, &bytes))
        return ompi_fail(MPI_ERR_COUNT, "count is %" PRId64 ", which makes more than 2^63 bytes", data.count);
    if (bytes % view->etype_size != 0)
        return ompi_fail(MPI_ERR_TYPE,
                         "the data has %" PRId64 " bytes, which is not a multiple of the etype's %" PRId64, bytes,
                         view->etype_size);

    *length = (size_t)bytes;
    return MPI_SUCCESS;
}

/* Converts between the data and its stored form. After a read, it also sets the native bytes. */
static int convert(access_t *access)
{
    const ompi_transfer_t *transfer = &access->transfer;
    ompi_conversion_t conversion = {.datarep = transfer->range.view->datarep,
                                    .data = access->data,
                                    .is_on_device = access->is_on_device,
                                    .write = transfer->write,
                                    .stored = access->stored,
                                    .length = transfer->done};
    int rc = ompi_file_convert(&conversion, access->workers_vci);
    access->bytes = conversion.length;
    return rc;
}

/* Step 1. It sets the transfer's length and its memory. */
static int check_and_encode(access_t *access)
{
    ompi_transfer_t *transfer = &access->transfer;
    const ompi_view_t *view = transfer->range.view;
    int rc = check_data(access->data);
    if (rc == MPI_SUCCESS && !(access->kind & SHARED))
        rc = ompi_file_require_random_access(access->file);
    if (rc == MPI_SUCCESS)
        rc = ompi_file_require_mode(access->file, transfer->write);
    if (rc == MPI_SUCCESS)
        rc = find_length(view, access->data, &transfer->range.length);
    if (rc == MPI_SUCCESS)
        rc = ompi_range_check(transfer->range);
    if (rc != MPI_SUCCESS)
        return rc;

    size_t length = transfer->range.length;
    transfer->memory = ompi_program_buffer(access->data, NULL);
    access->is_on_device = transfer->memory.kind == OPAL_MEMORY_DEVICE;
    if (length == 0 || view->datarep->kind == OMPI_DATAREP_NATIVE)
        return MPI_SUCCESS;

    access->stored = malloc(length);
    if (!access->stored)
        return ompi_fail(MPI_ERR_NO_MEM, "cannot allocate %zu bytes to convert the data in", length);
    transfer->memory = opal_buffer_of_bytes(access->stored, length);
    return transfer->write && !access->is_on_device ? convert(access) : MPI_SUCCESS;
}

/* A scan puts the ranges in the order of the ranks. The last rank learns their total, and moves the pointer for all. */
static int claim_in_rank_order(ompi_io_t *io, ompi_range_t *range)
{
    ompi_comm_t *comm = io->comm;
    ompi_datatype_t *int64 = ompi_predefined_type(MPI_INT64_T);
    int last_rank = comm->size - 1;
    int64_t length = (int64_t)range->length;
    int64_t end = 0;
    int rc = ompi_scan(&length, &end, 1, int64, ompi_predefined_op(MPI_SUM), comm, NULL);

    int64_t start = 0;
    if (rc == MPI_SUCCESS && comm->rank == last_rank)
        rc = ompi_io_fetch_and_add(io, OMPI_IO_SHARED_POINTER, end, &start);
    rc = ompi_io_agree(io, rc);
    if (rc == MPI_SUCCESS)
        rc = ompi_bcast(&start, 1, int64, last_rank, comm, NULL);

    /* The sum is unsigned, because it may overflow in an erroneous program. */
    range->position = (int64_t)((uint64_t)start + (uint64_t)(end - length));
    return rc;
}

/* Several threads may do this at once. The pointer stays where it is if the range would be invalid. */
static int claim_at_individual_pointer(ompi_file_t *file, ompi_range_t *range)
{
    range->position = file->position;
    for (;;) {
        int rc = ompi_range_check(*range);
        if (rc != MPI_SUCCESS)
            return rc;

        int64_t end = range->position + (int64_t)range->length;
        if (atomic_compare_exchange_weak(&file->position, &range->position, end))
            return MPI_SUCCESS;
    }
}

/* Step 2. It sets the transfer's position. */
static int claim_range(access_t *access, int64_t offset)
{
    ompi_file_t *file = access->file;
    ompi_range_t *range = &access->transfer.range;
    if (access->kind & INDIVIDUAL)
        return claim_at_individual_pointer(file, range);

    int rc;
    if (access->kind & EXPLICIT)
        rc = ompi_file_position(file, offset, &range->position);
    else if (access->kind & COLLECTIVE)
        rc = claim_in_rank_order(&file->io, range);
    else
        rc = ompi_io_fetch_and_add(&file->io, OMPI_IO_SHARED_POINTER, (int64_t)range->length, &range->position);
    return rc == MPI_SUCCESS ? ompi_range_check(*range) : rc;
}

/*
 * Steps 1 and 2. `rc` is an error that the caller has found already, or MPI_SUCCESS. An access that fails is left
 * empty, so that its rank can still take part in a collective call.
 */
static int prepare(access_t *access, ompi_file_t *file, unsigned kind, int64_t offset, ompi_data_t data, int rc)
{
    ompi_range_t empty = {.view = &file->view};
    *access = (access_t){
        .file = file, .kind = kind, .data = data, .transfer = {.io = &file->io, .write = kind & WRITE, .range = empty}};
    if (rc == MPI_SUCCESS)
        rc = check_and_encode(access);
    if (rc != MPI_SUCCESS)
        access->transfer.range = empty;

    /* In an ordered access, claiming is collective too. */
    bool is_ordered = kind & SHARED && kind & COLLECTIVE;
    if (rc == MPI_SUCCESS || is_ordered)
        rc = ompi_first_error(rc, claim_range(access, offset));
    if (rc != MPI_SUCCESS)
        access->transfer.range = empty;
    return rc;
}

/* Step 3. */
static int move_data(access_t *access)
{
    ompi_transfer_t *transfer = &access->transfer;
    if (transfer->memory.kind == OPAL_MEMORY_DEVICE)
        transfer->staging = opal_staging_open(&transfer->memory, 0, transfer->range.length, !transfer->write);
    int rc = access->kind & COLLECTIVE ? ompi_fcoll_transfer(transfer) : ompi_io_transfer(transfer);

    const char *failure = transfer->staging ? opal_staging_close(transfer->staging) : NULL;
    if (!failure)
        return rc;
    transfer->done = 0;
    return ompi_fail(MPI_ERR_BUFFER, "%s", failure);
}

/* Steps 3 and 4, and the conversion that step 1 has left. If that fails, the access is left empty. */
static int perform(access_t *access)
{
    ompi_transfer_t *transfer = &access->transfer;
    int rc = MPI_SUCCESS;
    if (access->stored && access->is_on_device && transfer->write && transfer->range.length > 0)
        rc = convert(access);
    if (rc != MPI_SUCCESS)
        transfer->range.length = 0;

    rc = ompi_first_error(rc, move_data(access));
    access->bytes = transfer->done;
    if (!access->stored)
        return rc;

    if (transfer->write)
        access->bytes = rc == MPI_SUCCESS ? ompi_data_size(access->data) : 0;
    else if (rc == MPI_SUCCESS)
        rc = convert(access);
    free(access->stored);
    return rc;
}

/* Moves the individual pointer back to the end of what is really accessed, unless another thread has moved it on. */
static void return_unused_range(const access_t *access, ompi_range_t claimed, size_t used)
{
    if (!(access->kind & INDIVIDUAL) || used >= claimed.length)
        return;

    int64_t claimed_end = claimed.position + (int64_t)claimed.length;
    int64_t used_end = claimed.position + OPAL_ROUND_UP((int64_t)used, claimed.view->etype_size);
    atomic_compare_exchange_strong(&access->file->position, &claimed_end, used_end);
}

/* Does all steps on the calling thread. `rc` is as for `prepare`. */
static int access_now(ompi_file_t *file, unsigned kind, int64_t offset, ompi_data_t data, int rc, size_t *bytes)
{
    /* The ranks must do their collective accesses in one order, so earlier nonblocking ones go first. */
    if (kind & COLLECTIVE)
        ompi_io_worker_drain(&file->collective_worker, file->io.comm->vci);

    access_t access;
    rc = prepare(&access, file, kind, offset, data, rc);
    ompi_range_t claimed = access.transfer.range;
    int perform_rc = perform(&access);
    return_unused_range(&access, claimed, access.transfer.done);

    *bytes = rc == MPI_SUCCESS ? access.bytes : 0;
    return ompi_first_error(rc, perform_rc);
}

static int access_blocking(ompi_file_t *file, unsigned kind, int64_t offset, ompi_data_t data, MPI_Status *status)
{
    size_t bytes;
    int rc = access_now(file, kind, offset, data, MPI_SUCCESS, &bytes);
    ompi_status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, bytes, false);
    return rc;
}

/* The standard lets the first half of a split collective do all the work. */
static int begin_split(ompi_file_t *file, unsigned kind, int64_t offset, ompi_data_t data)
{
    int rc = MPI_SUCCESS;
    if (file->split.kind != 0)
        rc = ompi_fail(MPI_ERR_IO, "a split collective on %s has not been ended", file->io.fs.name);

    size_t bytes;
    rc = access_now(file, kind, offset, data, rc, &bytes);
    if (rc == MPI_SUCCESS) {
        file->split.kind = kind;
        file->split.bytes = bytes;
    }
    return rc;
}

static int end_split(ompi_file_t *file, unsigned kind, MPI_Status *status)
{
    if (file->split.kind != kind)
        return ompi_fail(MPI_ERR_IO, "no split collective of this kind has begun on %s", file->io.fs.name);

    file->split.kind = 0;
    ompi_status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, file->split.bytes, false);
    return MPI_SUCCESS;
}

/* The request of a nonblocking access. It holds the file and the datatype. */
typedef struct {
    ompi_request_t request;
    ompi_io_job_t job;
    access_t access;
    char *failure; /* The error's message, which the worker's thread may have recorded. */
} io_request_t;

static void release(ompi_request_t *request)
{
    io_request_t *io_request = (io_request_t *)request;
    ompi_datatype_release(io_request->access.data.type);
    ompi_file_release(io_request->access.file);
    free(io_request->failure);
    ompi_object_delete(io_request);
}

static void explain(const ompi_request_t *request)
{
    const io_request_t *io_request = (const io_request_t *)request;
    opal_record_error("%s", io_request->failure);
    ompi_set_error_context(io_request->access.file);
}

/* An access counts as under way from its start, so cancelling it has no effect. */
static int cancel(ompi_request_t *request OPAL_UNUSED)
{
    return MPI_SUCCESS;
}

static void perform_and_complete(ompi_io_job_t *job)
{
    io_request_t *io_request = OPAL_CONTAINER_OF(job, io_request_t, job);
    ompi_request_t *request = &io_request->request;
    request->error = perform(&io_request->access);
    request->bytes = io_request->access.bytes;
    if (request->error != MPI_SUCCESS)
        io_request->failure = opal_strdup(opal_last_error());

    opal_vci_t *vci = request->vci;
    opal_lock(&vci->lock);
    ompi_request_complete(request);
    opal_wake();
    opal_unlock(&vci->lock);
}

/* The individual pointer must be right when a nonblocking read returns, so the file's size stands in for the result. */
static void stop_pointer_at_end_of_file(const access_t *access)
{
    ompi_io_t *io = access->transfer.io;
    ompi_range_t range = access->transfer.range;
    int64_t size = 0;
    if (io->fs.is_regular && ompi_range_ascends(range) && ompi_io_get_size(io, &size) == MPI_SUCCESS)
        return_unused_range(access, range, ompi_range_before(range, size));
}

/* Returns NULL for an access that the calling thread should do at once. */
static ompi_io_worker_t *choose_worker(const access_t *access, bool calls_program)
{
    if (access->kind & COLLECTIVE)
        return &access->file->collective_worker;
    bool is_long = access->transfer.range.length > IMMEDIATE_BYTES_MAX;
    return access->is_on_device || (is_long && !calls_program) ? &access->file->independent_worker : NULL;
}

static int access_nonblocking(ompi_file_t *file, unsigned kind, int64_t offset, ompi_data_t data,
                              ompi_request_t **request)
{
    static const ompi_request_ops_t ops = {.release = release, .explain = explain, .cancel = cancel};
    io_request_t *io_request = opal_alloc(1, sizeof *io_request);
    ompi_request_init(&io_request->request, &ops, file->io.comm->vci, NULL);
    ompi_request_activate(&io_request->request);
    io_request->job.run = perform_and_complete;
    ompi_retain(file);
    ompi_retain(data.type);

    /* Only the program's threads may call its conversion functions. This thread must not wait for other ranks. */
    bool calls_program = file->view.datarep->kind == OMPI_DATAREP_USER;
    if (calls_program || file->io.comm->size == 1)
        kind &= ~(unsigned)COLLECTIVE;

    int rc = prepare(&io_request->access, file, kind, offset, data, MPI_SUCCESS);
    if (kind & READ && kind & INDIVIDUAL)
        stop_pointer_at_end_of_file(&io_request->access);

    /* After a failure the program gets no request, but the empty access still runs, for the sake of the other ranks. */
    if (rc == MPI_SUCCESS)
        *request = &io_request->request;
    else
        io_request->request.on_complete = release;

    ompi_io_worker_t *worker = choose_worker(&io_request->access, calls_program);
    if (worker) {
        io_request->access.workers_vci = file->io.comm->vci;
        ompi_io_worker_post(worker, &io_request->job);
    } else {
        perform_and_complete(&io_request->job);
    }
    return rc;
}

/*
 * The entry points differ only in their kind, and in whether they have an offset. In these macros, `at` is the offset
 * to use, and the last argument declares it if the function has one.
 */
#define DATA ((ompi_data_t){(void *)buf, count, datatype})
#define BLOCKING(name, buffer_t, kind, at, ...)                                                                        \
    int ompi_file_##name(ompi_file_t *fh, ##__VA_ARGS__, buffer_t buf, int64_t count, ompi_datatype_t *datatype,       \
                         MPI_Status *status)                                                                           \
    {                                                                                                                  \
        return access_blocking(fh, kind, at, DATA, status);                                                            \
    }
#define BLOCKING_AND_NONBLOCKING(name, buffer_t, kind, at, ...)                                                        \
    BLOCKING(name, buffer_t, kind, at, ##__VA_ARGS__)                                                                  \
    int ompi_file_i##name(ompi_file_t *fh, ##__VA_ARGS__, buffer_t buf, int64_t count, ompi_datatype_t *datatype,      \
                          ompi_request_t **request)                                                                    \
    {                                                                                                                  \
        return access_nonblocking(fh, kind, at, DATA, request);                                                        \
    }
#define SPLIT(name, buffer_t, kind, at, ...)                                                                           \
    int ompi_file_##name##_begin(ompi_file_t *fh, ##__VA_ARGS__, buffer_t buf, int64_t count,                          \
                                 ompi_datatype_t *datatype)                                                            \
    {                                                                                                                  \
        return begin_split(fh, kind, at, DATA);                                                                        \
    }                                                                                                                  \
    int ompi_file_##name##_end(ompi_file_t *fh, buffer_t buf OPAL_UNUSED, MPI_Status *status)                          \
    {                                                                                                                  \
        return end_split(fh, kind, status);                                                                            \
    }
#define ENTRY_POINTS(stem, buffer_t, direction)                                                                        \
    BLOCKING_AND_NONBLOCKING(stem, buffer_t, direction | INDIVIDUAL, 0)                                                \
    BLOCKING_AND_NONBLOCKING(stem##_at, buffer_t, direction | EXPLICIT, offset, MPI_Offset offset)                     \
    BLOCKING_AND_NONBLOCKING(stem##_shared, buffer_t, direction | SHARED, 0)                                           \
    BLOCKING_AND_NONBLOCKING(stem##_all, buffer_t, direction | INDIVIDUAL | COLLECTIVE, 0)                             \
    SPLIT(stem##_all, buffer_t, direction | INDIVIDUAL | COLLECTIVE, 0)                                                \
    BLOCKING_AND_NONBLOCKING(stem##_at_all, buffer_t, direction | EXPLICIT | COLLECTIVE, offset, MPI_Offset offset)    \
    SPLIT(stem##_at_all, buffer_t, direction | EXPLICIT | COLLECTIVE, offset, MPI_Offset offset)                       \
    BLOCKING(stem##_ordered, buffer_t, direction | SHARED | COLLECTIVE, 0)                                             \
    SPLIT(stem##_ordered, buffer_t, direction | SHARED | COLLECTIVE, 0)

ENTRY_POINTS(read, void *, READ)
ENTRY_POINTS(write, const void *, WRITE)
