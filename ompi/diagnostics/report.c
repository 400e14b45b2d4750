#include "ompi/diagnostics/report.h"

#include "opal/util/map.h"
#include "orte/runtime/runtime.h"

#include <pthread.h>
#include <stdarg.h>
#include <unistd.h>

enum { TEXT_MAX = 1024, TERMINATION_WAIT_SECONDS = 30, ASCII_DELETE = 0x7f };

void ompi_report_open(ompi_report_t *report)
{
    report->stream = open_memstream(&report->text, &report->length);
    if (!report->stream)
        opal_fatal("out of memory: cannot write a report");
}

void ompi_report_write_text(ompi_report_t *report, const char *text)
{
    for (const char *at = text; *at; at++) {
        bool is_control = (unsigned char)*at < ' ' || *at == ASCII_DELETE;
        putc_unlocked(is_control ? ' ' : *at, report->stream);
    }
}

void ompi_report_end_line(ompi_report_t *report, const char *format, ...)
{
    char text[TEXT_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    ompi_report_write_text(report, text);
    fputc('\n', report->stream);
}

bool ompi_report_send(ompi_report_t *report)
{
    fclose(report->stream);
    bool is_sent = orte_tell_launcher(report->text, report->length);
    free(report->text);
    return is_sent;
}

/* It has a mutex of its own, so that diagnostics can be reported under any other. */
static bool is_first_time(const void *key, const char *format)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static opal_map_t seen; /* a set */
    uint64_t hash = opal_mix((uintptr_t)key) ^ (uintptr_t)format;

    pthread_mutex_lock(&mutex);
    bool is_first = !opal_map_get(&seen, hash);
    opal_map_put(&seen, hash, &seen);
    pthread_mutex_unlock(&mutex);
    return is_first;
}

/* mpirun gathers the diagnostics of all ranks for a moment, and then ends the job with one message. */
static void wait_for_termination(void)
{
    unsigned left = TERMINATION_WAIT_SECONDS;
    while (left)
        left = sleep(left);
}

void ompi_report_diagnostic(ompi_severity_t severity, const void *key, const char *format, ...)
{
    static const char *const types[] = {
        [OMPI_SEVERITY_NOTE] = "note", [OMPI_SEVERITY_MISTAKE] = "mistake", [OMPI_SEVERITY_FATAL] = "fatal"};
    if (!is_first_time(key, format))
        return;

    char text[TEXT_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    ompi_report_t report;
    ompi_report_open(&report);
    fprintf(report.stream, "%s\t", types[severity]);
    ompi_report_end_line(&report, "%s", text);
    bool is_sent = ompi_report_send(&report);

    if (severity == OMPI_SEVERITY_FATAL) {
        if (is_sent)
            wait_for_termination();
        opal_fatal("%s", text);
    }
    if (!is_sent)
        opal_notice("rank %d: %s", orte_process.rank, text);
}

const char *ompi_comm_label(const ompi_comm_t *comm)
{
    static _Thread_local char label[64];
    if (!comm)
        return "a communicator that this rank does not have";
    snprintf(label, sizeof label, "an unnamed communicator of %d", comm->size);
    return ompi_name_or(comm->name, label);
}
