/*
 * Contiguous copies of array sections. A request that uses some carries them, so any language may complete it. The copy
 * of a section on a device lies in host memory too, and making it waits for the device.
 */
#include "ompi/bindings/fortran/f08/section.h"

#include "ompi/request/request.h"
#include "opal/staging/staging.h"
#include "opal/util/text.h"

#include <inttypes.h>

/* Visits the blocks of a section in order. */
typedef struct {
    int64_t indices[OMPI_F_RANK_MAX];
    char *block;
} iterator_t;

static void next_block(const ompi_f_section_t *section, iterator_t *iterator)
{
    for (int i = 0; i < section->rank; i++) {
        if (iterator->indices[i] + 1 < section->dimensions[i].extent) {
            iterator->indices[i]++;
            iterator->block += section->dimensions[i].stride;
            return;
        }
        iterator->block -= iterator->indices[i] * section->dimensions[i].stride;
        iterator->indices[i] = 0;
    }
}

/* Packs a section in device memory to `packed`, or unpacks it from there. */
static int copy_with_device(const ompi_f_section_t *section, char *packed, bool packs)
{
    opal_dataloop_t *dataloop = opal_dataloop_new((size_t)section->block_bytes);
    for (int i = 0; i < section->rank; i++) {
        opal_dataloop_t *outer = opal_dataloop_new(0);
        opal_dataloop_append(outer, 0, (size_t)section->dimensions[i].extent, section->dimensions[i].stride, dataloop);
        opal_dataloop_release(dataloop);
        dataloop = outer;
    }

    opal_buffer_t buffer = {
        .base = section->base, .size = dataloop->size, .dataloop = dataloop, .kind = OPAL_MEMORY_DEVICE};
    int rc =
        packs ? opal_device_pack(&buffer, 0, packed, buffer.size) : opal_device_unpack(&buffer, 0, packed, buffer.size);
    opal_dataloop_release(dataloop);
    return rc == OPAL_SUCCESS ? MPI_SUCCESS : MPI_ERR_BUFFER;
}

static void copy_in_from_host(const ompi_f_section_t *section)
{
    iterator_t iterator = {.block = section->base};
    for (int64_t offset = 0; offset < section->bytes; offset += section->block_bytes) {
        opal_copy(section->copy + offset, iterator.block, (size_t)section->block_bytes);
        next_block(section, &iterator);
    }
}

static int copy_in(const ompi_f_section_t *section)
{
    int rc = MPI_SUCCESS;
    if (section->is_on_device)
        rc = copy_with_device(section, section->copy, true);
    else
        copy_in_from_host(section);

    if (section->original)
        memcpy(section->original, section->copy, (size_t)section->bytes);
    return rc;
}

static void copy_changed_bytes(char *to, const char *from, const char *original, int64_t length)
{
    for (int64_t i = 0; i < length; i++)
        if (from[i] != original[i])
            to[i] = from[i];
}

/* With an original, only what the operation has changed goes back, since the program may have written the rest. */
static void copy_out_to_host(const ompi_f_section_t *section)
{
    iterator_t iterator = {.block = section->base};
    for (int64_t offset = 0; offset < section->bytes; offset += section->block_bytes) {
        if (section->original)
            copy_changed_bytes(iterator.block, section->copy + offset, section->original + offset,
                               section->block_bytes);
        else
            opal_copy(iterator.block, section->copy + offset, (size_t)section->block_bytes);
        next_block(section, &iterator);
    }
}

/* The changed bytes may be scattered, so they are merged with the section's present contents on the host. */
static int copy_out_to_device(const ompi_f_section_t *section)
{
    if (!section->original)
        return copy_with_device(section, section->copy, false);

    char *merged = opal_realloc(NULL, (size_t)section->bytes, 1);
    int rc = copy_with_device(section, merged, true);
    if (rc == MPI_SUCCESS) {
        copy_changed_bytes(merged, section->copy, section->original, section->bytes);
        rc = copy_with_device(section, merged, false);
    }
    free(merged);
    return rc;
}

int ompi_f_make_copy(ompi_f_section_t *section)
{
    section->is_on_device = opal_accelerator_owns(section->base);
    bool needs_original = section->use == OMPI_F_WRITTEN_LATER;
    size_t copies = needs_original ? 2 : 1;
    section->copy = malloc(copies * (size_t)section->bytes);
    if (!section->copy)
        return ompi_fail(MPI_ERR_NO_MEM,
                         "there is no memory to copy an array section of %" PRId64 " bytes; pass a "
                         "contiguous array",
                         section->bytes);

    section->original = needs_original ? section->copy + section->bytes : NULL;
    int rc = copy_in(section);
    if (rc != MPI_SUCCESS)
        section->use = OMPI_F_READ; /* The copy is incomplete, and must not go back. */
    return rc;
}

