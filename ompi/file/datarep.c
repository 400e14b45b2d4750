#include "ompi/file/datarep.h"

#include "ompi/instance/instance.h"

#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <strings.h>

static const ompi_datarep_t predefined[] = {
    {"native", OMPI_DATAREP_NATIVE, .next = &predefined[1]},
    {"internal", OMPI_DATAREP_NATIVE, .next = &predefined[2]},
    {"external32", OMPI_DATAREP_EXTERNAL32, .next = NULL},
};
static const ompi_datarep_t *_Atomic newest = predefined;

/* Programs write the standard's names in capitals too. */
static const ompi_datarep_t *named(const char *name)
{
    const ompi_datarep_t *datarep = newest;
    while (datarep && (datarep->kind == OMPI_DATAREP_USER ? strcmp : strcasecmp)(datarep->name, name))
        datarep = datarep->next;
    return datarep;
}

int ompi_datarep_find(const char *name, const ompi_datarep_t **datarep)
{
    if (!(*datarep = named(name)))
        return ompi_fail(MPI_ERR_UNSUPPORTED_DATAREP,
                         "datarep is \"%.128s\", which is not native, internal, external32 or a registered name", name);
    return MPI_SUCCESS;
}

static int add(ompi_datarep_t wanted)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    if (!*wanted.name || strlen(wanted.name) >= MPI_MAX_DATAREP_STRING)
        return ompi_fail(MPI_ERR_ARG, "datarep has %zu characters, and must have from 1 to %d", strlen(wanted.name),
                         MPI_MAX_DATAREP_STRING - 1);
    if (!wanted.extent.function)
        return ompi_fail(MPI_ERR_ARG, "dtype_file_extent_fn is NULL");
    pthread_mutex_lock(&mutex);
    bool taken = named(wanted.name);
    if (!taken) {
        ompi_datarep_t *datarep = opal_alloc(1, sizeof *datarep);
        *datarep = wanted;
        datarep->name = opal_strdup(wanted.name);
        datarep->next = newest;
        newest = datarep;
    }
    pthread_mutex_unlock(&mutex);
    return taken ? ompi_fail(MPI_ERR_DUP_DATAREP, "datarep is \"%s\", which exists already", wanted.name) : MPI_SUCCESS;
}

int ompi_register_datarep(const char *datarep, ompi_callback_t read_conversion_fn, ompi_callback_t write_conversion_fn,
                          ompi_callback_t dtype_file_extent_fn, void *extra_state)
{
    int rc = ompi_instance_check();
    return rc ? rc
              : add((ompi_datarep_t){datarep, OMPI_DATAREP_USER, read_conversion_fn, write_conversion_fn,
                                     dtype_file_extent_fn, extra_state, NULL});
}

static int user_size(const ompi_datarep_t *datarep, const ompi_datatype_t *type, int64_t *size)
{
    MPI_Aint extent = 0;
    int code = datarep->extent.abi->datarep_extent(&datarep->extent, type->object.handle, &extent, datarep->state);
    *size = extent;
    if (code == MPI_SUCCESS && extent > 0)
        return MPI_SUCCESS;
    return ompi_fail(code || extent != MPI_UNDEFINED ? MPI_ERR_CONVERSION : MPI_ERR_VALUE_TOO_LARGE,
                     "for %s, the extent function of \"%s\" returned %d and gave %" PRId64, type->name, datarep->name,
                     code, *size);
}

int ompi_datarep_size(const ompi_datarep_t *datarep, const ompi_datatype_t *type, int64_t *size)
{
    *size = datarep->kind == OMPI_DATAREP_EXTERNAL32 ? type->external_size : type->shape.size;
    if (datarep->kind != OMPI_DATAREP_USER || !*size)
        return MPI_SUCCESS;
    if (!type->parts)
        return user_size(datarep, type, size);
    *size = 0;
    for (const ompi_part_t *part = type->parts; part < type->parts + type->part_count; part++) {
        int64_t bytes = 0;
        int rc = part->count ? ompi_datarep_size(datarep, part->type, &bytes) : MPI_SUCCESS;
        if (rc)
            return rc;
        if (__builtin_mul_overflow(bytes, part->count, &bytes) || __builtin_add_overflow(*size, bytes, size))
            return ompi_fail(MPI_ERR_COUNT, "in \"%s\", the type has more than 2^63 bytes", datarep->name);
    }
    return MPI_SUCCESS;
}

