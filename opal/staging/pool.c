/*
 * The process's pool of pinned chunks. Pinning is slow, so a chunk is pinned at its first use, and stays so. Programs
 * start hundreds of short transfers at once, so those take slots, into which some chunks are cut for good.
 */
#include "opal/staging/internal.h"

#include "opal/util/report.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

static size_t pool_bytes;

static const mca_param_t params[] = {
    MCA_SIZE("pool_size", &pool_bytes, "32m", .min = OPAL_STAGING_CHUNK_BYTES, .level = 5,
             .help = "The most pinned host memory through which a rank copies the data of buffers on a GPU"),
    {0},
};
MCA_FRAMEWORK(staging, .help = "Copies to and from a GPU", .params = params);

enum { SLOT_BYTES = OPAL_STAGING_CHUNK_BYTES / 32 };

/* The mutex guards all these. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static size_t pinned_bytes;
static char *free_chunks, *free_slots; /* Each starts with the address of the next. */
static bool cannot_pin_more;           /* The pool then makes do with the chunks that it has. */

static void push(char **list, char *memory)
{
    memcpy(memory, list, sizeof *list);
    *list = memory;
}

/* Returns NULL if the list is empty. */
static char *pop(char **list)
{
    char *memory = *list;
    if (memory)
        memcpy(list, memory, sizeof *list);
    return memory;
}

static int add_chunk(const opal_accelerator_t *driver, const void *address, char **chunk)
{
    char *memory = mmap(NULL, OPAL_STAGING_CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return opal_fail("there is no memory to copy it through: %s", strerror(errno));
    if (driver->pin(memory, OPAL_STAGING_CHUNK_BYTES, address) != OPAL_SUCCESS) {
        munmap(memory, OPAL_STAGING_CHUNK_BYTES);
        return OPAL_ERROR;
    }

    pinned_bytes += OPAL_STAGING_CHUNK_BYTES;
    *chunk = memory;
    return OPAL_SUCCESS;
}

static int take_chunk(const opal_accelerator_t *driver, const void *address, char **chunk)
{
    *chunk = pop(&free_chunks);
    if (*chunk || cannot_pin_more || pinned_bytes + OPAL_STAGING_CHUNK_BYTES > pool_bytes)
        return OPAL_SUCCESS;

    int rc = add_chunk(driver, address, chunk);
    if (rc == OPAL_SUCCESS || pinned_bytes == 0 || !driver->owns(address))
        return rc;
    opal_log(staging, OPAL_LOG_DECISION, "the pool stays at %zu bytes: %s", pinned_bytes, opal_last_error());
    cannot_pin_more = true;
    return OPAL_SUCCESS;
}

static int take_slot(const opal_accelerator_t *driver, const void *address, char **slot)
{
    char *chunk = NULL;
    int rc = free_slots ? OPAL_SUCCESS : take_chunk(driver, address, &chunk);
    for (size_t offset = 0; chunk && offset < OPAL_STAGING_CHUNK_BYTES; offset += SLOT_BYTES)
        push(&free_slots, chunk + offset);
    *slot = pop(&free_slots);
    return rc;
}

int staging_pool_take(const opal_accelerator_t *driver, const void *address, size_t size, char **memory)
{
    pthread_mutex_lock(&mutex);
    int rc = size <= SLOT_BYTES ? take_slot(driver, address, memory) : take_chunk(driver, address, memory);
    pthread_mutex_unlock(&mutex);
    return rc;
}

void staging_pool_give_back(char *memory, size_t size)
{
    pthread_mutex_lock(&mutex);
    push(size <= SLOT_BYTES ? &free_slots : &free_chunks, memory);
    pthread_mutex_unlock(&mutex);
}
