/* Argument checks for generated bindings. Those that return an int have described the error, and give its class. */
#ifndef OMPI_BINDINGS_CHECKS_H
#define OMPI_BINDINGS_CHECKS_H

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/datatype.h"
#include "ompi/topo/topo.h"

#include <limits.h>

enum { OMPI_HANDLES_ON_STACK = 128 };

static inline bool ompi_is_peer(const ompi_comm_t *comm, int rank)
{
    return (unsigned)rank < (unsigned)comm->peer_count;
}

static inline bool ompi_is_valid_root(const ompi_comm_t *comm, int root)
{
    return ompi_is_peer(comm, root) || (comm->remote_group && (root == MPI_ROOT || root == MPI_PROC_NULL));
}

static inline bool ompi_size_fits(int64_t count, const ompi_datatype_t *type)
{
    int64_t bytes;
    return !__builtin_mul_overflow(count, type->shape.size, &bytes);
}

/* A null buffer is MPI_BOTTOM, which is right for a type of absolute addresses. The type is NULL if there are several.
 */
static inline bool ompi_may_be_bottom(int64_t count, const ompi_datatype_t *type)
{
    return count == 0 || !type || type->shape.size == 0 || (type->shape.true_lb != 0 && ompi_size_fits(count, type));
}

/* For a count that is not negative, where MPI_IN_PLACE is not allowed. */
static inline bool ompi_is_valid_buffer(ompi_data_t data)
{
    return data.buffer != MPI_IN_PLACE && ompi_size_fits(data.count, data.type) &&
           (data.buffer || ompi_may_be_bottom(data.count, data.type));
}

static inline int ompi_narrow(int64_t number)
{
    return number < INT_MIN || number > INT_MAX ? MPI_UNDEFINED : (int)number;
}

OPAL_API int64_t ompi_largest(ompi_counts_t counts, int64_t length);
OPAL_API int ompi_check_counts(ompi_counts_t counts, int64_t length, int error, const char *name);
OPAL_API OPAL_COLD int ompi_bad_buffer(const char *name, const void *buffer, int64_t count,
                                       const ompi_datatype_t *type);

OPAL_API OPAL_COLD int ompi_null_argument(int error, const char *name);
OPAL_API OPAL_COLD int ompi_negative(int error, const char *name, int64_t value);
OPAL_API OPAL_COLD int ompi_bad_rank(int error, const char *name, int rank, const ompi_comm_t *comm,
                                     const char *others);
/* `index` is -1 unless the argument is an array. */
OPAL_API OPAL_COLD int ompi_bad_handle(ompi_kind_t kind, const char *name, int64_t index, uintptr_t handle);

/* Raises the error itself. With `quiet` it calls no handler, and prints the message instead. */
OPAL_API OPAL_COLD int ompi_unsupported(ompi_comm_t *comm, const char *call, bool quiet);

#endif
