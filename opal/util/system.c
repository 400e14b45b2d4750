#include "opal/util/system.h"

#include "opal/util/report.h"
#include "opal/util/text.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

void opal_random(void *bytes, size_t length)
{
    if (getentropy(bytes, length) == 0)
        return;
    FILE *source = fopen("/dev/urandom", "re");
    if (!source || fread(bytes, 1, length, source) != length)
        opal_fatal("cannot get random numbers from /dev/urandom: %s", strerror(errno));
    fclose(source);
}

/* Reads up to two numbers; "max" reads as none. */
static void read_numbers(const char *directory, const char *name, long long numbers[2])
{
    char *path = opal_format("%s/%s", directory, name), line[64] = "", *end;
    FILE *file = fopen(path, "re");
    free(path);
    if (file && !fgets(line, sizeof line, file))
        line[0] = '\0';
    if (file)
        fclose(file);
    numbers[0] = strtoll(line, &end, 10);
    numbers[1] = strtoll(end, NULL, 10);
}

/* The tightest quota of a group and its ancestors. */
static int quota_of(bool unified, const char *group)
{
    const char *root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    char *directory = opal_format("%s%s", root, strcmp(group, "/") ? group : "");
    long long tightest = INT_MAX;
    for (;; *strrchr(directory, '/') = '\0') {
        long long quota[2], period[2];
        read_numbers(directory, unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
        if (!unified && quota[0] > 0) {
            read_numbers(directory, "cpu.cfs_period_us", period);
            quota[1] = period[0];
        }
        if (quota[0] > 0 && quota[1] > 0)
            tightest = OPAL_MIN(tightest, (quota[0] + quota[1] - 1) / quota[1]);
        if (strlen(directory) <= strlen(root))
            break;
    }
    free(directory);
    return (int)tightest;
}

int opal_cpu_quota(void)
{
    int tightest = INT_MAX;
    char line[PATH_MAX];
    FILE *groups = fopen("/proc/self/cgroup", "re");
    while (groups && fgets(line, sizeof line, groups)) { /* NUMBER:CONTROLLERS:/PATH */
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':'), *path = strstr(line, ":/");
        if (!controllers || !path || path == controllers)
            continue;
        *path++ = '\0';
        if (!*++controllers || opal_word_index(controllers, "cpu") >= 0) {
            int quota = quota_of(!*controllers, path);
            tightest = OPAL_MIN(tightest, quota);
        }
    }
    if (groups)
        fclose(groups);
    return tightest;
}
