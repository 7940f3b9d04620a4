/* Rules for taking tensors apart and putting them together. */
#include "ir/shape/values.h"

/* The operands of a Slice. */
enum { STARTS = 1, ENDS, AXES, STEPS };

/* Which positions of each axis a result takes from operand 0. */
typedef struct {
    int64_t first[FP_MAX_RANK], step[FP_MAX_RANK];
} selection;

static selection select_all(void)
{
    selection all = {0};

    for (int i = 0; i < FP_MAX_RANK; i++)
        all.step[i] = 1;
    return all;
}

static fp_element selected_element(fp_site *s, const fp_cursor *position, const void *context)
{
    const selection *taken = context;
    fp_cursor source = *position;

    for (int i = 0; i < source.rank; i++)
        source.at[i] = taken->first[i] + taken->step[i] * position->at[i];
    return fp_in_element(s, 0, &source);
}

/* Exporters write "to the end" as the largest 32-bit or 64-bit number. */
static bool is_far(fp_site *s, fp_expr index, fp_expr size, int sign)
{
    int64_t value, constant;

    return fp_as_int(s->x, index, &value) && !fp_as_int(s->x, size, &constant) &&
           (sign > 0 ? value >= INT32_MAX : value <= -INT32_MAX);
}

/* Counts a negative index from the end, and raises the result to `lowest`, which is 0 or -1. */
static fp_expr position_of(fp_site *s, fp_expr index, fp_expr size, fp_expr lowest)
{
    fp_exprs *x = s->x;

    if (is_far(s, index, size, 1))
        return size;
    if (is_far(s, index, size, -1))
        return lowest;
    if (fp_at_least(s, index, FP_NOUGHT))
        return index;
    if (fp_add(x, index, size) == FP_NOUGHT)
        return FP_NOUGHT;

    fp_expr position = fp_add(x, index, fp_mul(x, size, fp_less(s, index, FP_NOUGHT)));

    return fp_at_least(s, position, lowest) ? position : fp_max(x, position, lowest);
}

static fp_expr forward_span(fp_site *s, fp_expr size, fp_expr start, fp_expr end, fp_expr *first)
{
    fp_exprs *x = s->x;
    fp_expr last = position_of(s, end, size, FP_NOUGHT);

    last = fp_at_least(s, size, last) ? last : fp_min(x, last, size);
    *first = position_of(s, start, size, FP_NOUGHT);
    /* The last few: the same size as the first few. */
    if (last == size && *first != FP_NOUGHT && fp_proves_lt(x, start, FP_NOUGHT))
        return fp_min(x, size, fp_scale(x, -1, start));
    if (*first == FP_NOUGHT)
        return last;
    /* One max will do where the end was raised to 0 as well. */
    if (fp_proves_lt(x, end, FP_NOUGHT) && !is_far(s, end, size, -1))
        last = fp_add(x, size, end);
    return fp_positive_part(s, fp_sub(x, last, *first));
}

static fp_expr backward_span(fp_site *s, fp_expr size, fp_expr start, fp_expr end, fp_expr *first)
{
    fp_exprs *x = s->x;

    /* ONNX Runtime takes these two to mean the end that it is heading for, and ONNX the other. */
    if (end == fp_int(x, INT32_MAX) || end == fp_int(x, INT64_MAX))
        return FP_UNKNOWN;
    *first = fp_min(x, position_of(s, start, size, FP_NOUGHT), fp_sub(x, size, FP_ONE));
    return fp_positive_part(s, fp_sub(x, *first, position_of(s, end, size, fp_int(x, -1))));
}

/* Applies entry `index` of the starts, ends and steps. Returns whether its positions are known. */
static bool slice_axis(fp_site *s, int index, int axis, fp_type *result, selection *taken)
{
    fp_expr start = fp_in_value(s, STARTS, index), end = fp_in_value(s, ENDS, index);
    fp_expr step = fp_given(s, STEPS) ? fp_in_value(s, STEPS, index) : FP_ONE;
    fp_expr size = result->dims[axis], first = FP_UNKNOWN, span = FP_UNKNOWN;

    fp_note_size(s, size);
    /* A longer step takes no fewer elements, and sums with it could overflow. */
    if (is_far(s, step, size, 1) || is_far(s, step, size, -1))
        step = fp_int(s->x, is_far(s, step, size, 1) ? INT32_MAX : -INT32_MAX);
    if (step == FP_NOUGHT)
        fp_misfit(s, "a step is 0");
    else if (fp_at_least(s, step, FP_NOUGHT))
        span = fp_ceildiv(s->x, forward_span(s, size, start, end, &first), step);
    else if (fp_at_least(s, FP_NOUGHT, step))
        span =
            fp_ceildiv(s->x, backward_span(s, size, start, end, &first), fp_scale(s->x, -1, step));
    result->dims[axis] = span;
    return fp_as_int(s->x, first, &taken->first[axis]) && fp_as_int(s->x, step, &taken->step[axis]);
}

