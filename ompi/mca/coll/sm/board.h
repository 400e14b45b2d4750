/*
 * A board is shared memory on which the ranks of one communicator meet. For each meeting, every rank writes what it
 * has to show, raises its flag, and waits for all the flags. So no rank is ever more than one meeting ahead, and what
 * was shown stays readable until the reader's next meeting.
 */
#ifndef OMPI_MCA_COLL_SM_BOARD_H
#define OMPI_MCA_COLL_SM_BOARD_H

#include "ompi/mca/coll/coll.h"

enum { BOARD_FLAGS = 8, BOARD_FLAG_BYTES = 48, BOARD_PANEL_BYTES = 64 << 10 };

/* Flags are used in turn, so that a writer can own the next one's line before anyone polls it. */
typedef struct {
    alignas(2 * OPAL_LINE) _Atomic uint64_t meeting;
    uint64_t total; /* the size of the whole call, as this rank sees it */
    char bytes[BOARD_FLAG_BYTES];
} board_flag_t;

typedef struct {
    int rank, size;
    uint64_t meeting; /* the latest */
    board_flag_t *flags;
    opal_bell_t *bell; /* starts the segment */
    char *panels;
    size_t bytes;
    opal_channel_t *channel;
    ompi_awaited_t awaited;
} board_t;

static inline board_flag_t *board_flag(const board_t *board, int rank, uint64_t meeting)
{
    return &board->flags[(size_t)rank * BOARD_FLAGS + meeting % BOARD_FLAGS];
}

static inline char *board_place(const board_t *board, int rank, uint64_t meeting, size_t size)
{
    if (size <= BOARD_FLAG_BYTES)
        return board_flag(board, rank, meeting)->bytes;
    return board->panels + (2 * (size_t)rank + meeting % 2) * BOARD_PANEL_BYTES;
}

/* Where to write `size` bytes for the next meeting; and where a rank wrote them for the latest. */
static inline char *board_to_show(const board_t *board, size_t size)
{
    return board_place(board, board->rank, board->meeting + 1, size);
}

static inline const char *board_shown(const board_t *board, int rank, size_t size)
{
    return board_place(board, rank, board->meeting, size);
}

/* Returns a rank whose `total` differs from ours, or -1. If there is one, every rank finds one. */
static OPAL_ALWAYS_INLINE int board_meet(board_t *board, uint64_t total)
{
    uint64_t meeting = ++board->meeting;
    board_flag_t *own = board_flag(board, board->rank, meeting);
    own->total = total;
    atomic_store_explicit(&own->meeting, meeting, memory_order_release); /* pairs with the acquire below */
    opal_bell_ring(board->bell);
    opal_prefetch_to_write(board_flag(board, board->rank, meeting + 2));
    int odd = -1;
    for (int rank = 0; rank < board->size; rank++) {
        const board_flag_t *flag = board_flag(board, rank, meeting);
        if (rank == board->rank)
            continue;
        board->awaited.peer = rank;
        OPAL_WAIT_FOR(OMPI_AWAITS_PEER, &board->awaited, board->channel, board->bell,
                      atomic_load_explicit(&flag->meeting, memory_order_acquire) == meeting);
        odd = OPAL_UNLIKELY(flag->total != total) ? rank : odd;
    }
    return odd;
}

/* Does the call and sets `*rc`, or returns false. */
bool board_run(board_t *board, const ompi_coll_t *call, int *rc);

#endif
