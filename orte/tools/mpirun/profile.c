/* Puts the ranks' profiles together as profile.json, report.html and a summary. docs/finding-bugs.md has the format. */
#include "orte/tools/mpirun/tools.h"

#include "opal/util/map.h"
#include "opal/util/report.h"
#include "opal/util/system.h"
#include "opal/util/text.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, SIZE_BITS = 65 };
static const char data_mark[] = "PROFILE_DATA";

typedef struct {
    char *call, *place;
    uint64_t calls, time, bytes;
} site_t;

typedef struct {
    uint64_t wall, mpi, collective;
    uint64_t awaited; /* by the others, in their messages */
    opal_strings_t lines;
    bool reported;
} rank_t;

static rank_t *ranks;
static site_t **sites;
static size_t site_count;
static uint64_t sizes[SIZE_BITS], messages, bytes;

int mpirun_profile_prepare(void)
{
    char *path = opal_format("%s/", mpirun_tools.profile_directory);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    int error = !*mpirun_tools.profile_directory ? ENOENT : access(path, W_OK | X_OK) == 0 ? 0 : errno;
    free(path);
    return error ? opal_fail("cannot write in \"%s\": %s", mpirun_tools.profile_directory, strerror(error))
                 : OPAL_SUCCESS;
}

void mpirun_profile_take(int rank, const char *kind, char *line)
{
    ranks = ranks ? ranks : opal_alloc((size_t)mpirun_tools.size, sizeof *ranks);
    rank_t *it = &ranks[rank];
    if (strcmp(kind, "profile") != 0) {
        opal_strings_take(&it->lines, opal_format("%s\t%s", kind, line ? line : ""));
        return;
    }
    opal_strings_free(&it->lines);
    it->wall = mpirun_number(&line);
    it->mpi = mpirun_number(&line);
    it->collective = mpirun_number(&line);
    it->reported = true;
}

