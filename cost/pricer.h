/* Costs nodes of one model, for one target and one binding of sizes. */
#ifndef FP_COST_PRICER_H
#define FP_COST_PRICER_H

#include "cost/target.h"
#include "ir/model.h"

typedef struct fp_bindings fp_bindings;
typedef struct fp_pricer fp_pricer;

typedef struct {
    const fp_target *target;
    const fp_bindings *bindings; /* NULL: every kind's default */
    fp_subst *sizes;             /* NULL: none is bound */
    fp_convention convention;
} fp_pricer_options;

/* Lives in the model's arena, and adds to its types and expressions. NULL when out of memory. */
fp_pricer *fp_pricer_create(fp_model *model, const fp_pricer_options *options);

fp_model *fp_pricer_model(const fp_pricer *pricer);

/* An interned type with the bound sizes substituted; a size that comes out negative is unknown.
 * Remembered, so it is cheap to ask again. */
const fp_type *fp_pricer_type(fp_pricer *pricer, const fp_type *type);

/* A node of `graph`, the model's or one of its bodies. Views, arithmetic on sizes and nodes that
 * read only constants are free; a node with bodies does and moves what they do, and only its cost
 * has their overheads. */
fp_formula fp_node_formula(fp_pricer *pricer, const fp_graph *graph, const fp_node *node);

/* Whether it computes nothing at run time, or only from sizes. */
bool fp_node_is_folded(const fp_graph *graph, const fp_node *node);

/* Any kernel, through the binding table. */
fp_formula fp_view_formula(fp_pricer *pricer, const fp_node_view *view);
/* Whether that formula comes from a function that a framework bound. */
bool fp_view_is_custom(const fp_pricer *pricer, const fp_node_view *view);

/* What the time of a kernel, or of a node without bodies, depends on besides its counts. */
fp_workload fp_view_workload(fp_pricer *pricer, const fp_node_view *view);
fp_workload fp_node_workload(fp_pricer *pricer, const fp_graph *graph, const fp_node *node);

/* The bytes that a member of a group reads of one input: none of a literal or of an operand that
 * only describes the work, and of one that it gathers from or slices, the part read. */
fp_expr fp_bytes_read_in_group(fp_pricer *pricer, const fp_graph *graph, const fp_node *node,
                               uint32_t slot);

/* A node's formula, and its time where that is a number. FP_ERR_OVERFLOW names the node. A time
 * that is too large is no error, but gives the cost a `reason`. */
fp_status fp_node_cost(fp_pricer *pricer, const fp_graph *graph, uint32_t node, fp_cost *cost,
                       fp_error *error);

#endif
