/* MPI_Pack and its kin. Native packed data is the bytes in order, with no header. */
#include "ompi/datatype/device.h"

#include <inttypes.h>

/* external32 is converted through a scratch buffer of about this size. */
enum { SCRATCH_BYTES = 64 << 10 };

void (*ompi_pack_observer)(ompi_data_t to, ompi_data_t from);

void ompi_data_copy(ompi_data_t to, ompi_data_t from)
{
    opal_buffer_t target = ompi_data_buffer(to);
    opal_buffer_t source = ompi_data_buffer(from);
    opal_buffer_copy(&target, &source, OPAL_MIN(target.size, source.size));
}

static int total_bytes(int64_t count, int64_t item_size, int64_t *bytes)
{
    if (__builtin_mul_overflow(count, item_size, bytes))
        return ompi_fail(MPI_ERR_COUNT, "the count is %" PRId64 ", which makes more than 2^63 bytes", count);
    return MPI_SUCCESS;
}

/* Checks that `count` items fit the packed buffer at the position. Gives their address, and moves the position on. */
static int advance(const void *packed, int64_t size, int64_t *position, int64_t count, int64_t item_size, char **start)
{
    int64_t bytes;
    if (total_bytes(count, item_size, &bytes))
        return MPI_ERR_COUNT;
    if (size < 0 || *position < 0)
        return ompi_fail(MPI_ERR_ARG,
                         "position is %" PRId64 " and the size is %" PRId64 ", and neither may be negative", *position,
                         size);
    if (bytes > size - *position)
        return ompi_fail(MPI_ERR_TRUNCATE,
                         "%" PRId64 " bytes from position %" PRId64 " go past the packed buffer's size, %" PRId64,
                         bytes, *position, size);
    if (bytes && !packed)
        return ompi_fail(MPI_ERR_BUFFER, "the packed buffer is NULL");

    *start = opal_displace(packed, *position);
    *position += bytes;
    return MPI_SUCCESS;
}

static inline int observe_and_copy(ompi_data_t to, ompi_data_t from)
{
    if (OPAL_UNLIKELY(ompi_pack_observer))
        ompi_pack_observer(to, from);
    return ompi_program_copy(to, from);
}

int ompi_pack(const void *inbuf, int64_t incount, ompi_datatype_t *datatype, void *outbuf, int64_t outsize,
              int64_t *position, ompi_comm_t *comm OPAL_UNUSED)
{
    char *start;
    ompi_data_t data = {(void *)inbuf, incount, datatype};
    int rc = advance(outbuf, outsize, position, incount, datatype->map.size, &start);
    return rc ? rc : observe_and_copy(ompi_bytes(start, ompi_data_size(data)), data);
}

int ompi_unpack(const void *inbuf, int64_t insize, int64_t *position, void *outbuf, int64_t outcount,
                ompi_datatype_t *datatype, ompi_comm_t *comm OPAL_UNUSED)
{
    char *start;
    ompi_data_t data = {outbuf, outcount, datatype};
    int rc = advance(inbuf, insize, position, outcount, datatype->map.size, &start);
    return rc ? rc : observe_and_copy(data, ompi_bytes(start, ompi_data_size(data)));
}

int ompi_pack_size(int64_t incount, ompi_datatype_t *datatype, ompi_comm_t *comm OPAL_UNUSED, int64_t *size)
{
    return total_bytes(incount, datatype->map.size, size);
}

static int check_datarep(const char *datarep)
{
    if (strcmp(datarep, "external32") != 0)
        return ompi_fail(MPI_ERR_UNSUPPORTED_DATAREP, "datarep is \"%.100s\", and must be \"external32\"", datarep);
    return MPI_SUCCESS;
}

int ompi_pack_external_size(const char *datarep, int64_t incount, ompi_datatype_t *datatype, int64_t *size)
{
    int rc = check_datarep(datarep);
    if (rc)
        return rc;
    return total_bytes(incount, datatype->external_size, size);
}

/* Converts the data to external32 if `encode` is set, and else from it. */
static int convert_in_pieces(ompi_data_t data, char *external, bool encode)
{
    const ompi_datatype_t *type = data.type;
    int64_t items_at_once = OPAL_MIN(data.count, SCRATCH_BYTES / type->map.size + 1);
    char *packed = malloc((size_t)(items_at_once * type->map.size));
    if (!packed)
        return ompi_fail(MPI_ERR_NO_MEM, "cannot allocate %" PRId64 " bytes to convert the data in",
                         items_at_once * type->map.size);

    int rc = MPI_SUCCESS;
    for (int64_t done = 0; rc == MPI_SUCCESS && done < data.count; done += items_at_once) {
        ompi_data_t piece = ompi_slice(data, done, OPAL_MIN(items_at_once, data.count - done));
        ompi_data_t scratch = ompi_bytes(packed, ompi_data_size(piece));
        if (encode)
            rc = ompi_program_copy(scratch, piece);
        if (rc == MPI_SUCCESS)
            ompi_external32_convert(type, piece.count, packed, external + done * type->external_size, encode);
        if (!encode)
            rc = ompi_program_copy(piece, scratch);
    }

    free(packed);
    return rc;
}

static int transcode(const char *datarep, ompi_data_t data, const void *external, int64_t size, int64_t *position,
                     bool encode)
{
    int rc = check_datarep(datarep);
    if (rc)
        return rc;

    char *start;
    rc = advance(external, size, position, data.count, data.type->external_size, &start);
    if (rc || ompi_data_size(data) == 0)
        return rc;

    ompi_data_t bytes = ompi_bytes(start, (size_t)(data.count * data.type->external_size));
    if (ompi_pack_observer)
        ompi_pack_observer(encode ? bytes : data, encode ? data : bytes);

    ompi_on_host_t on_host;
    rc = ompi_bring_to_host(bytes, &on_host);
    if (rc == MPI_SUCCESS)
        rc = convert_in_pieces(data, on_host.data.buffer, encode);
    if (rc == MPI_SUCCESS && encode && on_host.allocation)
        rc = ompi_program_copy(bytes, on_host.data);
    free(on_host.allocation);
    return rc;
}

int ompi_pack_external(const char *datarep, const void *inbuf, int64_t incount, ompi_datatype_t *datatype, void *outbuf,
                       int64_t outsize, int64_t *position)
{
    return transcode(datarep, (ompi_data_t){(void *)inbuf, incount, datatype}, outbuf, outsize, position, true);
}

int ompi_unpack_external(const char *datarep, const void *inbuf, int64_t insize, int64_t *position, void *outbuf,
                         int64_t outcount, ompi_datatype_t *datatype)
{
    return transcode(datarep, (ompi_data_t){outbuf, outcount, datatype}, inbuf, insize, position, false);
}
