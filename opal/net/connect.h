/*
 * A connector finds an address at which a peer answers, and runs a protocol's handshake there.
 *
 * It tries the peer's addresses in order, and starts the next attempt if one fails or has not succeeded after a quarter
 * of a second. Several may thus be under way at once, much as in "Happy Eyeballs" (RFC 8305). So an address that
 * swallows packets costs a moment, and not a time-out. Everything runs on the event loop.
 */
#ifndef OPAL_NET_CONNECT_H
#define OPAL_NET_CONNECT_H

#include "opal/net/socket.h"

typedef struct opal_connector opal_connector_t;

typedef struct {
    struct event_base *loop;
    const opal_protocol_t *protocol;
    void *context;
    opal_socket_buffers_t buffers;

    opal_addresses_t addresses; /* The likeliest comes first. */
    int port, loopback_port;
    int seconds; /* The limit on the whole search, or 0 for none. */

    /* If set, it is asked at each tick past the limit at which a peer has accepted a connection and says nothing. */
    bool (*may_be_stopped)(void *context);

    /* The peer is on this host, and the first address is the loopback. No packet is lost there, so it has no limit. */
    bool same_host;

    /* Called if no address works. The connector has been freed by then. `tried` says what each address did. */
    void (*failed)(void *context, const char *tried);
} opal_connect_options_t;

/* Copies the options. It calls no callback before it returns. */
OPAL_API opal_connector_t *opal_connector_start(const opal_connect_options_t *options);

/* Closes all attempts and frees the connector, which may be NULL. */
OPAL_API void opal_connector_stop(opal_connector_t *connector);

/* The rest is for the protocol's `advance`. */

/* Says that the right peer has answered this attempt. All other attempts are closed, and no new one is started. */
OPAL_API void opal_attempt_choose(opal_handshake_t *attempt);

/* Ends the handshake, frees the whole connector, and returns the connection. */
OPAL_API opal_stream_t opal_attempt_succeed(opal_handshake_t *attempt);

typedef enum {
    OPAL_RETRY_NEVER,
    OPAL_RETRY_LATER,      /* It has hung up, as a busy listener does to clients that it has not recognised yet. */
    OPAL_RETRY_AWAIT_PEER, /* The peer is connecting to us, so the connector lasts until it is stopped or times out. */
} opal_retry_t;

/* Closes this attempt. `outcome` is for the error message, and must live for ever. */
OPAL_API void opal_attempt_abandon(opal_handshake_t *attempt, const char *outcome, opal_retry_t retry);

#endif
