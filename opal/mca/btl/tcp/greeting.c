#include "opal/mca/btl/tcp/tcp.h"

#include "opal/progress/service.h"
#include "opal/util/report.h"
#include "opal/util/system.h"

#include <errno.h>
#include <unistd.h>

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static void sip_rounds(uint64_t v[4], int rounds)
{
    while (rounds--) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate(v[1], 13) ^ v[0];
        v[3] = rotate(v[3], 16) ^ v[2];
        v[0] = rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotate(v[1], 17) ^ v[2];
        v[3] = rotate(v[3], 21) ^ v[0];
        v[2] = rotate(v[2], 32);
    }
}

/* SipHash-2-4 (Aumasson and Bernstein, 2012) of the words before the seal. */
static uint64_t seal_of(const tcp_greeting_t *greeting, const uint8_t *secret)
{
    enum { BYTES = offsetof(tcp_greeting_t, seal), WORDS = BYTES / 8 };
    uint64_t key[2], words[WORDS + 1];
    memcpy(key, secret, sizeof key);
    memcpy(words, greeting, BYTES);
    words[WORDS] = opal_wire64((uint64_t)BYTES << 56);
    uint64_t v[] = {opal_wire64(key[0]) ^ 0x736f6d6570736575, opal_wire64(key[1]) ^ 0x646f72616e646f6d,
                    opal_wire64(key[0]) ^ 0x6c7967656e657261, opal_wire64(key[1]) ^ 0x7465646279746573};
    for (int i = 0; i <= WORDS; i++) {
        v[3] ^= opal_wire64(words[i]);
        sip_rounds(v, 2);
        v[0] ^= opal_wire64(words[i]);
    }
    v[2] ^= 0xff;
    sip_rounds(v, 4);
    return opal_wire64(v[0] ^ v[1] ^ v[2] ^ v[3]);
}

/* A fresh socket always has room for so little. */
bool tcp_say(tcp_talk_t *talk, tcp_step_t step)
{
    if (step <= TCP_ANSWER)
        opal_random(&talk->last.nonces[step - TCP_KNOCK], sizeof(uint64_t));
    talk->last.step = opal_wire64(step);
    talk->last.seal = seal_of(&talk->last, talk->secret);
    return send(talk->fd, &talk->last, sizeof talk->last, MSG_NOSIGNAL) == sizeof talk->last;
}

int tcp_hear(tcp_talk_t *talk)
{
    ssize_t got = recv(talk->fd, (char *)&talk->incoming + talk->received, sizeof talk->incoming - talk->received, 0);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR) ? TCP_HEARD_PART : TCP_HEARD_END;
    if ((talk->received += (size_t)got) < sizeof talk->incoming)
        return TCP_HEARD_PART;
    talk->received = 0;
    uint64_t said = opal_wire64(talk->last.step), step = opal_wire64(talk->incoming.step);
    /* A reply repeats every nonce so far, so an old one is of no use. */
    size_t repeated = said ? offsetof(tcp_greeting_t, nonces) + OPAL_MIN(said, 2) * sizeof(uint64_t) : 0;
    if (talk->incoming.seal != seal_of(&talk->incoming, talk->secret) ||
        memcmp(&talk->incoming, &talk->last, repeated) != 0 ||
        (step != said + 1 && !(said == TCP_PROOF && step == TCP_CROSSED)) ||
        opal_wire64(talk->incoming.channel) >= OPAL_CHANNELS)
        return TCP_HEARD_NOISE;
    talk->last = talk->incoming;
    return (int)step;
}

void tcp_talk_await(tcp_talk_t *talk, short what, event_callback_fn callback, void *argument)
{
    if (talk->event)
        event_free(talk->event);
    talk->event = event_new(opal_service_loop(), talk->fd, (short)(what | EV_PERSIST), callback, argument);
    if (!talk->event || event_add(talk->event, NULL) != 0)
        opal_fatal("cannot watch a socket: %s", strerror(errno));
}

int tcp_talk_end(tcp_talk_t *talk, bool keep)
{
    int fd = talk->fd;
    if (talk->event)
        event_free(talk->event);
    if (!keep && fd >= 0)
        close(fd);
    *talk = (tcp_talk_t){.fd = -1};
    return fd;
}
