/* A coll component that is built outside Opaline's tree: a broadcast that each rank relays to the next. */
#include "ompi/mca/coll/coll.h"
#include "opal/mca/base/mca.h"

#include <stdio.h>

static struct {
    size_t min_bytes;
    bool verbose;
} config;

static const mca_param_t params[] = {
    MCA_SIZE("min_bytes", &config.min_bytes, "0", .level = 5, .help = "Shorter broadcasts go to the next component"),
    MCA_BOOL("verbose", &config.verbose, "false", .level = 3, .help = "Have the root tell of each broadcast"),
    {0},
};

/* Every rank must give the same answer, so this goes only by what all of them know. */
static bool plan(ompi_schedule_t *schedule, const ompi_coll_t *call, void **state OPAL_UNUSED)
{
    if (call->kind != OMPI_BCAST || call->comm->remote_group || ompi_data_size(call->receive.data) < config.min_bytes)
        return false;
    int rank = schedule->team.rank, size = schedule->team.size, next = (rank + 1) % size;
    if (rank != call->root) {
        ompi_schedule_receive(schedule, call->receive.data, (rank + size - 1) % size);
        ompi_schedule_wait(schedule);
    } else if (config.verbose) {
        fprintf(stderr, "relay: %zu bytes along %d ranks\n", ompi_data_size(call->receive.data), size);
    }
    if (next != call->root)
        ompi_schedule_send(schedule, call->receive.data, next);
    return true;
}

static const ompi_coll_ops_t ops = {.plan = plan};

MCA_COMPONENT(coll, relay, .help = "A broadcast from each rank to the next", .priority = 35, .params = params,
              .ops = &ops);
