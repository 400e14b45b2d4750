/*
 * The unwinder interprets each frame's tables anew, which takes longer than most MPI calls. But on x86-64 each return
 * address lies in a slot at the top of its callee's frame, and the distance from there to the next such slot is nearly
 * always the same. So that distance is cached, under the slot's address and contents.
 *
 * A frame of variable size may make a distance wrong. What is then taken for the next return address is not in the
 * cache, and the unwinder decides. Only if that word is left over from the earlier walk are the outer frames stale.
 */
#include "ompi/diagnostics/frame_cache.h"

#if OPAL_HAVE_RETURN_SLOTS

#include <dlfcn.h>
#include <unwind.h>

/*
 * An entry is one word, so it needs no lock. Its high bits are those of the key's hash, and its low bits the distance
 * in words, which is 0 for the outermost frame. A key may be in either of two neighbouring entries.
 */
enum { ENTRIES = 8192, DISTANCE_BITS = 20, DISTANCE_MASK = (1 << DISTANCE_BITS) - 1, NOT_CACHED = -1 };
static _Atomic uint64_t cache[ENTRIES];

/* The unwinder's functions. The last is set last. */
static __typeof__(_Unwind_GetIP) *_Atomic get_address;
static __typeof__(_Unwind_GetCFA) *_Atomic get_frame;
static __typeof__(_Unwind_Backtrace) *_Atomic visit_frames;

typedef struct {
    void **first_slot;
    void **frames;
    int count, most;
    void **slot; /* that of the last frame, or NULL if it has none */
} walk_t;

static uint64_t hash_of(void **slot, const void *address)
{
    return opal_mix(opal_mix((uintptr_t)address) + (uintptr_t)slot);
}

static bool is_entry_of(uint64_t entry, uint64_t hash)
{
    return (entry ^ hash) >> DISTANCE_BITS == 0;
}

static int cached_distance(uint64_t hash)
{
    for (uint64_t way = 0; way < 2; way++) {
        uint64_t entry = atomic_load_explicit(&cache[(hash ^ way) % ENTRIES], memory_order_relaxed);
        if (is_entry_of(entry, hash))
            return (int)(entry & DISTANCE_MASK);
    }
    return NOT_CACHED;
}

static void remember(const walk_t *walk, ptrdiff_t distance)
{
    if (!walk->slot || distance < 0 || distance > DISTANCE_MASK)
        return;

    uint64_t hash = hash_of(walk->slot, walk->frames[walk->count - 1]);
    uint64_t entry = (hash & ~(uint64_t)DISTANCE_MASK) | (uint64_t)distance;
    uint64_t displaced = atomic_exchange_explicit(&cache[hash % ENTRIES], entry, memory_order_relaxed);
    if (displaced && !is_entry_of(displaced, hash))
        atomic_store_explicit(&cache[(hash ^ 1) % ENTRIES], displaced, memory_order_relaxed);
}

/* A wrong distance may lead into a sanitizer's red zone, so the read is hidden from that. */
__attribute__((no_sanitize("address", "thread"), noinline)) static void *read_slot(void **slot)
{
    return *slot;
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *argument)
{
    walk_t *walk = argument;
    void *address = (void *)get_address(context);
    void **slot = (void **)get_frame(context) - 1;
    if (!walk->count && slot != walk->first_slot)
        return _URC_NO_REASON;
    if (!address) {
        remember(walk, 0);
        return _URC_END_OF_STACK;
    }

    /* A frame that a signal has interrupted has no slot. */
    bool has_slot = read_slot(slot) == address;
    if (has_slot && walk->slot)
        remember(walk, slot - walk->slot);
    if (walk->count == walk->most)
        return _URC_END_OF_STACK;

    walk->slot = has_slot ? slot : NULL;
    walk->frames[walk->count] = address;
    walk->count++;
    return _URC_NO_REASON;
}

/* The unwinder is opened at its first use, as the C library does, so that no other job pays for loading it. */
static bool load_unwinder(void)
{
    void *library = dlopen("libgcc_s.so.1", RTLD_LAZY);
    if (!library)
        return false;
    get_address = (__typeof__(_Unwind_GetIP) *)dlsym(library, "_Unwind_GetIP");
    get_frame = (__typeof__(_Unwind_GetCFA) *)dlsym(library, "_Unwind_GetCFA");
    visit_frames = (__typeof__(_Unwind_Backtrace) *)dlsym(library, "_Unwind_Backtrace");
    return true;
}

static int unwind_and_remember(void **first_slot, void **frames, int most)
{
    if (!visit_frames && !load_unwinder())
        return 0;

    walk_t walk = {.first_slot = first_slot, .frames = frames, .most = most};
    visit_frames(visit_frame, &walk);
    return walk.count;
}

OPAL_NOINLINE int ompi_cached_backtrace(void **frames, int most)
{
    void **first_slot = (void **)__builtin_frame_address(0) + 1;
    void **slot = first_slot;
    for (int count = 0; count < most; count++) {
        frames[count] = read_slot(slot);
        int distance = cached_distance(hash_of(slot, frames[count]));
        if (distance == NOT_CACHED)
            return unwind_and_remember(first_slot, frames, most);
        if (distance == 0)
            return count + 1;
        slot += distance;
    }
    return most;
}

#endif
