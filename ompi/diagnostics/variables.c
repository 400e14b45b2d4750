/*
 * The compiler's unwinder finds the frame that holds the address, and its registers. The debugging information of the
 * frame's function then says where its variables lie. That is slow to read, so it is kept for each place of a call.
 */
#include "ompi/diagnostics/variables.h"

#include "ompi/diagnostics/libdw.h"

#if OPAL_HAVE_LIBDW

#include "opal/util/map.h"
#include "orte/util/array.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <pthread.h>
#include <unwind.h>

enum {
    FRAMES_MAX = 32,
    DISTANCE_MAX = 64 << 20, /* An address that is further above the stack pointer is taken to be on the heap. */
    SHARED_BYTES_MIN = 32,   /* Even with no optimization, GCC lets a block's variables of this size share memory. */
};

/* The variables that are in scope at one call. Their addresses count from the frame's base. */
typedef struct {
    int base_register; /* by DWARF's numbers, or -1 if the base is the canonical frame address */
    ompi_variable_t *variables;
    int count;
} layout_t;

typedef struct {
    uintptr_t address;
    int frames_left;

    /* The last frame whose stack pointer is not above the address. */
    uintptr_t return_address;
    uintptr_t frame_address; /* It is the stack pointer of its caller, and 0 until that has been seen. */

    /* Only a second walk reads a register, since the unwinder faults on one that no frame has saved. */
    int wanted_register;
    uintptr_t register_value;
} search_t;

/* The unwinder is opened at first use, as the C library's backtrace() does, so that no other job loads it. */
static struct {
    __typeof__(_Unwind_Backtrace) *walk;
    __typeof__(_Unwind_GetCFA) *stack_pointer; /* It gives the canonical frame address of the frame's callee. */
    __typeof__(_Unwind_GetIP) *return_address;
    __typeof__(_Unwind_GetGR) *saved_register;
} unwinder;
static pthread_once_t unwinder_once = PTHREAD_ONCE_INIT;

static opal_map_t layouts; /* by return address; the lock of libdw guards it */

