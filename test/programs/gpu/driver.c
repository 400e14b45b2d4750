/*
 * A strict test double of libcuda.so.1, with two devices. It ends the process on a misuse that the real driver might
 * let pass. A copy runs only when somebody has asked for its event a few times or waits for it, so a caller that
 * touches the host memory too early gets wrong data.
 */
#include "cuda_api.h"

#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, LAUNCH_FAILED = 719 };
enum { DEVICES = 2, QUERIES_UNTIL_DONE = 3, STACK_MAX = 8, BLOCKS_MAX = 4096 };

cuda_double_t cuda_double;

struct CUctx_st {
    int ordinal;
};
static struct CUctx_st contexts[DEVICES] = {{0}, {1}};
static _Thread_local cuda_context_t stack[STACK_MAX];
static _Thread_local int depth;

typedef enum { DEVICE, POOL, MANAGED, PINNED, FREED } kind_t;
typedef struct {
    uintptr_t start;
    size_t size;
    kind_t kind;
    int ordinal;
} block_t;

typedef struct copy {
    cuda_copy_2d_t shape;
    char *to;
    const char *from;
    struct copy *next;
} copy_t;

/* An event takes over the copies that its thread has started. */
struct CUevent_st {
    cuda_context_t context;
    copy_t *copies;
    int queries;
};
static _Thread_local copy_t *first_copy, *last_copy;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* It guards the blocks. */
static block_t blocks[BLOCKS_MAX];
static int block_count;
static _Atomic long copies_under_way;

static _Thread_local long waits_of_thread;

static void count_wait(void)
{
    cuda_double.waits++;
    waits_of_thread++;
}

long cuda_double_waits_of_thread(void)
{
    return waits_of_thread;
}

/* A sanitizer has a heap of its own. */
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void); // NOLINT(bugprone-reserved-identifier)

long cuda_double_heap_bytes(void)
{
    if (__sanitizer_get_current_allocated_bytes)
        return (long)__sanitizer_get_current_allocated_bytes();
    struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
}

#define REQUIRE(condition) ((condition) ? (void)0 : misuse(__func__, #condition))
static void misuse(const char *call, const char *rule)
{
    fprintf(stderr, "%s was called against the rule %s\n", call, rule);
    abort();
}

static bool must_fail(const char *call)
{
    const char *failing = cuda_double.failing_call;
    return failing && !strncmp(call, failing, strlen(failing)) && cuda_double.calls_before_failure-- <= 0;
}

/* Most calls need a current context, and may be made to fail. */
#define ENTER(failure)                                                                                                 \
    do {                                                                                                               \
        REQUIRE(cuda_double.initialisations > 0 && depth > 0);                                                         \
        if (must_fail(__func__))                                                                                       \
            return failure;                                                                                            \
    } while (0)

/* An address with DEVICE_BIT that was never allocated is memory of device 0. */
static bool find_block(uintptr_t address, block_t *block)
{
    *block = (block_t){.start = DEVICE_BIT, .size = DEVICE_BIT, .kind = DEVICE};
    bool found = address & DEVICE_BIT;
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < block_count; i++) {
        if (address - blocks[i].start < blocks[i].size) {
            *block = blocks[i];
            found = block->kind != FREED;
        }
    }
    pthread_mutex_unlock(&mutex);
    return found;
}

static char *bytes_of(uintptr_t address)
{
    return (char *)(address & ~DEVICE_BIT);
}

cuda_result_t cuInit(unsigned flags)
{
    REQUIRE(flags == 0);
    cuda_double.initialisations++;
    return CUDA_OK;
}

cuda_result_t cuGetErrorName(cuda_result_t result, const char **name)
{
    *name = result == OUT_OF_MEMORY   ? "CUDA_ERROR_OUT_OF_MEMORY"
            : result == LAUNCH_FAILED ? "CUDA_ERROR_LAUNCH_FAILED"
                                      : "CUDA_ERROR_INVALID_VALUE";
    return CUDA_OK;
}

cuda_result_t cuGetErrorString(cuda_result_t result, const char **text)
{
    *text = result == OUT_OF_MEMORY ? "out of memory" : "the test says so";
    return CUDA_OK;
}

cuda_result_t cuDeviceGet(int *device, int ordinal)
{
    REQUIRE(ordinal >= 0 && ordinal < DEVICES);
    *device = ordinal;
    return CUDA_OK;
}

cuda_result_t cuDevicePrimaryCtxRetain(cuda_context_t *context, int device)
{
    REQUIRE(cuda_double.initialisations > 0);
    *context = &contexts[device];
    return CUDA_OK;
}

cuda_result_t cuCtxPushCurrent_v2(cuda_context_t context)
{
    REQUIRE(context && depth < STACK_MAX);
    stack[depth++] = context;
    return CUDA_OK;
}

cuda_result_t cuCtxPopCurrent_v2(cuda_context_t *context)
{
    REQUIRE(depth > 0 && !first_copy);
    *context = stack[--depth];
    return CUDA_OK;
}

