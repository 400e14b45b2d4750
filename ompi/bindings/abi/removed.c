/* What MPI-3 removed and the other ABIs kept: MPI_LB, MPI_UB and the questions about them, and the complex pairs. */
#include "ompi/bindings/abi/adapter.h"

#include "opal/util/text.h"

static void predefine(uintptr_t handle, const char *name, int count, MPI_Datatype element)
{
    ompi_datatype_t *type;
    if (ompi_find(handle, OMPI_KIND_TYPE)) /* by the other adapter */
        return;
    ompi_type_contiguous(count, ompi_predefined_type(element), &type, false);
    type->committed = type->permanent = true;
    type->recipe.combiner = MPI_COMBINER_NAMED;
    type->recipe.integer_count = type->recipe.type_count = 0;
    opal_copy_string(type->name, sizeof type->name, name);
    ompi_object_unregister(type);
    ompi_object_predefine(type, OMPI_KIND_TYPE, (void *)handle);
}

__attribute__((constructor)) static void predefine_all(void)
{
    predefine(ABI_OWN_MPI_LB, "MPI_LB", 0, MPI_BYTE);
    predefine(ABI_OWN_MPI_UB, "MPI_UB", 0, MPI_BYTE);
    predefine(ABI_OWN_MPI_2COMPLEX, "MPI_2COMPLEX", 2, MPI_COMPLEX);
    predefine(ABI_OWN_MPI_2DOUBLE_COMPLEX, "MPI_2DOUBLE_COMPLEX", 2, MPI_DOUBLE_COMPLEX);
}

/* To the constructor the markers were empty types. The outermost of each kind is a bound, whatever the data spans. */
void abi_apply_markers(MPI_Datatype structure)
{
    ompi_datatype_t *type = ompi_find((uintptr_t)structure, OMPI_KIND_TYPE);
    const ompi_recipe_t *recipe = &type->recipe;
    ompi_shape_t *shape = &type->shape;
    bool has_lb = shape->resized, has_ub = shape->resized;
    for (int64_t i = 0; i < type->part_count; i++) {
        uintptr_t part = type->parts[i].count ? ompi_handle_of(type->parts[i].type) : 0;
        int64_t at = recipe->large_count ? recipe->larges[1 + type->part_count + i] : recipe->addresses[i];
        if (part == ABI_OWN_MPI_LB) {
            shape->lb = has_lb ? OPAL_MIN(shape->lb, at) : at;
            has_lb = true;
        } else if (part == ABI_OWN_MPI_UB) {
            shape->ub = has_ub ? OPAL_MAX(shape->ub, at) : at;
            has_ub = true;
        }
    }
    if (!shape->size && has_lb != has_ub)
        shape->lb = shape->ub = has_lb ? shape->lb : shape->ub;
    shape->resized = has_lb || has_ub;
    type->dense &= !shape->size || ompi_extent(type) == shape->size;
}

int abi_type_extent(ompi_datatype_t *datatype, MPI_Aint *extent)
{
    *extent = ompi_extent(datatype);
    return MPI_SUCCESS;
}

int abi_type_lb(ompi_datatype_t *datatype, MPI_Aint *displacement)
{
    *displacement = datatype->shape.lb;
    return MPI_SUCCESS;
}

int abi_type_ub(ompi_datatype_t *datatype, MPI_Aint *displacement)
{
    *displacement = datatype->shape.ub;
    return MPI_SUCCESS;
}
