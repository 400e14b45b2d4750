/* The registry of data representations, and the conversion of data to and from them. */
#include "ompi/io/datarep.h"

#include "ompi/datatype/device.h"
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

/* The list only grows at its head, so it is read with no lock. The mutex keeps two threads from adding one name. */
static const ompi_datarep_t *_Atomic newest = predefined;
static pthread_mutex_t registration_mutex = PTHREAD_MUTEX_INITIALIZER;

/* Programs write the standard's names in capitals too. */
static bool has_name(const ompi_datarep_t *datarep, const char *name)
{
    if (datarep->kind == OMPI_DATAREP_USER)
        return strcmp(datarep->name, name) == 0;
    return strcasecmp(datarep->name, name) == 0;
}

static const ompi_datarep_t *look_up(const char *name)
{
    const ompi_datarep_t *datarep = newest;
    while (datarep && !has_name(datarep, name))
        datarep = datarep->next;
    return datarep;
}

int ompi_datarep_find(const char *name, const ompi_datarep_t **datarep)
{
    *datarep = look_up(name);
    if (!*datarep)
        return ompi_fail(MPI_ERR_UNSUPPORTED_DATAREP,
                         "datarep is \"%.128s\", which is not native, internal, external32 or a registered name", name);
    return MPI_SUCCESS;
}

int ompi_register_datarep(const char *datarep, ompi_callback_t read_conversion_fn, ompi_callback_t write_conversion_fn,
                          ompi_callback_t dtype_file_extent_fn, void *extra_state)
{
    int rc = ompi_instance_check();
    if (rc != MPI_SUCCESS)
        return rc;
    size_t length = strlen(datarep);
    if (length == 0 || length >= MPI_MAX_DATAREP_STRING)
        return ompi_fail(MPI_ERR_ARG, "datarep has %zu characters, and must have from 1 to %d", length,
                         MPI_MAX_DATAREP_STRING - 1);
    if (!dtype_file_extent_fn.function)
        return ompi_fail(MPI_ERR_ARG, "dtype_file_extent_fn is NULL");

    pthread_mutex_lock(&registration_mutex);
    bool is_taken = look_up(datarep) != NULL;
    if (!is_taken) {
        ompi_datarep_t *added = opal_alloc(1, sizeof *added);
        *added = (ompi_datarep_t){.name = opal_strdup(datarep),
                                  .kind = OMPI_DATAREP_USER,
                                  .read = read_conversion_fn,
                                  .write = write_conversion_fn,
                                  .extent = dtype_file_extent_fn,
                                  .state = extra_state,
                                  .next = newest};
        newest = added;
    }
    pthread_mutex_unlock(&registration_mutex);

    if (is_taken)
        return ompi_fail(MPI_ERR_DUP_DATAREP, "datarep is \"%s\", which exists already", datarep);
    return MPI_SUCCESS;
}

/* Asks the user's extent function for the size of a predefined type. */
static int ask_for_size(const ompi_datarep_t *datarep, const ompi_datatype_t *type, int64_t *size)
{
    MPI_Aint extent = 0;
    int code = datarep->extent.abi->datarep_extent(&datarep->extent, type->object.handle, &extent, datarep->state);
    *size = extent;
    if (code == MPI_SUCCESS && extent > 0)
        return MPI_SUCCESS;

    bool is_too_large = code == MPI_SUCCESS && extent == MPI_UNDEFINED;
    return ompi_fail(is_too_large ? MPI_ERR_VALUE_TOO_LARGE : MPI_ERR_CONVERSION,
                     "for %s, the extent function of \"%s\" returned %d and gave %" PRId64, type->name, datarep->name,
                     code, *size);
}

int ompi_datarep_size(const ompi_datarep_t *datarep, const ompi_datatype_t *type, int64_t *size)
{
    *size = datarep->kind == OMPI_DATAREP_EXTERNAL32 ? type->external_size : type->map.size;
    if (datarep->kind != OMPI_DATAREP_USER || *size == 0)
        return MPI_SUCCESS;
    if (!type->parts)
        return ask_for_size(datarep, type, size);

    *size = 0;
    for (int64_t i = 0; i < type->part_count; i++) {
        const ompi_part_t *part = &type->parts[i];
        if (part->count == 0)
            continue;

        int64_t bytes;
        int rc = ompi_datarep_size(datarep, part->type, &bytes);
        if (rc != MPI_SUCCESS)
            return rc;
        if (__builtin_mul_overflow(bytes, part->count, &bytes) || __builtin_add_overflow(*size, bytes, size))
            return ompi_fail(MPI_ERR_COUNT, "in \"%s\", the type has more than 2^63 bytes", datarep->name);
    }
    return MPI_SUCCESS;
}

