/*
 * Compares the types of each send and its receive. The pml carries one word with each message for us, its label:
 *
 *   | id of the send's source location | is it a ready send | hash of the type signature | basic type |
 *
 * The receiver compares the hash with that of its own type, over the bytes that were sent. The rest serves its report.
 * A sender tells mpirun the text of each id once, and mpirun puts that text into the receiver's report.
 */
#include "ompi/diagnostics/checker.h"

#include "ompi/diagnostics/internal.h"
#include "ompi/diagnostics/race_detector.h"
#include "ompi/diagnostics/report.h"
#include "ompi/diagnostics/signature.h"
#include "ompi/mca/pml/pml.h"
#include "opal/util/text.h"

enum { TYPE_BITS = 8, HASH_BITS = 27, READY_SHIFT = HASH_BITS + TYPE_BITS, LOCATION_BITS = 28 };
enum { POLLS_MAX = 64 }; /* A stream of messages must not hold a receive back for ever. */

/* A basic type is given by the low bits of its handle, or as one of these. */
enum { TYPE_MIXED = 0, TYPE_ANY = 0xff };

typedef struct {
    unsigned location, hash, type;
    bool is_ready;
} label_t;

/* ompi_diagnostics_mutex guards both. */
static opal_map_t receives;            /* the pending ones, by key_of their buffers */
static opal_map_t announced_locations; /* by id */

static unsigned low_bits(uint64_t word, int bits)
{
    return (unsigned)(word & ((UINT64_C(1) << bits) - 1));
}

static uint64_t encode_label(label_t label)
{
    return (uint64_t)label.location << (READY_SHIFT + 1) | (uint64_t)label.is_ready << READY_SHIFT |
           (uint64_t)label.hash << TYPE_BITS | label.type;
}

static label_t decode_label(uint64_t word)
{
    return (label_t){.location = low_bits(word >> (READY_SHIFT + 1), LOCATION_BITS),
                     .is_ready = low_bits(word >> READY_SHIFT, 1),
                     .hash = low_bits(word >> TYPE_BITS, HASH_BITS),
                     .type = low_bits(word, TYPE_BITS)};
}

/* The id is a hash of the text, so it is the same on all ranks. It is odd, since a label of 0 means none. */
unsigned ompi_announce_location(ompi_source_location_t *location)
{
    const char *text = ompi_source_location_text(location);
    unsigned id = low_bits(opal_hash_string(text), LOCATION_BITS) | 1;

    pthread_mutex_lock(&ompi_diagnostics_mutex);
    bool is_new = !opal_map_get(&announced_locations, id);
    opal_map_put(&announced_locations, id, location);
    pthread_mutex_unlock(&ompi_diagnostics_mutex);

    if (is_new) {
        ompi_report_t report;
        ompi_report_open(&report);
        fprintf(report.stream, "place\t%u\t", id);
        ompi_report_end_line(&report, "%s", text);
        ompi_report_send(&report);
    }
    return id;
}

/*
 * The library's own messages get no label, but for the checker's summary of a nonblocking collective, which is left
 * over if the next rank skips the call. MPI_Start does not show the types, so its sends match any.
 */
static uint64_t label_send(int tag)
{
    const ompi_call_t *call = ompi_current_call;
    if (tag == OMPI_TAG_CHECK_CALL && call && call->new_request)
        return encode_label((label_t){.location = ompi_announce_location(call->location), .type = TYPE_ANY});
    if (tag < 0 || !call || (call->kind != OMPI_CALL_MESSAGE && call->kind != OMPI_CALL_START))
        return 0;

    ompi_data_t data = call->buffer_count ? call->buffers[OMPI_SEND_BUFFER].data : ompi_bytes(NULL, 1);
    ompi_signature_t signature = ompi_signature(data.type, ompi_data_size(data));
    label_t label = {.location = ompi_announce_location(call->location), .hash = low_bits(signature.hash, HASH_BITS)};
    label.is_ready = call->is_ready_send;
    if (signature.is_untyped)
        label.type = TYPE_ANY;
    else if (data.type->base)
        label.type = low_bits(ompi_handle_of(data.type->base), TYPE_BITS);
    else
        label.type = TYPE_MIXED;
    return encode_label(label);
}

/* The pml shows a receive only by its descriptor, so that must identify it. No memory is reached through these. */
static uint64_t key_of(const opal_buffer_t *buffer)
{
    return opal_mix((uintptr_t)buffer->base) ^ (uintptr_t)buffer->dataloop;
}

