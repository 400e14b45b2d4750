/* Says which calls suit shared memory, and passes each to its algorithms. */
#include "ompi/mca/coll/sm/operation.h"

/* Below this size, a collective with a root is left to messages, whose senders need not wait for anyone. */
enum { ROOTED_MIN = 16 << 10 };
_Static_assert((int)ROOTED_MIN > OMPI_COLL_SHORT_BYTES, "the component promises to leave short calls");

/* Between two ranks one message does a broadcast, but a long reduce gains from sharing the work. */
static bool suits_rooted_call(const ompi_coll_t *call, ompi_data_t data, int size)
{
    size_t bytes = ompi_data_size(data);
    if (size == 2)
        return call->kind == OMPI_REDUCE && bytes >= ROOTED_MIN;
    return bytes >= ROOTED_MIN || (bytes > 0 && call->may_synchronize);
}

/* A kernel needs pointers, and a user's operation must not run in a poll. */
static bool has_kernel(const ompi_coll_t *call)
{
    const ompi_datatype_t *type = call->send.data.type;
    return type->dense && ompi_op_kernel(call->op, type);
}

bool coll_sm_may_do(const ompi_coll_t *call, int size)
{
    switch (call->kind) {
    case OMPI_BARRIER:
        return true;
    case OMPI_BCAST:
        return suits_rooted_call(call, call->receive.data, size);
    case OMPI_REDUCE:
        return suits_rooted_call(call, call->send.data, size) && has_kernel(call);
    case OMPI_ALLREDUCE:
        return ompi_data_size(call->send.data) > 0 && has_kernel(call);
    case OMPI_REDUCE_SCATTER:
        return !call->varied && ompi_data_size(call->receive.data) > 0 && has_kernel(call);
    case OMPI_ALLGATHER:
        return call->varied ? coll_sm_suits_allgatherv(call, size) : ompi_data_size(call->receive.data) > 0;
    case OMPI_ALLTOALL:
        return !call->varied && ompi_data_size(call->receive.data) > 0;
    default:
        return false;
    }
}

/* A barrier is one round with no data. */
static bool barrier_step(coll_sm_t *sm, coll_sm_operation_t *operation OPAL_UNUSED, size_t index)
{
    if (index == 0)
        coll_sm_arrive(sm, 0);
    return index == 0;
}

bool coll_sm_prepare(const coll_sm_t *sm, const ompi_coll_t *call, coll_sm_operation_t *operation)
{
    operation->call = call;
    operation->root = call->root;
    operation->error = MPI_SUCCESS;

    if (call->kind == OMPI_BCAST)
        return coll_sm_prepare_bcast(sm, call, operation);
    if (call->kind == OMPI_REDUCE || call->kind == OMPI_ALLREDUCE)
        return coll_sm_prepare_reduce(sm, call, operation);
    if (coll_sm_is_allgatherv(call))
        return coll_sm_prepare_allgatherv(sm, call, operation);
    if (call->kind != OMPI_BARRIER)
        return coll_sm_prepare_exchange(sm, call, operation);

    operation->step = barrier_step;
    operation->total = 0;
    operation->algorithm = sm->tree ? "flags along a tree" : "a flat exchange of flags";
    return true;
}
