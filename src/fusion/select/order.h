/* An order in which to eliminate the vertices of a sparse graph so that few are entangled at once:
 * always one with the fewest neighbours, which then become each other's. */
#ifndef FP_FUSION_SELECT_ORDER_H
#define FP_FUSION_SELECT_ORDER_H

#include "base/index.h"

enum { FP_ORDER_MAX_DEGREE = 24 };

typedef struct {
    uint32_t ends[2];
    uint32_t next[2]; /* among the links of each end */
} fp_link;

typedef struct {
    uint32_t first_link;
    uint32_t degree;    /* FP_NONE once eliminated */
    uint32_t last_peer; /* saves looking up a link that is added again and again */
} fp_order_vertex;

/* Its memory serves one graph after another. Start from (fp_order){.arena = arena}. */
typedef struct {
    fp_arena *arena;
    FP_VEC(fp_order_vertex) vertices;
    FP_VEC(fp_link) links;
    fp_index index;
    fp_id_vec by_degree[FP_ORDER_MAX_DEGREE + 1]; /* stacks, which keep outdated entries */
} fp_order;

fp_status fp_order_begin(fp_order *order, uint32_t vertex_count);
/* Repeats are ignored, and the order of the calls does not affect the result. */
fp_status fp_order_link(fp_order *order, uint32_t a, uint32_t b);
/* Lists every vertex in `sequence`. FP_ERR_LIMIT when the graph is too far from a tree. */
fp_status fp_order_finish(fp_order *order, fp_id_vec *sequence);

#endif
