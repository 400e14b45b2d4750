/*
 * The profile has sums for each call site and for each peer, so its size does not grow with the length of the run.
 *
 * A call's time runs from the first thing that the tools do to the last. So their overhead counts as time in MPI, and
 * never as the program's. Texts are looked up by the thread that makes the call. The sender then needs nothing of the
 * dynamic loader, whose lock a thread of the program may hold while it calls MPI.
 */
#include "ompi/diagnostics/profiler_internal.h"

#include "ompi/diagnostics/activity.h"
#include "ompi/diagnostics/internal.h"
#include "ompi/instance/instance.h"
#include "opal/util/system.h"
#include "opal/util/text.h"
#include "orte/process/process.h"

#include <inttypes.h>

enum { SIZE_BITS = 64 };

/*
 * A deep walk of the stack costs more than most calls. So only the first calls of a site all get one. From then on, the
 * call during which the site's time passes a multiple of SAMPLE_NS stands for that much time.
 */
enum { CALLERS_MAX = 4, EXACT_CALLS = 32, SAMPLE_NS = 200000 };

/* The levels of MPI_Pcontrol that the standard defines. */
enum { LEVEL_OFF, LEVEL_ON, LEVEL_FLUSH };

typedef struct {
    uint64_t time;
    int frame_count;
    char *frames[CALLERS_MAX];
} callers_t;

typedef struct {
    uint64_t messages, bytes; /* sent to it */
    uint64_t waited_time;
} peer_t;

pthread_mutex_t ompi_profiler_mutex = PTHREAD_MUTEX_INITIALIZER;
uint64_t ompi_profiler_clock_offset;
_Thread_local ompi_profiled_call_t ompi_profiled_call;

static struct {
    uint64_t started_at;
    bool is_final;
    atomic_bool is_paused; /* It may also be read without the mutex. */
    uint64_t switched_at;  /* the last time that `is_paused` changed, or else the start */
    uint64_t paused_time, collective_time, overhead_time;

    /* The rank is in MPI while any of its threads is. */
    opal_link_t calls; /* that are under way */
    uint64_t mpi_time, mpi_counted_until;
    int thread_count;

    opal_map_t sites;
    opal_map_t peers;                         /* by their ranks in the job */
    uint64_t messages_by_size[SIZE_BITS + 1]; /* by the number of significant bits in their size */
    ompi_timeline_t timeline;
} profile = {.calls = {&profile.calls, &profile.calls}};

static _Thread_local uint64_t last_call_left;

/* A loop of tests or probes is a wait. Only the one that succeeds shows for whom, so until then their time is kept. */
static _Thread_local struct {
    uint64_t began, time;
} fruitless_polls;

void ompi_profiler_skip_start_up(void)
{
    pthread_mutex_lock(&ompi_profiler_mutex);
    if (ompi_diagnostics_config.profile && !profile.thread_count) {
        profile.started_at = opal_now();
        profile.switched_at = profile.started_at;
        profile.paused_time = 0;
        ompi_timeline_reset(&profile.timeline, profile.started_at);
    }
    pthread_mutex_unlock(&ompi_profiler_mutex);
}

void ompi_profiler_start(void)
{
    struct timespec date;
    clock_gettime(CLOCK_REALTIME, &date);
    ompi_profiler_clock_offset = (uint64_t)date.tv_sec * OPAL_SECOND + (uint64_t)date.tv_nsec - opal_now();

    ompi_profiler_skip_start_up();
    ompi_profiler_waits_start();
    ompi_profiler_sender_start();
}

/* Before MPI starts, only the level is kept. */
static void set_paused(bool is_paused)
{
    pthread_mutex_lock(&ompi_profiler_mutex);
    uint64_t now = opal_now();
    if (profile.is_paused && profile.started_at) {
        profile.paused_time += now - profile.switched_at;
        ompi_timeline_add_activity(&profile.timeline, profile.switched_at, now, ORTE_IN_PAUSE);
    }
    if (profile.is_paused || is_paused)
        profile.switched_at = now;
    profile.is_paused = is_paused;
    pthread_mutex_unlock(&ompi_profiler_mutex);
}

/* Counts the time in MPI from one moment to another, apart from what is counted already. */
static void count_mpi_time(uint64_t from, uint64_t to)
{
    from = OPAL_MAX(from, profile.mpi_counted_until);
    if (to > from) {
        profile.mpi_time += to - from;
        profile.mpi_counted_until = to;
    }
}

