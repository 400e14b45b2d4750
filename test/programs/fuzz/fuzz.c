#include "fuzz.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>

int fuzz_dialled_port;
jmp_buf *fuzz_exit_to;

static char *file_content;
static size_t file_length;

void fuzz_set_file(char *content, size_t length)
{
    file_content = content;
    file_length = length;
}

FILE *fuzz_fopen(const char *path OPAL_UNUSED, const char *mode OPAL_UNUSED)
{
    return fmemopen(file_content, file_length, "r");
}

int fuzz_connect(int fd OPAL_UNUSED, const struct sockaddr_in *address, socklen_t length OPAL_UNUSED)
{
    fuzz_dialled_port = ntohs(address->sin_port); /* IPv6 has it in the same place */
    errno = ENETUNREACH;
    return -1;
}

_Noreturn void fuzz_exit(int status OPAL_UNUSED)
{
    assert(fuzz_exit_to);
    longjmp(*fuzz_exit_to, 1);
}

static void on_fatal(int status, const char *message)
{
    assert(!strstr(message, "out of memory"));
    fuzz_exit(status);
}

bool fuzz_accepted(int rc)
{
    assert(rc == OPAL_SUCCESS || (rc == OPAL_ERROR && *opal_last_error()));
    opal_record_error("%s", "");
    return rc == OPAL_SUCCESS;
}

void fuzz_check_hosts(orte_hosts_t *hosts)
{
    static const char unsafe[] = " \t\r\n'\"`$;&|<>()*?\\/";
    assert(hosts->count <= ORTE_HOSTS_MAX);
    for (int i = 0; i < hosts->count; i++) {
        const orte_host_t *host = &hosts->items[i];
        assert(orte_hosts_find(hosts, host->name) == host);
        assert(*host->name && *host->name != '-' && !strpbrk(host->name, unsafe));
        assert(!host->user || (*host->user && *host->user != '-' && !strpbrk(host->user, unsafe)));
        assert(host->slots >= 0 && host->slots <= ORTE_RANKS_PER_NODE_MAX && host->port >= 0 && host->port <= 65535);
    }
    orte_hosts_free(hosts);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    char *input = memcpy(opal_alloc(length + 1, 1), data, length);
    opal_abort_hook = on_fatal;
    fuzz_dialled_port = -1;
    fuzz_set_file(input, length);
    fuzz(input, length);
    free(input);
    return 0;
}
