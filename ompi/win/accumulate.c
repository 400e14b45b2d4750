/*
 * The accumulate calls, with MPI_Fetch_and_op and MPI_Compare_and_swap. They hold the target's accumulate lock, unless
 * the target has left its 64-bit integers to its adapter; see publish.c.
 */
#include "ompi/op/op.h"
#include "ompi/win/access.h"

static bool is_no_op(const ompi_op_t *op)
{
    return ompi_handle_of(op) == (uintptr_t)MPI_NO_OP;
}

/* Fills in the operation for that op and target datatype. The caller has set `fetches`. */
static OPAL_ALWAYS_INLINE int choose_operation(const ompi_op_t *op, const ompi_datatype_t *type,
                                               opal_rma_operation_t *operation)
{
    const ompi_datatype_t *element = type->base;
    operation->unit = element ? (uint8_t)element->map.size : 1;
    operation->number = element ? (uint8_t)element->number : OPAL_NUMBER_NONE;
    if (op->callback.function)
        return ompi_fail(MPI_ERR_OP, "op is from MPI_Op_create, and one-sided calls take only predefined operations");
    if (is_no_op(op) && !operation->fetches)
        return ompi_fail(MPI_ERR_OP, "op is MPI_NO_OP, which is only for calls that fetch");

    /* MPI_REPLACE and MPI_NO_OP need no arithmetic, so they take any datatype. So does an access of no bytes. */
    if (!op->families || !type->map.size) {
        operation->action = is_no_op(op) ? OPAL_RMA_READ : OPAL_RMA_REPLACE;
        return MPI_SUCCESS;
    }

    if (!element)
        return ompi_fail(MPI_ERR_TYPE, "target_datatype consists of several predefined types, and %s needs one",
                         op->name);
    operation->action = (uint8_t)op->code;
    return ompi_op_kernel(op, element) ? MPI_SUCCESS : ompi_op_mismatch(op, element);
}

/* A reduction needs the same elements at the origin as at the target. */
static int check_origin_elements(const ompi_datatype_t *origin_type, const ompi_datatype_t *target_element)
{
    const ompi_datatype_t *element = origin_type->base;
    if (!origin_type->map.size || (element && element->number == target_element->number))
        return MPI_SUCCESS;
    return ompi_fail(MPI_ERR_TYPE, "origin_datatype consists of %s, and target_datatype of %s",
                     element ? ompi_name_or(element->name, "one type") : "several predefined types",
                     ompi_name_or(target_element->name, "another"));
}

/* Whether an accumulate must go through the queue of device.h. */
static OPAL_ALWAYS_INLINE bool must_queue(const ompi_win_t *win, const opal_rma_access_t *access)
{
    return ompi_may_be_on_device(&win->is_asserted_host) &&
           (access->origin.kind == OPAL_MEMORY_DEVICE || access->result.kind == OPAL_MEMORY_DEVICE ||
            ompi_win_has_queued_accesses(win));
}

/* Begins an accumulate by the mechanism that the member has for its elements. */
static OPAL_ALWAYS_INLINE int begin_atomically(ompi_win_t *win, ompi_win_member_t *member,
                                               const opal_rma_access_t *access, ompi_request_t **request)
{
    if (ompi_win_needs_adapter(member, access->operation))
        return ompi_win_accumulate_by_adapter(win, member, access, request);
    return ompi_win_begin(win, member, access, request);
}

/*
 * For an origin that is shorter than its target, whose rest is then only fetched. This reads the whole target, and the
 * caller then begins the accumulate. Accesses keep their order, so the accumulate's own result overwrites the start of
 * what was read. With an empty origin, the read is all there is to do. If the read fails, so does the accumulate.
 */
static OPAL_COLD void fetch_past_origin(ompi_win_t *win, ompi_win_member_t *member, opal_rma_access_t *access)
{
    opal_rma_access_t read = {.operation = access->operation, .remote = access->remote, .result = access->result};
    read.operation.action = OPAL_RMA_READ;
    if (access->origin.size)
        begin_atomically(win, member, &read, NULL);
    else
        *access = read;
}

