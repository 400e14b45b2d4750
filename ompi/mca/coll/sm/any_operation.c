/*
 * Short allreduces that reduce.c cannot do: those with a user's operation, or with a type that has gaps, as the pairs
 * of MPI_MAXLOC do. The algorithm is an allgather of the packed inputs, after which each rank combines them all.
 *
 * A user's operation must not run in a poll, so the combining is no step of a coll_sm_operation_t. A call that runs at
 * once does it on the caller's thread, and a schedule has steps for it.
 *
 * Restrictions: the call is blocking, the ranks are few, and the data fits in a flag.
 * Cost: one round, and p - 1 applications of the operation.
 */
#include "ompi/mca/coll/sm/operation.h"

#include "ompi/datatype/device.h"

enum { SCRATCH_BYTES = 1024 };

bool coll_sm_suits_any_operation(const ompi_coll_t *call, int size)
{
    if (call->kind != OMPI_ALLREDUCE || size > coll_sm_config.flat_ranks)
        return false;
    size_t bytes = ompi_data_size(call->send.data);
    return bytes > 0 && bytes <= COLL_SM_INLINE_MAX;
}

void coll_sm_plan_any_operation(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    ompi_blocks_t inputs = ompi_schedule_block_for_each_rank(schedule, call->send.data);
    ompi_coll_t allgather = {.kind = OMPI_ALLGATHER, .comm = call->comm, .send = call->send, .receive = inputs};
    ompi_coll_plan(schedule, &allgather);
    ompi_schedule_wait(schedule);
    ompi_schedule_reduce_blocks(schedule, &inputs, call->receive.data);
}

/* The round is just that of exchange.c's allgather, so another rank may do the call by the plan above. */
bool coll_sm_run_any_operation(coll_sm_t *sm, const ompi_coll_t *call, int *rc)
{
    ompi_data_t own = call->send.data;
    alignas(max_align_t) char scratch[SCRATCH_BYTES];
    int64_t distance;
    if (ompi_room_for_items(sm->size * own.count, own.type, &distance) > sizeof scratch)
        return false;

    opal_buffer_t input = ompi_data_buffer(own);
    opal_pack(&input, 0, coll_sm_offer(sm, input.size), input.size);
    coll_sm_arrive_flat(sm, input.size);

    /* This rank prepares while the flags travel. */
    ompi_data_t all = {opal_displace(scratch, distance), sm->size * own.count, own.type};
    opal_buffer_t gathered = ompi_data_buffer(all);
    opal_unpack(&gathered, (size_t)sm->rank * input.size, coll_sm_offered(sm, sm->rank, input.size), input.size);
    *rc = coll_sm_wait_flat(sm, input.size);
    if (OPAL_UNLIKELY(*rc != MPI_SUCCESS))
        return true;

    for (int rank = 0; rank < sm->size; rank++)
        if (rank != sm->rank)
            opal_unpack(&gathered, (size_t)rank * input.size, coll_sm_offered(sm, rank, input.size), input.size);
    ompi_blocks_t inputs = {.data = ompi_slice(all, 0, own.count)};
    ompi_reduce_blocks(call->op, &inputs, sm->size, call->receive.data);
    return true;
}
