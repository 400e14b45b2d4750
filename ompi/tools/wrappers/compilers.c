/* Finds a compiler's file, and the Fortran modules for it. ompi/bindings/fortran/build-modules makes those. */
#include "ompi/tools/wrappers/compilers.h"

#include "opal/util/system.h"

#include <errno.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

/* The compiler is the last word before any option, since a launcher such as ccache may come first. */
static char *file_of(const opal_strings_t *compiler)
{
    size_t last = 0;
    while (last + 1 < compiler->count && compiler->items[last + 1][0] != '-')
        last++;
    return compiler->count > 0 ? opal_find_program(compiler->items[last]) : NULL;
}

static char *file_of_command(const char *command)
{
    opal_strings_t words = {0};
    opal_strings_split(&words, command, " \t\n");
    char *file = file_of(&words);
    opal_strings_free(&words);
    return file;
}

bool is_same_compiler(const char *command, const char *other)
{
    char *file = file_of_command(command);
    char *other_file = file_of_command(other);
    bool same = file && other_file && strcmp(file, other_file) == 0;
    free(file);
    free(other_file);
    return same;
}

/* Their files have names such as x86_64-conda-linux-gnu-gcc. */
bool is_compiler_of_conda(const opal_strings_t *compiler)
{
    char *file = file_of(compiler);
    bool is = file && strstr(strrchr(file, '/'), "-conda-linux-");
    free(file);
    return is;
}

/* Modules lie in the installation or, for a user who cannot write there, in that user's home. */
static char *site_root(void)
{
    return opal_format("%s/fortran", opal_directory(OPAL_PKGLIBDIR));
}

static char *user_root(void)
{
    const char *data = getenv("XDG_DATA_HOME");
    const char *home = getenv("HOME");
    if (data && *data == '/')
        return opal_format("%s/opaline/fortran", data);
    return home && *home ? opal_format("%s/.local/share/opaline/fortran", home) : NULL;
}

/* Hosts with different processors may share a home directory. */
static char *directory_below(const char *root, const char *compiler_file)
{
    struct utsname system;
    uname(&system);
    return opal_format("%s/" OPALINE_VERSION "-%s%s", root, system.machine, compiler_file);
}

char *find_modules(const opal_strings_t *compiler)
{
    char *file = file_of(compiler);
    char *roots[] = {user_root(), site_root()};
    char *found = NULL;
    for (size_t i = 0; i < OPAL_COUNT_OF(roots); i++) {
        char *directory = file && roots[i] && !found ? directory_below(roots[i], file) : NULL;
        if (directory && access(directory, X_OK) == 0)
            found = directory;
        else
            free(directory);
        free(roots[i]);
    }
    free(file);
    return found;
}

static int add_line(char *line, OPAL_UNUSED const char *location, void *words)
{
    opal_strings_split(words, line, " ");
    return OPAL_SUCCESS;
}

void add_flags_of_modules(opal_strings_t *words, const char *directory)
{
    char *path = opal_format("%s/flags", directory);
    opal_read_lines(path, add_line, words); /* Without the file, the compiler gets no further flag. */
    free(path);
}

int build_modules(const opal_strings_t *compiler, const opal_strings_t *flags)
{
    /* These are static so that a leak checker finds their memory at the exit. */
    static opal_strings_t command;
    static char *file, *site, *root;

    file = file_of(compiler);
    if (!file) {
        fprintf(stderr, "mpifort: cannot find the compiler \"%s\"; install it, or name another with -fc=\n",
                compiler->items[0]);
        return EXIT_FAILURE;
    }

    site = site_root();
    root = access(site, W_OK) == 0 ? site : user_root();
    if (!root) {
        fprintf(stderr, "mpifort: there is no place for the modules: %s cannot be written, and HOME is not set\n",
                site);
        return EXIT_FAILURE;
    }

    opal_strings_take(&command, opal_format("%s/build-modules", site));
    opal_strings_take(&command, opal_strdup(opal_directory(OPAL_BINDIR)));
    opal_strings_take(&command, directory_below(root, file));
    for (size_t i = 0; i < compiler->count; i++)
        opal_strings_take(&command, compiler->items[i]);
    for (size_t i = 0; i < flags->count; i++)
        opal_strings_take(&command, flags->items[i]);

    execv(command.items[0], command.items);
    fprintf(stderr, "mpifort: cannot run %s: %s\n", command.items[0], strerror(errno));
    return EXIT_FAILURE;
}
