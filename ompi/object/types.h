/* The types in which the bindings of every language and ABI hand their arguments to the library. */
#ifndef OMPI_OBJECT_TYPES_H
#define OMPI_OBJECT_TYPES_H

#include "opal/util/base.h"

/* The library uses the standard ABI's constants and status, and none of its functions or handles. */
#define OPALINE_NO_INLINE 1      /* The C bindings define the conversions for Fortran themselves. */
#define OPALINE_NO_TYPE_CHECKS 1 /* They define the functions too, and give them weak aliases. */
#include <mpi.h>

typedef struct ompi_comm ompi_comm_t;
typedef struct ompi_datatype ompi_datatype_t;
typedef struct ompi_errhandler ompi_errhandler_t;
typedef struct ompi_file ompi_file_t;
typedef struct ompi_group ompi_group_t;
typedef struct ompi_info ompi_info_t;
typedef struct ompi_message ompi_message_t;
typedef struct ompi_op ompi_op_t;
typedef struct ompi_request ompi_request_t;
typedef struct ompi_session ompi_session_t;
typedef struct ompi_win ompi_win_t;

typedef enum {
    OMPI_KIND_NONE, /* the program may not use its handle yet, or any more */
    OMPI_KIND_COMM,
    OMPI_KIND_TYPE,
    OMPI_KIND_ERRHANDLER,
    OMPI_KIND_FILE,
    OMPI_KIND_GROUP,
    OMPI_KIND_INFO,
    OMPI_KIND_MESSAGE,
    OMPI_KIND_OP,
    OMPI_KIND_REQUEST,
    OMPI_KIND_SESSION,
    OMPI_KIND_WIN,
    OMPI_KIND_KEYVAL,
    OMPI_KIND_PENDING_COMM, /* MPI_Comm_idup or MPIX_Comm_ishrink is still making it */
} ompi_kind_t;

/* The caller's array of counts or displacements. They are ints, or with `wide` have 64 bits, and are never copied. */
typedef struct {
    const void *values;
    bool wide;
} ompi_counts_t;

#define OMPI_COUNTS(array) ((ompi_counts_t){(array), sizeof *(array) == sizeof(int64_t)})

static inline int64_t ompi_count_at(ompi_counts_t counts, int64_t index)
{
    return counts.wide ? ((const int64_t *)counts.values)[index] : ((const int *)counts.values)[index];
}

/* Asks a collective for its nonblocking or persistent form. A null pointer to this asks for the blocking form. */
typedef struct {
    ompi_request_t **request;
    bool persistent;
} ompi_deferred_t;

typedef struct ompi_abi ompi_abi_t;

/* A function of the program's. Only the ABI through which it came knows how to call it. */
typedef struct {
    void (*function)(void);
    const ompi_abi_t *abi;
    bool large; /* it was given to a _c function, and so takes an MPI_Count */
} ompi_callback_t;

/* C stores a pointer in an attribute. Fortran stores an integer of either size, which C then reads through a pointer.
 */
typedef enum { OMPI_ATTRIBUTE_POINTER, OMPI_ATTRIBUTE_INT, OMPI_ATTRIBUTE_AINT } ompi_attribute_form_t;

/* How to call the program's callbacks, for one language in one ABI. It converts from the library's own handles. */
struct ompi_abi {
    ompi_attribute_form_t attribute_form;
    void (*reduce)(const ompi_callback_t *callback, void *in, void *inout, int64_t count, uint32_t datatype);
    void (*handle_error)(const ompi_callback_t *callback, ompi_kind_t kind, uint32_t object, int code);
    int (*copy_attribute)(const ompi_callback_t *callback, ompi_kind_t kind, uint32_t object, int keyval, void *state,
                          void *value, void **copy, int *keep);
    int (*delete_attribute)(const ompi_callback_t *callback, ompi_kind_t kind, uint32_t object, int keyval, void *state,
                            void *value);
    int (*query_request)(const ompi_callback_t *callback, void *state, MPI_Status *status);
    int (*free_request)(const ompi_callback_t *callback, void *state);
    int (*cancel_request)(const ompi_callback_t *callback, void *state, bool complete);
    int (*datarep_extent)(const ompi_callback_t *callback, uint32_t datatype, MPI_Aint *extent, void *state);
    int (*datarep_convert)(const ompi_callback_t *callback, void *userbuf, uint32_t datatype, int64_t count,
                           void *filebuf, MPI_Offset position, void *state);
    MPI_T_cb_safety (*tool_safety)(MPI_T_cb_safety safety); /* converts the argument of an event's callback; optional */
};

#endif
