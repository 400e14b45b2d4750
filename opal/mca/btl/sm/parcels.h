/*
 * A core writes fastest to lines that it has just read. So where long payloads go both ways, they travel in parcels,
 * and whoever reads a parcel keeps it for a payload of its own. Nothing is ever given back: a process that has none
 * left uses its ring's data area.
 */
#ifndef OPAL_MCA_BTL_SM_PARCELS_H
#define OPAL_MCA_BTL_SM_PARCELS_H

#include "opal/mca/btl/sm/ring.h"

enum {
    SM_PARCELS = 8, /* lie behind each wide ring, and start with its writer */
    SM_PARCEL_MIN = 512,
    SM_PARCEL_BYTES = 16 << 10, /* longer payloads are parts of messages that would push the parcels out of the cache */
    SM_PARCEL_PATIENCE = 16,
};

/* One end's view of the parcels of two rings. Starts zeroed, with none. */
typedef struct {
    char *homes[2]; /* behind the ring that it writes, and the one that it reads */
    unsigned count, misfits;
    struct {
        unsigned number;    /* ours come first */
        uint32_t warm;      /* the bytes that we read; those after them may be in the peer's cache */
    } held[2 * SM_PARCELS]; /* the latest is last */
} sm_parcels_t;

static inline char *sm_parcel_at(const sm_parcels_t *parcels, unsigned number)
{
    return parcels->homes[number / SM_PARCELS] + (size_t)(number % SM_PARCELS) * SM_PARCEL_BYTES;
}

/* The number by which the other end knows a parcel. */
static inline unsigned sm_parcel_mirror(unsigned number)
{
    return (number + SM_PARCELS) % (2 * SM_PARCELS);
}

static inline void sm_parcel_keep(sm_parcels_t *parcels, unsigned number, size_t length)
{
    parcels->held[parcels->count].number = number;
    parcels->held[parcels->count++].warm = (uint32_t)length;
}

static inline void sm_parcels_start(sm_parcels_t *parcels, char *written, char *read)
{
    *parcels = (sm_parcels_t){.homes = {written, read}};
    for (unsigned number = 0; number < SM_PARCELS; number++)
        sm_parcel_keep(parcels, number, SM_PARCEL_BYTES);
}

/* Takes the latest that is warm enough. Now and then it takes the oldest instead, or longer payloads would never fit.
 */
static inline bool sm_parcel_take(sm_parcels_t *parcels, size_t length, unsigned *number)
{
    unsigned end = parcels->count;
    while (end && parcels->held[end - 1].warm < length)
        end--;
    if (!end && (!parcels->count || ++parcels->misfits % SM_PARCEL_PATIENCE))
        return false;
    unsigned place = end ? end - 1 : 0;
    *number = parcels->held[place].number;
    for (parcels->count--; place < parcels->count; place++)
        parcels->held[place] = parcels->held[place + 1];
    return true;
}

#endif
