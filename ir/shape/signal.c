/* Rules for Fourier transforms and their tables. A complex number is a last axis of 2. */
#include "ir/shape/rule.h"

/* The transform of a real signal is symmetric, so this many bins hold all of it. */
static fp_expr distinct_bins(fp_site *s, fp_expr length)
{
    return fp_add(s->x, fp_floordiv(s->x, length, FP_SMALL(2)), FP_ONE);
}

static fp_expr transformed_size(fp_site *s, fp_expr size)
{
    enum { LENGTH = 1 };
    const fp_fourier_params *params = s->node->params;

    if (fp_given(s, LENGTH))
        size = fp_in_size(s, LENGTH, 0, FP_NO_AXIS);
    else if (params->onesided && params->inverse)
        size = fp_scale(s->x, 2, fp_sub(s->x, size, FP_ONE));
    return params->onesided && !params->inverse ? distinct_bins(s, size) : size;
}

void fp_shape_dft(fp_site *s)
{
    enum { AXIS = 2 };
    const fp_fourier_params *params = s->node->params;
    const fp_type *signal = fp_first_operand(s, 2);
    int64_t given = -2;

    if (!signal)
        return;

    fp_type result = fp_like(signal, signal->dtype);
    bool axis_is_known = !fp_given(s, AXIS) || fp_as_int(s->x, fp_in_value(s, AXIS, 0), &given);
    int axis = axis_is_known ? fp_axis(s, given, signal->rank) : -1;

    for (int i = 0; i < result.rank; i++) {
        fp_expr size = axis == i || axis < 0 ? transformed_size(s, result.dims[i]) : result.dims[i];

        result.dims[i] = axis < 0 && size != result.dims[i] ? FP_UNKNOWN : size;
    }
    result.dims[result.rank - 1] = FP_SMALL(params->onesided && params->inverse ? 1 : 2);
    fp_yield(s, 0, &result);
}

void fp_shape_stft(fp_site *s)
{
    enum { STEP = 1, WINDOW, FRAME_LENGTH };
    const fp_type *signal = fp_in(s, 0);
    fp_expr length = fp_dim(signal, 1);
    fp_expr frame = fp_given(s, WINDOW) ? fp_dim(fp_in(s, WINDOW), 0) : FP_UNKNOWN;

    if (frame == FP_UNKNOWN && fp_given(s, FRAME_LENGTH))
        frame = fp_in_size(s, FRAME_LENGTH, 0, FP_NO_AXIS);
    else if (!fp_given(s, WINDOW))
        frame = length;

    fp_expr steps = fp_floordiv(s->x, fp_sub(s->x, length, frame), fp_in_value(s, STEP, 0));
    bool onesided = ((const fp_fourier_params *)s->node->params)->onesided;

    /* ONNX Runtime also takes a real signal without its last axis. */
    fp_in_rank(s, 0, 2, 3);
    fp_yield_dims(s, 0, signal->dtype, fp_dim(signal, 0), fp_add(s->x, steps, FP_ONE),
                  onesided ? distinct_bins(s, frame) : frame, FP_SMALL(2));
}

static fp_dtype table_dtype(const fp_site *s)
{
    return fp_dtype_or(((const fp_table_params *)s->node->params)->output_datatype, FP_DTYPE_F32);
}

void fp_shape_cosine_window(fp_site *s)
{
    if (fp_in_value(s, 0, 0) == FP_NOUGHT)
        fp_misfit(s, "its size is 0");
    fp_yield_dims(s, 0, table_dtype(s), fp_in_size(s, 0, 0, 0));
}

void fp_shape_mel_weight_matrix(fp_site *s)
{
    enum { MEL_BINS, DFT_LENGTH };

    fp_yield_dims(s, 0, table_dtype(s), distinct_bins(s, fp_in_size(s, DFT_LENGTH, 0, FP_NO_AXIS)),
                  fp_in_size(s, MEL_BINS, 0, 1));
}