/* The moment at which the oldest call under way was entered, or else `otherwise`. */
static uint64_t in_mpi_since(uint64_t otherwise)
{
    if (opal_list_empty(&profile.calls))
        return otherwise;
    return OPAL_CONTAINER_OF(profile.calls.next, ompi_profiled_call_t, link)->entered;
}

/* The time that this takes is overhead too. */
static void send_on_request(void)
{
    uint64_t began = opal_now();
    ompi_profiler_send(false);

    pthread_mutex_lock(&ompi_profiler_mutex);
    uint64_t now = opal_now();
    if (!profile.is_paused) {
        profile.overhead_time += now - began;
        count_mpi_time(in_mpi_since(began), now);
        ompi_timeline_add_activity(&profile.timeline, OPAL_MAX(began, profile.started_at), now, ORTE_IN_OTHER_CALLS);
    }
    pthread_mutex_unlock(&ompi_profiler_mutex);
}

/* Other levels are for other tools. */
int ompi_pcontrol(int level)
{
    if (level == LEVEL_OFF || level == LEVEL_ON)
        set_paused(level == LEVEL_OFF);
    else if (level == LEVEL_FLUSH && ompi_diagnostics_config.profile && ompi_instance.has_started)
        send_on_request();
    return MPI_SUCCESS;
}

static peer_t *peer_of(int job_rank)
{
    peer_t *peer = opal_map_get(&profile.peers, (uint64_t)job_rank);
    if (!peer) {
        peer = opal_alloc(1, sizeof *peer);
        opal_map_put(&profile.peers, (uint64_t)job_rank, peer);
    }
    return peer;
}

static void count_message(int job_rank, uint64_t bytes)
{
    peer_t *peer = peer_of(job_rank);
    peer->messages++;
    peer->bytes += bytes;

    int significant_bits = bytes ? SIZE_BITS - __builtin_clzll(bytes) : 0;
    profile.messages_by_size[significant_bits]++;
}

void ompi_profiler_count_data(const ompi_operation_t *operation, ompi_call_t *call)
{
    if (!ompi_profiled_call.call)
        return;

    pthread_mutex_lock(&ompi_profiler_mutex);
    for (int i = 0; i < operation->operand_count; i++) {
        const ompi_operand_t *operand = &operation->operands[i];
        uint64_t bytes = ompi_data_size(operand->data);
        bool is_sent = (operand->use & OMPI_READ) != 0;

        /* A receive may get less than its buffer holds, so it is counted from its status when it ends. */
        if (is_sent || !ompi_operation_has_count(operation))
            call->bytes += bytes;

        /* An empty block of a collective is no message. */
        int job_rank = is_sent ? ompi_job_rank(operation->peers, operand->peer) : -1;
        if (job_rank >= 0 && (bytes || operation->kind == OMPI_CALL_MESSAGE))
            count_message(job_rank, bytes);
    }
    pthread_mutex_unlock(&ompi_profiler_mutex);
}

static orte_activity_t activity_of(const ompi_call_t *call)
{
    if (!strncmp(call->name, "MPI_File_", strlen("MPI_File_")))
        return ORTE_IN_FILES;
    if (call->window || call->kind == OMPI_CALL_EXPOSE)
        return ORTE_IN_WINDOWS;

    switch (call->kind) {
    case OMPI_CALL_MESSAGE:
    case OMPI_CALL_START:
    case OMPI_CALL_COMPLETE:
        return ORTE_IN_MESSAGES;
    case OMPI_CALL_COLLECTIVE:
    case OMPI_CALL_NEIGHBOURS:
    case OMPI_CALL_CONSTRUCTOR:
    case OMPI_CALL_END:
        return ORTE_IN_COLLECTIVES;
    default:
        return ORTE_IN_OTHER_CALLS;
    }
}

/* A wait or a test for a nonblocking collective belongs to the collectives. */
static orte_activity_t activity_in(const ompi_profiled_call_t *profiled)
{
    bool is_for_group = (profiled->wait.awaited & ORTE_AWAITED_GROUP) != 0;
    return is_for_group && profiled->site->activity == ORTE_IN_MESSAGES ? ORTE_IN_COLLECTIVES
                                                                        : profiled->site->activity;
}

