/*
 * The C library's dladdr follows every chain of an object's hash table, which takes 0.1 ms in a large C++ library.
 * Reading the same table of dynamic symbols in order is many times quicker.
 */
#include "ompi/diagnostics/symbols.h"

#if OPAL_HAVE_LOADED_OBJECTS

#include <errno.h>
#include <link.h>

typedef struct {
    uintptr_t address;
    Dl_info *found;
} search_t;

/* The last symbol ends the chain of the bucket that starts latest. Those before `first` are not hashed. */
static size_t count_symbols(const uint32_t *gnu_hash)
{
    uint32_t bucket_count = gnu_hash[0];
    uint32_t first = gnu_hash[1];
    const uint32_t *buckets = gnu_hash + 4 + gnu_hash[2] * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
    const uint32_t *chains = buckets + bucket_count;

    uint32_t last = 0;
    for (uint32_t i = 0; i < bucket_count; i++)
        last = OPAL_MAX(last, buckets[i]);
    if (last < first)
        return 0;
    while (!(chains[last - first] & 1))
        last++;
    return last + 1;
}

/* Returns NULL if there is no such table. The loader may or may not have added the object's base to its address. */
static const void *find_table(const struct dl_phdr_info *object, const ElfW(Dyn) * dynamic, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return (const void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < object->dlpi_addr ? object->dlpi_addr : 0));
    return NULL;
}

/* Returns 0 to go on with the next object. If no object gives the answer, dladdr must. */
static int search_object(struct dl_phdr_info *object, size_t size OPAL_UNUSED, void *argument)
{
    const search_t *search = argument;
    uintptr_t offset = search->address - object->dlpi_addr;
    uintptr_t lowest = UINTPTR_MAX;
    const ElfW(Dyn) *dynamic = NULL;
    bool has_address = false;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        if (segment->p_type == PT_DYNAMIC)
            dynamic = (const ElfW(Dyn) *)(object->dlpi_addr + segment->p_vaddr);
        if (segment->p_type == PT_LOAD) {
            lowest = OPAL_MIN(lowest, segment->p_vaddr);
            has_address |= offset - segment->p_vaddr < segment->p_memsz;
        }
    }
    const uint32_t *gnu_hash = has_address ? find_table(object, dynamic, DT_GNU_HASH) : NULL;
    if (!gnu_hash)
        return 0;

    *search->found = (Dl_info){.dli_fname = *object->dlpi_name ? object->dlpi_name : program_invocation_name,
                               .dli_fbase = (void *)(object->dlpi_addr + lowest)};
    const ElfW(Sym) *symbols = find_table(object, dynamic, DT_SYMTAB);
    const ElfW(Sym) *end = symbols + count_symbols(gnu_hash);
    for (const ElfW(Sym) *symbol = symbols; symbol < end; symbol++) {
        bool has_offset = offset - symbol->st_value < symbol->st_size;
        if (has_offset && symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) != STT_TLS) {
            search->found->dli_sname = (const char *)find_table(object, dynamic, DT_STRTAB) + symbol->st_name;
            break;
        }
    }
    return 1;
}

#endif

void ompi_find_symbol(const void *address, Dl_info *found)
{
#if OPAL_HAVE_LOADED_OBJECTS
    if (dl_iterate_phdr(search_object, &(search_t){(uintptr_t)address, found}))
        return;
#endif
    dladdr(address, found);
}
