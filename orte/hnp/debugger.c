#include "orte/hnp/debugger.h"

#include "opal/mca/base/mca.h"
#include "orte/hnp/hnp.h"
#include "orte/hnp/mpir.h"
#include "orte/hnp/outcome.h"
#include "orte/iof/writer.h"
#include "orte/mca/ras/ras.h"
#include "orte/tree/combine.h"
#include "orte/tree/tree.h"

#include <unistd.h>

enum { QUERY_MS = 250 };

/* The values of Linux's kernel.yama.ptrace_scope at which a process cannot allow a debugger itself. */
enum { YAMA_ADMIN_ONLY = '2', YAMA_NO_ATTACH = '3' };

static const orte_job_t *first_job;
static MPIR_PROCDESC *table;
static hwloc_bitmap_t unlisted_nodes;
static opal_map_t executables; /* by their hash */
static enum { NOT_HELD, HELD, HELD_FOR_USER } hold;
static bool has_seen_stop;

static void set_hold(bool is_held)
{
    hold = is_held ? HELD : NOT_HELD;
    ORTE_SEND_NUMBERS(ORTE_HOLD, ORTE_EVERY_NODE, is_held);
}

bool orte_hnp_debugger_release(void)
{
    if (hold != HELD_FOR_USER)
        return false;
    set_hold(false);
    return true;
}

void orte_hnp_debugger_query(void)
{
    has_seen_stop = false;
    orte_send(orte_message(ORTE_DEBUGGER_QUERY, ORTE_EVERY_NODE));
}

bool orte_hnp_debugger_has_stopped_job(void)
{
    return hold != NOT_HELD || has_seen_stop;
}

/* The debugger keeps its own rank stopped, and the others then wait for that one in the fence of MPI_Init. */
static void on_debugger_found(orte_message_t *message)
{
    has_seen_stop |= orte_get_int(message) != 0;
    if (orte_hnp_debugger_release())
        has_seen_stop = true;
}

static void await_debugger(void *unused OPAL_UNUSED)
{
    if (hold != HELD_FOR_USER || orte_hnp_is_terminating())
        return;
    orte_hnp_debugger_query();
    orte_later(QUERY_MS, await_debugger, NULL);
}

static void print_way_to(FILE *out, int node)
{
    const orte_node_t *host = &orte_nodes.items[node];
    if (node == orte_nodes.own || node == ORTE_HNP)
        return;

    if (orte_ras_allocation() && getenv("SLURM_JOB_ID")) {
        fprintf(out, "srun --jobid=%s --overlap -N1 -n1 -w %s --pty ", getenv("SLURM_JOB_ID"), host->name);
        return;
    }
    fputs("ssh -t ", out);
    if (host->port)
        fprintf(out, "-p %d ", host->port);
    if (host->user)
        fprintf(out, "-l %s ", host->user);
    fprintf(out, "%s ", host->name);
}

static void print_yama_advice(FILE *out)
{
    FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
    if (!file)
        return;
    int scope = fgetc(file);
    fclose(file);

    if (scope == YAMA_ADMIN_ONLY)
        fputs("mpirun: kernel.yama.ptrace_scope is 2 on this host, so only root can attach here\n", out);
    if (scope == YAMA_NO_ATTACH)
        fputs("mpirun: kernel.yama.ptrace_scope is 3 on this host, so nobody can attach here\n", out);
}

static void print_how_to_attach(void)
{
    orte_iof_text_t text;
    FILE *out = orte_iof_text_open(&text);
    fputs("mpirun: the ranks are held in MPI_Init; to attach to one:\n", out);
    for (int rank = 0; rank < first_job->size; rank++) {
        fprintf(out, "  rank %d: ", rank);
        print_way_to(out, first_job->ranks[rank].node);
        fprintf(out, "gdb -p %d\n", table[rank].pid);
    }
    print_yama_advice(out);
    fprintf(out, "mpirun: the job goes on when you continue in a debugger, or after: kill -USR1 %d\n", (int)getpid());
    orte_iof_text_write(&text, STDERR_FILENO);
}

static void on_table_complete(void)
{
    MPIR_proctable = table;
    MPIR_proctable_size = first_job->size;
    MPIR_debug_state = MPIR_DEBUG_SPAWNED;
    if (MPIR_being_debugged) {
        orte_tree_fall_silent();
        MPIR_Breakpoint();
    }

    if (orte_hnp_config.stops_in_init) {
        hold = HELD_FOR_USER;
        print_how_to_attach();
        await_debugger(NULL);
    } else if (hold == HELD) {
        set_hold(false);
    }
}

/* Most jobs have one executable, so all their ranks share one string. */
static char *keep_executable(const char *path)
{
    uint64_t hash = opal_hash_string(path);
    if (!opal_map_get(&executables, hash))
        opal_map_put(&executables, hash, opal_strdup(path));
    return opal_map_get(&executables, hash);
}

static void take_list(orte_message_t *lists)
{
    int node = orte_get_int(lists);
    orte_message_require(lists, node >= 0 && node < first_job->daemon_count);
    int count;
    const int *ranks = orte_job_ranks_on(first_job, node, &count);

    for (int i = 0; i < count;) {
        const char *path = orte_get_string(lists);
        int sharers = orte_get_int(lists);
        orte_message_require(lists, path && sharers > 0 && sharers <= count - i);

        MPIR_PROCDESC process = {.host_name = orte_nodes.items[node].name, .executable_name = keep_executable(path)};
        for (int end = i + sharers; i < end; i++) {
            process.pid = orte_get_int(lists);
            table[ranks[i]] = process;
        }
    }
    hwloc_bitmap_clr(unlisted_nodes, (unsigned)node);
}

/* A later list of a node replaces its earlier one. */
static void on_lists(const orte_contribution_t *contribution)
{
    if (!table)
        table = opal_alloc((size_t)first_job->size, sizeof *table);

    orte_message_t lists = {
        .type = ORTE_CONTRIBUTION, .bytes = (char *)contribution->data, .length = contribution->length};
    while (lists.read < lists.length)
        take_list(&lists);
    if (!MPIR_proctable && hwloc_bitmap_iszero(unlisted_nodes))
        on_table_complete();
}

void orte_hnp_debugger_launching(orte_job_t *job)
{
    first_job = job;
    unlisted_nodes = hwloc_bitmap_dup(job->layout.nodes);
    orte_on_contribution(ORTE_FOR_PROCESSES, on_lists);
    orte_tree_on(ORTE_DEBUGGER_FOUND, on_debugger_found);

    if (MPIR_being_debugged || orte_hnp_config.stops_in_init) {
        opal_strings_take(&job->environment, opal_strdup(MCA_VARIABLE_PREFIX "orte_allow_debuggers=true"));
        set_hold(true);
    }
}
