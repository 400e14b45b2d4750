/* Programs that test the parts which need no library, so that they run wherever there is a cross compiler. */
#ifndef TEST_PROGRAMS_BARE_BARE_H
#define TEST_PROGRAMS_BARE_BARE_H

#include "opal/util/base.h"

#include <assert.h>

static inline size_t draw_below(size_t bound)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % bound;
}

static inline void draw_bytes(void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        ((unsigned char *)bytes)[i] = (unsigned char)draw_below(256);
}

#endif