static size_t utf8_length(const unsigned char *at)
{
    size_t length = *at >= 0xf5 ? 0 : *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : *at >= 0xc2 ? 2 : 0;
    for (size_t i = 1; i < length; i++)
        if ((at[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

/* Safe inside a script element too. A byte that is not UTF-8 is taken as Latin-1. */
static void write_string(FILE *json, const char *text)
{
    fputc('"', json);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (utf8_length(at))
            at += fwrite(at, 1, utf8_length(at), json) - 1;
        else
            fprintf(json, *at < ' ' || *at > '~' || strchr("\"\\<>&", *at) ? "\\u%04x" : "%c", *at);
    }
    fputc('"', json);
}

static double seconds(uint64_t nanoseconds)
{
    return (double)nanoseconds / 1e9;
}

static void add_site(char *line)
{
    static opal_map_t by_name;
    uint64_t calls = mpirun_number(&line), time = mpirun_number(&line), moved = mpirun_number(&line);
    uint64_t key = opal_hash_string(line ? line : "");
    site_t *site = opal_map_get(&by_name, key);
    if (!site) {
        opal_map_put(&by_name, key, site = opal_alloc(1, sizeof *site));
        site->call = mpirun_field(&line);
        site->place = mpirun_field(&line);
        sites = opal_realloc(sites, site_count + 1, sizeof(site_t *));
        sites[site_count++] = site;
    }
    site->calls += calls;
    site->time += time;
    site->bytes += moved;
}

static void write_pair(FILE *json, int rank, char *line)
{
    static bool any;
    uint64_t peer = mpirun_number(&line), sent = mpirun_number(&line), moved = mpirun_number(&line),
             waited = mpirun_number(&line);
    if (peer >= (uint64_t)mpirun_tools.size)
        return;
    fprintf(json, "%s\n  [%d, %" PRIu64 ", %" PRIu64 ", %" PRIu64 ", %.6f]", any ? "," : "", rank, peer, sent, moved,
            seconds(waited));
    any = true;
    messages += sent;
    bytes += moved;
    ranks[peer].awaited += peer == (uint64_t)rank ? 0 : waited;
}

static int by_time(const void *left, const void *right)
{
    uint64_t a = (*(site_t *const *)left)->time, b = (*(site_t *const *)right)->time;
    return (a < b) - (a > b);
}

/* The last to reach a collective spends least time in it, and the others' extra time is spent waiting for such ranks.
 */
static uint64_t lateness(const rank_t *rank)
{
    static uint64_t longest;
    for (int i = 0, first_call = !longest; first_call && i < mpirun_tools.size; i++)
        longest = OPAL_MAX(longest, ranks[i].collective);
    return rank->reported ? longest - rank->collective : 0;
}

static void write_json(FILE *json)
{
    fprintf(json, "{\"format\": \"opaline-profile\", \"version\": %d, \"program\": ", FORMAT_VERSION);
    write_string(json, mpirun_tools.program);
    fputs(",\n \"pairs\": [", json);
    for (int rank = 0; rank < mpirun_tools.size; rank++) {
        for (size_t i = 0; i < ranks[rank].lines.count; i++) {
            char *line = ranks[rank].lines.items[i];
            const char *kind = mpirun_field(&line);
            if (!strcmp(kind, "site")) {
                add_site(line);
            } else if (!strcmp(kind, "peer")) {
                write_pair(json, rank, line);
            } else {
                uint64_t bits = mpirun_number(&line);
                sizes[bits % SIZE_BITS] += mpirun_number(&line);
            }
        }
    }
    fputs("],\n \"ranks\": [", json);
    for (const rank_t *it = ranks; it < ranks + mpirun_tools.size; it++)
        fprintf(
            json,
            !it->reported
                ? "%s\n  null"
                : "%s\n  {\"seconds\": %.6f, \"mpi_seconds\": %.6f, \"awaited_seconds\": %.6f, \"late_seconds\": %.6f}",
            it > ranks ? "," : "", seconds(it->wall), seconds(it->mpi), seconds(it->awaited), seconds(lateness(it)));
    fputs("],\n \"sites\": [", json);
    if (site_count)
        qsort(sites, site_count, sizeof(site_t *), by_time);
    for (size_t i = 0; i < site_count; i++) {
        fprintf(json, "%s\n  {\"call\": ", i ? "," : "");
        write_string(json, sites[i]->call);
        fputs(", \"place\": ", json);
        write_string(json, sites[i]->place);
        fprintf(json, ", \"calls\": %" PRIu64 ", \"seconds\": %.6f, \"bytes\": %" PRIu64 "}", sites[i]->calls,
                seconds(sites[i]->time), sites[i]->bytes);
    }
    fputs("],\n \"sizes\": [", json);
    for (int bits = 0, shown = 0; bits < SIZE_BITS; bits++)
        if (sizes[bits])
            fprintf(json, "%s\n  {\"from_bytes\": %" PRIu64 ", \"messages\": %" PRIu64 "}", shown++ ? "," : "",
                    bits ? UINT64_C(1) << (bits - 1) : 0, sizes[bits]);
    fputs("]}\n", json);
}

static void write_summary(FILE *stream)
{
    uint64_t wall = 1, mpi = 0, longest = 0;
    int reported = 0;
    const rank_t *awaited = ranks;
    for (const rank_t *it = ranks; it < ranks + mpirun_tools.size; it++) {
        wall += it->wall;
        mpi += it->mpi;
        longest = OPAL_MAX(longest, it->wall);
        reported += it->reported;
        awaited = it->awaited + lateness(it) > awaited->awaited + lateness(awaited) ? it : awaited;
    }
    fprintf(stream, "mpirun: profile of %d of %d ranks: %.3f s, %.1f%% of it in MPI\n", reported, mpirun_tools.size,
            seconds(longest), 100.0 * (double)mpi / (double)wall);
    if (site_count)
        fprintf(stream, "  most time:    %s at %s (%.1f%% of the run)\n", sites[0]->call, sites[0]->place,
                100.0 * (double)sites[0]->time / (double)wall);
    fprintf(stream, "  messages:     %" PRIu64 ", of %" PRIu64 " bytes in all\n", messages, bytes);
    fprintf(stream, "  most awaited: rank %d (%.3f s)\n", (int)(awaited - ranks),
            seconds(awaited->awaited + lateness(awaited)));
    fprintf(stream, "  report:       %s/report.html\n", mpirun_tools.profile_directory);
}

/* An earlier profile is replaced only by a whole one. */
static int save(const char *name, const char *text)
{
    char *path = opal_format("%s/%s", mpirun_tools.profile_directory, name),
         *draft = opal_format("%s.%d", path, (int)getpid());
    FILE *file = fopen(draft, "we");
    bool written = file && fputs(text, file) >= 0;
    int rc = OPAL_SUCCESS;
    if ((file && fclose(file) != 0) || !written || rename(draft, path) != 0) {
        rc = opal_fail("cannot write %s: %s", path, strerror(errno));
        unlink(draft);
    }
    free(path);
    free(draft);
    return rc;
}

static int save_page(const char *json)
{
    char *path = opal_format("%s/report.html", opal_directory(OPAL_PKGLIBDIR)), *page = NULL;
    FILE *file = fopen(path, "re");
    const char *mark = file && getdelim(&page, &(size_t){0}, '\0', file) > 0 ? strstr(page, data_mark) : NULL;
    char *whole = mark ? opal_format("%.*s%s%s", (int)(mark - page), page, json, mark + strlen(data_mark)) : NULL;
    int rc = whole ? save("report.html", whole)
                   : opal_fail("cannot read the page's template, %s; install Opaline again", path);
    if (file)
        fclose(file);
    free(whole);
    free(page);
    free(path);
    return rc;
}

int mpirun_profile_write(void)
{
    if (!ranks)
        return opal_fail("no rank got as far as MPI_Finalize, so there is no profile");
    char *json;
    size_t length;
    FILE *stream = open_memstream(&json, &length);
    write_json(stream);
    fclose(stream);
    int rc = save("profile.json", json) == OPAL_SUCCESS ? save_page(json) : OPAL_ERROR;
    free(json);
    if (rc == OPAL_SUCCESS)
        mpirun_say(write_summary);
    return rc;
}
