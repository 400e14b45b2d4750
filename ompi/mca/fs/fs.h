/*
 * fs: one process's access to a file, with whatever it takes to give MPI's consistency on that kind of file system.
 *
 * When a rank opens a file, the components are asked in order of priority, and the first that accepts serves the file
 * on that rank. Ranks may choose differently, as when one of them runs on the file server, so nothing here is
 * collective. Nothing is buffered between calls.
 *
 * A component must ensure that
 *   - a write changes no byte but its own, whatever other hosts write at the same time;
 *   - once `end` has returned for a write, later reads and size queries on any host see it. Collective writes and
 *     atomic mode rely on that. A file that is only read, or that only one process has open, is exempt until `refresh`.
 *
 * Unless it says otherwise, a function that returns an int describes its failure and returns an MPI error class.
 */
#ifndef OMPI_MCA_FS_FS_H
#define OMPI_MCA_FS_FS_H

#include "ompi/errhandler/errhandler.h"

#include <pthread.h>
#include <sys/stat.h>

/* A file as one process has it open. */
typedef struct {
    char *name; /* As the user gave it, perhaps with a prefix such as "nfs:". */
    int amode;
    int process_count; /* How many processes open it together. */
    int fd;
    bool is_regular;
    bool is_local;           /* Its file system is known to be on this host, where a short write costs no round trip. */
    atomic_bool is_unsynced; /* This process has changed the file since it last forced it to the disk. */

    /* It is held with each byte-range lock, since those do not keep the threads of one descriptor apart. */
    pthread_mutex_t lock_mutex;

    const struct ompi_fs_ops *ops;
    const char *component_name;
    void *component_state;
} ompi_fs_file_t;

typedef enum {
    OMPI_FS_UNLOCKED,
    OMPI_FS_BYTE_RANGE_LOCK,
    OMPI_FS_CALLERS_LOCK, /* The caller keeps the other processes out by some means of its own. */
} ompi_fs_lock_t;

/* The whole pages of a file that this process is about to read or write, and the lock that it holds for that. */
typedef struct {
    ompi_fs_file_t *file;
    bool write;
    int64_t offset;
    int64_t length; /* A length of 0 reaches to the end of any file. */
    ompi_fs_lock_t lock;
} ompi_fs_region_t;

/* The directory that holds a file's name. */
typedef struct {
    char *path;
    struct timespec changed; /* Its ctime. */
} ompi_fs_directory_t;

/* Where a newly opened file lies. */
typedef struct {
    uint32_t type; /* The f_type of statfs, or 0 if the system does not tell. */
    /* If this process may have created the file, this is the directory as it was just before. Otherwise it is NULL. */
    const ompi_fs_directory_t *created_in;
} ompi_fs_location_t;

/* Only `open` is required. Without the others, the plain system calls are used. Any thread may call them. */
typedef struct ompi_fs_ops {
    /* Returns false to decline a file whose descriptor is open. It may set `component_state`, which `close` frees. */
    bool (*open)(ompi_fs_file_t *file, const ompi_fs_location_t *location);
    void (*close)(ompi_fs_file_t *file);
    /* The program has synced the file or asked for atomic mode, and so expects to see what others have written. */
    void (*refresh)(ompi_fs_file_t *file);

    /* Whether to wait for a byte-range lock by trying again and again, because the system's own wait is slow. */
    bool polls_for_locks;

    /* These bracket every use of the three below, and every change of size. */
    void (*begin)(ompi_fs_region_t *region);
    int (*end)(const ompi_fs_region_t *region);

    /* These behave as the system calls of the same names. */
    ssize_t (*pread)(const ompi_fs_file_t *file, void *bytes, size_t length, int64_t offset);
    ssize_t (*pwrite)(const ompi_fs_file_t *file, const void *bytes, size_t length, int64_t offset);
    int (*fstat)(const ompi_fs_file_t *file, struct stat *about);
} ompi_fs_ops_t;

/* base/base.c */

/* The parameter fs_sync_on_close. */
extern bool ompi_fs_syncs_on_close;

/* Chooses the component for a file whose descriptor is open. */
int ompi_fs_select(ompi_fs_file_t *file, const ompi_fs_directory_t *created_in);

