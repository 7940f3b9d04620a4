/* Products, convolutions and scans. */
#include "cost/families/family.h"
#include "cost/families/work.h"
#include "ir/operand.h"

enum { BIAS = 2, RESIDUAL = 3, QMATMUL_BIAS = 5 };

/* The core of the work, then `cheap_ops` and an activation on each element of the result. */
static fp_formula contraction(fp_exprs *x, const fp_node_view *n, fp_expr core, int cheap_ops,
                              fp_op activation)
{
    fp_expr epilogue = fp_add(x, fp_per_result(x, n, cheap_ops),
                              fp_activation_flops(x, n, activation, fp_default_formula));

    return fp_kernel_formula(x, n, fp_add(x, core, epilogue), FP_CONTRACTION_LAUNCH_NS);
}

fp_formula fp_family_matmul(fp_exprs *x, const fp_node_view *n)
{
    const fp_matmul_params *params = n->params;

    return contraction(x, n, fp_matmul_flops(x, n), params->alpha != 1, params->activation);
}

fp_formula fp_family_fused_linear(fp_exprs *x, const fp_node_view *n)
{
    const fp_matmul_params *params = n->params;
    int bias_ops = fp_view_has(n, BIAS) ? 1 + (params->beta != 1) : 0;
    int cheap_ops = (params->alpha != 1) + bias_ops + fp_view_has(n, RESIDUAL);

    return contraction(x, n, fp_matmul_flops(x, n), cheap_ops, params->activation);
}

/* The sums of an integer product or convolution are scaled and shifted. */
fp_formula fp_family_scaled_matmul(fp_exprs *x, const fp_node_view *n)
{
    return contraction(x, n, fp_matmul_flops(x, n), 2, FP_OP_OPAQUE);
}

fp_formula fp_family_qlinear_conv(fp_exprs *x, const fp_node_view *n)
{
    return contraction(x, n, fp_conv_flops(x, n), 2, FP_OP_OPAQUE);
}

/* Each weight is shifted and scaled once. */
fp_formula fp_family_qmatmul(fp_exprs *x, const fp_node_view *n)
{
    fp_expr core = fp_add(x, fp_matmul_flops(x, n), fp_scale(x, 2, fp_quantised_weights(x, n)));

    return contraction(x, n, core, fp_view_has(n, QMATMUL_BIAS), FP_OP_OPAQUE);
}

/* Each weight is looked up, then scaled once. */
fp_formula fp_family_nf4_matmul(fp_exprs *x, const fp_node_view *n)
{
    int64_t block_size = ((const fp_qmatmul_params *)n->params)->block_size, depth;

    if (block_size <= 0 || (fp_as_int(x, fp_input_dim(n, 0, -1), &depth) && depth % block_size))
        return fp_infeasible("its block size does not divide the depth of the product");

    fp_expr core = fp_add(x, fp_matmul_flops(x, n), fp_quantised_weights(x, n));

    return contraction(x, n, core, 0, FP_OP_OPAQUE);
}

static fp_formula convolution(fp_exprs *x, const fp_node_view *n)
{
    int cheap_ops = 0;

    /* An integer convolution has zero points in these slots. */
    for (uint32_t slot = FP_CONV_BIAS; slot <= FP_CONV_SHIFT; slot++)
        cheap_ops += n->op != FP_OP_CONV_INTEGER && fp_view_has(n, slot);
    return contraction(x, n, fp_conv_flops(x, n), cheap_ops,
                       ((const fp_window_params *)n->params)->activation);
}

fp_formula fp_family_conv2d(fp_exprs *x, const fp_node_view *n)
{
    if (!((const fp_window_params *)n->params)->folded || n->input_count <= FP_CONV_SCALE)
        return convolution(x, n);

    /* Folding leaves nothing of a batch norm but a bias. */
    fp_operand_view inputs[] = {n->inputs[FP_CONV_INPUT], n->inputs[FP_CONV_WEIGHTS],
                                n->inputs[FP_CONV_BIAS], n->inputs[FP_CONV_RESIDUAL]};
    fp_node_view folded = *n;

    if (!fp_view_has(n, FP_CONV_BIAS) && fp_view_has(n, FP_CONV_SHIFT))
        inputs[FP_CONV_BIAS] = n->inputs[FP_CONV_SHIFT];
    folded.inputs = inputs;
    folded.input_count = FP_COUNT_OF(inputs);
    return convolution(x, &folded);
}

fp_formula fp_family_conv_transpose2d(fp_exprs *x, const fp_node_view *n)
{
    return fp_family_conv2d(x, n);
}

fp_formula fp_family_causal_conv1d(fp_exprs *x, const fp_node_view *n)
{
    bool use_silu = ((const fp_causal_conv_params *)n->params)->use_silu;

    return contraction(x, n, fp_conv_flops(x, n), fp_view_has(n, BIAS),
                       use_silu ? FP_OP_SILU : FP_OP_OPAQUE);
}

fp_formula fp_family_rnn(fp_exprs *x, const fp_node_view *n)
{
    return fp_kernel_formula(x, n, fp_rnn_flops(x, n), FP_CONTRACTION_LAUNCH_NS);
}

fp_formula fp_family_einsum(fp_exprs *x, const fp_node_view *n)
{
    uint32_t overhead_ns = n->input_count > 1 ? FP_CONTRACTION_LAUNCH_NS : FP_LAUNCH_NS;

    return fp_kernel_formula(x, n, fp_einsum_flops(x, n), overhead_ns);
}

/* Each input element updates a state as wide as the last axis of B. */
static fp_formula scan(fp_exprs *x, const fp_node_view *n, int64_t flops_per_state)
{
    fp_expr flops = fp_mul(x, fp_per_input(x, n, flops_per_state), fp_input_dim(n, 3, -1));

    return fp_kernel_formula(x, n, flops, FP_LAUNCH_NS);
}

fp_formula fp_family_selective_scan(fp_exprs *x, const fp_node_view *n)
{
    return scan(x, n, FP_TRANSCENDENTAL_FLOPS + 6);
}

fp_formula fp_family_ssd_chunk_scan(fp_exprs *x, const fp_node_view *n)
{
    return scan(x, n, 8);
}
