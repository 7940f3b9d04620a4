/* Reductions, softmaxes and norms. */
#include <float.h>

#include "kernel/builder.h"

static const fp_array *sum(fp_arrays *b, const fp_array *x, fp_axes axes)
{
    return fp_fold_axes(b, FP_FOLD_SUM, x, axes);
}

/* Of reals, or of wide ones. */
static const fp_array *mean(fp_speller *s, const fp_array *x, fp_axes axes)
{
    fp_arrays *b = s->b;
    fp_expr count = fp_extents_product(b->x, &x->shape, axes);

    if (s->group->is_onnx)
        count = fp_max(b->x, count, FP_ONE);
    return FP_MAP2(b, DIV, sum(b, x, axes),
                   fp_map(b, x->lanes == FP_LANES_WIDE ? FP_DO_TO_WIDE : FP_DO_TO_REAL,
                          fp_whole(b, count), NULL, NULL));
}

/* All in f64, as in PyTorch: no square overflows or vanishes, and equal numbers give exactly 0. */
static const fp_array *variance(fp_speller *s, const fp_array *x, fp_axes axes)
{
    const fp_variance_params *params = s->node->params;
    fp_arrays *b = s->b;
    fp_expr count = fp_extents_product(b->x, &x->shape, axes);
    fp_expr freedom =
        fp_max(b->x, fp_sub(b->x, count, fp_int(b->x, params->correction)), FP_NOUGHT);
    const fp_array *wide = FP_MAP1(b, TO_WIDE, x), *centre = mean(s, wide, axes);
    const fp_array *centred = FP_MAP2(b, SUB, wide, centre);
    const fp_array *result = FP_MAP2(b, DIV, sum(b, FP_MAP2(b, MUL, centred, centred), axes),
                                     FP_MAP1(b, TO_WIDE, fp_whole(b, freedom)));

    fp_spell_result(s, 1, FP_MAP1(b, TO_REAL, centre));
    return FP_MAP1(b, TO_REAL, params->root ? FP_MAP1(b, SQRT, result) : result);
}

const fp_array *fp_softmax(fp_arrays *b, const fp_array *array, fp_axes axes, bool zero_if_masked)
{
    const fp_array *peak = fp_fold_axes(b, FP_FOLD_PEAK, array, axes);

    if (zero_if_masked)
        peak = FP_MAP2(b, AT_LEAST, peak, fp_real(b, -FLT_MAX));

    const fp_array *weights = FP_MAP1(b, DECAY, FP_MAP2(b, SUB, array, peak));
    const fp_array *total = sum(b, weights, axes);

    if (zero_if_masked) /* Any other row has a weight of 1. */
        total = FP_MAP2(b, AT_LEAST, total, fp_real(b, 1));
    return FP_MAP2(b, MUL, weights, fp_inverse(b, total));
}

static const fp_array *softmax_backward(fp_speller *s, const fp_array *y, fp_axes axes)
{
    const fp_array *gradient = fp_stretched(s, 1);
    fp_arrays *b = s->b;

    if (s->node->op == FP_OP_LOG_SOFTMAX_BACKWARD)
        return FP_MAP2(b, SUB, gradient,
                       FP_MAP2(b, MUL, FP_MAP1(b, EXP, y), sum(b, gradient, axes)));
    return FP_MAP2(b, MUL, y,
                   FP_MAP2(b, SUB, gradient, sum(b, FP_MAP2(b, MUL, gradient, y), axes)));
}

const fp_array *fp_log_softmax(fp_arrays *b, const fp_array *array, fp_axes axes)
{
    const fp_array *shifted = FP_MAP2(b, SUB, array, fp_fold_axes(b, FP_FOLD_PEAK, array, axes));

    return FP_MAP2(b, SUB, shifted, FP_MAP1(b, LOG, sum(b, FP_MAP1(b, DECAY, shifted), axes)));
}

static const fp_array *mean_square(fp_speller *s, const fp_array *x, fp_axes axes)
{
    return mean(s, FP_MAP2(s->b, MUL, x, x), axes);
}

/* Subtracts each row's mean, and returns its variance. A norm magnifies the mean's rounding error,
 * so the sweep that sums the squares measures that too. A row of equal numbers then gives 0. */
static const fp_array *centre_rows(fp_speller *s, const fp_array **x, fp_axes axes)
{
    fp_arrays *b = s->b;
    const fp_array *rough = mean(s, *x, axes), *deviations = FP_MAP2(b, SUB, *x, rough);
    const fp_array *error = mean(s, deviations, axes), *centre = FP_MAP2(b, ADD, rough, error);
    const fp_array *variance =
        FP_MAP2(b, SUB, mean_square(s, deviations, axes), FP_MAP2(b, MUL, error, error));

    fp_spell_result(s, 1, centre);
    *x = FP_MAP2(b, SUB, *x, centre);
    return FP_MAP2(b, AT_LEAST, variance, fp_real(b, 0));
}

