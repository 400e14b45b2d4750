/*
 * A staging is a short queue of chunks, oldest first. A reader fills it ahead of its caller. A writer fills the newest
 * chunk, and sends it off when it is full or has the last byte.
 *
 * The chunks of the pool may all be held by transfers that wait for their peers. So a staging that has none takes
 * ordinary memory instead, with which the driver is slower and may wait.
 */
#include "opal/staging/internal.h"

#include "opal/progress/wait.h"
#include "opal/util/report.h"
#include "opal/util/text.h"

#include <pthread.h>

enum { CHUNKS_MAX = 4 };

typedef struct {
    char *memory;
    size_t pinned_size; /* What it has taken from the pool. It is 0 for ordinary memory. */
    size_t start, end;  /* The positions of its bytes. */
    bool is_copying;
    opal_accelerator_batch_t batch;
} chunk_t;

struct opal_staging {
    const opal_accelerator_t *driver;
    opal_buffer_t device;
    size_t offset, length;
    bool to_device;
    const char *failure;

    size_t assigned; /* The bytes that have had a chunk. */
    size_t written;  /* The bytes that a writer has taken. */
    chunk_t chunks[CHUNKS_MAX];
    size_t oldest, count;
};

_Atomic size_t opal_open_stagings;

/* The texts name no address, so there are few of them, and requests need not own them. */
static const char *keep_for_ever(const char *text)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static opal_strings_t texts;
    pthread_mutex_lock(&mutex);
    size_t index = 0;
    while (index < texts.count && strcmp(texts.items[index], text) != 0)
        index++;
    if (index == texts.count)
        opal_strings_take(&texts, opal_strdup(text));
    const char *kept = texts.items[index];
    pthread_mutex_unlock(&mutex);
    return kept;
}

/* Notes the first failure, and returns whether the call has succeeded. */
static bool succeeds(opal_staging_t *staging, int rc)
{
    if (rc != OPAL_SUCCESS && !staging->failure) {
        opal_record_error("cannot %s a buffer on the GPU: %s", staging->to_device ? "write" : "read",
                          opal_last_error());
        staging->failure = keep_for_ever(opal_last_error());
    }
    return rc == OPAL_SUCCESS;
}

static chunk_t *chunk_at(opal_staging_t *staging, size_t index)
{
    opal_assert(index < staging->count);
    return &staging->chunks[(staging->oldest + index) % CHUNKS_MAX];
}

static bool begin_batch(opal_staging_t *staging, opal_accelerator_batch_t *batch)
{
    return succeeds(staging, staging->driver->begin(batch, staging_first_byte(&staging->device)));
}

/* Returns whether the chunk's copy has ended, or had never begun. */
static bool has_been_copied(opal_staging_t *staging, chunk_t *chunk, bool wait)
{
    bool done = true;
    if (chunk->is_copying && succeeds(staging, staging->driver->test(&chunk->batch, wait, &done)) && !done)
        return false;
    chunk->is_copying = false;
    return true;
}

static void start_copy(opal_staging_t *staging, chunk_t *chunk)
{
    if (!begin_batch(staging, &chunk->batch))
        return;
    succeeds(staging, staging_copy_range(staging->driver, &staging->device, staging->offset + chunk->start,
                                         chunk->memory, chunk->end - chunk->start, staging->to_device));
    chunk->is_copying = succeeds(staging, staging->driver->end(&chunk->batch));
}

/* Appends a chunk for the next bytes, or returns NULL if there is none now. */
static chunk_t *add_chunk(opal_staging_t *staging)
{
    char *pinned;
    size_t size = OPAL_MIN(staging->length - staging->assigned, (size_t)OPAL_STAGING_CHUNK_BYTES);
    if (staging->failure || staging->count == CHUNKS_MAX || staging->assigned == staging->length ||
        !succeeds(staging, staging_pool_take(staging->driver, staging_first_byte(&staging->device), size, &pinned)))
        return NULL;
    if (!pinned && staging->count > 0)
        return NULL;

    staging->count++;
    chunk_t *chunk = chunk_at(staging, staging->count - 1);
    *chunk = (chunk_t){.memory = pinned ? pinned : opal_realloc(NULL, size, 1),
                       .pinned_size = pinned ? size : 0,
                       .start = staging->assigned,
                       .end = staging->assigned + size};
    staging->assigned += size;
    return chunk;
}

static void drop_oldest_chunk(opal_staging_t *staging)
{
    const chunk_t *chunk = chunk_at(staging, 0);
    opal_assert(!chunk->is_copying);
    if (chunk->pinned_size > 0)
        staging_pool_give_back(chunk->memory, chunk->pinned_size);
    else
        free(chunk->memory);
    staging->oldest = (staging->oldest + 1) % CHUNKS_MAX;
    staging->count--;
}

