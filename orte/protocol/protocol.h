/* The environment variables and PMIx keys by which our launcher and its ranks talk, beyond those of PMIx itself. */
#ifndef ORTE_PROTOCOL_PROTOCOL_H
#define ORTE_PROTOCOL_PROTOCOL_H

#include "opal/util/system.h"
#include "opal/util/text.h"

/* The process id of the node's daemon. It is set only under our own launcher. */
#define ORTE_ENV_LAUNCHER "OPALINE_LAUNCHER_PID"
/* 1 if the node has more ranks than processors, and otherwise 0. */
#define ORTE_ENV_OVERSUBSCRIBED "OPALINE_OVERSUBSCRIBED"
/*
 * Where a bound rank runs, as "PACKAGE,NUMA,L3": hwloc's logical indices of the package, the NUMA node and the L3 cache
 * that hold all its processors, each -1 if none does. It is unset in a rank that is not bound.
 */
#define ORTE_ENV_LOCALITY "OPALINE_LOCALITY"
/* In a rank that was spawned, the name of the port at which its parents wait. */
#define ORTE_ENV_PARENT "OPALINE_PARENT_PORT"
/* The name of the initial error handler. Unset or empty, it means MPI_ERRORS_ARE_FATAL. */
#define ORTE_ENV_ERRHANDLER "OMPI_MCA_mpi_initial_errhandler"
/* The names that the standard gives to its choices. */
#define ORTE_ERRHANDLER_NAMES "mpi_errors_are_fatal,mpi_errors_abort,mpi_errors_return"
/* 1 if the job goes on when ranks die. */
#define ORTE_ENV_FT "OPALINE_FT_ENABLED"
/* The inode of the PMI-1 socket that our daemon made. If PMI_FD names another, an inner launcher has replaced it. */
#define ORTE_ENV_PMI1_INODE "OPALINE_PMI1_INODE"
/* Set if the rank must ignore SIGQUIT, because Slurm may send it the one that is meant for mpirun. */
#define ORTE_ENV_NO_SIGQUIT "OPALINE_NO_SIGQUIT"

/* The PMIx namespace of each of our jobs starts with this. */
#define ORTE_JOB_NAME_START "opaline-"
/*
 * The abstract address of a rank's PMI-1 socket starts with this, and the job's size follows. A process whose
 * environment was cleared can still learn from it that it is one of several ranks.
 */
#define ORTE_PMI1_ADDRESS_START "opaline-pmi1 "

/* The key under which a rank puts its modex. */
#define ORTE_KEY_MODEX "opaline.modex"
/* In a job of several programs, a string with the number of ranks of each, separated by commas. */
#define ORTE_KEY_PROGRAM_SIZES "opaline.program-sizes"
/* The key of a name from MPI_Publish_name starts with this. */
#define ORTE_KEY_SERVICE "opaline.service."
/* An attribute of a program in PMIx_Spawn: a string with the directories to search for it. */
#define ORTE_KEY_PATH "opaline.path"

/* A rank gives its daemon these directives through PMIx_Job_control, one in each call. */
#define ORTE_KEY_INITIALIZED "opaline.initialized" /* a bool: whether an exit would now be a failure */
#define ORTE_KEY_REPORT "opaline.report"           /* bytes for mpirun, as in reports.h */
#define ORTE_KEY_FT_REQUEST "opaline.ft-request"   /* bytes for mpirun, as in ft.h */
#define ORTE_KEY_SPAWN_ERROR "opaline.spawn-error" /* returns a string that says why the rank's spawn failed */
#define ORTE_KEY_ONE_HOST "opaline.one-host"       /* succeeds if a spawn that names no host stays on this one */
#define ORTE_KEY_PROCESS "opaline.process"         /* bytes, "PID EXECUTABLE"; it returns when the rank is not held */
#define ORTE_KEY_IS_DEBUGGED "opaline.is-debugged" /* a uint32_t rank; succeeds if a debugger has attached to that */

/* A daemon passes mpirun's messages on to ranks as this PMIx event, which has one of the two items. */
#define ORTE_EVENT_FROM_HNP (PMIX_EXTERNAL_ERR_BASE - 77)
#define ORTE_KEY_HANG_QUERY "opaline.hang-query"           /* a uint32_t, the number of the query; see reports.h */
#define ORTE_KEY_FT_NOTIFICATION "opaline.ft-notification" /* bytes, as in ft.h */

/*
 * After a scheduler's SIGTERM, the ranks stay until the hang report is printed. A query with this number says that it
 * is. They wait no longer than that time, in case nobody is left to print one.
 */
enum { ORTE_QUERY_REPORT_DONE = 0, ORTE_REPORT_WAIT_MS = 10000 };

/* One signal of a scheduler arrives in several ways and at several times, so a report serves for a while. */
static inline bool orte_is_recent_report(uint64_t printed_at)
{
    enum { SERVES_SECONDS = 3 };
    return printed_at && opal_now() - printed_at < SERVES_SECONDS * OPAL_SECOND;
}

/*
 * A singleton that needs a launcher runs mpirun with this option, and with a socket as standard input. mpirun writes
 * the singleton's PMIx variables to that socket. Each ends with a null byte, and an empty one ends the list.
 */
#define ORTE_OPTION_ADOPT "--adopt-parent"

/* The job's part of a process's name (opal_name_t) is the top 31 bits of the job's salt. */
static inline uint32_t orte_job_of_salt(uint64_t salt)
{
    enum { JOB_BITS = 31 };
    return (uint32_t)(salt >> (64 - JOB_BITS));
}

/* The same for a job that was started through PMIx, whose salt is the hash of its namespace. */
static inline uint32_t orte_job_number(const char *pmix_namespace)
{
    return orte_job_of_salt(opal_hash_string(pmix_namespace));
}

/* The exit status for an error code. A status has eight bits, and a code such as 256 must not read as a success. */
static inline int orte_exit_status(int code)
{
    int status = code & UINT8_MAX;
    return code != 0 && status == 0 ? EXIT_FAILURE : status;
}

#endif
