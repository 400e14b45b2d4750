#include "ompi/races/sanitizer.h"

#include "opal/progress/service.h"
#include "opal/util/text.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

enum { CHECKPOINTS_MAX = 4096, WAITING_MAX = 4096 };
enum { SWITCH_WITH_ORDER = 0, SWITCH_WITHOUT_ORDER = 1 }; /* the flags of __tsan_switch_to_fiber */

/* The sanitizer's functions, most of which are __tsan_NAME. */
static struct {
    void (*acquire)(void *address);
    void (*release)(void *address);
    void *(*create_fiber)(unsigned flags);
    void *(*get_current_fiber)(void);
    void (*set_fiber_name)(void *fiber, const char *name);
    void (*switch_to_fiber)(void *fiber, unsigned flags);
    void (*read_range_pc)(void *address, size_t length, void *code);
    void (*write_range_pc)(void *address, size_t length, void *code);

    /* These are AnnotateIgnoreReadsBegin and its end, which cover writes too. */
    void (*mute)(const char *file, int line);
    void (*unmute)(const char *file, int line);
} tsan;
static bool is_on;

/*
 * Two accesses on one fiber never race, and those are for the history to judge anyway. But a fiber cannot forget a
 * checkpoint, so origin buffers, whose checkpoints are the more recent, have a fiber of their own.
 */
static void *target_fiber, *origin_fiber;

/* The latest checkpoints. The sanitizer keeps its own state for each under the address of its tick. */
static pthread_mutex_t checkpoints_mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t *checkpoints;
static uint64_t checkpoint_count;

static ompi_access_t *waiting[WAITING_MAX]; /* for their replay */
static int waiting_count;

static void mute_service_thread(void *unused OPAL_UNUSED)
{
    ompi_sanitizer_mute(true);
}

bool ompi_sanitizer_start(void)
{
#define FIND_AS(name, symbol) (tsan.name = (__typeof__(tsan.name))dlsym(RTLD_DEFAULT, symbol))
#define FIND(name) FIND_AS(name, "__tsan_" #name)
    is_on = FIND(acquire) && FIND(release) && FIND(create_fiber) && FIND(get_current_fiber) && FIND(set_fiber_name) &&
            FIND(switch_to_fiber) && FIND(read_range_pc) && FIND(write_range_pc) &&
            FIND_AS(mute, "AnnotateIgnoreReadsBegin") && FIND_AS(unmute, "AnnotateIgnoreReadsEnd");
#undef FIND_AS
#undef FIND
    if (!is_on)
        return false;

    checkpoints = opal_alloc(CHECKPOINTS_MAX, sizeof *checkpoints);
    target_fiber = tsan.create_fiber(0);
    tsan.set_fiber_name(target_fiber, "MPI: one-sided accesses to this rank's windows");
    origin_fiber = tsan.create_fiber(0);
    tsan.set_fiber_name(origin_fiber, "MPI: the buffers of this rank's one-sided calls");
    opal_service_post(mute_service_thread, NULL);
    return true;
}

void ompi_sanitizer_mute(bool muted)
{
    if (is_on && muted)
        tsan.mute(__FILE__, __LINE__);
    else if (is_on)
        tsan.unmute(__FILE__, __LINE__);
}

void ompi_sanitizer_checkpoint(uint64_t tick)
{
    pthread_mutex_lock(&checkpoints_mutex);
    uint64_t *checkpoint = &checkpoints[checkpoint_count % CHECKPOINTS_MAX];
    *checkpoint = tick;
    tsan.release(checkpoint);
    checkpoint_count++;
    pthread_mutex_unlock(&checkpoints_mutex);
}

/* The last one that is not after the tick, or NULL if that has been overwritten. */
static uint64_t *find_checkpoint(uint64_t tick)
{
    uint64_t *found = NULL;
    pthread_mutex_lock(&checkpoints_mutex);
    for (uint64_t age = 1; age <= OPAL_MIN(checkpoint_count, CHECKPOINTS_MAX) && !found; age++) {
        uint64_t *checkpoint = &checkpoints[(checkpoint_count - age) % CHECKPOINTS_MAX];
        if (*checkpoint <= tick)
            found = checkpoint;
    }
    pthread_mutex_unlock(&checkpoints_mutex);
    return found;
}

