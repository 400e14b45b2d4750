/*
 * An operation is a call with its algorithm chosen. Each algorithm is one function, which does the work between two
 * rounds. A blocking call waits between its steps, and a queued one polls (queue.c), so both forms share the code.
 */
#ifndef OMPI_MCA_COLL_SM_OPERATION_H
#define OMPI_MCA_COLL_SM_OPERATION_H

#include "ompi/mca/coll/sm/round.h"

enum { COLL_SM_ALL_RANKS = -1 }; /* This is the root of an allreduce. */

typedef struct coll_sm_operation coll_sm_operation_t;

/*
 * Reads what the round before has brought, if `index` is not 0. If the operation needs another round, it then arrives
 * at that and returns true.
 */
typedef bool coll_sm_step_t(coll_sm_t *sm, coll_sm_operation_t *operation, size_t index);

struct coll_sm_operation {
    coll_sm_step_t *step;
    const char *algorithm;   /* For the log. */
    const ompi_coll_t *call; /* It stays in place while the operation runs. */
    size_t total;            /* What the ranks compare. */
    int root;
    int error; /* What this rank has found wrong with its own arguments. It is described by the last step. */
    opal_buffer_t input, output;
    coll_sm_reducer_t reducer;

    /* The sizes of the pieces, which mean what the algorithm says. */
    size_t fragment, slice, fragment_count;
};

static inline bool coll_sm_is_allgatherv(const ompi_coll_t *call)
{
    return call->kind == OMPI_ALLGATHER && call->varied;
}

static inline bool coll_sm_wants_result(const coll_sm_t *sm, const coll_sm_operation_t *operation)
{
    return operation->root == COLL_SM_ALL_RANKS || operation->root == sm->rank;
}

static OPAL_ALWAYS_INLINE coll_sm_reducer_t coll_sm_reducer_of(const ompi_coll_t *call)
{
    const ompi_datatype_t *type = call->send.data.type;
    return (coll_sm_reducer_t){ompi_op_kernel(call->op, type), (size_t)type->map.size};
}

/* Combines the `inputs` of a flat group. Two ranks have no partial results to keep. */
static OPAL_ALWAYS_INLINE void coll_sm_combine_inputs(const coll_sm_t *sm, coll_sm_reducer_t reducer, char *out,
                                                      size_t length)
{
    if (sm->size == 2)
        reducer.kernel(sm->inputs[0], sm->inputs[1], out, length / reducer.item_size);
    else
        coll_sm_combine(&sm->all_inputs, reducer, sm->inputs, &out, length);
}

/* Whether a group of that size may do the call. If not, messages are faster, or the data is not of the right kind. */
bool coll_sm_may_do(const ompi_coll_t *call, int size);

/* Chooses the algorithm of such a call, or returns false. All members give the same answer. */
typedef bool coll_sm_prepare_t(const coll_sm_t *sm, const ompi_coll_t *call, coll_sm_operation_t *operation);
coll_sm_prepare_t coll_sm_prepare;

/* These serve it. The second is also for an allreduce, and the third for all that exchange.c has. */
coll_sm_prepare_t coll_sm_prepare_bcast, coll_sm_prepare_reduce, coll_sm_prepare_exchange, coll_sm_prepare_allgatherv;

/* allgatherv.c. The second copies a call's arrays into the schedule, and returns NULL if memory has run out. */
bool coll_sm_suits_allgatherv(const ompi_coll_t *call, int size);
const ompi_varying_t *coll_sm_keep_varying(ompi_schedule_t *schedule, const ompi_varying_t *varying, int size);

/* The algorithms for a group with a tree. */
coll_sm_step_t coll_sm_tree_reduce_step, coll_sm_pipeline_step;

/* A blocking allreduce in a flat group, with nothing to prepare. It returns false unless the data fits in a flag. */
bool coll_sm_allreduce_at_once(coll_sm_t *sm, const ompi_coll_t *call, int *rc);

/* any_operation.c, for an allreduce that coll_sm_may_do refuses. The last may decline, and the call is then planned. */
bool coll_sm_suits_any_operation(const ompi_coll_t *call, int size);
void coll_sm_plan_any_operation(ompi_schedule_t *schedule, const ompi_coll_t *call);
bool coll_sm_run_any_operation(coll_sm_t *sm, const ompi_coll_t *call, int *rc);

#endif