/* Fills in the remote buffer of an accumulate, checks the lengths, and begins it. */
static OPAL_ALWAYS_INLINE int begin_accumulate(ompi_win_t *win, ompi_win_target_t target, opal_rma_access_t *access,
                                               ompi_request_t **request)
{
    if (OPAL_UNLIKELY(!ompi_win_has_rank(win, target.rank)))
        return ompi_win_access_no_member(win, target.rank, request);
    ompi_win_member_t *member;
    int rc = ompi_win_check_target(win, target, request, &member, &access->remote);
    if (rc != MPI_SUCCESS)
        return rc;

    size_t length = access->remote.size;
    bool fetches = access->operation.fetches;
    if (OPAL_UNLIKELY(access->origin.size > length))
        return ompi_win_fail_truncated("origin", access->origin.size, "target", length);
    if (fetches && OPAL_UNLIKELY(length > access->result.size))
        return ompi_win_fail_truncated("target", length, "result", access->result.size);

    if (access->operation.action == OPAL_RMA_READ)
        ompi_win_note_read(win);
    if (must_queue(win, access))
        return ompi_win_queue_access(win, member, access, NULL, request);
    if (fetches && access->operation.action != OPAL_RMA_READ && OPAL_UNLIKELY(access->origin.size < length))
        fetch_past_origin(win, member, access);
    return begin_atomically(win, member, access, request);
}

/* `result` has no datatype unless the call fetches. */
static int accumulate(ompi_data_t origin, ompi_data_t result, ompi_win_target_t target, const ompi_op_t *op,
                      ompi_win_t *win, ompi_request_t **request)
{
    opal_rma_operation_t operation = {.fetches = result.type != NULL};
    int rc = choose_operation(op, target.type, &operation);
    if (rc == MPI_SUCCESS && opal_rma_is_reduction(operation) && origin.count)
        rc = check_origin_elements(origin.type, target.type->base);
    if (rc != MPI_SUCCESS)
        return rc;

    opal_rma_access_t access;
    access.operation = operation;
    access.origin = is_no_op(op) ? OPAL_RMA_NO_BUFFER : ompi_program_buffer(origin, &win->is_asserted_host);
    access.result = result.type ? ompi_program_buffer(result, &win->is_asserted_host) : OPAL_RMA_NO_BUFFER;
    if (operation.action == OPAL_RMA_REPLACE && origin.type != target.type && access.origin.size % operation.unit != 0)
        return ompi_fail(MPI_ERR_TYPE, "the origin has %zu bytes, which end inside one of the target's elements of %d",
                         access.origin.size, operation.unit);
    return begin_accumulate(win, target, &access, request);
}

int ompi_raccumulate(const void *origin_addr, int64_t origin_count, ompi_datatype_t *origin_datatype, int target_rank,
                     MPI_Aint target_disp, int64_t target_count, ompi_datatype_t *target_datatype, ompi_op_t *op,
                     ompi_win_t *win, ompi_request_t **request)
{
    ompi_data_t origin = {(void *)origin_addr, origin_count, origin_datatype};
    ompi_win_target_t target = {target_rank, target_disp, target_count, target_datatype};
    return accumulate(origin, (ompi_data_t){0}, target, op, win, request);
}

int ompi_accumulate(const void *origin_addr, int64_t origin_count, ompi_datatype_t *origin_datatype, int target_rank,
                    MPI_Aint target_disp, int64_t target_count, ompi_datatype_t *target_datatype, ompi_op_t *op,
                    ompi_win_t *win)
{
    ompi_data_t origin = {(void *)origin_addr, origin_count, origin_datatype};
    ompi_win_target_t target = {target_rank, target_disp, target_count, target_datatype};
    return accumulate(origin, (ompi_data_t){0}, target, op, win, NULL);
}

/* With MPI_NO_OP the origin's arguments may be anything, so the bindings leave them unchecked. */
static int check_origin(ompi_data_t origin)
{
    if (origin.count < 0)
        return ompi_negative(MPI_ERR_COUNT, "origin_count", origin.count);
    if (!origin.type || !origin.type->committed)
        return ompi_fail(MPI_ERR_TYPE, "origin_datatype is not a committed datatype");
    if (!ompi_is_valid_buffer(origin))
        return ompi_bad_buffer("origin_addr", origin.buffer, origin.count, origin.type);
    return MPI_SUCCESS;
}

int ompi_rget_accumulate(const void *origin_addr, int64_t origin_count, ompi_datatype_t *origin_datatype,
                         void *result_addr, int64_t result_count, ompi_datatype_t *result_datatype, int target_rank,
                         MPI_Aint target_disp, int64_t target_count, ompi_datatype_t *target_datatype, ompi_op_t *op,
                         ompi_win_t *win, ompi_request_t **request)
{
    ompi_data_t origin = {(void *)origin_addr, origin_count, origin_datatype};
    int rc = is_no_op(op) ? MPI_SUCCESS : check_origin(origin);
    if (rc != MPI_SUCCESS)
        return rc;

    ompi_data_t result = {result_addr, result_count, result_datatype};
    ompi_win_target_t target = {target_rank, target_disp, target_count, target_datatype};
    return accumulate(origin, result, target, op, win, request);
}

