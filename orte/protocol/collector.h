/*
 * Under another launcher than mpirun, the ranks' reports go to the collector, opaline_collector. It is a child of rank
 * 0, and runs the same analysis as mpirun. As a process of its own it works on while rank 0 computes, crashes or is
 * stopped. Each rank has one TLS connection to it, so reports do not depend on the transports, which may be what hangs.
 *
 *   a rank                                     the collector
 *   HELLO                                -->
 *   REPORT                               -->   merges the reports, and prints to rank 0's standard error
 *                                        <--   QUERY
 *   WANTS_REPORT, on a signal            -->   makes a hang report
 *   DONE, at its exit                    -->
 *                                        <--   OVER at once; but to rank 0 when all are done, with the job's status
 *
 * A job that cannot go on ends like this, before any rank has its launcher kill the job and the collector with it:
 *
 *   FAILS or TERMINATED                  -->   After TERMINATED, it makes a hang report first.
 *                                        <--   ENDING, to the others
 *   a last REPORT, and FAILS             -->   prints what is left, and writes the profile
 *                                        <--   OVER, or EXIT if the analysis has ended the job
 *
 * Rank 0 runs the command with the job's size and its own name as arguments. Standard input is a socket, on which it
 * writes an opal_port_reservation_t. The collector answers with one byte once it listens.
 */
#ifndef ORTE_PROTOCOL_COLLECTOR_H
#define ORTE_PROTOCOL_COLLECTOR_H

#include "opal/util/base.h"

#define ORTE_COLLECTOR_COMMAND "opaline_collector"

/* Each comment gives the number of the message. */
typedef enum {
    /* From a rank. */
    ORTE_COLLECT_HELLO,  /* its rank */
    ORTE_COLLECT_REPORT, /* the length of the report that follows, as in reports.h */
    ORTE_COLLECT_WANTS_REPORT,
    ORTE_COLLECT_DONE,
    ORTE_COLLECT_FAILS,
    ORTE_COLLECT_TERMINATED,

    /* To a rank. */
    ORTE_COLLECT_QUERY, /* that of a hang query */
    ORTE_COLLECT_ENDING,
    ORTE_COLLECT_OVER, /* the job's exit status */
    ORTE_COLLECT_EXIT, /* the same */
} orte_collect_type_t;

/* Both words are in the order of opal_wire64. */
typedef struct {
    uint64_t type, number;
} orte_collect_header_t;

static inline orte_collect_header_t orte_collect_header(orte_collect_type_t type, uint64_t number)
{
    return (orte_collect_header_t){opal_wire64(type), opal_wire64(number)};
}

#endif
