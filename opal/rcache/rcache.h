/*
 * The registration cache. Pinning pages for a device is slow, so a registration stays after its use, until its pages
 * go away or the room is needed. Without a memory hook, each is dropped as soon as it is idle.
 *
 * A process has one cache, for its one device. Every function is thread-safe, and none takes a channel's lock.
 */
#ifndef OPAL_RCACHE_RCACHE_H
#define OPAL_RCACHE_RCACHE_H

#include "opal/mca/base/measures.h"
#include "opal/rcache/interval_tree.h"
#include "opal/util/list.h"

typedef struct {
    /* Registers whole pages, and returns the device's handle; or NULL, with errno ENOMEM if there is no room. */
    void *(*pin)(void *start, size_t length, bool writable);
    void (*unpin)(void *handle);
} opal_rcache_device_t;

typedef struct opal_region {
    void *handle;
    /* The rest is the cache's. */
    opal_interval_t pages;
    opal_link_t idle_link;
    size_t users;
    bool cached; /* it is in the tree */
} opal_region_t;

typedef struct {
    _Atomic uint64_t hits, misses, evictions, invalidations, refusals, pinned_bytes;
} opal_rcache_counters_t;
OPAL_API extern opal_rcache_counters_t opal_rcache_counters;
OPAL_API extern const mca_counter_t opal_rcache_measures[]; /* describes those */

/* Call once. The cache never pins more than `limit` bytes. The first acquire installs a memory hook. */
OPAL_API void opal_rcache_start(const opal_rcache_device_t *device, size_t limit);

/* The memory hook's name; or "none", with the reason. */
OPAL_API const char *opal_rcache_hook(void);

/* A registration of at least those bytes, which are not none; or NULL if they cannot be pinned now. */
OPAL_API opal_region_t *opal_rcache_acquire(const void *start, size_t length, bool writable);
OPAL_API void opal_rcache_release(opal_region_t *region);

/* Drops what is idle and takes the hook off. A later acquire puts it on again. */
OPAL_API void opal_rcache_rest(void);

#endif