int ompi_get_accumulate(const void *origin_addr, int64_t origin_count, ompi_datatype_t *origin_datatype,
                        void *result_addr, int64_t result_count, ompi_datatype_t *result_datatype, int target_rank,
                        MPI_Aint target_disp, int64_t target_count, ompi_datatype_t *target_datatype, ompi_op_t *op,
                        ompi_win_t *win)
{
    return ompi_rget_accumulate(origin_addr, origin_count, origin_datatype, result_addr, result_count, result_datatype,
                                target_rank, target_disp, target_count, target_datatype, op, win, NULL);
}

static OPAL_COLD int fail_derived_datatype(void)
{
    return ompi_fail(MPI_ERR_TYPE, "datatype is derived, and this call takes only a predefined one");
}

static OPAL_NOINLINE int fetch_and_any_op(const void *origin_addr, void *result_addr, ompi_datatype_t *datatype,
                                          int target_rank, MPI_Aint target_disp, ompi_op_t *op, ompi_win_t *win)
{
    if (!datatype->permanent)
        return fail_derived_datatype();
    if (target_rank != MPI_PROC_NULL && !result_addr)
        return ompi_null_argument(MPI_ERR_BUFFER, "result_addr");
    if (target_rank != MPI_PROC_NULL && !origin_addr && !is_no_op(op))
        return ompi_null_argument(MPI_ERR_BUFFER, "origin_addr");

    ompi_data_t origin = {(void *)origin_addr, 1, datatype};
    ompi_data_t result = {result_addr, 1, datatype};
    return accumulate(origin, result, (ompi_win_target_t){target_rank, target_disp, 1, datatype}, op, win, NULL);
}

/* Defines the addition to an integer whose accumulate lock the caller has taken. It releases the lock. */
#define DEFINE_ADD_AND_UNLOCK(bits)                                                                                    \
    static OPAL_ALWAYS_INLINE void add_and_unlock_##bits(opal_accumulate_lock_t *lock, char *integer,                  \
                                                         const char *origin, char *result)                             \
    {                                                                                                                  \
        uint##bits##_t addend;                                                                                         \
        uint##bits##_t old;                                                                                            \
        memcpy(&addend, origin, sizeof addend);                                                                        \
        memcpy(&old, integer, sizeof old);                                                                             \
        uint##bits##_t sum = old + addend;                                                                             \
        memcpy(integer, &sum, sizeof sum);                                                                             \
        opal_accumulate_unlock(lock);                                                                                  \
        memcpy(result, &old, sizeof old);                                                                              \
    }
DEFINE_ADD_AND_UNLOCK(32)
DEFINE_ADD_AND_UNLOCK(64)

static OPAL_ALWAYS_INLINE bool is_counter_type(const ompi_datatype_t *type)
{
    int64_t width = type->map.size;
    return type->family == OMPI_FAMILY_INTEGER && type->dense &&
           (width == sizeof(uint64_t) || width == sizeof(uint32_t));
}

/* Whether the member is open to an access, and has an element of that width at `disp`. It stores the offset. */
static OPAL_ALWAYS_INLINE bool locate_element(const ompi_win_t *win, const ompi_win_member_t *member, MPI_Aint disp,
                                              int64_t width, int64_t *offset)
{
    if (!ompi_win_target_is_open(win, member, false) || __builtin_mul_overflow(disp, member->disp_unit, offset))
        return false;
    return *offset >= 0 && *offset <= member->counters_end - width;
}

