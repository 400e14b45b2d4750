/*
 * Cross-memory attach (CMA): the kernel copies to or from the private memory of another process of the node. That is
 * a single copy, where a message through shared memory takes two. Containers often forbid it.
 */
#ifndef OPAL_SHMEM_CMA_H
#define OPAL_SHMEM_CMA_H

#include "opal/util/base.h"

/* How a long message crosses a node. opal/mca/btl/sm/cma_get.c describes each method. */
enum { OPAL_CMA_STREAM, OPAL_CMA_COOPERATIVE, OPAL_CMA_READ, OPAL_CMA_STREAM_NONTEMPORAL, OPAL_CMA_AUTO };

/* Users set these as pml_ob1_long_way, pml_ob1_patience and pml_ob1_fragment, so they lie below both components. */
typedef struct {
    int method;
    _Atomic int patience_us; /* How long a get waits for the owner of the data before it reads the data itself. */
    size_t fragment;         /* The most bytes of a stream in one active message. */
} opal_cma_config_t;
OPAL_API extern opal_cma_config_t opal_cma_config;

/* Lets the descendants of `launcher` copy from this process, where Yama would allow only its ancestors. */
OPAL_API void opal_cma_allow(int launcher);
enum { OPAL_CMA_ANY_PROCESS = -1 }; /* As `launcher`, it allows all processes of the user, and so also debuggers. */

/* These copy all `length` bytes, or return false and leave `to` undefined. */
OPAL_API bool opal_cma_read(int pid, void *to, uint64_t from, size_t length);
OPAL_API bool opal_cma_write(int pid, uint64_t to, const void *from, size_t length);

#endif
