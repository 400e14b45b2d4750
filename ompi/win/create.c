/*
 * Makes windows.
 *
 * 1. Each rank checks its arguments, and allocates what it can alone.
 * 2. One reduction tells every rank what holds of all the members. If any has an error, all fail.
 * 3. For a shared window, rank 0 allocates all the memory and the others map it (shared.c). For any other, each rank
 *    publishes how it can be reached (publish.c).
 *
 * In a large window, no step does anything for each member, except on rank 0 of a shared one.
 */
#include "ompi/win/create.h"

#include "ompi/datatype/device.h"
#include "ompi/info/info.h"
#include "ompi/op/op.h"
#include "ompi/win/control.h"
#include "ompi/win/lock.h"
#include "ompi/win/osc.h"
#include "opal/util/sparse.h"
#include "opal/util/text.h"

#include <inttypes.h>
#include <limits.h>

static int check_arguments(const ompi_win_t *win, int64_t disp_unit)
{
    if (win->bytes < 0)
        return ompi_fail(MPI_ERR_SIZE, "size is %" PRIdPTR ", and must not be negative", win->bytes);
    if (disp_unit <= 0)
        return ompi_fail(MPI_ERR_DISP, "disp_unit is %" PRId64 ", and must be positive", disp_unit);
    if (win->flavor == MPI_WIN_FLAVOR_CREATE && !win->base && win->bytes)
        return ompi_fail(MPI_ERR_BASE, "base is NULL, but size is %" PRIdPTR, win->bytes);
    return MPI_SUCCESS;
}

static bool hint_is(ompi_info_t *info, const char *key, const char *word)
{
    char text[MPI_MAX_INFO_VAL + 1];
    return ompi_info_value(info, key, text) && opal_word_index(word, opal_trim(text)) == 0;
}

static int read_hints(ompi_info_t *info, ompi_win_offer_t *offer)
{
    offer->noncontig = hint_is(info, "alloc_shared_noncontig", "true");
    offer->single_intrinsic = hint_is(info, "acc_single_intrinsic", "true");
    offer->declines_atomics = hint_is(info, "acc_single_intrinsic", "false");
    offer->no_locks = hint_is(info, "no_locks", "true");
    return ompi_alignment_hint(info, &offer->alignment);
}

/* Allocates the control block, and the memory of MPI_Win_allocate. */
static int allocate_own_memory(ompi_win_t *win, ompi_win_offer_t *offer)
{
    bool shareable = win->size > 1 && ompi_osc_wants_shareable();
    size_t control_size = ompi_win_control_size(win);
    void *control = opal_heap_allocate(control_size, alignof(ompi_win_control_t), shareable);
    if (!control)
        return ompi_fail(MPI_ERR_NO_MEM, "there is no memory for another window");
    ompi_win_control_init(win, control);
    offer->control = opal_heap_address_of(control, control_size);

    if (win->flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        win->allocated = opal_heap_allocate((size_t)win->bytes, offer->alignment, shareable);
        if (!win->allocated)
            return ompi_fail(MPI_ERR_NO_MEM, "size is %" PRIdPTR ", and so many bytes cannot be allocated: %s",
                             win->bytes, opal_last_error());
        win->base = win->allocated;
    }
    offer->memory = opal_heap_address_of(win->base, (size_t)win->bytes);
    return MPI_SUCCESS;
}

static int prepare(ompi_win_t *win, ompi_info_t *info, ompi_win_offer_t *offer)
{
    int rc = check_arguments(win, offer->disp_unit);
    if (rc == MPI_SUCCESS && win->flavor == MPI_WIN_FLAVOR_CREATE)
        win->is_on_device = ompi_is_on_device(ompi_bytes(win->base, (size_t)win->bytes));
    if (rc == MPI_SUCCESS)
        rc = read_hints(info, offer);
    if (rc == MPI_SUCCESS && win->flavor != MPI_WIN_FLAVOR_SHARED)
        rc = allocate_own_memory(win, offer);
    return rc;
}

/*
 * The words of step 2, of which the reduction takes the maxima. The members agree on a value if its maximum is the
 * complement of the maximum of its complement. A rank is counted from the end, so that the lowest wins and 0 is none.
 */
enum {
    FAILURE, /* The rank in the high half, and its error in the low half. */
    CONTEXT, /* From rank 0: the context id of the window's communicator. */
    RANK_WITH_MEMORY,
    NODE,
    NODE_COMPLEMENT,
    NETWORK,
    NETWORK_COMPLEMENT,
    MAY_NOT_MAP,
    HAS_PRIVATE_MEMORY,
    WORDS,
};

static bool has_private_memory(const ompi_win_t *win, const ompi_win_offer_t *offer)
{
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC || !opal_heap_is_shared(&offer->control))
        return true;
    return win->bytes > 0 && !opal_heap_is_shared(&offer->memory);
}

static int reduce_words(const ompi_win_t *win, const ompi_win_offer_t *offer, int error, ompi_comm_t *comm,
                        uint64_t words[WORDS])
{
    uint64_t rank_from_end = (uint64_t)(win->size - win->rank);
    words[FAILURE] = error != MPI_SUCCESS ? rank_from_end << 32 | (uint32_t)error : 0;
    words[CONTEXT] = win->rank == 0 ? ompi_context_issue(OMPI_ANY_VCI) : 0;
    words[RANK_WITH_MEMORY] = win->bytes > 0 ? rank_from_end : 0;
    words[NODE] = opal_self.node;
    words[NODE_COMPLEMENT] = ~words[NODE];
    words[NETWORK] = opal_rma_adapter_network();
    words[NETWORK_COMPLEMENT] = ~words[NETWORK];
    words[MAY_NOT_MAP] = !ompi_osc_may_map();
    words[HAS_PRIVATE_MEMORY] = has_private_memory(win, offer);
    return ompi_allreduce(MPI_IN_PLACE, words, WORDS, ompi_predefined_type(MPI_UINT64_T), ompi_predefined_op(MPI_MAX),
                          comm, NULL);
}

