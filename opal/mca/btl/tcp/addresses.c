/* Which of this host's addresses peers are told, and in what order theirs are tried. */
#include "opal/mca/btl/tcp/tcp.h"

#include "opal/util/report.h"
#include "opal/util/text.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>

enum { V4_START = 12, V4_PREFIX = 96, BITS = 128 };

static const tcp_address_t loopback_v4 = {.bytes = {[10] = 0xff, 0xff, 127, 0, 0, 1}, .prefix = V4_PREFIX + 8};

static bool is_v4(const tcp_address_t *address)
{
    return !memcmp(address->bytes, loopback_v4.bytes, V4_START);
}

static bool in_network(const tcp_address_t *address, const tcp_address_t *network)
{
    int whole = network->prefix / 8, rest = network->prefix % 8;
    return is_v4(address) == is_v4(network) && !memcmp(address->bytes, network->bytes, (size_t)whole) &&
           (!rest || !((address->bytes[whole] ^ network->bytes[whole]) >> (8 - rest)));
}

bool tcp_is_loopback(const tcp_address_t *address)
{
    return in_network(address, &loopback_v4) || !memcmp(address->bytes, &in6addr_loopback, sizeof address->bytes);
}

tcp_address_t tcp_address_of(const struct sockaddr *address)
{
    tcp_address_t result = loopback_v4;
    if (address->sa_family == AF_INET)
        memcpy(result.bytes + V4_START, (const char *)address + offsetof(struct sockaddr_in, sin_addr), 4);
    else
        memcpy(result.bytes, (const char *)address + offsetof(struct sockaddr_in6, sin6_addr), sizeof result.bytes);
    result.prefix = BITS;
    return result;
}

socklen_t tcp_sockaddr_of(const tcp_address_t *address, const uint8_t port[2], tcp_sockaddr_t *out)
{
    memset(out, 0, sizeof *out);
    if (is_v4(address)) {
        out->v4.sin_family = AF_INET;
        memcpy(&out->v4.sin_port, port, 2);
        memcpy(&out->v4.sin_addr, address->bytes + V4_START, 4);
        return sizeof out->v4;
    }
    out->v6.sin6_family = AF_INET6;
    memcpy(&out->v6.sin6_port, port, 2);
    memcpy(&out->v6.sin6_addr, address->bytes, sizeof address->bytes);
    return sizeof out->v6;
}

const char *tcp_address_text(const tcp_address_t *address, char text[INET6_ADDRSTRLEN])
{
    return is_v4(address) ? inet_ntop(AF_INET, address->bytes + V4_START, text, INET6_ADDRSTRLEN)
                          : inet_ntop(AF_INET6, address->bytes, text, INET6_ADDRSTRLEN);
}

/* An address, with or without /BITS. */
static bool parse_network(const char *word, tcp_address_t *network)
{
    char text[INET6_ADDRSTRLEN + 1];
    const char *slash = strchr(word, '/');
    opal_copy_string(text, slash ? OPAL_MIN(sizeof text, (size_t)(slash - word) + 1) : sizeof text, word);
    *network = loopback_v4;
    bool v4 = inet_pton(AF_INET, text, network->bytes + V4_START) == 1;
    int64_t most = v4 ? BITS - V4_PREFIX : BITS, bits = most;
    if ((!v4 && inet_pton(AF_INET6, text, network->bytes) != 1) ||
        (slash && (!opal_parse_integer(slash + 1, false, &bits) || bits < 0 || bits > most)))
        return false;
    network->prefix = (uint8_t)(BITS - most + bits);
    return true;
}

static int read_list(const char *parameter, const char *text, opal_strings_t *words)
{
    opal_strings_split(words, text, ", \t");
    for (size_t i = 0; i < words->count; i++)
        if (strchr(words->items[i], '/') && !parse_network(words->items[i], &(tcp_address_t){0}))
            return opal_fail("%s has \"%s\", which is neither an interface nor a network such as 10.1.0.0/16",
                             parameter, words->items[i]);
    return OPAL_SUCCESS;
}

