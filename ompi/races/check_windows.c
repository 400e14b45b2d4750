/*
 * Opaline never hooks the program's allocator, so it does not see free(). When memory has been accessed, and
 * when it leaves its window, three signs prove that it has been freed already:
 *
 * - it is no longer mapped;
 * - malloc offers it for a request of the same size;
 * - it lies in this thread's stack, beyond the frame that calls MPI.
 */
#include "ompi/races/check_windows.h"

#include "ompi/datatype/device.h"
#include "ompi/diagnostics/checker.h"
#include "ompi/diagnostics/internal.h"
#include "ompi/diagnostics/memchecker.h"
#include "ompi/diagnostics/report.h"
#include "ompi/diagnostics/signature.h"
#include "ompi/diagnostics/variables.h"
#include "ompi/win/win.h"

enum {
    EXPOSURES_MAX = 1024,       /* Further memory is not checked. */
    MALLOC_TRIES = 8,           /* The program may have freed other blocks of that size since. */
    MALLOC_BYTES_MAX = 1 << 20, /* A larger block is usually unmapped when it is freed. */
};

typedef enum { INTACT, FREED, OUT_OF_SCOPE } fate_t;

/* The memory of a window, or one piece that is attached to it. */
typedef struct {
    opal_link_t link;
    ompi_run_t memory;
    const void *window;
    bool is_programs; /* It is host memory, and the window has not allocated it. */
    const char *call;
    ompi_source_location_t *location;
    uint64_t calls_before;
    fate_t fate;                      /* as far as it is known */
    ompi_source_location_t *free_mem; /* the call of MPI_Free_mem for it, if there has been one */
    const ompi_call_t *ended_by;      /* the call that is taking it out of its window */
} exposure_t;

/* ompi_diagnostics_mutex guards both. */
static opal_link_t exposures = {&exposures, &exposures};
static int exposure_count;

/* It counts all calls but those that end an exposure or free memory. */
static _Atomic uint64_t calls;

static exposure_t *exposure_of(const opal_link_t *link)
{
    return OPAL_CONTAINER_OF(link, exposure_t, link);
}

static ompi_run_t run_at(const void *start, size_t length)
{
    return (ompi_run_t){(uintptr_t)start, length, length, 1};
}

static bool overlaps(ompi_run_t memory, ompi_runs_t runs)
{
    return ompi_runs_overlap((ompi_runs_t){&memory, 1}, runs);
}

/* Copies the first one that overlaps the bytes, since another thread may end it. A `window` of NULL stands for any. */
static bool find_exposure(ompi_runs_t runs, const void *window, exposure_t *found)
{
    bool is_found = false;
    pthread_mutex_lock(&ompi_diagnostics_mutex);
    OPAL_LIST_FOREACH (link, &exposures) {
        is_found = (!window || exposure_of(link)->window == window) && overlaps(exposure_of(link)->memory, runs);
        if (is_found) {
            *found = *exposure_of(link);
            break;
        }
    }
    pthread_mutex_unlock(&ompi_diagnostics_mutex);
    return is_found;
}

bool ompi_overlaps_a_window(ompi_runs_t runs)
{
    exposure_t found;
    return find_exposure(runs, NULL, &found);
}

/* The signs of freed memory. */

static bool is_offered_by_malloc(ompi_run_t memory)
{
    if (memory.length > MALLOC_BYTES_MAX)
        return false;

    void *blocks[MALLOC_TRIES];
    bool is_offered = false;
    for (int i = 0; i < MALLOC_TRIES; i++) {
        blocks[i] = malloc(memory.length);
        ompi_run_t block = run_at(blocks[i], memory.length);
        is_offered |= blocks[i] && overlaps(block, (ompi_runs_t){&memory, 1});
    }
    for (int i = 0; i < MALLOC_TRIES; i++)
        free(blocks[i]);
    return is_offered;
}

#if OPAL_HAVE_STACK_BOUNDS
/* The bounds are slow to find, so each thread keeps them. */
static bool is_in_own_stack(uintptr_t address)
{
    static _Thread_local void *lowest;
    static _Thread_local size_t size;
    pthread_attr_t attributes;
    if (!size && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &size);
        pthread_attr_destroy(&attributes);
    }
    return address - (uintptr_t)lowest < size;
}

