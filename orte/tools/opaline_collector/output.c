/*
 * A task's standard error goes through srun. At the time limit, the batch script dies of Slurm's SIGTERM, and most
 * sites then kill the srun in it at once. The tasks live on for KillWait, but whatever they print is dropped, with no
 * error.
 */
#include "orte/tools/opaline_collector/output.h"

#include "opal/net/address.h"
#include "opal/util/text.h"
#include "orte/util/output_file.h"
#include "orte/util/slurm.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define ERROR_FILE_FIELD "StdErr="

static bool number_from(const char *variable, int64_t *number)
{
    return getenv(variable) && opal_parse_integer(getenv(variable), false, number);
}

/* srun listens for as long as it lives. So we can bind its address only if it was on this host, and is gone. */
static bool is_srun_gone(void)
{
    const char *host = getenv("SLURM_LAUNCH_NODE_IPADDR");
    opal_address_t address;
    int64_t port;
    if (!host || !opal_address_parse(host, &address) || !number_from("SLURM_SRUN_COMM_PORT", &port))
        return false;

    opal_sockaddr_t name;
    socklen_t length = opal_sockaddr_of(&address, (int)port, &name);
    int probe = socket(name.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    bool is_free = bind(probe, &name.any, length) == 0;
    close(probe);
    return is_free;
}

/* Returns -1 if the job has no such file, as under salloc. */
static int open_error_file(void)
{
    int64_t job;
    if (!number_from("SLURM_JOB_ID", &job))
        return -1;
    char *command = opal_format("scontrol show job %lld", (long long)job);
    FILE *description = popen(command, "re"); /* NOLINT(cert-env33-c): its one argument is a number */
    free(command);
    if (!description)
        return -1;

    int fd = -1;
    char *line = NULL;
    size_t capacity = 0;
    while (fd < 0 && getline(&line, &capacity, description) > 0) {
        line[strcspn(line, "\n")] = '\0';
        const char *field = line + strspn(line, " ");
        if (!strncmp(field, ERROR_FILE_FIELD, strlen(ERROR_FILE_FIELD)))
            fd = open(field + strlen(ERROR_FILE_FIELD), O_WRONLY | O_APPEND | O_CLOEXEC);
    }
    free(line);
    pclose(description);
    return fd;
}

void collector_print(const char *text, size_t length)
{
    static bool has_lost_srun;
    static int error_file = -1;
    if (!has_lost_srun && orte_slurm_in_step() && is_srun_gone()) {
        has_lost_srun = true;
        error_file = open_error_file();
    }
    orte_write_whole(error_file >= 0 ? error_file : STDERR_FILENO, text, length);
}