/* Programs mostly use this call for counters, so adding integers has a fast path. Anything unusual leaves that path. */
int ompi_fetch_and_op(const void *origin_addr, void *result_addr, ompi_datatype_t *datatype, int target_rank,
                      MPI_Aint target_disp, ompi_op_t *op, ompi_win_t *win)
{
    if (ompi_handle_of(op) != (uintptr_t)MPI_SUM || !is_counter_type(datatype) || !origin_addr || !result_addr)
        goto general;

    int64_t width = datatype->map.size;
    opal_buffer_t origin = ompi_data_buffer((ompi_data_t){(void *)origin_addr, 1, datatype});
    opal_buffer_t result = ompi_data_buffer((ompi_data_t){result_addr, 1, datatype});
    if (!opal_buffer_is_plain(&origin) || !opal_buffer_is_plain(&result) ||
        ompi_may_be_on_device(&win->is_asserted_host))
        goto general;

    ompi_win_member_t *member = ompi_win_known_member(win, target_rank);
    int64_t offset;
    if (!member || !locate_element(win, member, target_disp, width, &offset))
        goto general;

    opal_rma_target_t *memory = &member->memory;
    if (!memory->mapped) {
        opal_rma_operation_t add = {OPAL_OP_SUM, (uint8_t)datatype->number, (uint8_t)width, .fetches = true};
        return opal_rma_update(memory, (uint64_t)offset, add, opal_buffer_at(&origin, 0), opal_buffer_at(&result, 0),
                               false);
    }

    opal_accumulate_lock_t *lock = memory->accumulate_lock;
    if (OPAL_UNLIKELY(!opal_accumulate_trylock(lock)))
        goto general;
    if (width == sizeof(uint64_t))
        add_and_unlock_64(lock, memory->mapped + offset, opal_buffer_at(&origin, 0), opal_buffer_at(&result, 0));
    else
        add_and_unlock_32(lock, memory->mapped + offset, opal_buffer_at(&origin, 0), opal_buffer_at(&result, 0));
    return MPI_SUCCESS;

general:
    return fetch_and_any_op(origin_addr, result_addr, datatype, target_rank, target_disp, op, win);
}

static int check_comparable(const ompi_datatype_t *datatype)
{
    if (!datatype->permanent)
        return fail_derived_datatype();
    ompi_family_t family = datatype->family;
    if (family != OMPI_FAMILY_INTEGER && family != OMPI_FAMILY_LOGICAL && family != OMPI_FAMILY_BYTE)
        return ompi_fail(MPI_ERR_TYPE, "datatype is %s, and this call takes only integers, logicals and bytes",
                         ompi_name_or(datatype->name, "a derived type"));
    return MPI_SUCCESS;
}

static OPAL_ALWAYS_INLINE opal_buffer_t element_at(const ompi_win_t *win, const void *address, ompi_datatype_t *type)
{
    return ompi_program_buffer((ompi_data_t){(void *)address, 1, type}, &win->is_asserted_host);
}

int ompi_compare_and_swap(const void *origin_addr, const void *compare_addr, void *result_addr,
                          ompi_datatype_t *datatype, int target_rank, MPI_Aint target_disp, ompi_win_t *win)
{
    int rc = check_comparable(datatype);
    if (rc != MPI_SUCCESS || target_rank == MPI_PROC_NULL)
        return rc;
    if (!origin_addr)
        return ompi_null_argument(MPI_ERR_BUFFER, "origin_addr");
    if (!compare_addr)
        return ompi_null_argument(MPI_ERR_BUFFER, "compare_addr");
    if (!result_addr)
        return ompi_null_argument(MPI_ERR_BUFFER, "result_addr");

    if (OPAL_UNLIKELY(!ompi_win_has_rank(win, target_rank)))
        return ompi_win_access_no_member(win, target_rank, NULL);
    ompi_win_member_t *member;
    opal_buffer_t remote;
    rc = ompi_win_check_target(win, (ompi_win_target_t){target_rank, target_disp, 1, datatype}, NULL, &member, &remote);
    if (rc != MPI_SUCCESS)
        return rc;
    ompi_win_note_read(win);

    /* The engine takes the new value and the comparand as one origin buffer. The widest integer fills half of it. */
    char operands[OPAL_COPY_SHORT_MAX];
    size_t width = OPAL_MIN((size_t)datatype->map.size, sizeof operands / 2);
    opal_rma_operation_t operation = {OPAL_RMA_COMPARE_SWAP, (uint8_t)datatype->number, (uint8_t)width,
                                      .fetches = true};
    opal_rma_access_t access;
    opal_rma_access_init(&access, operation, remote, element_at(win, origin_addr, datatype),
                         element_at(win, result_addr, datatype));
    opal_buffer_t comparand = element_at(win, compare_addr, datatype);
    if (OPAL_UNLIKELY(comparand.kind == OPAL_MEMORY_DEVICE) || must_queue(win, &access))
        return ompi_win_queue_access(win, member, &access, &comparand, NULL);

    opal_pack(&access.origin, 0, operands, width);
    opal_pack(&comparand, 0, operands + width, width);
    opal_buffer_assign(&access.origin, opal_buffer_of_bytes(operands, 2 * width));
    return begin_atomically(win, member, &access, NULL);
}
