/* Steps of a schedule that work on device memory. Sends and receives need none, since the pml takes any memory. */
#ifndef OMPI_MCA_COLL_BASE_DEVICE_STEPS_H
#define OMPI_MCA_COLL_BASE_DEVICE_STEPS_H

#include "ompi/datatype/device.h"
#include "ompi/mca/coll/schedule.h"

/* Adds a copy between device memory and host memory. Like a transfer, it runs until a step waits for it. */
void ompi_schedule_device_copy(ompi_schedule_t *schedule, ompi_data_t to, ompi_data_t from, bool to_device);

/* Replaces each copy and each reduction so far that has an operand in device memory. */
void ompi_schedule_adapt_to_device(ompi_schedule_t *schedule);

#endif
