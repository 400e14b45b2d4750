#include "oshmem/access/atomic.h"

typedef union {
    uint32_t narrow[2];
    uint64_t wide[2];
} words_t;

static words_t words_of(uint64_t first, uint64_t second, size_t size)
{
    return size == 4 ? (words_t){.narrow = {(uint32_t)first, (uint32_t)second}} : (words_t){.wide = {first, second}};
}

static OPAL_ALWAYS_INLINE uint64_t apply(char *word, uint64_t operand, uint64_t comparand, oshmem_aim_t aim,
                                         int world_pe)
{
    uint64_t old = aim.size == 4 ? oshmem_apply32(word, (uint32_t)operand, (uint32_t)comparand, aim.action, aim.fetches)
                                 : oshmem_apply64(word, operand, comparand, aim.action, aim.fetches);
    if (aim.action != OSHMEM_READ)
        oshmem_nudge_pe(world_pe);
    return old;
}

static OPAL_ALWAYS_INLINE void deliver(void *fetch, uint64_t old, size_t size)
{
    if (size == 4)
        memcpy(fetch, &(uint32_t){(uint32_t)old}, 4);
    else
        memcpy(fetch, &old, 8);
}

static bool is_aligned(const void *dest, oshmem_aim_t aim)
{
    return !((uintptr_t)dest & (aim.size - 1U));
}

/* Checks everything. With `fetch` it does not wait, and without it returns the old value. */
static OPAL_NOINLINE uint64_t update(const void *dest, uint64_t operand, uint64_t comparand, oshmem_aim_t aim,
                                     const oshmem_call_t *call, shmem_ctx_t ctx, void *fetch)
{
    static const uint8_t actions[] = {
        [OSHMEM_READ] = OPAL_RMA_READ, [OSHMEM_SET] = OPAL_RMA_REPLACE, [OSHMEM_COMPARE_SWAP] = OPAL_RMA_COMPARE_SWAP,
        [OSHMEM_ADD] = OPAL_OP_SUM,    [OSHMEM_AND] = OPAL_OP_BAND,     [OSHMEM_OR] = OPAL_OP_BOR,
        [OSHMEM_XOR] = OPAL_OP_BXOR};
    bool reading = aim.action == OSHMEM_READ;
    int pe = oshmem_world_pe(aim.pe, ctx, call);
    oshmem_place_t place = oshmem_locate(dest, aim.size, !reading, reading ? "source" : "dest", call);
    if (!is_aligned(dest, aim))
        oshmem_fail(call, "the address %p is not a multiple of %d, which an atomic operation needs", dest, aim.size);
    words_t operands = words_of(operand, comparand, aim.size), old = {0};
    void *result = fetch ? fetch : &old;
    char *word = oshmem_mapped(place, pe, call);
    opal_rma_verb_t verb = {actions[aim.action], aim.size == 4 ? OPAL_U32 : OPAL_U64, aim.size, aim.fetches};
    if (word)
        deliver(result, apply(word, operand, comparand, aim, pe), aim.size);
    else
        oshmem_check(opal_rma_update(oshmem_target(place.region, pe), place.offset, verb, reading ? NULL : &operands,
                                     aim.fetches ? result : NULL, !fetch),
                     call);
    return aim.size == 4 ? old.narrow[0] : old.wide[0];
}

uint64_t oshmem_atomic_anywhere(const void *dest, uint64_t operand, uint64_t comparand, oshmem_aim_t aim,
                                const oshmem_call_t *call, shmem_ctx_t ctx)
{
    int world_pe = oshmem_world_pe_quickly(aim.pe, ctx);
    char *word = oshmem_direct(dest, aim.size, world_pe);
    if (OPAL_LIKELY(word && is_aligned(dest, aim)))
        return apply(word, operand, comparand, aim, world_pe);
    return update(dest, operand, comparand, aim, call, ctx, NULL);
}

void oshmem_atomic_nbi(void *fetch, const void *dest, uint64_t operand, uint64_t comparand, int pe,
                       oshmem_action_t action, const oshmem_call_t *call, shmem_ctx_t ctx)
{
    OSHMEM_REQUIRE(fetch);
    oshmem_aim_t aim = {pe, action, call->size, true, 0};
    int world_pe = oshmem_world_pe_quickly(pe, ctx);
    char *word = oshmem_direct(dest, aim.size, world_pe);
    if (OPAL_LIKELY(word && is_aligned(dest, aim)))
        deliver(fetch, apply(word, operand, comparand, aim, world_pe), aim.size);
    else
        update(dest, operand, comparand, aim, call, ctx, fetch);
}
