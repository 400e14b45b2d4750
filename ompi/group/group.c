#include "ompi/group/group.h"

static ompi_group_t empty = {.rank = MPI_UNDEFINED, .stride = 1};

void ompi_groups_predefine(void)
{
    ompi_object_predefine(&empty, OMPI_KIND_GROUP, MPI_GROUP_EMPTY);
}

ompi_group_t *ompi_group_of_range(opal_name_t first, int64_t stride, int size)
{
    if (!size)
        return &empty;
    ompi_group_t *group = ompi_object_new(sizeof *group, OMPI_KIND_GROUP);
    group->size = size;
    group->first = first;
    group->stride = size > 1 ? stride : 1;
    group->rank = ompi_group_find(group, opal_self.name);
    return group;
}

ompi_group_t *ompi_group_of_names(opal_name_t *names, int size)
{
    int64_t stride = size > 1 ? (int64_t)(names[1] - names[0]) : 1;
    int even = 1;
    while (even < size && (int64_t)(names[even] - names[even - 1]) == stride)
        even++;
    if (even >= size) {
        ompi_group_t *range = ompi_group_of_range(size ? names[0] : 0, stride, size);
        free(names);
        return range;
    }
    ompi_group_t *group = ompi_object_new(sizeof *group, OMPI_KIND_GROUP);
    group->size = size;
    group->names = names;
    group->rank = MPI_UNDEFINED;
    for (int rank = 0; rank < size; rank++)
        if (names[rank] == opal_self.name)
            group->rank = rank;
    return group;
}

void ompi_group_release(ompi_group_t *group)
{
    if (ompi_drop(group)) {
        free(group->names);
        free(group->ranks_by_name);
        ompi_object_delete(group);
    }
}

/* Open addressing over twice the members. An entry is a rank plus one. */
static size_t probe(const ompi_group_t *group, const int *table, opal_name_t name)
{
    size_t capacity = 2 * (size_t)group->size, at = opal_mix(name) % capacity;
    while (table[at] && group->names[table[at] - 1] != name)
        at = (at + 1) % capacity;
    return at;
}

int ompi_group_find(ompi_group_t *group, opal_name_t name)
{
    if (!group->names) {
        int64_t distance = (int64_t)(name - group->first), rank = distance / group->stride;
        return distance % group->stride == 0 && rank >= 0 && rank < group->size ? (int)rank : MPI_UNDEFINED;
    }
    int *table = group->ranks_by_name, *none = NULL;
    if (!table) {
        table = opal_alloc(2 * (size_t)group->size, sizeof *table);
        for (int rank = 0; rank < group->size; rank++)
            table[probe(group, table, group->names[rank])] = rank + 1;
        if (!atomic_compare_exchange_strong(&group->ranks_by_name, &none, table)) {
            free(table);
            table = none;
        }
    }
    int entry = table[probe(group, table, name)];
    return entry ? entry - 1 : MPI_UNDEFINED;
}

int ompi_group_first_with(const ompi_group_t *part, ompi_group_t *whole, bool present)
{
    for (int rank = 0; rank < part->size; rank++)
        if ((ompi_group_find(whole, ompi_group_name(part, rank)) != MPI_UNDEFINED) == present)
            return rank;
    return -1;
}

uint64_t ompi_group_hash(const ompi_group_t *group)
{
    uint64_t hash =
        opal_mix(opal_mix(group->first + (uint64_t)group->size * UINT64_C(0x10000000001)) + (uint64_t)group->stride);
    for (int rank = 0; group->names && rank < group->size; rank++)
        hash = opal_mix(hash + group->names[rank]);
    return hash;
}

int ompi_group_size(ompi_group_t *group, int *size)
{
    *size = group->size;
    return MPI_SUCCESS;
}

int ompi_group_rank(ompi_group_t *group, int *rank)
{
    *rank = group->rank;
    return MPI_SUCCESS;
}

int ompi_group_free(ompi_group_t **group)
{
    ompi_group_release(*group);
    *group = NULL;
    return MPI_SUCCESS;
}

int ompi_group_compare(ompi_group_t *group1, ompi_group_t *group2, int *result)
{
    int same = 0;
    while (group1->size == group2->size && same < group1->size &&
           ompi_group_name(group1, same) == ompi_group_name(group2, same))
        same++;
    *result = group1->size != group2->size                       ? MPI_UNEQUAL
              : same == group1->size                             ? MPI_IDENT
              : ompi_group_first_with(group1, group2, false) < 0 ? MPI_SIMILAR
                                                                 : MPI_UNEQUAL;
    return MPI_SUCCESS;
}

static int bad_rank(const char *name, int index, int rank, const ompi_group_t *group)
{
    return ompi_fail(MPI_ERR_RANK, "%s[%d] gives rank %d, and the group has ranks 0 to %d", name, index, rank,
                     group->size - 1);
}

