/* Kernels that reduce, or that work on whole rows. */
#include "cost/families/family.h"
#include "cost/families/work.h"

/* With `ceil_mode` a window may be far larger than the image, as some models pool globally. */
static fp_expr pool_flops(fp_exprs *x, const fp_node_view *n)
{
    fp_expr flops = fp_pool_flops(x, n);

    if (!((const fp_window_params *)n->params)->ceil_mode)
        return flops;

    const fp_type *image = fp_view_input(n, 0);

    return fp_min(x, flops,
                  fp_mul(x, fp_per_result(x, n, 1), fp_dims_product(x, image, 2, image->rank)));
}

static fp_formula sweep(fp_exprs *x, const fp_node_view *n, int64_t flops_per_element)
{
    return fp_kernel_formula(x, n, fp_per_input(x, n, flops_per_element), FP_LAUNCH_NS);
}

fp_formula fp_family_reduction(fp_exprs *x, const fp_node_view *n)
{
    if (n->op == FP_OP_MAX_POOL || n->op == FP_OP_AVERAGE_POOL || n->op == FP_OP_QLINEAR_POOL)
        return fp_kernel_formula(x, n, pool_flops(x, n), FP_LAUNCH_NS);
    return sweep(x, n, 1);
}

fp_formula fp_family_reduce_to(fp_exprs *x, const fp_node_view *n)
{
    return sweep(x, n, 1);
}

/* Five passes: find the maxima, mark them, count ties, share the gradient, and spread it. */
fp_formula fp_family_reduce_max_to_backward(fp_exprs *x, const fp_node_view *n)
{
    fp_expr passes = fp_per_input(x, n, 5), reduced = fp_input_elements(x, n, 1);
    fp_expr moved = fp_add(x, passes, fp_scale(x, 3, reduced));

    return (fp_formula){
        .flops = fp_add(x, passes, fp_scale(x, 2, reduced)),
        .bytes_moved = fp_bytes_of(x, fp_view_input(n, 0)->dtype, moved),
        .overhead_ns = FP_LAUNCH_NS,
    };
}

fp_formula fp_family_argindex(fp_exprs *x, const fp_node_view *n)
{
    return sweep(x, n, 1);
}

fp_formula fp_family_softmax_last_dim(fp_exprs *x, const fp_node_view *n)
{
    switch (n->op) {
    case FP_OP_SOFTMAX_BACKWARD:
        return sweep(x, n, 4);
    case FP_OP_LOG_SOFTMAX_BACKWARD:
        return sweep(x, n, FP_TRANSCENDENTAL_FLOPS + 3);
    default:
        return sweep(x, n, FP_TRANSCENDENTAL_FLOPS + 4);
    }
}

fp_formula fp_family_norm_last_dim(fp_exprs *x, const fp_node_view *n)
{
    switch (n->op) {
    case FP_OP_RMS_NORM:
        return sweep(x, n, 4);
    case FP_OP_LAYER_NORM_BACKWARD:
        return sweep(x, n, 12);
    default:
        return sweep(x, n, 7);
    }
}

fp_formula fp_family_rope(fp_exprs *x, const fp_node_view *n)
{
    return sweep(x, n, 4);
}

/* Only each row's target is normalised, at the price of one logarithm. */
fp_formula fp_family_fused_softmax_cross_entropy(fp_exprs *x, const fp_node_view *n)
{
    fp_expr sums = fp_per_input(x, n, FP_TRANSCENDENTAL_FLOPS + 3);
    fp_expr logarithms = fp_scale(x, FP_TRANSCENDENTAL_FLOPS, fp_input_elements(x, n, 1));

    return fp_kernel_formula(x, n, fp_add(x, sums, logarithms), FP_LAUNCH_NS);
}
