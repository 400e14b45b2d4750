/* What the files of opal/staging share. */
#ifndef OPAL_STAGING_INTERNAL_H
#define OPAL_STAGING_INTERNAL_H

#include "opal/staging/staging.h"

/*
 * pool.c. Gives a pinned chunk for the device buffer at that address, or NULL if all are in use. It fails if the driver
 * cannot pin even one.
 */
int staging_pool_take(const opal_accelerator_t *driver, const void *address, char **chunk);
void staging_pool_give_back(char *chunk);

/* layout.c. The address of a buffer's first packed byte. */
char *staging_first_byte(const opal_buffer_t *buffer);

/* Starts the copies for a range of a device buffer's packed bytes. The caller has begun a batch. */
int staging_copy_range(const opal_accelerator_t *driver, const opal_buffer_t *device, size_t offset, char *packed,
                       size_t length, bool to_device);

#endif
