/* Error handlers: making them, attaching them to objects, and choosing and calling the one for an error. */
#include "ompi/errhandler/errhandler.h"

#include "ompi/errhandler/caller.h"
#include "opal/util/text.h"
#include "orte/protocol/protocol.h"
#include "orte/runtime/runtime.h"

#include <pthread.h>

static ompi_errhandler_t errors_are_fatal;
static ompi_errhandler_t errors_abort;
static ompi_errhandler_t errors_return;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards every owner's handler */

/* The handler to call, and the object to pass to it. */
typedef struct {
    ompi_errhandler_t *errhandler; /* a reference, or NULL while the context is not set */
    ompi_kind_t kind;
    uint32_t handle;
} error_context_t;

static _Thread_local error_context_t error_context;

ompi_owner_t ompi_file_null = {.errhandler = &errors_return};

void ompi_errhandlers_predefine(void)
{
    ompi_object_predefine(&errors_are_fatal, OMPI_KIND_ERRHANDLER, MPI_ERRORS_ARE_FATAL);
    ompi_object_predefine(&errors_abort, OMPI_KIND_ERRHANDLER, MPI_ERRORS_ABORT);
    ompi_object_predefine(&errors_return, OMPI_KIND_ERRHANDLER, MPI_ERRORS_RETURN);
    ompi_file_null.object.handle = (uint32_t)(uintptr_t)MPI_FILE_NULL;
}

const char *ompi_initial_errhandler_name(void)
{
    const char *name = getenv(ORTE_ENV_ERRHANDLER);
    return name && *name ? name : "mpi_errors_are_fatal";
}

int ompi_check_errhandler_name(const char *name)
{
    if (opal_word_index(ORTE_ERRHANDLER_NAMES, name) >= 0)
        return MPI_SUCCESS;
    return ompi_fail(MPI_ERR_ARG, "mpi_initial_errhandler is \"%.100s\", and must be one of " ORTE_ERRHANDLER_NAMES,
                     name);
}

/* It must work before MPI has started, so it reads no parameter. */
ompi_errhandler_t *ompi_initial_errhandler(void)
{
    ompi_errhandler_t *const handlers[] = {NULL, &errors_abort, &errors_return};
    return handlers[OPAL_MAX(opal_word_index(ORTE_ERRHANDLER_NAMES, ompi_initial_errhandler_name()), 0)];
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

static bool is_user_defined(const ompi_errhandler_t *errhandler)
{
    return errhandler->for_kind != OMPI_KIND_NONE;
}

static bool suits_kind(const ompi_errhandler_t *errhandler, ompi_kind_t kind)
{
    return !is_user_defined(errhandler) || errhandler->for_kind == kind;
}

int ompi_errhandler_attach(void *object, ompi_kind_t kind, ompi_errhandler_t *errhandler)
{
    if (errhandler && !suits_kind(errhandler, kind))
        return ompi_fail(MPI_ERR_ERRHANDLER, "errhandler (0x%x) was created for another kind of object",
                         errhandler->object.handle);

    ompi_owner_t *owner = object;
    pthread_mutex_lock(&mutex);
    ompi_errhandler_t *old = owner->errhandler;
    owner->errhandler = ompi_retain(errhandler);
    pthread_mutex_unlock(&mutex);

    ompi_errhandler_release(old);
    return MPI_SUCCESS;
}

/*
 * An error that has no object goes to MPI_COMM_SELF. But programs from before MPI-4 set a handler on MPI_COMM_WORLD
 * alone and expect it to get such errors, so it does while MPI_COMM_SELF has none. Outside the world model this is
 * NULL.
 */
static ompi_owner_t *default_owner(void)
{
    ompi_owner_t *self = ompi_find((uintptr_t)MPI_COMM_SELF, OMPI_KIND_COMM);
    pthread_mutex_lock(&mutex);
    bool self_has_handler = self && self->errhandler;
    pthread_mutex_unlock(&mutex);

    return self_has_handler ? self : ompi_find((uintptr_t)MPI_COMM_WORLD, OMPI_KIND_COMM);
}

void ompi_set_error_context(void *object)
{
    if (error_context.errhandler)
        return;

    ompi_owner_t *owner = object ? object : default_owner();
    if (owner) {
        ompi_errhandler_t *errhandler = ompi_errhandler_of(owner);
        error_context = (error_context_t){errhandler, errhandler->for_kind, owner->object.handle};
    } else {
        ompi_errhandler_t *initial = ompi_initial_errhandler();
        error_context = (error_context_t){.errhandler = initial ? initial : &errors_are_fatal};
    }
}

void ompi_set_error_context_handler(ompi_errhandler_t *errhandler, ompi_kind_t kind, const void *handle)
{
    if (!error_context.errhandler && errhandler && suits_kind(errhandler, kind))
        error_context = (error_context_t){ompi_retain(errhandler), kind, (uint32_t)(uintptr_t)handle};
}

const char *(*ompi_caller_hook)(void);

char *ompi_with_caller(const char *message)
{
    return ompi_caller_hook ? opal_format("%s; the call is at %s", message, ompi_caller_hook()) : opal_strdup(message);
}

/* MPI_ERRORS_ARE_FATAL and MPI_ERRORS_ABORT both end the whole job. */
static _Noreturn void abort_for_error(int code, const char *call)
{
    const char *name = ompi_error_name(code);
    char *message =
        opal_format("%s failed with %s: %s", call, name ? name : "an error code of the program's", opal_last_error());
    orte_abort(code == MPI_SUCCESS ? MPI_ERR_UNKNOWN : code, ompi_with_caller(message));
}

int ompi_raise(void *owner, int code, const char *call)
{
    /* The context is cleared before the handler runs, since that may make MPI calls that fail too. */
    ompi_set_error_context(owner);
    error_context_t context = error_context;
    error_context.errhandler = NULL;
    ompi_save_error_description(code, call);

    ompi_errhandler_t *errhandler = context.errhandler;
    if (is_user_defined(errhandler))
        errhandler->callback.abi->handle_error(&errhandler->callback, context.kind, context.handle, code);
    else if (errhandler != &errors_return)
        abort_for_error(code, call);

    ompi_errhandler_release(errhandler);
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

/* Defines MPI_X_set_errhandler, MPI_X_get_errhandler and MPI_X_call_errhandler for one kind of object. */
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
