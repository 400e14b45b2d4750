/* Opens and closes the buffers of a call, and describes sections by datatypes. */
#include "ompi/bindings/fortran/f08/section.h"

#include "ompi/datatype/datatype.h"

#include <inttypes.h>

void *ompi_f_first_element(ompi_f_array_t array)
{
    ompi_f_section_t section;
    ompi_f_read_array(array, &section);
    return ompi_f_buffer(section.base);
}

static void init_section(ompi_f_section_t *section, ompi_f_array_t array, ompi_f_use_t use)
{
    ompi_f_read_array(array, section);
    section->use = use;
    section->copy = NULL;
    section->original = NULL;
    section->owns_datatype = false;
    section->error = MPI_SUCCESS;
}

static void *open_copy(ompi_f_section_t *section)
{
    if (section->use == OMPI_F_LASTING)
        section->error = ompi_fail(MPI_ERR_BUFFER, "the buffer is an array section with gaps, which this call cannot "
                                                   "take with this datatype; pass a contiguous array");
    else
        section->error = ompi_f_make_copy(section);
    return section->copy;
}

void *ompi_f_open(ompi_f_section_t *section, ompi_f_array_t array, ompi_f_use_t use)
{
    init_section(section, array, use);
    return section->rank > 0 ? open_copy(section) : ompi_f_buffer(section->base);
}

/*
 * Returns a committed datatype for the first `count` items of the section. An item is one element of the call's
 * datatype.
 *
 * At level 0 the unit is an item, at level 1 a block, at level 2 a row of blocks, and so on. The first `count` items
 * are some whole units of the top level, then some of the level below, and so on down. Each of those parts is one
 * vector.
 */
static c_handle_t type_of_first_items(const ompi_f_section_t *section, int64_t count, c_handle_t item,
                                      int64_t item_size)
{
    enum { LEVELS_MAX = OMPI_F_RANK_MAX + 1 };
    struct {
        c_handle_t unit;
        int64_t items;  /* in a unit */
        int64_t stride; /* between units */
        int64_t extent; /* how many units make one of the next level */
    } levels[LEVELS_MAX] = {{item, 1, item_size, section->block_bytes / item_size}};

    for (int i = 1; i <= section->rank; i++) {
        c_Type_create_hvector_c(levels[i - 1].extent, 1, levels[i - 1].stride, levels[i - 1].unit, &levels[i].unit);
        levels[i].items = levels[i - 1].items * levels[i - 1].extent;
        levels[i].stride = section->dimensions[i - 1].stride;
        levels[i].extent = section->dimensions[i - 1].extent;
    }

    c_handle_t parts[LEVELS_MAX] = {0};
    MPI_Count displacements[LEVELS_MAX] = {0};
    MPI_Count block_lengths[LEVELS_MAX] = {0};
    int part_count = 0;
    MPI_Count displacement = 0;
    for (int i = section->rank; i >= 0; i--) {
        int64_t units = count / levels[i].items;
        if (units == 0)
            continue;

        c_Type_create_hvector_c(units, 1, levels[i].stride, levels[i].unit, &parts[part_count]);
        displacements[part_count] = displacement;
        block_lengths[part_count] = 1;
        part_count++;
        displacement += units * levels[i].stride;
        count -= units * levels[i].items;
    }

    c_handle_t result = 0;
    c_Type_create_struct_c(part_count, block_lengths, displacements, parts, &result);
    c_Type_commit(&result);

    for (int i = 0; i < part_count; i++)
        c_Type_free(&parts[i]);
    for (int i = 1; i <= section->rank; i++)
        c_Type_free(&levels[i].unit);
    return result;
}

static void *open_with_gaps(ompi_f_section_t *section)
{
    const ompi_datatype_t *type = ompi_find((uintptr_t)TO_NATIVE(OMPI_KIND_TYPE, section->datatype), OMPI_KIND_TYPE);
    if (!type || !type->committed || section->count <= 0 || type->map.size == 0)
        return section->base; /* Either nothing moves, or the C binding reports the bad argument. */

    c_handle_t item = F2C(Type, section->datatype);
    MPI_Count size = type->map.size;
    MPI_Count lb, extent, true_lb, true_extent;
    c_Type_get_extent_c(item, &lb, &extent);
    c_Type_get_true_extent_c(item, &true_lb, &true_extent);

    MPI_Count last_item_offset;
    if (true_lb < 0 || __builtin_mul_overflow(section->count - 1, extent, &last_item_offset) ||
        last_item_offset > section->bytes - true_lb - true_extent) {
        section->error = ompi_fail(MPI_ERR_COUNT,
                                   "%" PRId64 " items of the datatype do not lie within the array "
                                   "section, which has %" PRId64 " bytes",
                                   section->count, section->bytes);
        return NULL;
    }

    /* A datatype can describe the section only if no item has a gap of its own, or straddles one of the section's. */
    bool item_is_contiguous = true_lb == 0 && extent == size && true_extent == size;
    if (!item_is_contiguous || section->block_bytes % size != 0)
        return open_copy(section);

    section->datatype = C2F(Type, type_of_first_items(section, section->count, item, size));
    section->count = 1;
    section->owns_datatype = true;
    return section->base;
}

void *ompi_f_open_typed(ompi_f_section_t *section, ompi_f_array_t array, ompi_f_use_t use, int64_t count, int datatype)
{
    init_section(section, array, use);
    section->count = count;
    section->datatype = datatype;
    return section->rank > 0 ? open_with_gaps(section) : ompi_f_buffer(section->base);
}

static void *find_error_owner(ompi_kind_t kind, int handle)
{
    return kind == OMPI_KIND_NONE ? NULL : ompi_find((uintptr_t)TO_NATIVE(kind, handle), kind);
}

/* If several have failed, the thread's description is that of the last. */
int ompi_f_check_sections(const ompi_f_section_t *sections, int count, ompi_kind_t kind, int owner, const char *call)
{
    for (int i = count - 1; i >= 0; i--)
        if (sections[i].error != MPI_SUCCESS)
            return ompi_f_outcome(find_error_owner(kind, owner), sections[i].error, call);
    return MPI_SUCCESS;
}

bool ompi_f_close(ompi_f_section_t *sections, int count, c_handle_t request)
{
    bool copied = false;
    for (int i = 0; i < count; i++) {
        if (sections[i].copy)
            copied = true;
        if (sections[i].owns_datatype)
            c_Type_free(&(c_handle_t){F2C(Type, sections[i].datatype)});
    }
    if (!copied)
        return true;

    int native_request = request ? TO_NATIVE(OMPI_KIND_REQUEST, C2F(Request, request)) : 0;
    sections[0].error = ompi_f_finish_copies(sections, count, native_request);
    return sections[0].error == MPI_SUCCESS;
}
