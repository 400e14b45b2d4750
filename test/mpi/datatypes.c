/* Derived datatypes, against a list of the place of every byte. */
#include "random_type.h"

#define EVERY_ISA "; opal_vector_instructions=avx2; opal_vector_instructions=portable"

typedef struct {
    model_t model;
    int count;
    size_t span, bytes;
    char *memory, *base;
} typed_t;

static typed_t random_buffer(int most_bytes)
{
    typed_t it = {.model = random_type(random_between(1, 3), false)};
    MPI_Type_commit(&it.model.type);
    it.count = random_between(1, most_bytes / it.model.size + 1);
    it.span = (size_t)it.count * (size_t)(it.model.ub - it.model.lb);
    it.bytes = (size_t)it.count * (size_t)it.model.size;
    CHECK((it.memory = calloc(it.span, 1)));
    it.base = (char *)((uintptr_t)it.memory - (uintptr_t)it.model.lb);
    return it;
}

static char *byte_of(const typed_t *it, size_t index)
{
    return it->memory + (model_place(&it->model, index) - it->model.lb);
}

/* Checks that the buffer has these bytes and that its gaps are still zero, and clears it. */
static void check_and_clear(typed_t *it, const char *packed)
{
    for (size_t i = 0; i < it->bytes; i++) {
        CHECK(*byte_of(it, i) == packed[i]);
        *byte_of(it, i) = 0;
    }
    for (size_t i = 0; i < it->span; i++)
        CHECK(it->memory[i] == 0);
}

static void discard(typed_t *it)
{
    model_free(&it->model);
    free(it->memory);
}

TEST(packing_follows_the_model, .ranks = "1", .btls = "self", .settings = EVERY_ISA)
{
    char *packed = scratch(1 << 20, 1), *again = scratch(1 << 20, 1);
    for (int round = 0; round < 400; round++) {
        typed_t it = random_buffer(6000);
        int position = 0, type_size;
        MPI_Type_size(it.model.type, &type_size);
        CHECK_EQUAL(type_size, it.model.size);
        fill_pattern(packed, it.bytes, round);
        MPI_Unpack(packed, (int)it.bytes, &position, it.base, it.count, it.model.type, MPI_COMM_SELF);
        CHECK_EQUAL(position, it.bytes);
        MPI_Pack(it.base, it.count, it.model.type, again, (int)it.bytes, &(int){0}, MPI_COMM_SELF);
        CHECK(has_pattern(again, it.bytes, round));
        check_and_clear(&it, packed);
        discard(&it);
    }
}

/* Pieces end inside items, so the cursor has to seek. */
TEST(messages_follow_the_model, .ranks = "1 2",
     .settings = "; pml_ob1_fragment=1031 pml_ob1_patience=0; opal_uncached_stores=always; orte_yield_when_idle=true")
{
    char *packed = scratch(1 << 20, 1), *back = scratch(1 << 20, 1);
    int peer = size - 1 - rank;
    for (int round = 0; round < 40; round++) {
        typed_t it = random_buffer(round % 2 ? 300000 : 9000);
        fill_pattern(packed, it.bytes, round);
        MPI_Sendrecv(packed, (int)it.bytes, MPI_PACKED, peer, 0, it.base, it.count, it.model.type, peer, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(it.base, it.count, it.model.type, peer, 0, back, (int)it.bytes, MPI_PACKED, peer, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(has_pattern(back, it.bytes, round));
        check_and_clear(&it, packed);
        discard(&it);
    }
}

TEST(a_struct_is_padded_as_in_c, .ranks = "1", .btls = "self")
{
    MPI_Datatype type;
    MPI_Aint lb, extent;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, sizeof(double)}, (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR},
                           &type);
    MPI_Type_get_extent(type, &lb, &extent);
    CHECK_EQUAL(extent, sizeof(double) + _Alignof(double));
    MPI_Type_get_true_extent(type, &lb, &extent);
    CHECK_EQUAL(extent, sizeof(double) + 1);
    MPI_Type_free(&type);
}

TEST(external32_is_big_endian, .ranks = "1", .btls = "self")
{
    unsigned char bytes[12];
    MPI_Aint position = 0;
    long back;
    MPI_Pack_external("external32", &(long){-2}, 1, MPI_LONG, bytes, sizeof bytes, &position);
    MPI_Pack_external("external32", &(double){1}, 1, MPI_DOUBLE, bytes, sizeof bytes, &position);
    CHECK(position == 12 && !memcmp(bytes, "\xff\xff\xff\xfe\x3f\xf0\0\0\0\0\0\0", 12));
    MPI_Unpack_external("external32", bytes, sizeof bytes, &(MPI_Aint){0}, &back, 1, MPI_LONG);
    CHECK_EQUAL(back, -2);
}
