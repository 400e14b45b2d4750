/* Reads the command line and an appfile. An option takes one dash or two, and its value as the next word or after =. */
#include "orte/tools/mpirun/options.h"

#include "opal/util/report.h"
#include "orte/util/words.h"

#include <stdio.h>
#include <unistd.h>

bool mpirun_in_appfile;
const char *mpirun_appfile;

static const char *dashes_for(const char *name)
{
    return strcspn(name, ",") <= 2 ? "-" : "--";
}

int mpirun_show_help(orte_job_t *job OPAL_UNUSED, char **values OPAL_UNUSED)
{
    puts("Usage: mpirun [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM [ARGUMENT...]]...\n"
         "Starts the ranks of an MPI job. Options take one dash or two.\n");
    for (const option_t *option = mpirun_option_table; option->help; option++) {
        char *form = opal_format("%s%.*s %s", dashes_for(option->names), (int)strcspn(option->names, ","),
                                 option->names, option->values ? option->values : "");
        printf("  %-25s %s\n", form, option->help);
        free(form);
    }
    puts("\nThe parts of a host are socket (or package), numa, l3cache, l2cache, l1cache, core and hwthread.\n"
         "\nExamples:\n"
         "  mpirun -np 4 ./simulation input.dat\n"
         "  mpirun --hostfile hosts --map-by ppr:1:socket:PE=4 -x OMP_NUM_THREADS=4 ./hybrid\n"
         "  mpirun -n 1 ./manager : -n 7 ./worker");
    exit(EXIT_SUCCESS);
}

static bool is_among(const char *names, const char *name)
{
    for (size_t length = 0; *names; names += length + (names[length] == ','))
        if ((length = strcspn(names, ",")) == strlen(name) && !strncmp(names, name, length))
            return true;
    return false;
}

static const option_t *option_named(const char *name)
{
    for (const option_t *option = mpirun_option_table; option->names; option++)
        if (is_among(option->names, name))
            return option;
    return NULL;
}

static bool is_option(const char *word)
{
    return word[0] == '-' && option_named(word + 1 + (word[1] == '-'));
}

static const option_t *find_option(const char *name, const char *as_typed)
{
    const option_t *found = option_named(name);
    if (found)
        return found;
    opal_suggestion_t suggestion = {.typed = name};
    opal_strings_t names = {0};
    for (const option_t *option = mpirun_option_table; option->help; option++)
        opal_strings_split(&names, option->names, ",");
    for (size_t i = 0; i < names.count; i++)
        opal_suggestion_offer(&suggestion, names.items[i]);
    opal_strings_free(&names);
    opal_record_error("unknown option %.100s; did you mean %s%s? mpirun --help lists the options", as_typed,
                      dashes_for(suggestion.nearest), suggestion.nearest);
    return NULL;
}

/* NOLINTBEGIN(misc-no-recursion): an option stands only for others that are nearer to having an action */
static int parse_option(char ***words, orte_job_t *job, bool name_it);

static int apply(const option_t *option, orte_job_t *job, char **values)
{
    if (option->apply)
        return option->apply(job, values);
    opal_strings_t meant = {0};
    int rc = OPAL_SUCCESS;
    opal_strings_split(&meant, option->means, " ");
    for (size_t i = 0; i < meant.count; i++) {
        char *word = meant.items[i], *mark = strchr(word, '%');
        if (mark) {
            meant.items[i] = opal_format("%.*s%s%s", (int)(mark - word), word, values[0], mark + 1);
            free(word);
        }
    }
    for (char **words = meant.items; rc == OPAL_SUCCESS && *words;)
        rc = parse_option(&words, job, false);
    opal_strings_free(&meant);
    return rc;
}

/* Takes one option and its values from `*words`. */
static int parse_option(char ***words, orte_job_t *job, bool name_it)
{
    char *word = *(*words)++, *start = word + 1 + (word[1] == '-'), *attached = strchr(start, '=');
    char name[128], *values[2] = {attached ? attached + 1 : NULL};
    size_t length = strcspn(start, "="), letters = strcspn(start, "0123456789");
    opal_copy_string(name, OPAL_MIN(sizeof name, letters + 1), start);
    if (letters < length && is_among("n,np,N,c", name)) /* as in -np4 */
        attached = values[0] = start + letters;
    else
        opal_copy_string(name, OPAL_MIN(sizeof name, length + 1), start);
    const option_t *option = find_option(name, word);
    if (!option)
        return OPAL_ERROR;
    if (attached && !option->values)
        return opal_fail("%.100s: this option takes no value", word);
    int wanted = !option->values ? 0 : strchr(option->values, ' ') ? 2 : 1;
    for (int i = attached != NULL; i < wanted; i++) {
        if (i == 1 && is_among("genv,env", name) && strchr(values[0], '='))
            break;
        if (!(values[i] = *(*words)++))
            return opal_fail("%.100s must be followed by %s", word, option->values);
        if (i == 0 && name_it && is_option(values[0]))
            return opal_fail("%.100s must be followed by %s, not by the option %s", word, option->values, values[0]);
    }
    int rc = apply(option, job, values);
    return rc == OPAL_SUCCESS || !name_it ? rc : opal_fail("%.100s: %s", word, opal_last_error());
}
/* NOLINTEND(misc-no-recursion) */

