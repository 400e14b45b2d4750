#include "ompi/mca/pml/ob1/chooser.h"

#include <float.h>

enum {
    TRIAL = 4, /* transfers in a row for each way; the first only warms the caches */
    PERIOD = 1024,
    EARLY_TRIAL = 64, /* the first trial also pays for touching the ring's pages */
};

int ob1_size_class(size_t bytes)
{
    return (bytes > 64 * OPAL_KIB) + (bytes > 256 * OPAL_KIB) + (bytes > OPAL_MIB);
}

/* The median; with fewer than three, the lowest; with none, more than any. */
static float typical(const float costs[3])
{
    float low = OPAL_MIN(costs[0], costs[1]), high = OPAL_MAX(costs[0], costs[1]);
    return costs[2] > 0 ? OPAL_MAX(low, OPAL_MIN(high, costs[2])) : low > 0 ? low : high > 0 ? high : FLT_MAX;
}

/* A way that gets slower loses its place at once. One that gets faster has to wait for the next trial. */
ob1_way_t ob1_choose(ob1_chooser_t *chooser)
{
    uint32_t number = chooser->transfers++, phase = number % (number < 2 * EARLY_TRIAL ? EARLY_TRIAL : PERIOD);
    if (phase < OB1_WAYS * TRIAL)
        return (ob1_way_t)(phase / TRIAL);
    int best = OB1_WAY_PACKETS;
    for (int way = 1; way < OB1_WAYS; way++)
        if (typical(chooser->costs[way]) < typical(chooser->costs[best]))
            best = way;
    return (ob1_way_t)best;
}

void ob1_chooser_learn(ob1_chooser_t *chooser, ob1_way_t way, size_t bytes, uint64_t nanoseconds)
{
    float *costs = chooser->costs[way];
    costs[2] = costs[1];
    costs[1] = costs[0];
    costs[0] = (float)(nanoseconds + 1) / (float)bytes;
}
