/* Says in plain words why the job is slow. Each function adds one finding, if that is large enough to matter. */
#include "orte/diagnostics/profile.h"

#include "opal/util/assert.h"
#include "orte/diagnostics/text.h"

#include <ctype.h>
#include <inttypes.h>

/* The least percentages of the time of all ranks that are worth a finding. */
enum { LATE_PERCENT = 2, NOTABLE_PERCENT = 5, MPI_PERCENT = 10 };

enum {
    LATE_FACTOR = 3,       /* A rank is late if it has caused at least a third as much waiting as the worst. */
    SHORT_CALL_NS = 10000, /* Calls shorter than this cost by their number. */
    LARGE_CALL_BYTES = 1 << 20,
};

typedef struct {
    char text[32];
} phrase_t;

static phrase_t duration(double nanoseconds)
{
    phrase_t phrase;
    if (nanoseconds >= 99.95e9)
        snprintf(phrase.text, sizeof phrase.text, "%.0f s", nanoseconds / 1e9);
    else if (nanoseconds >= 999.5e6)
        snprintf(phrase.text, sizeof phrase.text, "%.3g s", nanoseconds / 1e9);
    else if (nanoseconds >= 999.5e3)
        snprintf(phrase.text, sizeof phrase.text, "%.3g ms", nanoseconds / 1e6);
    else
        snprintf(phrase.text, sizeof phrase.text, "%.3g µs", nanoseconds / 1e3);
    return phrase;
}

/* Prints "CALL at LOCATION". Where that is a function and an address, the address is left to the table of sites. */
static void print_site(FILE *out, const orte_profile_site_t *site)
{
    const char *place = site->location;
    const char *address = strrchr(place, '(');
    if (address && address > place && *place != '?' && strstr(address, "+0x"))
        fprintf(out, "%s in %.*s", site->call, (int)(address - place) - 1, place);
    else
        fprintf(out, "%s at %s", site->call, place);
}

/* A finding's title and text are written to one stream, with a newline between them. */
static void add_finding(orte_profile_t *profile, const char *kind, orte_diag_text_t *text, hwloc_const_bitmap_t ranks,
                        const orte_profile_site_t *site)
{
    opal_assert(profile->finding_count < ORTE_PROFILE_FINDINGS_MAX);
    fclose(text->stream);
    char *rest = text->bytes;
    char *title = strsep(&rest, "\n");
    *title = (char)toupper((unsigned char)*title);

    orte_profile_finding_t *finding = &profile->findings[profile->finding_count];
    *finding = (orte_profile_finding_t){.kind = kind, .title = title, .text = opal_strdup(rest), .site = site};
    if (ranks)
        hwloc_bitmap_list_asprintf(&finding->ranks, ranks);
    profile->finding_count++;
}

static double mean_recorded_time(const orte_profile_t *profile)
{
    return (double)profile->recorded_time / profile->reported_count;
}

/* Says where those ranks were that were where the first of them was, and removes them from the set. */
static void describe_last_place(FILE *out, const orte_profile_t *profile, hwloc_bitmap_t ranks)
{
    int first = hwloc_bitmap_first(ranks);
    const orte_profile_site_t *inside = profile->ranks[first].inside;
    bool has_reported = profile->reports[first].has_reported;

    hwloc_bitmap_t alike = hwloc_bitmap_alloc();
    for (int rank = first; rank >= 0; rank = hwloc_bitmap_next(ranks, rank))
        if (profile->ranks[rank].inside == inside && profile->reports[rank].has_reported == has_reported)
            hwloc_bitmap_set(alike, (unsigned)rank);

    orte_diag_print_ranks(out, alike);
    if (inside) {
        fputs(" in ", out);
        print_site(out, inside);
    } else {
        fputs(has_reported ? " outside MPI" : " with no profile", out);
    }
    hwloc_bitmap_andnot(ranks, ranks, alike);
    hwloc_bitmap_free(alike);
}

