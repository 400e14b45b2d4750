/* Checks that the memory of a buffer exists and, if it is a local variable, has the size and type that the call says.
 */
#include "ompi/diagnostics/checker.h"

#include "ompi/diagnostics/report.h"
#include "ompi/diagnostics/signature.h"
#include "ompi/diagnostics/variables.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/* An asynchronous msync does nothing but fail on a gap in the address space. */
bool ompi_is_mapped(uintptr_t start, size_t length)
{
    uintptr_t in_page = start % (uintptr_t)getpagesize();
    return msync((void *)(start - in_page), length + in_page, MS_ASYNC) == 0 || errno != ENOMEM;
}

/* Where a type has gaps, only the ends of its first and last item are looked at. */
static bool has_memory(ompi_data_t data)
{
    const ompi_typemap_t *map = &data.type->map;
    uintptr_t first = (uintptr_t)data.buffer + (uintptr_t)map->true_lb;
    if (data.type->dense)
        return ompi_data_size(data) <= (size_t)getpagesize() || ompi_is_mapped(first, ompi_data_size(data));

    uintptr_t to_last_item = (uintptr_t)(data.count - 1) * (uintptr_t)ompi_extent(data.type);
    uintptr_t last = (uintptr_t)data.buffer + to_last_item + (uintptr_t)map->true_ub - 1;
    return ompi_is_mapped(first, 1) && ompi_is_mapped(last, 1);
}

/* Types of one byte serve as raw memory, so they count as no numbers. */
static ompi_number_class_t number_class_of(const ompi_datatype_t *type)
{
    if (!type || type->map.size == 1)
        return OMPI_NOT_A_NUMBER;
    if (type->family == OMPI_FAMILY_INTEGER)
        return type->number >= OPAL_U8 && type->number <= OPAL_U128 ? OMPI_UNSIGNED : OMPI_SIGNED;
    return type->family == OMPI_FAMILY_REAL ? OMPI_FLOATING : OMPI_NOT_A_NUMBER;
}

/* A type with gaps or a displacement may rightly reach from one variable to another, so it is not compared. */
static bool is_within_one_variable(const ompi_operand_t *operand)
{
    return operand->data.type->dense && operand->data.type->map.true_lb == 0;
}

static bool fits_size(const ompi_operation_t *operation, const ompi_operand_t *operand, const ompi_variable_t *variable)
{
    size_t offset = (uintptr_t)operand->data.buffer - variable->address;
    if (offset <= variable->size && ompi_data_size(operand->data) <= variable->size - offset)
        return true;

    ompi_report_diagnostic(
        OMPI_SEVERITY_MISTAKE, operation->location,
        "a buffer is too small: %s at %s needs %zu bytes from byte %td of the variable %s, which has %zu",
        operation->name, ompi_source_location_text(operation->location), ompi_data_size(operand->data),
        (ptrdiff_t)offset, variable->name, variable->size);
    return false;
}

static void compare_type(const ompi_operation_t *operation, const ompi_datatype_t *type,
                         const ompi_variable_t *variable)
{
    ompi_number_class_t number_class = number_class_of(type->base);
    if (number_class == OMPI_NOT_A_NUMBER || variable->number_class == OMPI_NOT_A_NUMBER)
        return;

    if (number_class != variable->number_class || (size_t)type->base->map.size != variable->number_size)
        ompi_report_diagnostic(OMPI_SEVERITY_MISTAKE, operation->location,
                               "a buffer has the wrong type: %s at %s takes the variable %s as %s, but it holds %s",
                               operation->name, ompi_source_location_text(operation->location), variable->name,
                               ompi_type_label(type), variable->number_name);
}

bool ompi_check_memory(const ompi_operation_t *operation)
{
    /* The blocks of one buffer argument follow each other, so one search serves them all. */
    const void *argument = NULL;
    ompi_variable_t variable;
    bool is_variable = false;

    for (int i = 0; i < operation->operand_count; i++) {
        const ompi_operand_t *operand = &operation->operands[i];
        if (!operand->is_on_host || !ompi_data_size(operand->data))
            continue;

        if (operand->argument != argument) {
            argument = operand->argument;
            is_variable = ompi_find_variable(argument, &variable);
        }
        if (is_variable && is_within_one_variable(operand)) {
            compare_type(operation, operand->data.type, &variable);
            if (!fits_size(operation, operand, &variable))
                return true;
        } else if (!has_memory(operand->data)) {
            ompi_report_diagnostic(OMPI_SEVERITY_MISTAKE, operation->location,
                                   "a buffer lies outside the program's memory: that of %s at %s; check its address, "
                                   "count and datatype",
                                   operation->name, ompi_source_location_text(operation->location));
            return true;
        }
    }
    return false;
}
