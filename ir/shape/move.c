/* Rules for operators that rearrange, repeat or make elements. */
#include <math.h>

#include "ir/shape/values.h"

static fp_element transposed_element(fp_site *s, const fp_cursor *position, const void *perm)
{
    fp_cursor source = *position;

    for (int i = 0; i < source.rank; i++)
        source.at[((const int *)perm)[i]] = position->at[i];
    return fp_in_element(s, 0, &source);
}

void fp_shape_transpose(fp_site *s)
{
    const fp_type *input = fp_first_operand(s, 0);
    size_t listed = ((const fp_transpose_params *)s->node->params)->perm.count;
    int perm[FP_MAX_RANK];

    if (!input) {
        fp_type vague = fp_tensor_type(fp_in(s, 0)->dtype, listed ? (int)listed : -1, NULL);

        fp_yield(s, 0, &vague);
        return;
    }
    if (!fp_permutation(s->graph, s->node, perm)) {
        fp_misfit(s, "perm is not a permutation of %d axes", input->rank);
        return;
    }

    fp_type result = fp_like(input, input->dtype);

    for (int i = 0; i < input->rank; i++)
        result.dims[i] = input->dims[perm[i]];
    fp_yield(s, 0, &result);
    fp_follow(s, 0, transposed_element, perm);
}

static void yield_padded(fp_site *s, int sign)
{
    enum { PADS = 1, AXES = 3 };
    const fp_type *input = fp_first_operand(s, 0);
    int axes[FP_MAX_RANK];

    if (!input)
        return;

    int count = fp_in_axes_or_first(s, AXES, input->rank, input->rank, axes);
    int listed = fp_in_count(s, PADS);
    fp_type result = fp_tensor_type(input->dtype, input->rank, count < 0 ? NULL : input->dims);

    if (count >= 0 && listed >= 0 && listed != 2 * count)
        fp_misfit(s, "it has %d pads for %d axes", listed, count);
    for (int i = 0; i < count; i++) {
        fp_expr both = fp_add(s->x, fp_in_value(s, PADS, i), fp_in_value(s, PADS, count + i));

        result.dims[axes[i]] = fp_add(s->x, input->dims[axes[i]], fp_scale(s->x, sign, both));
    }
    fp_yield(s, 0, &result);
}

void fp_shape_pad(fp_site *s)
{
    yield_padded(s, 1);
}

void fp_shape_pad_backward(fp_site *s)
{
    yield_padded(s, -1);
}

static fp_element tiled_element(fp_site *s, const fp_cursor *position, const void *context)
{
    const fp_cursor *tile = context;
    fp_cursor source = *position;

    for (int i = 0; i < source.rank; i++)
        source.at[i] %= tile->dims[i];
    return fp_in_element(s, 0, &source);
}

void fp_shape_tile(fp_site *s)
{
    const fp_type *input = fp_first_operand(s, 0);
    int listed = fp_in_count(s, 1);
    fp_cursor tile;

    if (!input)
        return;
    if (listed >= 0 && listed != input->rank)
        fp_misfit(s, "it has %d repeats for %d axes", listed, input->rank);

    fp_type result = fp_like(input, input->dtype);

    for (int i = 0; i < input->rank; i++) {
        fp_expr repeats = fp_in_value(s, 1, i);

        if (repeats == FP_UNKNOWN && fp_annotated_size(s, i) == FP_UNKNOWN)
            repeats = fp_in_size(s, 1, i, FP_NO_AXIS);
        result.dims[i] = fp_mul(s->x, input->dims[i], repeats);
    }
    fp_yield(s, 0, &result);
    if (fp_small_shape(input, &tile) && tile.count > 0)
        fp_follow(s, 0, tiled_element, &tile);
}

static fp_element expanded_element(fp_site *s, const fp_cursor *position, const void *context)
{
    (void)context;
    return fp_in_element(s, 0, position);
}

void fp_shape_expand(fp_site *s)
{
    fp_type result = fp_in_shape(s, 1, fp_in(s, 0)->dtype);

    fp_broadcast_into(s, &result, fp_in(s, 0));
    fp_yield(s, 0, &result);
    fp_follow(s, 0, expanded_element, NULL);
}

static fp_element same_element(fp_site *s, const fp_cursor *position, const void *element)
{
    (void)s;
    (void)position;
    return *(const fp_element *)element;
}

void fp_shape_full(fp_site *s)
{
    const fp_tensor *value = fp_input(s->graph, s->node, 1);
    fp_element fill = value ? fp_element_of(value, 0) : fp_real_element(0);
    fp_type result = fp_in_shape(s, 0, value ? value->type->dtype : FP_DTYPE_F32);

    fp_yield(s, 0, &result);
    fp_yield_elements(s, 0, same_element, &fill);
}

