/* Which addresses are symmetric, and why another is not. */
#include "oshmem/memory/image.h"
#include "oshmem/memory/regions.h"

static bool find(const void *address, size_t bytes, bool writing, oshmem_place_t *place)
{
    if (oshmem_in_globals(address, bytes))
        *place = (oshmem_place_t){OSHMEM_GLOBALS, oshmem_globals_offset(address)};
    else if (oshmem_in_heap(address, bytes))
        *place = (oshmem_place_t){OSHMEM_HEAP, oshmem_heap_offset(address)};
    else if (oshmem_image_holds(address, bytes, writing))
        *place = (oshmem_place_t){OSHMEM_IMAGE, (size_t)((const char *)address - oshmem_image.whole.base)};
    else
        return false;
    return true;
}

static OPAL_COLD _Noreturn void explain(const void *address, size_t bytes, const char *what, const oshmem_call_t *call)
{
    oshmem_place_t place;
    if (find(address, bytes, false, &place))
        oshmem_fail(call, "%s (%p) is a constant, and cannot be written", what, address);
    if (find(address, 1, false, &place))
        oshmem_fail(call, "the %zu bytes at %s (%p) are not all symmetric: they run past the end of the %s", bytes,
                    what, address, place.region == OSHMEM_HEAP ? "heap's blocks" : "program's variables");
    oshmem_fail(call,
                "%s (%p) is not a symmetric address; it must come from shmem_malloc, or be a global or static "
                "variable of the executable",
                what, address);
}

oshmem_place_t oshmem_locate_slowly(const void *address, size_t bytes, bool writing, const char *what,
                                    const oshmem_call_t *call)
{
    oshmem_place_t place;
    oshmem_started(call);
    if (OPAL_UNLIKELY(!find(address, bytes, writing, &place)))
        explain(address, bytes, what, call);
    return place;
}

int oshmem_pe_accessible(int pe, const oshmem_call_t *call)
{
    return pe < oshmem_started(call)->n_pes && pe >= 0 && oshmem_runs_same_program(pe);
}

static bool is_accessible(const void *address, int pe, oshmem_place_t *place)
{
    return find(address, 1, false, place) && (place->region == OSHMEM_HEAP || oshmem_runs_same_program(pe));
}

int oshmem_addr_accessible(const void *address, int pe, const oshmem_call_t *call)
{
    return pe < oshmem_started(call)->n_pes && pe >= 0 && is_accessible(address, pe, &(oshmem_place_t){0});
}

void *oshmem_team_ptr(shmem_team_t team, const void *address, int pe, const oshmem_call_t *call)
{
    oshmem_place_t place;
    if (team == SHMEM_TEAM_INVALID)
        return NULL;
    pe = oshmem_team_member(team, pe, call);
    return is_accessible(address, pe, &place) ? oshmem_mapped(place, pe, call) : NULL;
}
