/* Data representations: how a file holds each predefined type. They last until the process exits. */
#ifndef OMPI_FILE_DATAREP_H
#define OMPI_FILE_DATAREP_H

#include "ompi/datatype/datatype.h"

typedef struct ompi_datarep {
    const char *name;
    enum { OMPI_DATAREP_NATIVE, OMPI_DATAREP_EXTERNAL32, OMPI_DATAREP_USER } kind;
    ompi_callback_t read, write, extent;
    void *state;
    const struct ompi_datarep *next;
} ompi_datarep_t;

int ompi_datarep_find(const char *name, const ompi_datarep_t **datarep);

/* The bytes that one item takes in a file. */
int ompi_datarep_size(const ompi_datarep_t *datarep, const ompi_datatype_t *type, int64_t *size);
/* A new reference to a type with the same bounds and layout as `type` has in a file. */
int ompi_datarep_type(const ompi_datarep_t *datarep, ompi_datatype_t *type, ompi_datatype_t **in_file);

/* For all but the native representations. `stored` has room for all of the data in the file's form. */
int ompi_datarep_encode(const ompi_datarep_t *datarep, ompi_data_t data, char *stored);
/* Converts the whole elements in the first `*length` bytes, and changes that to their native bytes. */
int ompi_datarep_decode(const ompi_datarep_t *datarep, ompi_data_t data, char *stored, size_t *length);

#endif
