#include "opal/proc/proc.h"

opal_self_t opal_self;

static struct {
    pthread_mutex_t mutex;
    opal_proc_t **buckets;
    size_t bucket_count, count;
} table = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static opal_proc_t **bucket_of(opal_name_t name)
{
    return &table.buckets[opal_mix(name) & (table.bucket_count - 1)];
}

static void insert(opal_proc_t *proc)
{
    proc->next_in_bucket = *bucket_of(proc->name);
    *bucket_of(proc->name) = proc;
}

static void grow(void)
{
    opal_proc_t **old = table.buckets;
    size_t old_count = table.bucket_count;
    table.bucket_count = old_count ? 2 * old_count : 16;
    table.buckets = opal_alloc(table.bucket_count, sizeof(opal_proc_t *));
    for (size_t i = 0; i < old_count; i++) {
        for (opal_proc_t *proc = old[i], *next; proc; proc = next) {
            next = proc->next_in_bucket;
            insert(proc);
        }
    }
    free(old);
}

opal_proc_t *opal_proc(opal_name_t name)
{
    pthread_mutex_lock(&table.mutex);
    if (table.count == table.bucket_count)
        grow();
    opal_proc_t *proc = *bucket_of(name);
    while (proc && proc->name != name)
        proc = proc->next_in_bucket;
    if (!proc) {
        proc = opal_alloc(1, sizeof *proc);
        proc->name = name;
        insert(proc);
        table.count++;
    }
    pthread_mutex_unlock(&table.mutex);
    return proc;
}