void ompi_check_add_receive(ompi_operation_t *receive, const opal_buffer_t *buffer)
{
    opal_map_put(&receives, key_of(buffer), receive);
}

void ompi_check_remove_receive(const ompi_operation_t *receive, const opal_buffer_t *buffer)
{
    if (opal_map_get(&receives, key_of(buffer)) == receive)
        opal_map_put(&receives, key_of(buffer), NULL);
}

static void on_matched(const opal_buffer_t *buffer, int source, size_t size, uint64_t word)
{
    pthread_mutex_lock(&ompi_diagnostics_mutex);
    ompi_operation_t *receive = buffer->size ? opal_map_get(&receives, key_of(buffer)) : NULL;
    if (receive)
        ompi_check_buffers_at_match(receive);
    pthread_mutex_unlock(&ompi_diagnostics_mutex);

    /* A message that is too long gets an error of its own. */
    label_t label = decode_label(word);
    if (!receive || !size || size > buffer->size || label.type == TYPE_ANY)
        return;

    /* In MPI_Sendrecv, the receive buffer is the last operand. */
    const ompi_datatype_t *receive_type = receive->operands[receive->operand_count - 1].data.type;
    ompi_signature_t signature = ompi_signature(receive_type, size);
    if (signature.is_untyped || low_bits(signature.hash, HASH_BITS) == label.hash)
        return;

    const ompi_datatype_t *send_type = ompi_find((uintptr_t)MPI_DATATYPE_NULL + label.type, OMPI_KIND_TYPE);
    int sender = receive->peers ? ompi_job_rank(receive->peers, source) : source;
    ompi_report_diagnostic(
        OMPI_SEVERITY_MISTAKE, receive->location,
        "types disagree: %s at %s receives as %s the %zu bytes that rank %d sent as %s at {place %u}", receive->name,
        ompi_source_location_text(receive->location), ompi_type_label(receive_type), size, sender,
        ompi_type_label(send_type), label.location);
}

static void on_found_waiting(const ompi_comm_t *comm, int source, uint64_t word)
{
    label_t label = decode_label(word);
    const ompi_call_t *call = ompi_current_call;
    if (label.is_ready && call)
        ompi_report_diagnostic(OMPI_SEVERITY_MISTAKE, call->location,
                               "a ready send came too early: the message that rank %u sent at {place %u} had arrived "
                               "before %s at %s posted its receive",
                               opal_name_rank(ompi_peer_name(comm, source)), label.location, call->name,
                               ompi_source_location_text(call->location));
}

static void poll_until_quiet(opal_vci_t *vci)
{
    for (int polls = 0; polls < POLLS_MAX && opal_progress(vci); polls++)
        continue;
}

void ompi_check_take_in_messages(const ompi_call_t *call)
{
    bool receives = call->buffer_count && (call->buffers[call->buffer_count - 1].use & OMPI_WRITTEN);
    if (call->kind == OMPI_CALL_MESSAGE && call->comm && receives)
        poll_until_quiet(call->comm->vci);
    for (int i = 0; call->kind == OMPI_CALL_START && i < call->request_count; i++)
        poll_until_quiet(call->requests[i]->vci);
}

void ompi_checker_start(void)
{
    static ompi_pml_observer_t observer;
    observer = (ompi_pml_observer_t){.label = label_send,
                                     .matched = on_matched,
                                     .found_waiting = on_found_waiting,
                                     .read_clock = ompi_race_detector->read_clock,
                                     .merge_clock = ompi_race_detector->merge_clock};
    ompi_pml.observe(&observer);
    ompi_pack_observer = ompi_check_packing;
}

static void report_if_unreceived(const ompi_pending_t *pending, void *unused OPAL_UNUSED)
{
    if (pending->kind != OMPI_PENDING_UNMATCHED || !pending->label)
        return;

    unsigned location = decode_label(pending->label).location;
    if (pending->tag == OMPI_TAG_CHECK_CALL) {
        ompi_report_diagnostic(OMPI_SEVERITY_MISTAKE, (const void *)(uintptr_t)location,
                               "a collective was skipped: the one that rank %u called at {place %u}",
                               opal_name_rank(pending->sender), location);
        return;
    }
    ompi_report_diagnostic(OMPI_SEVERITY_MISTAKE, (const void *)(uintptr_t)location,
                           "a message was never received: %zu bytes with tag %d, which rank %u sent at {place %u}",
                           pending->bytes, pending->tag, opal_name_rank(pending->sender), location);
}

void ompi_check_unreceived_messages(void)
{
    ompi_pml.list(report_if_unreceived, NULL);
}
