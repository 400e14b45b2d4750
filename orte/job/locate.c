/* Finds a program and its directory. */
#include "orte/job/job.h"

#include "opal/util/report.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* 0 if the file can be run, else why not. */
static int runnable(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return errno;
    return S_ISDIR(file.st_mode) ? EISDIR : access(path, X_OK) == 0 ? 0 : errno;
}

static const char *path_in(const opal_strings_t *environment, const char *path)
{
    for (size_t i = 0; i < environment->count; i++)
        if (!strncmp(environment->items[i], "PATH=", 5))
            path = environment->items[i] + 5;
    return path;
}

static void offer_programs(opal_suggestion_t *suggestion, const char *candidate)
{
    char *directory = opal_strdup(candidate);
    *strrchr(directory, '/') = '\0';
    DIR *listing = opendir(*directory ? directory : "/");
    for (struct dirent *entry; listing && (entry = readdir(listing));)
        if (entry->d_name[0] != '.' && entry->d_type != DT_DIR &&
            faccessat(dirfd(listing), entry->d_name, X_OK, 0) == 0)
            opal_suggestion_offer(suggestion, entry->d_name);
    if (listing)
        closedir(listing);
    free(directory);
}

static int not_found(const char *program, const opal_strings_t *candidates, int error)
{
    if (error != ENOENT)
        return opal_fail("cannot run \"%s\": %s", program, strerror(error));
    const char *name = strrchr(program, '/') ? strrchr(program, '/') + 1 : program;
    opal_suggestion_t suggestion = {.typed = name};
    for (size_t i = candidates->count; i-- > 0;)
        offer_programs(&suggestion, candidates->items[i]);
    if (suggestion.nearest[0] && suggestion.distance <= 2)
        return opal_fail("the program \"%s\" was not found; did you mean %.*s%s?", program, (int)(name - program),
                         program, suggestion.nearest);
    return opal_fail("the program \"%s\" was not found%s", program,
                     name == program ? " in PATH or the working directory" : "");
}

/* The paths that the program's name may mean, in order. Each is absolute. */
static void list_candidates(const orte_app_t *app, const orte_job_t *job, const char *here, opal_strings_t *candidates)
{
    const char *program = app->argv.items[0];
    opal_strings_t directories = {0};
    const char *path = getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin";
    opal_strings_split(&directories, app->search_first ? app->search_first : "", ":");
    if (!strchr(program, '/')) {
        opal_strings_split(&directories, path_in(&app->environment, path_in(&job->environment, path)), ":");
        opal_strings_split(&directories,
                           job->search_last && strcmp(job->search_last, path) != 0 ? job->search_last : "", ":");
    }
    if (app->directory)
        opal_strings_take(&directories, opal_strdup(app->directory));
    opal_strings_take(&directories, opal_strdup(here));
    for (size_t i = 0; i < directories.count; i++) {
        const char *directory = directories.items[i];
        opal_strings_take(candidates, *program == '/'     ? opal_strdup(program)
                                      : *directory == '/' ? opal_format("%s/%s", directory, program)
                                                          : opal_format("%s/%s/%s", here, directory, program));
    }
    opal_strings_free(&directories);
}

static int check_directory(orte_app_t *app, const char *here)
{
    char *joined = *app->directory == '/' ? opal_strdup(app->directory) : opal_format("%s/%s", here, app->directory);
    char *absolute = realpath(joined, NULL);
    int error = absolute ? runnable(absolute) : errno;
    free(joined);
    if (error != EISDIR || access(absolute, X_OK) != 0) {
        free(absolute);
        return opal_fail("cannot use \"%s\" as the working directory: %s", app->directory,
                         strerror(!absolute         ? error
                                  : error == EISDIR ? EACCES
                                                    : ENOTDIR));
    }
    free(app->directory);
    app->directory = absolute;
    return OPAL_SUCCESS;
}

/* On a host that lacks the directory of origin, that of the login stands in. */
int orte_app_locate(orte_app_t *app, const orte_job_t *job)
{
    char *own = getcwd(NULL, 0);
    bool has_origin = app->origin && runnable(app->origin) == EISDIR && access(app->origin, X_OK) == 0;
    const char *here = has_origin ? app->origin : own ? own : ".";
    if (app->directory && check_directory(app, here) != OPAL_SUCCESS) {
        free(own);
        return OPAL_ERROR;
    }
    opal_strings_t candidates = {0};
    list_candidates(app, job, here, &candidates);
    if (!app->directory && has_origin && (!own || strcmp(own, here) != 0))
        app->directory = opal_strdup(here);
    free(own);
    int error = ENOENT;
    for (size_t i = 0; !app->path && i < candidates.count; i++) {
        int why = runnable(candidates.items[i]);
        if (!why)
            app->path = opal_strdup(candidates.items[i]);
        else if (why != ENOENT && why != ENOTDIR && (why != EACCES || access(candidates.items[i], F_OK) == 0))
            error = why;
    }
    int rc = app->path ? OPAL_SUCCESS : not_found(app->argv.items[0], &candidates, error);
    opal_strings_free(&candidates);
    return rc;
}
