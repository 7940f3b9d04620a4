/* Kernels that mostly move elements. cost/traffic.c knows which of them read only a part. */
#include <string.h>

#include "cost/families/family.h"

static fp_formula move(fp_exprs *x, const fp_node_view *n, fp_expr flops)
{
    return fp_kernel_formula(x, n, flops, FP_LAUNCH_NS);
}

fp_formula fp_family_view(fp_exprs *x, const fp_node_view *n)
{
    (void)x;
    (void)n;
    return fp_free_formula();
}

fp_formula fp_family_concat(fp_exprs *x, const fp_node_view *n)
{
    return move(x, n, FP_NOUGHT);
}

fp_formula fp_family_shape_op(fp_exprs *x, const fp_node_view *n)
{
    return move(x, n, n->op == FP_OP_CUMSUM ? fp_per_input(x, n, 1) : FP_NOUGHT);
}

/* One FLOP for each element that is combined with another. */
static fp_expr combined_elements(fp_exprs *x, const fp_node_view *n)
{
    switch (n->op) {
    case FP_OP_SCATTER:
    case FP_OP_SCATTER_ND:
        if (((const fp_scatter_params *)n->params)->reduction == FP_SCATTER_NONE)
            return FP_NOUGHT;
        return fp_input_elements(x, n, 2);
    case FP_OP_INDEX_ADD:
    case FP_OP_SCATTER_ADD:
        return fp_input_elements(x, n, 2);
    case FP_OP_NLL_LOSS:
        if (((const fp_loss_params *)n->params)->reduction == FP_LOSS_NONE)
            return FP_NOUGHT;
        return fp_input_elements(x, n, 1);
    default:
        return FP_NOUGHT;
    }
}

fp_formula fp_family_indexing(fp_exprs *x, const fp_node_view *n)
{
    return move(x, n, combined_elements(x, n));
}

/* One multiply-add for each neighbour that an element is interpolated from. */
fp_formula fp_family_resize(fp_exprs *x, const fp_node_view *n)
{
    const fp_resize_params *params = n->params;
    bool cubic = strstr(params->mode, "cubic") != NULL;

    if (!cubic && !strstr(params->mode, "linear"))
        return move(x, n, FP_NOUGHT);

    int rank = fp_view_result(n)->rank;
    int spatial_axes = rank > 2 ? rank - 2 : rank;
    int64_t axes = params->axes.count ? (int64_t)params->axes.count : spatial_axes;
    fp_expr flops = fp_per_result(x, n, 2);

    for (int i = 0; i < axes && i < rank; i++)
        flops = fp_scale(x, cubic ? 4 : 2, flops);
    return move(x, n, flops);
}

fp_formula fp_family_non_zero(fp_exprs *x, const fp_node_view *n)
{
    return move(x, n, fp_per_input(x, n, 1));
}

/* A sequence holds references to its items; only splitting and joining copy them. */
fp_formula fp_family_sequence(fp_exprs *x, const fp_node_view *n)
{
    if (n->op != FP_OP_SPLIT_TO_SEQUENCE && n->op != FP_OP_CONCAT_FROM_SEQUENCE)
        return fp_free_formula();

    const fp_type *whole =
        n->op == FP_OP_SPLIT_TO_SEQUENCE ? fp_view_input(n, 0) : fp_view_result(n);

    return (fp_formula){FP_NOUGHT, fp_scale(x, 2, fp_type_bytes(x, whole)), FP_LAUNCH_NS};
}
