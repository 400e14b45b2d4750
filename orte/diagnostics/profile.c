/*
 * Merges the ranks' profiles. A rank that finalizes several sessions in turn sends its profile each time, and the later
 * replaces the earlier. So the lines are only kept as they arrive, and are added up at the end.
 */
#include "orte/diagnostics/profile.h"

#include "opal/util/map.h"
#include "opal/util/report.h"
#include "orte/diagnostics/launcher.h"
#include "orte/diagnostics/text.h"

#include <inttypes.h>

static orte_profile_t profile;
static opal_strings_t *lines; /* by rank; the sites point into them */
static opal_map_t sites_by_hash;
static size_t pair_capacity;

void orte_diag_profile_take(int rank, const char *type, char *line)
{
    if (!profile.ranks) {
        profile.size = orte_diag_launcher->size();
        profile.ranks = opal_alloc((size_t)profile.size, sizeof *profile.ranks);
        lines = opal_alloc((size_t)profile.size, sizeof *lines);
    }
    if (strcmp(type, "profile") != 0) {
        opal_strings_take(&lines[rank], opal_format("%s\t%s", type, line ? line : ""));
        return;
    }

    opal_strings_free(&lines[rank]);
    orte_profile_rank_t *times = &profile.ranks[rank];
    times->has_reported = true;
    times->wall_time = orte_diag_take_number(&line);
    times->mpi_time = orte_diag_take_number(&line);
    times->collective_time = orte_diag_take_number(&line);
}

/* `fields` is the rest of a line, with the function's name and the source location. */
static orte_profile_site_t *find_or_add_site(char *fields)
{
    uint64_t hash = opal_hash_string(fields ? fields : "");
    orte_profile_site_t *site = opal_map_get(&sites_by_hash, hash);
    if (site)
        return site;

    site = opal_alloc(1, sizeof *site);
    site->call = orte_diag_take_field(&fields);
    site->location = orte_diag_take_field(&fields);
    opal_map_put(&sites_by_hash, hash, site);
    profile.sites = opal_realloc(profile.sites, profile.site_count + 1, sizeof(orte_profile_site_t *));
    profile.sites[profile.site_count] = site;
    profile.site_count++;
    return site;
}

static void add_site(char *line)
{
    uint64_t calls = orte_diag_take_number(&line);
    uint64_t time = orte_diag_take_number(&line);
    uint64_t bytes = orte_diag_take_number(&line);

    orte_profile_site_t *site = find_or_add_site(line);
    site->calls += calls;
    site->time += time;
    site->bytes += bytes;
}

static void add_pair(int rank, char *line)
{
    uint64_t peer = orte_diag_take_number(&line);
    if (peer >= (uint64_t)profile.size)
        return;
    orte_profile_pair_t pair = {.rank = rank, .peer = (int)peer};
    pair.messages = orte_diag_take_number(&line);
    pair.bytes = orte_diag_take_number(&line);
    pair.waited_time = orte_diag_take_number(&line);

    if (profile.pair_count == pair_capacity) {
        pair_capacity = 2 * pair_capacity + 16;
        profile.pairs = opal_realloc(profile.pairs, pair_capacity, sizeof *profile.pairs);
    }
    profile.pairs[profile.pair_count] = pair;
    profile.pair_count++;
    if (pair.peer != rank)
        profile.ranks[peer].awaited_time += pair.waited_time;
}

static void add_line(int rank, char *line)
{
    const char *type = orte_diag_take_field(&line);
    if (!strcmp(type, "site")) {
        add_site(line);
    } else if (!strcmp(type, "peer")) {
        add_pair(rank, line);
    } else {
        uint64_t bits = orte_diag_take_number(&line);
        profile.messages_by_size[bits % ORTE_PROFILE_SIZE_CLASSES] += orte_diag_take_number(&line);
    }
}

/* The last rank to reach a collective spends least time in it, since the others spend their extra time waiting for it.
 */
static void find_late_times(void)
{
    uint64_t longest = 0;
    for (int rank = 0; rank < profile.size; rank++)
        longest = OPAL_MAX(longest, profile.ranks[rank].collective_time);
    for (int rank = 0; rank < profile.size; rank++)
        if (profile.ranks[rank].has_reported)
            profile.ranks[rank].late_time = longest - profile.ranks[rank].collective_time;
}

static int by_falling_time(const void *left, const void *right)
{
    const orte_profile_site_t *a = *(orte_profile_site_t *const *)left;
    const orte_profile_site_t *b = *(orte_profile_site_t *const *)right;
    if (a->time == b->time)
        return 0;
    return a->time > b->time ? -1 : 1;
}

static void print_times(FILE *out)
{
    uint64_t wall_time = 1; /* It is a divisor. */
    uint64_t mpi_time = 0;
    uint64_t longest = 0;
    int reported = 0;
    for (const orte_profile_rank_t *rank = profile.ranks; rank < profile.ranks + profile.size; rank++) {
        wall_time += rank->wall_time;
        mpi_time += rank->mpi_time;
        longest = OPAL_MAX(longest, rank->wall_time);
        if (rank->has_reported)
            reported++;
    }

    orte_diag_say(out, "profile of %d of %d ranks: %.3f s, %.1f%% of it in MPI\n", reported, profile.size,
                  orte_profile_seconds(longest), 100.0 * (double)mpi_time / (double)wall_time);
    if (profile.site_count) {
        const orte_profile_site_t *site = profile.sites[0];
        fprintf(out, "  most time:    %s at %s (%.1f%% of the run)\n", site->call, site->location,
                100.0 * (double)site->time / (double)wall_time);
    }
}

static void print_traffic(FILE *out)
{
    uint64_t messages = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < profile.pair_count; i++) {
        messages += profile.pairs[i].messages;
        bytes += profile.pairs[i].bytes;
    }
    fprintf(out, "  messages:     %" PRIu64 ", of %" PRIu64 " bytes in all\n", messages, bytes);
}

static void print_most_awaited(FILE *out)
{
    int most_awaited = 0;
    uint64_t longest = 0;
    for (int rank = 0; rank < profile.size; rank++) {
        uint64_t time = profile.ranks[rank].awaited_time + profile.ranks[rank].late_time;
        if (time > longest) {
            most_awaited = rank;
            longest = time;
        }
    }
    fprintf(out, "  most awaited: rank %d (%.3f s)\n", most_awaited, orte_profile_seconds(longest));
}

static void print_summary(const char *directory)
{
    orte_diag_text_t text;
    FILE *out = orte_diag_text_open(&text);
    print_times(out);
    print_traffic(out);
    print_most_awaited(out);
    fprintf(out, "  report:       %s/report.html\n", directory);
    orte_diag_text_print(&text);
}

int orte_diag_profile_finish(const char *directory)
{
    if (!profile.ranks)
        return opal_fail("no rank got as far as MPI_Finalize, so there is no profile");

    profile.program = orte_diag_launcher->command->items[0];
    for (int rank = 0; rank < profile.size; rank++)
        for (size_t i = 0; i < lines[rank].count; i++)
            add_line(rank, lines[rank].items[i]);
    find_late_times();
    if (profile.site_count)
        qsort(profile.sites, profile.site_count, sizeof(orte_profile_site_t *), by_falling_time);

    if (orte_diag_profile_save(&profile, directory) != OPAL_SUCCESS)
        return OPAL_ERROR;
    print_summary(directory);
    return OPAL_SUCCESS;
}
