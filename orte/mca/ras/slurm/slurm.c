/* The allocation of salloc or sbatch. */
#include "orte/mca/ras/ras.h"

#include "opal/util/report.h"

#include <ctype.h>

enum { NAME_MAX_LENGTH = 255 };

/* Adds the hosts of a pattern such as "rack[1-2]n[01-04,09]". It calls itself for each bracket, which shortens it. */
static int expand(orte_hosts_t *hosts, const char *pattern) /* NOLINT(misc-no-recursion) */
{
    const char *open = strchr(pattern, '['), *close = open ? strchr(open, ']') : NULL;
    if (!close) {
        if (orte_hosts_find(hosts, pattern))
            return opal_fail("it names %s twice", pattern);
        return orte_host_check_name(pattern) || orte_hosts_add(hosts, &(orte_host_t){.name = (char *)pattern})
                   ? OPAL_ERROR
                   : OPAL_SUCCESS;
    }
    int rc = OPAL_SUCCESS;
    for (char *at = (char *)open; rc == OPAL_SUCCESS && at != close;) {
        const char *start = ++at;
        long first = isdigit((unsigned char)*at) ? strtol(at, &at, 10) : -1, last = first;
        int width = (int)(at - start);
        if (*at == '-' && isdigit((unsigned char)at[1]))
            last = strtol(at + 1, &at, 10);
        if (first < 0 || last < first || last > INT32_MAX || (*at != ',' && at != close) ||
            open - pattern > NAME_MAX_LENGTH)
            return opal_fail("\"%.100s\" has a bad range", pattern);
        for (long number = first; rc == OPAL_SUCCESS && number <= last; number++) {
            char *shorter = opal_format("%.*s%0*ld%s", (int)(open - pattern), pattern, width, number, close + 1);
            rc = expand(hosts, shorter);
            free(shorter);
        }
    }
    return rc;
}

static int read_nodes(orte_hosts_t *hosts, const char *list)
{
    int rc = OPAL_SUCCESS;
    for (const char *start = list, *end; rc == OPAL_SUCCESS && *start; start = end + (*end == ',')) {
        bool inside = false;
        for (end = start; *end && (inside || *end != ','); end++)
            inside = *end == '[' || (inside && *end != ']');
        char *pattern = opal_format("%.*s", (int)(end - start), start);
        rc = expand(hosts, pattern);
        free(pattern);
    }
    return rc;
}

/* "4(x2),1" is 4, 4 and 1. */
static bool read_slots(orte_hosts_t *hosts, const char *list)
{
    int done = 0;
    for (char *at = (char *)list; *at; at += *at == ',') {
        long slots = strtol(at, &at, 10), times = 1;
        if (!strncmp(at, "(x", 2)) {
            times = strtol(at + 2, &at, 10);
            at += *at == ')';
        }
        if (slots < 1 || slots > ORTE_RANKS_PER_NODE_MAX || times < 1 || times > hosts->count - done)
            return false;
        while (times--)
            hosts->items[done++].slots = (int)slots;
    }
    return done == hosts->count;
}

/* For a heterogeneous job, salloc sets only the names with a suffix. srun runs in the first component. */
static const char *job_variable(const char *name)
{
    char *of_first = opal_format("%s_HET_GROUP_0", name);
    const char *value = getenv(name) ? getenv(name) : getenv(of_first);
    free(of_first);
    return value;
}

static int allocate(orte_hosts_t *hosts)
{
    const char *nodes = job_variable(job_variable("SLURM_JOB_NODELIST") ? "SLURM_JOB_NODELIST" : "SLURM_NODELIST");
    const char *tasks = job_variable("SLURM_TASKS_PER_NODE"), *cpus = job_variable("SLURM_JOB_CPUS_PER_NODE");
    if (!nodes || !(getenv("SLURM_JOB_ID") || getenv("SLURM_JOBID")))
        return OPAL_SUCCESS;
    if (read_nodes(hosts, nodes) != OPAL_SUCCESS)
        return opal_fail("SLURM_JOB_NODELIST: %s", opal_last_error());
    /* Inside a step, the tasks are those of the step, which may have fewer nodes. */
    if ((tasks || cpus) && !(tasks && read_slots(hosts, tasks)) && !(cpus && read_slots(hosts, cpus)))
        return opal_fail("SLURM_TASKS_PER_NODE is \"%.100s\", which does not fit the %d hosts of SLURM_JOB_NODELIST",
                         tasks ? tasks : "", hosts->count);
    return OPAL_SUCCESS;
}

static const orte_ras_t ops = {.allocate = allocate, .is_limit = true};

MCA_COMPONENT(ras, slurm, .help = "The hosts of a Slurm job", .priority = 50, .ops = &ops);