static void load_unwinder(void)
{
    void *library = dlopen("libgcc_s.so.1", RTLD_LAZY);
    if (!library)
        return;
    unwinder.walk = (__typeof__(unwinder.walk))dlsym(library, "_Unwind_Backtrace");
    unwinder.stack_pointer = (__typeof__(unwinder.stack_pointer))dlsym(library, "_Unwind_GetCFA");
    unwinder.return_address = (__typeof__(unwinder.return_address))dlsym(library, "_Unwind_GetIP");
    unwinder.saved_register = (__typeof__(unwinder.saved_register))dlsym(library, "_Unwind_GetGR");
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *context)
{
    search_t *search = context;
    uintptr_t stack_pointer = unwinder.stack_pointer(frame);
    if (stack_pointer > search->address) {
        search->frame_address = stack_pointer;
        return _URC_END_OF_STACK;
    }

    search->return_address = unwinder.return_address(frame);
    search->frames_left--;
    return search->frames_left ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static _Unwind_Reason_Code read_register(struct _Unwind_Context *frame, void *context)
{
    search_t *search = context;
    uintptr_t stack_pointer = unwinder.stack_pointer(frame);
    if (stack_pointer > search->address)
        return _URC_END_OF_STACK;

    /* In a recursion several frames match, and the last of them is the one. */
    if (unwinder.return_address(frame) == search->return_address) {
        bool is_stack_pointer = search->wanted_register == (int)__builtin_dwarf_sp_column();
        search->register_value =
            is_stack_pointer ? stack_pointer : unwinder.saved_register(frame, search->wanted_register);
    }
    return _URC_NO_REASON;
}

/* Returns NULL unless the attribute is an expression of one operation. */
static const Dwarf_Op *single_operation(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    if (ompi_dw.getlocation(ompi_dw.attr_integrate(entry, name, &attribute), &operations, &count) != 0)
        return NULL;
    return count == 1 ? operations : NULL;
}

/* Leaves out typedefs and qualifiers. The two entries may be the same. */
static bool find_type(Dwarf_Die *entry, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    return ompi_dw.formref_die(ompi_dw.attr_integrate(entry, DW_AT_type, &attribute), type) &&
           ompi_dw.peel_type(type, type) == 0;
}

static void describe_numbers(Dwarf_Die type, ompi_variable_t *variable)
{
    while (ompi_dw.tag(&type) == DW_TAG_array_type)
        if (!find_type(&type, &type))
            return;

    Dwarf_Attribute attribute;
    Dwarf_Word encoding;
    Dwarf_Word size;
    if (ompi_dw.tag(&type) != DW_TAG_base_type || !ompi_dw.diename(&type) || ompi_dw.aggregate_size(&type, &size) ||
        ompi_dw.formudata(ompi_dw.attr_integrate(&type, DW_AT_encoding, &attribute), &encoding))
        return;

    variable->number_name = opal_strdup(ompi_dw.diename(&type));
    variable->number_size = size;
    if (encoding == DW_ATE_signed)
        variable->number_class = OMPI_SIGNED;
    else if (encoding == DW_ATE_unsigned)
        variable->number_class = OMPI_UNSIGNED;
    else if (encoding == DW_ATE_float)
        variable->number_class = OMPI_FLOATING;
}

static void add_variable(layout_t *layout, Dwarf_Die *entry, bool may_share)
{
    const Dwarf_Op *location = single_operation(entry, DW_AT_location);
    const char *name = ompi_dw.diename(entry);
    Dwarf_Die type;
    Dwarf_Word size;
    if (!name || !location || location->atom != DW_OP_fbreg || !find_type(entry, &type) ||
        ompi_dw.aggregate_size(&type, &size) != 0 || (may_share && size >= SHARED_BYTES_MIN))
        return;

    layout->variables = orte_array_make_room(layout->variables, layout->count, sizeof(ompi_variable_t));
    ompi_variable_t *variable = &layout->variables[layout->count];
    *variable = (ompi_variable_t){.name = opal_strdup(name), .address = location->number, .size = size};
    describe_numbers(type, variable);
    layout->count++;
}

static void add_scope(layout_t *layout, Dwarf_Die *scope, Dwarf_Addr address, bool is_block)
{
    Dwarf_Die entry;
    for (int rc = ompi_dw.child(scope, &entry); rc == 0; rc = ompi_dw.siblingof(&entry, &entry)) {
        int tag = ompi_dw.tag(&entry);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
            add_variable(layout, &entry, is_block);
        else if (tag == DW_TAG_lexical_block && ompi_dw.haspc(&entry, address) > 0)
            add_scope(layout, &entry, address, true);
    }
}

static bool find_function(Dwarf_Die *scope, Dwarf_Addr address, Dwarf_Die *function)
{
    Dwarf_Die entry;
    for (int rc = ompi_dw.child(scope, &entry); rc == 0; rc = ompi_dw.siblingof(&entry, &entry)) {
        int tag = ompi_dw.tag(&entry);
        if (tag == DW_TAG_subprogram && ompi_dw.haspc(&entry, address) > 0) {
            *function = entry;
            return true;
        }
        if (tag == DW_TAG_namespace && find_function(&entry, address, function))
            return true;
    }
    return false;
}

/* GCC records its options. Clang describes a function's calls only if it has optimized it. */
static bool is_unoptimized(Dwarf_Die *unit, Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *producer = ompi_dw.formstring(ompi_dw.attr_integrate(unit, DW_AT_producer, &attribute));
    if (producer && strstr(producer, "clang version"))
        return !ompi_dw.attr_integrate(function, DW_AT_call_all_calls, &attribute) &&
               !ompi_dw.attr_integrate(function, DW_AT_GNU_all_call_sites, &attribute);
    if (!producer || strstr(producer, "GNU C") != producer || !strstr(producer, " -g"))
        return false;

    const char *level = " -O0";
    for (const char *option = strstr(producer, " -O"); option; option = strstr(option + 1, " -O"))
        level = option;
    return level[strlen(" -O")] == '0';
}

/* The layout is empty if the function's variables are not known. The caller holds the lock of libdw. */
static layout_t *read_layout(uintptr_t address)
{
    layout_t *layout = opal_alloc(1, sizeof *layout);
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = ompi_dw_find_unit(address, &bias);
    Dwarf_Die function;
    if (!unit || !find_function(unit, address - bias, &function) || !is_unoptimized(unit, &function))
        return layout;

    const Dwarf_Op *base = single_operation(&function, DW_AT_frame_base);
    bool is_register = base && base->atom >= DW_OP_reg0 && base->atom <= DW_OP_reg31;
    if (is_register || (base && base->atom == DW_OP_call_frame_cfa)) {
        layout->base_register = is_register ? base->atom - DW_OP_reg0 : -1;
        add_scope(layout, &function, address - bias, false);
    }
    return layout;
}

/* Returns NULL if libdw is missing. A layout never changes, and is never freed. */
static const layout_t *layout_at(uintptr_t return_address)
{
    bool has_libdw = ompi_dw_lock();
    layout_t *layout = opal_map_get(&layouts, return_address);
    if (!layout && has_libdw) {
        layout = read_layout(return_address - 1); /* The return address itself may be in the next scope. */
        opal_map_put(&layouts, return_address, layout);
    }
    ompi_dw_unlock();
    return layout;
}

bool ompi_find_variable(const void *address, ompi_variable_t *variable)
{
    search_t search = {.address = (uintptr_t)address, .frames_left = FRAMES_MAX};
    if (search.address - (uintptr_t)__builtin_frame_address(0) > DISTANCE_MAX)
        return false;

    pthread_once(&unwinder_once, load_unwinder);
    if (!unwinder.walk)
        return false;

    unwinder.walk(visit_frame, &search);
    const layout_t *layout = search.frame_address && search.return_address ? layout_at(search.return_address) : NULL;
    if (!layout || !layout->count)
        return false;

    uintptr_t base = search.frame_address;
    if (layout->base_register >= 0) {
        search.wanted_register = layout->base_register;
        unwinder.walk(read_register, &search);
        base = search.register_value;
    }

    for (int i = 0; i < layout->count; i++) {
        *variable = layout->variables[i];
        variable->address += base;
        if (search.address - variable->address < variable->size)
            return true;
    }
    return false;
}

static _Unwind_Reason_Code find_return_address(struct _Unwind_Context *frame, void *context)
{
    search_t *search = context;
    if (unwinder.return_address(frame) != search->return_address)
        return _URC_NO_REASON;
    search->address = unwinder.stack_pointer(frame);
    return _URC_END_OF_STACK;
}

uintptr_t ompi_stack_pointer_at(uintptr_t return_address)
{
    search_t search = {.return_address = return_address};
    pthread_once(&unwinder_once, load_unwinder);
    if (unwinder.walk)
        unwinder.walk(find_return_address, &search);
    return search.address;
}

#else

uintptr_t ompi_stack_pointer_at(uintptr_t return_address OPAL_UNUSED)
{
    return 0;
}

bool ompi_find_variable(const void *address OPAL_UNUSED, ompi_variable_t *variable OPAL_UNUSED)
{
    return false;
}

#endif