static void find_unfinished(orte_profile_t *profile)
{
    enum { PLACES_MAX = 3 };
    if (profile->final_count == profile->size)
        return;
    hwloc_bitmap_t ranks = hwloc_bitmap_alloc();
    for (int rank = 0; rank < profile->size; rank++)
        if (!profile->reports[rank].is_final)
            hwloc_bitmap_set(ranks, (unsigned)rank);

    orte_diag_text_t text;
    FILE *out = orte_diag_text_open(&text);
    fprintf(out, "The job had not finished\n%d of %d ranks had not finalized MPI, so this is the first %s of the run. ",
            profile->size - profile->final_count, profile->size, duration((double)profile->longest_wall_time).text);
    hwloc_bitmap_t left = hwloc_bitmap_dup(ranks);
    for (int i = 0; i < PLACES_MAX && !hwloc_bitmap_iszero(left); i++) {
        fputs(i ? "; " : "Last seen: ", out);
        describe_last_place(out, profile, left);
    }
    fputs(hwloc_bitmap_iszero(left) ? "." : "; and others elsewhere.", out);

    add_finding(profile, "unfinished", &text, ranks, NULL);
    hwloc_bitmap_free(left);
    hwloc_bitmap_free(ranks);
}

static bool is_file_call(const orte_profile_site_t *site)
{
    return !strncmp(site->call, "MPI_File_", strlen("MPI_File_"));
}

/* By how much the mean of those ranks' own work at a site exceeds that of the others. I/O is a rank's own work too. */
static double excess_at(const orte_profile_t *profile, const orte_profile_site_t *site, hwloc_const_bitmap_t ranks)
{
    int count = hwloc_bitmap_weight(ranks);
    double excess = 0;
    for (const orte_profile_share_t *share = site->shares; share < site->shares + site->share_count; share++) {
        double time = (double)share->computed_time + (is_file_call(site) ? (double)share->time : 0);
        if (hwloc_bitmap_isset(ranks, (unsigned)share->rank))
            excess += time / count;
        else
            excess -= time / (profile->reported_count - count);
    }
    return excess;
}

static double excess_of_computing(const orte_profile_t *profile, hwloc_const_bitmap_t ranks)
{
    int count = hwloc_bitmap_weight(ranks);
    double excess = 0;
    for (int rank = 0; rank < profile->size; rank++) {
        if (hwloc_bitmap_isset(ranks, (unsigned)rank))
            excess += orte_profile_computed_time(&profile->reports[rank]) / count;
        else
            excess -= orte_profile_computed_time(&profile->reports[rank]) / (profile->reported_count - count);
    }
    return excess;
}

/* Returns their site. */
static const orte_profile_site_t *describe_longest_waits(FILE *out, const orte_profile_t *profile)
{
    const orte_profile_site_t *longest = profile->sites[0];
    for (int i = 1; i < profile->site_count; i++)
        if (profile->sites[i]->waited_time > longest->waited_time)
            longest = profile->sites[i];

    fputs(" The longest waits are in ", out);
    print_site(out, longest);
    fputc('.', out);
    return longest;
}

/* The host of which those are most of the ranks, if they are all on it and the job has others. Otherwise NULL. */
static const char *host_of_all(const orte_profile_t *profile, hwloc_const_bitmap_t ranks)
{
    const char *host = profile->reports[hwloc_bitmap_first(ranks)].host;
    int on_host = 0;
    for (int rank = 0; rank < profile->size; rank++) {
        const orte_profile_report_t *report = &profile->reports[rank];
        if (report->has_reported && !strcmp(report->host, host))
            on_host++;
        else if (hwloc_bitmap_isset(ranks, (unsigned)rank))
            return NULL;
    }
    return on_host < profile->reported_count && 2 * hwloc_bitmap_weight(ranks) > on_host ? host : NULL;
}

