/* The checker's hook for ompi/races, which lies above the windows. It is used only while the checker is on. */
#ifndef OMPI_DIAGNOSTICS_RACE_DETECTOR_H
#define OMPI_DIAGNOSTICS_RACE_DETECTOR_H

#include "ompi/diagnostics/operation.h"

typedef struct {
    void (*start)(void);
    void (*set_helping)(bool helping); /* as ompi_diagnostics_set_helping */

    /* The first comes before the library allocates or touches anything in a call, and the last after all that. */
    void (*prepare)(ompi_call_t *call);
    void (*enter)(ompi_call_t *call);
    void (*leave)(const ompi_call_t *call, int rc);

    /* `received` is the number of bytes that the operation has written, or SIZE_MAX if no status has said so. */
    void (*begin_operation)(ompi_operation_t *operation, const ompi_call_t *call);
    void (*end_operation)(const ompi_operation_t *operation, size_t received);

    /* The program has completed or freed the request of an operation that has an `access_serial`. */
    void (*end_request)(const ompi_operation_t *operation);

    /* For the pml's observer. */
    bool (*read_clock)(int tag, void *clock);
    void (*merge_clock)(const void *clock);
} ompi_race_detector_t;

/* ompi/runtime sets it before ompi_diagnostics_start. */
extern const ompi_race_detector_t *ompi_race_detector;

#endif
