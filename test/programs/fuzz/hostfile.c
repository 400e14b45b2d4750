/* The input is a hostfile, and also the value of --host. */
#include "fuzz.h"

void fuzz(char *input, size_t length OPAL_UNUSED)
{
    orte_hosts_t hosts = {0};
    assert(!fuzz_accepted(orte_hosts_read(&hosts, "hosts", 0)) || hosts.count);
    fuzz_check_hosts(&hosts);
    assert(!fuzz_accepted(orte_hosts_parse(&hosts, input)) || hosts.count);
    fuzz_check_hosts(&hosts);
}
