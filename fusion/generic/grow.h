/* Grows one generic group backwards from its last nodes. */
#ifndef FP_FUSION_GENERIC_GROW_H
#define FP_FUSION_GENERIC_GROW_H

#include "fusion/generic/fit.h"

enum {
    FP_MARK_FUSABLE = 1 << 0,
    FP_MARK_BAD_DTYPE = 1 << 1, /* grows only with its like, so that it spoils no other group */
    FP_MARK_CUT = 1 << 2,       /* groups are also offered without it */
    FP_MARK_ROOT = 1 << 3,      /* groups are offered that end here */
    FP_MARK_WIDE = 1 << 4,      /* has too many operands or results to be tried in many groups */
    FP_MARK_CLUSTER = 1 << 5,   /* the highest of a cluster of two nodes or more */
    FP_MARK_TILE = 1 << 6,  /* the root of one piece of a region that is too large for a kernel */
    FP_MARK_UNCUT = 1 << 7, /* in such a piece: its ends are arbitrary, so more cuts gain little */
};

/* A node's part in the growth that last touched it. */
typedef struct {
    uint32_t stamp;
    uint32_t readers; /* its consumers inside */
    uint32_t frame;
    uint32_t position; /* among the members, or FP_NONE */
} fp_growing_node;

struct fp_grower {
    fp_planner *planner;
    uint8_t *marks; /* by node */
    fp_growing_node *nodes;
    uint32_t stamp;
    fp_id_vec queue; /* a heap, highest node first */

    /* The last growth. */
    fp_id_vec members; /* descending, so each comes after its consumers */
    fp_id_vec border;  /* fusable producers left out because they are needed outside too */
    bool capped;
    fp_refusal refusal; /* of the first required node that did not fit */
};

typedef struct {
    fp_ids required;   /* descending; they join even if they are needed outside */
    uint32_t limit;    /* of members */
    bool only_these;   /* nothing else joins */
    bool with_escapes; /* any producer joins whose other consumers cannot lead back */
    bool is_region;
    /* Of a group around a matmul, which gives it its rows: the nodes that may join. Else NULL. */
    bool (*admits)(const void *context, uint32_t node);
    const void *context;
} fp_growth;

fp_status fp_grower_create(fp_planner *planner);

/* Forgets the last growth, and gives its memory back until the next. */
void fp_grower_rest(fp_grower *grower);

/* Besides the required nodes, a producer joins once all its consumers have. */
fp_status fp_grow(fp_grower *grower, const fp_growth *growth);

/* Of a node that is a member of the last growth; else FP_NONE. */
static inline uint32_t fp_grown_position(const fp_grower *grower, uint32_t node)
{
    return grower->nodes[node].stamp == grower->stamp ? grower->nodes[node].position : FP_NONE;
}

#endif
