/*
 * Recycled buffers, for all but short payloads between two processes that both send them.
 *
 * A core writes fastest to cache lines that it has just read, since they are in its own cache. In a ring's data area
 * that never happens: the writer always overwrites what the other core read last. So such a payload travels in a buffer
 * that changes owner with the message, and whoever reads it keeps it for a payload of its own.
 *
 * Each of the two fast boxes has SM_RECYCLED_BUFFERS behind it, which its writer owns at the start. A buffer is owned
 * by exactly one side, or is in flight. None is ever given back empty: a process that has none uses its data area.
 */
#ifndef OPAL_MCA_BTL_SM_RECYCLED_H
#define OPAL_MCA_BTL_SM_RECYCLED_H

#include "opal/util/assert.h"

enum {
    SM_RECYCLED_BUFFERS = 8,
    SM_RECYCLED_MIN = 512,
    SM_RECYCLED_MAX = 64 << 10, /* This is the longest payload of all. */
    SM_RECYCLED_MISSES = 16,    /* See sm_recycled_take. */
};

/* One side's view of a pair's buffers. It numbers those behind its own fast box first. All zeros means none. */
typedef struct {
    char *blocks[2]; /* Behind the fast box that this side writes, and behind the one that it reads. */
    unsigned count, misses;
    bool has_stopped; /* This side only reads buffers now. */
    struct {
        unsigned number;
        uint32_t cached;              /* How many bytes this side has read. The rest may be in the peer's cache. */
    } owned[2 * SM_RECYCLED_BUFFERS]; /* The latest to arrive is last. */
} sm_recycled_t;

static inline char *sm_recycled_at(const sm_recycled_t *buffers, unsigned number)
{
    return buffers->blocks[number / SM_RECYCLED_BUFFERS] + (size_t)(number % SM_RECYCLED_BUFFERS) * SM_RECYCLED_MAX;
}

/* Converts a buffer's number from one side's numbering to the other's. */
static inline unsigned sm_recycled_mirror(unsigned number)
{
    return (number + SM_RECYCLED_BUFFERS) % (2 * SM_RECYCLED_BUFFERS);
}

static inline void sm_recycled_keep(sm_recycled_t *buffers, unsigned number, size_t cached)
{
    if (OPAL_UNLIKELY(buffers->has_stopped))
        return;
    opal_assert(buffers->count < OPAL_COUNT_OF(buffers->owned));
    buffers->owned[buffers->count].number = number;
    buffers->owned[buffers->count].cached = (uint32_t)cached;
    buffers->count++;
}

static inline void sm_recycled_start(sm_recycled_t *buffers, char *behind_written, char *behind_read)
{
    *buffers = (sm_recycled_t){.blocks = {behind_written, behind_read}};
    for (unsigned number = 0; number < SM_RECYCLED_BUFFERS; number++)
        sm_recycled_keep(buffers, number, SM_RECYCLED_MAX);
}

/* For when one of the two fast boxes is about to go. Buffers that are in flight to this side can still be read. */
static inline void sm_recycled_stop_sending(sm_recycled_t *buffers)
{
    buffers->count = 0;
    buffers->has_stopped = true;
}

/*
 * Takes the latest buffer of which this side has read at least `length` bytes. If there is none, it mostly fails. But
 * after every SM_RECYCLED_MISSES misses it takes the oldest, or the buffers could never come to serve longer payloads.
 */
static inline bool sm_recycled_take(sm_recycled_t *buffers, size_t length, unsigned *number)
{
    if (!buffers->count)
        return false;

    unsigned end = buffers->count;
    while (end && buffers->owned[end - 1].cached < length)
        end--;
    if (!end) {
        buffers->misses++;
        if (buffers->misses % SM_RECYCLED_MISSES)
            return false;
    }

    unsigned at = end ? end - 1 : 0;
    *number = buffers->owned[at].number;
    buffers->count--;
    for (; at < buffers->count; at++)
        buffers->owned[at] = buffers->owned[at + 1];
    return true;
}

#endif
