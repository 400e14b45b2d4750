/*
 * Starts daemons by ssh, or by another agent such as rsh. Once a daemon is ready, mpirun tells it to start its
 * children in the tree. So H hosts take about log(H) / log(radix) logins in a row, and no host makes more than `radix`
 * of them.
 *
 * The remote shell sees the daemon's path and nothing else. All the rest travels over the agent's standard input and
 * output, which remain the daemon's connection to its parent. So no port is opened.
 */
#include "orte/mca/plm/plm.h"

#include "opal/util/report.h"
#include "opal/util/system.h"
#include "orte/tree/tree.h"
#include "orte/util/words.h"

#include <limits.h>
#include <unistd.h>

static struct {
    const char *agent, *args;
    int radix;
    bool no_tree;
} config;

static const mca_param_t params[] = {
    MCA_STRING("agent", &config.agent, "ssh : rsh", .level = 2, .alias = "orte_rsh_agent",
               .help = "The command that runs another on a host; of several, parted by colons, the first one found"),
    MCA_STRING("args", &config.args, "", .level = 2, .help = "More arguments for the agent, before the host"),
    MCA_INT("radix", &config.radix, "32", .min = 1, .level = 5, .alias = "routed_radix",
            .help = "How many daemons each one starts"),
    MCA_BOOL("no_tree_spawn", &config.no_tree, "false", .level = 3,
             .help = "Has mpirun start every daemon, for hosts that cannot log in to each other"),
    {0},
};

/*
 * A user's ssh configuration is written for interactive logins. These options undo what would keep the daemon from
 * starting, or would cut or mangle its connection. ssh takes the first value that it finds, so plm_rsh_args overrides
 * them.
 */
static const char *const ssh_options[] = {
    "-xT",               /* No X11, and no terminal. */
    "-oIgnoreUnknown=*", /* An older ssh lacks some of the options below. */
    "-oRemoteCommand=none",
    "-oSessionType=default",
    "-oStdinNull=no",
    "-oForkAfterAuthentication=no",
    "-oExitOnForwardFailure=no", /* Only one of many logins can have a forwarded port. */
};

/* The first launch sets these. */
static opal_strings_t agent; /* the program and its arguments */
static char *remote_command;
static int start_seconds;

static bool is_installed(const char *program)
{
    char *path = opal_find_program(program);
    bool is_found = path != NULL;
    free(path);
    return is_found;
}

/* Splits plm_rsh_agent into words, with a word ":" after each alternative but perhaps the last. */
static int split_alternatives(opal_strings_t *words)
{
    int rc = orte_split_words(words, config.agent);
    if (words->count != 1)
        return rc;

    /* In a single word such as ssh:rsh, the colons need no blanks. */
    char *word = opal_strdup(words->items[0]);
    opal_strings_free(words);
    for (char *rest = word; rest;) {
        opal_strings_take(words, opal_strdup(strsep(&rest, ":")));
        opal_strings_take(words, opal_strdup(":"));
    }
    free(word);
    return rc;
}

static void take_first_installed(const opal_strings_t *words)
{
    for (size_t first = 0; !agent.count && first < words->count;) {
        size_t end = first;
        while (end < words->count && strcmp(words->items[end], ":") != 0)
            end++;

        if (is_installed(words->items[first]))
            for (size_t i = first; i < end; i++)
                opal_strings_take(&agent, opal_strdup(words->items[i]));
        first = end + 1;
    }
}

static int choose_agent(void)
{
    opal_strings_free(&agent);
    opal_strings_t words = {0};
    int rc = split_alternatives(&words);
    if (rc == OPAL_SUCCESS)
        take_first_installed(&words);
    opal_strings_free(&words);

    if (rc == OPAL_SUCCESS && !agent.count)
        return opal_fail("the command that reaches other hosts, \"%.200s\", was not found; install it, or set "
                         "plm_rsh_agent",
                         config.agent);
    if (rc != OPAL_SUCCESS || orte_split_words(&agent, config.args) != OPAL_SUCCESS)
        return opal_fail("plm_rsh_agent or plm_rsh_args: %s", opal_last_error());
    return OPAL_SUCCESS;
}

static bool agent_is_ssh(void)
{
    const char *slash = strrchr(agent.items[0], '/');
    return !strcmp(slash ? slash + 1 : agent.items[0], "ssh");
}

/* Quotes with backslashes, which mean the same to every login shell. */
static char *quote(const char *path)
{
    char *quoted = opal_alloc(2 * strlen(path) + 1, 1);
    size_t length = 0;
    for (const char *at = path; *at; at++) {
        if (strchr(" \t!\"#$&'()*;<>?[\\]^`{|}~=", *at)) {
            quoted[length] = '\\';
            length++;
        }
        quoted[length] = *at;
        length++;
    }
    return quoted;
}

static int radix(void)
{
    return config.no_tree ? INT_MAX : config.radix;
}

static void put_command(orte_message_t *message, const orte_node_t *node)
{
    for (size_t i = 0; i < agent.count; i++)
        orte_put_string(message, agent.items[i]);
    if (agent_is_ssh())
        for (size_t i = 0; i < OPAL_COUNT_OF(ssh_options); i++)
            orte_put_string(message, ssh_options[i]);

    if (node->user) {
        orte_put_string(message, "-l");
        orte_put_string(message, node->user);
    }
    if (node->port) {
        char *port = opal_format("%d", node->port);
        orte_put_string(message, "-p");
        orte_put_string(message, port);
        free(port);
    }

    orte_put_string(message, node->name);
    orte_put_string(message, remote_command);
    orte_put_string(message, NULL);
}

/* Tells the node's parent to run the agent. */
static void start_daemon(int number)
{
    const orte_node_t *node = &orte_nodes.items[number];
    opal_log(plm, OPAL_LOG_DECISION, "%s runs %s to start the daemon on %s", orte_nodes.items[node->parent].name,
             agent.items[0], node->name);

    orte_message_t *message = orte_message(ORTE_START_DAEMON, node->parent);
    orte_put_int(message, number);
    orte_put_string(message, node->name);
    orte_put_int(message, start_seconds);
    put_command(message, node);
    orte_send(message);
}

static int start(const orte_launch_t *launch)
{
    /* No way to quote a line break suits every login shell. */
    if (strchr(launch->daemon, '\n'))
        return opal_fail("the path of orted has a line break, which a remote shell would take for the command's end; "
                         "check --prefix");

    if (!remote_command) {
        if (choose_agent() != OPAL_SUCCESS)
            return OPAL_ERROR;
        remote_command = quote(launch->daemon);
        start_seconds = launch->seconds;
    }
    return OPAL_SUCCESS;
}

static const orte_plm_t ops = {.start = start, .radix = radix, .attach = start_daemon};

MCA_COMPONENT(plm, rsh, .help = "Starts daemons by ssh, in a tree", .alias = "ssh", .priority = 10, .params = params,
              .ops = &ops);