cuda_result_t cuPointerGetAttributes(unsigned count, unsigned *names, void **values, cuda_address_t address)
{
    cuda_double.queries++;
    if (cuda_double.initialisations == 0)
        return NOT_INITIALIZED;

    block_t block;
    bool is_known = find_block(address, &block);
    for (unsigned i = 0; i < count; i++) {
        if (names[i] == CUDA_CONTEXT)
            *(cuda_context_t *)values[i] = is_known && block.kind != POOL ? &contexts[block.ordinal] : NULL;
        else if (names[i] == CUDA_MEMORY_TYPE)
            *(unsigned *)values[i] = !is_known ? 0 : block.kind == PINNED ? CUDA_HOST_MEMORY : CUDA_DEVICE_MEMORY;
        else if (names[i] == CUDA_IS_MANAGED)
            *(unsigned *)values[i] = is_known && block.kind == MANAGED;
        else if (names[i] == CUDA_DEVICE_ORDINAL)
            *(int *)values[i] = is_known ? block.ordinal : -2;
        else
            return INVALID_VALUE;
    }
    return CUDA_OK;
}

/* A block that has been freed is the first to be used again, whatever its kind of device memory was. */
static uintptr_t add_block(kind_t kind, size_t size, void *memory)
{
    uintptr_t bit = kind == DEVICE || kind == POOL ? DEVICE_BIT : 0;
    pthread_mutex_lock(&mutex);
    int i = 0;
    while (i < block_count && !(bit && blocks[i].kind == FREED && blocks[i].start & bit && blocks[i].size >= size))
        i++;
    if (i == block_count) {
        REQUIRE(block_count < BLOCKS_MAX);
        blocks[block_count++] = (block_t){.start = (uintptr_t)(memory ? memory : malloc(size)) | bit, .size = size};
    }
    blocks[i].kind = kind;
    blocks[i].ordinal = stack[depth - 1]->ordinal;
    uintptr_t start = blocks[i].start;
    pthread_mutex_unlock(&mutex);
    return start;
}

__attribute__((destructor)) static void free_device_memory(void)
{
    for (int i = 0; i < block_count; i++)
        if (blocks[i].start & DEVICE_BIT)
            free(bytes_of(blocks[i].start));
}

cuda_result_t cuMemAlloc_v2(cuda_address_t *address, size_t size)
{
    ENTER(OUT_OF_MEMORY);
    *address = add_block(DEVICE, size, NULL);
    return CUDA_OK;
}

cuda_result_t cuMemAllocAsync(cuda_address_t *address, size_t size, cuda_stream_t stream)
{
    ENTER(OUT_OF_MEMORY);
    REQUIRE(!stream);
    *address = add_block(POOL, size, NULL);
    return CUDA_OK;
}

cuda_result_t cuMemAllocManaged(cuda_address_t *address, size_t size, unsigned flags)
{
    ENTER(OUT_OF_MEMORY);
    REQUIRE(flags == 1);
    *address = add_block(MANAGED, size, NULL);
    return CUDA_OK;
}

cuda_result_t cuMemAllocHost_v2(void **address, size_t size)
{
    ENTER(OUT_OF_MEMORY);
    *address = (void *)add_block(PINNED, size, NULL);
    return CUDA_OK;
}

cuda_result_t cuMemHostRegister_v2(void *memory, size_t size, unsigned flags)
{
    ENTER(OUT_OF_MEMORY);
    REQUIRE(flags == CUDA_PINNED_FOR_ALL_CONTEXTS && !find_block((uintptr_t)memory, &(block_t){0}));
    add_block(PINNED, size, memory);
    cuda_double.pinned_bytes += (long)size;
    return CUDA_OK;
}

cuda_result_t cuMemFree_v2(cuda_address_t address)
{
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < block_count; i++)
        if (blocks[i].start == address)
            blocks[i].kind = FREED;
    pthread_mutex_unlock(&mutex);
    return CUDA_OK;
}

cuda_result_t cuMemFreeHost(void *address)
{
    return cuMemFree_v2((uintptr_t)address);
}

cuda_result_t cuMemcpy(cuda_address_t to, cuda_address_t from, size_t size)
{
    memmove(bytes_of(to), bytes_of(from), size);
    return CUDA_OK;
}

static void run_copies(copy_t **copies)
{
    while (*copies) {
        copy_t *copy = *copies;
        for (size_t row = 0; row < copy->shape.height; row++)
            memcpy(copy->to + row * copy->shape.destination.pitch, copy->from + row * copy->shape.source.pitch,
                   copy->shape.width);
        *copies = copy->next;
        copies_under_way--;
        free(copy);
    }
}

