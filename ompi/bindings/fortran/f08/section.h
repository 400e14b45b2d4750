/*
 * The buffers of mpi_f08, which may be array sections with gaps, such as a(1, :). MPI treats one as if its elements lay
 * side by side. A binding opens each of its buffers, makes the C call, and closes them. A buffer takes one of three
 * ways:
 *
 *   - It has no gaps, and is passed on as it is.
 *   - A temporary datatype describes the gaps, and replaces the call's count and datatype. Nothing is copied.
 *   - The call gets a contiguous copy, which lasts until the call or its request is complete (staging.c).
 */
#ifndef OMPI_BINDINGS_FORTRAN_F08_SECTION_H
#define OMPI_BINDINGS_FORTRAN_F08_SECTION_H

#include "ompi/bindings/fortran/glue.h"

enum { OMPI_F_RANK_MAX = 15 };

/* How a call uses a buffer. */
typedef enum {
    OMPI_F_READ,
    OMPI_F_WRITTEN,
    OMPI_F_WRITTEN_LATER, /* it is written while the program goes on, which may write the parts that the call does not
                           */
    OMPI_F_LASTING,       /* no request tells when its use ends, so it cannot be copied */
} ompi_f_use_t;

/* A section is equal blocks of contiguous bytes, laid out in `rank` dimensions. */
typedef struct {
    char *base;
    int64_t block_bytes;
    int64_t bytes; /* in all the blocks; valid only if there are gaps */
    int rank;      /* 0 if there are no gaps */
    struct {
        int64_t extent;
        int64_t stride; /* in bytes */
    } dimensions[OMPI_F_RANK_MAX];

    ompi_f_use_t use;
    char *copy;     /* or NULL */
    char *original; /* for OMPI_F_WRITTEN_LATER, a second copy, which shows what the call has changed */
    int64_t count;  /* this and `datatype` take the place of the call's own */
    int datatype;
    bool owns_datatype;
    bool is_on_device; /* valid only if there is a copy */
    int error;         /* why it could not be opened or closed; that is described already */
} ompi_f_section_t;

/* A BIND(C) routine gets the standard's descriptor, and any other the compiler's own. */
typedef struct {
    void *descriptor;
    bool is_standard;
} ompi_f_array_t;

/*
 * Fills in where a section lies. Our own bindings have this in descriptors.c, and the adapter for MPICH in its
 * gfortran.c. Both start the section, and then add its dimensions in order for as long as the result is true.
 */
void ompi_f_read_array(ompi_f_array_t array, ompi_f_section_t *section);

static inline bool ompi_f_start_section(ompi_f_section_t *section, void *base, size_t element_bytes)
{
    section->base = base;
    section->block_bytes = (int64_t)element_bytes;
    section->bytes = (int64_t)element_bytes;
    section->rank = 0;

    /* Programs pass an unallocated array where only the root's buffer counts. Its dimensions may be anything. */
    return base && element_bytes > 0;
}

/* The stride is in bytes. */
static inline bool ompi_f_add_dimension(ompi_f_section_t *section, int64_t extent, int64_t stride)
{
    if (extent <= 0) { /* The array is empty, or of assumed size and so contiguous. */
        section->rank = 0;
        return false;
    }

    /* The leading dimensions that have no gaps make up the block. */
    section->bytes *= extent;
    if (section->rank == 0 && stride == section->block_bytes) {
        section->block_bytes *= extent;
    } else if (extent > 1) {
        section->dimensions[section->rank].extent = extent;
        section->dimensions[section->rank].stride = stride;
        section->rank++;
    }
    return true;
}

/* Each returns the buffer for C. The first ignores any gaps, and the last may replace the count and the datatype. */
void *ompi_f_first_element(ompi_f_array_t array);
void *ompi_f_open(ompi_f_section_t *section, ompi_f_array_t array, ompi_f_use_t use);
void *ompi_f_open_typed(ompi_f_section_t *section, ompi_f_array_t array, ompi_f_use_t use, int64_t count, int datatype);

/* If a section has an error, raises it. `owner` is the handle whose error handler gets it, if any. */
int ompi_f_check_sections(const ompi_f_section_t *sections, int count, ompi_kind_t kind, int owner, const char *call);

/*
 * Ends the use of a call's sections: now or, if the request is not 0, once that is complete. Returns false if a device
 * has failed, which ompi_f_check_sections then finds.
 */
bool ompi_f_close(ompi_f_section_t *sections, int count, c_handle_t request);

/* Whether a descriptor comes from flang, which need not be the compiler that built this library. */
bool ompi_f_is_from_flang(const void *descriptor);

/* Calls a profiling tool's routine. `buffers` has a bit for each argument that is one of the standard's descriptors. */
typedef void ompi_f_tool_routine_t(void **arguments);
void ompi_f_call_tool(ompi_f_tool_routine_t *routine, void **arguments, unsigned buffers);

/* staging.c has these. The second writes the copies back and frees them, at the time that ompi_f_close says. */
int ompi_f_make_copy(ompi_f_section_t *section);
int ompi_f_finish_copies(const ompi_f_section_t *sections, int count, int native_request);

#endif
