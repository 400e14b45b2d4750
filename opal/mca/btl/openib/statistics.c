/* What btl_openib_statistics prints. */
#include "opal/mca/btl/openib/openib.h"

#include "opal/util/report.h"

#include <inttypes.h>
#include <stdio.h>

static uint64_t total(openib_counter_t counter)
{
    uint64_t sum = 0;
    for (int i = 0; i < OPAL_CHANNELS; i++) {
        opal_lock(&opal_channels[i].lock);
        sum += openib_lanes[i] ? openib_lanes[i]->counters[counter] : 0;
        opal_unlock(&opal_channels[i].lock);
    }
    return sum;
}

void openib_show_statistics(void)
{
    const struct {
        const char *name;
        uint64_t value;
    } figures[] = {
        {"packets", total(OPENIB_PACKETS)},
        {"inline", total(OPENIB_INLINE_PACKETS)},
        {"packet_bytes", total(OPENIB_PACKET_BYTES)},
        {"stalls", total(OPENIB_STALLS)},
        {"rdma_read", total(OPENIB_READ_BYTES)},
        {"rdma_written", total(OPENIB_WRITTEN_BYTES)},
        {"atomics", total(OPENIB_ATOMICS)},
        {"hits", opal_rcache_counters.hits},
        {"misses", opal_rcache_counters.misses},
        {"invalidations", opal_rcache_counters.invalidations},
        {"evictions", opal_rcache_counters.evictions},
        {"refusals", opal_rcache_counters.refusals},
    };
    char text[OPAL_COUNT_OF(figures) * 40];
    size_t at = 0;
    for (size_t i = 0; i < OPAL_COUNT_OF(figures); i++)
        at += (size_t)snprintf(text + at, sizeof text - at, " %s=%" PRIu64, figures[i].name, figures[i].value);
    opal_notice("rank %u: port=%s%s hook=%s", opal_name_rank(opal_self.name), openib_port.name, text,
                opal_rcache_hook());
}