int mpirun_apply_option(orte_job_t *job, const char *name, char *value)
{
    char *word = opal_format("--%s%s%s", name, value ? "=" : "", value ? value : ""), **words = (char *[]){word, NULL};
    int rc = parse_option(&words, job, false);
    free(word);
    return rc;
}

static int parse_programs(char **words, orte_job_t *job)
{
    do {
        orte_app_t *app = orte_job_add_app(job);
        app->origin = getcwd(NULL, 0);
        while (*words && **words == '-' && strcmp(*words, "--") != 0)
            if (parse_option(&words, job, true) != OPAL_SUCCESS)
                return OPAL_ERROR;
        orte_placement_hoist(&app->placement, &job->placement);
        if (*words && !strcmp(*words, "--"))
            words++;
        else if (*words &&
                 (!strncmp(*words, "\u2013", 3) || !strncmp(*words, "\u2014", 3) || !strncmp(*words, "\u2212", 3)))
            return opal_fail("%.100s starts with a typographic dash, as pasted text does; type - there", *words);
        for (; *words && strcmp(*words, ":") != 0; words++)
            opal_strings_take(&app->argv, opal_strdup(*words));
        bool from_file = mpirun_appfile && !mpirun_in_appfile;
        if (from_file && (app->argv.count || job->app_count > 1 || *words))
            return opal_fail("--app takes the programs from its file, so the command line must name none");
        if (!from_file && !app->argv.count)
            return mpirun_in_appfile ? opal_fail("the line names no program")
                                     : opal_fail("no program was given%s; try mpirun -n 4 ./program, or mpirun --help",
                                                 job->app_count > 1 ? " after the colon" : "");
    } while (*words++ && (*words || !mpirun_in_appfile));
    return OPAL_SUCCESS;
}

static int read_line(char *line, const char *place OPAL_UNUSED, void *job)
{
    opal_strings_t words = {0};
    int rc = orte_split_words(&words, line);
    if (rc == OPAL_SUCCESS)
        rc = parse_programs(words.items, job);
    opal_strings_free(&words);
    return rc;
}

static void fall_back(char **string, const char *common)
{
    if (!*string && common)
        *string = opal_strdup(common);
}

/* What the command line says of a program is the default for each line. */
static int read_appfile(orte_job_t *job)
{
    static orte_app_t common;
    common = job->apps[--job->app_count];
    mpirun_in_appfile = true;
    if (opal_read_lines(mpirun_appfile, read_line, job) != OPAL_SUCCESS)
        return OPAL_ERROR;
    for (size_t i = 0; i < common.environment.count; i++)
        opal_strings_take(&job->environment, opal_strdup(common.environment.items[i]));
    for (orte_app_t *app = job->apps; app < job->apps + job->app_count; app++) {
        fall_back(&app->directory, common.directory);
        fall_back(&app->search_first, common.search_first);
        fall_back(&app->hostfile, common.hostfile);
        app->count = app->count ? app->count : common.count;
    }
    fall_back(&job->apps[0].host_list, common.host_list); /* the others then share its hosts */
    return job->app_count ? OPAL_SUCCESS : opal_fail("%s names no program", mpirun_appfile);
}

int mpirun_parse(int argc, char **argv, orte_job_t *job)
{
    char *timeout = getenv("MPIEXEC_TIMEOUT");
    if (timeout && *timeout && mpirun_apply_option(job, "timeout", timeout) != OPAL_SUCCESS)
        return opal_fail("MPIEXEC_TIMEOUT: %s", opal_last_error());
    if (parse_programs(argv + (argc > 0), job) != OPAL_SUCCESS || (mpirun_appfile && read_appfile(job) != OPAL_SUCCESS))
        return OPAL_ERROR;
    if (job->adopted) {
        job->input_rank = ORTE_INPUT_NONE;
        mpirun_options.timeout = 0;
    }
    return job->output_hidden && !job->output_directory ? opal_fail("--output nocopy needs dir=DIR") : OPAL_SUCCESS;
}
