/* The rule for Resize. */
#include <math.h>
#include <string.h>

#include "ir/shape/values.h"

enum { SCALES = 2, SIZES };

/* Runtimes multiply in f32, and the result can differ from the exact one. */
static fp_expr scaled_size(fp_site *s, fp_expr size, fp_element scale)
{
    int64_t constant;

    if (scale.is_real && fp_as_int(s->x, size, &constant))
        return fp_whole_value(s->x, fp_real_element(floorf((float)constant * (float)scale.real)));
    if (!(scale.is_real && scale.real == 1) && !fp_may_assume(s))
        return FP_UNKNOWN;
    if (!scale.is_real)
        return scale.ratio.below == FP_ONE ? fp_mul(s->x, size, scale.ratio.above) : FP_UNKNOWN;

    fp_ratio ratio = fp_scale_ratio(s->x, scale.real);

    return fp_floordiv(s->x, fp_mul(s->x, size, ratio.above), ratio.below);
}

/* All axes take the smallest or the largest of the scales that `sizes` asks for. */
static void keep_aspect(fp_site *s, fp_type *result, const int *axes, int count, bool largest)
{
    const fp_type *input = fp_in(s, 0);
    int64_t before[FP_MAX_RANK], wanted;
    float scale = largest ? 0 : INFINITY;

    for (int i = 0; i < count; i++)
        result->dims[axes[i]] = FP_UNKNOWN;
    for (int i = 0; i < count; i++) {
        if (!fp_as_int(s->x, input->dims[axes[i]], &before[i]) ||
            !fp_as_int(s->x, fp_in_value(s, SIZES, i), &wanted))
            return;

        float own = before[i] == 0 ? 1 : (float)wanted / (float)before[i];

        scale = largest ? fmaxf(scale, own) : fminf(scale, own);
    }
    for (int i = 0; i < count; i++)
        result->dims[axes[i]] =
            fp_whole_value(s->x, fp_real_element(roundf(scale * (float)before[i])));
}

void fp_shape_resize(fp_site *s)
{
    const fp_resize_params *params = s->node->params;
    const fp_type *input = fp_first_operand(s, 0);
    int axes[FP_MAX_RANK];

    if (!input)
        return;

    int count = params->axes.count
                    ? fp_axis_list(s, params->axes, input->rank, axes)
                    : fp_in_axes_or_first(s, FP_NONE, input->rank, input->rank, axes);
    bool by_sizes = fp_in_count(s, SIZES) != 0 && fp_in_count(s, SCALES) <= 0;
    int listed = fp_in_count(s, by_sizes ? SIZES : SCALES);
    bool not_smaller = strcmp(params->keep_aspect_ratio_policy, "not_smaller") == 0;
    bool not_larger = strcmp(params->keep_aspect_ratio_policy, "not_larger") == 0;
    bool crops = strcmp(params->coordinate_transformation_mode, "tf_crop_and_resize") == 0;
    fp_type result = fp_like(input, input->dtype);

    if (listed >= 0 && listed != count) {
        fp_misfit(s, "it has %d scales or sizes for %d axes", listed, count);
        return;
    }
    if (by_sizes && (not_smaller || not_larger)) {
        keep_aspect(s, &result, axes, count, not_smaller);
    } else if (!by_sizes && crops) {
        /* ONNX scales the region of interest, and its runtime the whole axis. */
        for (int i = 0; i < count; i++)
            result.dims[axes[i]] = FP_UNKNOWN;
    } else {
        for (int i = 0; i < count; i++)
            result.dims[axes[i]] =
                by_sizes ? fp_in_size(s, SIZES, i, axes[i])
                         : scaled_size(s, input->dims[axes[i]],
                                       fp_element_of(fp_input(s->graph, s->node, SCALES), i));
    }
    fp_yield(s, 0, &result);
}
