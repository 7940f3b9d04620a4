/* Rules for convolutions and pooling. */
#include "ir/shape/rule.h"

/* How a window moves along one spatial axis. */
typedef struct {
    fp_expr span; /* of the dilated kernel */
    fp_expr stride;
    fp_expr before, after; /* padding */
    bool is_dilated;
} window;

static fp_expr entry(fp_site *s, fp_ints list, int index, int64_t fallback)
{
    return fp_int(s->x, fp_int_at(list, index, fallback));
}

static bool list_fits(fp_ints list, int count, int64_t lowest)
{
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i] < lowest)
            return false;
    return list.count == 0 || list.count == (size_t)count;
}

static bool params_fit(fp_site *s, int spatial)
{
    const fp_window_params *params = s->node->params;

    if (!list_fits(params->kernel_shape, spatial, 1) || !list_fits(params->strides, spatial, 1) ||
        !list_fits(params->dilations, spatial, 1) || !list_fits(params->output_padding, spatial, 0))
        fp_misfit(s, "its kernel, strides or dilations do not suit %d spatial axes", spatial);
    if (!list_fits(params->pads, 2 * spatial, INT64_MIN))
        fp_misfit(s, "it has %zu pads for %d spatial axes", params->pads.count, spatial);
    if (params->group < 1)
        fp_misfit(s, "the number of groups is not positive");
    return !s->misfit;
}

static window window_of(fp_site *s, const fp_type *weights, int axis, int spatial)
{
    const fp_window_params *params = s->node->params;
    fp_ints pads = params->auto_pad == FP_PAD_EXPLICIT ? params->pads : (fp_ints){0};
    fp_expr kernel = params->kernel_shape.count ? entry(s, params->kernel_shape, axis, 1)
                                                : fp_dim(weights, 2 + axis);
    fp_expr gaps = fp_mul(s->x, fp_sub(s->x, kernel, FP_ONE), entry(s, params->dilations, axis, 1));

    return (window){
        .span = fp_add(s->x, gaps, FP_ONE),
        .stride = entry(s, params->strides, axis, 1),
        .before = entry(s, pads, axis, 0),
        .after = entry(s, pads, spatial + axis, 0),
        .is_dilated = gaps != fp_sub(s->x, kernel, FP_ONE),
    };
}

static bool pads_to_same(const fp_window_params *params)
{
    return params->auto_pad == FP_PAD_SAME_UPPER || params->auto_pad == FP_PAD_SAME_LOWER;
}

static fp_expr window_count(fp_site *s, fp_expr size, window w)
{
    const fp_window_params *params = s->node->params;
    fp_exprs *x = s->x;

    if (pads_to_same(params))
        return fp_ceildiv(x, size, w.stride);

    fp_expr reach = fp_add(x, size, w.before);
    fp_expr travel = fp_sub(x, fp_add(x, reach, w.after), w.span);

    if (!params->ceil_mode)
        return fp_add(x, fp_floordiv(x, travel, w.stride), FP_ONE);
    /* Rounding up never adds a window that starts in the padding at the end. */
    travel = fp_min(x, fp_add(x, travel, w.stride), reach);
    return fp_ceildiv(x, travel, w.stride);
}

static fp_expr travel_of(fp_site *s, fp_expr size, window w)
{
    return fp_sub(s->x, fp_add(s->x, size, fp_add(s->x, w.before, w.after)), w.span);
}

/* Runtimes refuse a convolution whose kernel does not fit. */
static fp_expr convolved_size(fp_site *s, fp_expr size, window w)
{
    fp_expr count = window_count(s, size, w);

    if (!pads_to_same(s->node->params)) {
        fp_note_size(s, travel_of(s, size, w));
        fp_note_size(s, fp_sub(s->x, count, FP_ONE));
    }
    return count;
}

/* ONNX Runtime pads to the same size as if there were no dilation, and of a window that does not
 * fit it may count one. */
static fp_expr pooled_size(fp_site *s, fp_expr size, window w)
{
    fp_expr travel = travel_of(s, size, w);

    if (pads_to_same(s->node->params))
        return w.is_dilated ? FP_UNKNOWN : window_count(s, size, w);
    /* Rounding up, all count one window that overhangs by less than a stride. */
    if (((const fp_window_params *)s->node->params)->ceil_mode &&
        fp_proves_lt(s->x, FP_NOUGHT, fp_add(s->x, travel, w.stride)) &&
        fp_proves_le(s->x, FP_ONE, size))
        return window_count(s, size, w);
    if (w.stride != FP_ONE && !fp_at_least(s, travel, FP_NOUGHT) &&
        (fp_proves_lt(s->x, travel, FP_NOUGHT) || !fp_may_assume(s)))
        return FP_UNKNOWN;
    return window_count(s, size, w);
}

/* The result as far as its batch size; its rank is unknown if the node cannot be followed. */
static fp_type begin_result(fp_site *s, const fp_type *weights, fp_dtype dtype)
{
    const fp_type *input = fp_in(s, 0);
    int rank = input->rank == FP_RANK_UNKNOWN ? weights->rank : input->rank;
    fp_type result = fp_tensor_type(dtype, FP_RANK_UNKNOWN, NULL);

    if (rank == FP_RANK_UNKNOWN)
        return result;
    if (rank < 3)
        fp_misfit(s, "rank %d leaves no spatial axis", rank);
    if (weights->rank != rank && weights->rank != FP_RANK_UNKNOWN)
        fp_misfit(s, "the input has rank %d and the weights %d", rank, weights->rank);
    if (!s->misfit && params_fit(s, rank - 2)) {
        result.rank = rank;
        result.dims[0] = fp_dim(input, 0);
    }
    return result;
}

