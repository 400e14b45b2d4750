/*
 * Finds buffers that the program changes while their operation is pending, by comparing checksums.
 *
 * A send buffer must stay as it is from the operation's beginning until the program completes it. A receive buffer must
 * do so too, except while the library stores the data. So a nonblocking receive has three stages:
 *
 *   posted     until a message matches it. A collective has no such stage.
 *   arriving   until the request is complete. That is looked for at the end of each call, and nothing is compared.
 *   arrived    until the program completes it.
 */
#include "ompi/diagnostics/checker.h"

#include "ompi/datatype/device.h"
#include "ompi/diagnostics/internal.h"
#include "ompi/diagnostics/memchecker.h"
#include "ompi/diagnostics/report.h"
#include "opal/datatype/blocks.h"

enum {
    CHECKSUM_WORDS = 4,            /* So many sums are independent, and the processor computes them in parallel. */
    RECEIVED_BYTES_MAX = 16 << 20, /* A receive buffer may be far larger than any message. */
    ARRIVALS_PER_CALL = 16,        /* This bounds what many long receives add to each call. */
};

typedef struct {
    uint64_t value;
    size_t bytes_left;
} checksum_t;

/* The receives that are arriving. ompi_diagnostics_mutex guards this list, and the stage of each receive. */
static opal_link_t arriving = {&arriving, &arriving};

static bool add_to_checksum(char *block, size_t length, void *context)
{
    checksum_t *checksum = context;
    length = OPAL_MIN(length, checksum->bytes_left);
    checksum->bytes_left -= length;

    uint64_t sums[CHECKSUM_WORDS] = {checksum->value};
    uint64_t words[CHECKSUM_WORDS];
    for (size_t done = 0; done < length; done += sizeof words) {
        if (length - done >= sizeof words) {
            memcpy(words, block + done, sizeof words);
        } else {
            memset(words, 0, sizeof words);
            memcpy(words, block + done, length - done);
        }
        for (int i = 0; i < CHECKSUM_WORDS; i++)
            sums[i] = opal_mix(sums[i] + words[i]);
    }

    /* The weights differ, so that words that have changed places are noticed. */
    checksum->value = sums[0] + 3 * sums[1] + 5 * sums[2] + 7 * sums[3];
    return checksum->bytes_left > 0;
}

uint64_t ompi_checksum_of(ompi_data_t data)
{
    checksum_t checksum = {.value = 1, .bytes_left = RECEIVED_BYTES_MAX};
    opal_buffer_t buffer = ompi_data_buffer(data);
    opal_buffer_each_block(&buffer, add_to_checksum, &checksum);
    return checksum.value;
}

/* Covers the buffers that the operation only sends, or else those into which it receives. */
static uint64_t checksum_of(const ompi_operation_t *operation, bool received)
{
    checksum_t checksum = {.value = 1, .bytes_left = received ? RECEIVED_BYTES_MAX : SIZE_MAX};
    for (int i = 0; i < operation->operand_count && checksum.bytes_left; i++) {
        const ompi_operand_t *operand = &operation->operands[i];
        if (operand->is_on_host && (operand->use != OMPI_READ) == received) {
            opal_buffer_t buffer = ompi_data_buffer(operand->data);
            opal_buffer_each_block(&buffer, add_to_checksum, &checksum);
        }
    }
    return checksum.value;
}

/* A message's one receive buffer is its last operand. Returns NULL if it has none, or an empty one. */
static const ompi_operand_t *receive_of_message(const ompi_operation_t *operation)
{
    if (operation->kind != OMPI_CALL_MESSAGE || !operation->operand_count)
        return NULL;
    const ompi_operand_t *last = &operation->operands[operation->operand_count - 1];
    return (last->use & OMPI_WRITTEN) && ompi_data_size(last->data) ? last : NULL;
}

/* The caller of these three holds the mutex. */
static void set_stage(ompi_operation_t *operation, ompi_receive_stage_t stage)
{
    if (operation->stage == OMPI_RECEIVE_ARRIVING)
        opal_list_remove(&operation->arrival_link);
    if (stage == OMPI_RECEIVE_ARRIVING)
        opal_list_append(&arriving, &operation->arrival_link);
    operation->stage = stage;
}

