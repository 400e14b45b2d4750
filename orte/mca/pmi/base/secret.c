#include "orte/mca/pmi/base/secret.h"

static opal_port_reservation_t port;
static atomic_bool has_port;
static bool wants_port;

void orte_secret_offer(const opal_port_reservation_t *offered)
{
    port = *offered;
    has_port = true;
}

void orte_secret_ask(void)
{
    wants_port = true;
}

const opal_port_reservation_t *orte_secret_port(void)
{
    return has_port ? &port : NULL;
}

/* Masks a key, or unmasks it. A mask is only ever used for this one key. */
static bool mask(opal_key_t *key, const opal_key_t *their_public_key)
{
    opal_key_t pair_key;
    opal_key_t pad;
    if (opal_pair_key(their_public_key, &pair_key) != OPAL_SUCCESS)
        return false;
    opal_derive_key(&pair_key, "port of rank 0", "", 0, &pad);

    for (size_t i = 0; i < sizeof key->bytes; i++)
        key->bytes[i] ^= pad.bytes[i];
    return true;
}

void orte_secret_write_request(orte_secret_payload_t *payload)
{
    bool asks = wants_port && !has_port && opal_public_key(&payload->content.sender) == OPAL_SUCCESS;
    payload->length = asks ? sizeof payload->content.sender : 0;
}

void orte_secret_answer(orte_secret_payload_t *payload)
{
    bool is_asked = payload->length == sizeof payload->content.sender;
    payload->length = 0;
    if (!is_asked || !has_port)
        return;

    payload->content.port = port;
    if (mask(&payload->content.port.key, &payload->content.sender) &&
        opal_public_key(&payload->content.sender) == OPAL_SUCCESS)
        payload->length = sizeof payload->content;
}

void orte_secret_read_answer(const orte_secret_payload_t *payload)
{
    if (payload->length != sizeof payload->content || has_port)
        return;
    port = payload->content.port;
    has_port = mask(&port.key, &payload->content.sender);
}
