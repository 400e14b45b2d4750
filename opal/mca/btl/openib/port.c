/* Chooses a port: one that is up and has an IP address, near this rank if any is, and then the fastest. */
#include "opal/mca/btl/openib/openib.h"

#include "opal/util/report.h"
#include "opal/util/text.h"

#include <errno.h>
#include <hwloc.h>
#include <hwloc/linux.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <strings.h>

openib_port_t openib_port;

typedef struct {
    openib_port_t port;
    char interface[IF_NAMESIZE];
} candidate_t;

static bool is_listed(const char *list, const candidate_t *candidate)
{
    opal_strings_t names = {0};
    bool listed = false;
    opal_strings_split(&names, list, ", \t");
    for (size_t i = 0; i < names.count; i++)
        listed |= !strcasecmp(names.items[i], candidate->port.name) ||
                  !strcasecmp(names.items[i], candidate->interface) ||
                  !strcasecmp(names.items[i], ibv_get_device_name(candidate->port.context->device));
    opal_strings_free(&names);
    return listed;
}

/* Lower is better. A link-local address is a last resort, since it crosses no router. */
static int address_rank(const openib_address_t *address)
{
    if (address->any.sa_family != AF_INET6)
        return address->any.sa_family == AF_INET ? 0 : 3;
    return IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr) ? 2 : 1;
}

/* Binding shows which port an address belongs to. It also settles the GID, which rdma_cm derives from the address. */
static void find_address(struct rdma_event_channel *events, const struct ifaddrs *entry, candidate_t *candidate)
{
    openib_port_t *port = &candidate->port;
    for (; entry; entry = entry->ifa_next) {
        int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
        if ((family != AF_INET && family != AF_INET6) || entry->ifa_flags & IFF_LOOPBACK)
            continue;
        openib_address_t address = {0};
        memcpy(&address, entry->ifa_addr, family == AF_INET ? sizeof address.v4 : sizeof address.v6);
        struct rdma_cm_id *id;
        if (address_rank(&address) >= address_rank(&port->address) || rdma_create_id(events, &id, NULL, RDMA_PS_TCP))
            continue;
        openib_address_t bound = address;
        if (rdma_bind_addr(id, &bound.any) == 0 && id->verbs == port->context && id->port_num == port->port_number) {
            port->address = address;
            opal_copy_string(candidate->interface, sizeof candidate->interface, entry->ifa_name);
        }
        rdma_destroy_id(id);
    }
}

/* Whether every processor that this rank may run on is local to the device. */
static bool is_near(const struct ibv_device *device)
{
    char *path = opal_format("%s/device/local_cpus", device->ibdev_path);
    hwloc_bitmap_t local = hwloc_bitmap_alloc();
    cpu_set_t allowed;
    bool near = local && hwloc_linux_read_path_as_cpumask(path, local) == 0 &&
                sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    for (unsigned cpu = 0; near && cpu < CPU_SETSIZE; cpu++)
        near = !CPU_ISSET(cpu, &allowed) || hwloc_bitmap_isset(local, cpu);
    hwloc_bitmap_free(local);
    free(path);
    return near;
}

/* A port that nobody gave an address is probably not meant to be used, however near or fast. */
static uint64_t merit(const openib_port_t *port)
{
    static const unsigned lanes[] = {1, 4, 8, 12, 2}, tenths_of_gigabit[] = {25, 50, 100, 100, 140, 250, 500, 1000};
    unsigned width = port->port.active_width ? (unsigned)__builtin_ctz(port->port.active_width) : 0;
    unsigned speed = port->port.active_speed ? (unsigned)__builtin_ctz(port->port.active_speed) : 0;
    uint64_t rate = lanes[width < OPAL_COUNT_OF(lanes) ? width : 0] * tenths_of_gigabit[speed];
    return (uint64_t)(address_rank(&port->address) < 2) << 34 |
           (uint64_t)(port->port.link_layer != IBV_LINK_LAYER_ETHERNET) << 33 |
           (uint64_t)is_near(port->context->device) << 32 | rate;
}

/* Why it cannot be used, with the remedy; or NULL. */
static const char *objection(const candidate_t *candidate)
{
    const openib_port_t *port = &candidate->port;
    if (*openib_config.include && !is_listed(openib_config.include, candidate))
        return "is not in btl_openib_if_include";
    if (is_listed(openib_config.exclude, candidate))
        return "is in btl_openib_if_exclude";
    if (port->port.state == IBV_PORT_INIT)
        return "is not active (start a subnet manager, such as opensm)";
    if (port->port.state != IBV_PORT_ACTIVE)
        return "is down (check its cable, and bring its network interface up)";
    if (port->context->device->transport_type != IBV_TRANSPORT_IB || !port->device.max_srq || port->device.max_sge < 2)
        return "is no InfiniBand or RoCE device with shared receive queues";
    if (port->address.any.sa_family == AF_UNSPEC)
        return "has no IP address (give its network interface one; InfiniBand needs IPoIB for that)";
    return NULL;
}

int openib_choose_port(struct rdma_event_channel *events)
{
    int count = 0;
    struct ibv_context **contexts = rdma_get_devices(&count);
    struct ifaddrs *addresses = NULL;
    char objections[OPAL_MESSAGE_MAX / 2] = "";
    uint64_t best = 0;
    if (getifaddrs(&addresses) != 0)
        return opal_fail("cannot list the network interfaces (%s); raise ulimit -n", strerror(errno));
    for (int i = 0; contexts && i < count; i++) {
        struct ibv_device_attr device;
        for (int number = 1; ibv_query_device(contexts[i], &device) == 0 && number <= device.phys_port_cnt; number++) {
            candidate_t candidate = {
                .port = {.context = contexts[i], .device = device, .port_number = (uint8_t)number}};
            openib_port_t *port = &candidate.port;
            snprintf(port->name, sizeof port->name, "%s:%hhu", ibv_get_device_name(contexts[i]->device),
                     port->port_number);
            if (ibv_query_port(contexts[i], port->port_number, &port->port) == 0)
                find_address(events, addresses, &candidate);
            size_t at = strlen(objections);
            if (objection(&candidate)) {
                snprintf(objections + at, sizeof objections - at, "%s%s %s", at ? "; " : "", port->name,
                         objection(&candidate));
            } else if (merit(port) > best) {
                best = merit(port);
                openib_port = *port;
            }
        }
    }
    freeifaddrs(addresses);
    openib_port.all_contexts = contexts;
    if (best)
        return OPAL_SUCCESS;
    return opal_fail("no RDMA port is usable: %s",
                     *objections ? objections : "no device opens (install ibverbs-providers, and check ibv_devinfo)");
}
