/* Adds up the ranks' reports. They are left as they are, since a later analysis may need some of them again. */
#include "orte/diagnostics/profile.h"

#include "opal/util/map.h"
#include "orte/diagnostics/text.h"
#include "orte/util/array.h"

typedef struct {
    orte_profile_t *profile;
    opal_map_t sites; /* by the hash of their text */
    opal_map_t
        callers; /* The values are their indices in their sites plus 1, by the hash of the site and the frames. */
    size_t pair_capacity;

    /* Of the rank whose lines are being added. */
    int rank;
    size_t first_pair;
    orte_profile_site_t *site; /* that of the last such line */
    bool is_inside;            /* The lines are about a call that was under way, so its peer may have come before. */
} merge_t;

/* `fields` is the rest of a line, with the function's name and the source location. */
static orte_profile_site_t *find_or_add_site(merge_t *merge, char *fields)
{
    uint64_t hash = opal_hash_string(fields ? fields : "");
    orte_profile_site_t *site = opal_map_get(&merge->sites, hash);
    if (site)
        return site;

    site = opal_alloc(1, sizeof *site);
    site->call = opal_strdup(orte_diag_take_field(&fields));
    site->location = opal_strdup(orte_diag_take_field(&fields));
    opal_map_put(&merge->sites, hash, site);

    orte_profile_t *profile = merge->profile;
    profile->sites = orte_array_make_room(profile->sites, profile->site_count, sizeof(orte_profile_site_t *));
    profile->sites[profile->site_count] = site;
    profile->site_count++;
    return site;
}

/* A rank has several lines for one site if the compiler has copied the call, or if the call was under way. */
static orte_profile_share_t *share_of(orte_profile_site_t *site, int rank)
{
    if (!site->share_count || site->shares[site->share_count - 1].rank != rank) {
        site->shares = orte_array_make_room(site->shares, site->share_count, sizeof *site->shares);
        site->shares[site->share_count] = (orte_profile_share_t){.rank = rank};
        site->share_count++;
    }
    return &site->shares[site->share_count - 1];
}

static void add_site(merge_t *merge, char *line)
{
    uint64_t calls = orte_diag_take_number(&line);
    uint64_t time = orte_diag_take_number(&line);
    uint64_t bytes = orte_diag_take_number(&line);
    uint64_t waited_time = orte_diag_take_number(&line);
    uint64_t computed_time = orte_diag_take_number(&line);

    orte_profile_site_t *site = find_or_add_site(merge, line);
    site->calls += calls;
    site->time += time;
    site->bytes += bytes;
    site->waited_time += waited_time;
    merge->site = site;

    orte_profile_share_t *share = share_of(site, merge->rank);
    share->time += time;
    share->computed_time += computed_time;
}

static void add_callers(merge_t *merge, char *line)
{
    orte_profile_site_t *site = merge->site;
    uint64_t time = orte_diag_take_number(&line);
    const char *frames = line ? line : "";
    uint64_t hash = opal_hash_string(frames) ^ opal_mix((uintptr_t)site);

    uintptr_t number = (uintptr_t)opal_map_get(&merge->callers, hash);
    if (!number) {
        site->callers = orte_array_make_room(site->callers, site->caller_count, sizeof *site->callers);
        site->callers[site->caller_count] = (orte_profile_callers_t){.frames = opal_strdup(frames)};
        site->caller_count++;
        number = (uintptr_t)site->caller_count;
        opal_map_put(&merge->callers, hash, (void *)number);
    }
    site->callers[number - 1].time += time;
}

static orte_profile_pair_t *pair_of(merge_t *merge, int peer)
{
    orte_profile_t *profile = merge->profile;
    for (size_t i = merge->first_pair; merge->is_inside && i < profile->pair_count; i++)
        if (profile->pairs[i].peer == peer)
            return &profile->pairs[i];

    if (profile->pair_count == merge->pair_capacity) {
        merge->pair_capacity = 2 * merge->pair_capacity + 16;
        profile->pairs = opal_realloc(profile->pairs, merge->pair_capacity, sizeof *profile->pairs);
    }
    orte_profile_pair_t *pair = &profile->pairs[profile->pair_count];
    *pair = (orte_profile_pair_t){.rank = merge->rank, .peer = peer};
    profile->pair_count++;
    return pair;
}

static void add_peer(merge_t *merge, char *line)
{
    uint64_t peer = orte_diag_take_number(&line);
    if (peer >= (uint64_t)merge->profile->size)
        return;

    orte_profile_pair_t *pair = pair_of(merge, (int)peer);
    pair->messages += orte_diag_take_number(&line);
    pair->bytes += orte_diag_take_number(&line);
    uint64_t waited_time = orte_diag_take_number(&line);
    pair->waited_time += waited_time;
    if (pair->peer != pair->rank)
        merge->profile->ranks[peer].awaited_time += waited_time;
}