/* The scale is operand `slot`, and a layer norm's shift the next. */
static const fp_array *norm(fp_speller *s, const fp_array *x, fp_axes axes, bool is_centred,
                            uint32_t slot)
{
    const fp_norm_params *params = s->node->params;
    fp_arrays *b = s->b;

    if (params->stash_type != FP_DTYPE_UNKNOWN && params->stash_type != FP_DTYPE_F32)
        return fp_no_array(b, "kernels keep a norm's statistics in f32");

    const fp_array *square = is_centred ? centre_rows(s, &x, axes) : mean_square(s, x, axes);
    const fp_array *spread = fp_shifted(b, square, params->epsilon);
    const fp_array *inverse = fp_inverse(b, FP_MAP1(b, SQRT, spread));

    fp_spell_result(s, s->node->op == FP_OP_RMS_NORM ? 1 : 2, inverse);
    x = FP_MAP2(b, MUL, x, inverse);

    const fp_array *scale = fp_operand_tensor(s, slot) ? fp_stretched(s, slot) : NULL;
    const fp_array *shift =
        is_centred && fp_operand_tensor(s, slot + 1) ? fp_stretched(s, slot + 1) : NULL;

    if (scale && shift)
        return fp_map(b, FP_DO_MUL_ADD, x, scale, shift);
    return scale ? FP_MAP2(b, MUL, x, scale) : shift ? FP_MAP2(b, ADD, x, shift) : x;
}

static const fp_array *residual_norm(fp_speller *s, fp_axes axes, bool is_centred)
{
    const fp_array *x = fp_stretched(s, 0);
    uint32_t bias = is_centred ? 4 : 3;

    x = FP_MAP2(s->b, ADD, x, fp_stretched(s, 1));
    if (fp_operand_tensor(s, bias))
        x = FP_MAP2(s->b, ADD, x, fp_stretched(s, bias));
    fp_spell_result(s, 3, x);
    return norm(s, x, axes, is_centred, 2);
}

const fp_array *fp_spell_rows(fp_speller *s)
{
    fp_arrays *b = s->b;
    fp_axes axes;

    if (!fp_reduced_axes(b->x, s->group->graph, s->node, &axes) || axes == 0)
        return NULL;

    const fp_array *x = fp_array_at(s, 0);

    switch (s->node->op) {
    case FP_OP_REDUCE_SUM:
        return sum(b, x, axes);
    case FP_OP_REDUCE_MEAN:
        return mean(s, x, axes);
    case FP_OP_REDUCE_MAX:
        return fp_fold_axes(b, FP_FOLD_MAXIMUM, x, axes);
    case FP_OP_REDUCE_MIN:
        return fp_fold_axes(b, FP_FOLD_MINIMUM, x, axes);
    case FP_OP_REDUCE_PROD:
        return fp_fold_axes(b, FP_FOLD_PRODUCT, x, axes);
    case FP_OP_REDUCE_L1:
        return sum(b, FP_MAP1(b, ABS, x), axes);
    case FP_OP_REDUCE_L2:
        return FP_MAP1(b, SQRT, sum(b, FP_MAP2(b, MUL, x, x), axes));
    case FP_OP_REDUCE_SUM_SQUARE:
        return sum(b, FP_MAP2(b, MUL, x, x), axes);
    case FP_OP_REDUCE_LOG_SUM:
        return FP_MAP1(b, LOG, sum(b, x, axes));
    case FP_OP_REDUCE_VARIANCE:
        return variance(s, x, axes);
    case FP_OP_SOFTMAX:
        return fp_softmax(b, x, axes, false);
    case FP_OP_LOG_SOFTMAX:
        return fp_log_softmax(b, x, axes);
    case FP_OP_SOFTMAX_BACKWARD:
    case FP_OP_LOG_SOFTMAX_BACKWARD:
        return softmax_backward(s, x, axes);
    case FP_OP_LAYER_NORM:
    case FP_OP_RMS_NORM:
        return norm(s, x, axes, s->node->op == FP_OP_LAYER_NORM, 1);
    case FP_OP_ADD_LAYER_NORM:
    case FP_OP_ADD_RMS_NORM:
        return residual_norm(s, axes, s->node->op == FP_OP_ADD_LAYER_NORM);
    default:
        return NULL;
    }
}
