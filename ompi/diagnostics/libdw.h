/* libdw is opened at its first use, so that no job pays for loading it, and none needs it installed. */
#ifndef OMPI_DIAGNOSTICS_LIBDW_H
#define OMPI_DIAGNOSTICS_LIBDW_H

#include "opal/util/base.h"

/* The parameter watch_debug_directory. */
#define OMPI_DEBUG_DIRECTORY "/usr/lib/debug"
extern const char *ompi_debug_directory;

#if OPAL_HAVE_LIBDW

#include <elfutils/libdwfl.h>

/* clang-format off */
#define OMPI_LIBDW_FUNCTIONS(X)                                                                                        \
    X(dwfl, begin)                                                                                                     \
    X(dwfl, report_begin)                                                                                              \
    X(dwfl, report_end)                                                                                                \
    X(dwfl, linux_proc_report)                                                                                         \
    X(dwfl, linux_proc_find_elf)                                                                                       \
    X(dwfl, build_id_find_debuginfo)                                                                                   \
    X(dwfl, addrmodule)                                                                                                \
    X(dwfl, module_getsymtab_first_global)                                                                             \
    X(dwfl, module_addrinfo)                                                                                           \
    X(dwfl, module_addrdie)                                                                                            \
    X(dwfl, module_nextcu)                                                                                             \
    X(dwfl, attach_state)                                                                                              \
    X(dwfl, getthread_frames)                                                                                          \
    X(dwfl, thread_state_registers)                                                                                    \
    X(dwfl, thread_state_register_pc)                                                                                  \
    X(dwfl, frame_pc)                                                                                                  \
    X(dwarf, aggregate_size)                                                                                           \
    X(dwarf, attr_integrate)                                                                                           \
    X(dwarf, child)                                                                                                    \
    X(dwarf, diename)                                                                                                  \
    X(dwarf, formref_die)                                                                                              \
    X(dwarf, formstring)                                                                                               \
    X(dwarf, formudata)                                                                                                \
    X(dwarf, getlocation)                                                                                              \
    X(dwarf, peel_type)                                                                                                \
    X(dwarf, siblingof)                                                                                                \
    X(dwarf, tag)                                                                                                      \
    X(dwarf, haspc)                                                                                                    \
    X(dwarf, getsrc_die)                                                                                               \
    X(dwarf, linesrc)                                                                                                  \
    X(dwarf, lineno)
/* clang-format on */
#define OMPI_LIBDW_MEMBER(family, name) __typeof__(family##_##name) *name;

typedef struct {
    OMPI_LIBDW_FUNCTIONS(OMPI_LIBDW_MEMBER)
    Dwfl *session; /* Its modules are this process's program and libraries. */
} ompi_dw_t;
extern ompi_dw_t ompi_dw;

/* All use of ompi_dw lies between these two. The first returns false if libdw is missing, and locks even then. */
bool ompi_dw_lock(void);
void ompi_dw_unlock(void);

/* Takes up the libraries that have been opened since the modules were last listed. */
void ompi_dw_list_modules(void);

/* Returns the compilation unit of some code, or NULL. `bias` gets the distance from its addresses to those in memory.
 */
Dwarf_Die *ompi_dw_find_unit(uintptr_t address, Dwarf_Addr *bias);

#endif
#endif
