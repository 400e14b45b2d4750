/*
 * Independent access: one rank's read or write through its view.
 *
 * Each contiguous piece of the view takes one system call. If the buffer in memory is not plain, the data is packed
 * into a staging buffer on its way. A read of many small pieces uses data sieving instead. A write never does, since it
 * would have to write back bytes that lie outside its view.
 */
#include "ompi/io/io.h"

enum {
    STAGING_BYTES = 1 << 20,
    SIEVE_PIECES_MIN = 3,
    SIEVE_GAP_MAX = 4 << 10, /* Reading this much in vain costs about what one more system call does. */
};

/* Moves packed bytes piece by piece, and joins the pieces that touch. */
typedef struct {
    const ompi_transfer_t *transfer;
    char *bytes;
    size_t done;

    /* This piece has not been moved yet, since the next may extend it. */
    int64_t offset;
    size_t length;

    int rc;
    bool has_stopped; /* A failure or the end of the file has cut a piece short. */
} mover_t;

static void move_piece(mover_t *mover)
{
    const ompi_transfer_t *transfer = mover->transfer;
    size_t moved;
    mover->rc = ompi_fs_access(&transfer->io->fs, transfer->write, mover->bytes + mover->done, mover->length,
                               mover->offset, &moved);
    mover->done += moved;
    mover->has_stopped = moved < mover->length;
}

static bool move_vector(ompi_file_vector_t vector, void *context)
{
    mover_t *mover = context;
    for (size_t i = 0; i < vector.count; i++) {
        int64_t offset = vector.offset + (int64_t)i * vector.stride;
        if (offset != mover->offset + (int64_t)mover->length) {
            move_piece(mover);
            if (mover->has_stopped)
                return false;
            mover->offset = offset;
            mover->length = 0;
        }
        mover->length += vector.size;
    }
    return true;
}

/* Moves the transfer's next `length` bytes, which are packed at `bytes`. */
static int move_packed(ompi_transfer_t *transfer, char *bytes, size_t length)
{
    mover_t mover = {.transfer = transfer, .bytes = bytes, .rc = MPI_SUCCESS};
    ompi_range_walk(ompi_range_part(transfer->range, transfer->done, transfer->done + length), move_vector, &mover);
    if (!mover.has_stopped)
        move_piece(&mover);

    transfer->done += mover.done;
    return mover.rc;
}

static int move_staged(ompi_transfer_t *transfer)
{
    size_t total = transfer->range.length;
    char *staging = opal_realloc(NULL, OPAL_MIN(total, STAGING_BYTES), 1);

    int rc = MPI_SUCCESS;
    while (rc == MPI_SUCCESS && transfer->done < total) {
        size_t start = transfer->done;
        size_t length = OPAL_MIN(total - start, STAGING_BYTES);
        if (transfer->write && !ompi_transfer_pack(transfer, start, staging, length))
            break;
        rc = move_packed(transfer, staging, length);

        size_t moved = transfer->done - start;
        if (!transfer->write && !ompi_transfer_unpack(transfer, start, staging, moved))
            break;
        if (moved < length)
            break;
    }

    free(staging);
    return rc;
}

/*
 * Data sieving. It reads a stretch of the file with its gaps into a buffer, and picks the view's pieces out of that.
 *
 * Restriction: the range ascends.
 * Cost: one system call for each `capacity` bytes that the range spans, and one more copy of the data.
 * Source: Thakur, Gropp and Lusk, "Data Sieving and Collective I/O in ROMIO" (1999).
 */
static int read_sieved(ompi_transfer_t *transfer, char *buffer, size_t capacity)
{
    while (transfer->done < transfer->range.length) {
        ompi_range_t part = ompi_range_part(transfer->range, transfer->done, transfer->range.length);
        int64_t start = ompi_range_offset(part, 0);
        part.length = ompi_range_before(part, start + OPAL_MIN((int64_t)capacity, INT64_MAX - start));

        size_t wanted = (size_t)(ompi_range_end(part) - start);
        size_t got;
        int rc = ompi_fs_access(&transfer->io->fs, false, buffer, wanted, start, &got);

        part.length = ompi_range_before(part, start + (int64_t)got);
        bool is_stored = ompi_transfer_copy_image(transfer, transfer->done, part, buffer, start);
        transfer->done += part.length;
        if (rc != MPI_SUCCESS || got < wanted || !is_stored)
            return rc;
    }
    return MPI_SUCCESS;
}

/* The size of the buffer for data sieving, or 0 if the transfer should not use that. */
static size_t sieve_capacity(const ompi_transfer_t *transfer)
{
    const ompi_io_sieve_hints_t *hints = &transfer->io->sieve_hints;
    if (transfer->write || hints->for_reads == OMPI_HINT_DISABLE)
        return 0;

    ompi_range_t range = transfer->range;
    int64_t pieces = ompi_range_pieces(range);
    if (pieces < SIEVE_PIECES_MIN || !ompi_range_ascends(range))
        return 0;

    int64_t span = ompi_range_end(range) - ompi_range_offset(range, 0);
    bool pays = hints->for_reads == OMPI_HINT_ENABLE || span / pieces < SIEVE_GAP_MAX;
    return pays ? (size_t)OPAL_MIN(span, hints->buffer_bytes) : 0;
}

static int move(ompi_transfer_t *transfer)
{
    /* If there is no memory for sieving, the read goes piece by piece. */
    size_t capacity = sieve_capacity(transfer);
    char *buffer = capacity > 0 ? malloc(capacity) : NULL;
    if (buffer) {
        int rc = read_sieved(transfer, buffer, capacity);
        free(buffer);
        return rc;
    }

    if (!opal_buffer_is_plain(&transfer->memory))
        return move_staged(transfer);
    return move_packed(transfer, opal_buffer_at(&transfer->memory, 0), transfer->range.length);
}

int ompi_io_transfer(ompi_transfer_t *transfer)
{
    opal_assert(transfer->done == 0);
    ompi_range_t range = transfer->range;
    if (range.length == 0)
        return MPI_SUCCESS;

    /* A range that does not ascend could touch any byte. */
    bool ascends = ompi_range_ascends(range);
    int64_t from = ascends ? ompi_range_offset(range, 0) : 0;
    int64_t to = ascends ? ompi_range_end(range) : INT64_MAX;
    ompi_fs_region_t region;
    int rc = ompi_io_begin(transfer->io, &region, transfer->write, from, to);
    if (rc != MPI_SUCCESS)
        return rc;

    rc = move(transfer);
    return ompi_io_end(transfer->io, &region, rc);
}

int ompi_io_get_size(ompi_io_t *io, int64_t *size)
{
    ompi_fs_region_t region;
    int rc = ompi_io_begin(io, &region, false, 0, INT64_MAX);
    if (rc != MPI_SUCCESS)
        return rc;

    rc = ompi_fs_get_size(&io->fs, size);
    return ompi_io_end(io, &region, rc);
}
