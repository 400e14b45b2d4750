/*
 * Ports, which port.h describes. A name looks like this, with a + in place of the - if the key is a public one:
 *
 *   opaline-KEY,NUMBER,ADDRESS,ADDRESS...
 */
#include "opal/net/port.h"

#include "opal/net/connect.h"
#include "opal/net/listen.h"
#include "opal/net/openssl.h"
#include "opal/util/report.h"
#include "opal/util/system.h"
#include "opal/util/text.h"

#include <errno.h>
#include <stdio.h>

#define SECRET_PREFIX "opaline-"
#define PUBLIC_PREFIX "opaline+"

enum {
    PREFIX_LENGTH = sizeof SECRET_PREFIX - 1,
    HEAD_MAX = PREFIX_LENGTH + OPAL_KEY_TEXT - 1 + sizeof ",65535" - 1, /* The longest name without its addresses. */
};

struct opal_port {
    opal_port_options_t options;
    opal_key_t key;
    opal_listener_t *listener;
};

static void advance_server(opal_handshake_t *incoming)
{
    const opal_port_t *port = incoming->context;
    opal_stream_t *stream = &incoming->stream;
    if (!stream->tls)
        stream->tls = opal_tls_server(stream->socket, &port->key);

    opal_tls_progress_t progress = stream->tls ? opal_tls_handshake(stream->tls) : OPAL_TLS_REFUSED;
    if (progress == OPAL_TLS_DONE)
        port->options.admit(opal_incoming_admit(incoming), port->options.context);
    else if (progress != OPAL_TLS_WAITING)
        opal_incoming_refuse(incoming);
    else if (opal_tls_knows_client(stream->tls))
        opal_incoming_recognise(incoming);
}

/* Adds the addresses of one version of IP, as far as they fit into a name that has `*length` characters so far. */
static void add_addresses(const opal_interfaces_t *interfaces, bool v4, opal_addresses_t *addresses, size_t *length)
{
    for (size_t i = 0; i < interfaces->count; i++) {
        const opal_address_t *address = &interfaces->items[i].address;
        if (opal_address_is_v4(address) != v4 || opal_address_is_loopback(address))
            continue;

        char text[INET6_ADDRSTRLEN];
        size_t new_length = *length + strlen(",") + strlen(opal_address_text(address, text));
        if (new_length < OPAL_PORT_NAME_MAX) {
            opal_addresses_add(addresses, address);
            *length = new_length;
        }
    }
}

/* Chooses as many addresses as a name has room for. Those of IPv4 come first, since they are shorter. */
static int choose_addresses(bool other_hosts, opal_addresses_t *addresses)
{
    opal_interfaces_t interfaces = {0};
    if (other_hosts && opal_list_interfaces(&interfaces) != OPAL_SUCCESS)
        return OPAL_ERROR;

    opal_addresses_add(addresses, &opal_loopback);
    size_t length = HEAD_MAX + strlen(",127.0.0.1");
    add_addresses(&interfaces, true, addresses, &length);
    add_addresses(&interfaces, false, addresses, &length);
    free(interfaces.items);
    return OPAL_SUCCESS;
}

static void write_name(const opal_port_name_t *name, char text[OPAL_PORT_NAME_MAX])
{
    char key[OPAL_KEY_TEXT], address[INET6_ADDRSTRLEN];
    opal_key_to_text(&name->key, key);
    int at = snprintf(text, OPAL_PORT_NAME_MAX, "%s%s,%d", name->is_public ? PUBLIC_PREFIX : SECRET_PREFIX, key,
                      name->number);
    for (int i = 0; i < name->addresses.count && at < OPAL_PORT_NAME_MAX; i++)
        at += snprintf(text + at, (size_t)(OPAL_PORT_NAME_MAX - at), ",%s",
                       opal_address_text(&name->addresses.items[i], address));
}

