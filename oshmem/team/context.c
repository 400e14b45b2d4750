#include "oshmem/team/team.h"

#include "oshmem/access/order.h"

oshmem_context_t oshmem_contexts[OSHMEM_CONTEXTS_MAX];

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static size_t lowest_free, end; /* no place below the first is free, and none from the second on is used */

static shmem_ctx_t add(shmem_team_t team)
{
    const ompi_group_t *group = oshmem_teams[(uintptr_t)team].comm->group;
    pthread_mutex_lock(&mutex);
    while (lowest_free < OSHMEM_CONTEXTS_MAX && oshmem_contexts[lowest_free].team)
        lowest_free++;
    uintptr_t ctx = lowest_free < OSHMEM_CONTEXTS_MAX ? lowest_free : 0;
    if (ctx)
        oshmem_contexts[ctx] = (oshmem_context_t){(int)opal_name_rank(group->first), (int)group->stride,
                                                  group->names ? 0 : group->size, (int)(uintptr_t)team};
    end = OPAL_MAX(end, ctx + 1);
    pthread_mutex_unlock(&mutex);
    return (shmem_ctx_t)ctx;
}

static void drop_locked(size_t ctx)
{
    oshmem_contexts[ctx] = (oshmem_context_t){0};
    lowest_free = OPAL_MIN(lowest_free, ctx);
}

void oshmem_contexts_start(void)
{
    lowest_free = end = (uintptr_t)SHMEM_CTX_DEFAULT;
    add(SHMEM_TEAM_WORLD);
}

void oshmem_contexts_stop(void)
{
    memset(oshmem_contexts, 0, end * sizeof *oshmem_contexts);
}

void oshmem_contexts_drop(shmem_team_t team)
{
    pthread_mutex_lock(&mutex);
    for (size_t ctx = 0; ctx < end; ctx++)
        if (oshmem_contexts[ctx].team == (int)(uintptr_t)team)
            drop_locked(ctx);
    pthread_mutex_unlock(&mutex);
}

int oshmem_context_create(shmem_team_t team, long options, shmem_ctx_t *ctx, const oshmem_call_t *call)
{
    OSHMEM_REQUIRE(ctx);
    if (options & ~(SHMEM_CTX_SERIALIZED | SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE))
        oshmem_fail(call, "options is 0x%lx, which is not made of SHMEM_CTX_SERIALIZED, _PRIVATE and _NOSTORE",
                    options);
    *ctx = team != SHMEM_TEAM_INVALID && oshmem_team(team, call) ? add(team) : SHMEM_CTX_INVALID;
    return *ctx == SHMEM_CTX_INVALID;
}

void oshmem_context_destroy(shmem_ctx_t ctx, const oshmem_call_t *call)
{
    if (!oshmem_context_exists(ctx, call))
        return;
    if (ctx == SHMEM_CTX_DEFAULT)
        oshmem_fail(call, "SHMEM_CTX_DEFAULT cannot be destroyed");
    oshmem_quiet(call);
    pthread_mutex_lock(&mutex);
    drop_locked((uintptr_t)ctx);
    pthread_mutex_unlock(&mutex);
}

shmem_team_t oshmem_context_team(shmem_ctx_t ctx, const oshmem_call_t *call)
{
    oshmem_started(call);
    if (ctx == SHMEM_CTX_INVALID)
        oshmem_fail(call, "the context is SHMEM_CTX_INVALID");
    if ((uintptr_t)ctx >= OSHMEM_CONTEXTS_MAX || !oshmem_contexts[(uintptr_t)ctx].team)
        oshmem_fail(call, "%p is not a context, or the context or its team has been destroyed", (void *)ctx);
    return (shmem_team_t)(uintptr_t)oshmem_contexts[(uintptr_t)ctx].team;
}
