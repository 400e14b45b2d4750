/*
 * With an audit module, glibc sizes the static thread-local storage before it has seen the program's libraries. One
 * that needs much of it (jemalloc, the thread and leak sanitizers) would then fail to load. So we count as they are
 * mapped, and if they will not fit, start the program again with more room. None of its code has run by then.
 */
#include "ompi/bindings/abi/loader/loader.h"

#define TUNABLES "GLIBC_TUNABLES="
#define ROOM_TUNABLE "glibc.rtld.optional_static_tls="

enum {
    DEFAULT_ROOM = 512,
    ROOM_BESIDES = 512, /* of what glibc reserves for other name spaces */
    HEADROOM = 4096,    /* for the libraries still to come */
};

static char **arguments, **environment;
static bool started;
static size_t needed;

__attribute__((constructor)) static void remember_command(int argc, char **argv, char **envp)
{
    (void)argc;
    arguments = argv;
    environment = envp;
}

static size_t static_tls_of(const struct link_map *library)
{
    /* The headers are at the load address, unless the library was linked for a fixed one. */
    if (!*library->l_name || !library->l_addr || !(dynamic_entry(library, DT_FLAGS) & DF_STATIC_TLS))
        return 0;
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)library->l_addr;
    const ElfW(Phdr) *segments = (const ElfW(Phdr) *)(library->l_addr + header->e_phoff);
    for (size_t i = 0; i < header->e_phnum; i++)
        if (segments[i].p_type == PT_TLS)
            return segments[i].p_memsz + segments[i].p_align;
    return 0;
}

/* The last setting counts. */
static size_t room_in(const char *tunables)
{
    size_t room = DEFAULT_ROOM;
    for (; *tunables; tunables++) {
        const char *digit = after(tunables, ROOM_TUNABLE);
        for (room = digit ? 0 : room; digit && *digit >= '0' && *digit <= '9'; digit++)
            room = 10 * room + (size_t)(*digit - '0');
    }
    return room;
}

/* The auxiliary vector follows the environment. With no base, the loader itself is the program. */
static bool has_interpreter(char **after_environment)
{
    for (const ElfW(auxv_t) *entry = (const void *)after_environment; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_BASE)
            return entry->a_un.a_val;
    return false;
}

/* If this returns, the loader goes on, and says so itself if the room does not suffice. */
static void restart_if_short(void)
{
    const char *tunables = "";
    size_t count = 0, kept = 0;
    for (; environment[count]; count++)
        tunables = after(environment[count], TUNABLES) ? after(environment[count], TUNABLES) : tunables;
    if (needed <= room_in(tunables) + ROOM_BESIDES || !has_interpreter(&environment[count + 1]))
        return;

    char setting[PATH_MAX], program[PATH_MAX], digits[24], *first = &digits[sizeof digits - 1];
    *first = '\0';
    for (size_t room = needed + HEADROOM; room; room /= 10)
        *--first = (char)('0' + room % 10);
    char *end = put(setting, put(setting, setting, TUNABLES), tunables);
    put(setting, put(setting, put(setting, end, *tunables ? ":" : ""), ROOM_TUNABLE), first);
    long length = call_system(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/exe", (long)program, sizeof program - 1);
    if (length <= 0 || room_in(setting) < needed)
        return;
    program[length] = '\0';

    char *roomier[count + 2];
    for (size_t i = 0; i < count; i++)
        if (!after(environment[i], TUNABLES))
            roomier[kept++] = environment[i];
    roomier[kept++] = setting;
    roomier[kept] = NULL;
    call_system(SYS_execve, (long)program, (long)arguments, (long)roomier, 0);
}

/* Asks to see no symbols, so calls between libraries cost what they did. */
EXPORTED unsigned la_objopen(struct link_map *library, Lmid_t space, uintptr_t *cookie)
{
    (void)cookie;
    size_t size = started || space != LM_ID_BASE || !environment ? 0 : static_tls_of(library);
    needed += size;
    if (size && needed > DEFAULT_ROOM + ROOM_BESIDES)
        restart_if_short();
    return 0;
}

EXPORTED void la_activity(uintptr_t *cookie, unsigned flag)
{
    (void)cookie;
    started |= flag == LA_ACT_CONSISTENT;
}