static void describe_gain(FILE *out, const orte_profile_t *profile)
{
    double most = 0;
    double mean = 0;
    for (int rank = 0; rank < profile->size; rank++) {
        most = OPAL_MAX(most, orte_profile_computed_time(&profile->reports[rank]));
        mean += orte_profile_computed_time(&profile->reports[rank]) / profile->reported_count;
    }

    double percent = 100 * (most - mean) / mean_recorded_time(profile);
    if (percent >= LATE_PERCENT)
        fprintf(out, " Spreading the computation evenly could shorten the run by %s (%.0f%%).",
                duration(most - mean).text, percent);
}

/* Returns false if those ranks do no more work than the others, in all or at any site. They are then late by chance. */
static bool add_late_ranks(orte_profile_t *profile, hwloc_const_bitmap_t ranks, uint64_t caused_time)
{
    const orte_profile_site_t *site = NULL;
    double site_excess = 0;
    for (int i = 0; i < profile->site_count; i++) {
        double excess = excess_at(profile, profile->sites[i], ranks);
        if (excess > site_excess) {
            site = profile->sites[i];
            site_excess = excess;
        }
    }
    double excess = excess_of_computing(profile, ranks);
    if (100 * OPAL_MAX(excess, site_excess) < LATE_PERCENT * mean_recorded_time(profile))
        return false;

    bool is_one = hwloc_bitmap_weight(ranks) == 1;
    const char *host = host_of_all(profile, ranks);
    orte_diag_text_t text;
    FILE *out = orte_diag_text_open(&text);
    orte_diag_print_ranks(out, ranks);
    fprintf(out, "%s%s %s late, which costs %.0f%% of the job's time\n", host ? " on " : "", host ? host : "",
            is_one ? "is" : "are", orte_profile_percent(profile, caused_time));

    const char *subject = is_one ? "It" : "Each";
    if (site && site_excess > excess / 2) {
        bool is_io = is_file_call(site) && site_excess > excess;
        fprintf(out, "%s %s for %s longer than the others %s ", subject, is_io ? "works" : "computes",
                duration(site_excess).text, is_io ? "in and just before" : "on its way to");
        print_site(out, site);
    } else {
        fprintf(out, "%s computes for %s longer than the others", subject, duration(excess).text);
    }

    fprintf(out, ". The others wait %s in all for %s.", duration((double)caused_time).text, is_one ? "it" : "them");
    const orte_profile_site_t *waits = describe_longest_waits(out, profile);
    describe_gain(out, profile);
    add_finding(profile, "late", &text, ranks, waits);
    return true;
}

static void find_late_ranks(orte_profile_t *profile)
{
    uint64_t most = 0;
    uint64_t unexplained = 0;
    for (int rank = 0; rank < profile->size; rank++) {
        most = OPAL_MAX(most, profile->ranks[rank].caused_time);
        unexplained += profile->ranks[rank].caused_time;
    }

    hwloc_bitmap_t ranks = hwloc_bitmap_alloc();
    uint64_t caused_time = 0;
    for (int rank = 0; rank < profile->size; rank++) {
        if (profile->ranks[rank].caused_time > most / LATE_FACTOR) {
            hwloc_bitmap_set(ranks, (unsigned)rank);
            caused_time += profile->ranks[rank].caused_time;
        }
    }
    bool has_late_ranks = hwloc_bitmap_weight(ranks) < profile->reported_count &&
                          orte_profile_percent(profile, caused_time) >= LATE_PERCENT &&
                          add_late_ranks(profile, ranks, caused_time);
    hwloc_bitmap_free(ranks);
    if (has_late_ranks)
        unexplained -= caused_time;
    if (orte_profile_percent(profile, unexplained) < NOTABLE_PERCENT)
        return;

    orte_diag_text_t text;
    FILE *out = orte_diag_text_open(&text);
    fprintf(out, "%s are late in turn, which costs %.0f%% of the job's time\n",
            has_late_ranks ? "Other ranks" : "Ranks", orte_profile_percent(profile, unexplained));
    fprintf(out, "They cause %s of waiting, and none stands out. ", duration((double)unexplained).text);
    fputs("The load shifts between them, or other processes interrupt them.", out);
    add_finding(profile, "turns", &text, NULL, describe_longest_waits(out, profile));
}