static cuda_result_t start_copy(const cuda_copy_2d_t *shape, cuda_stream_t stream)
{
    bool to_device = shape->destination.memory_type == CUDA_DEVICE_MEMORY;
    const cuda_side_t *device = to_device ? &shape->destination : &shape->source;
    const cuda_side_t *host = to_device ? &shape->source : &shape->destination;
    REQUIRE(stream == (cuda_stream_t)CUDA_STREAM_OF_THREAD && shape->width > 0 && shape->height > 0);
    REQUIRE(device->memory_type == CUDA_DEVICE_MEMORY && host->memory_type == CUDA_HOST_MEMORY);
    REQUIRE(!device->x && !device->y && !host->x && !host->y && !((uintptr_t)host->host & DEVICE_BIT));

    block_t block;
    size_t span = (shape->height - 1) * device->pitch + shape->width;
    if (!find_block(device->device, &block) || block.kind == PINNED || span > block.start + block.size - device->device)
        return INVALID_VALUE;
    REQUIRE(stack[depth - 1]->ordinal == block.ordinal);

    copy_t *copy = malloc(sizeof *copy);
    *copy = (copy_t){.shape = *shape,
                     .to = to_device ? bytes_of(device->device) : host->host,
                     .from = to_device ? host->host : bytes_of(device->device)};
    *(first_copy ? &last_copy->next : &first_copy) = copy;
    last_copy = copy;
    cuda_double.copies++;
    long under_way = ++copies_under_way;
    if (under_way > cuda_double.most_copies_under_way)
        cuda_double.most_copies_under_way = under_way;

    long heap_bytes = cuda_double.most_heap_bytes > 0 ? cuda_double_heap_bytes() : 0;
    if (heap_bytes > cuda_double.most_heap_bytes)
        cuda_double.most_heap_bytes = heap_bytes;

    /* The real driver waits too, if the host's memory is not pinned. */
    if (!find_block((uintptr_t)host->host, &block)) {
        count_wait();
        run_copies(&first_copy);
    }
    return CUDA_OK;
}

cuda_result_t cuMemcpyHtoDAsync_v2(cuda_address_t to, const void *from, size_t size, cuda_stream_t stream)
{
    ENTER(INVALID_VALUE);
    cuda_side_t host = {.memory_type = CUDA_HOST_MEMORY, .host = (void *)from};
    return start_copy(&(cuda_copy_2d_t){host, {.memory_type = CUDA_DEVICE_MEMORY, .device = to}, size, 1}, stream);
}

cuda_result_t cuMemcpyDtoHAsync_v2(void *to, cuda_address_t from, size_t size, cuda_stream_t stream)
{
    ENTER(INVALID_VALUE);
    cuda_side_t host = {.memory_type = CUDA_HOST_MEMORY, .host = to};
    return start_copy(&(cuda_copy_2d_t){{.memory_type = CUDA_DEVICE_MEMORY, .device = from}, host, size, 1}, stream);
}

cuda_result_t cuMemcpy2DAsync_v2(const struct CUDA_MEMCPY2D_st *description, cuda_stream_t stream)
{
    ENTER(INVALID_VALUE);
    const cuda_copy_2d_t *shape = (const cuda_copy_2d_t *)description;
    REQUIRE(shape->source.pitch >= shape->width && shape->source.pitch <= INT32_MAX);
    REQUIRE(shape->destination.pitch >= shape->width && shape->destination.pitch <= INT32_MAX);
    return start_copy(shape, stream);
}

cuda_result_t cuStreamSynchronize(cuda_stream_t stream)
{
    ENTER(LAUNCH_FAILED);
    if (stream)
        count_wait();
    run_copies(&first_copy);
    return CUDA_OK;
}

cuda_result_t cuEventCreate(cuda_event_t *event, unsigned flags)
{
    ENTER(OUT_OF_MEMORY);
    REQUIRE(flags == CUDA_EVENT_WITHOUT_TIMING);
    *event = calloc(1, sizeof **event);
    (*event)->context = stack[depth - 1];
    cuda_double.events++;
    return CUDA_OK;
}

cuda_result_t cuEventRecord(cuda_event_t event, cuda_stream_t stream)
{
    ENTER(INVALID_VALUE);
    REQUIRE(stream == (cuda_stream_t)CUDA_STREAM_OF_THREAD && event->context == stack[depth - 1] && !event->copies);
    event->copies = first_copy;
    first_copy = NULL;
    return CUDA_OK;
}

static cuda_result_t finish(cuda_event_t event, const char *call)
{
    REQUIRE(depth > 0 && event->context == stack[depth - 1]);
    run_copies(&event->copies);
    return must_fail(call) ? LAUNCH_FAILED : CUDA_OK;
}

cuda_result_t cuEventQuery(cuda_event_t event)
{
    if (cuda_double.is_busy || ++event->queries < QUERIES_UNTIL_DONE)
        return CUDA_NOT_READY;
    return finish(event, __func__);
}

cuda_result_t cuEventSynchronize(cuda_event_t event)
{
    count_wait();
    return finish(event, __func__);
}

cuda_result_t cuEventDestroy_v2(cuda_event_t event)
{
    REQUIRE(depth > 0 && !event->copies);
    free(event);
    cuda_double.events--;
    return CUDA_OK;
}
