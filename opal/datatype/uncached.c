/* Packing with stores that bypass the cache, on processors that have them. */
#include "opal/datatype/layout.h"

#ifdef __SSE2__
#include <emmintrin.h>

enum { BOUNCE_BYTES = 4096 };

static void stream(char *to, const char *from, size_t length)
{
    size_t done = (uintptr_t)to % sizeof(__m128i) ? length : 0; /* a transport's payloads are aligned */
    memcpy(to, from, done);
    for (; done + OPAL_LINE <= length; done += OPAL_LINE)
        for (size_t at = done; at < done + OPAL_LINE; at += sizeof(__m128i))
            _mm_stream_si128((void *)(to + at), _mm_loadu_si128((const void *)(from + at)));
    memcpy(to + done, from + done, length - done);
}

void opal_pack_uncached(const opal_cursor_t *cursor, size_t offset, void *packed, size_t length)
{
    alignas(OPAL_LINE) char bounce[BOUNCE_BYTES];
    if (!cursor->layout)
        stream(packed, cursor->base + offset, length);
    for (size_t done = 0, part; cursor->layout && done < length; done += part) {
        part = OPAL_MIN(length - done, sizeof bounce);
        opal_cursor_transfer(cursor, offset + done, bounce, part, true);
        stream((char *)packed + done, bounce, part);
    }
    _mm_sfence(); /* such stores are not ordered by a release */
}
#else
void opal_pack_uncached(const opal_cursor_t *cursor, size_t offset, void *packed, size_t length)
{
    opal_pack(cursor, offset, packed, length);
}
#endif
