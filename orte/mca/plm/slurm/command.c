#include "orte/mca/plm/slurm/command.h"

#include "opal/mca/btl/btl.h"
#include "opal/util/report.h"
#include "opal/util/system.h"
#include "orte/util/words.h"

#include <ctype.h>
#include <stdio.h>

/*
 * srun takes these variables as options. They are meant for the user's tasks: a step of one daemon on each of some
 * nodes would get too few of the job's cpus and GPUs, lose its error messages, or be refused.
 */
static const struct {
    const char *name;
    bool describes_job; /* Ranks may want to read it, so they get it back. */
} task_options[] = {
    {"SLURM_CPUS_PER_TASK", true},  {"SLURM_TRES_PER_TASK", true},   {"SLURM_CPUS_PER_GPU", true},
    {"SLURM_GPUS", true},           {"SLURM_GPUS_PER_TASK", true},   {"SLURM_GPUS_PER_SOCKET", true},
    {"SLURM_NTASKS_PER_GPU", true}, {"SLURM_NTASKS_PER_TRES", true}, {"SRUN_CPUS_PER_TASK", false},
    {"SLURM_EXACT", false},         {"SLURM_EXCLUSIVE", false},      {"SLURM_DISTRIBUTION", false},
    {"SLURM_CPU_BIND", false},      {"SLURM_CPU_BIND_LIST", false},  {"SLURM_CPU_BIND_TYPE", false},
    {"SLURM_GPU_BIND", false},      {"SLURM_TRES_BIND", false},      {"SLURM_LABELIO", false},
    {"SLURM_STDOUTMODE", false},    {"SLURM_STDERRMODE", false},     {"SRUN_OUTPUT", false},
    {"SRUN_ERROR", false},
};

/* Adds the arguments of env that unset them. Returns srun's --export option, which sets some again for the ranks. */
static char *hide_task_options(opal_strings_t *command, int het_group)
{
    /* srun reads each variable under three names. */
    char suffixes[3][32] = {""};
    snprintf(suffixes[1], sizeof *suffixes, "_HET_GROUP_%d", het_group);
    snprintf(suffixes[2], sizeof *suffixes, "_PACK_GROUP_%d", het_group);

    char *export;
    size_t length;
    FILE *text = open_memstream(&export, &length);
    fputs("--export=ALL", text);
    for (size_t i = 0; i < OPAL_COUNT_OF(task_options); i++) {
        for (size_t j = 0; j < OPAL_COUNT_OF(suffixes); j++) {
            char *name = opal_format("%s%s", task_options[i].name, suffixes[j]);
            const char *value = getenv(name);
            if (value) {
                opal_strings_take(command, opal_strdup("-u"));
                opal_strings_take(command, opal_strdup(name));
            }

            /* --export cannot carry a value with a comma or a quote. */
            if (value && task_options[i].describes_job && !strpbrk(value, ",'\""))
                fprintf(text, ",%s=%s", name, value);
            free(name);
        }
    }
    fclose(text);
    return export;
}

/* The length of a name without the digits at its end. Of very many, only the last count, so that they fit an int. */
static size_t stem_length(const char *name)
{
    enum { DIGITS_MAX = 9 };
    size_t end = strlen(name);
    size_t length = end;
    while (length > 0 && end - length < DIGITS_MAX && isdigit((unsigned char)name[length - 1]))
        length--;
    return length;
}

/* Whether the names differ only in a number at the end, which has as many digits and is 1 higher in the second. */
static bool are_consecutive(const char *name, const char *next)
{
    size_t stem = stem_length(name);
    return name[stem] && stem == stem_length(next) && strlen(name) == strlen(next) && !strncmp(name, next, stem) &&
           strtol(name + stem, NULL, 10) + 1 == strtol(next + stem, NULL, 10);
}

/* Linux limits an argument to 128 KiB, so runs of names are written as n[0001-9999]. */
static char *format_node_list(const orte_hosts_t *hosts)
{
    char *option;
    size_t length;
    FILE *text = open_memstream(&option, &length);
    for (int first = 0; first < hosts->count;) {
        int last = first;
        while (last + 1 < hosts->count && are_consecutive(hosts->items[last].name, hosts->items[last + 1].name))
            last++;

        const char *name = hosts->items[first].name;
        size_t stem = stem_length(name);
        fputs(first ? "," : "--nodelist=", text);
        if (last == first)
            fputs(name, text);
        else
            fprintf(text, "%.*s[%s-%s]", (int)stem, name, name + stem, hosts->items[last].name + stem);
        first = last + 1;
    }
    fclose(text);
    return option;
}

/* The daemons need no MPI plug-in of Slurm. But on Slingshot, steps with --mpi=none are reported to get no key. */
static void add_mpi_option(opal_strings_t *command)
{
    if (!opal_any_file_matches(OPAL_BTL_SLINGSHOT_DEVICES))
        opal_strings_take(command, opal_strdup("--mpi=none"));
}

int plm_slurm_add_srun(opal_strings_t *command, const orte_hosts_t *hosts, bool is_fault_tolerant,
                       const char *extra_arguments)
{
    int het_component = hosts->items[0].het_component;
    opal_strings_take(command, opal_strdup("env"));
    char *export = hide_task_options(command, OPAL_MAX(het_component - 1, 0));

    /* The step gets all the job's cpus, beside any other step. A Slurm that knows no such variable does so anyway. */
    opal_strings_split(command, "SLURM_OVERLAP=1 SLURM_WHOLE=1", " ");
    opal_strings_split(command, "srun --ntasks-per-node=1 --cpu-bind=none --input=all --wait=0", " ");
    add_mpi_option(command);
    opal_strings_take(command, export);
    opal_strings_split(command, is_fault_tolerant ? "--kill-on-bad-exit=0 --no-kill" : "--kill-on-bad-exit=1", " ");
    opal_strings_take(command, opal_format("--nodes=%d", hosts->count));
    opal_strings_take(command, opal_format("--ntasks=%d", hosts->count));
    opal_strings_take(command, format_node_list(hosts));
    if (het_component)
        opal_strings_take(command, opal_format("--het-group=%d", het_component - 1));

    if (orte_split_words(command, extra_arguments) != OPAL_SUCCESS)
        return opal_fail("plm_slurm_args: %s", opal_last_error());

    /* The daemons' keys come on standard output, so this follows the user's arguments and overrides them. */
    opal_strings_take(command, opal_strdup("--output=all"));
    return OPAL_SUCCESS;
}
