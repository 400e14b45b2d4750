/*
 * A peer that a debugger has stopped answers nobody, and yet is not lost. So a transport whose time limit has passed
 * asks the launcher about the peer before it gives up.
 */
#ifndef OPAL_PROC_DEBUGGED_H
#define OPAL_PROC_DEBUGGED_H

#include "opal/proc/proc.h"

/*
 * Returns true if a debugger is attached to the peer, or if the launcher has yet to answer. The caller then waits on,
 * and calls again within a second or so. It never blocks, and may be called under any lock.
 */
OPAL_API bool opal_proc_may_be_debugged(opal_name_t peer);

/* The runtime sets this if its launcher can tell. It runs on the service thread, for a rank of this job. */
OPAL_API extern void (*opal_proc_ask_if_debugged)(opal_name_t peer);

/* From any thread: the answer to that. */
OPAL_API void opal_proc_note_debugged(opal_name_t peer, bool is_debugged);

#endif
