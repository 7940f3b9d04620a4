/* Convolutions of images, and the pooling that follows them in squeeze-excite. */
#include "kernel/builder.h"

enum { IMAGE_RANK = 4, LONGEST_STEP = 1 << 16 };

static bool is_step(int64_t step)
{
    return step >= 1 && step <= LONGEST_STEP;
}

static fp_expr padding_before(fp_op_builder *b, int axis, fp_expr size, int64_t taps)
{
    const fp_window_params *params = b->node->params;
    fp_exprs *x = b->k->x;
    int64_t stride = fp_int_at(params->strides, axis, 1);

    if (params->auto_pad != FP_PAD_SAME_UPPER && params->auto_pad != FP_PAD_SAME_LOWER) {
        fp_ints pads = params->auto_pad == FP_PAD_EXPLICIT ? params->pads : (fp_ints){0};

        if (fp_int_at(pads, axis, 0) < 0 || fp_int_at(pads, 2 + axis, 0) < 0)
            fp_obstruct(b->k, "its padding is negative");
        return fp_int(x, fp_int_at(pads, axis, 0));
    }
    if (stride > taps || fp_int_at(params->dilations, axis, 1) != 1)
        fp_obstruct(b->k, "runtimes differ on how to pad a window with gaps to the same size");

    fp_expr travel = fp_scale(x, stride, fp_sub(x, b->shape.dims[2 + axis], FP_ONE));
    fp_expr both = fp_sub(x, fp_add(x, travel, fp_int(x, taps)), size);

    return params->auto_pad == FP_PAD_SAME_UPPER ? fp_floordiv(x, both, FP_SMALL(2))
                                                 : fp_ceildiv(x, both, FP_SMALL(2));
}

static void require_some(fp_kernel *k, fp_expr size)
{
    if (!fp_proves_le(k->x, FP_ONE, size))
        fp_require_zero(k, fp_min(k->x, fp_sub(k->x, size, FP_ONE), FP_NOUGHT));
}

static fp_sliding window_along(fp_op_builder *b, int axis, const fp_array *x,
                               const fp_array *weights)
{
    const fp_window_params *params = b->node->params;
    fp_sliding window = {fp_int_at(params->strides, axis, 1),
                         fp_int_at(params->dilations, axis, 1)};
    int64_t taps;

    if (!fp_as_int(b->k->x, weights->shape.dims[2 + axis], &taps) ||
        fp_int_at(params->kernel_shape, axis, taps) != taps || !is_step(window.stride) ||
        !is_step(window.dilation)) {
        fp_obstruct(b->k, "its window is not that of its weights, or moves too far");
        return window;
    }
    window.padding = padding_before(b, axis, x->shape.dims[2 + axis], taps);
    /* The runtime refuses a window that does not fit. */
    require_some(b->k, b->shape.dims[2 + axis]);
    return window;
}

static bool is_zeros(const fp_array *array)
{
    const fp_array *part = array->kind == FP_ARRAY_BROADCAST ? array->parts[0] : array;

    return part->kind == FP_ARRAY_CONSTANT && part->number == 0;
}

/* A Pad of zeros before a convolution, as converted from TensorFlow, is only more padding. */
static const fp_array *without_margins(fp_kernel *k, const fp_array *x, fp_sliding windows[2])
{
    while (x->kind == FP_ARRAY_CONCAT && x->axis >= 2 &&
           (is_zeros(x->parts[0]) || is_zeros(x->parts[1]))) {
        bool is_before = is_zeros(x->parts[0]);
        fp_expr *padding = &windows[x->axis - 2].padding;

        *padding = fp_add(k->x, *padding, is_before ? x->parts[0]->shape.dims[x->axis] : FP_NOUGHT);
        x = x->parts[is_before];
    }
    for (int axis = 0; axis < 2; axis++) {
        require_some(k, x->shape.dims[2 + axis]);
        if (!fp_is_known(windows[axis].padding))
            fp_obstruct(k, "its sizes are too involved");
    }
    return x;
}

static const fp_array *convolve(fp_op_builder *b, const fp_array *x)
{
    const fp_window_params *params = b->node->params;
    const fp_array *weights = fp_array_at(b, FP_CONV_WEIGHTS);
    const fp_array *bias = fp_optional_array(b, FP_CONV_BIAS);
    fp_kernel *k = b->k;

    if (weights->shape.rank != IMAGE_RANK || weights->dtype != x->dtype)
        return fp_no_array(k, "its weights are a single number, or do not suit its input");
    if (params->activation != FP_OP_OPAQUE || b->node->operand_count > FP_CONV_BIAS + 1)
        return fp_no_array(k, "it is a fused convolution already");

    fp_sliding windows[] = {window_along(b, 0, x, weights), window_along(b, 1, x, weights)};
    fp_array result = {
        FP_ARRAY_CONVOLUTION, x->dtype, b->shape, {without_margins(k, x, windows), weights}};

    if (x->shape.dims[1] != fp_scale(k->x, params->group, weights->shape.dims[1]) ||
        (bias && (bias->shape.rank != 1 || bias->shape.dims[0] != b->shape.dims[1])))
        return fp_no_array(k, "the channels of its operands are not proven to agree");
    result.windows = fp_arena_copy(k->arena, windows, FP_COUNT_OF(windows), sizeof *windows);
    fp_has_room(k, fp_arena_status(k->arena));
    /* A single number is part of the code. */
    if (bias && bias->kind == FP_ARRAY_OPERAND && !bias->sources)
        result.parts[2] = bias;
    x = fp_add_array(k, result);
    return bias && !result.parts[2]
               ? FP_MAP2(k, ADD, x, fp_expand(k, fp_along_axis(b, bias, 1, IMAGE_RANK), &b->shape))
               : x;
}

static const fp_array *average(fp_kernel *k, const fp_array *x)
{
    fp_axes pixels = fp_axes_from(2, IMAGE_RANK);
    fp_expr count = fp_extents_product(k->x, &x->shape, pixels);

    require_some(k, count);
    return FP_MAP2(k, DIV, fp_reduce(k, FP_REDUCE_SUM, x, pixels),
                   fp_cast(k, fp_i64(k, count), x->dtype));
}

const fp_array *fp_build_convolution(fp_op_builder *b)
{
    if (b->node->op != FP_OP_CONV && b->node->op != FP_OP_GLOBAL_AVERAGE_POOL)
        return NULL;

    const fp_array *x = fp_array_at(b, 0);

    if (x->shape.rank != IMAGE_RANK || b->shape.rank != IMAGE_RANK ||
        fp_operand_tensor(b, 0)->type->dtype != FP_DTYPE_F32)
        return fp_no_array(b->k, "kernels convolve and pool only f32, over two axes");
    return b->node->op == FP_OP_CONV ? convolve(b, x) : average(b->k, x);
}
