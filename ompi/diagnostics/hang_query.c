/*
 * Answers mpirun's hang query, which asks what this rank is doing. It works without intercepting any call:
 *
 * 1. The service thread sets opal_hang_query, and wakes the threads that sleep in MPI.
 * 2. Each thread that is waiting, or that makes a fruitless test, sees that and describes itself.
 * 3. The service thread adds the pending transfers and unmatched messages, and sends the answer. It does so soon after
 *    the first thread has described itself, or after ORTE_ANSWER_MS if none has, which means that all are outside MPI.
 *    If the user will see the answer, it first waits for a search for the threads outside MPI.
 */
#include "ompi/diagnostics/internal.h"

#include "ompi/diagnostics/activity.h"
#include "ompi/diagnostics/blockers.h"
#include "ompi/diagnostics/outside.h"
#include "ompi/diagnostics/thread_stack.h"
#include "ompi/diagnostics/window_locks.h"
#include "ompi/instance/instance.h"
#include "opal/progress/service.h"
#include "orte/protocol/reports.h"
#include "orte/runtime/runtime.h"
#include "orte/util/array.h"

#include <event2/event.h>
#include <inttypes.h>

enum { POLL_MS = 40, ITEMS_MAX = 8, SUBJECTS_MAX = 8, TAG_TEXT_MAX = 32 };

_Thread_local ompi_awaited_lock_t *ompi_awaited_lock;
void (*_Atomic ompi_held_locks_hook)(ompi_report_t *report);

/* It guards `query` and changes of opal_hang_query. Once that is 0 again, the service thread has `query` to itself. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static struct {
    uint32_t number; /* mpirun's */
    int elapsed_ms;
    bool has_searched, has_poller;
    int waiting_threads;
    int *thread_ids;                    /* the kernel's, for each of those */
    const void *subjects[SUBJECTS_MAX]; /* what the latest of them wait for */
    ompi_report_t waits;                /* a line for each of them */
} query;

typedef struct {
    ompi_report_t *report;
    size_t operation_count, message_count;
} items_t;

/* Other negative tags are the library's own. */
static bool is_program_tag(int tag)
{
    return tag >= 0 || tag == MPI_ANY_TAG;
}

static const char *format_tag(int tag, char text[TAG_TEXT_MAX])
{
    if (tag == MPI_ANY_TAG)
        return " with any tag";
    snprintf(text, TAG_TEXT_MAX, " with tag %d", tag);
    return text;
}

/* `wait` is NULL in a test or a probe, which the program may be calling in a loop. */
static int wait_mode(const opal_wait_t *wait, const char *call, const ompi_blockers_t *blockers)
{
    if (wait && !wait->subject.kind && !strcmp(call, "MPI_Finalize"))
        return ORTE_WAIT_END;
    if (blockers->is_unknown)
        return ORTE_WAIT_UNKNOWN;
    if (!wait)
        return ORTE_WAIT_POLL;
    return blockers->any_is_enough ? ORTE_WAIT_ANY : ORTE_WAIT_ALL;
}

static void end_wait_line(const char *call, const char *location, const ompi_pending_t *transfer)
{
    if (!transfer->comm) {
        ompi_report_end_line(&query.waits, "in %s at %s", call, location);
    } else if (!is_program_tag(transfer->tag)) {
        ompi_report_end_line(&query.waits, "in %s at %s on %s", call, location, ompi_comm_label(transfer->comm));
    } else {
        char tag[TAG_TEXT_MAX];
        ompi_report_end_line(&query.waits, "in %s at %s, %s%s on %s", call, location,
                             transfer->kind == OMPI_PENDING_SEND ? "sending" : "receiving",
                             format_tag(transfer->tag, tag), ompi_comm_label(transfer->comm));
    }
}

/* The caller of these three holds the mutex. */
static void count_thread(const void *subject)
{
    query.thread_ids = orte_array_make_room(query.thread_ids, query.waiting_threads, sizeof *query.thread_ids);
    query.thread_ids[query.waiting_threads] = ompi_thread_id();
    query.subjects[query.waiting_threads % SUBJECTS_MAX] = subject;
    query.waiting_threads++;
}

static void add_wait(opal_wait_t *wait, const char *call, const char *location, const ompi_blockers_t *blockers)
{
    count_thread(wait ? wait->subject.what : NULL);
    query.has_poller |= !wait;

    unsigned age = 0;
    if (wait) {
        age = wait->hang_queries;
        wait->hang_queries++;
    }
    fprintf(query.waits.stream, "wait\t%u\t%c\t%s\t", age, wait_mode(wait, call, blockers), blockers->ranks);
    end_wait_line(call, location, &blockers->first_transfer);
}

