/*
 * An adapter serves programs that were linked to another MPI. These files are compiled once for each: with
 * OMPI_ABI_MPICH for MPICH's ABI, else for Open MPI's. `in` turns a foreign value into ours, and `out` does the
 * reverse.
 */
#ifndef OMPI_BINDINGS_ABI_ADAPTER_H
#define OMPI_BINDINGS_ABI_ADAPTER_H

#include "ompi/bindings/c/native.h"
#include "ompi/request/request.h"

#ifdef OMPI_ABI_MPICH
#include "ompi/bindings/abi/mpich.h"
#else
#include "ompi/bindings/abi/openmpi.h"
#endif

/* Starts the definition of a strong Pname with a weak twin. mpi.h declares those names with other types. */
#define ABI_FUNCTION(result, name, parameters)                                                                         \
    OPAL_API result abi_P##name parameters __asm__("P" #name);                                                         \
    OPAL_API result abi_##name parameters __asm__(#name) __attribute__((weak, alias("P" #name)));                      \
    result abi_P##name parameters

#define ABI_ALIAS(name, target)                                                                                        \
    OPAL_API __typeof__(abi_P##target) P##name __attribute__((alias("P" #target))),                                    \
        name __attribute__((weak, alias("P" #target)))

/* In an output before the call, so that we can tell whether it was set. */
enum { ABI_UNSET = INT_MIN };

enum { ABI_ON_STACK = 64 };

/* Room for the native form of name_given. The caller frees it if it is longer than ABI_ON_STACK. */
#define ABI_ARRAY(name)                                                                                                \
    (name##_length > ABI_ON_STACK ? opal_alloc((size_t)name##_length, sizeof *name##_room)                             \
     : name##_given               ? name##_room                                                                        \
                                  : NULL)

/* The codes that a program adds follow the last standard one, on both sides. */
int abi_in_errcode(int code);
int abi_out_failure(int code);

static inline int abi_out_errcode(int code)
{
    return OPAL_LIKELY(code == MPI_SUCCESS) ? MPI_SUCCESS : abi_out_failure(code);
}

static inline bool abi_is_ignored(const abi_status_t *status)
{
    return (intptr_t)status == ABI_MPI_STATUS_IGNORE;
}

static inline void abi_status_unset(MPI_Status *status)
{
    ompi_status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, SIZE_MAX, false);
    status->MPI_ERROR = ABI_UNSET;
}

static inline void abi_status_in(const abi_status_t *given, MPI_Status *status)
{
    int64_t bytes;
    bool cancelled;
    abi_status_read(given, &bytes, &cancelled);
    ompi_status_fill(status, abi_in_rank(given->source), abi_in_anytag(given->tag), (size_t)bytes, cancelled);
    status->MPI_ERROR = given->error; /* translated by the one call that reads it; it is often not initialised */
}

/* Writes what the call has set since abi_status_unset, and no more. */
static inline void abi_status_out(const MPI_Status *status, abi_status_t *given)
{
    int64_t bytes;
    memcpy(&bytes, status->MPI_internal, sizeof bytes);
    if (OPAL_LIKELY(bytes != -1)) {
        given->source = abi_out_rank(status->MPI_SOURCE);
        given->tag = abi_out_anytag(status->MPI_TAG);
        abi_status_write(given, bytes, status->MPI_internal[2]);
    }
    if (OPAL_UNLIKELY(status->MPI_ERROR != ABI_UNSET))
        given->error = abi_out_errcode(status->MPI_ERROR);
}

/* special.c: the values that hide in other arguments. adapter_bindings.py says where each is called. */
int abi_copy_status(const abi_status_t *from, abi_status_t *to, const char *call);
void abi_give_string(char *given, size_t capacity, const char *text, int *length);
void abi_translate_attribute(int keyval, void *attribute_val);
void abi_translate_contents(MPI_Datatype datatype, int *integers);
void abi_translate_version(int *version, int *subversion);
void abi_translate_detached(void *buffer_addr);
void abi_translate_spawn_errors(MPI_Comm comm, int root, int count, const int *maxprocs, int *codes);
/* Turns a split by one of Open MPI's levels into a guided one. Returns an info for abi_drop_guide, or NULL. */
MPI_Info abi_guide_split(int given, int *split_type, MPI_Info *info);
void abi_drop_guide(MPI_Info guide);

/* removed.c */
int abi_type_extent(ompi_datatype_t *datatype, MPI_Aint *extent);
int abi_type_lb(ompi_datatype_t *datatype, MPI_Aint *displacement);
int abi_type_ub(ompi_datatype_t *datatype, MPI_Aint *displacement);

#endif
