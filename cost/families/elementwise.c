/* Kernels that make each element of the result on its own. */
#include "cost/families/family.h"

static fp_formula map(fp_exprs *x, const fp_node_view *n, int64_t flops_per_element)
{
    return fp_kernel_formula(x, n, fp_per_result(x, n, flops_per_element), FP_LAUNCH_NS);
}

fp_formula fp_family_elementwise_unary(fp_exprs *x, const fp_node_view *n)
{
    return map(x, n, 1);
}

/* One transcendental, and the cheap operations around it. */
fp_formula fp_family_elementwise_unary_transcendental(fp_exprs *x, const fp_node_view *n)
{
    switch (n->op) {
    case FP_OP_SILU:
        return map(x, n, FP_TRANSCENDENTAL_FLOPS + 1);
    case FP_OP_GELU:
        return map(x, n, FP_TRANSCENDENTAL_FLOPS + 4);
    case FP_OP_GELU_TANH:
        return map(x, n, FP_TRANSCENDENTAL_FLOPS + 7 + fp_view_has(n, 1));
    default:
        return map(x, n, FP_TRANSCENDENTAL_FLOPS);
    }
}

fp_formula fp_family_elementwise_binary(fp_exprs *x, const fp_node_view *n)
{
    return map(x, n, (int64_t)n->input_count - 1 + (n->op == FP_OP_MEAN));
}

fp_formula fp_family_comparison(fp_exprs *x, const fp_node_view *n)
{
    return map(x, n, 1);
}

fp_formula fp_family_where(fp_exprs *x, const fp_node_view *n)
{
    return map(x, n, 1);
}

fp_formula fp_family_masked_fill(fp_exprs *x, const fp_node_view *n)
{
    return map(x, n, 0);
}

fp_formula fp_family_scalar_op(fp_exprs *x, const fp_node_view *n)
{
    /* In training it must first find its statistics, as any other norm does. */
    if (n->op == FP_OP_BATCH_NORM && ((const fp_batch_norm_params *)n->params)->training_mode)
        return fp_family_norm_last_dim(x, n);
    return map(x, n, n->op == FP_OP_POWI_BACKWARD ? 4 : 2);
}

fp_formula fp_family_cast(fp_exprs *x, const fp_node_view *n)
{
    return map(x, n, 0);
}

/* A draw costs as much as a transcendental, and making it normal costs another. */
fp_formula fp_family_random(fp_exprs *x, const fp_node_view *n)
{
    bool normal = n->op == FP_OP_RANDOM_NORMAL || n->op == FP_OP_RANDOM_NORMAL_LIKE;

    return map(x, n, FP_TRANSCENDENTAL_FLOPS * (1 + normal));
}

/* A draw, a comparison and a product. Without a training mode it is a view. */
fp_formula fp_family_dropout(fp_exprs *x, const fp_node_view *n)
{
    return fp_view_has(n, 2) ? map(x, n, FP_TRANSCENDENTAL_FLOPS + 2) : fp_free_formula();
}
