#include "oshmem/collective/collective.h"

#include "ompi/datatype/datatype.h"
#include "oshmem/access/order.h"

#define BYTE ompi_predefined_type(MPI_BYTE)
#define UINT64 ompi_predefined_type(MPI_UINT64_T)

_Static_assert(sizeof(size_t) == sizeof(long) && sizeof(ptrdiff_t) == sizeof(long), "types.def reduces them as longs");

static ompi_op_t *op_of(MPI_Op op)
{
    return (ompi_op_t *)ompi_object_at((uintptr_t)op);
}

void oshmem_agree(ompi_comm_t *comm, uint64_t *words, int count, MPI_Op op, const oshmem_call_t *call)
{
    oshmem_check(ompi_allreduce(MPI_IN_PLACE, words, count, UINT64, op_of(op), comm, NULL), call);
}

void *oshmem_exchange(const void *record, size_t size, const oshmem_call_t *call)
{
    void *all = opal_alloc((size_t)oshmem_world()->size, size);
    oshmem_check(ompi_allgather(record, (int64_t)size, BYTE, all, (int64_t)size, BYTE, oshmem_world(), NULL), call);
    return all;
}

/* The barrier's own release orders the stores to mapped memory. */
int oshmem_barrier(shmem_team_t team, const oshmem_call_t *call)
{
    ompi_comm_t *comm = oshmem_team(team, call)->comm;
    oshmem_settle(call);
    return oshmem_check(ompi_barrier(comm, NULL), call);
}

static OPAL_ALWAYS_INLINE void check_buffers(void *dest, size_t dest_bytes, const void *source, size_t source_bytes,
                                             const oshmem_call_t *call)
{
    if (dest_bytes)
        oshmem_locate(dest, dest_bytes, true, "dest", call);
    if (source_bytes)
        oshmem_locate(source, source_bytes, false, "source", call);
}

int oshmem_broadcast(shmem_team_t team, void *dest, const void *source, size_t nelems, int root, bool to_root_too,
                     const oshmem_call_t *call)
{
    ompi_comm_t *comm = oshmem_team(team, call)->comm;
    size_t bytes = oshmem_times(nelems, call->size, call);
    if (root < 0 || root >= comm->size)
        oshmem_fail(call, "PE_root is %d, which is out of range: the PEs that take part are numbered 0 to %d", root,
                    comm->size - 1);
    bool is_root = root == comm->rank;
    check_buffers(dest, bytes, source, is_root ? bytes : 0, call);
    oshmem_check(ompi_bcast(is_root ? (void *)source : dest, (int64_t)bytes, BYTE, root, comm, NULL), call);
    if (is_root && to_root_too && bytes && dest != source)
        memmove(dest, source, bytes);
    return 0;
}

/* A source that lies within dest is moved to its own place there, before another PE's block can land on it. */
static const void *gather_source(char *dest, size_t total, size_t own_offset, const void *source, size_t bytes)
{
    if (!bytes || (uintptr_t)source - (uintptr_t)dest >= total)
        return source;
    memmove(dest + own_offset, source, bytes);
    return MPI_IN_PLACE;
}

int oshmem_collect(shmem_team_t team, void *dest, const void *source, size_t nelems, const oshmem_call_t *call)
{
    ompi_comm_t *comm = oshmem_team(team, call)->comm;
    int64_t bytes = (int64_t)oshmem_times(nelems, call->size, call), total = 0, few[64];
    int64_t *counts =
        2 * (size_t)comm->size <= OPAL_COUNT_OF(few) ? few : opal_alloc(2 * (size_t)comm->size, sizeof bytes);
    int64_t *offsets = counts + comm->size;
    check_buffers(dest, 0, source, (size_t)bytes, call);
    oshmem_check(ompi_allgather(&bytes, 1, UINT64, counts, 1, UINT64, comm, NULL), call);
    for (int pe = 0; pe < comm->size; total += counts[pe++])
        offsets[pe] = total;
    check_buffers(dest, (size_t)total, source, 0, call);
    source = gather_source(dest, (size_t)total, (size_t)offsets[comm->rank], source, (size_t)bytes);
    int rc = ompi_allgatherv(source, bytes, BYTE, dest, OMPI_COUNTS(counts), OMPI_COUNTS(offsets), BYTE, comm, NULL);
    if (counts != few)
        free(counts);
    return oshmem_check(rc, call);
}

int oshmem_fcollect(shmem_team_t team, void *dest, const void *source, size_t nelems, const oshmem_call_t *call)
{
    ompi_comm_t *comm = oshmem_team(team, call)->comm;
    size_t bytes = oshmem_times(nelems, call->size, call), total = oshmem_times(bytes, (size_t)comm->size, call);
    check_buffers(dest, total, source, bytes, call);
    source = gather_source(dest, total, bytes * (size_t)comm->rank, source, bytes);
    return oshmem_check(ompi_allgather(source, (int64_t)bytes, BYTE, dest, (int64_t)bytes, BYTE, comm, NULL), call);
}