static void find_costliest_site(orte_profile_t *profile)
{
    if (!profile->site_count || orte_profile_percent(profile, profile->sites[0]->time) < NOTABLE_PERCENT)
        return;
    const orte_profile_site_t *site = profile->sites[0];
    uint64_t calls = OPAL_MAX(site->calls, 1);

    orte_diag_text_t text;
    FILE *out = orte_diag_text_open(&text);
    print_site(out, site);
    fprintf(out, " takes %.0f%% of the job's time\n", orte_profile_percent(profile, site->time));
    if (calls > 1)
        fprintf(out, "On average, each of its %" PRIu64 " calls", calls);
    else
        fputs("Its one call", out);
    fprintf(out, " takes %s", duration((double)site->time / (double)calls).text);
    if (site->bytes)
        fprintf(out, " and moves %" PRIu64 " bytes", site->bytes / calls);
    fputc('.', out);

    if (site->time / calls < SHORT_CALL_NS && site->bytes)
        fputs(" They are short and many, so fewer calls with more data would cost less.", out);
    else if (site->bytes / calls >= LARGE_CALL_BYTES)
        fprintf(out, " That is %.0f MB/s for each rank.", 1e3 * (double)site->bytes / (double)site->time);
    else if (site->waited_time > site->time / 2)
        fprintf(out, " %.0f%% of that is waiting.", 100.0 * (double)site->waited_time / (double)site->time);
    add_finding(profile, "site", &text, NULL, site);
}

static void find_oversubscription(orte_profile_t *profile)
{
    hwloc_bitmap_t ranks = hwloc_bitmap_alloc();
    for (int rank = 0; rank < profile->size; rank++)
        if (profile->reports[rank].is_oversubscribed)
            hwloc_bitmap_set(ranks, (unsigned)rank);

    if (!hwloc_bitmap_iszero(ranks)) {
        orte_diag_text_t text;
        FILE *out = orte_diag_text_open(&text);
        fputs("There are more ranks than processors\nThat holds for ", out);
        orte_diag_print_ranks(out, ranks);
        fputs(". A rank's times include its waits for a processor.", out);
        add_finding(profile, "oversubscribed", &text, ranks, NULL);
    }
    hwloc_bitmap_free(ranks);
}

static void find_overhead(orte_profile_t *profile)
{
    double percent = orte_profile_percent(profile, OPAL_MIN(profile->overhead_time, profile->mpi_time));
    if (percent < NOTABLE_PERCENT)
        return;

    orte_diag_text_t text;
    fprintf(orte_diag_text_open(&text),
            "Profiling itself takes %.0f%% of the job's time\n"
            "The run is short, or its calls are. This counts as time in MPI, and a job without the profiler saves it.",
            percent);
    add_finding(profile, "overhead", &text, NULL, NULL);
}

/* It also serves when there is nothing else to say. */
static void find_computation(orte_profile_t *profile)
{
    double percent = orte_profile_percent(profile, profile->mpi_time);
    if (percent >= MPI_PERCENT && profile->finding_count)
        return;

    orte_diag_text_t text;
    fprintf(orte_diag_text_open(&text), "%.0f%% of the job's time is spent outside MPI\n%s", 100 - percent,
            percent < MPI_PERCENT ? "Faster communication would gain little. A profiler such as perf shows the rest."
                                  : "No rank is late, and no one call stands out.");
    add_finding(profile, "computation", &text, NULL, NULL);
}

void orte_profile_make_findings(orte_profile_t *profile)
{
    find_unfinished(profile);
    find_late_ranks(profile);
    find_costliest_site(profile);
    find_computation(profile);
    find_oversubscription(profile);
    find_overhead(profile);
}
