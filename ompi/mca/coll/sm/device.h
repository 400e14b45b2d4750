/*
 * Lets an operation work on buffers in device memory, with the same rounds as on host memory. So its peers need not
 * know. queue.c calls these under the VCI's lock, for each run of the operation.
 */
#ifndef OMPI_MCA_COLL_SM_DEVICE_H
#define OMPI_MCA_COLL_SM_DEVICE_H

#include "ompi/mca/coll/sm/operation.h"

typedef struct coll_sm_device coll_sm_device_t;

/* Has the operation use host memory in place of its device buffers. Returns NULL if it has none. */
coll_sm_device_t *coll_sm_device_begin(const coll_sm_t *sm, coll_sm_operation_t *operation);

typedef enum {
    COLL_SM_DEVICE_READY,
    COLL_SM_DEVICE_BUSY,
    COLL_SM_DEVICE_FAILED, /* The step cannot have its input. It is one that would have arrived at a round. */
} coll_sm_device_state_t;

/* Gets ready for the operation's step of that index. It never waits. */
coll_sm_device_state_t coll_sm_device_prepare_step(coll_sm_device_t *device, size_t index);

/* Restores the operation, and finishes the external step once the output is on the device. `error` is the rounds'. */
void coll_sm_device_end(coll_sm_device_t *device, ompi_external_t *external, int error);

#endif
