/* Attributes of communicators, datatypes and windows. No lock is held while a callback runs. */
#ifndef OMPI_ATTRIBUTE_ATTRIBUTE_H
#define OMPI_ATTRIBUTE_ATTRIBUTE_H

#include "ompi/errhandler/errhandler.h"

/* An object's attributes; NULL while it has none. */
typedef struct ompi_attribute_table ompi_attribute_table_t;

/* Where a table is, and whose. */
typedef struct {
    ompi_attribute_table_t **table;
    ompi_kind_t kind;
    uint32_t handle;
} ompi_attributes_t;

OPAL_API int ompi_attribute_set(ompi_attributes_t attributes, int keyval, void *value, const ompi_abi_t *abi);
OPAL_API int ompi_attribute_get(ompi_attributes_t attributes, int keyval, void *result, int *flag,
                                const ompi_abi_t *abi);
OPAL_API int ompi_attribute_delete(ompi_attributes_t attributes, int keyval);

/* Runs the copy callbacks. After a failure, `*to` has the copies made so far. */
OPAL_API int ompi_attributes_copy(ompi_attributes_t from, ompi_attribute_table_t **to);
/* Runs the delete callbacks, newest first. A failure stops it, unless `regardless`. */
OPAL_API int ompi_attributes_clear(ompi_attributes_t attributes, bool regardless);

/* Gives the caller an integer that lives at `place`, as its language expects. */
OPAL_API void ompi_attribute_give_int(int *place, void *result, const ompi_abi_t *abi);

#endif
