#include "ompi/diagnostics/debug_info.h"

#include "ompi/diagnostics/libdw.h"

#if OPAL_HAVE_LIBDW

/* Returns NULL if none is found. */
static Dwfl_Module *find_module(uintptr_t address)
{
    if (!ompi_dw.addrmodule(ompi_dw.session, address))
        ompi_dw_list_modules();
    return ompi_dw.addrmodule(ompi_dw.session, address);
}

static char *find_function(uintptr_t address)
{
    Dwfl_Module *module = find_module(address);

    /* A stripped file has no local symbol but the null one. Searching the others again would take a millisecond. */
    if (!module || ompi_dw.module_getsymtab_first_global(module) <= 1)
        return NULL;

    GElf_Off offset;
    GElf_Sym symbol;
    const char *name = ompi_dw.module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL);
    if (!name)
        return NULL;

    /* A suffix such as .part.0 or @GLIBC_2.34 comes from the compiler or the linker. */
    return opal_format("%.*s", (int)strcspn(name, ".@"), name);
}

Dwarf_Die *ompi_dw_find_unit(uintptr_t address, Dwarf_Addr *bias)
{
    Dwfl_Module *module = find_module(address);
    if (!module)
        return NULL;

    Dwarf_Die *unit = ompi_dw.module_addrdie(module, address, bias);
    if (unit && ompi_dw.haspc(unit, address - *bias) > 0)
        return unit;

    /* Clang writes no index of addresses, so its units must be searched. */
    unit = ompi_dw.module_nextcu(module, NULL, bias);
    while (unit && ompi_dw.haspc(unit, address - *bias) <= 0)
        unit = ompi_dw.module_nextcu(module, unit, bias);
    return unit;
}

static char *find_line(uintptr_t address)
{
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = ompi_dw_find_unit(address, &bias);
    Dwarf_Line *line = unit ? ompi_dw.getsrc_die(unit, address - bias) : NULL;
    int number = 0;
    if (!line || ompi_dw.lineno(line, &number) != 0 || !number)
        return NULL;

    const char *path = ompi_dw.linesrc(line, NULL, NULL);
    if (!path)
        return NULL;
    const char *slash = strrchr(path, '/');
    return opal_format("%s:%d", slash ? slash + 1 : path, number);
}

char *ompi_debug_info_function(const char *address)
{
    char *function = ompi_dw_lock() ? find_function((uintptr_t)address) : NULL;
    ompi_dw_unlock();
    return function;
}

char *ompi_debug_info_line(const char *address)
{
    char *line = ompi_dw_lock() ? find_line((uintptr_t)address) : NULL;
    ompi_dw_unlock();
    return line;
}

#else

char *ompi_debug_info_function(const char *address OPAL_UNUSED)
{
    return NULL;
}

char *ompi_debug_info_line(const char *address OPAL_UNUSED)
{
    return NULL;
}

#endif
