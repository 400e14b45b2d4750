#include "ompi/attribute/attribute.h"

#include "opal/util/list.h"
#include "opal/util/map.h"

#include <pthread.h>

typedef struct {
    ompi_object_t object;
    ompi_kind_t for_kind;
    ompi_callback_t copy, delete;
    void *state;
    atomic_bool freed; /* by the user; attributes may still hold it */
} keyval_t;

typedef struct {
    ompi_attribute_form_t form;
    union {
        void *pointer;
        int integer;
        MPI_Aint address;
    };
} value_t;

typedef struct {
    opal_link_t link;
    keyval_t *keyval;
    value_t value;
    bool dying; /* its delete callback is running */
} attribute_t;

struct ompi_attribute_table {
    opal_link_t by_age;
    opal_map_t by_key; /* the newest: a delete callback may set its own key again */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static value_t value_from(void *word, const ompi_abi_t *abi)
{
    value_t value = {.form = abi->attribute_form, .pointer = word};
    if (value.form == OMPI_ATTRIBUTE_INT)
        value.integer = (int)(intptr_t)word;
    return value;
}

static void *value_for(value_t *value, const ompi_abi_t *abi)
{
    if (value->form != OMPI_ATTRIBUTE_POINTER && abi->attribute_form == OMPI_ATTRIBUTE_POINTER)
        return &value->address;
    return value->form == OMPI_ATTRIBUTE_INT ? (void *)(intptr_t)value->integer : value->pointer;
}

void ompi_attribute_give_int(int *place, void *result, const ompi_abi_t *abi)
{
    void *word = abi->attribute_form == OMPI_ATTRIBUTE_POINTER ? place : (void *)(intptr_t)*place;
    memcpy(result, &word, sizeof word);
}

static keyval_t *find_keyval(int number, ompi_kind_t kind)
{
    keyval_t *keyval = ompi_find((uintptr_t)number, OMPI_KIND_KEYVAL);
    if (keyval && keyval->for_kind == kind)
        return keyval;
    opal_record_error("the attribute key is %d, which %s", number,
                      keyval                                            ? "was created for another kind of object"
                      : number >= MPI_TAG_UB && number <= MPI_WIN_MODEL ? "is predefined, and cannot be used so"
                                                                        : "is not a key, or has been freed");
    return NULL;
}

static void release_keyval(keyval_t *keyval)
{
    if (ompi_drop(keyval))
        ompi_object_delete(keyval);
}

int ompi_create_keyval(ompi_callback_t copy, ompi_callback_t delete, int *number, void *state, ompi_kind_t kind)
{
    keyval_t *keyval = ompi_object_new(sizeof *keyval, OMPI_KIND_KEYVAL);
    keyval->for_kind = kind;
    keyval->copy = copy;
    keyval->delete = delete;
    keyval->state = state;
    *number = (int)keyval->object.handle;
    return MPI_SUCCESS;
}

int ompi_free_keyval(int *number, ompi_kind_t kind)
{
    keyval_t *keyval = find_keyval(*number, kind);
    if (!keyval)
        return MPI_ERR_KEYVAL;
    if (!atomic_exchange(&keyval->freed, true))
        release_keyval(keyval);
    *number = MPI_KEYVAL_INVALID;
    return MPI_SUCCESS;
}

/* The caller holds the mutex. With no key, finds the newest. */
static attribute_t *find(ompi_attribute_table_t *table, const keyval_t *keyval, bool even_dying)
{
    if (!table)
        return NULL;
    if (keyval) {
        attribute_t *attribute = opal_map_get(&table->by_key, keyval->object.handle);
        return attribute && (even_dying || !attribute->dying) ? attribute : NULL;
    }
    for (opal_link_t *link = table->by_age.prev; link != &table->by_age; link = link->prev)
        if (even_dying || !OPAL_CONTAINER_OF(link, attribute_t, link)->dying)
            return OPAL_CONTAINER_OF(link, attribute_t, link);
    return NULL;
}

static void insert(ompi_attribute_table_t **table, keyval_t *keyval, value_t value)
{
    attribute_t *attribute = opal_alloc(1, sizeof *attribute);
    *attribute = (attribute_t){.keyval = ompi_retain(keyval), .value = value};
    pthread_mutex_lock(&mutex);
    if (!*table) {
        *table = opal_alloc(1, sizeof **table);
        opal_list_init(&(*table)->by_age);
    }
    opal_list_append(&(*table)->by_age, &attribute->link);
    opal_map_put(&(*table)->by_key, keyval->object.handle, attribute);
    pthread_mutex_unlock(&mutex);
}

/* The caller holds the mutex. */
static void take_out(ompi_attribute_table_t **table, attribute_t *attribute)
{
    opal_list_remove(&attribute->link);
    if (find(*table, attribute->keyval, true) == attribute)
        opal_map_put(&(*table)->by_key, attribute->keyval->object.handle, NULL);
    if (opal_list_empty(&(*table)->by_age)) {
        free((*table)->by_key.entries);
        free(*table);
        *table = NULL;
    }
}

static int callback_failed(const char *action, const keyval_t *keyval, int code)
{
    int error_class;
    bool is_code = ompi_error_class(code, &error_class) == MPI_SUCCESS;
    return ompi_fail(is_code ? code : MPI_ERR_OTHER, "the %s callback of attribute key %u returned %d", action,
                     keyval->object.handle, code);
}

/* The attribute stays readable while its callback runs, and stays for good if that fails. */
static int remove_one(ompi_attributes_t attributes, const keyval_t *which, bool regardless, bool *found)
{
    pthread_mutex_lock(&mutex);
    attribute_t *attribute = find(*attributes.table, which, false);
    if ((*found = attribute != NULL))
        attribute->dying = true;
    pthread_mutex_unlock(&mutex);
    if (!attribute)
        return MPI_SUCCESS;
    keyval_t *keyval = attribute->keyval;
    const ompi_callback_t *delete = &keyval->delete;
    int rc = !delete->function
                 ? MPI_SUCCESS
                 : delete->abi->delete_attribute(delete, attributes.kind, attributes.handle, (int)keyval->object.handle,
                                                 keyval->state, value_for(&attribute->value, delete->abi));
    rc = rc && !regardless ? callback_failed("delete", keyval, rc) : MPI_SUCCESS;
    pthread_mutex_lock(&mutex);
    attribute->dying = false;
    if (rc == MPI_SUCCESS)
        take_out(attributes.table, attribute);
    pthread_mutex_unlock(&mutex);
    if (rc == MPI_SUCCESS) {
        release_keyval(keyval);
        free(attribute);
    }
    return rc;
}

int ompi_attribute_set(ompi_attributes_t attributes, int number, void *value, const ompi_abi_t *abi)
{
    bool found;
    keyval_t *keyval = ompi_retain(find_keyval(number, attributes.kind));
    int rc = keyval ? remove_one(attributes, keyval, false, &found) : MPI_ERR_KEYVAL;
    if (rc == MPI_SUCCESS)
        insert(attributes.table, keyval, value_from(value, abi));
    release_keyval(keyval);
    return rc;
}

int ompi_attribute_get(ompi_attributes_t attributes, int number, void *result, int *flag, const ompi_abi_t *abi)
{
    const keyval_t *keyval = find_keyval(number, attributes.kind);
    if (!keyval)
        return MPI_ERR_KEYVAL;
    pthread_mutex_lock(&mutex);
    attribute_t *attribute = find(*attributes.table, keyval, true);
    if ((*flag = attribute != NULL))
        memcpy(result, &(void *){value_for(&attribute->value, abi)}, sizeof(void *));
    pthread_mutex_unlock(&mutex);
    return MPI_SUCCESS;
}

int ompi_attribute_delete(ompi_attributes_t attributes, int number)
{
    bool found;
    const keyval_t *keyval = find_keyval(number, attributes.kind);
    return keyval ? remove_one(attributes, keyval, false, &found) : MPI_ERR_KEYVAL;
}

int ompi_attributes_clear(ompi_attributes_t attributes, bool regardless)
{
    int rc = MPI_SUCCESS;
    for (bool found = true; found && rc == MPI_SUCCESS;)
        rc = remove_one(attributes, NULL, regardless, &found);
    return rc;
}

static int copy_one(ompi_attributes_t from, attribute_t *attribute, ompi_attribute_table_t **to)
{
    keyval_t *keyval = attribute->keyval;
    const ompi_callback_t *copy = &keyval->copy;
    if ((uintptr_t)copy->function == (uintptr_t)MPI_COMM_DUP_FN) {
        insert(to, keyval, attribute->value);
    } else if (copy->function) {
        void *value = NULL;
        int keep = false,
            rc = copy->abi->copy_attribute(copy, from.kind, from.handle, (int)keyval->object.handle, keyval->state,
                                           value_for(&attribute->value, copy->abi), &value, &keep);
        if (rc != MPI_SUCCESS)
            return callback_failed("copy", keyval, rc);
        if (keep)
            insert(to, keyval, value_from(value, copy->abi));
    }
    return MPI_SUCCESS;
}

/* Works from a snapshot, oldest first, since a callback may change the table. */
int ompi_attributes_copy(ompi_attributes_t from, ompi_attribute_table_t **to)
{
    opal_link_t snapshot = {&snapshot, &snapshot};
    pthread_mutex_lock(&mutex);
    if (*from.table) {
        OPAL_LIST_FOREACH (link, &(*from.table)->by_age) {
            attribute_t *copy = opal_alloc(1, sizeof *copy);
            *copy = *OPAL_CONTAINER_OF(link, attribute_t, link);
            ompi_retain(copy->keyval);
            opal_list_append(&snapshot, &copy->link);
        }
    }
    pthread_mutex_unlock(&mutex);
    int rc = MPI_SUCCESS;
    OPAL_LIST_FOREACH_SAFE (link, &snapshot) {
        attribute_t *copy = OPAL_CONTAINER_OF(link, attribute_t, link);
        rc = rc ? rc : copy_one(from, copy, to);
        release_keyval(copy->keyval);
        free(copy);
    }
    return rc;
}
