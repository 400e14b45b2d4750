/*
 * The grammar is
 *
 *   mpirun [OPTION...] [--] PROGRAM [ARGUMENT...] [: [OPTION...] [--] PROGRAM [ARGUMENT...]]...
 *
 * and each line of an appfile has the same form. An option takes one dash or two, and its value as the next word or
 * after an equals sign. getopt cannot parse this: it has neither -np4, nor options with two values, nor the colon.
 */
#include "orte/tools/mpirun/command_line.h"

#include "opal/mca/base/mca.h"
#include "opal/util/report.h"
#include "orte/hnp/hnp.h"
#include "orte/tools/mpirun/options.h"
#include "orte/util/words.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

/* The words that are left to parse. They end with NULL. */
typedef struct {
    char **next;
    bool are_typed; /* They are the user's own, and not the expansion of another option. */
} words_t;

mpirun_options_t mpirun_options;

static const mpirun_option_t *const tables[] = {mpirun_own_options, mpirun_hydra_options, mpirun_unsupported_options};

/* NULL at the end. */
static char *take_word(words_t *words)
{
    char *word = *words->next;
    if (word)
        words->next++;
    return word;
}

static bool next_word_is(const words_t *words, const char *word)
{
    return *words->next && !strcmp(*words->next, word);
}

/* How the first of these names is usually written. */
static const char *dashes_for(const char *names)
{
    return strcspn(names, ",") <= 2 ? "-" : "--";
}

static char *skip_dashes(char *word)
{
    return word[1] == '-' ? word + 2 : word + 1;
}

static void print_options(const mpirun_option_t *table)
{
    for (const mpirun_option_t *option = table; option->names; option++) {
        if (!option->help)
            continue;
        char *form = opal_format("%s%.*s %s", dashes_for(option->names), (int)strcspn(option->names, ","),
                                 option->names, option->values ? option->values : "");
        printf("  %-25s %s\n", form, option->help);
        free(form);
    }
}

void mpirun_show_help(void)
{
    puts("Usage: mpirun [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM [ARGUMENT...]]...\n"
         "Starts the ranks of an MPI job. Options take one dash or two.\n");
    for (size_t i = 0; i < OPAL_COUNT_OF(tables); i++)
        print_options(tables[i]);
    puts("\nThe parts of a host are socket (or package), numa, l3cache, l2cache, l1cache, core and hwthread.\n"
         "The manual page opaline-command-lines has the other options of Open MPI, MPICH and Intel MPI.\n"
         "\nExamples:\n"
         "  mpirun -np 4 ./simulation input.dat\n"
         "  mpirun --hostfile hosts --map-by ppr:1:socket:PE=4 -x OMP_NUM_THREADS=4 ./hybrid\n"
         "  mpirun -n 1 ./manager : -n 7 ./worker");
    exit(EXIT_SUCCESS);
}

/* Unlike opal_word_index, this minds the case, since -n and -N differ. */
static bool is_among(const char *names, const char *name)
{
    for (;;) {
        size_t length = strcspn(names, ",");
        if (length == strlen(name) && !strncmp(names, name, length))
            return true;
        if (!names[length])
            return false;
        names += length + 1;
    }
}

static const mpirun_option_t *find_in(const mpirun_option_t *table, const char *name)
{
    for (const mpirun_option_t *option = table; option->names; option++)
        if (is_among(option->names, name))
            return option;
    return NULL;
}

static const mpirun_option_t *find_option(const char *name)
{
    const mpirun_option_t *option = NULL;
    for (size_t i = 0; !option && i < OPAL_COUNT_OF(tables); i++)
        option = find_in(tables[i], name);
    return option;
}

/* Whether a name that both dialects have is Hydra's. Intel's -s also shows by its value, since Open MPI's has none. */
static bool has_meaning_of_hydra(const words_t *words, const char *word)
{
    const char *next = *words->next;
    if (!strcmp(word, "-s") && next && (isdigit((unsigned char)*next) || !strcmp(next, "all")))
        return true;
    return mpirun_options.is_hydra && word[1] != '-';
}

static int fail_unknown_option(const char *name, const char *as_typed)
{
    opal_strings_t names = {0};
    for (size_t i = 0; i < OPAL_COUNT_OF(tables); i++)
        for (const mpirun_option_t *option = tables[i]; option->names; option++)
            if (!option->refusal)
                opal_strings_split(&names, option->names, ",");
    opal_suggestion_t suggestion = {.typed = name};
    for (size_t i = 0; i < names.count; i++)
        opal_suggestion_offer(&suggestion, names.items[i]);
    opal_strings_free(&names);

    const char *question = opal_suggestion_question(&suggestion, dashes_for(suggestion.nearest));
    return opal_fail("unknown option %.100s%s mpirun --help lists the options", as_typed, *question ? question : ";");
}

