/* Ends the whole job, for shmem_global_exit or for an error. */
#include "oshmem/oshmem.h"

#include "ompi/errhandler/caller.h"
#include "orte/runtime/runtime.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum { HANDLERS_SECONDS = 10 }; /* How long the program's exit handlers may run. */

static atomic_bool exiting; /* Some thread has called shmem_global_exit. */
static int exit_status;

static _Noreturn void end_job(void)
{
    char message[64] = "";
    if (exit_status)
        snprintf(message, sizeof message, "shmem_global_exit was called with status %d", exit_status);
    fflush(NULL);
    orte_abort(exit_status, message);
}

/* This runs after the program's exit handlers and destructors, and before those of the libraries below. */
__attribute__((destructor(101))) static void after_handlers(void)
{
    if (exiting)
        end_job();
}

/* An exit handler may wait for the other PEs, as MPI_Finalize does, and those will never come. */
static void *limit_handlers(void *unused OPAL_UNUSED)
{
    unsigned left = HANDLERS_SECONDS;
    while (left)
        left = sleep(left);
    end_job();
}

/* This PE ends as a C program does. If an exit handler calls the library, that ends the job at once. */
void oshmem_global_exit(int status)
{
    static _Thread_local bool inside;
    if (inside)
        end_job();
    inside = true;

    /* If several threads call, the first ends the process and the others wait for that. */
    while (atomic_exchange(&exiting, true))
        pause();
    exit_status = status;
    oshmem.n_pes = 0;

    pthread_t thread;
    if (pthread_create(&thread, NULL, limit_handlers, NULL) != 0)
        end_job();
    exit(status);
}

void oshmem_fail(const oshmem_call_t *call, const char *format, ...)
{
    char message[OPAL_MESSAGE_MAX];
    int length = snprintf(message, sizeof message, "%s: ", call->name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + length, sizeof message - (size_t)length, format, arguments);
    va_end(arguments);

    /* A call from an exit handler must not change the status that the program has chosen. */
    if (exiting)
        end_job();
    orte_abort(EXIT_FAILURE, ompi_with_caller(message));
}

void oshmem_fail_uninitialized(const oshmem_call_t *call)
{
    oshmem_fail(call, "it was called %s", oshmem.generation ? "after shmem_finalize" : "before shmem_init");
}
