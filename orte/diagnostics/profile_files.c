/* Stores a profile as profile.json, and as report.html, which is a template with that JSON inside a script element. */
#include "orte/diagnostics/profile.h"

#include "opal/util/report.h"
#include "opal/util/system.h"
#include "orte/diagnostics/diagnostics.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* The JSON takes the place of this word in the template. */
#define DATA_MARK "PROFILE_DATA"

int orte_diag_make_profile_directory(const char *directory)
{
    char *path = opal_format("%s/", directory);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }

    int error = access(path, W_OK | X_OK) == 0 ? 0 : errno;
    free(path);
    if (!*directory)
        error = ENOENT;
    if (error)
        return opal_fail("cannot write in \"%s\": %s", directory, strerror(error));
    return OPAL_SUCCESS;
}

static bool write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    bool is_written = fputs(text, file) >= 0;
    bool is_closed = fclose(file) == 0;
    return is_written && is_closed;
}

/* The text goes to a temporary name first, so that a reader only ever finds a whole file. */
static int replace_file(const char *directory, const char *name, const char *text)
{
    char *path = opal_format("%s/%s", directory, name);
    char *temporary = opal_format("%s.%d", path, (int)getpid());

    int rc = OPAL_SUCCESS;
    if (!write_file(temporary, text) || rename(temporary, path) != 0) {
        rc = opal_fail("cannot write %s: %s", path, strerror(errno));
        unlink(temporary);
    }

    free(path);
    free(temporary);
    return rc;
}

/*
 * Returns the template, which has the mark, for the caller to free. NULL on failure. If this is inlined, GCC 12 wrongly
 * warns that the result points to a local variable.
 */
static OPAL_NOINLINE char *read_template(void)
{
    char *path = opal_format("%s/report.html", opal_directory(OPAL_PKGLIBDIR));
    char *page = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "re");
    if (!file || getdelim(&page, &capacity, '\0', file) <= 0 || !strstr(page, DATA_MARK)) {
        opal_record_error("cannot read the page's template, %s; install Opaline again", path);
        free(page);
        page = NULL;
    }

    if (file)
        fclose(file);
    free(path);
    return page;
}

static int save_page(const char *directory, const char *json)
{
    char *template = read_template();
    if (!template)
        return OPAL_ERROR;

    const char *mark = strstr(template, DATA_MARK);
    char *page = opal_format("%.*s%s%s", (int)(mark - template), template, json, mark + strlen(DATA_MARK));
    int rc = replace_file(directory, "report.html", page);
    free(page);
    free(template);
    return rc;
}

int orte_profile_save(const orte_profile_t *profile, const char *directory)
{
    char *json;
    size_t length;
    FILE *stream = open_memstream(&json, &length);
    orte_profile_write_json(stream, profile);
    fclose(stream);

    int rc = replace_file(directory, "profile.json", json);
    if (rc == OPAL_SUCCESS)
        rc = save_page(directory, json);
    free(json);
    return rc;
}
