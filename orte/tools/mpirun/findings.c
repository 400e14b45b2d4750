/* What --check finds, and the backtrace of the first crash. Ranks that report the same share one line. */
#include "orte/tools/mpirun/tools.h"

#include "opal/util/map.h"
#include "opal/util/text.h"

#include <signal.h>

enum { GATHER_MS = 400, SHOWN_MAX = 40 };

typedef struct {
    char *text;
    bool fatal, only_note;
    hwloc_bitmap_t ranks;
} finding_t;

static finding_t **findings;
static size_t count, flushed;
static opal_map_t by_gist, places;
static int mistakes, shown[2];
static bool fatal, flush_due;
static struct {
    opal_strings_t lines;
    int rank;
} crash;

/* The text without the numbers that stand alone, which are ranks, tags and sizes, and differ from rank to rank. */
static uint64_t gist_of(const char *text)
{
    uint64_t hash = 0;
    for (const char *at = text; *at; at++) {
        hash = opal_mix(hash + (unsigned char)*at);
        if (*at == ' ' && !(at - text > 6 && !strncmp(at - 6, "{place", 6)))
            at += strspn(at + 1, "0123456789");
    }
    return hash;
}

static void write_with_places(FILE *stream, const char *text)
{
    for (const char *mark; (mark = strstr(text, "{place ")) && strchr(mark, '}'); text = strchr(mark, '}') + 1) {
        const char *place = opal_map_get(&places, strtoull(mark + strlen("{place "), NULL, 10));
        fprintf(stream, "%.*s%s", (int)(mark - text), text, place ? place : "an unknown place");
    }
    fputs(text, stream);
}

static void write_findings(FILE *stream)
{
    for (; flushed < count; flushed++) {
        const finding_t *finding = findings[flushed];
        if (++shown[finding->only_note] == SHOWN_MAX + 1)
            fprintf(stream, "mpirun: further %s are not shown\n", finding->only_note ? "notes" : "mistakes");
        if (shown[finding->only_note] > SHOWN_MAX)
            continue;
        fprintf(stream, "mpirun: %s", finding->only_note ? "note: " : "");
        if (!finding->fatal)
            fprintf(stream,
                    "%s: ", hwloc_bitmap_iszero(finding->ranks) ? "a spawned rank" : mpirun_ranks(finding->ranks));
        write_with_places(stream, finding->text);
        fputc('\n', stream);
    }
}

static void write_crash(FILE *stream)
{
    if (crash.lines.count)
        fprintf(stream, crash.rank < 0 ? "mpirun: a spawned rank crashed in:\n" : "mpirun: rank %d crashed in:\n",
                crash.rank);
    for (size_t i = 0; i < crash.lines.count; i++)
        fprintf(stream, "%s\n", crash.lines.items[i]);
}

int mpirun_findings_flush(void)
{
    mpirun_say(write_findings);
    mpirun_say(write_crash);
    return mistakes;
}

static void on_gathered(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    flush_due = false;
    mpirun_say(write_findings);
    if (fatal)
        mpirun_fail(EXIT_FAILURE, SIGTERM, "--check ended the job, which cannot go on after that");
}

static void add_finding(int rank, const char *kind, const char *text)
{
    finding_t *finding = opal_map_get(&by_gist, gist_of(text));
    if (!finding) {
        finding = opal_alloc(1, sizeof *finding);
        *finding = (finding_t){opal_strdup(text), !strcmp(kind, "fatal"), !strcmp(kind, "note"), hwloc_bitmap_alloc()};
        opal_map_put(&by_gist, gist_of(text), finding);
        findings = opal_realloc(findings, count + 1, sizeof(finding_t *));
        findings[count++] = finding;
        mistakes += !finding->only_note;
    }
    if (rank >= 0)
        hwloc_bitmap_set(finding->ranks, (unsigned)rank);
    if (!flush_due)
        event_base_once(orte_tree.loop, -1, EV_TIMEOUT, on_gathered, NULL,
                        &(struct timeval){.tv_usec = GATHER_MS * 1000});
    flush_due = true;
    fatal = finding->fatal;
}

/* After a fatal finding the others are its echoes. */
void mpirun_finding_take(int rank, const char *kind, char *line)
{
    if (!strcmp(kind, "place")) {
        uint64_t number = mpirun_number(&line);
        if (!opal_map_get(&places, number))
            opal_map_put(&places, number, opal_strdup(mpirun_field(&line)));
    } else if (!strcmp(kind, "crash")) {
        if (!crash.lines.count || (crash.rank == rank && rank >= 0) ||
            (rank < 0 && crash.rank < 0 && crash.lines.count < 12))
            opal_strings_take(&crash.lines, opal_strdup(mpirun_field(&line)));
        crash.rank = crash.lines.count == 1 ? rank : crash.rank;
    } else if (!fatal) {
        add_finding(rank, kind, mpirun_field(&line));
    }
}
