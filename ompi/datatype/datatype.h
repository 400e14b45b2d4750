/*
 * MPI's datatypes. A type has three descriptions, each for its own questions:
 *
 *   its type map   says where its bytes lie: its size, its bounds and a dataloop. Packing needs nothing else.
 *   its parts      are its type signature, as a tree. They serve element counts, external32 and the checker.
 *   its contents   are the arguments of its constructor, for MPI_Type_get_contents and for file views.
 *
 * None of them changes once the constructor has returned, so MPI_Type_commit has nothing to compute.
 */
#ifndef OMPI_DATATYPE_DATATYPE_H
#define OMPI_DATATYPE_DATATYPE_H

#include "ompi/attribute/attribute.h"
#include "opal/datatype/buffer.h"
#include "opal/op/op.h"

/* How deeply types may be made from types. Packing and conversion recurse that deep. */
enum { OMPI_TYPE_DEPTH_MAX = 10000 };

/*
 * The standard ABI's MPI_DISTRIBUTE_DFLT_DARG is 19, which a program for another ABI may mean as a block length. The
 * adapters pass this value to ask for that length.
 */
enum { OMPI_LITERAL_DARG = INT32_MIN };

/* The standard's groups of predefined types, which say what operations apply. */
typedef enum {
    OMPI_FAMILY_NONE,
    OMPI_FAMILY_INTEGER,
    OMPI_FAMILY_REAL,
    OMPI_FAMILY_COMPLEX,
    OMPI_FAMILY_LOGICAL,
    OMPI_FAMILY_BYTE,
    OMPI_FAMILY_PAIR,
} ompi_family_t;

/* A type map without its element types. */
typedef struct {
    int64_t size;
    int64_t lb, ub, true_lb, true_ub;
    opal_dataloop_t *dataloop;
    int alignment; /* The strictest of its elements'. */

    /*
     * Resizing puts both of the standard's bound markers in the type map, and MPI_LB and MPI_UB put one each. A marker
     * sets its own bound, whatever the data spans, in every type that is made from this one.
     */
    bool has_lb_marker, has_ub_marker;
    int64_t lowest_marker, highest_marker; /* Of either kind. They are set only if there is a marker. */
} ompi_typemap_t;

/* A part of a type signature: `count` copies of another type. */
typedef struct {
    int64_t count;
    ompi_datatype_t *type;
} ompi_part_t;

/* The envelope and the contents of a type, as MPI_Type_get_envelope and MPI_Type_get_contents give them. */
typedef struct {
    int combiner;
    int64_t integer_count, address_count, large_count, type_count;
    int *integers;
    MPI_Aint *addresses;
    int64_t *larges;
    ompi_datatype_t **types; /* They are retained, which also keeps the types of the parts alive. */
} ompi_contents_t;

struct ompi_datatype {
    ompi_object_t object;
    bool committed;
    bool dense;     /* Any number of items of this type are contiguous, from true_lb on. */
    bool permanent; /* It is predefined or one of Fortran's parameterised types, and is never freed. */
    ompi_typemap_t map;

    /* For reductions. They are set for a predefined type and its duplicates. */
    ompi_family_t family;
    opal_number_t number;

    ompi_part_t *parts; /* A basic type has none. */
    int64_t part_count;
    int64_t elements;      /* How many basic elements it has. */
    int64_t external_size; /* Its size in external32. */
    ompi_datatype_t *base; /* The one predefined type that it consists of, or NULL. */
    int depth;             /* It is 0 for a predefined type. */

    _Atomic int user_handles; /* MPI_Type_get_contents returns the same handle again, and each copy must be freed. */
    ompi_contents_t contents;
    ompi_attribute_table_t *attributes;
    char name[MPI_MAX_OBJECT_NAME];
};

/* A buffer as MPI's arguments describe it. */
typedef struct {
    void *buffer;
    int64_t count;
    ompi_datatype_t *type;
} ompi_data_t;

static inline ompi_datatype_t *ompi_predefined_type(MPI_Datatype handle)
{
    return (ompi_datatype_t *)ompi_object_at((uintptr_t)handle);
}

static inline int64_t ompi_extent(const ompi_datatype_t *type)
{
    return type->map.ub - type->map.lb;
}

static inline size_t ompi_data_size(ompi_data_t data)
{
    return (size_t)data.count * (size_t)data.type->map.size;
}

static inline ompi_data_t ompi_bytes(const void *buffer, size_t size)
{
    return (ompi_data_t){(void *)buffer, (int64_t)size, ompi_predefined_type(MPI_BYTE)};
}

/* Returns `count` items of the data, from item `first` on. */
static inline ompi_data_t ompi_slice(ompi_data_t data, int64_t first, int64_t count)
{
    return (ompi_data_t){opal_displace(data.buffer, first * ompi_extent(data.type)), count, data.type};
}

/* Whether one item is contiguous, though there may be gaps between items. */
static inline bool ompi_is_one_block(const ompi_datatype_t *type)
{
    const opal_dataloop_t *dataloop = type->map.dataloop;
    return dataloop->vector_count == 1 && dataloop->vectors->count == 1 && !dataloop->nested;
}

/* Makes the descriptor of a buffer in host memory; device.h is for any other. It borrows the type's dataloop. */
static OPAL_ALWAYS_INLINE opal_buffer_t ompi_data_buffer(ompi_data_t data)
{
    const ompi_datatype_t *type = data.type;
    if (OPAL_LIKELY(type->dense) || data.count == 0 || (data.count == 1 && ompi_is_one_block(type)))
        return opal_buffer_of_bytes(opal_displace(data.buffer, type->map.true_lb), ompi_data_size(data));

    return (opal_buffer_t){.base = data.buffer,
                           .size = ompi_data_size(data),
                           .dataloop = type->map.dataloop,
                           .extent = ompi_extent(type),
                           .kind = OPAL_MEMORY_HOST};
}

/* Copies as many packed bytes as the smaller of the two has. */
OPAL_API void ompi_data_copy(ompi_data_t to, ompi_data_t from);

/* The checker sets this, to see what MPI_Pack and its kin are about to copy. */
extern void (*ompi_pack_observer)(ompi_data_t to, ompi_data_t from);

OPAL_API void ompi_datatype_destroy(ompi_datatype_t *type);

static inline void ompi_datatype_release(ompi_datatype_t *type)
{
    if (OPAL_UNLIKELY(ompi_drop(type)))
        ompi_datatype_destroy(type);
}

/* How many basic elements so many packed bytes hold, or -1 if they end inside an element. */
OPAL_API int64_t ompi_elements_in(const ompi_datatype_t *type, int64_t bytes);

/* The reverse. It gives 0 for a type with no elements. */
OPAL_API int64_t ompi_bytes_of_elements(const ompi_datatype_t *type, int64_t elements);

/* Converts `count` items from their packed bytes to external32 if `encode` is set, and else the other way. */
OPAL_API void ompi_external32_convert(const ompi_datatype_t *type, int64_t count, char *packed, char *external,
                                      bool encode);

#endif
