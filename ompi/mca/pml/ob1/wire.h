/*
 * The active messages of ob1, and their formats.
 *
 *   id              first word        second word   payload
 *   EAGER           context id        envelope      all the data
 *   EAGER_HEADER    context id        envelope      a header
 *   EAGER_FRAGMENT  -                 -             the next data of the latest EAGER_HEADER
 *   RTS             context id        envelope      a header, perhaps with a remote key
 *   DATA            -                 -             the next data for the oldest CTS that is not yet served
 *   CONTROL         see control.h
 */
#ifndef OMPI_MCA_PML_OB1_WIRE_H
#define OMPI_MCA_PML_OB1_WIRE_H

#include "opal/mca/btl/operations.h"

enum {
    OB1_AM_EAGER = OPAL_AM_PML,
    OB1_AM_EAGER_HEADER,
    OB1_AM_EAGER_FRAGMENT,
    OB1_AM_RTS,
    OB1_AM_DATA,
    OB1_AM_CONTROL,
};

/* Two 32-bit values in one word. */
enum { OB1_HALF_BITS = 32 };

static inline uint64_t ob1_join_halves(uint32_t low, uint32_t high)
{
    return low | (uint64_t)high << OB1_HALF_BITS;
}

static inline uint32_t ob1_low_half(uint64_t word)
{
    return (uint32_t)word;
}

static inline uint32_t ob1_high_half(uint64_t word)
{
    return (uint32_t)(word >> OB1_HALF_BITS);
}

/* The envelope is the sender's rank in the communicator, and the tag. */
static inline uint64_t ob1_envelope(int source, int tag)
{
    return ob1_join_halves((uint32_t)source, (uint32_t)tag);
}

static inline int ob1_envelope_source(uint64_t envelope)
{
    return (int)ob1_low_half(envelope);
}

static inline int ob1_envelope_tag(uint64_t envelope)
{
    return (int)ob1_high_half(envelope);
}

/* The flags of a header. */
enum {
    OB1_FLAG_EAGER = 1 << 0,       /* The data comes unasked, and the sender has spent credits on it. */
    OB1_FLAG_SYNCHRONOUS = 1 << 1, /* The sender waits for FIN even if the message is eager. */
    OB1_FLAG_KEY = 1 << 2,         /* The receiver may get the data itself. */
    OB1_FLAG_OVER_BUDGET = 1 << 3, /* The message would be eager if the sender had the credits. */
    OB1_FLAG_ERROR = 1 << 4,       /* The receive must end in MPI_ERR_PROC_ABORTED. */
    /* The sender cannot read its buffer, and sends zeros. It learns that late, so the flag is a fragment's first word.
     */
    OB1_FLAG_UNREADABLE = 1 << 5,
};

/* What a receiver learns of a message before its data comes. */
typedef struct {
    uint64_t size;
    uint64_t label; /* The observer's label, or 0. */
    void *clock;    /* The observer's clock, or NULL. It has come ahead of the header; see clock.h. */
    uint32_t send;  /* The handle of the sender's request, by which control messages name it. */
    uint8_t flags;
    uint8_t module; /* The index of the sender's module that made the key. */
    uint8_t key_size;
} ob1_header_t;

/*
 * A header as it travels, with its numbers little-endian. The key follows the fixed part, and the label follows the key
 * unless it is 0. So an RTS with a 16-byte key takes 32 bytes, which is what one slot in shared memory holds.
 */
typedef struct {
    uint64_t size;
    uint64_t send_and_flags; /* The handle is the low half, and the high half has the three bytes below. */
    char tail[OPAL_REMOTE_KEY_MAX + sizeof(uint64_t)];
} ob1_wire_header_t;

enum { OB1_WIRE_FLAGS_SHIFT = 0, OB1_WIRE_MODULE_SHIFT = 8, OB1_WIRE_KEY_SIZE_SHIFT = 16 };

_Static_assert(sizeof(ob1_wire_header_t) <= OPAL_AM_SHORT_MIN, "every transport must take a header in am_short");

/* Returns how many bytes of `wire` to send. */
static inline size_t ob1_encode_header(const ob1_header_t *header, const void *key, ob1_wire_header_t *wire)
{
    uint32_t bytes = (uint32_t)header->flags << OB1_WIRE_FLAGS_SHIFT |
                     (uint32_t)header->module << OB1_WIRE_MODULE_SHIFT |
                     (uint32_t)header->key_size << OB1_WIRE_KEY_SIZE_SHIFT;
    wire->size = opal_wire64(header->size);
    wire->send_and_flags = opal_wire64(ob1_join_halves(header->send, bytes));

    size_t tail_length = header->key_size;
    if (key)
        opal_copy(wire->tail, key, header->key_size);
    if (header->label) {
        uint64_t label = opal_wire64(header->label);
        memcpy(wire->tail + tail_length, &label, sizeof label);
        tail_length += sizeof label;
    }
    return offsetof(ob1_wire_header_t, tail) + tail_length;
}

/* The key of a received header. It is valid for as long as the payload is. */
static inline const char *ob1_wire_key(const void *payload)
{
    return (const char *)payload + offsetof(ob1_wire_header_t, tail);
}

static inline ob1_header_t ob1_decode_header(const void *payload, size_t length)
{
    ob1_wire_header_t wire;
    memcpy(&wire, payload, offsetof(ob1_wire_header_t, tail));
    uint64_t send_and_flags = opal_wire64(wire.send_and_flags);
    uint32_t bytes = ob1_high_half(send_and_flags);
    ob1_header_t header = {.size = opal_wire64(wire.size),
                           .send = ob1_low_half(send_and_flags),
                           .flags = (uint8_t)(bytes >> OB1_WIRE_FLAGS_SHIFT),
                           .module = (uint8_t)(bytes >> OB1_WIRE_MODULE_SHIFT),
                           .key_size = (uint8_t)(bytes >> OB1_WIRE_KEY_SIZE_SHIFT)};

    if (length > offsetof(ob1_wire_header_t, tail) + header.key_size) {
        uint64_t label;
        memcpy(&label, ob1_wire_key(payload) + header.key_size, sizeof label);
        header.label = opal_wire64(label);
    }
    return header;
}

#endif
