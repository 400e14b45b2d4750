/* Ending the whole job: at the user's wish, or for an error. */
#include "oshmem/runtime/runtime.h"

#include "orte/runtime/runtime.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum { HANDLERS_SECONDS = 10 };

static atomic_bool exiting;
static int exit_status;

static _Noreturn void end_job(void)
{
    char message[64] = "";
    if (exit_status)
        snprintf(message, sizeof message, "shmem_global_exit was called with status %d", exit_status);
    fflush(NULL);
    orte_abort(exit_status, message);
}

/* Runs after the program's exit handlers and destructors, and before those of the libraries below. */
__attribute__((destructor(101))) static void after_handlers(void)
{
    if (exiting)
        end_job();
}

/* A handler may wait for the other PEs, as MPI_Finalize does. */
static void *limit_handlers(void *unused OPAL_UNUSED)
{
    for (unsigned left = HANDLERS_SECONDS; left;)
        left = sleep(left);
    end_job();
}

/* This PE ends as a C program does. Should a handler call the library, that ends the job at once. */
void oshmem_global_exit(int status)
{
    static _Thread_local bool inside;
    if (inside)
        end_job();
    inside = true;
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
    if (exiting)
        end_job();
    orte_abort(EXIT_FAILURE, message);
}

void oshmem_fail_unstarted(const oshmem_call_t *call)
{
    oshmem_fail(call, "it was called %s", oshmem.generation ? "after shmem_finalize" : "before shmem_init");
}