static void slide(fp_site *s, const fp_type *weights, fp_type *result,
                  fp_expr (*count)(fp_site *, fp_expr, window))
{
    for (int i = 2; i < result->rank; i++)
        result->dims[i] =
            count(s, fp_dim(fp_in(s, 0), i), window_of(s, weights, i - 2, result->rank - 2));
}

void fp_shape_pool(fp_site *s)
{
    fp_type result = begin_result(s, &fp_unknown_type, fp_in(s, 0)->dtype);

    result.dims[1] = fp_dim(fp_in(s, 0), 1);
    slide(s, &fp_unknown_type, &result, pooled_size);
    fp_yield(s, 0, &result);
    result.dtype = FP_DTYPE_I64;
    fp_yield(s, 1, &result);
}

fp_type fp_convolved(fp_site *s, const fp_type *weights, fp_dtype dtype)
{
    int64_t groups = ((const fp_window_params *)s->node->params)->group;
    fp_type result = begin_result(s, weights, dtype);

    fp_agree(s, fp_dim(fp_in(s, 0), 1), fp_scale(s->x, groups, fp_dim(weights, 1)),
             "channels of the input and of the weights");
    result.dims[1] = fp_dim(weights, 0);
    slide(s, weights, &result, convolved_size);
    return result;
}

void fp_shape_conv(fp_site *s)
{
    fp_dtype dtype = s->node->op == FP_OP_CONV_INTEGER
                         ? FP_DTYPE_I32
                         : fp_dtype_or(fp_in(s, 0)->dtype, fp_in(s, 1)->dtype);
    fp_type result = fp_convolved(s, fp_in(s, 1), dtype);

    fp_yield(s, 0, &result);
}

static fp_expr spread_size(fp_site *s, int axis, int spatial)
{
    const fp_window_params *params = s->node->params;
    fp_exprs *x = s->x;
    fp_expr size = fp_dim(fp_in(s, 0), 2 + axis);
    window w = window_of(s, fp_in(s, 1), axis, spatial);

    /* Some exporters list the batch and the channels too. */
    if (params->output_shape.count >= (size_t)spatial)
        return entry(s, params->output_shape, (int)params->output_shape.count - spatial + axis, 0);

    fp_expr full = fp_add(x, fp_mul(x, w.stride, fp_sub(x, size, FP_ONE)),
                          fp_add(x, w.span, entry(s, params->output_padding, axis, 0)));

    /* Padding only ever crops. */
    if (pads_to_same(params))
        return fp_min(x, fp_mul(x, size, w.stride), full);
    return fp_sub(x, full, fp_add(x, w.before, w.after));
}

void fp_shape_conv_transpose(fp_site *s)
{
    const fp_type *input = fp_in(s, 0), *weights = fp_in(s, 1);
    int64_t groups = ((const fp_window_params *)s->node->params)->group;
    fp_type result = begin_result(s, weights, fp_dtype_or(input->dtype, weights->dtype));

    fp_agree(s, fp_dim(input, 1), fp_dim(weights, 0), "channels of the input and of the weights");
    result.dims[1] = fp_scale(s->x, groups, fp_dim(weights, 1));
    for (int i = 2; i < result.rank; i++)
        result.dims[i] = spread_size(s, i - 2, result.rank - 2);
    fp_yield(s, 0, &result);
}

void fp_shape_max_unpool(fp_site *s)
{
    enum { OUTPUT_SHAPE = 2 };
    const fp_type *input = fp_in(s, 0);
    fp_type result = begin_result(s, &fp_unknown_type, input->dtype);

    result.dims[1] = fp_dim(input, 1);
    for (int i = 2; i < result.rank; i++)
        result.dims[i] = spread_size(s, i - 2, result.rank - 2);
    if (fp_given(s, OUTPUT_SHAPE))
        result = fp_in_shape(s, OUTPUT_SHAPE, input->dtype);
    fp_yield(s, 0, &result);
}

void fp_shape_causal_conv(fp_site *s)
{
    const fp_type *input = fp_first_operand(s, 3), *weights = fp_in(s, 1);

    if (!input)
        return;

    fp_type result = fp_like(input, input->dtype);
    fp_expr history = fp_sub(s->x, fp_dim(weights, -1), FP_ONE);
    int last = result.rank - 1;

    result.dims[1] = fp_agree(s, input->dims[1], fp_dim(weights, 0), "channel counts");
    if (((const fp_causal_conv_params *)s->node->params)->padded)
        result.dims[last] = fp_sub(s->x, input->dims[last], history);
    fp_yield(s, 0, &result);
    result.dims[last] = history;
    fp_yield(s, 1, &result);
}

void fp_shape_dilated_causal_conv(fp_site *s)
{
    int64_t dilation = ((const fp_dilation_params *)s->node->params)->dilation;
    const fp_type *input = fp_in(s, 0);
    fp_expr history = fp_scale(s->x, dilation, fp_sub(s->x, fp_dim(fp_in(s, 1), -1), FP_ONE));

    fp_in_rank(s, 0, 3, 3);
    fp_yield_operand(s, 0, 0);
    fp_yield_dims(s, 1, input->dtype, fp_dim(input, 0), fp_dim(input, 1), history);
}
