#include "opal/rcache/rcache.h"

#include "opal/mca/memory/memory.h"
#include "opal/util/report.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

opal_rcache_counters_t opal_rcache_counters;

static struct {
    bool enabled, invalidate;
    size_t size_limit;
    int idle_limit;
} config;

static const mca_param_t params[] = {
    MCA_BOOL("enable", &config.enabled, "true", .level = 4, .alias = "mpi_leave_pinned",
             .help = "Keep memory registered after a transfer, for the next one"),
    MCA_SIZE("size_limit", &config.size_limit, "0", .level = 4,
             .help = "The most bytes of the program's memory that are pinned at once; 0 leaves it to ulimit -l"),
    MCA_INT("idle_limit", &config.idle_limit, "4096", .level = 6,
            .help = "The most registrations that are kept while nothing uses them"),
    MCA_BOOL("invalidate", &config.invalidate, "true", .level = 9,
             .help = "Drop the registrations of pages that go away. False corrupts data; it exists to check the tests"),
    {0},
};

#define READ(member) mca_read_word, (uintptr_t)&opal_rcache_counters.member
const mca_counter_t opal_rcache_measures[] = {
    {"hits", MCA_COUNT, READ(hits), "Buffers that were found registered"},
    {"misses", MCA_COUNT, READ(misses), "Buffers that had to be registered"},
    {"invalidations", MCA_COUNT, READ(invalidations), "Registrations dropped because their pages went away"},
    {"evictions", MCA_COUNT, READ(evictions), "Registrations dropped to make room"},
    {"refusals", MCA_COUNT, READ(refusals), "Buffers that could not be pinned"},
    {"pinned_bytes", MCA_LEVEL, READ(pinned_bytes), "Bytes of the program's memory that are registered now"},
    {0},
};

MCA_FRAMEWORK(rcache, .help = "The cache of memory that is registered for RDMA", .params = params,
              .counters = opal_rcache_measures);

static struct {
    pthread_mutex_t mutex;
    const opal_rcache_device_t *device;
    size_t limit, page;
    bool awake;
    char hook[OPAL_MESSAGE_MAX];
    opal_interval_t *tree;
    opal_link_t idle; /* the oldest first */
    size_t idle_count, idle_bytes;
} cache = {.mutex = PTHREAD_MUTEX_INITIALIZER, .hook = "none (nothing was registered)"};

/* Writers hold the mutex. */
static void add(_Atomic uint64_t *counter, uint64_t amount)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount, memory_order_relaxed);
}

static size_t bytes_of(const opal_region_t *region)
{
    return region->pages.end - region->pages.start;
}

static void destroy(opal_region_t *region)
{
    cache.device->unpin(region->handle);
    add(&opal_rcache_counters.pinned_bytes, -(uint64_t)bytes_of(region));
    free(region);
}

static void leave_idle_list(opal_region_t *region)
{
    opal_list_remove(&region->idle_link);
    cache.idle_count--;
    cache.idle_bytes -= bytes_of(region);
}

/* One that is in use lasts until its release. */
static void uncache(opal_region_t *region)
{
    opal_interval_remove(&cache.tree, &region->pages);
    region->cached = false;
    if (!region->users) {
        leave_idle_list(region);
        destroy(region);
    }
}

static void invalidate(uintptr_t start, uintptr_t end, void *context OPAL_UNUSED)
{
    opal_interval_t *found;
    while (config.invalidate && start < end && (found = opal_interval_overlapping(cache.tree, start, end))) {
        uncache(OPAL_CONTAINER_OF(found, opal_region_t, pages));
        add(&opal_rcache_counters.invalidations, 1);
    }
}

static bool evict_oldest(void)
{
    if (!cache.idle_count)
        return false;
    uncache(OPAL_CONTAINER_OF(cache.idle.next, opal_region_t, idle_link));
    add(&opal_rcache_counters.evictions, 1);
    return true;
}

