/* ompi_info: describes the installation and its parameters. */
#include "ompi/tools/ompi_info/info.h"

#include "opal/util/report.h"
#include "opal/util/text.h"

#include <stdio.h>

enum { LEVEL_MAX = 9 };

typedef enum { ALL, CONFIG, HELP, LEVEL, MCA, PARAM, PARSABLE, PATH, VERSION, OPTIONS } option_t;

static const struct {
    const char *names;
    int values;
    const char *usage;
} options[OPTIONS] = {
    [ALL] = {"all,a", 0, "--all                        everything, with every parameter"},
    [CONFIG] = {"config,c", 0, "--config                     how it was built"},
    [HELP] = {"help,h", 0, "--help                       this text"},
    [LEVEL] = {"level,l", 1,
               "--level N                    only parameters up to level N: 1-3 users, 4-6 tuners, 7-9 developers"},
    [MCA] = {"mca,gmca", 2, "--mca NAME VALUE             set a parameter first"},
    [PARAM] = {"param,params", 2, "--param FRAMEWORK COMPONENT  parameters; either name may be all"},
    [PARSABLE] = {"parsable,parseable", 0, "--parsable                   KEY:VALUE lines, for scripts"},
    [PATH] = {"path", 1, "--path NAME                  prefix, bindir, libdir, incdir, sysconfdir, pkglibdir or all"},
    [VERSION] = {"version,V", 0, "--version                    the version"},
};

static int level = LEVEL_MAX;

static int find_option(char **words)
{
    const char *name = *words + strspn(*words, "-");
    opal_suggestion_t suggestion = {.typed = name};
    for (int option = 0; option < OPTIONS; option++) {
        if (name > *words && opal_word_index(options[option].names, name) >= 0) {
            for (int i = 1; i <= options[option].values; i++)
                if (!words[i])
                    return opal_fail("%s lacks a value: %s", *words, options[option].usage);
            return option;
        }
        char first[16];
        opal_copy_string(first, strcspn(options[option].names, ",") + 1, options[option].names);
        opal_suggestion_offer(&suggestion, first);
    }
    return opal_fail("unknown option %.100s; did you mean --%s?", *words, suggestion.nearest);
}

static int apply_setting(option_t option, char **values)
{
    int64_t number;
    if (option == LEVEL && (!opal_parse_integer(values[0], false, &number) || number < 1 || number > LEVEL_MAX))
        return opal_fail("--level is \"%.100s\", and must be from 1 to %d", values[0], LEVEL_MAX);
    if (option == LEVEL)
        level = (int)number;
    else if (option == MCA)
        mca_set(values[0], values[1]);
    else if (option == PARSABLE)
        info_parsable = true;
    return OPAL_SUCCESS;
}

static void show_summary(const char *path)
{
    info_show_version();
    info_show_path(path);
    info_show_build();
    info_show_components();
}

static int report(option_t option, char **values)
{
    if (option == PATH)
        return info_show_path(values[0]);
    if (option == PARAM)
        return info_show_parameters(values[0], values[1], level);
    if (option == ALL) {
        show_summary("all");
        return info_show_parameters("all", "all", level);
    }
    if (option == CONFIG) {
        info_show_build();
    } else if (option == VERSION && info_parsable) {
        info_show_version();
    } else if (option == VERSION) {
        puts("Opaline v" OPALINE_VERSION ", compatible with Open MPI v" INFO_OPEN_MPI_VERSION);
    } else if (option == HELP) {
        puts("Usage: ompi_info [OPTION...]\nShows Opaline's version, build, components and parameters.\n");
        for (int i = 0; i < OPTIONS; i++)
            printf("  %s\n", options[i].usage);
        puts("\nExamples:\n"
             "  ompi_info --param btl sm\n"
             "  ompi_info --all --level 3\n"
             "  ompi_info --parsable --path libdir");
    }
    return OPAL_SUCCESS;
}

/* Settings count wherever they stand, so the words are read twice. */
static int run(char **arguments)
{
    bool asked = false;
    int option;
    for (char **words = arguments; *words; words += 1 + options[option].values) {
        if ((option = find_option(words)) < 0 || apply_setting((option_t)option, words + 1) != OPAL_SUCCESS)
            return OPAL_ERROR;
        asked |= option != LEVEL && option != MCA && option != PARSABLE;
    }
    mca_loads_every_plugin = true;
    if (mca_start(mca_every_layer, true) != OPAL_SUCCESS)
        return OPAL_ERROR;
    if (!asked)
        show_summary("prefix");
    for (char **words = arguments; *words; words += 1 + options[option].values)
        if ((option = find_option(words)) < 0 || report((option_t)option, words + 1) != OPAL_SUCCESS)
            return OPAL_ERROR;
    return OPAL_SUCCESS;
}

int main(int argc, char **argv)
{
    if (run(argv + (argc > 0)) == OPAL_SUCCESS)
        return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    fprintf(stderr, "ompi_info: %s\n", opal_last_error());
    return EXIT_FAILURE;
}
