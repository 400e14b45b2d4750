/*
 * A rank sends its whole profile from time to time, and the later replaces the earlier. So the lines are only kept as
 * they arrive. They are analysed at the end, and before that whenever every rank has news, so that the files survive
 * even the death of this process.
 */
#include "orte/diagnostics/profile.h"

#include "opal/util/report.h"
#include "orte/diagnostics/diagnostics.h"
#include "orte/diagnostics/text.h"

#include <inttypes.h>
#include <unistd.h>

static int size;
static orte_profile_report_t *reports; /* by rank */
static bool *has_news;                 /* by rank: it has reported since the files were written, or has finalized */
static int news_count;

void orte_diag_profile_start(void)
{
    static const char *const names[] = {"profile.json", "report.html", "trace.json"};
    for (size_t i = 0; i < OPAL_COUNT_OF(names); i++) {
        char *path = opal_format("%s/%s", orte_diag_config.profile_directory, names[i]);
        unlink(path);
        free(path);
    }
}

static void begin_report(orte_profile_report_t *report, char *line)
{
    opal_strings_free(&report->lines);
    opal_strings_free(&report->columns);
    free(report->host);

    report->has_reported = true;
    report->is_final = orte_diag_take_number(&line) != 0;
    report->start = orte_diag_take_number(&line);
    report->wall_time = orte_diag_take_number(&line);
    report->mpi_time = orte_diag_take_number(&line);
    report->collective_time = orte_diag_take_number(&line);
    report->paused_time = orte_diag_take_number(&line);
    report->overhead_time = orte_diag_take_number(&line);
    report->is_oversubscribed = orte_diag_take_number(&line) != 0;
    report->shift = (int)(orte_diag_take_number(&line) % 64);
    report->host = opal_strdup(orte_diag_take_field(&line));
}

static int analyse_and_save(orte_profile_t *profile)
{
    orte_profile_merge(profile, reports, size);
    orte_profile_make_timeline(profile);
    orte_profile_make_findings(profile);
    return orte_profile_save(profile, orte_diag_config.profile_directory);
}

/* A failure to write is not reported here, since the files are written again at the end. */
static void end_report(int rank)
{
    if (!has_news[rank])
        news_count++;
    has_news[rank] = true;
    if (news_count < size || reports[rank].is_final || orte_diag_launcher->is_terminating())
        return;

    orte_profile_t profile;
    analyse_and_save(&profile);
    for (int each = 0; each < size; each++)
        has_news[each] = reports[each].is_final;
    news_count = profile.final_count;
    orte_profile_free(&profile);
}

void orte_diag_profile_take(int rank, const char *type, char *line)
{
    if (!reports) {
        size = orte_diag_launcher->size();
        reports = opal_alloc((size_t)size, sizeof *reports);
        has_news = opal_alloc((size_t)size, sizeof *has_news);
    }

    orte_profile_report_t *report = &reports[rank];
    if (!strcmp(type, "profile"))
        begin_report(report, line);
    else if (!report->has_reported)
        return;
    else if (!strcmp(type, "event") || !strcmp(type, "omitted"))
        orte_profile_trace_take(rank, report, type, line);
    else if (!strcmp(type, "column"))
        opal_strings_take(&report->columns, opal_strdup(line ? line : ""));
    else if (!strcmp(type, "end"))
        end_report(rank);
    else
        opal_strings_take(&report->lines, opal_format("%s\t%s", type, line ? line : ""));
}

static void print_times(FILE *out, const orte_profile_t *profile)
{
    orte_diag_say(out, "profile of %d of %d ranks: %.3f s, %.1f%% of it in MPI", profile->reported_count, profile->size,
                  orte_profile_seconds(profile->longest_wall_time), orte_profile_percent(profile, profile->mpi_time));
    if (profile->final_count < profile->size)
        fprintf(out, "; %d did not finalize", profile->size - profile->final_count);
    fputc('\n', out);

    if (profile->site_count) {
        const orte_profile_site_t *site = profile->sites[0];
        fprintf(out, "  most time:    %s at %s (%.1f%% of the run)\n", site->call, site->location,
                orte_profile_percent(profile, site->time));
    }
}

static void print_traffic(FILE *out, const orte_profile_t *profile)
{
    uint64_t messages = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < profile->pair_count; i++) {
        messages += profile->pairs[i].messages;
        bytes += profile->pairs[i].bytes;
    }
    fprintf(out, "  messages:     %" PRIu64 ", of %" PRIu64 " bytes in all\n", messages, bytes);
}

static void print_most_awaited(FILE *out, const orte_profile_t *profile)
{
    int most_awaited = 0;
    for (int rank = 1; rank < profile->size; rank++)
        if (profile->ranks[rank].caused_time > profile->ranks[most_awaited].caused_time)
            most_awaited = rank;

    uint64_t time = profile->ranks[most_awaited].caused_time;
    if (time)
        fprintf(out, "  most awaited: rank %d (%.3f s)\n", most_awaited, orte_profile_seconds(time));
    else
        fputs("  most awaited: none\n", out);
}

static bool has_any_report(void)
{
    for (int rank = 0; rank < size; rank++)
        if (reports[rank].has_reported)
            return true;
    return false;
}

int orte_diag_profile_finish(void)
{
    if (!has_any_report())
        return opal_fail("there is no profile, since no rank sent one: none started MPI, or all were killed at once");

    orte_profile_t profile;
    int rc = analyse_and_save(&profile);
    if (rc == OPAL_SUCCESS) {
        orte_diag_text_t text;
        FILE *out = orte_diag_text_open(&text);
        print_times(out, &profile);
        print_traffic(out, &profile);
        print_most_awaited(out, &profile);
        fprintf(out, "  report:       %s/report.html\n", orte_diag_config.profile_directory);
        rc = orte_profile_trace_finish(&profile, out);
        orte_diag_text_print(&text);
    }
    orte_profile_free(&profile);
    return rc;
}
