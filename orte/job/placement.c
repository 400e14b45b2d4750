#include "orte/job/placement.h"

#include "opal/util/report.h"

#include <ctype.h>
#include <strings.h>

enum { NUMBER_MAX = 65535 };
#define BIT(level) (1U << (level))
#define PARTS (~0U << ORTE_PACKAGE)

static const struct {
    const char *name;
    orte_level_t level;
} levels[] = {{"none", ORTE_NONE},         {"slot", ORTE_SLOT},      {"node", ORTE_NODE},       {"fill", ORTE_FILL},
              {"span", ORTE_SPAN},         {"socket", ORTE_PACKAGE}, {"package", ORTE_PACKAGE}, {"numa", ORTE_NUMA},
              {"l3cache", ORTE_L3},        {"l2cache", ORTE_L2},     {"l1cache", ORTE_L1},      {"core", ORTE_CORE},
              {"hwthread", ORTE_HWTHREAD}, {"cpu-list", ORTE_CORE},  {"board", ORTE_NODE},      {"seq", ORTE_SEQUENCE}};

const char *orte_level_name(orte_level_t level)
{
    for (size_t i = 0; i < OPAL_COUNT_OF(levels); i++)
        if (levels[i].level == level)
            return levels[i].name;
    return "default";
}

hwloc_obj_type_t orte_level_type(hwloc_topology_t topology, orte_level_t level)
{
    static const hwloc_obj_type_t types[] = {HWLOC_OBJ_PACKAGE, HWLOC_OBJ_NUMANODE, HWLOC_OBJ_L3CACHE,
                                             HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L1CACHE,  HWLOC_OBJ_CORE,
                                             HWLOC_OBJ_PU};
    hwloc_obj_type_t type = level < ORTE_PACKAGE ? HWLOC_OBJ_MACHINE : types[level - ORTE_PACKAGE];
    if (hwloc_get_nbobjs_by_type(topology, type) > 0)
        return type;
    return level == ORTE_CORE ? HWLOC_OBJ_PU : level == ORTE_PACKAGE ? HWLOC_OBJ_MACHINE : type;
}

static int parse_level(const char *name, unsigned allowed, const char *verb, orte_level_t *level)
{
    opal_suggestion_t suggestion = {.typed = name};
    for (size_t i = 0; i < OPAL_COUNT_OF(levels); i++) {
        if (!(allowed & BIT(levels[i].level)))
            continue;
        if (!strcasecmp(name, levels[i].name)) {
            *level = levels[i].level;
            return OPAL_SUCCESS;
        }
        opal_suggestion_offer(&suggestion, levels[i].name);
    }
    return opal_fail("there is nothing named \"%.100s\" to %s; did you mean %s?", name, verb, suggestion.nearest);
}

static int parse_positive(const char *text, const char *what, int *number)
{
    int64_t value;
    if (!opal_parse_integer(text, false, &value) || value < 1 || value > NUMBER_MAX)
        return opal_fail("%s is \"%.100s\", and must be a number from 1 to %d", what, text, NUMBER_MAX);
    *number = (int)value;
    return OPAL_SUCCESS;
}

int orte_parse_ranges(const char *text, hwloc_bitmap_t numbers)
{
    for (char *at = (char *)text; isdigit((unsigned char)*at); at++) {
        unsigned long first = strtoul(at, &at, 10), last = first;
        if (*at == '-' && isdigit((unsigned char)at[1]))
            last = strtoul(at + 1, &at, 10);
        if (last < first || last > NUMBER_MAX || (*at && *at != ','))
            break;
        hwloc_bitmap_set_range(numbers, (unsigned)first, (int)last);
        if (!*at)
            return OPAL_SUCCESS;
    }
    return opal_fail("\"%.100s\" is not a list of numbers such as 0-3,8", text);
}

static const char *value_of(const char *word, const char *key)
{
    return strncasecmp(word, key, strlen(key)) ? NULL : word + strlen(key);
}

static int set_string(char **string, const char *value)
{
    free(*string);
    *string = opal_strdup(value);
    return OPAL_SUCCESS;
}

static int parse_modifier(orte_placement_t *placement, const char *word)
{
    bool ignored;
    const struct {
        const char *name;
        bool *flag;
    } flags[] = {{"span", &placement->span},
                 {"oversubscribe", &placement->oversubscribe},
                 {"nooversubscribe", &placement->no_oversubscribe},
                 {"nolocal", &placement->no_local},
                 {"hwtcpus", &placement->hwthreads},
                 {"overload-allowed", &placement->overload},
                 {"overload", &placement->overload},
                 {"corecpus", &ignored},
                 {"if-supported", &ignored},
                 {"no-overload", &ignored},
                 {"ordered", &ignored},
                 {"inherit", &ignored},
                 {"noinherit", &ignored}};
    if (value_of(word, "pe="))
        return parse_positive(value_of(word, "pe="), "PE", &placement->cpus_per_rank);
    if (value_of(word, "file="))
        return set_string(placement->map_by == ORTE_SEQUENCE ? &placement->sequence_file : &placement->rankfile,
                          value_of(word, "file="));
    if (value_of(word, "pe-list="))
        return set_string(&placement->cpu_set, value_of(word, "pe-list="));
    opal_suggestion_t suggestion = {.typed = word};
    for (size_t i = 0; i < OPAL_COUNT_OF(flags); i++) {
        if (!strcasecmp(word, flags[i].name)) {
            *flags[i].flag = true;
            return OPAL_SUCCESS;
        }
        opal_suggestion_offer(&suggestion, flags[i].name);
    }
    opal_suggestion_offer(&suggestion, "PE=N");
    return opal_fail("there is no modifier \"%.100s\"; did you mean %s?", word, suggestion.nearest);
}

