/*
 * Sends each query and collects its answers. Queries are numbered, so that a late answer is not taken for the next
 * one's. A query ends at its deadline, or earlier if the user is waiting for a report and all ranks have answered.
 */
#include "orte/diagnostics/hang.h"

#include "opal/util/text.h"
#include "orte/diagnostics/answers.h"
#include "orte/diagnostics/launcher.h"
#include "orte/diagnostics/text.h"

enum { DEADLINE_MS = 3 * ORTE_ANSWER_MS, REPORT_DEADLINE_MS = ORTE_SEARCH_MS + 2 * ORTE_ANSWER_MS, SUSPICIONS_MAX = 3 };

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
        hwloc_bitmap_free(entry->targets);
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
    query.number = (query.number + 1) % ORTE_QUERY_IS_FOR_USER | (query.is_for_report ? ORTE_QUERY_IS_FOR_USER : 0);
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
    set_deadline(query.is_for_report ? REPORT_DEADLINE_MS : DEADLINE_MS);
}

/* The user's queries may follow each other at once, so they do not add to the counts. */
static void count_quiet_queries(orte_diag_answer_t *answer)
{
    unsigned step = query.is_for_report ? 0 : 1;
    bool is_inactive = answer->has_answered && answer->activity == ORTE_ACTIVITY_NONE;
    bool is_idle = answer->has_answered && answer->activity != ORTE_ACTIVITY_BUSY && !answer->has_called;
    answer->inactive_queries = is_inactive ? answer->inactive_queries + step : 0;
    answer->idle_queries = is_idle ? answer->idle_queries + step : 0;
}

/* Returns whether it has said so. It does that once while a suspicion lasts, and only a few times in a job. */
static bool say_new_suspicion(void)
{
    static bool was_suspected;
    static int count;
    hwloc_bitmap_t ranks = orte_diag_suspect_deadlock(&answers);
    bool is_suspected = !hwloc_bitmap_iszero(ranks);
    bool is_new = is_suspected && !was_suspected && count < SUSPICIONS_MAX;
    was_suspected = is_suspected;

    if (is_new) {
        count++;
        orte_diag_text_t text;
        FILE *out = orte_diag_text_open(&text);
        orte_diag_say(out, "suspected deadlock: ");
        orte_diag_print_ranks(out, ranks);
        fputs(" did nothing but wait for about 10 s; the job goes on, as polling or another thread may end that\n",
              out);
        orte_diag_text_print(&text);
    }
    hwloc_bitmap_free(ranks);
    return is_new;
}

/* Prints what the user has asked for or must know. Returns whether there is a deadlock. */
static bool analyse_answers(void)
{
    for (int rank = 0; rank < answers.size; rank++)
        count_quiet_queries(&answers.ranks[rank]);
    orte_diag_find_lock_holders(&answers);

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
    else if (finds_deadlocks && answers.ranks && !orte_diag_launcher->is_terminating() && say_new_suspicion())
        orte_diag_hang_report(NULL);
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
    answer->activity = (int)orte_diag_take_number(&line);
    answer->has_called = orte_diag_take_number(&line) != 0;
    query.answer_count++;
    if (query.answer_count == answers.size && query.is_for_report)
        set_deadline(0);
}

static hwloc_bitmap_t take_ranks(char **line)
{
    hwloc_bitmap_t ranks = hwloc_bitmap_alloc();
    hwloc_bitmap_list_sscanf(ranks, orte_diag_take_field(line));
    hwloc_bitmap_clr_range(ranks, (unsigned)answers.size, -1);
    return ranks;
}

static void add_entry(orte_diag_answer_t *answer, bool is_wait, char *line)
{
    orte_diag_entry_t *entry = opal_alloc(1, sizeof *entry);
    entry->is_wait = is_wait;
    if (is_wait) {
        entry->age = (unsigned)orte_diag_take_number(&line);
        entry->mode = (unsigned char)*orte_diag_take_field(&line);
    }

    entry->peers = take_ranks(&line);
    entry->text = opal_strdup(orte_diag_take_field(&line));

    entry->next = answer->entries;
    answer->entries = entry;
}

/* Held locks get an entry of their own, and a wanted one belongs to the latest entry. */
static void add_locks(orte_diag_answer_t *answer, bool are_held, char *line)
{
    if (are_held)
        add_entry(answer, false, (char[]){""});
    orte_diag_entry_t *entry = answer->entries;
    if (!entry || entry->targets)
        return;

    entry->window = orte_diag_take_number(&line);
    entry->is_exclusive = orte_diag_take_number(&line) != 0;
    entry->targets = take_ranks(&line);
}

void orte_diag_hang_take(int rank, const char *type, char *line)
{
    if (!answers.ranks)
        return;

    orte_diag_answer_t *answer = &answers.ranks[rank];
    if (!strcmp(type, "answer"))
        begin_answer(answer, line);
    else if (answer->has_answered && opal_word_index("wants,holds", type) >= 0)
        add_locks(answer, !strcmp(type, "holds"), line);
    else if (answer->has_answered)
        add_entry(answer, !strcmp(type, "wait"), line);
}
