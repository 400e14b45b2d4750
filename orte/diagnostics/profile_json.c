/*
 * The format of profile.json, which docs/finding-bugs.md describes. Users keep these files, so a key never goes, and
 * never changes its meaning.
 */
#include "orte/diagnostics/profile.h"

#include "orte/diagnostics/launcher.h"

#include <inttypes.h>
#include <time.h>

enum {
    FORMAT_VERSION = 1,
    SITES_WITH_ROWS = 100, /* Only so many of the costliest sites have a time for each row of the timeline. */
    CALLERS_MAX = 16,      /* of each site */
};

/* The length of the multi-byte UTF-8 sequence that starts there, or 0 if none does. */
static size_t utf8_length(const unsigned char *at)
{
    if (*at < 0xc2 || *at > 0xf4)
        return 0;
    size_t length = 2;
    if (*at >= 0xe0)
        length = 3;
    if (*at >= 0xf0)
        length = 4;

    for (size_t i = 1; i < length; i++)
        if (at[i] < 0x80 || at[i] > 0xbf)
            return 0;
    return length;
}

void orte_profile_write_string(FILE *json, const char *text)
{
    fputc('"', json);
    const unsigned char *at = (const unsigned char *)text;
    while (*at) {
        size_t length = utf8_length(at);
        if (length)
            fwrite(at, 1, length, json);
        else if (*at < ' ' || *at > '~' || strchr("\"\\<>&", *at))
            fprintf(json, "\\u%04x", *at);
        else
            putc_unlocked(*at, json);
        at += OPAL_MAX(length, 1);
    }
    fputc('"', json);
}

static void start_element(FILE *json, bool is_first)
{
    fputs(is_first ? "\n  " : ",\n  ", json);
}

static void write_text_member(FILE *json, const char *key, const char *text)
{
    fprintf(json, ", \"%s\": ", key);
    orte_profile_write_string(json, text);
}

static void write_time_member(FILE *json, const char *key, uint64_t time)
{
    fprintf(json, ", \"%s\": %.6f", key, orte_profile_seconds(time));
}

/* A word is quoted as a shell would need it. */
static void write_command(FILE *json)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=.,:/@%";
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    for (char **word = orte_diag_launcher->command->items; *word; word++) {
        const char *quote = **word && !(*word)[strspn(*word, plain)] ? "" : "'";
        fprintf(out, " %s", quote);
        for (const char *at = *word; *at; at++) {
            if (*at == '\'')
                fputs("'\\'", out);
            fputc(*at, out);
        }
        fputs(quote, out);
    }
    fclose(out);
    write_text_member(json, "command", text + 1);
    free(text);
}

static void write_date(FILE *json, const orte_profile_t *profile)
{
    time_t seconds = (time_t)(profile->start / 1000000000);
    struct tm date;
    char text[32];
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &date));
    write_text_member(json, "date", text);
}

static void write_findings(FILE *json, const orte_profile_t *profile)
{
    for (int i = 0; i < profile->finding_count; i++) {
        const orte_profile_finding_t *finding = &profile->findings[i];
        start_element(json, i == 0);
        fprintf(json, "{\"kind\": \"%s\"", finding->kind);
        write_text_member(json, "title", finding->title);
        write_text_member(json, "text", finding->text);
        if (finding->ranks)
            write_text_member(json, "ranks", finding->ranks);
        for (int site = 0; site < profile->site_count; site++)
            if (profile->sites[site] == finding->site)
                fprintf(json, ", \"site\": %d", site);
        fputc('}', json);
    }
}

static void write_pairs(FILE *json, const orte_profile_t *profile)
{
    for (size_t i = 0; i < profile->pair_count; i++) {
        const orte_profile_pair_t *pair = &profile->pairs[i];
        start_element(json, i == 0);
        fprintf(json, "[%d, %d, %" PRIu64 ", %" PRIu64 ", %.6f]", pair->rank, pair->peer, pair->messages, pair->bytes,
                orte_profile_seconds(pair->waited_time));
    }
}

static void write_ranks(FILE *json, const orte_profile_t *profile)
{
    for (int i = 0; i < profile->size; i++) {
        const orte_profile_report_t *report = &profile->reports[i];
        const orte_profile_rank_t *rank = &profile->ranks[i];
        start_element(json, i == 0);
        if (!report->has_reported) {
            fputs("null", json);
            continue;
        }

        fprintf(json, "{\"seconds\": %.6f", orte_profile_seconds(report->wall_time));
        write_time_member(json, "mpi_seconds", report->mpi_time);
        write_time_member(json, "awaited_seconds", rank->awaited_time);
        write_time_member(json, "late_seconds", rank->late_time);
        write_time_member(json, "caused_seconds", rank->caused_time);
        write_time_member(json, "overhead_seconds", report->overhead_time);
        write_time_member(json, "paused_seconds", report->paused_time);
        write_text_member(json, "host", report->host);
        fprintf(json, ", \"finalized\": %s}", report->is_final ? "true" : "false");
    }
}

static void write_callers(FILE *json, const orte_profile_site_t *site)
{
    fputs(",\n   \"callers\": [", json);
    for (int i = 0; i < OPAL_MIN(site->caller_count, CALLERS_MAX); i++) {
        opal_strings_t frames = {0};
        opal_strings_split(&frames, site->callers[i].frames, "\t");
        fprintf(json, "%s{\"frames\": [", i ? ", " : "");
        for (size_t frame = 0; frame < frames.count; frame++) {
            fputs(frame ? ", " : "", json);
            orte_profile_write_string(json, frames.items[frame]);
        }
        fputc(']', json);
        write_time_member(json, "seconds", site->callers[i].time);
        fputc('}', json);
        opal_strings_free(&frames);
    }
    fputc(']', json);
}

