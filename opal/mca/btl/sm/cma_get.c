/*
 * A get from a process on this node. choose_method picks one of three methods.
 *
 * Read: the receiver reads it all with CMA. That is one copy by one core, and no message.
 *
 * Cooperative copy: each side copies half with CMA, both at once. That is one copy by two cores, and two messages.
 *
 *   receiver                                     owner
 *   issues a token
 *   REQUEST(one half, token, destination)   -->  takes the token
 *   reads the other half                         writes its half
 *   completes the get                       <--  DATA(bytes written)
 *
 * Stream: the owner sends the data in fragments through the ring. That is two copies, which overlap, and no system
 * call. It also serves whatever CMA refuses, such as a mapping of a device.
 *
 *   REQUEST(range)                          -->
 *   copies each fragment to its buffer      <--  DATA(fragment), DATA(fragment), ...
 *
 * A get must complete even while the owner computes. So once no data has come for pml_ob1_patience, the receiver reads
 * the requested range itself, piece by piece from its end. If the owner comes back, the two meet in the middle.
 *
 * Invariants:
 * - The owner writes to the receiver's buffer only after taking the token. The receiver takes the token back before it
 *   reads any of that half, and if it is too late for that, it waits for DATA. So no write follows the completion.
 * - The owner serves requests in their order. So DATA is for the first get in the list, or else for one that has ended.
 */
#include "opal/mca/btl/sm/cma.h"

#include "opal/progress/wait.h"
#include "opal/util/system.h"

enum {
    SYSTEM_CALL_WORTH = 16 << 10,          /* Below this, a system call costs more than the copy that it saves. */
    OVERSUBSCRIBED_HELP_WORTH = 512 << 10, /* During a read of this much, the owner may well get a processor. */
    READ_PIECE = 512 << 10,                /* Between pieces, the owner may come back and help again. */
    SPLIT_ALIGNMENT = 4096,                /* The halves meet at a whole number of pages. */
};

/* Offsets into the data. */
typedef struct {
    size_t start, end;
} range_t;

typedef struct {
    opal_link_t link;
    opal_transfer_t *transfer;
    uint64_t source; /* The address of the data in the owner. */
    uint64_t registration;
    uint64_t serial;
    range_t owed;     /* What is still to come from the owner. DATA raises its start, and our reads lower its end. */
    range_t own;      /* What is left of our half of a cooperative copy. */
    uint64_t token;   /* For the owner's half, as long as the owner may still be writing that. Otherwise 0. */
    bool is_readable; /* No read has failed so far. */
    bool nontemporal;

    /* These serve a get that is part of a trial; see report_time. */
    bool is_timed, uses_kernel;
    size_t copied; /* By this process, in the way that is on trial. */
    uint64_t copying_ns;
} get_t;

static size_t length_of(range_t range)
{
    return range.end - range.start;
}

static get_t *get_at(opal_link_t *link)
{
    return OPAL_CONTAINER_OF(link, get_t, link);
}

/*
 * A short or noncontiguous get is streamed, whatever the user has chosen. On an oversubscribed node the owner is
 * probably not running, so asking it to share the kernel's copy pays only for a long get.
 */
static int choose_method(cma_connection_t *connection, const opal_buffer_t *local, bool *is_timed)
{
    *is_timed = false;
    if (local->size < SYSTEM_CALL_WORTH || !opal_buffer_is_plain(local))
        return OPAL_CMA_STREAM;
    if (opal_cma_config.method != OPAL_CMA_AUTO)
        return opal_cma_config.method;

    if (!cma_choose(&connection->choices[cma_choice_index(local->size)], is_timed))
        return OPAL_CMA_STREAM;
    bool reads_alone = opal_wait_config.oversubscribed && local->size < OVERSUBSCRIBED_HELP_WORTH;
    return reads_alone ? OPAL_CMA_READ : OPAL_CMA_COOPERATIVE;
}

/* These two bracket a copy by this process. The first returns 0 unless the copy counts in a trial. */
static uint64_t begin_copy(const get_t *get, bool by_kernel)
{
    return get->is_timed && get->uses_kernel == by_kernel ? opal_now() : 0;
}

static void end_copy(get_t *get, uint64_t began, size_t length)
{
    if (began) {
        get->copying_ns += opal_now() - began;
        get->copied += length;
    }
}

/* A noncontiguous buffer is filled through a bounce buffer. After one failure, a get never tries again. */
static bool read_range(const cma_connection_t *connection, get_t *get, range_t range)
{
    if (!get->is_readable)
        return false;
    const opal_buffer_t *local = &get->transfer->local;
    int pid = connection->peer->segment.pid;
    uint64_t from = get->source + range.start;

    if (opal_buffer_is_plain(local)) {
        uint64_t began = begin_copy(get, true);
        get->is_readable = opal_cma_read(pid, opal_buffer_at(local, range.start), from, length_of(range));
        end_copy(get, began, get->is_readable ? length_of(range) : 0);
    } else {
        char *bounce = malloc(length_of(range));
        get->is_readable = bounce && opal_cma_read(pid, bounce, from, length_of(range));
        if (get->is_readable)
            opal_unpack(local, range.start, bounce, length_of(range));
        free(bounce);
    }
    return get->is_readable;
}

