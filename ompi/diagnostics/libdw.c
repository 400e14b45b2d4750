/* Opens libdw, and finds separate debugging files for it. libdw's own search for those may ask a server. */
#include "ompi/diagnostics/libdw.h"

const char *ompi_debug_directory = OMPI_DEBUG_DIRECTORY;

#if OPAL_HAVE_LIBDW

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

enum { CHUNK_BYTES = 64 << 10 };

ompi_dw_t ompi_dw;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* It is zlib's, which libdw loads. */
static unsigned long (*add_to_crc32)(unsigned long crc, const void *bytes, unsigned length);

static uint32_t checksum_of(int fd)
{
    char *chunk = opal_alloc(CHUNK_BYTES, 1);
    unsigned long crc = 0;
    for (ssize_t length = read(fd, chunk, CHUNK_BYTES); length > 0; length = read(fd, chunk, CHUNK_BYTES))
        crc = add_to_crc32(crc, chunk, (unsigned)length);
    free(chunk);
    return (uint32_t)crc;
}

/* Looks where gdb does for the file that .gnu_debuglink names. One from another build would give wrong lines. */
static int open_linked_file(const char *program, const char *name, uint32_t checksum, char **found)
{
    const char *slash = strrchr(program, '/');
    int length = slash ? (int)(slash - program) : 0;
    const char *places[][2] = {{"", ""}, {"", "/.debug"}, {ompi_debug_directory, ""}};

    for (size_t i = 0; i < OPAL_COUNT_OF(places); i++) {
        char *path = opal_format("%s%.*s%s/%s", places[i][0], length, program, places[i][1], name);
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0 && checksum_of(fd) == checksum) {
            *found = path;
            return fd;
        }
        if (fd >= 0)
            close(fd);
        free(path);
    }
    return -1;
}

/* The C library's file has megabytes, which every rank would decompress for lines that tell a user nothing. */
static int find_separate_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base, const char *file,
                              const char *link, GElf_Word checksum, char **found)
{
    if (strstr(name, "/libc.so"))
        return -1;

    int fd = ompi_dw.build_id_find_debuginfo(module, data, name, base, file, link, checksum, found);
    if (fd < 0 && file && link && add_to_crc32)
        fd = open_linked_file(file, link, checksum, found);
    return fd;
}

static void load_libdw(void)
{
    void *library = dlopen("libdw.so.1", RTLD_LAZY);
    if (!library)
        return;
#define LOAD(family, name) ompi_dw.name = (__typeof__(ompi_dw.name))dlsym(library, #family "_" #name);
    OMPI_LIBDW_FUNCTIONS(LOAD)
    add_to_crc32 = (__typeof__(add_to_crc32))dlsym(library, "crc32");

    static Dwfl_Callbacks callbacks = {.find_debuginfo = find_separate_file,
                                       .debuginfo_path = (char **)&ompi_debug_directory};
    callbacks.find_elf = ompi_dw.linux_proc_find_elf;
    ompi_dw.session = ompi_dw.begin(&callbacks);
}

bool ompi_dw_lock(void)
{
    static bool has_tried;
    pthread_mutex_lock(&mutex);
    if (!has_tried)
        load_libdw();
    has_tried = true;
    return ompi_dw.session != NULL;
}

void ompi_dw_unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

void ompi_dw_list_modules(void)
{
    ompi_dw.report_begin(ompi_dw.session);
    ompi_dw.linux_proc_report(ompi_dw.session, getpid());
    ompi_dw.report_end(ompi_dw.session, NULL, NULL);
}

#endif