/* Windows are dealt to the VCIs as communicators are, so threads that use different ones seldom share a lock. */
static ompi_win_summary_t summarize(const uint64_t words[WORDS])
{
    ompi_win_summary_t summary = {.is_on_one_node = words[NODE] == ~words[NODE_COMPLEMENT]};
    summary.shares_memory = summary.is_on_one_node && !words[MAY_NOT_MAP];
    summary.is_all_mappable = summary.shares_memory && !words[HAS_PRIVATE_MEMORY];
    summary.has_one_network = words[NETWORK] != 0 && words[NETWORK] == ~words[NETWORK_COMPLEMENT];
    summary.vci = opal_rma_vci(ompi_context_vci(words[CONTEXT]) % OPAL_RMA_VCIS);
    return summary;
}

/* Step 3, on a rank that has had no error itself. */
static int assemble(ompi_win_t *win, const ompi_win_offer_t *offer, ompi_comm_t *comm, const uint64_t words[WORDS])
{
    if (words[FAILURE])
        return ompi_win_failed_elsewhere((int)(uint32_t)words[FAILURE], win->size - (int)(words[FAILURE] >> 32));
    if (words[RANK_WITH_MEMORY])
        win->first_rank_with_memory = win->size - (int)words[RANK_WITH_MEMORY];

    /* Until the window is made, revoking the parent also revokes the window's own communicator. */
    win->comm = ompi_comm_activate(ompi_comm_new(comm->group, NULL, false), words[CONTEXT]);
    ompi_ft_adopt(win->comm, comm, OMPI_FT_ALL_COLLECTIVE);

    ompi_win_summary_t summary = summarize(words);
    int rc = win->flavor == MPI_WIN_FLAVOR_SHARED ? ompi_win_share(win, offer, &summary)
                                                  : ompi_win_publish(win, offer, &summary);
    ompi_ft_disown(win->comm, rc);
    return rc;
}

static ompi_win_t *new_window(int flavor, void *base, MPI_Aint size, int64_t disp_unit, const ompi_comm_t *comm)
{
    ompi_win_t *win = ompi_object_new(sizeof *win, OMPI_KIND_NONE);
    win->rank = comm->rank;
    win->size = comm->size;
    win->members = opal_sparse_alloc((size_t)comm->size, sizeof *win->members);
    pthread_mutex_init(&win->members_mutex, NULL);
    win->posted = OMPI_WIN_NOT_POSTED;
    win->base = base;
    win->bytes = size;
    win->disp_unit = disp_unit > INT_MAX ? MPI_UNDEFINED : (int)disp_unit;
    win->flavor = flavor;
    win->model = MPI_WIN_UNIFIED;
    return win;
}

static int create(int flavor, void *base, MPI_Aint size, int64_t disp_unit, ompi_info_t *info, ompi_comm_t *comm,
                  ompi_win_t **made)
{
    int rc = ompi_comm_require(comm, false);
    if (rc != MPI_SUCCESS)
        return rc;
    ompi_win_t *win = new_window(flavor, base, size, disp_unit, comm);

    ompi_win_offer_t offer = {.disp_unit = disp_unit};
    int own_error = prepare(win, info, &offer);
    uint64_t words[WORDS];
    rc = reduce_words(win, &offer, own_error, comm, words);
    if (own_error != MPI_SUCCESS)
        rc = own_error;
    if (rc == MPI_SUCCESS)
        rc = assemble(win, &offer, comm, words);
    if (rc != MPI_SUCCESS) {
        ompi_win_release(win, rc);
        return rc;
    }

    ompi_win_set_info(win, info);
    ompi_set_kind(win, OMPI_KIND_WIN);
    ompi_win_show_locks(win, true);
    *made = win;
    return MPI_SUCCESS;
}

static int create_and_give_base(int flavor, MPI_Aint size, int64_t disp_unit, ompi_info_t *info, ompi_comm_t *comm,
                                void *baseptr, ompi_win_t **win)
{
    int rc = create(flavor, NULL, size, disp_unit, info, comm, win);
    if (rc == MPI_SUCCESS)
        memcpy(baseptr, &(*win)->base, sizeof(void *));
    return rc;
}

int ompi_win_create(void *base, MPI_Aint size, int64_t disp_unit, ompi_info_t *info, ompi_comm_t *comm,
                    ompi_win_t **win)
{
    return create(MPI_WIN_FLAVOR_CREATE, base, size, disp_unit, info, comm, win);
}

int ompi_win_create_dynamic(ompi_info_t *info, ompi_comm_t *comm, ompi_win_t **win)
{
    return create(MPI_WIN_FLAVOR_DYNAMIC, MPI_BOTTOM, 0, 1, info, comm, win);
}

int ompi_win_allocate(MPI_Aint size, int64_t disp_unit, ompi_info_t *info, ompi_comm_t *comm, void *baseptr,
                      ompi_win_t **win)
{
    return create_and_give_base(MPI_WIN_FLAVOR_ALLOCATE, size, disp_unit, info, comm, baseptr, win);
}

int ompi_win_allocate_shared(MPI_Aint size, int64_t disp_unit, ompi_info_t *info, ompi_comm_t *comm, void *baseptr,
                             ompi_win_t **win)
{
    return create_and_give_base(MPI_WIN_FLAVOR_SHARED, size, disp_unit, info, comm, baseptr, win);
}
