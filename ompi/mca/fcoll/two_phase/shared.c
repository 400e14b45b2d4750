/*
 * Two-phase I/O within a node, with collective buffers that all ranks map. Each round handles one file domain:
 *
 *   write   Each rank copies its pieces into the buffer. After an allreduce, rank 0 writes the buffer.
 *   read    Each rank reads an equal part of the domain. After an allreduce, each copies its pieces out.
 *
 * The allreduce is the round's barrier, and also finds the next offset at which any rank has data, so empty domains are
 * skipped. Rounds use two buffers in turn, so that the ranks fill one while the other is still being emptied.
 */
#include "ompi/mca/fcoll/two_phase/two_phase.h"

enum {
    PAGE_BYTES = 4096,
    BUFFERS = 2,
    AREAS = 2 * BUFFERS, /* The segment has equal areas: the images, and then their marks. */
};

/*
 * The areas fill the whole segment, even if it is larger than this plan needs. So the marks stay in one place from call
 * to call, where they are zero and no image has been.
 */
static size_t area_bytes(const ompi_io_t *io, const two_phase_plan_t *plan)
{
    return OPAL_MAX(OPAL_ROUND_UP((size_t)plan->buffer_bytes, PAGE_BYTES), io->fcoll_segment.size / AREAS);
}

size_t two_phase_segment_bytes(const ompi_io_t *io, const two_phase_plan_t *plan)
{
    return AREAS * area_bytes(io, plan);
}

/* Copies the bytes `from` up to `to` of this round's part into the buffer, and marks them. */
static void copy_in(const ompi_transfer_t *transfer, ompi_range_t part, size_t from, size_t to,
                    two_phase_buffer_t *buffer)
{
    ompi_range_t range = ompi_range_part(part, from, to);
    if (ompi_transfer_copy_image(transfer, transfer->done + from, range, buffer->image, buffer->offset))
        ompi_range_walk(range, two_phase_mark, buffer);
}

/*
 * Each rank starts at another point and wraps around. Otherwise the ranks would fight over every cache line. But a
 * device gives its bytes in order.
 */
static void fill(const ompi_transfer_t *transfer, ompi_range_t part, two_phase_buffer_t *buffer)
{
    const ompi_comm_t *comm = transfer->io->comm;
    size_t units = part.length >> buffer->unit_log2;
    size_t first_unit = units / (size_t)comm->size * (size_t)comm->rank;
    size_t start = transfer->staging ? 0 : first_unit << buffer->unit_log2;
    copy_in(transfer, part, start, part.length, buffer);
    copy_in(transfer, part, 0, start, buffer);
}

/* Reads this rank's part of the offsets `from` up to `to`. */
static int read_own_part(ompi_io_t *io, const two_phase_buffer_t *buffer, int64_t from, int64_t to, int rc)
{
    int size = io->comm->size;
    int64_t length = OPAL_ROUND_UP((to - from + size - 1) / size, PAGE_BYTES);
    int64_t start = from + io->comm->rank * length;
    return two_phase_read(io, buffer, start, OPAL_MIN(start + length, to), rc);
}

int two_phase_in_shared_memory(ompi_transfer_t *transfer, const two_phase_plan_t *plan)
{
    ompi_io_t *io = transfer->io;
    size_t area = area_bytes(io, plan);
    int file_rc = MPI_SUCCESS;

    int64_t next = plan->start;
    for (size_t round = 0; next != TWO_PHASE_NO_OFFSET; round++) {
        char *image = io->fcoll_segment.base + round % BUFFERS * area;
        two_phase_buffer_t buffer = {next - next % plan->buffer_bytes, image, image + BUFFERS * area, plan->unit_log2};
        int64_t from = next;
        int64_t to = OPAL_MIN(buffer.offset + plan->buffer_bytes, plan->end);
        ompi_range_t part = two_phase_next_part(transfer, to);
        size_t skip = transfer->done;

        if (transfer->write)
            fill(transfer, part, &buffer);
        else
            file_rc = read_own_part(io, &buffer, from, to, file_rc);
        transfer->done += part.length;

        next = two_phase_next_offset(transfer);
        int rc = ompi_io_allreduce(io, &next, 1, MPI_INT64_T, MPI_MIN);
        if (rc != MPI_SUCCESS)
            return rc;

        /* One rank writes, since the kernel lets only one process at a time write to a file anyway. */
        if (!transfer->write)
            ompi_transfer_copy_image(transfer, skip, part, image, buffer.offset);
        else if (io->comm->rank == 0)
            file_rc = two_phase_write(io, &buffer, from, to, file_rc);
    }
    return file_rc;
}