static void add_line(merge_t *merge, char *line)
{
    orte_profile_rank_t *rank = &merge->profile->ranks[merge->rank];
    const char *type = orte_diag_take_field(&line);
    if (!strcmp(type, "site")) {
        add_site(merge, line);
    } else if (!strcmp(type, "callers") && merge->site) {
        add_callers(merge, line);
    } else if (!strcmp(type, "inside")) {
        rank->inside = merge->site;
        merge->is_inside = true;
    } else if (!strcmp(type, "peer")) {
        add_peer(merge, line);
    } else if (!strcmp(type, "size")) {
        uint64_t bits = orte_diag_take_number(&line);
        merge->profile->messages_by_size[bits % ORTE_PROFILE_SIZE_CLASSES] += orte_diag_take_number(&line);
    } else if (!strcmp(type, "group")) {
        rank->groups = orte_array_make_room(rank->groups, rank->group_count, sizeof *rank->groups);
        rank->groups[rank->group_count] = (orte_awaited_t)orte_diag_take_number(&line);
        rank->group_count++;
    }
}

static void add_report(merge_t *merge, int rank)
{
    orte_profile_t *profile = merge->profile;
    const orte_profile_report_t *report = &profile->reports[rank];
    profile->reported_count++;
    profile->final_count += report->is_final;
    profile->start = OPAL_MIN(profile->start, report->start);
    profile->end = OPAL_MAX(profile->end, report->start + report->wall_time);
    profile->longest_wall_time = OPAL_MAX(profile->longest_wall_time, report->wall_time);

    /* One thread's call may last while another has paused the profiler. */
    profile->recorded_time += OPAL_MAX(report->wall_time - report->paused_time, report->mpi_time);
    profile->mpi_time += report->mpi_time;
    profile->overhead_time += report->overhead_time;

    merge->rank = rank;
    merge->first_pair = profile->pair_count;
    merge->site = NULL;
    merge->is_inside = false;
    for (size_t i = 0; i < report->lines.count; i++) {
        char *line = opal_strdup(report->lines.items[i]);
        add_line(merge, line);
        free(line);
    }
}

static void find_late_times(orte_profile_t *profile)
{
    uint64_t longest = 0;
    for (int rank = 0; rank < profile->size; rank++)
        longest = OPAL_MAX(longest, profile->reports[rank].collective_time);
    for (int rank = 0; rank < profile->size; rank++)
        profile->ranks[rank].late_time = longest - profile->reports[rank].collective_time;
}

static int compare_falling(uint64_t left, uint64_t right)
{
    return (left < right) - (left > right);
}

static int compare_sites(const void *left, const void *right)
{
    return compare_falling((*(orte_profile_site_t *const *)left)->time, (*(orte_profile_site_t *const *)right)->time);
}

static int compare_callers(const void *left, const void *right)
{
    return compare_falling(((const orte_profile_callers_t *)left)->time, ((const orte_profile_callers_t *)right)->time);
}

void orte_profile_merge(orte_profile_t *profile, const orte_profile_report_t *reports, int size)
{
    *profile = (orte_profile_t){.size = size, .reports = reports, .start = UINT64_MAX};
    profile->ranks = opal_alloc((size_t)size, sizeof *profile->ranks);

    merge_t merge = {.profile = profile};
    for (int rank = 0; rank < size; rank++)
        if (reports[rank].has_reported)
            add_report(&merge, rank);
    free(merge.sites.entries);
    free(merge.callers.entries);
    find_late_times(profile);

    if (profile->site_count)
        qsort(profile->sites, (size_t)profile->site_count, sizeof(orte_profile_site_t *), compare_sites);
    for (int i = 0; i < profile->site_count; i++) {
        orte_profile_site_t *site = profile->sites[i];
        if (site->caller_count)
            qsort(site->callers, (size_t)site->caller_count, sizeof *site->callers, compare_callers);
    }
}

static void free_site(orte_profile_site_t *site)
{
    for (int i = 0; i < site->caller_count; i++)
        free(site->callers[i].frames);
    free(site->callers);
    free(site->shares);
    free(site->call);
    free(site->location);
    free(site);
}

void orte_profile_free(orte_profile_t *profile)
{
    for (int i = 0; i < profile->finding_count; i++) {
        free(profile->findings[i].title);
        free(profile->findings[i].text);
        free(profile->findings[i].ranks);
    }
    for (int i = 0; i < profile->site_count; i++)
        free_site(profile->sites[i]);
    for (int rank = 0; rank < profile->size; rank++)
        free(profile->ranks[rank].groups);

    free(profile->timeline.cells);
    free(profile->sites);
    free(profile->pairs);
    free(profile->ranks);
}
