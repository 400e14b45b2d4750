/* Finds the installation from the place of this code, so that a prefix may be moved. */
#include "opal/util/system.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

static const char *directories[] = {
    [OPAL_PREFIX] = OPAL_BUILT_PREFIX,         [OPAL_BINDIR] = OPAL_BUILT_BINDIR,
    [OPAL_LIBDIR] = OPAL_BUILT_LIBDIR,         [OPAL_INCDIR] = OPAL_BUILT_INCDIR,
    [OPAL_SYSCONFDIR] = OPAL_BUILT_SYSCONFDIR, [OPAL_PKGLIBDIR] = OPAL_BUILT_PKGLIBDIR,
};

/* What follows the configured prefix in a configured directory, or NULL if it lies elsewhere. */
static const char *below_prefix(const char *directory)
{
    size_t length = strlen(OPAL_BUILT_PREFIX);
    bool below = !strncmp(directory, OPAL_BUILT_PREFIX, length) && (!directory[length] || directory[length] == '/');
    return below ? directory + length : NULL;
}

/* The prefix, if `file` lies in what was configured as `directory`. */
static char *prefix_of(const char *file, const char *directory)
{
    char *path = realpath(file, NULL);
    const char *tail = below_prefix(directory);
    if (path && tail) {
        *strrchr(path, '/') = '\0';
        if (strlen(path) > strlen(tail) && !strcmp(path + strlen(path) - strlen(tail), tail)) {
            path[strlen(path) - strlen(tail)] = '\0';
            return path;
        }
    }
    free(path);
    return NULL;
}

/* With no library to go by: one of our own commands knows by its place, and any other program is told. */
static char *prefix_of_static_program(void)
{
    char *prefix = below_prefix(OPAL_BUILT_LIBDIR) ? prefix_of("/proc/self/exe", OPAL_BUILT_BINDIR) : NULL;
    char *archive = prefix ? opal_format("%s%s/libopaline-pal.a", prefix, below_prefix(OPAL_BUILT_LIBDIR)) : NULL;
    if (!archive || access(archive, F_OK) != 0) {
        const char *told = getenv("OPALINE_PREFIX");
        free(prefix);
        prefix = told && *told ? opal_strdup(told) : NULL;
    }
    free(archive);
    return prefix;
}

static void relocate(void)
{
    Dl_info self;
    bool in_library = dladdr(directories, &self) && self.dli_fname && strstr(self.dli_fname, "libopaline-pal");
    char *prefix = in_library ? prefix_of(self.dli_fname, OPAL_BUILT_LIBDIR) : prefix_of_static_program();
    for (size_t i = 0; prefix && i < OPAL_COUNT_OF(directories); i++)
        if (below_prefix(directories[i]))
            directories[i] = opal_format("%s%s", prefix, below_prefix(directories[i]));
    free(prefix);
}

const char *opal_directory(opal_directory_t which)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, relocate);
    return directories[which];
}