static int write_back(const ompi_f_section_t *sections, int count)
{
    int rc = MPI_SUCCESS;
    for (const ompi_f_section_t *section = sections; section < sections + count; section++) {
        if (!section->copy || section->use == OMPI_F_READ)
            continue;
        if (!section->is_on_device)
            copy_out_to_host(section);
        else if (copy_out_to_device(section) != MPI_SUCCESS)
            rc = MPI_ERR_BUFFER;
    }
    return rc;
}

static void free_copies(const ompi_f_section_t *sections, int count)
{
    for (int i = 0; i < count; i++)
        free(sections[i].copy);
}

/* A request that uses copies gets these operations. Each attends to the copies, and then calls the request's own. */
typedef struct {
    ompi_request_ops_t ops;
    const ompi_request_ops_t *inner;
    bool needs_write_back; /* the request has been started since the copies were last written back */
    char *failure;         /* why a device has failed since the latest start, or NULL */
    int count;
    ompi_f_section_t sections[];
} staging_t;

static staging_t *staging_of(const ompi_request_t *request)
{
    return OPAL_CONTAINER_OF(request->ops, staging_t, ops);
}

static void write_back_once(staging_t *staging)
{
    if (staging->needs_write_back && write_back(staging->sections, staging->count) != MPI_SUCCESS)
        staging->failure = opal_strdup(opal_last_error());
    staging->needs_write_back = false;
}

static void start(ompi_request_t *request)
{
    staging_t *staging = staging_of(request);
    free(staging->failure);
    staging->failure = NULL;
    for (int i = 0; i < staging->count; i++) {
        if (staging->sections[i].copy && copy_in(&staging->sections[i]) != MPI_SUCCESS) {
            staging->failure = opal_strdup(opal_last_error());
            ompi_request_complete(request);
            return;
        }
    }
    staging->needs_write_back = true;
    staging->inner->start(request);
}

static int query(ompi_request_t *request, MPI_Status *status)
{
    staging_t *staging = staging_of(request);
    write_back_once(staging);
    if (staging->failure) {
        ompi_status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);
        int rc = ompi_fail(MPI_ERR_BUFFER, "%s", staging->failure);
        ompi_set_error_context(request->comm);
        return rc;
    }
    if (staging->inner->query)
        return staging->inner->query(request, status);

    ompi_status_fill(status, request->source, request->tag, request->bytes, request->cancelled);
    if (request->error) {
        staging->inner->explain(request);
        ompi_set_error_context(request->comm);
    }
    return request->error;
}

static void unwrap(ompi_request_t *request)
{
    staging_t *staging = staging_of(request);
    write_back_once(staging);
    free_copies(staging->sections, staging->count);
    request->ops = staging->inner;
    free(staging->failure);
    free(staging);
}

static void release(ompi_request_t *request)
{
    unwrap(request);
    request->ops->release(request);
}

/* A request with this operation tells nobody when it ends after it is freed, so the copies must wait for its end. */
static int free_handle(ompi_request_t *request)
{
    OPAL_WAIT_UNTIL(request->vci, !ompi_request_is_pending(request));
    unwrap(request);
    return request->ops->retire(request);
}

int ompi_f_finish_copies(const ompi_f_section_t *sections, int count, int native_request)
{
    ompi_request_t *request = ompi_find((uintptr_t)native_request, OMPI_KIND_REQUEST);
    if (!request || request == &ompi_request_done) {
        int rc = write_back(sections, count);
        free_copies(sections, count);
        return rc;
    }

    staging_t *staging = opal_alloc(1, sizeof *staging + (size_t)count * sizeof *sections);
    memcpy(staging->sections, sections, (size_t)count * sizeof *sections);
    staging->count = count;

    opal_lock(&request->vci->lock);
    staging->needs_write_back = request->active;
    staging->inner = request->ops;
    staging->ops = *request->ops;
    staging->ops.start = start;
    staging->ops.query = query;
    staging->ops.release = release;
    staging->ops.retire = request->ops->retire ? free_handle : NULL;
    request->ops = &staging->ops;
    opal_unlock(&request->vci->lock);
    return MPI_SUCCESS;
}