int ompi_group_translate_ranks(ompi_group_t *group1, int n, const int ranks1[], ompi_group_t *group2, int ranks2[])
{
    for (int i = 0; i < n; i++) {
        if (ranks1[i] != MPI_PROC_NULL && (ranks1[i] < 0 || ranks1[i] >= group1->size))
            return bad_rank("ranks1", i, ranks1[i], group1);
        ranks2[i] =
            ranks1[i] == MPI_PROC_NULL ? MPI_PROC_NULL : ompi_group_find(group2, ompi_group_name(group1, ranks1[i]));
    }
    return MPI_SUCCESS;
}

/* All of `head`, then those of `tail` that are, or are not, in `filter`. */
static ompi_group_t *combine(const ompi_group_t *head, const ompi_group_t *tail, ompi_group_t *filter, bool present)
{
    opal_name_t *names = opal_alloc((size_t)head->size + (size_t)tail->size, sizeof *names);
    int size = 0;
    for (; size < head->size; size++)
        names[size] = ompi_group_name(head, size);
    for (int rank = 0; rank < tail->size; rank++)
        if ((ompi_group_find(filter, ompi_group_name(tail, rank)) != MPI_UNDEFINED) == present)
            names[size++] = ompi_group_name(tail, rank);
    return ompi_group_in_session(ompi_group_of_names(names, size), OPAL_MAX(head->session, tail->session));
}

ompi_group_t *ompi_group_join(const ompi_group_t *first, const ompi_group_t *second)
{
    return combine(first, second, &empty, false);
}

int ompi_group_union(ompi_group_t *group1, ompi_group_t *group2, ompi_group_t **newgroup)
{
    *newgroup = combine(group1, group2, group1, false);
    return MPI_SUCCESS;
}

int ompi_group_intersection(ompi_group_t *group1, ompi_group_t *group2, ompi_group_t **newgroup)
{
    *newgroup = combine(&empty, group1, group2, true);
    return MPI_SUCCESS;
}

int ompi_group_difference(ompi_group_t *group1, ompi_group_t *group2, ompi_group_t **newgroup)
{
    *newgroup = combine(&empty, group1, group2, false);
    return MPI_SUCCESS;
}

/* Each of the `n` items is a rank, or else a range. */
static int pick(ompi_group_t *group, int n, const int *ranks, int ranges[][3], bool include, ompi_group_t **newgroup)
{
    const char *name = ranks ? "ranks" : "ranges";
    if (n > 0 && !ranks && !ranges)
        return ompi_fail(MPI_ERR_ARG, "ranges is NULL");
    bool *picked = opal_alloc((size_t)group->size, sizeof *picked);
    opal_name_t *names = opal_alloc((size_t)group->size, sizeof *names);
    int size = 0, rc = MPI_SUCCESS;
    for (int i = 0; i < n && rc == MPI_SUCCESS; i++) {
        int64_t first = ranks ? ranks[i] : ranges[i][0], last = ranks ? first : ranges[i][1],
                step = ranks ? 1 : ranges[i][2];
        if (step == 0 || (last - first) * step < 0)
            rc = ompi_fail(MPI_ERR_ARG, "ranges[%d] has a stride of %d, which does not lead from %d to %d", i,
                           (int)step, (int)first, (int)last);
        for (int64_t rank = first; rc == MPI_SUCCESS && (step > 0 ? rank <= last : rank >= last); rank += step) {
            if (rank < 0 || rank >= group->size) {
                rc = bad_rank(name, i, (int)rank, group);
            } else if (picked[rank]) {
                rc = ompi_fail(MPI_ERR_RANK, "%s[%d] gives rank %d a second time", name, i, (int)rank);
            } else {
                picked[rank] = true;
                names[size++] = ompi_group_name(group, (int)rank);
            }
        }
    }
    if (!include) {
        size = 0;
        for (int rank = 0; rank < group->size; rank++)
            if (!picked[rank])
                names[size++] = ompi_group_name(group, rank);
    }
    free(picked);
    if (rc == MPI_SUCCESS)
        *newgroup = ompi_group_in_session(ompi_group_of_names(opal_realloc(names, (size_t)size, sizeof *names), size),
                                          group->session);
    else
        free(names);
    return rc;
}

int ompi_group_incl(ompi_group_t *group, int n, const int ranks[], ompi_group_t **newgroup)
{
    return pick(group, n, ranks, NULL, true, newgroup);
}

int ompi_group_excl(ompi_group_t *group, int n, const int ranks[], ompi_group_t **newgroup)
{
    return pick(group, n, ranks, NULL, false, newgroup);
}

int ompi_group_range_incl(ompi_group_t *group, int n, int ranges[][3], ompi_group_t **newgroup)
{
    return pick(group, n, NULL, ranges, true, newgroup);
}

int ompi_group_range_excl(ompi_group_t *group, int n, int ranges[][3], ompi_group_t **newgroup)
{
    return pick(group, n, NULL, ranges, false, newgroup);
}