/* Open MPI 4.1 also parts modifiers by commas, which only a list of cpus may contain. */
static int parse_modifiers(orte_placement_t *placement, const opal_strings_t *words, size_t first)
{
    int rc = OPAL_SUCCESS;
    opal_strings_t parts = {0};
    for (size_t i = first; i < words->count; i++)
        opal_strings_split(&parts, words->items[i], value_of(words->items[i], "pe-list=") ? "" : ",");
    for (size_t i = 0; rc == OPAL_SUCCESS && i < parts.count; i++)
        rc = parse_modifier(placement, parts.items[i]);
    opal_strings_free(&parts);
    return rc;
}

/* In either order, -N 4 and --map-by socket make four on a host; and a count for each part keeps its part. */
static void set_mapping(orte_placement_t *placement, orte_level_t level, int per_object)
{
    bool counted_by_part = placement->per_object && !placement->per_host;
    bool keeps_part = per_object ? level < ORTE_PACKAGE && !counted_by_part : counted_by_part && level != ORTE_SEQUENCE;
    if (!keeps_part || placement->map_by < ORTE_PACKAGE)
        placement->map_by = level;
    if (per_object) {
        placement->per_object = per_object;
        placement->per_host = level < ORTE_PACKAGE;
    }
}

int orte_parse_mapping(orte_placement_t *placement, const char *text)
{
    opal_strings_t words = {0};
    opal_strings_split(&words, text, ":");
    const char *first = words.count ? words.items[0] : "";
    bool ppr = !strcasecmp(first, "ppr"), by_file = !strcasecmp(first, "rankfile");
    size_t used = ppr ? 3 : *text == ':' || strchr(first, '=') ? 0 : 1;
    orte_level_t level = ORTE_UNSET;
    int per_object = 0, rc = OPAL_SUCCESS;
    if (ppr && words.count < 3)
        rc = opal_fail("\"%.100s\" is not of the form ppr:N:OBJECT", text);
    else if (ppr)
        rc = parse_positive(words.items[1], "the N of ppr:N:OBJECT", &per_object);
    if (rc == OPAL_SUCCESS && used && !by_file)
        rc = parse_level(ppr ? words.items[2] : first,
                         BIT(ORTE_SLOT) | BIT(ORTE_NODE) | (ppr ? 0 : BIT(ORTE_SEQUENCE)) | PARTS, "map by", &level);
    if (level != ORTE_UNSET)
        set_mapping(placement, level, per_object);
    if (rc == OPAL_SUCCESS)
        rc = parse_modifiers(placement, &words, used);
    if (rc == OPAL_SUCCESS && by_file && !placement->rankfile)
        rc = opal_fail("rankfile needs a file, as in rankfile:file=PATH");
    opal_strings_free(&words);
    return rc;
}

int orte_parse_ranking(orte_placement_t *placement, const char *text)
{
    opal_strings_t words = {0};
    opal_strings_split(&words, text, ":");
    int rc = parse_level(words.count ? words.items[0] : "", ~(BIT(ORTE_NONE) | BIT(ORTE_SEQUENCE)), "rank by",
                         &placement->rank_by);
    for (size_t i = 1; rc == OPAL_SUCCESS && i < words.count; i++)
        rc = parse_level(words.items[i], BIT(ORTE_FILL) | BIT(ORTE_SPAN), "modify a ranking", &placement->rank_by);
    opal_strings_free(&words);
    return rc;
}

int orte_parse_binding(orte_placement_t *placement, const char *text)
{
    opal_strings_t words = {0};
    opal_strings_split(&words, text, ":");
    int rc = *text == ':' ? OPAL_SUCCESS
                          : parse_level(words.count ? words.items[0] : "", BIT(ORTE_NONE) | BIT(ORTE_NODE) | PARTS,
                                        "bind to", &placement->bind_to);
    if (rc == OPAL_SUCCESS)
        rc = parse_modifiers(placement, &words, *text != ':');
    if (placement->bind_to == ORTE_NODE)
        placement->bind_to = ORTE_NONE;
    opal_strings_free(&words);
    return rc;
}

void orte_placement_free(orte_placement_t *placement)
{
    free(placement->cpu_set);
    free(placement->rankfile);
    free(placement->sequence_file);
}

void orte_placement_hoist(orte_placement_t *own, orte_placement_t *common)
{
    common->oversubscribe |= own->oversubscribe;
    common->no_oversubscribe |= own->no_oversubscribe;
    common->overload |= own->overload;
    common->hwthreads |= own->hwthreads;
    if (own->rankfile)
        set_string(&common->rankfile, own->rankfile);
}

bool orte_placement_merge(const orte_placement_t *own, const orte_placement_t *common, orte_placement_t *merged)
{
    *merged = *common;
    if (own->map_by) {
        merged->map_by = own->map_by;
        merged->per_object = own->per_object;
        merged->per_host = own->per_host;
        merged->sequence_file = own->sequence_file;
    }
    merged->span = own->span || (common->span && !own->map_by);
    merged->cpus_per_rank = own->cpus_per_rank ? own->cpus_per_rank : common->cpus_per_rank;
    merged->rank_by = own->rank_by ? own->rank_by : common->rank_by;
    merged->bind_to = own->bind_to ? own->bind_to : common->bind_to;
    merged->cpu_set = own->cpu_set ? own->cpu_set : common->cpu_set;
    merged->no_local |= own->no_local;
    return own->map_by || own->span || own->cpus_per_rank || own->rank_by || own->bind_to || own->cpu_set ||
           own->no_local;
}
