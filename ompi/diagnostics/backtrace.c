/*
 * The C library's backtrace() gives the return addresses on the stack. The program's own call is the innermost of them
 * that is neither in one of our libraries nor in a function of MPI or OpenSHMEM. dladdr tells that, and its answer is
 * kept for each address. Debugging information is slow to read, so it is used only when a text is wanted.
 */
#include "ompi/diagnostics/backtrace.h"

#include "ompi/diagnostics/debug_info.h"
#include "opal/util/map.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <pthread.h>

#if OPAL_HAVE_BACKTRACE
#include <execinfo.h>
#else
#define backtrace(frames, most) ((void)(frames), (void)(most), 0)
#endif

enum {
    FEW_FRAMES = 6, /* Unwinding is most of the cost, and the caller is usually among so many frames. */
    FRAMES_MAX = 64,
    HANDLER_FRAMES = 3, /* ompi_crash_backtrace, the signal's handler, and the kernel's return path */
    CRASH_FRAMES = 12,
};

struct ompi_source_location {
    const char *address; /* It lies inside the instruction. */
    const char *file;    /* the program or library, without its directory */
    uintptr_t offset;    /* from where that is loaded */
    const char *symbol;  /* the linker's name for the function, or NULL */
    bool is_in_library;
    bool is_in_api; /* A profiling library's own MPI_Send counts too, so that its caller is found. */

    /* These are set when the text is first wanted. */
    const char *text;
    const char *function; /* the source's name for it */
    bool has_line;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* It guards the locations, and libdw. */
static opal_map_t locations;                              /* by address */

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
    static const char *const api[] = {"MPI_*",   "PMPI_*",  "MPIX_*",   "PMPIX_*", "mpi_*_",
                                      "pmpi_*_", "shmem_*", "pshmem_*", NULL};
    Dl_info found = {0};
    dladdr(address, &found);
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
    location->is_in_api = matches_any(location->symbol, api);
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

int ompi_source_locations_of_callers(ompi_source_location_t **callers, int most, const char **call)
{
    static ompi_source_location_t unknown = {.text = "an unknown place", .function = "?"};
    void *frames[FRAMES_MAX];
    const char *name;

    int few = OPAL_MIN(FEW_FRAMES + most - 1, FRAMES_MAX);
    int count = backtrace(frames, few);
    int found = find_callers(frames, count, callers, most, &name);
    if (found < most && count == few) {
        count = backtrace(frames, FRAMES_MAX);
        found = find_callers(frames, count, callers, most, &name);
    }

    if (call)
        *call = name ? name : "an MPI call";
    if (!found)
        callers[0] = &unknown;
    return OPAL_MAX(found, 1);
}

ompi_source_location_t *ompi_source_location_of_caller(const char **call)
{
    ompi_source_location_t *caller;
    ompi_source_locations_of_callers(&caller, 1, call);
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

char *ompi_crash_backtrace(void)
{
    void *frames[HANDLER_FRAMES + CRASH_FRAMES];
    int count = backtrace(frames, (int)OPAL_COUNT_OF(frames));
    char *text = opal_strdup("");

    pthread_mutex_lock(&mutex);
    for (int i = HANDLER_FRAMES; i < count; i++) {
        /* The interrupted frame's address is that of the faulting instruction, and no return address. */
        ompi_source_location_t *location = i == HANDLER_FRAMES ? location_at(frames[i]) : location_of_call(frames[i]);
        describe(location);

        char *longer = location->has_line ? opal_format("%s    %s at %s\n", text, location->function, location->text)
                                          : opal_format("%s    %s\n", text, location->text);
        free(text);
        text = longer;
        if (!strcmp(location->function, "main"))
            break;
    }
    pthread_mutex_unlock(&mutex);
    return text;
}
