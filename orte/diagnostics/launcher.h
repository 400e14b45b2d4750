/*
 * What the analysis needs from the process that runs it. That is mpirun, the daemon that takes its place, or under
 * another launcher opaline_collector. So the analysis learns all else, such as the hosts, from the ranks' reports.
 */
#ifndef ORTE_DIAGNOSTICS_LAUNCHER_H
#define ORTE_DIAGNOSTICS_LAUNCHER_H

#include "opal/util/text.h"

#include <event2/event.h>

typedef struct {
    const char *name;              /* Each message for the user starts with it, and a colon. */
    struct event_base *loop;       /* Everything runs on it, timers too. */
    const opal_strings_t *command; /* the job's first program, and its arguments */
    /* The number of ranks of the job. It is known once a rank has reported, or `query` has returned true. */
    int (*size)(void);

    /* Writes whole lines to the job's standard error. */
    void (*print)(const char *text, size_t length);
    /* Sends every rank the hang query with that number. Returns false if no rank can answer one yet. */
    bool (*query)(uint32_t number);
    /* Makes the job fail. Only the first reason is printed, as the last line of the output. */
    void (*fail)(const char *reason);
    /* The same, and ends the ranks now. */
    void (*abort)(const char *reason);
    /* Whether the ranks are being ended, for any reason. */
    bool (*is_terminating)(void);
} orte_diag_launcher_t;

/* orte_diag_start sets it. */
extern const orte_diag_launcher_t *orte_diag_launcher;

#endif