/* A lock on another host is polled by many short waits, so it has an age of its own. */
static void add_lock_wait(ompi_awaited_lock_t *lock, const char *call, const char *location)
{
    count_thread(NULL);
    fprintf(query.waits.stream, "wait\t%u\t%c\t\t", lock->hang_queries, ORTE_WAIT_UNKNOWN);
    lock->hang_queries++;

    int target = ompi_job_rank(lock->comm->group, lock->rank);
    if (target < 0) {
        ompi_report_end_line(&query.waits, "in %s at %s", call, location);
        return;
    }
    ompi_report_end_line(&query.waits, "in %s at %s, taking %s lock on rank %d", call, location,
                         lock->is_exclusive ? "an exclusive" : "a shared", target);
    fprintf(query.waits.stream, "wants\t%" PRIu64 "\t%d\t%d\n", lock->comm->context, lock->is_exclusive, target);
}

/* Only an intercepted call shows what a poll is for. A probe on an intercommunicator may be for another job. */
static void add_polled_ranks(ompi_blockers_t *blockers)
{
    const ompi_call_t *call = ompi_current_call;
    if (!call || !ompi_call_is_poll(call) || (call->comm && call->comm->remote_group)) {
        blockers->is_unknown = true;
        return;
    }

    ompi_awaited_t awaited = {.requests = call->requests, .count = call->request_count};
    ompi_blockers_add_subject(blockers, &(opal_subject_t){OMPI_AWAITS_ANY_REQUEST, &awaited});
}

/* Step 2. */
static void describe_thread(opal_wait_t *wait)
{
    static _Thread_local unsigned last_answered;
    unsigned serial = opal_hang_query;
    if (!serial || serial == last_answered || ompi_thread_is_helping)
        return;
    last_answered = serial;

    const char *call;
    const char *location = ompi_source_location_text(ompi_source_location_of_waiter(&call));
    ompi_blockers_t blockers;
    ompi_blockers_open(&blockers);
    if (wait)
        ompi_blockers_add_subject(&blockers, &wait->subject);
    else
        add_polled_ranks(&blockers);
    ompi_blockers_close(&blockers);

    /* The answer may have been sent meanwhile. */
    pthread_mutex_lock(&mutex);
    if (opal_hang_query == serial && ompi_awaited_lock)
        add_lock_wait(ompi_awaited_lock, call, location);
    else if (opal_hang_query == serial)
        add_wait(wait, call, location, &blockers);
    pthread_mutex_unlock(&mutex);
    free(blockers.ranks);
}

static void add_if_in_background(const ompi_pending_t *pending, void *blockers)
{
    if (pending->kind == OMPI_PENDING_UNMATCHED || pending->tag > OMPI_TAG_COLLECTIVE)
        return;
    for (int i = 0; i < SUBJECTS_MAX; i++)
        if (pending->request == query.subjects[i])
            return;
    ompi_blockers_add_peer(blockers, pending->comm, pending->peer);
}

/*
 * A nonblocking collective makes progress whatever the rank waits for, and may then free a peer that frees the rank. So
 * such collectives count as one more wait, which has no text and the greatest age.
 */
static void report_background(ompi_report_t *report)
{
    ompi_blockers_t blockers;
    ompi_blockers_open(&blockers);
    ompi_pml.list(add_if_in_background, &blockers);
    ompi_blockers_close(&blockers);

    if (blockers.ranks_length || blockers.is_unknown)
        fprintf(report->stream, "wait\t%d\t%c\t%s\t\n", INT32_MAX,
                blockers.is_unknown ? ORTE_WAIT_UNKNOWN : ORTE_WAIT_ANY, blockers.ranks);
    free(blockers.ranks);
}

/* A blocking transfer is left out, since its thread has described it. mpirun completes the text with the rank. */
static void report_item(const ompi_pending_t *pending, void *context)
{
    static const char *const kinds[] = {[OMPI_PENDING_SEND] = "a pending send",
                                        [OMPI_PENDING_RECEIVE] = "a pending receive",
                                        [OMPI_PENDING_UNMATCHED] = "an unmatched message"};
    items_t *items = context;
    if (!is_program_tag(pending->tag) || pending->blocking)
        return;
    bool is_message = pending->kind == OMPI_PENDING_UNMATCHED;
    size_t *count = is_message ? &items->message_count : &items->operation_count;
    (*count)++;
    if (*count > ITEMS_MAX)
        return;

    int rank =
        is_message ? (int)opal_name_rank(pending->sender) : ompi_job_rank(ompi_peers_of(pending->comm), pending->peer);
    const char *direction = rank < 0 ? "from any rank" : "from";
    if (pending->kind == OMPI_PENDING_SEND)
        direction = "to";

    if (rank < 0)
        fputs("item\t\t", items->report->stream);
    else
        fprintf(items->report->stream, "item\t%d\t", rank);
    char tag[TAG_TEXT_MAX];
    ompi_report_end_line(items->report, "%s of %zu bytes%s on %s, %s", kinds[pending->kind], pending->bytes,
                         format_tag(pending->tag, tag), ompi_comm_label(pending->comm), direction);
}