/* The number of whole basic elements in so many stored bytes of items. The type's size is known to be valid. */
static int64_t elements_in(const ompi_datarep_t *datarep, const ompi_datatype_t *type, int64_t bytes)
{
    int64_t size;
    if (ompi_datarep_size(datarep, type, &size) != MPI_SUCCESS || size == 0)
        return 0;
    int64_t elements = bytes / size * type->elements;
    bytes %= size;

    /* The rest is the start of one more item. */
    for (int64_t i = 0; bytes > 0 && type->parts && i < type->part_count; i++) {
        const ompi_part_t *part = &type->parts[i];
        if (part->count == 0 || ompi_datarep_size(datarep, part->type, &size) != MPI_SUCCESS)
            continue;
        if (bytes < part->count * size)
            return elements + elements_in(datarep, part->type, bytes);
        elements += part->count * part->type->elements;
        bytes -= part->count * size;
    }
    return elements;
}

/* With MPI_CONVERSION_FN_NULL, the file holds the native bytes. */
static int copy_unconverted(const ompi_datarep_t *datarep, ompi_data_t data, char *stored, int64_t elements, bool write)
{
    int64_t size;
    int rc = ompi_datarep_size(datarep, data.type, &size);
    if (rc != MPI_SUCCESS)
        return rc;
    if (size != data.type->map.size)
        return ompi_fail(MPI_ERR_CONVERSION,
                         "\"%s\" has no conversion function, but its extents are not the native ones", datarep->name);

    ompi_data_t bytes = ompi_bytes(stored, (size_t)ompi_bytes_of_elements(data.type, elements));
    if (write)
        ompi_data_copy(bytes, data);
    else
        ompi_data_copy(data, bytes);
    return MPI_SUCCESS;
}

/* Has the user's function convert the first `elements` basic elements, which lie in host memory. */
static int call_conversion(const ompi_datarep_t *datarep, ompi_data_t data, char *stored, int64_t elements, bool write)
{
    const ompi_callback_t *function = write ? &datarep->write : &datarep->read;
    if (!function->function)
        return copy_unconverted(datarep, data, stored, elements, write);

    int64_t item_size;
    int rc = ompi_datarep_size(datarep, data.type, &item_size);
    if (rc != MPI_SUCCESS)
        return rc;

    /* A function that counts in an int gets as many whole items at a time as that can count. */
    int64_t item_elements = data.type->elements;
    int64_t step = function->large ? elements : INT_MAX / item_elements * item_elements;
    if (elements > 0 && step == 0)
        return ompi_fail(MPI_ERR_VALUE_TOO_LARGE, "the datatype has more elements than an int can count; register "
                                                  "the representation with MPI_Register_datarep_c");

    for (int64_t done = 0; done < elements; done += step) {
        char *next_stored = stored + done / item_elements * item_size;
        int code = function->abi->datarep_convert(function, data.buffer, data.type->object.handle,
                                                  OPAL_MIN(step, elements - done), next_stored, done, datarep->state);
        if (code != MPI_SUCCESS)
            return ompi_fail(MPI_ERR_CONVERSION, "the %s conversion function of \"%s\" returned %d",
                             write ? "write" : "read", datarep->name, code);
    }
    return MPI_SUCCESS;
}

int ompi_datarep_encode(const ompi_datarep_t *datarep, ompi_data_t data, char *stored)
{
    opal_assert(datarep->kind != OMPI_DATAREP_NATIVE);
    if (datarep->kind == OMPI_DATAREP_USER)
        return call_conversion(datarep, data, stored, data.count * data.type->elements, true);

    int64_t position = 0;
    return ompi_pack_external("external32", data.buffer, data.count, data.type, stored, INT64_MAX, &position);
}

/* Decodes an external32 item of which the file has only the first `stored_length` bytes. */
static int decode_partial_item(ompi_data_t item, char *stored, size_t stored_length, size_t native_length)
{
    const ompi_datatype_t *type = item.type;
    char *packed = malloc((size_t)type->map.size);
    if (!packed)
        return ompi_fail(MPI_ERR_NO_MEM, "cannot allocate %" PRId64 " bytes to convert the data in", type->map.size);

    memset(stored + stored_length, 0, (size_t)type->external_size - stored_length);
    ompi_external32_convert(type, 1, packed, stored, false);
    int rc = ompi_program_copy(item, ompi_bytes(packed, native_length));
    free(packed);
    return rc;
}

int ompi_datarep_decode(const ompi_datarep_t *datarep, ompi_data_t data, char *stored, size_t *length)
{
    opal_assert(datarep->kind != OMPI_DATAREP_NATIVE);
    ompi_datatype_t *type = data.type;
    size_t stored_length = *length;
    int64_t elements = elements_in(datarep, type, (int64_t)stored_length);
    *length = (size_t)ompi_bytes_of_elements(type, elements);
    if (datarep->kind == OMPI_DATAREP_USER)
        return call_conversion(datarep, data, stored, elements, false);

    int64_t whole_items = elements / type->elements;
    int64_t used = 0;
    int rc = ompi_unpack_external("external32", stored, INT64_MAX, &used, data.buffer, whole_items, type);
    if (rc != MPI_SUCCESS || elements % type->elements == 0)
        return rc;

    return decode_partial_item(ompi_slice(data, whole_items, 1), stored + used, stored_length - (size_t)used,
                               *length % (size_t)type->map.size);
}