/* The operands of a Range. */
enum { START, LIMIT, DELTA };

static fp_element scalar_operand(const fp_site *s, uint32_t slot)
{
    return fp_element_of(fp_input(s->graph, s->node, slot), 0);
}

static fp_expr range_length(fp_site *s, fp_dtype dtype)
{
    fp_element start = scalar_operand(s, START), delta = scalar_operand(s, DELTA);
    fp_element limit = scalar_operand(s, LIMIT);
    fp_ratio step = fp_exact_ratio(s->x, delta);

    if (step.above == FP_NOUGHT) {
        fp_misfit(s, "the step is 0");
        return FP_UNKNOWN;
    }
    if (start.is_real && limit.is_real && delta.is_real) {
        double length = ceil(fp_dtype_round(dtype, limit.real - start.real) / delta.real);

        return fp_whole_value(s->x, fp_real_element(length < 0 ? 0 : length));
    }

    fp_expr first = fp_in_value(s, START, 0), end = fp_in_value(s, LIMIT, 0);

    if (end == FP_UNKNOWN && first == FP_NOUGHT && fp_in_value(s, DELTA, 0) == FP_ONE)
        return fp_in_size(s, LIMIT, 0, 0);

    fp_expr span = fp_mul(s->x, fp_sub(s->x, end, first), step.below);

    if (fp_at_least(s, step.above, FP_NOUGHT))
        return fp_ceildiv(s->x, fp_positive_part(s, span), step.above);
    return fp_positive_part(s, fp_ceildiv(s->x, span, step.above));
}

static fp_element range_element(fp_site *s, const fp_cursor *position, const void *context)
{
    fp_dtype dtype = *(const fp_dtype *)context;
    fp_element value = scalar_operand(s, START);

    /* Step by step, as runtimes do: floats round on the way. */
    for (int64_t i = 0; i < position->index; i++)
        value = fp_combine(s, FP_OP_ADD, dtype, value, scalar_operand(s, DELTA));
    return value;
}

void fp_shape_range(fp_site *s)
{
    fp_dtype dtype = fp_dtype_or(fp_in(s, START)->dtype, fp_in(s, LIMIT)->dtype);
    fp_expr length = range_length(s, dtype);

    fp_yield_dims(s, 0, dtype, length);
    fp_follow(s, 0, range_element, &dtype);
}

/* Moves a factor of the block size from each spatial axis to the channels, or back. */
static void yield_blocks(fp_site *s, bool to_depth)
{
    const fp_type *input = fp_first_operand(s, 4);
    int64_t block = ((const fp_blocks_params *)s->node->params)->blocksize;

    if (block < 1)
        fp_misfit(s, "the block size is not positive");
    if (!input || s->misfit || !fp_in_rank(s, 0, 4, 4))
        return;

    fp_type result = fp_like(input, input->dtype);
    fp_expr side = fp_int(s->x, block);

    for (int i = 1; i < 4; i++) {
        fp_expr factor = i == 1 ? fp_mul(s->x, side, side) : side;

        if ((i == 1) == to_depth) {
            result.dims[i] = fp_mul(s->x, input->dims[i], factor);
            continue;
        }
        result.dims[i] = fp_floordiv(s->x, input->dims[i], factor);
        fp_agree(s, input->dims[i], fp_mul(s->x, result.dims[i], factor),
                 "size of an axis and that of its whole blocks");
    }
    fp_yield(s, 0, &result);
}

void fp_shape_depth_to_space(fp_site *s)
{
    yield_blocks(s, false);
}

void fp_shape_space_to_depth(fp_site *s)
{
    yield_blocks(s, true);
}

/* The runtime pads the channels to whole blocks, whose size depends on the processor. */
void fp_shape_reorder(fp_site *s)
{
    const fp_reorder_params *params = s->node->params;
    const fp_type *input = fp_first_operand(s, 3);
    bool is_entering = params->channels == FP_UNSET;

    if (!is_entering && params->channels < 0)
        fp_misfit(s, "the number of channels is negative");
    if (!input || s->misfit)
        return;

    fp_type result = fp_like(input, input->dtype);
    int last = input->rank - 1;

    for (int axis = 1; params->channels_last && axis < last; axis++)
        result.dims[axis + is_entering] = input->dims[axis + !is_entering];
    result.dims[params->channels_last && !is_entering ? last : 1] =
        is_entering ? FP_UNKNOWN : fp_int(s->x, params->channels);
    fp_yield(s, 0, &result);
}