/* Stacks grow downwards. A coroutine's is not the thread's own, and is left alone. */
static bool is_beyond_callers_frame(uintptr_t address)
{
    if (!is_in_own_stack(address))
        return false;
    const void *call = ompi_source_location_address(ompi_source_location_of_caller(NULL));
    uintptr_t stack_pointer = ompi_stack_pointer_at((uintptr_t)call + 1);
    return is_in_own_stack(stack_pointer) && address < stack_pointer;
}
#else
static bool is_beyond_callers_frame(uintptr_t address OPAL_UNUSED)
{
    return false;
}
#endif

static fate_t find_fate(const exposure_t *exposure)
{
    if (exposure->fate != INTACT || !exposure->is_programs)
        return exposure->fate;
    if (!ompi_is_mapped(exposure->memory.start, exposure->memory.length) || is_offered_by_malloc(exposure->memory))
        return FREED;
    return is_beyond_callers_frame(exposure->memory.start) ? OUT_OF_SCOPE : INTACT;
}

/* `later` names the call that has still needed the memory. */
static void report_fate(const exposure_t *exposure, fate_t fate, ompi_severity_t severity, const char *later,
                        unsigned later_location)
{
    ompi_report_diagnostic(severity, exposure->location,
                           "a window's memory is freed too early: that of %s at %s %s%s%s before %s at {place %u}",
                           exposure->call, ompi_source_location_text(exposure->location),
                           fate == FREED ? "was freed" : "belongs to a function that has returned",
                           exposure->free_mem ? " by MPI_Free_mem at " : "",
                           exposure->free_mem ? ompi_source_location_text(exposure->free_mem) : "", later,
                           later_location);
}

void ompi_check_accessed_memory(const void *window, const ompi_access_t *access)
{
    ompi_run_t run = access->run;
    exposure_t exposure;
    fate_t fate = find_exposure((ompi_runs_t){&run, 1}, window, &exposure) ? find_fate(&exposure) : INTACT;
    if (fate != INTACT)
        report_fate(&exposure, fate, OMPI_SEVERITY_MISTAKE, access->call, access->location);
}

/*
 * MPI needs the memory until this call. But many programs free it just before, once some other call has told them that
 * all accesses are over. That does no harm, so it gets only a note.
 */
static void end_exposure(exposure_t *exposure, const ompi_call_t *call)
{
    bool may_be_harmless = exposure->fate == FREED && exposure->calls_before != calls;
    if (exposure->fate != INTACT)
        report_fate(exposure, exposure->fate, may_be_harmless ? OMPI_SEVERITY_NOTE : OMPI_SEVERITY_MISTAKE, call->name,
                    ompi_announce_location(call->location));
    free(exposure);
}

static bool ends_exposures(const ompi_call_t *call)
{
    const ompi_window_call_t *arguments = call->window_call;
    return arguments && (arguments->action == OMPI_WINDOW_FREE || arguments->action == OMPI_WINDOW_DETACH);
}

/* MPI_Win_free ends all exposures of its window, and MPI_Win_detach that of one address. */
static void mark_ending_exposures(const ompi_call_t *call)
{
    bool ends_all = call->window_call->action == OMPI_WINDOW_FREE;

    /* Valgrind would take the look at the memory for an error. */
    ompi_memchecker_mute(true);
    pthread_mutex_lock(&ompi_diagnostics_mutex);
    OPAL_LIST_FOREACH (link, &exposures) {
        exposure_t *exposure = exposure_of(link);
        bool is_named = ends_all || exposure->memory.start == (uintptr_t)call->window_call->base;
        if (exposure->window == call->window && is_named && !exposure->ended_by) {
            exposure->fate = find_fate(exposure);
            exposure->ended_by = call;
        }
    }
    pthread_mutex_unlock(&ompi_diagnostics_mutex);
    ompi_memchecker_mute(false);
}

static void end_exposures(const ompi_call_t *call)
{
    opal_link_t ended;
    opal_list_init(&ended);

    pthread_mutex_lock(&ompi_diagnostics_mutex);
    OPAL_LIST_FOREACH_SAFE (link, &exposures) {
        if (exposure_of(link)->ended_by == call) {
            opal_list_remove(link);
            opal_list_append(&ended, link);
            exposure_count--;
        }
    }
    pthread_mutex_unlock(&ompi_diagnostics_mutex);

    OPAL_LIST_FOREACH_SAFE (link, &ended)
        end_exposure(exposure_of(link), call);
}

void ompi_check_windows_before(const ompi_call_t *call)
{
    if (ends_exposures(call))
        mark_ending_exposures(call);
    else if (!call->window_call || call->window_call->action != OMPI_WINDOW_FREE_MEM)
        calls++;
}

