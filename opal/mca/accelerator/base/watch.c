/*
 * Notices that the program has loaded a driver. It may do so at any time, and the dynamic loader tells nobody.
 *
 * Asking the loader takes a lock and tens of nanoseconds, which is too much for every call. But the loader appends each
 * new library to a list, so we load an empty library of our own, a marker, and watch its link to the next one:
 *
 *   program -> libc -> ... -> marker -> NULL       Nothing has been loaded since the last search.
 *   program -> libc -> ... -> marker -> library    Search again. If there is no driver, put a marker at the end again.
 *
 * We cannot watch the link of the last library instead, since the program may unload that. No marker is ever unloaded,
 * since another thread may still be reading its link. Once all are used up, each call asks the loader. So it does in a
 * statically linked program that runs without Opaline's installation.
 */
#include "opal/mca/accelerator/base/base.h"

#include "opal/progress/callback.h"
#include "opal/util/report.h"
#include "opal/util/system.h"
#include "opal/util/text.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

static void *const no_driver = NULL;
static void *const always_ask = (void *)&no_driver;
void *const volatile *_Atomic opal_accelerator_watched = &no_driver;

static const opal_accelerator_t *_Atomic driver;

/* The loader's count of loads at the last search that found no driver. */
static _Atomic unsigned long long searched_loads;

/* It guards attaching, and changes to opal_accelerator_watched. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

typedef struct {
    unsigned long long loads;
    const mca_component_t *component;
    char *path;
} search_t;

static int visit_library(struct dl_phdr_info *library, size_t size OPAL_UNUSED, void *argument)
{
    search_t *search = argument;
    search->loads = library->dlpi_adds;
    if (search->loads == searched_loads)
        return 1;

    search->component = opal_accelerator_component_for(library->dlpi_name);
    if (search->component)
        search->path = opal_strdup(library->dlpi_name);
    return search->component != NULL;
}

/* The handle is never closed, so the driver's functions stay valid. */
static void attach(const mca_component_t *component, const char *path)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return;

    const opal_accelerator_t *candidate = component->ops;
    pthread_mutex_lock(&mutex);
    if (!driver && candidate->attach(library) == OPAL_SUCCESS) {
        mca_log_chosen(component);
        driver = candidate;
        opal_accelerator_watched = &always_ask;
    } else if (!driver) {
        opal_notice("buffers on a GPU will not work with %s: %s", path, opal_last_error());
    }
    pthread_mutex_unlock(&mutex);
}

/* Returns whether any library has been loaded since the last search. */
static bool search_for_driver(void)
{
    search_t search = {0};
    dl_iterate_phdr(visit_library, &search);
    if (search.component)
        attach(search.component, search.path);
    free(search.path);
    return search.loads != searched_loads && atomic_exchange(&searched_loads, search.loads) != search.loads;
}

/* Loads the next marker, and returns its link. */
static void *const volatile *load_next_marker(void)
{
    static int used;
    static bool has_run_out;
    if (has_run_out)
        return &always_ask;

    char *path = opal_format("%s/marker%d.so", opal_directory(OPAL_PKGLIBDIR), used);
    void *marker = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    free(path);
    used++;

    struct link_map *map;
    has_run_out = !marker || dlinfo(marker, RTLD_DI_LINKMAP, &map) != 0;
    if (has_run_out)
        return &always_ask;
    return (void *const volatile *)&map->l_next;
}

static atomic_bool is_moving_marker;

/* The search comes after the load, so every library is either searched or behind the marker. */
static void move_marker(opal_callback_t *callback OPAL_UNUSED)
{
    void *const volatile *link = load_next_marker();
    search_for_driver();

    pthread_mutex_lock(&mutex);
    if (!driver)
        opal_accelerator_watched = link;
    pthread_mutex_unlock(&mutex);
    is_moving_marker = false;
}

void opal_accelerator_watch(void)
{
    is_moving_marker = true;
    move_marker(NULL);
}

const opal_accelerator_t *opal_accelerator_driver(void)
{
    if (driver || !opal_accelerator_may_be_loaded())
        return driver;

    /* A load waits for the constructors that other threads run, which may call MPI. So it must wait until no lock is
     * held. */
    static opal_callback_t callback = {.run = move_marker};
    if (search_for_driver() && !driver && !atomic_exchange(&is_moving_marker, true))
        opal_callback_defer(&callback);
    return driver;
}
