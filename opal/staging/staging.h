/*
 * Staging: moves a buffer's packed bytes to or from device memory, through chunks of pinned host memory.
 *
 * The bytes go in order, and the device copies some chunks while the processor or a transport works on another:
 *
 *   reading   device --copy--> [chunk] [chunk] [chunk] --> the caller, who takes them piece by piece
 *   writing   the caller   --> [chunk] [chunk] [chunk] --copy--> device
 *
 * Only the functions that say so wait for the device. One thread at a time uses a staging, under any lock.
 */
#ifndef OPAL_STAGING_STAGING_H
#define OPAL_STAGING_STAGING_H

#include "opal/datatype/buffer.h"
#include "opal/mca/accelerator/accelerator.h"
#include "opal/progress/vci.h"

/* A chunk's copy must take much longer than the driver's calls for it, which are some ten microseconds. */
enum { OPAL_STAGING_CHUNK_BYTES = 512 << 10 };

/* Sets the descriptor's kind, by where its first byte lies. */
OPAL_API void opal_buffer_find_kind(opal_buffer_t *buffer);

typedef struct opal_staging opal_staging_t;

/*
 * For the `length` packed bytes from `offset` on. The descriptor is copied, and its dataloop must outlast the staging.
 * A device sends no wake-up, so while a staging is open, every sleep of this process is short.
 */
OPAL_API opal_staging_t *opal_staging_open(const opal_buffer_t *device, size_t offset, size_t length, bool to_device);

/* How many are open in this process. */
OPAL_API extern _Atomic size_t opal_open_stagings;

/* Waits for any copies that are under way, and for all that has been written. Returns opal_staging_failure. */
OPAL_API const char *opal_staging_close(opal_staging_t *staging);

/* Why a copy has failed, or NULL. The text lives for ever. After a failure, nothing more is copied. */
OPAL_API const char *opal_staging_failure(const opal_staging_t *staging);

/*
 * Reading. Gives the bytes from `position` on that have come, which is empty if none have. The position counts from the
 * staging's offset, and never goes back. The piece stays valid until a call with a position beyond it.
 */
OPAL_API opal_buffer_t opal_staging_read(opal_staging_t *staging, size_t position);

/* Reading. Copies those bytes, but at most `length`, into a range of a host buffer. Returns how many. */
OPAL_API size_t opal_staging_take(opal_staging_t *staging, size_t position, const opal_buffer_t *to, size_t offset,
                                  size_t length);

/* Writing. Takes the next bytes from a range of a host buffer, as far as there is room. Returns how many. */
OPAL_API size_t opal_staging_write(opal_staging_t *staging, const opal_buffer_t *from, size_t offset, size_t length);

/* Writing. Whether no copy is under way. */
OPAL_API bool opal_staging_is_idle(opal_staging_t *staging);

/* Waits for the oldest copy that is under way, if there is one. */
OPAL_API void opal_staging_wait(opal_staging_t *staging);

/* These take or write exactly `length` contiguous bytes, and wait for the device if they must. False is a failure. */
OPAL_API bool opal_staging_take_all(opal_staging_t *staging, size_t position, void *to, size_t length);
OPAL_API bool opal_staging_write_all(opal_staging_t *staging, const void *from, size_t length);

/* A copy that a VCI's polls carry out. Its user embeds it in its own structure, and reads none of its fields. */
typedef struct opal_device_copy opal_device_copy_t;

/* `failure` is as for opal_staging_failure. It may free the copy. */
typedef void opal_device_copy_done_t(opal_device_copy_t *copy, const char *failure);

struct opal_device_copy {
    opal_staging_t *reader, *writer; /* One is NULL if its buffer is `host`. */
    opal_buffer_t host;
    size_t position, length;
    opal_progress_callback_t progress;
    opal_device_copy_done_t *done;
};

/*
 * Starts to copy as many packed bytes as the smaller buffer has. At least one of the two is in device memory, and their
 * dataloops must outlast the copy. The caller holds the VCI's lock. A later poll calls `done`, never this function.
 */
OPAL_API void opal_device_copy_start(opal_device_copy_t *copy, opal_vci_t *vci, const opal_buffer_t *to,
                                     const opal_buffer_t *from, opal_device_copy_done_t *done);

/* These are opal_pack, opal_unpack and opal_buffer_copy for buffers of any kind. They wait, and fail as opal_fail does.
 */
OPAL_API int opal_device_pack(const opal_buffer_t *buffer, size_t offset, void *packed, size_t length);
OPAL_API int opal_device_unpack(const opal_buffer_t *buffer, size_t offset, const void *packed, size_t length);
OPAL_API int opal_device_copy(const opal_buffer_t *to, const opal_buffer_t *from, size_t length);

#endif
