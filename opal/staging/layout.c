/* Turns a range of a device buffer into the driver's copies. Each call of the driver is slow, so it makes few. */
#include "opal/staging/internal.h"

#include "opal/datatype/vectors.h"

char *staging_first_byte(const opal_buffer_t *buffer)
{
    char *address = buffer->base;
    for (const opal_dataloop_t *dataloop = buffer->dataloop; dataloop; dataloop = dataloop->vectors->child)
        address = opal_displace(address, dataloop->vectors->displacement);
    return address;
}

void opal_buffer_find_kind(opal_buffer_t *buffer)
{
    if (buffer->size > 0 && opal_accelerator_owns(staging_first_byte(buffer)))
        buffer->kind = OPAL_MEMORY_DEVICE;
}

/* Whether one copy for each field of these records takes fewer calls than one copy for each vector of each record. */
static bool goes_by_fields(const opal_dataloop_t *record, size_t records)
{
    if (record->nested || records < 2)
        return false;

    size_t fields = 0;
    for (size_t i = 0; i < record->vector_count; i++)
        fields += record->vectors[i].count;
    return fields < records * record->vector_count;
}

/* `copy` describes whole records. */
static int copy_by_fields(const opal_accelerator_t *driver, const opal_dataloop_t *record, opal_accelerator_copy_t copy)
{
    char *first_record = copy.device;
    for (const opal_vector_t *field = record->vectors; field < record->vectors + record->vector_count; field++) {
        copy.size = field->size;
        for (size_t i = 0; i < field->count; i++) {
            copy.device = opal_displace(first_record, field->displacement + (int64_t)i * field->stride);
            if (driver->copy(&copy) != OPAL_SUCCESS)
                return OPAL_ERROR;
            copy.host += field->size;
        }
    }
    return OPAL_SUCCESS;
}

int staging_copy_range(const opal_accelerator_t *driver, const opal_buffer_t *device, size_t offset, char *packed,
                       size_t length, bool to_device)
{
    opal_vector_t whole = opal_buffer_vector(device);
    for (size_t done = 0; done < length;) {
        opal_vector_t next = opal_vector_at(&whole, offset + done, length - done, goes_by_fields);
        opal_accelerator_copy_t copy = {.device = opal_displace(device->base, next.displacement),
                                        .host = packed + done,
                                        .device_stride = next.stride,
                                        .host_stride = next.size,
                                        .count = next.count,
                                        .size = next.size,
                                        .to_device = to_device};
        int rc = next.child ? copy_by_fields(driver, next.child, copy) : driver->copy(&copy);
        if (rc != OPAL_SUCCESS)
            return rc;
        done += next.count * next.size;
    }
    return OPAL_SUCCESS;
}