/* Reads the last bytes of what the owner still owes. */
static bool read_tail(const cma_connection_t *connection, get_t *get, size_t most)
{
    opal_assert(!get->token);
    range_t tail = {get->owed.end - OPAL_MIN(most, length_of(get->owed)), get->owed.end};
    if (!read_range(connection, get, tail))
        return false;
    get->owed.end = tail.start;
    return true;
}

static bool read_own_half(const cma_connection_t *connection, get_t *get)
{
    if (!length_of(get->own) || !read_range(connection, get, get->own))
        return false;
    get->own = (range_t){0};
    return true;
}

/* Returns 0 if the token's entry in the header is still in use, as when very many gets are under way. */
static uint64_t issue_token(void)
{
    static _Atomic uint64_t last_token;
    uint64_t token = atomic_fetch_add(&last_token, 1) + 1;
    uint64_t unused = 0;
    return atomic_compare_exchange_strong(&sm_own_header->tokens[token % SM_TOKENS], &unused, token) ? token : 0;
}

/* For when the owner will write nothing more. It may not have taken the token, whose entry must then be freed. */
static void forget_token(get_t *get)
{
    if (get->token)
        cma_take_token(sm_own_header, get->token);
    get->token = 0;
}

/*
 * A process copies the same half whichever way the data goes, so that a buffer which is used both ways stays in its
 * cache. Without a token, the get stays a stream.
 */
static void split_in_halves(const cma_connection_t *connection, get_t *get)
{
    get->token = issue_token();
    if (!get->token)
        return;

    size_t size = get->transfer->local.size;
    size_t middle = size / 2 / SPLIT_ALIGNMENT * SPLIT_ALIGNMENT;
    range_t lower = {0, middle};
    range_t upper = {middle, size};
    bool takes_lower = opal_self.name < connection->endpoint->proc->name;
    get->own = takes_lower ? lower : upper;
    get->owed = takes_lower ? upper : lower;
}

bool cma_send_requests(cma_connection_t *connection)
{
    bool sent = false;
    while (connection->first_unsent != &connection->gets) {
        const get_t *get = get_at(connection->first_unsent);
        cma_request_t request = {.source = get->source + get->owed.start, .length = length_of(get->owed)};
        if (get->token) {
            request.token = get->token;
            request.destination = (uintptr_t)opal_buffer_at(&get->transfer->local, get->owed.start);
        }
        if (!opal_am_short(connection->endpoint, CMA_AM_REQUEST, get->serial, get->registration, &request,
                           sizeof request))
            break;

        connection->first_unsent = connection->first_unsent->next;
        sent = true;
    }
    return sent;
}

/*
 * What counts is the processors' time for each byte, which each side can measure alone. The time until a get ends would
 * also depend on the other gets under way, and on the scheduler. A stream's owner copies each byte too, which is taken
 * to cost as much as it does here.
 */
static void report_time(cma_connection_t *connection, const get_t *get)
{
    cma_choice_t *choice = &connection->choices[cma_choice_index(get->transfer->local.size)];
    cma_report_time(choice, get->uses_kernel, get->copied, get->uses_kernel ? get->copying_ns : 2 * get->copying_ns);
}

/* Asks the owner for the range that it owes. If there is no room for the request now, a poll sends it later. */
static void ask_owner(cma_connection_t *connection, get_t *get)
{
    opal_assert(length_of(get->owed) > 0);
    if (opal_list_empty(&connection->gets))
        connection->quiet_since = 0;
    get->serial = connection->next_serial;
    connection->next_serial++;

    opal_list_append(&connection->gets, &get->link);
    if (connection->first_unsent == &connection->gets)
        connection->first_unsent = &get->link;
    cma_send_requests(connection);
    opal_progress_register(connection->endpoint->vci, &connection->callback);
}

static void unlist(cma_connection_t *connection, get_t *get)
{
    if (connection->first_unsent == &get->link)
        connection->first_unsent = get->link.next;
    opal_list_remove(&get->link);
}

static void complete(get_t *get, bool succeeded)
{
    opal_assert(!get->token);
    opal_completion_t *completion = &get->transfer->completion;
    free(get);
    completion->done(completion, succeeded);
}

/* Call this when the owed range has shrunk. */
static void finish_if_paid(cma_connection_t *connection, get_t *get)
{
    if (length_of(get->owed))
        return;
    unlist(connection, get);
    read_own_half(connection, get);
    if (!length_of(get->own)) {
        if (get->is_timed)
            report_time(connection, get);
        complete(get, true);
        return;
    }

    /* The kernel has refused our half, so the owner is asked to stream that too. */
    get->owed = get->own;
    get->own = (range_t){0};
    ask_owner(connection, get);
}

