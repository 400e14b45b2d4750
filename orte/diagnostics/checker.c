/*
 * All ranks of a program tend to make the same mistake. So a diagnostic is held for a moment, and those that differ
 * only in their numbers are printed as one line, with the set of ranks that have reported them.
 */
#include "orte/diagnostics/checker.h"

#include "opal/util/map.h"
#include "orte/diagnostics/diagnostics.h"
#include "orte/diagnostics/text.h"

enum {
    GATHER_MS = 400,
    SHOWN_MAX = 40,       /* mistakes, and as many notes */
    CRASH_LINES_MAX = 12, /* Spawned ranks cannot be told apart, so this keeps their backtraces from adding up. */
};

/* In a diagnostic's text, "{place ID}" stands for a source location. */
#define LOCATION_MARK "{place "

typedef struct {
    char *text; /* as the first rank has reported it */
    bool is_fatal, is_note;
    hwloc_bitmap_t ranks;
} diagnostic_t;

static struct {
    diagnostic_t **items; /* in the order of arrival */
    size_t count, printed;
    opal_map_t by_hash;
    int mistake_count;
    bool has_fatal;
    bool timer_is_set;
} diagnostics;

static opal_map_t locations; /* texts, by id */

static struct {
    opal_strings_t lines;
    int rank;
} crash;

/* Leaves out the numbers that follow a blank, which are ranks, tags and sizes. The id of a source location counts. */
static uint64_t hash_without_numbers(const char *text)
{
    uint64_t hash = 0;
    for (const char *at = text; *at; at++) {
        hash = opal_mix(hash + (unsigned char)*at);
        if (!strncmp(at, LOCATION_MARK, strlen(LOCATION_MARK)))
            at += strlen(LOCATION_MARK) - 1;
        else if (*at == ' ')
            at += strspn(at + 1, "0123456789");
    }
    return hash;
}

static void print_with_locations(FILE *out, const char *text)
{
    for (;;) {
        const char *mark = strstr(text, LOCATION_MARK);
        const char *mark_end = mark ? strchr(mark, '}') : NULL;
        if (!mark_end)
            break;

        const char *location = opal_map_get(&locations, strtoull(mark + strlen(LOCATION_MARK), NULL, 10));
        fprintf(out, "%.*s%s", (int)(mark - text), text, location ? location : "an unknown place");
        text = mark_end + 1;
    }
    fputs(text, out);
}

static void print_diagnostic(FILE *out, const diagnostic_t *diagnostic)
{
    static int mistakes_seen;
    static int notes_seen;
    int *seen = diagnostic->is_note ? &notes_seen : &mistakes_seen;
    (*seen)++;
    if (*seen == SHOWN_MAX + 1)
        orte_diag_say(out, "further %s are not shown\n", diagnostic->is_note ? "notes" : "mistakes");
    if (*seen > SHOWN_MAX)
        return;

    /* The text of a fatal diagnostic names its ranks itself. */
    orte_diag_say(out, "%s", diagnostic->is_note ? "note: " : "");
    if (!diagnostic->is_fatal) {
        if (hwloc_bitmap_iszero(diagnostic->ranks))
            fputs("a spawned rank", out);
        else
            orte_diag_print_ranks(out, diagnostic->ranks);
        fputs(": ", out);
    }
    print_with_locations(out, diagnostic->text);
    fputc('\n', out);
}

static void print_new_diagnostics(void)
{
    orte_diag_text_t text;
    FILE *out = orte_diag_text_open(&text);
    for (; diagnostics.printed < diagnostics.count; diagnostics.printed++)
        print_diagnostic(out, diagnostics.items[diagnostics.printed]);
    orte_diag_text_print(&text);
}

static void print_crash(void)
{
    orte_diag_text_t text;
    FILE *out = orte_diag_text_open(&text);
    if (crash.rank == ORTE_DIAG_SPAWNED_RANK)
        orte_diag_say(out, "a spawned rank crashed in:\n");
    else
        orte_diag_say(out, "rank %d crashed in:\n", crash.rank);
    for (size_t i = 0; i < crash.lines.count; i++)
        fprintf(out, "%s\n", crash.lines.items[i]);
    orte_diag_text_print(&text);
}

int orte_diag_checker_finish(void)
{
    print_new_diagnostics();
    if (crash.lines.count)
        print_crash();
    return diagnostics.mistake_count;
}

static void on_gathered(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    diagnostics.timer_is_set = false;
    print_new_diagnostics();
    if (diagnostics.has_fatal)
        orte_diag_launcher->abort("--check ended the job, which cannot go on after that");
}

static diagnostic_t *find_or_add_diagnostic(const char *severity, const char *text)
{
    uint64_t hash = hash_without_numbers(text);
    diagnostic_t *diagnostic = opal_map_get(&diagnostics.by_hash, hash);
    if (diagnostic)
        return diagnostic;

    diagnostic = opal_alloc(1, sizeof *diagnostic);
    *diagnostic = (diagnostic_t){.text = opal_strdup(text),
                                 .is_fatal = !strcmp(severity, "fatal"),
                                 .is_note = !strcmp(severity, "note"),
                                 .ranks = hwloc_bitmap_alloc()};
    opal_map_put(&diagnostics.by_hash, hash, diagnostic);
    diagnostics.items = opal_realloc(diagnostics.items, diagnostics.count + 1, sizeof(diagnostic_t *));
    diagnostics.items[diagnostics.count] = diagnostic;
    diagnostics.count++;
    if (!diagnostic->is_note)
        diagnostics.mistake_count++;
    return diagnostic;
}

static void take_diagnostic(int rank, const char *severity, const char *text)
{
    /* Whatever follows a fatal mistake is most likely caused by it. */
    if (diagnostics.has_fatal)
        return;

    diagnostic_t *diagnostic = find_or_add_diagnostic(severity, text);
    if (rank != ORTE_DIAG_SPAWNED_RANK)
        hwloc_bitmap_set(diagnostic->ranks, (unsigned)rank);
    diagnostics.has_fatal = diagnostic->is_fatal;

    struct timeval delay = {.tv_usec = GATHER_MS * 1000};
    if (!diagnostics.timer_is_set)
        event_base_once(orte_diag_launcher->loop, -1, EV_TIMEOUT, on_gathered, NULL, &delay);
    diagnostics.timer_is_set = true;
}

static void take_location(char *line)
{
    uint64_t id = orte_diag_take_number(&line);
    if (!opal_map_get(&locations, id))
        opal_map_put(&locations, id, opal_strdup(orte_diag_take_field(&line)));
}

static void take_crash_line(int rank, const char *text)
{
    if (!crash.lines.count)
        crash.rank = rank;
    if (rank == crash.rank && (rank != ORTE_DIAG_SPAWNED_RANK || crash.lines.count < CRASH_LINES_MAX))
        opal_strings_take(&crash.lines, opal_strdup(text));
}

void orte_diag_checker_take(int rank, const char *type, char *line)
{
    if (!strcmp(type, "place"))
        take_location(line);
    else if (!strcmp(type, "crash"))
        take_crash_line(rank, orte_diag_take_field(&line));
    else
        take_diagnostic(rank, type, orte_diag_take_field(&line));
}
