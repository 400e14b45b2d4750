/*
 * Finds the last moment of `exit`. A program may finalize MPI from any exit handler or destructor, and the launcher's
 * connection must outlast them all.
 *
 * Exit handlers run in the reverse order of their registration, and one of them runs the destructors of every library.
 * That one is registered just before main. So the handler that we register as we are loaded runs after the destructors
 * if the program was linked to us. After a dlopen, or in a static program, it runs before them; our destructor then
 * registers it again. It must be on_exit, since atexit ties a handler to its library's destructors.
 */
#include "orte/runtime/internal.h"

#include <unistd.h>

static void (*last_call)(void);
static pid_t registering_pid; /* a forked child inherits the handlers, and must not make the call */
static int exit_status;

void orte_call_last(void (*function)(void))
{
    registering_pid = getpid();
    last_call = function;
}

int orte_own_exit_status(void)
{
    return exit_status;
}

static void finish(void)
{
    if (last_call && getpid() == registering_pid)
        last_call();
}

#if OPAL_HAVE_ON_EXIT
static bool handler_has_run, destructor_has_run;

static void exit_handler(int status, void *unused OPAL_UNUSED)
{
    exit_status = status;
    handler_has_run = true;
    if (destructor_has_run)
        finish();
}

__attribute__((constructor(101))) static void on_load(void)
{
    on_exit(exit_handler, NULL);
}

__attribute__((destructor(101))) static void on_unload(void)
{
    destructor_has_run = true;
    if (handler_has_run && on_exit(exit_handler, NULL) != 0)
        finish();
}
#else
/* This still comes after the program's own handlers and destructors, and after those of libraries that need ours. */
__attribute__((destructor(101))) static void on_unload(void)
{
    finish();
}
#endif
