#include "opal/util/map.h"

static opal_map_entry_t *entry_for(const opal_map_t *map, uint64_t key)
{
    size_t at = opal_mix(key) & (map->capacity - 1);
    while (map->entries[at].value && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

void *opal_map_get(const opal_map_t *map, uint64_t key)
{
    return map->count ? entry_for(map, key)->value : NULL;
}

static void grow(opal_map_t *map)
{
    opal_map_t old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->entries = opal_alloc(map->capacity, sizeof *map->entries);
    OPAL_MAP_FOREACH(entry, &old)
    *entry_for(map, entry->key) = *entry;
    free(old.entries);
}

void opal_map_put(opal_map_t *map, uint64_t key, void *value)
{
    if (2 * map->count >= map->capacity)
        grow(map);
    opal_map_entry_t *entry = entry_for(map, key);
    map->count += (size_t)((value != NULL) - (entry->value != NULL));
    *entry = (opal_map_entry_t){key, value};
    /* Entries that were probed past the gap are placed anew. */
    for (size_t at = (size_t)(entry - map->entries);
         !value && map->entries[at = (at + 1) & (map->capacity - 1)].value;) {
        opal_map_entry_t moved = map->entries[at];
        map->entries[at].value = NULL;
        *entry_for(map, moved.key) = moved;
    }
}
