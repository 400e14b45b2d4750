/*
 * A port is a listener with a name, whose connections use TLS 1.3. The name holds a key, the number of the TCP port
 * and the host's addresses, so it is all that a client needs.
 */
#ifndef OPAL_NET_PORT_H
#define OPAL_NET_PORT_H

#include "opal/net/socket.h"

enum { OPAL_PORT_NAME_MAX = 256 }; /* With the terminator. It is the least MPI_MAX_PORT_NAME of any ABI. */

typedef struct opal_port opal_port_t;

typedef struct {
    struct event_base *loop;
    bool other_hosts; /* Otherwise it listens on the loopback alone. */

    /*
     * Usually this is NULL, and the name holds a new pre-shared key, and so is a secret. Otherwise it is the public key
     * of another process, and the name is public: it holds this process's public key, and nobody can connect by it.
     * The pre-shared key is then the pair key of the two, so the owner alone can make the secret name.
     */
    const opal_key_t *owner;

    /* Runs on the loop for each client whose handshake is done, and takes the stream. It may close the port. */
    void (*admit)(opal_stream_t stream, void *context);
    void *context;
} opal_port_options_t;

/* From any thread: opens a port and writes its name. On failure it records the cause and returns NULL. */
OPAL_API opal_port_t *opal_port_open(const opal_port_options_t *options, char name[OPAL_PORT_NAME_MAX]);

/* On the loop. */
OPAL_API void opal_port_close(opal_port_t *port);

/* For the owner of another process's port: turns the public name into the secret one, by which anyone can connect. */
OPAL_API int opal_port_secret_name(const char *public_name, char secret_name[OPAL_PORT_NAME_MAX]);

/* The parts of a name. */
typedef struct {
    opal_key_t key;
    bool is_public;
    int number;
    opal_addresses_t addresses;
} opal_port_name_t;

OPAL_API int opal_port_parse(const char *text, opal_port_name_t *name);

/*
 * A port that is known before it is open, so that a process which starts later can open it. It is plain data. Only the
 * key is secret, and the place is the rest of the name.
 */
typedef struct {
    opal_key_t key;
    char place[OPAL_PORT_NAME_MAX - sizeof "opaline-" - OPAL_KEY_TEXT + 2];
} opal_port_reservation_t;

/* Keeps a number from other uses for as long as this process lives. Nothing listens there, and libssl is not loaded. */
OPAL_API int opal_port_reserve(bool other_hosts, opal_port_reservation_t *reservation);
/* As opal_port_open, on the same host. The options' `other_hosts` and `owner` are not used. */
OPAL_API opal_port_t *opal_port_open_reserved(const opal_port_options_t *options,
                                              const opal_port_reservation_t *reservation);
OPAL_API int opal_port_parse_reserved(const opal_port_reservation_t *reservation, opal_port_name_t *name);

/*
 * On the loop: connects to a port. Within about that many seconds, `done` runs there too and takes the stream.
 * If no connection could be made, the stream's socket is -1 and the cause is recorded.
 */
typedef void opal_port_reached_t(opal_stream_t stream, void *context);
OPAL_API void opal_port_connect(struct event_base *loop, const opal_port_name_t *name, int seconds,
                                opal_port_reached_t *done, void *context);

#endif
