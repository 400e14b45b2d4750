/* The shared file pointer is one word of rank 0's, which the others map or reach as remote memory. */
#include "ompi/file/file.h"

#include "ompi/ft/ft.h"
#include "opal/rma/rma.h"

typedef struct ompi_shared_pointer {
    _Atomic int64_t *mapped, own;
    ompi_file_area_t area;
    opal_rma_region_t region;
    opal_rma_target_t target;
} pointer_t;

int ompi_shared_pointer_create(ompi_file_t *file, int64_t position)
{
    ompi_comm_t *comm = file->comm;
    pointer_t *pointer = file->shared_pointer = opal_alloc(1, sizeof *pointer);
    if (comm->size > 1 && ompi_file_share(file, &pointer->area, sizeof *pointer->mapped))
        pointer->mapped = (void *)pointer->area.base;
    else if (comm->rank == 0)
        pointer->mapped = &pointer->own;
    if (comm->rank == 0)
        *pointer->mapped = position;
    if (comm->size > 1 && !pointer->area.base && comm->rank == 0) {
        pointer->region = (opal_rma_region_t){(char *)&pointer->own, sizeof pointer->own, .sparse = true};
        opal_rma_expose(&pointer->region);
    }
    pointer->target = (opal_rma_target_t){.name = ompi_peer_name(comm, 0), .key = pointer->region.key};
    return ompi_bcast(&pointer->target.key, sizeof(opal_rma_key_t), ompi_predefined_type(MPI_BYTE), 0, comm, NULL);
}

void ompi_shared_pointer_destroy(ompi_file_t *file)
{
    pointer_t *pointer = file->shared_pointer;
    /* After a death the others may not have closed the file, so the word stays. */
    if (!pointer || (pointer->region.base && ompi_ft_is_troubled(file->comm)))
        return;
    if (pointer->region.base)
        opal_rma_withdraw(&pointer->region);
    ompi_file_unshare(&pointer->area);
    free(pointer);
}

int ompi_shared_pointer_add(ompi_file_t *file, int64_t bytes, int64_t *before)
{
    pointer_t *pointer = file->shared_pointer;
    if (pointer->mapped) {
        *before = atomic_fetch_add(pointer->mapped, bytes);
        return MPI_SUCCESS;
    }
    opal_rma_verb_t add = {OPAL_OP_SUM, OPAL_I64, sizeof bytes, .fetches = true};
    return opal_rma_update(&pointer->target, 0, add, &bytes, before, true) ? ompi_failure_class : MPI_SUCCESS;
}

void ompi_shared_pointer_set(ompi_file_t *file, int64_t position)
{
    *file->shared_pointer->mapped = position;
}