int oshmem_alltoall(shmem_team_t team, void *dest, const void *source, size_t nelems, const oshmem_call_t *call)
{
    ompi_comm_t *comm = oshmem_team(team, call)->comm;
    size_t bytes = oshmem_times(nelems, call->size, call), total = oshmem_times(bytes, (size_t)comm->size, call);
    check_buffers(dest, total, source, total, call);
    source = source == dest ? MPI_IN_PLACE : source;
    return oshmem_check(ompi_alltoall(source, (int64_t)bytes, BYTE, dest, (int64_t)bytes, BYTE, comm, NULL), call);
}

/* One element, and the gap before the next. */
static ompi_datatype_t *spaced_type(ptrdiff_t stride, const oshmem_call_t *call)
{
    ompi_datatype_t *element, *spaced;
    oshmem_check(ompi_type_contiguous(call->size, BYTE, &element, true), call);
    oshmem_check(ompi_type_create_resized(element, 0, stride * call->size, &spaced, true), call);
    ompi_type_free(&element);
    ompi_type_commit(&spaced);
    return spaced;
}

static size_t spaced_bytes(size_t count, ptrdiff_t stride, const oshmem_call_t *call)
{
    return oshmem_times(oshmem_times(count - 1, (size_t)stride, call) + 1, call->size, call);
}

int oshmem_alltoalls(shmem_team_t team, void *dest, const void *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems,
                     const oshmem_call_t *call)
{
    ompi_comm_t *comm = oshmem_team(team, call)->comm;
    size_t count = oshmem_times(nelems, (size_t)comm->size, call);
    if (count > 1 && (dst < 1 || sst < 1))
        oshmem_fail(call, "dst is %td and sst is %td, and each must be at least 1", dst, sst);
    if (count <= 1 || (dst == 1 && sst == 1))
        return oshmem_alltoall(team, dest, source, nelems, call);
    check_buffers(dest, spaced_bytes(count, dst, call), source, spaced_bytes(count, sst, call), call);
    ompi_datatype_t *to = spaced_type(dst, call), *from = spaced_type(sst, call);
    source = source == dest && dst == sst ? MPI_IN_PLACE : source;
    int rc = ompi_alltoall(source, (int64_t)nelems, from, dest, (int64_t)nelems, to, comm, NULL);
    ompi_type_free(&to);
    ompi_type_free(&from);
    return oshmem_check(rc, call);
}

typedef int reduction_t(const void *, void *, int64_t, ompi_datatype_t *, ompi_op_t *, ompi_comm_t *,
                        ompi_deferred_t *);

static OPAL_ALWAYS_INLINE int combine(reduction_t *reduction, shmem_team_t team, void *dest, const void *source,
                                      size_t nelems, MPI_Op op, const oshmem_call_t *call)
{
    ompi_comm_t *comm = oshmem_team(team, call)->comm;
    size_t bytes = oshmem_times(nelems, call->size, call);
    check_buffers(dest, bytes, source, bytes, call);
    if (source != dest && (uintptr_t)dest < (uintptr_t)source + bytes && (uintptr_t)source < (uintptr_t)dest + bytes)
        oshmem_fail(call, "dest (%p) and source (%p) overlap; they must be the same or apart", dest, source);
    return oshmem_check(reduction(source == dest ? MPI_IN_PLACE : source, dest, (int64_t)nelems,
                                  ompi_predefined_type(call->datatype), op_of(op), comm, NULL),
                        call);
}

int oshmem_reduce(shmem_team_t team, void *dest, const void *source, size_t nelems, MPI_Op op,
                  const oshmem_call_t *call)
{
    return combine(ompi_allreduce, team, dest, source, nelems, op, call);
}

int oshmem_inscan(shmem_team_t team, void *dest, const void *source, size_t nelems, const oshmem_call_t *call)
{
    return combine(ompi_scan, team, dest, source, nelems, MPI_SUM, call);
}

int oshmem_exscan(shmem_team_t team, void *dest, const void *source, size_t nelems, const oshmem_call_t *call)
{
    combine(ompi_exscan, team, dest, source, nelems, MPI_SUM, call);
    if (nelems && oshmem_team(team, call)->comm->rank == 0)
        memset(dest, 0, nelems * call->size);
    return 0;
}

size_t oshmem_old_count(int nreduce, const oshmem_call_t *call)
{
    if (nreduce < 0)
        oshmem_fail(call, "nreduce is %d, and must not be negative", nreduce);
    return (size_t)nreduce;
}
