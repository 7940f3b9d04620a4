/* Rules for operators that keep, draw or wrap values. */
#include "ir/shape/rule.h"

/* The operand as the node sees it, and the axis that it selects along: -1 when that is unknown. */
static int selection_axis(fp_site *s, fp_type *source)
{
    int64_t axis = ((const fp_selection_params *)s->node->params)->axis;
    const fp_type *input = fp_in(s, 0);
    fp_expr count = fp_elements(s->x, input);

    *source =
        axis == FP_UNSET ? fp_tensor_type(input->dtype, 1, &count) : fp_like(input, input->dtype);
    return axis == FP_UNSET ? 0 : fp_axis(s, axis, input->rank);
}

void fp_shape_compress(fp_site *s)
{
    fp_type result;
    int axis = selection_axis(s, &result);
    fp_expr kept = fp_count_non_zero(s, 1);

    /* A condition may be longer than the axis, and then its end does not count. */
    if (axis >= 0 && !fp_at_least(s, result.dims[axis], fp_elements(s->x, fp_in(s, 1))))
        kept = FP_UNKNOWN;
    if (axis >= 0)
        result.dims[axis] = fp_is_known(kept) ? kept : fp_data_size(s, 0, axis);
    fp_yield(s, 0, &result);
}

void fp_shape_unique(fp_site *s)
{
    enum { VALUES, FIRST_PLACES, INVERSE, COUNTS };
    fp_type result;
    int axis = selection_axis(s, &result);
    fp_expr distinct = fp_data_size(s, VALUES, axis < 0 ? 0 : axis);

    fp_yield_dims(s, FIRST_PLACES, FP_DTYPE_I64, distinct);
    fp_yield_dims(s, INVERSE, FP_DTYPE_I64, axis < 0 ? FP_UNKNOWN : result.dims[axis]);
    fp_yield_dims(s, COUNTS, FP_DTYPE_I64, distinct);
    if (axis >= 0)
        result.dims[axis] = distinct;
    fp_yield(s, VALUES, &result);
}

void fp_shape_multinomial(fp_site *s)
{
    const fp_multinomial_params *params = s->node->params;

    fp_in_rank(s, 0, 2, 2);
    fp_yield_dims(s, 0, fp_dtype_or(params->dtype, FP_DTYPE_I32), fp_dim(fp_in(s, 0), 0),
                  fp_int(s->x, params->sample_size));
}

/* An empty optional takes its type from its annotation. */
void fp_shape_optional(fp_site *s)
{
    fp_type result = *fp_in(s, 0);

    result.optional = s->node->op == FP_OP_OPTIONAL;
    if (fp_given(s, 0))
        fp_yield(s, 0, &result);
}

void fp_shape_optional_has(fp_site *s)
{
    fp_yield(s, 0, &(fp_type){.dtype = FP_DTYPE_BOOL});
}