opal_btl_status_t cma_get(void *state, opal_transfer_t *transfer)
{
    cma_connection_t *connection = state;
    opal_assert(opal_lock_is_held(&connection->endpoint->vci->lock));
    opal_assert(!connection->is_closed && transfer->local.size > 0);

    static const char *const method_names[] = {[OPAL_CMA_STREAM] = "a stream",
                                               [OPAL_CMA_COOPERATIVE] = "a cooperative copy",
                                               [OPAL_CMA_READ] = "a read",
                                               [OPAL_CMA_STREAM_NONTEMPORAL] = "a stream with non-temporal stores"};
    bool is_timed;
    int method = choose_method(connection, &transfer->local, &is_timed);
    opal_log(btl, OPAL_LOG_TRACE, "cma gets %zu bytes from rank %u by %s", transfer->local.size,
             opal_name_rank(connection->endpoint->proc->name), method_names[method]);

    cma_key_t key;
    memcpy(&key, transfer->key, sizeof key);
    get_t get = {.transfer = transfer,
                 .source = key.address + transfer->offset,
                 .registration = key.registration,
                 .owed = {0, transfer->local.size},
                 .is_readable = true,
                 .nontemporal = method == OPAL_CMA_STREAM_NONTEMPORAL,
                 .is_timed = is_timed,
                 .uses_kernel = method == OPAL_CMA_COOPERATIVE || method == OPAL_CMA_READ};
    if (method == OPAL_CMA_READ)
        read_tail(connection, &get, SIZE_MAX);
    else if (method == OPAL_CMA_COOPERATIVE)
        split_in_halves(connection, &get);
    if (!length_of(get.owed)) {
        if (is_timed)
            report_time(connection, &get);
        return OPAL_BTL_DONE;
    }

    /* Our own half is read in the next poll, so that the requests of several gets can all go first. */
    get_t *pending = opal_realloc(NULL, 1, sizeof *pending);
    *pending = get;
    ask_owner(connection, pending);
    return OPAL_BTL_IN_PROGRESS;
}

/* It ends the poll after each fragment, so that this process sends one of its own in between. */
bool cma_on_data(opal_endpoint_t *from, uint64_t serial, uint64_t written, const void *payload, size_t length)
{
    cma_connection_t *connection = cma_connection_of(from, false);
    if (!connection) /* The peer has failed. */
        return false;
    connection->quiet_since = 0;
    if (opal_list_empty(&connection->gets) || get_at(connection->gets.next)->serial != serial)
        return false;

    get_t *get = get_at(connection->gets.next);
    opal_assert(!written || (get->token && written == length_of(get->owed) && !length));
    if (written)
        get->token = 0; /* The owner has taken it. */
    forget_token(get);

    /* We may have read the end of this fragment ourselves. */
    size_t wanted = OPAL_MIN(length, length_of(get->owed));
    const opal_buffer_t *local = &get->transfer->local;
    uint64_t began = begin_copy(get, false);
    if (get->nontemporal)
        opal_nontemporal_copy(opal_buffer_at(local, get->owed.start), payload, wanted);
    else
        opal_unpack(local, get->owed.start, payload, wanted);
    end_copy(get, began, wanted);

    get->owed.start += wanted + written;
    finish_if_paid(connection, get);
    return true;
}

/*
 * A thread that is about to sleep has no patience left. On an oversubscribed node, every other rank may have its turn
 * before the owner does.
 */
static bool is_owner_late(cma_connection_t *connection, bool armed)
{
    uint64_t now = opal_now();
    if (!connection->quiet_since)
        connection->quiet_since = now;
    uint64_t turns = opal_wait_config.oversubscribed ? (uint64_t)opal_wait_config.node_size : 1;
    return armed || now - connection->quiet_since >= turns * (uint64_t)opal_cma_config.patience_us * OPAL_MICROSECOND;
}

/* For a poll in which nothing else has happened: reads our half of the first get, or a piece that the owner owes. */
bool cma_read_some(cma_connection_t *connection, bool armed)
{
    if (opal_list_empty(&connection->gets))
        return false;
    if (read_own_half(connection, get_at(connection->gets.next)))
        return true;
    if (!is_owner_late(connection, armed))
        return false;

    OPAL_LIST_FOREACH (link, &connection->gets) {
        get_t *get = get_at(link);
        if (get->token && get->is_readable && cma_take_token(sm_own_header, get->token))
            get->token = 0;
        if (get->token) /* The owner is writing, and so is not late; or we depend on it to write. */
            break;

        if (read_tail(connection, get, READ_PIECE)) {
            finish_if_paid(connection, get);
            return true;
        }
    }
    connection->quiet_since = 0;
    return false;
}

void cma_fail_gets(cma_connection_t *connection)
{
    while (!opal_list_empty(&connection->gets)) {
        get_t *get = get_at(connection->gets.next);
        unlist(connection, get);
        forget_token(get);
        complete(get, false);
    }
}
