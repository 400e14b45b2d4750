/* Composes the lines that the tools send to mpirun or the collector. orte/protocol/reports.h has their forms. */
#ifndef OMPI_DIAGNOSTICS_REPORT_H
#define OMPI_DIAGNOSTICS_REPORT_H

#include "ompi/communicator/communicator.h"

#include <stdio.h>

/* Its lines are written to `stream`. It must not move while it is open. */
typedef struct {
    FILE *stream;
    char *text;
    size_t length;
} ompi_report_t;

void ompi_report_open(ompi_report_t *report);

/* Writes a field. A control character becomes a blank, so a user's text cannot break the line. */
void ompi_report_write_text(ompi_report_t *report, const char *text);

/* The same, for the last field of a line. */
void ompi_report_end_line(ompi_report_t *report, const char *format, ...) OPAL_PRINTF(2, 3);

/* Closes the report. Returns false if nobody takes reports. */
bool ompi_report_send(ompi_report_t *report);

typedef enum {
    OMPI_SEVERITY_NOTE,
    OMPI_SEVERITY_MISTAKE, /* The job goes on, but mpirun will exit with 1. */
    OMPI_SEVERITY_FATAL,   /* The job ends. */
} ompi_severity_t;

/* Reports a diagnostic of the checker, once for each `format` and `key`. The key is usually a source location. */
void ompi_report_diagnostic(ompi_severity_t severity, const void *key, const char *format, ...) OPAL_PRINTF(3, 4);

/* A communicator's name for the user, valid until this thread's next call. The communicator may be NULL. */
const char *ompi_comm_label(const ompi_comm_t *comm);

#endif