/* Copies the option's name out of a word. Returns the value in the same word, as in --np=4 and -np4, or NULL. */
static char *split_option(char *word, char *name, size_t capacity)
{
    char *start = skip_dashes(word);
    size_t length = strcspn(start, "=");
    size_t letters = strcspn(start, "0123456789");

    opal_copy_string(name, OPAL_MIN(capacity, letters + 1), start);
    if (letters < length && is_among("n,np,N,c", name))
        return start + letters;

    opal_copy_string(name, OPAL_MIN(capacity, length + 1), start);
    return start[length] ? start + length + 1 : NULL;
}

/* Takes the values that the option still lacks. `word` is the option as it was written. */
static int take_values(words_t *words, const mpirun_option_t *option, const char *word, char *values[2])
{
    if (!option->values)
        return values[0] ? opal_fail("%.100s: this option takes no value", word) : OPAL_SUCCESS;

    if (!values[0]) {
        values[0] = take_word(words);
        if (!values[0])
            return opal_fail("%.100s must be followed by %s", word, option->values);
        if (words->are_typed && *values[0] == '-' && find_option(skip_dashes(values[0])))
            return opal_fail("%.100s must be followed by %s, not by the option %s", word, option->values, values[0]);
    }

    /* Hydra's -genv and -env also take their two values as one word, NAME=VALUE. */
    bool has_both = is_among("genv,env", option->names) && strchr(values[0], '=');
    if (!strchr(option->values, ' ') || has_both)
        return OPAL_SUCCESS;
    values[1] = take_word(words);
    return values[1] ? OPAL_SUCCESS : opal_fail("%.100s must be followed by %s", word, option->values);
}

/* NOLINTBEGIN(misc-no-recursion): no expansion leads back to its own option */
static int parse_option(words_t *words, orte_job_t *job);

int mpirun_expand(orte_job_t *job, const char *options, const char *value)
{
    opal_strings_t expansion = {0};
    opal_strings_split(&expansion, options, " ");
    for (size_t i = 0; i < expansion.count; i++) {
        char *word = expansion.items[i];
        const char *mark = strchr(word, '%');
        if (mark) {
            expansion.items[i] = opal_format("%.*s%s%s", (int)(mark - word), word, value, mark + 1);
            free(word);
        }
    }

    words_t words = {.next = expansion.items};
    int rc = OPAL_SUCCESS;
    while (rc == OPAL_SUCCESS && expansion.count && *words.next)
        rc = parse_option(&words, job);
    opal_strings_free(&expansion);
    return rc;
}

static int apply(const mpirun_option_t *option, const char *word, char **values, orte_job_t *job)
{
    if (option->apply)
        return option->apply(job, values);
    if (option->expansion)
        return mpirun_expand(job, option->expansion, values[0]);
    if (option->notice)
        fprintf(stderr, "mpirun: %s has no effect; %s\n", word, option->notice);
    return OPAL_SUCCESS;
}

/* Takes one option with its values, and applies it. */
static int parse_option(words_t *words, orte_job_t *job)
{
    char *word = take_word(words);
    char name[128];
    char *values[2] = {split_option(word, name, sizeof name), NULL};
    const mpirun_option_t *option = has_meaning_of_hydra(words, word) ? find_in(mpirun_hydra_homonyms, name) : NULL;
    if (!option)
        option = find_option(name);
    if (!option)
        return fail_unknown_option(name, word);
    if (!option->refusal && take_values(words, option, word, values) != OPAL_SUCCESS)
        return OPAL_ERROR;

    int rc = option->refusal ? opal_fail("%s", option->refusal) : apply(option, word, values, job);
    if (rc != OPAL_SUCCESS && words->are_typed)
        return opal_fail("%.100s: %s", word, opal_last_error());
    return rc;
}
/* NOLINTEND(misc-no-recursion) */

int mpirun_parse_options(char **list, const char *allowed, orte_job_t *job)
{
    words_t words = {.next = list, .are_typed = true};
    while (*words.next) {
        char *word = *words.next;
        if (*word != '-' || !is_among(allowed, skip_dashes(word)))
            return opal_fail("found \"%.100s\" where only one of the options %s may stand", word, allowed);
        if (parse_option(&words, job) != OPAL_SUCCESS)
            return OPAL_ERROR;
    }
    return OPAL_SUCCESS;
}

static bool starts_with_typographic_dash(const char *word)
{
    static const char *const dashes[] = {"\u2013", "\u2014", "\u2212"};
    for (size_t i = 0; i < OPAL_COUNT_OF(dashes); i++)
        if (!strncmp(word, dashes[i], strlen(dashes[i])))
            return true;
    return false;
}