static bool is_listed(const opal_strings_t *words, const char *interface, const tcp_address_t *address)
{
    tcp_address_t network;
    for (size_t i = 0; i < words->count; i++)
        if (parse_network(words->items[i], &network) ? in_network(address, &network)
                                                     : !fnmatch(words->items[i], interface, 0))
            return true;
    return false;
}

static bool usable_address(const struct ifaddrs *interface, tcp_address_t *address)
{
    int family = interface->ifa_addr ? interface->ifa_addr->sa_family : AF_UNSPEC;
    if (!(interface->ifa_flags & IFF_UP) || (family != AF_INET && family != AF_INET6) ||
        tcp_config.disabled_family == (family == AF_INET ? 4 : 6))
        return false;
    *address = tcp_address_of(interface->ifa_addr);
    if (interface->ifa_netmask) {
        tcp_address_t mask = tcp_address_of(interface->ifa_netmask);
        address->prefix = family == AF_INET ? V4_PREFIX : 0;
        for (int i = address->prefix / 8; i < BITS / 8; i++)
            address->prefix += (uint8_t)__builtin_popcount(mask.bytes[i]);
    }
    static const tcp_address_t link_local = {.bytes = {0xfe, 0x80}, .prefix = 10}; /* means nothing on another host */
    return !in_network(address, &link_local);
}

static int collect(tcp_card_t *card, const opal_strings_t *include, const opal_strings_t *exclude)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return opal_fail("cannot list the network interfaces of %s: %s", card->host, strerror(errno));
    tcp_address_t address;
    for (const struct ifaddrs *it = interfaces; it && card->address_count < TCP_ADDRESSES_MAX; it = it->ifa_next)
        if (usable_address(it, &address) && (!include->count || is_listed(include, it->ifa_name, &address)) &&
            !is_listed(exclude, it->ifa_name, &address))
            card->addresses[card->address_count++] = address;
    freeifaddrs(interfaces);
    if (include->count && !card->address_count)
        return opal_fail("no interface of %s that is up matches btl_tcp_if_include (%s)%s", card->host,
                         tcp_config.include, exclude->count ? " and not btl_tcp_if_exclude" : "");
    return OPAL_SUCCESS;
}

int tcp_find_addresses(tcp_card_t *card)
{
    opal_strings_t include = {0}, exclude = {0};
    int rc = read_list("btl_tcp_if_include", tcp_config.include, &include);
    if (rc == OPAL_SUCCESS)
        rc = read_list("btl_tcp_if_exclude", tcp_config.exclude, &exclude);
    if (rc == OPAL_SUCCESS)
        rc = collect(card, &include, &exclude);
    opal_strings_free(&include);
    opal_strings_free(&exclude);
    return rc;
}

/* An address that both hosts have is a container bridge, unless the two are one machine under different names. */
typedef enum { ON_OUR_NETWORK, ROUTED, OURS_TOO, PROSPECTS } prospect_t;

static prospect_t prospect_of(const tcp_address_t *address)
{
    prospect_t prospect = tcp_is_loopback(address) ? OURS_TOO : ROUTED;
    for (int i = 0; i < tcp_own_card.address_count && prospect != OURS_TOO; i++) {
        const tcp_address_t *own = &tcp_own_card.addresses[i];
        if (!memcmp(own->bytes, address->bytes, sizeof own->bytes))
            prospect = OURS_TOO;
        else if (in_network(address, own))
            prospect = ON_OUR_NETWORK;
    }
    return prospect;
}

size_t tcp_rank_addresses(const tcp_peer_t *peer, tcp_address_t ranked[TCP_ADDRESSES_MAX + 1])
{
    size_t count = 0;
    if (peer->same_node)
        ranked[count++] = loopback_v4;
    for (prospect_t wanted = 0; wanted < PROSPECTS; wanted++) {
        for (int i = 0; i < peer->card->address_count; i++) {
            const tcp_address_t *address = &peer->card->addresses[i];
            if (prospect_of(address) == wanted && !(peer->same_node && tcp_is_loopback(address)))
                ranked[count++] = *address;
        }
    }
    return count;
}
