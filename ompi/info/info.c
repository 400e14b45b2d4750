#include "ompi/info/info.h"

#include "opal/util/text.h"
#include "orte/runtime/runtime.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

typedef struct {
    char *key, *value;
} entry_t;

struct ompi_info {
    ompi_object_t object;
    entry_t *entries;
    int count;
};

static ompi_info_t environment;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void ompi_infos_predefine(void)
{
    ompi_object_predefine(&environment, OMPI_KIND_INFO, MPI_INFO_ENV);
}

static entry_t *find(const ompi_info_t *info, const char *key)
{
    for (int i = 0; info && i < info->count; i++)
        if (!strcmp(info->entries[i].key, key))
            return &info->entries[i];
    return NULL;
}

static int check_key(const char *key)
{
    if (!*key || strlen(key) >= MPI_MAX_INFO_KEY)
        return ompi_fail(MPI_ERR_INFO_KEY, "key (\"%.40s\") has %zu characters, and must have 1 to %d", key,
                         strlen(key), MPI_MAX_INFO_KEY - 1);
    return MPI_SUCCESS;
}

static entry_t *append(ompi_info_t *info, const char *key)
{
    if ((info->count & (info->count - 1)) == 0)
        info->entries = opal_realloc(info->entries, 2 * (size_t)info->count + 1, sizeof(entry_t));
    info->entries[info->count] = (entry_t){.key = opal_strdup(key)};
    return &info->entries[info->count++];
}

int ompi_info_create(ompi_info_t **info)
{
    *info = ompi_object_new(sizeof **info, OMPI_KIND_INFO);
    return MPI_SUCCESS;
}

int ompi_info_free(ompi_info_t **info)
{
    if (*info == &environment)
        return ompi_fail(MPI_ERR_INFO, "info is MPI_INFO_ENV, which cannot be freed");
    for (int i = 0; i < (*info)->count; i++) {
        free((*info)->entries[i].key);
        free((*info)->entries[i].value);
    }
    free((*info)->entries);
    ompi_object_delete(*info);
    *info = NULL;
    return MPI_SUCCESS;
}

int ompi_info_set(ompi_info_t *info, const char *key, const char *value)
{
    if (check_key(key))
        return MPI_ERR_INFO_KEY;
    if (strlen(value) > MPI_MAX_INFO_VAL)
        return ompi_fail(MPI_ERR_INFO_VALUE, "value has %zu characters, and the limit is %d", strlen(value),
                         MPI_MAX_INFO_VAL);
    pthread_mutex_lock(&mutex);
    entry_t *entry = find(info, key);
    entry = entry ? entry : append(info, key);
    free(entry->value);
    entry->value = opal_strdup(value);
    pthread_mutex_unlock(&mutex);
    return MPI_SUCCESS;
}

int ompi_info_delete(ompi_info_t *info, const char *key)
{
    if (check_key(key))
        return MPI_ERR_INFO_KEY;
    pthread_mutex_lock(&mutex);
    entry_t *entry = find(info, key);
    if (entry) {
        free(entry->key);
        free(entry->value);
        memmove(entry, entry + 1, (size_t)(info->entries + --info->count - entry) * sizeof *entry);
    }
    pthread_mutex_unlock(&mutex);
    return entry ? MPI_SUCCESS
                 : ompi_fail(MPI_ERR_INFO_NOKEY, "key is \"%s\", which the info object does not have", key);
}

int ompi_info_dup(ompi_info_t *info, ompi_info_t **newinfo)
{
    ompi_info_create(newinfo);
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < info->count; i++)
        append(*newinfo, info->entries[i].key)->value = opal_strdup(info->entries[i].value);
    pthread_mutex_unlock(&mutex);
    return MPI_SUCCESS;
}

int ompi_info_get_string(ompi_info_t *info, const char *key, int *buflen, char *value, int *flag)
{
    if (check_key(key))
        return MPI_ERR_INFO_KEY;
    if (*buflen < 0 || (*buflen > 0 && !value))
        return ompi_fail(MPI_ERR_ARG, "buflen is %d%s", *buflen, *buflen < 0 ? "" : ", but value is NULL");
    pthread_mutex_lock(&mutex);
    const entry_t *entry = find(info, key);
    if ((*flag = entry != NULL)) {
        opal_copy_string(value, (size_t)*buflen, entry->value);
        *buflen = (int)strlen(entry->value) + 1;
    }
    pthread_mutex_unlock(&mutex);
    return MPI_SUCCESS;
}

