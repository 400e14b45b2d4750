/* Random derived datatypes, each with a naive model: the place of every byte, in the order of packing. */
#ifndef TEST_HARNESS_RANDOM_TYPE_H
#define TEST_HARNESS_RANDOM_TYPE_H

#include "harness.h"

typedef struct {
    MPI_Datatype type; /* derived, and not committed */
    int size;
    MPI_Aint *places;
    MPI_Aint lb, ub; /* always set by resizing, so that the model needs no rule for padding */
} model_t;

static inline void model_add(model_t *model, const model_t *part, MPI_Aint at, int count)
{
    model->places =
        realloc(model->places, ((size_t)model->size + (size_t)count * (size_t)part->size + 1) * sizeof(MPI_Aint));
    CHECK(model->places);
    for (int i = 0; i < count; i++)
        for (int k = 0; k < part->size; k++)
            model->places[model->size++] = at + i * (part->ub - part->lb) + part->places[k];
}

static inline void model_free(model_t *model)
{
    MPI_Type_free(&model->type);
    free(model->places);
}

static inline model_t random_basic_type(void)
{
    static const MPI_Datatype basics[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_C_DOUBLE_COMPLEX};
    int which = random_below(5);
    model_t model = {.size = 1 << which, .ub = 1 << which, .places = calloc(16, sizeof(MPI_Aint))};
    CHECK(model.places);
    for (int i = 0; i < model.size; i++)
        model.places[i] = i;
    MPI_Type_dup(basics[which], &model.type);
    return model;
}

/* Its bounds take in all its bytes, so no two items overlap. */
static inline void model_resize(model_t *model)
{
    MPI_Datatype inner = model->type;
    for (int i = 0; i < model->size; i++) {
        model->lb = i == 0 || model->places[i] < model->lb ? model->places[i] : model->lb;
        model->ub = i == 0 || model->places[i] >= model->ub ? model->places[i] + 1 : model->ub;
    }
    model->ub += random_below(3) ? 0 : random_below(9);
    MPI_Type_create_resized(inner, model->lb, model->ub - model->lb, &model->type);
    MPI_Type_free(&inner);
}

/* With `ascending`, the bytes come in the order of their places and none is negative, as a file's view needs. */
static inline model_t random_type(int depth, bool ascending)
{
    enum { BLOCKS = 4 };
    if (depth == 0)
        return random_basic_type();
    model_t parts[BLOCKS], model = {0};
    for (int i = 0; i < BLOCKS; i++)
        parts[i] = random_type(i ? random_below(depth) : depth - 1, ascending);
    MPI_Aint extent = parts[0].ub - parts[0].lb;
    int count = random_between(1, BLOCKS), length = random_between(1, 4), kind = random_below(4);
    if (kind == 0) {
        int stride = (length + random_below(3)) * (ascending || random_below(3) ? 1 : -1);
        count *= depth == 1 ? 5 : 1;
        MPI_Type_vector(count, length, stride, parts[0].type, &model.type);
        for (int i = 0; i < count; i++)
            model_add(&model, &parts[0], extent * i * stride, length);
    } else if (kind == 1) {
        int sizes[] = {count + 1, length + 2}, starts[] = {random_below(2), random_below(3)};
        MPI_Type_create_subarray(2, sizes, (int[]){count, length}, starts, MPI_ORDER_C, parts[0].type, &model.type);
        for (int i = 0; i < count; i++)
            model_add(&model, &parts[0], extent * ((starts[0] + i) * sizes[1] + starts[1]), length);
    } else {
        int lengths[BLOCKS];
        MPI_Aint displacements[BLOCKS], end = 0;
        MPI_Datatype types[BLOCKS];
        bool backwards = !ascending && random_below(2);
        for (int i = 0; i < count; i++) {
            const model_t *part = &parts[kind == 2 ? 0 : i];
            lengths[i] = random_between(i == 0, 3);
            MPI_Aint span = lengths[i] * (part->ub - part->lb),
                     start = end + (MPI_Aint)random_below(2) * random_below(9);
            displacements[i] = (backwards ? -start - span : start) - part->lb;
            end = start + span;
            types[i] = part->type;
            model_add(&model, part, displacements[i], lengths[i]);
        }
        if (kind == 2)
            MPI_Type_create_hindexed(count, lengths, displacements, types[0], &model.type);
        else
            MPI_Type_create_struct(count, lengths, displacements, types, &model.type);
    }
    for (int i = 0; i < BLOCKS; i++)
        model_free(&parts[i]);
    model_resize(&model);
    return model;
}

/* Where byte `index` of several items lies. */
static inline MPI_Aint model_place(const model_t *model, size_t index)
{
    return (MPI_Aint)(index / (size_t)model->size) * (model->ub - model->lb) +
           model->places[index % (size_t)model->size];
}

#endif
