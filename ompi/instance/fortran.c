/* What the library takes a Fortran compiler to be like. Bindings built elsewhere ask that, or state their own. */
#include "ompi/info/info.h"

/* The predefined datatypes are fixed, so these are too. */
static const ompi_hint_t properties[] = {
    {"mpi_logical_size", "4"},
    {"mpi_integer_size", "4"},
    {"mpi_real_size", "4"},
    {"mpi_double_precision_size", "8"},
    {"mpi_logical1_supported", "true"},
    {"mpi_logical2_supported", "true"},
    {"mpi_logical4_supported", "true"},
    {"mpi_logical8_supported", "true"},
    {"mpi_logical16_supported", "true"},
    {"mpi_integer1_supported", "true"},
    {"mpi_integer2_supported", "true"},
    {"mpi_integer4_supported", "true"},
    {"mpi_integer8_supported", "true"},
    {"mpi_integer16_supported", "true"},
    {"mpi_real2_supported", "false"},
    {"mpi_real4_supported", "true"},
    {"mpi_real8_supported", "true"},
    {"mpi_real16_supported", "true"},
    {"mpi_complex4_supported", "false"},
    {"mpi_complex8_supported", "true"},
    {"mpi_complex16_supported", "true"},
    {"mpi_complex32_supported", "true"},
    {"mpi_double_complex_supported", "true"},
    {0},
};

int ompi_abi_get_fortran_info(ompi_info_t **info)
{
    *info = ompi_info_hints_in_use(NULL, properties);
    return MPI_SUCCESS;
}

/* A compiler that lacks a type does no harm, but one with other sizes cannot be served. */
int ompi_abi_set_fortran_info(ompi_info_t *info)
{
    static atomic_bool stated;
    char value[MPI_MAX_INFO_VAL + 1];
    for (const ompi_hint_t *property = properties; property->key; property++)
        if (strstr(property->key, "_size") && ompi_info_value(info, property->key, value) &&
            strcmp(value, property->preset) != 0)
            return ompi_fail(MPI_ERR_ABI,
                             "%s is %.20s, and Opaline's Fortran datatypes need %s; compile without "
                             "options that change the default kinds",
                             property->key, value, property->preset);
    if (atomic_exchange(&stated, true))
        return ompi_fail(MPI_ERR_ABI, "the Fortran compiler's properties were set before, and can be set only once");
    return MPI_SUCCESS;
}

enum { LOGICAL_SIZE_MAX = 16 };

static int booleans(int size, char yes[LOGICAL_SIZE_MAX], const void *given_true, const void *given_false)
{
    if (size < 1 || size > LOGICAL_SIZE_MAX || (size & (size - 1)))
        return ompi_fail(MPI_ERR_ARG, "logical_size is %d, and must be 1, 2, 4, 8 or 16", size);
    if (!given_true || !given_false)
        return ompi_fail(MPI_ERR_ARG, "logical_true or logical_false is NULL");
    yes[__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? size - 1 : 0] = 1;
    return MPI_SUCCESS;
}

int ompi_abi_get_fortran_booleans(int logical_size, void *logical_true, void *logical_false, int *is_set)
{
    char yes[LOGICAL_SIZE_MAX] = {0};
    int rc = booleans(logical_size, yes, logical_true, logical_false);
    if (rc == MPI_SUCCESS) {
        memcpy(logical_true, yes, (size_t)logical_size);
        memset(logical_false, 0, (size_t)logical_size);
        *is_set = true;
    }
    return rc;
}

int ompi_abi_set_fortran_booleans(int logical_size, void *logical_true, void *logical_false)
{
    static atomic_int stated_sizes;
    char yes[LOGICAL_SIZE_MAX] = {0}, no[LOGICAL_SIZE_MAX] = {0};
    int rc = booleans(logical_size, yes, logical_true, logical_false);
    if (rc != MPI_SUCCESS)
        return rc;
    if (memcmp(logical_true, yes, (size_t)logical_size) != 0 || memcmp(logical_false, no, (size_t)logical_size) != 0)
        return ompi_fail(MPI_ERR_ABI, "Opaline needs .TRUE. to be 1 and .FALSE. to be 0; give the compiler its option "
                                      "for C's logicals, such as -fpscomp logicals");
    if (atomic_fetch_or(&stated_sizes, logical_size) & logical_size)
        return ompi_fail(MPI_ERR_ABI, "the logicals of size %d were set before, and can be set only once",
                         logical_size);
    return MPI_SUCCESS;
}
