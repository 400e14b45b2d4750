/* A team is a communicator that the user of MPI never sees. */
#include "oshmem/team/team.h"

#include "orte/runtime/runtime.h"
#include "oshmem/access/order.h"
#include "oshmem/collective/collective.h"

enum { FIRST_OWN = 3 }; /* after the predefined handles */

oshmem_team_t oshmem_teams[OSHMEM_TEAMS_MAX];

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static size_t lowest_free, end; /* no place below the first is free, and none from the second on is used */

/* Some PEs of a parent, and the team that they become. */
typedef struct {
    int start, stride, size;
    shmem_team_config_t config;
    shmem_team_t *team;
} part_t;

void oshmem_fail_team(shmem_team_t team, const oshmem_call_t *call)
{
    oshmem_started(call);
    if (team == SHMEM_TEAM_INVALID)
        oshmem_fail(call, "the team is SHMEM_TEAM_INVALID, which a split gives to the PEs that it leaves out");
    oshmem_fail(call, "%p is not a team, or the team has been destroyed", (void *)team);
}

int oshmem_team_member(shmem_team_t team, int pe, const oshmem_call_t *call)
{
    const ompi_group_t *group = oshmem_team(team, call)->comm->group;
    if (pe < 0 || pe >= group->size)
        oshmem_fail(call, "PE %d is out of range: the %s has PEs 0 to %d", pe,
                    team == SHMEM_TEAM_WORLD ? "job" : "team", group->size - 1);
    return (int)opal_name_rank(ompi_group_name(group, pe));
}

/* Takes the group. */
static ompi_comm_t *comm_of(ompi_group_t *group)
{
    ompi_comm_t *comm = ompi_comm_new(group, NULL, false);
    ompi_group_release(group);
    return comm;
}

static uint64_t context_by_key(uint64_t key)
{
    return ompi_context_derive(opal_mix(orte_process.job_salt + oshmem.generation) + opal_mix(key));
}

static void predefine(shmem_team_t team, ompi_group_t *group)
{
    oshmem_teams[(uintptr_t)team].comm = ompi_comm_activate(comm_of(group), context_by_key((uintptr_t)team));
}

void oshmem_teams_start(int n_pes)
{
    lowest_free = end = FIRST_OWN;
    predefine(SHMEM_TEAM_WORLD, ompi_group_of_range(opal_name(opal_name_job(opal_self.name), 0), 1, n_pes));
}

void oshmem_teams_add_shared(bool (*is_member)(int pe))
{
    const ompi_group_t *world = oshmem_world()->group;
    opal_name_t *names = opal_alloc((size_t)world->size, sizeof *names);
    int size = 0;
    for (int pe = 0; pe < world->size; pe++)
        if (is_member(pe))
            names[size++] = ompi_group_name(world, pe);
    predefine(SHMEM_TEAM_SHARED, ompi_group_of_names(names, size));
}

static void drop(shmem_team_t team)
{
    oshmem_team_t *place = &oshmem_teams[(uintptr_t)team];
    ompi_comm_t *comm = place->comm;
    if (!comm)
        return;
    pthread_mutex_lock(&mutex);
    *place = (oshmem_team_t){0};
    lowest_free = OPAL_MIN(lowest_free, (uintptr_t)team);
    pthread_mutex_unlock(&mutex);
    ompi_set_kind(comm, OMPI_KIND_NONE);
    ompi_comm_release(comm);
}

void oshmem_teams_stop(void)
{
    for (uintptr_t team = 0; team < end; team++)
        drop((shmem_team_t)team);
}

/* The team's communicator is not yet active. */
static shmem_team_t add(const ompi_group_t *parent, const part_t *part)
{
    pthread_mutex_lock(&mutex);
    while (lowest_free < OSHMEM_TEAMS_MAX && oshmem_teams[lowest_free].comm)
        lowest_free++;
    uintptr_t team = lowest_free < OSHMEM_TEAMS_MAX ? lowest_free : 0;
    if (team) {
        opal_name_t *names = opal_alloc((size_t)part->size, sizeof *names);
        for (int i = 0; i < part->size; i++)
            names[i] = ompi_group_name(parent, part->start + i * part->stride);
        oshmem_teams[team] = (oshmem_team_t){comm_of(ompi_group_of_names(names, part->size)), part->config};
        end = OPAL_MAX(end, team + 1);
    }
    pthread_mutex_unlock(&mutex);
    return (shmem_team_t)team;
}

shmem_team_t oshmem_team_by_key(int start, int stride, int size, uint64_t key)
{
    shmem_team_t team = add(oshmem_world()->group, &(part_t){.start = start, .stride = stride, .size = size});
    if (team)
        ompi_comm_activate(oshmem_teams[(uintptr_t)team].comm, context_by_key(key));
    return team;
}

