/*
 * libdw follows the call frame information from the two registers that the kernel shows. That stops at the first
 * function that needs the frame pointer, as all do without optimization, unless an inner one has saved it. The frame
 * pointer is then searched for: it points at the caller's frame pointer, and the return address follows that.
 */
#include "ompi/diagnostics/unwind.h"

#include "ompi/diagnostics/libdw.h"

#if OPAL_HAVE_LIBDW && defined(__x86_64__)

#include <unistd.h>

enum { FRAME_POINTER = 6, STACK_POINTER = 7 }; /* DWARF's numbers */
enum { DIRECT_CALL = 0xe8, DIRECT_CALL_BYTES = 5 };

/* libdw's lock guards it. */
static struct {
    const ompi_stack_copy_t *copy;
    Dwarf_Word frame_pointer; /* 0 if it is unknown */
    int frame_count;
} subject;

static pid_t next_thread(Dwfl *session OPAL_UNUSED, void *unused OPAL_UNUSED, void **thread)
{
    bool is_first = !*thread;
    *thread = &subject;
    return is_first ? 1 : 0;
}

static bool is_in_copy(uintptr_t address)
{
    return (address - subject.copy->stack_pointer) / sizeof(uintptr_t) < subject.copy->count;
}

static bool read_word(Dwfl *session OPAL_UNUSED, Dwarf_Addr address, Dwarf_Word *word, void *unused OPAL_UNUSED)
{
    if (!is_in_copy(address))
        return false;
    *word = subject.copy->words[(address - subject.copy->stack_pointer) / sizeof(uintptr_t)];
    return true;
}

static bool set_registers(Dwfl_Thread *thread, void *unused OPAL_UNUSED)
{
    ompi_dw.thread_state_register_pc(thread, subject.copy->program_counter);
    if (subject.frame_pointer)
        ompi_dw.thread_state_registers(thread, FRAME_POINTER, 1, &subject.frame_pointer);
    return ompi_dw.thread_state_registers(thread, STACK_POINTER, 1, &(Dwarf_Word){subject.copy->stack_pointer});
}

static int add_frame(Dwfl_Frame *frame, void *context)
{
    ompi_stack_t *stack = context;
    Dwarf_Addr address;
    if (!ompi_dw.frame_pc(frame, &address, NULL) || !ompi_dw.addrmodule(ompi_dw.session, address))
        return DWARF_CB_ABORT;

    stack->frames[subject.frame_count] = (void *)address;
    subject.frame_count++;
    return subject.frame_count < OMPI_STACK_FRAMES_MAX ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static void follow_frames(uintptr_t frame_pointer, ompi_stack_t *stack)
{
    subject.frame_pointer = frame_pointer;
    subject.frame_count = 0;
    *stack = (ompi_stack_t){0};
    ompi_dw.getthread_frames(ompi_dw.session, 1, add_frame, stack);
}

/* Where the function around the address begins, or 0 if the address is in none that has a symbol. */
static uintptr_t function_at(uintptr_t address)
{
    Dwfl_Module *module = ompi_dw.addrmodule(ompi_dw.session, address);
    GElf_Off offset;
    GElf_Sym symbol;
    if (!module || !ompi_dw.module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL))
        return 0;
    return GELF_ST_TYPE(symbol.st_info) == STT_FUNC && offset < symbol.st_size ? address - offset : 0;
}

static bool follows_call_of(uintptr_t return_address, uintptr_t function)
{
    uintptr_t call = return_address - DIRECT_CALL_BYTES;
    if (!function_at(call) || *(const unsigned char *)call != DIRECT_CALL)
        return false;

    int32_t distance;
    memcpy(&distance, (const char *)call + 1, sizeof distance);
    return return_address + (uintptr_t)(intptr_t)distance == function;
}

/*
 * Returns the frame pointer of the function that begins at that address, or 0. Unset variables may hold the frames of
 * earlier calls, so the return address must follow a call of that very function. With 0 for a function, any will do.
 */
static uintptr_t find_frame_pointer(uintptr_t function)
{
    const ompi_stack_copy_t *copy = subject.copy;
    for (size_t i = 0; i + 1 < copy->count; i++) {
        uintptr_t address = copy->stack_pointer + i * sizeof(uintptr_t);
        uintptr_t return_address = copy->words[i + 1];
        if (function ? follows_call_of(return_address, function)
                     : copy->words[i] > address && is_in_copy(copy->words[i]) && function_at(return_address))
            return address;
    }
    return 0;
}

static void unwind(ompi_stack_t *stack)
{
    follow_frames(0, stack);
    if (!subject.frame_count)
        return;

    /*
     * Some systems compile the C library with frame pointers. Its frames are small, and seldom called directly, and
     * without them there would be nothing to show. So there the first plausible frame is taken.
     */
    uintptr_t last = (uintptr_t)stack->frames[subject.frame_count - 1] - 1;
    uintptr_t function = function_at(last);
    bool has_left_first_file = false;
    for (int i = 1; i < subject.frame_count; i++)
        has_left_first_file |= ompi_dw.addrmodule(ompi_dw.session, (uintptr_t)stack->frames[i]) !=
                               ompi_dw.addrmodule(ompi_dw.session, (uintptr_t)stack->frames[0]);
    if (has_left_first_file && !function)
        return;

    uintptr_t frame_pointer = find_frame_pointer(has_left_first_file ? function : 0);
    if (frame_pointer)
        follow_frames(frame_pointer, stack);
}

void ompi_unwind(const ompi_stack_copy_t *copy, ompi_stack_t *stack)
{
    static const Dwfl_Thread_Callbacks callbacks = {
        .next_thread = next_thread, .memory_read = read_word, .set_initial_registers = set_registers};
    static bool is_attached;
    *stack = (ompi_stack_t){.frames = {(void *)copy->program_counter}};

    if (ompi_dw_lock()) {
        ompi_dw_list_modules();
        if (!is_attached)
            is_attached = ompi_dw.attach_state(ompi_dw.session, NULL, getpid(), &callbacks, NULL);
        subject.copy = copy;
        if (is_attached)
            unwind(stack);
    }
    ompi_dw_unlock();
}

#else

void ompi_unwind(const ompi_stack_copy_t *copy, ompi_stack_t *stack)
{
    *stack = (ompi_stack_t){.frames = {(void *)copy->program_counter}};
}

#endif
