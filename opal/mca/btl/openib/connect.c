/* The client's side of a new connection. hello.h has the protocol. */
#include "opal/mca/btl/openib/hello.h"

#include "opal/proc/debugged.h"
#include "opal/progress/service.h"
#include "opal/util/report.h"
#include "opal/util/system.h"

#include <arpa/inet.h>
#include <errno.h>

enum {
    RESOLVE_MS = 10000,
    ATTEMPTS = 4,                /* A request may be lost, or find the server's backlog full. */
    FETCHES_MAX = UINT8_MAX - 1, /* The most gets and atomics at once that we ask for. 255 is special to librdmacm. */
};

static opal_sockaddr_t listener_of_peer(const openib_connection_t *connection)
{
    const openib_address_t *peer = connection->peer_address;

    /* Our own address gives the family, and the scope if it is link-local. */
    opal_sockaddr_t address = connection->vci_state->module->port.ip_address;
    if (peer->is_ipv6) {
        memcpy(&address.v6.sin6_addr, peer->ip_address, sizeof address.v6.sin6_addr);
        memcpy(&address.v6.sin6_port, peer->port, sizeof peer->port);
    } else {
        memcpy(&address.v4.sin_addr, peer->ip_address, sizeof address.v4.sin_addr);
        memcpy(&address.v4.sin_port, peer->port, sizeof peer->port);
    }
    return address;
}

static void give_up(openib_connection_t *connection, const char *cause)
{
    const openib_address_t *peer = connection->peer_address;
    char text[INET6_ADDRSTRLEN];
    inet_ntop(peer->is_ipv6 ? AF_INET6 : AF_INET, peer->ip_address, text, sizeof text);

    openib_connection_close(connection);
    openib_connection_lose(connection,
                           "no RDMA connection from %s to %s (%s); if the rank is alive, check the network with rping, "
                           "and choose ports that reach each other with btl_openib_if_include",
                           connection->vci_state->module->port.name, text, cause);
}

static void begin_attempt(openib_connection_t *connection)
{
    const openib_module_t *module = connection->vci_state->module;
    connection->attempts++;
    if (rdma_create_id(module->events, &connection->id, connection, RDMA_PS_TCP) != 0)
        openib_refused(module, "begin a connection", errno);
    openib_set_ack_timeout(connection->id);

    opal_sockaddr_t from = module->port.ip_address;
    opal_sockaddr_t to = listener_of_peer(connection);
    if (rdma_resolve_addr(connection->id, &from.any, &to.any, RESOLVE_MS) != 0)
        give_up(connection, strerror(errno));
}

static void try_again(openib_connection_t *connection, const char *cause)
{
    openib_connection_close(connection);
    if (connection->attempts < ATTEMPTS)
        begin_attempt(connection);
    else
        give_up(connection, cause);
}

/* Since the connection was asked for, the peer's own request may have arrived, or the peer may have failed. */
static void connect_if_still_needed(void *argument)
{
    openib_connection_t *connection = argument;
    opal_lock(&connection->vci_state->vci->lock);
    if (connection->state == OPENIB_CONNECTING)
        begin_attempt(connection);
    opal_unlock(&connection->vci_state->vci->lock);
}

void openib_connect(openib_connection_t *connection)
{
    opal_assert(openib_holds_lock(connection->vci_state));
    opal_assert(connection->state == OPENIB_IDLE && connection->peer_address);
    connection->state = OPENIB_CONNECTING;
    opal_service_post(connect_if_still_needed, connection);
}

static void send_request(openib_connection_t *connection)
{
    if (!openib_create_queue_pair(connection)) {
        give_up(connection, strerror(errno));
        return;
    }

    opal_random(connection->nonce, sizeof connection->nonce);
    openib_hello_t hello = openib_hello(connection, connection->peer_address->label, connection->nonce);
    struct rdma_conn_param params = openib_own_params(connection, &hello, FETCHES_MAX, FETCHES_MAX);
    openib_proof_scope_t scope = {.step = OPENIB_REQUEST, .id = connection->id, .queue_pair = params.qp_num};

    if (openib_hello_prove(&hello, connection->endpoint->proc, scope) != OPAL_SUCCESS)
        give_up(connection, opal_last_error());
    else if (rdma_connect(connection->id, &params) != 0)
        give_up(connection, strerror(errno));
}

/* Whether the peer itself has sent this hello, in answer to our latest request. */
static bool is_genuine(openib_connection_t *connection, const openib_hello_t *hello, openib_step_t step,
                       uint32_t queue_pair)
{
    opal_proc_t *peer = connection->endpoint->proc;
    if (opal_wire64(hello->name) != peer->name || memcmp(hello->nonce, connection->nonce, sizeof hello->nonce) != 0)
        return false;

    openib_proof_scope_t scope = {.step = step, .id = connection->id, .queue_pair = queue_pair};
    return openib_hello_is_proven(hello, peer, scope);
}

/* Takes the queue pair through its states, with the attributes that rdma_cm has agreed. It sets errno if it fails. */
static bool open_queue_pair(openib_connection_t *connection)
{
    static const enum ibv_qp_state states[] = {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS};
    for (size_t i = 0; i < OPAL_COUNT_OF(states); i++) {
        struct ibv_qp_attr attributes = {.qp_state = states[i]};
        int mask;
        if (rdma_init_qp_attr(connection->id, &attributes, &mask) != 0)
            return false;

        errno = ibv_modify_qp(connection->queue_pair, &attributes, mask);
        if (errno)
            return false;
    }
    return true;
}

static void on_reply(openib_connection_t *connection, const openib_hello_t *hello, const struct rdma_conn_param *params)
{
    if (!is_genuine(connection, hello, OPENIB_REPLY, params->qp_num)) {
        try_again(connection, "whoever answered did not prove that it is the rank");
        return;
    }
    if (!open_queue_pair(connection) || rdma_establish(connection->id) != 0) {
        try_again(connection, strerror(errno));
        return;
    }

    openib_apply_peer_params(connection, hello, params);
    openib_connection_ready(connection);
    openib_connection_changed(connection);
}

static void on_rejection(openib_connection_t *connection, const openib_hello_t *hello)
{
    if (is_genuine(connection, hello, OPENIB_CROSSED, 0)) {
        openib_connection_close(connection);
        connection->state = OPENIB_AWAITING_PEER;
    } else {
        try_again(connection, "refused");
    }
}

void openib_on_client_event(openib_connection_t *connection, const struct rdma_cm_event *event,
                            const openib_hello_t *hello)
{
    opal_assert(openib_holds_lock(connection->vci_state) && connection->state == OPENIB_CONNECTING);
    switch (event->event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        if (rdma_resolve_route(connection->id, RESOLVE_MS) != 0)
            give_up(connection, strerror(errno));
        break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        send_request(connection);
        break;
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
        on_reply(connection, hello, &event->param.conn);
        break;
    case RDMA_CM_EVENT_REJECTED:
        on_rejection(connection, hello);
        break;
    default:
        /* A request to a stopped process times out. The answer about it has come by the end of the next attempt. */
        if (event->event == RDMA_CM_EVENT_UNREACHABLE && opal_proc_may_be_debugged(connection->endpoint->proc->name))
            connection->attempts--;
        try_again(connection, event->status < 0 ? strerror(-event->status) : rdma_event_str(event->event));
    }
}
