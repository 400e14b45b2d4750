/* What the files of opal/staging share. */
#ifndef OPAL_STAGING_INTERNAL_H
#define OPAL_STAGING_INTERNAL_H

#include "opal/staging/staging.h"

/*
 * pool.c. Gives pinned memory for up to a chunk of the device buffer at that address, or NULL if all is in use. It
 * fails if the driver cannot pin even one chunk. The memory is given back with the same size.
 */
int staging_pool_take(const opal_accelerator_t *driver, const void *address, size_t size, char **memory);
void staging_pool_give_back(char *memory, size_t size);

/* layout.c. The address of a buffer's first packed byte. */
char *staging_first_byte(const opal_buffer_t *buffer);

/* Starts the copies for a range of a device buffer's packed bytes. The caller has begun a batch. */
int staging_copy_range(const opal_accelerator_t *driver, const opal_buffer_t *device, size_t offset, char *packed,
                       size_t length, bool to_device);

#endif
