/*
 * Chooses the provider and this rank's device, which libfabric calls a domain.
 *
 *   1. It asks for each wanted provider in turn, and takes the first that has a usable domain. The hints offer every
 *      mode that the component can follow, and demand no order. libfabric itself applies FI_PROVIDER.
 *   2. Where the devices are on one network, the host's ranks take those near them in turn.
 *   3. It asks once more, for that domain with ordered writes, since some providers order only what they are asked to.
 */
#include "opal/mca/btl/ofi/ofi.h"

#include "opal/util/report.h"
#include "opal/util/system.h"
#include "opal/util/text.h"

#include <sched.h>
#include <strings.h>

#define OMNI_PATH_DEVICES "/sys/class/infiniband/hfi1_*"

/* Those with devices are in the order of preference. */
static const ofi_provider_t known_providers[] = {
    {"efa", "/sys/bus/pci/drivers/efa/*:*", .wakes_reliably = true,
     .advice = "check fi_info -p efa, and that the hosts' security group allows all traffic to and from itself"},
    {"cxi", OPAL_BTL_SLINGSHOT_DEVICES, "SLINGSHOT_VNIS", .has_own_atomics = true,
     .advice = "check fi_info -p cxi, and that the ranks run in one job step that has SLINGSHOT_VNIS"},
    {"opx", OMNI_PATH_DEVICES, "FI_OPX_UUID",
     .advice = "check fi_info -p opx and opainfo, and that the adapters have a context for each rank"},
    {"psm2", OMNI_PATH_DEVICES, "FI_PSM2_UUID",
     .advice = "check fi_info -p psm2 and opainfo, and that the adapters have a context for each rank"},
    {"psm3", .job_key = "FI_PSM3_UUID"},
    {"verbs", .wakes_reliably = true,
     .advice = "check ibv_devinfo and ulimit -l; a device with short completion queues needs a lower FI_UNIVERSE_SIZE"},
    {"tcp", .wakes_reliably = true},
};

/* The domains of one provider that this rank could use. */
typedef struct {
    const struct fi_info **items;
    size_t count;
} domains_t;

const char *ofi_advice(void)
{
    if (ofi.provider->advice)
        return ofi.provider->advice;
    return "check the network and btl_ofi_if_include, or run with FI_LOG_LEVEL=warn to see the provider's reasons";
}

static bool has_device(const ofi_provider_t *provider)
{
    return provider->devices && opal_any_file_matches(provider->devices);
}

bool ofi_host_has_device(void)
{
    for (size_t i = 0; i < OPAL_COUNT_OF(known_providers); i++)
        if (has_device(&known_providers[i]))
            return true;
    return false;
}

/* A name such as tcp;ofi_rxm has layers. A list may give the whole name, or one layer. */
static bool is_listed(const char *list, const char *name)
{
    opal_strings_t items = {0};
    opal_strings_t layers = {0};
    opal_strings_split(&items, list, ",");
    opal_strings_split(&layers, name, ";");

    bool listed = false;
    for (size_t i = 0; i < items.count; i++) {
        listed |= strcasecmp(items.items[i], name) == 0;
        for (size_t k = 0; k < layers.count; k++)
            listed |= strcasecmp(items.items[i], layers.items[k]) == 0;
    }
    opal_strings_free(&layers);
    opal_strings_free(&items);
    return listed;
}

/* The provider that was net in libfabric 1.17 became tcp in 1.18. Before 1.20, its fi_trywait did nothing. */
bool ofi_has_stuck_wait_object(void)
{
    uint32_t version = ofi_library.version();
    const char *name = version < FI_VERSION(1, 18) ? "net" : "tcp";
    return version < FI_VERSION(1, 20) && is_listed(name, ofi.info->fabric_attr->prov_name);
}

static const ofi_provider_t *describe(const struct fi_info *info)
{
    static const ofi_provider_t unknown;
    for (size_t i = 0; i < OPAL_COUNT_OF(known_providers); i++)
        if (is_listed(known_providers[i].name, info->fabric_attr->prov_name))
            return &known_providers[i];
    return &unknown;
}

/* Asking libfabric. */

/* `provider` may be NULL. */
static struct fi_info *make_hints(const char *provider)
{
    struct fi_info *hints = ofi_library.dupinfo(NULL);
    if (!hints)
        opal_fatal("out of memory: cannot ask libfabric for its providers");

