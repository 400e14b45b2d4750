#include "ompi/bindings/object.h"

#include "opal/util/report.h"

#include <pthread.h>

static ompi_handle_slot_t predefined[OMPI_CHUNK_HANDLES];
_Atomic(ompi_handle_slot_t *) ompi_handle_chunks[OMPI_HANDLES_MAX / OMPI_CHUNK_HANDLES] = {predefined};

/* A freed handle rests in a queue before it is given out again, so that its use after the free is usually caught. */
enum { RESTING_HANDLES = 256 };

static struct {
    pthread_mutex_t mutex;
    uint32_t next;
    uint32_t *free;
    size_t free_count, free_capacity;
    uint32_t resting[RESTING_HANDLES];
    uint8_t oldest;
} handles = {.mutex = PTHREAD_MUTEX_INITIALIZER, .next = OMPI_CHUNK_HANDLES};

static ompi_handle_slot_t *slot_of(uint32_t handle)
{
    return &ompi_handle_chunks[handle / OMPI_CHUNK_HANDLES][handle % OMPI_CHUNK_HANDLES];
}

static void publish(ompi_object_t *object, ompi_kind_t kind, uint32_t handle)
{
    object->handle = handle;
    ompi_set_kind(object, kind);
    atomic_init(&object->references, 1);
    atomic_store_explicit(slot_of(handle), object, memory_order_release);
}

void ompi_object_register(void *object, ompi_kind_t kind)
{
    pthread_mutex_lock(&handles.mutex);
    uint32_t handle = handles.free_count ? handles.free[--handles.free_count] : handles.next++;
    if (handle >= OMPI_HANDLES_MAX)
        opal_fatal("more than %d requests and other MPI objects exist at once; free those that are done with",
                   OMPI_HANDLES_MAX - OMPI_CHUNK_HANDLES);
    if (!ompi_handle_chunks[handle / OMPI_CHUNK_HANDLES])
        ompi_handle_chunks[handle / OMPI_CHUNK_HANDLES] = opal_alloc(OMPI_CHUNK_HANDLES, sizeof(ompi_handle_slot_t));
    pthread_mutex_unlock(&handles.mutex);
    publish(object, kind, handle);
}

void ompi_object_predefine(void *object, ompi_kind_t kind, const void *handle)
{
    publish(object, kind, (uint32_t)(uintptr_t)handle);
}

void ompi_object_unregister(void *object)
{
    uint32_t handle = (uint32_t)ompi_handle_of(object);
    atomic_store_explicit(slot_of(handle), NULL, memory_order_relaxed);
    if (ompi_is_predefined(object))
        return;
    pthread_mutex_lock(&handles.mutex);
    uint32_t rested = handles.resting[handles.oldest];
    handles.resting[handles.oldest++] = handle;
    if (rested && handles.free_count == handles.free_capacity) {
        handles.free_capacity = 2 * handles.free_capacity + 64;
        handles.free = opal_realloc(handles.free, handles.free_capacity, sizeof handle);
    }
    if (rested)
        handles.free[handles.free_count++] = rested;
    pthread_mutex_unlock(&handles.mutex);
}

void *ompi_object_new(size_t size, ompi_kind_t kind)
{
    void *object = opal_alloc(1, size);
    ompi_object_register(object, kind);
    return object;
}

void ompi_object_delete(void *object)
{
    ompi_object_unregister(object);
    free(object);
}

/* Here, because every program links this file, also from a static library. It runs before the program's own. */
__attribute__((constructor(101))) static void predefine_all(void)
{
    ompi_datatypes_predefine();
    ompi_errhandlers_predefine();
    ompi_groups_predefine();
    ompi_infos_predefine();
    ompi_messages_predefine();
    ompi_ops_predefine();
    ompi_requests_predefine();
}
