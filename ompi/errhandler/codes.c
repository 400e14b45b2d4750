/* Error classes, codes and strings. The library's own codes are its classes. */
#include "ompi/errhandler/errhandler.h"

#include "opal/util/text.h"

#include <pthread.h>
#include <stdio.h>

typedef struct {
    int code;
    const char *name, *meaning;
} standard_t;

#define CLASS(name, meaning)                                                                                           \
    {                                                                                                                  \
        name, #name, meaning                                                                                           \
    }
static const standard_t standard[] = {
    CLASS(MPI_SUCCESS, "no error"),
    CLASS(MPI_ERR_BUFFER, "invalid buffer"),
    CLASS(MPI_ERR_COUNT, "invalid count"),
    CLASS(MPI_ERR_TYPE, "invalid datatype"),
    CLASS(MPI_ERR_TAG, "invalid tag"),
    CLASS(MPI_ERR_COMM, "invalid communicator"),
    CLASS(MPI_ERR_RANK, "invalid rank"),
    CLASS(MPI_ERR_REQUEST, "invalid request"),
    CLASS(MPI_ERR_ROOT, "invalid root"),
    CLASS(MPI_ERR_GROUP, "invalid group"),
    CLASS(MPI_ERR_OP, "invalid operation"),
    CLASS(MPI_ERR_TOPOLOGY, "invalid topology"),
    CLASS(MPI_ERR_DIMS, "invalid dimensions"),
    CLASS(MPI_ERR_ARG, "invalid argument"),
    CLASS(MPI_ERR_UNKNOWN, "unknown error"),
    CLASS(MPI_ERR_TRUNCATE, "message truncated"),
    CLASS(MPI_ERR_OTHER, "error of no other class"),
    CLASS(MPI_ERR_INTERN, "internal error"),
    CLASS(MPI_ERR_PENDING, "request still pending"),
    CLASS(MPI_ERR_IN_STATUS, "the error is in a status"),
    CLASS(MPI_ERR_ACCESS, "permission denied"),
    CLASS(MPI_ERR_AMODE, "invalid access mode"),
    CLASS(MPI_ERR_ASSERT, "invalid assertion"),
    CLASS(MPI_ERR_BAD_FILE, "invalid file name"),
    CLASS(MPI_ERR_BASE, "invalid base address"),
    CLASS(MPI_ERR_CONVERSION, "data conversion failed"),
    CLASS(MPI_ERR_DISP, "invalid displacement"),
    CLASS(MPI_ERR_DUP_DATAREP, "data representation already defined"),
    CLASS(MPI_ERR_FILE_EXISTS, "file exists"),
    CLASS(MPI_ERR_FILE_IN_USE, "file in use"),
    CLASS(MPI_ERR_FILE, "invalid file"),
    CLASS(MPI_ERR_INFO_KEY, "invalid info key"),
    CLASS(MPI_ERR_INFO_NOKEY, "no such info key"),
    CLASS(MPI_ERR_INFO_VALUE, "invalid info value"),
    CLASS(MPI_ERR_INFO, "invalid info object"),
    CLASS(MPI_ERR_IO, "input or output failed"),
    CLASS(MPI_ERR_KEYVAL, "invalid attribute key"),
    CLASS(MPI_ERR_LOCKTYPE, "invalid lock type"),
    CLASS(MPI_ERR_NAME, "no such service name"),
    CLASS(MPI_ERR_NO_MEM, "out of memory"),
    CLASS(MPI_ERR_NOT_SAME, "ranks disagree on an argument"),
    CLASS(MPI_ERR_NO_SPACE, "no space left"),
    CLASS(MPI_ERR_NO_SUCH_FILE, "no such file"),
    CLASS(MPI_ERR_PORT, "invalid port name"),
    CLASS(MPI_ERR_QUOTA, "quota exceeded"),
    CLASS(MPI_ERR_READ_ONLY, "read-only file or file system"),
    CLASS(MPI_ERR_RMA_ATTACH, "memory cannot be attached"),
    CLASS(MPI_ERR_RMA_CONFLICT, "conflicting accesses to a window"),
    CLASS(MPI_ERR_RMA_RANGE, "access outside the window"),
    CLASS(MPI_ERR_RMA_SHARED, "memory cannot be shared"),
    CLASS(MPI_ERR_RMA_SYNC, "wrong synchronisation of a window"),
    CLASS(MPI_ERR_SERVICE, "invalid service name"),
    CLASS(MPI_ERR_SIZE, "invalid size"),
    CLASS(MPI_ERR_SPAWN, "processes could not be started"),
    CLASS(MPI_ERR_UNSUPPORTED_DATAREP, "unsupported data representation"),
    CLASS(MPI_ERR_UNSUPPORTED_OPERATION, "unsupported operation"),
    CLASS(MPI_ERR_WIN, "invalid window"),
    CLASS(MPI_ERR_RMA_FLAVOR, "wrong flavour of window"),
    CLASS(MPI_ERR_PROC_ABORTED, "a peer has failed"),
    CLASS(MPI_ERR_VALUE_TOO_LARGE, "value too large for its argument"),
    CLASS(MPI_ERR_SESSION, "invalid session"),
    CLASS(MPI_ERR_ERRHANDLER, "invalid error handler"),
    CLASS(MPI_ERR_ABI, "invalid use of the ABI functions"),
    CLASS(MPIX_ERR_PROC_FAILED, "a process has died"),
    CLASS(MPIX_ERR_PROC_FAILED_PENDING, "a possible sender has died, and the request is still pending"),
    CLASS(MPIX_ERR_REVOKED, "the communicator is revoked"),
    CLASS(MPI_T_ERR_CANNOT_INIT, "the tool interface cannot start"),
    CLASS(MPI_T_ERR_NOT_ACCESSIBLE, "not accessible now"),
    CLASS(MPI_T_ERR_NOT_INITIALIZED, "the tool interface is not started"),
    CLASS(MPI_T_ERR_NOT_SUPPORTED, "not supported"),
    CLASS(MPI_T_ERR_MEMORY, "out of memory"),
    CLASS(MPI_T_ERR_INVALID, "invalid argument"),
    CLASS(MPI_T_ERR_INVALID_INDEX, "invalid index"),
    CLASS(MPI_T_ERR_INVALID_ITEM, "invalid item"),
    CLASS(MPI_T_ERR_INVALID_SESSION, "invalid session"),
    CLASS(MPI_T_ERR_INVALID_HANDLE, "invalid handle"),
    CLASS(MPI_T_ERR_INVALID_NAME, "invalid name"),
    CLASS(MPI_T_ERR_OUT_OF_HANDLES, "no more handles"),
    CLASS(MPI_T_ERR_OUT_OF_SESSIONS, "no more sessions"),
    CLASS(MPI_T_ERR_CVAR_SET_NOT_NOW, "the variable cannot be set now"),
    CLASS(MPI_T_ERR_CVAR_SET_NEVER, "the variable cannot be set"),
    CLASS(MPI_T_ERR_PVAR_NO_WRITE, "the variable cannot be written"),
    CLASS(MPI_T_ERR_PVAR_NO_STARTSTOP, "the variable cannot be started or stopped"),
    CLASS(MPI_T_ERR_PVAR_NO_ATOMIC, "the variable cannot be read and reset at once"),
    CLASS(MPI_ERR_LASTCODE, "the last error code"),
};

