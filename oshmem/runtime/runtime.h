/* The library's start and end. */
#ifndef OSHMEM_RUNTIME_RUNTIME_H
#define OSHMEM_RUNTIME_RUNTIME_H

#include "oshmem/oshmem.h"

/* Calls nest, and the library may start again after its end. Returns the thread level. */
int oshmem_init(int requested, const oshmem_call_t *call);
void oshmem_finalize(const oshmem_call_t *call);
/* For start_pes, whose programs do not finalize. */
void oshmem_init_until_exit(const oshmem_call_t *call);

_Noreturn void oshmem_global_exit(int status);
/* Leaves a handler of the program's own alone. */
void oshmem_flush_at_termination(bool wanted);

/* The specification's variables. */
typedef struct {
    size_t heap_size;
    bool share_globals, version, info, debug;
} oshmem_settings_t;

oshmem_settings_t oshmem_read_settings(const oshmem_call_t *call);
/* Prints what the variables ask for. */
void oshmem_show_settings(const oshmem_settings_t *settings);

#endif