static void note_free_mem(const ompi_call_t *call)
{
    pthread_mutex_lock(&ompi_diagnostics_mutex);
    OPAL_LIST_FOREACH (link, &exposures) {
        exposure_t *exposure = exposure_of(link);
        if (exposure->memory.start == (uintptr_t)call->window_call->base) {
            exposure->fate = FREED;
            exposure->free_mem = call->location;
        }
    }
    pthread_mutex_unlock(&ompi_diagnostics_mutex);
}

/*
 * MPI allows windows to overlap, though not concurrent accesses through them. Programs do that on purpose to expose the
 * same memory, or a window's own allocation, to another group. Any other overlap is most likely a wrong size or
 * address.
 */
static void check_overlap(exposure_t *exposure)
{
    exposure_t other;
    if (!find_exposure((ompi_runs_t){&exposure->memory, 1}, NULL, &other) || other.fate != INTACT || other.ended_by)
        return;

    bool is_same = other.memory.start == exposure->memory.start && other.memory.length == exposure->memory.length;
    ompi_report_diagnostic(is_same || !other.is_programs ? OMPI_SEVERITY_NOTE : OMPI_SEVERITY_MISTAKE,
                           exposure->location, "windows overlap: the memory of %s at %s, and that of %s at %s",
                           exposure->call, ompi_source_location_text(exposure->location), other.call,
                           ompi_source_location_text(other.location));
}

static void begin_exposure(const ompi_call_t *call, const ompi_win_t *win, void *base, size_t size)
{
    if (!size)
        return;
    bool is_given = win->flavor == MPI_WIN_FLAVOR_DYNAMIC || win->flavor == MPI_WIN_FLAVOR_CREATE;
    exposure_t *exposure = opal_alloc(1, sizeof *exposure);
    *exposure = (exposure_t){.memory = run_at(base, size),
                             .window = win,
                             .is_programs = is_given && !ompi_is_on_device(ompi_bytes(base, size)),
                             .call = call->name,
                             .location = call->location,
                             .calls_before = calls};

    check_overlap(exposure);
    if (exposure->is_programs && !ompi_is_mapped(exposure->memory.start, exposure->memory.length)) {
        ompi_report_diagnostic(OMPI_SEVERITY_MISTAKE, call->location,
                               "a window's memory is not allocated: not all of the %zu bytes of %s at %s exist", size,
                               call->name, ompi_source_location_text(call->location));
        exposure->is_programs = false;
    }

    pthread_mutex_lock(&ompi_diagnostics_mutex);
    if (exposure_count < EXPOSURES_MAX) {
        opal_list_append(&exposures, &exposure->link);
        exposure_count++;
    } else {
        free(exposure);
    }
    pthread_mutex_unlock(&ompi_diagnostics_mutex);
}

/* As with a send and its receive, the shorter side must match the start of the longer one. */
static void check_types(const ompi_call_t *call)
{
    const ompi_window_call_t *target = call->window_call;
    for (int i = 0; i < call->buffer_count && target->rank != MPI_PROC_NULL; i++) {
        if (!ompi_call_uses_buffer(call, i))
            continue;
        ompi_data_t data = call->buffers[i].data;
        size_t bytes = OPAL_MIN(ompi_data_size(data), ompi_data_size((ompi_data_t){NULL, target->count, target->type}));
        ompi_signature_t ours = ompi_signature(data.type, bytes);
        ompi_signature_t theirs = ompi_signature(target->type, bytes);
        if (!ours.is_untyped && !theirs.is_untyped && ours.hash != theirs.hash)
            ompi_report_diagnostic(OMPI_SEVERITY_MISTAKE, call->location,
                                   "types disagree: %s at %s has %s at the origin, and %s at the target", call->name,
                                   ompi_source_location_text(call->location), ompi_type_label(data.type),
                                   ompi_type_label(target->type));
    }
}

void ompi_check_windows_after(const ompi_call_t *call, int rc)
{
    const ompi_window_call_t *arguments = call->window_call;
    if (ends_exposures(call))
        end_exposures(call);
    if (!arguments || rc != MPI_SUCCESS)
        return;

    if (call->kind == OMPI_CALL_ACCESS) {
        check_types(call);
    } else if (arguments->action == OMPI_WINDOW_CREATE) {
        const ompi_win_t *win = *(ompi_win_t **)call->created;
        begin_exposure(call, win, win->base, (size_t)win->bytes);
    } else if (arguments->action == OMPI_WINDOW_ATTACH) {
        begin_exposure(call, call->window, (void *)arguments->base, (size_t)call->buffers[0].data.count);
    } else if (arguments->action == OMPI_WINDOW_FREE_MEM) {
        note_free_mem(call);
    }
}
