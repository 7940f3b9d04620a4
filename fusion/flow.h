/* Who reads what in a canonical graph, and what that means for a set of its nodes (L1, L2). */
#ifndef FP_FUSION_FLOW_H
#define FP_FUSION_FLOW_H

#include "fusion/packing.h"
#include "fusion/refusal.h"
#include "ir/graph.h"

typedef struct {
    uint32_t uses;  /* operands, captures and graph outputs that name it */
    uint32_t stamp; /* of the last boundary that touched it */
    uint32_t note;  /* under that stamp: an input's position, or an inner value's uses inside */
} fp_tensor_flow;

typedef struct {
    uint32_t member_stamp, search_stamp;
    uint32_t position; /* among the members, under member_stamp */
    bool always_exits; /* makes a graph output, or starts an ordering edge */
} fp_node_flow;

/* What crosses the edge of a set of nodes. */
typedef struct {
    fp_ids members;
    fp_id_vec inputs;  /* the distinct outside tensors that it reads, by first use */
    fp_id_vec outputs; /* its values that are needed outside */
    bool single_exit;  /* only members.items[0] feeds anything outside */
} fp_boundary;

typedef struct {
    fp_arena *arena;
    const fp_graph *graph;
    fp_dag dag;
    fp_lists products; /* by tensor: the matmuls that have it as their left operand, ascending */
    fp_tensor_flow *tensors;
    fp_node_flow *nodes;
    uint32_t stamp;
    fp_boundary boundary; /* of the set last given to fp_find_boundary */
    fp_id_vec stack;
} fp_flow;

fp_status fp_flow_init(fp_flow *flow, fp_arena *arena, const fp_graph *graph);

/* Linear in the members and their operands, however many consumers those have. */
fp_status fp_find_boundary(fp_flow *flow, fp_ids members);

/* These ask about flow->boundary. */

static inline bool fp_is_member(const fp_flow *flow, uint32_t node)
{
    return node != FP_NONE && flow->nodes[node].member_stamp == flow->stamp;
}

static inline bool fp_leaves(const fp_flow *flow, uint32_t inner_tensor)
{
    return flow->tensors[inner_tensor].note < flow->tensors[inner_tensor].uses;
}

/* Refuses a set that a path leaves and re-enters, or of which `steps` cannot prove that none does.
 */
fp_status fp_check_convex(fp_flow *flow, uint32_t steps, fp_refusal *refusal);

#endif
