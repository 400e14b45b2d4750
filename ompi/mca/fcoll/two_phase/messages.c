/*
 * Two-phase I/O by messages. The file domains are dealt to the aggregators in turn, and each round handles one domain
 * of each. Between a rank and an aggregator in whose domain it has data, a round goes like this:
 *
 *   rank                             aggregator
 *   summary, in an all-to-all  -->   for a read: reads the span of all summaries into its collective buffer
 *   its pieces, as vectors     -->
 *   for a write: the data      -->   copies the data into the buffer; after the last rank, writes the buffer
 *   for a read                 <--   copies the data out of the buffer
 *
 * The summaries also say where each rank's data goes on, so rounds with no data are skipped. An aggregator never holds
 * more of another rank's view than one round's worth.
 */
#include "ompi/mca/fcoll/two_phase/two_phase.h"

#include "ompi/mca/pml/pml.h"

enum { TAG_VECTORS, TAG_DATA };
enum { NOT_AN_AGGREGATOR = -1 };

/* Each rank sends one of these to each other rank, in every round. All but `next` are 0 unless data follows. */
typedef struct {
    int64_t vectors, bytes;
    int64_t from, to; /* The offsets that the data spans. */
    int64_t next;     /* The offset of the sender's first byte after this round. */
} summary_t;

/* What this rank exchanges with one aggregator in the current round. */
typedef struct {
    ompi_file_vector_t *vectors;
    size_t vector_count, capacity;
    size_t skip, length; /* Which of the transfer's packed bytes it moves. */
    char *staging;       /* It holds the packed bytes, if the transfer's memory is not plain. */
    ompi_request_t *vectors_request, *data_request;
} portion_t;

typedef struct {
    ompi_transfer_t *transfer;
    const two_phase_plan_t *plan;
    ompi_comm_t *comm;
    summary_t *sent, *received; /* Each has one for each rank. */

    int aggregator_count;
    portion_t *portions; /* There is one for each aggregator. */

    /* These are used only on an aggregator. */
    int own_index; /* This rank's number among the aggregators. */
    two_phase_buffer_t buffer;
    char *packed; /* The data of the rank that is being served. */
    int file_rc;  /* A failure of the file does not end the exchange, but a failure of a message does. */
} exchange_t;

static bool add_vector(ompi_file_vector_t vector, void *context)
{
    portion_t *portion = context;
    if (portion->vector_count == portion->capacity) {
        portion->capacity = 2 * portion->capacity + 4;
        portion->vectors = opal_realloc(portion->vectors, portion->capacity, sizeof vector);
    }
    portion->vectors[portion->vector_count] = vector;
    portion->vector_count++;
    return true;
}

/*
 * Where the portion's packed bytes are sent from or received to. For a write, they are there already, unless a device
 * has failed. This then returns NULL.
 */
static char *packed_portion(const ompi_transfer_t *transfer, portion_t *portion)
{
    if (opal_buffer_is_plain(&transfer->memory))
        return opal_buffer_at(&transfer->memory, portion->skip);

    portion->staging = opal_realloc(portion->staging, portion->length, 1);
    if (transfer->write && !ompi_transfer_pack(transfer, portion->skip, portion->staging, portion->length))
        return NULL;
    return portion->staging;
}

/* Starts this rank's messages to or from an aggregator, whose domain ends at `domain_end`, and fills in its summary. */
static void start_portion(exchange_t *exchange, int index, int64_t domain_end)
{
    ompi_transfer_t *transfer = exchange->transfer;
    int aggregator = transfer->io->ranks_by_node[index];
    ompi_range_t part = two_phase_next_part(transfer, domain_end);
    portion_t *portion = &exchange->portions[index];
    portion->vector_count = 0;
    portion->skip = transfer->done;
    portion->length = part.length;
    exchange->sent[aggregator] = (summary_t){0};
    if (part.length == 0)
        return;

    transfer->done += part.length;
    char *data = packed_portion(transfer, portion);
    if (!data) {
        portion->length = 0;
        return;
    }

    ompi_range_walk(part, add_vector, portion);
    exchange->sent[aggregator] = (summary_t){.vectors = (int64_t)portion->vector_count,
                                             .bytes = (int64_t)part.length,
                                             .from = ompi_range_offset(part, 0),
                                             .to = ompi_range_end(part)};

    ompi_comm_t *comm = exchange->comm;
    ompi_datatype_t *byte = ompi_predefined_type(MPI_BYTE);
    int64_t vector_bytes = (int64_t)(portion->vector_count * sizeof *portion->vectors);
    ompi_pml.isend(portion->vectors, vector_bytes, byte, aggregator, TAG_VECTORS, comm, &portion->vectors_request);

    if (transfer->write)
        ompi_pml.isend(data, (int64_t)part.length, byte, aggregator, TAG_DATA, comm, &portion->data_request);
    else
        ompi_pml.irecv(data, (int64_t)part.length, byte, aggregator, TAG_DATA, comm, &portion->data_request);
}

