/*
 * The C library's backtrace() gives the return addresses on the stack. The program's own call is the innermost of them
 * that is neither in one of our libraries nor in a function of MPI or OpenSHMEM. dladdr tells that, and its answer is
 * kept for each address. Debugging information is slow to read, so it is used only when a text is wanted.
 *
 * If that call comes from Python's mpi4py or ctypes, the script's own frames stand for it.
 */
#include "ompi/diagnostics/backtrace.h"

#include "ompi/diagnostics/debug_info.h"
#include "ompi/diagnostics/frame_cache.h"
#include "ompi/diagnostics/python.h"
#include "ompi/diagnostics/symbols.h"
#include "ompi/errhandler/caller.h"
#include "opal/util/map.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <pthread.h>
#include <time.h>

#if OPAL_HAVE_BACKTRACE
#include <execinfo.h>
#else
#define backtrace(frames, most) ((void)(frames), (void)(most), 0)
#endif

enum {
    FEW_FRAMES = 6, /* Unwinding is most of the cost, and the caller is usually among so many frames. */
    FRAMES_MAX = OMPI_STACK_FRAMES_MAX,
    MUTEX_SECONDS = 2,
};

struct ompi_source_location {
    const char *address; /* It lies inside the instruction. */
    const char *file;    /* the program or library, without its directory */
    uintptr_t offset;    /* from where that is loaded */
    const char *symbol;  /* the linker's name for the function, or NULL */
    bool is_in_library;
    bool is_in_system;  /* It is in the run-time library of a language or of OpenMP, or in one that we use. */
    bool is_in_binding; /* It is in the code through which Python calls C. */
    bool is_in_api;     /* A profiling library's own MPI_Send counts too, so that its caller is found. */

    /* These are set when the text is first wanted. */
    const char *text;
    const char *function; /* the source's name for it */
    bool has_line;
};

static ompi_source_location_t unknown = {.text = "an unknown place", .function = "?"};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* It guards the locations. */
static opal_map_t locations;                              /* by address */
static opal_map_t script_locations;                       /* by a hash of the text and the function */

static bool matches_any(const char *name, const char *const *patterns)
{
    for (const char *const *pattern = patterns; name && *pattern; pattern++)
        if (fnmatch(*pattern, name, 0) == 0)
            return true;
    return false;
}

static ompi_source_location_t *new_location(const char *address)
{
    static const char *const libraries[] = {"libopaline-*", "libmpi_*", "libmpi.*", "libmpich*", "libmpifort*",
                                            "liboshmem*",   "mca_*",    "libasan*", NULL};
    /* A binding that fails may end with a jump to ompi_raise, whose frame then takes the place of its own. */
    static const char *const api[] = {"MPI_*",   "PMPI_*",  "MPIX_*",   "PMPIX_*",    "mpi_*_",
                                      "pmpi_*_", "shmem_*", "pshmem_*", "ompi_raise", NULL};
    static const char *const system[] = {
        "libc.so*",     "libc-2*",  "libm.so*", "libpthread*", "ld-*",     "linux-vdso*", "libgcc_s*", "libstdc++*",
        "libgfortran*", "libgomp*", "libomp*",  "libiomp*",    "libtsan*", "libevent*",   "libpmix*",  NULL};
    static const char *const bindings[] = {"MPI.*so", "libffi*", NULL};
    Dl_info found = {0};
    ompi_find_symbol(address, &found);
    const char *path = found.dli_fname ? found.dli_fname : "?";
    const char *slash = strrchr(path, '/');

    ompi_source_location_t *location = opal_alloc(1, sizeof *location);
    location->address = address;
    location->file = opal_strdup(slash ? slash + 1 : path);
    location->offset = (uintptr_t)address - (uintptr_t)found.dli_fbase;

    /* Where we are linked into the program, only its full symbol table tells our functions from its own. */
    location->symbol = opal_strdup_or_null(found.dli_sname);
    if (!location->symbol && !OPAL_HAVE_SHARED_LIBRARIES)
        location->symbol = ompi_debug_info_function(address);

    location->is_in_library = matches_any(location->file, libraries);
    location->is_in_system = !found.dli_fname || matches_any(location->file, system);
    location->is_in_binding = matches_any(location->file, bindings);
    location->is_in_api = matches_any(location->symbol, api);

    /* A sanitizer wraps our own call of backtrace, and Clang links that wrapper into the program. */
    static const char *const wrappers[] = {"backtrace", "_*interceptor_*backtrace", NULL};
    location->is_in_library |= matches_any(location->symbol, wrappers);
    return location;
}

