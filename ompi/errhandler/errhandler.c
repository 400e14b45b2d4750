#include "ompi/errhandler/errhandler.h"

#include "orte/runtime/runtime.h"

#include <pthread.h>

static ompi_errhandler_t errors_are_fatal, errors_abort, errors_return;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards every owner's handler */

typedef struct {
    ompi_errhandler_t *errhandler;
    ompi_kind_t kind;
    uint32_t handle;
} target_t;

static _Thread_local target_t blamed;

ompi_owner_t ompi_file_null = {.errhandler = &errors_return};

void ompi_errhandlers_predefine(void)
{
    ompi_object_predefine(&errors_are_fatal, OMPI_KIND_ERRHANDLER, MPI_ERRORS_ARE_FATAL);
    ompi_object_predefine(&errors_abort, OMPI_KIND_ERRHANDLER, MPI_ERRORS_ABORT);
    ompi_object_predefine(&errors_return, OMPI_KIND_ERRHANDLER, MPI_ERRORS_RETURN);
    ompi_file_null.object.handle = (uint32_t)(uintptr_t)MPI_FILE_NULL;
}

void ompi_errhandler_release(ompi_errhandler_t *errhandler)
{
    if (ompi_drop(errhandler))
        ompi_object_delete(errhandler);
}

ompi_errhandler_t *ompi_errhandler_of(void *owner)
{
    pthread_mutex_lock(&mutex);
    ompi_errhandler_t *errhandler = ompi_retain(((ompi_owner_t *)owner)->errhandler);
    pthread_mutex_unlock(&mutex);
    return errhandler ? errhandler : &errors_are_fatal;
}

int ompi_errhandler_attach(void *object, ompi_kind_t kind, ompi_errhandler_t *errhandler)
{
    ompi_owner_t *owner = object;
    if (errhandler && errhandler->for_kind && errhandler->for_kind != kind)
        return ompi_fail(MPI_ERR_ERRHANDLER, "errhandler (0x%x) was created for another kind of object",
                         errhandler->object.handle);
    pthread_mutex_lock(&mutex);
    ompi_errhandler_t *old = owner->errhandler;
    owner->errhandler = ompi_retain(errhandler);
    pthread_mutex_unlock(&mutex);
    ompi_errhandler_release(old);
    return MPI_SUCCESS;
}

/* Programs from before MPI-4 set a handler on MPI_COMM_WORLD alone, and expect it to get such errors. */
static ompi_owner_t *default_owner(void)
{
    ompi_owner_t *self = ompi_find((uintptr_t)MPI_COMM_SELF, OMPI_KIND_COMM);
    pthread_mutex_lock(&mutex);
    bool chosen = self && self->errhandler;
    pthread_mutex_unlock(&mutex);
    return chosen ? self : ompi_find((uintptr_t)MPI_COMM_WORLD, OMPI_KIND_COMM);
}

static target_t target_of(ompi_owner_t *owner)
{
    if (!owner && !(owner = default_owner()))
        return (target_t){.errhandler = &errors_are_fatal};
    ompi_errhandler_t *errhandler = ompi_errhandler_of(owner);
    return (target_t){errhandler, errhandler->for_kind, owner->object.handle};
}

void ompi_blame(void *owner)
{
    if (!blamed.errhandler)
        blamed = target_of(owner);
}

void ompi_blame_handler(ompi_errhandler_t *errhandler, ompi_kind_t kind, const void *handle)
{
    if (!blamed.errhandler && errhandler && (!errhandler->for_kind || errhandler->for_kind == kind))
        blamed = (target_t){ompi_retain(errhandler), kind, (uint32_t)(uintptr_t)handle};
}

int ompi_raise(void *owner, int code, const char *call)
{
    ompi_blame(owner);
    target_t target = blamed;
    blamed.errhandler = NULL;
    ompi_remember(code, call);
    if (target.errhandler->for_kind) {
        target.errhandler->callback.abi->handle_error(&target.errhandler->callback, target.kind, target.handle, code);
    } else if (target.errhandler != &errors_return) {
        const char *name = ompi_error_name(code);
        orte_abort(code ? code : MPI_ERR_UNKNOWN,
                   opal_format("%s failed with %s: %s", call, name ? name : "an error code of the program's",
                               opal_last_error()));
    }
    ompi_errhandler_release(target.errhandler);
    return code;
}

int ompi_create_errhandler(ompi_callback_t function, ompi_errhandler_t **errhandler, ompi_kind_t kind)
{
    if (!function.function)
        return ompi_fail(MPI_ERR_ARG, "the handler's function is NULL");
    *errhandler = ompi_object_new(sizeof **errhandler, OMPI_KIND_ERRHANDLER);
    (*errhandler)->for_kind = kind;
    (*errhandler)->callback = function;
    return MPI_SUCCESS;
}

int ompi_errhandler_free(ompi_errhandler_t **errhandler)
{
    ompi_errhandler_release(*errhandler);
    *errhandler = NULL;
    return MPI_SUCCESS;
}

static int call_errhandler(void *owner, int code, const char *call)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    if (ompi_error_string(code, text, &length) != MPI_SUCCESS)
        text[0] = '\0';
    opal_record_error("the program raised error code %d%s%s", code, *text ? ": " : "", text);
    ompi_raise(owner, code, call);
    return MPI_SUCCESS;
}

#define OWNER_FUNCTIONS(name, Name, kind, owner)                                                                       \
    int ompi_##name##_set_errhandler(ompi_##name##_t *name, ompi_errhandler_t *errhandler)                             \
    {                                                                                                                  \
        return ompi_errhandler_attach(owner, kind, errhandler);                                                        \
    }                                                                                                                  \
    int ompi_##name##_get_errhandler(ompi_##name##_t *name, ompi_errhandler_t **errhandler)                            \
    {                                                                                                                  \
        *errhandler = ompi_errhandler_of(owner);                                                                       \
        return MPI_SUCCESS;                                                                                            \
    }                                                                                                                  \
    int ompi_##name##_call_errhandler(ompi_##name##_t *name, int errorcode)                                            \
    {                                                                                                                  \
        return call_errhandler(owner, errorcode, "MPI_" #Name "_call_errhandler");                                     \
    }

OWNER_FUNCTIONS(comm, Comm, OMPI_KIND_COMM, comm)
OWNER_FUNCTIONS(win, Win, OMPI_KIND_WIN, win)
OWNER_FUNCTIONS(session, Session, OMPI_KIND_SESSION, session)
OWNER_FUNCTIONS(file, File, OMPI_KIND_FILE, ompi_file_owner(file))