static int finish_portion(const ompi_transfer_t *transfer, portion_t *portion)
{
    if (portion->length == 0)
        return MPI_SUCCESS;

    int vectors_rc = ompi_request_await(portion->vectors_request, NULL);
    int data_rc = ompi_request_await(portion->data_request, NULL);
    if (!transfer->write && portion->staging)
        ompi_transfer_unpack(transfer, portion->skip, portion->staging, portion->length);
    return ompi_first_error(vectors_rc, data_rc);
}

/* Copies one rank's data between its packed form and the collective buffer. */
static void copy_vectors(exchange_t *exchange, const ompi_file_vector_t *vectors, size_t count)
{
    two_phase_buffer_t *buffer = &exchange->buffer;
    char *packed = exchange->packed;
    for (size_t i = 0; i < count; i++) {
        ompi_file_vector_t vector = vectors[i];
        char *in_image = buffer->image + (vector.offset - buffer->offset);
        if (exchange->transfer->write) {
            opal_copy_strided(in_image, vector.stride, packed, (int64_t)vector.size, vector.count, vector.size);
            two_phase_mark(vector, buffer);
        } else {
            opal_copy_strided(packed, (int64_t)vector.size, in_image, vector.stride, vector.count, vector.size);
        }
        packed += vector.count * vector.size;
    }
}

static int serve_rank(exchange_t *exchange, int rank)
{
    const summary_t *summary = &exchange->received[rank];
    opal_assert(summary->bytes <= exchange->plan->buffer_bytes);
    ompi_comm_t *comm = exchange->comm;
    ompi_datatype_t *byte = ompi_predefined_type(MPI_BYTE);
    bool write = exchange->transfer->write;
    ompi_file_vector_t *vectors = opal_realloc(NULL, (size_t)summary->vectors, sizeof *vectors);

    int rc = ompi_pml.recv(vectors, summary->vectors * (int64_t)sizeof *vectors, byte, rank, TAG_VECTORS, comm, NULL);
    if (rc == MPI_SUCCESS && write)
        rc = ompi_pml.recv(exchange->packed, summary->bytes, byte, rank, TAG_DATA, comm, NULL);
    if (rc == MPI_SUCCESS)
        copy_vectors(exchange, vectors, (size_t)summary->vectors);
    if (rc == MPI_SUCCESS && !write)
        rc = ompi_pml.send(exchange->packed, summary->bytes, byte, rank, TAG_DATA, comm);

    free(vectors);
    return rc;
}

/* An aggregator's work in one round. */
static int aggregate(exchange_t *exchange)
{
    const ompi_transfer_t *transfer = exchange->transfer;
    int size = exchange->comm->size;
    int64_t from = TWO_PHASE_NO_OFFSET;
    int64_t to = 0;
    for (int rank = 0; rank < size; rank++) {
        const summary_t *summary = &exchange->received[rank];
        if (summary->bytes > 0) {
            from = OPAL_MIN(from, summary->from);
            to = OPAL_MAX(to, summary->to);
        }
    }

    if (!transfer->write)
        exchange->file_rc = two_phase_read(transfer->io, &exchange->buffer, from, to, exchange->file_rc);

    /* Each aggregator starts with itself, so that they do not all turn to one rank at once. */
    int rc = MPI_SUCCESS;
    for (int i = 0; rc == MPI_SUCCESS && i < size; i++) {
        int rank = (exchange->comm->rank + i) % size;
        if (exchange->received[rank].bytes > 0)
            rc = serve_rank(exchange, rank);
    }

    if (transfer->write && from < to)
        exchange->file_rc = two_phase_write(transfer->io, &exchange->buffer, from, to, exchange->file_rc);
    return rc;
}

