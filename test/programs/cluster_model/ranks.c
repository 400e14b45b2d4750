/*
 * Stands in for the ranks and their PMIx server. The ranks of a node act together, and take these steps:
 *
 *   1. They start MPI, and meet all others: in a fence, or in a fault-tolerant job in an agreement.
 *   2. In each round they look up a far rank's modex and a name that they have published, print a line and meet again.
 *      In a fault-tolerant job, every other round's agreement is among the ranks whose numbers are multiples of 3.
 *   3. They meet once more, finalize and exit.
 *
 * They check that no meeting ends early, that all get the same decisions and log, and that each modex is the right one.
 */
#include "model.h"

#include "orte/hnp/mpir.h"
#include "orte/job/topology.h"
#include "orte/protocol/ft.h"

#include <errno.h>
#include <pmix.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* The times are in microseconds. Nodes reach each step within SKEW of each other. */
enum { EXEC = 1000, SKEW = 20000, STEPS_MAX = 64, RANKS_MAX = 1 << 21 };
enum { TYPE, KEY, CONTRIBUTION, DEATHS = CONTRIBUTION + ORTE_FT_CONTRIBUTION_WORDS };

typedef struct node {
    orte_local_job_t *local;
    pmix_server_module_t module;
    int forked, started, exited, reaped;
    int step;
    int undecided;        /* ranks that wait for the decision of this step */
    host_t *awaited_host; /* whose modex has yet to come */
    int awaited_rank;
    int awaited_answers; /* of mpirun's name service */
    uint64_t log_length, deaths;
} node_t;

static int job_size, node_count, rank_count, finished_count, arrivals;
static bool has_started[RANKS_MAX];
static host_t *host_of_node[ORTE_NODES_MAX];
static int arrived[STEPS_MAX];
static uint64_t decisions[STEPS_MAX][DEATHS + 1];
static uint64_t log_of_deaths[RANKS_MAX];

static int last_step(void)
{
    return model_setting("MODEL_ROUNDS") + 1;
}

static uint64_t stride_of(int step)
{
    return step % 2 == 1 && step != last_step() ? 3 : 1;
}

/* Every rank contributes another value, and the node's number decides which bit it clears. */
static uint64_t value_of(int rank, int step)
{
    return opal_mix((uint64_t)rank * STEPS_MAX + (uint64_t)step);
}

static uint64_t flag_of(int node)
{
    return UINT64_C(1) << node % 64;
}

static void take_step(void *unused);

static void end_step(node_t *node)
{
    node->step++;
    model_after(model_host, model_random(SKEW), take_step, NULL);
}

static void on_fence_ended(pmix_status_t status, const char *data OPAL_UNUSED, size_t length, void *argument,
                           pmix_release_cbfunc_t release, void *release_argument)
{
    node_t *node = argument;
    CHECK(status == PMIX_SUCCESS && length == 0 && arrived[node->step] == node_count);
    release(release_argument);
    end_step(node);
}

static void fence(node_t *node)
{
    pmix_proc_t all;
    PMIX_LOAD_PROCID(&all, node->local->job->name, PMIX_RANK_WILDCARD);
    arrived[node->step]++;
    CHECK(node->module.fence_nb(&all, 1, NULL, 0, NULL, 0, on_fence_ended, node) == PMIX_SUCCESS);
}

static void agree(node_t *node)
{
    uint64_t stride = stride_of(node->step);
    uint64_t count = ((uint64_t)job_size + stride - 1) / stride;
    for (int i = 0; i < node->local->child_count; i++) {
        const orte_child_t *child = &node->local->children[i];
        if ((uint64_t)child->rank % stride != 0)
            continue;
        uint64_t words[] = {ORTE_FT_AGREE,
                            (uint64_t)node->step,
                            ~flag_of(orte_tree.node),
                            value_of(child->rank, node->step),
                            UINT64_MAX,
                            opal_name(node->local->number, 0),
                            stride,
                            count};
        for (size_t j = 0; j < OPAL_COUNT_OF(words); j++)
            words[j] = opal_wire64(words[j]);
        orte_ft_take_request(child, (const char *)words, sizeof words);
        node->undecided++;
    }
    if (node->undecided == 0)
        end_step(node);
}

static void check_decision(node_t *node, int rank, const char *words)
{
    uint64_t *first = decisions[node->step];
    if (!first[TYPE])
        memcpy(first, words, sizeof decisions[0]);
    CHECK(node->undecided > 0 && orte_ft_word(words, KEY) == (uint64_t)node->step);
    CHECK(!memcmp(first, words, sizeof decisions[0]) && orte_ft_word(words, DEATHS) <= node->deaths);
    CHECK(!(orte_ft_word(words, CONTRIBUTION) & flag_of(orte_tree.node)));
    CHECK(orte_ft_word(words, CONTRIBUTION + 1) <= value_of(rank, node->step));

    node->undecided--;
    if (node->undecided == 0)
        end_step(node);
}