/* base/open.c */

/* Prepares a file that is not open yet. Destroying it closes it, if that is still needed. */
void ompi_fs_file_init(ompi_fs_file_t *file, const char *name, int amode, int process_count);
void ompi_fs_file_destroy(ompi_fs_file_t *file);

/* One process opens or creates the file first. The others then open it, and expect the inode that the first found. */
int ompi_fs_open_first(ompi_fs_file_t *file, int permissions, uint64_t *inode);
int ompi_fs_open_after_first(ompi_fs_file_t *file, uint64_t first_inode);

/* Closes the descriptor, whatever happens. It returns `rc`, unless that is MPI_SUCCESS and it fails itself. */
int ompi_fs_close(ompi_fs_file_t *file, int rc);
int ompi_fs_delete(const char *name);

/* The path in a file's name, which stays valid if the program changes its directory. The caller frees it. */
char *ompi_fs_absolute_path(const char *name);

/* base/lock.c */

/* The region that covers the bytes `from` up to `to`. It has no lock yet. */
ompi_fs_region_t ompi_fs_region(ompi_fs_file_t *file, bool write, int64_t from, int64_t to);

/* Waits for a byte-range lock on a region that has no lock. On failure, it returns false and sets errno. */
OPAL_API bool ompi_fs_lock(ompi_fs_region_t *region);

/*
 * Every access to a file's data or size lies between these two. In between, the caller may hold a lock, so it must
 * neither wait for another rank nor call the program. The second releases a byte-range lock. It returns `rc`, unless
 * that is MPI_SUCCESS and it fails itself.
 */
void ompi_fs_begin(ompi_fs_region_t *region);
int ompi_fs_end(const ompi_fs_region_t *region, int rc);

/* With these, processes find out whether they see each other's locks. They never wait, and describe no failure. */
bool ompi_fs_try_lock_byte(const ompi_fs_file_t *file, int64_t offset);
bool ompi_fs_sees_locked_byte(const ompi_fs_file_t *file, int64_t offset);
void ompi_fs_unlock_byte(const ompi_fs_file_t *file, int64_t offset);

/* Sleeps between two attempts at a lock, for half a second at most. */
void ompi_fs_pause(uint64_t nanoseconds);

/* base/access.c. The first four are called between ompi_fs_begin and ompi_fs_end. */

/* Reads or writes contiguous bytes. `*done` is short only after a failure or at the end of the file. */
OPAL_API int ompi_fs_access(const ompi_fs_file_t *file, bool write, char *bytes, size_t length, int64_t offset,
                            size_t *done);
int ompi_fs_get_size(const ompi_fs_file_t *file, int64_t *size);
int ompi_fs_set_size(const ompi_fs_file_t *file, int64_t size);
int ompi_fs_preallocate(const ompi_fs_file_t *file, int64_t size);

/* Forces the file to the disk. */
OPAL_API int ompi_fs_flush(const ompi_fs_file_t *file);
/* Does the same for MPI_File_sync or MPI_File_close, and clears `is_unsynced`. */
int ompi_fs_sync(ompi_fs_file_t *file);
/* Makes later reads see what other hosts have written. */
void ompi_fs_refresh(ompi_fs_file_t *file);

/* base/error.c */

/* Describes a failed system call as "cannot `action` `name`", and returns the error class for its errno. */
OPAL_API OPAL_COLD int ompi_fs_error(int error, const char *action, const char *name);

/* Combines the results of two steps, the second of which is done even if the first has failed. */
static inline int ompi_first_error(int first, int second)
{
    return first != MPI_SUCCESS ? first : second;
}

/* base/revalidate.c */

/*
 * Makes a network file system's client ask its server for the attributes of a file or directory, so that a stat that
 * follows is up to date. An empty path means `fd` itself. A failure is left for that stat to report.
 */
OPAL_API void ompi_fs_revalidate(int fd, const char *path);

/*
 * Revalidates each directory on the way to a file, and returns the last. The file need not exist. The caller frees the
 * result's path.
 */
ompi_fs_directory_t ompi_fs_revalidate_path(const char *path);

#endif