/* Adds a program to the job, from the words up to the next colon. */
static int parse_program(words_t *words, orte_job_t *job)
{
    orte_app_t *app = orte_job_add_app(job);
    app->origin = getcwd(NULL, 0);

    while (*words->next && **words->next == '-' && !next_word_is(words, "--"))
        if (parse_option(words, job) != OPAL_SUCCESS)
            return OPAL_ERROR;
    orte_placement_hoist(&app->placement, &job->placement);

    if (next_word_is(words, "--"))
        take_word(words);
    else if (*words->next && starts_with_typographic_dash(*words->next))
        return opal_fail("%.100s starts with a typographic dash, as pasted text does; type - there", *words->next);
    while (*words->next && !next_word_is(words, ":"))
        opal_strings_take(&app->argv, opal_strdup(take_word(words)));

    /* Hydra's file may start with lines of options alone. */
    bool may_lack_program = mpirun_options.appfile_is_hydras && job->app_count == 1 && !*words->next;
    if (mpirun_options.is_in_appfile)
        return app->argv.count || may_lack_program ? OPAL_SUCCESS : opal_fail("the line names no program");
    if (mpirun_options.appfile && (app->argv.count || job->app_count > 1 || *words->next))
        return opal_fail("--app takes the programs from its file, so the command line must name none");
    if (!mpirun_options.appfile && !app->argv.count)
        return opal_fail("no program was given%s; try mpirun -n 4 ./program, or mpirun --help",
                         job->app_count > 1 ? " after the colon" : "");
    return OPAL_SUCCESS;
}

int mpirun_parse_programs(char **list, orte_job_t *job)
{
    words_t words = {.next = list, .are_typed = true};
    for (;;) {
        if (parse_program(&words, job) != OPAL_SUCCESS)
            return OPAL_ERROR;

        /* A line of an appfile may end with a colon. */
        const char *colon = take_word(&words);
        if (!colon || (mpirun_options.is_in_appfile && !*words.next))
            return OPAL_SUCCESS;
    }
}

/* Hydra lets the other ranks run on when one exits with a status other than 0, as long as none needs it. */
static void start_as_hydra(orte_job_t *job)
{
    mpirun_options.is_hydra = true;
    job->placement.wrap_around = true;
    mca_set_default("odls_base_abort_on_non_zero_status", "false", "mpiexec.hydra");
}

/* Hydra's -wdir before the first program is Intel's -gwdir. */
static void share_directories(orte_job_t *job)
{
    const char *directory = mpirun_options.global_directory;
    if (!directory && mpirun_options.is_hydra && !mpirun_options.appfile)
        directory = job->apps[0].directory;

    for (orte_app_t *app = job->apps; app < job->apps + job->app_count; app++) {
        if (!app->directory)
            app->directory = opal_strdup_or_null(directory);
        if (!app->search_first)
            app->search_first = opal_strdup_or_null(mpirun_options.global_path);
    }
}

static int add_exec_agent(orte_app_t *app)
{
    opal_strings_t command = {0};
    int rc = orte_split_words(&command, mpirun_options.exec_agent);
    for (size_t i = 0; i < app->argv.count; i++)
        opal_strings_take(&command, opal_strdup(app->argv.items[i]));
    opal_strings_free(&app->argv);
    app->argv = command;
    return rc == OPAL_SUCCESS ? rc : opal_fail("--exec-agent: %s", opal_last_error());
}

/* --output file=NAME is Hydra's pattern NAME.%r for both streams. */
static void write_output_file(orte_job_t *job)
{
    orte_iof_files_t *files = &orte_hnp_config.files;
    files->output = opal_alloc(2 * strlen(mpirun_options.output_file) + sizeof ".%r", 1);
    char *end = files->output;
    for (const char *at = mpirun_options.output_file; *at; at++)
        end += sprintf(end, *at == '%' ? "%%%c" : "%c", *at);
    sprintf(end, ".%%r");

    files->errors = files->output;
    files->copies = !job->output_hidden;
    job->output_hidden = false;
}

/* Settles what depends on several options. */
static int finish(orte_job_t *job)
{
    /* An adopted process is running already. It keeps its own input, and was not started with a time limit. */
    if (job->adopted) {
        job->input_rank = ORTE_INPUT_NONE;
        orte_hnp_config.timeout_seconds = 0;
    }
    for (int i = 0; mpirun_options.exec_agent && !job->adopted && i < job->app_count; i++)
        if (add_exec_agent(&job->apps[i]) != OPAL_SUCCESS)
            return OPAL_ERROR;

    share_directories(job);
    if (job->placement.wrap_around && mpirun_options.export == MPIRUN_EXPORT_UNSTATED)
        mpirun_options.export = MPIRUN_EXPORT_ALL;
    if (mpirun_options.output_file)
        write_output_file(job);
    if (job->output_hidden && !job->output_directory)
        return opal_fail("--output nocopy needs dir=DIR or file=NAME");
    return OPAL_SUCCESS;
}

int mpirun_parse(int argc, char **argv, orte_job_t *job)
{
    const char *command = argc > 0 ? argv[0] : "";
    if (strstr(strrchr(command, '/') ? strrchr(command, '/') : command, ".hydra"))
        start_as_hydra(job);

    if (mpirun_parse_programs(argc > 0 ? argv + 1 : argv, job) != OPAL_SUCCESS)
        return OPAL_ERROR;
    if (mpirun_options.appfile && mpirun_read_appfile(job) != OPAL_SUCCESS)
        return OPAL_ERROR;
    if (mpirun_read_tune_files(job) != OPAL_SUCCESS || mpirun_apply_variables(job) != OPAL_SUCCESS ||
        mpirun_apply_pinning(job) != OPAL_SUCCESS)
        return OPAL_ERROR;
    return finish(job);
}
