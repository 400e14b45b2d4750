/* What ompi_info prints. Labels and keys are those that scripts written for Open MPI look for. */
#include "ompi/tools/ompi_info/info.h"

#include "opal/util/report.h"
#include "opal/util/system.h"
#include "opal/util/text.h"

#include <stdio.h>

bool info_parsable;

static void show(const char *label, const char *key, const char *value)
{
    if (info_parsable)
        printf("%s:%s\n", key, value);
    else
        printf("%24s: %s\n", label, value);
}

void info_show_version(void)
{
    show("Package", "package", "Opaline, compatible with Open MPI");
    show("Opaline", "opaline:version:full", OPALINE_VERSION);
    show("Compatible with Open MPI", "ompi:version:full", INFO_OPEN_MPI_VERSION);
    show("MPI API", "mpi-api:version:full", "5.0.0");
    show("OpenSHMEM API", "oshmem-api:version:full", "1.6");
}

void info_show_build(void)
{
    show("Configured architecture", "config:arch", OPAL_BUILT_FOR);
    show("Configure command line", "config:cli", OPAL_BUILT_WITH);
    show("C compiler", "compiler:c:command", OPAL_BUILT_CC);
    show("C compiler absolute", "compiler:c:absolute", OPAL_BUILT_CC_PATH);
    show("C compiler version", "compiler:c:version", __VERSION__);
    show("Build CFLAGS", "option:build:cflags", OPAL_BUILT_CFLAGS);
    show("C++ compiler", "compiler:cxx:command", OPAL_BUILT_CXX);
    show("C bindings", "bindings:c", "yes");
    show("C++ bindings", "bindings:cxx", "no");
    const char *fortran = OMPI_HAVE_FORTRAN ? "yes" : "no";
    show("Fort compiler", "compiler:fortran:command", OMPI_HAVE_FORTRAN ? OPAL_BUILT_FC : "none");
    show("Fort compiler abs", "compiler:fortran:absolute", OMPI_HAVE_FORTRAN ? OPAL_BUILT_FC_PATH : "none");
    show("Fort mpif.h", "bindings:mpif.h", OMPI_HAVE_FORTRAN ? "yes (all)" : "no");
    show("Fort use mpi", "bindings:use_mpi", OMPI_HAVE_FORTRAN ? "yes (full: ignore TKR)" : "no");
    show("Fort use mpi_f08", "bindings:use_mpi_f08", fortran);
    show("Fort mpi_f08 subarrays", "bindings:use_mpi_f08:subarrays-supported", fortran);
    show("C profiling", "option:profiling:c", "yes");
    show("Fort mpif.h profiling", "option:profiling:mpif.h", fortran);
    show("Fort use mpi profiling", "option:profiling:use_mpi", fortran);
    show("Fort use mpi_f08 prof", "option:profiling:use_mpi_f08", fortran);
    show("Thread support", "option:threads", "posix (MPI_THREAD_MULTIPLE: yes)");
    show("Verbs (RDMA)", "option:verbs", OPAL_HAVE_VERBS ? "yes" : "no");
    show("Linux's own calls", "option:linux-calls", OPAL_HAVE_LINUX ? "yes" : "no");
    show("Shared libraries", "option:shared", OPAL_HAVE_SHARED_LIBRARIES ? "yes" : "no");
}

void info_show_components(void)
{
    const mca_component_t *component;
    for (size_t i = 0; (component = mca_component_at(i)); i++) {
        char *label = opal_format("MCA %s", component->framework);
        if (info_parsable)
            printf("mca:%s:%s:version:\"component:" OPALINE_VERSION "\"\n", component->framework, component->name);
        else
            printf("%24s: %s (%s)\n", label, component->name, component->help);
        free(label);
    }
}