/* The caller holds the mutex. */
static ompi_source_location_t *location_at(const char *address)
{
    ompi_source_location_t *location = opal_map_get(&locations, (uintptr_t)address);
    if (!location) {
        location = new_location(address);
        opal_map_put(&locations, (uintptr_t)address, location);
    }
    return location;
}

/* A return address may be on the line after the call, so the byte before it is used. */
static ompi_source_location_t *location_of_call(const void *return_address)
{
    return location_at((const char *)return_address - 1);
}

static const char *without_profiling_prefix(const char *symbol)
{
    return *symbol == 'P' || *symbol == 'p' ? symbol + 1 : symbol;
}

/* Returns how many of the program's frames it has found. `call` gets the innermost function of the API, or NULL. */
static int find_callers(void *const *frames, int count, ompi_source_location_t **callers, int most, const char **call)
{
    int found = 0;
    *call = NULL;

    pthread_mutex_lock(&mutex);
    for (int i = 0; i < count && found < most; i++) {
        ompi_source_location_t *location = location_of_call(frames[i]);
        if (location->is_in_api && !*call)
            *call = without_profiling_prefix(location->symbol);

        /* In a static link, all frames inside the API's function are ours, although they are in the program's file. */
        bool is_ours = location->is_in_api || location->is_in_library || (!*call && !OPAL_HAVE_SHARED_LIBRARIES);
        if (!is_ours) {
            callers[found] = location;
            found++;
        }
    }
    pthread_mutex_unlock(&mutex);
    return found;
}

/* This and find_any_callers are inlined, since each frame adds to the cost of unwinding. */
static OPAL_ALWAYS_INLINE int find_compiled_callers(ompi_source_location_t **callers, int most, const char **call)
{
    void *frames[FRAMES_MAX];
    const char *name;

    int few = OPAL_MIN(FEW_FRAMES + most - 1, FRAMES_MAX);
    int count = ompi_cached_backtrace(frames, few);
    int found = find_callers(frames, count, callers, most, &name);
    if (found < most && count == few) {
        count = ompi_cached_backtrace(frames, FRAMES_MAX);
        found = find_callers(frames, count, callers, most, &name);
    }

    if (call)
        *call = name ? name : "an MPI call";
    if (!found)
        callers[0] = &unknown;
    return OPAL_MAX(found, 1);
}

static ompi_source_location_t *location_in_script(const char *function, const char *place)
{
    uint64_t hash = opal_mix(opal_hash_string(function)) ^ opal_hash_string(place);

    pthread_mutex_lock(&mutex);
    ompi_source_location_t *location = opal_map_get(&script_locations, hash);
    if (!location) {
        location = opal_alloc(1, sizeof *location);
        *location =
            (ompi_source_location_t){.text = opal_strdup(place), .function = opal_strdup(function), .has_line = true};
        opal_map_put(&script_locations, hash, location);
    }
    pthread_mutex_unlock(&mutex);
    return location;
}

/* Returns how many it has found. If there is none, the callers stay as they are. */
static OPAL_NOINLINE int find_script_callers(ompi_source_location_t **callers, int most, bool may_wait)
{
    ompi_python_stack_t script;
    if (may_wait)
        ompi_python_own_stack(&script, most);
    else
        ompi_python_stack_of(pthread_self(), &script);

    int count = OPAL_MIN(script.count, most);
    for (int i = 0; i < count; i++)
        callers[i] = location_in_script(script.frames[i].function, script.frames[i].place);
    return count;
}

static OPAL_ALWAYS_INLINE int find_any_callers(ompi_source_location_t **callers, int most, const char **call,
                                               bool may_wait)
{
    int count = find_compiled_callers(callers, most, call);
    int in_script = callers[0]->is_in_binding ? find_script_callers(callers, most, may_wait) : 0;
    return in_script ? in_script : count;
}

int ompi_source_locations_of_callers(ompi_source_location_t **callers, int most, const char **call)
{
    return find_any_callers(callers, most, call, true);
}

ompi_source_location_t *ompi_source_location_of_caller(const char **call)
{
    ompi_source_location_t *caller;
    find_any_callers(&caller, 1, call, true);
    return caller;
}

ompi_source_location_t *ompi_source_location_of_waiter(const char **call)
{
    ompi_source_location_t *caller;
    find_any_callers(&caller, 1, call, false);
    return caller;
}

/* A program that has C++ names has also loaded the function that decodes them. */
static const char *demangle(const char *symbol)
{
    if (strncmp(symbol, "_Z", 2) != 0)
        return symbol;

    typedef char *demangler_t(const char *symbol, char *buffer, size_t *length, int *status);
    demangler_t *demangler = (demangler_t *)dlsym(RTLD_DEFAULT, "__cxa_demangle");
    const char *name = demangler ? demangler(symbol, NULL, NULL, NULL) : NULL;
    return name ? name : symbol;
}

