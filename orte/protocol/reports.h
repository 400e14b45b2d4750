/*
 * The reports that a rank's checker, profiler and hang detection send to mpirun. A report is lines of fields that are
 * separated by tabs. Ranks are those of MPI_COMM_WORLD, and a set of them is written as 0-3,7.
 *
 * The reply to a hang query:
 *   answer QUERY ACTIVITY CALLED  Starts the reply. CALLED is 1 if a call, other than a fruitless test or probe, has
 *                                 returned since the previous query.
 *   wait AGE MODE RANKS TEXT      A thread waits for those ranks. AGE earlier queries have found it in the same wait.
 *   wants WINDOW EXCLUSIVE RANK   The wait of the line before is for the lock on that rank. WINDOW is a context id.
 *   holds WINDOW EXCLUSIVE RANKS  The rank holds the locks on those ranks.
 *   item RANKS TEXT               An operation is pending, or a message unmatched, with one of those ranks.
 *
 * Diagnostics:
 *   mistake|fatal|note TEXT       A diagnostic of that severity. {place ID} in the text stands for a source location.
 *   place ID TEXT                 The text of that source location.
 *   crash TEXT                    One line of a backtrace.
 *
 * profile.h has the lines of a profile.
 */
#ifndef ORTE_PROTOCOL_REPORTS_H
#define ORTE_PROTOCOL_REPORTS_H

/* The MODE of a wait says what would end it. */
enum {
    ORTE_WAIT_ALL = 'a',     /* all of its ranks act */
    ORTE_WAIT_ANY = 'o',     /* any one of its ranks acts */
    ORTE_WAIT_END = 'e',     /* every rank reaches the same kind of wait, as in MPI_Finalize */
    ORTE_WAIT_POLL = 'p',    /* any rank acts, or the program leaves its loop of tests or probes */
    ORTE_WAIT_UNKNOWN = '?', /* the rank cannot tell */
};

/* The ACTIVITY of a rank says what it does besides its waits. */
enum {
    ORTE_ACTIVITY_NONE, /* Only the end of a wait lets it go on. */
    ORTE_ACTIVITY_BUSY,
    ORTE_ACTIVITY_IDLE, /* It polls, or has a thread that sleeps outside MPI, but it computes nothing. */
};

/* A rank whose threads are all outside MPI replies to a hang query after this long. */
enum { ORTE_ANSWER_MS = 400 };

/* With this bit in the query's number, a rank also says where those threads are, and may take that long in all. */
enum { ORTE_QUERY_IS_FOR_USER = 1 << 30, ORTE_SEARCH_MS = 2000 };

#endif
