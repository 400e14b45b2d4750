/* What our launcher and its ranks say to each other beyond PMIx's own keys. */
#ifndef ORTE_RUNTIME_PROTOCOL_H
#define ORTE_RUNTIME_PROTOCOL_H

/* In a rank's environment. */
#define ORTE_ENV_LAUNCHER "OPALINE_LAUNCHER_PID" /* the node's PMIx server is ours */
#define ORTE_ENV_CROWDED "OPALINE_CROWDED"       /* 1 or 0 */

/* A rank's transports, as bytes. */
#define ORTE_KEY_CARD "opaline.card"
/* A directive of PMIx_Job_control, a bool: see orte_set_engaged. */
#define ORTE_KEY_ENGAGED "opaline.engaged"

/* An exit status has eight bits, and a failure must not read as a success. */
static inline int orte_exit_status(int code)
{
    return code & 0xff ? code & 0xff : code != 0;
}

#endif
