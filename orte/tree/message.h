/*
 * The messages between mpirun and its daemons. mpirun is the head node process (HNP), and makes every decision. A
 * daemon does as it is told, and reports what happens on its node. A launch goes like this:
 *
 *   HNP                          parent daemon              daemon                          its ranks
 *    |--- START_DAEMON ------------->|--- runs ssh ----------->|
 *    |                               |<-- hello ---------------|
 *    |                               |--- WELCOME ------------>|
 *    |<-- DAEMON_READY (topology) -----------------------------|
 *    | maps the ranks                                          |
 *    |--- BINDINGS, to each set of like nodes ---------------->|
 *    |--- LAUNCH (the job), to every node -------------------->|--- fork and exec ------------->|
 *    |<== progress: all started =====|<========================|<-- MPI_Init: connects ---------|
 *    |                                                         |<-- publishes its modex --------|
 *    |<== a fence ===================|<========================|<-- enters the fence -----------|
 *    |--- FENCE_ENDED ---------------------------------------->|--- leaves the fence ---------->|
 *    |                                                         |                                |
 *    |          the peer's daemon <-- MODEX_REQUEST -----------|<-- first send to a peer -------|
 *    |                            --- REPLY ------------------>|--- the peer's modex ---------->|
 *    |<-- OUTPUT ----------------------------------------------|<-- prints ---------------------|
 *    |--- OUTPUT_ACK ----------------------------------------->|                                |
 *    |                                                         |                                |
 *    |<== a fence, and then FENCE_ENDED as above ==============|<-- MPI_Finalize ---------------|
 *    |<== progress: all done ========|<========================|<-- exits ----------------------|
 *    |--- RELEASE_JOB, SUCCEEDED and EXIT, to every node ----->|
 *                                    |<-- GOODBYE -------------|
 *
 * A double line is a CONTRIBUTION, which each daemon combines with those of the daemons below it (combine.h). So a job
 * that goes well costs the HNP one message for each node, and a few for each of its own children.
 *
 * mpirun is also the daemon of its own node, and the parent of the first daemons. Under Slurm one srun starts all the
 * daemons, and CALL_DAEMON takes the place of START_DAEMON (bootstrap.h). When a rank fails, its daemon sends
 * RANK_EXITED at once, the HNP sends SIGNAL to every node, and the rest is as above.
 *
 * Messages from one node to another keep their order, and a contribution never overtakes one. So all that a rank has
 * told its daemon arrives before the news of its exit, and all of a node's output before the news that it is done.
 *
 * A message is a list of fields with no tags, which the receiver gets in the order in which the sender put them.
 */
#ifndef ORTE_TREE_MESSAGE_H
#define ORTE_TREE_MESSAGE_H

#include "opal/util/list.h"
#include "opal/util/text.h"

/* Raise the number with any change below. Both ends of a connection must have the same number and release. */
#define ORTE_PROTOCOL OPALINE_VERSION "/7"

/* Each node has a number, and that of mpirun's own node is ORTE_HNP. */
enum { ORTE_HNP = 0, ORTE_NODES_MAX = 1 << 17 };

/* The targets of a message that are not the number of a node. */
enum {
    ORTE_EVERY_NODE = -1, /* the sender and all nodes below it */
    ORTE_SOME_NODES = -2, /* those of them that are in the set which is the message's first field */
    ORTE_PARENT = -3,
};

