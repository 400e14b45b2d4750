/* The datatypes that the standard dropped, and that Fortran and the other ABIs keep: markers and complex pairs. */
#include "ompi/datatype/builder.h"

#include "opal/util/text.h"

/* The standard ABI leaves these free. config/generator/foreign.py gives the bindings the same numbers. */
enum { HANDLE_LB = 0x3f0, HANDLE_UB, HANDLE_2COMPLEX, HANDLE_2DOUBLE_COMPLEX };

static void predefine(uintptr_t handle, const char *name, int count, MPI_Datatype element)
{
    ompi_datatype_t *type;
    ompi_type_contiguous(count, ompi_predefined_type(element), &type, false);
    type->committed = type->permanent = true;
    type->recipe.combiner = MPI_COMBINER_NAMED;
    type->recipe.integer_count = type->recipe.type_count = 0;
    opal_copy_string(type->name, sizeof type->name, name);
    ompi_object_unregister(type);
    ompi_object_predefine(type, OMPI_KIND_TYPE, (void *)handle);
}

void ompi_removed_types_predefine(void)
{
    predefine(HANDLE_LB, "MPI_LB", 0, MPI_BYTE);
    predefine(HANDLE_UB, "MPI_UB", 0, MPI_BYTE);
    predefine(HANDLE_2COMPLEX, "MPI_2COMPLEX", 2, MPI_COMPLEX);
    predefine(HANDLE_2DOUBLE_COMPLEX, "MPI_2DOUBLE_COMPLEX", 2, MPI_DOUBLE_COMPLEX);
}

/* To the constructor the markers were empty types. The outermost of each kind is a bound, whatever the data spans. */
void ompi_apply_markers(ompi_datatype_t *type)
{
    const ompi_recipe_t *recipe = &type->recipe;
    ompi_shape_t *shape = &type->shape;
    bool has_lb = shape->resized, has_ub = shape->resized;
    for (int64_t i = 0; i < type->part_count; i++) {
        uintptr_t part = type->parts[i].count ? ompi_handle_of(type->parts[i].type) : 0;
        int64_t at = recipe->large_count ? recipe->larges[1 + type->part_count + i] : recipe->addresses[i];
        if (part == HANDLE_LB) {
            shape->lb = has_lb ? OPAL_MIN(shape->lb, at) : at;
            has_lb = true;
        } else if (part == HANDLE_UB) {
            shape->ub = has_ub ? OPAL_MAX(shape->ub, at) : at;
            has_ub = true;
        }
    }
    if (!shape->size && has_lb != has_ub)
        shape->lb = shape->ub = has_lb ? shape->lb : shape->ub;
    shape->resized = has_lb || has_ub;
    type->dense &= !shape->size || ompi_extent(type) == shape->size;
}
