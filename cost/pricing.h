/* What pricer.c, body.c and fusion.c share. */
#ifndef FP_COST_PRICING_H
#define FP_COST_PRICING_H

#include "cost/pricer.h"

#define FP_UNCOUNTED_BODY "a node in its body is uncounted"

typedef struct {
    const fp_type *symbolic, *bound;
} fp_bound_type;

/* How much of a tensor a group reads. */
typedef struct {
    uint32_t stamp;
    fp_expr bytes;
} fp_tensor_read;

struct fp_pricer {
    fp_model *model;
    fp_pricer_options options;
    FP_VEC(fp_bound_type) types;
    fp_index type_index;
    FP_VEC(fp_operand_view) operands; /* of the latest view */
    FP_VEC(fp_tensor_read) reads;     /* by tensor, under the stamps of the latest group */
    uint32_t clock;
};

/* The node as a kernel, with `types` as in fp_fused_node. Valid until the next call. */
fp_node_view fp_view_seen_as(fp_pricer *pricer, const fp_graph *graph, const fp_node *node,
                             const fp_type *const *types);

/* The cost of one launch of the formula. `spec` is NULL for an unfused node. */
fp_cost fp_launch_cost(const fp_pricer *pricer, const fp_kernel_spec *spec,
                       const fp_formula *formula, fp_workload work);

/* Of a node without bodies, given its formula and its workload. */
fp_cost fp_lone_cost(const fp_pricer *pricer, const fp_node *node, const fp_formula *formula,
                     fp_workload work);

/* As fp_node_cost, but a count that is too large is FP_OVERFLOW. */
fp_cost fp_cost_of(fp_pricer *pricer, const fp_graph *graph, const fp_node *node);
/* The same, of a node that has bodies. */
fp_cost fp_cost_of_bodies(fp_pricer *pricer, const fp_graph *graph, const fp_node *node);
/* The same, of a call that stands for a fusion. */
fp_cost fp_cost_of_fusion(fp_pricer *pricer, const fp_node *call);

#endif