/* Exchanges the summaries, and sets `*next` to the lowest offset at which any rank has data after this round. */
static int exchange_summaries(exchange_t *exchange, int64_t *next)
{
    ompi_comm_t *comm = exchange->comm;
    *next = two_phase_next_offset(exchange->transfer);
    for (int rank = 0; rank < comm->size; rank++)
        exchange->sent[rank].next = *next;

    ompi_datatype_t *byte = ompi_predefined_type(MPI_BYTE);
    int rc =
        ompi_alltoall(exchange->sent, sizeof(summary_t), byte, exchange->received, sizeof(summary_t), byte, comm, NULL);
    for (int rank = 0; rank < comm->size; rank++)
        *next = OPAL_MIN(*next, exchange->received[rank].next);
    return rc;
}

/* Does the round that covers the offset `*next`, and moves that on to the next round. */
static int run_round(exchange_t *exchange, int64_t *next)
{
    int64_t domain_bytes = exchange->plan->buffer_bytes;
    int64_t start = *next - *next % (domain_bytes * exchange->aggregator_count);
    for (int i = 0; i < exchange->aggregator_count; i++)
        start_portion(exchange, i, start + (i + 1) * domain_bytes);

    int rc = exchange_summaries(exchange, next);
    if (rc == MPI_SUCCESS && exchange->own_index != NOT_AN_AGGREGATOR) {
        exchange->buffer.offset = start + exchange->own_index * domain_bytes;
        rc = aggregate(exchange);
    }

    for (int i = 0; i < exchange->aggregator_count; i++)
        rc = ompi_first_error(rc, finish_portion(exchange->transfer, &exchange->portions[i]));
    return rc;
}

/* The exchange must be destroyed even if this fails. */
static int create_exchange(exchange_t *exchange, ompi_transfer_t *transfer, const two_phase_plan_t *plan)
{
    const ompi_io_t *io = transfer->io;
    *exchange = (exchange_t){.transfer = transfer,
                             .plan = plan,
                             .comm = io->comm,
                             .aggregator_count = (int)io->collective_hints.aggregators,
                             .own_index = NOT_AN_AGGREGATOR};
    exchange->sent = opal_alloc(2 * (size_t)io->comm->size, sizeof(summary_t));
    exchange->received = exchange->sent + io->comm->size;
    exchange->portions = opal_alloc((size_t)exchange->aggregator_count, sizeof(portion_t));

    for (int i = 0; i < exchange->aggregator_count; i++)
        if (io->ranks_by_node[i] == io->comm->rank)
            exchange->own_index = i;
    if (exchange->own_index == NOT_AN_AGGREGATOR)
        return MPI_SUCCESS;

    size_t bytes = (size_t)plan->buffer_bytes;
    exchange->buffer.image = malloc(bytes);
    exchange->buffer.marks = calloc(bytes >> plan->unit_log2, 1);
    exchange->buffer.unit_log2 = plan->unit_log2;
    exchange->packed = malloc(bytes);
    if (!exchange->buffer.image || !exchange->buffer.marks || !exchange->packed)
        return ompi_fail(MPI_ERR_NO_MEM, "cannot allocate collective buffers of %zu bytes; lower cb_buffer_size",
                         bytes);
    return MPI_SUCCESS;
}

static void destroy_exchange(exchange_t *exchange)
{
    for (int i = 0; i < exchange->aggregator_count; i++) {
        free(exchange->portions[i].vectors);
        free(exchange->portions[i].staging);
    }
    free(exchange->portions);
    free(exchange->sent);
    free(exchange->buffer.image);
    free(exchange->buffer.marks);
    free(exchange->packed);
}

int two_phase_by_messages(ompi_transfer_t *transfer, const two_phase_plan_t *plan)
{
    exchange_t exchange;
    int rc = create_exchange(&exchange, transfer, plan);
    rc = ompi_io_agree(transfer->io, rc);

    int64_t next = plan->start;
    while (rc == MPI_SUCCESS && next != TWO_PHASE_NO_OFFSET)
        rc = run_round(&exchange, &next);

    destroy_exchange(&exchange);
    return ompi_first_error(rc, exchange.file_rc);
}
