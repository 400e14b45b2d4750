/* Collectives in stages: within each node, and among one leader from each. Other components plan the stages. */
#ifndef OMPI_MCA_COLL_HAN_HAN_H
#define OMPI_MCA_COLL_HAN_HAN_H

#include "ompi/mca/coll/coll.h"

/* A communicator's nodes, numbered in the order of their first ranks. */
typedef struct {
    int nodes, own_node, own_place; /* the place is within the node */
    bool in_order;                  /* each node has consecutive ranks */
    int *node_of;                   /* by rank */
    int *members;                   /* the ranks, node by node */
    int *starts;                    /* where each node's begin among them, and the last's end */
    int *leaders;                   /* each node's first rank */
    int numbers[];
} han_layout_t;

/* Each adds the call's steps, or returns false. */
typedef bool han_planner_t(ompi_schedule_t *schedule, const ompi_coll_t *call, const han_layout_t *layout);
han_planner_t han_barrier, han_bcast, han_reduce, han_allgather;

extern size_t han_allgather_limit;

#endif
