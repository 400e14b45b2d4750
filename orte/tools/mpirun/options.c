/* The command line. Every option takes one dash or two, and its value as the next word or after =. */
#include "orte/tools/mpirun/mpirun.h"

#include "opal/mca/base/mca.h"
#include "opal/util/report.h"

#include <limits.h>
#include <stdio.h>
#include <strings.h>

typedef struct {
    const char *names;  /* comma-separated; the first is shown */
    const char *values; /* their names, one word for each; NULL for none */
    int (*apply)(orte_job_t *job, char **values);
    const char *help;
} option_t;

static orte_app_t *current_app(orte_job_t *job)
{
    return &job->apps[job->app_count - 1];
}

static int parse_number(const char *text, int least, const char *what, int *number)
{
    int64_t value;
    if (!opal_parse_integer(text, false, &value) || value < least || value > INT_MAX)
        return opal_fail("\"%.100s\" is not a number of %s from %d to %d", text, what, least, INT_MAX);
    *number = (int)value;
    return OPAL_SUCCESS;
}

static int set_count(orte_job_t *job, char **values)
{
    return parse_number(values[0], 1, "ranks", &current_app(job)->count);
}

static int set_timeout(orte_job_t *job, char **values)
{
    return parse_number(values[0], 0, "seconds", &job->timeout);
}

static int set_directory(orte_job_t *job, char **values)
{
    free(current_app(job)->directory);
    current_app(job)->directory = opal_strdup(values[0]);
    return OPAL_SUCCESS;
}

/* Before the first program it is for all of them; later, for the program that follows. */
static int export_variable(orte_job_t *job, char **values)
{
    const char *text = values[0];
    if (!*text || *text == '=')
        return opal_fail("\"%.100s\" is not NAME or NAME=VALUE", text);
    if (!strchr(text, '=') && !getenv(text)) {
        fprintf(stderr, "mpirun: -x %s exports nothing, since that variable is not set\n", text);
        return OPAL_SUCCESS;
    }
    char *entry = strchr(text, '=') ? opal_strdup(text) : opal_format("%s=%s", text, getenv(text));
    if (job->app_count == 1) {
        opal_strings_take(&job->environment, opal_strdup(entry));
        if (!strncmp(entry, "OMPI_MCA_", 9)) {
            char *name = opal_format("%.*s", (int)strcspn(entry + 9, "="), entry + 9);
            mca_set(name, strchr(entry, '=') + 1);
            free(name);
        }
    }
    opal_strings_take(&current_app(job)->environment, entry);
    return OPAL_SUCCESS;
}

static int set_parameter(orte_job_t *job, char **values)
{
    if (!*values[0] || strchr(values[0], '='))
        return opal_fail("\"%.100s\" is not a parameter's name; write the name and the value as two words", values[0]);
    mca_set(values[0], values[1]);
    opal_strings_take(&job->environment, opal_format("OMPI_MCA_%s=%s", values[0], values[1]));
    return OPAL_SUCCESS;
}

static int set_binding(orte_job_t *job, char **values)
{
    static const struct {
        const char *name;
        hwloc_obj_type_t type;
    } objects[] = {{"none", HWLOC_OBJ_MACHINE},    {"hwthread", HWLOC_OBJ_PU},     {"core", HWLOC_OBJ_CORE},
                   {"l1cache", HWLOC_OBJ_L1CACHE}, {"l2cache", HWLOC_OBJ_L2CACHE}, {"l3cache", HWLOC_OBJ_L3CACHE},
                   {"numa", HWLOC_OBJ_NUMANODE},   {"socket", HWLOC_OBJ_PACKAGE},  {"package", HWLOC_OBJ_PACKAGE}};
    char name[64]; /* qualifiers such as :overload-allowed ask for what we do anyway */
    opal_copy_string(name, OPAL_MIN(sizeof name, strcspn(values[0], ":") + 1), values[0]);
    opal_suggestion_t suggestion = {.typed = name};
    for (size_t i = 0; i < OPAL_COUNT_OF(objects); i++) {
        if (!strcasecmp(name, objects[i].name)) {
            job->binding = i == 0 ? ORTE_BIND_NONE : ORTE_BIND_OBJECT;
            job->binding_object = objects[i].type;
            return OPAL_SUCCESS;
        }
        opal_suggestion_offer(&suggestion, objects[i].name);
    }
    return opal_fail("there is nothing named \"%s\" to bind to; did you mean %s?", name, suggestion.nearest);
}

static int accept_default(orte_job_t *job OPAL_UNUSED, char **values OPAL_UNUSED)
{
    return OPAL_SUCCESS;
}

static int show_version(orte_job_t *job OPAL_UNUSED, char **values OPAL_UNUSED)
{
    puts("mpirun (Opaline) " OPALINE_VERSION);
    exit(EXIT_SUCCESS);
}

static int show_help(orte_job_t *job, char **values);