    hints->caps = FI_MSG | FI_RMA;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->fabric_attr->prov_name = opal_strdup_or_null(provider);

    struct fi_domain_attr *domain = hints->domain_attr;
    domain->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT | FI_MR_HMEM;
    domain->threading = FI_THREAD_DOMAIN;
    domain->data_progress = FI_PROGRESS_MANUAL;
    domain->resource_mgmt = FI_RM_ENABLED;
    return hints;
}

/* Frees the hints. Returns a list that the caller frees, or NULL. */
static struct fi_info *ask(struct fi_info *hints)
{
    /* From this version of the interface on, efa uses its device's RDMA by default. */
    uint32_t version = OPAL_MIN(ofi_library.version(), (uint32_t)FI_VERSION(1, 18));
    struct fi_info *list = NULL;
    int rc = ofi_library.getinfo(version, NULL, NULL, 0, hints, &list);
    ofi_library.freeinfo(hints);
    return rc == 0 ? list : NULL;
}

/* Says why a domain cannot be used, or returns NULL. */
static const char *objection(const struct fi_info *info)
{
    const char *fabric = info->fabric_attr->name;
    if (is_listed(ofi_config.provider_exclude, info->fabric_attr->prov_name))
        return "is in btl_ofi_provider_exclude";
    if (*ofi_config.if_include && opal_word_index(ofi_config.if_include, info->domain_attr->name) < 0)
        return "is not in btl_ofi_if_include";

    /* efa-direct states its limit for RMA, but its messages must fit one packet of the device. */
    if (info->ep_attr->max_msg_size < OFI_PACKET_MIN || (fabric && strcmp(fabric, "efa-direct") == 0))
        return "takes only short messages";
    if (info->domain_attr->mr_key_size > sizeof(uint64_t))
        return "has keys of more than 64 bits";
    return NULL;
}

static bool has_domain(const domains_t *domains, const struct fi_info *info)
{
    for (size_t i = 0; i < domains->count; i++)
        if (strcmp(domains->items[i]->domain_attr->name, info->domain_attr->name) == 0)
            return true;
    return false;
}

/* The usable domains of the first provider that has any. libfabric lists the best first, and a domain several times. */
static domains_t find_usable(const struct fi_info *list)
{
    domains_t domains = {0};
    for (const struct fi_info *info = list; info; info = info->next) {
        const char *provider = info->fabric_attr->prov_name;
        if (!info->domain_attr->name || has_domain(&domains, info))
            continue;
        if (domains.count && strcmp(provider, domains.items[0]->fabric_attr->prov_name) != 0)
            continue;

        const char *why_not = objection(info);
        opal_log(btl, OPAL_LOG_DECISION, "ofi finds %s on %s, which %s", provider, info->domain_attr->name,
                 why_not ? why_not : "is usable");
        if (why_not) {
            opal_record_error("%s on %s %s", provider, info->domain_attr->name, why_not);
            continue;
        }
        domains.items = opal_realloc(domains.items, domains.count + 1, sizeof(struct fi_info *));
        domains.items[domains.count] = info;
        domains.count++;
    }
    return domains;
}

/* The choice of a device. */

#if OPAL_HAVE_LINUX
/* Takes the processors of a list such as 0-15,64-79 out of the set. */
static int remove_processors(char *list, const char *location OPAL_UNUSED, void *set)
{
    for (char *range = strsep(&list, ","); range; range = strsep(&list, ",")) {
        char *end;
        unsigned long first = strtoul(range, &end, 10);
        unsigned long last = *end == '-' ? strtoul(end + 1, NULL, 10) : first;
        for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            CPU_CLR(cpu, (cpu_set_t *)set);
    }
    return OPAL_SUCCESS;
}

/* Whether every processor that this rank may run on is local to the device. */
static bool is_near(const struct fi_info *info)
{
    const struct fi_bus_attr *bus = info->nic ? info->nic->bus_attr : NULL;
    cpu_set_t far;
    if (!bus || bus->bus_type != FI_BUS_PCI || sched_getaffinity(0, sizeof far, &far) != 0)
        return false;

    const struct fi_pci_attr *pci = &bus->attr.pci;
    char *path = opal_format("/sys/bus/pci/devices/%04x:%02x:%02x.%x/local_cpulist", pci->domain_id, pci->bus_id,
                             pci->device_id, pci->function_id);
    bool near = opal_read_lines(path, remove_processors, &far) == OPAL_SUCCESS && CPU_COUNT(&far) == 0;
    free(path);
    return near;
}
#else
static bool is_near(const struct fi_info *info OPAL_UNUSED)
{
    return false;
}
#endif

