/*
 * Sends each query and collects its answers. Queries are numbered, so that a late answer is not taken for the next
 * one's. A query ends at its deadline, or earlier if the user is waiting for a report and all ranks have answered.
 */
#include "orte/diagnostics/hang.h"

#include "orte/diagnostics/answers.h"
#include "orte/diagnostics/launcher.h"
#include "orte/diagnostics/text.h"

enum { DEADLINE_MS = 3 * ORTE_ANSWER_MS };

static bool finds_deadlocks;
static orte_diag_answers_t answers; /* It is allocated for the first query that a rank can answer. */

static struct {
    uint32_t number;
    int answer_count;
    struct event *deadline;
    bool is_for_report;
    void (*after_report)(void);
} query;

static void clear_answer(orte_diag_answer_t *answer)
{
    while (answer->entries) {
        orte_diag_entry_t *entry = answer->entries;
        answer->entries = entry->next;
        hwloc_bitmap_free(entry->peers);
        free(entry->text);
        free(entry);
    }
    answer->has_answered = false;
}

static void set_deadline(int milliseconds)
{
    struct timeval delay = {.tv_sec = milliseconds / 1000, .tv_usec = milliseconds % 1000 * 1000};
    evtimer_add(query.deadline, &delay);
}

static void start_query(void)
{
    query.number++;
    query.answer_count = 0;
    for (int rank = 0; rank < answers.size; rank++)
        clear_answer(&answers.ranks[rank]);

    if (!orte_diag_launcher->query(query.number)) {
        set_deadline(query.is_for_report ? 0 : DEADLINE_MS);
        return;
    }

    if (!answers.ranks) {
        answers.size = orte_diag_launcher->size();
        answers.ranks = opal_alloc((size_t)answers.size, sizeof *answers.ranks);
    }
    set_deadline(DEADLINE_MS);
}

/* Prints what the user has asked for or must know. Returns whether there is a deadlock. */
static bool analyse_answers(void)
{
    orte_diag_text_t text;
    FILE *out = orte_diag_text_open(&text);
    bool is_deadlock =
        finds_deadlocks && !orte_diag_launcher->is_terminating() && orte_diag_print_deadlock(out, &answers);
    if (is_deadlock || query.is_for_report)
        orte_diag_print_answers(out, &answers);
    orte_diag_text_print(&text);
    return is_deadlock;
}

static void on_deadline(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    bool is_deadlock = answers.ranks && analyse_answers();

    void (*then)(void) = query.after_report;
    query.is_for_report = false;
    query.after_report = NULL;
    if (then)
        then();
    else if (is_deadlock)
        orte_diag_launcher->abort("--check ended the job, which is deadlocked");
    else if (finds_deadlocks)
        start_query();
}

void orte_diag_hang_start(bool find_deadlocks)
{
    finds_deadlocks = find_deadlocks;
    query.deadline = evtimer_new(orte_diag_launcher->loop, on_deadline, NULL);
    if (find_deadlocks)
        start_query();
}

void orte_diag_hang_report(void (*then)(void))
{
    if (then)
        query.after_report = then;
    if (!query.is_for_report) {
        query.is_for_report = true;
        start_query();
    }
}

static void begin_answer(orte_diag_answer_t *answer, char *line)
{
    clear_answer(answer);
    uint64_t number = orte_diag_take_number(&line);
    if (number != query.number)
        return;

    answer->has_answered = true;
    answer->may_be_outside_mpi = orte_diag_take_number(&line) != 0;
    query.answer_count++;
    if (query.answer_count == answers.size && query.is_for_report)
        set_deadline(0);
}

static void add_entry(orte_diag_answer_t *answer, bool is_wait, char *line)
{
    orte_diag_entry_t *entry = opal_alloc(1, sizeof *entry);
    entry->is_wait = is_wait;
    if (is_wait) {
        entry->age = (unsigned)orte_diag_take_number(&line);
        entry->mode = (unsigned char)*orte_diag_take_field(&line);
    }

    entry->peers = hwloc_bitmap_alloc();
    hwloc_bitmap_list_sscanf(entry->peers, orte_diag_take_field(&line));
    hwloc_bitmap_clr_range(entry->peers, (unsigned)answers.size, -1);
    entry->text = opal_strdup(orte_diag_take_field(&line));

    entry->next = answer->entries;
    answer->entries = entry;
}

void orte_diag_hang_take(int rank, const char *type, char *line)
{
    if (!answers.ranks)
        return;

    orte_diag_answer_t *answer = &answers.ranks[rank];
    if (!strcmp(type, "answer"))
        begin_answer(answer, line);
    else if (answer->has_answered)
        add_entry(answer, !strcmp(type, "wait"), line);
}
