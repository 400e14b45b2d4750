/* Loads components from files named mca_FRAMEWORK_NAME.so. */
#include "opal/mca/base/internal.h"

#include "opal/util/report.h"
#include "opal/util/system.h"
#include "opal/util/text.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>

/* These bring libraries that take time to load, so they are opened only where they have a use. */
static const struct {
    const char *file, *framework, *name, *devices;
} for_devices[] = {{"mca_btl_openib.so", "btl", "openib", "/dev/infiniband/uverbs*"}};

bool mca_loads_every_plugin;

static bool is_registered(const mca_component_t *candidate)
{
    for (size_t i = 0; mca_component_at(i); i++) {
        const mca_component_t *known = mca_component_at(i);
        if (!strcmp(known->framework, candidate->framework) && !strcmp(known->name, candidate->name))
            return true;
    }
    return false;
}

typedef enum {
    NEEDED,  /* A failure to load it is an error. */
    USEFUL,  /* Its device is here, but the user has not asked for it. It is left out if it does not load. */
    USELESS, /* Its device is not here, so it is not opened. */
} need_t;

static need_t need_for(const char *file)
{
    for (size_t i = 0; i < OPAL_COUNT_OF(for_devices); i++) {
        if (strcmp(file, for_devices[i].file) != 0 || mca_is_requested(for_devices[i].framework, for_devices[i].name))
            continue;

        bool useful = mca_loads_every_plugin || opal_any_file_matches(for_devices[i].devices);
        return useful ? USEFUL : USELESS;
    }
    return NEEDED;
}

static int load(const char *directory, const char *file)
{
    need_t need = need_for(file);
    if (need == USELESS)
        return OPAL_SUCCESS;

    char *path = opal_format("%s/%s", directory, file);
    char *symbol = opal_format("%.*s_component", (int)(strlen(file) - strlen(".so")), file);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const mca_component_t *component = library ? dlsym(library, symbol) : NULL;

    int rc = OPAL_SUCCESS;
    if (!library && need == USEFUL) { /* This host may lack the libraries that it needs. */
        if (mca_loads_every_plugin)
            opal_notice("leaving out the plug-in %s: %s", path, dlerror());
    } else if (!component) {
        rc = opal_fail("cannot load the plug-in %s: %s; rebuild or remove it", path, dlerror());
    } else if (component->interface_version != MCA_INTERFACE_VERSION) {
        rc =
            opal_fail("the plug-in %s was built for interface version %d, and this is version %d; rebuild or remove it",
                      path, component->interface_version, MCA_INTERFACE_VERSION);
    } else if (!is_registered(component)) {
        rc = mca_component_register(component);
    }

    free(symbol);
    free(path);
    return rc;
}

static int is_plugin(const struct dirent *entry)
{
    return fnmatch("mca_*_*.so", entry->d_name, 0) == 0;
}

/* Of two components with one name, the first found is used: built in, then the user's, then the installed one. */
int mca_plugins_load(const char *directories)
{
    opal_strings_t list = {0};
    opal_strings_split(&list, directories, ":");
    size_t named = list.count;
    if (OPAL_HAVE_SHARED_LIBRARIES)
        opal_strings_take(&list, opal_strdup(opal_directory(OPAL_PKGLIBDIR)));

    int rc = OPAL_SUCCESS;
    for (size_t i = 0; rc == OPAL_SUCCESS && i < list.count; i++) {
        struct dirent **files = NULL;
        int count = scandir(list.items[i], &files, is_plugin, alphasort);
        if (count < 0 && i < named)
            rc = opal_fail("cannot read %s, which mca_base_component_path names: %s", list.items[i], strerror(errno));

        for (int k = 0; k < count; k++) {
            if (rc == OPAL_SUCCESS)
                rc = load(list.items[i], files[k]->d_name);
            free(files[k]);
        }
        free(files);
    }

    opal_strings_free(&list);
    return rc;
}