/* The whole elements in so many stored bytes of items of a type whose size is known to be valid. */
static int64_t elements_in(const ompi_datarep_t *datarep, const ompi_datatype_t *type, int64_t bytes)
{
    int64_t size, elements;
    if (ompi_datarep_size(datarep, type, &size) || !size)
        return 0;
    elements = bytes / size * type->elements;
    bytes %= size;
    for (const ompi_part_t *part = type->parts; bytes && part && part < type->parts + type->part_count; part++) {
        if (!part->count || ompi_datarep_size(datarep, part->type, &size))
            continue;
        if (bytes < part->count * size)
            return elements + elements_in(datarep, part->type, bytes);
        elements += part->count * part->type->elements;
        bytes -= part->count * size;
    }
    return elements;
}

/* Without a function, the file holds the native bytes. */
static int copy_unconverted(const ompi_datarep_t *datarep, ompi_data_t data, char *stored, int64_t elements, bool write)
{
    int64_t size;
    int rc = ompi_datarep_size(datarep, data.type, &size);
    if (rc == MPI_SUCCESS && size != data.type->shape.size)
        rc = ompi_fail(MPI_ERR_CONVERSION, "\"%s\" has no conversion function, but its extents are not the native ones",
                       datarep->name);
    ompi_data_t bytes = ompi_bytes(stored, (size_t)ompi_bytes_of_elements(data.type, elements));
    if (rc == MPI_SUCCESS)
        ompi_data_copy(write ? bytes : data, write ? data : bytes);
    return rc;
}

static int call_user(const ompi_datarep_t *datarep, ompi_data_t data, char *stored, int64_t elements, bool write)
{
    const ompi_callback_t *function = write ? &datarep->write : &datarep->read;
    if (!function->function)
        return copy_unconverted(datarep, data, stored, elements, write);
    int64_t size, items = INT_MAX / data.type->elements,
                  step = function->large ? elements : items * data.type->elements;
    int rc = ompi_datarep_size(datarep, data.type, &size);
    if (rc == MPI_SUCCESS && elements && !step)
        rc = ompi_fail(MPI_ERR_VALUE_TOO_LARGE, "the datatype has more elements than an int can count; register "
                                                "the representation with MPI_Register_datarep_c");
    for (int64_t done = 0; rc == MPI_SUCCESS && done < elements; done += step) {
        int code = function->abi->datarep_convert(function, data.buffer, data.type->object.handle,
                                                  OPAL_MIN(step, elements - done),
                                                  stored + done / data.type->elements * size, done, datarep->state);
        if (code != MPI_SUCCESS)
            rc = ompi_fail(MPI_ERR_CONVERSION, "the %s conversion function of \"%s\" returned %d",
                           write ? "write" : "read", datarep->name, code);
    }
    return rc;
}

int ompi_datarep_encode(const ompi_datarep_t *datarep, ompi_data_t data, char *stored)
{
    if (datarep->kind == OMPI_DATAREP_USER)
        return call_user(datarep, data, stored, data.count * data.type->elements, true);
    return ompi_pack_external("external32", data.buffer, data.count, data.type, stored, INT64_MAX, &(int64_t){0});
}

int ompi_datarep_decode(const ompi_datarep_t *datarep, ompi_data_t data, char *stored, size_t *length)
{
    ompi_datatype_t *type = data.type;
    int64_t elements = elements_in(datarep, type, (int64_t)*length), whole = elements / type->elements, used = 0;
    size_t stored_length = *length;
    *length = (size_t)ompi_bytes_of_elements(type, elements);
    if (datarep->kind == OMPI_DATAREP_USER)
        return call_user(datarep, data, stored, elements, false);
    int rc = ompi_unpack_external("external32", stored, INT64_MAX, &used, data.buffer, whole, type);
    if (rc || elements % type->elements == 0)
        return rc;
    /* The file ends inside an item. */
    char *packed = malloc((size_t)type->shape.size);
    if (!packed)
        return ompi_fail(MPI_ERR_NO_MEM, "cannot allocate %" PRId64 " bytes to convert the data in", type->shape.size);
    memset(stored + stored_length, 0, (size_t)(used + type->external_size) - stored_length);
    ompi_external32_convert(type, 1, packed, stored + used, false);
    ompi_data_copy(ompi_slice(data, whole, 1), ompi_bytes(packed, *length % (size_t)type->shape.size));
    free(packed);
    return MPI_SUCCESS;
}