/* Each comment lists the fields of the message. */
typedef enum {
    /* Between the two ends of a connection. */
    ORTE_WELCOME,   /* the child's node; the seconds of silence that mean a loss; fault tolerance; epoch; its name */
    ORTE_HEARTBEAT, /* whether a long silence follows */

    /* To daemons: starting and ending. */
    ORTE_START_DAEMON, /* node; name; the seconds allowed; the command that starts it */
    ORTE_LAUNCH,       /* a packed job */
    ORTE_BINDINGS,     /* the job that is launched next; for each local rank, a list of processors or NULL */
    ORTE_CALL_DAEMON,  /* node; name; the seconds allowed; whether it has lost its parent; the name of its port */
    ORTE_VERBOSITY,    /* plm_base_verbose, for a daemon that gets its other parameters only with a job */
    ORTE_SIGNAL,       /* job, or 0 for all; signal; whether SIGKILL follows after the grace period */
    ORTE_RELAY_SIGNAL, /* a signal that the scheduler may also have sent to the daemon and its ranks */
    ORTE_KILL_RANK,    /* job; rank */
    ORTE_STANDBY,      /* the name of the standby daemon's port; see orte/daemon/standby.c */
    ORTE_HNP_GONE,     /* whether a daemon has taken its place yet */
    ORTE_RELEASE_JOB,  /* a job that has ended on all nodes, and whose state may be freed */
    ORTE_SUCCEEDED,    /* no fields. All jobs have ended well, and ORTE_EXIT follows. */
    ORTE_EXIT,         /* no fields */

    /* To daemons: services for the ranks. A request is a number that the REPLY repeats. */
    ORTE_INPUT,           /* bytes of standard input, or none at its end */
    ORTE_OUTPUT_ACK,      /* how many bytes of output the HNP has consumed */
    ORTE_FENCE_ENDED,     /* participants; the data of all their nodes */
    ORTE_MODEX_REQUEST,   /* request; job; rank */
    ORTE_REPLY,           /* request; PMIx's status; bytes */
    ORTE_HANG_QUERY,      /* job; the number of the query, for each of its ranks */
    ORTE_FT_NOTIFICATION, /* job; rank; bytes, as in orte/protocol/ft.h */
    ORTE_FT_LOG,          /* the position of the first of some entries of the log; those entries, as bytes */
    ORTE_FT_DECIDED,      /* key; bytes for each local member of that agreement */

    /* To daemons: for debuggers. See orte/hnp/debugger.h. */
    ORTE_HOLD,             /* whether the ranks of the first job are to be held in MPI_Init */
    ORTE_DEBUGGER_QUERY,   /* no fields. A daemon that finds a debugger at one of those ranks sends DEBUGGER_FOUND. */
    ORTE_DEBUGGER_REQUEST, /* request; job; rank. The REPLY is a success if a debugger has attached to that rank. */

    /* To daemons: recovering from the loss of one. See replay.h. */
    ORTE_REWIND,          /* the number of nodes; the parent of each, or -1 if it is lost */
    ORTE_RESUME,          /* the new epoch */
    ORTE_RECEIPT,         /* the sequence number of a message that the HNP has got */
    ORTE_RECEIPT_REQUEST, /* the sequence number of a message that the HNP has sent */

    /* From a daemon to itself. */
    ORTE_FT_LOCAL_REQUEST, /* job; rank; bytes, as in orte/protocol/ft.h */

    /* To the parent. */
    ORTE_CONTRIBUTION, /* epoch; the fields of an orte_contribution_t */
    ORTE_GOODBYE,      /* no fields. The daemon exits next. */

    /* To the HNP: about daemons. */
    ORTE_DAEMON_READY,     /* topology; CPU quota; the name of a port for a new parent, or NULL */
    ORTE_DAEMON_ADOPTED,   /* a node that has lost its parent, and is now the sender's child */
    ORTE_DAEMON_REJOINED,  /* no fields. The sender now reports to the standby daemon. */
    ORTE_DAEMON_LOST,      /* node; why */
    ORTE_DAEMON_SIGNALLED, /* a signal that Slurm has sent to the daemon, and that the ranks there get */
    ORTE_STANDBY_READY,    /* the name of the standby daemon's port */
    ORTE_NOTICE,           /* bytes for standard error */

    /* To the HNP: about ranks. */
    ORTE_LAUNCH_FAILED,  /* job; exit status; why */
    ORTE_RANK_REPORT,    /* job; rank; bytes, as in orte/protocol/reports.h */
    ORTE_FT_REQUEST,     /* job; rank; bytes, as in orte/protocol/ft.h */
    ORTE_RANK_ABORTED,   /* job; rank; error code; message */
    ORTE_RANK_VANISHED,  /* job; rank. Its program has ended unfinalized, and a script around it lives on. */
    ORTE_RANK_EXITED,    /* job; rank; signal or 0; exit status; orte_rank_state_t. It is for failures alone. */
    ORTE_DEBUGGER_FOUND, /* whether it has kept a rank stopped since the last DEBUGGER_QUERY */

    /* To the HNP: services for the ranks. */
    ORTE_OUTPUT,    /* job; rank; descriptor; bytes, or none if it ends within a line */
    ORTE_INPUT_ACK, /* whether any rank on that node still reads */
    ORTE_SPAWN,     /* request; mapping; ranking; binding; a packed job */
    ORTE_PUBLISH,   /* request; name; value; job */
    ORTE_LOOK_UP,   /* request; name */
    ORTE_UNPUBLISH, /* request; name */

    ORTE_MESSAGE_TYPES
} orte_message_type_t;

typedef struct {
    opal_link_t link; /* in the outbox, or among the messages that are kept for a replay */
    orte_message_type_t type;
    int source, target; /* nodes */
    uint64_t sequence;  /* 0 unless the message is kept for a replay */
    char *bytes;
    size_t length, capacity;
    size_t read; /* where the next field to get starts */
} orte_message_t;

/* The bytes of ORTE_OUTPUT that each of so many daemons may send ahead of ORTE_OUTPUT_ACK. They may all pile up. */
static inline int orte_output_window(int daemon_count)
{
    enum { ALL_WINDOWS_BYTES = 64 << 20, WINDOW_MAX = 512 << 10, WINDOW_MIN = 4 << 10 };
    int share = ALL_WINDOWS_BYTES / OPAL_MAX(daemon_count, 1);
    return OPAL_MAX(OPAL_MIN(share, (int)WINDOW_MAX), (int)WINDOW_MIN);
}

/* Returns a message with no fields yet. */
OPAL_API orte_message_t *orte_message(orte_message_type_t type, int target);
OPAL_API orte_message_t *orte_message_copy(const orte_message_t *message);
OPAL_API void orte_message_free(orte_message_t *message);

/* Lengthens the message, and returns the new part. */
OPAL_API char *orte_put_room(orte_message_t *message, size_t length);
OPAL_API void orte_put_int(orte_message_t *message, int value);
OPAL_API void orte_put_word(orte_message_t *message, uint64_t value);
OPAL_API void orte_put_bytes(orte_message_t *message, const void *bytes, size_t length);
OPAL_API void orte_put_string(orte_message_t *message, const char *text); /* may be NULL */
OPAL_API void orte_put_strings(orte_message_t *message, const opal_strings_t *strings);

/* Ends this process, with a report of a damaged message, unless the condition holds. */
OPAL_API void orte_message_require(const orte_message_t *message, bool condition);

/* These return pointers into the message. To read past its end is fatal. */
OPAL_API int orte_get_int(orte_message_t *message);
OPAL_API uint64_t orte_get_word(orte_message_t *message);
OPAL_API const char *orte_get_bytes(orte_message_t *message, size_t *length);
OPAL_API const char *orte_get_string(orte_message_t *message);
OPAL_API void orte_get_strings(orte_message_t *message, opal_strings_t *strings);

#endif
