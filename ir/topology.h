/* The one door to igraph. Its handlers are global and Debian's build is not thread-safe, so calls
 * are serialised, and its numbering must never break a tie. */
#ifndef FP_IR_TOPOLOGY_H
#define FP_IR_TOPOLOGY_H

#include "base/vec.h"

typedef struct {
    uint32_t from, to;
} fp_edge;

typedef FP_VEC(fp_edge) fp_edge_vec;

typedef struct {
    uint32_t vertex_count;
    const fp_edge *edges;
    size_t edge_count;
} fp_digraph;

/* Fills order[vertex_count]. FP_ERR_INVALID_GRAPH, without a message, when there is a cycle. */
fp_status fp_topological_order(fp_digraph graph, uint32_t *order);

typedef enum { FP_WEAKLY_CONNECTED, FP_STRONGLY_CONNECTED } fp_connectedness;

/* Fills component[vertex_count]. Components are numbered in the order of their lowest vertices. */
fp_status fp_components(fp_digraph graph, fp_connectedness kind, uint32_t *component,
                        uint32_t *component_count);

/* Fills x[vertex_count], for drawing a graph whose edges each go from one layer to the next. The
 * vertices are sorted by layer, and those of one layer come out at least 1 apart. */
fp_status fp_arrange_layers(fp_digraph graph, const uint32_t *layers, double *x);

#endif
