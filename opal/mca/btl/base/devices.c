/* What the transports that drive adapters have in common. */
#include "opal/mca/btl/base/base.h"

#include "opal/rcache/rcache.h"
#include "opal/util/report.h"

#include <inttypes.h>
#include <stdio.h>

static size_t greatest_common_divisor(size_t a, size_t b)
{
    return b ? greatest_common_divisor(b, a % b) : a;
}

/*
 * The ranks of one socket are either consecutive or `sockets` apart. Plain turns would give the latter only some of the
 * devices if the two numbers have a common divisor, so the turns then move on by one after each full period.
 */
size_t opal_btl_device_turn(size_t near, size_t sockets)
{
    opal_assert(near > 0 && sockets > 0);
    size_t node_rank = (size_t)opal_self.node_rank();
    size_t divisor = greatest_common_divisor(near, sockets);
    size_t period = near / divisor * sockets;
    return (node_rank + node_rank / period % divisor) % near;
}

static void append_counters(char *text, size_t size, const mca_counter_t *pvars)
{
    for (const mca_counter_t *pvar = pvars; pvar->name; pvar++) {
        size_t used = strlen(text);
        snprintf(text + used, size - used, " %s=%" PRIu64, pvar->name, pvar->read(pvar->argument));
    }
}

void opal_btl_show_statistics(const char *label, const opal_btl_module_t *module, const mca_counter_t *pvars)
{
    char text[OPAL_MESSAGE_MAX / 2] = "";
    append_counters(text, sizeof text, pvars);
    append_counters(text, sizeof text, opal_rcache_pvars);
    opal_notice("rank %u: %s=%s%s hook=%s", opal_name_rank(opal_self.name), label, module->device, text,
                opal_rcache_hook());
}