/* The caller holds the mutex, which is dropped while a new site's text is looked up. */
static ompi_profiler_site_t *site_of(const ompi_call_t *call)
{
    static const char active_target[] = "MPI_Win_fence,MPI_Win_start,MPI_Win_complete,MPI_Win_wait,MPI_Win_test";
    uint64_t key = opal_mix((uintptr_t)call->location) ^ (uintptr_t)call->name;
    ompi_profiler_site_t *site = opal_map_get(&profile.sites, key);
    if (site)
        return site;

    pthread_mutex_unlock(&ompi_profiler_mutex);
    const char *location = ompi_source_location_text(call->location);
    pthread_mutex_lock(&ompi_profiler_mutex);

    site = opal_map_get(&profile.sites, key);
    if (!site) {
        site = opal_alloc(1, sizeof *site);
        *site = (ompi_profiler_site_t){.call = call->name,
                                       .location = location,
                                       .activity = activity_of(call),
                                       .is_active_target = opal_word_index(active_target, call->name) >= 0};
        opal_map_put(&profile.sites, key, site);
    }
    return site;
}

/* Without debugging information, a location's text names its function already. */
static char *describe_frame(ompi_source_location_t *frame)
{
    const char *text = ompi_source_location_text(frame);
    const char *function = ompi_source_location_function(frame);
    return strncmp(text, function, strlen(function)) == 0 && !strncmp(text + strlen(function), " (", 2)
               ? opal_strdup(text)
               : opal_format("%s at %s", function, text);
}

static callers_t *new_callers(ompi_source_location_t **frames, int count)
{
    callers_t *callers = opal_alloc(1, sizeof *callers);
    for (int i = 1; i < count && strcmp(ompi_source_location_function(frames[i - 1]), "main") != 0; i++) {
        callers->frames[callers->frame_count] = describe_frame(frames[i]);
        callers->frame_count++;
    }
    return callers;
}

static void free_callers(callers_t *callers)
{
    for (int i = 0; i < callers->frame_count; i++)
        free(callers->frames[i]);
    free(callers);
}

/* Gives some of a site's time to the frames that are above it on this thread's stack. */
static void count_callers(ompi_profiler_site_t *site, uint64_t time)
{
    ompi_source_location_t *frames[1 + CALLERS_MAX];
    int count = ompi_source_locations_of_callers(frames, (int)OPAL_COUNT_OF(frames), NULL);
    uint64_t key = 0;
    for (int i = 0; i < count; i++)
        key = opal_mix(key + (uintptr_t)frames[i]);

    pthread_mutex_lock(&ompi_profiler_mutex);
    callers_t *callers = opal_map_get(&site->callers, key);
    if (!callers) {
        pthread_mutex_unlock(&ompi_profiler_mutex);
        callers_t *made = new_callers(frames, count);
        pthread_mutex_lock(&ompi_profiler_mutex);

        /* Another thread may have added the same meanwhile. */
        callers = opal_map_get(&site->callers, key);
        if (callers) {
            free_callers(made);
        } else {
            callers = made;
            opal_map_put(&site->callers, key, callers);
        }
    }
    callers->time += time;
    pthread_mutex_unlock(&ompi_profiler_mutex);
}

/* Returns how much of the site's time the callers of this call stand for. The caller holds the mutex. */
static uint64_t take_sample(ompi_profiler_site_t *site, uint64_t time)
{
    if (site->calls <= EXACT_CALLS)
        return time;
    site->unsampled_time += time;
    if (site->unsampled_time < SAMPLE_NS)
        return 0;

    uint64_t sampled = site->unsampled_time / SAMPLE_NS * SAMPLE_NS;
    site->unsampled_time -= sampled;
    return sampled;
}

/* A call that a callback makes is part of the call that runs the callback. */
bool ompi_profiler_enter(const ompi_call_t *call)
{
    if (call->outer || profile.is_paused)
        return false;
    ompi_profiled_call =
        (ompi_profiled_call_t){.call = call, .thread = ompi_profiled_call.thread, .entered = opal_now()};
    return true;
}

