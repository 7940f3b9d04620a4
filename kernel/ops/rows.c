/* Reductions, softmaxes and norms. */
#include <float.h>

#include "kernel/builder.h"

static const fp_array *sum(fp_kernel *k, const fp_array *x, fp_axes axes)
{
    return fp_reduce(k, FP_REDUCE_SUM, x, axes);
}

static const fp_array *mean(fp_op_builder *b, const fp_array *x, fp_axes axes)
{
    fp_kernel *k = b->k;
    fp_expr count = fp_extents_product(k->x, &x->shape, axes);

    if (b->numerics->empty_mean_is_zero)
        count = fp_max(k->x, count, FP_ONE);
    return FP_MAP2(k, DIV, sum(k, x, axes), fp_cast(k, fp_i64(k, count), x->dtype));
}

/* All in f64, as in PyTorch: no square overflows or vanishes, and equal numbers give exactly 0. */
static const fp_array *variance(fp_op_builder *b, const fp_array *x, fp_axes axes)
{
    const fp_variance_params *params = b->node->params;
    fp_kernel *k = b->k;
    fp_expr count = fp_extents_product(k->x, &x->shape, axes);
    fp_expr freedom =
        fp_max(k->x, fp_sub(k->x, count, fp_int(k->x, params->correction)), FP_NOUGHT);
    const fp_array *wide = fp_cast(k, x, FP_DTYPE_F64), *centre = mean(b, wide, axes);
    const fp_array *centred = FP_MAP2(k, SUB, wide, centre);
    const fp_array *result = FP_MAP2(k, DIV, sum(k, FP_MAP2(k, MUL, centred, centred), axes),
                                     fp_cast(k, fp_i64(k, freedom), FP_DTYPE_F64));

    fp_define_result(b, 1, fp_cast(k, centre, FP_DTYPE_F32));
    return fp_cast(k, params->root ? FP_MAP1(k, SQRT, result) : result, FP_DTYPE_F32);
}

const fp_array *fp_softmax(fp_kernel *k, const fp_array *array, fp_axes axes, bool zero_if_masked)
{
    const fp_array *peak = fp_reduce(k, FP_REDUCE_PEAK, array, axes);

    if (zero_if_masked)
        peak = FP_MAP2(k, AT_LEAST, peak, fp_f32(k, -FLT_MAX));

    const fp_array *weights = FP_MAP1(k, DECAY, FP_MAP2(k, SUB, array, peak));
    const fp_array *total = sum(k, weights, axes);

    if (zero_if_masked) /* Any other row has a weight of 1. */
        total = FP_MAP2(k, AT_LEAST, total, fp_f32(k, 1));
    return FP_MAP2(k, MUL, weights, fp_inverse(k, total));
}

static const fp_array *softmax_backward(fp_op_builder *b, const fp_array *y, fp_axes axes)
{
    const fp_array *gradient = fp_expanded(b, 1);
    fp_kernel *k = b->k;

    if (b->node->op == FP_OP_LOG_SOFTMAX_BACKWARD)
        return FP_MAP2(k, SUB, gradient,
                       FP_MAP2(k, MUL, FP_MAP1(k, EXP, y), sum(k, gradient, axes)));
    return FP_MAP2(k, MUL, y,
                   FP_MAP2(k, SUB, gradient, sum(k, FP_MAP2(k, MUL, gradient, y), axes)));
}

const fp_array *fp_log_softmax(fp_kernel *k, const fp_array *array, fp_axes axes)
{
    const fp_array *shifted = FP_MAP2(k, SUB, array, fp_reduce(k, FP_REDUCE_PEAK, array, axes));

    return FP_MAP2(k, SUB, shifted, FP_MAP1(k, LOG, sum(k, FP_MAP1(k, DECAY, shifted), axes)));
}

static const fp_array *mean_square(fp_op_builder *b, const fp_array *x, fp_axes axes)
{
    return mean(b, FP_MAP2(b->k, MUL, x, x), axes);
}

/* Subtracts each row's mean, and returns its variance. A norm magnifies the mean's rounding error,
 * so the sweep that sums the squares measures that too. A row of equal numbers then gives 0. */
static const fp_array *centre_rows(fp_op_builder *b, const fp_array **x, fp_axes axes)
{
    fp_kernel *k = b->k;
    const fp_array *rough = mean(b, *x, axes), *deviations = FP_MAP2(k, SUB, *x, rough);
    const fp_array *error = mean(b, deviations, axes), *centre = FP_MAP2(k, ADD, rough, error);
    const fp_array *variance =
        FP_MAP2(k, SUB, mean_square(b, deviations, axes), FP_MAP2(k, MUL, error, error));

    fp_define_result(b, 1, centre);
    *x = FP_MAP2(k, SUB, *x, centre);
    return FP_MAP2(k, AT_LEAST, variance, fp_f32(k, 0));
}

