/*
 * Within a node, each rank copies its pieces straight to or from a window that all map. There are two windows, so
 * that one is filled while the other is written, and one reduction a round keeps the ranks in step.
 */
#include "ompi/mca/fcoll/two_phase/two_phase.h"

/* The marks have a place of their own, where a window of another size finds zeros too. */
static size_t quarter(const ompi_file_t *file, const two_phase_plan_t *plan)
{
    return OPAL_MAX(OPAL_ROUND_UP((size_t)plan->window_bytes, 4096), file->fcoll_area.size / 4);
}

size_t two_phase_area_bytes(const ompi_file_t *file, const two_phase_plan_t *plan)
{
    return 4 * quarter(file, plan);
}

/* Ranks start at different places, or they would fight over every cache line. */
static void fill(const ompi_transfer_t *transfer, ompi_range_t part, two_phase_window_t *window)
{
    const ompi_comm_t *comm = transfer->file->comm;
    size_t cut = (part.length >> window->grain) / (size_t)comm->size * (size_t)comm->rank << window->grain;
    size_t bounds[][2] = {{cut, part.length}, {0, cut}};
    for (int i = 0; i < 2; i++) {
        ompi_range_t half = ompi_range_part(part, bounds[i][0], bounds[i][1]);
        ompi_range_copy(half, window->image, window->offset, &transfer->memory, transfer->done + bounds[i][0], true);
        ompi_range_walk(half, two_phase_mark, window);
    }
}

int two_phase_in_shared_memory(ompi_transfer_t *transfer, const two_phase_plan_t *plan)
{
    ompi_file_t *file = transfer->file;
    int rank = file->comm->rank, size = file->comm->size, rc = MPI_SUCCESS;
    size_t room = quarter(file, plan);
    int64_t next = plan->start;
    for (size_t round = 0; next != TWO_PHASE_NO_OFFSET; round++) {
        char *image = file->fcoll_area.base + round % 2 * room;
        two_phase_window_t window = {next - next % plan->window_bytes, image, image + 2 * room, plan->grain};
        int64_t from = next, to = OPAL_MIN(window.offset + plan->window_bytes, plan->end);
        int64_t share = OPAL_ROUND_UP((to - from + size - 1) / size, 4096);
        ompi_range_t part = two_phase_part(transfer, to);
        if (transfer->write)
            fill(transfer, part, &window);
        else
            rc = two_phase_read(file, &window, from + rank * share, OPAL_MIN(from + (rank + 1) * share, to), rc);
        transfer->done += part.length;
        next = two_phase_next(transfer);
        int stepped = two_phase_reduce(file, &next, 1, MPI_INT64_T, MPI_MIN);
        if (stepped)
            return stepped;
        if (!transfer->write)
            ompi_range_copy(part, image, window.offset, &transfer->memory, transfer->done - part.length, false);
        else if (rank == 0) /* the kernel lets one process at a time write to a file anyway */
            rc = two_phase_write(file, &window, from, to, rc);
    }
    return rc;
}
