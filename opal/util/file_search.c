/* Looks for files as a shell does. */
#include "opal/util/system.h"

#include "opal/util/text.h"

#include <glob.h>
#include <unistd.h>

bool opal_any_file_matches(const char *pattern)
{
    glob_t found = {0};
    bool exists = glob(pattern, GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return exists;
}

char *opal_find_program(const char *name)
{
    if (strchr(name, '/'))
        return access(name, X_OK) == 0 ? realpath(name, NULL) : NULL;

    const char *search_path = getenv("PATH");
    opal_strings_t directories = {0};
    opal_strings_split(&directories, search_path ? search_path : "/usr/bin:/bin", ":");
    char *found = NULL;
    for (size_t i = 0; i < directories.count && !found; i++) {
        char *path = opal_format("%s/%s", directories.items[i], name);
        found = opal_find_program(path);
        free(path);
    }
    opal_strings_free(&directories);
    return found;
}
