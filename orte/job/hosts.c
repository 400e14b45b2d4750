#include "orte/job/hosts.h"

#include "opal/util/report.h"

#include <ctype.h>
#include <strings.h>

static size_t bucket_count(int count)
{
    size_t buckets = 4;
    while (buckets < 2 * (size_t)count)
        buckets *= 2;
    return buckets;
}

/* The one that has the name, or the empty one where it belongs. */
static int *bucket_of(const orte_hosts_t *hosts, const char *name)
{
    uint64_t hash = 0;
    size_t mask = bucket_count(hosts->count) - 1;
    for (const char *at = name; *at; at++)
        hash = opal_mix(hash + (uint64_t)tolower((unsigned char)*at));
    while (hosts->buckets[hash & mask] && strcasecmp(hosts->items[hosts->buckets[hash & mask] - 1].name, name) != 0)
        hash++;
    return &hosts->buckets[hash & mask];
}

orte_host_t *orte_hosts_find(const orte_hosts_t *hosts, const char *name)
{
    int position = hosts->count ? *bucket_of(hosts, name) : 0;
    return position ? &hosts->items[position - 1] : NULL;
}

int orte_hosts_add(orte_hosts_t *hosts, const orte_host_t *host)
{
    orte_host_t *same = orte_hosts_find(hosts, host->name);
    if (same) {
        same->slots = OPAL_MIN(OPAL_MAX(same->slots, 1) + OPAL_MAX(host->slots, 1), (int)ORTE_RANKS_PER_NODE_MAX);
        same->max_slots = OPAL_MAX(same->max_slots, host->max_slots);
        same->counted &= host->counted;
        return OPAL_SUCCESS;
    }
    if (hosts->count == ORTE_HOSTS_MAX)
        return opal_fail("there are more than %d hosts, which is the limit", ORTE_HOSTS_MAX);
    int first_unhashed = hosts->count++;
    if (!first_unhashed || bucket_count(hosts->count) != bucket_count(first_unhashed)) {
        free(hosts->buckets);
        hosts->buckets = opal_alloc(bucket_count(hosts->count), sizeof *hosts->buckets);
        hosts->items = opal_realloc(hosts->items, bucket_count(hosts->count), sizeof *hosts->items);
        first_unhashed = 0;
    }
    orte_host_t *copy = &hosts->items[hosts->count - 1];
    *copy = *host;
    copy->name = opal_strdup(host->name);
    copy->user = host->user ? opal_strdup(host->user) : NULL;
    for (int i = first_unhashed; i < hosts->count; i++)
        *bucket_of(hosts, hosts->items[i].name) = i + 1;
    return OPAL_SUCCESS;
}

void orte_hosts_free(orte_hosts_t *hosts)
{
    for (int i = 0; i < hosts->count; i++) {
        free(hosts->items[i].name);
        free(hosts->items[i].user);
    }
    free(hosts->items);
    free(hosts->buckets);
    opal_strings_free(&hosts->written);
    *hosts = (orte_hosts_t){0};
}

/* A name becomes an argument of ssh, which must not take it for an option. */
static bool is_name(const char *name)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || (name[length] && strchr("._-:%", name[length])))
        length++;
    return length && length < 256 && !name[length] && *name != '-';
}

int orte_host_check_name(const char *name)
{
    return is_name(name) ? OPAL_SUCCESS : opal_fail("\"%.100s\" is not the name of a host", name);
}

static int parse_count(const char *text, const char *what, int *count)
{
    int64_t value;
    if (!opal_parse_integer(text, false, &value) || value < 1 || value > ORTE_RANKS_PER_NODE_MAX)
        return opal_fail("%s is \"%.100s\", and must be a number from 1 to %d", what, text, ORTE_RANKS_PER_NODE_MAX);
    *count = (int)value;
    return OPAL_SUCCESS;
}

int orte_hosts_add_slots(orte_hosts_t *hosts, char *name, const char *slots)
{
    orte_host_t host = {.name = name};
    if (orte_host_check_name(name) != OPAL_SUCCESS ||
        parse_count(slots ? slots : "", "the number of slots", &host.slots) != OPAL_SUCCESS)
        return OPAL_ERROR;
    return orte_hosts_add(hosts, &host);
}

