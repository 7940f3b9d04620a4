/* Activations, each with the NaN and Inf of its definition. */
#include <math.h>

#include "kernel/builder.h"

static const fp_array *if_negative(fp_arrays *b, const fp_array *x, const fp_array *then)
{
    return FP_CHOOSE(b, FP_MAP2(b, LT, x, fp_real(b, 0)), then, x);
}

static const fp_array *between(fp_arrays *b, const fp_array *x, double least, double most)
{
    return FP_MAP2(b, AT_MOST, FP_MAP2(b, AT_LEAST, x, fp_real(b, least)), fp_real(b, most));
}

/* Near 0 a subtraction leaves few digits. ONNX Runtime takes that loss, and PyTorch does not. */
static const fp_array *exp_minus_one(fp_speller *s, const fp_array *x)
{
    return s->group->is_onnx ? fp_shifted(s->b, FP_MAP1(s->b, EXP, x), -1)
                             : FP_MAP1(s->b, EXPM1, x);
}

static const fp_array *elu(fp_speller *s, const fp_array *x, double alpha, double slope)
{
    fp_arrays *b = s->b;

    return if_negative(b, x, fp_scaled(b, exp_minus_one(s, fp_scaled(b, x, slope)), alpha));
}

/* log(1 + e) as log(u) e / (u - 1), where u is 1 + e rounded, keeps the digits of a small e. */
static const fp_array *softplus(fp_arrays *b, const fp_array *x)
{
    const fp_array *e = FP_MAP1(b, EXP, FP_MAP1(b, NEG, FP_MAP1(b, ABS, x))),
                   *u = fp_shifted(b, e, 1);
    const fp_array *logarithm =
        FP_MAP2(b, MUL, FP_MAP1(b, LOG, u), FP_MAP2(b, DIV, e, fp_shifted(b, u, -1)));

    return FP_MAP2(b, ADD, FP_MAP2(b, AT_LEAST, x, fp_real(b, 0)),
                   FP_CHOOSE(b, FP_MAP2(b, EQ, u, fp_real(b, 1)), e, logarithm));
}

static const fp_array *silu(fp_arrays *b, const fp_array *x, double alpha)
{
    return FP_MAP2(b, MUL, x, FP_MAP1(b, SIGMOID, fp_scaled(b, x, alpha)));
}

static const fp_array *gelu(fp_arrays *b, const fp_array *x)
{
    return FP_MAP2(b, MUL, fp_scaled(b, x, 0.5),
                   fp_shifted(b, FP_MAP1(b, ERF, fp_scaled(b, x, M_SQRT1_2)), 1));
}

static const fp_array *gelu_tanh(fp_arrays *b, const fp_array *x)
{
    double slope = sqrt(M_2_PI);
    const fp_array *cubic = FP_MAP2(
        b, MUL, x, fp_shifted(b, fp_scaled(b, FP_MAP2(b, MUL, x, x), slope * 0.044715), slope));

    return FP_MAP2(b, MUL, fp_scaled(b, x, 0.5), fp_shifted(b, FP_MAP1(b, TANH, cubic), 1));
}

static const fp_array *with_bias(fp_speller *s, const fp_array *x)
{
    return fp_operand_tensor(s, 1) ? FP_MAP2(s->b, ADD, x, fp_stretched(s, 1)) : x;
}

static const fp_array *spell_with_alpha(fp_speller *s, const fp_array *x, double alpha)
{
    fp_arrays *b = s->b;

    switch (s->node->op) {
    case FP_OP_LEAKY_RELU:
        return if_negative(b, x, fp_scaled(b, x, alpha));
    case FP_OP_THRESHOLDED_RELU:
        return FP_CHOOSE(b, FP_MAP2(b, LT, fp_real(b, alpha), x), x, fp_real(b, 0));
    case FP_OP_ELU:
        return elu(s, x, alpha, 1);
    case FP_OP_CELU:
        return alpha > 0 ? elu(s, x, alpha, 1 / alpha) : NULL;
    case FP_OP_SILU:
    case FP_OP_QUICK_GELU:
        return silu(b, x, alpha);
    default:
        return NULL;
    }
}

const fp_array *fp_spell_activation(fp_speller *s)
{
    if (!fp_op_is(s->node->op, FP_TRAIT_MAP))
        return NULL;

    const fp_array *x = fp_stretched(s, 0);
    const void *params = s->node->params;
    const fp_selu_params *selu = params;
    const fp_hard_sigmoid_params *line = params;
    const fp_bounds_params *bounds = params;
    fp_arrays *b = s->b;

    if (fp_ops[s->node->op].schema == &fp_alpha_schema)
        return spell_with_alpha(s, x, ((const fp_alpha_params *)params)->alpha);
    switch (s->node->op) {
    case FP_OP_RELU:
        return FP_MAP2(b, AT_LEAST, x, fp_constant(b, x->lanes, 0));
    case FP_OP_RELU_CLIP:
        return between(b, x, bounds->min, bounds->max);
    case FP_OP_PRELU:
        return if_negative(b, x, FP_MAP2(b, MUL, x, fp_stretched(s, 1)));
    case FP_OP_SELU:
        return fp_scaled(b, elu(s, x, selu->alpha, 1), selu->gamma);
    case FP_OP_HARD_SIGMOID:
        return between(b, fp_shifted(b, fp_scaled(b, x, line->alpha), line->beta), 0, 1);
    case FP_OP_HARD_SWISH:
        return FP_MAP2(b, MUL, x, between(b, fp_shifted(b, fp_scaled(b, x, 1.0 / 6), 0.5), 0, 1));
    case FP_OP_SOFTPLUS:
        return softplus(b, x);
    case FP_OP_MISH:
        return FP_MAP2(b, MUL, x, FP_MAP1(b, TANH, softplus(b, x)));
    case FP_OP_SOFTSIGN:
        return FP_MAP2(b, DIV, x, fp_shifted(b, FP_MAP1(b, ABS, x), 1));
    case FP_OP_GELU:
    case FP_OP_BIAS_GELU:
        return gelu(b, with_bias(s, x));
    case FP_OP_GELU_TANH:
        return gelu_tanh(b, with_bias(s, x));
    case FP_OP_SWIGLU:
        return FP_MAP2(b, MUL, silu(b, x, 1), fp_stretched(s, 1));
    default:
        return NULL;
    }
}
