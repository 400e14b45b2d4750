/*
 * The client's side of the handshake (handshake.h), on the service thread. opal/net tries the peer's IP addresses,
 * perhaps several at once, and runs the functions here on each attempt.
 */
#include "opal/mca/btl/tcp/tcp.h"

#include "opal/net/connect.h"
#include "opal/proc/debugged.h"
#include "opal/progress/service.h"
#include "opal/util/report.h"

void tcp_stop_connecting(tcp_connection_t *connection)
{
    opal_connector_stop(connection->connector);
    connection->connector = NULL;
}

static void send_hello(opal_handshake_t *attempt)
{
    const tcp_connection_t *connection = attempt->context;
    tcp_handshake_t *handshake = attempt->state;

    handshake->key = connection->peer->key;
    memcpy(handshake->last.label, connection->peer->address->label, TCP_LABEL_BYTES);
    handshake->last.name = opal_wire64(opal_self.name);
    handshake->last.vci = opal_wire64((uint64_t)connection->state->vci->index);
    tcp_handshake_add_options(handshake, tcp_wants_encryption(&attempt->peer), tcp_config.timeout);

    if (!tcp_handshake_send(handshake, attempt->stream.socket, TCP_HELLO))
        opal_attempt_abandon(attempt, "it hangs up", OPAL_RETRY_LATER);
}

/*
 * Sends the HELLO on its first call, and reads the server's replies on later ones. It returns the step of a valid
 * reply. Otherwise it returns TCP_NO_STEP, and may have abandoned the attempt.
 */
static tcp_step_t next_reply(opal_handshake_t *attempt)
{
    tcp_handshake_t *handshake = attempt->state;
    if (!handshake->last.step) {
        send_hello(attempt);
        return TCP_NO_STEP;
    }

    tcp_received_t received = tcp_handshake_receive(handshake, attempt->stream.socket);
    if (received == TCP_RECEIVED_PART)
        return TCP_NO_STEP;
    if (received == TCP_RECEIVED_END) {
        opal_attempt_abandon(attempt, "another program is there", OPAL_RETRY_LATER);
        return TCP_NO_STEP;
    }

    tcp_step_t step = tcp_handshake_check(handshake);
    if (step == TCP_NO_STEP)
        opal_attempt_abandon(attempt, "another program is there", OPAL_RETRY_NEVER);
    return step;
}

static void succeed(opal_handshake_t *attempt)
{
    /* Success frees the attempt, so what is needed of it is copied first. */
    tcp_connection_t *connection = attempt->context;
    tcp_handshake_t handshake = *(tcp_handshake_t *)attempt->state;
    opal_address_t remote = attempt->peer;

    opal_stream_t stream = opal_attempt_succeed(attempt);
    connection->connector = NULL;
    tcp_connection_open(connection, stream.socket, &remote, &handshake, true);
}

static void answer_challenge(opal_handshake_t *attempt)
{
    const tcp_connection_t *connection = attempt->context;
    if (!tcp_handshake_send(attempt->state, attempt->stream.socket, TCP_RESPONSE)) {
        opal_attempt_abandon(attempt, "it hangs up", OPAL_RETRY_LATER);
        return;
    }

    /* The other attempts are dropped, since the server must not admit two of them. */
    opal_attempt_choose(attempt);
    if (opal_self.name < connection->peer->name)
        succeed(attempt);
}

static void advance_handshake(opal_handshake_t *attempt)
{
    tcp_step_t step = next_reply(attempt);
    if (step == TCP_CHALLENGE)
        answer_challenge(attempt);
    else if (step == TCP_WELCOME)
        succeed(attempt);
    else if (step == TCP_CROSSED)
        opal_attempt_abandon(attempt, "its own connection did not arrive", OPAL_RETRY_AWAIT_PEER);
}

static void on_unreachable(void *argument, const char *tried)
{
    tcp_connection_t *connection = argument;
    const tcp_address_t *address = connection->peer->address;

    char *why = opal_format("%s cannot connect to port %d of %s (%s); if that rank is still running, check the "
                            "firewall, btl_tcp_if_include and btl_tcp_timeout",
                            tcp_own_address.host, tcp_port_number(address->port), address->host, tried);
    connection->connector = NULL;
    tcp_connection_ended(connection, why);
}

static bool may_be_debugged(void *connection)
{
    return opal_proc_may_be_debugged(((const tcp_connection_t *)connection)->peer->name);
}

static void start_connector(tcp_connection_t *connection, const opal_protocol_t *protocol,
                            void (*failed)(void *connection, const char *tried))
{
    const tcp_peer_t *peer = connection->peer;
    opal_connect_options_t options = {.loop = opal_service_loop(),
                                      .protocol = protocol,
                                      .context = connection,
                                      .buffers = tcp_config.buffers,
                                      .port = tcp_port_number(peer->address->port),
                                      .loopback_port = tcp_port_number(peer->address->loopback_port),
                                      .seconds = tcp_config.timeout,
                                      .may_be_stopped = may_be_debugged,
                                      .same_host = peer->same_node,
                                      .failed = failed};

    opal_addresses_t ranked = peer->address->addresses;
    opal_addresses_rank(&ranked, &tcp_interfaces);
    if (peer->same_node)
        opal_addresses_add(&options.addresses, &opal_loopback);
    for (int i = 0; i < ranked.count; i++)
        opal_addresses_add(&options.addresses, &ranked.items[i]);

    connection->connector = opal_connector_start(&options);
}

void tcp_connect(void *argument)
{
    static const opal_protocol_t protocol = {.state_size = sizeof(tcp_handshake_t), .advance = advance_handshake};
    tcp_connection_t *connection = argument;
    if (connection->phase != TCP_IDLE)
        return;

    connection->phase = TCP_CONNECTING;
    if (opal_btl_pair_key(connection->peer->proc, &connection->peer->key) == OPAL_SUCCESS)
        start_connector(connection, &protocol, on_unreachable);
    else
        tcp_connection_ended(connection, opal_strdup(opal_last_error()));
}

/* A probe goes no further than the CHALLENGE, which only the living peer can have sent. */
static void advance_probe(opal_handshake_t *attempt)
{
    tcp_connection_t *connection = attempt->context;
    if (next_reply(attempt) == TCP_CHALLENGE) {
        tcp_stop_connecting(connection);
        tcp_connection_broken(connection);
    }
}

static void on_probe_unanswered(void *argument, const char *tried OPAL_UNUSED)
{
    tcp_connection_t *connection = argument;
    connection->connector = NULL;
}

void tcp_probe(tcp_connection_t *connection)
{
    static const opal_protocol_t protocol = {.state_size = sizeof(tcp_handshake_t), .advance = advance_probe};
    if (connection->peer->address)
        start_connector(connection, &protocol, on_probe_unanswered);
}