static const option_t options[] = {
    {"n,np,c", "N", set_count, "start N ranks (default: one for each core)"},
    {"x", "NAME[=VALUE]", export_variable, "set a variable in the ranks' environment"},
    {"mca,gmca", "NAME VALUE", set_parameter, "set a parameter; ompi_info --all lists them"},
    {"wdir,wd", "DIRECTORY", set_directory, "run the program there"},
    {"bind-to", "WHAT", set_binding,
     "none, hwthread, core, l1cache to l3cache, numa or socket (default: equal shares)"},
    {"timeout", "SECONDS", set_timeout, "end the job after this long, with status 110 (also MPIEXEC_TIMEOUT)"},
    {"oversubscribe", NULL, accept_default, "allow more ranks than cores (the default)"},
    {"allow-run-as-root", NULL, accept_default, "allow root to run jobs (the default)"},
    {"version,V", NULL, show_version, "print the version"},
    {"help,h", NULL, show_help, "print this text"},
};

static const char *dashes_for(const char *name)
{
    return strcspn(name, ",") <= 2 ? "-" : "--";
}

static int show_help(orte_job_t *job OPAL_UNUSED, char **values OPAL_UNUSED)
{
    puts("Usage: mpirun [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM [ARGUMENT...]]...\n"
         "Starts the ranks of an MPI job. Options take one dash or two.\n");
    for (const option_t *option = options; option < options + OPAL_COUNT_OF(options); option++) {
        char *form = opal_format("%s%.*s %s", dashes_for(option->names), (int)strcspn(option->names, ","),
                                 option->names, option->values ? option->values : "");
        printf("  %-22s %s\n", form, option->help);
        free(form);
    }
    puts("\nExamples:\n"
         "  mpirun -np 4 ./simulation input.dat\n"
         "  mpirun -n 2 -x OMP_NUM_THREADS=4 ./hybrid\n"
         "  mpirun -n 1 ./manager : -n 7 ./worker");
    exit(EXIT_SUCCESS);
}

static const option_t *find_option(const char *name, const char *as_typed)
{
    opal_suggestion_t suggestion = {.typed = name};
    for (const option_t *option = options; option < options + OPAL_COUNT_OF(options); option++) {
        opal_strings_t names = {0};
        bool found = false;
        opal_strings_split(&names, option->names, ",");
        for (size_t i = 0; i < names.count; i++) {
            found |= !strcmp(names.items[i], name);
            opal_suggestion_offer(&suggestion, names.items[i]);
        }
        opal_strings_free(&names);
        if (found)
            return option;
    }
    opal_record_error("unknown option %.100s; did you mean %s%s? mpirun --help lists the options", as_typed,
                      dashes_for(suggestion.nearest), suggestion.nearest);
    return NULL;
}

/* Takes one option and its values from `*words`. */
static int parse_option(char ***words, orte_job_t *job)
{
    char *word = *(*words)++, *start = word + 1 + (word[1] == '-'), *attached = strchr(start, '=');
    char name[128], *values[2] = {attached ? attached + 1 : NULL};
    opal_copy_string(name, OPAL_MIN(sizeof name, strcspn(start, "=") + 1), start);
    const option_t *option = find_option(name, word);
    if (!option)
        return OPAL_ERROR;
    if (attached && !option->values)
        return opal_fail("%.100s: this option takes no value", word);
    int wanted = !option->values ? 0 : strchr(option->values, ' ') ? 2 : 1;
    for (int i = attached != NULL; i < wanted; i++)
        if (!(values[i] = *(*words)++))
            return opal_fail("%.100s must be followed by %s", word, option->values);
    return option->apply(job, values) == OPAL_SUCCESS ? OPAL_SUCCESS : opal_fail("%.100s: %s", word, opal_last_error());
}

int mpirun_parse(int argc, char **argv, orte_job_t *job)
{
    char *timeout = getenv("MPIEXEC_TIMEOUT");
    if (timeout && *timeout && set_timeout(job, &timeout) != OPAL_SUCCESS)
        return opal_fail("MPIEXEC_TIMEOUT: %s", opal_last_error());
    job->apps = opal_alloc((size_t)argc, sizeof *job->apps);
    char **words = argv + (argc > 0);
    do {
        job->app_count++;
        while (*words && **words == '-' && strcmp(*words, "--") != 0)
            if (parse_option(&words, job) != OPAL_SUCCESS)
                return OPAL_ERROR;
        if (*words && !strcmp(*words, "--"))
            words++;
        for (; *words && strcmp(*words, ":") != 0; words++)
            opal_strings_take(&current_app(job)->argv, opal_strdup(*words));
        if (!current_app(job)->argv.count)
            return opal_fail("no program was given%s; try mpirun -n 4 ./program, or mpirun --help",
                             job->app_count > 1 ? " after the colon" : "");
    } while (*words++);
    return OPAL_SUCCESS;
}
