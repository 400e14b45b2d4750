/*
 * Overlap of communication and computation: the service thread advances long nonblocking operations while the program
 * is outside MPI. opal/rma has asynchronous progress of its own, which the standard demands. This is only for speed.
 *
 * The thread looks twice at the VCIs' counts of polls. If they have not moved in between, the program is computing, and
 * the thread polls for as long as that brings something. It relies on timers alone, so peers never have to wake it. The
 * pauses between its looks grow while they find nothing to do, so a program that waits at once pays next to nothing.
 *
 * The thread is prompt only while the process leaves part of its processors idle. Otherwise each look would take time
 * from the computation, so it steps in only once the program has been away for milliseconds.
 */
#ifndef OPAL_PROGRESS_OVERLAP_H
#define OPAL_PROGRESS_OVERLAP_H

#include "opal/util/base.h"

/* A shorter operation is over before the thread could get to it. */
enum { OPAL_OVERLAP_MIN_BYTES = 128 << 10 };

/* The parameter. A tool that must be the only one to touch the program's buffers clears it before the start. */
OPAL_API extern bool opal_overlap_is_wanted;

/* `has_work` says whether a long operation is pending. The service thread calls it, under no lock. */
OPAL_API void opal_overlap_start(bool (*has_work)(void));

/* A thread of the program calls this, under any lock, when it starts a long nonblocking operation. */
OPAL_API void opal_overlap_alert(void);

/* It calls this first if the operation reduces, so that the service thread rounds as this thread would. */
OPAL_API void opal_overlap_share_rounding(void);

#endif
