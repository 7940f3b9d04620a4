/* A count depends on what a node computes, not on how it is spelled: a com.microsoft operator or a
 * native kind counts as the standard operators that it stands for, so both Gelus count alike. */
#include "cost/onnx_count.h"

#include "cost/families/attention.h"
#include "cost/families/family.h"
#include "cost/families/work.h"

/* ---- Rules. A table row multiplies one of them by its factor. -------------------------------- */

typedef fp_expr rule(fp_exprs *x, const fp_node_view *n);

static fp_expr nothing(fp_exprs *x, const fp_node_view *n)
{
    (void)x;
    (void)n;
    return FP_NOUGHT;
}

static fp_expr result(fp_exprs *x, const fp_node_view *n)
{
    return fp_per_result(x, n, 1);
}

static fp_expr input(fp_exprs *x, const fp_node_view *n)
{
    return fp_per_input(x, n, 1);
}

static fp_expr all_results(fp_exprs *x, const fp_node_view *n)
{
    fp_expr elements = FP_NOUGHT;

    for (uint32_t slot = 0; slot < n->output_count; slot++)
        if (n->outputs[slot].type)
            elements = fp_add(x, elements, fp_elements(x, n->outputs[slot].type));
    return elements;
}

static fp_expr rank(fp_exprs *x, const fp_node_view *n)
{
    const fp_type *type = n->op == FP_OP_SHAPE ? fp_view_input(n, 0) : fp_view_result(n);

    return type->rank == FP_RANK_UNKNOWN ? FP_UNKNOWN : fp_int(x, type->rank);
}

static fp_expr variadic(fp_exprs *x, const fp_node_view *n)
{
    return fp_per_result(x, n, (int64_t)n->input_count - 1 + (n->op == FP_OP_MEAN));
}

/* An Add for a bias, then Gelu. */
static fp_expr gelu(fp_exprs *x, const fp_node_view *n)
{
    return fp_per_result(x, n, 1 + fp_view_has(n, 1));
}

/* An Add for the residual and one for a bias, then the norm. */
static fp_expr add_norm(fp_exprs *x, const fp_node_view *n)
{
    if (n->op == FP_OP_ADD_RMS_NORM)
        return fp_per_result(x, n, 1 + fp_view_has(n, 3) + 4);
    return fp_per_result(x, n, 1 + fp_view_has(n, 4) + 6);
}

static fp_expr dropout(fp_exprs *x, const fp_node_view *n)
{
    return fp_view_has(n, 2) ? result(x, n) : FP_NOUGHT;
}

/* For each label a Gather and a Neg, a Gather and a Mul for weights, and the reduction. */
static fp_expr loss(fp_exprs *x, const fp_node_view *n)
{
    bool reduces = ((const fp_loss_params *)n->params)->reduction != FP_LOSS_NONE;
    fp_expr picks = fp_scale(x, 2 + 2 * fp_view_has(n, 2) + reduces, fp_input_elements(x, n, 1));

    return n->op == FP_OP_NLL_LOSS ? picks : fp_add(x, fp_per_input(x, n, 3), picks);
}

static fp_expr with_epilogue(fp_exprs *x, const fp_node_view *n, fp_expr core, int cheap_ops,
                             fp_op activation)
{
    return fp_add(x, fp_add(x, core, fp_per_result(x, n, cheap_ops)),
                  fp_activation_flops(x, n, activation, fp_onnx_formula));
}

/* Gemm scales and transposes for nothing. Beyond matrices, that takes a Mul and Transposes. */
static fp_expr matmul(fp_exprs *x, const fp_node_view *n)
{
    const fp_matmul_params *params = n->params;
    bool beyond_gemm = fp_view_input(n, 0)->rank > 2 || fp_view_input(n, 1)->rank > 2;
    int cheap_ops = beyond_gemm && params->alpha != 1;
    fp_expr flops = fp_matmul_flops(x, n);

    if (beyond_gemm && (params->trans_a || params->trans_batch_a))
        flops = fp_add(x, flops, fp_input_elements(x, n, 0));
    if (beyond_gemm && (params->trans_b || params->trans_batch_b))
        flops = fp_add(x, flops, fp_input_elements(x, n, 1));
    if (n->op == FP_OP_FUSED_LINEAR)
        cheap_ops += fp_view_has(n, 2) + fp_view_has(n, 3);
    return with_epilogue(x, n, flops, cheap_ops, params->activation);
}

/* DequantizeLinear, then MatMul. */
static fp_expr nf4_matmul(fp_exprs *x, const fp_node_view *n)
{
    return fp_add(x, fp_quantised_weights(x, n), fp_matmul_flops(x, n));
}

/* A bias is not counted; a residual is an Add. */
static fp_expr conv(fp_exprs *x, const fp_node_view *n)
{
    return with_epilogue(x, n, fp_conv_flops(x, n), fp_view_has(n, 3),
                         ((const fp_window_params *)n->params)->activation);
}

static fp_expr causal_conv(fp_exprs *x, const fp_node_view *n)
{
    bool use_silu = ((const fp_causal_conv_params *)n->params)->use_silu;

    return with_epilogue(x, n, fp_conv_flops(x, n), 0, use_silu ? FP_OP_SILU : FP_OP_OPAQUE);
}

/* Two MatMuls, a Mul and a Softmax; a softcap is a Div, a Tanh and a Mul. */
static fp_expr attention(fp_exprs *x, const fp_node_view *n)
{
    fp_attention_work work = fp_attention_work_of(x, n);
    int softcap = ((const fp_attention_params *)n->params)->softcap != 0 ? 3 : 0;

    return fp_attention_flops(x, &work, 2, 1 + 3 + softcap);
}

/* A kind that has no row is uncounted. */
static const struct {
    int factor;
    rule *count;
} counts[FP_OP_COUNT] = {
#define FP_COUNT(id, factor, count) [FP_OP_##id] = {factor, count},
#include "cost/onnx_count.def"
#undef FP_COUNT
};

fp_formula fp_onnx_formula(fp_exprs *x, const fp_node_view *n)
{
    if (!counts[n->op].count)
        return fp_uncounted(n->op == FP_OP_OPAQUE ? "unknown operator"
                                                  : "the onnx convention does not count it");
    return (fp_formula){.flops = fp_scale(x, counts[n->op].factor, counts[n->op].count(x, n))};
}