static void write_spread(FILE *json, const orte_profile_site_t *site)
{
    const orte_profile_share_t *least = site->shares;
    const orte_profile_share_t *most = site->shares;
    for (const orte_profile_share_t *share = site->shares; share < site->shares + site->share_count; share++) {
        if (share->time < least->time)
            least = share;
        if (share->time > most->time)
            most = share;
    }

    fprintf(json, ",\n   \"spread\": {\"ranks\": %d, \"least_rank\": %d, \"most_rank\": %d", site->share_count,
            least->rank, most->rank);
    write_time_member(json, "least_seconds", least->time);
    write_time_member(json, "most_seconds", most->time);
    fputc('}', json);
}

static void write_row_times(FILE *json, const orte_profile_t *profile, const orte_profile_site_t *site)
{
    const orte_profile_share_t *share = site->shares;
    fputs(",\n   \"row_seconds\": [", json);
    for (int first = 0; first < profile->size; first += profile->timeline.ranks_per_row) {
        int end = OPAL_MIN(first + profile->timeline.ranks_per_row, profile->size);
        uint64_t sum = 0;
        for (; share < site->shares + site->share_count && share->rank < end; share++)
            sum += share->time;
        fprintf(json, "%s%.4g", first ? "," : "", orte_profile_seconds(sum) / (end - first));
    }
    fputc(']', json);
}

static void write_sites(FILE *json, const orte_profile_t *profile)
{
    for (int i = 0; i < profile->site_count; i++) {
        const orte_profile_site_t *site = profile->sites[i];
        start_element(json, i == 0);
        fputs("{\"call\": ", json);
        orte_profile_write_string(json, site->call);
        write_text_member(json, "place", site->location);
        fprintf(json, ", \"calls\": %" PRIu64 ", \"seconds\": %.6f, \"bytes\": %" PRIu64, site->calls,
                orte_profile_seconds(site->time), site->bytes);
        write_time_member(json, "waiting_seconds", site->waited_time);

        write_spread(json, site);
        write_callers(json, site);
        if (i < SITES_WITH_ROWS)
            write_row_times(json, profile, site);
        fputc('}', json);
    }
}

static int percent_of(float share)
{
    return (int)(100 * share + 0.5F);
}

/* A layer in which all is 0 is left out. */
static void write_layer(FILE *json, const orte_profile_cell_t *cells, int count, int layer, bool *is_first)
{
    static const char *const names[ORTE_PROFILE_LAYERS] = {
        [ORTE_IN_MESSAGES] = "messages",      [ORTE_IN_COLLECTIVES] = "collectives",
        [ORTE_IN_WINDOWS] = "windows",        [ORTE_IN_FILES] = "files",
        [ORTE_IN_OTHER_CALLS] = "other",      [ORTE_IN_PAUSE] = "paused",
        [ORTE_LAYER_COMPUTING] = "computing", [ORTE_LAYER_LATE] = "late"};
    int first = 0;
    while (first < count && percent_of(cells[first].shares[layer]) == 0)
        first++;
    if (first == count)
        return;

    fprintf(json, "%s\"%s\": [", *is_first ? "" : ", ", names[layer]);
    for (int column = 0; column < count; column++)
        fprintf(json, column ? ",%d" : "%d", percent_of(cells[column].shares[layer]));
    fputc(']', json);
    *is_first = false;
}

static void write_timeline(FILE *json, const orte_profile_t *profile)
{
    const orte_profile_timeline_t *timeline = &profile->timeline;
    fprintf(json, "{\"columns\": %d, \"column_seconds\": %.9f, \"ranks_per_row\": %d, \"rows\": [",
            timeline->column_count, orte_profile_seconds(UINT64_C(1) << timeline->shift), timeline->ranks_per_row);
    for (int row = 0; row < timeline->row_count; row++) {
        start_element(json, row == 0);
        fputc('{', json);
        bool is_first = true;
        for (int layer = 0; layer < ORTE_PROFILE_LAYERS; layer++)
            write_layer(json, &timeline->cells[row * timeline->column_count], timeline->column_count, layer, &is_first);
        fputc('}', json);
    }
    fputs("]}", json);
}

static void write_sizes(FILE *json, const orte_profile_t *profile)
{
    bool is_first = true;
    for (int bits = 0; bits < ORTE_PROFILE_SIZE_CLASSES; bits++) {
        uint64_t messages = profile->messages_by_size[bits];
        if (!messages)
            continue;
        uint64_t smallest = bits ? UINT64_C(1) << (bits - 1) : 0;
        start_element(json, is_first);
        fprintf(json, "{\"from_bytes\": %" PRIu64 ", \"messages\": %" PRIu64 "}", smallest, messages);
        is_first = false;
    }
}

void orte_profile_write_json(FILE *json, const orte_profile_t *profile)
{
    fprintf(json, "{\"format\": \"opaline-profile\", \"version\": %d, \"program\": ", FORMAT_VERSION);
    orte_profile_write_string(json, orte_diag_launcher->command->items[0]);
    write_command(json);
    write_date(json, profile);
    fputs(",\n \"findings\": [", json);
    write_findings(json, profile);
    fputs("],\n \"pairs\": [", json);
    write_pairs(json, profile);
    fputs("],\n \"ranks\": [", json);
    write_ranks(json, profile);
    fputs("],\n \"sites\": [", json);
    write_sites(json, profile);
    fputs("],\n \"sizes\": [", json);
    write_sizes(json, profile);
    fputs("],\n \"timeline\": ", json);
    write_timeline(json, profile);
    fputs("}\n", json);
}