/* The user's, from MPI_ERR_LASTCODE + 1. A class is its own class; a removed one has none. */
typedef struct {
    int error_class;
    char *string;
} added_t;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static added_t *added;
static int added_count;
_Atomic int ompi_last_used_code = MPI_ERR_LASTCODE;

static _Thread_local struct {
    int code;
    char text[MPI_MAX_ERROR_STRING];
} latest;

static const standard_t *find_standard(int code)
{
    for (size_t i = 0; i < OPAL_COUNT_OF(standard); i++)
        if (standard[i].code == code)
            return &standard[i];
    return NULL;
}

static added_t *find_added(int code)
{
    bool in_range = code > MPI_ERR_LASTCODE && code - MPI_ERR_LASTCODE <= added_count;
    return in_range && added[code - MPI_ERR_LASTCODE - 1].error_class ? &added[code - MPI_ERR_LASTCODE - 1] : NULL;
}

static int unlock(int rc)
{
    pthread_mutex_unlock(&mutex);
    return rc;
}

static int not_a_code(int code)
{
    return ompi_fail(MPI_ERR_ARG, "errorcode is %d, which is not an error code", code);
}

static int not_added(const char *name, int code)
{
    return ompi_fail(MPI_ERR_ARG, "%s is %d, which the program has not added as one", name, code);
}