opal_staging_t *opal_staging_open(const opal_buffer_t *device, size_t offset, size_t length, bool to_device)
{
    opal_assert(device->kind == OPAL_MEMORY_DEVICE && offset + length <= device->size);
    opal_staging_t *staging = opal_alloc(1, sizeof *staging);
    staging->driver = opal_accelerator_driver();
    staging->device = *device;
    staging->offset = offset;
    staging->length = length;
    staging->to_device = to_device;
    opal_open_stagings++;
    opal_wait_limit_sleep(true);
    return staging;
}

/* A writer may stop early, as at the end of a file. Its last chunk is then not full, and has not been sent off. */
static void send_off_last_chunk(opal_staging_t *staging)
{
    if (!staging->to_device || staging->failure || staging->written == staging->assigned)
        return;
    chunk_t *chunk = chunk_at(staging, staging->count - 1);
    chunk->end = staging->written;
    start_copy(staging, chunk);
}

const char *opal_staging_close(opal_staging_t *staging)
{
    send_off_last_chunk(staging);
    while (staging->count > 0) {
        has_been_copied(staging, chunk_at(staging, 0), true);
        drop_oldest_chunk(staging);
    }
    opal_open_stagings--;
    opal_wait_limit_sleep(false);

    const char *failure = staging->failure;
    free(staging);
    return failure;
}

const char *opal_staging_failure(const opal_staging_t *staging)
{
    return staging->failure;
}

void opal_staging_wait(opal_staging_t *staging)
{
    if (staging->count > 0)
        has_been_copied(staging, chunk_at(staging, 0), true);
}

opal_buffer_t opal_staging_read(opal_staging_t *staging, size_t position)
{
    opal_assert(!staging->to_device && position < staging->length);
    if (staging->failure)
        return opal_buffer_of_bytes(NULL, 0);
    while (staging->count > 0 && chunk_at(staging, 0)->end <= position)
        drop_oldest_chunk(staging);
    for (chunk_t *added = add_chunk(staging); added; added = add_chunk(staging))
        start_copy(staging, added);

    if (staging->failure || !has_been_copied(staging, chunk_at(staging, 0), false) || staging->failure)
        return opal_buffer_of_bytes(NULL, 0);
    const chunk_t *chunk = chunk_at(staging, 0);
    return opal_buffer_of_bytes(chunk->memory + (position - chunk->start), chunk->end - position);
}

size_t opal_staging_take(opal_staging_t *staging, size_t position, const opal_buffer_t *to, size_t offset,
                         size_t length)
{
    size_t taken = 0;
    while (taken < length) {
        opal_buffer_t piece = opal_staging_read(staging, position + taken);
        if (piece.size == 0)
            break;
        size_t part = OPAL_MIN(piece.size, length - taken);
        opal_unpack(to, offset + taken, piece.base, part);
        taken += part;
    }
    return taken;
}

bool opal_staging_take_all(opal_staging_t *staging, size_t position, void *to, size_t length)
{
    opal_buffer_t bytes = opal_buffer_of_bytes(to, length);
    size_t taken = opal_staging_take(staging, position, &bytes, 0, length);
    while (taken < length && !staging->failure) {
        opal_staging_wait(staging);
        taken += opal_staging_take(staging, position + taken, &bytes, taken, length - taken);
    }
    return !staging->failure;
}

/* Drops the full chunks that have reached the device. */
static void drop_written_chunks(opal_staging_t *staging)
{
    while (staging->count > 0 && chunk_at(staging, 0)->end <= staging->written &&
           has_been_copied(staging, chunk_at(staging, 0), false))
        drop_oldest_chunk(staging);
}

size_t opal_staging_write(opal_staging_t *staging, const opal_buffer_t *from, size_t offset, size_t length)
{
    opal_assert(staging->to_device && staging->written + length <= staging->length);
    size_t taken = 0;
    while (taken < length && !staging->failure) {
        if (staging->written == staging->assigned) {
            drop_written_chunks(staging);
            if (!add_chunk(staging))
                break;
        }

        chunk_t *chunk = chunk_at(staging, staging->count - 1);
        size_t part = OPAL_MIN(length - taken, chunk->end - staging->written);
        opal_pack(from, offset + taken, chunk->memory + (staging->written - chunk->start), part);
        taken += part;
        staging->written += part;
        if (staging->written == chunk->end)
            start_copy(staging, chunk);
    }
    return taken;
}

bool opal_staging_write_all(opal_staging_t *staging, const void *from, size_t length)
{
    opal_buffer_t bytes = opal_buffer_of_bytes(from, length);
    size_t taken = opal_staging_write(staging, &bytes, 0, length);
    while (taken < length && !staging->failure) {
        opal_staging_wait(staging);
        taken += opal_staging_write(staging, &bytes, taken, length - taken);
    }
    return !staging->failure;
}

bool opal_staging_is_idle(opal_staging_t *staging)
{
    drop_written_chunks(staging);
    return staging->count == 0 || !chunk_at(staging, 0)->is_copying;
}
