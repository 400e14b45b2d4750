/* An active set becomes a team at its first use, and stays one. */
#include "oshmem/team/team.h"

#include "oshmem/memory/regions.h"

enum { BUCKETS = 256 };

typedef struct active_set {
    int start, stride, size;
    uint64_t lane;
    shmem_team_t team;
    struct active_set *next;
} active_set_t;

static _Atomic(active_set_t *) buckets[BUCKETS];

static int checked_stride(int start, int log_stride, int size, const oshmem_call_t *call)
{
    int n_pes = oshmem_started(call)->n_pes, shift = size == 1 ? 0 : log_stride, distance = oshmem.my_pe - start;
    if (start < 0 || size < 1 || shift < 0 || shift > 30 || start + (((int64_t)size - 1) << shift) >= n_pes)
        oshmem_fail(call, "PE_start %d, logPE_stride %d and PE_size %d are out of range: the job has PEs 0 to %d",
                    start, log_stride, size, n_pes - 1);
    if (distance < 0 || distance >> shift << shift != distance || distance >> shift >= size)
        oshmem_fail(call, "this PE is not in the active set of PE_start %d, logPE_stride %d and PE_size %d", start,
                    log_stride, size);
    return 1 << shift;
}

shmem_team_t oshmem_active_set(int start, int log_stride, int size, const long *pSync, const oshmem_call_t *call)
{
    active_set_t wanted = {.start = start, .stride = checked_stride(start, log_stride, size, call), .size = size};
    /* Threads may use one set at once, and only their pSync arrays tell the calls apart. */
    if (oshmem.thread_level == SHMEM_THREAD_MULTIPLE)
        wanted.lane = oshmem_place_key(oshmem_locate(pSync, sizeof *pSync, false, "pSync", call));
    else if (size == oshmem.n_pes)
        return SHMEM_TEAM_WORLD;

    uint64_t key =
        opal_mix(opal_mix(opal_mix((uint64_t)size << 32 | (uint64_t)start) + (uint64_t)wanted.stride) + wanted.lane);
    _Atomic(active_set_t *) *bucket = &buckets[key % BUCKETS];
    for (const active_set_t *set = *bucket; set; set = set->next)
        if (set->start == start && set->stride == wanted.stride && set->size == size && set->lane == wanted.lane)
            return set->team;

    if ((wanted.team = oshmem_team_by_key(start, wanted.stride, size, key)) == SHMEM_TEAM_INVALID)
        oshmem_fail(call, "this PE is in too many teams and active sets; the limit is about %d", OSHMEM_TEAMS_MAX);
    active_set_t *set = opal_alloc(1, sizeof *set);
    *set = wanted;
    while (!atomic_compare_exchange_weak(bucket, &set->next, set))
        continue;
    return wanted.team;
}

void oshmem_active_sets_stop(void)
{
    for (size_t i = 0; i < BUCKETS; i++) {
        for (active_set_t *set = atomic_exchange(&buckets[i], NULL), *next; set; set = next) {
            next = set->next;
            free(set);
        }
    }
}