void fp_shape_slice(fp_site *s)
{
    const fp_type *input = fp_first_operand(s, 0);
    int axes[FP_MAX_RANK];

    if (!input)
        return;

    int listed = fp_in_count(s, STARTS);
    int count = fp_in_axes_or_first(s, AXES, listed, input->rank, axes);
    fp_type result = fp_tensor_type(input->dtype, input->rank, count < 0 ? NULL : input->dims);
    selection taken = select_all();
    bool positions_known = count >= 0;

    if (count >= 0 && listed >= 0 && listed != count)
        fp_misfit(s, "it has %d starts for %d axes", listed, count);
    for (int i = 0; i < count; i++)
        positions_known &= slice_axis(s, i, axes[i], &result, &taken);
    fp_yield(s, 0, &result);
    if (positions_known)
        fp_follow(s, 0, selected_element, &taken);
}

static fp_expr part_size(fp_site *s, fp_expr total, uint32_t part)
{
    const fp_split_params *params = s->node->params;
    fp_expr parts = fp_count(s->x, s->node->output_count);

    if (fp_in_count(s, 1) != 0)
        return fp_in_size(s, 1, (int)part, FP_NO_AXIS);
    if (params->num_outputs == FP_UNSET)
        return fp_floordiv(s->x, total, parts);

    /* All parts but the last are rounded up. */
    fp_expr each = fp_ceildiv(s->x, total, parts);

    return part + 1 < s->node->output_count ? each
                                            : fp_sub(s->x, total, fp_scale(s->x, part, each));
}

void fp_shape_split(fp_site *s)
{
    const fp_type *input = fp_in(s, 0);
    int axis = fp_axis(s, ((const fp_split_params *)s->node->params)->axis, input->rank);
    int listed = fp_in_count(s, 1);
    fp_type part = fp_like(input, input->dtype);
    selection taken = select_all();
    fp_expr used = FP_NOUGHT;

    if (listed > 0 && (uint32_t)listed != s->node->output_count)
        fp_misfit(s, "it has %d sizes for %u results", listed, s->node->output_count);
    for (uint32_t i = 0; i < s->node->output_count; i++) {
        if (axis < 0) {
            fp_yield_dtype(s, i, input->dtype);
            continue;
        }
        part.dims[axis] = part_size(s, input->dims[axis], i);
        fp_yield(s, i, &part);
        if (fp_as_int(s->x, used, &taken.first[axis]) && taken.first[axis] <= FP_MAX_VALUES)
            fp_follow(s, i, selected_element, &taken);
        used = fp_add(s->x, used, part.dims[axis]);
    }
    if (axis >= 0)
        fp_agree(s, input->dims[axis], used, "size of the axis and the sum of its parts");
}

static fp_element joined_element(fp_site *s, const fp_cursor *position, const void *context)
{
    int axis = *(const int *)context;
    fp_cursor source = *position;
    int64_t length;

    for (uint32_t i = 0; i < s->node->operand_count; i++) {
        if (!fp_as_int(s->x, fp_dim(fp_in(s, i), axis), &length))
            break;
        if (source.at[axis] < length)
            return fp_in_element(s, i, &source);
        source.at[axis] -= length;
    }
    return (fp_element){0};
}

/* 1 when it has an element, else 0. */
static fp_expr is_filled(fp_site *s, const fp_type *type)
{
    fp_expr filled = type->rank == FP_RANK_UNKNOWN ? FP_UNKNOWN : FP_ONE;

    for (int i = 0; i < type->rank; i++)
        filled = fp_mul(s->x, filled, fp_less(s, FP_NOUGHT, type->dims[i]));
    return filled;
}

/* ONNX Runtime does not look at the other sizes of an empty part. The result has those of any part
 * with elements, or else of the first. It is a cache, which comes first, that tends to be empty. */
void fp_concat_into(fp_site *s, fp_concatenation *whole, const fp_type *part)
{
    fp_type *result = &whole->type;
    bool is_first = whole->count++ == 0;

    if (part->rank != result->rank && part->rank != FP_RANK_UNKNOWN) {
        fp_misfit(s, "it joins ranks %d and %d", result->rank, part->rank);
        return;
    }

    fp_expr filled = is_filled(s, part);
    bool is_checked = filled == FP_ONE && whole->is_filled;

    for (int i = 0; i < result->rank; i++) {
        fp_expr *size = &result->dims[i], own = fp_dim(part, i);

        if (is_first)
            *size = own;
        else if (i == whole->axis)
            *size = fp_add(s->x, *size, own);
        else if (is_checked || *size == own || fp_may_assume(s))
            *size = fp_agree(s, *size, own, "sizes of another axis");
        else if (!whole->is_filled)
            *size = fp_counts_empty_shapes(s) ? fp_choose(s->x, filled, own, *size) : own;
    }
    whole->is_filled |= filled == FP_ONE;
}

void fp_shape_concat(fp_site *s)
{
    fp_dtype dtype = FP_DTYPE_UNKNOWN;
    int rank = FP_RANK_UNKNOWN;

    for (uint32_t i = 0; i < s->node->operand_count; i++) {
        dtype = fp_dtype_or(dtype, fp_in(s, i)->dtype);
        rank = rank == FP_RANK_UNKNOWN ? fp_in(s, i)->rank : rank;
    }

    int axis = fp_axis(s, ((const fp_axis_params *)s->node->params)->axis, rank);
    fp_concatenation whole = {fp_tensor_type(dtype, rank, NULL), axis};

    for (uint32_t i = 0; axis >= 0 && i < s->node->operand_count; i++)
        fp_concat_into(s, &whole, fp_in(s, i));
    fp_yield(s, 0, &whole.type);
    if (axis >= 0)
        fp_follow(s, 0, joined_element, &axis);
}
