/* Groups. One whose names are evenly spaced, as most are, takes no memory for each member. */
#ifndef OMPI_GROUP_GROUP_H
#define OMPI_GROUP_GROUP_H

#include "ompi/errhandler/errhandler.h"
#include "opal/proc/proc.h"

struct ompi_group {
    ompi_object_t object;
    int size;
    int rank;         /* of this process, or MPI_UNDEFINED */
    uint64_t session; /* the serial number of the one that it stems from, or 0 */
    opal_name_t first;
    int64_t stride;
    opal_name_t *names;           /* NULL for a range */
    _Atomic(int *) ranks_by_name; /* a hash table, made at the first search */
};

static inline opal_name_t ompi_group_name(const ompi_group_t *group, int rank)
{
    return group->names ? group->names[rank] : group->first + (uint64_t)(rank * group->stride);
}

/* For a group that has just been made. Returns it. */
static inline ompi_group_t *ompi_group_in_session(ompi_group_t *group, uint64_t session)
{
    if (group->size)
        group->session = session;
    return group;
}

OPAL_API ompi_group_t *ompi_group_of_range(opal_name_t first, int64_t stride, int size);
/* Takes the array, which came from opal_alloc. */
OPAL_API ompi_group_t *ompi_group_of_names(opal_name_t *names, int size);
/* The members of both, which share none, in that order. */
OPAL_API ompi_group_t *ompi_group_join(const ompi_group_t *first, const ompi_group_t *second);
OPAL_API void ompi_group_release(ompi_group_t *group);

/* The rank, or MPI_UNDEFINED. */
OPAL_API int ompi_group_find(ompi_group_t *group, opal_name_t name);
/* The first rank of `part` that is, or is not, in `whole`; or -1. */
OPAL_API int ompi_group_first_with(const ompi_group_t *part, ompi_group_t *whole, bool present);
/* Equal for equal groups, on every process. */
OPAL_API uint64_t ompi_group_hash(const ompi_group_t *group);

#endif