/* If the name has no number yet, it gets one. */
static opal_port_t *listen_as(const opal_port_options_t *options, opal_port_name_t *name, const opal_key_t *key)
{
    static const opal_protocol_t protocol = {.advance = advance_server};
    opal_port_t *port = opal_alloc(1, sizeof *port);
    *port = (opal_port_t){.options = *options, .key = *key};
    opal_listen_options_t listening = {.loop = options->loop,
                                       .protocol = &protocol,
                                       .context = port,
                                       .first_port = name->number,
                                       .last_port = name->number};

    port->listener = opal_listen(&listening, &name->addresses, &name->number);
    if (!port->listener) {
        opal_record_error("cannot listen on a TCP port: %s", strerror(errno));
        free(port);
        return NULL;
    }
    return port;
}

opal_port_t *opal_port_open(const opal_port_options_t *options, char text[OPAL_PORT_NAME_MAX])
{
    opal_port_name_t name = {.is_public = options->owner != NULL};
    opal_random(&name.key, sizeof name.key);
    opal_key_t key = name.key;
    if (opal_load_libssl() != OPAL_SUCCESS || choose_addresses(options->other_hosts, &name.addresses) != OPAL_SUCCESS)
        return NULL;
    if (name.is_public &&
        (opal_public_key(&name.key) != OPAL_SUCCESS || opal_pair_key(options->owner, &key) != OPAL_SUCCESS))
        return NULL;

    opal_port_t *port = listen_as(options, &name, &key);
    if (port)
        write_name(&name, text);
    return port;
}

/* The system hands out no number that a socket is bound to. With SO_REUSEADDR, a listener may still ask for it. */
int opal_port_reserve(bool other_hosts, opal_port_reservation_t *reservation)
{
    opal_port_name_t name = {0};
    if (choose_addresses(other_hosts, &name.addresses) != OPAL_SUCCESS)
        return OPAL_ERROR;

    struct sockaddr_in any = {.sin_family = AF_INET};
    int fd = opal_socket(&opal_loopback, (opal_socket_buffers_t){0});
    if (fd < 0 || bind(fd, (struct sockaddr *)&any, sizeof any) != 0 ||
        getsockname(fd, (struct sockaddr *)&any, &(socklen_t){sizeof any}) != 0) {
        opal_record_error("cannot reserve a TCP port: %s", strerror(errno));
        close(fd);
        return OPAL_ERROR;
    }
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    name.number = ntohs(any.sin_port);

    char text[OPAL_PORT_NAME_MAX];
    write_name(&name, text);
    *reservation = (opal_port_reservation_t){0};
    opal_copy_string(reservation->place, sizeof reservation->place, strchr(text, ','));
    opal_random(&reservation->key, sizeof reservation->key);
    return OPAL_SUCCESS;
}

int opal_port_parse_reserved(const opal_port_reservation_t *reservation, opal_port_name_t *name)
{
    char key[OPAL_KEY_TEXT];
    opal_key_to_text(&reservation->key, key);
    char *text = opal_format(SECRET_PREFIX "%s%.*s", key, (int)sizeof reservation->place, reservation->place);
    int rc = opal_port_parse(text, name);
    free(text);
    return rc;
}

opal_port_t *opal_port_open_reserved(const opal_port_options_t *options, const opal_port_reservation_t *reservation)
{
    opal_port_name_t name;
    return opal_port_parse_reserved(reservation, &name) == OPAL_SUCCESS ? listen_as(options, &name, &name.key) : NULL;
}

void opal_port_close(opal_port_t *port)
{
    opal_listener_close(port->listener);
    free(port);
}

static bool read_fields(const opal_strings_t *fields, opal_port_name_t *name)
{
    enum { HEAD, NUMBER, FIRST_ADDRESS };
    if (fields->count <= FIRST_ADDRESS)
        return false;

    const char *head = fields->items[HEAD];
    name->is_public = !strncmp(head, PUBLIC_PREFIX, PREFIX_LENGTH);
    if ((!name->is_public && strncmp(head, SECRET_PREFIX, PREFIX_LENGTH) != 0) ||
        opal_key_from_text(head + PREFIX_LENGTH, &name->key) != OPAL_SUCCESS)
        return false;

    const char *number = fields->items[NUMBER];
    unsigned long value = strtoul(number, NULL, 10);
    if (number[strspn(number, "0123456789")] || value < 1 || value > UINT16_MAX)
        return false;
    name->number = (int)value;

    for (size_t i = FIRST_ADDRESS; i < fields->count; i++) {
        opal_address_t address;
        if (!opal_address_parse(fields->items[i], &address))
            return false;
        opal_addresses_add(&name->addresses, &address);
    }
    return true;
}

