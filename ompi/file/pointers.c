/* Asking for and moving the file pointers. */
#include "ompi/file/file.h"

#include <inttypes.h>

int ompi_file_position(const ompi_file_t *file, int64_t offset, int64_t *position)
{
    if (offset < 0 || __builtin_mul_overflow(offset, file->view.etype_size, position))
        return ompi_fail(MPI_ERR_ARG, "the offset is %" PRId64 ", which is %s", offset,
                         offset < 0 ? "before the start of the view" : "past byte 2^63 of the file");
    return MPI_SUCCESS;
}

int ompi_file_get_byte_offset(ompi_file_t *fh, MPI_Offset offset, MPI_Offset *disp)
{
    ompi_range_t range = {&fh->view, .length = fh->view.tile->shape.size > 0};
    int rc = ompi_file_position(fh, offset, &range.position);
    if (!rc && !(rc = ompi_range_check(range)))
        *disp = range.length ? ompi_range_offset(range, 0) : fh->view.displacement;
    return rc;
}

int ompi_file_get_position(ompi_file_t *fh, MPI_Offset *offset)
{
    *offset = fh->position / fh->view.etype_size;
    return ompi_file_require_random(fh);
}

int ompi_file_get_position_shared(ompi_file_t *fh, MPI_Offset *offset)
{
    int64_t position = 0;
    int rc = ompi_shared_pointer_add(fh, 0, &position);
    *offset = position / fh->view.etype_size;
    return rc;
}

/* Changes `position` from the current one to the one sought. */
static int seek(ompi_file_t *file, int64_t offset, int whence, int64_t *position)
{
    MPI_Offset size = 0;
    int rc = ompi_file_require_random(file);
    if (!rc && whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR && whence != MPI_SEEK_END)
        rc = ompi_fail(MPI_ERR_ARG, "whence is %d, and must be MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END", whence);
    if (rc || (whence == MPI_SEEK_END && (rc = ompi_file_get_size(file, &size))))
        return rc;
    int64_t from = whence == MPI_SEEK_SET ? 0 : whence == MPI_SEEK_CUR ? *position : ompi_view_end(&file->view, size);
    if (__builtin_add_overflow(offset, from / file->view.etype_size, &offset))
        return ompi_fail(MPI_ERR_ARG, "the offset is past byte 2^63 of the file");
    return ompi_file_position(file, offset, position);
}

int ompi_file_seek(ompi_file_t *fh, MPI_Offset offset, int whence)
{
    int64_t position = fh->position;
    int rc = seek(fh, offset, whence, &position);
    if (rc == MPI_SUCCESS)
        fh->position = position;
    return rc;
}

int ompi_file_seek_shared(ompi_file_t *fh, MPI_Offset offset, int whence)
{
    int64_t position;
    ompi_file_drain(fh);
    int rc = ompi_file_agree(fh->comm, MPI_SUCCESS, (int64_t)(opal_mix((uint64_t)offset) + (uint64_t)whence),
                             "the offset with its whence");
    if (rc)
        return rc;
    if (fh->comm->rank == 0 && !(rc = ompi_shared_pointer_add(fh, 0, &position)) &&
        !(rc = seek(fh, offset, whence, &position)))
        ompi_shared_pointer_set(fh, position);
    return ompi_file_agree(fh->comm, rc, 0, "");
}
