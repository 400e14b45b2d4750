/* Copies a transfer's data from and to its memory, which may lie on a device. */
#include "ompi/io/io.h"

bool ompi_transfer_pack(const ompi_transfer_t *transfer, size_t skip, void *packed, size_t length)
{
    if (transfer->staging)
        return opal_staging_take_all(transfer->staging, skip, packed, length);
    opal_pack(&transfer->memory, skip, packed, length);
    return true;
}

bool ompi_transfer_unpack(const ompi_transfer_t *transfer, size_t skip, const void *packed, size_t length)
{
    if (transfer->staging)
        return opal_staging_write_all(transfer->staging, packed, length);
    opal_unpack(&transfer->memory, skip, packed, length);
    return true;
}

bool ompi_transfer_copy_image(const ompi_transfer_t *transfer, size_t skip, ompi_range_t range, char *image,
                              int64_t image_offset)
{
    ompi_image_direction_t direction = transfer->write ? OMPI_TO_IMAGE : OMPI_FROM_IMAGE;
    if (!transfer->staging || range.length == 0) {
        ompi_range_copy(range, image, image_offset, &transfer->memory, skip, direction);
        return true;
    }

    char *packed = opal_realloc(NULL, range.length, 1);
    opal_buffer_t on_host = opal_buffer_of_bytes(packed, range.length);
    bool succeeds = !transfer->write || ompi_transfer_pack(transfer, skip, packed, range.length);
    if (succeeds)
        ompi_range_copy(range, image, image_offset, &on_host, 0, direction);
    if (!transfer->write)
        succeeds = ompi_transfer_unpack(transfer, skip, packed, range.length);
    free(packed);
    return succeeds;
}