int opal_port_parse(const char *text, opal_port_name_t *name)
{
    enum { SHOWN = 12 }; /* An error shows no more of the text, which may be most of a secret. */
    opal_strings_t fields = {0};
    *name = (opal_port_name_t){0};
    if (opal_load_libssl() != OPAL_SUCCESS)
        return OPAL_ERROR;

    if (strlen(text) < OPAL_PORT_NAME_MAX)
        opal_strings_split(&fields, text, ",");
    bool valid = read_fields(&fields, name);
    opal_strings_free(&fields);
    if (!valid)
        return opal_fail("\"%.*s%s\" is not the name of a port", SHOWN, text, strlen(text) > SHOWN ? "..." : "");
    return OPAL_SUCCESS;
}

int opal_port_secret_name(const char *public_name, char secret_name[OPAL_PORT_NAME_MAX])
{
    opal_port_name_t name;
    if (opal_port_parse(public_name, &name) != OPAL_SUCCESS)
        return OPAL_ERROR;
    if (!name.is_public)
        return opal_fail("the name of the port is not a public one");

    opal_key_t public_key = name.key;
    if (opal_pair_key(&public_key, &name.key) != OPAL_SUCCESS)
        return OPAL_ERROR;
    name.is_public = false;
    write_name(&name, secret_name);
    return OPAL_SUCCESS;
}

/* One call of opal_port_connect. */
typedef struct {
    opal_port_name_t name;
    opal_port_reached_t *done;
    void *context;
} client_t;

static void finish_client(client_t *client, opal_stream_t stream)
{
    opal_port_reached_t *done = client->done;
    void *context = client->context;
    free(client);
    done(stream, context);
}

static void on_no_answer(void *argument, const char *tried)
{
    client_t *client = argument;
    opal_record_error("nothing answers on TCP port %d (%s); the port is closed, or a firewall is in the way",
                      client->name.number, tried);
    finish_client(client, (opal_stream_t){.socket = -1});
}

static void advance_client(opal_handshake_t *attempt)
{
    client_t *client = attempt->context;
    opal_stream_t *stream = &attempt->stream;
    if (!stream->tls)
        stream->tls = opal_tls_client(stream->socket, &client->name.key);

    opal_tls_progress_t progress = stream->tls ? opal_tls_handshake(stream->tls) : OPAL_TLS_REFUSED;
    if (progress == OPAL_TLS_DONE)
        finish_client(client, opal_attempt_succeed(attempt));
    else if (progress == OPAL_TLS_ENDED)
        opal_attempt_abandon(attempt, "it hangs up", OPAL_RETRY_LATER);
    else if (progress == OPAL_TLS_REFUSED)
        opal_attempt_abandon(attempt, "what listens there does not know the key", OPAL_RETRY_NEVER);
}

void opal_port_connect(struct event_base *loop, const opal_port_name_t *name, int seconds, opal_port_reached_t *done,
                       void *context)
{
    static const opal_protocol_t protocol = {.advance = advance_client};
    client_t *client = opal_alloc(1, sizeof *client);
    *client = (client_t){*name, done, context};
    opal_connect_options_t options = {.loop = loop,
                                      .protocol = &protocol,
                                      .context = client,
                                      .addresses = name->addresses,
                                      .port = name->number,
                                      .loopback_port = name->number,
                                      .seconds = seconds,
                                      .failed = on_no_answer};

    /* If our own interfaces cannot be listed, the list is empty, and the order is merely less good. */
    opal_interfaces_t own;
    opal_list_interfaces(&own);
    opal_addresses_rank(&options.addresses, &own);
    free(own.items);
    opal_connector_start(&options);
}
