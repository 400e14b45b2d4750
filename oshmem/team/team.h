/* Teams and contexts. A handle of either is an index, so a stale or wild one is an error and never a crash. */
#ifndef OSHMEM_TEAM_TEAM_H
#define OSHMEM_TEAM_TEAM_H

#include "oshmem/oshmem.h"

enum { OSHMEM_TEAMS_MAX = 1 << 16, OSHMEM_CONTEXTS_MAX = 1 << 16 };

typedef struct {
    ompi_comm_t *comm; /* NULL in a free place */
    shmem_team_config_t config;
} oshmem_team_t;
OSHMEM_HIDDEN extern oshmem_team_t oshmem_teams[OSHMEM_TEAMS_MAX];

OPAL_COLD _Noreturn void oshmem_fail_team(shmem_team_t team, const oshmem_call_t *call);

static inline oshmem_team_t *oshmem_team(shmem_team_t team, const oshmem_call_t *call)
{
    if (OPAL_UNLIKELY((uintptr_t)team >= OSHMEM_TEAMS_MAX || !oshmem_teams[(uintptr_t)team].comm || !oshmem.n_pes))
        oshmem_fail_team(team, call);
    return &oshmem_teams[(uintptr_t)team];
}

static inline ompi_comm_t *oshmem_world(void)
{
    return oshmem_teams[(uintptr_t)SHMEM_TEAM_WORLD].comm;
}

/* The number in the world of a team's PE. */
int oshmem_team_member(shmem_team_t team, int pe, const oshmem_call_t *call);

void oshmem_teams_start(int n_pes);
void oshmem_teams_add_shared(bool (*is_member)(int pe));
void oshmem_teams_stop(void);

/* The defaults, with the members that the mask names. */
shmem_team_config_t oshmem_team_config(const shmem_team_config_t *config, long mask, const oshmem_call_t *call);
int oshmem_team_get_config(shmem_team_t team, long mask, shmem_team_config_t *config, const oshmem_call_t *call);
int oshmem_team_translate_pe(shmem_team_t from, int pe, shmem_team_t to, const oshmem_call_t *call);
int oshmem_team_split_strided(shmem_team_t parent, int start, int stride, int size, shmem_team_config_t config,
                              shmem_team_t *team, const oshmem_call_t *call);
int oshmem_team_split_2d(shmem_team_t parent, int xrange, shmem_team_config_t x_config, shmem_team_t *x_team,
                         shmem_team_config_t y_config, shmem_team_t *y_team, const oshmem_call_t *call);
void oshmem_team_destroy(shmem_team_t team, const oshmem_call_t *call);

/* A team of some PEs of the world, made with no word among them: each knows `key`. Invalid if there is no room. */
shmem_team_t oshmem_team_by_key(int start, int stride, int size, uint64_t key);

/* The team that stands for an active set of the deprecated collectives. */
shmem_team_t oshmem_active_set(int start, int log_stride, int size, const long *pSync, const oshmem_call_t *call);
void oshmem_active_sets_stop(void);

/* A context only numbers PEs. All contexts share one stream of accesses, which is safe for threads. */
typedef struct {
    int first, stride;
    int evenly_spaced; /* the team's size if `first` and `stride` describe it, or else 0 */
    int team;          /* 0 in a free place */
} oshmem_context_t;
OSHMEM_HIDDEN extern oshmem_context_t oshmem_contexts[OSHMEM_CONTEXTS_MAX];

void oshmem_contexts_start(void);
void oshmem_contexts_stop(void);
void oshmem_contexts_drop(shmem_team_t team);

int oshmem_context_create(shmem_team_t team, long options, shmem_ctx_t *ctx, const oshmem_call_t *call);
void oshmem_context_destroy(shmem_ctx_t ctx, const oshmem_call_t *call);
shmem_team_t oshmem_context_team(shmem_ctx_t ctx, const oshmem_call_t *call);

/* For calls that do nothing on SHMEM_CTX_INVALID. */
static inline bool oshmem_context_exists(shmem_ctx_t ctx, const oshmem_call_t *call)
{
    if (OPAL_LIKELY(ctx == SHMEM_CTX_DEFAULT && oshmem.n_pes))
        return true;
    return ctx != SHMEM_CTX_INVALID && oshmem_context_team(ctx, call);
}

/* The number in the world of a context's PE; or -1, and then oshmem_world_pe knows more. */
static OPAL_ALWAYS_INLINE int oshmem_world_pe_quickly(int pe, shmem_ctx_t ctx)
{
    if (OPAL_LIKELY(ctx == SHMEM_CTX_DEFAULT))
        return OPAL_LIKELY((unsigned)pe < (unsigned)oshmem.n_pes) ? pe : -1;
    if (OPAL_UNLIKELY((uintptr_t)ctx >= OSHMEM_CONTEXTS_MAX))
        return -1;
    const oshmem_context_t *context = &oshmem_contexts[(uintptr_t)ctx];
    return OPAL_LIKELY((unsigned)pe < (unsigned)context->evenly_spaced) ? context->first + pe * context->stride : -1;
}

static inline int oshmem_world_pe(int pe, shmem_ctx_t ctx, const oshmem_call_t *call)
{
    int found = oshmem_world_pe_quickly(pe, ctx);
    return OPAL_LIKELY(found >= 0) ? found : oshmem_team_member(oshmem_context_team(ctx, call), pe, call);
}

#endif
