/* Foreign values that no kind of parameter reveals: in error codes, attributes, a type's contents and the like. */
#include "ompi/bindings/abi/adapter.h"

#include "opal/util/text.h"

int abi_in_errcode(int code)
{
    if (code < ABI_MPI_ERR_LASTCODE)
        return abi_in_error_class(code);
    return (int)((unsigned)code - ABI_MPI_ERR_LASTCODE + MPI_ERR_LASTCODE);
}

int abi_out_failure(int code)
{
    if (code < MPI_ERR_LASTCODE)
        return abi_out_error_class(code);
    return (int)((unsigned)code - MPI_ERR_LASTCODE + ABI_MPI_ERR_LASTCODE);
}

/* For the Fortran libraries on top of an adapter. Beside handles, they take keys and, with no kind, error codes. */
OPAL_API int ompi_adapter_from_fortran(int kind, int value)
{
    return kind == OMPI_KIND_NONE     ? abi_in_errcode(value)
           : kind == OMPI_KIND_KEYVAL ? abi_in_keyval(value)
                                      : (int)abi_from_fortran(value, (ompi_kind_t)kind);
}

OPAL_API int ompi_adapter_to_fortran(int kind, int native)
{
    return kind == OMPI_KIND_NONE     ? abi_out_errcode(native)
           : kind == OMPI_KIND_KEYVAL ? abi_out_keyval(native)
                                      : abi_to_fortran((unsigned)native, (ompi_kind_t)kind);
}

int abi_copy_status(const abi_status_t *from, abi_status_t *to, const char *call)
{
    if (!from || !to || abi_is_ignored(from) || abi_is_ignored(to))
        return abi_out_errcode(ompi_raise(NULL, ompi_null_argument(MPI_ERR_ARG, "a status"), call));
    *to = *from;
    return MPI_SUCCESS;
}

void abi_give_string(char *given, size_t capacity, const char *text, int *length)
{
    size_t copied = opal_copy_string(given, capacity, text);
    if (length)
        *length = (int)copied;
}

/* A predefined attribute is a pointer to an integer, which must outlive the call. */
void abi_translate_attribute(int keyval, void *attribute_val)
{
    static const int small[] = {-4, -3, -2, -1, 0, 1, 2, 3, 4}, *const zero = &small[4];
    static _Atomic int last_used_code;
    const int *value;
    memcpy(&value, attribute_val, sizeof value);
    if (keyval == MPI_IO || keyval == MPI_HOST) {
        value = *value < 0 ? zero + abi_out_rank(*value) : value;
    } else if (keyval == MPI_WIN_CREATE_FLAVOR) {
        value = zero + abi_out_flavor(*value);
    } else if (keyval == MPI_WIN_MODEL) {
        value = zero + abi_out_model(*value);
    } else if (keyval == MPI_LASTUSEDCODE) {
        last_used_code = abi_out_errcode(*value);
        value = (const int *)&last_used_code;
    }
    memcpy(attribute_val, &value, sizeof value);
}

/* Counted from the end, the integers of an array type lie alike in both widths. */
void abi_translate_contents(MPI_Datatype datatype, int *integers)
{
    const ompi_datatype_t *type = ompi_find((uintptr_t)datatype, OMPI_KIND_TYPE);
    if (type->recipe.combiner != MPI_COMBINER_SUBARRAY && type->recipe.combiner != MPI_COMBINER_DARRAY)
        return;
    int *order = &integers[type->recipe.integer_count - 1];
    *order = abi_out_order(*order);
    int dimensions = type->recipe.combiner == MPI_COMBINER_DARRAY ? integers[2] : 0;
    int *distributions = order - 3 * dimensions, *arguments = order - 2 * dimensions;
    for (int i = 0; i < dimensions; i++) {
        distributions[i] = abi_out_distribution(distributions[i]);
        arguments[i] = abi_out_darg(arguments[i]);
    }
}

/* Programs choose their calls by it, so an ABI that stops short of our version keeps its own. */
void abi_translate_version(int *version OPAL_UNUSED, int *subversion OPAL_UNUSED)
{
#ifdef ABI_MPI_VERSION
    *version = ABI_MPI_VERSION;
    *subversion = ABI_MPI_SUBVERSION;
#endif
}

void abi_translate_detached(void *buffer_addr OPAL_UNUSED)
{
#ifdef ABI_MPI_BUFFER_AUTOMATIC
    if (!memcmp(buffer_addr, &(void *){MPI_BUFFER_AUTOMATIC}, sizeof(void *)))
        memcpy(buffer_addr, &(intptr_t){ABI_MPI_BUFFER_AUTOMATIC}, sizeof(void *));
#endif
}

/* Only the root is sure to know how many there are. */
void abi_translate_spawn_errors(MPI_Comm comm, int root, int count, const int *maxprocs, int *codes)
{
    const ompi_comm_t *parents = ompi_find((uintptr_t)comm, OMPI_KIND_COMM);
    if (!parents || parents->rank != root || !maxprocs || !codes)
        return;
    for (int i = 0; i < count; i++)
        for (int k = 0; k < maxprocs[i]; k++, codes++)
            if (*codes == MPI_ERR_SPAWN)
                *codes = ABI_MPI_ERR_SPAWN;
}

MPI_Info abi_guide_split(int given OPAL_UNUSED, int *split_type OPAL_UNUSED, MPI_Info *info OPAL_UNUSED)
{
#ifdef ABI_OMPI_COMM_TYPE_CORE
    static const char *const resources[] = {
        [ABI_OMPI_COMM_TYPE_HWTHREAD] = "hwloc://PU",     [ABI_OMPI_COMM_TYPE_CORE] = "hwloc://Core",
        [ABI_OMPI_COMM_TYPE_L1CACHE] = "hwloc://L1Cache", [ABI_OMPI_COMM_TYPE_L2CACHE] = "hwloc://L2Cache",
        [ABI_OMPI_COMM_TYPE_L3CACHE] = "hwloc://L3Cache", [ABI_OMPI_COMM_TYPE_SOCKET] = "hwloc://Package",
        [ABI_OMPI_COMM_TYPE_NUMA] = "hwloc://NUMANode",   [ABI_OMPI_COMM_TYPE_BOARD] = "mpi_shared_memory",
        [ABI_OMPI_COMM_TYPE_HOST] = "mpi_shared_memory",
    };
    if ((unsigned)given < OPAL_COUNT_OF(resources) && resources[given]) {
        ompi_info_t *guide;
        ompi_info_create(&guide);
        ompi_info_set(guide, "mpi_hw_resource_type", resources[given]);
        *split_type = MPI_COMM_TYPE_HW_GUIDED;
        return *info = (MPI_Info)ompi_handle_of(guide);
    }
#endif
    return NULL;
}

void abi_drop_guide(MPI_Info guide)
{
    if (guide)
        ompi_info_free(&(ompi_info_t *){ompi_find((uintptr_t)guide, OMPI_KIND_INFO)});
}