/* The log has only deaths. It must come with no gap and no repeat, and be the same everywhere. */
static void check_log(node_t *node, const char *words, size_t count)
{
    CHECK(orte_ft_word(words, 1) == node->log_length);
    for (size_t i = 2; i < count; i += 2) {
        uint64_t *first = &log_of_deaths[node->log_length];
        if (!*first)
            *first = orte_ft_word(words, i);
        CHECK(*first == orte_ft_word(words, i) && orte_ft_word(words, i + 1) == ORTE_DEATH);
        node->log_length++;
        node->deaths++;
    }
}

void orte_server_notify(const orte_local_job_t *local OPAL_UNUSED, pmix_rank_t rank, const char *key OPAL_UNUSED,
                        const void *value, pmix_data_type_t type OPAL_UNUSED)
{
    const pmix_byte_object_t *words = value;
    if (orte_ft_word(words->bytes, TYPE) == ORTE_FT_DECISION)
        check_decision(model_host->ranks, (int)rank, words->bytes);
    else if (rank == PMIX_RANK_WILDCARD)
        check_log(model_host->ranks, words->bytes, words->size / sizeof(uint64_t));
}

/* A rank's modex is its number. */
pmix_status_t PMIx_server_dmodex_request(const pmix_proc_t *proc, pmix_dmodex_response_fn_t cbfunc, void *cbdata)
{
    CHECK(orte_local_job_child(model_host->ranks->local, (int)proc->rank));
    cbfunc(PMIX_SUCCESS, (char *)&proc->rank, sizeof proc->rank, cbdata);
    return PMIX_SUCCESS;
}

static void on_modex(pmix_status_t status, const char *data, size_t length, void *argument,
                     pmix_release_cbfunc_t release, void *release_argument)
{
    node_t *node = model_host->ranks;
    int rank = (int)(intptr_t)argument;
    CHECK(status == PMIX_SUCCESS && length == sizeof rank && !memcmp(data, &rank, length));
    release(release_argument);
    if (rank == node->awaited_rank)
        node->awaited_host = NULL;
}

static void look_up(node_t *node)
{
    node->awaited_rank = model_random(job_size);
    node->awaited_host = host_of_node[orte_layout_node_of(&node->local->job->layout, node->awaited_rank)];
    pmix_proc_t peer;
    PMIX_LOAD_PROCID(&peer, node->local->job->name, (pmix_rank_t)node->awaited_rank);
    void *argument = (void *)(intptr_t)node->awaited_rank;
    CHECK(node->module.direct_modex(&peer, NULL, 0, on_modex, argument) == PMIX_SUCCESS);
}

static void on_published(pmix_status_t status, void *node)
{
    CHECK(status == PMIX_SUCCESS);
    ((node_t *)node)->awaited_answers--;
}

static void on_found(pmix_status_t status, pmix_pdata_t data[], size_t count, void *node)
{
    CHECK(status == PMIX_SUCCESS && count == 1 && strtol(data->value.data.string, NULL, 10) == orte_tree.node);
    ((node_t *)node)->awaited_answers--;
}

/* The value is long, so that mpirun often asks for receipts and drops what it has kept for a replay. */
static void ask_for_own_name(node_t *node)
{
    char value[512];
    snprintf(value, sizeof value, "%500d", orte_tree.node);
    pmix_info_t item = {.value = {.type = PMIX_STRING, .data.string = value}};
    snprintf(item.key, sizeof item.key, "node %d", orte_tree.node);
    pmix_proc_t self;
    PMIX_LOAD_PROCID(&self, node->local->job->name, (pmix_rank_t)node->local->children[0].rank);

    if (node->step == 1) {
        node->awaited_answers++;
        CHECK(node->module.publish(&self, &item, 1, on_published, node) == PMIX_SUCCESS);
    }
    node->awaited_answers++;
    CHECK(node->module.lookup(&self, (char *[]){item.key, NULL}, NULL, 0, on_found, node) == PMIX_SUCCESS);
}

static void print_line(const node_t *node)
{
    char line[64];
    int length = snprintf(line, sizeof line, "node %d step %d\n", orte_tree.node, node->step);
    int fields[] = {node->local->job->id, node->local->children[0].rank, STDOUT_FILENO};
    orte_message_t *message = orte_numbers(ORTE_OUTPUT, ORTE_HNP, fields, OPAL_COUNT_OF(fields));
    orte_put_bytes(message, line, (size_t)length);
    orte_send(message);
}

/* The losses are spread evenly over the steps. Two come close together, so that the second may hit the repair. */
static void count_arrival(void)
{
    static int losses;
    int wanted = model_setting("MODEL_LOSSES");
    arrivals++;
    while (losses < wanted &&
           (int64_t)arrivals * (wanted + 2) > (int64_t)(losses / 2 * 2 + 1) * node_count * (last_step() + 1)) {
        losses++;
        model_lose_a_host();
    }
}

