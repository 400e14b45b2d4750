#include "opal/proc/proc.h"

#include "opal/util/map.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static opal_name_t *names;
static _Atomic size_t count;
static opal_map_t tokens;

void opal_note_death(opal_name_t name)
{
    pthread_mutex_lock(&mutex);
    names = opal_realloc(names, count + 1, sizeof *names);
    names[count++] = name;
    opal_map_put(&tokens, opal_token(name), &tokens);
    pthread_mutex_unlock(&mutex);
}

size_t opal_death_count(void)
{
    return count;
}

opal_name_t opal_death_at(size_t index)
{
    pthread_mutex_lock(&mutex);
    opal_name_t name = names[index];
    pthread_mutex_unlock(&mutex);
    return name;
}

bool opal_has_died(uint32_t token)
{
    if (!count)
        return false;
    pthread_mutex_lock(&mutex);
    bool dead = opal_map_get(&tokens, token) != NULL;
    pthread_mutex_unlock(&mutex);
    return dead;
}