void ompi_profiler_begin(const ompi_call_t *call)
{
    ompi_profiled_call_t *profiled = &ompi_profiled_call;
    pthread_mutex_lock(&ompi_profiler_mutex);
    if (!profiled->thread) {
        profile.thread_count++;
        profiled->thread = profile.thread_count;
    }
    profile.is_final = false;

    /* Another thread's MPI_Init may have begun the run anew since this call was entered. */
    profiled->entered = OPAL_MAX(profiled->entered, profile.started_at);
    ompi_profiler_site_t *site = site_of(call);
    uint64_t computed_from = OPAL_MAX(last_call_left, profile.switched_at);
    site->calls++;
    site->computed_time += profiled->entered - OPAL_MIN(computed_from, profiled->entered);
    profiled->site = site;
    opal_list_append(&profile.calls, &profiled->link);
    pthread_mutex_unlock(&ompi_profiler_mutex);

    ompi_profiler_waits_begin(profiled);
    profiled->began = opal_now();
}

void ompi_profiler_end(const ompi_call_t *call)
{
    if (call != ompi_profiled_call.call)
        return;
    ompi_profiled_call.ended = opal_now();
    ompi_profiler_waits_end(&ompi_profiled_call);
}

/* The caller holds the mutex. */
static void count_wait(const ompi_profiled_call_t *profiled, uint64_t left, bool was_fruitless)
{
    if (was_fruitless) {
        if (!fruitless_polls.time)
            fruitless_polls.began = profiled->entered;
        fruitless_polls.time += left - profiled->entered;
        profiled->site->waited_time += left - profiled->entered;
        return;
    }

    uint64_t time = profiled->ended - profiled->began;
    orte_awaited_t awaited = profiled->wait.awaited;
    if (profiled->has_waited) {
        profiled->site->waited_time += time;
        ompi_timeline_add_wait(&profile.timeline, profiled->began, profiled->ended, time, awaited);
    }
    if ((profiled->call->flag || profiled->call->outcount) && awaited && fruitless_polls.time) {
        ompi_timeline_add_wait(&profile.timeline, fruitless_polls.began, profiled->entered, fruitless_polls.time,
                               awaited);
        time += fruitless_polls.time;
        fruitless_polls.time = 0;
    }
    if (profiled->is_for_message && awaited)
        peer_of(orte_awaited_rank(awaited))->waited_time += time;
}

void ompi_profiler_leave(const ompi_call_t *call, int rc)
{
    ompi_profiled_call_t *profiled = &ompi_profiled_call;
    if (call != profiled->call)
        return;
    ompi_profiler_site_t *site = profiled->site;
    bool was_fruitless = ompi_call_was_fruitless(call, rc);
    ompi_profiler_waits_leave(profiled, rc == MPI_SUCCESS && !was_fruitless);

    pthread_mutex_lock(&ompi_profiler_mutex);
    uint64_t sampled_time = take_sample(site, profiled->ended - profiled->entered);
    if (sampled_time) {
        pthread_mutex_unlock(&ompi_profiler_mutex);
        count_callers(site, sampled_time);
        pthread_mutex_lock(&ompi_profiler_mutex);
    }

    uint64_t left = opal_now();
    uint64_t time = left - profiled->entered;
    site->time += time;
    site->bytes += call->bytes;
    profile.overhead_time += time - (profiled->ended - profiled->began);
    if (call->kind == OMPI_CALL_COLLECTIVE || call->kind == OMPI_CALL_CONSTRUCTOR || call->kind == OMPI_CALL_END)
        profile.collective_time += time;

    count_mpi_time(in_mpi_since(left), left);
    count_wait(profiled, left, was_fruitless);
    ompi_timeline_add_activity(&profile.timeline, profiled->entered, left, activity_in(profiled));
    if (ompi_diagnostics_config.trace)
        ompi_profiler_trace_call(profiled, left, was_fruitless);
    opal_list_remove(&profiled->link);
    pthread_mutex_unlock(&ompi_profiler_mutex);

    profiled->call = NULL;
    last_call_left = left;
}

static void write_site(ompi_report_t *report, const ompi_profiler_site_t *site)
{
    fprintf(report->stream, "site\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%s\t", site->calls,
            site->time, site->bytes, site->waited_time, site->computed_time, site->call);
    ompi_report_end_line(report, "%s", site->location);

    OPAL_MAP_FOREACH (entry, &site->callers) {
        const callers_t *callers = entry->value;
        fprintf(report->stream, "callers\t%" PRIu64, callers->time);
        for (int i = 0; i < callers->frame_count; i++) {
            fputc('\t', report->stream);
            ompi_report_write_text(report, callers->frames[i]);
        }
        fputc('\n', report->stream);
    }
}