const char *ompi_error_name(int code)
{
    return find_standard(code) ? find_standard(code)->name : NULL;
}

int ompi_remember(int code, const char *call)
{
    latest.code = code;
    snprintf(latest.text, sizeof latest.text, "%s: %s", call, opal_last_error());
    return code;
}

int ompi_error_class(int errorcode, int *errorclass)
{
    pthread_mutex_lock(&mutex);
    const added_t *entry = find_added(errorcode);
    if (!entry && !find_standard(errorcode))
        return unlock(not_a_code(errorcode));
    *errorclass = entry ? entry->error_class : errorcode;
    return unlock(MPI_SUCCESS);
}

/* For the class of this thread's latest error, the string also has that error's description. */
int ompi_error_string(int errorcode, char *string, int *resultlen)
{
    const standard_t *known = find_standard(errorcode);
    pthread_mutex_lock(&mutex);
    const added_t *entry = find_added(errorcode);
    if (!entry && !known)
        return unlock(not_a_code(errorcode));
    if (entry)
        opal_copy_string(string, MPI_MAX_ERROR_STRING, entry->string ? entry->string : "");
    else if (errorcode && errorcode == latest.code)
        snprintf(string, MPI_MAX_ERROR_STRING, "%s: %s: %.400s", known->name, known->meaning, latest.text);
    else
        snprintf(string, MPI_MAX_ERROR_STRING, "%s: %s", known->name, known->meaning);
    *resultlen = (int)strlen(string);
    return unlock(MPI_SUCCESS);
}

/* A class of 0 makes a new class. */
static int add(int error_class)
{
    int code = MPI_ERR_LASTCODE + ++added_count;
    ompi_last_used_code = code;
    added = opal_realloc(added, (size_t)added_count, sizeof *added);
    added[added_count - 1] = (added_t){.error_class = error_class ? error_class : code};
    return code;
}

int ompi_add_error_class(int *errorclass)
{
    pthread_mutex_lock(&mutex);
    *errorclass = add(0);
    return unlock(MPI_SUCCESS);
}

int ompi_add_error_code(int errorclass, int *errorcode)
{
    pthread_mutex_lock(&mutex);
    const added_t *entry = find_added(errorclass);
    if (entry ? entry->error_class != errorclass : !errorclass || !find_standard(errorclass))
        return unlock(ompi_fail(MPI_ERR_ARG, "errorclass is %d, which is not an error class", errorclass));
    *errorcode = add(errorclass);
    return unlock(MPI_SUCCESS);
}

static int set_string(int errorcode, const char *string)
{
    pthread_mutex_lock(&mutex);
    added_t *entry = find_added(errorcode);
    if (!entry)
        return unlock(not_added("errorcode", errorcode));
    if (!string && !entry->string)
        return unlock(ompi_fail(MPI_ERR_ARG, "errorcode is %d, which has no string", errorcode));
    free(entry->string);
    entry->string = string ? opal_strdup(string) : NULL;
    return unlock(MPI_SUCCESS);
}

int ompi_add_error_string(int errorcode, const char *string)
{
    if (strlen(string) >= MPI_MAX_ERROR_STRING)
        return ompi_fail(MPI_ERR_ARG, "string has %zu characters, and the limit is %d", strlen(string),
                         MPI_MAX_ERROR_STRING - 1);
    return set_string(errorcode, string);
}

int ompi_remove_error_string(int errorcode)
{
    return set_string(errorcode, NULL);
}

static int remove_added(const char *name, int code, bool is_class)
{
    pthread_mutex_lock(&mutex);
    added_t *entry = find_added(code);
    if (!entry || (entry->error_class == code) != is_class)
        return unlock(not_added(name, code));
    bool in_use = entry->string;
    for (int i = 0; is_class && i < added_count; i++)
        in_use |= &added[i] != entry && added[i].error_class == code;
    if (in_use)
        return unlock(
            ompi_fail(MPI_ERR_ARG, "%s is %d, which still has a string or codes; remove those first", name, code));
    entry->error_class = 0;
    while (added_count && !added[added_count - 1].error_class)
        ompi_last_used_code = MPI_ERR_LASTCODE + --added_count;
    return unlock(MPI_SUCCESS);
}

int ompi_remove_error_code(int errorcode)
{
    return remove_added("errorcode", errorcode, false);
}

int ompi_remove_error_class(int errorclass)
{
    return remove_added("errorclass", errorclass, true);
}