static void compare_received(const ompi_operation_t *operation)
{
    if (!operation->has_bad_buffer && operation->receive_checksum != checksum_of(operation, true))
        ompi_report_diagnostic(OMPI_SEVERITY_MISTAKE, operation->location,
                               "a receive buffer changed: the program wrote to that of %s at %s while it was pending",
                               operation->name, ompi_source_location_text(operation->location));
}

void ompi_check_buffers_at_match(ompi_operation_t *receive)
{
    if (receive->stage == OMPI_RECEIVE_POSTED) {
        compare_received(receive);
        set_stage(receive, OMPI_RECEIVE_ARRIVING);
    }
}

void ompi_check_note_arrivals(void)
{
    pthread_mutex_lock(&ompi_diagnostics_mutex);
    for (int i = 0; i < ARRIVALS_PER_CALL && !opal_list_empty(&arriving); i++) {
        ompi_operation_t *operation = OPAL_CONTAINER_OF(arriving.next, ompi_operation_t, arrival_link);
        bool has_arrived = operation->request && ompi_request_is_complete(operation->request);
        if (has_arrived)
            operation->receive_checksum = checksum_of(operation, true);

        /* One that is still arriving moves to the end of the list, so that each gets its turn. */
        set_stage(operation, has_arrived ? OMPI_RECEIVE_ARRIVED : OMPI_RECEIVE_ARRIVING);
    }
    pthread_mutex_unlock(&ompi_diagnostics_mutex);
}

void ompi_check_buffers_at_begin(ompi_operation_t *operation, bool is_blocking)
{
    for (int i = 0; i < operation->operand_count; i++)
        operation->operands[i].is_on_host = !ompi_is_on_device(operation->operands[i].data);

    /* Valgrind would take the probe of a buffer's pages for a read of them. */
    ompi_memchecker_mute(true);
    operation->has_bad_buffer = ompi_check_memory(operation);
    ompi_memchecker_mute(false);
    if (operation->has_bad_buffer || ompi_check_overlap_at_begin(operation, is_blocking)) {
        operation->has_bad_buffer = true;
        return;
    }

    const ompi_operand_t *receive = receive_of_message(operation);
    bool is_collective = operation->kind == OMPI_CALL_COLLECTIVE || operation->kind == OMPI_CALL_NEIGHBOURS;
    if (!is_blocking)
        operation->send_checksum = checksum_of(operation, false);
    if (!is_blocking && receive)
        operation->receive_checksum = checksum_of(operation, true);

    pthread_mutex_lock(&ompi_diagnostics_mutex);
    if (receive) {
        opal_buffer_t buffer = ompi_data_buffer(receive->data);
        ompi_check_add_receive(operation, &buffer);
    }
    if (!is_blocking && (receive || is_collective)) {
        operation->request = NULL; /* A persistent one is still complete from its last use. */
        set_stage(operation, receive ? OMPI_RECEIVE_POSTED : OMPI_RECEIVE_ARRIVING);
    }
    pthread_mutex_unlock(&ompi_diagnostics_mutex);
}

void ompi_check_buffers_at_end(ompi_operation_t *operation, bool was_awaited)
{
    ompi_check_overlap_at_end(operation);
    const ompi_operand_t *receive = receive_of_message(operation);

    pthread_mutex_lock(&ompi_diagnostics_mutex);
    if (receive) {
        opal_buffer_t buffer = ompi_data_buffer(receive->data);
        ompi_check_remove_receive(operation, &buffer);
    }
    if (was_awaited && operation->stage == OMPI_RECEIVE_ARRIVED)
        compare_received(operation);
    set_stage(operation, OMPI_RECEIVE_UNWATCHED);
    pthread_mutex_unlock(&ompi_diagnostics_mutex);

    if (was_awaited && !operation->has_bad_buffer && operation->send_checksum != checksum_of(operation, false))
        ompi_report_diagnostic(OMPI_SEVERITY_MISTAKE, operation->location,
                               "a send buffer changed: that of %s at %s, before %s at %s completed it", operation->name,
                               ompi_source_location_text(operation->location), ompi_current_call->name,
                               ompi_source_location_text(ompi_current_call->location));
}
