#include "oshmem/access/atomic.h"

typedef union {
    uint32_t narrow[2];
    uint64_t wide[2];
} words_t;

static words_t words_of(uint64_t first, uint64_t second, size_t size)
{
    return size == 4 ? (words_t){.narrow = {(uint32_t)first, (uint32_t)second}} : (words_t){.wide = {first, second}};
}

static void update_remotely(void *fetch, oshmem_place_t place, words_t operands, oshmem_aim_t aim, bool wait,
                            const oshmem_call_t *call)
{
    static const uint8_t actions[] = {
        [OSHMEM_READ] = OPAL_RMA_READ, [OSHMEM_SET] = OPAL_RMA_REPLACE, [OSHMEM_COMPARE_SWAP] = OPAL_RMA_COMPARE_SWAP,
        [OSHMEM_ADD] = OPAL_OP_SUM,    [OSHMEM_AND] = OPAL_OP_BAND,     [OSHMEM_OR] = OPAL_OP_BOR,
        [OSHMEM_XOR] = OPAL_OP_BXOR};
    opal_rma_verb_t verb = {actions[aim.action], aim.size == 4 ? OPAL_U32 : OPAL_U64, aim.size, aim.fetches};
    oshmem_check(opal_rma_update(oshmem_target(place.region, aim.pe), place.offset, verb,
                                 aim.action == OSHMEM_READ ? NULL : &operands, aim.fetches ? fetch : NULL, wait),
                 call);
}

static OPAL_ALWAYS_INLINE void update(void *fetch, const void *dest, uint64_t operand, uint64_t comparand,
                                      oshmem_aim_t aim, bool wait, const oshmem_call_t *call, shmem_ctx_t ctx)
{
    oshmem_action_t action = aim.action;
    const char *what = action == OSHMEM_READ ? "source" : "dest";
    aim.pe = oshmem_world_pe(aim.pe, ctx, call);
    oshmem_place_t place = oshmem_locate(dest, aim.size, action != OSHMEM_READ, what, call);
    if ((uintptr_t)dest & (aim.size - 1U))
        oshmem_fail(call, "the address %p is not a multiple of %d, which an atomic operation needs", dest, aim.size);
    char *word = oshmem_mapped(place, aim.pe, call);
    if (!word) {
        update_remotely(fetch, place, words_of(operand, comparand, aim.size), aim, wait, call);
        return;
    }
    if (aim.size == 4)
        memcpy(fetch, &(uint32_t){oshmem_apply32(word, (uint32_t)operand, (uint32_t)comparand, action, aim.fetches)},
               4);
    else
        memcpy(fetch, &(uint64_t){oshmem_apply64(word, operand, comparand, action, aim.fetches)}, 8);
    if (action != OSHMEM_READ)
        oshmem_nudge_pe(aim.pe);
}

uint64_t oshmem_atomic_anywhere(const void *dest, uint64_t operand, uint64_t comparand, oshmem_aim_t aim,
                                const oshmem_call_t *call, shmem_ctx_t ctx)
{
    words_t old = {0};
    update(&old, dest, operand, comparand, aim, true, call, ctx);
    return aim.size == 4 ? old.narrow[0] : old.wide[0];
}

void oshmem_atomic_nbi(void *fetch, const void *dest, uint64_t operand, uint64_t comparand, int pe,
                       oshmem_action_t action, const oshmem_call_t *call, shmem_ctx_t ctx)
{
    OSHMEM_REQUIRE(fetch);
    update(fetch, dest, operand, comparand, (oshmem_aim_t){pe, action, call->size, true, 0}, false, call, ctx);
}
