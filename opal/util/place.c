#include "opal/util/place.h"

#include "opal/util/map.h"
#include "opal/util/text.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#if OPAL_HAVE_BACKTRACE
#include <execinfo.h>
#else
#define backtrace(frames, most) ((void)(frames), (void)(most), 0)
#endif

enum { FEW_FRAMES = 6, FRAMES_MAX = 64, CRASH_FRAMES = 12 };

struct opal_place {
    const char *address;                  /* inside the instruction */
    const char *symbol, *function, *file; /* the linker's name, and the source's */
    uintptr_t offset;
    bool in_library, is_public;
    char *text;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static opal_map_t places;

#if OPAL_HAVE_LIBDW
#include <elfutils/libdwfl.h>

#define LIBDW_FUNCTIONS(X)                                                                                             \
    X(dwfl, begin)                                                                                                     \
    X(dwfl, report_begin)                                                                                              \
    X(dwfl, report_end)                                                                                                \
    X(dwfl, linux_proc_report)                                                                                         \
    X(dwfl, linux_proc_find_elf)                                                                                       \
    X(dwfl, addrmodule)                                                                                                \
    X(dwfl, module_addrname)                                                                                           \
    X(dwfl, module_addrdie)                                                                                            \
    X(dwfl, module_nextcu) X(dwarf, haspc) X(dwarf, getsrc_die) X(dwarf, linesrc) X(dwarf, lineno)
#define MEMBER(family, name) __typeof__(family##_##name) *name;

static struct {
    LIBDW_FUNCTIONS(MEMBER)
    Dwfl *session;
} dw;

/* The usual search may ask a server, and would read the C library's megabytes. */
static int find_no_separate_file(void)
{
    return -1;
}

static bool load_libdw(void)
{
    static Dwfl_Callbacks callbacks;
    static bool tried;
    void *library = tried ? NULL : dlopen("libdw.so.1", RTLD_LAZY);
    tried = true;
    if (library) {
#define LOAD(family, name) dw.name = (__typeof__(dw.name))dlsym(library, #family "_" #name);
        LIBDW_FUNCTIONS(LOAD)
        callbacks.find_elf = dw.linux_proc_find_elf;
        callbacks.find_debuginfo = (__typeof__(callbacks.find_debuginfo))(void (*)(void))find_no_separate_file;
        dw.session = dw.begin(&callbacks);
    }
    return dw.session != NULL;
}

static Dwfl_Module *module_of(const char *address)
{
    if (!load_libdw())
        return NULL;
    if (!dw.addrmodule(dw.session, (uintptr_t)address)) { /* a library may have been opened since the last look */
        dw.report_begin(dw.session);
        dw.linux_proc_report(dw.session, getpid());
        dw.report_end(dw.session, NULL, NULL);
    }
    return dw.addrmodule(dw.session, (uintptr_t)address);
}

static const char *function_at(const char *address)
{
    Dwfl_Module *module = module_of(address);
    const char *name = module ? dw.module_addrname(module, (uintptr_t)address) : NULL;
    return name ? opal_format("%.*s", (int)strcspn(name, ".@"), name) : NULL;
}

/* Clang writes no index of addresses, so its units must be searched. */
static Dwarf_Die *unit_at(Dwfl_Module *module, uintptr_t address, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = dw.module_addrdie(module, address, bias);
    if (unit && dw.haspc(unit, address - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = dw.module_nextcu(module, unit, bias));)
        if (dw.haspc(unit, address - *bias) > 0)
            break;
    return unit;
}

static char *source_line_at(const char *address)
{
    Dwfl_Module *module = module_of(address);
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = module ? unit_at(module, (uintptr_t)address, &bias) : NULL;
    Dwarf_Line *line = unit ? dw.getsrc_die(unit, (uintptr_t)address - bias) : NULL;
    int number = 0;
    const char *file = line && dw.lineno(line, &number) == 0 && number ? dw.linesrc(line, NULL, NULL) : NULL;
    return file ? opal_format("%s:%d", strrchr(file, '/') ? strrchr(file, '/') + 1 : file, number) : NULL;
}
#else
#define function_at(address) NULL
#define source_line_at(address) NULL
#endif

static bool matches_any(const char *name, const char *const *patterns)
{
    while (name && *patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return name && *patterns;
}

/* Under the mutex. */
static opal_place_t *place_at(const char *address)
{
    static const char *const libraries[] = {"libopaline-*", "libmpi_*", "libmpi.*", "libmpich*", "libmpifort*",
                                            "liboshmem*",   "mca_*",    "libasan*", NULL};
    static const char *const public[] = {"MPI_*",   "PMPI_*",  "MPIX_*",   "PMPIX_*", "mpi_*_",
                                         "pmpi_*_", "shmem_*", "pshmem_*", NULL};
    opal_place_t *place = opal_map_get(&places, (uintptr_t)address);
    if (place)
        return place;
    Dl_info found = {0};
    dladdr(address, &found);
    const char *path = found.dli_fname ? found.dli_fname : "?";
    place = opal_alloc(1, sizeof *place);
    *place = (opal_place_t){.address = address,
                            .offset = (uintptr_t)address - (uintptr_t)found.dli_fbase,
                            .file = opal_strdup(strrchr(path, '/') ? strrchr(path, '/') + 1 : path)};
    /* Only where we are linked into the program does it take its symbol table to tell our functions from its own. */
    place->symbol = found.dli_sname              ? opal_strdup(found.dli_sname)
                    : OPAL_HAVE_SHARED_LIBRARIES ? NULL
                                                 : function_at(address);
    place->in_library = matches_any(place->file, libraries);
    place->is_public = matches_any(place->symbol, public);
    opal_map_put(&places, (uintptr_t)address, place);
    return place;
}

/* The first frame outside the library that follows a public function. A profiler's MPI_X counts as the library. */
static opal_place_t *find_caller(void *const *frames, int count, const char **call)
{
    for (int i = 0; i < count; i++) {
        opal_place_t *place = place_at((const char *)frames[i] - 1);
        if (place->is_public && !*call)
            *call = place->symbol + (place->symbol[0] == 'P' || place->symbol[0] == 'p');
        if (!place->is_public && !place->in_library && (*call || OPAL_HAVE_SHARED_LIBRARIES))
            return place;
    }
    return NULL;
}

opal_place_t *opal_place_of_caller(const char **call)
{
    static opal_place_t unknown = {.text = "an unknown place"};
    void *frames[FRAMES_MAX];
    const char *name = NULL;
    opal_place_t *place = NULL;
    for (int most = FEW_FRAMES; !place; most = FRAMES_MAX) { /* unwinding is most of the cost */
        int count = backtrace(frames, most);
        name = NULL;
        pthread_mutex_lock(&mutex);
        place = find_caller(frames, count, &name);
        pthread_mutex_unlock(&mutex);
        if (!place && most == FRAMES_MAX)
            place = &unknown;
    }
    if (call)
        *call = name ? name : "an MPI call";
    return place;
}

/* A program with C++ names has brought the means to read them. */
static const char *readable(const char *name)
{
    typedef char *demangle_t(const char *name, char *buffer, size_t *length, int *status);
    demangle_t *demangle = name && !strncmp(name, "_Z", 2) ? (demangle_t *)dlsym(RTLD_DEFAULT, "__cxa_demangle") : NULL;
    char *plain = demangle ? demangle(name, NULL, NULL, NULL) : NULL;
    return plain ? plain : name;
}

static const char *describe(opal_place_t *place)
{
    if (place->text)
        return place->text;
    place->symbol = place->symbol ? place->symbol : function_at(place->address);
    place->function = readable(place->symbol);
    if (!(place->text = source_line_at(place->address)))
        place->text =
            opal_format("%s (%s+0x%" PRIxPTR ")", place->function ? place->function : "?", place->file, place->offset);
    return place->text;
}

const char *opal_place_text(opal_place_t *place)
{
    pthread_mutex_lock(&mutex);
    const char *text = describe(place);
    pthread_mutex_unlock(&mutex);
    return text;
}

char *opal_crash_backtrace(void)
{
    enum { STRUCK = 3 }; /* after this function, the handler and the kernel's return path */
    void *frames[STRUCK + CRASH_FRAMES];
    char *text = opal_strdup("");
    bool at_main = false;
    pthread_mutex_lock(&mutex);
    for (int i = STRUCK, count = backtrace(frames, (int)OPAL_COUNT_OF(frames)); i < count && !at_main; i++) {
        opal_place_t *place = place_at((const char *)frames[i] - (i > STRUCK));
        const char *where = describe(place), *function = place->function ? place->function : "?";
        bool named = where[strlen(where) - 1] == ')';
        char *longer = opal_format("%s    %s%s%s\n", text, named ? "" : function, named ? "" : " at ", where);
        free(text);
        text = longer;
        at_main = !strcmp(function, "main");
    }
    pthread_mutex_unlock(&mutex);
    return text;
}
