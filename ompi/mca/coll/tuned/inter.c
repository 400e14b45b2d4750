/* Collectives between two groups. Each group works as a team, and their first ranks speak for them. */
#include "ompi/mca/coll/tuned/tuned.h"

static ompi_schedule_t *with_remote(ompi_schedule_t *schedule, const ompi_comm_t *comm)
{
    schedule->team = (ompi_team_t){.rank = -1, .size = comm->peer_count, .first = comm->remote_first};
    return schedule;
}

static ompi_schedule_t *with_local(ompi_schedule_t *schedule, const ompi_comm_t *comm)
{
    schedule->team = (ompi_team_t){.rank = comm->rank, .size = comm->size, .first = comm->local_first};
    return schedule;
}

static void share_locally(ompi_schedule_t *schedule, const ompi_comm_t *comm, ompi_data_t data)
{
    ompi_schedule_wait(schedule);
    tuned_bcast(with_local(schedule, comm), &(ompi_coll_t){.kind = OMPI_BCAST, .receive.data = data});
}

/* The group's first rank sends the group's result to `peer`. */
static void reduce_and_send(ompi_schedule_t *schedule, const ompi_comm_t *comm, ompi_data_t input, int peer)
{
    ompi_data_t sum = ompi_schedule_items(schedule, comm->rank == 0 ? input.count : 0, input.type);
    tuned_reduce(with_local(schedule, comm),
                 &(ompi_coll_t){.kind = OMPI_REDUCE, .send.data = input, .receive.data = sum});
    if (comm->rank == 0)
        ompi_schedule_send(with_remote(schedule, comm), sum, peer);
}

static void as_root(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    if (call->kind == OMPI_BCAST)
        ompi_schedule_send(schedule, call->receive.data, 0);
    else if (call->kind == OMPI_GATHER)
        tuned_gather_directly(schedule, &call->receive);
    else if (call->kind == OMPI_SCATTER)
        tuned_scatter_directly(schedule, &call->send);
    else
        ompi_schedule_receive(schedule, call->receive.data, 0);
}

static void reduce_for_both(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    const ompi_comm_t *comm = call->comm;
    ompi_data_t input = call->send.data, whole = call->receive.data;
    if (call->kind == OMPI_REDUCE_SCATTER) {
        input.count = tuned_shares_before(call, comm->size);
        whole = ompi_schedule_items(schedule, input.count, input.type);
    }
    reduce_and_send(schedule, comm, input, 0);
    if (comm->rank == 0)
        ompi_schedule_receive(with_remote(schedule, comm), whole, 0);
    share_locally(schedule, comm, whole);
    if (call->kind == OMPI_REDUCE_SCATTER)
        ompi_schedule_copy(schedule, call->receive.data,
                           ompi_slice(whole, tuned_shares_before(call, comm->rank), call->receive.data.count));
}

void tuned_inter(ompi_schedule_t *schedule, const ompi_coll_t *call)
{
    const ompi_comm_t *comm = call->comm;
    if (call->kind == OMPI_BARRIER) {
        tuned_barrier(schedule, call);
        return;
    }
    with_remote(schedule, comm);
    if (call->root == MPI_PROC_NULL)
        return;
    if (call->root == MPI_ROOT) {
        as_root(schedule, call);
    } else if (call->kind == OMPI_BCAST) {
        if (comm->rank == 0)
            ompi_schedule_receive(schedule, call->receive.data, call->root);
        share_locally(schedule, comm, call->receive.data);
    } else if (call->kind == OMPI_GATHER) {
        if (ompi_data_size(call->send.data))
            ompi_schedule_send(schedule, call->send.data, call->root);
    } else if (call->kind == OMPI_SCATTER) {
        if (ompi_data_size(call->receive.data))
            ompi_schedule_receive(schedule, call->receive.data, call->root);
    } else if (call->kind == OMPI_REDUCE) {
        reduce_and_send(schedule, comm, call->send.data, call->root);
    } else if (call->op) {
        reduce_for_both(schedule, call);
    } else {
        tuned_exchange_directly(schedule, call, comm->peer_count);
    }
}