static void take_step(void *unused OPAL_UNUSED)
{
    node_t *node = model_host->ranks;
    if (node->awaited_answers > 0 || (node->awaited_host && !node->awaited_host->is_over)) {
        model_after(model_host, 10 * SKEW, take_step, NULL);
        return;
    }
    node->awaited_host = NULL;
    count_arrival();

    if (node->step > last_step()) {
        for (int i = 0; i < node->local->child_count; i++)
            node->local->children[i].state = ORTE_RANK_FINALIZED;
        node->exited = node->local->child_count;
        finished_count++;
        event_active(model_host->sigchld, EV_SIGNAL, 1);
        return;
    }

    if (node->step > 0 && node->step < last_step()) {
        look_up(node);
        ask_for_own_name(node);
        print_line(node);
    }
    if (orte_tree.is_fault_tolerant)
        agree(node);
    else
        fence(node);
}

/* The ranks that are under way finish their execs together, and each of those starts another. */
static void finish_execs(void *unused OPAL_UNUSED)
{
    node_t *node = model_host->ranks;
    for (int end = node->forked; node->started < end; node->started++) {
        orte_child_t *child = &node->local->children[node->started];
        orte_on_exec_ended(child, OPAL_SUCCESS);
        orte_report_started(child, ORTE_BY_PMIX);
        char process[32];
        int length = snprintf(process, sizeof process, "%d /bin/true", (int)child->pid);
        orte_debugger_note_process(child, process, (size_t)length, NULL, NULL);
        if (orte_tree.is_fault_tolerant)
            orte_ft_take_request(child, (const char *)&(uint64_t){opal_wire64(ORTE_FT_SUBSCRIBE)}, sizeof(uint64_t));
    }
    if (node->started < node->local->child_count)
        model_after(model_host, EXEC, finish_execs, NULL);
    else
        model_after(model_host, model_random(SKEW), take_step, NULL);
}

/* The test gives each rank one core, in the order of the local ranks. */
pid_t orte_exec_rank(orte_child_t *child, const int streams[3] OPAL_UNUSED)
{
    node_t *node = model_host->ranks;
    char *end = NULL;
    CHECK(child->local_rank == node->forked && node->forked - node->started <= ORTE_EXECS_MAX);
    CHECK(child->binding && strtol(child->binding, &end, 10) == child->local_rank && !*end);
    CHECK(child->rank < job_size && !has_started[child->rank]);
    has_started[child->rank] = true;
    rank_count++;

    if (node->forked == 0)
        model_after(model_host, EXEC, finish_execs, NULL);
    node->forked++;
    return child->local_rank + 1;
}

int orte_server_register(orte_local_job_t *local)
{
    host_t *payer = model_charge(NULL);
    model_host->ranks = opal_alloc(1, sizeof(node_t));
    model_charge(payer);
    model_host->ranks->local = local;
    orte_requests_start(&model_host->ranks->module);

    host_of_node[orte_tree.node] = model_host;
    job_size = local->job->size;
    node_count = local->job->layout.map.nodes;
    CHECK(job_size <= RANKS_MAX && last_step() < STEPS_MAX);
    return OPAL_SUCCESS;
}

void model_check_ranks(void)
{
    int losses = model_setting("MODEL_LOSSES");
    CHECK(rank_count > 0 && finished_count >= node_count - losses && (losses || rank_count == job_size));
    CHECK(losses || (MPIR_proctable_size == job_size && MPIR_proctable[job_size - 1].pid > 0));
    fprintf(stderr, "ranks=%d ", rank_count);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names */
int __real_close(int fd);
int __real_fstat(int fd, struct stat *status);
char *__real_orte_topology_export(hwloc_topology_t topology);

pid_t __wrap_waitpid(pid_t pid OPAL_UNUSED, int *status, int options OPAL_UNUSED)
{
    node_t *node = model_host->ranks;
    if (!node || node->reaped == node->exited)
        return 0;
    *status = 0;
    node->reaped++;
    return node->reaped;
}

/* A rank's group is empty once the rank has been reaped. No test has a reason to signal a rank. */
int __wrap_kill(pid_t pid, int number)
{
    CHECK(number == 0 || -pid <= model_host->ranks->reaped);
    errno = ESRCH;
    return -pid <= model_host->ranks->reaped ? -1 : 0;
}

int __wrap_close(int fd)
{
    return fd == MODEL_NO_DESCRIPTOR ? 0 : __real_close(fd);
}

int __wrap_fstat(int fd, struct stat *status)
{
    return fd == MODEL_NO_DESCRIPTOR ? -1 : __real_fstat(fd, status);
}

/* All hosts share one topology, whose text is made once, to save time. */
char *__wrap_orte_topology_export(hwloc_topology_t topology)
{
    static char *text;
    if (!text)
        text = __real_orte_topology_export(topology);
    return opal_strdup(text);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