static bool has_member(const part_t *part, int pe)
{
    int distance = pe - part->start;
    return distance % part->stride == 0 && distance / part->stride >= 0 && distance / part->stride < part->size;
}

/* All PEs get their teams, or none does. Teams that share no PE share a context id. */
static int split(ompi_comm_t *parent, const part_t *parts, int count, const oshmem_call_t *call)
{
    uint64_t words[3] = {0}, *failed = &words[count];
    for (int i = 0; i < count; i++) {
        words[i] = parent->rank == 0 ? ompi_context_issue(-1) : 0;
        if (has_member(&parts[i], parent->rank))
            *failed |= (*parts[i].team = add(parent->group, &parts[i])) == SHMEM_TEAM_INVALID;
    }
    oshmem_agree(parent, words, count + 1, MPI_BOR, call);
    for (int i = 0; i < count; i++) {
        if (*parts[i].team)
            ompi_comm_activate(oshmem_teams[(uintptr_t)*parts[i].team].comm, words[i]);
        if (*parts[i].team && *failed) {
            drop(*parts[i].team);
            *parts[i].team = SHMEM_TEAM_INVALID;
        }
    }
    return (int)*failed;
}

int oshmem_team_split_strided(shmem_team_t parent, int start, int stride, int size, shmem_team_config_t config,
                              shmem_team_t *team, const oshmem_call_t *call)
{
    *team = SHMEM_TEAM_INVALID;
    if (parent == SHMEM_TEAM_INVALID)
        return 1;
    ompi_comm_t *comm = oshmem_team(parent, call)->comm;
    int64_t last = start + stride * ((int64_t)size - 1);
    if (size < 1 || start < 0 || start >= comm->size || last < 0 || last >= comm->size || (!stride && size > 1))
        return 1;
    return split(comm, &(part_t){start, size > 1 ? stride : 1, size, config, team}, 1, call);
}

int oshmem_team_split_2d(shmem_team_t parent, int xrange, shmem_team_config_t x_config, shmem_team_t *x_team,
                         shmem_team_config_t y_config, shmem_team_t *y_team, const oshmem_call_t *call)
{
    *x_team = *y_team = SHMEM_TEAM_INVALID;
    if (parent == SHMEM_TEAM_INVALID || xrange < 1)
        return 1;
    ompi_comm_t *comm = oshmem_team(parent, call)->comm;
    int width = OPAL_MIN(xrange, comm->size), x = comm->rank % width, row = comm->rank - x;
    part_t parts[] = {{row, 1, OPAL_MIN(width, comm->size - row), x_config, x_team},
                      {x, width, (comm->size - x + width - 1) / width, y_config, y_team}};
    return split(comm, parts, 2, call);
}

void oshmem_team_destroy(shmem_team_t team, const oshmem_call_t *call)
{
    if (team == SHMEM_TEAM_INVALID)
        return;
    oshmem_team(team, call);
    if ((uintptr_t)team < FIRST_OWN)
        oshmem_fail(call, "the team is predefined, and cannot be destroyed");
    oshmem_quiet(call);
    oshmem_contexts_drop(team);
    drop(team);
}

shmem_team_config_t oshmem_team_config(const shmem_team_config_t *config, long mask, const oshmem_call_t *call)
{
    if (!(mask & SHMEM_TEAM_NUM_CONTEXTS))
        return (shmem_team_config_t){0};
    OSHMEM_REQUIRE(config);
    return *config;
}

int oshmem_team_get_config(shmem_team_t team, long mask, shmem_team_config_t *config, const oshmem_call_t *call)
{
    if (team == SHMEM_TEAM_INVALID)
        return 1;
    const oshmem_team_t *found = oshmem_team(team, call);
    if (mask & SHMEM_TEAM_NUM_CONTEXTS) {
        OSHMEM_REQUIRE(config);
        config->num_contexts = found->config.num_contexts;
    }
    return 0;
}

int oshmem_team_translate_pe(shmem_team_t from, int pe, shmem_team_t to, const oshmem_call_t *call)
{
    if (from == SHMEM_TEAM_INVALID || to == SHMEM_TEAM_INVALID)
        return -1;
    ompi_group_t *source = oshmem_team(from, call)->comm->group, *dest = oshmem_team(to, call)->comm->group;
    int found = pe >= 0 && pe < source->size ? ompi_group_find(dest, ompi_group_name(source, pe)) : MPI_UNDEFINED;
    return found == MPI_UNDEFINED ? -1 : found;
}
