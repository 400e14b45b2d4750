/* Data representations, which say how a file holds each predefined type. Once registered, one lasts until exit. */
#ifndef OMPI_IO_DATAREP_H
#define OMPI_IO_DATAREP_H

#include "ompi/datatype/datatype.h"

typedef struct ompi_datarep {
    const char *name;
    enum { OMPI_DATAREP_NATIVE, OMPI_DATAREP_EXTERNAL32, OMPI_DATAREP_USER } kind;
    ompi_callback_t read, write, extent; /* These are the arguments of MPI_Register_datarep. */
    void *state;
    const struct ompi_datarep *next;
} ompi_datarep_t;

/* Fails with MPI_ERR_UNSUPPORTED_DATAREP if there is none of that name. */
int ompi_datarep_find(const char *name, const ompi_datarep_t **datarep);

/* Gives the bytes that one item of the type takes in a file. */
int ompi_datarep_size(const ompi_datarep_t *datarep, const ompi_datatype_t *type, int64_t *size);

/* Gives a new reference to a type that has the bounds and the displacements which `type` has in a file. */
int ompi_datarep_type(const ompi_datarep_t *datarep, ompi_datatype_t *type, ompi_datatype_t **in_file);

/*
 * These convert data to and from a representation that is not native. `stored` has room for all of the data in the
 * file's form. Decoding converts the whole elements in the first `*length` bytes, and sets that to their native size.
 * For a representation of the program's, the data must lie in host memory.
 */
int ompi_datarep_encode(const ompi_datarep_t *datarep, ompi_data_t data, char *stored);
int ompi_datarep_decode(const ompi_datarep_t *datarep, ompi_data_t data, char *stored, size_t *length);

#endif