/* The caller holds the mutex. */
static void describe(ompi_source_location_t *location)
{
    if (location->text)
        return;

    if (!location->symbol)
        location->symbol = ompi_debug_info_function(location->address);
    location->function = location->symbol ? demangle(location->symbol) : "?";

    location->text = ompi_debug_info_line(location->address);
    location->has_line = location->text != NULL;
    if (!location->has_line)
        location->text = opal_format("%s (%s+0x%" PRIxPTR ")", location->function, location->file, location->offset);
}

const void *ompi_source_location_address(const ompi_source_location_t *location)
{
    return location->address;
}

const char *ompi_source_location_text(ompi_source_location_t *location)
{
    pthread_mutex_lock(&mutex);
    describe(location);
    const char *text = location->text;
    pthread_mutex_unlock(&mutex);
    return text;
}

const char *ompi_source_location_function(ompi_source_location_t *location)
{
    ompi_source_location_text(location);
    return location->function;
}

/* Programs call MPI_Abort in their signal handlers, where this very thread may hold the mutex. */
static const char *text_of_caller(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += MUTEX_SECONDS;
    if (pthread_mutex_timedlock(&mutex, &deadline) != 0)
        return unknown.text;
    pthread_mutex_unlock(&mutex);

    return ompi_source_location_text(ompi_source_location_of_waiter(NULL));
}

/* A call may fail before MPI has started. */
__attribute__((constructor)) static void set_caller_hook(void)
{
    ompi_caller_hook = text_of_caller;
}

/* The C library loads its unwinder at the first use. */
void ompi_stack_prepare(void)
{
    void *frame;
    (void)backtrace(&frame, 1);
}

void ompi_stack_record(ompi_stack_t *stack, const void *handler_return)
{
    *stack = (ompi_stack_t){.handler_return = handler_return};
    (void)backtrace(stack->frames, FRAMES_MAX);
}

/* Returns the number of frames. The caller holds the mutex. */
static int locate_frames(const ompi_stack_t *stack, ompi_source_location_t **frames)
{
    int first = 0;
    if (stack->handler_return) {
        while (first < FRAMES_MAX && stack->frames[first] != stack->handler_return)
            first++;
        first++;
    }

    int count = 0;
    for (int i = first; i < FRAMES_MAX && stack->frames[i]; i++) {
        frames[count] = i == first ? location_at(stack->frames[i]) : location_of_call(stack->frames[i]);
        count++;
    }
    return count;
}

static bool is_in_interpreter(const ompi_source_location_t *location)
{
    return location->is_in_binding || location->address - location->offset == ompi_python_interpreter();
}

/* In a static link, the frames inside a function of the API are in the program's file, and yet are ours. */
static bool is_programs(ompi_source_location_t *const *frames, int count, int index)
{
    for (int i = index; i < count && (i == index || !OPAL_HAVE_SHARED_LIBRARIES); i++)
        if (frames[i]->is_in_api)
            return false;
    return !frames[index]->is_in_library && !frames[index]->is_in_system;
}

/* The caller holds the mutex. */
static char *text_of_frame(ompi_source_location_t *location, bool is_programs)
{
    describe(location);
    if (!is_programs && location->symbol && (location->is_in_api || location->is_in_system))
        return opal_strdup(location->is_in_api ? without_profiling_prefix(location->symbol) : location->function);
    return location->has_line ? opal_format("%s at %s", location->function, location->text)
                              : opal_strdup(location->text);
}

void ompi_stack_describe(const ompi_stack_t *stack, const pthread_t *thread, int inner, int most, opal_strings_t *texts)
{
    ompi_python_stack_t script = {0};
    if (thread)
        ompi_python_stack_of(*thread, &script);
    ompi_source_location_t *frames[FRAMES_MAX];
    size_t end = texts->count + (size_t)most;

    pthread_mutex_lock(&mutex);
    int count = locate_frames(stack, frames);
    for (int i = 0; i < count && texts->count < end; i++) {
        if (script.count && is_in_interpreter(frames[i]))
            break;
        bool is_own = is_programs(frames, count, i);
        bool is_called = i + 1 < count && is_programs(frames, count, i + 1);
        if (is_own)
            inner = 0;
        if (i < inner || is_own || is_called)
            opal_strings_take(texts, text_of_frame(frames[i], is_own));
        if (is_own && !strcmp(frames[i]->function, "main"))
            break;
    }
    pthread_mutex_unlock(&mutex);

    for (int i = 0; i < script.count && texts->count < end; i++)
        opal_strings_take(texts, opal_format("%s at %s", script.frames[i].function, script.frames[i].place));
}