static void report_items(ompi_report_t *report)
{
    items_t items = {.report = report};
    ompi_pml.list(report_item, &items);
    if (items.operation_count > ITEMS_MAX)
        fprintf(report->stream, "item\t\t%zu more pending operations\n", items.operation_count - ITEMS_MAX);
    if (items.message_count > ITEMS_MAX)
        fprintf(report->stream, "item\t\t%zu more unmatched messages\n", items.message_count - ITEMS_MAX);
}

/* If no thread is in MPI, the first one that was found stands for the rank. */
static void report_threads_outside(ompi_report_t *report, bool is_in_mpi)
{
    opal_strings_t places = query.has_searched ? ompi_outside_take_places() : (opal_strings_t){0};
    size_t next = 0;
    if (!is_in_mpi) {
        fprintf(report->stream, "wait\t0\t%c\t\t", ORTE_WAIT_UNKNOWN);
        ompi_report_end_line(report, "%s%s%s",
                             ompi_world_state == OMPI_WORLD_FINALIZED ? "past MPI_Finalize" : "outside MPI",
                             places.count ? ", " : "", places.count ? places.items[0] : "");
        next++;
    }

    for (; next < places.count; next++) {
        fputs("item\t\t", report->stream);
        ompi_report_end_line(report, "another thread %s", places.items[next]);
    }
    opal_strings_free(&places);
}

/* Step 3. */
static void send_answer(void)
{
    pthread_mutex_lock(&mutex);
    opal_hang_query = 0;
    fclose(query.waits.stream);
    pthread_mutex_unlock(&mutex);

    ompi_activity_t activity = ompi_activity_since_last_query(query.thread_ids, query.waiting_threads);
    ompi_report_t report;
    ompi_report_open(&report);
    fprintf(report.stream, "answer\t%u\t%d\t%d\n%s", query.number, activity.level, activity.has_called,
            query.waits.text);
    free(query.waits.text);

    /* A loop that sleeps between its polls may have made none during the query. */
    bool has_slow_poller = activity.level == ORTE_ACTIVITY_IDLE && activity.poll_name && !query.has_poller;
    if (has_slow_poller) {
        fprintf(report.stream, "wait\t0\t%c\t\t", ORTE_WAIT_POLL);
        ompi_report_end_line(&report, "in %s at %s", activity.poll_name,
                             ompi_source_location_text(activity.poll_location));
    }
    report_threads_outside(&report, query.waiting_threads || has_slow_poller);

    if (ompi_held_locks_hook)
        ompi_held_locks_hook(&report);
    report_background(&report);
    report_items(&report);
    ompi_report_send(&report);
}

/* The caller holds the mutex. Unless the thread level lets them call MPI, other threads are not what a waiter lacks. */
static bool is_search_over(void)
{
    if (!(query.number & ORTE_QUERY_IS_FOR_USER) || (query.waiting_threads && !ompi_instance_has_threads()))
        return true;

    if (!query.has_searched)
        ompi_outside_search(query.thread_ids, query.waiting_threads);
    query.has_searched = true;
    return !ompi_outside_is_searching() || query.elapsed_ms >= ORTE_SEARCH_MS;
}

static void poll_later(void);

static void on_poll(evutil_socket_t fd OPAL_UNUSED, short what OPAL_UNUSED, void *unused OPAL_UNUSED)
{
    pthread_mutex_lock(&mutex);
    bool is_due = (query.waiting_threads || query.elapsed_ms >= ORTE_ANSWER_MS) && is_search_over();
    query.elapsed_ms += POLL_MS;
    pthread_mutex_unlock(&mutex);

    if (is_due)
        send_answer();
    else
        poll_later();
}

static void poll_later(void)
{
    struct timeval delay = {.tv_usec = POLL_MS * 1000};
    event_base_once(opal_service_loop(), -1, EV_TIMEOUT, on_poll, NULL, &delay);
}

/* Step 1. If an earlier query is still under way, its answer serves this one. */
static void begin_query(void *number)
{
    static unsigned serial;

    pthread_mutex_lock(&mutex);
    bool is_under_way = opal_hang_query != 0;
    query.number = (uint32_t)(uintptr_t)number;
    if (!is_under_way) {
        query.elapsed_ms = 0;
        query.has_searched = false;
        query.has_poller = false;
        query.waiting_threads = 0;
        memset(query.subjects, 0, sizeof query.subjects);
        ompi_report_open(&query.waits);
        serial++;
        opal_hang_query = serial;
    }
    pthread_mutex_unlock(&mutex);

    opal_wake_all();
    if (!is_under_way)
        poll_later();
}

static void on_query(uint32_t number)
{
    opal_service_post(begin_query, (void *)(uintptr_t)number);
}

void ompi_hang_query_start(void)
{
    ompi_thread_stack_start();
    opal_hang_query_hook = describe_thread;
    orte_question_hook = on_query;
}