/* [USER@]NAME[:SLOTS], where an IPv6 address with slots stands in brackets. The host points into the word. */
static int parse_host(char *word, orte_host_t *host)
{
    char *at = strchr(word, '@'), *name = at ? at + 1 : word, *colon = strrchr(name, ':'), *bracket = strchr(name, ']');
    *host = (orte_host_t){.name = name, .user = at ? word : NULL, .counted = true};
    if (at)
        *at = '\0';
    if (*name == '[' && bracket && (!bracket[1] || colon == bracket + 1)) {
        colon = bracket[1] ? colon : NULL;
        *bracket = '\0';
        host->name++;
    } else if (colon != strchr(name, ':')) {
        colon = NULL;
    }
    if (colon) {
        *colon = '\0';
        host->counted = false;
        if (strcmp(colon + 1, "*") != 0 && parse_count(colon + 1, "the number of slots", &host->slots) != OPAL_SUCCESS)
            return OPAL_ERROR;
    }
    return orte_host_check_name(host->name);
}

static int add_checked(orte_hosts_t *hosts, orte_host_t *host, int bare_slots)
{
    if (host->user && !is_name(host->user))
        return opal_fail("\"%.100s\" is not the name of a user", host->user);
    if (host->max_slots && host->slots > host->max_slots)
        return opal_fail("slots is %d, which is more than max_slots, %d", host->slots, host->max_slots);
    if (host->counted)
        host->slots = host->max_slots ? host->max_slots : bare_slots;
    opal_strings_take(&hosts->written, opal_strdup(host->name));
    return orte_hosts_add(hosts, host);
}

int orte_hosts_parse(orte_hosts_t *hosts, const char *list)
{
    opal_strings_t words = {0};
    orte_host_t host;
    opal_strings_split(&words, list, ", \t\r\n");
    int rc = words.count ? OPAL_SUCCESS : opal_fail("the list of hosts is empty");
    for (size_t i = 0; rc == OPAL_SUCCESS && i < words.count; i++)
        if ((rc = parse_host(words.items[i], &host)) == OPAL_SUCCESS)
            rc = add_checked(hosts, &host, 1);
    opal_strings_free(&words);
    return rc;
}

static int set_key(orte_host_t *host, const char *key, char *value)
{
    static const char *const keys[] = {"slots", "max_slots", "username", "port"};
    bool slots = opal_word_index("slots,slot,count,cpu", key) >= 0;
    bool most = opal_word_index("max_slots,max-slots,slots_max,slots-max,max_count,max-count", key) >= 0;
    bool user = opal_word_index("username,user,user_name,user-name", key) >= 0;
    if (!slots && !most && !user && strcasecmp(key, "port") != 0) {
        opal_suggestion_t suggestion = {.typed = key};
        for (size_t i = 0; i < OPAL_COUNT_OF(keys); i++)
            opal_suggestion_offer(&suggestion, keys[i]);
        return opal_suggestion_is_close(&suggestion)
                   ? opal_fail("\"%.100s\" is not a key; did you mean %s?", key, suggestion.nearest)
                   : opal_fail("expected slots=N after the host, but found \"%.100s\"; a line names one host", key);
    }
    if (!value)
        return opal_fail("%s has no value", key);
    host->counted &= !slots;
    host->user = user ? value : host->user;
    return user ? OPAL_SUCCESS : parse_count(value, key, slots ? &host->slots : most ? &host->max_slots : &host->port);
}

typedef struct {
    orte_hosts_t *hosts;
    int bare_slots;
} reading_t;

static int read_line(char *line, const char *place OPAL_UNUSED, void *context)
{
    const reading_t *reading = context;
    opal_strings_t words = {0};
    orte_host_t host;
    *strchrnul(line, '#') = '\0';
    opal_strings_split(&words, line, " \t=");
    int rc = words.count ? parse_host(words.items[0], &host) : opal_fail("the line names no host");
    for (size_t i = 1; rc == OPAL_SUCCESS && i < words.count; i += 2)
        rc = set_key(&host, words.items[i], words.items[i + 1]);
    if (rc == OPAL_SUCCESS)
        rc = add_checked(reading->hosts, &host, reading->bare_slots);
    opal_strings_free(&words);
    return rc;
}

int orte_hosts_read(orte_hosts_t *hosts, const char *path, int bare_slots)
{
    if (opal_read_lines(path, read_line, &(reading_t){hosts, bare_slots}) != OPAL_SUCCESS)
        return OPAL_ERROR;
    return hosts->count ? OPAL_SUCCESS : opal_fail("%s names no host", path);
}