int ompi_info_get(ompi_info_t *info, const char *key, int valuelen, char *value, int *flag)
{
    return ompi_info_get_string(info, key, &(int){OPAL_MIN(valuelen, MPI_MAX_INFO_VAL) + 1}, value, flag);
}

int ompi_info_get_valuelen(ompi_info_t *info, const char *key, int *valuelen, int *flag)
{
    int room = 0, rc = ompi_info_get_string(info, key, &room, NULL, flag);
    if (room)
        *valuelen = room - 1;
    return rc;
}

int ompi_info_get_nkeys(ompi_info_t *info, int *nkeys)
{
    pthread_mutex_lock(&mutex);
    *nkeys = info->count;
    pthread_mutex_unlock(&mutex);
    return MPI_SUCCESS;
}

int ompi_info_get_nthkey(ompi_info_t *info, int n, char *key)
{
    pthread_mutex_lock(&mutex);
    int count = info->count;
    if (n >= 0 && n < count)
        opal_copy_string(key, MPI_MAX_INFO_KEY, info->entries[n].key);
    pthread_mutex_unlock(&mutex);
    return n >= 0 && n < count ? MPI_SUCCESS
                               : ompi_fail(MPI_ERR_ARG, "n is %d, and the info object has %d keys", n, count);
}

bool ompi_info_value(ompi_info_t *info, const char *key, char value[MPI_MAX_INFO_VAL + 1])
{
    int found = false;
    ompi_info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
    return found;
}

void ompi_info_keep_hints(ompi_info_t **kept, ompi_info_t *given, const ompi_hint_t *hints)
{
    char value[MPI_MAX_INFO_VAL + 1];
    for (; given && hints->key; hints++) {
        if (ompi_info_value(given, hints->key, value)) {
            if (!*kept)
                ompi_info_create(kept);
            ompi_info_set(*kept, hints->key, value);
        }
    }
}

ompi_info_t *ompi_info_hints_in_use(ompi_info_t *kept, const ompi_hint_t *hints)
{
    ompi_info_t *info;
    char value[MPI_MAX_INFO_VAL + 1];
    ompi_info_create(&info);
    for (; hints->key; hints++) {
        const char *in_use = ompi_info_value(kept, hints->key, value) ? value : hints->preset;
        if (in_use)
            ompi_info_set(info, hints->key, in_use);
    }
    ompi_info_set(info, "mpi_memory_alloc_kinds", OMPI_MEMORY_KINDS);
    return info;
}

static void describe(ompi_info_t *info, int argc, char **argv)
{
    char text[MPI_MAX_INFO_VAL + 1] = "";
    struct utsname system;
    if (argc > 0 && argv)
        ompi_info_set(info, "command", argv[0]);
    for (int i = 1; argv && i < argc; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s%s", i > 1 ? " " : "", argv[i]);
    if (*text)
        ompi_info_set(info, "argv", text);
    snprintf(text, sizeof text, "%d", orte_process.size);
    ompi_info_set(info, "maxprocs", getenv("OMPI_COMM_WORLD_SIZE") ? getenv("OMPI_COMM_WORLD_SIZE") : text);
    if (uname(&system) == 0) {
        ompi_info_set(info, "host", system.nodename);
        ompi_info_set(info, "arch", system.machine);
    }
    if (getcwd(text, sizeof text))
        ompi_info_set(info, "wdir", text);
    ompi_info_set(info, "mpi_memory_alloc_kinds", OMPI_MEMORY_KINDS);
}

int ompi_info_create_env(int argc, char *argv[], ompi_info_t **info)
{
    ompi_info_create(info);
    describe(*info, argc, argv);
    return MPI_SUCCESS;
}

void ompi_info_describe_environment(int argc, char **argv, const char *thread_level)
{
    describe(&environment, argc, argv);
    ompi_info_set(&environment, "thread_level", thread_level);
}