/* The scale is operand `slot`, and a layer norm's shift the next. */
static const fp_array *norm(fp_op_builder *b, const fp_array *x, fp_axes axes, bool is_centred,
                            uint32_t slot)
{
    const fp_norm_params *params = b->node->params;
    fp_kernel *k = b->k;

    if (params->stash_type != FP_DTYPE_UNKNOWN && params->stash_type != FP_DTYPE_F32)
        return fp_no_array(k, "kernels keep a norm's statistics in f32");

    const fp_array *square = is_centred ? centre_rows(b, &x, axes) : mean_square(b, x, axes);
    const fp_array *spread = fp_shifted(k, square, params->epsilon);
    const fp_array *inverse = fp_inverse(k, FP_MAP1(k, SQRT, spread));

    fp_define_result(b, b->node->op == FP_OP_RMS_NORM ? 1 : 2, inverse);
    x = FP_MAP2(k, MUL, x, inverse);

    const fp_array *scale = fp_operand_tensor(b, slot) ? fp_expanded(b, slot) : NULL;
    const fp_array *shift =
        is_centred && fp_operand_tensor(b, slot + 1) ? fp_expanded(b, slot + 1) : NULL;

    if (scale && shift)
        return fp_map(k, FP_DO_MUL_ADD, x, scale, shift);
    return scale ? FP_MAP2(k, MUL, x, scale) : shift ? FP_MAP2(k, ADD, x, shift) : x;
}

static const fp_array *residual_norm(fp_op_builder *b, fp_axes axes, bool is_centred)
{
    const fp_array *x = fp_expanded(b, 0);
    uint32_t bias = is_centred ? 4 : 3;

    x = FP_MAP2(b->k, ADD, x, fp_expanded(b, 1));
    if (fp_operand_tensor(b, bias))
        x = FP_MAP2(b->k, ADD, x, fp_expanded(b, bias));
    fp_define_result(b, 3, x);
    return norm(b, x, axes, is_centred, 2);
}

const fp_array *fp_build_rows(fp_op_builder *b)
{
    fp_kernel *k = b->k;
    fp_axes axes;

    if (!fp_reduced_axes(k->x, b->graph, b->node, &axes) || axes == 0)
        return NULL;

    const fp_array *x = fp_array_at(b, 0);

    switch (b->node->op) {
    case FP_OP_REDUCE_SUM:
        return sum(k, x, axes);
    case FP_OP_REDUCE_MEAN:
        return mean(b, x, axes);
    case FP_OP_REDUCE_MAX:
        return fp_reduce(k, FP_REDUCE_MAXIMUM, x, axes);
    case FP_OP_REDUCE_MIN:
        return fp_reduce(k, FP_REDUCE_MINIMUM, x, axes);
    case FP_OP_REDUCE_PROD:
        return fp_reduce(k, FP_REDUCE_PRODUCT, x, axes);
    case FP_OP_REDUCE_L1:
        return sum(k, FP_MAP1(k, ABS, x), axes);
    case FP_OP_REDUCE_L2:
        return FP_MAP1(k, SQRT, sum(k, FP_MAP2(k, MUL, x, x), axes));
    case FP_OP_REDUCE_SUM_SQUARE:
        return sum(k, FP_MAP2(k, MUL, x, x), axes);
    case FP_OP_REDUCE_LOG_SUM:
        return FP_MAP1(k, LOG, sum(k, x, axes));
    case FP_OP_REDUCE_VARIANCE:
        return variance(b, x, axes);
    case FP_OP_SOFTMAX:
        return fp_softmax(k, x, axes, false);
    case FP_OP_LOG_SOFTMAX:
        return fp_log_softmax(k, x, axes);
    case FP_OP_SOFTMAX_BACKWARD:
    case FP_OP_LOG_SOFTMAX_BACKWARD:
        return softmax_backward(b, x, axes);
    case FP_OP_LAYER_NORM:
    case FP_OP_RMS_NORM:
        return norm(b, x, axes, b->node->op == FP_OP_LAYER_NORM, 1);
    case FP_OP_ADD_LAYER_NORM:
    case FP_OP_ADD_RMS_NORM:
        return residual_norm(b, axes, b->node->op == FP_OP_ADD_LAYER_NORM);
    default:
        return NULL;
    }
}