/* The domains of other providers are network interfaces, which may not reach each other, so all ranks take the first.
 */
static const struct fi_info *choose_domain(domains_t *domains)
{
    if (domains->count == 1 || !describe(domains->items[0])->devices)
        return domains->items[0];

    size_t near = 0;
    for (size_t i = 0; i < domains->count; i++) {
        if (is_near(domains->items[i])) {
            domains->items[near] = domains->items[i];
            near++;
        }
    }
    size_t choices = near ? near : domains->count;
    return domains->items[opal_btl_device_turn(choices, domains->count / choices)];
}

/* Replaces `ofi.info` with the same domain's, if that can have these capabilities and this order too. */
static bool try_to_add(uint64_t capabilities, uint64_t order)
{
    struct fi_info *hints = make_hints(ofi.info->fabric_attr->prov_name);
    hints->fabric_attr->name = opal_strdup_or_null(ofi.info->fabric_attr->name);
    hints->domain_attr->name = opal_strdup(ofi.info->domain_attr->name);
    hints->addr_format = ofi.info->addr_format;
    hints->caps |= capabilities | (ofi.info->caps & FI_ATOMIC);
    hints->tx_attr->msg_order = order;
    hints->rx_attr->msg_order = order;

    struct fi_info *list = ask(hints);
    const struct fi_info *found = list;
    while (found && strcmp(found->fabric_attr->prov_name, ofi.info->fabric_attr->prov_name) != 0)
        found = found->next;

    /* An order that holds for no length of data is of no use. */
    bool is_better = found && (!order || found->ep_attr->max_order_waw_size);
    if (is_better) {
        ofi_library.freeinfo(ofi.info);
        ofi.info = ofi_library.dupinfo(found);
    }
    ofi_library.freeinfo(list);
    return is_better;
}

/* `name` is NULL for any provider. */
static bool try_provider(const char *name)
{
    struct fi_info *list = ask(make_hints(name));
    domains_t domains = find_usable(list);
    if (domains.count)
        ofi.info = ofi_library.dupinfo(choose_domain(&domains));
    free(domains.items);
    ofi_library.freeinfo(list);
    if (!ofi.info)
        return false;

    ofi.provider = describe(ofi.info);
    if (ofi_config.atomics == OFI_TRUE || (ofi_config.atomics == OFI_AUTO && ofi.provider->has_own_atomics))
        try_to_add(FI_ATOMIC, 0);
    if (!try_to_add(0, FI_ORDER_RMA_WAW | FI_ORDER_RMA_RAW))
        try_to_add(0, FI_ORDER_RMA_WAW);
    return true;
}

static int no_provider(const char *wanted)
{
    const char *filter = getenv("FI_PROVIDER");
    if (*opal_last_error())
        return opal_fail("libfabric has no usable provider: %s", opal_last_error());
    return opal_fail("libfabric has no usable provider%s%s%s%s; fi_info -t FI_EP_RDM -c FI_RMA lists those that work "
                     "on this host",
                     *wanted ? " named " : "", wanted, filter ? " within FI_PROVIDER=" : "", filter ? filter : "");
}

int ofi_choose_provider(bool any)
{
    opal_strings_t names = {0};
    opal_strings_split(&names, ofi_config.provider_include, ",");
    const char *wanted = ofi_config.provider_include;
    for (size_t i = 0; !*ofi_config.provider_include && i < OPAL_COUNT_OF(known_providers); i++) {
        if (has_device(&known_providers[i])) {
            opal_strings_take(&names, opal_strdup(known_providers[i].name));
            wanted = any ? "" : known_providers[i].name;
        }
    }

    opal_record_error("%s", "");
    bool found = false;
    for (size_t i = 0; !found && i < names.count; i++)
        found = try_provider(names.items[i]);
    opal_strings_free(&names);

    if (!found && any && !*ofi_config.provider_include)
        found = try_provider(NULL);
    return found ? OPAL_SUCCESS : no_provider(wanted);
}