int info_show_path(const char *name)
{
    static const struct {
        const char *name, *label;
    } paths[] = {
        [OPAL_PREFIX] = {"prefix", "Prefix"},
        [OPAL_BINDIR] = {"bindir", "Bindir"},
        [OPAL_LIBDIR] = {"libdir", "Libdir"},
        [OPAL_INCDIR] = {"incdir", "Incdir"},
        [OPAL_SYSCONFDIR] = {"sysconfdir", "Sysconfdir"},
        [OPAL_PKGLIBDIR] = {"pkglibdir", "Pkglibdir"},
    };
    opal_suggestion_t suggestion = {.typed = name};
    bool found = false;
    for (size_t i = 0; i < OPAL_COUNT_OF(paths); i++) {
        opal_suggestion_offer(&suggestion, paths[i].name);
        if (!strcmp(name, "all") || !strcmp(name, paths[i].name)) {
            char *key = opal_format("path:%s", paths[i].name);
            show(paths[i].label, key, opal_directory((opal_directory_t)i));
            free(key);
            found = true;
        }
    }
    return found ? OPAL_SUCCESS
                 : opal_fail("there is no path named \"%.100s\"; did you mean %s?", name, suggestion.nearest);
}

static void show_parameter(const mca_variable_t *variable)
{
    static const char *const types[] = {[MCA_TYPE_BOOL] = "bool",
                                        [MCA_TYPE_INT] = "int",
                                        [MCA_TYPE_SIZE] = "size_t",
                                        [MCA_TYPE_STRING] = "string",
                                        [MCA_TYPE_CHOICE] = "choice"};
    const mca_param_t *param = &variable->param;
    const char *component = variable->component ? variable->component->name : "base";
    char level[] = {(char)('0' + param->level), '\0'};
    if (info_parsable) {
        const char *const fields[][2] = {
            {"value", variable->value},     {"source", variable->source}, {"level", level},
            {"help", param->help},          {"type", types[param->type]}, {"choices", param->choices},
            {"synonym:name", param->alias}, {"default", param->preset}};
        for (size_t i = 0; i < OPAL_COUNT_OF(fields); i++)
            if (fields[i][1])
                printf("mca:%s:%s:param:%s:%s:%s\n", variable->framework->name, component, variable->name, fields[i][0],
                       fields[i][1]);
        return;
    }
    char *label = opal_format("MCA %s %s", variable->framework->name, component);
    printf("%24s: parameter \"%s\" (current value: \"%s\", data source: %s, level: %s, type: %s%s%s)\n%26s%s\n", label,
           variable->name, variable->value, variable->source, level, types[param->type],
           param->alias ? ", synonym: " : "", param->alias ? param->alias : "", "", param->help);
    if (param->choices)
        printf("%26sValid values: %s\n", "", param->choices);
    free(label);
}

static bool is_listed(const char *list, const mca_component_t *component)
{
    return opal_word_index(list, "all") >= 0 || opal_word_index(list, component ? component->name : "base") >= 0 ||
           (component && component->alias && opal_word_index(list, component->alias) >= 0);
}

int info_show_parameters(const char *framework, const char *components, int level)
{
    opal_suggestion_t frameworks = {.typed = framework}, names = {.typed = components};
    bool found = false;
    const mca_variable_t *variable;
    for (size_t i = 0; (variable = mca_variable_at(i)); i++) {
        opal_suggestion_offer(&frameworks, variable->framework->name);
        if (strcmp(framework, "all") != 0 && strcmp(framework, variable->framework->name) != 0)
            continue;
        opal_suggestion_offer(&names, variable->component ? variable->component->name : "base");
        found |= is_listed(components, variable->component);
        if (is_listed(components, variable->component) && variable->param.level <= level)
            show_parameter(variable);
    }
    if (!names.nearest[0])
        return opal_fail("there is no framework named \"%.100s\"; did you mean %s?", framework, frameworks.nearest);
    if (!found)
        return opal_fail("there is no %s component named \"%.100s\"; did you mean %s?", framework, components,
                         names.nearest);
    return OPAL_SUCCESS;
}
