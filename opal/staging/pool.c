/* The process's pool of pinned chunks. Pinning is slow, so a chunk is pinned at its first use, and stays so. */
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

/* The mutex guards these three. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static size_t pinned_bytes;
static char *first_free;     /* Each free chunk starts with the address of the next. */
static bool cannot_pin_more; /* The pool then makes do with the chunks that it has. */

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

int staging_pool_take(const opal_accelerator_t *driver, const void *address, char **chunk)
{
    int rc = OPAL_SUCCESS;
    pthread_mutex_lock(&mutex);
    *chunk = first_free;
    if (*chunk) {
        memcpy(&first_free, *chunk, sizeof first_free);
    } else if (!cannot_pin_more && pinned_bytes + OPAL_STAGING_CHUNK_BYTES <= pool_bytes) {
        rc = add_chunk(driver, address, chunk);
        if (rc != OPAL_SUCCESS && pinned_bytes > 0 && driver->owns(address)) {
            opal_log(staging, OPAL_LOG_DECISION, "the pool stays at %zu bytes: %s", pinned_bytes, opal_last_error());
            cannot_pin_more = true;
            rc = OPAL_SUCCESS;
        }
    }
    pthread_mutex_unlock(&mutex);
    return rc;
}

void staging_pool_give_back(char *chunk)
{
    pthread_mutex_lock(&mutex);
    memcpy(chunk, &first_free, sizeof first_free);
    first_free = chunk;
    pthread_mutex_unlock(&mutex);
}