/* The device or the kernel may run out of room before our own limit is reached. */
static void *pin(uintptr_t start, size_t length, bool writable)
{
    void *handle;
    while (!(handle = cache.device->pin((void *)start, length, writable)) && errno == ENOMEM && cache.idle_count)
        for (size_t goal = cache.idle_count / 2; cache.idle_count > goal;)
            evict_oldest();
    return handle;
}

static opal_region_t *create(uintptr_t start, uintptr_t end, bool writable)
{
    size_t length = end - start;
    if (length > cache.limit - (opal_rcache_counters.pinned_bytes - cache.idle_bytes))
        return NULL;
    while (length > cache.limit - opal_rcache_counters.pinned_bytes)
        evict_oldest();
    void *handle = pin(start, length, true);
    /* Pages that are pinned for reading alone are replaced at the next store, with no word to any hook. */
    bool cached = handle && opal_memory_watch(start, end);
    if (!handle && (writable || !(handle = pin(start, length, false))))
        return NULL;
    opal_region_t *region = opal_alloc(1, sizeof *region);
    *region = (opal_region_t){.handle = handle, .pages = {.start = start, .end = end}, .users = 1, .cached = cached};
    if (cached)
        opal_interval_insert(&cache.tree, &region->pages);
    add(&opal_rcache_counters.pinned_bytes, length);
    return region;
}

static void wake(void)
{
    opal_record_error("rcache_enable is false");
    const char *name = config.enabled ? opal_memory_start() : NULL;
    snprintf(cache.hook, sizeof cache.hook, name ? "%s" : "none (%s)", name ? name : opal_last_error());
    cache.awake = true;
}

opal_region_t *opal_rcache_acquire(const void *start, size_t length, bool writable)
{
    uintptr_t first = (uintptr_t)start & -cache.page, end = ((uintptr_t)start + length + cache.page - 1) & -cache.page;
    opal_region_t *region;
    pthread_mutex_lock(&cache.mutex);
    if (!cache.awake)
        wake();
    opal_memory_read_notes(invalidate, NULL);
    opal_interval_t *found = opal_interval_covering(cache.tree, first, end);
    if (found) {
        region = OPAL_CONTAINER_OF(found, opal_region_t, pages);
        if (!region->users++)
            leave_idle_list(region);
        add(&opal_rcache_counters.hits, 1);
    } else {
        region = create(first, end, writable);
        add(region ? &opal_rcache_counters.misses : &opal_rcache_counters.refusals, 1);
    }
    pthread_mutex_unlock(&cache.mutex);
    return region;
}

void opal_rcache_release(opal_region_t *region)
{
    pthread_mutex_lock(&cache.mutex);
    if (--region->users == 0 && region->cached) {
        opal_list_append(&cache.idle, &region->idle_link);
        cache.idle_bytes += bytes_of(region);
        if (++cache.idle_count > (size_t)config.idle_limit)
            evict_oldest();
    } else if (!region->users) {
        destroy(region);
    }
    pthread_mutex_unlock(&cache.mutex);
}

/* Before Linux 5.12, a parent's next store to a pinned page gives it a copy, and leaves the device with the child's. */
static void after_fork(void)
{
    opal_memory_note(0, UINTPTR_MAX);
}

void opal_rcache_start(const opal_rcache_device_t *device, size_t limit)
{
    pthread_mutex_lock(&cache.mutex);
    cache.device = device;
    cache.limit = config.size_limit ? OPAL_MIN(limit, config.size_limit) : limit;
    cache.page = (size_t)getpagesize();
    opal_list_init(&cache.idle);
    pthread_atfork(NULL, after_fork, NULL);
    pthread_mutex_unlock(&cache.mutex);
}

const char *opal_rcache_hook(void)
{
    return cache.hook;
}

void opal_rcache_rest(void)
{
    pthread_mutex_lock(&cache.mutex);
    while (cache.tree)
        uncache(OPAL_CONTAINER_OF(cache.tree, opal_region_t, pages));
    opal_memory_stop();
    cache.awake = false;
    pthread_mutex_unlock(&cache.mutex);
}
