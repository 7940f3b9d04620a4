/* Reading a kernel's operands. A slot past the end is an omitted operand. */
#ifndef FP_COST_VIEW_H
#define FP_COST_VIEW_H

#include "cost/estimate.h"

static inline bool fp_view_has(const fp_node_view *n, uint32_t slot)
{
    return slot < n->input_count && n->inputs[slot].type;
}

/* The unknown type when it is omitted, so that a formula that needs it is unknown too. */
static inline const fp_type *fp_view_input(const fp_node_view *n, uint32_t slot)
{
    return fp_view_has(n, slot) ? n->inputs[slot].type : &fp_unknown_type;
}

static inline const fp_type *fp_view_result(const fp_node_view *n)
{
    return n->output_count && n->outputs[0].type ? n->outputs[0].type : &fp_unknown_type;
}

static inline fp_expr fp_input_dim(const fp_node_view *n, uint32_t slot, int axis)
{
    return fp_dim(fp_view_input(n, slot), axis);
}

static inline fp_expr fp_input_elements(fp_exprs *x, const fp_node_view *n, uint32_t slot)
{
    return fp_elements(x, fp_view_input(n, slot));
}

/* `factor` for each element of the first operand: the I of docs/costs.md. */
static inline fp_expr fp_per_input(fp_exprs *x, const fp_node_view *n, int64_t factor)
{
    return fp_scale(x, factor, fp_input_elements(x, n, 0));
}

/* `factor` for each element of the first result: the Y of docs/costs.md. */
static inline fp_expr fp_per_result(fp_exprs *x, const fp_node_view *n, int64_t factor)
{
    return fp_scale(x, factor, fp_elements(x, fp_view_result(n)));
}

/* The product of every size but the last. */
static inline fp_expr fp_row_count(fp_exprs *x, const fp_type *type)
{
    return fp_dims_product(x, type, 0, type->rank - 1);
}

#endif
