/* What the generated C bindings of the standard ABI need. */
#ifndef OMPI_BINDINGS_C_NATIVE_H
#define OMPI_BINDINGS_C_NATIVE_H

#include "ompi/checks/checks.h"
#include "ompi/instance/session.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/object/api.h"
#include "ompi/runtime/runtime.h"
#include "ompi/topo/topo.h"

OMPI_LINK_PREDEFINED_OBJECTS;

/* A binding converts an array of up to this many handles on its stack. */
enum { OMPI_HANDLES_ON_STACK = 128 };

/*
 * A program that calls MPI_Waitany until all is done has its whole array looked up each time, so this is made fast. It
 * looks up groups of handles while all are valid or null, and returns how many it has done. The binding does the rest.
 */
static inline int64_t ompi_find_most_requests(const MPI_Request *handles, int64_t count, ompi_request_t **requests)
{
    enum { GROUP = 4 };
    size_t table_size = atomic_load_explicit(&ompi_handles.count, memory_order_acquire);
    ompi_handle_slot_t *slots = atomic_load_explicit(&ompi_handles.slots, memory_order_acquire);

    int64_t done = ompi_count_leading_nulls(handles, count, (uintptr_t)MPI_REQUEST_NULL);
    if (done > 0)
        memset(requests, 0, (size_t)done * sizeof(ompi_request_t *));

    for (; done + GROUP <= count; done += GROUP) {
        const MPI_Request *group = handles + done;
#pragma GCC unroll 4
        for (int64_t i = 0; i < GROUP; i++) {
            uintptr_t handle = (uintptr_t)group[i];
            ompi_object_t *object = NULL;
            if (handle != (uintptr_t)MPI_REQUEST_NULL) {
                if (OPAL_UNLIKELY(handle >= table_size))
                    return done;
                object = atomic_load_explicit(&slots[handle], memory_order_acquire);
                if (OPAL_UNLIKELY(atomic_load_explicit(&object->kind, memory_order_relaxed) != OMPI_KIND_REQUEST))
                    return done;
            }
            requests[done + i] = (ompi_request_t *)object;
        }
    }
    return done;
}

/* Makes MPI_X a weak alias of PMPI_X. A profiling tool's own MPI_X then takes its place, and calls PMPI_X. */
#define OMPI_WEAK_ALIAS(name)                                                                                          \
    extern __typeof__(P##name) name __attribute__((weak, alias("P" #name))) /* NOLINT(bugprone-macro-parentheses) */

/* How to call the program's callbacks. Each library of C bindings has its own. */
extern const ompi_abi_t ompi_native_abi;

#endif
