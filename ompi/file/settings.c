/* The calls that ask for or change a file's size, mode and view. */
#include "ompi/file/file.h"

#include "opal/util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

int ompi_file_require_random(const ompi_file_t *file)
{
    if (file->amode & MPI_MODE_SEQUENTIAL)
        return ompi_fail(MPI_ERR_UNSUPPORTED_OPERATION,
                         "%s was opened with MPI_MODE_SEQUENTIAL, which allows only access by the shared pointer",
                         file->name);
    return MPI_SUCCESS;
}

int ompi_file_require_access(const ompi_file_t *file, bool write)
{
    if (file->amode & (write ? MPI_MODE_RDONLY : MPI_MODE_WRONLY))
        return ompi_fail(write ? MPI_ERR_READ_ONLY : MPI_ERR_ACCESS, "%s was opened with %s", file->name,
                         write ? "MPI_MODE_RDONLY" : "MPI_MODE_WRONLY");
    return MPI_SUCCESS;
}

int ompi_file_get_amode(ompi_file_t *fh, int *amode)
{
    *amode = fh->amode;
    return MPI_SUCCESS;
}

int ompi_file_get_group(ompi_file_t *fh, ompi_group_t **group)
{
    return ompi_comm_group(fh->comm, group);
}

int ompi_file_get_size(ompi_file_t *fh, MPI_Offset *size)
{
    struct stat about;
    if (fstat(fh->fd, &about) != 0 || (S_ISBLK(about.st_mode) && (about.st_size = lseek(fh->fd, 0, SEEK_END)) < 0))
        return ompi_file_system_error(errno, "find the size of", fh->name);
    *size = about.st_size;
    return MPI_SUCCESS;
}

static int resize(ompi_file_t *file, int64_t size, bool preallocate)
{
    ompi_file_drain(file);
    int rc = size < 0 ? ompi_fail(MPI_ERR_ARG, "size is %" PRId64 ", and must not be negative", size)
                      : ompi_file_require_random(file);
    if ((rc = ompi_file_agree(file->comm, rc ? rc : ompi_file_require_access(file, true), size, "size")))
        return rc;
    int error = 0;
    if (file->comm->rank == 0 && (size || !preallocate)) {
        do
            error = preallocate ? posix_fallocate(file->fd, 0, size) : ftruncate(file->fd, size) ? errno : 0;
        while (error == EINTR);
    }
    return ompi_file_agree(file->comm, error ? ompi_file_system_error(error, "resize", file->name) : MPI_SUCCESS, 0,
                           "");
}

int ompi_file_set_size(ompi_file_t *fh, MPI_Offset size)
{
    return resize(fh, size, false);
}

int ompi_file_preallocate(ompi_file_t *fh, MPI_Offset size)
{
    return resize(fh, size, true);
}

/* Devices have nothing to flush, and say EINVAL. */
int ompi_file_sync(ompi_file_t *fh)
{
    ompi_file_drain(fh);
    bool failed = !(fh->amode & MPI_MODE_RDONLY) && fsync(fh->fd) != 0 && errno != EINVAL;
    return ompi_file_agree(fh->comm, failed ? ompi_file_system_error(errno, "flush", fh->name) : MPI_SUCCESS, 0, "");
}

int ompi_file_get_atomicity(ompi_file_t *fh, int *flag)
{
    *flag = fh->atomic;
    return MPI_SUCCESS;
}

int ompi_file_set_atomicity(ompi_file_t *fh, int flag)
{
    ompi_file_drain(fh);
    int rc = ompi_file_agree(fh->comm, MPI_SUCCESS, flag != 0, "flag");
    if (rc == MPI_SUCCESS)
        fh->atomic = flag;
    return rc;
}

static int check_view_type(const char *name, const ompi_datatype_t *type)
{
    if (type && type->committed)
        return MPI_SUCCESS;
    return ompi_fail(MPI_ERR_TYPE, "%s is not %s", name, type ? "committed; call MPI_Type_commit first" : "a datatype");
}

static int find_displacement(ompi_file_t *file, MPI_Offset *disp)
{
    bool sequential = file->amode & MPI_MODE_SEQUENTIAL;
    int rc = sequential ? ompi_barrier(file->comm, NULL) : MPI_SUCCESS;
    if (sequential != (*disp == MPI_DISPLACEMENT_CURRENT))
        return ompi_fail(MPI_ERR_ARG,
                         "disp is %" PRId64 ", and must be MPI_DISPLACEMENT_CURRENT if and only if the "
                         "file was opened with MPI_MODE_SEQUENTIAL",
                         (int64_t)*disp);
    if (!rc && sequential && !(rc = ompi_file_get_position_shared(file, disp)))
        rc = ompi_file_get_byte_offset(file, *disp, disp);
    return rc;
}

/* If any rank fails, all keep their views. */
int ompi_file_set_view(ompi_file_t *fh, MPI_Offset disp, ompi_datatype_t *etype, ompi_datatype_t *filetype,
                       const char *datarep, ompi_info_t *info)
{
    ompi_view_t view = {0};
    ompi_file_drain(fh);
    int rc = find_displacement(fh, &disp);
    if (!rc && !(rc = check_view_type("etype", etype)) && !(rc = check_view_type("filetype", filetype)))
        rc = ompi_view_create(&view, disp, etype, filetype, datarep, !(fh->amode & MPI_MODE_RDONLY));
    if ((rc = ompi_file_agree(fh->comm, rc, rc ? 0 : (int64_t)opal_hash_string(view.datarep->name), "datarep"))) {
        ompi_view_destroy(&view);
        return rc;
    }
    ompi_view_destroy(&fh->view);
    fh->view = view;
    fh->position = 0;
    if (fh->comm->rank == 0)
        ompi_shared_pointer_set(fh, 0);
    return ompi_file_hints_take(fh, info); /* which no rank leaves before rank 0 has come */
}

static ompi_datatype_t *hand_out(ompi_datatype_t *type)
{
    if (!type->permanent)
        ((ompi_datatype_t *)ompi_retain(type))->user_handles++;
    return type;
}

int ompi_file_get_view(ompi_file_t *fh, MPI_Offset *disp, ompi_datatype_t **etype, ompi_datatype_t **filetype,
                       char *datarep)
{
    *disp = fh->view.displacement;
    *etype = hand_out(fh->view.etype);
    *filetype = hand_out(fh->view.filetype);
    opal_copy_string(datarep, MPI_MAX_DATAREP_STRING, fh->view.datarep->name);
    return MPI_SUCCESS;
}

int ompi_file_get_type_extent(ompi_file_t *fh, ompi_datatype_t *datatype, int64_t *extent)
{
    ompi_datatype_t *in_file = NULL;
    int rc = ompi_datarep_type(fh->view.datarep, datatype, &in_file);
    if (rc == MPI_SUCCESS)
        *extent = ompi_extent(in_file);
    ompi_datatype_release(in_file);
    return rc;
}
