/* A rank's connection to the collector, which orte/protocol/collector.h describes. */
#ifndef ORTE_RUNTIME_COLLECTOR_H
#define ORTE_RUNTIME_COLLECTOR_H

#include "orte/protocol/collector.h"

/* Has the next barrier tell all ranks where the collector will listen. Every rank calls it, and nothing starts yet. */
int orte_collector_prepare(void);

/* Starts the collector and connects to it. Every rank calls it, and it waits for them all. */
int orte_collector_start(void);

/* The same, later in a job that has only prepared, for ranks that get a signal together. It may be repeated. */
bool orte_collector_start_late(void);

/* From any thread. It returns once the kernel has taken the message, or false if there is no connection. */
bool orte_collector_send(orte_collect_type_t type, const void *report, size_t length);

/*
 * Sends DONE, FAILS or TERMINATED, and waits until the collector has no more need of this rank. Returns the status that
 * it has given the job, or 0. It does nothing if there is no connection.
 */
int orte_collector_leave(orte_collect_type_t how);

#endif