static void write_peer(ompi_report_t *report, uint64_t job_rank, const peer_t *peer)
{
    fprintf(report->stream, "peer\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\n", job_rank, peer->messages,
            peer->bytes, peer->waited_time);
}

/* The analysis adds up lines of the same site or peer, so a call that is under way gets lines of its own. */
static void write_unfinished_call(ompi_report_t *report, const ompi_profiled_call_t *profiled, uint64_t now,
                                  ompi_timeline_t *timeline)
{
    const ompi_profiler_site_t *site = profiled->site;
    uint64_t time = now - profiled->entered;
    uint64_t waited_time = profiled->has_waited ? time : 0;
    write_site(report, &(ompi_profiler_site_t){
                           .call = site->call, .location = site->location, .time = time, .waited_time = waited_time});
    fprintf(report->stream, "inside\t%d\t%" PRIu64 "\t%s\t", profiled->thread, time, site->call);
    ompi_report_end_line(report, "%s", site->location);

    int rank = orte_awaited_rank(profiled->wait.awaited);
    if (rank >= 0 && site->activity == ORTE_IN_MESSAGES)
        write_peer(report, (uint64_t)rank, &(peer_t){.waited_time = waited_time});
    ompi_timeline_add_activity(timeline, profiled->entered, now, activity_in(profiled));
    ompi_timeline_add_wait(timeline, profiled->entered, now, waited_time, profiled->wait.awaited);
}

static void write_totals(ompi_report_t *report, uint64_t now)
{
    uint64_t mpi_time = profile.mpi_time + now - OPAL_MAX(in_mpi_since(now), profile.mpi_counted_until);
    uint64_t paused_time = profile.paused_time + (profile.is_paused ? now - profile.switched_at : 0);
    uint64_t collective_time = profile.collective_time;
    OPAL_LIST_FOREACH (link, &profile.calls) {
        const ompi_profiled_call_t *profiled = OPAL_CONTAINER_OF(link, ompi_profiled_call_t, link);
        if (profiled->site->activity == ORTE_IN_COLLECTIVES)
            collective_time += now - profiled->entered;
    }

    fprintf(report->stream,
            "profile\t%d\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%d\t%d\t",
            profile.is_final, profile.started_at + ompi_profiler_clock_offset, now - profile.started_at, mpi_time,
            collective_time, paused_time, profile.overhead_time, opal_wait_config.oversubscribed,
            profile.timeline.shift);
    ompi_report_end_line(report, "%s", orte_process.host);
}

static void write_profile(ompi_report_t *report)
{
    uint64_t now = opal_now();
    ompi_timeline_extend(&profile.timeline, now);
    write_totals(report, now);

    OPAL_MAP_FOREACH (entry, &profile.sites)
        write_site(report, entry->value);
    OPAL_MAP_FOREACH (entry, &profile.peers)
        write_peer(report, entry->key, entry->value);
    for (int bits = 0; bits <= SIZE_BITS; bits++)
        if (profile.messages_by_size[bits])
            fprintf(report->stream, "size\t%d\t%" PRIu64 "\n", bits, profile.messages_by_size[bits]);
    ompi_profiler_write_groups(report);

    /* What is still under way goes into a copy, since it will be counted in full when it ends. */
    ompi_timeline_t timeline = ompi_timeline_copy(&profile.timeline);
    OPAL_LIST_FOREACH (link, &profile.calls)
        write_unfinished_call(report, OPAL_CONTAINER_OF(link, ompi_profiled_call_t, link), now, &timeline);
    if (profile.is_paused)
        ompi_timeline_add_activity(&timeline, profile.switched_at, now, ORTE_IN_PAUSE);
    ompi_timeline_write(&timeline, report);
    free(timeline.columns);
    fputs("end\n", report->stream);
}

bool ompi_profiler_write(ompi_report_t *report, bool is_final)
{
    pthread_mutex_lock(&ompi_profiler_mutex);
    bool has_news = is_final || !profile.is_final;
    if (has_news) {
        profile.is_final = is_final;
        write_profile(report);
    }
    pthread_mutex_unlock(&ompi_profiler_mutex);
    return has_news;
}
