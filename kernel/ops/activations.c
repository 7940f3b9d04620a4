/* Activations, each with the NaN and Inf of its definition. */
#include <math.h>

#include "kernel/builder.h"

static const fp_array *if_negative(fp_kernel *k, const fp_array *x, const fp_array *then)
{
    return FP_WHERE(k, FP_MAP2(k, LT, x, fp_f32(k, 0)), then, x);
}

static const fp_array *between(fp_kernel *k, const fp_array *x, double least, double most)
{
    return FP_MAP2(k, AT_MOST, FP_MAP2(k, AT_LEAST, x, fp_f32(k, least)), fp_f32(k, most));
}

/* Near 0 a subtraction leaves few digits, but some runtimes take that loss. */
static const fp_array *exp_minus_one(fp_op_builder *b, const fp_array *x)
{
    return b->numerics->lacks_expm1 ? fp_shifted(b->k, FP_MAP1(b->k, EXP, x), -1)
                                    : FP_MAP1(b->k, EXPM1, x);
}

static const fp_array *elu(fp_op_builder *b, const fp_array *x, double alpha, double slope)
{
    fp_kernel *k = b->k;

    return if_negative(k, x, fp_scaled(k, exp_minus_one(b, fp_scaled(k, x, slope)), alpha));
}

/* log(1 + e) as log(u) e / (u - 1), where u is 1 + e rounded, keeps the digits of a small e. */
static const fp_array *softplus(fp_kernel *k, const fp_array *x)
{
    const fp_array *e = FP_MAP1(k, EXP, FP_MAP1(k, NEG, FP_MAP1(k, ABS, x))),
                   *u = fp_shifted(k, e, 1);
    const fp_array *logarithm =
        FP_MAP2(k, MUL, FP_MAP1(k, LOG, u), FP_MAP2(k, DIV, e, fp_shifted(k, u, -1)));

    return FP_MAP2(k, ADD, FP_MAP2(k, AT_LEAST, x, fp_f32(k, 0)),
                   FP_WHERE(k, FP_MAP2(k, EQ, u, fp_f32(k, 1)), e, logarithm));
}

static const fp_array *silu(fp_kernel *k, const fp_array *x, double alpha)
{
    return FP_MAP2(k, MUL, x, FP_MAP1(k, SIGMOID, fp_scaled(k, x, alpha)));
}

static const fp_array *gelu(fp_kernel *k, const fp_array *x)
{
    return FP_MAP2(k, MUL, fp_scaled(k, x, 0.5),
                   fp_shifted(k, FP_MAP1(k, ERF, fp_scaled(k, x, M_SQRT1_2)), 1));
}

static const fp_array *gelu_tanh(fp_kernel *k, const fp_array *x)
{
    double slope = sqrt(M_2_PI);
    const fp_array *cubic = FP_MAP2(
        k, MUL, x, fp_shifted(k, fp_scaled(k, FP_MAP2(k, MUL, x, x), slope * 0.044715), slope));

    return FP_MAP2(k, MUL, fp_scaled(k, x, 0.5), fp_shifted(k, FP_MAP1(k, TANH, cubic), 1));
}

static const fp_array *with_bias(fp_op_builder *b, const fp_array *x)
{
    return fp_operand_tensor(b, 1) ? FP_MAP2(b->k, ADD, x, fp_expanded(b, 1)) : x;
}

static const fp_array *build_with_alpha(fp_op_builder *b, const fp_array *x, double alpha)
{
    fp_kernel *k = b->k;

    switch (b->node->op) {
    case FP_OP_LEAKY_RELU:
        return if_negative(k, x, fp_scaled(k, x, alpha));
    case FP_OP_THRESHOLDED_RELU:
        return FP_WHERE(k, FP_MAP2(k, LT, fp_f32(k, alpha), x), x, fp_f32(k, 0));
    case FP_OP_ELU:
        return elu(b, x, alpha, 1);
    case FP_OP_CELU:
        return alpha > 0 ? elu(b, x, alpha, 1 / alpha) : NULL;
    case FP_OP_SILU:
    case FP_OP_QUICK_GELU:
        return silu(k, x, alpha);
    default:
        return NULL;
    }
}

const fp_array *fp_build_activation(fp_op_builder *b)
{
    if (!fp_op_is(b->node->op, FP_TRAIT_MAP))
        return NULL;

    const fp_array *x = fp_expanded(b, 0);
    const void *params = b->node->params;
    const fp_selu_params *selu = params;
    const fp_hard_sigmoid_params *line = params;
    const fp_bounds_params *bounds = params;
    fp_kernel *k = b->k;

    if (fp_ops[b->node->op].schema == &fp_alpha_schema)
        return build_with_alpha(b, x, ((const fp_alpha_params *)params)->alpha);
    switch (b->node->op) {
    case FP_OP_RELU:
        return FP_MAP2(k, AT_LEAST, x, fp_constant(k, x->dtype, 0));
    case FP_OP_RELU_CLIP:
        return between(k, x, bounds->min, bounds->max);
    case FP_OP_PRELU:
        return if_negative(k, x, FP_MAP2(k, MUL, x, fp_expanded(b, 1)));
    case FP_OP_SELU:
        return fp_scaled(k, elu(b, x, selu->alpha, 1), selu->gamma);
    case FP_OP_HARD_SIGMOID:
        return between(k, fp_shifted(k, fp_scaled(k, x, line->alpha), line->beta), 0, 1);
    case FP_OP_HARD_SWISH:
        return FP_MAP2(k, MUL, x, between(k, fp_shifted(k, fp_scaled(k, x, 1.0 / 6), 0.5), 0, 1));
    case FP_OP_SOFTPLUS:
        return softplus(k, x);
    case FP_OP_MISH:
        return FP_MAP2(k, MUL, x, FP_MAP1(k, TANH, softplus(k, x)));
    case FP_OP_SOFTSIGN:
        return FP_MAP2(k, DIV, x, fp_shifted(k, FP_MAP1(k, ABS, x), 1));
    case FP_OP_GELU:
    case FP_OP_BIAS_GELU:
        return gelu(k, with_bias(b, x));
    case FP_OP_GELU_TANH:
        return gelu_tanh(k, with_bias(b, x));
    case FP_OP_SWIGLU:
        return FP_MAP2(k, MUL, silu(k, x, 1), fp_expanded(b, 1));
    default:
        return NULL;
    }
}