/* A search among the loaded segments fills in whichever of the two forms is 0. */
typedef struct {
    uintptr_t address;
    ompi_code_address_t code;
} translation_t;

static int translate_in_file(struct dl_phdr_info *file, size_t size OPAL_UNUSED, void *context)
{
    translation_t *translation = context;
    for (int i = 0; i < file->dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &file->dlpi_phdr[i];
        if (header->p_type != PT_LOAD || !(header->p_flags & PF_X))
            continue;

        /* The program itself has no name here, so the size tells the programs of one job apart. */
        uint64_t segment = opal_hash_string(file->dlpi_name) ^ opal_mix(header->p_memsz);
        uintptr_t start = file->dlpi_addr + header->p_vaddr;
        if (!translation->address && translation->code.segment == segment) {
            translation->address = start + translation->code.offset;
            return 1;
        }
        if (translation->address - start < header->p_memsz) {
            translation->code = (ompi_code_address_t){segment, translation->address - start};
            return 1;
        }
    }
    return 0;
}

ompi_code_address_t ompi_sanitizer_code_address(const void *address)
{
    translation_t translation = {.address = (uintptr_t)address};
    if (is_on)
        dl_iterate_phdr(translate_in_file, &translation);
    return translation.code;
}

/* Between the two switches this thread must take no lock, or the fiber would follow all who have held it. */
static void replay(const ompi_access_t *access)
{
    uint64_t *checkpoint = find_checkpoint(ompi_clock_own_tick(&access->began));
    if (!checkpoint)
        return;
    translation_t caller = {.code = access->code};
    dl_iterate_phdr(translate_in_file, &caller);

    /* The sanitizer takes the code's address for a return address, and steps back from it. */
    void *return_address = (void *)(caller.address + 1);
    void *thread = tsan.get_current_fiber();

    tsan.switch_to_fiber(access->role == OMPI_AT_TARGET ? target_fiber : origin_fiber, SWITCH_WITHOUT_ORDER);
    tsan.acquire(checkpoint);
    for (uint64_t i = 0; i < access->run.count; i++) {
        void *block = (void *)(uintptr_t)(access->run.start + i * access->run.stride);
        if (access->writes)
            tsan.write_range_pc(block, access->run.length, return_address);
        else
            tsan.read_range_pc(block, access->run.length, return_address);
    }
    tsan.switch_to_fiber(thread, SWITCH_WITH_ORDER);
}

void ompi_sanitizer_add(const ompi_access_t *access)
{
    if (!is_on || waiting_count == WAITING_MAX)
        return;
    waiting[waiting_count] = opal_alloc(1, sizeof *access);
    *waiting[waiting_count] = *access;
    waiting_count++;
}

/* The sanitizer sees OpenMP's barriers only through LLVM's Archer. Without that, a replay could raise a false alarm. */
static bool is_among_unseen_threads(void)
{
    int (*in_parallel)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "omp_in_parallel");
    if (!in_parallel || !in_parallel())
        return false;

    void *archer = dlopen("libarcher.so", RTLD_LAZY | RTLD_NOLOAD);
    if (archer)
        dlclose(archer);
    return !archer;
}

static int by_beginning(const void *left, const void *right)
{
    uint64_t a = ompi_clock_own_tick(&(*(ompi_access_t *const *)left)->began);
    uint64_t b = ompi_clock_own_tick(&(*(ompi_access_t *const *)right)->began);
    return (a > b) - (a < b);
}

void ompi_sanitizer_replay(void)
{
    /* This moves those that are due to the end. */
    int count = waiting_count;
    for (int i = count - 1; i >= 0; i--) {
        ompi_access_t *access = waiting[i];
        if (ompi_clock_has_passed(access->ended)) {
            waiting_count--;
            waiting[i] = waiting[waiting_count];
            waiting[waiting_count] = access;
        }
    }
    if (waiting_count == count)
        return;

    /* A fiber cannot forget a checkpoint, so the earliest come first. */
    qsort(waiting + waiting_count, (size_t)(count - waiting_count), sizeof(ompi_access_t *), by_beginning);
    bool is_skipped = is_among_unseen_threads();
    for (int i = waiting_count; i < count; i++) {
        if (!is_skipped)
            replay(waiting[i]);
        free(waiting[i]);
    }
    ompi_clock_expect_checkpoint();
}
