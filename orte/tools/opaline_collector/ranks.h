/* The collector's connections to the ranks; see orte/protocol/collector.h. */
#ifndef ORTE_TOOLS_OPALINE_COLLECTOR_RANKS_H
#define ORTE_TOOLS_OPALINE_COLLECTOR_RANKS_H

#include "opal/net/port.h"
#include "orte/protocol/collector.h"

typedef struct {
    int size;
    int arrived; /* ranks that have said hello */
    int present; /* those of them that have neither left nor been lost */
} collector_counts_t;
extern collector_counts_t collector_counts;

/*
 * Opens the port. Reports go straight to the analysis. `heard` gets each other message, once the counts show it. A rank
 * that is lost counts as done.
 */
int collector_listen(struct event_base *loop, const opal_port_reservation_t *port, int size,
                     void (*heard)(int rank, orte_collect_type_t type));

/* These pass over a rank that is not connected. */
void collector_send(int rank, orte_collect_type_t type, uint64_t number);
void collector_send_to_all(orte_collect_type_t type, uint64_t number);

/* Blocks until all that has been sent is written. */
void collector_flush(void);

#endif
